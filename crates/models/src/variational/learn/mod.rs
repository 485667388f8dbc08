//! Training and updating.

mod adam;
mod examples;
mod fit;
#[cfg(test)]
mod gradient_check;
mod holdout;
mod loss;
mod table;
mod trainer;
mod update;

pub(super) use update::relearn;
