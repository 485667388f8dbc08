//! Measurements beside what a model predicted for them, before it had seen them.

use std::collections::VecDeque;

use qoscast::core::stats::median;
use qoscast::{Model, Moment, Observation, Predictions, Result, Run};

use crate::store::Store;

/// The recent accuracy is over so many checked measurements.
const REMEMBERED: usize = 2048;
const LEVELS: [f32; 3] = [Predictions::DEFAULT_LEVELS[0], 0.5, Predictions::DEFAULT_LEVELS[1]];
/// A sample is drawn from the newest rows, at most so many for each that is taken.
const ROWS_READ_PER_TAKEN: i64 = 64;

pub struct Row {
    user: String,
    service: String,
    pub metric: String,
    time: Moment,
    value: f32,
}

/// About `most` of the measurements after number `after`, up to number `last`, by metric.
pub fn sample(store: &Store, after: i64, last: i64, most: i64) -> Result<Vec<Row>> {
    let (after, mut rows) = (after.max(last - ROWS_READ_PER_TAKEN * most), Vec::new());
    store.measurements(after, last, |number, row| {
        if qoscast::core::stats::mix(number as u64) % ((last - after) as u64) < most as u64 {
            rows.push(Row {
                user: row.user.into(),
                service: row.service.into(),
                metric: row.metric.into(),
                time: row.time,
                value: row.value,
            });
        }
        Ok(())
    })?;
    rows.sort_by(|a: &Row, b| a.metric.cmp(&b.metric));
    Ok(rows)
}

pub struct ScoredMeasurement {
    value: f32,
    /// At [`LEVELS`].
    quantiles: [f32; 3],
    failure_rate: f32,
}

impl ScoredMeasurement {
    /// Rows of a metric that the model lacks are left out.
    pub fn all(model: &Model, rows: &[Row], run: &Run) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for rows in rows.chunk_by(|a, b| a.metric == b.metric) {
            if let Ok(model) = model.metric(&rows[0].metric) {
                all.extend(Self::of_metric(&model, rows, run)?);
            }
        }
        Ok(all)
    }

    fn of_metric(model: &Model, rows: &[Row], run: &Run) -> Result<Vec<Self>> {
        let cells = rows.iter().map(|row| model.cell(&row.user, &row.service, Some(row.time)));
        let answers = model.map_answers(&cells.collect::<Result<Vec<_>>>()?, run, |answer| {
            (LEVELS.map(|level| answer.distribution.quantile(level)), answer.failure_rate)
        })?;
        let checked = |(row, (quantiles, failure_rate)): (&Row, _)| Self {
            value: model.as_held(row.value),
            quantiles,
            failure_rate,
        };
        Ok(rows.iter().zip(answers).map(checked).collect())
    }

    fn failed(&self) -> bool {
        self.value == Observation::FAILED
    }

    /// Half the relative difference between a predicted value and the measured one: from -1 to 1,
    /// so that fast pairs count as much as slow ones, and no spike counts for many.
    fn signed_error(&self, predicted: f32) -> f32 {
        (self.value - predicted) / (self.value + predicted).max(f32::MIN_POSITIVE)
    }

    /// The Brier score of the failure rate, plus the mean pinball loss of the relative misses.
    pub fn loss(&self) -> f64 {
        let pinball = |(level, quantile): (f32, f32)| {
            let miss = self.signed_error(quantile);
            (level * miss).max((level - 1.0) * miss) / LEVELS.len() as f32
        };
        let of_value =
            if self.failed() { 0.0 } else { LEVELS.into_iter().zip(self.quantiles).map(pinball).sum() };
        f64::from((self.failure_rate - f32::from(self.failed())).powi(2) + of_value)
    }
}

#[derive(Default)]
pub struct RecentAccuracy(VecDeque<ScoredMeasurement>);

impl RecentAccuracy {
    pub fn add(&mut self, checked: Vec<ScoredMeasurement>) {
        self.0.extend(checked.into_iter().filter(|checked| !checked.failed()));
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
    }

    /// The median of the errors, each as a share of the measured value.
    pub fn relative_error(&self) -> Option<f32> {
        let error = |row: &ScoredMeasurement| (row.quantiles[1] - row.value).abs() / row.value;
        let mut errors = Vec::from_iter(self.0.iter().filter(|row| row.value > 0.0).map(error));
        (!errors.is_empty()).then(|| median(&mut errors))
    }

    /// The share of the values inside their 80% interval.
    pub fn coverage(&self) -> Option<f32> {
        let inside = self.0.iter().filter(|row| (row.quantiles[0]..=row.quantiles[2]).contains(&row.value));
        (!self.0.is_empty()).then(|| inside.count() as f32 / self.0.len() as f32)
    }
}
