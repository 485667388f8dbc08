//! What a batch should predict, and the loss of missing it.

use qoscast_core::Row;
use qoscast_core::stats::quantile;
use serde::{Deserialize, Serialize};

use crate::autodiff::Matrix;

/// The error that training minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    #[serde(alias = "mae")]
    L1,
    #[serde(alias = "l2")]
    Mse,
}

const SMALLEST_UNIT: f32 = 1e-3;

/// The scale of a network's scores, on which the bulk of the values lies near 0.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scale {
    median: f32,
    /// The values' standard deviation, which is 1, unless the middle 90% span less. A few
    /// time-outs would otherwise squeeze all other values below what a network can tell apart.
    unit: f32,
}

impl Scale {
    pub fn new(rows: &[Row]) -> Self {
        let mut values: Vec<f32> = rows.iter().map(|row| row.value).collect();
        let [low, median, high] = [0.05, 0.5, 0.95].map(|level| quantile(&mut values, level));
        Self { median, unit: if high > low { (high - low).clamp(SMALLEST_UNIT, 1.0) } else { 1.0 } }
    }

    pub fn score(self, value: f32) -> f32 {
        (value - self.median) / self.unit
    }

    pub fn value(self, score: f32) -> f32 {
        self.median + self.unit * score
    }
}

pub struct Target {
    /// As scores.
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
