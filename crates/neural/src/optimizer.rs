//! AdamW in one sweep over memory.
//!
//! In a table it touches only the rows of the batch, and uses no momentum: a rare row's last
//! gradient is stale by the time the row comes up again.

use pulp::Simd;
use rayon::prelude::*;

use crate::kernels::{dot, vectorised};
use crate::pass::Gradient;
use crate::weights::Weights;

const BETAS: [f32; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;
const LONGEST_GRADIENT: f32 = 1.0;
/// Keeps unused weights and their moments from decaying into slow subnormal numbers.
const TINY: f32 = 1e-30;
/// The numbers in one thread's share of an update.
const CHUNK: usize = 1 << 16;
const UNSEEN: u32 = u32::MAX;

/// The learning rates of one step.
#[derive(Clone, Copy)]
pub struct Rates {
    pub layers: f32,
    pub tables: f32,
}

pub struct Optimizer {
    /// Filled on first use.
    moments: Vec<[Vec<f32>; 2]>,
    weight_decay: f32,
    steps: i32,
    /// Where each row of a table first occurs in the batch; `UNSEEN` between uses.
    first: Vec<u32>,
}

impl Optimizer {
    pub fn new(weights: &Weights, weight_decay: f32) -> Self {
        let rows = weights.0.iter().map(|array| array.values().len() / array.columns());
        Self {
            moments: vec![Default::default(); weights.0.len()],
            weight_decay,
            steps: 0,
            first: vec![UNSEEN; rows.max().unwrap_or(0)],
        }
    }

    /// Clips the gradients and takes a step, unless they have overflowed.
    pub fn step(&mut self, weights: &mut Weights, mut gradients: Vec<Gradient>, rates: Rates) {
        let mut squares = 0.0;
        for gradient in &mut gradients {
            self.merge_repeats(gradient, weights[gradient.id].columns());
            squares += sum_of_squares(gradient.values.values());
        }
        if !squares.is_finite() {
            return;
        }
        self.steps = self.steps.saturating_add(1);
        let [first_bias, second_bias] = BETAS.map(|beta| 1.0 - beta.powi(self.steps));
        let [layers, tables] =
            [(rates.layers, first_bias), (rates.tables, 1.0)].map(|(rate, first_bias)| Update {
                clip: (LONGEST_GRADIENT / squares.sqrt()).min(1.0),
                rate: rate * second_bias.sqrt() / first_bias,
                shrink: 1.0 - rate * self.weight_decay,
            });
        for Gradient { id, rows, values } in gradients {
            let columns = weights[id].columns();
            let (weights, [m, v]) = (weights.0[id.0].values_mut(), &mut self.moments[id.0]);
            v.resize(weights.len(), 0.0);
            if let Some(rows) = rows {
                update_rows(tables, [weights, v], &rows, columns, values.values());
                continue;
            }
            m.resize(weights.len(), 0.0);
            (weights.par_chunks_mut(CHUNK).zip(m.par_chunks_mut(CHUNK)))
                .zip(v.par_chunks_mut(CHUNK).zip(values.values().par_chunks(CHUNK)))
                .for_each(|((weights, m), (v, gradient))| update_all(layers, [weights, m, v], gradient));
        }
    }

    /// Moves the gradient of a repeated row to its first occurrence, and marks the rest `UNSEEN`.
    fn merge_repeats(&mut self, gradient: &mut Gradient, columns: usize) {
        let Some(rows) = &mut gradient.rows else { return };
        let values = gradient.values.values_mut();
        for (position, row) in rows.iter_mut().enumerate() {
            let first = &mut self.first[*row as usize];
            if *first == UNSEEN {
                *first = position as u32;
                continue;
            }
            let (earlier, repeat) = values[..(position + 1) * columns].split_at_mut(position * columns);
            for (sum, part) in earlier[*first as usize * columns..].iter_mut().zip(repeat) {
                *sum += std::mem::take(part);
            }
            *row = UNSEEN;
        }
        for &row in rows.iter().filter(|&&row| row != UNSEEN) {
            self.first[row as usize] = UNSEEN;
        }
    }
}

#[derive(Clone, Copy)]
struct Update {
    clip: f32,
    rate: f32,
    shrink: f32,
}

vectorised! {
    fn sum_of_squares[simd](values: &'a [f32]) -> f32 {
        dot(simd, values, values)
    }
}

vectorised! {
    /// `state` is the weights and the two moments.
    fn update_all[simd](update: Update, state: [&'a mut [f32]; 3], gradient: &'a [f32]) -> () {
        update.apply(simd, state, gradient);
    }
}

vectorised! {
    /// `state` is the weights and the second moment.
    fn update_rows[simd](
        update: Update,
        state: [&'a mut [f32]; 2],
        rows: &'a [u32],
        columns: usize,
        gradient: &'a [f32],
    ) -> () {
        let [weights, v] = state;
        for (&row, gradient) in rows.iter().zip(gradient.chunks_exact(columns)) {
            if row != UNSEEN {
                let at = row as usize * columns;
                update.apply(simd, [&mut weights[at..at + columns], &mut [], &mut v[at..at + columns]], gradient);
            }
        }
    }
}

impl Update {
    /// An empty `m` means no momentum.
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, [weights, m, v]: [&mut [f32]; 3], gradient: &[f32]) {
        let (weights, m, v) = (S::as_mut_simd_f32s(weights), S::as_mut_simd_f32s(m), S::as_mut_simd_f32s(v));
        let gradient = S::as_simd_f32s(gradient);
        self.on_vectors(simd, [weights.0, m.0, v.0], gradient.0);
        self.on_vectors(pulp::Scalar, [weights.1, m.1, v.1], gradient.1);
    }

    #[inline(always)]
    fn on_vectors<S: Simd>(self, simd: S, [weights, m, v]: [&mut [S::f32s]; 3], gradient: &[S::f32s]) {
        for (index, ((weight, v), &gradient)) in weights.iter_mut().zip(v).zip(gradient).enumerate() {
            let mut direction = simd.mul_f32s(gradient, simd.splat_f32s(self.clip));
            *v = blend(simd, BETAS[1], *v, 1.0 - BETAS[1], simd.mul_f32s(direction, direction));
            if let Some(m) = m.get_mut(index) {
                *m = blend(simd, BETAS[0], *m, 1.0 - BETAS[0], direction);
                direction = *m;
            }
            let step = simd.div_f32s(direction, simd.add_f32s(simd.sqrt_f32s(*v), simd.splat_f32s(EPSILON)));
            *weight = blend(simd, self.shrink, *weight, -self.rate, step);
        }
    }
}

/// `a x + b y`, and a little more.
#[inline(always)]
fn blend<S: Simd>(simd: S, a: f32, x: S::f32s, b: f32, y: S::f32s) -> S::f32s {
    simd.mul_add_e_f32s(
        simd.splat_f32s(a),
        x,
        simd.mul_add_e_f32s(simd.splat_f32s(b), y, simd.splat_f32s(TINY)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::Array;
    use crate::testing::assert_close;
    use crate::weights::Id;

    const RATES: Rates = Rates { layers: 0.1, tables: 0.2 };

    fn gradient(rows: Option<Vec<u32>>, values: &[f32]) -> Vec<Gradient> {
        vec![Gradient { id: Id(0), rows, values: Array::new(values.to_vec(), 1) }]
    }

    #[test]
    fn two_steps_are_adamw_with_clipping() {
        let mut weights = Weights(vec![Array::new(vec![1.0], 1)]);
        let mut optimizer = Optimizer::new(&weights, 0.5);
        // Clipped to 1: the weight becomes 0.95 - 0.1.
        optimizer.step(&mut weights, gradient(None, &[7.0]), RATES);
        optimizer.step(&mut weights, gradient(None, &[f32::NAN]), RATES);
        // m = 0.04 / 0.19 and v = 0.001249 / 0.001999.
        optimizer.step(&mut weights, gradient(None, &[-0.5]), RATES);
        assert_close(weights[Id(0)].values(), &[0.95 * 0.85 - 0.1 * 0.210_526 / 0.790_451], 1e-5);
    }

    #[test]
    fn repeated_rows_add_up_and_absent_rows_stay() {
        let mut weights = Weights(vec![Array::new(vec![0.0, 5.0, 0.0], 1)]);
        let mut optimizer = Optimizer::new(&weights, 0.5);
        optimizer.step(&mut weights, gradient(Some(vec![2, 0, 2]), &[0.1, 0.2, -0.3]), RATES);
        assert_close(weights[Id(0)].values(), &[-0.2, 5.0, 0.2], 1e-5);
    }
}
