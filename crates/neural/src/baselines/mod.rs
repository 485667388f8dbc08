//! The neural and graph models that the papers compare with.

mod collaborative;
mod cross;
mod fusion;
mod graph;
mod hidden_states;
mod residual;
mod scanned;
mod wide;

use crate::layers::Mlp;
use crate::weights::Plan;
pub use collaborative::{Ldcf, Ncf};
pub use cross::{Dcn, DcnV2};
pub use fusion::Nfmf;
pub use graph::{Graphmf, Qosgnn};
pub use hidden_states::HsaNet;
pub use residual::Ncrl;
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

/// Implements `Settings` and `Estimator` for a head on the field embedding. The settings have `width`,
/// `hidden`, `attributes` and a `network` method. `$fast` is the fast preset's `embedding_rate`, which
/// a deeper head needs higher, and `$fields` makes other fields than the ids and attributes.
macro_rules! field_model {
    ($model:ident, $name:literal, $summary:literal) => {
        field_model!($model, $name, $summary, 5e-3);
    };
    ($model:ident, $name:literal, $summary:literal, $fast:expr) => {
        field_model!($model, $name, $summary, $fast, |own: &$model, data, run| {
            Result::Ok(Fields::new(data, own.attributes, run))
        });
    };
    ($model:ident, $name:literal, $summary:literal, $fast:expr, $fields:expr) => {
        $crate::baselines::baseline!($model, $name, $summary, embedding_rate: $fast, width: 8, hidden: 32);

        const _: () = {
            use qoscast_core::{Estimator, Reader, Result, Run, Shape, Training};
            use $crate::fields::{Embedding, VectorTable};
            use $crate::Fitted;
            use $crate::train::{Trainer, fit_by_training};

            impl $model {
                fn train(&self, earlier: Option<Fitted>, data: &Training, run: &Run) -> Result<Fitted> {
                    let fields = Arc::new($fields(self, data, run)?);
                    let mut trainer = Trainer::new(self.network(&fields));
                    let mut embedding = Embedding::new(&mut trainer.plan, fields, self.width);
                    trainer.fit(&mut embedding, self.common(), earlier, data, run)
                }
            }

            impl Estimator for $model {
                fit_by_training!();

                fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
                    self.common().check_size(shape, rows, self.width, |_| usize::MAX)
                }

                fn load(&self, saved: &Reader, shape: Shape) -> Result<Fitted> {
                    let fields = Arc::new(Fields::load(saved, shape)?);
                    let network = self.network(&fields);
                    Fitted::load(saved, VectorTable::load(saved, fields, self.width)?, network)
                }
            }
        };
    };
}

use {baseline, field_model};
