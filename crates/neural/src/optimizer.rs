//! A step of AdamW on a network's weights, with clipping. In a table it touches only the rows of the batch.

use qoscast_numeric::adam::{Adam, Step, bias_corrections};
use qoscast_numeric::vectorised;

use crate::array::add_to;
use crate::pass::Gradient;
use crate::weights::Weights;

const LONGEST_GRADIENT: f32 = 1.0;
const UNSEEN: u32 = u32::MAX;

/// The learning rates of one step.
#[derive(Clone, Copy)]
pub struct Rates {
    pub layers: f32,
    pub tables: f32,
}

pub struct Optimizer {
    moments: Vec<Adam>,
    weight_decay: f32,
    steps: usize,
    /// Where each row of a table first occurs in the batch; `UNSEEN` between uses.
    first: Vec<u32>,
}

impl Optimizer {
    pub fn new(weights: &Weights, weight_decay: f32) -> Self {
        let rows = weights.0.iter().map(|array| array.dims()[0]);
        Self {
            moments: vec![Default::default(); weights.0.len()],
            weight_decay,
            steps: 0,
            first: vec![UNSEEN; rows.max().unwrap_or(0)],
        }
    }

    /// Clips the gradients and takes a step, unless they have overflowed.
    pub fn step(&mut self, weights: &mut Weights, mut gradients: Vec<Gradient>, rates: Rates) {
        let mut squares = 0.0_f32;
        for gradient in &mut gradients {
            self.merge_repeats(gradient, weights[gradient.id].columns());
            let values = gradient.values.values();
            squares += vectorised!(|lanes| lanes.dot(values, values));
        }
        if !squares.is_finite() {
            return;
        }
        let ([first, second], scale) =
            (bias_corrections(self.steps), (LONGEST_GRADIENT / squares.sqrt()).min(1.0));
        self.steps += 1;
        let [layers, tables] =
            [(rates.layers, first * second), (rates.tables, second)].map(|(rate, correction)| Step {
                rate: rate * correction,
                scale,
                ..Step::new(rate, self.weight_decay)
            });
        for Gradient { id, rows, values } in gradients {
            let columns = weights[id].columns();
            let (weights, moments) = (weights.0[id.0].values_mut(), &mut self.moments[id.0]);
            let Some(rows) = rows else {
                moments.step(weights, values.values(), layers);
                continue;
            };
            let rows =
                rows.into_iter().zip(values.values().chunks_exact(columns)).filter(|(row, _)| *row != UNSEEN);
            moments.step_rows(weights, rows.map(|(row, gradient)| (row as usize, gradient)), tables);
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
            add_to(&mut earlier[*first as usize * columns..], repeat);
            repeat.fill(0.0);
            *row = UNSEEN;
        }
        for &row in rows.iter().filter(|&&row| row != UNSEEN) {
            self.first[row as usize] = UNSEEN;
        }
    }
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
