//! The models of a study, as a suite writes them.

use std::collections::BTreeMap;

use qoscast_core::settings::Preset;
use qoscast_core::{Error, Result};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::keys::{one_or_more, typed};

const MOST_VARIANTS: usize = 1000;

/// An item of `models`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub model: String,
    pub label: Option<String>,
    pub preset: Option<Preset>,
    #[serde(default)]
    pub set: Map<String, Value>,
    #[serde(default)]
    pub sweep: BTreeMap<String, Vec<Value>>,
    #[serde(default)]
    pub each_slice: bool,
}

pub(super) fn entries<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Vec<Entry>, D::Error> {
    let entry = |(number, item): (usize, Value)| {
        let table = if item.is_string() { json!({ "model": item }) } else { item };
        typed(table, &format!("item {number}")).map_err(D::Error::custom)
    };
    (1..).zip(one_or_more::<_, Value>(input)?).map(entry).collect()
}

impl Entry {
    pub fn combinations(&self) -> Result<Vec<Map<String, Value>>> {
        let mut all = vec![Map::new()];
        for (key, values) in &self.sweep {
            if !(1..=MOST_VARIANTS).contains(&(all.len() * values.len())) {
                return Err(Error::usage(format!(
                    "a sweep has from 1 to {MOST_VARIANTS} combinations; check {key}"
                )));
            }
            let with = |rest: &Map<_, _>, value: &Value| {
                rest.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
            };
            all = all.iter().flat_map(|rest| values.iter().map(|value| with(rest, value))).collect();
        }
        Ok(all)
    }
}
