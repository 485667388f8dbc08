//! The training loop.

use std::sync::Arc;

use qoscast_core::{Cell, EarlyStop, Error, Predictor, Result, Rng, Run, Training, Verdict};
use rand::seq::SliceRandom;

use crate::autodiff::{Matrix, matrix};
use crate::fitted::{Batch, Fitted, Head, Network, Vectors};
use crate::optimizer::{Optimizer, Rates};
use crate::pass::Pass;
use crate::settings::Common;
use crate::target::{Scale, Target};
use crate::weights::{Plan, Weights};

/// Small data gets smaller batches, or several passes, so that an epoch has this many steps.
const FEWEST_STEPS: usize = 16;
/// A handful of rows is learnt by heart in fewer.
const ROWS_PER_EXTRA_STEP: usize = 8;
const SMALLEST_BATCH: usize = 16;
/// The share of the learning rates with which a refit starts.
const REFIT_PACE: f32 = 0.3;

/// Gives users and services their vectors.
pub trait Encoder {
    /// One row per cell: the user's vectors, then the service's.
    fn encode(&mut self, pass: &mut Pass, cells: &[Cell]) -> Matrix;

    /// The vectors that a model with these weights predicts from.
    fn finish(&mut self, weights: &Weights) -> Arc<dyn Vectors>;
}

/// What training minimises.
pub trait Objective {
    /// The loss of each row.
    fn losses(&mut self, pass: &mut Pass, batch: &Batch, target: &Target, rates: Rates) -> Matrix;
}

impl Objective for Arc<dyn Head> {
    fn losses(&mut self, pass: &mut Pass, batch: &Batch, target: &Target, _rates: Rates) -> Matrix {
        Head::losses(&**self, pass, batch, target)
    }
}

/// A network with the parts that only training needs.
pub struct Trainer {
    /// The head's parameters come first. Only they are kept.
    pub plan: Plan,
    kept: usize,
    head: Arc<dyn Head>,
    /// The head's plain loss, unless replaced.
    pub objective: Box<dyn Objective>,
}

impl Trainer {
    pub fn new(Network { plan, head }: Network) -> Self {
        Self { kept: plan.count(), plan, objective: Box::new(head.clone()), head }
    }

    /// AdamW at a linearly falling rate. Returns the epoch with the least held-out error.
    ///
    /// With an `earlier` result of the same network, it goes on from there for the `refit` epochs.
    pub fn fit(
        mut self,
        encoder: &mut dyn Encoder,
        common: Common,
        earlier: Option<Fitted>,
        data: &Training,
        run: &Run,
    ) -> Result<Fitted> {
        let mut rng = run.rng(0);
        let (mut weights, scale, epochs, pace) = match earlier {
            Some(Fitted { unfinished: Some(weights), scale, .. }) => {
                (weights, scale, common.refit, REFIT_PACE)
            }
            Some(finished) => return Ok(finished),
            None => (self.plan.draw(&mut rng), Scale::new(data.rows), common.epochs, 1.0),
        };
        let goes_on = common.refit > 0 && !data.validation.is_empty();
        let mut optimizer = Optimizer::new(&weights, common.weight_decay);
        let mut batches = Batches::new(data.rows.len(), common.batch);
        let steps = epochs * batches.per_epoch;
        let task = run.task(common.name, steps as u64);
        let (mut stop, mut best) = (EarlyStop::new(common.patience), None);
        for epoch in 0..epochs {
            for step in epoch * batches.per_epoch..(epoch + 1) * batches.per_epoch {
                let rows = batches.next(&mut rng).iter().map(|&index| &data.rows[index as usize]);
                let (cells, truth): (Vec<Cell>, Vec<f32>) =
                    rows.map(|row| (row.cell(), scale.score(row.value))).unzip();
                let left = pace * (1.0 - step as f32 / steps as f32);
                let rates = Rates { layers: common.rate * left, tables: common.embedding_rate * left };
                let mut pass = Pass::learning(&weights, &mut rng);
                let batch = Batch { cells: &cells, vectors: encoder.encode(&mut pass, &cells) };
                let target = Target { truth: matrix(truth, 1), loss: common.loss };
                let losses = self.objective.losses(&mut pass, &batch, &target, rates);
                let gradients = pass.gradients(losses);
                optimizer.step(&mut weights, gradients, rates);
                task.advance(1)?;
            }
            let vectors = encoder.finish(&weights);
            let kept = Weights(weights.0[..self.kept].to_vec());
            let fitted = Fitted {
                vectors,
                head: self.head.clone(),
                weights: kept,
                scale,
                unfinished: goes_on.then(|| weights.clone()),
            };
            let error = data.validation_error(|cells, out| {
                if run.check().is_ok() {
                    fitted.predict(cells, out);
                }
            });
            run.check()?;
            match stop.judge(error) {
                Verdict::Best => best = Some(fitted),
                Verdict::Continue => {}
                Verdict::Stop => break,
            }
        }
        best.ok_or_else(|| Error::data(format!("{} diverged; set a lower rate", common.name)))
    }
}

/// Fills in `fit` and `refit` of a `Estimator` from its own `train`.
macro_rules! fit_by_training {
    () => {
        type Fitted = Fitted;

        fn fit(&self, data: &Training, run: &Run) -> Result<Fitted> {
            self.train(None, data, run)
        }

        fn refit(&self, first: Fitted, all: &Training, run: &Run) -> Result<Fitted> {
            self.train(Some(first), all, run)
        }
    };
}

pub(crate) use fit_by_training;

/// Deals out row numbers, and shuffles whenever all have been dealt.
struct Batches {
    order: Vec<u32>,
    per_pass: usize,
    per_epoch: usize,
    dealt: usize,
}

impl Batches {
    fn new(rows: usize, largest: usize) -> Self {
        let per_pass = rows.div_ceil(largest.min(rows.div_ceil(FEWEST_STEPS).max(SMALLEST_BATCH)));
        Self {
            order: (0..rows as u32).collect(),
            per_pass,
            per_epoch: per_pass.max((rows / ROWS_PER_EXTRA_STEP).clamp(FEWEST_STEPS / 4, FEWEST_STEPS)),
            dealt: 0,
        }
    }

    fn next(&mut self, rng: &mut Rng) -> &[u32] {
        let index = self.dealt % self.per_pass;
        if index == 0 {
            self.order.shuffle(rng);
        }
        self.dealt += 1;
        let [start, end] = [index, index + 1].map(|index| index * self.order.len() / self.per_pass);
        &self.order[start..end]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_deals_every_row_in_batches_no_larger_than_asked() {
        for (rows, largest) in [(1, 256), (5, 2), (300, 256), (10_000, 256)] {
            let (mut batches, mut rng, mut seen) =
                (Batches::new(rows, largest), Run::new(0).rng(0), vec![false; rows]);
            assert!(batches.per_epoch >= FEWEST_STEPS || rows < 100);
            for _ in 0..batches.per_epoch {
                let batch = batches.next(&mut rng);
                assert!((1..=largest).contains(&batch.len()));
                batch.iter().for_each(|&row| seen[row as usize] = true);
            }
            assert!(seen.iter().all(|&seen| seen));
        }
    }
}
