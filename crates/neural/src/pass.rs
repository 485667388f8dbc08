//! One run of a network on one batch.

use qoscast_core::Rng;
use rand::RngExt;

use crate::array::Array;
use crate::autodiff::{Matrix, matrix};
use crate::weights::{Id, Weights};

/// The gradient of one parameter, or of some of its rows.
pub struct Gradient {
    pub id: Id,
    /// May name a row more than once.
    pub rows: Option<Vec<u32>>,
    pub values: Array,
}

struct Leaf {
    id: Id,
    rows: Option<Vec<u32>>,
    matrix: Matrix,
}

/// Hands out the parameters and, in training, noise. It remembers what needs a gradient.
pub struct Pass<'a> {
    pub weights: &'a Weights,
    /// Present in training only.
    rng: Option<&'a mut Rng>,
    leaves: Vec<Leaf>,
}

impl<'a> Pass<'a> {
    /// With constant parameters and no noise.
    pub fn fixed(weights: &'a Weights) -> Self {
        Self { weights, rng: None, leaves: Vec::new() }
    }

    pub fn learning(weights: &'a Weights, rng: &'a mut Rng) -> Self {
        Self { rng: Some(rng), ..Self::fixed(weights) }
    }

    pub fn is_learning(&self) -> bool {
        self.rng.is_some()
    }

    pub fn rng(&mut self) -> &mut Rng {
        self.rng.as_mut().expect("only training draws noise")
    }

    pub fn weight(&mut self, id: Id) -> Matrix {
        match self.leaves.iter().find(|leaf| leaf.id == id) {
            Some(leaf) => leaf.matrix.clone(),
            None => self.track(id, None, self.weights[id].clone()),
        }
    }

    /// Rows of a table, `per_line` side by side. Only they get a gradient. Once per table and pass.
    pub fn rows(&mut self, id: Id, rows: Vec<u32>, per_line: usize) -> Matrix {
        let table = &self.weights[id];
        let gathered = Array::new(table.gather(&rows), per_line * table.columns());
        self.track(id, Some(rows), gathered)
    }

    fn track(&mut self, id: Id, rows: Option<Vec<u32>>, array: Array) -> Matrix {
        if !self.is_learning() {
            return Matrix::constant(array);
        }
        let matrix = Matrix::parameter(array);
        self.leaves.push(Leaf { id, rows, matrix: matrix.clone() });
        matrix
    }

    pub fn dropout(&mut self, x: Matrix, share: f32) -> Matrix {
        let Some(rng) = self.rng.as_mut().filter(|_| share > 0.0) else {
            return x;
        };
        let ([rows, columns], kept) = (x.dims(), (1.0 - share).recip());
        let mask = (0..rows * columns).map(|_| f32::from(rng.random::<f32>() >= share) * kept);
        x * matrix(mask.collect(), columns)
    }

    /// The gradients of the mean of `losses`.
    pub fn gradients(self, losses: Matrix) -> Vec<Gradient> {
        losses.differentiate_mean();
        let gradients = self.leaves.into_iter().filter_map(|Leaf { id, rows, matrix }| {
            Some(Gradient { id, rows, values: matrix.take_gradient()? })
        });
        gradients.collect()
    }
}
