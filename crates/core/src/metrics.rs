//! Errors of predictions, and the quality of the rankings that they give.

use serde::{Deserialize, Serialize};

use crate::Better;
use crate::stats::quantile;

/// The five errors of the WS-DREAM benchmark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    pub mae: f64,
    pub rmse: f64,
    /// MAE over the mean true value; `None` where every true value is 0.
    pub nmae: Option<f64>,
    /// The median of |error| / truth, over the rows whose truth is above 0.
    pub mre: Option<f64>,
    /// The 90th percentile of the same.
    pub npre: Option<f64>,
}

/// Collects [`Errors`] row by row.
#[derive(Clone, Debug, Default)]
pub struct ErrorTally {
    count: usize,
    absolute: f64,
    squared: f64,
    truth: f64,
    relative: Vec<f32>,
}

impl ErrorTally {
    pub fn with_capacity(rows: usize) -> Self {
        Self { relative: Vec::with_capacity(rows), ..Self::default() }
    }

    pub fn add(&mut self, prediction: f32, truth: f32) {
        let error = (f64::from(prediction) - f64::from(truth)).abs();
        self.count += 1;
        self.absolute += error;
        self.squared += error * error;
        self.truth += f64::from(truth);
        if truth > 0.0 {
            self.relative.push((error as f32 / truth).min(f32::MAX));
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn finish(mut self) -> Errors {
        let count = self.count.max(1) as f64;
        let positive = !self.relative.is_empty();
        Errors {
            mae: self.absolute / count,
            rmse: (self.squared / count).sqrt(),
            nmae: positive.then(|| self.absolute / self.truth),
            mre: positive.then(|| quantile(&mut self.relative, 0.5).into()),
            npre: positive.then(|| quantile(&mut self.relative, 0.9).into()),
        }
    }
}

/// How good one user's ranking of services is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranking {
    /// NDCG@10. A service's gain is the share of the candidates that are truly worse.
    pub ndcg: f64,
    /// How much worse the top choice truly is than the best candidate.
    pub regret: f64,
}

/// Scores `candidates`, which are (prediction, truth). Tied predictions share their outcomes, so
/// the order of the rows changes nothing. `None` where every order is as good as any other.
pub fn ranking(candidates: &mut [(f32, f32)], better: Better) -> Option<Ranking> {
    const CUTOFF: usize = 10;
    let mut costs: Vec<f32> = candidates.iter().map(|&(_, truth)| better.cost(truth)).collect();
    costs.sort_unstable_by(f32::total_cmp);
    let gain = |cost: f32| (costs.len() - costs.partition_point(|&other| other <= cost)) as f64;
    let discounted = |gains: &mut dyn Iterator<Item = f64>| -> f64 {
        gains.zip(2..CUTOFF + 2).map(|(gain, rank)| gain / (rank as f64).log2()).sum()
    };
    let ideal = discounted(&mut costs.iter().map(|&cost| gain(cost)));
    if ideal == 0.0 {
        return None;
    }
    candidates.sort_unstable_by(|a, b| better.cost(a.0).total_cmp(&better.cost(b.0)));
    let ties = || candidates.chunk_by(|a, b| a.0 == b.0);
    let average = |tie: &[(f32, f32)], of: &dyn Fn(f32) -> f64| {
        tie.iter().map(|&(_, truth)| of(better.cost(truth))).sum::<f64>() / tie.len() as f64
    };
    let mut gains = ties().flat_map(|tie| std::iter::repeat_n(average(tie, &gain), tie.len()));
    Some(Ranking {
        ndcg: discounted(&mut gains) / ideal,
        regret: average(ties().next()?, &|cost| f64::from(cost - costs[0])),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_five_errors_of_a_small_case() {
        let mut tally = ErrorTally::default();
        for (prediction, truth) in [(2.0, 1.0), (2.0, 4.0), (5.0, 5.0), (2.0, 0.0)] {
            tally.add(prediction, truth);
        }
        let errors = tally.finish();
        assert_eq!((errors.mae, errors.rmse), (1.25, 1.5));
        assert_eq!((errors.nmae, errors.mre), (Some(0.5), Some(0.5)));
        assert!((errors.npre.unwrap() - 0.9).abs() < 1e-6);
    }

    #[test]
    fn rankings_of_three_services() {
        let score = |predictions: [f32; 3], better| {
            let mut candidates: Vec<_> = predictions.into_iter().zip([1.0, 2.0, 6.0]).collect();
            ranking(&mut candidates, better).unwrap()
        };
        assert_eq!(score([1.0, 2.0, 3.0], Better::Lower), Ranking { ndcg: 1.0, regret: 0.0 });
        let swapped = score([2.0, 1.0, 3.0], Better::Lower);
        let second = 1.0 / 3_f64.log2();
        assert!((swapped.ndcg - (1.0 + 2.0 * second) / (2.0 + second)).abs() < 1e-12);
        assert_eq!(swapped.regret, 1.0);
        assert_eq!(score([1.0; 3], Better::Lower).regret, 2.0);
        assert_eq!(score([3.0, 2.0, 1.0], Better::Higher).regret, 5.0);
    }
}
