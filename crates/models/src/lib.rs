//! The prediction models of qoscast that need no autodiff.

mod auto;
mod common;
mod forest;
pub mod ldif;
pub mod means;
mod simd;
#[cfg(test)]
mod testing;
pub mod tltc;
pub mod variational;
