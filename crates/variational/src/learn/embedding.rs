//! A table of Gaussians in training.

use qoscast_numeric::adam::typical_size;
use qoscast_numeric::{WIDEST, vectorised};

use crate::tables::ABSENT;

/// The means of [`WIDEST`] dimensions and then their variances, or something of each of those.
/// Wider vectors are cut into such blocks, so that the loops have fixed lengths.
pub(super) type Block = [f32; 2 * WIDEST];

/// Of the priors. Most services are like their neighbours and a few are very unlike them, so the tails are heavy.
const DEGREES_OF_FREEDOM: f32 = 3.0;
/// The deviations' gradients are the noisier, so they learn at this share of the rate.
const DEVIATION_SPEED: f32 = 0.6;
const VARIANCES: [f32; 2] = [1e-7, 400.0];

/// The rows of one table that a shard's vectors consist of. The vectors are numbered in slots: twice
/// the example for the first of its pair, and one more for the second.
pub(super) struct Picks {
    /// (slot, row of the table), of which the first `count` are in use.
    all: Vec<(u32, u32)>,
    count: usize,
}

impl Picks {
    pub fn new(slots: usize) -> Self {
        Self { all: vec![(0, ABSENT); slots], count: 0 }
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Makes `row` a part of the vector in `slot`, unless it is absent.
    #[inline]
    pub fn add(&mut self, slot: u32, row: u32) {
        // Which rows are absent cannot be foreseen, so they are sorted out without a branch.
        self.all[self.count] = (slot, row);
        self.count += usize::from(row != ABSENT);
    }

    fn list(&self) -> &[(u32, u32)] {
        &self.all[..self.count]
    }
}

/// What one shard has for a table to learn from.
pub(super) struct Upstream<'a> {
    pub picks: &'a Picks,
    /// [block][slot]: the gradients by the means, and twice those by the variances.
    pub gradients: &'a [Vec<Block>],
    /// Of the examples.
    pub weights: &'a [f32],
}

/// There is no momentum, since a row's last gradient is stale by the time it comes up again.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct State {
    gaussian: Block,
    second_moments: Block,
}

// Threads work on neighbouring tables, which must not share a cache line.
#[repr(align(128))]
pub(super) struct Embedding {
    /// [block][row].
    states: Vec<Vec<State>>,
    /// Per row, its group among the priors.
    groups: Vec<u16>,
    /// [group][dimension]: the gradient by the logarithm of the prior's scale, until the priors take it.
    pub by_groups: Vec<f32>,
    /// A step's distinct picks with their summed weights, each row's place among them, and their summed gradients.
    touched: Vec<(u32, f32)>,
    places: Vec<u32>,
    sums: Vec<Block>,
}

impl Embedding {
    pub fn new(groups: Vec<u16>, width: usize, batch: usize) -> Self {
        let state = State { gaussian: [0.0; _], second_moments: [0.0; _] };
        let most_touched = groups.len().min(2 * batch);
        Self {
            states: Vec::from_iter((0..width / WIDEST).map(|_| vec![state; groups.len()])),
            by_groups: vec![0.0; groups.iter().max().map_or(0, |&last| usize::from(last) + 1) * width],
            touched: vec![(0, 0.0); most_touched],
            places: vec![ABSENT; groups.len()],
            sums: vec![[0.0; _]; most_touched],
            groups,
        }
    }

    pub fn set(&mut self, row: usize, dimension: usize, mean: f32, log_deviation: f32) {
        let gaussian = &mut self.states[dimension / WIDEST][row].gaussian[dimension % WIDEST..];
        (gaussian[0], gaussian[WIDEST]) = (mean, (2.0 * log_deviation).exp());
    }

    pub fn mean(&self, row: usize) -> impl Iterator<Item = f32> {
        self.states.iter().flat_map(move |states| states[row].gaussian[..WIDEST].iter().copied())
    }

    /// Adds the picked Gaussians to `vectors`, which are [block][slot].
    pub fn gather(&self, picks: &Picks, vectors: &mut [Vec<Block>]) {
        vectorised!(|lanes| for (states, vectors) in self.states.iter().zip(vectors) {
            let (states, vectors) = (&states[..], &mut vectors[..]);
            for &(slot, row) in picks.list() {
                let (gaussian, vector) = (&states[row as usize].gaussian, &mut vectors[slot as usize]);
                for at in lanes.starts(2 * WIDEST) {
                    lanes.load(gaussian, at).add_to(vector, at);
                }
            }
        });
    }

    /// Moves the picked rows. `squares` has the squared scales of the groups' priors. `counts` is how often each key
    /// comes up in a pass, so that its KL term counts `kl_weight` a pass; a key with a count of 0 has none.
    pub fn learn<'a>(
        &mut self,
        shards: impl Iterator<Item = Upstream<'a>> + Clone,
        squares: &[f32],
        counts: &[u32],
        kl_weight: f32,
        rate: f32,
    ) {
        let width = self.states.len() * WIDEST;
        for block in 0..self.states.len() {
            let touched = shards.clone().fold(0, |touched, shard| self.sum(shard, block, touched));
            let (states, places, by_groups) =
                (&mut self.states[block][..], &mut self.places[..], &mut self.by_groups[..]);
            let groups = &self.groups[..];
            let rows = self.touched[..touched as usize].iter_mut().zip(&mut self.sums);
            vectorised!(|lanes| for (touched, sums) in rows {
                let (key, picks) = (touched.0 as usize, std::mem::take(&mut touched.1));
                places[key] = ABSENT;
                let kl_share = if counts[key] > 0 { kl_weight * picks / counts[key] as f32 } else { 0.0 };
                let prior = usize::from(groups[key]) * width + block * WIDEST;
                let (squares, by_group) = (&squares[prior..][..WIDEST], &mut by_groups[prior..][..WIDEST]);
                let State { gaussian, second_moments } = &mut states[key];
                for at in lanes.starts(WIDEST) {
                    let (mean, variance) = (lanes.load(gaussian, at), lanes.load(gaussian, WIDEST + at));
                    let square = mean.mul_add(mean, variance);
                    let pull = lanes.splat(kl_share * (DEGREES_OF_FREEDOM + 1.0))
                        / (lanes.load(squares, at) * DEGREES_OF_FREEDOM + square);
                    (lanes.splat(kl_share) - square * pull).add_to(by_group, at);
                    let by_mean = mean.mul_add(pull, lanes.load(sums, at));
                    (mean - by_mean * rate / typical_size(lanes, by_mean, second_moments, at))
                        .store(gaussian, at);
                    // The step is in the logarithm of the deviation.
                    let by_log = (lanes.load(sums, WIDEST + at) + pull) * variance - kl_share;
                    let power = by_log * (-2.0 * DEVIATION_SPEED * rate)
                        / typical_size(lanes, by_log, second_moments, WIDEST + at);
                    let factor = power.exp();
                    (variance * factor).clamp(VARIANCES[0], VARIANCES[1]).store(gaussian, WIDEST + at);
                }
                *sums = [0.0; _];
            });
        }
    }

    /// Adds to the gradients of the picked rows, and gives the number of `touched` rows after that.
    fn sum(&mut self, shard: Upstream, block: usize, touched: u32) -> u32 {
        let gradients = &shard.gradients[block][..];
        let (places, rows, sums) = (&mut self.places[..], &mut self.touched[..], &mut self.sums[..]);
        vectorised!(|lanes| {
            let mut touched = touched;
            for &(slot, row) in shard.picks.list() {
                let place = places[row as usize].min(touched);
                (places[row as usize], touched) = (place, touched.max(place + 1));
                rows[place as usize] = (row, rows[place as usize].1 + shard.weights[slot as usize / 2]);
                let (gradient, sum) = (&gradients[slot as usize], &mut sums[place as usize]);
                for at in lanes.starts(2 * WIDEST) {
                    lanes.load(gradient, at).add_to(sum, at);
                }
            }
            touched
        })
    }

    /// The gradients of the first step by the means and the log deviations, from the moments that it left and
    /// from where it went.
    #[cfg(test)]
    pub fn first_gradients(&self, row: usize, before: &[f32]) -> impl Iterator<Item = f32> {
        let (State { gaussian, second_moments }, width) = (self.states[0][row], WIDEST);
        (0..2 * width).map(move |at| {
            let after = if at < width { gaussian[at] } else { 0.5 * gaussian[at].ln() };
            (before[at] - after).signum() * (1000.0 * second_moments[at]).sqrt()
        })
    }
}
