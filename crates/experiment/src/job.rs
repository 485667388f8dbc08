//! One run: a model, its settings and a split.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use foldhash::HashSet;
use qoscast_core::stats::median;
use qoscast_core::{Cell, Dataset, Error, Observation, Query, Result, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::outside::Outside;
use super::protocol::{Parts, Setup};
use qoscast::evaluate::{Outcome, Scorer, TimedFit, Trial, summarise};
use qoscast::registry::{Change, ModelSpec};
use qoscast::{Model, Predictions, Preset};

/// The central intervals whose coverage is recorded.
const INTERVALS: [f32; 7] = [0.2, 0.4, 0.5, 0.6, 0.8, 0.9, 0.95];
const ROWS_FOR_CALIBRATION: usize = 10_000;
const PAIRS_TIMED: usize = 101;

/// All that a machine needs for a run, beside the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Of qoscast.
    pub version: String,
    pub setup: Setup,
    pub model: String,
    /// Every setting.
    pub settings: Value,
    /// Fit one model for each time slice.
    pub each_slice: bool,
    /// For an outside model, its [`Outside::revision`].
    pub outside: Option<String>,
}

/// What a run gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    pub threads: usize,
    /// Why there are no figures.
    pub error: Option<String>,
    /// The fields of a [`Trial`], with `pair_microseconds` and `model_megabytes`.
    pub figures: Map<String, Value>,
    /// (nominal, actual) coverage of central intervals.
    pub calibration: Vec<(f32, f32)>,
}

impl Job {
    /// The same for the same work, whichever suite or study asks for it.
    pub fn id(&self) -> String {
        super::digest(self)
    }

    pub fn failed(&self, cause: impl ToString) -> Record {
        Record { error: Some(cause.to_string()), ..self.blank() }
    }

    fn blank(&self) -> Record {
        let threads = rayon::current_num_threads();
        Record { job: self.clone(), threads, error: None, figures: Map::new(), calibration: Vec::new() }
    }

    /// Fails only when cancelled: any other failure is in the record.
    pub fn execute(&self, data: &Dataset, outside: Option<&dyn Outside>, run: &Run) -> Result<Record> {
        let run = run.with_seed(self.setup.seed).silent();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if self.version != super::VERSION {
                return Err(Error::Usage(format!(
                    "this machine has qoscast {}; install {} on every machine",
                    super::VERSION,
                    self.version
                )));
            }
            let parts = self.setup.parts(data)?;
            match outside {
                Some(model) => self.measure_outside(model, &parts, &run),
                None => self.measure(&parts, &run),
            }
        }));
        run.check()?;
        match outcome {
            Ok(Err(Error::Cancelled)) => Err(Error::Cancelled),
            Ok(result) => Ok(result.unwrap_or_else(|cause| self.failed(cause))),
            Err(_) => Ok(self.failed("the run panicked, which is a fault in qoscast; please report it")),
        }
    }

    /// The test rows that are scored together. Those of a protocol by slice are in order of time.
    fn scored_together(&self, test: &Dataset) -> impl Fn(&Observation, &Observation) -> bool {
        |a, b| !self.setup.rules.by_slice || test.cell(a).time == test.cell(b).time
    }

    fn measure(&self, parts: &Parts, run: &Run) -> Result<Record> {
        let changes: Vec<Change> = self.settings.as_object().cloned().into_iter().flatten().collect();
        let spec = ModelSpec::new(&self.model, Preset::Default, &changes)?;
        if self.each_slice && !self.setup.rules.by_slice {
            return Err(Error::Usage(
                "each_slice needs a protocol with by_slice, such as benchmark-time".into(),
            ));
        }
        let Parts { train, test } = parts;
        let (mut trials, mut last) = (Vec::new(), None::<(TimedFit, &[Observation])>);
        for rows in test.rows.chunk_by(self.scored_together(test)) {
            let fitted = match last.take() {
                _ if self.each_slice => {
                    let slice = train
                        .rows
                        .iter()
                        .filter(|row| train.cell(row).time == test.cell(&rows[0]).time)
                        .copied();
                    TimedFit::new(&spec, &train.with_rows(slice.collect()), run)?
                }
                Some((fitted, _)) => fitted,
                None => TimedFit::new(&spec, train, run)?,
            };
            trials.push(fitted.test(test, rows.iter(), self.setup.better, run)?);
            last = Some((fitted, if self.each_slice { rows } else { &test.rows }));
        }
        let (TimedFit { model, .. }, rows) = last.expect("a split has test rows");
        let renumber = model.renumbering(test)?;
        let step = rows.len().div_ceil(ROWS_FOR_CALIBRATION);
        let sample: Vec<Observation> =
            rows.iter().filter(|row| !row.failed()).step_by(step).copied().collect();
        let cells: Vec<Query> = sample.iter().map(renumber).collect();
        let mut figures = self.combine(&trials);
        figures.insert("pair_microseconds".into(), pair_microseconds(&model, &cells, run)?.into());
        figures.insert("model_megabytes".into(), (model.to_bytes().len() as f64 / 1e6).into());
        Ok(Record { figures, calibration: calibration(&model, &sample, &cells, run)?, ..self.blank() })
    }

    fn measure_outside(&self, model: &dyn Outside, parts: &Parts, run: &Run) -> Result<Record> {
        let Parts { train, test } = parts;
        let cells: Vec<Cell> = test.rows.iter().map(|row| test.cell(row)).collect();
        let answers = model.answer(&self.setup, train, &cells, run)?;
        let finite = answers.predictions.iter().filter(|value| value.is_finite()).count();
        if answers.predictions.len() != cells.len() || finite != cells.len() {
            return Err(Error::Data(format!(
                "{} gave {} predictions, {finite} of them finite, for {} pairs; give one number for each",
                self.model,
                answers.predictions.len(),
                cells.len()
            )));
        }
        let seen: HashSet<(u32, u32)> = train.rows.iter().map(|row| (row.user, row.service)).collect();
        let (mut predictions, train) = (answers.predictions.into_iter(), train.successes().count());
        let trials = test.rows.chunk_by(self.scored_together(test)).map(|rows| {
            let mut scorer = Scorer::new(rows.len(), self.setup.better);
            for (row, prediction) in rows.iter().zip(&mut predictions) {
                scorer.add(
                    row,
                    test.cell(row).time,
                    &Outcome::point(prediction, !seen.contains(&(row.user, row.service))),
                );
            }
            Trial {
                train,
                scores: scorer.finish(),
                fit_seconds: 0.0,
                predict_seconds: 0.0,
                horizons: Vec::new(),
            }
        });
        let mut figures = self.combine(&trials.collect::<Vec<_>>());
        figures.insert("fit_seconds".into(), answers.fit_seconds.into());
        figures.insert("predict_seconds".into(), answers.predict_seconds.into());
        Ok(Record { figures, ..self.blank() })
    }

    /// The mean of the slices' scores, and the sum of their rows and times.
    fn combine(&self, trials: &[Trial]) -> Map<String, Value> {
        let mut figures = summarise(trials).0;
        let fits = if self.each_slice { trials } else { &trials[..1] };
        let totals: [(&str, Value); 5] = [
            ("train", fits.iter().map(|trial| trial.train).sum::<usize>().into()),
            ("fit_seconds", fits.iter().map(|trial| trial.fit_seconds).sum::<f64>().into()),
            ("test", trials.iter().map(|trial| trial.scores.test).sum::<usize>().into()),
            ("unseen_test", trials.iter().map(|trial| trial.scores.unseen_test).sum::<usize>().into()),
            ("predict_seconds", trials.iter().map(|trial| trial.predict_seconds).sum::<f64>().into()),
        ];
        figures.extend(totals.map(|(key, total)| (key.into(), total)));
        figures
    }
}

/// The median time to answer for one pair alone.
fn pair_microseconds(model: &Model, cells: &[Query], run: &Run) -> Result<f32> {
    let times = cells.chunks(1).take(PAIRS_TIMED).map(|cell| {
        let start = Instant::now();
        model.predict(cell, &Predictions::DEFAULT_LEVELS, run)?;
        Ok(start.elapsed().as_secs_f32() * 1e6)
    });
    Ok(median(&mut times.collect::<Result<Vec<_>>>()?))
}

fn calibration(model: &Model, rows: &[Observation], cells: &[Query], run: &Run) -> Result<Vec<(f32, f32)>> {
    let intervals = model.map_answers(cells, run, |answer| {
        INTERVALS.map(|mass| {
            answer.distribution.quantile(0.5 - mass / 2.0)..=answer.distribution.quantile(0.5 + mass / 2.0)
        })
    })?;
    let coverage = |(index, &mass): (usize, &f32)| {
        let inside = rows.iter().zip(&intervals).filter(|(row, own)| own[index].contains(&row.value));
        (mass, inside.count() as f32 / rows.len().max(1) as f32)
    };
    Ok(INTERVALS.iter().enumerate().map(coverage).collect())
}
