//! One member's training step: sampling, the forward pass, and backpropagation by hand.

use faer::Accum;
use qoscast_core::{Query, Rng, Side, World};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::embedding::{Embedding, Upstream, start_of};
use super::loss::{self, Labels};
use super::priors::Priors;
use crate::bins::{Bins, Targets};
use crate::layout::Layout;
use crate::network::{Activations, ParameterRanges};
use qoscast_numeric::adam::{Adam, Step};
use qoscast_numeric::{multiply, rows_of, vectorised};

/// Noise is cut from a fixed pool at random places, which is much cheaper than drawing it.
const NOISE_POOL: usize = 1 << 13;
const WEIGHT_DECAY: f32 = 0.02;
/// How fast the priors learn beside the network.
const PRIOR_SPEED: f32 = 5.0;

#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub table_rate: f32,
    /// Of the network and the priors, which stay as they are without it.
    pub rate: Option<f32>,
    /// The share of the KL term that counts so far.
    pub kl_weight: f32,
}

/// The caller sets the examples and each table's picks, and then takes a step.
pub(super) struct Trainer<'a> {
    pub layout: &'a Layout,
    targets: &'a Targets,
    pub ranges: ParameterRanges,
    pub parameters: Vec<f32>,
    pub gradients: Vec<f32>,
    moments: Adam,
    pub tables: Vec<Embedding>,
    pub priors: Priors<'a>,
    /// Its input begins as the part of the vectors that is not being learnt.
    pub activations: Activations,
    pub labels: Labels,
    pub rng: Rng,
    noise: Vec<f32>,
    /// Per slot: the variance, then the noise over the deviation, then twice the gradient.
    pub spreads: Vec<f32>,
    by_hidden: [Vec<f32>; 2],
    by_input: Vec<f32>,
}

impl<'a> Trainer<'a> {
    pub fn new(
        layout: &'a Layout,
        rows: usize,
        targets: &'a Targets,
        parameters: Vec<f32>,
        tables: Vec<Embedding>,
        priors: Priors<'a>,
        mut rng: Rng,
    ) -> Self {
        let mut noise: Vec<f32> = (0..NOISE_POOL / 2).map(|_| rng.sample(StandardNormal)).collect();
        noise.extend(noise.clone().into_iter().map(|x| -x));
        noise.extend_from_within(..layout.width);
        Self {
            layout,
            targets,
            ranges: ParameterRanges::of(layout),
            gradients: vec![0.0; parameters.len()],
            moments: Adam::default(),
            parameters,
            tables,
            priors,
            activations: Activations::new(layout, rows),
            labels: Labels::new(rows),
            rng,
            noise,
            spreads: vec![0.0; 2 * rows * layout.width],
            by_hidden: [0, 1].map(|_| vec![0.0; rows * layout.hidden]),
            by_input: vec![0.0; rows * layout.learnt_inputs()],
        }
    }

    /// Sets a row of the batch, with empty vectors, and gives the slots of its user and service.
    ///
    /// In a mesh, half the rows are shown reversed, with a flag that says so. The network then treats both
    /// directions alike, except as far as the data makes it heed the flag.
    pub fn set_example(
        &mut self,
        world: &World,
        bins: &Bins,
        row: usize,
        query: &Query,
        value: f32,
    ) -> [u32; 2] {
        let reversed = self.layout.mesh && self.rng.random::<bool>();
        self.activations.set_pair(self.layout, world, row, query, reversed).fill(0.0);
        self.labels.set(row, value, bins);
        [reversed, !reversed].map(|second| 2 * row as u32 + u32::from(second))
    }

    pub fn clear_picks(&mut self) {
        self.tables.iter_mut().for_each(Embedding::clear_picks);
    }

    pub fn step(&mut self, counts: &[Vec<u32>], rates: Rates) {
        self.sample();
        self.learn_from_sample(counts, rates);
    }

    /// Adds a draw from the picked Gaussians to the input.
    pub fn sample(&mut self) {
        let (stride, width, input) =
            (self.layout.stride(), self.layout.width, &mut self.activations.input[..]);
        self.spreads.fill(1e-12);
        self.tables.iter().for_each(|table| table.gather(input, stride, &mut self.spreads));
        vectorised!(|lanes| for (slot, spread) in self.spreads.chunks_exact_mut(width).enumerate() {
            let noise = &self.noise[self.rng.random::<u32>() as usize % NOISE_POOL..];
            for at in lanes.starts(width) {
                let (deviation, noise) = (lanes.load(spread, at).sqrt(), lanes.load(noise, at));
                (deviation * noise).add_to(input, start_of(slot, stride, width) + at);
                (noise / deviation).store(spread, at);
            }
        });
    }

    pub fn learn_from_sample(&mut self, counts: &[Vec<u32>], rates: Rates) {
        let Rates { table_rate, rate, kl_weight } = rates;
        self.activations.forward(self.layout, &self.ranges, &self.parameters);
        self.gradients[..self.ranges.weights[0].start].fill(0.0);
        let by_bias = &mut self.gradients[self.ranges.biases[2].clone()];
        loss::differentiate(&mut self.activations.output, &self.labels, self.targets, by_bias);
        self.through_layers(rate.is_some());
        self.through_vectors();

        let upstream = Upstream {
            by_mean: &self.by_input,
            stride: self.layout.learnt_inputs(),
            by_variance: &self.spreads,
        };
        for (table, counts) in self.tables.iter_mut().zip(counts) {
            table.learn(&upstream, &mut self.priors, counts, self.layout.kl_weight * kl_weight, table_rate);
        }
        if let Some(rate) = rate {
            self.priors.learn(PRIOR_SPEED * rate);
            self.moments.step(&mut self.parameters, &self.gradients, Step::new(rate, WEIGHT_DECAY));
        }
    }

    fn through_layers(&mut self, with_weights: bool) {
        let (activations, ranges) = (&self.activations, &self.ranges);
        let [by_first, by_second] = &mut self.by_hidden;
        let mut by_output = rows_of(&activations.output, self.layout.bins, activations.rows).transpose();
        for (layer, input, by_input) in [
            (2, &activations.hidden[1], by_second),
            (1, &activations.hidden[0], by_first),
            (0, &activations.input, &mut self.by_input),
        ] {
            if with_weights {
                let by_weights = &mut self.gradients[ranges.weights[layer].clone()];
                multiply(
                    by_weights,
                    Accum::Replace,
                    rows_of(input, activations.rows, ranges.sizes[layer]).transpose(),
                    by_output,
                );
            }
            let width = by_input.len() / activations.rows;
            let weights = ranges.weights(&self.parameters, layer).subrows(0, width);
            multiply(by_input, Accum::Replace, by_output, weights.transpose());
            if layer > 0 {
                let by_bias = &mut self.gradients[ranges.biases[layer - 1].clone()];
                by_bias.fill(0.0);
                vectorised!(|lanes| for (units, by_units) in
                    input.chunks_exact(width).zip(by_input.chunks_exact_mut(width))
                {
                    for at in lanes.starts(width) {
                        let gradient =
                            lanes.load(units, at).if_positive(lanes.load(by_units, at), lanes.splat(0.0));
                        gradient.store(by_units, at);
                        gradient.add_to(by_bias, at);
                    }
                });
            }
            by_output = rows_of(by_input, activations.rows, width);
        }
    }

    /// From the gradient by the input to those by each vector's mean and variance, and by the maps
    /// of position.
    fn through_vectors(&mut self) {
        let layout = self.layout;
        let (stride, product) = (layout.stride(), layout.product_start());
        for side in Side::BOTH {
            let (start, width) = (layout.start(side), layout.width);
            let rows = self
                .by_input
                .chunks_exact_mut(layout.learnt_inputs())
                .zip(self.spreads.chunks_exact_mut(2 * width));
            vectorised!(|lanes| for (row, (by_input, spread)) in rows.enumerate() {
                for at in lanes.starts(width) {
                    let other =
                        lanes.load(&self.activations.input, row * stride + layout.start(side.other()) + at);
                    let gradient =
                        lanes.load(by_input, product + at).mul_add(other, lanes.load(by_input, start + at));
                    gradient.store(by_input, start + at);
                    let place = self.ranges.places[side as usize].start + at;
                    for (axis, &coordinate) in
                        self.activations.positions[side as usize][row].iter().enumerate()
                    {
                        (gradient * coordinate).add_to(&mut self.gradients, place + axis * width);
                    }
                    (gradient * lanes.load(spread, start + at)).store(spread, start + at);
                }
            });
        }
    }
}
