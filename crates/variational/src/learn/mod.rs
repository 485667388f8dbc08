//! Training and updating.

mod aliases;
mod batch;
mod cursor;
mod embedding;
mod examples;
mod fit;
#[cfg(test)]
mod gradient_check;
mod holdout;
mod loss;
mod priors;
mod shard;
mod trainer;
mod training;
mod update;

pub(crate) use update::relearn;
