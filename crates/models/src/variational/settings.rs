use qoscast_core::settings::within;
use qoscast_core::{Error, Result, Settings};
use serde::{Deserialize, Serialize};

use crate::simd::WIDEST;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variational {
    /// Networks whose histograms are averaged. `None` is 6, and fewer for large data.
    pub members: Option<usize>,
    /// Training steps of each member. Tiny data gets fewer, and large data at least `passes`.
    pub steps: usize,
    /// The fewest passes over large data.
    pub passes: f64,
    /// `None` follows the size of the data.
    pub batch: Option<usize>,
    pub width: usize,
    pub hidden: usize,
    pub bins: usize,
    pub rate: f32,
    pub table_rate: f32,
}

impl Default for Variational {
    fn default() -> Self {
        Self {
            members: None,
            steps: 10_000,
            passes: 2.0,
            batch: None,
            width: 16,
            hidden: 64,
            bins: 48,
            rate: 0.01,
            table_rate: 0.03,
        }
    }
}

impl Settings for Variational {
    const NAME: &'static str = "variational";
    const SUMMARY: &'static str = "The default: calibrated distributions, cold start, time and updates";

    fn fast() -> Self {
        Self { members: Some(2), steps: 2000, passes: 0.5, bins: 32, table_rate: 0.05, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        within("members", self.members.unwrap_or(1), 1..=64)?;
        within("steps", self.steps, 1..=100_000_000)?;
        within("passes", self.passes, 0.0..=1000.0)?;
        within("batch", self.batch.unwrap_or(WIDEST), 1..=65_536)?;
        within("bins", self.bins, 8..=512)?;
        within("rate", self.rate, 1e-6..=0.1)?;
        within("table_rate", self.table_rate, 1e-6..=0.5)?;
        for (key, size) in [("width", self.width), ("hidden", self.hidden)] {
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

/// The more rows there are, the less further members and passes add.
const LARGE: usize = 1_000_000;
const VERY_LARGE: usize = 16_000_000;
const STEPS_PER_ROW: usize = 2;
const FEWEST_STEPS: usize = 100;

/// How long to train on data of one size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Effort {
    pub members: usize,
    pub steps: usize,
    pub batch: usize,
}

impl Variational {
    pub(super) fn effort(&self, rows: usize) -> Effort {
        let suited = if rows < LARGE { (2.4 * (rows as f64).sqrt()).min(512.0) as usize } else { 1024 };
        let batch = self.batch.unwrap_or(suited).max(1).next_multiple_of(WIDEST);
        let visits = (self.passes * rows.min(VERY_LARGE) as f64).max(self.passes / 2.0 * rows as f64);
        Effort {
            members: self.members.unwrap_or(match rows {
                ..LARGE => 6,
                LARGE..VERY_LARGE => 4,
                _ => 2,
            }),
            steps: self.steps.min((STEPS_PER_ROW * rows).max(FEWEST_STEPS)).max(visits as usize / batch),
            batch,
        }
    }
}
