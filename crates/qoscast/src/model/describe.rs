//! What a model says about itself.

use qoscast_core::{Better, ColumnNames, Side, model_file};
use serde::Serialize;

use super::{MetricDescription, Model};

#[derive(Clone, Debug, Serialize)]
pub struct Description {
    pub model: String,
    pub settings: serde_json::Value,
    pub seed: u64,
    pub format_version: u32,
    pub written_by: String,
    pub data_fingerprint: String,
    /// Users with a measured value; likewise `services`.
    pub users: usize,
    pub services: usize,
    /// Users that have no measured value; likewise `unmeasured_services`.
    pub unmeasured_users: usize,
    pub unmeasured_services: usize,
    pub user_attributes: Vec<String>,
    pub service_attributes: Vec<String>,
    pub time_slices: u32,
    /// The start of the first slice and of the last.
    pub time_range: Option<[String; 2]>,
    /// The time that a question without one is about.
    pub present: Option<String>,
    /// Rows of the fit and of all updates.
    pub measurements: u64,
    pub updated_measurements: u64,
    /// `columns`, and the three fields after it, are those of the metric that the model answers for.
    pub metrics: Vec<MetricDescription>,
    pub columns: ColumnNames,
    pub unit: Option<String>,
    pub better: Option<Better>,
    pub max_value: Option<f32>,
    pub symmetric: bool,
    pub has_failures: bool,
    pub can_update: bool,
    /// Why the model should be fitted again, once it should.
    pub refit_due: Option<String>,
}

impl Model {
    pub fn describe(&self) -> Description {
        let (manifest, metrics) = (self.manifest.clone(), self.describe_metrics());
        let [users, services] = Side::BOTH.map(|side| self.measured(side));
        let attributes =
            |side| self.entities(side).columns.iter().map(|column| column.name.clone()).collect();
        Description {
            model: manifest.model,
            settings: manifest.settings,
            seed: manifest.seed,
            format_version: model_file::FORMAT_VERSION,
            written_by: manifest.written_by,
            data_fingerprint: manifest.data_fingerprint,
            users,
            services,
            unmeasured_users: self.entities(Side::User).len() - users,
            unmeasured_services: self.entities(Side::Service).len() - services,
            user_attributes: attributes(Side::User),
            service_attributes: attributes(Side::Service),
            time_slices: manifest.timeline.map_or(0, |timeline| timeline.slices),
            time_range: manifest
                .timeline
                .map(|t| [0, t.slices - 1].map(|slice| t.start_of(slice).to_string())),
            present: self.moment(self.present()).map(|moment| moment.to_string()),
            measurements: metrics.iter().map(|metric| metric.measurements).fold(0, u64::saturating_add),
            updated_measurements: self
                .each_metric()
                .map(|model| model.manifest.updated_rows)
                .fold(0, u64::saturating_add),
            metrics,
            better: Better::from_name(&manifest.schema.names.value),
            columns: manifest.schema.names,
            unit: manifest.schema.unit,
            max_value: manifest.schema.max_value,
            symmetric: manifest.symmetric,
            has_failures: self.has_failures(),
            can_update: self.spec.entry.adapts,
            refit_due: self.refit_due(),
        }
    }
}
