//! A table of Gaussians in training.

use super::priors::{DEGREES_OF_FREEDOM, Priors};
use crate::tables::ABSENT;
use qoscast_numeric::adam::typical_size;
use qoscast_numeric::vectorised;

/// A row holds so many vectors: the mean and the log deviation, and the second moment of each.
/// There is no momentum, since a row's last gradient is stale by the time it comes up again.
const PARTS: usize = 4;

/// A batch's vectors are numbered in slots: twice the row for the first of a pair, and one more for
/// the second. This is where a slot's vector starts among rows of `stride`.
#[inline(always)]
pub(super) fn start_of(slot: usize, stride: usize, width: usize) -> usize {
    slot / 2 * stride + slot % 2 * width
}

/// The gradients of the loss by the vectors of a batch.
pub(super) struct Upstream<'a> {
    /// By their means, in rows of `stride`.
    pub by_mean: &'a [f32],
    pub stride: usize,
    /// Twice those by their variances, slot by slot.
    pub by_variance: &'a [f32],
}

pub(super) struct Embedding {
    pub width: usize,
    state: Vec<f32>,
    /// Per row, its group among the priors.
    groups: Vec<u16>,
    /// The batch's (slot, row of the table), of which the first `picked` count.
    picks: Vec<(u32, u32)>,
    picked: usize,
    /// The distinct picks with their counts, each row's place among them, and their summed gradients.
    touched: Vec<(u32, f32)>,
    places: Vec<u32>,
    sums: Vec<f32>,
}

impl Embedding {
    pub fn new(groups: Vec<u16>, width: usize, batch: usize) -> Self {
        Self {
            width,
            state: vec![0.0; groups.len() * PARTS * width],
            places: vec![ABSENT; groups.len()],
            groups,
            picks: vec![(0, ABSENT); 2 * batch],
            picked: 0,
            touched: vec![(0, 0.0); 2 * batch],
            sums: vec![0.0; 4 * batch * width],
        }
    }

    /// A row's mean and the logarithm of its deviation.
    pub fn gaussian(&mut self, row: usize) -> (&mut [f32], &mut [f32]) {
        self.state[row * PARTS * self.width..][..2 * self.width].split_at_mut(self.width)
    }

    pub fn mean(&self, row: usize) -> &[f32] {
        &self.state[row * PARTS * self.width..][..self.width]
    }

    pub fn clear_picks(&mut self) {
        self.picked = 0;
    }

    /// Makes `row` a part of the vector in `slot`, unless it is absent.
    #[inline]
    pub fn pick(&mut self, slot: u32, row: u32) {
        // Which rows are absent cannot be foreseen, so they are sorted out without a branch.
        self.picks[self.picked] = (slot, row);
        self.picked += usize::from(row != ABSENT);
    }

    /// Adds the picked Gaussians to `means`, in rows of `stride`, and to `variances`.
    pub fn gather(&self, means: &mut [f32], stride: usize, variances: &mut [f32]) {
        let (width, state) = (self.width, &self.state[..]);
        vectorised!(|lanes| for &(slot, pick) in &self.picks[..self.picked] {
            let (slot, row) = (slot as usize, &state[pick as usize * PARTS * width..][..2 * width]);
            for at in lanes.starts(width) {
                lanes.load(row, at).add_to(means, start_of(slot, stride, width) + at);
                (lanes.load(row, width + at) * 2.0).exp().add_to(variances, slot * width + at);
            }
        });
    }

    /// Sums the gradients of each picked row, and gives the number of such rows.
    fn sum(&mut self, upstream: &Upstream) -> usize {
        let (width, mut count) = (self.width, 0);
        let (places, touched, sums) = (&mut self.places[..], &mut self.touched[..], &mut self.sums[..]);
        vectorised!(|lanes| for &(slot, pick) in &self.picks[..self.picked] {
            let place = places[pick as usize].min(count);
            (places[pick as usize], count) = (place, count.max(place + 1));
            let (slot, place) = (slot as usize, place as usize);
            touched[place] = (pick, touched[place].1 + 1.0);
            for at in lanes.starts(width) {
                lanes
                    .load(upstream.by_mean, start_of(slot, upstream.stride, width) + at)
                    .add_to(sums, 2 * place * width + at);
                lanes
                    .load(upstream.by_variance, slot * width + at)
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
