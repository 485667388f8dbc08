//! Suites of experiments, and their reports.
//!
//! A [`Suite`] expands into [`Job`]s. A job and its data are all that a run needs, so it can be
//! executed anywhere. Its [`Record`] is saved under the job's id, and the [`Report`] is made from
//! the saved records alone.

mod block;
mod data;
mod disturb;
mod entry;
mod experiment;
mod folder;
mod holdout;
mod job;
mod keys;
mod loader;
mod metric;
pub mod outside;
mod protocol;
mod provenance;
mod report;
mod runs;
mod setup;
mod study;
mod suite;
mod tally;
mod text;
mod variant;

pub use data::{Measurements, pack, unpack};
pub use disturb::{Noise, NoiseKind};
pub use experiment::{Experiment, Options};
pub use holdout::Holdout;
pub use job::{Job, Record};
pub use protocol::Rules;
pub use report::Report;
pub use setup::{Parts, Setup};
pub use suite::{SHIPPED, Suite};
pub use tally::quantile_levels;
