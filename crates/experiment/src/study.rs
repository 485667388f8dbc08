//! One question of a suite: data × splits × noise levels × models × settings × seeds.

use std::collections::BTreeMap;
use std::mem::discriminant;

use qoscast::evaluate::MOST_ROUNDS;
use qoscast_core::settings::Preset;
use qoscast_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::data::Cut;
use crate::disturb::{Noise, NoiseKind};
use crate::entry::{Entry, entries};
use crate::holdout::Holdout;
use crate::keys::{first_repeat, one_or_more};
use crate::metric::Metric;
use crate::protocol::Protocol;
use crate::text::percent;

/// A study has one kind of split, so any of these keys in a study replaces all at the top.
pub(super) const SPLIT_KEYS: [&str; 5] =
    ["densities", "last_slices", "cold_users", "cold_services", "test_file"];
const USUAL_DENSITY: f64 = 0.8;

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
    #[serde(default, deserialize_with = "one_or_more")]
    densities: Vec<f64>,
    #[serde(default, deserialize_with = "one_or_more")]
    last_slices: Vec<u32>,
    #[serde(default, deserialize_with = "one_or_more")]
    cold_users: Vec<f64>,
    #[serde(default, deserialize_with = "one_or_more")]
    cold_services: Vec<f64>,
    /// `None` takes a source's test file if it has one and no other split is asked for.
    test_file: Option<bool>,
    rounds: Option<u32>,
    pub test_rows: Option<usize>,
    pub noise: Option<NoiseKind>,
    #[serde(default, deserialize_with = "one_or_more")]
    levels: Vec<f64>,
    #[serde(default, deserialize_with = "entries")]
    pub models: Vec<Entry>,
    #[serde(default)]
    pub preset: Preset,
    /// By model.
    #[serde(default)]
    pub settings: BTreeMap<String, Map<String, Value>>,
    #[serde(default = "Metric::usual", deserialize_with = "one_or_more")]
    pub metrics: Vec<Metric>,
    #[serde(default = "Plot::all")]
    pub plots: Vec<Plot>,
    #[serde(default)]
    pub published: bool,
    /// The row that the others are tested against, in place of the best.
    pub reference: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plot {
    /// Against the densities, or whatever else sizes the splits.
    Density,
    Noise,
    Sweep,
    Time,
    Errors,
    Calibration,
}

impl Plot {
    pub fn all() -> Vec<Self> {
        vec![Self::Density, Self::Noise, Self::Sweep, Self::Time, Self::Errors, Self::Calibration]
    }
}

/// How much of the data a model gets, and in what state: one group of columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Condition {
    pub holdout: Holdout,
    pub noise: Option<Noise>,
}

impl Study {
    pub fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(self.protocol.rounds)
    }

    /// The splits that its lists ask for.
    fn holdouts(&self) -> Vec<Holdout> {
        (self.densities.iter().copied().map(Holdout::Density))
            .chain(self.last_slices.iter().copied().map(Holdout::LastSlices))
            .chain(self.cold_users.iter().copied().map(Holdout::ColdUsers))
            .chain(self.cold_services.iter().copied().map(Holdout::ColdServices))
            .collect()
    }

    /// Whether it tests on a file, given whether its data has one.
    pub fn takes_test_file(&self, exists: bool) -> bool {
        self.test_file.unwrap_or(exists && self.holdouts().is_empty())
    }

    pub fn check(&self) -> Result<()> {
        let (holdouts, cold) = (self.holdouts(), [&self.cold_users[..], &self.cold_services].concat());
        let are_shares = |shares: &[f64]| shares.iter().all(|&share| share > 0.0 && share < 1.0);
        let is_mixed = holdouts
            .iter()
            .any(|own| discriminant(own) != discriminant(&holdouts[0]) || self.test_file == Some(true));
        let faults = [
            (!(1..=MOST_ROUNDS).contains(&self.rounds()), format!("rounds is from 1 to {MOST_ROUNDS}")),
            (!are_shares(&self.densities), "densities are shares between 0 and 1, such as 0.05".into()),
            (
                !are_shares(&cold),
                "cold_users and cold_services are shares between 0 and 1, such as 0.2".into(),
            ),
            (self.last_slices.contains(&0), "last_slices is at least 1".into()),
            (is_mixed, format!("a study has one of {}; make a study for each", SPLIT_KEYS.join(", "))),
            (
                !cold.is_empty() && self.protocol.rules.known_only,
                "a protocol with known_only would drop every test row of a cold start; choose another".into(),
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
                first_repeat(&holdouts).is_some()
                    || first_repeat(&self.levels).is_some()
                    || first_repeat(&self.data).is_some(),
                "a split, a level or a name in data is given twice; give it once".into(),
            ),
        ];
        faults.into_iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err(Error::usage(fault)))
    }

    /// The splits outermost. `test_rows` are those of the test file, if the study takes one.
    pub fn conditions(&self, test_rows: Option<usize>) -> Vec<Condition> {
        let noises: Vec<Option<Noise>> = match self.noise {
            None => vec![None],
            Some(kind) => {
                self.levels.iter().map(|&level| (level > 0.0).then_some(Noise { kind, level })).collect()
            }
        };
        let mut holdouts = self.holdouts();
        if holdouts.is_empty() {
            holdouts.push(test_rows.map_or(Holdout::Density(USUAL_DENSITY), Holdout::TestFile));
        }
        let at = |holdout| noises.iter().map(move |&noise| Condition { holdout, noise });
        holdouts.into_iter().flat_map(at).collect()
    }
}

impl Condition {
    /// `noise` is the study's.
    pub fn heading(&self, noise: Option<NoiseKind>) -> String {
        let noise = noise.map(|kind| format!(", {}", self.disturbance(kind)));
        self.holdout.heading() + &noise.unwrap_or_default()
    }

    pub fn disturbance(&self, kind: NoiseKind) -> String {
        format!("{} {}", percent(self.level()), kind.label())
    }

    pub fn level(&self) -> f64 {
        self.noise.map_or(0.0, |noise| noise.level)
    }
}
