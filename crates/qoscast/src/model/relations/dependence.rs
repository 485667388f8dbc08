//! How the outcomes of two metrics go together, beyond what is predicted of each.

use qoscast_core::Observation;
use qoscast_core::split::holdout_draw;
use serde::{Deserialize, Serialize};

use super::held_out::{HeldOut, Pair};

/// About so many rows of the rarer metric are looked at.
const ROWS: f64 = 100_000.0;
/// So many observations without any dependence are added to those that are seen.
const PRIOR_COUNT: f64 = 5.0;
/// A pair's probe is compared with so many of the following ones.
const LAGS: usize = 3;
/// Values of one time that rise so long have been sorted, as in a model file.
const SORTED_RUN: usize = 5;
/// The errors of so many held-out pairs are compared, each with all the others.
const MOST_ERRORS: usize = 1000;

/// The correlations are those of a Gaussian copula.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dependence {
    /// Of the errors in predicting a pair that has neither metric.
    between_pairs: f32,
    /// Of the probes of one pair, where there are repeats to show it.
    within_pairs: Option<f32>,
    /// The share of the rarer failures that the other metric has too.
    pub joint_failures: f32,
}

/// Kendall's tau, over the comparisons that it is given.
#[derive(Default)]
pub(super) struct Concordance {
    sum: f64,
    /// The comparisons that are no tie, in each of the two.
    untied: [f64; 2],
}

impl Concordance {
    pub fn of_all(points: &[[f32; 2]]) -> Self {
        let mut all = Self::default();
        all.add(points, points.len());
        all
    }

    fn add(&mut self, points: &[[f32; 2]], lags: usize) {
        for (at, point) in points.iter().enumerate() {
            for later in points[at + 1..].iter().take(lags) {
                let [a, b] = [0, 1].map(|axis| f64::from(point[axis].total_cmp(&later[axis]) as i8));
                self.sum += a * b;
                self.untied = [self.untied[0] + a * a, self.untied[1] + b * b];
            }
        }
    }

    pub fn tau(&self) -> f64 {
        self.sum / (self.untied[0] * self.untied[1]).sqrt().max(1.0)
    }

    /// Of a normal distribution with this tau, drawn towards 0 where `count` observations are few.
    fn correlation(&self, count: usize) -> f32 {
        (std::f64::consts::FRAC_PI_2 * self.tau() * count as f64 / (count as f64 + PRIOR_COUNT)).sin() as f32
    }
}

/// The values of one pair's probes of two metrics that were taken together, or most nearly so.
fn matched([a, b]: [&[Observation]; 2]) -> Vec<[f32; 2]> {
    let has_ties = |rows: &[Observation]| rows.array_windows().any(|[x, y]| x.time == y.time);
    if a.iter().map(|row| row.time).eq(b.iter().map(|row| row.time)) {
        let may_be_sorted = |rows: &[Observation]| {
            rows[0].time == rows[rows.len() - 1].time
                && (rows.len() < SORTED_RUN || rows[..SORTED_RUN].is_sorted_by_key(|row| row.value))
        };
        let is_lost = has_ties(a) && may_be_sorted(a) && may_be_sorted(b);
        return a.iter().zip(b).filter(|_| !is_lost).map(|(x, y)| [x.value, y.value]).collect();
    }
    let (rare, common) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let nearest = |row: &Observation| {
        let next = common.partition_point(|other| other.time < row.time);
        let around = &common[next.saturating_sub(1)..common.len().min(next + 1)];
        around.iter().min_by_key(|other| (other.time - row.time).abs()).map(|other| [row.value, other.value])
    };
    if has_ties(common) { Vec::new() } else { rare.iter().filter_map(nearest).collect() }
}

/// The correlation within pairs, and the share of joint failures.
fn of_probes(rows: [&[Observation]; 2]) -> (Option<f32>, f32) {
    let share = ROWS / rows[0].len().min(rows[1].len()) as f64;
    let pair = |row: &Observation| (row.user, row.service);
    let [a, b] = rows.map(|rows| {
        let mut rows = Vec::from_iter(
            rows.iter().filter(|row| holdout_draw(row.user, row.service, 0, 0) < share).copied(),
        );
        rows.sort_by_key(Observation::query);
        rows
    });
    let (mut concordance, mut count, mut failed) = (Concordance::default(), 0, [0.0_f32; 3]);
    for own in a.chunk_by(|x, y| pair(x) == pair(y)) {
        let others = &b[b.partition_point(|row| pair(row) < pair(&own[0]))..];
        let mut points = matched([own, &others[..others.partition_point(|row| pair(row) == pair(&own[0]))]]);
        for [x, y] in points.iter().map(|point| point.map(|value| value == Observation::FAILED)) {
            failed = [failed[0] + f32::from(x), failed[1] + f32::from(y), failed[2] + f32::from(x && y)];
        }
        points.retain(|point| !point.contains(&Observation::FAILED));
        concordance.add(&points, LAGS);
        count += points.len().saturating_sub(1);
    }
    let within = (count as f64 >= PRIOR_COUNT).then(|| concordance.correlation(count));
    (within, (failed[2] + 1.0) / (failed[0].min(failed[1]) + 1.0))
}

impl Dependence {
    pub(super) fn fit(held_out: [&HeldOut; 2], rows: [&[Observation]; 2]) -> Self {
        let rank =
            |pair: &Pair| pair.predicted.chance_below(pair.level) + pair.predicted.chance_at_most(pair.level);
        let errors =
            held_out[0].0.iter().filter_map(|pair| Some([pair, held_out[1].find(pair.query)?].map(rank)));
        let errors = Vec::from_iter(errors.clone().step_by(errors.count().div_ceil(MOST_ERRORS).max(1)));
        let (within_pairs, joint_failures) = of_probes(rows);
        Self {
            between_pairs: Concordance::of_all(&errors).correlation(errors.len()),
            within_pairs,
            joint_failures,
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        [self.between_pairs, self.within_pairs.unwrap_or(0.0)]
            .iter()
            .all(|correlation| correlation.abs() <= 1.0)
            && (0.0..=1.0).contains(&self.joint_failures)
    }

    /// For a pair that has, or lacks, measurements of each of the two.
    pub fn correlation(&self, measured: [bool; 2]) -> f32 {
        match measured {
            [true, true] => self.within_pairs.unwrap_or(self.between_pairs),
            [false, false] => self.between_pairs,
            // The measured level has informed the other, whose error is only in part that of a probe.
            _ => 0.5 * self.within_pairs.unwrap_or(0.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use qoscast_core::stats::mix;

    use super::*;

    fn probes(times: impl Fn(u64) -> i64, value: impl Fn(f32) -> f32) -> Vec<Observation> {
        let probe = |i| Observation {
            user: 0,
            service: i as u32 % 4,
            time: times(i),
            value: value((mix(i) % 1000) as f32),
        };
        (0..800).map(probe).collect()
    }

    #[test]
    fn probes_are_matched_by_their_order_or_by_the_nearest_time() {
        let within = |a: &[Observation], b: &[Observation]| of_probes([a, b]).0;
        let (rising, falling) = (probes(|_| 0, |x| x), probes(|_| 0, |x| 1000.0 - x));
        assert!(within(&rising, &falling).unwrap() < -0.99);
        let late = probes(|i| 10 * i as i64 + 3, |x| 2.0 * x);
        assert!(within(&probes(|i| 10 * i as i64, |x| x), &late[..400]).unwrap() > 0.99);
        // Sorted values would seem to agree perfectly.
        let sorted = |mut rows: Vec<Observation>| {
            rows.sort_by(|a, b| a.value.total_cmp(&b.value));
            rows
        };
        assert_eq!(within(&sorted(rising), &sorted(falling)), None);
    }
}
