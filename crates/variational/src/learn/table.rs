//! A table of Gaussians in training.

use super::priors::{DEGREES_OF_FREEDOM, Priors};
use crate::layout::ABSENT;
use qoscast_numeric::adam::typical_size;
use qoscast_numeric::vectorised;

/// A row holds so many vectors: the mean and the log deviation, and the second moment of each.
/// There is no momentum, since a row's last gradient is stale by the time it comes up again.
const PARTS: usize = 4;

/// The gradients of the loss by one vector of each row of a batch.
pub(super) struct Upstream<'a> {
    /// By the vector's mean, in rows of `stride`.
    pub by_mean: &'a [f32],
    pub stride: usize,
    /// Twice that by its variance, in rows of its width.
    pub by_variance: &'a [f32],
}

pub(super) struct Table {
    pub width: usize,
    state: Vec<f32>,
    /// Per row, its group among the priors.
    groups: Vec<u16>,
    /// The table's row for each row of the batch, or [`ABSENT`].
    pub picks: Vec<u32>,
    /// (row of the batch, row of the table) of the picks that are not absent.
    present: Vec<(u32, u32)>,
    /// The distinct picks with their counts, each row's place among them, and their summed gradients.
    touched: Vec<(u32, f32)>,
    places: Vec<u32>,
    sums: Vec<f32>,
}

impl Table {
    pub fn new(groups: Vec<u16>, width: usize, batch: usize) -> Self {
        Self {
            width,
            state: vec![0.0; groups.len() * PARTS * width],
            places: vec![ABSENT; groups.len()],
            groups,
            picks: vec![ABSENT; batch],
            present: Vec::new(),
            touched: vec![(0, 0.0); batch],
            sums: vec![0.0; 2 * batch * width],
        }
    }

    /// A row's mean and the logarithm of its deviation.
    pub fn gaussian(&mut self, row: usize) -> (&mut [f32], &mut [f32]) {
        self.state[row * PARTS * self.width..][..2 * self.width].split_at_mut(self.width)
    }

    pub fn mean(&self, row: usize) -> &[f32] {
        &self.state[row * PARTS * self.width..][..self.width]
    }

    /// Adds the picked Gaussians to `means`, in rows of `stride`, and to `variances`.
    pub fn gather(&mut self, means: &mut [f32], stride: usize, variances: &mut [f32]) {
        // Which picks are absent cannot be foreseen, so they are sorted out without a branch.
        self.present.resize(self.picks.len(), (0, 0));
        let mut count = 0;
        for (index, &pick) in (0..).zip(&self.picks) {
            self.present[count] = (index, pick);
            count += usize::from(pick != ABSENT);
        }
        self.present.truncate(count);
        let (width, state) = (self.width, &self.state[..]);
        vectorised!(|lanes| for &(index, pick) in &self.present {
            let (index, row) = (index as usize, &state[pick as usize * PARTS * width..][..2 * width]);
            for at in lanes.starts(width) {
                lanes.load(row, at).add_to(means, index * stride + at);
                (lanes.load(row, width + at) * 2.0).exp().add_to(variances, index * width + at);
            }
        });
    }

    /// Sums the gradients of each picked row, and gives the number of such rows.
    fn sum(&mut self, upstream: &Upstream) -> usize {
        let (width, mut count) = (self.width, 0);
        let (places, touched, sums) = (&mut self.places[..], &mut self.touched[..], &mut self.sums[..]);
        vectorised!(|lanes| for &(index, pick) in &self.present {
            let place = places[pick as usize].min(count);
            (places[pick as usize], count) = (place, count.max(place + 1));
            let (index, place) = (index as usize, place as usize);
            touched[place] = (pick, touched[place].1 + 1.0);
            for at in lanes.starts(width) {
                lanes
                    .load(upstream.by_mean, index * upstream.stride + at)
                    .add_to(sums, 2 * place * width + at);
                lanes
                    .load(upstream.by_variance, index * width + at)
                    .add_to(sums, (2 * place + 1) * width + at);
            }
        });
        count as usize
    }

    /// Moves the gathered rows. `counts` is how often each key comes up in a pass, so that its KL
    /// term counts `kl_weight` a pass; a key with a count of 0 has none.
    pub fn learn(
        &mut self,
        upstream: &Upstream,
        priors: &mut Priors,
        counts: &[u32],
        kl_weight: f32,
        rate: f32,
    ) {
        let (count, width) = (self.sum(upstream), self.width);
        let (state, squares, by_groups) =
            (&mut self.state[..], &priors.group_squares[..], &mut priors.by_groups[..]);
        let rows = self.touched[..count].iter_mut().zip(self.sums.chunks_exact_mut(2 * width));
        vectorised!(|lanes| for (touched, sums) in rows {
            let (key, picks) = (touched.0 as usize, std::mem::take(&mut touched.1));
            self.places[key] = ABSENT;
            let kl_share = if counts[key] > 0 { kl_weight * picks / counts[key] as f32 } else { 0.0 };
            let prior = usize::from(self.groups[key]) * priors.width;
            let (gaussian, moments) = state[key * PARTS * width..][..PARTS * width].split_at_mut(2 * width);
            for at in lanes.starts(width) {
                let (mean, log_deviation) = (lanes.load(gaussian, at), lanes.load(gaussian, width + at));
                let variance = (log_deviation * 2.0).exp();
                let square = mean.mul_add(mean, variance);
                let pull = lanes.splat(kl_share * (DEGREES_OF_FREEDOM + 1.0))
                    / (lanes.load(squares, prior + at) * DEGREES_OF_FREEDOM + square);
                (lanes.splat(kl_share) - square * pull).add_to(by_groups, prior + at);
                let by_mean = mean.mul_add(pull, lanes.load(sums, at));
                (mean - by_mean * rate / typical_size(lanes, by_mean, moments, at)).store(gaussian, at);
                let by_log = (lanes.load(sums, width + at) + pull) * variance - kl_share;
                let step = by_log * rate / typical_size(lanes, by_log, moments, width + at);
                (log_deviation - step).clamp(-8.0, 3.0).store(gaussian, width + at);
                lanes.splat(0.0).store(sums, at);
                lanes.splat(0.0).store(sums, width + at);
            }
        });
    }

    /// The gradients of the first step, from the moments that it left and from where it went.
    #[cfg(test)]
    pub fn first_gradients(&self, row: usize, before: &[f32]) -> impl Iterator<Item = f32> {
        let (after, moments) =
            self.state[row * PARTS * self.width..][..PARTS * self.width].split_at(2 * self.width);
        let signs = before.iter().zip(after).map(|(before, after)| (before - after).signum());
        signs.zip(moments).map(|(sign, moment)| sign * (1000.0 * moment).sqrt())
    }
}
