//! What a batch should predict, and the loss of missing it.

use serde::{Deserialize, Serialize};

use crate::array::Matrix;

/// The error that training minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    #[serde(alias = "mae")]
    L1,
    #[serde(alias = "l2")]
    Mse,
}

pub struct Target {
    /// The values less their median, so that an untrained network starts near them.
    pub truth: Matrix,
    pub loss: Loss,
}

impl Target {
    /// The loss of each row.
    pub fn losses(&self, score: Matrix) -> Matrix {
        let error = score - self.truth.clone();
        match self.loss {
            Loss::L1 => error.abs(),
            Loss::Mse => error.square(),
        }
    }
}
