//! Neural fusion matrix factorisation (Xu et al., 2021).

use std::sync::Arc;

use qoscast_core::Side;

use super::field_model;
use crate::autodiff::{Matrix, matrix};
use crate::fields::Fields;
use crate::fitted::{Batch, Head, Network};
use crate::layers::Mlp;
use crate::pass::Pass;
use crate::settings::settings;
use crate::target::Target;
use crate::weights::{Id, Start};

const TASKS: usize = 2;
/// The second task's target is linear in scores below this, and logarithmic above.
const KNEE: f32 = 0.1;

settings! {
    /// The settings of `nfmf`.
    Nfmf {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.004, attributes: NoAddresses]
        /// The weight of the second task's loss.
        lambda: f32 = 0.2 => 0.0..=1000.0,
    }
}

field_model!(Nfmf, "nfmf", "A neural factorisation machine with context biases and a second task");

struct Fusion {
    fields: Arc<Fields>,
    /// For each id and attribute value, one for each task.
    biases: Id,
    shared: Mlp,
    lambda: f32,
}

impl Nfmf {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        Network::new(|plan| Fusion {
            fields: fields.clone(),
            biases: plan.add(fields.size, TASKS, Start::Constant(0.0)),
            shared: Mlp::new(plan, 3 * self.width, &[self.hidden, self.hidden / 2], TASKS),
            lambda: self.lambda,
        })
    }
}

/// The sum of the elementwise products of all pairs of fields.
fn interactions(vectors: Matrix, width: usize) -> Matrix {
    (vectors.sum_of_fields(width).square() - vectors.square().sum_of_fields(width)) * 0.5
}

impl Fusion {
    /// A column for each task.
    fn scores(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let width = batch.vectors.dims()[1] / self.fields.count();
        let [user, service] =
            [0, self.fields.of_side(Side::User)].map(|field| batch.vectors.columns(field * width, width));
        let fused = Matrix::side_by_side([user, service, interactions(batch.vectors.clone(), width)]);
        let biases = pass.rows(self.biases, self.fields.rows(batch.cells), self.fields.count());
        self.shared.apply(pass, fused) + biases.sum_of_fields(TASKS)
    }
}

impl Head for Fusion {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        self.scores(pass, batch).columns(0, 1)
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch, target: &Target) -> Matrix {
        let (scores, truth) = (self.scores(pass, batch), &target.truth);
        let compressed = matrix(truth.values().iter().map(|score| (score / KNEE).asinh()).collect(), 1);
        let second = Target { truth: compressed, loss: target.loss };
        target.losses(scores.columns(0, 1)) + second.losses(scores.columns(1, 1)) * self.lambda
    }
}

#[cfg(test)]
mod tests {
    use crate::autodiff::matrix;

    #[test]
    fn each_pair_of_fields_interacts_once() {
        let pooled = super::interactions(matrix(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 6), 2);
        assert_eq!(pooled.values(), [3.0 + 5.0 + 15.0, 8.0 + 12.0 + 24.0]);
    }
}
