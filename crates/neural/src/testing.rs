//! What the tests of this crate share.

use qoscast_core::{Entities, Features, Row, Run, Shape, Training};

use crate::array::Array;
use crate::autodiff::Matrix;
use crate::weights::{Plan, Start};

pub fn random(seed: u64, rows: usize, columns: usize) -> Array {
    let mut plan = Plan::default();
    let id = plan.add(rows, columns, Start::Within(1.0));
    plan.draw(&mut Run::new(seed).rng(0))[id].clone()
}

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

pub type Function<'a> = &'a dyn Fn(&[Matrix]) -> Matrix;

/// The sum of a function's values under random weights, and its gradient by each number of the inputs.
pub fn gradients(inputs: &[Array], function: Function) -> (f32, Vec<f32>) {
    let inputs = Vec::from_iter(inputs.iter().cloned().map(Matrix::parameter));
    let output = function(&inputs);
    let [rows, columns] = output.dims();
    let weighted = output * Matrix::constant(random(99, rows, columns));
    let sum = weighted.values().iter().sum();
    (weighted * (rows * columns) as f32).differentiate_mean();
    let gradient =
        |input: &Matrix| input.take_gradient().unwrap_or(Array::zeros(input.dims())).values().to_vec();
    (sum, inputs.iter().flat_map(gradient).collect())
}

/// Compares the values of two functions, and their gradients.
pub fn assert_same_function(inputs: &[Array], fused: Function, plain: Function) {
    let constants = Vec::from_iter(inputs.iter().cloned().map(Matrix::constant));
    assert_close(fused(&constants).values(), plain(&constants).values(), 1e-4);
    assert_close(&gradients(inputs, fused).1, &gradients(inputs, plain).1, 1e-4);
}

pub fn mean(matrix: &Matrix) -> f32 {
    matrix.values().iter().sum::<f32>() / matrix.values().len() as f32
}

/// Simulated values that depend on both countries and on the service's provider.
pub struct Sample {
    pub rows: Vec<Row>,
    pub held_out: Vec<Row>,
    features: Features,
}

impl Sample {
    const SIDE: u32 = 30;

    pub fn new() -> Self {
        let mut entities = Entities::default();
        for entity in 0..Self::SIDE {
            entities.ids.intern(&entity.to_string());
            entities.column_mut("country").set(entity, ["Peru", "Mali", "Laos"][entity as usize % 3]);
            if entity % 7 > 0 {
                entities.column_mut("provider").set(entity, &format!("p{}", entity % 5));
            }
        }
        let all = (0..Self::SIDE * Self::SIDE).map(|pair| {
            let (user, service) = (pair / Self::SIDE, pair % Self::SIDE);
            let value = 0.2 + 0.5 * ((1 + user % 3) * (service % 3)) as f32 + 0.2 * (service % 5) as f32;
            Row { user, service, time: 0, value }
        });
        let (held_out, rows) = all.partition(|row| (row.user + 2 * row.service) % 11 == 0);
        Self { rows, held_out, features: Features::new(&entities) }
    }

    pub fn training(&self) -> Training<'_> {
        Training {
            rows: &self.rows,
            validation: &[],
            shape: Shape { users: Self::SIDE as usize, services: Self::SIDE as usize, slices: 1 },
            users: &self.features,
            services: &self.features,
            scale: 1.0,
        }
    }
}
