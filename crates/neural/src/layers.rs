//! Dense layers and the multilayer perceptron.

use std::sync::Arc;

use burn::tensor::activation::relu;

use crate::array::{Array, Matrix, fused, matrix};
use crate::kernels::{add_scaled, affine, dot, vectorised};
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
        matrix(affine(Array::of(x).values(), weight, bias), self.outputs)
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
            x = relu(x);
            activations.push(x.clone());
        }
        (self.last.apply(pass, x), activations)
    }
}

/// Gives each row mean 0 and variance 1. One operation in place of a dozen of burn's.
pub fn standardise(x: Matrix) -> Matrix {
    let mut standard = Array::of(x.clone());
    let scales = standardise_rows(&mut standard);
    let out = standard.clone();
    let derivative = move |mut gradient| {
        undo_standardising(&mut gradient, &standard, &scales);
        [gradient]
    };
    fused([x], out, Arc::new(derivative))
}

vectorised! {
    /// Returns the factor of each row.
    fn standardise_rows[simd](x: &'a mut Array) -> Vec<f32> {
        let (ones, mut scales) = (vec![1.0; x.columns()], Vec::new());
        for row in x.values_mut().chunks_exact_mut(ones.len()) {
            add_scaled(simd, row, -dot(simd, row, &ones) / ones.len() as f32, &ones);
            let scale = (dot(simd, row, row) / ones.len() as f32 + 1e-5).sqrt().recip();
            row.iter_mut().for_each(|x| *x *= scale);
            scales.push(scale);
        }
        scales
    }
}

vectorised! {
    fn undo_standardising[simd](gradient: &'a mut Array, standard: &'a Array, scales: &'a [f32]) -> () {
        let ones = vec![1.0; gradient.columns()];
        let rows = gradient.values_mut().chunks_exact_mut(ones.len());
        for ((row, standard), scale) in rows.zip(standard.values().chunks_exact(ones.len())).zip(scales) {
            for direction in [&ones, standard] {
                add_scaled(simd, row, -dot(simd, row, direction) / ones.len() as f32, direction);
            }
            row.iter_mut().for_each(|x| *x *= scale);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same_function, random};

    #[test]
    fn standardise_and_its_gradient_match_the_formula() {
        assert_same_function(&[random(1, 3, 21)], &|x| standardise(x[0].clone()), &|x| {
            let centred = x[0].clone() - x[0].clone().mean_dim(1);
            centred.clone() / (centred.square().mean_dim(1) + 1e-5).sqrt()
        });
    }
}
