//! The papers' models and the baselines that need no autodiff.

pub mod amf;
pub mod clus;
mod common;
pub mod factorisation;
mod forest;
mod groups;
pub mod ldif;
mod lists;
pub mod means;
pub mod neighbourhood;
#[cfg(test)]
mod testing;
pub mod tltc;
pub mod vivaldi;
