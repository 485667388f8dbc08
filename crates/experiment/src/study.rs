//! One question of a suite: data × densities × noise levels × models × settings × seeds.

use std::collections::BTreeMap;

use qoscast_core::settings::Preset;
use qoscast_core::{Error, Result};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::data::Cut;
use super::disturb::{Noise, NoiseKind};
use super::protocol::Protocol;
use super::report::{Metric, Plot};
use super::suite::typed;
use qoscast::evaluate::MOST_ROUNDS;
use qoscast::registry::{self, ModelSpec};

const MOST_VARIANTS: usize = 1000;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Study {
    pub name: String,
    /// Shown above the study's tables.
    #[serde(default)]
    pub note: String,
    #[serde(default)]
    pub skip: bool,
    #[serde(deserialize_with = "one_or_more")]
    pub data: Vec<String>,
    pub cut: Option<Cut>,
    #[serde(default, deserialize_with = "Protocol::named_or_given")]
    pub protocol: Protocol,
    #[serde(default = "usual_densities", deserialize_with = "one_or_more")]
    pub densities: Vec<f64>,
    rounds: Option<u32>,
    pub test_rows: Option<usize>,
    pub noise: Option<NoiseKind>,
    #[serde(default, deserialize_with = "one_or_more")]
    levels: Vec<f64>,
    #[serde(default, deserialize_with = "entries")]
    pub models: Vec<Entry>,
    #[serde(default)]
    preset: Preset,
    /// By model.
    #[serde(default)]
    settings: BTreeMap<String, Map<String, Value>>,
    #[serde(default = "Metric::usual", deserialize_with = "one_or_more")]
    pub metrics: Vec<Metric>,
    #[serde(default = "Plot::all")]
    pub plots: Vec<Plot>,
    #[serde(default)]
    pub published: bool,
}

/// An item of `models`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub model: String,
    label: Option<String>,
    preset: Option<Preset>,
    #[serde(default)]
    set: Map<String, Value>,
    #[serde(default)]
    sweep: BTreeMap<String, Vec<Value>>,
    #[serde(default)]
    each_slice: bool,
}

/// A model with all its settings: one row of a table.
#[derive(Clone, Debug)]
pub(super) struct Variant {
    pub label: String,
    pub model: String,
    /// Null for an outside model.
    pub settings: Value,
    pub preset: Preset,
    pub each_slice: bool,
}

/// How much of the data a model gets, and in what state: one group of columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Condition {
    pub density: f64,
    pub noise: Option<Noise>,
}

fn usual_densities() -> Vec<f64> {
    vec![0.8]
}

pub(super) fn one_or_more<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> std::result::Result<Vec<T>, D::Error> {
    let list = match Value::deserialize(input)? {
        list @ Value::Array(_) => list,
        one => json!([one]),
    };
    serde_json::from_value(list).map_err(D::Error::custom)
}

fn entries<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Vec<Entry>, D::Error> {
    let entry = |(number, item): (usize, Value)| {
        let table = if item.is_string() { json!({ "model": item }) } else { item };
        typed(table, &format!("item {number}")).map_err(D::Error::custom)
    };
    (1..).zip(one_or_more::<_, Value>(input)?).map(entry).collect()
}

fn first_repeat<T: PartialEq>(items: &[T]) -> Option<&T> {
    items.iter().enumerate().find(|&(index, item)| items[..index].contains(item)).map(|(_, item)| item)
}

impl Study {
    pub fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(self.protocol.rounds)
    }

    pub fn check(&self) -> Result<()> {
        let faults = [
            (!(1..=MOST_ROUNDS).contains(&self.rounds()), format!("rounds is from 1 to {MOST_ROUNDS}")),
            (
                self.densities.is_empty() || !self.densities.iter().all(|&share| share > 0.0 && share < 1.0),
                "densities are shares between 0 and 1, such as 0.05".into(),
            ),
            (
                !self.levels.iter().all(|level| (0.0..=1.0).contains(level)),
                "levels are shares from 0 to 1".into(),
            ),
            (
                self.noise.is_some() == self.levels.is_empty(),
                "noise and levels go together; give both".into(),
            ),
            (self.metrics.is_empty(), "metrics needs at least one name".into()),
            (self.test_rows == Some(0), "test_rows is at least 1".into()),
            (!(0.0..1.0).contains(&self.protocol.rules.set_aside), "set_aside is a share below 1".into()),
            (
                first_repeat(&self.densities).or(first_repeat(&self.levels)).is_some()
                    || first_repeat(&self.data).is_some(),
                "a density, a level or a name in data is given twice; give it once".into(),
            ),
        ];
        faults.into_iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err(Error::Usage(fault)))
    }

    /// The densities outermost.
    pub fn conditions(&self) -> Vec<Condition> {
        let noises: Vec<Option<Noise>> = match self.noise {
            None => vec![None],
            Some(kind) => {
                self.levels.iter().map(|&level| (level > 0.0).then_some(Noise { kind, level })).collect()
            }
        };
        let at = |&density: &f64| noises.iter().map(move |&noise| Condition { density, noise });
        self.densities.iter().flat_map(at).collect()
    }

    pub fn variants(&self) -> Result<Vec<Variant>> {
        self.expand().map_err(|cause| Error::Usage(format!("the study {:?}: {cause}", self.name)))
    }

    fn expand(&self) -> Result<Vec<Variant>> {
        let mut shared = BTreeMap::new();
        for (model, settings) in &self.settings {
            shared.insert(registry::find(model)?.name, settings);
        }
        let mut variants = Vec::new();
        for entry in &self.models {
            let model = registry::find(&entry.model)?.name;
            let preset = entry.preset.unwrap_or(self.preset);
            for swept in entry.combinations()? {
                let layers = shared.get(model).copied().into_iter().chain([&entry.set, &swept]);
                let changes: Vec<_> =
                    layers.flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
                let settings = ModelSpec::new(model, preset, &changes)?.settings().clone();
                let shown = entry.set.iter().filter(|_| entry.label.is_none()).chain(&swept);
                let shown = shown.map(|(key, value)| {
                    format!(" {key}={}", value.as_str().map_or(value.to_string(), Into::into))
                });
                let label = entry.label.as_deref().unwrap_or(model).to_owned() + &shown.collect::<String>();
                variants.push(Variant {
                    label,
                    model: model.into(),
                    settings,
                    preset,
                    each_slice: entry.each_slice,
                });
            }
        }
        match first_repeat(&variants.iter().map(|variant| &variant.label).collect::<Vec<_>>()) {
            Some(label) => Err(Error::Usage(format!("two models are called {label:?}; give one a label"))),
            None => Ok(variants),
        }
    }
}

impl Entry {
    fn combinations(&self) -> Result<Vec<Map<String, Value>>> {
        let mut all = vec![Map::new()];
        for (key, values) in &self.sweep {
            if !(1..=MOST_VARIANTS).contains(&(all.len() * values.len())) {
                return Err(Error::Usage(format!(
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

impl Condition {
    pub fn level(&self) -> f64 {
        self.noise.map_or(0.0, |noise| noise.level)
    }
}
