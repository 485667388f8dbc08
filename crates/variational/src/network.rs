//! One member's dense part: the maps of position, two hidden layers and the output.

use std::ops::Range;

use faer::{Accum, MatRef};
use qoscast_core::{Query, Rng, World};
use rand::RngExt;

use crate::layout::{Layout, positions};
use qoscast_numeric::{WIDEST, multiply, rows_of, vectorised};

/// The three coordinates and a constant.
pub(crate) const POSITION_INPUTS: usize = 4;

/// Keeps a product of chances out of the slow subnormal range.
pub(crate) const LEAST_CHANCE: f32 = 1e-15;

/// Where each part lies in the flat list of parameters. Weights are [input][output].
#[derive(Clone, Debug)]
pub(crate) struct ParameterRanges {
    pub places: [Range<usize>; 2],
    pub weights: [Range<usize>; 3],
    pub biases: [Range<usize>; 3],
    /// The widths of the input and of each layer.
    pub sizes: [usize; 4],
    pub total: usize,
}

impl ParameterRanges {
    pub fn of(layout: &Layout) -> Self {
        let sizes = [layout.inputs(), layout.hidden, layout.hidden, layout.bins];
        let mut total = 0;
        let mut take = |length: usize| {
            let start = total;
            total += length.next_multiple_of(WIDEST);
            start..start + length
        };
        let of_users = take(POSITION_INPUTS * layout.width);
        let of_services = if layout.mesh { of_users.clone() } else { take(of_users.len()) };
        let places = [of_users, of_services];
        let weights = [0, 1, 2].map(|layer| take(sizes[layer] * sizes[layer + 1]));
        let biases = [0, 1, 2].map(|layer| take(sizes[layer + 1]));
        Self { places, weights, biases, sizes, total }
    }

    /// Random weights, under an output that starts at the `shares` of the bins.
    pub fn initial(&self, shares: &[f32], rng: &mut Rng) -> Vec<f32> {
        let mut parameters = vec![0.0; self.total];
        let layers =
            (0..3).flat_map(|i| [(&self.weights[i], self.sizes[i]), (&self.biases[i], self.sizes[i])]);
        for (range, inputs) in self.places.iter().map(|range| (range, 3)).chain(layers) {
            let bound = 1.0 / (inputs as f32).sqrt();
            parameters[range.clone()].fill_with(|| rng.random_range(-bound..bound));
        }
        let mut above = 0.01;
        for (bias, share) in parameters[self.biases[2].clone()].iter_mut().zip(shares).rev() {
            *bias = (share / above).ln();
            above += share;
        }
        parameters
    }

    pub fn weights<'a>(&self, parameters: &'a [f32], layer: usize) -> MatRef<'a, f32> {
        MatRef::from_row_major_slice(
            &parameters[self.weights[layer].clone()],
            self.sizes[layer],
            self.sizes[layer + 1],
        )
    }
}

/// The values that flow through the network for one batch.
pub(crate) struct Activations {
    pub rows: usize,
    /// [row][input], with rows of [`Layout::stride`].
    pub input: Vec<f32>,
    pub positions: [Vec<[f32; POSITION_INPUTS]>; 2],
    /// [row][unit].
    pub hidden: [Vec<f32>; 2],
    /// The chance that a value which reaches a bin also passes it. [bin][row], with rows of
    /// [`Self::output_stride`], so that products over bins are vector products.
    pub output: Vec<f32>,
}

impl Activations {
    pub fn new(layout: &Layout, rows: usize) -> Self {
        // A single row would take another path through faer, and round differently.
        let rows = rows.max(2);
        let mut activations = Self {
            rows,
            input: vec![0.0; rows * layout.stride()],
            positions: [0, 1].map(|_| vec![[0.0; POSITION_INPUTS]; rows]),
            hidden: [0, 1].map(|_| vec![0.0; rows * layout.hidden]),
            output: Vec::new(),
        };
        activations.output = vec![0.0; layout.bins * activations.output_stride()];
        activations
    }

    /// An odd number of cache lines, so that the bins of a row do not evict each other.
    pub fn output_stride(&self) -> usize {
        (self.rows.div_ceil(WIDEST) | 1) * WIDEST
    }

    /// Sets what is known of a row's pair.
    pub fn set_pair(&mut self, layout: &Layout, world: &World, row: usize, query: &Query, reversed: bool) {
        for (side, point) in positions(world, query).into_iter().enumerate() {
            let [x, y, z] = point.unwrap_or_default();
            self.positions[side ^ usize::from(reversed)][row] = [x, y, z, 1.0];
        }
        let input = &mut self.input[row * layout.stride()..];
        layout.describe(world, query, reversed, &mut input[layout.learnt_inputs()..layout.inputs()]);
    }

    /// From the sums of the tables in the input to the output.
    pub fn forward(&mut self, layout: &Layout, ranges: &ParameterRanges, parameters: &[f32]) {
        self.combine(layout, ranges, parameters);
        for layer in 0..2 {
            let (earlier, later) = self.hidden.split_at_mut(layer);
            let input = rows_of(earlier.last().unwrap_or(&self.input), self.rows, ranges.sizes[layer]);
            multiply(&mut later[0], Accum::Replace, input, ranges.weights(parameters, layer));
            let bias = &parameters[ranges.biases[layer].clone()];
            vectorised!(|lanes| for units in later[0].chunks_exact_mut(bias.len()) {
                for at in lanes.starts(bias.len()) {
                    (lanes.load(units, at) + lanes.load(bias, at)).max(lanes.splat(0.0)).store(units, at);
                }
            });
        }
        let hidden = rows_of(&self.hidden[1], self.rows, layout.hidden);
        multiply(
            &mut self.output,
            Accum::Replace,
            ranges.weights(parameters, 2).transpose(),
            hidden.transpose(),
        );
        let (biases, stride) = (&parameters[ranges.biases[2].clone()], self.output_stride());
        vectorised!(|lanes| for (logits, &bias) in self.output.chunks_exact_mut(stride).zip(biases) {
            for at in lanes.starts(self.rows.next_multiple_of(WIDEST)) {
                (lanes.splat(1.0) / ((lanes.load(logits, at) + bias).exp() + 1.0)).store(logits, at);
            }
        });
    }

    fn combine(&mut self, layout: &Layout, ranges: &ParameterRanges, parameters: &[f32]) {
        let (width, product) = (layout.width, layout.product_start());
        let places = ranges.places.each_ref().map(|range| &parameters[range.clone()]);
        vectorised!(|lanes| for (row, input) in self.input.chunks_exact_mut(layout.stride()).enumerate() {
            for at in lanes.starts(width) {
                let mut both = lanes.splat(1.0);
                for (side, place) in places.iter().enumerate() {
                    let mut vector = lanes.load(input, side * width + at);
                    for (axis, &coordinate) in self.positions[side][row].iter().enumerate() {
                        vector =
                            lanes.load(place, axis * width + at).mul_add(lanes.splat(coordinate), vector);
                    }
                    vector.store(input, side * width + at);
                    both = both * vector;
                }
                both.store(input, product + at);
            }
        });
    }
}
