//! In a mesh, what the measured direction of a pair tells about the other one.

use qoscast_core::stats::median;
use qoscast_core::{Distribution, Sample};
use serde::{Deserialize, Serialize};

use crate::bins::Bins;
use crate::mesh::{TwoWay, median_value, values};

/// How far a reverse lies from what the model expected, in logarithms: where each band but the last ends.
const SURPRISES: [f32; 4] = [0.1, 0.25, 0.5, 1.0];
/// What is assumed before any pair was measured both ways. It counts as so many such pairs.
const PRIOR_AGREEMENT: [f32; 5] = [0.95, 0.9, 0.7, 0.3, 0.1];
const PRIOR_GAP: f32 = 0.05;
const PRIOR_PAIRS: usize = 4;
/// A reverse in the last band may be a fault, and must not decide the median unless it was repeated.
const MOST_TRUST_IN_AN_OUTLIER: f32 = 0.25;
const REPEATED: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reverse {
    /// The usual deviation between the logarithms of two directions.
    gap: f32,
    /// Per band of surprise, the share of pairs whose directions agree.
    agreement: [f32; 5],
}

fn band(surprise: f32) -> usize {
    SURPRISES.partition_point(|&end| end < surprise.abs())
}

impl Reverse {
    /// `expected` has the logarithm of the model's median for each pair.
    pub fn fit(pairs: &[TwoWay], expected: &[f32]) -> Self {
        let gap_of = |pair: &TwoWay| (pair.logs[0] - pair.logs[1]).abs();
        // Half of a normal distribution lies within 0.6745 deviations.
        let gaps = pairs.iter().map(|pair| gap_of(pair) / 0.6745).chain([PRIOR_GAP; PRIOR_PAIRS]);
        let gap = median(&mut Vec::from_iter(gaps)).max(1e-4);
        let mut counts = PRIOR_AGREEMENT.map(|share| (share * PRIOR_PAIRS as f32, PRIOR_PAIRS as f32));
        for (pair, expected) in pairs.iter().zip(expected) {
            let surprise = pair.logs[1] - expected;
            let (agreeing, all) = &mut counts[band(surprise)];
            *agreeing += f32::from(gap_of(pair) < (2.0 * gap).max(0.25 * surprise.abs()));
            *all += 1.0;
        }
        Self { gap, agreement: counts.map(|(agreeing, all)| agreeing / all) }
    }

    pub fn is_valid(&self) -> bool {
        self.gap > 0.0 && self.agreement.iter().all(|share| (0.0..=1.0).contains(share))
    }

    /// Draws `answer` toward `reverse`, the samples of the other direction.
    pub fn condition(&self, answer: &mut Distribution, reverse: &[Sample], bins: &Bins) {
        let Some(measured) = median_value(reverse).map(|value| bins.log(value)) else { return };
        let [low, centre, high] = [0.1, 0.5, 0.9].map(|level| bins.log(answer.quantile(level)));
        // Two directions of this deviation differ by `gap` if they are so correlated.
        let deviation = (high - low) / 2.56;
        let correlation = 1.0 - 0.5 * (self.gap / deviation).powi(2);
        if correlation <= 0.0 {
            return;
        }
        let mut trust = self.agreement[band(measured - centre)];
        if band(measured - centre) == SURPRISES.len() && values(reverse).count() < REPEATED {
            trust = trust.min(MOST_TRUST_IN_AN_OUTLIER);
        }
        let (mut agreeing, left) = (answer.clone(), (1.0 - correlation * correlation).sqrt());
        for (value, _) in &mut agreeing.knots {
            *value =
                bins.value(centre + correlation * (measured - centre) + left * (bins.log(*value) - centre));
        }
        if let Some(allowed) = bins.discrete_values() {
            agreeing.round_to(&allowed);
        }
        *answer = Distribution::pooled(&[(agreeing, trust), (std::mem::take(answer), 1.0 - trust)]);
    }
}
