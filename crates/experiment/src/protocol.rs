//! The rules by which data becomes training and test rows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use qoscast_core::split::{self, Denominator, Split, holdout_draw};
use qoscast_core::{Better, Dataset, Error, Observation, Result, Side};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::disturb::{self, Noise, NoiseKind};
use super::suite::{reference, typed};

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
    fn new(value: Value) -> Result<Self> {
        let name = value.as_str().map(str::to_lowercase);
        let mut named: BTreeMap<String, Value> = reference(NAMED);
        let table = match &name {
            None => value,
            Some(name) => named.remove(name).ok_or_else(|| {
                let names = named.into_keys().collect::<Vec<_>>().join(", ");
                Error::Usage(format!("{name:?} is not a protocol; give a table of rules, or one of {names}"))
            })?,
        };
        let Written { about, rounds, rules } = typed(table, "in its table")?;
        Ok(Self { name, about, rounds: rounds.unwrap_or(5), rules: typed(rules.into(), "in its table")? })
    }

    pub fn named_or_given<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        Self::new(Value::deserialize(input)?).map_err(D::Error::custom)
    }

    /// The denominator, the validation rows and the filters, in words.
    pub fn describe(&self) -> String {
        let rules = &self.rules;
        let sentences = [
            Some(match rules.density_of {
                Denominator::All => "Density is a share of all cells.".into(),
                Denominator::Observed => "Density is a share of the observed cells.".into(),
            }),
            Some("Validation rows come out of the training rows.".into()),
            (rules.set_aside > 0.0).then(|| {
                format!("A further {} of the observed cells is set aside unused.", percent(rules.set_aside))
            }),
            rules.positive_only.then(|| "Zeros are dropped.".into()),
            rules.below.map(|limit| format!("Values of {limit} and more are dropped.")),
            (!rules.positive_only && rules.below.is_none()).then(|| "No value is dropped.".into()),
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

pub(super) fn percent(share: f64) -> String {
    format!("{}%", (share * 100.0) as f32)
}

/// All that decides a split. Runs with the same setup get the same rows, on any machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub data: String,
    pub fingerprint: String,
    pub symmetric: bool,
    pub better: Option<Better>,
    pub rules: Rules,
    pub density: f64,
    pub noise: Option<Noise>,
    /// Of more test rows, a random sample of about this many is scored.
    pub test_rows: Option<usize>,
    pub seed: u64,
}

/// The two parts share their entities and timeline.
pub struct Parts {
    pub train: Dataset,
    pub test: Dataset,
}

impl Setup {
    /// Safe as a file's name, and different for every setup.
    pub fn name(&self) -> String {
        let data: String =
            self.data.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(60).collect();
        let noise =
            self.noise.map(|noise| format!("_{}{}", noise.kind.name(), noise.level)).unwrap_or_default();
        format!("{data}_density{}{noise}_seed{}_{}", self.density, self.seed, &super::digest(self)[..8])
    }

    pub fn parts(&self, data: &Dataset) -> Result<Parts> {
        let data = self.filtered(data);
        let mask = self.training_mask(&data)?;
        let [mut train, mut test] = [true, false].map(|train| split::part(&data, &mask, train));
        self.thin(&mut test.rows, &train);
        if test.successes().next().is_none() {
            return Err(Error::Data(
                "the protocol leaves no test rows; lower the density or set_aside".into(),
            ));
        }
        if let Some(noise) = self.noise.filter(|noise| noise.kind != NoiseKind::Outliers) {
            let [users, services] = disturb::attributes(&data, noise, self.seed)?.map(Arc::new);
            (train.users, train.services) = (users.clone(), services.clone());
            (test.users, test.services) = (users, services);
        }
        Ok(Parts { train, test })
    }

    fn filtered<'a>(&self, data: &'a Dataset) -> Cow<'a, Dataset> {
        let Rules { positive_only, below, .. } = self.rules;
        let wanted = |row: &&Observation| {
            (row.value > 0.0 || !positive_only) && below.is_none_or(|limit| row.value < limit)
        };
        let mut data = Cow::Borrowed(data);
        if !data.rows.iter().all(|row| wanted(&row)) {
            data = Cow::Owned(data.with_rows(data.rows.iter().filter(wanted).copied().collect()));
        }
        if let Some(Noise { kind: NoiseKind::Outliers, level }) = self.noise {
            disturb::remove_outliers(&mut data.to_mut().rows, level, self.seed);
        }
        if self.rules.by_slice {
            let frame = data.with_rows(Vec::new());
            data.to_mut().rows.sort_by_key(|row| frame.cell(row).time);
        }
        data
    }

    fn training_mask(&self, data: &Dataset) -> Result<Vec<bool>> {
        let of = self.rules.density_of;
        if !self.rules.by_slice {
            return Split::Density { share: self.density, of }.training_mask(data, self.seed);
        }
        let pairs = |data: &Dataset| data.measured(Side::User) as f64 * data.measured(Side::Service) as f64;
        let all_pairs = pairs(data);
        let mut mask = Vec::with_capacity(data.rows.len());
        for rows in data.rows.chunk_by(|a, b| data.cell(a).time == data.cell(b).time) {
            let slice = Dataset { timeline: None, ..data.with_rows(rows.to_vec()) };
            // "All cells" includes the users and services that this slice lacks.
            let share = self.density * if of == Denominator::All { all_pairs / pairs(&slice) } else { 1.0 };
            let own = Split::Density { share, of }.training_mask(&slice, self.seed);
            mask.extend(
                own.map_err(|cause| {
                    Error::Data(format!("time slice {}: {cause}", data.cell(&rows[0]).time))
                })?,
            );
        }
        Ok(mask)
    }

    /// Drops the test rows that the rules leave out.
    fn thin(&self, test: &mut Vec<Observation>, train: &Dataset) {
        let count = test.len() as f64;
        let left = count - self.rules.set_aside * (count + train.rows.len() as f64);
        let share = self.test_rows.map_or(left, |most| left.min(most as f64)) / count;
        if share < 1.0 {
            test.retain(|row| holdout_draw(row.user, row.service, train.cell(row).time, !self.seed) < share);
        }
        if self.rules.known_only {
            for side in Side::BOTH {
                let mut known = vec![false; train.entities(side).len()];
                train.successes().for_each(|row| known[row.entity(side) as usize] = true);
                test.retain(|row| known[row.entity(side) as usize]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qoscast::{Run, Simulation};

    fn setup(protocol: &str, density: f64) -> Setup {
        let rules = Protocol::new(protocol.into()).unwrap().rules;
        let (data, fingerprint) = Default::default();
        Setup {
            data,
            fingerprint,
            symmetric: false,
            better: None,
            rules,
            density,
            noise: None,
            test_rows: None,
            seed: 3,
        }
    }

    /// 20 users × 50 services, every cell measured in each slice.
    fn full(slices: u32) -> Dataset {
        let frame = Simulation { users: 20, services: 50, slices, ..Simulation::default() }
            .dataset(&Run::new(1))
            .unwrap();
        let time = |slice| frame.timeline.map_or(0, |timeline| timeline.start_of(slice).at);
        let row = |i: u32| Observation {
            user: i % 20,
            service: i / 20 % 50,
            time: time(i / 1000),
            value: (i % 41) as f32 / 2.0,
        };
        frame.with_rows((0..1000 * slices.max(1)).map(row).collect())
    }

    #[test]
    fn the_benchmark_filters_values_and_splits_each_slice() {
        let Parts { train, test } = setup("benchmark-time", 0.1).parts(&full(3)).unwrap();
        for slice in 0..3 {
            assert_eq!(train.rows.iter().filter(|row| train.cell(row).time == slice).count(), 100);
        }
        assert!(train.rows.iter().chain(&test.rows).all(|row| row.value > 0.0 && row.value < 19.9));
    }

    #[test]
    fn the_benchmark_tests_only_known_services() {
        let strangers = |protocol| {
            let Parts { train, test } = setup(protocol, 0.03).parts(&full(0)).unwrap();
            test.rows.iter().filter(|row| train.rows.iter().all(|own| own.service != row.service)).count()
        };
        assert!(strangers("benchmark") == 0 && strangers("qosmgaa") > 0);
    }

    #[test]
    fn rows_set_aside_are_in_neither_part() {
        let Parts { train, test } = setup("pdsnet", 0.1).parts(&full(0)).unwrap();
        assert_eq!(train.rows.len(), 100);
        assert!((630..720).contains(&test.rows.len()), "{}", test.rows.len());
    }

    #[test]
    fn false_attributes_leave_the_rows_as_they_were() {
        let (data, clean) = (full(0), setup("random", 0.5));
        let noisy = Setup { noise: Some(Noise { kind: NoiseKind::Edges, level: 0.2 }), ..clean.clone() };
        let [clean, noisy] = [clean, noisy].map(|setup| setup.parts(&data).unwrap());
        assert!(clean.train.rows == noisy.train.rows && clean.test.rows == noisy.test.rows);
        assert!(noisy.train.users != clean.train.users && noisy.train.users == noisy.test.users);
    }
}
