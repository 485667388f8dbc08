//! How far a pair's own failures count: over its whole record, and again over its last few probes.

use qoscast_core::World;
use qoscast_core::stats::mix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::usual::UsualRates;
use crate::Clock;
use crate::causes::Causes;
use crate::nearby::{self, Held};

const USUAL_WEIGHTS: [f32; 4] = [1.0, 3.0, 10.0, 30.0];
const HALF_LIVES: [f32; 3] = [1.0, 3.0, 10.0];
const RECORD_WEIGHTS: [f32; 5] = [0.3, 1.0, 3.0, 10.0, 100.0];
const LAST_PROBES: usize = 16;
const CASES: usize = 50_000;
const FEWEST_FAILURES: usize = 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Weights {
    /// The usual rate counts as so many probes of the record.
    usual_weight: f32,
    /// In cadences.
    half_life: f32,
    /// The record's rate counts as so many of the last probes; `None` without time.
    record_weight: Option<f32>,
    /// The most probes in the record, up to the time asked about; `None` for all that are near.
    record_length: Option<usize>,
}

/// (failures, probes).
type Tally = [f32; 2];

fn tally<'a>(weighed: impl Iterator<Item = (&'a Held, f32)>) -> Tally {
    let ordinary = weighed.filter(|(sample, _)| !sample.in_outage);
    ordinary.fold([0.0; 2], |sum, (sample, weight)| {
        [sum[0] + weight * f32::from(sample.failed()), sum[1] + weight]
    })
}

fn record(samples: &[Held]) -> Tally {
    tally(samples.iter().map(|sample| (sample, 1.0)))
}

fn last_probes(samples: &[Held], time: i64, half_life: f32, clock: &Clock) -> Tally {
    let per_tick = 1.0 / (half_life * clock.cadence() as f32);
    let nearest = nearby::nearest_first(samples, time).take(LAST_PROBES);
    tally(nearest.map(|sample| (sample, (-(sample.time.abs_diff(time) as f32) * per_tick).exp2())))
}

/// A probe, and what was known of its pair some probes before.
struct Case {
    failed: bool,
    usual: f32,
    record: Tally,
    last: [Tally; HALF_LIVES.len()],
}

impl Weights {
    /// The weights that every model file of format 1 had.
    pub fn of_format_1(timed: bool) -> Self {
        Self { usual_weight: 3.0, half_life: 3.0, record_weight: None, record_length: timed.then_some(100) }
    }

    pub fn is_valid(&self) -> bool {
        [self.usual_weight, self.half_life, self.record_weight.unwrap_or(1.0)]
            .iter()
            .all(|x| (0.1..1e3).contains(x))
    }

    fn combine(&self, usual: f32, record: Tally, last: impl FnOnce() -> Tally) -> f32 {
        let shrunk =
            |[failed, all]: Tally, toward: f32, weight: f32| (failed + weight * toward) / (all + weight);
        let rate = shrunk(record, usual, self.usual_weight);
        self.record_weight.map_or(rate, |weight| shrunk(last(), rate, weight))
    }

    pub fn rate(&self, samples: &[Held], time: i64, clock: &Clock, usual: f32) -> f32 {
        let counted = self.record_length.map_or(samples, |length| {
            let end = samples.partition_point(|sample| sample.time <= time).max(length).min(samples.len());
            &samples[end.saturating_sub(length)..end]
        });
        self.combine(usual, record(counted), || last_probes(samples, time, self.half_life, clock))
    }

    /// The weights with the least Brier score in forecasting the fit's own probes.
    pub fn fit(world: &World, clock: &Clock, causes: &Causes, usual: &UsualRates) -> Self {
        let timed = world.timeline.is_some();
        let default = Self {
            usual_weight: if timed { 10.0 } else { 3.0 },
            half_life: 3.0,
            record_weight: timed.then_some(10.0),
            record_length: None,
        };
        if !(timed && world.history.has_failures()) {
            return default;
        }
        let pairs = Vec::from_iter(world.history.pairs());
        let one_in = pairs.iter().map(|(_, pair)| pair.len()).sum::<usize>().div_ceil(CASES) as u64;
        let of_pair = |(number, &(user, pair)): (usize, &(u32, &[qoscast_core::Sample]))| {
            let draw = move |index: usize| mix(mix(number as u64) ^ index as u64);
            let picked = Vec::from_iter((1..pair.len()).filter(|&index| draw(index).is_multiple_of(one_in)));
            let outages = if picked.is_empty() { Vec::new() } else { causes.outages(world, user, pair) };
            let held = Vec::from_iter(
                pair.iter().zip(outages).map(|(s, in_outage)| Held { in_outage, ..Held::of(s) }),
            );
            let usual = usual.of(world, [user, pair[0].service]);
            Vec::from_iter(picked.into_iter().filter(|&index| !held[index].in_outage).map(|index| {
                let (time, lag) = (held[index].time, [0, 0, 2, 8][(draw(index) >> 62) as usize]);
                let end = held.partition_point(|sample| sample.time < time).saturating_sub(lag);
                let known = &held[end.saturating_sub(nearby::NEAREST)..end];
                let last = HALF_LIVES.map(|half_life| last_probes(known, time, half_life, clock));
                Case { failed: held[index].failed(), usual, record: record(known), last }
            }))
        };
        let cases: Vec<Case> = pairs.par_iter().enumerate().flat_map_iter(of_pair).collect();
        if cases.iter().filter(|case| case.failed).count() < FEWEST_FAILURES {
            return default;
        }
        let mut best = (f64::MAX, default);
        for usual_weight in USUAL_WEIGHTS {
            for (index, half_life) in HALF_LIVES.into_iter().enumerate() {
                for record_weight in RECORD_WEIGHTS.map(Some) {
                    let weights = Self { usual_weight, half_life, record_weight, ..default };
                    let error = |case: &Case| {
                        weights.combine(case.usual, case.record, || case.last[index]) - f32::from(case.failed)
                    };
                    let score = cases.iter().map(|case| f64::from(error(case)).powi(2)).sum();
                    best = if score < best.0 { (score, weights) } else { best };
                }
            }
        }
        best.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FAILED, Fleet, assert_close, probes};

    #[test]
    fn the_record_and_the_last_probes_move_the_usual_rate() {
        let held = |time, value, in_outage| Held { time, value, in_outage };
        let samples =
            [held(4, 1.0, false), held(6, 1.0, false), held(8, FAILED, false), held(9, FAILED, true)];
        let weights = Weights { usual_weight: 2.0, half_life: 2.0, record_weight: None, record_length: None };
        let rate = |weights: Weights, time| weights.rate(&samples, time, &Clock::default(), 0.25);
        assert_close([rate(weights, 10)], [1.5 / 5.0]);
        assert_close([rate(Weights { record_weight: Some(3.0), ..weights }, 10)], [(0.5 + 0.9) / 3.875]);
        let short = Weights { record_length: Some(2), ..weights };
        assert_close([4, 8, 9].map(|time| rate(short, time)), [0.5 / 4.0, 1.5 / 4.0, 1.5 / 3.0]);
        assert!(weights.is_valid() && !Weights { half_life: 0.0, ..weights }.is_valid());
    }

    #[test]
    fn the_last_probes_count_only_where_failures_come_in_runs() {
        let fit = |fails: fn(i64) -> bool| {
            let value =
                |user, service, time| (user + service == 0).then_some(if fails(time) { FAILED } else { 1.0 });
            let rows = probes(0..200, value);
            let (fleet, causes) = (Fleet::new(&rows), Causes::default());
            let world = &fleet.world();
            let weights =
                Weights::fit(world, &Clock::fit(world, &rows), &causes, &UsualRates::fit(world, &causes));
            weights.record_weight.unwrap()
        };
        assert!(fit(|time| time % 50 < 25) <= 1.0);
        assert_eq!(fit(|time| time % 7 == 1), 100.0);
        assert_eq!(fit(|time| (100..119).contains(&time)), 10.0, "too few to tell");
    }
}
