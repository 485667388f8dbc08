//! The kinds of field that requests share.
//!
//! Each question has one request type. The server and Python deserialise it, the feature `clap` makes flags of
//! its fields, and `openapi` a schema. Their comments are thus also the command's help and the API's documentation.

#[cfg(feature = "clap")]
mod flags;

use std::borrow::Cow;
use std::collections::BTreeMap;

use qoscast_io::clean_id;
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
pub use flags::{better, one_of, slo_help};

/// An id, a time or an attribute: a string, or a number that stands for its digits.
#[derive(Serialize)]
pub struct Text<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Any;
        impl<'de> Visitor<'de> for Any {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a string or a number")
            }
            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }
            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }
            fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }
            fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
                match number.abs() < 2_f64.powi(53) {
                    true => Ok(number.to_string().into()),
                    false => Err(E::custom("so large a number loses digits; write it as a string")),
                }
            }
        }
        deserializer.deserialize_any(Any).map(Text)
    }
}

impl Text<'_> {
    fn id(&self) -> String {
        clean_id(&self.0).into()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for Text<'_> {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};
        ObjectBuilder::new().schema_type(SchemaType::from_iter([Type::String, Type::Number])).into()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for Text<'_> {}

// The schema of `Better`.
#[cfg(feature = "openapi")]
#[derive(utoipa::ToSchema)]
#[schema(rename_all = "snake_case")]
pub enum Direction {
    Lower,
    Higher,
}

/// A number in the model's unit, or a text such as `200ms`.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged, expecting = "expected a number, or a string such as \"200ms\"")]
pub enum Amount {
    Number(f64),
    Text(String),
}

impl Amount {
    /// As it would be typed.
    fn text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
        }
    }
}

/// One limit, or one for each of several metrics by name.
#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged)]
pub enum Slos {
    One(Amount),
    ByMetric(BTreeMap<String, Amount>),
}

#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Pair<'a> {
    #[serde(borrow)]
    pub user: Text<'a>,
    #[serde(borrow)]
    pub service: Text<'a>,
    /// As in the data: a date and time, a Unix time or a slice number. Without it: the present.
    #[serde(borrow)]
    pub time: Option<Text<'a>>,
    /// Ignored, so that measurements can be sent as pairs.
    #[serde(rename = "value", default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    _value: de::IgnoredAny,
}

/// Reads [`Slos`] into a list with `VALUE` or `METRIC=VALUE` for each, or takes such a list as it is.
pub fn slos<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a number, a string such as \"200ms\", or an object of those by metric"
    )]
    enum Given {
        Slos(Slos),
        Texts(Vec<String>),
    }
    Ok(match Option::deserialize(input)? {
        None => Vec::new(),
        Some(Given::Texts(texts)) => texts,
        Some(Given::Slos(Slos::One(limit))) => vec![limit.text()],
        Some(Given::Slos(Slos::ByMetric(limits))) => {
            limits.into_iter().map(|(name, limit)| format!("{name}={}", limit.text())).collect()
        }
    })
}

pub(crate) fn id<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Text>::deserialize(input)?.as_ref().map(Text::id))
}

pub(crate) fn ids<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::<Vec<Text>>::deserialize(input)?.map(|ids| ids.iter().map(Text::id).collect()))
}

pub(crate) fn ids_or_none<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    ids(input).map(Option::unwrap_or_default)
}

pub(crate) fn pairs<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<(String, String)>>, D::Error> {
    let ids = |pair: &Pair| (pair.user.id(), pair.service.id());
    Ok(Option::<Vec<Pair>>::deserialize(input)?.map(|pairs| pairs.iter().map(ids).collect()))
}

/// A string as it is, and anything else as JSON.
pub(crate) fn document<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let given = Option::<serde_json::Value>::deserialize(input)?;
    Ok(given.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from)))
}

pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}
