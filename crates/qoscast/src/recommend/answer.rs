//! What a ranking consists of.

use serde::Serialize;

use crate::Basis;

/// One service in one ranking.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Recommendation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// From 1.
    pub rank: usize,
    pub service: String,
    pub prediction: f32,
    #[serde(rename = "q0.1")]
    pub low: f32,
    #[serde(rename = "q0.9")]
    pub high: f32,
    /// What the ranking went by, with failures counted: the quantile, or the chance of meeting the
    /// SLO. `None` where the quantile falls among the failures.
    pub score: Option<f32>,
    /// For several SLOs, each SLO on its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slos: Vec<SloChance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_rate: Option<f32>,
    /// For a group, the basis that at least half of its users reach.
    pub basis: Basis,
    /// The incidents that moved the service, and whether it has gone silent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Present once the model has times, and then null for a pair that was never measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_measured: Option<Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SloChance {
    pub metric: String,
    /// That metric's median.
    pub prediction: f32,
    pub chance: f32,
}
