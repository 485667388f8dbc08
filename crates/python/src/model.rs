//! Fitting, asking and evaluating models.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use qoscast::io::{clean_id, parse_moment};

use qoscast::registry::{Entry, MODELS};
use qoscast::{ModelSpec, PredictOptions, Predictions, Preset, Result, Run, Side, plan, recommend};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::call::{Call, own_pool};
use crate::errors::{from_json, raise, to_json};
use crate::outside::{PendingException, for_evaluate};
use crate::tables::{Input, to_batch, to_python};

#[derive(Deserialize)]
struct ModelChoice {
    model: Vec<String>,
    preset: Preset,
    settings: Map<String, Value>,
}

fn specs(choice: &str) -> PyResult<Vec<ModelSpec>> {
    let ModelChoice { model, preset, settings } = from_json(choice).map_err(raise)?;
    ModelSpec::several(&model, preset, &Vec::from_iter(settings)).map_err(raise)
}

#[pyclass(frozen, module = "qoscast._native")]
pub struct Model(qoscast::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn fit(py: Python, data: Input, choice: &str, call: &Call) -> PyResult<Self> {
        let spec = specs(choice)?.remove(0);
        call.run(py, move |run| qoscast::Model::fit_metrics(&data.metrics(&[], run)?, &spec, run).map(Self))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, call: &Call) -> PyResult<Self> {
        call.run(py, move |run| qoscast::Model::open(&path, run).map(Self))
    }

    #[staticmethod]
    fn from_bytes(py: Python, saved: &[u8]) -> PyResult<Self> {
        let pool = own_pool(0)?;
        py.detach(|| pool.install(|| qoscast::Model::from_bytes(saved.to_vec()))).map(Self).map_err(raise)
    }

    fn save(&self, py: Python, path: PathBuf, sources: Vec<PathBuf>) -> PyResult<()> {
        py.detach(|| self.0.save_from(&path, &sources)).map_err(raise)
    }

    fn metric(&self, name: &str) -> PyResult<Self> {
        self.0.metric(name).map(Self).map_err(raise)
    }

    /// What the fitted data called its users' and its services' column.
    fn id_columns(&self) -> (&str, &str) {
        (&self.0.names().user, &self.0.names().service)
    }

    /// Whether every id of the users (0) or the services (1) is an integer, written as one is printed.
    fn has_whole_ids(&self, side: usize) -> bool {
        let is_whole = |id: &str| id.parse::<i64>().is_ok_and(|number| number.to_string() == id);
        Side::BOTH.get(side).is_some_and(|&side| self.0.entities(side).ids.names().all(is_whole))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| self.0.to_bytes()))
    }

    fn describe(&self) -> String {
        to_json(&self.0.describe())
    }

    fn with_attributes(&self, py: Python, attributes: Input, call: &Call) -> PyResult<Self> {
        let model = self.0.clone();
        call.run(py, move |run| attributes.add_attributes_to(&model, run).map(Self))
    }

    fn predict(
        &self,
        py: Python,
        pairs: Input,
        options: &str,
        call: &Call,
    ) -> PyResult<(Vec<String>, Py<PyAny>)> {
        let (model, options) = (self.0.clone(), from_json(options).map_err(raise)?);
        let (names, batches) =
            call.run(py, move |run| crate::predict::table(&model, &pairs, &options, run))?;
        Ok((names, to_python(py, batches)?))
    }

    fn predict_one<'py>(
        &self,
        py: Python<'py>,
        user: &str,
        service: &str,
        time: Option<&str>,
        quantiles: Vec<f32>,
        objective: (Vec<String>, Option<String>),
    ) -> PyResult<Bound<'py, PyDict>> {
        let (slo, better) = objective;
        let better = better.map(|word| from_json(&to_json(&word))).transpose().map_err(raise)?;
        let options = PredictOptions { quantiles, slo, better };
        let answer = py.detach(|| {
            let kind = self.0.timeline().map(|timeline| timeline.kind);
            let time = time.map(|text| parse_moment(text, kind)).transpose()?;
            self.0.predict_with(&[self.0.cell(user, service, time)?], &options, &Run::default())
        });
        let (answer, fields) = (answer.map_err(raise)?, PyDict::new(py));
        fields.set_item("prediction", answer.prediction[0])?;
        fields.set_item("mean", answer.mean[0])?;
        for (&level, column) in options.quantiles.iter().zip(&answer.quantiles) {
            fields.set_item(Predictions::quantile_name(level), column[0])?;
        }
        if let Some(chances) = answer.slo_chance {
            fields.set_item("slo_chance", chances[0])?;
        }
        fields.set_item("basis", answer.basis[0].as_str())?;
        if let Some(rates) = answer.failure_rate {
            fields.set_item("failure_rate", rates[0])?;
        }
        if let Some(times) = answer.last_measured {
            fields.set_item("last_measured", times[0].map(|time| time.to_string()))?;
        }
        Ok(fields)
    }

    /// With `users`, the request is made for each of them.
    fn recommend(
        &self,
        py: Python,
        attributes: Input,
        request: &str,
        users: Option<Vec<String>>,
        call: &Call,
    ) -> PyResult<Py<PyAny>> {
        let (mut request, model): (recommend::Request, _) =
            (from_json(request).map_err(raise)?, self.0.clone());
        let users = users.map_or(vec![None], |ids| ids.iter().map(|id| Some(clean_id(id).into())).collect());
        let batch = call.run(py, move |run| {
            let (model, mut all) = (attributes.add_attributes_to(&model, run)?, Vec::new());
            for user in users {
                request.user = user;
                all.extend(model.recommend(&request, run)?);
            }
            model.ranking_table(&request, &all).map(to_batch)
        })?;
        to_python(py, vec![batch])
    }

    /// The placement without its users, and those as a table.
    fn place(
        &self,
        py: Python,
        attributes: Input,
        request: &str,
        call: &Call,
    ) -> PyResult<(String, Py<PyAny>)> {
        let (request, model) = (from_json(request).map_err(raise)?, self.0.clone());
        let (summary, users) = call.run(py, move |run| {
            let mut placement = attributes.replace_attributes_in(&model, run)?.place(&request, run)?;
            let users = to_batch(placement.users_table());
            placement.users.clear();
            Ok((to_json(&placement), users))
        })?;
        Ok((summary, to_python(py, vec![users])?))
    }

    fn route(&self, py: Python, attributes: Input, request: &str, call: &Call) -> PyResult<String> {
        let (request, model) = (from_json(request).map_err(raise)?, self.0.clone());
        call.run(py, move |run| {
            Ok(attributes.replace_attributes_in(&model, run)?.route(&request, run)?.text())
        })
    }

    fn incidents(&self, py: Python, request: &str, call: &Call) -> PyResult<String> {
        let (request, model) = (from_json(request).map_err(raise)?, self.0.clone());
        call.run(py, move |run| Ok(to_json(&model.incidents(&request, run)?)))
    }

    fn plan(&self, py: Python, candidates: Input, request: &str, call: &Call) -> PyResult<Py<PyAny>> {
        let (mut request, model): (plan::Request, _) = (from_json(request).map_err(raise)?, self.0.clone());
        let batch = call.run(py, move |run| {
            let mut model = candidates.add_attributes_to(&model, run)?;

            if let Some(mut reader) = candidates.pairs(&model, run)? {
                request.candidates = Some(model.read_candidates(&mut reader)?);
            }
            Ok(to_batch(model.plan_table(&model.plan(&request, run)?)))
        })?;
        to_python(py, vec![batch])
    }

    fn update(&self, py: Python, data: Input, call: &Call) -> PyResult<Self> {
        let model = self.0.clone();
        call.run(py, move |run| {
            model.check_can_update()?;
            let (updated, report) =
                model.update_metrics(&data.metrics(&model.metric_conventions(), run)?, run)?;
            if let Some(reason) = report.refit_due {
                run.notice(format!("a refit is due: {reason}; fit again on all the data"));
            }
            Ok(Self(updated))
        })
    }
}

#[pyfunction]
pub fn evaluate(
    py: Python,
    data: Input,
    test: Option<Input>,
    choice: &str,
    outside: Vec<(String, Py<PyAny>)>,
    request: &str,
    call: &Call,
) -> PyResult<String> {
    let mut request: qoscast::evaluate::Request = from_json(request).map_err(raise)?;
    let raised = PendingException::default();
    request.models = specs(choice)?;
    request.outside = outside.into_iter().map(|model| for_evaluate(model, &raised)).collect();
    let results = call.run(py, move |run| {
        let data = data.metrics(&[], run)?;
        let known = Vec::from_iter(data.iter().map(Into::into));
        request.test = test.map(|test| test.metrics(&known, run)).transpose()?;
        Ok(to_json(&qoscast::evaluate::evaluate(&data, &request, run)?))
    });
    raised.or(results)
}

#[pyfunction]
pub fn models() -> PyResult<String> {
    Ok(to_json(&MODELS.iter().map(Entry::describe).collect::<Result<Vec<_>>>().map_err(raise)?))
}
