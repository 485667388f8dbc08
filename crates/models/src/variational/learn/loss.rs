//! Cross-entropy against the blurred true bin, plus the ranked probability score.

use super::super::bins::{Bins, Targets};
use crate::simd::{WIDEST, vectorised};

/// The true values of a batch.
pub(super) struct Truths {
    pub logs: Vec<f32>,
    /// The number of the bin that is nothing but the value, from 1; otherwise 0.
    pub singles: Vec<f32>,
}

impl Truths {
    pub fn new(rows: usize) -> Self {
        Self { logs: vec![0.0; rows], singles: vec![0.0; rows] }
    }

    pub fn set(&mut self, row: usize, value: f32, bins: &Bins) {
        self.logs[row] = bins.log(value);
        self.singles[row] = bins.single(value).map_or(0.0, |bin| bin as f32 + 1.0);
    }
}

/// Turns the probabilities in `output`, [bin][row], into the gradient of the loss by the logits,
/// and sums that over the rows into `by_bias`.
pub(super) fn differentiate(output: &mut [f32], truths: &Truths, targets: &Targets, by_bias: &mut [f32]) {
    let bins = targets.weights.len();
    let stride = output.len() / bins;
    let [mut misses, mut shares, mut sums] = [(); 3].map(|()| vec![0.0; bins * WIDEST]);
    vectorised!(|lanes| for at in lanes.starts(truths.logs.len()) {
        let (log, single) = (lanes.load(&truths.logs, at), lanes.load(&truths.singles, at));
        let [mut predicted, mut reached, mut expected] = [lanes.splat(0.0); 3];
        for bin in 0..bins {
            let inside =
                ((lanes.splat(targets.log_ends[bin]) - log) * targets.sharpness + 0.5).clamp(0.0, 1.0);
            let blurred = inside * inside * (inside * -2.0 + 3.0);
            let exact = (lanes.splat(bin as f32 + 2.0) - single).clamp(0.0, 1.0);
            let target = single.if_positive(exact, blurred);
            predicted = predicted + lanes.load(output, bin * stride + at);
            let miss = (predicted - target) * (2.0 * targets.weights[bin]);
            miss.store(&mut misses, bin * WIDEST);
            (target - reached).store(&mut shares, bin * WIDEST);
            expected = miss.mul_add(predicted, expected);
            reached = target;
        }
        // A bin's probability counts in the cumulative one of every bin from it up.
        let mut later = lanes.splat(1.0) - expected;
        for bin in (0..bins).rev() {
            later = later + lanes.load(&misses, bin * WIDEST);
            let gradient = lanes.load(output, bin * stride + at) * later - lanes.load(&shares, bin * WIDEST);
            gradient.store(output, bin * stride + at);
            gradient.add_to(&mut sums, bin * WIDEST);
        }
    });
    for (bias, sums) in by_bias.iter_mut().zip(sums.as_chunks::<WIDEST>().0) {
        *bias = sums.iter().sum();
    }
}
