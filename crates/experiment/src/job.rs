//! One run: a model, its settings and a split.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use qoscast::evaluate::{Answers, Question, TimedFit, Trial, summarise};
use qoscast::registry::{Change, ModelSpec};
use qoscast::{Model, Predictions, Preset};
use qoscast_core::stats::{median, quantile};
use qoscast_core::{Dataset, Error, Message, Observation, Query, Result, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::outside::Outside;
use super::provenance::{HARDWARE, VERSION};
use super::setup::{Parts, Setup};
use super::suite::as_keys;

/// The central intervals whose coverage is recorded.
const INTERVALS: [[f32; 2]; 7] =
    [[0.4, 0.6], [0.3, 0.7], [0.25, 0.75], [0.2, 0.8], [0.1, 0.9], [0.05, 0.95], [0.025, 0.975]];
const ERROR_LEVELS: [f32; 13] = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99];
/// The coverage and the errors' quantiles come from about so many test rows.
const ROWS_SAMPLED: usize = 10_000;
const PAIRS_TIMED: usize = 101;

/// The quantiles that a run has a use for, rising.
pub fn quantile_levels() -> Vec<f32> {
    let mut levels = INTERVALS.concat();
    levels.sort_by(f32::total_cmp);
    levels
}

/// All that a machine needs for a run, beside the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Of qoscast, with a digest of its code.
    pub version: String,
    pub setup: Setup,
    pub model: String,
    /// Every setting or, for an outside model, those that the study changes.
    pub settings: Value,
    /// The digest of each file that a setting names.
    pub files: BTreeMap<String, String>,
    /// Fit one model for each time slice.
    pub each_slice: bool,
    /// For an outside model, its [`Outside::revision`].
    pub outside: Option<String>,
    /// Its row in the first study that asks for it.
    pub label: String,
    pub keep_predictions: bool,
}

/// What a run gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    pub threads: usize,
    pub hardware: String,
    /// Why there are no figures.
    pub error: Option<String>,
    /// The fields of a [`Trial`], with `pair_microseconds` and `model_megabytes`.
    pub figures: Map<String, Value>,
    /// (nominal, actual) coverage of central intervals.
    pub calibration: Vec<(f32, f32)>,
    /// (level, quantile) of the absolute errors.
    pub error_quantiles: Vec<(f32, f32)>,
    /// For every test row, on their way to their own file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<Answers>,
}

/// What the fits of one run add up to.
#[derive(Default)]
struct Tally {
    trials: Vec<Trial>,
    /// Training rows and seconds of each fit. Files of predictions do not say the time.
    fits: Vec<(usize, Option<f64>)>,
    predict_seconds: Option<f64>,
    /// The values of some test rows, and the answers for those.
    truths: Vec<f32>,
    sampled: Answers,
    kept: Answers,
    costs: Map<String, Value>,
}

/// Adds the rows at `places` of `more`, with those of its quantiles that are among `levels`.
fn extend(
    answers: &mut Answers,
    more: &Answers,
    levels: &[f32],
    places: impl Iterator<Item = usize> + Clone,
) {
    answers.predictions.extend(places.clone().map(|place| more.predictions[place]));
    let given = levels.iter().filter_map(|&level| Some((level, more.quantile(level)?)));
    for (level, values) in given {
        if answers.quantile(level).is_none() {
            answers.quantiles.push((level, Vec::new()));
        }
        let columns = answers.quantiles.iter_mut().filter(|(own, _)| *own == level);
        columns.for_each(|(_, column)| column.extend(places.clone().map(|place| values[place])));
    }
}

fn ask(model: &Model, cells: &[Query], levels: &[f32], run: &Run) -> Result<Answers> {
    let Predictions { prediction, quantiles, .. } = model.predict(cells, levels, run)?;
    Ok(Answers {
        predictions: prediction,
        quantiles: levels.iter().copied().zip(quantiles).collect(),
        ..Answers::default()
    })
}

impl Job {
    /// The same for the same work, whichever suite or study asks for it.
    pub fn id(&self) -> String {
        let Self {
            version,
            setup,
            model,
            settings,
            files,
            each_slice,
            outside,
            label: _,
            keep_predictions: _,
        } = self;
        super::digest(&(version, setup, model, settings, files, each_slice, outside))
    }

    pub fn failed(&self, cause: impl Into<Message>) -> Record {
        Record { error: Some(cause.into().worded(as_keys)), ..self.blank() }
    }

    fn blank(&self) -> Record {
        let (error, figures, calibration, error_quantiles, answers) = Default::default();
        let (threads, hardware) = (rayon::current_num_threads(), HARDWARE.clone());
        Record { job: self.clone(), threads, hardware, error, figures, calibration, error_quantiles, answers }
    }

    /// Fails only when cancelled: any other failure is in the record.
    pub fn execute(&self, data: &Dataset, outside: Option<&dyn Outside>, run: &Run) -> Result<Record> {
        let run = run.with_seed(self.setup.seed).silent();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.measure(data, outside, &run)));
        run.check()?;
        match outcome {
            Ok(Err(Error::Cancelled)) => Err(Error::Cancelled),
            Ok(result) => Ok(result.unwrap_or_else(|cause| self.failed(cause.message()))),
            Err(_) => Ok(self.failed("the run panicked, which is a fault in qoscast; please report it")),
        }
    }

    fn measure(&self, data: &Dataset, outside: Option<&dyn Outside>, run: &Run) -> Result<Record> {
        if self.version != VERSION {
            return Err(Error::usage(format!(
                "this machine has qoscast {VERSION}; install {} on every machine",
                self.version
            )));
        }
        if self.each_slice && !self.setup.rules.by_slice {
            return Err(Error::usage("each_slice needs a protocol with by_slice, such as benchmark-time"));
        }
        let Parts { train, test } = &self.setup.parts(data)?;
        let (mut tally, step) = (Tally::default(), test.rows.len().div_ceil(ROWS_SAMPLED));
        let slice = |row: &Observation| test.cell(row).time;
        for rows in test.rows.chunk_by(|a, b| !self.each_slice || slice(a) == slice(b)) {
            let [train, test] = [train, test].map(|part| match self.each_slice {
                true => Cow::Owned(part.with_rows(
                    part.rows.iter().filter(|row| slice(row) == slice(&rows[0])).copied().collect(),
                )),
                false => Cow::Borrowed(part),
            });
            let valued = (0..rows.len()).filter(|&place| !rows[place].failed());
            let (question, sample) =
                (Question { train: &train, test: &test }, Vec::from_iter(valued.step_by(step)));
            tally.truths.extend(sample.iter().map(|&place| rows[place].value));
            match outside {
                Some(model) => self.try_outside(model, question, &sample, &mut tally, run)?,
                None => self.try_built_in(question, &sample, &mut tally, run)?,
            }
        }
        Ok(Record {
            figures: tally.figures(),
            calibration: tally.calibration(),
            error_quantiles: tally.error_quantiles(),
            answers: self.keep_predictions.then_some(tally.kept),
            ..self.blank()
        })
    }

    /// The test rows in the groups that are scored together. Those of a protocol by slice are in order of time.
    fn scored_together<'a>(&'a self, test: &'a Dataset) -> impl Iterator<Item = &'a [Observation]> {
        test.rows.chunk_by(|a, b| !self.setup.rules.by_slice || test.cell(a).time == test.cell(b).time)
    }

    fn try_built_in(&self, question: Question, sample: &[usize], tally: &mut Tally, run: &Run) -> Result<()> {
        let Question { train, test } = question;
        let changes: Vec<Change> = self.settings.as_object().cloned().into_iter().flatten().collect();
        let fitted = TimedFit::new(&ModelSpec::new(&self.model, Preset::Default, &changes)?, train, run)?;
        for rows in self.scored_together(test) {
            let trial = fitted.test(test, rows.iter(), self.setup.better, run)?;
            *tally.predict_seconds.get_or_insert_default() += trial.predict_seconds;
            tally.trials.push(trial);
        }
        tally.fits.extend(tally.trials.last().map(|trial| (trial.train, Some(trial.fit_seconds))));
        let (model, renumber, levels) = (&fitted.model, fitted.model.renumbering(test)?, quantile_levels());
        let cells = Vec::from_iter(sample.iter().map(|&place| renumber(&test.rows[place])));
        extend(&mut tally.sampled, &ask(model, &cells, &levels, run)?, &levels, 0..cells.len());
        tally.costs.insert("pair_microseconds".into(), pair_microseconds(model, &cells, run)?.into());
        let earlier = tally.costs.get("model_megabytes").and_then(Value::as_f64).unwrap_or_default();
        tally.costs.insert("model_megabytes".into(), (earlier + model.parameter_bytes() as f64 / 1e6).into());
        if self.keep_predictions {
            let (cells, levels) =
                (Vec::from_iter(test.rows.iter().map(renumber)), Predictions::DEFAULT_LEVELS);
            extend(&mut tally.kept, &ask(model, &cells, &levels, run)?, &levels, 0..cells.len());
        }
        Ok(())
    }

    fn try_outside(
        &self,
        model: &dyn Outside,
        question: Question,
        sample: &[usize],
        tally: &mut Tally,
        run: &Run,
    ) -> Result<()> {
        let answers = model.answer(self, question, run)?;
        let outcomes = question.outcomes(&self.label, &answers)?;
        let mut rest = &outcomes[..];
        for rows in self.scored_together(question.test) {
            tally.trials.push(question.trial(&answers, rows, rest, self.setup.better));
            rest = &rest[rows.len()..];
        }
        tally.fits.push((question.train.successes().count(), answers.fit_seconds));
        tally.predict_seconds =
            answers.predict_seconds.map(|own| own + tally.predict_seconds.unwrap_or_default());
        extend(&mut tally.sampled, &answers, &quantile_levels(), sample.iter().copied());
        if self.keep_predictions {
            extend(&mut tally.kept, &answers, &Predictions::DEFAULT_LEVELS, 0..outcomes.len());
        }
        Ok(())
    }
}

impl Tally {
    /// The mean of the slices' scores, and the sum of their rows and times.
    fn figures(&self) -> Map<String, Value> {
        let (mut figures, trials) = (summarise(&self.trials).0, &self.trials);
        let totals: [(&str, Value); 5] = [
            ("train", self.fits.iter().map(|fit| fit.0).sum::<usize>().into()),
            ("fit_seconds", self.fits.iter().map(|fit| fit.1).sum::<Option<f64>>().into()),
            ("test", trials.iter().map(|trial| trial.scores.test).sum::<usize>().into()),
            ("unseen_test", trials.iter().map(|trial| trial.scores.unseen_test).sum::<usize>().into()),
            ("predict_seconds", self.predict_seconds.into()),
        ];
        figures.extend(totals.map(|(key, total)| (key.into(), total)));
        figures.extend(self.costs.clone());
        figures
    }

    fn calibration(&self) -> Vec<(f32, f32)> {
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

    fn error_quantiles(&self) -> Vec<(f32, f32)> {
        let mut errors =
            Vec::from_iter(self.sampled.predictions.iter().zip(&self.truths).map(|(a, b)| (a - b).abs()));
        ERROR_LEVELS.map(|level| (level, quantile(&mut errors, level.into()))).into()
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
