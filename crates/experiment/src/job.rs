//! One run: a model, its settings and a split.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use qoscast::evaluate::{Answers, Candidate, Question, TestSet};
use qoscast::registry::{Change, ModelSpec};
use qoscast::{Predictions, Preset};
use qoscast_core::{Dataset, Error, Message, Observation, Result, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::keys::as_keys;
use crate::outside::Outside;
use crate::provenance::{HARDWARE, VERSION, digest};
use crate::setup::{Parts, Setup};
use crate::tally::Tally;

/// The coverage and the errors' quantiles come from about so many test rows.
const ROWS_SAMPLED: usize = 10_000;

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

/// By id.
pub(crate) type Records = BTreeMap<String, Record>;

/// What a run gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    pub threads: usize,
    pub hardware: String,
    /// Why there are no figures.
    pub error: Option<String>,
    /// The fields of a [`qoscast::evaluate::Trial`], with `pair_microseconds` and `model_megabytes`.
    pub figures: Map<String, Value>,
    /// (nominal, actual) coverage of central intervals.
    pub calibration: Vec<(f32, f32)>,
    /// (level, quantile) of the absolute errors.
    pub error_quantiles: Vec<(f32, f32)>,
    /// For every test row, on their way to their own file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<Answers>,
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
        digest(&(version, setup, model, settings, files, each_slice, outside))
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
        let changes: Vec<Change> = self.settings.as_object().cloned().into_iter().flatten().collect();
        let (spec, answer);
        let candidate = match outside {
            Some(model) => {
                answer =
                    |question: Question, run: &Run| model.answer(&self.setup, &self.settings, question, run);
                Candidate::Outside { name: &self.label, answer: &answer }
            }
            None => {
                spec = ModelSpec::new(&self.model, Preset::Default, &changes)?;
                Candidate::BuiltIn(&spec)
            }
        };
        let (mut tally, step) = (Tally::default(), test.rows.len().div_ceil(ROWS_SAMPLED));
        let slice = |row: &Observation| test.cell(row).time;
        for rows in test.rows.chunk_by(|a, b| !self.each_slice || slice(a) == slice(b)) {
            let [train, test] = [train, test].map(|part| match self.each_slice {
                true => Cow::Owned(part.with_rows(
                    part.rows.iter().filter(|row| slice(row) == slice(&rows[0])).copied().collect(),
                )),
                false => Cow::Borrowed(part),
            });
            let tests = [TestSet::new(&test, self.setup.better)];
            for fit in candidate.fit(std::slice::from_ref(&train), &tests, run)? {
                // The rows of a protocol by slice are in order of time.
                let groups = rows.chunk_by(|a, b| !self.setup.rules.by_slice || slice(a) == slice(b));
                tally.add_scores(&fit, groups.map(<[_]>::len), run)?;
                tally.add_sample(&fit, &test, step, run)?;
                if self.keep_predictions {
                    tally.kept.append(fit.answers(0..rows.len(), &Predictions::DEFAULT_LEVELS, run)?);
                }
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
}
