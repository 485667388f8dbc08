//! The AdamW optimiser.

use pulp::{Scalar, Simd};
use rayon::prelude::*;

use crate::{Lanes, Vector, vectorised};

const MOMENTUM: f32 = 0.9;
const MEMORY: f32 = 0.999;
const EPSILON: f32 = 1e-8;
const WARM_UP: f32 = 0.05;
const COOL_DOWN: f32 = 0.6;
/// The parameters in one thread's share of a step.
const CHUNK: usize = 1 << 16;

/// The factors on the learning rate that undo the start at 0 of the first and of the second moments.
pub fn bias_corrections(step: usize) -> [f32; 2] {
    let [first, second] = [MOMENTUM, MEMORY].map(|beta| 1.0 - beta.powf((step + 1) as f32));
    [first.recip(), second.sqrt()]
}

/// The share of the learning rate at a step: a short rise, a plateau, and a straight fall to 0.
/// It includes the second moments' bias correction.
pub fn schedule(step: usize, steps: usize) -> f32 {
    let done = step as f32 / steps as f32;
    (done / WARM_UP + 0.01).min((1.0 - done) / COOL_DOWN).min(1.0) * bias_corrections(step)[1]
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
    square.sqrt() + EPSILON
}

/// The size of one step.
#[derive(Clone, Copy)]
pub struct Step {
    pub rate: f32,
    /// The share of each parameter that weight decay leaves.
    pub kept: f32,
    /// The factor on the gradients, for clipping.
    pub scale: f32,
}

impl Step {
    pub fn new(rate: f32, weight_decay: f32) -> Self {
        Self { rate, kept: 1.0 - rate * weight_decay, scale: 1.0 }
    }

    /// `state` is the parameters and their two moments. Without first moments there is no momentum.
    #[inline(always)]
    fn apply<S: Simd>(self, lanes: Lanes<S>, state: [&mut [f32]; 3], gradients: &[f32]) {
        let [parameters, first, second] = state;
        for at in lanes.starts(gradients.len()) {
            self.apply_at(lanes, [parameters, first, second], gradients, at);
        }
        for at in gradients.len() / S::F32_LANES * S::F32_LANES..gradients.len() {
            self.apply_at(Lanes(Scalar), [parameters, first, second], gradients, at);
        }
    }

    #[inline(always)]
    fn apply_at<S: Simd>(self, lanes: Lanes<S>, state: [&mut [f32]; 3], gradients: &[f32], at: usize) {
        let [parameters, first, second] = state;
        // The nudge does for the first moments and the parameters what the one above does.
        let gradient = lanes.load(gradients, at) * self.scale + 1e-20;
        let mut direction = gradient;
        if !first.is_empty() {
            direction = lanes.load(first, at) * MOMENTUM + gradient * (1.0 - MOMENTUM);
            direction.store(first, at);
        }
        let change = direction * self.rate / typical_size(lanes, gradient, second, at);
        (lanes.load(parameters, at) * self.kept - change).store(parameters, at);
    }
}

/// The moments of a list of parameters. They take their size at the first step.
#[derive(Clone, Default)]
pub struct Adam {
    first: Vec<f32>,
    second: Vec<f32>,
}

impl Adam {
    pub fn step(&mut self, parameters: &mut [f32], gradients: &[f32], step: Step) {
        self.first.resize(parameters.len(), 0.0);
        self.second.resize(parameters.len(), 0.0);
        let apply = |state: [&mut [f32]; 3], gradients: &[f32]| {
            vectorised!(|lanes| step.apply(lanes, state, gradients))
        };
        if parameters.len() <= CHUNK {
            return apply([parameters, &mut self.first, &mut self.second], gradients);
        }
        let moments = self.first.par_chunks_mut(CHUNK).zip(self.second.par_chunks_mut(CHUNK));
        (parameters.par_chunks_mut(CHUNK).zip(gradients.par_chunks(CHUNK)).zip(moments)).for_each(
            |((parameters, gradients), (first, second))| apply([parameters, first, second], gradients),
        );
    }

    /// Moves only some rows of a table, each given once with its gradient. There is no momentum, since a
    /// row's last gradient is stale by the time it comes up again.
    pub fn step_rows<'a>(
        &mut self,
        table: &mut [f32],
        rows: impl Iterator<Item = (usize, &'a [f32])>,
        step: Step,
    ) {
        self.second.resize(table.len(), 0.0);
        vectorised!(|lanes| for (row, gradient) in rows {
            let at = row * gradient.len()..(row + 1) * gradient.len();
            step.apply(lanes, [&mut table[at.clone()], &mut [], &mut self.second[at]], gradient);
        });
    }
}
