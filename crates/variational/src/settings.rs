use std::ops::Range;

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
    #[serde(with = "qoscast_core::auto")]
    pub steps: Option<usize>,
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
    /// The most pairs that the Gaussian process is fitted on; 0 leaves it out.
    #[serde(default = "default_process_pairs")]
    pub process_pairs: usize,
}

fn default_process_pairs() -> usize {
    1500
}

impl Default for Variational {
    fn default() -> Self {
        Self {
            members: None,
            steps: None,
            passes: 4.0,
            batch: None,
            width: 16,
            hidden: None,
            bins: 48,
            rate: 0.01,
            table_rate: 0.0225,
            process_pairs: default_process_pairs(),
        }
    }
}

impl Settings for Variational {
    const NAME: &'static str = "variational";
    const SUMMARY: &'static str = "The default: calibrated distributions, cold start and updates";

    fn fast() -> Self {
        Self {
            members: Some(2),
            steps: Some(2000),
            passes: 0.5,
            hidden: Some(64),
            bins: 32,
            table_rate: 0.0315,
            process_pairs: 300,
            ..Self::default()
        }
    }

    fn check(&self) -> Result<()> {
        within("members", self.members.unwrap_or(1), 1..=64)?;
        within("steps", self.steps.unwrap_or(1), 1..=100_000_000)?;
        within("passes", self.passes, 0.0..=1000.0)?;
        within("batch", self.batch.unwrap_or(WIDEST), 1..=65_536)?;
        within("bins", self.bins, 8..=512)?;
        within("process_pairs", self.process_pairs, 0..=5000)?;
        within("rate", self.rate, 1e-6..=0.1)?;
        within("table_rate", self.table_rate, 1e-6..=0.5)?;
        for (key, size) in [("width", self.width), ("hidden", self.hidden.unwrap_or(WIDEST))] {
            within(key, size, WIDEST..=1024)?;
            if size % WIDEST != 0 {
                return Err(Error::usage(format!(
                    "the setting {key} must be a multiple of {WIDEST}, not {size}"
                )));
            }
        }
        Ok(())
    }
}

/// Below these rows a fit is quick enough for twice the bins, and above them it gets no more. More
/// weight on the ranked probability score keeps the slow pairs from paying for them, and the KL
/// term grows with it.
const SMALL: Range<f32> = 6000.0..20_000.0;
/// From so many rows up, few large networks do better than many small ones.
const LARGE: usize = 500_000;
/// Below 1, since independent Gaussians pay more for a narrow sum than a joint one would.
const KL_WEIGHT: f32 = 0.75;
const LEAST_CHANCE: f32 = 0.35;
const VERY_LARGE: usize = 8_000_000;
/// Further repeats of a pair tell little of what is usual.
const ROWS_PER_PAIR: usize = 8;
const USUAL_STEPS: usize = 9_500;
/// Until data is large, a member gains little from being shown more rows than these.
const ENOUGH_VISITS: usize = 2_560_000;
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
    pub kl_weight: f32,
    /// The chance that one of the smallest values is shown in a pass.
    pub least_chance: f32,
    /// How many bins may be added where values span orders of magnitude.
    pub bin_splits: usize,
}

impl Variational {
    /// The steps that are set, as a share of the usual ones.
    pub fn share_of_usual_steps(&self) -> f64 {
        self.steps.map_or(1.0, |steps| steps as f64 / USUAL_STEPS as f64)
    }

    /// One member with half the steps, for a rough answer.
    pub fn rough(&self) -> Self {
        Self { members: Some(1), steps: Some(self.steps.unwrap_or(USUAL_STEPS).div_ceil(2)), ..self.clone() }
    }

    pub(crate) fn effort(&self, rows: usize, pairs: usize) -> Effort {
        let rows = rows.min(ROWS_PER_PAIR * pairs);
        let smallness = ((SMALL.end - rows as f32) / (SMALL.end - SMALL.start)).clamp(0.0, 1.0);
        let (members, batch, hidden, score_weight) = match rows {
            ..LARGE => (6, (2.4 * (rows as f64).sqrt()).min(512.0) as usize, 80, 1.2 + 2.8 * smallness),
            _ => (2, 1024, 128, 3.0),
        };
        let batch = self.batch.unwrap_or(batch).max(1).next_multiple_of(WIDEST);
        let steps = self.steps.unwrap_or(if rows < LARGE {
            (ENOUGH_VISITS / batch).clamp(USUAL_STEPS / 2, USUAL_STEPS)
        } else {
            USUAL_STEPS
        });
        let visits = self.passes * rows.min(VERY_LARGE).max(rows / 4) as f64;
        Effort {
            members: self.members.unwrap_or(members),
            steps: steps.min((STEPS_PER_ROW * rows).max(FEWEST_STEPS)).max(visits as usize / batch),
            batch,
            hidden: self.hidden.unwrap_or(hidden),
            score_weight,
            kl_weight: KL_WEIGHT * (1.0 + 0.4 * smallness),
            // Small data has time for every row, and large data has too few passes to skip any.
            least_chance: if rows < LARGE { LEAST_CHANCE + (1.0 - LEAST_CHANCE) * smallness } else { 1.0 },
            bin_splits: (smallness * self.bins as f32) as usize,
        }
    }
}
