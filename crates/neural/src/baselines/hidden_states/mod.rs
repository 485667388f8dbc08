//! The hidden-state-aware network (Wang et al., 2021).

mod topics;

use std::sync::Arc;

use qoscast_core::{Result, Run, Side, Training};

use super::{field_model, tower};
use crate::autodiff::Matrix;
use crate::fields::{Fields, MOST_ADDED};
use crate::fitted::{Batch, Head, Network};
use crate::layers::{Linear, Mlp};
use crate::pass::Pass;
use crate::settings::settings;

/// A state's share, in multiples of an even one, is rounded down to one of so many levels and embedded.
const LEVELS: u32 = 4;
/// The places of the hybrid kernel.
const WINDOWS: usize = 3;

settings! {
    /// The settings of `hsa-net`.
    HsaNet {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.004, attributes: NoAddresses]
        /// The hidden states of each side.
        states: usize = 5 => 2..=MOST_ADDED,
    }
}

field_model!(
    HsaNet,
    "hsa-net",
    "Hidden states from a topic model, fused by convolutions",
    3e-2,
    HsaNet::fields
);

/// A kernel over `length` columns, and the columns at which it starts.
struct Convolution {
    kernel: Linear,
    length: usize,
    starts: Vec<usize>,
}

struct Perception {
    convolutions: Vec<Convolution>,
    top: Mlp,
}

impl HsaNet {
    /// Each side's id and attributes, and then its hidden states.
    fn fields(&self, data: &Training, run: &Run) -> Result<Fields> {
        let mut fields = Fields::new(data, self.attributes, run);
        for (side, mixes) in Side::BOTH.into_iter().zip(topics::mixes(data, self.states, run)?) {
            let levels = mixes.iter().map(|share| ((share * self.states as f32) as u32).min(LEVELS - 1));
            fields.add(side, self.states, LEVELS, &Vec::from_iter(levels));
        }
        Ok(fields)
    }

    fn network(&self, fields: &Arc<Fields>) -> Network {
        let ([user, service], all) = (Side::BOTH.map(|side| fields.of_side(side)), fields.count());
        let known = |fields: usize| fields.saturating_sub(self.states).max(1);
        let hybrid = all * 3 / 4;
        // In fields: what is known of each side, each whole side, a side and a half, and everything.
        let spans = [
            (known(user), vec![0]),
            (known(service), vec![user]),
            (user, vec![0]),
            (service, vec![user]),
            (hybrid, (0..WINDOWS).map(|place| place * (all - hybrid) / (WINDOWS - 1)).collect()),
            (all, vec![0]),
        ];
        let (filters, outputs) =
            (self.hidden.div_ceil(4), spans.iter().map(|span| span.1.len()).sum::<usize>());
        Network::new(|plan| Perception {
            convolutions: Vec::from(spans.map(|(length, starts)| Convolution {
                kernel: Linear::new(plan, length * self.width, filters),
                length: length * self.width,
                starts: starts.into_iter().map(|field| field * self.width).collect(),
            })),
            top: tower(plan, outputs * filters, self.hidden),
        })
    }
}

impl Head for Perception {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let mut features = Vec::new();
        for Convolution { kernel, length, starts } in &self.convolutions {
            features.extend(
                starts.iter().map(|&start| kernel.apply(pass, batch.vectors.columns(start, *length))),
            );
        }
        self.top.apply(pass, Matrix::side_by_side(features).relu())
    }
}
