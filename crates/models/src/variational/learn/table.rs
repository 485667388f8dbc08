//! A table of Gaussians in training, under a zero-mean prior with a learnt scale.

use pulp::Simd;

use super::super::layout::ABSENT;
use super::adam::{self, Adam};
use crate::simd::{Lanes, Vector, vectorised};

/// A row holds so many vectors: the mean and the log deviation, and two moments of each.
const PARTS: usize = 6;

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
    pub state: Vec<f32>,
    pub log_prior: Vec<f32>,
    pub by_log_prior: Vec<f32>,
    prior_moments: Adam,
    /// The table's row for each row of the batch, or [`ABSENT`].
    pub picks: Vec<u32>,
    /// Links the rows of the batch that share a key: per key its last one, per row the one before.
    last_pick: Vec<u32>,
    earlier_pick: Vec<u32>,
    touched: Vec<u32>,
}

impl Table {
    pub fn new(rows: usize, log_prior: Vec<f32>, batch: usize) -> Self {
        let width = log_prior.len();
        Self {
            width,
            state: vec![0.0; rows * PARTS * width],
            log_prior,
            by_log_prior: vec![0.0; width],
            prior_moments: Adam::new(width),
            picks: vec![ABSENT; batch],
            last_pick: vec![ABSENT; rows],
            earlier_pick: vec![ABSENT; batch],
            touched: Vec::with_capacity(batch),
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
    pub fn gather(&self, means: &mut [f32], stride: usize, variances: &mut [f32]) {
        let width = self.width;
        let rows = self.picks.iter().zip(means.chunks_mut(stride).zip(variances.chunks_exact_mut(width)));
        vectorised!(|lanes| for (&pick, (mean, variance)) in rows {
            if pick != ABSENT {
                let row = &self.state[pick as usize * PARTS * width..][..2 * width];
                for at in lanes.starts(width) {
                    lanes.load(row, at).add_to(mean, at);
                    (lanes.load(row, width + at) * 2.0).exp().add_to(variance, at);
                }
            }
        });
    }

    /// Moves the picked rows. `counts` is how often each key comes up in a pass, so that its KL
    /// term counts `kl_weight` a pass; a key with a count of 0 has none.
    pub fn learn(&mut self, upstream: &Upstream, counts: &[u32], kl_weight: f32, rate: f32) {
        self.touched.clear();
        for (index, &pick) in (0..).zip(&self.picks).filter(|&(_, &pick)| pick != ABSENT) {
            let earlier = std::mem::replace(&mut self.last_pick[pick as usize], index);
            self.earlier_pick[index as usize] = earlier;
            if earlier == ABSENT {
                self.touched.push(pick);
            }
        }
        let width = self.width;
        let precision: Vec<f32> = self.log_prior.iter().map(|log| (-2.0 * log).exp()).collect();
        self.by_log_prior.fill(0.0);
        vectorised!(|lanes| for &key in &self.touched {
            let last = std::mem::replace(&mut self.last_pick[key as usize], ABSENT);
            let per_pick =
                if counts[key as usize] > 0 { kl_weight / counts[key as usize] as f32 } else { 0.0 };
            let (gaussian, moments) =
                self.state[key as usize * PARTS * width..][..PARTS * width].split_at_mut(2 * width);
            let (first, second) = moments.split_at_mut(2 * width);
            for at in lanes.starts(width) {
                let (by_mean, by_variance, picks) = upstream.sum(lanes, &self.earlier_pick, last, width, at);
                let (mean, log_deviation) = (lanes.load(gaussian, at), lanes.load(gaussian, width + at));
                let (variance, kl_share) = ((log_deviation * 2.0).exp(), picks * per_pick);
                let pull = lanes.load(&precision, at) * kl_share;
                (lanes.splat(kl_share) - mean.mul_add(mean, variance) * pull)
                    .add_to(&mut self.by_log_prior, at);
                let toward = adam::direction(lanes, mean.mul_add(pull, by_mean), first, second, at);
                (mean - toward * rate).store(gaussian, at);
                let by_log_deviation = (by_variance + pull) * variance - kl_share;
                let toward = adam::direction(lanes, by_log_deviation, first, second, width + at);
                (log_deviation - toward * rate).clamp(-8.0, 3.0).store(gaussian, width + at);
            }
        });
    }

    /// Moves the prior by the gradient that [`Self::learn`] left.
    pub fn learn_prior(&mut self, rate: f32) {
        self.prior_moments.step(&mut self.log_prior, &self.by_log_prior, rate, 1.0);
        self.log_prior.iter_mut().for_each(|log| *log = log.clamp(-7.0, 3.0));
    }

    /// A tenth of a row's first gradient by its mean and log deviation, after one step.
    #[cfg(test)]
    pub fn first_moments(&self, row: usize) -> &[f32] {
        &self.state[(row * PARTS + 2) * self.width..][..2 * self.width]
    }
}

impl Upstream<'_> {
    /// The sums over the linked rows that end with `pick`, and their number.
    #[inline(always)]
    fn sum<S: Simd>(
        &self,
        lanes: Lanes<S>,
        earlier: &[u32],
        mut pick: u32,
        width: usize,
        at: usize,
    ) -> (Vector<S>, Vector<S>, f32) {
        let (mut by_mean, mut by_variance, mut count) = (lanes.splat(0.0), lanes.splat(0.0), 0.0);
        while pick != ABSENT {
            by_mean = by_mean + lanes.load(self.by_mean, pick as usize * self.stride + at);
            by_variance = by_variance + lanes.load(self.by_variance, pick as usize * width + at);
            count += 1.0;
            pick = earlier[pick as usize];
        }
        (by_mean, by_variance, count)
    }
}
