//! The value bins of the histogram.

use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Distribution, Observation};
use serde::{Deserialize, Serialize};

/// The blur of a training value, in logarithms, for values that vary by a factor of e or more.
const BLUR: f32 = 0.06;
/// The bins that resolve the tail end here; a few wide ones hold the outliers above.
const BULK: f64 = 0.999;
/// The last bin reaches this far past the largest value, as a share of the values' range.
const REACH: f32 = 0.5;
/// A bin is split if that narrows the average value's bin by this much, in logarithms.
const WORTH_A_SPLIT: f32 = 0.003;
const VALUES_FOR_SPLITS: usize = 4096;

/// Rising and not overlapping. A bin whose ends are equal holds one value that is frequent in the
/// data, such as zero, a hop count or a time-out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bins {
    pub ends: Vec<(f32, f32)>,
    /// A small positive value, added before taking a logarithm.
    pub offset: f32,
    /// The deviation by which a training value's logarithm is blurred.
    blur: f32,
    /// The values' standard deviation, with outliers cut.
    pub spread: f32,
}

/// What the loss needs of the bins.
pub(crate) struct Targets {
    /// The logarithm of each bin's upper end.
    pub log_ends: Vec<f32>,
    /// Each bin's weight in the ranked probability score.
    pub weights: Vec<f32>,
    /// One over the width of the blur.
    pub sharpness: f32,
    /// Whether any bin is a single value.
    pub has_singles: bool,
}

impl Bins {
    /// For `sorted`, which is not empty: at most `most` bins, and up to `splits` more where they are too coarse.
    pub fn new(sorted: &[f32], most: usize, splits: usize) -> Self {
        let positive = &sorted[sorted.partition_point(|&value| value <= 0.0)..];
        let low = |one_in: usize| positive.get(positive.len() / one_in).copied().unwrap_or(100.0);
        let offset = (0.01 * low(2)).min(0.1 * low(100)).max(1e-30);
        let (_, log_spread) = mean_and_deviation(sorted.iter().map(|v| f64::from(v + offset).ln()));
        let bulk_end = sorted[(BULK * sorted.len() as f64) as usize];
        let cut = if bulk_end > sorted[0] { bulk_end } else { f32::MAX };
        let (_, spread) = mean_and_deviation(sorted.iter().map(|&value| f64::from(value.min(cut))));
        Self {
            ends: refined(ends(sorted, most), sorted, offset, splits),
            offset,
            // Finer bins take a finer blur.
            blur: BLUR * (log_spread as f32).clamp(1e-6, 1.0) * most as f32 / (most + splits / 2) as f32,
            spread: (spread as f32).max(1e-30),
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_valid(&self) -> bool {
        let ends = self.ends.iter().flat_map(|&(low, high)| [low, high]);
        let sizes = [self.offset, self.blur, self.spread];
        !self.ends.is_empty()
            && ends.clone().is_sorted()
            && ends.clone().all(|end| (0.0..=2.0 * Observation::MAX_VALUE).contains(&end))
            && sizes.iter().all(|size| (f32::MIN_POSITIVE..=Observation::MAX_VALUE).contains(size))
    }

    pub fn log(&self, value: f32) -> f32 {
        (value + self.offset).ln()
    }

    /// The inverse of [`Self::log`].
    pub fn value(&self, log: f32) -> f32 {
        (log.exp() - self.offset).clamp(0.0, 2.0 * Observation::MAX_VALUE)
    }

    fn singles(&self) -> impl Iterator<Item = f32> {
        self.ends.iter().filter(|(low, high)| low == high).map(|&(value, _)| value)
    }

    /// The only values that there are, if each has a bin.
    pub fn discrete_values(&self) -> Option<Vec<f32>> {
        self.ends.iter().all(|(low, high)| low == high).then(|| self.singles().collect())
    }

    /// How far `log` is from the logarithm of the answer's median. Outside its 80% interval,
    /// it counts as that interval's end, so that a confident answer is not dragged far.
    pub fn way_to(&self, answer: &Distribution, log: f32) -> f32 {
        let [low, median, high] = [0.1, 0.5, 0.9].map(|level| self.log(answer.quantile(level)));
        log.max(low).min(high) - median
    }

    /// Scales `answer`, so that its median goes this `share` of the [way](Self::way_to) to `log`. The values that
    /// have a bin of their own stay, and no other passes them.
    pub fn move_median(&self, answer: &mut Distribution, log: f32, share: f32) {
        let factor = (share * self.way_to(answer, log)).exp();
        let (mut singles, mut floor) = (self.singles().peekable(), 0.0);
        for (value, _) in &mut answer.knots {
            while let Some(single) = singles.next_if(|single| single < value) {
                floor = single;
            }
            let ceiling = singles.peek().copied().unwrap_or(2.0 * Observation::MAX_VALUE);
            if *value < ceiling {
                *value = ((*value + self.offset) * factor - self.offset).max(floor).min(ceiling);
            }
        }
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
        let width = 20_f32.sqrt() * self.blur;
        Targets {
            log_ends,
            weights: gaps.chain([0.0]).collect(),
            sharpness: 1.0 / width,
            has_singles: self.singles().next().is_some(),
        }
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

/// Splits up to `most` times the bin that leaves the largest relative error, so that small values are
/// resolved as finely as large ones.
fn refined(mut ends: Vec<(f32, f32)>, sorted: &[f32], offset: f32, most: usize) -> Vec<(f32, f32)> {
    let values = Vec::from_iter(sorted.iter().copied().step_by(sorted.len().div_ceil(VALUES_FOR_SPLITS)));
    let width = |low: f32, high: f32| ((high + offset) / (low + offset)).ln();
    // (how much a split lowers the mean width of a value's bin, where).
    let best_split = |&(low, high): &(f32, f32)| {
        let from = values.partition_point(|&value| value <= low);
        let inside = &values[from..values.partition_point(|&value| value < high).max(from)];
        let splits = inside.iter().enumerate().map(|(below, &at)| {
            let saved = below as f32 * width(at, high) + (inside.len() - below) as f32 * width(low, at);
            (saved / values.len() as f32, at)
        });
        splits.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, low))
    };
    let mut splits = Vec::from_iter(ends.iter().map(best_split));
    for _ in 0..most {
        let best = splits.iter().copied().enumerate().max_by(|a, b| a.1.0.total_cmp(&b.1.0));
        let Some((bin, (_, at))) = best.filter(|(_, (saved, _))| *saved > WORTH_A_SPLIT) else { break };
        let halves = [(ends[bin].0, at), (at, ends[bin].1)];
        splits.splice(bin..=bin, halves.iter().map(best_split));
        ends.splice(bin..=bin, halves);
    }
    ends
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bins(values: impl Iterator<Item = f32>) -> Bins {
        let mut values: Vec<f32> = values.collect();
        values.sort_by(f32::total_cmp);
        Bins::new(&values, 32, 0)
    }

    #[test]
    fn few_distinct_values_get_a_bin_each() {
        assert_eq!(bins((0..90).map(|i| (i % 3 + 4) as f32)).ends, [(4.0, 4.0), (5.0, 5.0), (6.0, 6.0)]);
    }

    #[test]
    fn splits_resolve_five_orders_of_magnitude_alike() {
        let values = Vec::from_iter((0..5000).map(|i| 0.01 * 10_f32.powf(i as f32 / 1000.0)));
        let widest = |splits| {
            let bins = Bins::new(&values, 48, splits);
            assert!(bins.is_valid());
            bins.ends[..bins.len() - 1].iter().map(|(low, high)| high / low).fold(0.0, f32::max)
        };
        assert!(widest(0) > 1.6 && widest(48) < 1.35, "{} {}", widest(0), widest(48));
    }

    #[test]
    fn moving_the_median_leaves_zero_and_a_time_out_in_place() {
        let bins = bins((0..1000).map(|i| (i as f32 / 40.0).min(20.0)));
        let knots = vec![(0.0, 0.0), (0.0, 0.1), (4.0, 0.5), (15.0, 0.8), (20.0, 0.8), (20.0, 1.0)];
        let mut answer = Distribution { knots };
        bins.move_median(&mut answer, bins.log(8.0), 1.0);
        assert!((answer.median() - 8.0).abs() < 1e-4);
        assert_eq!([0.05, 0.8, 0.99].map(|level| answer.quantile(level)), [0.0, 20.0, 20.0]);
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
