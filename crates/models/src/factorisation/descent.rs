//! Stochastic gradient descent, for the factor models that least squares cannot fit.

use qoscast_core::settings::within;
use qoscast_core::{Predictor, Result, Rng, Row, Run, Shape, Training};
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::common::{check_memory, climb, mean_value, pairs_at_most, within_if_set};

/// In means of the values. A larger error pulls no harder, so that a time-out cannot make the fit diverge.
pub(super) const LARGEST_ERROR: f32 = 5.0;
const FIRST_LAMBDA: f32 = 0.03;
const ROWS_BETWEEN_CHECKS: usize = 1 << 14;

/// The settings that these models share.
#[derive(Clone, Copy)]
pub(super) struct Descent {
    pub rank: usize,
    pub lambda: Option<f32>,
    pub epochs: usize,
    pub rate: f32,
}

/// A vector of `width` for each of some entities.
pub(super) struct Vectors {
    pub values: Vec<f32>,
    pub width: usize,
}

impl Vectors {
    /// Entries from 0 to `spread`.
    pub fn random(count: usize, width: usize, spread: f32, rng: &mut Rng) -> Self {
        Self { values: (0..count * width).map(|_| spread * rng.random::<f32>()).collect(), width }
    }

    #[inline]
    pub fn of(&self, entity: u32) -> &[f32] {
        &self.values[entity as usize * self.width..][..self.width]
    }

    #[inline]
    pub fn of_mut(&mut self, entity: u32) -> &mut [f32] {
        &mut self.values[entity as usize * self.width..][..self.width]
    }
}

/// One step for two vectors whose inner product is too low; `pull` is the rate times the loss's slope.
#[inline]
pub(super) fn pull_product(a: &mut [f32], b: &mut [f32], pull: f32, kept: f32) {
    a.iter_mut().zip(b).for_each(|(a, b)| (*a, *b) = (kept * *a + pull * *b, kept * *b + pull * *a));
}

impl Descent {
    pub fn check(&self) -> Result<()> {
        within("rank", self.rank, 1..=500)?;
        within_if_set("lambda", self.lambda, 0.0..=1.0)?;
        within("epochs", self.epochs, 1..=100_000)?;
        within("rate", self.rate, 1e-6..=1.0)
    }

    pub fn check_size(&self, model: &str, shape: Shape, rows: usize) -> Result<()> {
        let (pairs, entities) = (pairs_at_most(shape, rows), shape.users + shape.services);
        let bytes = 32.0 * pairs as f64 + 32.0 * (entities * self.rank) as f64;
        check_memory(model, bytes, format_args!("{pairs} values at rank {}", self.rank))
    }

    /// The model that `fit` gives at the `chosen` lambda of an earlier fit, the set one, or else the best.
    pub fn choose<P: Predictor>(
        &self,
        data: &Training,
        chosen: Option<f32>,
        mut fit: impl FnMut(f32) -> Result<P>,
    ) -> Result<P> {
        match chosen.or(self.lambda) {
            Some(lambda) => fit(lambda),
            None => climb(data, FIRST_LAMBDA, 2.0, 1e-4..=1.0, fit),
        }
    }

    /// Shows `step` each row, with its value in units of the mean, and a rate that falls linearly to 0.
    /// Returns that unit.
    pub fn run(&self, data: &Training, run: &Run, mut step: impl FnMut(&Row, f32)) -> Result<f32> {
        let (unit, mut rng) = (mean_value(data.rows), run.rng(1));
        let mut rows = Vec::from_iter(data.rows.iter().map(|row| Row { value: row.value / unit, ..*row }));
        let task = run.task("factorising", self.epochs as u64);
        for epoch in 0..self.epochs {
            let rate = self.rate * (1.0 - epoch as f32 / self.epochs as f32);
            rows.shuffle(&mut rng);
            for rows in rows.chunks(ROWS_BETWEEN_CHECKS) {
                rows.iter().for_each(|row| step(row, rate));
                run.check()?;
            }
            task.advance(1)?;
        }
        Ok(unit)
    }
}

/// Refuses parameters that could not be saved.
pub(super) fn check_finite<'a>(model: &str, mut values: impl Iterator<Item = &'a f32>) -> Result<()> {
    match values.all(|value| value.is_finite()) {
        true => Ok(()),
        false => Err(qoscast_core::Error::data(format!("{model} diverged; set a lower rate"))),
    }
}
