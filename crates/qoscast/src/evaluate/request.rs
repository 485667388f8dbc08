//! What is asked of an evaluation.

use qoscast_core::split::Denominator;
use qoscast_core::{Better, Dataset, Error, Parameter, Result, message};
use serde::Deserialize;

use super::outside::OutsideModel;
use crate::{ModelSpec, request};

pub const MOST_ROUNDS: u32 = 1000;

/// Takes at most one of `test`, `density`, `folds`, `last_slices` and `replay`. With none, data with time
/// is replayed, and of other data a random fifth is held out.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct Request {
    /// A simple baseline is added unless one is among them.
    #[serde(skip)]
    #[cfg_attr(feature = "clap", arg(skip))]
    pub models: Vec<ModelSpec>,
    /// Their results follow those of `models`.
    #[serde(skip)]
    #[cfg_attr(feature = "clap", arg(skip))]
    pub outside: Vec<OutsideModel>,
    /// A data set for each of the metrics that are to be scored.
    #[serde(skip)]
    #[cfg_attr(feature = "clap", arg(skip))]
    pub test: Option<Vec<Dataset>>,
    /// Train on each of these shares of the cells, and test on the rest.
    #[serde(deserialize_with = "request::null_as_default")]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARES", value_delimiter = ',', group = "split"))]
    pub density: Vec<f64>,
    /// Whether a density is a share of all cells or of those with a value.
    #[cfg_attr(feature = "clap", arg(long, default_value = "all", requires = "density"))]
    #[cfg_attr(feature = "clap", arg(value_parser = request::one_of([("all", Denominator::All), ("observed", Denominator::Observed)])))]
    pub density_of: Denominator,
    /// Cross-validate with this many folds.
    #[cfg_attr(feature = "clap", arg(long, value_name = "K", group = "split"))]
    pub folds: Option<u32>,
    /// Test on the last N time slices.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", group = "split"))]
    pub last_slices: Option<u32>,
    /// Fit on the first half of the time, then predict and learn the rest batch by batch.
    #[cfg_attr(feature = "clap", arg(long, group = "split"))]
    pub replay: bool,
    /// Repeat with further seeds, and give the mean and the deviation. The default is one round.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub rounds: Option<u32>,
    /// Which values are better, for the ranking scores.
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::better(), ignore_case = true))]
    pub better: Option<Better>,
}

impl Request {
    pub(super) fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(1)
    }

    pub(super) fn check(&self) -> Result<()> {
        use Parameter::{Density, Folds, LastSlices, Replay, Test};
        let splits = [
            self.test.is_some(),
            !self.density.is_empty(),
            self.folds.is_some(),
            self.last_slices.is_some(),
            self.replay,
        ];
        if splits.into_iter().filter(|&is_given| is_given).count() > 1 {
            Err(Error::usage(message![
                "give only one of ",
                Test,
                ", ",
                Density,
                ", ",
                Folds,
                ", ",
                LastSlices,
                " and ",
                Replay
            ]))
        } else if !(1..=MOST_ROUNDS).contains(&self.rounds()) || self.folds > Some(MOST_ROUNDS) {
            Err(Error::usage(format!("rounds and folds are from 1 to {MOST_ROUNDS}")))
        } else {
            Ok(())
        }
    }
}
