//! The figures that a table can show.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::job::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Goal {
    Lowest,
    Highest,
    Nearest(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    /// Among a record's figures.
    pub key: &'static str,
    pub label: &'static str,
    goal: Goal,
}

const fn lowest(key: &'static str, label: &'static str) -> Metric {
    Metric { key, label, goal: Goal::Lowest }
}

impl Metric {
    pub const MAE: Self = lowest("mae", "MAE");
    pub const RMSE: Self = lowest("rmse", "RMSE");
    pub const FIT_SECONDS: Self = lowest("fit_seconds", "fit, s");
    const ALL: [Self; 19] = [
        Self::MAE,
        Self::RMSE,
        lowest("nmae", "NMAE"),
        lowest("mre", "MRE"),
        lowest("npre", "NPRE"),
        lowest("fastest_mre", "MRE, fastest 5%"),
        lowest("rmse_of_mean", "RMSE of the mean"),
        lowest("unseen_mae", "MAE, new pairs"),
        lowest("unseen_rmse", "RMSE, new pairs"),
        Self { key: "coverage", label: "80% coverage", goal: Goal::Nearest(0.8) },
        lowest("interval_width", "80% width"),
        Self { key: "ndcg_at_10", label: "NDCG@10", goal: Goal::Highest },
        lowest("pinball", "pinball loss"),
        lowest("brier", "Brier score"),
        lowest("regret", "regret"),
        Self::FIT_SECONDS,
        lowest("predict_seconds", "predict, s"),
        lowest("pair_microseconds", "one pair, µs"),
        lowest("model_megabytes", "model, MB"),
    ];

    pub fn usual() -> Vec<Self> {
        vec![Self::MAE, Self::RMSE]
    }

    pub fn of(&self, record: &Record) -> Option<f64> {
        record.figures.get(self.key)?.as_f64()
    }

    /// Which figure is best, unless that is the lowest.
    pub fn unusual_goal(&self) -> Option<String> {
        match self.goal {
            Goal::Lowest => None,
            Goal::Highest => Some(format!("the highest {}", self.label)),
            Goal::Nearest(target) => Some(format!("the {} nearest to {target}", self.label)),
        }
    }

    /// Maps values so that smaller is better.
    pub fn cost(&self, value: f64) -> f64 {
        match self.goal {
            Goal::Lowest => value,
            Goal::Highest => -value,
            Goal::Nearest(target) => (value - target).abs(),
        }
    }
}

impl<'de> Deserialize<'de> for Metric {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let name = String::deserialize(input)?;
        Self::ALL.into_iter().find(|metric| metric.key.eq_ignore_ascii_case(&name)).ok_or_else(|| {
            let names = Self::ALL.map(|metric| metric.key).join(", ");
            D::Error::custom(format!("there is no metric {name:?}; choose from {names}"))
        })
    }
}
