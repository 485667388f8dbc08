//! How much a pair's own measurements count beside the network's answer. The more there are, the
//! closer the answer comes to their own quantiles.

use qoscast_core::{Cell, Distribution, History, Sample};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::super::layout::Question;
use super::Check;

/// A measurement of the very cell counts this much beside the network's 1.
const SAME_CELL: f32 = 0.5;
const WEIGHTS: [f32; 4] = [1.0 / 128.0, 1.0 / 32.0, 1.0 / 8.0, SAME_CELL];
const HALF_LIVES: [f32; 4] = [1e9, 32.0, 8.0, 2.0];
const FEWEST_CASES: usize = 50;
/// A measurement that counts less than the first is left out, as are all that together count less
/// than the second.
const NEGLIGIBLE: [f32; 2] = [1e-3, 0.07];

/// The weight of a measurement from another slice, and the distance in slices that halves it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Blend {
    weight: f32,
    half_life: f32,
}

impl Default for Blend {
    fn default() -> Self {
        Self { weight: SAME_CELL, half_life: 8.0 }
    }
}

impl Blend {
    pub fn is_valid(&self) -> bool {
        (0.0..=1.0).contains(&self.weight) && self.half_life > 0.0
    }

    /// Fills `out` with (value, weight), sorted by value. With `same_slice`, the question's own
    /// slice is what is asked about; without, it counts only as the past of a forecast.
    pub fn weigh(
        &self,
        pair: &[Sample],
        question: &Question,
        same_slice: bool,
        value_of: impl Fn(&Sample) -> f32,
        out: &mut Vec<(f32, f32)>,
    ) {
        let time = question.cell.time;
        let weight = |sample: &Sample| match sample.time.abs_diff(time) {
            0 if same_slice => SAME_CELL,
            0 if !question.forecast => 0.0,
            _ if question.forecast && sample.time > time => 0.0,
            gap => self.weight * (-(gap as f32) / self.half_life).exp2(),
        };
        out.clear();
        let weighed = pair.iter().filter(|sample| !sample.failed()).map(|sample| (sample, weight(sample)));
        out.extend(
            weighed
                .filter(|&(_, weight)| weight >= NEGLIGIBLE[0])
                .map(|(sample, weight)| (value_of(sample), weight)),
        );
        if out.iter().map(|&(_, weight)| weight).sum::<f32>() < NEGLIGIBLE[1] {
            out.clear();
        }
        out.sort_unstable_by_key(|&(value, weight)| (value.to_bits(), weight.to_bits()));
    }

    /// The blend with the least quantile loss on `cases`, each with the network's answer.
    pub fn fit(history: &History, cases: &[(&Check, Distribution)]) -> Self {
        if cases.len() < FEWEST_CASES {
            return Self::default();
        }
        let blends =
            WEIGHTS.into_iter().flat_map(|weight| HALF_LIVES.map(|half_life| Self { weight, half_life }));
        let blends: Vec<Self> = blends.collect();
        let losses: Vec<f64> = blends.par_iter().map(|blend| blend.loss(history, cases)).collect();
        let best = blends.into_iter().zip(losses).min_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(blend, _)| blend).unwrap_or_default()
    }

    fn loss(&self, history: &History, cases: &[(&Check, Distribution)]) -> f64 {
        let (mut samples, mut mixed, mut loss) = (Vec::new(), Distribution::default(), 0.0);
        for (check, answer) in cases {
            let Cell { user, service, .. } = check.question.cell;
            self.weigh(
                history.of_pair(user, service),
                &check.question,
                false,
                |sample| sample.value,
                &mut samples,
            );
            mixed.set_mixture(answer, 1.0, &samples);
            for level in [0.1, 0.5, 0.9] {
                let miss = check.truth - mixed.quantile(level);
                loss += f64::from((level * miss).max((level - 1.0) * miss));
            }
        }
        loss
    }
}
