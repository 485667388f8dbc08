//! The Adam optimiser.

use pulp::Simd;

use crate::simd::{Lanes, Vector, vectorised};

const MOMENTUM: f32 = 0.9;
const MEMORY: f32 = 0.999;
const WARM_UP: f32 = 0.05;

/// The share of the learning rate at a step: a short rise, then a straight fall to 0.
pub(super) fn schedule(step: usize, steps: usize) -> f32 {
    let done = step as f32 / steps as f32;
    (done / WARM_UP + 0.01).min((1.0 - done) / (1.0 - WARM_UP))
}

/// The factor that undoes the moments' start at 0.
pub(super) fn correction(step: usize) -> f32 {
    let steps = (step + 1) as f32;
    (1.0 - MEMORY.powf(steps)).sqrt() / (1.0 - MOMENTUM.powf(steps))
}

/// Moves the two moments at `at`, and gives the direction of the step.
#[inline(always)]
pub(super) fn direction<S: Simd>(
    lanes: Lanes<S>,
    gradient: Vector<S>,
    first: &mut [f32],
    second: &mut [f32],
    at: usize,
) -> Vector<S> {
    // The nudge keeps the moments of dead units out of the slow subnormal range.
    let gradient = gradient + 1e-15;
    let mean = lanes.load(first, at) * MOMENTUM + gradient * (1.0 - MOMENTUM);
    let square = lanes.load(second, at) * MEMORY + gradient * gradient * (1.0 - MEMORY);
    mean.store(first, at);
    square.store(second, at);
    mean / (square.sqrt() + 1e-6)
}

/// The moments of a list of parameters.
pub(super) struct Adam {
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
            let direction =
                direction(lanes, lanes.load(gradients, at), &mut self.first, &mut self.second, at);
            (lanes.load(parameters, at) * kept - direction * rate).store(parameters, at);
        });
    }
}
