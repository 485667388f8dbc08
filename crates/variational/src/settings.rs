use qoscast_core::settings::within;
use qoscast_core::{Error, Result, Settings};
use serde::{Deserialize, Serialize};

use qoscast_numeric::WIDEST;

/// A setting that is `None` follows the size of the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variational {
    /// Networks whose histograms are averaged.
    #[serde(with = "qoscast_core::auto")]
    pub members: Option<usize>,
    /// Training steps of each member. Tiny data gets fewer, and large data at least `passes`.
    pub steps: usize,
    /// The fewest passes over large data; very large data gets a quarter of them.
    pub passes: f64,
    #[serde(with = "qoscast_core::auto")]
    pub batch: Option<usize>,
    pub width: usize,
    #[serde(with = "qoscast_core::auto")]
    pub hidden: Option<usize>,
    pub bins: usize,
    pub rate: f32,
    pub table_rate: f32,
}

impl Default for Variational {
    fn default() -> Self {
        Self {
            members: None,
            steps: 9_500,
            passes: 4.0,
            batch: None,
            width: 16,
            hidden: None,
            bins: 48,
            rate: 0.01,
            table_rate: 0.02,
        }
    }
}

impl Settings for Variational {
    const NAME: &'static str = "variational";
    const SUMMARY: &'static str = "The default: calibrated distributions, cold start, time and updates";

    fn fast() -> Self {
        Self {
            members: Some(2),
            steps: 2000,
            passes: 0.5,
            hidden: Some(64),
            bins: 32,
            table_rate: 0.05,
            ..Self::default()
        }
    }

    fn check(&self) -> Result<()> {
        within("members", self.members.unwrap_or(1), 1..=64)?;
        within("steps", self.steps, 1..=100_000_000)?;
        within("passes", self.passes, 0.0..=1000.0)?;
        within("batch", self.batch.unwrap_or(WIDEST), 1..=65_536)?;
        within("bins", self.bins, 8..=512)?;
        within("rate", self.rate, 1e-6..=0.1)?;
        within("table_rate", self.table_rate, 1e-6..=0.5)?;
        for (key, size) in [("width", self.width), ("hidden", self.hidden.unwrap_or(WIDEST))] {
            within(key, size, WIDEST..=1024)?;
            if size % WIDEST != 0 {
                return Err(Error::Usage(format!(
                    "the setting {key} must be a multiple of {WIDEST}, not {size}"
                )));
            }
        }
        Ok(())
    }
}

/// From so many rows up, few large networks do better than many small ones.
const LARGE: usize = 500_000;
const VERY_LARGE: usize = 8_000_000;
/// Further repeats of a pair tell little of what is usual.
const ROWS_PER_PAIR: usize = 8;
const STEPS_PER_ROW: usize = 2;
const FEWEST_STEPS: usize = 100;

/// How much to train on data of one size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    pub members: usize,
    pub steps: usize,
    pub batch: usize,
    pub hidden: usize,
    /// The weight of the ranked probability score beside the cross-entropy.
    pub score_weight: f32,
}

impl Variational {
    pub(crate) fn effort(&self, rows: usize, pairs: usize) -> Effort {
        let rows = rows.min(ROWS_PER_PAIR * pairs);
        let (members, batch, hidden, score_weight) = match rows {
            ..LARGE => (6, (2.4 * (rows as f64).sqrt()).min(512.0) as usize, 80, 1.5),
            _ => (2, 1024, 128, 3.0),
        };
        let batch = self.batch.unwrap_or(batch).max(1).next_multiple_of(WIDEST);
        let visits = self.passes * rows.min(VERY_LARGE).max(rows / 4) as f64;
        Effort {
            members: self.members.unwrap_or(members),
            steps: self.steps.min((STEPS_PER_ROW * rows).max(FEWEST_STEPS)).max(visits as usize / batch),
            batch,
            hidden: self.hidden.unwrap_or(hidden),
            score_weight,
        }
    }
}
