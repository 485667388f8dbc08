//! Scores what a running server does: it predicts a batch, learns it, and goes on to the next.

use std::time::Instant;

use foldhash::HashSet;
use qoscast_core::{Better, Dataset, Error, Observation, Query, Result, Run, TimeRuns, Timeline};
use rayon::prelude::*;

use super::own_history::{OwnHistory, WINDOWS};
use super::{Outcome, OutsideModel, Question, Scorer, Scores, TimedFit, Trial};
use crate::ModelSpec;

const MOST_BATCHES: usize = 80;
/// A pair's first probe in a batch, and its further ones, which are forecast from further away.
pub const HORIZONS: [&str; 2] = ["next", "later"];

/// A log cut by time. Rows of one time stay together.
pub(super) struct Replay {
    train: Dataset,
    later: Vec<Observation>,
    /// Where each batch of `later` ends.
    ends: Vec<usize>,
}

/// The scores of all rows, and of those of each horizon.
struct Scorers([Scorer; 3]);

impl Scorers {
    fn add(&mut self, batch: &[Observation], number: usize, outcomes: &[Outcome]) {
        let mut seen = HashSet::default();
        for (row, outcome) in batch.iter().zip(outcomes) {
            let horizon = if seen.insert((row.user, row.service)) { 1 } else { 2 };
            [0, horizon].into_iter().for_each(|index| self.0[index].add(row, number as u32, outcome));
        }
    }

    fn finish(self, train: usize, fit_seconds: f64, start: Instant) -> Trial {
        let [scores, next, later] = self.0.map(Scorer::finish);
        let horizons: Vec<Scores> = vec![next, later];
        Trial { train, scores, fit_seconds, predict_seconds: start.elapsed().as_secs_f64(), horizons }
    }
}

impl Replay {
    /// The first half of the times is for the fit.
    pub fn new(data: &Dataset) -> Result<Self> {
        let Some(timeline) = data.timeline else {
            return Err(Error::Data(
                "a replay needs data with time; name its column with --time-column".into(),
            ));
        };
        let mut rows = data.rows.clone();
        rows.par_sort_by_key(|row| row.time);
        let starts =
            Vec::from_iter((0..rows.len()).filter(|&at| at == 0 || rows[at - 1].time < rows[at].time));
        let starts = &starts[starts.len() / 2..];
        let later = rows.split_off(starts.first().copied().unwrap_or(0));
        if [&rows, &later].iter().any(|part| part.iter().all(Observation::failed)) {
            return Err(Error::Data(
                "a replay needs values in both halves of the log; give a longer one".into(),
            ));
        }
        let batches = starts.len().min(MOST_BATCHES);
        let end = |batch: usize| {
            starts.get(batch * starts.len() / batches).map_or(later.len(), |start| start - rows.len())
        };
        let ends = (1..=batches).map(end).collect();
        let timeline = Some(Timeline::of(&TimeRuns::new(timeline.kind, &rows), &rows, Some(timeline.step))?);
        Ok(Self { train: Dataset { timeline, ..data.with_rows(rows) }, later, ends })
    }

    pub fn rule(&self) -> String {
        format!(
            "fits on the first half of the times, and then predicts each of {} batches before it learns them",
            self.ends.len()
        )
    }

    fn batches(&self) -> impl Iterator<Item = (usize, &[Observation])> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.later[start..end]).enumerate()
    }

    fn scorers(&self, better: Option<Better>) -> Scorers {
        Scorers([(); 3].map(|()| Scorer::new(self.later.len(), better)))
    }

    /// A model that cannot be updated stays as it was fitted.
    pub fn trial(&self, spec: &ModelSpec, better: Option<Better>, run: &Run) -> Result<Trial> {
        let TimedFit { mut model, train, fit_seconds } = TimedFit::new(spec, &self.train, run)?;
        let (start, mut scorers) = (Instant::now(), self.scorers(better));
        let (renumber, task) =
            (model.renumbering(&self.train)?, run.task("replaying", self.later.len() as u64));
        for (number, batch) in self.batches() {
            let cells: Vec<Query> = batch.iter().map(&renumber).collect();
            scorers.add(batch, number, &model.outcomes(&cells, better, run)?);
            if spec.entry.adapts && number + 1 < self.ends.len() {
                model = model.extend(&self.train.with_rows(batch.to_vec()), &run.silent())?.0;
            }
            task.advance(batch.len() as u64)?;
        }
        Ok(scorers.finish(train, fit_seconds, start))
    }

    /// An outside model is fitted once, and answers for all the later rows.
    pub fn outside_trial(&self, model: &OutsideModel, better: Option<Better>, run: &Run) -> Result<Trial> {
        let question = Question { train: &self.train, test: &self.train.with_rows(self.later.clone()) };
        let (answers, mut scorers) = ((model.answer)(question, run)?, self.scorers(better));
        let outcomes = question.outcomes(&model.name, &answers)?;
        for (number, batch) in self.batches() {
            scorers.add(batch, number, &outcomes[self.ends[number] - batch.len()..]);
        }
        let trial = scorers.finish(
            self.train.successes().count(),
            answers.fit_seconds.unwrap_or_default(),
            Instant::now(),
        );
        Ok(Trial { predict_seconds: answers.predict_seconds.unwrap_or_default(), ..trial })
    }

    /// The trial of the pair's own history with its best window in hindsight, and that window.
    pub fn own_history(&self, better: Option<Better>, run: &Run) -> Result<(Trial, usize)> {
        let (start, mut history) = (Instant::now(), OwnHistory::default());
        history.add(&self.train.rows);
        let mut scorers = WINDOWS.map(|_| self.scorers(better));
        for (number, batch) in self.batches() {
            scorers.par_iter_mut().zip(WINDOWS).for_each(|(scorers, window)| {
                let outcomes = Vec::from_iter(batch.iter().map(|row| history.outcome(row, window, better)));
                scorers.add(batch, number, &outcomes);
            });
            history.add(batch);
            run.check()?;
        }
        let train = self.train.successes().count();
        let trials = scorers.into_iter().map(|scorers| scorers.finish(train, 0.0, start)).zip(WINDOWS);
        let loss = |(trial, _): &(Trial, usize)| trial.scores.pinball.unwrap_or(f64::MAX);
        Ok(trials.min_by(|a, b| loss(a).total_cmp(&loss(b))).expect("there are windows"))
    }
}
