//! Models that are not qoscast's: the tables that they get, and what their answers are worth.

use std::sync::Arc;

use foldhash::HashSet;
use qoscast_core::{Dataset, Entities, Error, Observation, Result, Run, Side};
use qoscast_io::Texts;
use serde::{Deserialize, Serialize};

use super::score::RowPrediction;
use crate::Predictions;
use crate::table::ResultTable;

/// Learns from `train`, and answers for the rows of `test`, without their values.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub train: &'a Dataset,
    pub test: &'a Dataset,
}

/// Columns with one number for each test row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answers {
    pub predictions: Vec<f32>,
    /// Each with its level.
    pub quantiles: Vec<(f32, Vec<f32>)>,
    pub fit_seconds: Option<f64>,
    pub predict_seconds: Option<f64>,
}

pub type Answerer = dyn Fn(Question, &Run) -> Result<Answers> + Send + Sync;

#[derive(Clone)]
pub struct OutsideModel {
    pub name: String,
    pub answer: Arc<Answerer>,
}

impl Answers {
    pub fn quantile(&self, level: f32) -> Option<&[f32]> {
        self.quantiles.iter().find(|(own, _)| (own - level).abs() < 1e-6).map(|(_, values)| &values[..])
    }

    /// Adds further rows.
    pub fn append(&mut self, more: Self) {
        self.predictions.extend(more.predictions);
        for (level, values) in more.quantiles {
            match self.quantiles.iter_mut().find(|(own, _)| *own == level) {
                Some((_, column)) => column.extend(values),
                None => self.quantiles.push((level, values)),
            }
        }
    }

    fn check(&self, model: &str, rows: usize) -> Result<()> {
        let quantiles = self.quantiles.iter();
        let quantiles = quantiles.map(|(level, values)| (Predictions::quantile_name(*level), values));
        for (name, values) in [("predictions".into(), &self.predictions)].into_iter().chain(quantiles) {
            let finite = values.iter().filter(|value| value.is_finite()).count();
            if values.len() != rows || finite != rows {
                return Err(Error::data(format!(
                    "{model} gave {} {name}, {finite} of them finite, for {rows} pairs; give one number for each",
                    values.len()
                )));
            }
        }
        Ok(())
    }
}

impl Question<'_> {
    /// The number of the row's slice, counted as in the training rows.
    pub fn slice(&self, row: &Observation) -> Option<i64> {
        let timeline = self.train.timeline.filter(|_| self.test.timeline.is_some())?;
        Some((row.time - timeline.origin).div_euclid(timeline.step))
    }

    fn keys<'a>(&self, data: &Dataset, rows: impl Iterator<Item = &'a Observation> + Clone) -> ResultTable {
        let mut table = ResultTable::default();
        for side in Side::BOTH {
            let ids = &data.entities(side).ids;
            table.text(side.noun(), rows.clone().map(|row| ids.name(row.entity(side))).collect());
        }
        if let Some(slices) = rows.map(|row| self.slice(row)).collect() {
            table.whole("time", slices);
        }
        table
    }

    /// The test rows' `user`, `service` and, where the data has time, `time`, which is the slice's number.
    pub fn pairs_table(&self) -> ResultTable {
        self.keys(self.test, self.test.rows.iter())
    }

    /// The training rows that have a value: the columns of [`Self::pairs_table`], then `value`.
    pub fn training_table(&self) -> ResultTable {
        let rows = self.train.rows.iter().filter(|row| !row.failed());
        let mut table = self.keys(self.train, rows.clone());
        table.number("value", rows.map(|row| row.value).collect());
        table
    }

    /// The ids of one side, and a column for each attribute.
    pub fn attributes_table(&self, side: Side) -> ResultTable {
        let (mut entities, mut table) = (Entities::clone(self.train.entities(side)), ResultTable::default());
        entities.merge(self.test.entities(side));
        table.text(side.noun(), entities.ids.names().collect());
        for column in &entities.columns {
            let values = (0..entities.len() as u32).map(|entity| column.get(entity).unwrap_or(""));
            table.text(&column.name, values.collect::<Texts>());
        }
        table
    }

    /// One for each test row. Fails unless `model` gave a finite number for each.
    pub(super) fn row_predictions(&self, model: &str, answers: &Answers) -> Result<Vec<RowPrediction>> {
        answers.check(model, self.test.rows.len())?;
        let seen: HashSet<_> =
            self.train.rows.iter().map(|row| (Some(row.user), Some(row.service))).collect();
        let [users, services] = Side::BOTH.map(|side| {
            let known = &self.train.entities(side).ids;
            Vec::from_iter(self.test.entities(side).ids.names().map(|id| known.find(id)))
        });
        let [low, high] = Predictions::DEFAULT_LEVELS.map(|level| answers.quantile(level));
        let predicted = |(index, row): (usize, &Observation)| {
            let unseen = !seen.contains(&(users[row.user as usize], services[row.service as usize]));
            let interval = low.zip(high).map(|(low, high)| (low[index], high[index]));
            if interval.is_some_and(|(low, high)| low > high) {
                return Err(Error::data(format!(
                    "{model} gave a q0.1 above its q0.9 for pair {}; sort each pair's quantiles",
                    index + 1
                )));
            }
            Ok(RowPrediction { interval, ..RowPrediction::point(answers.predictions[index], unseen) })
        };
        self.test.rows.iter().enumerate().map(predicted).collect()
    }
}
