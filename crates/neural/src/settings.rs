//! The settings and limits that all neural models have.

use qoscast_core::settings::within;
use qoscast_core::{Error, Result, Shape};

use crate::Loss;

/// Training holds three numbers for each of these: 1.6 GB.
const MOST_EMBEDDING_NUMBERS: usize = 1 << 27;
const MOST_PAIRS: usize = 20_000_000;

#[derive(Clone, Copy)]
pub struct Common {
    pub name: &'static str,
    pub epochs: usize,
    pub refit: usize,
    pub batch: usize,
    pub rate: f32,
    pub embedding_rate: f32,
    pub weight_decay: f32,
    pub patience: usize,
    pub loss: Loss,
}

impl Common {
    pub fn check(&self) -> Result<()> {
        within("epochs", self.epochs, 1..=100_000)?;
        within("refit", self.refit, 0..=100_000)?;
        within("batch", self.batch, 1..=16_384)?;
        within("rate", self.rate, 1e-6..=1.0)?;
        within("weight_decay", self.weight_decay, 0.0..=1.0)?;
        within("patience", self.patience, 1..=100_000)
    }

    /// `width` is the numbers held for each user and service. `most_entities` is the model's own
    /// limit on users and services together, for so many pairs.
    pub fn check_size(
        &self,
        shape: Shape,
        rows: usize,
        width: usize,
        most_entities: fn(usize) -> usize,
    ) -> Result<()> {
        let pairs = rows.min(shape.users.saturating_mul(shape.services));
        let limits = [
            (
                "users and services",
                shape.users + shape.services,
                most_entities(pairs).min(MOST_EMBEDDING_NUMBERS / width),
            ),
            ("measured pairs", pairs, MOST_PAIRS),
        ];
        match limits.into_iter().find(|(_, count, limit)| count > limit) {
            None => Ok(()),
            Some((what, count, limit)) => Err(Error::limit(format!(
                "{} takes at most {limit} {what} here, and the data has up to {count}; use the model variational",
                self.name
            ))),
        }
    }
}

/// Declares a model's settings: the defaults of the common ones, those of its embeddings in
/// brackets if it has any, then its own with their types, defaults and, after `=>`, ranges. They are
/// one flat struct because serde's `flatten` would lose the name of a wrong setting.
macro_rules! settings {
    (
        $(#[$doc:meta])*
        $model:ident {
            epochs: $epochs:expr, rate: $rate:expr $(, $hidden:ident: $hidden_default:expr)?;
            $([$embedding_rate:ident: $embedding_default:expr, attributes: $attributes:ident])?
            $($(#[$field_doc:meta])* $field:ident: $type:ty = $default:expr $(=> $range:expr)?,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        pub struct $model {
            /// Passes over the training rows.
            pub epochs: usize,
            /// Further passes, at lower rates, once the held-out rows have joined the others.
            pub refit: usize,
            /// The most rows in one step.
            pub batch: usize,
            /// AdamW's first learning rate. It falls linearly to 0.
            pub rate: f32,
            $(
                /// The same for the embeddings.
                pub $embedding_rate: f32,
                /// The length of an embedding.
                pub width: usize,
                pub attributes: $crate::Attributes,
            )?
            $(
                /// The size of the first hidden layer.
                pub $hidden: usize,
            )?
            pub weight_decay: f32,
            /// Epochs without a gain on the held-out rows before training stops.
            pub patience: usize,
            pub loss: $crate::Loss,
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $model {
            fn default() -> Self {
                Self {
                    epochs: $epochs,
                    refit: 4,
                    batch: 256,
                    rate: $rate,
                    $($embedding_rate: $embedding_default, width: 32, attributes: $crate::Attributes::$attributes,)?
                    $($hidden: $hidden_default,)?
                    weight_decay: 0.01,
                    patience: 15,
                    loss: $crate::Loss::L1,
                    $($field: $default,)*
                }
            }
        }

        impl $model {
            fn common(&self) -> $crate::settings::Common {
                let Self { epochs, refit, batch, rate, weight_decay, patience, loss, .. } = *self;
                let embedding_rate = 0.0 $(+ self.$embedding_rate)?;
                let name = <Self as qoscast_core::Settings>::NAME;
                $crate::settings::Common { name, epochs, refit, batch, rate, embedding_rate, weight_decay, patience, loss }
            }

            fn check_ranges(&self) -> qoscast_core::Result<()> {
                use qoscast_core::settings::within;
                $(
                    within("embedding_rate", self.$embedding_rate, 0.0..=1.0)?;
                    within("width", self.width, 1..=1024)?;
                )?
                $(within("hidden", self.$hidden, 2..=4096)?;)?
                $($(within(stringify!($field), self.$field, $range)?;)?)*
                self.common().check()
            }
        }
    };
}

pub(crate) use settings;
