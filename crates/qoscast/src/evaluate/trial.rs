//! The one way in which a model, built in or outside, is fitted, asked and scored.

use std::ops::Range;
use std::time::Instant;

use qoscast_core::{Better, Dataset, Observation, Result, Run};
use serde::{Deserialize, Serialize};

use super::outside::{Answers, Question};
use super::score::{RowPrediction, Scores, score};
use crate::{Model, ModelSpec, Predictions};

/// One fit and its test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// Training rows with a value.
    pub train: usize,
    #[serde(flatten)]
    pub scores: Scores,
    pub fit_seconds: f64,
    pub predict_seconds: f64,
    /// In a replay, the scores of each horizon.
    #[serde(skip)]
    pub horizons: Vec<Scores>,
}

/// A model that is to be evaluated.
#[derive(Clone, Copy)]
pub enum Candidate<'a> {
    BuiltIn(&'a ModelSpec),
    Outside { name: &'a str, answer: &'a dyn Fn(Question, &Run) -> Result<Answers> },
}

/// The test rows of one metric.
#[derive(Clone, Copy)]
pub struct TestSet<'a> {
    pub data: &'a Dataset,
    /// Marks the training rows, where the test rows lie among them.
    pub training_mask: Option<&'a [bool]>,
    /// The place of its training data among that of all metrics.
    pub metric: usize,
    pub better: Option<Better>,
}

impl<'a> TestSet<'a> {
    pub fn new(data: &'a Dataset, better: Option<Better>) -> Self {
        Self { data, training_mask: None, metric: 0, better }
    }

    pub(super) fn rows(self) -> impl Iterator<Item = &'a Observation> + Clone {
        let is_test = move |&(at, _): &(usize, _)| self.training_mask.is_none_or(|mask| !mask[at]);
        self.data.rows.iter().enumerate().filter(is_test).map(|(_, row)| row)
    }
}

/// A candidate that has learnt its training rows.
pub struct Fit<'a> {
    predictor: Predictor,
    test: TestSet<'a>,
    /// Training rows with a value.
    pub train: usize,
    /// An outside model need not tell.
    pub fit_seconds: Option<f64>,
}

enum Predictor {
    Model(Box<Model>),
    /// An outside model answers for all the test rows at once.
    Answered(Answers, Vec<RowPrediction>),
}

impl Candidate<'_> {
    /// A fit for each of `tests`, given each metric's training data. A model that takes several metrics is
    /// fitted once on them all.
    pub fn fit<'a>(self, train: &[Dataset], tests: &[TestSet<'a>], run: &Run) -> Result<Vec<Fit<'a>>> {
        let timed = |spec, train: &[Dataset]| {
            let start = Instant::now();
            Model::fit_metrics(train, spec, run).map(|model| (model, start.elapsed().as_secs_f64()))
        };
        let shared = match self {
            Self::BuiltIn(spec) if spec.entry.adapts && train.len() > 1 => Some(timed(spec, train)?),
            _ => None,
        };
        let fit = |&test: &TestSet<'a>| {
            let own = &train[test.metric];
            let (predictor, fit_seconds) = match self {
                Self::BuiltIn(spec) => {
                    let (model, seconds) = match &shared {
                        Some((model, seconds)) => (model.metric(&own.names.value)?, *seconds),
                        None => timed(spec, std::slice::from_ref(own))?,
                    };
                    (Predictor::Model(Box::new(model)), Some(seconds))
                }
                Self::Outside { name, answer } => {
                    let masked =
                        test.training_mask.map(|_| test.data.with_rows(test.rows().copied().collect()));
                    let question = Question { train: own, test: masked.as_ref().unwrap_or(test.data) };
                    let answers = answer(question, run)?;
                    let (row_predictions, seconds) =
                        (question.row_predictions(name, &answers)?, answers.fit_seconds);
                    (Predictor::Answered(answers, row_predictions), seconds)
                }
            };
            Ok(Fit { predictor, test, train: own.successes().count(), fit_seconds })
        };
        tests.iter().map(fit).collect()
    }

    /// Whether it can learn further rows after its fit.
    pub(super) fn adapts(self) -> bool {
        matches!(self, Self::BuiltIn(spec) if spec.entry.adapts)
    }
}

impl Fit<'_> {
    /// `None` for an outside model.
    pub fn model(&self) -> Option<&Model> {
        if let Predictor::Model(model) = &self.predictor { Some(model) } else { None }
    }

    /// Goes on with `model`, which has learnt further rows.
    pub(super) fn replace_model(&mut self, model: &Model) -> Result<()> {
        self.predictor = Predictor::Model(Box::new(model.metric(&self.test.data.names.value)?));
        Ok(())
    }

    /// The scores of all the test rows.
    pub fn trial(&self, run: &Run) -> Result<Trial> {
        self.scored(0, self.test.rows(), run)
    }

    /// The scores of the rows at these places, in a test set that has no mask.
    pub fn trial_of(&self, places: Range<usize>, run: &Run) -> Result<Trial> {
        self.scored(places.start, self.test.data.rows[places].iter(), run)
    }

    fn scored<'a>(
        &self,
        first: usize,
        rows: impl Iterator<Item = &'a Observation> + Clone,
        run: &Run,
    ) -> Result<Trial> {
        let (start, TestSet { data, better, .. }) = (Instant::now(), self.test);
        let scores = match &self.predictor {
            Predictor::Model(model) => model.score_rows(data, rows, better, run)?,
            Predictor::Answered(_, row_predictions) => score(data, rows, better, run, |done, round| {
                Ok(row_predictions[first + done..][..round.len()].to_vec())
            })?,
        };
        Ok(self.with_scores(scores, Vec::new(), start))
    }

    /// `start` is when predicting began.
    pub(super) fn with_scores(&self, scores: Scores, horizons: Vec<Scores>, start: Instant) -> Trial {
        Trial {
            train: self.train,
            scores,
            fit_seconds: self.fit_seconds.unwrap_or_default(),
            predict_seconds: self.predict_seconds(start.elapsed().as_secs_f64()).unwrap_or_default(),
            horizons,
        }
    }

    /// `measured` for a built-in model, and for an outside one what it tells of all the test rows.
    pub fn predict_seconds(&self, measured: f64) -> Option<f64> {
        match &self.predictor {
            Predictor::Model(_) => Some(measured),
            Predictor::Answered(answers, _) => answers.predict_seconds,
        }
    }

    /// Of the rows at these places, in a test set that has no mask.
    pub(super) fn row_predictions(&self, places: Range<usize>, run: &Run) -> Result<Vec<RowPrediction>> {
        let TestSet { data, better, .. } = self.test;
        match &self.predictor {
            Predictor::Model(model) => model.row_predictions(
                &Vec::from_iter(data.rows[places].iter().map(model.renumbering(data)?)),
                better,
                run,
            ),
            Predictor::Answered(_, row_predictions) => Ok(row_predictions[places].to_vec()),
        }
    }

    /// Likewise the predictions, with those quantiles among `levels` that the model gives.
    pub fn answers(
        &self,
        places: impl Iterator<Item = usize> + Clone,
        levels: &[f32],
        run: &Run,
    ) -> Result<Answers> {
        let (predictions, quantiles) = match &self.predictor {
            Predictor::Model(model) => {
                let renumber = model.renumbering(self.test.data)?;
                let cells = Vec::from_iter(places.map(|place| renumber(&self.test.data.rows[place])));
                let Predictions { prediction, quantiles, .. } = model.predict(&cells, levels, run)?;
                (prediction, levels.iter().copied().zip(quantiles).collect())
            }
            Predictor::Answered(all, _) => {
                let chosen = |column: &[f32]| Vec::from_iter(places.clone().map(|place| column[place]));
                let given = levels.iter().filter_map(|&level| Some((level, chosen(all.quantile(level)?))));
                (chosen(&all.predictions), given.collect())
            }
        };
        Ok(Answers { predictions, quantiles, ..Answers::default() })
    }
}
