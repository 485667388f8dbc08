//! The Adam optimiser.

use pulp::Simd;

use crate::{Lanes, Vector, vectorised};

const MOMENTUM: f32 = 0.9;
const MEMORY: f32 = 0.999;
const WARM_UP: f32 = 0.05;
const COOL_DOWN: f32 = 0.6;

/// The share of the learning rate at a step: a short rise, a plateau, and a straight fall to 0.
/// It also undoes the second moments' start at 0.
pub fn schedule(step: usize, steps: usize) -> f32 {
    let done = step as f32 / steps as f32;
    (done / WARM_UP + 0.01).min((1.0 - done) / COOL_DOWN).min(1.0)
        * (1.0 - MEMORY.powf((step + 1) as f32)).sqrt()
}

/// Moves the second moment at `at`, and gives what a step is divided by.
#[inline(always)]
pub fn typical_size<S: Simd>(
    lanes: Lanes<S>,
    gradient: Vector<S>,
    second: &mut [f32],
    at: usize,
) -> Vector<S> {
    // The nudge keeps the moments of dead units out of the slow subnormal range.
    let square =
        lanes.load(second, at) * MEMORY + gradient.mul_add(gradient, lanes.splat(1e-30)) * (1.0 - MEMORY);
    square.store(second, at);
    square.sqrt() + 1e-6
}

/// The moments of a list of parameters.
pub struct Adam {
    first: Vec<f32>,
    second: Vec<f32>,
}

impl Adam {
    pub fn new(size: usize) -> Self {
        Self { first: vec![0.0; size], second: vec![0.0; size] }
    }

    /// `kept` is the share of each parameter that weight decay leaves.
    pub fn step(&mut self, parameters: &mut [f32], gradients: &[f32], rate: f32, kept: f32) {
        vectorised!(|lanes| for at in lanes.starts(parameters.len()) {
            let gradient = lanes.load(gradients, at) + 1e-15;
            let mean = lanes.load(&self.first, at) * MOMENTUM + gradient * (1.0 - MOMENTUM);
            mean.store(&mut self.first, at);
            let direction = mean / typical_size(lanes, gradient, &mut self.second, at);
            (lanes.load(parameters, at) * kept - direction * rate).store(parameters, at);
        });
    }
}
