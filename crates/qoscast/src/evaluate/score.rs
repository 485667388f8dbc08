//! How well predictions match test rows.

use qoscast_core::metrics::{ErrorTally, Errors, ranking};
use qoscast_core::stats::{mean_and_deviation, median, mix};
use qoscast_core::{Better, Dataset, Distribution, Observation, Query, Result, Run};
use serde::{Deserialize, Serialize};

use crate::recommend::Criterion;
use crate::{Basis, Model, Predictions};

/// Of more test rows than this, rankings are scored on a sample of the users' slices.
const MOST_RANKED_ROWS: usize = 1_000_000;
const FASTEST_ONE_IN: usize = 20;
const ROWS_PER_ROUND: usize = 1 << 16;

/// What a model said about one test row.
#[derive(Clone, Copy, Debug)]
pub struct RowPrediction {
    pub prediction: f32,
    pub mean: Option<f32>,
    /// The 80% interval.
    pub interval: Option<(f32, f32)>,
    /// What a ranking goes by: the median with failures counted, or `None` among the failures.
    pub rank_by: Option<f32>,
    pub failure_rate: Option<f32>,
    /// Whether the pair was absent from the training rows.
    pub unseen: bool,
}

impl RowPrediction {
    pub(super) fn of(values: &Distribution, failure_rate: f32, unseen: bool, better: Option<Better>) -> Self {
        let [low, high] = Predictions::DEFAULT_LEVELS;
        Self {
            prediction: values.median(),
            mean: Some(values.mean()),
            interval: Some((values.quantile(low), values.quantile(high))),
            rank_by: better.and_then(|better| Criterion::Quantile(0.5).score(values, failure_rate, better)),
            failure_rate: Some(failure_rate),
            unseen,
        }
    }

    /// Of a model that gives nothing but a number.
    pub fn point(prediction: f32, unseen: bool) -> Self {
        Self { prediction, mean: None, interval: None, rank_by: Some(prediction), failure_rate: None, unseen }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Test rows with a value.
    pub test: usize,
    #[serde(flatten)]
    pub errors: Errors,
    /// The median relative error of the twentieth of the rows whose truth is best; `None` where it is
    /// not known whether lower is better.
    pub fastest_mre: Option<f64>,
    pub rmse_of_mean: Option<f64>,
    /// The share of the truths inside the 80% interval, and the interval's mean width.
    pub coverage: Option<f64>,
    pub interval_width: Option<f64>,
    /// The mean pinball loss of the median and the ends of that interval.
    pub pinball: Option<f64>,
    /// The mean squared error of the failure rate, over all test rows; `None` where none failed.
    pub brier: Option<f64>,
    /// `None` where it is not known whether lower is better, or no user has two services to rank.
    pub ndcg_at_10: Option<f64>,
    pub regret: Option<f64>,
    /// Test rows whose pair has no training row, and the errors on those alone.
    pub unseen_test: usize,
    pub unseen_mae: Option<f64>,
    pub unseen_rmse: Option<f64>,
}

#[derive(Default)]
struct Mean {
    sum: f64,
    count: usize,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
    }

    fn get(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

/// Collects [`Scores`] row by row. Failed probes count in the Brier score and in the rankings,
/// as the worst value, and nowhere else.
#[derive(Default)]
pub struct Scorer {
    better: Option<Better>,
    errors: ErrorTally,
    squared_of_mean: Mean,
    covered: Mean,
    width: Mean,
    pinball: Mean,
    brier: Mean,
    any_failed: bool,
    unseen: [Mean; 2],
    ranked_one_in: u64,
    ranked: Vec<(Observation, Option<f32>)>,
    /// (truth, relative error) of the ranked rows whose truth is above 0.
    relative: Vec<(f32, f32)>,
}

impl Scorer {
    /// `rows` is how many test rows will come.
    pub fn new(rows: usize, better: Option<Better>) -> Self {
        let ranked_one_in = rows.div_ceil(MOST_RANKED_ROWS).max(1) as u64;
        Self { better, errors: ErrorTally::with_capacity(rows), ranked_one_in, ..Self::default() }
    }

    /// A user's rows of one `period`, such as a slice, are ranked together.
    pub fn add(&mut self, row: &Observation, period: u32, predicted: &RowPrediction) {
        let list = u64::from(row.user) << 32 | u64::from(period);
        if self.better.is_some() && mix(list).is_multiple_of(self.ranked_one_in) {
            self.ranked.push((Observation { time: period.into(), ..*row }, predicted.rank_by));
            if !row.failed() && row.value > 0.0 {
                self.relative.push((row.value, (predicted.prediction / row.value - 1.0).abs().min(f32::MAX)));
            }
        }
        if let Some(rate) = predicted.failure_rate {
            self.brier.add(f64::from(rate - f32::from(row.failed())).powi(2));
        }
        if row.failed() {
            self.any_failed = true;
            return;
        }
        let error = |value: f32| f64::from(value) - f64::from(row.value);
        self.errors.add(predicted.prediction, row.value);
        if let Some(mean) = predicted.mean {
            self.squared_of_mean.add(error(mean).powi(2));
        }
        if let Some((low, high)) = predicted.interval {
            self.covered.add((low..=high).contains(&row.value).into());
            self.width.add((high - low).into());
            let [below, above] = Predictions::DEFAULT_LEVELS.map(f64::from);
            for (level, quantile) in [(below, low), (0.5, predicted.prediction), (above, high)] {
                self.pinball.add((-level * error(quantile)).max((1.0 - level) * error(quantile)));
            }
        }
        if predicted.unseen {
            self.unseen[0].add(error(predicted.prediction).abs());
            self.unseen[1].add(error(predicted.prediction).powi(2));
        }
    }

    /// The mean NDCG and regret over each user's list of test services in each slice.
    fn rankings(&mut self) -> Option<(f64, f64)> {
        let better = self.better?;
        let values = self.ranked.iter().filter(|(row, _)| !row.failed()).map(|(row, _)| row.value);
        let worst = values.max_by(|a, b| better.cost(*a).total_cmp(&better.cost(*b)))?;
        self.ranked.sort_by_key(|(row, _)| (row.user, row.time, row.service));
        let lists = self.ranked.chunk_by(|(a, _), (b, _)| (a.user, a.time) == (b.user, b.time));
        let scored = lists.filter_map(|list| {
            let candidates = list.chunk_by(|(a, _), (b, _)| a.service == b.service).map(|repeats| {
                let truths = repeats.iter().map(|(row, _)| if row.failed() { worst } else { row.value });
                (repeats[0].1.unwrap_or(better.cost(f32::INFINITY)), median(&mut truths.collect::<Vec<_>>()))
            });
            ranking(&mut candidates.collect::<Vec<_>>(), better).map(|list| (list.ndcg, list.regret))
        });
        let (ndcg, regret): (Vec<f64>, Vec<f64>) = scored.unzip();
        (!ndcg.is_empty()).then(|| (mean_and_deviation(ndcg).0, mean_and_deviation(regret).0))
    }

    fn fastest_mre(&mut self) -> Option<f64> {
        let (better, last) = (self.better?, self.relative.len().checked_sub(1)? / FASTEST_ONE_IN);
        let by_truth = |a: &(f32, f32), b: &(f32, f32)| better.cost(a.0).total_cmp(&better.cost(b.0));
        let slowest = *self.relative.select_nth_unstable_by(last, by_truth).1;
        // Ties are all in, so that the order of the rows changes nothing.
        let fastest = self.relative.iter().filter(|row| by_truth(row, &slowest).is_le());
        Some(median(&mut Vec::from_iter(fastest.map(|&(_, error)| error))).into())
    }

    pub fn finish(mut self) -> Scores {
        let (ndcg_at_10, regret) = self.rankings().unzip();
        Scores {
            test: self.errors.count(),
            fastest_mre: self.fastest_mre(),
            errors: self.errors.finish(),
            rmse_of_mean: self.squared_of_mean.get().map(f64::sqrt),
            coverage: self.covered.get(),
            interval_width: self.width.get(),
            pinball: self.pinball.get(),
            brier: self.brier.get().filter(|_| self.any_failed),
            ndcg_at_10,
            regret,
            unseen_test: self.unseen[0].count,
            unseen_mae: self.unseen[0].get(),
            unseen_rmse: self.unseen[1].get().map(f64::sqrt),
        }
    }
}

impl Model {
    pub(super) fn row_predictions(
        &self,
        cells: &[Query],
        better: Option<Better>,
        run: &Run,
    ) -> Result<Vec<RowPrediction>> {
        self.map_answers(cells, run, |answer| {
            RowPrediction::of(
                answer.distribution,
                answer.failure_rate,
                answer.basis != Basis::Measured,
                better,
            )
        })
    }

    /// Scores the model on `rows`, which belong to `data`, without holding all their predictions.
    pub fn score_rows<'a>(
        &self,
        data: &Dataset,
        rows: impl Iterator<Item = &'a Observation> + Clone,
        better: Option<Better>,
        run: &Run,
    ) -> Result<Scores> {
        let model = self.with_attributes(&data.users, &data.services);
        let (renumber, better) = (model.renumbering(data)?, self.better(better).ok());
        score(data, rows, better, run, |_, round| {
            model.row_predictions(&Vec::from_iter(round.iter().map(|row| renumber(row))), better, run)
        })
    }
}

/// Scores `rows` of `data`, some at a time. `predict` is also told how many came before those.
pub(super) fn score<'a>(
    data: &Dataset,
    mut rows: impl Iterator<Item = &'a Observation> + Clone,
    better: Option<Better>,
    run: &Run,
    predict: impl Fn(usize, &[&Observation]) -> Result<Vec<RowPrediction>>,
) -> Result<Scores> {
    let count = rows.clone().count();
    let (mut scorer, task) = (Scorer::new(count, better), run.task("predicting", count as u64));
    for done in (0..count).step_by(ROWS_PER_ROUND) {
        let round = Vec::from_iter(rows.by_ref().take(ROWS_PER_ROUND));
        for (row, predicted) in round.iter().zip(predict(done, &round)?) {
            scorer.add(row, data.cell(row).time, &predicted);
        }
        task.advance(round.len() as u64)?;
    }
    Ok(scorer.finish())
}
