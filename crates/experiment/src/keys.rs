//! Reading the keys of a suite, and naming them in messages.

use qoscast_core::{Error, Parameter, Result, Term};
use qoscast_io::ReadOptions;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// `value` as a `T`, or a message that says which key of `what` is wrong.
pub(crate) fn typed<T: DeserializeOwned>(value: Value, what: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|cause| match cause.path().iter().len() {
        0 => Error::usage(format!("{what}: {}", cause.inner())),
        _ => Error::usage(format!("{what}: {}: {}", cause.path(), cause.inner())),
    })
}

/// The library's messages in the terms of a suite.
pub(crate) fn as_keys(term: &Term) -> Option<String> {
    let Term::Parameter(parameter, value) = term else { return None };
    let name = parameter.name();
    let key = value.as_ref().map_or_else(|| format!("`{name}`"), |value| format!("`{name} = {value}`"));
    match parameter {
        Parameter::Model => value.as_ref().map(|model| format!("the model {model}")),
        Parameter::DensityOf => Some(format!("a protocol with {key}")),
        Parameter::Better | Parameter::LastSlices => Some(key),
        _ => qoscast_core::settings::to_json(&ReadOptions::default()).get(name).map(|_| key),
    }
}

/// One of the files under `suites/reference`.
pub(crate) fn reference<T: DeserializeOwned>(text: &str) -> T {
    let value: Value = toml::from_str(text).expect("the reference files are TOML");
    typed(value, "a reference file").expect("the reference files are valid")
}

pub(crate) fn one_or_more<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> std::result::Result<Vec<T>, D::Error> {
    let list = match Value::deserialize(input)? {
        list @ Value::Array(_) => list,
        one => json!([one]),
    };
    serde_json::from_value(list).map_err(D::Error::custom)
}

pub(crate) fn first_repeat<T: PartialEq>(items: &[T]) -> Option<&T> {
    items.iter().enumerate().find(|&(index, item)| items[..index].contains(item)).map(|(_, item)| item)
}
