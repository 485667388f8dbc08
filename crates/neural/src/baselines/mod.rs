//! The neural and graph models that the papers compare with.

mod collaborative;
mod cross;
mod graph;
mod scanned;
mod wide;

use crate::layers::Mlp;
use crate::weights::Plan;
pub use collaborative::{Ldcf, Ncf};
pub use cross::{Dcn, DcnV2};
pub use graph::{Graphmf, Qosgnn};
pub use scanned::DcnLdif;
pub use wide::{Deepfm, Wdl};

/// The deep part of every baseline.
fn tower(plan: &mut Plan, inputs: usize, hidden: usize) -> Mlp {
    Mlp::new(plan, inputs, &[hidden, hidden / 2], 1)
}

/// Implements `Settings`. The `fast` preset is the defaults with the fields given.
macro_rules! baseline {
    ($model:ident, $name:literal, $summary:literal, $($field:ident: $fast:expr),*) => {
        impl qoscast_core::Settings for $model {
            const NAME: &'static str = $name;
            const SUMMARY: &'static str = $summary;

            fn fast() -> Self {
                Self { epochs: 12, rate: 1e-2, $($field: $fast,)* ..Self::default() }
            }

            fn check(&self) -> qoscast_core::Result<()> {
                self.check_ranges()
            }
        }
    };
}

/// Implements `Settings` and `Config` for a head on the field embedding. The settings have `width`,
/// `hidden`, `attributes` and a `network` method.
macro_rules! field_model {
    ($model:ident, $name:literal, $summary:literal) => {
        $crate::baselines::baseline!($model, $name, $summary, embedding_rate: 5e-3, width: 8, hidden: 32);

        const _: () = {
            use qoscast_core::{Config, Reader, Result, Run, Shape, Training};
            use $crate::fields::{Embedding, Table};
            use $crate::Fitted;
            use $crate::train::{Trainer, fit_by_training};

            impl $model {
                fn train(&self, earlier: Option<Fitted>, data: &Training, run: &Run) -> Result<Fitted> {
                    let fields = Arc::new(Fields::new(data, self.attributes, run));
                    let mut trainer = Trainer::new(self.network(&fields));
                    let mut embedding = Embedding::new(&mut trainer.plan, fields, self.width);
                    trainer.fit(&mut embedding, self.common(), earlier, data, run)
                }
            }

            impl Config for $model {
                fit_by_training!();

                fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
                    self.common().check_size(shape, rows, self.width, |_| usize::MAX)
                }

                fn load(&self, saved: &Reader, shape: Shape) -> Result<Fitted> {
                    let fields = Arc::new(Fields::load(saved, shape)?);
                    let network = self.network(&fields);
                    Fitted::load(saved, Table::load(saved, fields, self.width)?, network)
                }
            }
        };
    };
}

use {baseline, field_model};
