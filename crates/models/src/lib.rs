//! The prediction models of qoscast that need no autodiff.

pub mod amf;
mod auto;
pub mod clus;
mod common;
pub mod factorisation;
mod forest;
mod groups;
pub mod ldif;
mod lists;
pub mod means;
pub mod neighbourhood;
mod simd;
#[cfg(test)]
mod testing;
pub mod tltc;
pub mod variational;
pub mod vivaldi;
