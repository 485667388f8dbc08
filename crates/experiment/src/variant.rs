//! A study's models with their settings: the rows of its tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use qoscast::registry::{self, ModelSpec};
use qoscast_core::settings::Preset;
use qoscast_core::{Error, Result};
use serde_json::{Map, Value};

use crate::entry::Entry;
use crate::keys::first_repeat;
use crate::outside::Outside;
use crate::study::Study;

/// A model with all its settings: one row of a table.
#[derive(Clone)]
pub(super) struct Variant {
    /// The label without the swept settings.
    pub family: String,
    pub swept: Map<String, Value>,
    pub label: String,
    pub model: String,
    pub settings: Value,
    /// An outside model, and the settings that the study changes.
    pub outside: Option<(Arc<dyn Outside>, Map<String, Value>)>,
    /// Whether it has a fast preset's settings, and these differ from the default ones.
    pub fast: bool,
    pub each_slice: bool,
}

/// A setting's value, as a label shows it.
pub(super) fn shown(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), Into::into)
}

pub(super) fn labelled<'a>(
    name: &str,
    settings: impl IntoIterator<Item = (&'a String, &'a Value)>,
) -> String {
    settings.into_iter().fold(name.into(), |label, (key, value)| format!("{label} {key}={}", shown(value)))
}

/// The name of a built-in model as the registry spells it, or else that of one of `outside`.
pub(super) fn model_name(name: &str, outside: &[Arc<dyn Outside>]) -> Result<String> {
    match (registry::find(name), outside.iter().any(|own| own.name() == name)) {
        (Ok(_), true) => Err(Error::usage(format!("two models are called {name:?}; rename the outside one"))),
        (Ok(entry), false) => Ok(entry.name.into()),
        (Err(_), true) => Ok(name.into()),
        (Err(cause), false) => Err(cause.advise("give a model of your own that name")),
    }
}

impl Study {
    /// Its own models, which may be among `outside`, and then those that are `joining` every study.
    pub fn variants(&self, outside: &[Arc<dyn Outside>], joining: &[&str]) -> Result<Vec<Variant>> {
        self.expand(outside, joining).map_err(|cause| cause.within(format!("the study {:?}", self.name)))
    }

    fn expand(&self, outside: &[Arc<dyn Outside>], joining: &[&str]) -> Result<Vec<Variant>> {
        let mut shared = BTreeMap::new();
        for (model, settings) in &self.settings {
            shared.insert(model_name(model, outside)?, settings);
        }
        let joined =
            Vec::from_iter(joining.iter().map(|&name| Entry { model: name.into(), ..Entry::default() }));
        let listed = self.models.iter().map(|entry| Ok((entry, model_name(&entry.model, outside)?)));
        let mut variants = Vec::new();
        for item in listed.chain(joined.iter().map(|entry| Ok::<_, Error>((entry, entry.model.clone())))) {
            let (entry, model) = item?;
            let (preset, own) =
                (entry.preset.unwrap_or(self.preset), outside.iter().find(|own| own.name() == model));
            let family = entry.label.clone().unwrap_or_else(|| labelled(&model, &entry.set));
            for swept in entry.combinations()? {
                let layers = shared.get(&model).copied().into_iter().chain([&entry.set, &swept]);
                let changes: Map<String, Value> = layers.flat_map(Map::clone).collect();
                let resolved = |preset| match own {
                    Some(own) => own.settings().changed(&model, &changes),
                    None => Ok(ModelSpec::new(&model, preset, &Vec::from_iter(changes.clone()))?
                        .settings()
                        .clone()),
                };
                let settings = resolved(preset)?;
                variants.push(Variant {
                    label: labelled(&family, &swept),
                    family: family.clone(),
                    swept,
                    model: model.clone(),
                    fast: resolved(Preset::Default).ok().as_ref() != Some(&settings),
                    settings,
                    outside: own.map(|own| (own.clone(), changes)),
                    each_slice: entry.each_slice,
                });
            }
        }
        match first_repeat(&variants.iter().map(|variant| &variant.label).collect::<Vec<_>>()) {
            Some(label) => Err(Error::usage(format!("two models are called {label:?}; give one a label"))),
            None => Ok(variants),
        }
    }
}
