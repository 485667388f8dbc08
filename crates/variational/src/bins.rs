//! The value bins of the histogram.

use qoscast_core::Observation;
use qoscast_core::stats::mean_and_deviation;
use serde::{Deserialize, Serialize};

/// The blur of a training value, in logarithms, for values that vary by a factor of e or more.
const BLUR: f32 = 0.06;
/// The bins that resolve the tail end here; a few wide ones hold the outliers above.
const BULK: f64 = 0.999;
/// The last bin reaches this far past the largest value, as a share of the values' range.
const REACH: f32 = 0.5;

/// Rising and not overlapping. A bin whose ends are equal holds one value that is frequent in the
/// data, such as zero, a hop count or a time-out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bins {
    pub ends: Vec<(f32, f32)>,
    /// A small positive value, added before taking a logarithm.
    pub offset: f32,
    /// The deviation of the values' logarithms.
    log_spread: f32,
    /// The values' standard deviation, with outliers cut.
    spread: f32,
}

/// What the loss needs of the bins.
pub(crate) struct Targets {
    /// The logarithm of each bin's upper end.
    pub log_ends: Vec<f32>,
    /// Each bin's weight in the ranked probability score.
    pub weights: Vec<f32>,
    /// One over the width of the blur.
    pub sharpness: f32,
}

impl Bins {
    /// At most `most` bins for `sorted`, which is not empty.
    pub fn new(sorted: &[f32], most: usize) -> Self {
        let positive = &sorted[sorted.partition_point(|&value| value <= 0.0)..];
        let offset = positive.get(positive.len() / 2).map_or(1.0, |median| (0.01 * median).max(1e-30));
        let (_, log_spread) = mean_and_deviation(sorted.iter().map(|v| f64::from(v + offset).ln()));
        let bulk_end = sorted[(BULK * sorted.len() as f64) as usize];
        let cut = if bulk_end > sorted[0] { bulk_end } else { f32::MAX };
        let (_, spread) = mean_and_deviation(sorted.iter().map(|&value| f64::from(value.min(cut))));
        Self {
            ends: ends(sorted, most),
            offset,
            log_spread: (log_spread as f32).max(1e-6),
            spread: (spread as f32).max(1e-30),
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_valid(&self) -> bool {
        let ends = self.ends.iter().flat_map(|&(low, high)| [low, high]);
        let sizes = [self.offset, self.log_spread, self.spread];
        !self.ends.is_empty()
            && ends.clone().is_sorted()
            && ends.clone().all(|end| (0.0..=2.0 * Observation::MAX_VALUE).contains(&end))
            && sizes.iter().all(|size| (f32::MIN_POSITIVE..=Observation::MAX_VALUE).contains(size))
    }

    pub fn log(&self, value: f32) -> f32 {
        (value + self.offset).ln()
    }

    /// The first bin that reaches `value`, or the last one.
    pub fn holding(&self, value: f32) -> usize {
        self.ends.partition_point(|&(_, high)| high < value).min(self.len() - 1)
    }

    /// The bin that is nothing but `value`.
    pub fn single(&self, value: f32) -> Option<usize> {
        let first = self.holding(value);
        let found = (first..self.len().min(first + 2)).find(|&bin| self.ends[bin] == (value, value));
        found.or_else(|| (self.ends[first].0 == self.ends[first].1).then_some(first))
    }

    pub fn targets(&self, score_weight: f32) -> Targets {
        const HEAVIEST: f32 = 2.0;
        let centres: Vec<f32> = self.ends.iter().map(|(low, high)| 0.5 * (low + high)).collect();
        let gaps = centres.array_windows().map(|[a, b]| score_weight * ((b - a) / self.spread).min(HEAVIEST));
        let mut log_ends: Vec<f32> = self.ends.iter().map(|&(_, high)| self.log(high)).collect();
        // The blur stays out of a single value at the bottom, and inside the last bin.
        if self.ends[0].0 == self.ends[0].1 {
            log_ends[0] = -1e9;
        }
        log_ends[self.len() - 1] = 1e9;
        // The blur is a parabola, whose width is √20 of its deviation.
        let width = 20_f32.sqrt() * BLUR * self.log_spread.min(1.0);
        Targets { log_ends, weights: gaps.chain([0.0]).collect(), sharpness: 1.0 / width }
    }
}

fn ends(sorted: &[f32], most: usize) -> Vec<(f32, f32)> {
    let runs: Vec<&[f32]> = sorted.chunk_by(|a, b| a == b).collect();
    if runs.len() == 1 || (runs.len() <= most && 4 * runs.len() <= sorted.len()) {
        return runs.iter().map(|run| (run[0], run[0])).collect();
    }
    let is_single = |run: &[f32]| run[0] == 0.0 || (run.len() >= 5 && run.len() * most / 2 > sorted.len());
    let singles: Vec<f32> = runs.iter().filter(|run| is_single(run)).map(|run| run[0]).collect();
    let (lowest, highest) = (sorted[0], sorted[sorted.len() - 1]);
    let at = |level: f64| sorted[((level * sorted.len() as f64) as usize).min(sorted.len() - 1)];

    // Half of the edges at quantiles resolve the bulk; half, even in square root, resolve the tail.
    let half = (most.saturating_sub(2 + 2 * singles.len()) / 2).clamp(1, sorted.len());
    let mut edges: Vec<f32> = (0..=half).map(|i| at(i as f64 / half as f64)).collect();
    let (from, to) = (lowest.sqrt(), at(BULK).sqrt());
    edges.extend(
        (1..=half).map(|i| (from + (to - from) * i as f32 / half as f32).powi(2).clamp(lowest, highest)),
    );
    edges.extend([(to * highest.sqrt()).clamp(lowest, highest), highest + REACH * (highest - lowest)]);
    edges.sort_by(f32::total_cmp);
    // Edges that only rounding keeps apart would make the bins depend on the unit.
    let same =
        |a: f32, b: f32| (a - b).abs() <= 1e-5 * a.max(b).min(highest - lowest) + 4.0 * f32::EPSILON * a;
    edges.dedup_by(|a, b| same(*a, *b));
    edges.retain(|&edge| singles.iter().all(|&single| !same(edge, single)));
    edges.extend(singles.iter().chain(&singles));
    if edges.len() < 2 {
        return vec![(lowest, highest)];
    }
    edges.sort_by(f32::total_cmp);
    edges.array_windows().map(|&[low, high]| (low, high)).collect()
}

#[cfg(test)]
mod tests {
    use super::Bins;

    fn bins(values: impl Iterator<Item = f32>) -> Bins {
        let mut values: Vec<f32> = values.collect();
        values.sort_by(f32::total_cmp);
        Bins::new(&values, 32)
    }

    #[test]
    fn few_distinct_values_get_a_bin_each() {
        assert_eq!(bins((0..90).map(|i| (i % 3 + 4) as f32)).ends, [(4.0, 4.0), (5.0, 5.0), (6.0, 6.0)]);
    }

    #[test]
    fn zero_and_a_pile_up_are_single_and_the_last_bin_reaches_beyond() {
        let bins = bins((0..1000).map(|i| (i as f32 / 40.0).min(20.0)));
        assert!(bins.is_valid() && bins.len() <= 32);
        assert_eq!((bins.single(0.0), bins.single(7.1)), (Some(0), None));
        assert_eq!(bins.single(20.0), Some(bins.len() - 2));
        assert_eq!(bins.ends.last(), Some(&(20.0, 30.0)));
    }
}
