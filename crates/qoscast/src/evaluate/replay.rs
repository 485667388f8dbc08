//! Scores what a running server does: it predicts a batch, learns it, and goes on to the next.

use std::ops::Range;
use std::time::Instant;

use foldhash::HashSet;
use qoscast_core::{
    Better, Dataset, Error, Observation, Parameter, Result, Run, TimeRuns, Timeline, message,
};
use rayon::prelude::*;

use super::metrics::Metrics;
use super::own_history::{OwnHistory, WINDOWS};
use super::score::{RowPrediction, Scorer, Scores};
use super::trial::{Candidate, TestSet, Trial};

const MOST_BATCHES: usize = 80;
/// A pair's first probe in a batch, and its further ones, which are forecast from further away.
pub const HORIZONS: [&str; 2] = ["next", "later"];

/// A log cut by time. Rows of one time stay together.
pub(super) struct Replay {
    train: Dataset,
    later: Dataset,
    /// Where each batch of `later` ends.
    ends: Vec<usize>,
}

/// The scores of all rows, and of those of each horizon.
struct Scorers([Scorer; 3]);

impl Scorers {
    fn add(&mut self, batch: &[Observation], number: usize, row_predictions: &[RowPrediction]) {
        let mut seen = HashSet::default();
        for (row, predicted) in batch.iter().zip(row_predictions) {
            let horizon = if seen.insert((row.user, row.service)) { 1 } else { 2 };
            [0, horizon].into_iter().for_each(|index| self.0[index].add(row, number as u32, predicted));
        }
    }

    fn finish(self) -> (Scores, Vec<Scores>) {
        let [all, next, later] = self.0.map(Scorer::finish);
        (all, vec![next, later])
    }
}

impl Replay {
    /// The first half of the times is for the fit. All metrics are cut at the same times.
    pub fn of_metrics(metrics: &Metrics) -> Result<Vec<Self>> {
        let Some(timeline) = metrics.pooled.timeline else {
            return Err(Error::data("a replay needs data with time")
                .advise(message!["name its column with ", Parameter::TimeColumn]));
        };
        let mut times = Vec::from_iter(metrics.pooled.rows.iter().map(|row| row.time));
        times.par_sort_unstable();
        times.dedup();
        let later = &times[times.len() / 2..];
        let batches = later.len().min(MOST_BATCHES);
        let starts =
            Vec::from_iter((0..batches).map(|batch| later[batch * later.len() / batches]).chain([i64::MAX]));
        metrics.each.iter().map(|data| Self::new(data, timeline, &starts)).collect()
    }

    /// `starts` are the first time of each batch, and then one past them all.
    fn new(data: &Dataset, timeline: Timeline, starts: &[i64]) -> Result<Self> {
        let mut rows = data.rows.clone();
        rows.par_sort_by_key(|row| row.time);
        let later = rows.split_off(rows.partition_point(|row| row.time < starts[0]));
        if [&rows, &later].iter().any(|part| part.iter().all(Observation::failed)) {
            return Err(Error::data(format!(
                "a replay needs values of {} in both halves of the log; give a longer one",
                data.names.value
            )));
        }
        let ends = starts[1..].iter().map(|&next| later.partition_point(|row| row.time < next)).collect();
        let timeline = Some(Timeline::of(&TimeRuns::new(timeline.kind, &rows), &rows, Some(timeline.step))?);
        let train = Dataset { timeline, ..data.with_rows(rows) };
        Ok(Self { later: train.with_rows(later), train, ends })
    }

    pub fn rule(&self) -> String {
        format!(
            "fits on the first half of the times, and then predicts each of {} batches before it learns them",
            self.ends.len()
        )
    }

    fn places(&self, batch: usize) -> Range<usize> {
        batch.checked_sub(1).map_or(0, |last| self.ends[last])..self.ends[batch]
    }

    fn batch(&self, number: usize) -> &[Observation] {
        &self.later.rows[self.places(number)]
    }

    fn batches(&self) -> impl Iterator<Item = (usize, &[Observation])> {
        (0..self.ends.len()).map(|number| (number, self.batch(number)))
    }

    fn scorers(&self, better: Option<Better>) -> Scorers {
        Scorers([(); 3].map(|()| Scorer::new(self.later.rows.len(), better)))
    }

    /// A trial for each of the metrics. A model that cannot be updated stays as it was fitted.
    pub fn trials(
        metrics: &[Self],
        candidate: Candidate,
        better: &[Option<Better>],
        run: &Run,
    ) -> Result<Vec<Trial>> {
        let train = Vec::from_iter(metrics.iter().map(|own| own.train.clone()));
        let test = |metric: usize| TestSet { metric, ..TestSet::new(&metrics[metric].later, better[metric]) };
        let mut fits = candidate.fit(&train, &Vec::from_iter((0..metrics.len()).map(test)), run)?;
        let mut scorers =
            Vec::from_iter(metrics.iter().zip(better).map(|(own, &better)| own.scorers(better)));
        let (start, batches) = (Instant::now(), metrics[0].ends.len());
        let task = run.task("replaying", batches as u64);
        for number in 0..batches {
            for ((own, fit), scorers) in metrics.iter().zip(&fits).zip(&mut scorers) {
                scorers.add(own.batch(number), number, &fit.row_predictions(own.places(number), run)?);
            }
            if let Some(model) = fits[0].model().filter(|_| candidate.adapts() && number + 1 < batches) {
                let with_rows = metrics.iter().filter(|own| !own.batch(number).is_empty());
                let learnt =
                    Vec::from_iter(with_rows.map(|own| own.train.with_rows(own.batch(number).to_vec())));
                let model = model.extend_metrics(&learnt, &run.silent())?.0;
                fits.iter_mut().try_for_each(|fit| fit.replace_model(&model))?;
            }
            task.advance(1)?;
        }
        let scores = scorers.into_iter().map(Scorers::finish);
        Ok(fits
            .iter()
            .zip(scores)
            .map(|(fit, (all, horizons))| fit.with_scores(all, horizons, start))
            .collect())
    }

    /// The trial of the pair's own history with its best window in hindsight, and that window.
    pub fn own_history(&self, better: Option<Better>, run: &Run) -> Result<(Trial, usize)> {
        let (start, mut history) = (Instant::now(), OwnHistory::default());
        history.add(&self.train.rows);
        let mut scorers = WINDOWS.map(|_| self.scorers(better));
        for (number, batch) in self.batches() {
            scorers.par_iter_mut().zip(WINDOWS).for_each(|(scorers, window)| {
                let row_predictions =
                    Vec::from_iter(batch.iter().map(|row| history.predict(row, window, better)));
                scorers.add(batch, number, &row_predictions);
            });
            history.add(batch);
            run.check()?;
        }
        let train = self.train.successes().count();
        let trial = |(scores, horizons)| Trial {
            train,
            scores,
            fit_seconds: 0.0,
            predict_seconds: start.elapsed().as_secs_f64(),
            horizons,
        };
        let trials = scorers.into_iter().map(Scorers::finish).map(trial).zip(WINDOWS);
        let loss = |(trial, _): &(Trial, usize)| trial.scores.pinball.unwrap_or(f64::MAX);
        Ok(trials.min_by(|a, b| loss(a).total_cmp(&loss(b))).expect("there are windows"))
    }
}
