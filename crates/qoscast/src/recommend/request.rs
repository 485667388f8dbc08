//! What is asked of a ranking.

use qoscast_core::{Better, Error, Parameter, Result, message};
use serde::Deserialize;

use crate::request;

/// Takes exactly one of `user`, `all_users` and `group_by`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(group = clap::ArgGroup::new("audience").required(true)))]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(as = RecommendRequest, example = json!({"user": "u1", "top": 3, "slo": 200})))]
pub struct Request {
    #[serde(default, deserialize_with = "request::id")]
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "ID", group = "audience", help = "Rank for this user")
    )]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Text>))]
    pub user: Option<String>,
    #[serde(default)]
    #[cfg_attr(feature = "clap", arg(long, group = "audience", help = "Rank for each user"))]
    pub all_users: bool,
    /// Rank for each group of users that share this attribute.
    #[cfg_attr(feature = "clap", arg(long, value_name = "ATTRIBUTE", group = "audience"))]
    pub group_by: Option<String>,
    /// How many services to list. The default is 10.
    #[cfg_attr(feature = "clap", arg(long, value_name = "K"))]
    #[cfg_attr(feature = "openapi", schema(minimum = 1))]
    pub top: Option<usize>,
    /// Choose only among these services.
    #[serde(default, deserialize_with = "request::ids")]
    #[cfg_attr(feature = "clap", arg(skip))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<request::Text>>))]
    pub candidates: Option<Vec<String>>,
    /// Rank by the chance of a value at least as good as this.
    #[serde(default, deserialize_with = "request::slos")]
    #[cfg_attr(feature = "clap", arg(long, value_name = "[NAME=]VALUE", conflicts_with = "quantile", help = request::slo_help("Rank by the chance of a value at least as good as this")))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Slos>))]
    pub slo: Vec<String>,
    /// One of the model's metrics. The default is its first.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub metric: Option<String>,
    /// Rank by this quantile. The default is the median.
    #[cfg_attr(feature = "clap", arg(long, value_name = "LEVEL"))]
    pub quantile: Option<f32>,
    /// Which values are better, where the value column's name does not say.
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::better(), ignore_case = true))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Direction>))]
    pub better: Option<Better>,
    /// Where users and services are the same machines, also rank each for itself.
    #[serde(default)]
    #[cfg_attr(feature = "clap", arg(long))]
    pub include_self: bool,
}

#[derive(Clone, Debug)]
pub enum Audience {
    User(String),
    AllUsers,
    /// Each group of users that share a value of this attribute.
    GroupBy(String),
}

impl Request {
    const DEFAULT_TOP: usize = 10;

    /// The best services by their median.
    pub fn new(audience: Audience) -> Self {
        match audience {
            Audience::User(id) => Self { user: Some(id), ..Self::default() },
            Audience::AllUsers => Self { all_users: true, ..Self::default() },
            Audience::GroupBy(attribute) => Self { group_by: Some(attribute), ..Self::default() },
        }
    }

    pub fn audience(&self) -> Result<Audience> {
        match (&self.user, self.all_users, &self.group_by) {
            (Some(id), false, None) => Ok(Audience::User(id.clone())),
            (None, true, None) => Ok(Audience::AllUsers),
            (None, false, Some(attribute)) => Ok(Audience::GroupBy(attribute.clone())),
            _ => Err(Error::usage("a ranking has exactly one audience")
                .advise(message!["give either ", Parameter::User])
                .advise(Parameter::AllUsers)
                .advise(Parameter::GroupBy)),
        }
    }

    pub fn top(&self) -> usize {
        self.top.unwrap_or(Self::DEFAULT_TOP)
    }
}
