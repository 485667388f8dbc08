//! Models compared on the same splits.

mod score;

use std::time::Instant;

use qoscast_core::split::{self, Denominator, Split};
use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Better, Dataset, Error, Observation, Result, Run, Side};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Model, ModelSpec, Preset, Strangers};
pub use score::{Outcome, Scorer, Scores};

const SIMPLE_BASELINES: [&str; 2] = ["imean", "umean"];
const DEFAULT_TRAINING_SHARE: f64 = 0.8;
pub(crate) const MOST_ROUNDS: u32 = 1000;

/// Where the test rows come from.
#[derive(Clone, Debug, Default)]
pub enum Holdout {
    /// The last tenth of the slices where the data has time; otherwise a random fifth.
    #[default]
    Auto,
    Test(Box<Dataset>),
    Densities(Vec<f64>, Denominator),
    Folds(u32),
    LastSlices(u32),
}

#[derive(Clone)]
pub struct Request {
    /// A simple baseline is added unless one is among them.
    pub models: Vec<ModelSpec>,
    pub holdout: Holdout,
    /// Round `i` splits and fits with the seed plus `i`.
    pub rounds: u32,
    pub better: Option<Better>,
}

/// One fit and its test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// Training rows with a value.
    pub train: usize,
    #[serde(flatten)]
    pub scores: Scores,
    pub fit_seconds: f64,
    pub predict_seconds: f64,
}

/// One model on one kind of split.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    pub model: &'static str,
    /// The fields of [`Trial`], each the mean over `trials`.
    #[serde(flatten)]
    pub mean: Map<String, Value>,
    /// Their sample standard deviations; empty after a single trial.
    pub deviation: Map<String, Value>,
    /// A short name of the split, and its rules in full.
    pub split: String,
    pub protocol: String,
    /// Whether the model was added for comparison.
    pub baseline: bool,
    pub settings: Value,
    pub seed: u64,
    pub trials: Vec<Trial>,
}

/// Fits `spec` on `train` and scores it on `rows`, which belong to `test`.
pub fn trial<'a>(
    spec: &ModelSpec,
    train: &Dataset,
    test: &Dataset,
    rows: impl Iterator<Item = &'a Observation> + Clone,
    better: Option<Better>,
    run: &Run,
) -> Result<Trial> {
    TimedFit::new(spec, train, run)?.test(test, rows, better, run)
}

/// The first half of a [`trial`], for a model that is tested more than once.
pub(crate) struct TimedFit {
    pub(crate) model: Model,
    train: usize,
    fit_seconds: f64,
}

impl TimedFit {
    pub(crate) fn new(spec: &ModelSpec, train: &Dataset, run: &Run) -> Result<Self> {
        let start = Instant::now();
        let model = Model::fit(train, spec, run)?;
        Ok(Self { model, fit_seconds: start.elapsed().as_secs_f64(), train: train.successes().count() })
    }

    pub(crate) fn test<'a>(
        &self,
        test: &Dataset,
        rows: impl Iterator<Item = &'a Observation> + Clone,
        better: Option<Better>,
        run: &Run,
    ) -> Result<Trial> {
        let start = Instant::now();
        let scores = self.model.score_rows(test, rows, better, run)?;
        let predict_seconds = start.elapsed().as_secs_f64();
        Ok(Trial { train: self.train, scores, fit_seconds: self.fit_seconds, predict_seconds })
    }
}

/// The splits whose results are averaged into one line. None means the separate test data.
struct Design {
    name: String,
    rule: String,
    splits: Vec<Split>,
}

fn density(share: f64, of: Denominator) -> Design {
    let cells = match of {
        Denominator::All => "all cells",
        Denominator::Observed => "the observed cells",
    };
    Design {
        name: format!("density {share}"),
        rule: format!("trains on a random share of {share} of {cells} and tests on the other observed cells"),
        splits: vec![Split::Density { share, of }],
    }
}

fn last_slices(count: u32) -> Design {
    Design {
        name: format!("last {count} slices"),
        rule: format!("tests on the last {count} time slices and trains on the earlier ones"),
        splits: vec![Split::LastSlices(count)],
    }
}

fn designs(data: &Dataset, holdout: &Holdout) -> Vec<Design> {
    match *holdout {
        Holdout::Auto => match split::slices_with_values(data).len() as u32 {
            ..2 => vec![Design {
                name: "random".into(),
                ..density(DEFAULT_TRAINING_SHARE, Denominator::Observed)
            }],
            slices => vec![last_slices((slices / 10).max(1))],
        },
        Holdout::Test(_) => {
            let rule = "trains on all of the data and tests on the test file".into();
            vec![Design { name: "test file".into(), rule, splits: Vec::new() }]
        }
        Holdout::Densities(ref shares, of) => shares.iter().map(|&share| density(share, of)).collect(),
        Holdout::Folds(folds) => vec![Design {
            name: format!("{folds} folds"),
            rule: format!(
                "cuts the observed cells into {folds} random folds, tests on each and trains on the rest"
            ),
            splits: (0..folds.clamp(1, MOST_ROUNDS)).map(|index| Split::Fold { index, folds }).collect(),
        }],
        Holdout::LastSlices(count) => vec![last_slices(count)],
    }
}

/// One result per split and model, the splits outermost.
pub fn evaluate(data: &Dataset, request: &Request, run: &Run) -> Result<Vec<Evaluation>> {
    let too_many_folds = matches!(request.holdout, Holdout::Folds(folds) if folds > MOST_ROUNDS);
    if !(1..=MOST_ROUNDS).contains(&request.rounds) || too_many_folds {
        return Err(Error::Usage(format!("rounds and folds are from 1 to {MOST_ROUNDS}")));
    }
    let mut models = request.models.clone();
    if !models.iter().any(|spec| SIMPLE_BASELINES.contains(&spec.name())) {
        models.push(ModelSpec::new(SIMPLE_BASELINES[0], Preset::Default, &[])?);
    }
    let mut failed = data.rows.iter().filter(|row| row.failed()).count();
    if let Holdout::Test(test) = &request.holdout {
        failed = test.rows.iter().filter(|row| row.failed()).count();
        check_test(data, test, run)?;
    }
    let mut evaluations = Vec::new();
    for design in designs(data, &request.holdout) {
        let trials = run_design(data, &design, &models, request, run)?;
        let dropped = match failed {
            0 => "no test row is dropped".into(),
            _ => format!("{failed} failed or timed-out probes count in the rankings but not in the errors"),
        };
        for (index, (spec, trials)) in models.iter().zip(trials).enumerate() {
            let (mean, deviation) = summarise(&trials);
            evaluations.push(Evaluation {
                model: spec.name(),
                mean,
                deviation,
                split: design.name.clone(),
                protocol: format!("{}; {dropped}", design.rule),
                baseline: index >= request.models.len(),
                settings: spec.settings().clone(),
                seed: run.seed,
                trials,
            });
        }
    }
    Ok(evaluations)
}

fn check_test(data: &Dataset, test: &Dataset, run: &Run) -> Result<()> {
    if test.successes().next().is_none() {
        return Err(Error::Data("no test row has a value; check the test file and --max-value".into()));
    }
    let mut strangers = Strangers::default();
    for side in Side::BOTH {
        for id in test.entities(side).ids.names() {
            strangers.count(side, id, data.entities(side).ids.find(id).unwrap_or(crate::Cell::UNKNOWN));
        }
    }
    strangers.report(run);
    Ok(())
}

/// The trials of each model.
fn run_design(
    data: &Dataset,
    design: &Design,
    models: &[ModelSpec],
    request: &Request,
    run: &Run,
) -> Result<Vec<Vec<Trial>>> {
    let mut trials = vec![Vec::new(); models.len()];
    for round in 0..request.rounds {
        let run = run.with_seed(run.seed.wrapping_add(round.into()));
        if let Holdout::Test(test) = &request.holdout {
            for (spec, trials) in models.iter().zip(&mut trials) {
                trials.push(trial(spec, data, test, test.rows.iter(), request.better, &run)?);
            }
        }
        for split in &design.splits {
            let mask = split.training_mask(data, run.seed)?;
            let train = split::part(data, &mask, true);
            let rows = data.rows.iter().zip(&mask).filter(|&(_, &train)| !train).map(|(row, _)| row);
            for (spec, trials) in models.iter().zip(&mut trials) {
                trials.push(trial(spec, &train, data, rows.clone(), request.better, &run)?);
            }
        }
    }
    Ok(trials)
}

pub(crate) fn summarise(trials: &[Trial]) -> (Map<String, Value>, Map<String, Value>) {
    let objects: Vec<Value> = trials.iter().map(qoscast_core::settings::to_json).collect();
    let (mut means, mut deviations) = (Map::new(), Map::new());
    for (key, first) in objects[0].as_object().into_iter().flatten() {
        let values: Vec<f64> = objects.iter().filter_map(|object| object[key].as_f64()).collect();
        let (mean, deviation) = mean_and_deviation(values.iter().copied());
        let mean = match (values.is_empty(), first.is_u64()) {
            (true, _) => Value::Null,
            (false, true) => (mean.round() as u64).into(),
            (false, false) => mean.into(),
        };
        means.insert(key.clone(), mean);
        if values.len() > 1 {
            deviations.insert(key.clone(), deviation.into());
        }
    }
    (means, deviations)
}
