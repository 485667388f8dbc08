//! PDS-Net: a perceptron whose layers are supervised, on the rows that it gets wrong, by a
//! Gaussian learnt from the labels.

use std::sync::Arc;

use qoscast_core::{Estimator, Reader, Result, Run, Settings, Shape, Training};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::autodiff::{Matrix, matrix};
use crate::fields::{Embedding, Fields, VectorTable};
use crate::fitted::{Batch, Fitted, Head, Network};
use crate::layers::{Linear, Mlp};
use crate::optimizer::Rates;
use crate::pass::Pass;
use crate::settings::settings;
use crate::target::Target;
use crate::train::{Objective, Trainer, fit_by_training};
use crate::weights::Plan;

/// Keeps the ratio of two variances finite.
const WIDEST_LOG_DEVIATION: f32 = 6.0;

settings! {
    /// The settings of `pdsnet`.
    Pdsnet {
        epochs: 20, rate: 0.001, hidden: 1024;
        [embedding_rate: 0.003, attributes: NoAddresses]
        /// The dimensions of the Gaussians.
        latent: usize = 64 => 1..=1024,
        /// The error from which a row counts as noisy, in standard deviations of the values, or in
        /// the range of their middle 90% where that is smaller.
        delta: f32 = 0.5 => 0.0..=1e6,
        /// The weight of the KL term of the features' prior.
        lambda: f32 = 0.1 => 0.0..=1000.0,
        /// The same for the prior on the first hidden layer.
        lambda2: f32 = 0.1 => 0.0..=1000.0,
        /// The same for the prior on the second hidden layer.
        lambda3: f32 = 0.1 => 0.0..=1000.0,
        /// Equation 24 as written: noisy rows get no task loss.
        literal: bool = false,
        /// Without it there are no Gaussians, and the hidden layers predict the label directly.
        probabilistic: bool = true,
        /// Without it the hidden layers get neither a loss of their own nor the prior's sample.
        deep_supervision: bool = true,
    }
}

impl Settings for Pdsnet {
    const NAME: &'static str = "pdsnet";
    const SUMMARY: &'static str = "A deep network with probabilistic supervision of its layers";

    fn fast() -> Self {
        Self {
            epochs: 12,
            rate: 1e-2,
            embedding_rate: 1e-2,
            width: 8,
            hidden: 64,
            latent: 8,
            ..Self::default()
        }
    }

    fn check(&self) -> Result<()> {
        self.check_ranges()
    }
}

/// One diagonal Gaussian per row.
#[derive(Clone)]
struct Gaussian {
    mean: Matrix,
    log_deviation: Matrix,
}

impl Gaussian {
    /// From the means and the logarithms of the deviations, side by side.
    fn new(both: Matrix) -> Self {
        let latent = both.dims()[1] / 2;
        Self {
            mean: both.columns(0, latent),
            log_deviation: both.columns(latent, latent).clamp(WIDEST_LOG_DEVIATION),
        }
    }

    /// A draw in training, and the mean in prediction.
    fn sample(self, pass: &mut Pass) -> Matrix {
        if !pass.is_learning() {
            return self.mean;
        }
        let ([rows, columns], rng) = (self.mean.dims(), pass.rng());
        let noise = (0..rows * columns).map(|_| rng.sample(StandardNormal)).collect();
        self.mean + self.log_deviation.exp() * matrix(noise, columns)
    }

    /// KL(self ‖ prior) of each row, averaged over the dimensions.
    fn divergence(self, prior: Self) -> Matrix {
        let share = 1.0 / self.mean.dims()[1] as f32;
        let log_ratio = self.log_deviation - prior.log_deviation.clone();
        let distance = (self.mean - prior.mean) * (-prior.log_deviation).exp();
        (((log_ratio.clone() * 2.0).exp() + distance.square() + -1.0) * 0.5 - log_ratio).row_sums() * share
    }
}

/// All that predicts. It never sees a label.
struct Backbone {
    /// The features' prior, where its sample joins the features.
    prior: Option<Mlp>,
    layers: Mlp,
}

struct Trace {
    score: Matrix,
    prior: Option<Matrix>,
    hidden: Vec<Matrix>,
}

impl Backbone {
    fn trace(&self, pass: &mut Pass, mut features: Matrix) -> Trace {
        let prior = self.prior.as_ref().map(|net| net.apply(pass, features.clone()));
        if let Some(prior) = prior.clone() {
            features = Matrix::side_by_side([Gaussian::new(prior).sample(pass), features]);
        }
        let (score, hidden) = self.layers.trace(pass, features);
        Trace { score, prior, hidden }
    }
}

impl Head for Backbone {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        self.trace(pass, batch.vectors.clone()).score
    }
}

/// The parts that only training uses.
struct Supervision {
    settings: Pdsnet,
    backbone: Arc<Backbone>,
    /// The net from a label to its Gaussian, and the one from a sample back to the label.
    posterior: Option<[Mlp; 2]>,
    /// The features' prior, where the backbone does not use it.
    prior: Option<Mlp>,
    /// From each hidden layer to its prior or, with no Gaussians, to the label.
    heads: Vec<Linear>,
}

impl Objective for Supervision {
    fn losses(&mut self, pass: &mut Pass, batch: &Batch, target: &Target, _rates: Rates) -> Matrix {
        let Pdsnet { delta, lambda, lambda2, lambda3, literal, .. } = self.settings;
        let Trace { score, prior, hidden } = self.backbone.trace(pass, batch.vectors.clone());
        let errors = score.detached() - target.truth.clone();
        let is_noisy: Vec<bool> = errors.values().iter().map(|error| error.abs() >= delta).collect();
        let mut task = target.losses(score);
        let deep = self.heads.iter().zip(hidden).zip([lambda2, lambda3]);
        let Some([encoder, decoder]) = &self.posterior else {
            return deep.fold(task, |sum, ((head, layer), weight)| {
                sum + target.losses(head.apply(pass, layer)) * weight
            });
        };
        let posterior = encoder.apply(pass, target.truth.clone());
        let sample = Gaussian::new(posterior.clone()).sample(pass);
        task = task + target.losses(decoder.apply(pass, sample));
        if literal {
            task = task * matrix(is_noisy.iter().map(|&noisy| f32::from(!noisy)).collect(), 1);
        }

        let noisy = Vec::from_iter((0..is_noisy.len()).filter(|&row| is_noisy[row]));
        if noisy.is_empty() {
            return task;
        }
        let pick = |all: Matrix| all.rows(noisy.iter().copied());
        let unused_prior = self.prior.as_ref().map(|net| net.apply(pass, pick(batch.vectors.clone())));
        let first = prior.map(pick).or(unused_prior).map(|prior| (prior, lambda));
        let priors = first
            .into_iter()
            .chain(deep.map(|((head, layer), weight)| (head.apply(pass, pick(layer)), weight)));
        let posterior = Gaussian::new(pick(posterior));
        // Spread over all rows, since only the mean of the losses matters.
        priors.fold(task, |sum, (prior, weight)| {
            sum + posterior.clone().divergence(Gaussian::new(prior)).transpose().row_sums()
                * (weight / is_noisy.len() as f32)
        })
    }
}

impl Pdsnet {
    fn layers(&self) -> [usize; 2] {
        [self.hidden, self.hidden / 2]
    }

    fn gaussian_net(&self, plan: &mut Plan, inputs: usize) -> Mlp {
        Mlp::new(plan, inputs, &[self.hidden / 2], 2 * self.latent)
    }

    fn backbone(&self, plan: &mut Plan, features: usize) -> Arc<Backbone> {
        let prior = (self.probabilistic && self.deep_supervision).then(|| self.gaussian_net(plan, features));
        let inputs = features + prior.as_ref().map_or(0, |_| self.latent);
        Arc::new(Backbone { prior, layers: Mlp::new(plan, inputs, &self.layers(), 1) })
    }

    fn supervision(&self, plan: &mut Plan, backbone: Arc<Backbone>, features: usize) -> Supervision {
        let outputs = if self.probabilistic { 2 * self.latent } else { 1 };
        let supervised = self.layers().into_iter().filter(|_| self.deep_supervision);
        Supervision {
            settings: self.clone(),
            backbone,
            posterior: (self.probabilistic)
                .then(|| [self.gaussian_net(plan, 1), Mlp::new(plan, self.latent, &[64, 128], 1)]),
            prior: (self.probabilistic && !self.deep_supervision).then(|| self.gaussian_net(plan, features)),
            heads: supervised.map(|size| Linear::new(plan, size, outputs)).collect(),
        }
    }

    fn train(&self, earlier: Option<Fitted>, data: &Training, run: &Run) -> Result<Fitted> {
        let fields = Arc::new(Fields::new(data, self.attributes, run));
        let (mut plan, features) = (Plan::default(), fields.count() * self.width);
        let backbone = self.backbone(&mut plan, features);
        let mut trainer = Trainer::new(Network { plan, head: backbone.clone() });
        trainer.objective = Box::new(self.supervision(&mut trainer.plan, backbone, features));
        let mut embedding = Embedding::new(&mut trainer.plan, fields, self.width);
        trainer.fit(&mut embedding, self.common(), earlier, data, run)
    }
}

impl Estimator for Pdsnet {
    fit_by_training!();

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        self.common().check_size(shape, rows, self.width, |_| usize::MAX)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Fitted> {
        let (mut plan, fields) = (Plan::default(), Arc::new(Fields::load(saved, shape)?));
        let head = self.backbone(&mut plan, fields.count() * self.width);
        Fitted::load(saved, VectorTable::load(saved, fields, self.width)?, Network { plan, head })
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    use crate::Loss;
    use crate::testing::{assert_close, mean, random};

    #[test]
    fn the_divergence_is_from_the_posterior_to_the_prior() {
        // KL(N(1, 2²) ‖ N(0, 1)) = 2 - ln 2, and the other way round ln 2 - 1/4. The second
        // dimensions are equal, which halves the mean.
        let wide = Gaussian::new(matrix(vec![1.0, 3.0, 2f32.ln(), -1.0], 4));
        let unit = Gaussian::new(matrix(vec![0.0, 3.0, 0.0, -1.0], 4));
        let both = Matrix::side_by_side([wide.clone().divergence(unit.clone()), unit.divergence(wide)]);
        assert_close(both.values(), &[0.653_426, 0.221_574], 1e-5);
    }

    /// The mean loss on fixed weights and noise, of rows with the given labels. The untrained
    /// network predicts about 0.
    fn loss(settings: Pdsnet, labels: [f32; 2]) -> f32 {
        let mut plan = Plan::default();
        let backbone = settings.backbone(&mut plan, 4);
        let mut supervision = settings.supervision(&mut plan, backbone, 4);
        let mut rng = Run::new(1).rng(0);
        let weights = plan.draw(&mut rng);
        let target = Target { truth: matrix(labels.into(), 1), loss: Loss::L1 };
        let batch = Batch { cells: &[], vectors: Matrix::constant(random(1, 2, 4)) };
        let losses = supervision.losses(
            &mut Pass::learning(&weights, &mut rng),
            &batch,
            &target,
            Rates { layers: 0.0, tables: 0.0 },
        );
        mean(&losses)
    }

    #[test]
    fn only_noisy_rows_get_the_kl_terms_and_the_literal_form_gives_them_nothing_else() {
        let with = |[lambda, lambda2, lambda3]: [f32; 3], literal| Pdsnet {
            delta: 2.0,
            lambda,
            lambda2,
            lambda3,
            literal,
            ..Pdsnet::fast()
        };
        let (clean, mixed, noisy) = ([0.0, 0.5], [0.0, 9.0], [9.0, 9.0]);
        assert_eq!(loss(with([1.0; 3], false), clean), loss(with([0.0; 3], true), clean));
        for weights in [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]] {
            assert!(loss(with(weights, false), mixed) > loss(with([0.0; 3], false), mixed) + 0.01);
        }
        assert_eq!(loss(with([0.0; 3], true), noisy), 0.0);
        assert!(loss(with([0.0; 3], false), noisy) > 10.0);
    }
}
