//! A fixed part of a batch, which one thread takes through sampling, the forward pass and backpropagation.

use faer::Accum;
use qoscast_core::{Query, Rng, Side, World};
use qoscast_numeric::{WIDEST, multiply, rows_of, vectorised};
use rand::RngExt;

use super::embedding::{Block, Embedding, Picks, Upstream};
use super::loss::{self, Labels};
use crate::bins::{Bins, Targets};
use crate::layout::Layout;
use crate::network::{Activations, POSITION_INPUTS, ParameterRanges};

/// The gradient by a variance is half the loss's curvature. The sample gives that without bias but with much
/// noise, so this share comes from the squared gradient, which estimates the Fisher information.
pub(super) const FISHER_SHARE: f32 = 0.5;

// Threads work on neighbouring shards, which must not share a cache line.
#[repr(align(128))]
pub(super) struct Shard<'a> {
    layout: &'a Layout,
    targets: &'a Targets,
    pub rng: Rng,
    /// Per table.
    pub picks: Vec<Picks>,
    pub activations: Activations,
    pub labels: Labels,
    /// [block][slot]: the sum of the picked Gaussians and of what is not being learnt. Sampling puts the noise over the deviation in the
    /// variance's place, and backpropagation leaves the gradients of an [`Upstream`].
    pub vectors: Vec<Vec<Block>>,
    by_hidden: [Vec<f32>; 2],
    by_input: Vec<f32>,
    /// By the network's parameters.
    pub gradients: Vec<f32>,
}

impl<'a> Shard<'a> {
    pub fn new(layout: &'a Layout, targets: &'a Targets, rows: usize, tables: usize, rng: Rng) -> Self {
        Self {
            layout,
            targets,
            rng,
            picks: Vec::from_iter((0..tables).map(|_| Picks::new(2 * rows))),
            activations: Activations::new(layout, rows),
            labels: Labels::new(rows),
            vectors: vec![vec![[0.0; _]; 2 * rows]; layout.width / WIDEST],
            by_hidden: [0, 1].map(|_| vec![0.0; rows * layout.hidden]),
            by_input: vec![0.0; rows * layout.learnt_inputs()],
            gradients: vec![0.0; ParameterRanges::of(layout).total],
        }
    }

    pub fn rows(&self) -> usize {
        self.activations.rows
    }

    /// Sets a row, and gives the slots of its user and service.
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
        self.activations.set_pair(self.layout, world, row, query, reversed);
        self.labels.set(row, value, bins, self.targets);
        [reversed, !reversed].map(|second| 2 * row as u32 + u32::from(second))
    }

    /// Forgets the last batch's vectors.
    pub fn clear(&mut self) {
        self.picks.iter_mut().for_each(Picks::clear);
        let empty = std::array::from_fn(|at| if at < WIDEST { 0.0 } else { 1e-12 });
        vectorised!(|_lanes| for vectors in &mut self.vectors {
            vectors.fill(empty);
        });
    }

    /// Puts a draw from each vector into the input. `noise` is a power of two long, and a block more.
    pub fn sample(&mut self, tables: &[Embedding], noise: &[f32]) {
        tables.iter().zip(&self.picks).for_each(|(table, picks)| table.gather(picks, &mut self.vectors));
        let (stride, width, mask) = (self.layout.stride(), self.layout.width, noise.len() - WIDEST - 1);
        vectorised!(|lanes| for (block, vectors) in self.vectors.iter_mut().enumerate() {
            for (pair, input) in
                vectors.as_chunks_mut::<2>().0.iter_mut().zip(self.activations.input.chunks_exact_mut(stride))
            {
                let draw = self.rng.random::<u64>();
                for (side, vector) in pair.iter_mut().enumerate() {
                    let noise = &noise[(draw >> (32 * side)) as usize & mask..][..WIDEST];
                    let input = &mut input[side * width + block * WIDEST..][..WIDEST];
                    for at in lanes.starts(WIDEST) {
                        let (deviation, noise) =
                            (lanes.load(vector, WIDEST + at).sqrt(), lanes.load(noise, at));
                        deviation.mul_add(noise, lanes.load(vector, at)).store(input, at);
                        (noise / deviation).store(vector, WIDEST + at);
                    }
                }
            }
        });
    }

    /// From the sample to the gradients; to those of the layers' weights only if they `learn`.
    pub fn differentiate(&mut self, ranges: &ParameterRanges, parameters: &[f32], learn: bool) {
        self.activations.forward(self.layout, ranges, parameters);
        let by_bias = &mut self.gradients[ranges.biases[2].clone()];
        loss::differentiate(&mut self.activations.output, &self.labels, self.targets, by_bias);
        self.through_layers(ranges, parameters, learn);
        self.through_vectors(ranges);
    }

    pub fn upstream(&self, table: usize) -> Upstream<'_> {
        Upstream { picks: &self.picks[table], gradients: &self.vectors, weights: &self.labels.weights }
    }

    fn through_layers(&mut self, ranges: &ParameterRanges, parameters: &[f32], with_weights: bool) {
        let activations = &self.activations;
        let [by_first, by_second] = &mut self.by_hidden;
        let mut by_output = rows_of(&activations.output, self.layout.bins, activations.rows).transpose();
        for (layer, input, by_input) in [
            (2, &activations.hidden[1], by_second),
            (1, &activations.hidden[0], by_first),
            (0, &activations.input, &mut self.by_input),
        ] {
            if with_weights {
                let by_weights = &mut self.gradients[ranges.weights[layer].clone()];
                let input = rows_of(input, activations.rows, ranges.sizes[layer]);
                multiply(by_weights, Accum::Replace, input.transpose(), by_output);
            }
            let width = by_input.len() / activations.rows;
            let weights = ranges.weights(parameters, layer).subrows(0, width);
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

    /// From the gradient by the input to those by each vector's mean and variance, and by the maps of position.
    fn through_vectors(&mut self, ranges: &ParameterRanges) {
        let (layout, activations) = (self.layout, &self.activations);
        self.gradients[..ranges.weights[0].start].fill(0.0);
        vectorised!(|lanes| for (block, vectors) in self.vectors.iter_mut().enumerate() {
            for side in Side::BOTH {
                for at in lanes.starts(WIDEST) {
                    let [own, other, product] =
                        [layout.start(side), layout.start(side.other()), layout.product_start()]
                            .map(|start| start + block * WIDEST + at);
                    let mut by_place = [lanes.splat(0.0); POSITION_INPUTS];
                    let inputs = activations
                        .input
                        .chunks_exact(layout.stride())
                        .zip(&activations.positions[side as usize]);
                    let gradients = self
                        .by_input
                        .chunks_exact(layout.learnt_inputs())
                        .zip(vectors.as_chunks_mut::<2>().0);
                    for (((input, position), (by_input, pair)), weight) in
                        inputs.zip(gradients).zip(&self.labels.weights)
                    {
                        let gradient = lanes
                            .load(by_input, product)
                            .mul_add(lanes.load(input, other), lanes.load(by_input, own));
                        let vector = &mut pair[side as usize];
                        gradient.store(vector, at);
                        let sampled = lanes.load(vector, WIDEST + at) * (1.0 - FISHER_SHARE);
                        (gradient * (sampled + gradient * (FISHER_SHARE / weight)))
                            .store(vector, WIDEST + at);
                        for (sum, &coordinate) in by_place.iter_mut().zip(position) {
                            *sum = gradient.mul_add(lanes.splat(coordinate), *sum);
                        }
                    }
                    let place = ranges.places[side as usize].start + block * WIDEST + at;
                    for (axis, sum) in by_place.into_iter().enumerate() {
                        sum.add_to(&mut self.gradients, place + axis * layout.width);
                    }
                }
            }
        });
    }
}
