//! QoSMGAA: multi-order attention over the attribute graphs, and a predictor with an adversary.

mod adversary;

use std::sync::Arc;

use qoscast_core::{Error, Estimator, Reader, Result, Run, Settings, Shape, Training};

use crate::autodiff::Matrix;
use crate::fields::{Fields, VectorTable};
use crate::fitted::{Batch, Fitted, Head, Network};
use crate::graph::{Attention, GraphEncoder, GraphSettings, Readout, most_entities};
use crate::layers::Mlp;
use crate::pass::Pass;
use crate::settings::settings;
use crate::train::{Trainer, fit_by_training};

use adversary::Adversary;
pub use adversary::Negatives;

settings! {
    /// The settings of `qosmgaa`.
    Qosmgaa {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.006, attributes: NoAddresses]
        /// Hops of attention. 0 leaves the graphs out.
        order: usize = 2 => 0..=8,
        /// Must divide `width`.
        heads: usize = 2 => 1..=64,
        dropout: f32 = 0.1 => 0.0..=0.9,
        adversary: bool = true,
        /// The adversarial term's share of the loss.
        lambda: f32 = 0.2 => 0.0..=1.0,
        /// Whether the discriminator normalises real and false values as one batch. Apart, as in the
        /// paper, both have the same mean logit, so it can do no better than chance.
        joint_norm: bool = false,
        negatives: Negatives = Negatives::Gumbel,
        /// The temperature of the Gumbel-Softmax.
        tau: f32 = 0.5 => 0.001..=1000.0,
    }
}

impl Settings for Qosmgaa {
    const NAME: &'static str = "qosmgaa";
    const SUMMARY: &'static str = "Multi-order attention over attribute graphs, trained with an adversary";

    fn fast() -> Self {
        Self { epochs: 12, rate: 1e-2, embedding_rate: 1e-2, width: 16, hidden: 32, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        self.check_ranges()?;
        match self.width.is_multiple_of(self.heads) {
            true => Ok(()),
            false => Err(Error::usage(format!(
                "the setting heads ({}) must divide width ({})",
                self.heads, self.width
            ))),
        }
    }
}

impl Head for Mlp {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        self.apply(pass, batch.vectors.clone())
    }
}

impl Qosmgaa {
    fn network(&self) -> Network {
        Network::new(|plan| Mlp::new(plan, 2 * self.width, &[self.hidden; 2], 1).normalised(plan))
    }

    fn train(&self, earlier: Option<Fitted>, data: &Training, run: &Run) -> Result<Fitted> {
        let network = self.network();
        let predictor = network.head.clone();
        let mut trainer = Trainer::new(network);
        if self.adversary {
            trainer.objective = Box::new(Adversary::new(predictor, self, run.rng(1)));
        }
        let graph = GraphSettings {
            attributes: self.attributes,
            width: self.width,
            order: self.order,
            dropout: self.dropout,
            readout: Readout::Sum,
            hop: &|plan| Box::new(Attention::new(plan, self.width, self.heads)),
        };
        let mut encoder = GraphEncoder::new(&mut trainer.plan, &graph, data, run);
        trainer.fit(&mut encoder, self.common(), earlier, data, run)
    }
}

impl Estimator for Qosmgaa {
    fit_by_training!();

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        self.common().check_size(shape, rows, self.width * self.heads.div_ceil(2), most_entities)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Fitted> {
        Fitted::load(
            saved,
            VectorTable::load(saved, Arc::new(Fields::ids(shape)), self.width)?,
            self.network(),
        )
    }
}
