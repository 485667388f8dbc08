//! Training and updating.

mod course;
mod examples;
mod fit;
#[cfg(test)]
mod gradient_check;
mod holdout;
mod loss;
mod pose;
mod priors;
mod table;
mod trainer;
mod twins;
mod update;

pub(crate) use update::relearn;
