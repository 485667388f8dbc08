//! What the fits of one run add up to.

use std::time::Instant;

use qoscast::evaluate::{Answers, Fit, Trial, summarise};
use qoscast::{Model, Predictions};
use qoscast_core::stats::{median, quantile};
use qoscast_core::{Dataset, Query, Result, Run};
use serde_json::{Map, Value};

/// The central intervals whose coverage is recorded.
const INTERVALS: [[f32; 2]; 7] =
    [[0.4, 0.6], [0.3, 0.7], [0.25, 0.75], [0.2, 0.8], [0.1, 0.9], [0.05, 0.95], [0.025, 0.975]];
const ERROR_LEVELS: [f32; 13] = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99];
const PAIRS_TIMED: usize = 101;

/// The quantiles that a run has a use for, rising.
pub fn quantile_levels() -> Vec<f32> {
    let mut levels = INTERVALS.concat();
    levels.sort_by(f32::total_cmp);
    levels
}

#[derive(Default)]
pub(crate) struct Tally {
    trials: Vec<Trial>,
    train: usize,
    /// Of each fit. Files of predictions do not say the time.
    fit_seconds: Vec<Option<f64>>,
    predict_seconds: Vec<Option<f64>>,
    /// The values of some test rows, and the answers for those.
    truths: Vec<f32>,
    sampled: Answers,
    pub kept: Answers,
    costs: Map<String, Value>,
}

impl Tally {
    /// Scores the test rows in consecutive groups of these sizes.
    pub fn add_scores(&mut self, fit: &Fit, groups: impl Iterator<Item = usize>, run: &Run) -> Result<()> {
        let (mut first, mut seconds) = (0, 0.0);
        for size in groups {
            let trial = fit.trial_of(first..first + size, run)?;
            (first, seconds) = (first + size, seconds + trial.predict_seconds);
            self.trials.push(trial);
        }
        self.train += fit.train;
        self.fit_seconds.push(fit.fit_seconds);
        self.predict_seconds.push(fit.predict_seconds(seconds));
        Ok(())
    }

    /// Asks about one in `step` of the rows of `test` that have a value.
    pub fn add_sample(&mut self, fit: &Fit, test: &Dataset, step: usize, run: &Run) -> Result<()> {
        let places = (0..test.rows.len()).filter(|&place| !test.rows[place].failed()).step_by(step);
        let rows = places.clone().map(|place| &test.rows[place]);
        self.truths.extend(rows.clone().map(|row| row.value));
        self.sampled.append(fit.answers(places, &quantile_levels(), run)?);
        if let Some(model) = fit.model() {
            let cells = Vec::from_iter(rows.take(PAIRS_TIMED).map(model.renumbering(test)?));
            self.costs.insert("pair_microseconds".into(), pair_microseconds(model, &cells, run)?.into());
            let earlier = self.costs.get("model_megabytes").and_then(Value::as_f64).unwrap_or_default();
            self.costs
                .insert("model_megabytes".into(), (earlier + model.parameter_bytes() as f64 / 1e6).into());
        }
        Ok(())
    }

    /// The mean of the slices' scores, and the sum of their rows and times.
    pub fn figures(&self) -> Map<String, Value> {
        let (mut figures, trials) = (summarise(&self.trials).0, &self.trials);
        let total = |seconds: &[Option<f64>]| seconds.iter().copied().sum::<Option<f64>>().into();
        let totals: [(&str, Value); 5] = [
            ("train", self.train.into()),
            ("fit_seconds", total(&self.fit_seconds)),
            ("test", trials.iter().map(|trial| trial.scores.test).sum::<usize>().into()),
            ("unseen_test", trials.iter().map(|trial| trial.scores.unseen_test).sum::<usize>().into()),
            ("predict_seconds", total(&self.predict_seconds)),
        ];
        figures.extend(totals.map(|(key, total)| (key.into(), total)));
        figures.extend(self.costs.clone());
        figures
    }

    pub fn calibration(&self) -> Vec<(f32, f32)> {
        let coverage = |&[low, high]: &[f32; 2]| {
            let ends = self.sampled.quantile(low)?.iter().zip(self.sampled.quantile(high)?);
            let inside =
                ends.zip(&self.truths).filter(|&((&low, &high), truth)| (low..=high).contains(truth));
            Some((
                (100.0 * (high - low)).round() / 100.0,
                inside.count() as f32 / self.truths.len().max(1) as f32,
            ))
        };
        INTERVALS.iter().filter_map(coverage).collect()
    }

    pub fn error_quantiles(&self) -> Vec<(f32, f32)> {
        let mut errors =
            Vec::from_iter(self.sampled.predictions.iter().zip(&self.truths).map(|(a, b)| (a - b).abs()));
        ERROR_LEVELS.map(|level| (level, quantile(&mut errors, level.into()))).into()
    }
}

/// The median time to answer for one pair alone.
fn pair_microseconds(model: &Model, cells: &[Query], run: &Run) -> Result<f32> {
    let times = cells.chunks(1).map(|cell| {
        let start = Instant::now();
        model.predict(cell, &Predictions::DEFAULT_LEVELS, run)?;
        Ok(start.elapsed().as_secs_f32() * 1e6)
    });
    Ok(median(&mut times.collect::<Result<Vec<_>>>()?))
}
