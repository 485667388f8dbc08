use std::path::PathBuf;

use qoscast_core::{ColumnNames, Dataset, Entities, LogPosition, Side, Timeline};
use serde::{Deserialize, Deserializer, Serialize};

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
    /// The column or the metric of the values. `a,b` names several, for `read_metrics`.
    pub value_column: Option<String>,
    /// The column or series that says whether a probe succeeded; `none` for no such thing.
    /// `status=a,b` lists a column's successes.
    pub success_column: Option<String>,
    /// A column that is true, or not 0, where a probe failed. `status=a,b` lists its failures.
    pub failure_column: Option<String>,
    /// Columns that are given no meaning.
    #[serde(deserialize_with = "one_or_more")]
    pub ignore_column: Vec<String>,
    /// The rows to read, each as `COLUMN=VALUE` or `COLUMN!=VALUE`.
    #[serde(rename = "where", deserialize_with = "one_or_more")]
    pub conditions: Vec<String>,
    /// The user of every row.
    pub user_id: Option<String>,
    /// The unit of values that state none.
    pub unit: Option<String>,
    pub zero: Option<Zero>,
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
    /// Further HTTP headers for a Prometheus server, each as `Name: value`.
    pub headers: Vec<String>,
    /// Where the range to read begins: a time, or a length of time before its end.
    pub since: Option<String>,
    /// Where the range to read ends.
    pub until: Option<String>,
    /// What a fitted model or a training file established. The data being read lines up with it:
    /// the same kind of time and slice length, values in the same unit, its column names tried
    /// first, and its `max_value` unless one is given.
    #[serde(skip)]
    pub like: Option<Conventions>,
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a text or a list of texts")]
    enum Given {
        One(String),
        More(Vec<String>),
    }
    Ok(match Given::deserialize(deserializer)? {
        Given::One(text) => vec![text],
        Given::More(texts) => texts,
    })
}

impl ReadOptions {
    /// The distinct names in [`Self::value_column`].
    pub fn metrics(&self) -> Vec<&str> {
        let mut names: Vec<&str> = Vec::new();
        for name in self.value_column.iter().flat_map(|list| list.split(',')).map(str::trim) {
            if !name.is_empty() && !names.iter().any(|known| qoscast_core::names::same(known, name)) {
                names.push(name);
            }
        }
        names
    }

    pub(crate) fn ignores(&self, column: &str) -> bool {
        self.ignore_column.iter().any(|name| qoscast_core::names::same(name, column))
    }

    /// The column names that a header is likely to hold beside the usual ones.
    pub(crate) fn expected_names(&self) -> Vec<String> {
        let given = [&self.user_column, &self.service_column].into_iter().flatten();
        let known = self.like.iter().flat_map(|like| [&like.names.user, &like.names.service]);
        given.chain(known).cloned().collect()
    }
}

/// Whether an option that names a column says that there is none.
pub(crate) fn says_none(option: &Option<String>) -> bool {
    option.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("none"))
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

/// What a value of exactly 0 stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Zero {
    Value,
    Missing,
    Failed,
}

/// What later data has to share with earlier data.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    pub names: ColumnNames,
    pub timeline: Option<Timeline>,
    pub unit: Option<String>,
    pub max_value: Option<f32>,
    /// The names of the users' and of the services' attributes.
    pub attributes: [Vec<String>; 2],
    /// The rows of servers' exports that the earlier data has, and that are left out.
    pub positions: Vec<LogPosition>,
}

impl Conventions {
    /// The value of [`Self::attributes`] for these users and services.
    pub fn attribute_names(entities: [&Entities; 2]) -> [Vec<String>; 2] {
        entities.map(|side| side.columns.iter().map(|column| column.name.clone()).collect())
    }

    pub(crate) fn id_column(&self, side: Side) -> &str {
        [&self.names.user, &self.names.service][side as usize]
    }
}

impl From<&Dataset> for Conventions {
    fn from(data: &Dataset) -> Self {
        Self {
            names: data.names.clone(),
            timeline: data.timeline,
            unit: data.unit.clone(),
            max_value: data.max_value,
            attributes: Self::attribute_names([&data.users, &data.services]),
            positions: data.positions.clone(),
        }
    }
}
