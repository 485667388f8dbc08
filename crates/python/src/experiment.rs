//! Suites, whose runs Python may hand to other machines or to a model of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use qoscast::{Dataset, Error, Result, Run};
use qoscast_experiment::outside::{Answers, Outside, Question, Settings};
use qoscast_experiment::{self as experiment, Job, Measurements, Options, Record, Setup, Suite};

use crate::call::Call;
use crate::errors::{from_json, raise, to_json};
use crate::outside::{PendingException, ask};
use crate::tables::{Input, to_batch, to_python};

/// A model in Python. A suite needs only its description; a run also needs its function.
#[derive(Default, serde::Deserialize)]
struct Callback {
    name: String,
    revision: String,
    settings: Settings,
    #[serde(skip)]
    function: Option<Py<PyAny>>,
    /// A KeyboardInterrupt or the like, which ends the suite and not only the run.
    #[serde(skip)]
    interruption: PendingException,
}

impl Outside for Callback {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self, _: &Setup) -> String {
        self.revision.clone()
    }

    fn settings(&self) -> Settings {
        self.settings.clone()
    }

    fn answer(
        &self,
        setup: &Setup,
        changes: &serde_json::Value,
        question: Question,
        _: &Run,
    ) -> Result<Answers> {
        let function =
            self.function.as_ref().ok_or_else(|| Error::usage(format!("{} is not here", self.name)))?;
        let answers = ask(function, question, &to_json(changes), &experiment::quantile_levels(), setup.seed);
        answers.map_err(|error| match Python::attach(|py| error.is_instance_of::<PyException>(py)) {
            true => Error::data(error.to_string()),
            false => self.interruption.keep(error),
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
        let model = Callback { function: Some(function), ..Callback::default() };
        let record = py.detach(|| job.execute(&self.0, Some(&model), &Run::default()));
        model.interruption.or(record.map(|record| to_json(&record)).map_err(raise))
    }
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Request {
    /// A path, a shipped suite's name, or the suite's keys.
    suite: serde_json::Value,
    reduced: bool,
    folder: PathBuf,
    data_folders: Vec<PathBuf>,
    outside: Vec<Callback>,
    only: Vec<String>,
    reference: Option<String>,
    keep_predictions: bool,
    command: String,
}

/// The report's path, its figures, the records, and the file of each one's predictions.
type Findings = (PathBuf, Py<PyAny>, String, Vec<Option<PathBuf>>);

#[pyclass(frozen, module = "qoscast._native")]
pub struct Experiment(Arc<experiment::Experiment>);

#[pymethods]
impl Experiment {
    #[new]
    fn new(
        py: Python,
        request: &str,
        tables: BTreeMap<String, (Input, Option<Input>)>,
        call: &Call,
    ) -> PyResult<Self> {
        let Request {
            suite,
            reduced,
            folder,
            data_folders,
            outside,
            only,
            reference,
            keep_predictions,
            command,
        } = from_json(request).map_err(raise)?;
        call.run(py, move |run| {
            let suite = match suite.as_str() {
                Some(path) => Suite::open(path.as_ref(), reduced)?,
                None => Suite::from_value(suite, "the suite", reduced)?,
            };
            let outside = outside.into_iter().map(|model| Arc::new(model) as Arc<dyn Outside>).collect();
            let mut options = Options {
                folder,
                data_folders,
                outside,
                only,
                reference,
                keep_predictions,
                command,
                tables: BTreeMap::new(),
            };
            for (name, (input, test)) in tables {
                let data = input.dataset(run)?;
                let test = test.map(|test| test.metrics(&[(&data).into()], run)).transpose()?;
                let test = test.and_then(|metrics| metrics.into_iter().next());
                options.tables.insert(name, Measurements { data, test });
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
        call.run(py, move |run| experiment.save(record, run))
    }

    fn save_failure(&self, py: Python, job: &str, cause: &str, call: &Call) -> PyResult<()> {
        self.save(py, &to_json(&from_json::<Job>(job).map_err(raise)?.failed(cause)), call)
    }

    fn export_splits(&self, py: Python, call: &Call) -> PyResult<Vec<PathBuf>> {
        let experiment = self.0.clone();
        call.run(py, move |run| experiment.export_splits(run))
    }

    /// Writes the report.
    fn report(&self, py: Python, call: &Call) -> PyResult<Findings> {
        let experiment = self.0.clone();
        let (path, table, records, files) = call.run(py, move |_| {
            let report = experiment.report();
            let file = |record: &Record| {
                Some(experiment.predictions_path(&record.job.id())).filter(|path| path.exists())
            };
            let files = report.records.iter().map(file).collect();
            Ok((experiment.write_report(&report)?, to_batch(report.table()), to_json(&report.records), files))
        })?;
        Ok((path, to_python(py, vec![table])?, records, files))
    }
}
