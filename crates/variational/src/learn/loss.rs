//! Cross-entropy against the blurred true bin, plus the ranked probability score.

use crate::bins::{Bins, Targets};
use crate::network::LEAST_CHANCE;
use qoscast_numeric::{WIDEST, vectorised};

/// The true values of a batch.
pub(super) struct Labels {
    pub logs: Vec<f32>,
    /// The number of the bin that is nothing but the value, from 1; otherwise 0.
    pub singles: Vec<f32>,
    /// How many rows each stands for.
    pub weights: Vec<f32>,
}

impl Labels {
    pub fn new(rows: usize) -> Self {
        Self { logs: vec![0.0; rows], singles: vec![0.0; rows], weights: vec![1.0; rows] }
    }

    pub fn set(&mut self, row: usize, value: f32, bins: &Bins, targets: &Targets) {
        self.logs[row] = bins.log(value);
        if targets.has_singles {
            self.singles[row] = bins.single(value).map_or(0.0, |bin| bin as f32 + 1.0);
        }
    }
}

/// Turns the chances of passing in `output`, [bin][row], into the gradient of the loss by the
/// logits, and sums that over the rows into `by_bias`.
pub(super) fn differentiate(output: &mut [f32], labels: &Labels, targets: &Targets, by_bias: &mut [f32]) {
    let bins = targets.weights.len();
    let stride = output.len() / bins;
    let [mut by_entropy, mut misses, mut sums] = [(); 3].map(|()| vec![[0.0; WIDEST]; bins]);
    vectorised!(|lanes| for at in lanes.starts(labels.logs.len()) {
        let (log, single) = (lanes.load(&labels.logs, at), lanes.load(&labels.singles, at));
        let [mut above, mut reaches] = [lanes.splat(1.0); 2];
        for (bin, (&end, &weight)) in targets.log_ends.iter().zip(&targets.weights).enumerate() {
            let past = ((log - end) * targets.sharpness + 0.5).clamp(0.0, 1.0);
            let exact = (single - (bin as f32 + 1.0)).clamp(0.0, 1.0);
            let truly_above = single.if_positive(exact, past * past * (past * -2.0 + 3.0));
            let passes = lanes.load(output, bin * stride + at);
            above = (above * passes).max(lanes.splat(LEAST_CHANCE));
            (truly_above - passes * reaches).store(&mut by_entropy[bin], 0);
            ((above - truly_above) * above * (2.0 * weight)).store(&mut misses[bin], 0);
            reaches = truly_above;
        }
        // A bin's chance is a factor in that of exceeding every bin from it up.
        let (mut later, weight) = (lanes.splat(0.0), lanes.load(&labels.weights, at));
        for bin in (0..bins).rev() {
            later = later + lanes.load(&misses[bin], 0);
            let passes = lanes.load(output, bin * stride + at);
            let gradient = (passes - 1.0).mul_add(later, lanes.load(&by_entropy[bin], 0)) * weight;
            gradient.store(output, bin * stride + at);
            gradient.add_to(&mut sums[bin], 0);
        }
    });
    for (bias, sums) in by_bias.iter_mut().zip(sums) {
        *bias = sums.iter().sum();
    }
}
