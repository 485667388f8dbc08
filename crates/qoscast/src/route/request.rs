//! What is asked of a route.

use qoscast_core::{Better, Error, Message, Parameter, Result, message};
use serde::Deserialize;

use super::{Format, formats};
use crate::recommend::Audience;
use crate::request;

/// Takes one of `user` and `group`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(group = clap::ArgGroup::new("audience").required(true)))]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(as = RouteRequest, example = json!({"user": "u1", "format": "nginx"})))]
pub struct Request {
    #[serde(deserialize_with = "request::id")]
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "ID", group = "audience", help = "Route this user's traffic")
    )]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Text>))]
    pub user: Option<String>,
    /// `ATTRIBUTE=VALUE`.
    #[cfg_attr(feature = "clap", arg(long, value_name = "ATTRIBUTE=VALUE", group = "audience"))]
    #[cfg_attr(feature = "clap", arg(help = "Route the traffic of the users that have this attribute"))]
    pub group: Option<String>,
    /// The default is `json`.
    #[serde(deserialize_with = "request::null_as_default")]
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::one_of(Format::NAMED), default_value = "json"))]
    #[cfg_attr(feature = "clap", arg(help = "What is to read the answer"))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Format>, default = json!(null)))]
    pub format: Format,
    /// Go by the chance of a value at least as good as this.
    #[serde(deserialize_with = "request::slos")]
    #[cfg_attr(feature = "clap", arg(long, value_name = "[NAME=]VALUE", conflicts_with = "quantile", help = request::slo_help("Go by the chance of a value at least as good as this")))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Slos>, default = json!(null)))]
    pub slo: Vec<String>,
    /// One of the model's metrics. The default is its first.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub metric: Option<String>,
    /// Go by this quantile. The default is the median.
    #[cfg_attr(feature = "clap", arg(long, value_name = "LEVEL"))]
    pub quantile: Option<f32>,
    /// Choose only among these services.
    #[serde(deserialize_with = "request::ids")]
    #[cfg_attr(feature = "clap", arg(skip))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<request::Text>>))]
    pub candidates: Option<Vec<String>>,
    /// The last answer, as text or as an object. Noise then moves no traffic.
    #[serde(deserialize_with = "request::document")]
    #[cfg_attr(feature = "clap", arg(skip))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub previous: Option<String>,
    /// Of the backend, upstream or cluster. The default is `qoscast`.
    #[cfg_attr(feature = "clap", arg(long))]
    pub name: Option<String>,
    /// The services' attribute that holds their addresses.
    #[cfg_attr(feature = "clap", arg(long, value_name = "ATTRIBUTE", help = ADDRESS_HELP))]
    pub address: Option<String>,
    /// Of an address that has none. The default is 80.
    #[cfg_attr(feature = "clap", arg(long))]
    pub port: Option<u16>,
    /// How many backups to list. The default is 3.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub backups: Option<usize>,
    /// Which values are better, where the value column's name does not say.
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::better(), ignore_case = true))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Direction>))]
    pub better: Option<Better>,
}

#[cfg(feature = "clap")]
const ADDRESS_HELP: &str =
    "The services' attribute that holds their addresses [default: address, url, host or ip, or else the id]";

impl Request {
    pub const DEFAULT_NAME: &str = "qoscast";
    pub const DEFAULT_PORT: u16 = 80;
    pub const DEFAULT_BACKUPS: usize = 3;
    /// Each backup has a priority of its own, and Envoy takes none above 128.
    pub const MOST_BACKUPS: usize = 100;

    /// With the one group of that audience that is meant.
    pub(super) fn audience(&self) -> Result<(Audience, Option<&str>)> {
        match (&self.user, self.group.as_ref().map(|group| group.split_once('='))) {
            (Some(user), None) => Ok((Audience::User(user.clone()), None)),
            (None, Some(Some((attribute, value)))) => {
                Ok((Audience::GroupBy(attribute.trim().into()), Some(value)))
            }
            (None, Some(None)) => {
                Err(Error::usage(message![Parameter::Group, " is ATTRIBUTE=VALUE, such as region=eu"]))
            }
            _ => Err(Error::usage(message!["give either ", Parameter::User, " or ", Parameter::Group])),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let refuse = |message: Message| Err(Error::usage(message));
        if let Some(name) = self.name.as_ref().filter(|name| !formats::is_name(name)) {
            refuse(message![
                Parameter::Name,
                " is up to 64 letters, digits, dots, dashes and underscores, not {name:?}"
            ])
        } else if self.backups > Some(Self::MOST_BACKUPS) {
            refuse(message![Parameter::Backups, " is at most ", Self::MOST_BACKUPS.to_string()])
        } else if self.port == Some(0) {
            refuse(message![Parameter::Port, " is from 1 to 65535"])
        } else {
            Ok(())
        }
    }
}
