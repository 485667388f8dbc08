//! For `#[serde(with = "crate::auto")]`: a number whose `None` is written `auto`.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Value;

pub(crate) fn serialize<S: Serializer>(value: &Option<f32>, out: S) -> Result<S::Ok, S::Error> {
    match *value {
        Some(value) => out.serialize_f32(value),
        None => out.serialize_str("auto"),
    }
}

pub(crate) fn deserialize<'a, D: Deserializer<'a>>(text: D) -> Result<Option<f32>, D::Error> {
    match Value::deserialize(text)? {
        Value::Null => Ok(None),
        Value::String(word) if word.eq_ignore_ascii_case("auto") => Ok(None),
        value => match value.as_f64() {
            Some(number) => Ok(Some(number as f32)),
            None => Err(D::Error::custom(format!("give a number or auto, not {value}"))),
        },
    }
}
