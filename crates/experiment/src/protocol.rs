//! The rules by which data becomes training and test rows.

use std::collections::BTreeMap;

use qoscast_core::split::Denominator;
use qoscast_core::{Error, Result};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::holdout::Holdout;
use crate::keys::{reference, typed};
use crate::text::percent;

const NAMED: &str = include_str!("../../../suites/reference/protocols.toml");
const DEFAULT: &str = "random";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub density_of: Denominator,
    /// The share of the observed cells that is neither trained nor tested on.
    pub set_aside: f64,
    pub positive_only: bool,
    /// Values from here up are dropped.
    pub below: Option<f32>,
    /// Test only the users and services that have a training value.
    pub known_only: bool,
    /// Split and score each time slice apart, then average.
    pub by_slice: bool,
}

impl Default for Rules {
    fn default() -> Self {
        let density_of = Denominator::Observed;
        Self {
            density_of,
            set_aside: 0.0,
            positive_only: false,
            below: None,
            known_only: false,
            by_slice: false,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Protocol {
    /// `None` for a suite's own rules.
    pub name: Option<String>,
    /// Where the rules come from, and how ours depart from them.
    pub about: String,
    pub rounds: u32,
    pub rules: Rules,
}

#[derive(Deserialize)]
struct Written {
    #[serde(default)]
    about: String,
    rounds: Option<u32>,
    #[serde(flatten)]
    rules: Map<String, Value>,
}

impl Default for Protocol {
    fn default() -> Self {
        Self::new(DEFAULT.into()).expect("the default protocol exists")
    }
}

impl Protocol {
    pub fn new(value: Value) -> Result<Self> {
        let name = value.as_str().map(str::to_lowercase);
        let mut named: BTreeMap<String, Value> = reference(NAMED);
        let table = match &name {
            None => value,
            Some(name) => named.remove(name).ok_or_else(|| {
                let names = named.into_keys().collect::<Vec<_>>().join(", ");
                Error::usage(format!("{name:?} is not a protocol; give a table of rules, or one of {names}"))
            })?,
        };
        let Written { about, rounds, rules } = typed(table, "in its table")?;
        Ok(Self { name, about, rounds: rounds.unwrap_or(5), rules: typed(rules.into(), "in its table")? })
    }

    pub fn named_or_given<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        Self::new(Value::deserialize(input)?).map_err(D::Error::custom)
    }

    /// The split, the validation rows and the filters, in words.
    pub fn describe(&self, holdout: Holdout) -> String {
        let rules = &self.rules;
        let sentences = [
            Some(holdout.describe(rules.density_of).into()),
            Some("Validation rows come out of the training rows.".into()),
            (rules.set_aside > 0.0).then(|| {
                format!("A further {} of the observed cells is set aside unused.", percent(rules.set_aside))
            }),
            rules.positive_only.then(|| "Zeros are dropped.".into()),
            rules.below.map(|limit| format!("Values of {limit} and more are dropped.")),
            (!rules.positive_only && rules.below.is_none())
                .then(|| "No value is dropped before the split.".into()),
            rules
                .known_only
                .then(|| "Test rows whose user or service has no training value are dropped.".into()),
            rules
                .by_slice
                .then(|| "Each time slice is split and scored apart, and the scores are averaged.".into()),
            Some(self.about.clone()),
        ];
        sentences.into_iter().flatten().collect::<Vec<String>>().join(" ").trim_end().into()
    }
}
