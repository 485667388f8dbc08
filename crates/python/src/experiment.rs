//! Suites, whose runs Python may hand to other machines or to a model of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3_arrow::PyArray;
use qoscast::{Cell, Dataset, Error, Result, Run, Side};
use qoscast_experiment::outside::{Answers, Outside, attributes_table, pairs_table, training_table};
use qoscast_experiment::{self as experiment, Job, Options, Record, Setup, Suite};

use crate::call::Call;
use crate::errors::{from_json, raise, to_json};
use crate::tables::{Input, to_batch, to_python};

/// A model in Python. A suite needs only its name and revision; a run also needs its function.
struct Callback {
    name: String,
    revision: String,
    function: Option<Py<PyAny>>,
    /// A KeyboardInterrupt or the like, which ends the suite and not only the run.
    interruption: Mutex<Option<PyErr>>,
}

impl Outside for Callback {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self, _: &Setup) -> String {
        self.revision.clone()
    }

    fn answer(&self, setup: &Setup, train: &Dataset, cells: &[Cell], _: &Run) -> Result<Answers> {
        let function =
            self.function.as_ref().ok_or_else(|| Error::Usage(format!("{} is not here", self.name)))?;
        let [users, services] = Side::BOTH.map(|side| attributes_table(train, side));
        let tables =
            [training_table(train), pairs_table(train, cells.iter().copied()), users, services].map(to_batch);
        Python::attach(|py| {
            let ask = || -> PyResult<(PyArray, f64, f64)> {
                let [train, pairs, users, services] = tables.map(|batch| to_python(py, vec![batch]));
                function.call1(py, (train?, pairs?, users?, services?, setup.seed))?.extract(py)
            };
            match ask() {
                Ok((values, fit, predict)) => Ok(Answers {
                    predictions: values.array().as_primitive::<Float32Type>().values().to_vec(),
                    fit_seconds: Some(fit),
                    predict_seconds: Some(predict),
                }),
                Err(error) if error.is_instance_of::<PyException>(py) => Err(Error::Data(error.to_string())),
                Err(error) => {
                    *self.interruption.lock().expect("nothing panics with the lock") = Some(error);
                    Err(Error::Cancelled)
                }
            }
        })
    }
}

/// The data of some runs.
#[pyclass(frozen, module = "qoscast._native")]
pub struct Data(Arc<Dataset>);

#[pymethods]
impl Data {
    #[new]
    fn unpack(py: Python, packed: &[u8]) -> PyResult<Self> {
        py.detach(|| experiment::unpack(packed.to_vec())).map(|data| Self(Arc::new(data))).map_err(raise)
    }

    fn pack<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| experiment::pack(&self.0)))
    }

    /// The record of a built-in model's run.
    fn execute(&self, py: Python, job: &str, call: &Call) -> PyResult<String> {
        let (job, data): (Job, _) = (from_json(job).map_err(raise)?, self.0.clone());
        call.run(py, move |run| Ok(to_json(&job.execute(&data, None, run)?)))
    }

    /// The record of a Python model's run. It stays on the calling thread, where Ctrl-C reaches it.
    fn execute_outside(&self, py: Python, job: &str, function: Py<PyAny>) -> PyResult<String> {
        let job: Job = from_json(job).map_err(raise)?;
        let (name, revision, interruption) = (job.model.clone(), String::new(), Mutex::default());
        let model = Callback { name, revision, function: Some(function), interruption };
        let record = py.detach(|| job.execute(&self.0, Some(&model), &Run::default()));
        match model.interruption.into_inner() {
            Ok(Some(interruption)) => Err(interruption),
            _ => record.map(|record| to_json(&record)).map_err(raise),
        }
    }
}

#[derive(serde::Deserialize)]
struct Request {
    /// A path, a shipped suite's name, or the suite's keys.
    suite: serde_json::Value,
    reduced: bool,
    folder: PathBuf,
    data_folders: Vec<PathBuf>,
    /// The revision of each Python model.
    outside: BTreeMap<String, String>,
}

#[pyclass(frozen, module = "qoscast._native")]
pub struct Experiment(Arc<experiment::Experiment>);

#[pymethods]
impl Experiment {
    #[new]
    fn new(py: Python, request: &str, tables: BTreeMap<String, Input>, call: &Call) -> PyResult<Self> {
        let Request { suite, reduced, folder, data_folders, outside } = from_json(request).map_err(raise)?;
        call.run(py, move |run| {
            let suite = match suite.as_str() {
                Some(path) => Suite::open(path.as_ref(), reduced)?,
                None => Suite::from_value(suite, "the suite", reduced)?,
            };
            let mut options = Options { folder, data_folders, ..Options::default() };
            for (name, input) in tables {
                options.tables.insert(name, Arc::new(input.dataset(run)?));
            }
            for (name, revision) in outside {
                options.outside.push(Arc::new(Callback {
                    name,
                    revision,
                    function: None,
                    interruption: Mutex::default(),
                }));
            }
            let experiment = experiment::Experiment::new(suite, options, run)?;
            experiment.prepare_folder()?;
            Ok(Self(Arc::new(experiment)))
        })
    }

    /// For each run that remains: the job, a key of its data, and the name of its Python model.
    fn pending(&self) -> Vec<(String, String, Option<String>)> {
        let describe = |job: &Job| {
            let data = format!("{} {}", job.setup.data, job.setup.fingerprint);
            (to_json(job), data, job.outside.as_ref().map(|_| job.model.clone()))
        };
        self.0.pending().into_iter().map(describe).collect()
    }

    fn data(&self, job: &str) -> PyResult<Data> {
        Ok(Data(self.0.data(&from_json(job).map_err(raise)?).clone()))
    }

    fn run(&self, py: Python, jobs: Vec<String>, at_once: Option<usize>, call: &Call) -> PyResult<()> {
        let jobs = jobs.iter().map(|job| from_json(job)).collect::<Result<Vec<Job>>>().map_err(raise)?;
        let experiment = self.0.clone();
        call.run(py, move |run| experiment.run(&Vec::from_iter(&jobs), at_once, run))
    }

    fn save(&self, py: Python, record: &str, call: &Call) -> PyResult<()> {
        let (record, experiment): (Record, _) = (from_json(record).map_err(raise)?, self.0.clone());
        call.run(py, move |run| experiment.save(&record, run))
    }

    fn save_failure(&self, py: Python, job: &str, cause: &str, call: &Call) -> PyResult<()> {
        self.save(py, &to_json(&from_json::<Job>(job).map_err(raise)?.failed(cause)), call)
    }

    /// Writes the report, and gives its path, its figures and the records.
    fn report(&self, py: Python, call: &Call) -> PyResult<(PathBuf, Py<PyAny>, String)> {
        let experiment = self.0.clone();
        let (path, table, records) = call.run(py, move |_| {
            let report = experiment.report();
            Ok((experiment.write_report(&report)?, to_batch(report.table()), to_json(&report.records)))
        })?;
        Ok((path, to_python(py, vec![table])?, records))
    }
}
