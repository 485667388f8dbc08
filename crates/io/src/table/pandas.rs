//! What pandas records of a data frame beside its columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, Schema};
use serde::Deserialize;

/// What pyarrow calls the first level of an index that has no name.
pub(crate) const UNNAMED_INDEX: &str = "__index_level_0__";

#[derive(Deserialize)]
#[serde(untagged)]
enum Index {
    Column(String),
    /// Evenly spaced numbers, which are not stored.
    Range {
        name: Option<String>,
        start: i64,
        stop: i64,
        step: i64,
    },
}

#[derive(Deserialize)]
struct Column {
    field_name: Option<String>,
    pandas_type: Option<String>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    index_columns: Vec<Index>,
    columns: Vec<Column>,
}

pub(super) struct Frame {
    /// The names of the columns that make up the index.
    pub index: Vec<String>,
    /// The name, the start and the step of an index that has to be added as the last column.
    pub range: Option<(String, i64, i64)>,
    /// Lengths of time that fastparquet stored as times of day.
    durations: Vec<String>,
}

impl Frame {
    pub fn of(schema: &Schema, rows: u64) -> Self {
        let metadata = schema.metadata().get("pandas").and_then(|text| serde_json::from_str(text).ok());
        let Metadata { index_columns, columns } = metadata.unwrap_or_default();
        let (mut index, mut range) = (Vec::new(), None);
        for level in index_columns {
            match level {
                Index::Column(name) => index.push(name),
                Index::Range { name: None, start: 0, step: 1, .. } => {}
                Index::Range { name, start, stop, step } => {
                    let name = name.unwrap_or_else(|| UNNAMED_INDEX.to_owned());
                    // One part of a partitioned frame has the metadata of the whole.
                    let length = (i128::from(stop) - i128::from(start) + i128::from(step - step.signum()))
                        .checked_div(step.into());
                    if length == Some(rows.into()) && schema.column_with_name(&name).is_none() {
                        index.push(name.clone());
                        range = Some((name, start, step));
                    }
                }
            }
        }
        let is_duration =
            |column: &Column| column.pandas_type.as_ref().is_some_and(|kind| kind.starts_with("timedelta"));
        let durations =
            columns.into_iter().filter(is_duration).filter_map(|column| column.field_name).collect();
        Self { index, range, durations }
    }

    /// The batch as the frame had it. `before` counts the rows of earlier batches.
    pub fn restore(&self, batch: RecordBatch, before: u64) -> Result<RecordBatch, ArrowError> {
        if self.range.is_none() && self.durations.is_empty() {
            return Ok(batch);
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let column = match column.data_type() {
                DataType::Time64(unit) if self.durations.contains(field.name()) => {
                    cast(&cast(column, &DataType::Int64)?, &DataType::Duration(*unit))?
                }
                _ => column.clone(),
            };
            fields.push((**field).clone().with_data_type(column.data_type().clone()));
            columns.push(column);
        }
        if let Some((name, start, step)) = &self.range {
            let rows = (before as i64..).take(batch.num_rows());
            let labels = rows.map(|row| start.wrapping_add(row.wrapping_mul(*step)));
            fields.push(Field::new(name, DataType::Int64, false));
            columns.push(Arc::new(Int64Array::from_iter_values(labels)));
        }
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
    }
}
