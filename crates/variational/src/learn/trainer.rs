//! One member's training step: sampling, the forward pass, and backpropagation by hand.

use faer::Accum;
use qoscast_core::{Rng, Side};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::loss::{self, Truths};
use super::priors::Priors;
use super::table::{Table, Upstream};
use crate::bins::Targets;
use crate::layout::Layout;
use crate::network::{Flow, Parts};
use qoscast_numeric::adam::Adam;
use qoscast_numeric::{multiply, rows_of, vectorised};

/// Noise is cut from a fixed pool at random places, which is much cheaper than drawing it.
const NOISE_POOL: usize = 1 << 13;
const WEIGHT_DECAY: f32 = 0.02;
/// Below 1, since independent Gaussians pay more for a narrow sum than a joint one would.
pub(super) const KL_WEIGHT: f32 = 0.75;
/// How fast the priors learn beside the network.
const PRIOR_SPEED: f32 = 5.0;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub table_rate: f32,
    /// Of the network and the priors, which stay as they are without it.
    pub rate: Option<f32>,
    /// The share of the KL term that counts so far.
    pub kl_weight: f32,
}

/// The caller fills `flow`, `truths` and each table's picks, and then takes a step.
pub(super) struct Trainer<'a> {
    pub layout: &'a Layout,
    targets: &'a Targets,
    pub parts: Parts,
    pub parameters: Vec<f32>,
    pub gradients: Vec<f32>,
    moments: Adam,
    pub tables: Vec<Table>,
    pub priors: Priors<'a>,
    /// Its input begins as the part of the vectors that is not being learnt.
    pub flow: Flow,
    pub truths: Truths,
    pub rng: Rng,
    noise: Vec<f32>,
    /// Per side and row: the variance, then the noise over the deviation, then twice the gradient.
    pub spreads: [Vec<f32>; 2],
    by_hidden: [Vec<f32>; 2],
    by_input: Vec<f32>,
}

impl<'a> Trainer<'a> {
    pub fn new(
        layout: &'a Layout,
        targets: &'a Targets,
        parameters: Vec<f32>,
        tables: Vec<Table>,
        priors: Priors<'a>,
        mut rng: Rng,
    ) -> Self {
        let rows = tables[0].picks.len();
        let mut noise: Vec<f32> = (0..NOISE_POOL / 2).map(|_| rng.sample(StandardNormal)).collect();
        noise.extend(noise.clone().into_iter().map(|x| -x));
        noise.extend_from_within(..layout.width);
        Self {
            layout,
            targets,
            parts: Parts::of(layout),
            gradients: vec![0.0; parameters.len()],
            moments: Adam::new(parameters.len()),
            parameters,
            tables,
            priors,
            flow: Flow::new(layout, rows),
            truths: Truths::new(rows),
            rng,
            noise,
            spreads: [0, 1].map(|_| vec![0.0; rows * layout.width]),
            by_hidden: [0, 1].map(|_| vec![0.0; rows * layout.hidden]),
            by_input: vec![0.0; rows * layout.learnt_inputs()],
        }
    }

    pub fn step(&mut self, counts: &[Vec<u32>], pace: Pace) {
        self.sample();
        self.learn_from_sample(counts, pace);
    }

    /// Adds a draw from the picked Gaussians to the input.
    pub fn sample(&mut self) {
        let stride = self.layout.stride();
        for (side, spreads) in Side::BOTH.into_iter().zip(&mut self.spreads) {
            let (start, width) = (self.layout.start(side), self.layout.width);
            let input = &mut self.flow.input[start..];
            spreads.fill(1e-12);
            for (_, table) in
                self.layout.tables.iter().zip(&mut self.tables).filter(|(key, _)| key.side() == side)
            {
                table.gather(input, stride, spreads);
            }
            vectorised!(|lanes| for (input, spread) in
                input.chunks_mut(stride).zip(spreads.chunks_exact_mut(width))
            {
                let noise = &self.noise[self.rng.random::<u32>() as usize % NOISE_POOL..];
                for at in lanes.starts(width) {
                    let (deviation, noise) = (lanes.load(spread, at).sqrt(), lanes.load(noise, at));
                    (deviation * noise).add_to(input, at);
                    (noise / deviation).store(spread, at);
                }
            });
        }
    }

    pub fn learn_from_sample(&mut self, counts: &[Vec<u32>], pace: Pace) {
        let Pace { table_rate, rate, kl_weight } = pace;
        self.flow.forward(self.layout, &self.parts, &self.parameters);
        self.gradients[..self.parts.places[1].end].fill(0.0);
        let by_bias = &mut self.gradients[self.parts.biases[2].clone()];
        loss::differentiate(&mut self.flow.output, &self.truths, self.targets, by_bias);
        self.through_layers(rate.is_some());
        self.through_vectors();

        for ((key, table), counts) in self.layout.tables.iter().zip(&mut self.tables).zip(counts) {
            let upstream = Upstream {
                by_mean: &self.by_input[self.layout.start(key.side())..],
                stride: self.layout.learnt_inputs(),
                by_variance: &self.spreads[key.side() as usize],
            };
            table.learn(&upstream, &mut self.priors, counts, KL_WEIGHT * kl_weight, table_rate);
        }
        if let Some(rate) = rate {
            self.priors.learn(PRIOR_SPEED * rate);
            self.moments.step(&mut self.parameters, &self.gradients, rate, 1.0 - rate * WEIGHT_DECAY);
        }
    }

    fn through_layers(&mut self, with_weights: bool) {
        let (flow, parts) = (&self.flow, &self.parts);
        let [by_first, by_second] = &mut self.by_hidden;
        let mut by_output = rows_of(&flow.output, self.layout.bins, flow.rows).transpose();
        for (layer, input, by_input) in [
            (2, &flow.hidden[1], by_second),
            (1, &flow.hidden[0], by_first),
            (0, &flow.input, &mut self.by_input),
        ] {
            if with_weights {
                let by_weights = &mut self.gradients[parts.weights[layer].clone()];
                multiply(
                    by_weights,
                    Accum::Replace,
                    rows_of(input, flow.rows, parts.sizes[layer]).transpose(),
                    by_output,
                );
            }
            let width = by_input.len() / flow.rows;
            let weights = parts.weights(&self.parameters, layer).subrows(0, width);
            multiply(by_input, Accum::Replace, by_output, weights.transpose());
            if layer > 0 {
                let by_bias = &mut self.gradients[parts.biases[layer - 1].clone()];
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
            by_output = rows_of(by_input, flow.rows, width);
        }
    }

    /// From the gradient by the input to those by each vector's mean and variance, and by the maps
    /// of position.
    fn through_vectors(&mut self) {
        let layout = self.layout;
        let (stride, product) = (layout.stride(), layout.product_start());
        for (side, spreads) in Side::BOTH.into_iter().zip(&mut self.spreads) {
            let (start, width) = (layout.start(side), layout.width);
            let rows =
                self.by_input.chunks_exact_mut(layout.learnt_inputs()).zip(spreads.chunks_exact_mut(width));
            vectorised!(|lanes| for (row, (by_input, spread)) in rows.enumerate() {
                for at in lanes.starts(width) {
                    let other = lanes.load(&self.flow.input, row * stride + layout.start(side.other()) + at);
                    let gradient =
                        lanes.load(by_input, product + at).mul_add(other, lanes.load(by_input, start + at));
                    gradient.store(by_input, start + at);
                    let place = self.parts.places[side as usize].start + at;
                    for (axis, &coordinate) in self.flow.positions[side as usize][row].iter().enumerate() {
                        (gradient * coordinate).add_to(&mut self.gradients, place + axis * width);
                    }
                    (gradient * lanes.load(spread, at)).store(spread, at);
                }
            });
        }
    }
}
