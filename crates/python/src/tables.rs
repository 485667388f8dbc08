//! Tables on their way in and out, as Arrow.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Int64Array, LargeStringArray, RecordBatch};
use pyo3::prelude::*;
use pyo3_arrow::PyTable;
use qoscast::core::{Parameter, message};
use qoscast::io::{self, ArrowTable, Conventions, PairReader, ReadOptions};
use qoscast::table::{ResultTable, Values};
use qoscast::{Dataset, Entities, Error, Model, Result, Run, Side};

use crate::errors::{from_json, raise};

#[derive(FromPyObject)]
enum Given {
    Files(Vec<PathBuf>),
    Table(PyTable),
}

#[derive(Clone)]
enum Source {
    Files(Vec<PathBuf>),
    Table(ArrowTable),
}

impl Given {
    fn named(self, name: &str) -> Source {
        match self {
            Self::Files(paths) => Source::Files(paths),
            Self::Table(table) => {
                let (batches, schema) = table.into_inner();
                Source::Table(ArrowTable { name: name.into(), schema, batches })
            }
        }
    }
}

/// A table or files, with the attributes and options that describe it.
#[pyclass(frozen, from_py_object, module = "qoscast._native")]
#[derive(Clone)]
pub struct Input {
    rows: Option<Source>,
    /// Indexed by [`Side`].
    attributes: [Option<Source>; 2],
    options: ReadOptions,
}

#[pymethods]
impl Input {
    #[new]
    fn new(
        rows: Option<Given>,
        users: Option<Given>,
        services: Option<Given>,
        options: &str,
    ) -> PyResult<Self> {
        Ok(Self {
            rows: rows.map(|rows| rows.named("the table")),
            attributes: [
                users.map(|users| users.named("the table of users")),
                services.map(|services| services.named("the table of services")),
            ],
            options: from_json(options).map_err(raise)?,
        })
    }
}

fn one(paths: &[PathBuf]) -> Result<&PathBuf> {
    match paths {
        [path] => Ok(path),
        _ => Err(Error::usage(format!("give one file here, not {}", paths.len()))),
    }
}

impl Input {
    fn attributes(&self, side: Side, run: &Run) -> Result<Entities> {
        match &self.attributes[side as usize] {
            None => Ok(Entities::default()),
            Some(Source::Files(paths)) => io::read_attributes(one(paths)?, side, run),
            Some(Source::Table(table)) => io::read_attributes_from_arrow(table.clone(), side, run),
        }
    }

    /// `model`, which also knows these users and services.
    pub fn add_attributes_to(&self, model: &Model, run: &Run) -> Result<Model> {
        Ok(model.with_attributes(&self.attributes(Side::User, run)?, &self.attributes(Side::Service, run)?))
    }

    /// Likewise, with these values in place of the model's.
    pub fn replace_attributes_in(&self, model: &Model, run: &Run) -> Result<Model> {
        let (users, services) = (self.attributes(Side::User, run)?, self.attributes(Side::Service, run)?);
        Ok(model.with_newer_attributes(&users, &services))
    }

    pub fn dataset(&self, run: &Run) -> Result<Dataset> {
        let [only] = self.metrics(&[], run)?.try_into().map_err(|_| {
            Error::usage("this takes one metric at a time")
                .advise(message!["name one with ", Parameter::ValueColumn])
        })?;
        Ok(only)
    }

    /// `known` are the metrics of a model, or of the training data.
    pub fn metrics(&self, known: &[Conventions], run: &Run) -> Result<Vec<Dataset>> {
        let (mut files, mut tables) = ([None, None], [None, None]);
        for (side, source) in self.attributes.iter().enumerate() {
            match source {
                Some(Source::Files(paths)) => files[side] = Some(one(paths)?.clone()),
                Some(Source::Table(table)) => tables[side] = Some(table.clone()),
                None => {}
            }
        }
        let [users, services] = files;
        let options = ReadOptions { users, services, ..self.options.clone() };
        let (metrics, reports): (_, Vec<_>) = match &self.rows {
            None => return Err(Error::usage("give a table or a file of measurements")),
            Some(Source::Table(table)) => {
                io::read_metrics_from_arrow(table.clone(), tables, &options, known, run)?.into_iter().unzip()
            }
            Some(Source::Files(paths)) => {
                let paths: Vec<String> = paths.iter().map(|path| path.to_string_lossy().into()).collect();
                let (mut metrics, reports) = qoscast::read_data(&paths, &options, known, run)?;
                for side in Side::BOTH.into_iter().filter(|&side| tables[side as usize].is_some()) {
                    let listed = self.attributes(side, run)?;
                    for data in &mut metrics {
                        Arc::make_mut(if side == Side::User { &mut data.users } else { &mut data.services })
                            .merge(&listed);
                    }
                }
                (metrics, reports)
            }
        };
        for report in reports.iter().filter(|report| report.skipped > 0 || report.pile_up.is_some()) {
            run.notice(report.one_line());
        }
        Ok(metrics)
    }

    pub fn pairs(&self, model: &Model, run: &Run) -> Result<Option<PairReader>> {
        let options = ReadOptions { like: Some(model.conventions()), ..self.options.clone() };
        let open = |rows: &Source| match rows {
            Source::Files(paths) => PairReader::open(&one(paths)?.to_string_lossy(), &options, run),
            Source::Table(table) => PairReader::from_arrow(table.clone(), &options, run),
        };
        self.rows.as_ref().map(open).transpose()
    }

    /// The table in memory, if that is what was given.
    pub fn table(&self) -> Option<&ArrowTable> {
        match &self.rows {
            Some(Source::Table(table)) => Some(table),
            _ => None,
        }
    }
}

pub fn array(values: Values) -> ArrayRef {
    match values {
        Values::Text(texts) => Arc::new(
            texts.iter().map(|text| (!text.is_empty()).then_some(text)).collect::<LargeStringArray>(),
        ),
        Values::Number(numbers) if numbers.iter().any(|number| number.is_nan()) => {
            Arc::new(numbers.into_iter().map(|x| (!x.is_nan()).then_some(x)).collect::<Float32Array>())
        }
        Values::Number(numbers) => Arc::new(Float32Array::from(numbers)),
        Values::Whole(numbers) => Arc::new(Int64Array::from(numbers)),
    }
}

pub fn batch(columns: impl IntoIterator<Item = (String, ArrayRef)>) -> RecordBatch {
    let columns = columns.into_iter().map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(columns).expect("a result's columns have one length")
}

pub fn to_batch(table: ResultTable) -> RecordBatch {
    batch(table.columns.into_iter().map(|(name, values)| (name, array(values))))
}

/// One or more batches as a `pyarrow.Table`.
pub fn to_python(py: Python, batches: Vec<RecordBatch>) -> PyResult<Py<PyAny>> {
    let schema = batches[0].schema();
    Ok(PyTable::try_new(batches, schema)?.into_pyarrow(py)?.unbind())
}
