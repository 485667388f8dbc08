//! The qoscast models that are trained by automatic differentiation.
//!
//! Each is an encoder, which gives every user and service a vector, under a head, which turns the
//! two vectors of a pair into a value. They share one training loop and one [`Fitted`] form, in
//! which the encoder has become a look-up.

mod array;
mod autodiff;
mod baselines;
mod fields;
mod fitted;
mod graph;
mod layers;
mod optimizer;
mod pass;
mod pdsnet;
mod qosmgaa;
mod settings;
mod target;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod train;
mod weights;

pub use baselines::{Dcn, DcnLdif, DcnV2, Deepfm, Graphmf, HsaNet, Ldcf, Ncf, Ncrl, Nfmf, Qosgnn, Wdl};
pub use fields::Attributes;
pub use fitted::Fitted;
pub use pdsnet::Pdsnet;
pub use qosmgaa::{Negatives, Qosmgaa};
pub use target::Loss;
