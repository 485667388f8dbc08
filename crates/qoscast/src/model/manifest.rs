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

/// The columns of the observations. A file lists its metrics, of which this version takes one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "StoredSchema", try_from = "StoredSchema")]
pub(super) struct Schema {
    pub names: ColumnNames,
    pub unit: Option<String>,
    pub max_value: Option<f32>,
}

#[derive(Serialize, Deserialize)]
struct StoredSchema {
    user: String,
    service: String,
    time: Option<String>,
    metrics: Vec<Metric>,
}

#[derive(Serialize, Deserialize)]
struct Metric {
    name: String,
    unit: Option<String>,
    max_value: Option<f32>,
}

impl From<Schema> for StoredSchema {
    fn from(Schema { names, unit, max_value }: Schema) -> Self {
        let ColumnNames { user, service, time, value: name } = names;
        Self { user, service, time, metrics: vec![Metric { name, unit, max_value }] }
    }
}

impl TryFrom<StoredSchema> for Schema {
    type Error = &'static str;

    fn try_from(StoredSchema { user, service, time, metrics }: StoredSchema) -> Result<Self, Self::Error> {
        let [Metric { name, unit, max_value }] =
            metrics.try_into().map_err(|_| "it has several metrics, which take a newer qoscast")?;
        Ok(Self { names: ColumnNames { user, service, time, value: name }, unit, max_value })
    }
}
