//! The default model of qoscast, which knows what is usual for a pair. Gaussian vectors for users,
//! services and their attributes feed a small network that gives the chance of exceeding each value bin.
//!
//! `learn` fits and updates it, and `fitted` turns the histograms into calibrated distributions. Small
//! networks also get a Gaussian `process`, and a `mesh` draws on the `reverse` of a pair.

mod bins;
mod calibration;
mod ensemble;
mod fitted;
mod layout;
mod learn;
mod mesh;
mod network;
mod process;
mod reverse;
mod settings;
mod tables;

pub use fitted::Fitted;
pub use settings::Variational;
