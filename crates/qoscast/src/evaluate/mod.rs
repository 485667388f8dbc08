//! Models compared on the same splits.

mod distance_line;
mod metrics;
mod outside;
mod own_history;
mod replay;
mod request;
mod score;
mod trial;

use qoscast_core::split::{Denominator, Split};
use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Better, Dataset, Error, Parameter, Result, Run, Side, message};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{ModelSpec, Preset, UnknownIds};
use distance_line::DistanceLine;
use metrics::Metrics;
pub use outside::{Answers, OutsideModel, Question};
use replay::{HORIZONS, Replay};
pub use request::{MOST_ROUNDS, Request};
pub use score::{RowPrediction, Scorer, Scores};
pub use trial::{Candidate, Fit, TestSet, Trial};

const SIMPLE_BASELINES: [&str; 2] = ["imean", "umean"];
const DEFAULT_TRAINING_SHARE: f64 = 0.8;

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

fn folds(folds: u32) -> Design {
    Design {
        name: format!("{folds} folds"),
        rule: format!(
            "cuts the observed cells into {folds} random folds, tests on each and trains on the rest"
        ),
        splits: (0..folds.max(1)).map(|index| Split::Fold { index, folds }).collect(),
        replay: None,
    }
}

fn designs(metrics: &Metrics, request: &Request) -> Result<Vec<Design>> {
    let random =
        |_| Design { name: "random".into(), ..density(DEFAULT_TRAINING_SHARE, Denominator::Observed) };
    Ok(match *request {
        Request { test: Some(_), .. } => {
            let rule = "trains on all of the data and tests on the test file".into();
            vec![Design { name: "test file".into(), rule, ..Design::default() }]
        }
        Request { folds: Some(count), .. } => vec![folds(count)],
        Request { last_slices: Some(count), .. } => vec![last_slices(count)],
        Request { replay: true, .. } => vec![replay(Replay::of_metrics(metrics)?)],
        _ if request.density.is_empty() => vec![Replay::of_metrics(metrics).map_or_else(random, replay)],
        _ => request.density.iter().map(|&share| density(share, request.density_of)).collect(),
    })
}

/// One result per split, metric and model, the splits outermost.
pub fn evaluate(metrics: &[Dataset], request: &Request, run: &Run) -> Result<Vec<Evaluation>> {
    request.check()?;
    let mut models = request.models.clone();
    if !models.iter().any(|spec| SIMPLE_BASELINES.contains(&spec.name())) {
        models.push(ModelSpec::new(SIMPLE_BASELINES[0], Preset::Default, &[])?);
    }
    let metrics = Metrics::new(metrics)?;
    let tests = test_sets(&metrics, request, run)?;
    let outside =
        request.outside.iter().map(|own| Candidate::Outside { name: &own.name, answer: &*own.answer });
    let candidates = Vec::from_iter(models.iter().map(Candidate::BuiltIn).chain(outside));
    let mut evaluations = Vec::new();
    for design in designs(&metrics, request)? {
        for (test, mut trials) in
            tests.iter().zip(run_design(&metrics, &tests, &design, &candidates, request, run)?)
        {
            let of_line = trials.pop().filter(|trials| !trials.is_empty());
            let of_outside = trials.split_off(models.len());
            let dropped = match test.data.rows.iter().filter(|row| row.failed()).count() {
                0 => "no test row is dropped".into(),
                failed => {
                    format!("{failed} failed or timed-out probes count in the rankings but not in the errors")
                }
            };
            let evaluation = |model: &str, trials: Vec<Trial>| {
                let (mean, deviation) = summarise(&trials);
                Evaluation {
                    model: model.into(),
                    metric: (metrics.each.len() > 1).then(|| test.data.names.value.clone()),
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
                let (trial, window) = replay[test.metric].own_history(test.better, run)?;
                let settings = serde_json::json!({ "window": window });
                evaluations.push(Evaluation { settings, ..evaluation("own history", vec![trial]) });
            }
        }
    }
    Ok(evaluations)
}

/// One for each metric that has test rows, as yet without a mask.
fn test_sets<'a>(metrics: &'a Metrics, request: &'a Request, run: &Run) -> Result<Vec<TestSet<'a>>> {
    let mut tests = Vec::new();
    for (metric, data) in metrics.each.iter().enumerate() {
        let test = match &request.test {
            Some(given) => {
                let is_own =
                    |test: &&Dataset| metrics.each.len() == 1 || test.names.value == data.names.value;
                let Some(test) = given.iter().find(is_own) else { continue };
                check_test(data, test, run).map(|()| test)?
            }
            None => data,
        };
        let named = Better::from_name(&data.names.value);
        let better = if metric == 0 { request.better.or(named) } else { named.or(request.better) };
        tests.push(TestSet { metric, ..TestSet::new(test, better) });
    }
    match tests.is_empty() {
        true => Err(Error::data("the test data has none of the metrics; check the test file")),
        false => Ok(tests),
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
    let mut unknown_ids = UnknownIds::default();
    for side in Side::BOTH {
        for id in test.entities(side).ids.names() {
            unknown_ids.count(side, id, data.entities(side).ids.find(id).unwrap_or(crate::Query::UNKNOWN));
        }
    }
    unknown_ids.report(run);
    Ok(())
}

/// For each test set, the trials of each candidate, and then those of the distance line, if any.
fn run_design(
    metrics: &Metrics,
    tests: &[TestSet],
    design: &Design,
    candidates: &[Candidate],
    request: &Request,
    run: &Run,
) -> Result<Vec<Vec<Vec<Trial>>>> {
    let mut trials = vec![vec![Vec::new(); candidates.len() + 1]; tests.len()];
    for round in 0..request.rounds() {
        let run = run.with_seed(run.seed.wrapping_add(round.into()));
        if let Some(replays) = &design.replay {
            let better = Vec::from_iter(tests.iter().map(|test| test.better));
            for (index, &candidate) in candidates.iter().enumerate() {
                let found = Replay::trials(replays, candidate, &better, &run)?;
                trials.iter_mut().zip(found).for_each(|(trials, trial)| trials[index].push(trial));
            }
        }
        let mut try_all = |train: &[Dataset], tests: &[TestSet]| {
            for (index, candidate) in candidates.iter().enumerate() {
                for (fit, trials) in candidate.fit(train, tests, &run)?.iter().zip(&mut trials) {
                    trials[index].push(fit.trial(&run)?);
                }
            }
            for (&test, trials) in tests.iter().zip(&mut trials) {
                let line = DistanceLine::new(&train[test.metric]).map(|line| line.trial(test, &run));
                trials[candidates.len()].extend(line.transpose()?);
            }
            Ok::<_, Error>(())
        };
        if request.test.is_some() {
            try_all(&metrics.each, tests)?;
        }
        for split in &design.splits {
            let (train, masks) = metrics.split(split, run.seed)?;
            let masked =
                tests.iter().map(|&test| TestSet { training_mask: Some(&masks[test.metric]), ..test });
            try_all(&train, &Vec::from_iter(masked))?;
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
