//! Models compared on the same splits.

mod distance_line;
mod metrics;
mod outside;
mod own_history;
mod replay;
mod score;

use std::time::Instant;

use qoscast_core::split::{Denominator, Split};
use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Better, Dataset, Error, Observation, Parameter, Result, Run, Side, message};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Model, ModelSpec, Preset, Strangers};
use distance_line::DistanceLine;
use metrics::Metrics;
pub use outside::{Answers, OutsideModel, Question};
use replay::{HORIZONS, Replay};
pub use score::{Outcome, Scorer, Scores};

const SIMPLE_BASELINES: [&str; 2] = ["imean", "umean"];
const DEFAULT_TRAINING_SHARE: f64 = 0.8;
pub const MOST_ROUNDS: u32 = 1000;

/// Where the test rows come from.
#[derive(Clone, Debug, Default)]
pub enum Holdout {
    /// A replay where the data has time; otherwise a random fifth.
    #[default]
    Auto,
    /// A data set for each of the metrics that are to be scored.
    Test(Vec<Dataset>),
    Densities(Vec<f64>, Denominator),
    Folds(u32),
    LastSlices(u32),
    /// Fits on the first half of the times, and then predicts and learns the rest, batch by batch.
    Replay,
}

#[derive(Clone)]
pub struct Request {
    /// A simple baseline is added unless one is among them.
    pub models: Vec<ModelSpec>,
    /// Their results follow those of `models`.
    pub outside: Vec<OutsideModel>,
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
    /// In a replay, the scores of each horizon.
    #[serde(skip)]
    pub horizons: Vec<Scores>,
}

/// One model on one kind of split.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    pub model: String,
    /// Present where the data has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<String>,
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
    /// In a replay, whether the model stayed as it was fitted, since it cannot be updated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen: Option<bool>,
    /// In a replay, the mean scores of each `horizon` that has rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub horizons: Vec<Map<String, Value>>,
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
pub struct TimedFit {
    pub model: Model,
    train: usize,
    fit_seconds: f64,
}

impl TimedFit {
    pub fn new(spec: &ModelSpec, train: &Dataset, run: &Run) -> Result<Self> {
        let start = Instant::now();
        let model = Model::fit(train, spec, run)?;
        Ok(Self { model, fit_seconds: start.elapsed().as_secs_f64(), train: train.successes().count() })
    }

    /// One for each metric: of one model, which they share, if it takes several.
    fn of_metrics(spec: &ModelSpec, train: &[Dataset], run: &Run) -> Result<Vec<Self>> {
        if !spec.entry.adapts {
            return train.iter().map(|train| Self::new(spec, train, run)).collect();
        }
        let start = Instant::now();
        let model = Model::fit_metrics(train, spec, run)?;
        let fit_seconds = start.elapsed().as_secs_f64();
        let of = |train: &Dataset| {
            Ok(Self {
                model: model.metric(&train.names.value)?,
                fit_seconds,
                train: train.successes().count(),
            })
        };
        train.iter().map(of).collect()
    }

    pub fn test<'a>(
        &self,
        test: &Dataset,
        rows: impl Iterator<Item = &'a Observation> + Clone,
        better: Option<Better>,
        run: &Run,
    ) -> Result<Trial> {
        let start = Instant::now();
        let scores = self.model.score_rows(test, rows, better, run)?;
        let predict_seconds = start.elapsed().as_secs_f64();
        Ok(Trial {
            train: self.train,
            scores,
            fit_seconds: self.fit_seconds,
            predict_seconds,
            horizons: Vec::new(),
        })
    }
}

/// The splits whose results are averaged into one line. None means a replay, or the separate test data.
#[derive(Default)]
struct Design {
    name: String,
    rule: String,
    splits: Vec<Split>,
    /// One for each metric.
    replay: Option<Vec<Replay>>,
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
        replay: None,
    }
}

fn last_slices(count: u32) -> Design {
    Design {
        name: format!("last {count} slices"),
        rule: format!("tests on the last {count} time slices and trains on the earlier ones"),
        splits: vec![Split::LastSlices(count)],
        replay: None,
    }
}

fn replay(replay: Vec<Replay>) -> Design {
    Design { name: "replay".into(), rule: replay[0].rule(), splits: Vec::new(), replay: Some(replay) }
}

fn designs(metrics: &Metrics, holdout: &Holdout) -> Result<Vec<Design>> {
    let random =
        |_| Design { name: "random".into(), ..density(DEFAULT_TRAINING_SHARE, Denominator::Observed) };
    Ok(match *holdout {
        Holdout::Auto => vec![Replay::of_metrics(metrics).map_or_else(random, replay)],
        Holdout::Replay => vec![replay(Replay::of_metrics(metrics)?)],
        Holdout::Test(_) => {
            let rule = "trains on all of the data and tests on the test file".into();
            vec![Design { name: "test file".into(), rule, ..Design::default() }]
        }
        Holdout::Densities(ref shares, of) => shares.iter().map(|&share| density(share, of)).collect(),
        Holdout::Folds(folds) => vec![Design {
            name: format!("{folds} folds"),
            rule: format!(
                "cuts the observed cells into {folds} random folds, tests on each and trains on the rest"
            ),
            splits: (0..folds.clamp(1, MOST_ROUNDS)).map(|index| Split::Fold { index, folds }).collect(),
            replay: None,
        }],
        Holdout::LastSlices(count) => vec![last_slices(count)],
    })
}

/// One result per split, metric and model, the splits outermost.
pub fn evaluate(metrics: &[Dataset], request: &Request, run: &Run) -> Result<Vec<Evaluation>> {
    let too_many_folds = matches!(request.holdout, Holdout::Folds(folds) if folds > MOST_ROUNDS);
    if !(1..=MOST_ROUNDS).contains(&request.rounds) || too_many_folds {
        return Err(Error::usage(format!("rounds and folds are from 1 to {MOST_ROUNDS}")));
    }
    let mut models = request.models.clone();
    if !models.iter().any(|spec| SIMPLE_BASELINES.contains(&spec.name())) {
        models.push(ModelSpec::new(SIMPLE_BASELINES[0], Preset::Default, &[])?);
    }
    let metrics = Metrics::new(metrics)?;
    let mut scored = Vec::new();
    for (place, data) in metrics.each.iter().enumerate() {
        let test = match &request.holdout {
            Holdout::Test(tests) => {
                let is_own =
                    |test: &&Dataset| metrics.each.len() == 1 || test.names.value == data.names.value;
                let Some(test) = tests.iter().find(is_own) else { continue };
                check_test(data, test, run).map(|()| test)?
            }
            _ => data,
        };
        let named = Better::from_name(&data.names.value);
        scored.push(Scored {
            place,
            test,
            better: if place == 0 { request.better.or(named) } else { named.or(request.better) },
        });
    }
    if scored.is_empty() {
        return Err(Error::data("the test data has none of the metrics; check the test file"));
    }
    let mut evaluations = Vec::new();
    for design in designs(&metrics, &request.holdout)? {
        for (scored, mut trials) in
            scored.iter().zip(run_design(&metrics, &scored, &design, &models, request, run)?)
        {
            let of_line = trials.pop().filter(|trials| !trials.is_empty());
            let of_outside = trials.split_off(models.len());
            let dropped = match scored.test.rows.iter().filter(|row| row.failed()).count() {
                0 => "no test row is dropped".into(),
                failed => {
                    format!("{failed} failed or timed-out probes count in the rankings but not in the errors")
                }
            };
            let evaluation = |model: &str, trials: Vec<Trial>| {
                let (mean, deviation) = summarise(&trials);
                Evaluation {
                    model: model.into(),
                    metric: (metrics.each.len() > 1).then(|| scored.test.names.value.clone()),
                    mean,
                    deviation,
                    split: design.name.clone(),
                    protocol: format!("{}; {dropped}", design.rule),
                    baseline: true,
                    frozen: design.replay.as_ref().map(|_| false),
                    horizons: by_horizon(&trials),
                    settings: Value::Null,
                    seed: run.seed,
                    trials,
                }
            };
            for (index, (spec, trials)) in models.iter().zip(trials).enumerate() {
                evaluations.push(Evaluation {
                    baseline: index >= request.models.len(),
                    frozen: design.replay.as_ref().map(|_| !spec.entry.adapts),
                    settings: spec.settings().clone(),
                    ..evaluation(spec.name(), trials)
                });
            }
            for (model, trials) in request.outside.iter().zip(of_outside) {
                let frozen = design.replay.as_ref().map(|_| true);
                evaluations.push(Evaluation { baseline: false, frozen, ..evaluation(&model.name, trials) });
            }
            evaluations.extend(of_line.map(|trials| evaluation(distance_line::NAME, trials)));
            if let Some(replay) = &design.replay {
                let (trial, window) = replay[scored.place].own_history(scored.better, run)?;
                let settings = serde_json::json!({ "window": window });
                evaluations.push(Evaluation { settings, ..evaluation("own history", vec![trial]) });
            }
        }
    }
    Ok(evaluations)
}

/// A metric that has test rows.
struct Scored<'a> {
    place: usize,
    /// What those rows belong to.
    test: &'a Dataset,
    better: Option<Better>,
}

impl Scored<'_> {
    fn rows(&self, masks: &[Vec<bool>]) -> impl Iterator<Item = &Observation> + Clone {
        let mask = masks.get(self.place);
        self.test
            .rows
            .iter()
            .enumerate()
            .filter(move |&(at, _)| mask.is_none_or(|mask| !mask[at]))
            .map(|(_, row)| row)
    }
}

fn by_horizon(trials: &[Trial]) -> Vec<Map<String, Value>> {
    let with_rows = (0..).zip(HORIZONS).zip(&trials[0].horizons).filter(|(_, scores)| scores.test > 0);
    let mean = |((index, name), _): ((usize, &str), _)| {
        let scores = Vec::from_iter(trials.iter().map(|trial| &trial.horizons[index]));
        [("horizon".into(), name.into())].into_iter().chain(summarise(&scores).0).collect()
    };
    with_rows.map(mean).collect()
}

fn check_test(data: &Dataset, test: &Dataset, run: &Run) -> Result<()> {
    if test.successes().next().is_none() {
        return Err(Error::data("no test row has a value")
            .advise(message!["check the test file and ", Parameter::MaxValue]));
    }
    let mut strangers = Strangers::default();
    for side in Side::BOTH {
        for id in test.entities(side).ids.names() {
            strangers.count(side, id, data.entities(side).ids.find(id).unwrap_or(crate::Query::UNKNOWN));
        }
    }
    strangers.report(run);
    Ok(())
}

/// For each metric, the trials of each model, of each outside one, and of the distance line, if any.
fn run_design(
    metrics: &Metrics,
    scored: &[Scored],
    design: &Design,
    models: &[ModelSpec],
    request: &Request,
    run: &Run,
) -> Result<Vec<Vec<Vec<Trial>>>> {
    let of_line = models.len() + request.outside.len();
    let mut trials = vec![vec![Vec::new(); of_line + 1]; scored.len()];
    for round in 0..request.rounds {
        let run = run.with_seed(run.seed.wrapping_add(round.into()));
        if let Some(replays) = &design.replay {
            let better = Vec::from_iter(scored.iter().map(|scored| scored.better));
            for (index, spec) in models.iter().enumerate() {
                let found = Replay::trials(replays, spec, &better, &run)?;
                trials.iter_mut().zip(found).for_each(|(trials, trial)| trials[index].push(trial));
            }
            for (index, model) in (models.len()..).zip(&request.outside) {
                for (own, trials) in scored.iter().zip(&mut trials) {
                    trials[index].push(replays[own.place].outside_trial(model, own.better, &run)?);
                }
            }
        }
        // `masks` marks the training rows, where the test rows lie among them.
        let mut test = |train: &[Dataset], masks: &[Vec<bool>]| {
            for (index, spec) in models.iter().enumerate() {
                let fits = TimedFit::of_metrics(spec, train, &run)?;
                for (own, trials) in scored.iter().zip(&mut trials) {
                    trials[index].push(fits[own.place].test(own.test, own.rows(masks), own.better, &run)?);
                }
            }
            for (index, model) in (models.len()..).zip(&request.outside) {
                for (own, trials) in scored.iter().zip(&mut trials) {
                    let test = &own.test.with_rows(own.rows(masks).copied().collect());
                    trials[index].push(model.trial(
                        Question { train: &train[own.place], test },
                        own.better,
                        &run,
                    )?);
                }
            }
            for (own, trials) in scored.iter().zip(&mut trials) {
                let line = DistanceLine::new(&train[own.place]);
                trials[of_line].extend(line.map(|line| line.trial(own.test, own.rows(masks), own.better)));
            }
            Ok::<_, Error>(())
        };
        if let Holdout::Test(_) = &request.holdout {
            test(&metrics.each, &[])?;
        }
        for split in &design.splits {
            let (train, masks) = metrics.split(split, run.seed)?;
            test(&train, &masks)?;
        }
    }
    Ok(trials)
}

/// The mean of each field of the trials, and its deviation.
pub fn summarise(trials: &[impl Serialize]) -> (Map<String, Value>, Map<String, Value>) {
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
