//! The discriminator, its negatives, and its turn in each step.

use std::sync::Arc;

use qoscast_core::Rng;
use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use serde::{Deserialize, Serialize};

use super::Qosmgaa;
use crate::autodiff::{Matrix, matrix};
use crate::fitted::{Batch, Head};
use crate::layers::standardise;
use crate::optimizer::{Optimizer, Rates};
use crate::pass::Pass;
use crate::target::Target;
use crate::train::Objective;
use crate::weights::{Id, Plan, Start, Weights};

const HIDDEN: usize = 4;
const LEAK: f32 = 0.2;

/// The false inputs from which the predictor makes false values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Negatives {
    /// Nearly one-hot: the Gumbel-Softmax of Gaussian logits.
    Gumbel,
    /// The Gaussian logits themselves.
    Continuous,
}

impl Negatives {
    fn draw(self, [rows, columns]: [usize; 2], tau: f32, rng: &mut Rng) -> Vec<f32> {
        let mut values: Vec<f32> = (0..rows * columns).map(|_| rng.sample(StandardNormal)).collect();
        if self == Self::Gumbel {
            for row in values.chunks_exact_mut(columns) {
                // Minus the logarithm of an exponential variable is a Gumbel variable.
                row.iter_mut().for_each(|x| *x -= rng.sample::<f32, _>(Exp1).max(f32::MIN_POSITIVE).ln());
                let highest = row.iter().copied().fold(f32::MIN, f32::max);
                row.iter_mut().for_each(|x| *x = ((*x - highest) / tau).max(-30.0).exp());
                let total: f32 = row.iter().sum();
                row.iter_mut().for_each(|x| *x /= total);
            }
        }
        values
    }
}

/// Three layers, each a weight and a bias.
struct Discriminator {
    layers: [[Id; 2]; 3],
    joint: bool,
}

impl Discriminator {
    fn new(plan: &mut Plan, joint: bool) -> Self {
        let layers = [(1, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, 1)].map(|(inputs, outputs)| {
            [inputs, 1].map(|columns| plan.add(outputs, columns, Start::fan_in(inputs)))
        });
        Self { layers, joint }
    }

    /// The logits of the real values and of the false ones.
    fn judge(&self, pass: &mut Pass, values: [Matrix; 2]) -> [Matrix; 2] {
        if !self.joint {
            return values.map(|values| self.logits(pass, values));
        }
        let count = values[0].dims()[0];
        let logits = self.logits(pass, Matrix::stacked(values));
        [0, count].map(|start| logits.rows(start..start + count))
    }

    /// The logit that each value is real. The batch runs along the rows, so that standardising
    /// them is batch normalisation; the next layer does the work of its gain and shift.
    fn logits(&self, pass: &mut Pass, values: Matrix) -> Matrix {
        let count = values.dims()[0];
        let mut x = values.with_columns(count);
        for (index, [weight, bias]) in self.layers.into_iter().enumerate() {
            if index > 0 {
                x = standardise(x.leaky_relu(LEAK));
            }
            x = pass.weight(weight).matmul(x) + pass.weight(bias);
        }
        x.with_columns(1)
    }
}

pub struct Adversary {
    predictor: Arc<dyn Head>,
    settings: Qosmgaa,
    discriminator: Discriminator,
    weights: Weights,
    optimizer: Optimizer,
    rng: Rng,
}

impl Adversary {
    pub fn new(predictor: Arc<dyn Head>, settings: &Qosmgaa, mut rng: Rng) -> Self {
        let mut plan = Plan::default();
        let discriminator = Discriminator::new(&mut plan, settings.joint_norm);
        let weights = plan.draw(&mut rng);
        let optimizer = Optimizer::new(&weights, settings.weight_decay);
        Self { predictor, settings: settings.clone(), discriminator, weights, optimizer, rng }
    }

    /// One step of the discriminator on Equation 27.
    fn learn(&mut self, values: [Matrix; 2], rates: Rates) {
        let mut pass = Pass::learning(&self.weights, &mut self.rng);
        let [real, fake] = self.discriminator.judge(&mut pass, values);
        let gradients = pass.gradients(-(real.log_sigmoid() + (-fake).log_sigmoid()));
        self.optimizer.step(&mut self.weights, gradients, rates);
    }

    /// The cross-entropy of calling each value real.
    fn cross_entropies(&self, values: [Matrix; 2]) -> [Matrix; 2] {
        self.discriminator.judge(&mut Pass::fixed(&self.weights), values).map(|logits| -logits.log_sigmoid())
    }
}

impl Objective for Adversary {
    /// Equation 26, after the discriminator's turn.
    fn losses(&mut self, pass: &mut Pass, batch: &Batch, target: &Target, rates: Rates) -> Matrix {
        let Qosmgaa { negatives, tau, lambda, .. } = self.settings;
        let score = self.predictor.score(pass, batch);

        let dims = batch.vectors.dims();
        let noise = Batch { vectors: matrix(negatives.draw(dims, tau, &mut self.rng), dims[1]), ..*batch };
        let fake = self.predictor.score(&mut Pass::fixed(pass.weights), &noise);
        self.learn([score.detached(), fake.clone()], rates);
        let [adversarial, _] = self.cross_entropies([score.clone(), fake]);
        adversarial * lambda + target.losses(score) * (1.0 - lambda)
    }
}

#[cfg(test)]
mod tests {
    use qoscast_core::{Run, Settings};

    use super::*;
    use crate::testing::{assert_close, mean, random};

    #[test]
    fn gumbel_negatives_go_from_one_hot_to_uniform_with_the_temperature() {
        let mean_peak = |tau| {
            let values = Negatives::Gumbel.draw([500, 8], tau, &mut Run::new(1).rng(0));
            values.chunks(8).for_each(|row| assert_close(&[row.iter().sum()], &[1.0], 1e-5));
            values.chunks(8).map(|row| row.iter().copied().fold(0.0, f32::max)).sum::<f32>() / 500.0
        };
        assert_close(&[mean_peak(0.001), mean_peak(1000.0)], &[1.0, 0.125], 0.005);
    }

    /// The mean cross-entropy of the real values and of the false ones, after training on them.
    fn learnt_losses(joint_norm: bool) -> [f32; 2] {
        let settings = Qosmgaa { joint_norm, ..Qosmgaa::fast() };
        let mut adversary = Adversary::new(settings.network().head, &settings, Run::new(1).rng(0));
        let values = [Matrix::constant(random(1, 32, 1)) + 3.0, Matrix::constant(random(2, 32, 1))];
        for _ in 0..200 {
            adversary.learn(values.clone(), Rates { layers: 0.05, tables: 0.0 });
        }
        adversary.cross_entropies(values).map(|cross_entropies| mean(&cross_entropies))
    }

    #[test]
    fn the_discriminator_tells_real_from_false_only_when_they_are_normalised_together() {
        let [real, fake] = learnt_losses(true);
        assert!(real < 0.1 && fake > 2.0, "{real} {fake}");
        assert_close(&learnt_losses(false), &[std::f32::consts::LN_2; 2], 0.01);
    }
}
