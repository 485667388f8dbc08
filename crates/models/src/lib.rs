//! The prediction models of qoscast that need no autodiff.

pub mod means;
