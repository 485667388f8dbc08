//! A model in Python, asked from Rust.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use pyo3::prelude::*;
use pyo3_arrow::PyArray;
use qoscast::evaluate::{Answers, OutsideModel, Question};
use qoscast::{Error, Predictions, Result, Side};

use crate::tables::{to_batch, to_python};

/// Holds what a model raised while the library, which knows no such errors, winds down.
#[derive(Clone, Default)]
pub struct PendingException(Arc<Mutex<Option<PyErr>>>);

impl PendingException {
    pub fn keep(&self, error: PyErr) -> Error {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        Error::Cancelled
    }

    /// What was raised, or else `result`.
    pub fn or<T>(&self, result: PyResult<T>) -> PyResult<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(result, Err)
    }
}

/// Calls a `Trial`. `settings` is JSON.
pub fn ask(
    trial: &Py<PyAny>,
    question: Question,
    settings: &str,
    levels: &[f32],
    seed: u64,
) -> PyResult<Answers> {
    let [users, services] = Side::BOTH.map(|side| question.attributes_table(side));
    let tables = [question.training_table(), question.pairs_table(), users, services].map(to_batch);
    Python::attach(|py| {
        let tables =
            tables.into_iter().map(|batch| to_python(py, vec![batch])).collect::<PyResult<Vec<_>>>()?;
        let (predictions, quantiles, fit, predict): (PyArray, Vec<(f32, PyArray)>, f64, f64) =
            trial.call1(py, (tables, settings, levels.to_vec(), seed))?.extract(py)?;
        let numbers = |values: PyArray| values.array().as_primitive::<Float32Type>().values().to_vec();
        Ok(Answers {
            predictions: numbers(predictions),
            quantiles: quantiles.into_iter().map(|(level, values)| (level, numbers(values))).collect(),
            fit_seconds: Some(fit),
            predict_seconds: Some(predict),
        })
    })
}

pub fn for_evaluate((name, trial): (String, Py<PyAny>), raised: &PendingException) -> OutsideModel {
    let raised = raised.clone();
    let answer = move |question: Question, run: &qoscast::Run| -> Result<Answers> {
        ask(&trial, question, "{}", &Predictions::DEFAULT_LEVELS, run.seed)
            .map_err(|error| raised.keep(error))
    };
    OutsideModel { name, answer: Arc::new(answer) }
}
