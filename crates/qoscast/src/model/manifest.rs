//! What a model file says of itself.

use qoscast_core::{ColumnNames, LogPosition, Timeline};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub written_by: String,
    pub model: String,
    pub settings: serde_json::Value,
    pub seed: u64,
    pub data_fingerprint: String,
    pub fitted_rows: u64,
    pub updated_rows: u64,
    /// How many users and services had values at the fit.
    pub fitted_entities: [usize; 2],
    pub schema: Schema,
    /// `None` where the fitted data had no time.
    pub timeline: Option<Timeline>,
    pub symmetric: bool,
    /// Users and services are the same machines, and none measures itself.
    pub mesh: bool,
    /// How much of each server's log the model stands for.
    pub positions: Vec<LogPosition>,
}

/// What the metric's data called its columns, and how its values are to be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Schema {
    pub names: ColumnNames,
    pub unit: Option<String>,
    pub max_value: Option<f32>,
}

/// A file has a manifest for each metric.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifests {
    #[serde(flatten)]
    pub first: Manifest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub further_metrics: Vec<Manifest>,
}
