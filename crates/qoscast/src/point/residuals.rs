//! Split-conformal intervals: how truths lay around predictions on held-out rows.

use qoscast_core::stats::median;
use qoscast_core::{Distribution, Observation};
use serde::{Deserialize, Serialize};

const LEVELS: [f32; 23] = [
    0.0, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95,
    0.975, 0.99, 0.995, 1.0,
];
const MIDDLE: usize = LEVELS.len() / 2;
const ROWS_PER_BAND: usize = 400;
const MOST_BANDS: usize = 8;
const LARGEST_RATIO: f32 = 1e12;
/// An answer may reach so many times the largest truth of its band.
const HEADROOM: f32 = 2.0;

/// Ratios of truth to prediction, kept apart for bands of the prediction's size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Residuals {
    /// Added to both sides of a ratio, so that zeros have one too.
    offset: f32,
    /// The smallest prediction of each band but the first.
    edges: Vec<f32>,
    /// Per band, the ratio at each of [`LEVELS`].
    ratios: Vec<[f32; LEVELS.len()]>,
    /// Per band, what no answer exceeds. Without it, the ratio of an outlier to a small prediction
    /// would multiply a large one. Format 1 has none.
    #[serde(default)]
    ceilings: Vec<f32>,
}

impl Residuals {
    /// `checks` are (prediction, truth), and not empty.
    pub(super) fn new(mut checks: Vec<(f32, f32)>) -> Self {
        let mut positive: Vec<f32> = checks.iter().map(|&(_, truth)| truth).filter(|&t| t > 0.0).collect();
        let offset = (0.05 * median(&mut positive)).max(f32::MIN_POSITIVE);
        checks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let wanted = (checks.len() / ROWS_PER_BAND).clamp(1, MOST_BANDS);
        let mut starts: Vec<usize> = (0..wanted)
            .map(|band| checks.partition_point(|check| check.0 < checks[band * checks.len() / wanted].0))
            .collect();
        starts.dedup_by(|next, kept| *next - *kept < ROWS_PER_BAND / 2);
        let edges = starts[1..].iter().map(|&start| checks[start].0).collect();
        starts.push(checks.len());
        let ratios = starts.array_windows().map(|&[from, to]| {
            let ratio =
                |&(point, truth): &(f32, f32)| ((truth + offset) / (point + offset)).min(LARGEST_RATIO);
            let mut ratios: Vec<f32> = checks[from..to].iter().map(ratio).collect();
            ratios.sort_by(f32::total_cmp);
            let mut knots = LEVELS.map(|level| conformal_quantile(&ratios, level));
            // The last segment is linear, so it ends where that gives it the mean of the tail.
            let [.., start, end] = &mut knots;
            let tail = &ratios[ratios.partition_point(|ratio| ratio <= start)..];
            if !tail.is_empty() {
                *end = end.min(2.0 * tail.iter().sum::<f32>() / tail.len() as f32 - *start).max(*start);
            }
            knots
        });
        let largest =
            |&[from, to]: &[usize; 2]| checks[from..to].iter().map(|check| check.1).fold(0.0, f32::max);
        let ceilings = starts.array_windows().map(|band| HEADROOM * largest(band)).collect();
        Self { offset, edges, ratios: ratios.collect(), ceilings }
    }

    /// The distribution around `point`, which stays its median.
    pub(super) fn around(&self, point: f32, out: &mut Distribution) {
        let band = self.edges.partition_point(|&edge| edge <= point);
        let (ratios, ceiling) = (&self.ratios[band], self.ceilings.get(band).copied().unwrap_or(f32::MAX));
        out.knots.clear();
        out.knots.extend(ratios.iter().zip(LEVELS).enumerate().map(|(index, (ratio, level))| {
            let value = point + (ratio - 1.0) * (point + self.offset);
            match index {
                ..MIDDLE => (value.min(point).max(0.0), level),
                MIDDLE => (point, level),
                _ => (value.min(ceiling).max(point), level),
            }
        }));
    }

    pub(super) fn is_whole(&self) -> bool {
        self.ratios.len() == self.edges.len() + 1
            && (0.0..=Observation::MAX_VALUE).contains(&self.offset)
            && self.ratios.as_flattened().iter().all(|ratio| (0.0..=LARGEST_RATIO).contains(ratio))
    }
}

/// Ranks count n + 1 places and round outward, which gives the finite-sample guarantee.
fn conformal_quantile(sorted: &[f32], level: f32) -> f32 {
    let rank = level * (sorted.len() + 1) as f32;
    let rank = if level < 0.5 { rank.floor() } else { rank.ceil() };
    sorted[(rank as usize).clamp(1, sorted.len()) - 1]
}

#[cfg(test)]
mod tests {
    use qoscast_core::stats::mix;

    use super::*;

    #[test]
    fn the_mean_of_skewed_values_stays_near_theirs() {
        // Log-logistic with a median of 1, and predictions that are as wild but tell nothing.
        let draw = |seed: u64| {
            let level = ((mix(seed) % 10_000) as f32 + 0.5) / 10_000.0;
            (level / (1.0 - level)).powf(1.2)
        };
        let checks = Vec::from_iter((0..390).map(|i| (draw(i), draw(i + 1000))));
        let (residuals, mut answer) = (Residuals::new(checks.clone()), Distribution::default());
        let largest = checks.iter().map(|check| check.1).fold(0.0, f32::max);
        for point in [1.0, 30.0, largest] {
            residuals.around(point, &mut answer);
            assert_eq!(answer.median(), point);
            assert!(answer.mean() < point + largest / 2.0, "{point} {} {largest}", answer.mean());
        }
    }
}
