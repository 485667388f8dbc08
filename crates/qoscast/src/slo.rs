//! Service-level objectives, and the chance that a probe meets all of several.

use qoscast_core::{Better, Error, Query, Result, Run};
use qoscast_io::limits::METRICS;
use qoscast_io::parse_value;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::model::{BATCH, in_batches};
use crate::{Answer, Basis, Model};

/// A value that a probe is to be at least as good as, in its metric's unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slo {
    /// `None` for the one that the model answers for.
    #[serde(default)]
    pub metric: Option<String>,
    pub limit: f32,
}

impl From<f32> for Slo {
    fn from(limit: f32) -> Self {
        Self { metric: None, limit }
    }
}

/// One SLO, checked against a model.
pub(crate) struct CheckedSlo {
    /// Answers for its metric.
    pub model: Model,
    limit: f32,
    better: Better,
}

/// What one SLO comes to for one pair.
#[derive(Clone, Copy, Default)]
struct Marginal {
    /// That a probe which succeeds meets it.
    chance: f32,
    failure_rate: f32,
    measured: bool,
}

impl CheckedSlo {
    fn marginal(&self, answer: &Answer) -> Marginal {
        let chance = match self.better {
            Better::Lower => answer.distribution.chance_at_most(self.limit),
            Better::Higher => 1.0 - answer.distribution.chance_below(self.limit),
        };
        Marginal { chance, failure_rate: answer.failure_rate, measured: answer.basis == Basis::Measured }
    }

    /// That a probe succeeds and meets this SLO.
    pub fn chance(&self, answer: &Answer) -> f32 {
        self.marginal(answer).chance * (1.0 - answer.failure_rate)
    }
}

/// SLOs that are all to be met, from [`Model::objective`].
pub struct Objective {
    model: Model,
    pub(crate) terms: Vec<CheckedSlo>,
}

impl Model {
    /// Reads `VALUE` or `METRIC=VALUE`, such as `0.2`, `200ms` or `throughput_mbps=1Gbps`.
    pub fn parse_slo(&self, text: &str) -> Result<Slo> {
        let (metric, value) =
            text.rsplit_once('=').map_or((None, text), |(name, value)| (Some(name.trim()), value));
        let limit = parse_value(value, self.metric_or_default(metric)?.conventions().unit.as_deref())?;
        Ok(Slo { metric: metric.map(str::to_owned), limit })
    }

    /// `better` is for the metric that the model answers for, and for any whose name does not say.
    pub fn objective(&self, slos: &[Slo], better: Option<Better>) -> Result<Objective> {
        let mut terms: Vec<CheckedSlo> = Vec::new();
        for Slo { metric, limit } in slos {
            let model = self.metric_or_default(metric.as_deref())?;
            if !(limit.is_finite() && *limit >= 0.0) {
                return Err(Error::usage(format!("an SLO is 0 or more, not {limit}")));
            } else if terms.iter().any(|term| term.model.metric_place() == model.metric_place()) {
                return Err(Error::usage(format!(
                    "{} has two SLOs; give one for each metric, as NAME=VALUE",
                    model.names().value
                )));
            }
            let named = model.better(None).ok().filter(|_| model.metric_place() != self.metric_place());
            terms.push(CheckedSlo { better: model.better(named.or(better))?, limit: *limit, model });
        }
        match terms.is_empty() {
            true => Err(Error::usage("give at least one SLO")),
            false => Ok(Objective { model: self.clone(), terms }),
        }
    }

    /// [`Objective::for_each_chance`] where there is one, and else just the answers.
    pub(crate) fn for_each_chance(
        &self,
        objective: Option<&Objective>,
        cells: &[Query],
        mut visit: impl FnMut(&Answer, Option<f32>),
    ) {
        match objective {
            Some(objective) => objective.for_each_chance(cells, |answer, chance| visit(answer, Some(chance))),
            None => self.for_each_answer(cells, |answer| visit(answer, None)),
        }
    }
}

impl Objective {
    /// Shows `visit` the model's answer for each cell, with the chance that a probe succeeds and meets
    /// every SLO; in order and on this thread.
    pub fn for_each_chance(&self, cells: &[Query], mut visit: impl FnMut(&Answer, f32)) {
        let (count, mut marginals) = (self.terms.len(), Vec::new());
        let own = self.terms.iter().position(|term| term.model.metric_place() == self.model.metric_place());
        for batch in cells.chunks(BATCH) {
            marginals.resize(batch.len() * count, Marginal::default());
            for (index, term) in self.terms.iter().enumerate().filter(|&(index, _)| Some(index) != own) {
                let mut rows = marginals.chunks_mut(count);
                term.model.for_each_answer(batch, |answer| {
                    rows.next().into_iter().for_each(|row| row[index] = term.marginal(answer))
                });
            }
            let mut rows = marginals.chunks_mut(count);
            self.model.for_each_answer(batch, |answer| {
                let Some(row) = rows.next() else { return };
                own.into_iter().for_each(|own| row[own] = self.terms[own].marginal(answer));
                visit(answer, self.chance_of_all(row));
            });
        }
    }

    /// `summarise` of what [`Self::for_each_chance`] shows, in order, on all threads.
    pub fn map_chances<T: Send>(
        &self,
        cells: &[Query],
        run: &Run,
        summarise: impl Fn(&Answer, f32) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = in_batches(cells, run, |batch| {
            let mut part = Vec::with_capacity(batch.len());
            self.for_each_chance(batch, |answer, chance| part.push(summarise(answer, chance)));
            part
        })?;
        Ok(parts.into_iter().flatten().collect())
    }

    fn chance_of_all(&self, marginals: &[Marginal]) -> f32 {
        if let [only] = marginals {
            return only.chance * (1.0 - only.failure_rate);
        }
        let dependence = |a: usize, b: usize| {
            self.model.dependence(self.terms[a].model.metric_place(), self.terms[b].model.metric_place())
        };
        let mut working = 1.0_f32;
        for (index, own) in marginals.iter().map(|marginal| 1.0 - marginal.failure_rate).enumerate() {
            let joint =
                (0..index).map(|earlier| dependence(index, earlier).joint_failures).fold(0.0, f32::max);
            working = joint * working.min(own) + (1.0 - joint) * working * own;
        }
        let correlation = |a: usize, b: usize| {
            let sign = if self.terms[a].better == self.terms[b].better { 1.0 } else { -1.0 };
            sign * dependence(a, b).correlation([marginals[a].measured, marginals[b].measured])
        };
        working * normal_copula(marginals.len(), |index| marginals[index].chance, correlation)
    }
}

/// The chance of all of `count` events, each of which is a normal variable lying below a bound: Genz's
/// separation of variables (1992), on a fixed sequence of points.
fn normal_copula(
    count: usize,
    chance: impl Fn(usize) -> f32,
    correlation: impl Fn(usize, usize) -> f32,
) -> f32 {
    const SURE: f32 = 1e-5;
    const POINTS_PER_DIMENSION: usize = 16;
    const PRIMES: [u8; METRICS - 1] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47];
    let mut order = Vec::from_iter((0..count).filter(|&index| chance(index) < 1.0 - SURE));
    order.sort_by(|&a, &b| chance(a).total_cmp(&chance(b)));
    let (count, least) = (order.len(), (0..count).map(&chance).fold(1.0, f32::min));
    if count < 2 || least < SURE {
        return least;
    }
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    // Correlations that were estimated one by one need not fit together, so the factor is kept in range.
    let mut cholesky: Vec<Vec<f64>> = Vec::new();
    for &own in &order {
        let mut row = Vec::with_capacity(count);
        for (earlier, &other) in cholesky.iter().zip(&order) {
            let room = (1.0 - dot(&row, &row)).max(0.0).sqrt();
            row.push(
                ((f64::from(correlation(own, other)) - dot(&row, earlier)) / earlier[row.len()])
                    .clamp(-room, room),
            );
        }
        row.push((1.0 - dot(&row, &row)).max(1e-6).sqrt());
        cholesky.push(row);
    }
    let (normal, points) = (Normal::standard(), POINTS_PER_DIMENSION * (count - 1));
    let bounds = Vec::from_iter(order.iter().map(|&index| normal.inverse_cdf(chance(index).into())));
    let (mut drawn, mut sum) = (Vec::with_capacity(count), 0.0);
    for point in (0..points).map(|point| point as f64 + 0.5) {
        let (mut met, mut all) = (f64::from(least), f64::from(least));
        drawn.clear();
        for next in 1..count {
            let step = if next == 1 { 1.0 / points as f64 } else { f64::from(PRIMES[next - 2]).sqrt() };
            drawn.push(normal.inverse_cdf(((point * step).fract() * met).max(1e-12)));
            met = normal.cdf((bounds[next] - dot(&drawn, &cholesky[next])) / cholesky[next][next]);
            all *= met;
        }
        sum += all;
    }
    (sum / points as f64) as f32
}

#[cfg(test)]
mod tests {
    use std::f32::consts::PI;

    use super::normal_copula;

    #[test]
    fn the_chance_of_all_is_that_of_a_normal_orthant() {
        for rho in [-1.0, -0.7, 0.0, 0.5, 0.95, 1.0_f32] {
            let two = normal_copula(2, |_| 0.5, |_, _| rho);
            assert!((two - 0.25 - rho.asin() / (2.0 * PI)).abs() < 0.004, "{rho}: {two}");
        }
        for rho in [-0.4, 0.3, 0.9_f32] {
            let three = normal_copula(3, |_| 0.5, |_, _| rho);
            assert!((three - 0.125 - 3.0 * rho.asin() / (4.0 * PI)).abs() < 0.01, "{rho}: {three}");
        }
        assert!((normal_copula(3, |at| [0.9, 0.2, 1.0][at], |_, _| 0.0) - 0.18).abs() < 1e-5);
        assert!((0.0..0.01).contains(&normal_copula(4, |_| 0.5, |_, _| -1.0)));
    }
}
