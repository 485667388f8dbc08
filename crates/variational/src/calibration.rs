//! One monotone map of cumulative probability for known pairs, for new users and for new services, fitted on held-out rows.

use std::collections::BTreeSet;

use qoscast_core::{Distribution, Observation, Side};
use serde::{Deserialize, Serialize};

use crate::bins::Bins;

const LEVELS: [f32; 15] =
    [0.0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.975, 0.99, 1.0];
/// A map starts from another, which counts as so many checks.
const PRIOR_CHECKS: f32 = 10.0;
/// The checks of one newcomer are far from independent, and count as so many at most.
const CHECKS_PER_NEWCOMER: f32 = 10.0;

/// A held-out row.
#[derive(Clone, Copy)]
pub(crate) struct Check {
    pub row: Observation,
    /// The side that training has not seen.
    pub newcomer: Option<Side>,
}

fn map_of(newcomer: Option<Side>) -> usize {
    newcomer.map_or(0, |side| 1 + side as usize)
}

/// Per map, the true share of values below each of [`LEVELS`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Calibration([[f32; LEVELS.len()]; 3]);

impl Default for Calibration {
    fn default() -> Self {
        Self([LEVELS; 3])
    }
}

impl Calibration {
    pub fn is_valid(&self) -> bool {
        self.0.as_flattened().iter().all(|share| (0.0..=1.0).contains(share))
    }

    /// Each case has the uncalibrated distribution for its check.
    pub fn fit<'a>(cases: impl Iterator<Item = (&'a Check, Distribution)>) -> Self {
        let mut below = [[0.0_f32; LEVELS.len()]; 3];
        let mut newcomers: [BTreeSet<u32>; 3] = Default::default();
        for (check, distribution) in cases {
            let map = map_of(check.newcomer);
            // A truth on a point mass counts as spread evenly over the mass.
            let (from, to) =
                (distribution.chance_below(check.row.value), distribution.chance_at_most(check.row.value));
            for (count, level) in below[map].iter_mut().zip(LEVELS).skip(1) {
                *count += if level >= to { 1.0 } else { (level - from).max(0.0) / (to - from).max(1e-9) };
            }
            newcomers[map].extend(check.newcomer.map(|side| check.row.entity(side)));
        }
        let mut maps = Self::default();
        for (index, (below, newcomers)) in below.iter().zip(newcomers).enumerate() {
            let checks = below[LEVELS.len() - 1];
            let worth = if newcomers.is_empty() {
                checks
            } else {
                checks.min(CHECKS_PER_NEWCOMER * newcomers.len() as f32)
            };
            let (trust, start) = (worth / (worth + PRIOR_CHECKS), maps.0[map_of(None)]);
            for level in 1..LEVELS.len() - 1 {
                maps.0[index][level] = trust * below[level] / checks.max(1.0) + (1.0 - trust) * start[level];
            }
        }
        maps.0.iter_mut().for_each(keep_median);
        maps
    }

    /// The calibrated distribution of a histogram with these `cumulative` probabilities.
    pub fn apply(
        &self,
        newcomer: Option<Side>,
        bins: &Bins,
        cumulative: impl Iterator<Item = f32>,
        out: &mut Distribution,
    ) {
        let map = &self.0[map_of(newcomer)];
        let slope_from = |level: usize| (map[level + 1] - map[level]) / (LEVELS[level + 1] - LEVELS[level]);
        let (mut level, mut slope, mut from) = (0, slope_from(0), 0.0);
        let mut latest = (bins.ends[0].0, 0.0);
        // Taken out of `out`, the list's length can stay in a register.
        let mut knots = std::mem::take(&mut out.knots);
        knots.clear();
        knots.push(latest);
        for (&(low, high), reached) in bins.ends.iter().zip(cumulative) {
            if low > latest.0 {
                knots.push((low, latest.1));
            }
            // The map bends inside the bin wherever the bin crosses one of its levels.
            while LEVELS[level + 1] < reached && level < LEVELS.len() - 2 {
                level += 1;
                slope = slope_from(level);
                knots.push((
                    (low + (high - low) * (LEVELS[level] - from) / (reached - from)).min(high),
                    map[level],
                ));
            }
            latest = (high, (map[level] + slope * (reached - LEVELS[level])).min(map[level + 1]));
            knots.push(latest);
            from = reached;
        }
        if let Some(last) = knots.last_mut() {
            last.1 = 1.0;
        }
        out.knots = knots;
    }
}

/// How far the process is to move the networks' medians. `answers` are the networks' for `checks`,
/// and `logs` the process's.
pub(crate) fn weight_of_process(
    bins: &Bins,
    checks: &[Check],
    answers: &[Distribution],
    logs: &[Option<f32>],
) -> f32 {
    const STEPS: u8 = 20;
    let cases = checks.iter().zip(answers).zip(logs).filter(|((check, _), _)| check.newcomer.is_none());
    let cases = cases.filter_map(|((check, answer), log)| {
        Some((check.row.value, bins.log(answer.median()), bins.way_to(answer, (*log)?)))
    });
    let cases = Vec::from_iter(cases);
    // Square roots heed the fast pairs as well as the slow ones.
    let error = |weight: f32| -> f32 {
        let blend = |own: f32, way: f32| bins.value(own + weight * way);
        cases.iter().map(|&(truth, own, way)| (blend(own, way).sqrt() - truth.sqrt()).abs()).sum()
    };
    let weights = (0..=STEPS).map(|step| f32::from(step) / f32::from(STEPS));
    weights.min_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0.0)
}

/// Scales each half of `map` so that the median stays where it is. The checks are answered by
/// members in mid-training, whose bias is not that of the finished ones, though their spread is alike.
fn keep_median(map: &mut [f32; LEVELS.len()]) {
    let middle = map[LEVELS.len() / 2];
    for share in map {
        *share = if *share <= middle {
            0.5 * *share / middle
        } else {
            1.0 - 0.5 * (1.0 - *share) / (1.0 - middle)
        };
    }
}
