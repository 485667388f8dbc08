//! One member's training step. Threads share first the shards of the batch and then the tables; since neither
//! depends on their number, nor does the result.

use qoscast_core::Rng;
use qoscast_numeric::adam::{Adam, Step};
use qoscast_numeric::{WIDEST, vectorised};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::cursor::Cursor;
use super::embedding::Embedding;
use super::priors::Priors;
use super::shard::Shard;
use crate::bins::Targets;
use crate::layout::Layout;
use crate::network::ParameterRanges;

/// Noise is cut from a fixed pool at random places, which is much cheaper than drawing it.
const NOISE_POOL: usize = 1 << 12;
const WEIGHT_DECAY: f32 = 0.02;
/// Smaller shards cost more than sharing them gains.
const FEWEST_SHARD_ROWS: usize = 128;
/// A batch is cut no finer than the members need to keep so many threads busy.
const THREADS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub table_rate: f32,
    /// Of the network, which stays as it is without it.
    pub rate: Option<f32>,
    /// The share of the KL term that counts so far.
    pub kl_weight: f32,
}

pub(super) struct Trainer<'a> {
    layout: &'a Layout,
    ranges: ParameterRanges,
    pub parameters: Vec<f32>,
    pub gradients: Vec<f32>,
    moments: Adam,
    pub tables: Vec<Embedding>,
    pub priors: Priors<'a>,
    pub shards: Vec<Shard<'a>>,
    cursors: Vec<Cursor>,
    pub noise: Vec<f32>,
}

impl<'a> Trainer<'a> {
    pub fn new(
        layout: &'a Layout,
        (batch, members): (usize, usize),
        targets: &'a Targets,
        parameters: Vec<f32>,
        tables: Vec<Embedding>,
        priors: Priors<'a>,
        rng: &mut Rng,
    ) -> Self {
        let mut noise: Vec<f32> = (0..NOISE_POOL / 2).map(|_| rng.sample(StandardNormal)).collect();
        noise.extend(noise.clone().into_iter().map(|x| -x));
        noise.extend_from_within(..WIDEST);
        let most = (batch / FEWEST_SHARD_ROWS).clamp(1, THREADS.div_ceil(members));
        // A power of two divides evenly among the usual numbers of threads.
        let (count, vectors) = (1 << most.ilog2(), batch / WIDEST);
        let shard = |index: usize| {
            let rows = ((index + 1) * vectors / count - index * vectors / count) * WIDEST;
            Shard::new(layout, targets, rows, tables.len(), Rng::from_rng(rng))
        };
        Self {
            layout,
            ranges: ParameterRanges::of(layout),
            gradients: vec![0.0; parameters.len()],
            moments: Adam::default(),
            shards: (0..count).map(shard).collect(),
            cursors: Cursor::all(count, rng.random()),
            parameters,
            tables,
            priors,
            noise,
        }
    }

    /// `fill` sets a shard's examples and picks.
    pub fn step(&mut self, fill: impl Fn(&mut Shard, &mut Cursor) + Sync, counts: &[Vec<u32>], rates: Rates) {
        let Self { parameters, gradients, moments, tables, priors, shards, .. } = self;
        // A small batch is done before another thread could join in.
        let together = if shards.len() == 1 { usize::MAX } else { 1 };
        shards.par_iter_mut().zip(&mut self.cursors).for_each(|(shard, cursor)| {
            shard.clear();
            fill(shard, cursor);
            shard.sample(tables, &self.noise);
            shard.differentiate(&self.ranges, parameters, rates.rate.is_some());
        });
        let mut learn_tables = || {
            let tables =
                tables.par_iter_mut().zip(counts).enumerate().with_min_len(together).with_max_len(together);
            tables.for_each(|(index, (table, counts))| {
                let shards = shards.iter().map(|shard| shard.upstream(index));
                table.learn(
                    shards,
                    &priors.group_squares,
                    counts,
                    self.layout.kl_weight * rates.kl_weight,
                    rates.table_rate,
                );
            });
        };
        let mut learn_network = || {
            let Some(rate) = rates.rate else { return };
            gradients.copy_from_slice(&shards[0].gradients);
            vectorised!(|lanes| for shard in &shards[1..] {
                lanes.add_scaled(gradients, 1.0, &shard.gradients);
            });
            moments.step(parameters, gradients, Step::new(rate, WEIGHT_DECAY));
        };
        match shards.len() {
            1 => (learn_network(), learn_tables()),
            _ => rayon::join(learn_network, learn_tables),
        };
    }
}
