use std::path::PathBuf;

use qoscast_core::{ColumnNames, Dataset, Timeline};
use serde::{Deserialize, Serialize};

/// What the user says about the data, beyond what the data says itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// A table of the users' attributes.
    pub users: Option<PathBuf>,
    /// A table of the services' attributes.
    pub services: Option<PathBuf>,
    pub user_column: Option<String>,
    pub service_column: Option<String>,
    /// `none` reads the data without its times.
    pub time_column: Option<String>,
    pub value_column: Option<String>,
    /// The column or series that says whether a probe succeeded; `none` for no such thing.
    pub success_column: Option<String>,
    /// Values from here up are time-outs.
    pub max_value: Option<f32>,
    /// a→b also measures b→a.
    pub symmetric: bool,
    /// The length of a time slice, such as `15m`.
    pub interval: Option<String>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<DecimalMark>,
    pub layout: Option<Layout>,
    /// The series to read from a Prometheus server, such as `probe_duration_seconds{job="edge"}`.
    pub query: Option<String>,
    /// Where the range read from Prometheus begins: a time, or a length of time before its end.
    pub since: Option<String>,
    /// Where the range read from Prometheus ends.
    pub until: Option<String>,
    /// What a fitted model or a training file established. The data being read lines up with it:
    /// the same kind of time and slice length, values in the same unit, its column names tried
    /// first, and its `max_value` unless one is given.
    #[serde(skip)]
    pub like: Option<Conventions>,
}

/// How to read a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// How to read a number such as 1,234.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// One measurement a row.
    Long,
    /// One user a row and one service a column.
    Matrix,
}

/// What later data has to share with earlier data.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    pub names: ColumnNames,
    pub timeline: Option<Timeline>,
    pub unit: Option<String>,
    pub max_value: Option<f32>,
}

impl From<&Dataset> for Conventions {
    fn from(data: &Dataset) -> Self {
        Self {
            names: data.names.clone(),
            timeline: data.timeline,
            unit: data.unit.clone(),
            max_value: data.max_value,
        }
    }
}
