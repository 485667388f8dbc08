//! For `#[serde(with = "qoscast_core::auto")]`: a number whose `None` is written `auto`.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub fn serialize<T: Serialize, S: Serializer>(value: &Option<T>, out: S) -> Result<S::Ok, S::Error> {
    match value {
        Some(value) => value.serialize(out),
        None => out.serialize_str("auto"),
    }
}

pub fn deserialize<'a, T: DeserializeOwned, D: Deserializer<'a>>(text: D) -> Result<Option<T>, D::Error> {
    match Value::deserialize(text)? {
        Value::Null => Ok(None),
        Value::String(word) if word.eq_ignore_ascii_case("auto") => Ok(None),
        value => T::deserialize(&value).map(Some).map_err(|_| {
            let kind = if value.is_number() { "whole number" } else { "number" };
            D::Error::custom(format!("give a {kind} or auto, not {value}"))
        }),
    }
}
