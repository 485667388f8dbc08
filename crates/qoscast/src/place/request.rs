//! What is asked of a placement.

use qoscast_core::Better;
use serde::Deserialize;

use crate::request;

/// Takes one of `slo` and `quantile`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(group = clap::ArgGroup::new("goal").required(true)))]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(as = PlaceRequest, example = json!({"count": 3, "slo": 80})))]
pub struct Request {
    /// How many sites there are to be, with those of `keep`.
    #[cfg_attr(feature = "clap", arg(long, value_name = "K"))]
    #[cfg_attr(feature = "openapi", schema(minimum = 1, maximum = 1000))]
    pub count: usize,
    /// Serve the most users with a value at least as good as this.
    #[serde(default, deserialize_with = "request::slos")]
    #[cfg_attr(feature = "clap", arg(long, value_name = "[NAME=]VALUE", group = "goal", help = request::slo_help("Serve the most users with a value at least as good as this")))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Slos>))]
    pub slo: Vec<String>,
    /// One of the model's metrics. The default is its first.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub metric: Option<String>,
    /// Make this quantile, over all users, the best.
    #[cfg_attr(feature = "clap", arg(long, value_name = "LEVEL", group = "goal"))]
    pub quantile: Option<f32>,
    /// Choose only among these services.
    #[serde(default, deserialize_with = "request::ids")]
    #[cfg_attr(feature = "clap", arg(skip))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<request::Text>>))]
    pub candidates: Option<Vec<String>>,
    /// The services that are chosen already.
    #[serde(default, deserialize_with = "request::ids_or_none")]
    #[cfg_attr(feature = "clap", arg(skip))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<request::Text>>))]
    pub keep: Vec<String>,
    /// The users' attribute that says how much each counts.
    #[cfg_attr(feature = "clap", arg(long, value_name = "ATTRIBUTE"))]
    pub weight: Option<String>,
    /// Which values are better, where the value column's name does not say.
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::better(), ignore_case = true))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Direction>))]
    pub better: Option<Better>,
}
