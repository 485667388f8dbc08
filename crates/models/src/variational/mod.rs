//! The default model: Gaussian vectors for users, services and their attributes feed a small
//! network that gives the chance of exceeding each value bin.
//!
//! `learn` fits and updates it, and `answer` turns the histograms into calibrated distributions.

mod answer;
mod bins;
mod ensemble;
mod layout;
mod learn;
mod network;
mod recent;
mod settings;

pub use answer::Fitted;
pub use settings::Variational;
