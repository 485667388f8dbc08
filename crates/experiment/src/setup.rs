//! The training and test rows of one run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use qoscast::evaluate::Question;
use qoscast_core::split::{self, Denominator, Split, holdout_draw};
use qoscast_core::stats::mix;
use qoscast_core::{Better, Dataset, Error, Observation, Result, Side};
use serde::{Deserialize, Serialize};

use crate::disturb::{self, Noise, NoiseKind};
use crate::holdout::Holdout;
use crate::protocol::Rules;
use crate::provenance::digest;
use crate::text::file_name;

/// All that decides a split. Runs with the same setup get the same rows, on any machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub data: String,
    pub fingerprint: String,
    /// The length of a time slice.
    pub interval: Option<i64>,
    pub symmetric: bool,
    pub better: Option<Better>,
    pub rules: Rules,
    #[serde(flatten)]
    pub holdout: Holdout,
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

impl Parts {
    pub fn question(&self) -> Question<'_> {
        Question { train: &self.train, test: &self.test }
    }
}

impl Setup {
    /// Safe as a file's name, and different for every setup.
    pub fn name(&self) -> String {
        let noise =
            self.noise.map(|noise| format!("_{}{}", noise.kind.name(), noise.level)).unwrap_or_default();
        let (data, holdout) = (file_name(&self.data), self.holdout.name());
        format!("{data}_{holdout}{noise}_seed{}_{}", self.seed, &digest(self)[..8])
    }

    pub fn parts(&self, data: &Dataset) -> Result<Parts> {
        let [mut train, mut test] = self.divide(data)?;
        match self.noise {
            Some(Noise { kind: NoiseKind::Outliers, level }) => {
                disturb::remove_outliers(&train.rows, &mut test.rows, level, self.seed);
            }
            Some(noise) => {
                let [users, services] = disturb::attributes(data, noise, self.seed)?.map(Arc::new);
                (train.users, train.services) = (users.clone(), services.clone());
                (test.users, test.services) = (users, services);
            }
            None => {}
        }
        self.thin(&mut test.rows, &train);
        if test.successes().next().is_none() {
            return Err(Error::data("the protocol leaves no test rows; lower the density or set_aside"));
        }
        Ok(Parts { train, test })
    }

    fn divide(&self, data: &Dataset) -> Result<[Dataset; 2]> {
        let Rules { positive_only, below, by_slice, density_of, .. } = self.rules;
        let wanted = |row: &Observation| {
            (row.value > 0.0 || !positive_only) && below.is_none_or(|limit| row.value < limit)
        };
        let filtered = |rows: &[Observation]| data.with_rows(rows.iter().copied().filter(wanted).collect());
        let Some(split) = self.holdout.split(density_of) else {
            let Holdout::TestFile(count) = self.holdout else { unreachable!("every other kind is a split") };
            return Ok(<[_; 2]>::from(data.rows.split_at(data.rows.len() - count)).map(filtered));
        };
        let data =
            if data.rows.iter().all(wanted) { Cow::Borrowed(data) } else { Cow::Owned(filtered(&data.rows)) };
        let mask = match split {
            Split::Density { share, of } if by_slice => self.mask_by_slice(&data, share, of)?,
            _ => split.training_mask(&data, self.seed)?,
        };
        Ok([true, false].map(|train| split::part(&data, &mask, train)))
    }

    /// The rows are in order of time.
    fn mask_by_slice(&self, data: &Dataset, density: f64, of: Denominator) -> Result<Vec<bool>> {
        let pairs = |data: &Dataset| data.measured(Side::User) as f64 * data.measured(Side::Service) as f64;
        let all_pairs = pairs(data);
        let mut mask = Vec::with_capacity(data.rows.len());
        for rows in data.rows.chunk_by(|a, b| data.cell(a).time == data.cell(b).time) {
            let (number, slice) =
                (data.cell(&rows[0]).time, Dataset { timeline: None, ..data.with_rows(rows.to_vec()) });
            // "All cells" includes the users and services that this slice lacks.
            let share = density * if of == Denominator::All { all_pairs / pairs(&slice) } else { 1.0 };
            let own = Split::Density { share, of }.training_mask(&slice, mix(self.seed) ^ u64::from(number));
            mask.extend(own.map_err(|cause| cause.within(format!("time slice {number}")))?);
        }
        Ok(mask)
    }

    /// Drops the test rows that the rules leave out.
    fn thin(&self, test: &mut Vec<Observation>, train: &Dataset) {
        let aside = self.rules.set_aside * (test.len() + train.rows.len()) as f64 / test.len() as f64;
        if aside > 0.0 {
            test.retain(|row| holdout_draw(row.user, row.service, train.cell(row).time, !self.seed) >= aside);
        }
        if self.rules.known_only {
            for side in Side::BOTH {
                let mut known = vec![false; train.entities(side).len()];
                train.successes().for_each(|row| known[row.entity(side) as usize] = true);
                test.retain(|row| known[row.entity(side) as usize]);
            }
        }
        if let Some(most) = self.test_rows.filter(|&most| most < test.len()) {
            // A user's rows of one slice are ranked together, and a part of such a list is easier to rank.
            let draw = |row: &Observation| {
                mix(mix(!self.seed) ^ (u64::from(row.user) << 32 | u64::from(train.cell(row).time)))
            };
            let mut lists = BTreeMap::new();
            test.iter().for_each(|row| *lists.entry(draw(row)).or_insert(0) += 1);
            let mut rows = 0;
            let last = lists.into_iter().find(|(_, length)| {
                rows += length;
                rows >= most
            });
            test.retain(|row| last.is_none_or(|(last, _)| draw(row) <= last));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Protocol;
    use qoscast::{Run, Simulation};

    fn setup(protocol: &str, density: f64) -> Setup {
        let rules = Protocol::new(protocol.into()).unwrap().rules;
        let (data, fingerprint) = Default::default();
        Setup {
            data,
            fingerprint,
            interval: None,
            symmetric: false,
            better: None,
            rules,
            holdout: Holdout::Density(density),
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
        let pairs =
            std::collections::BTreeSet::from_iter(train.rows.iter().map(|row| (row.user, row.service)));
        assert!(pairs.len() > 250, "each slice has its own draw, not {} pairs in all", pairs.len());
    }

    #[test]
    fn a_sample_of_the_test_rows_has_whole_lists() {
        let (data, whole) = (full(3), setup("random", 0.2));
        let sampled = Setup { test_rows: Some(400), ..whole.clone() };
        let [whole, sampled] = [whole, sampled].map(|setup| setup.parts(&data).unwrap().test.rows);
        let is_listed =
            |row: &&Observation| sampled.iter().any(|own| (own.user, own.time) == (row.user, row.time));
        assert!((400..450).contains(&sampled.len()) && whole.iter().filter(is_listed).eq(&sampled));
    }

    #[test]
    fn outliers_leave_the_test_rows_only() {
        let (data, clean) = (full(0), setup("random", 0.5));
        let pruned = Setup { noise: Some(Noise { kind: NoiseKind::Outliers, level: 0.2 }), ..clean.clone() };
        let [clean, pruned] = [clean, pruned].map(|setup| setup.parts(&data).unwrap());
        assert!(clean.train.rows == pruned.train.rows && (370..440).contains(&pruned.test.rows.len()));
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
