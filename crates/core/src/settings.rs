//! Turns `KEY=VALUE` texts into a model's typed settings.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// The hyperparameters of one model. The seed and the thread count are not among them.
pub trait Settings: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The model's name in the registry.
    const NAME: &'static str;
    /// One line for `qoscast models`.
    const SUMMARY: &'static str;

    /// The `fast` preset.
    fn fast() -> Self {
        Self::default()
    }

    /// Refuses values that the model cannot work with; see [`within`].
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    #[default]
    Default,
    Fast,
}

/// Refuses a setting outside `range`.
pub fn within<T: PartialOrd + std::fmt::Display>(
    key: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<()> {
    match range.contains(&value) {
        true => Ok(()),
        false => Err(Error::usage(format!(
            "the setting {key} must be from {} to {}, not {value}",
            range.start(),
            range.end()
        ))),
    }
}

/// Splits `KEY=VALUE`. The value is read as JSON where it is JSON, and as text otherwise.
pub fn parse_assignment(text: &str) -> Result<(String, Value)> {
    let (key, value) = text
        .split_once('=')
        .ok_or_else(|| Error::usage(format!("write a setting as KEY=VALUE, not {text:?}")))?;
    let value = value.trim();
    let number = value.parse().ok().and_then(serde_json::Number::from_f64);
    let parsed = serde_json::from_str(value).unwrap_or_else(|_| number.map_or(value.into(), Value::Number));
    Ok((key.trim().to_lowercase().replace('-', "_"), parsed))
}

/// The settings as a JSON object, with `f32` values as they were written (0.1, not 0.10000000149).
pub fn to_json(settings: &impl Serialize) -> Value {
    serde_json::to_string(settings)
        .and_then(|text| serde_json::from_str(&text))
        .expect("settings are plain data")
}

/// The preset with `changes` applied, checked.
pub fn resolve<S: Settings>(preset: Preset, changes: &[(String, Value)]) -> Result<S> {
    let mut json = to_json(&match preset {
        Preset::Default => S::default(),
        Preset::Fast => S::fast(),
    });
    for (key, value) in changes {
        let Some(slot) = json.get_mut(key) else {
            let keys = json.as_object().into_iter().flat_map(|object| object.keys());
            let keys: Vec<&str> = keys.map(String::as_str).collect();
            return Err(Error::usage(match keys.is_empty() {
                true => format!("{} has no settings; leave out {key}", S::NAME),
                false => format!("{} has no setting {key:?}; it has {}", S::NAME, keys.join(", ")),
            }));
        };
        *slot = value.clone();
    }
    let settings: S = serde_path_to_error::deserialize(json).map_err(|cause| {
        Error::usage(format!("the setting {} of {} is wrong: {}", cause.path(), S::NAME, cause.inner()))
    })?;
    settings.check()?;
    Ok(settings)
}
