//! Dense layers and the multilayer perceptron.

use qoscast_numeric::{affine, vectorised};

use crate::autodiff::{Matrix, matrix};
use crate::pass::Pass;
use crate::weights::{Id, Plan, Start};

pub struct Linear {
    weight: Id,
    bias: Id,
    outputs: usize,
}

impl Linear {
    pub fn new(plan: &mut Plan, inputs: usize, outputs: usize) -> Self {
        Self {
            weight: plan.add(inputs, outputs, Start::fan_in(inputs)),
            bias: plan.add(1, outputs, Start::fan_in(inputs)),
            outputs,
        }
    }

    pub fn apply(&self, pass: &mut Pass, x: Matrix) -> Matrix {
        if pass.is_learning() {
            return x.matmul(pass.weight(self.weight)) + pass.weight(self.bias);
        }
        let [weight, bias] = [self.weight, self.bias].map(|id| pass.weights[id].values());
        matrix(affine(x.values(), weight, bias), self.outputs)
    }
}

/// Hidden layers with ReLU, then a linear one.
pub struct Mlp {
    /// Each with the gain and shift of its layer normalisation, if it has one.
    hidden: Vec<(Linear, Option<[Id; 2]>)>,
    last: Linear,
}

impl Mlp {
    pub fn new(plan: &mut Plan, mut inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        let hidden = (hidden.iter())
            .map(|&size| (Linear::new(plan, std::mem::replace(&mut inputs, size), size), None))
            .collect();
        Self { hidden, last: Linear::new(plan, inputs, outputs) }
    }

    /// Puts a layer normalisation before every ReLU.
    pub fn normalised(mut self, plan: &mut Plan) -> Self {
        for (layer, norm) in &mut self.hidden {
            *norm = Some([1.0, 0.0].map(|start| plan.add(1, layer.outputs, Start::Constant(start))));
        }
        self
    }

    pub fn apply(&self, pass: &mut Pass, x: Matrix) -> Matrix {
        self.trace(pass, x).0
    }

    /// The output, and the activations of each hidden layer.
    pub fn trace(&self, pass: &mut Pass, mut x: Matrix) -> (Matrix, Vec<Matrix>) {
        let mut activations = Vec::new();
        for (layer, norm) in &self.hidden {
            x = layer.apply(pass, x);
            if let Some([gain, shift]) = *norm {
                x = standardise(x) * pass.weight(gain) + pass.weight(shift);
            }
            x = x.relu();
            activations.push(x.clone());
        }
        (self.last.apply(pass, x), activations)
    }
}

/// Gives each row mean 0 and variance 1. One operation in place of a dozen.
pub fn standardise(x: Matrix) -> Matrix {
    let ((mut standard, slot), mut scales) = (x.into_parts(), Vec::new());
    let (ones, count) = (vec![1.0; standard.columns()], standard.columns() as f32);
    vectorised!(|lanes| for row in standard.rows_mut() {
        lanes.add_scaled(row, -lanes.dot(row, &ones) / count, &ones);
        let scale = (lanes.dot(row, row) / count + 1e-5).sqrt().recip();
        row.iter_mut().for_each(|x| *x *= scale);
        scales.push(scale);
    });
    Matrix::operation([slot], standard.clone(), move |mut gradient, [input]| {
        vectorised!(|lanes| for ((row, standard), scale) in
            gradient.rows_mut().zip(standard.rows()).zip(scales)
        {
            for direction in [&ones, standard] {
                lanes.add_scaled(row, -lanes.dot(row, direction) / count, direction);
            }
            row.iter_mut().for_each(|x| *x *= scale);
        });
        input.add(|| gradient);
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same_function, random};

    #[test]
    fn standardise_and_its_gradient_match_the_formula() {
        assert_same_function(&[random(1, 3, 21)], &|x| standardise(x[0].clone()), &|x| {
            let centred = x[0].clone() - x[0].clone().row_sums() * (1.0 / 21.0);
            centred.clone() / (centred.square().row_sums() * (1.0 / 21.0) + 1e-5).sqrt()
        });
    }
}
