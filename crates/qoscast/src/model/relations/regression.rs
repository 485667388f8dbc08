//! A linear mixed model with heavy-tailed noise, fitted in its Gaussian-process form.
//!
//! Each term gives every group its own coefficients for some of the inputs. The terms' variances
//! maximise the evidence, by MacKay's fixed-point updates, so that those which explain nothing vanish.

use std::collections::BTreeMap;
use std::ops::Range;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::{Mat, Par};
use qoscast_core::stats::mean_and_deviation;
use serde::{Deserialize, Serialize};

const ROUNDS: usize = 20;
/// Below 1, since terms that explain the same would otherwise overshoot together.
const STEP: f64 = 0.7;
/// Of the Student's t distribution of the noise.
const DEGREES_OF_FREEDOM: f64 = 3.0;
/// As shares of the targets' variance.
const LEAST_VARIANCE: f64 = 1e-7;
const LEAST_NOISE: f64 = 1e-4;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Term {
    /// Which of an example's keys is its group.
    pub grouping: usize,
    pub inputs: Range<usize>,
}

pub(super) struct Inputs {
    pub values: Vec<f32>,
    /// `None` where it is in no group.
    pub keys: Vec<Option<u64>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Regression {
    mean: f32,
    /// With the coefficients of each group.
    terms: Vec<(Term, BTreeMap<u64, Vec<f32>>)>,
}

/// A term's covariance of the examples: (row, column, entry) for its lower triangle.
fn covariance(term: &Term, examples: &[Inputs]) -> Vec<(u32, u32, f32)> {
    let mut entries = Vec::new();
    for (column, a) in (0..).zip(examples).filter(|(_, a)| a.keys[term.grouping].is_some()) {
        let group = (column..)
            .zip(&examples[column as usize..])
            .filter(|(_, b)| b.keys[term.grouping] == a.keys[term.grouping]);
        entries.extend(group.map(|(row, b)| {
            (row, column, term.inputs.clone().map(|input| a.values[input] * b.values[input]).sum::<f32>())
        }));
    }
    entries
}

/// The lower triangle of the inverse of a positive definite matrix, from its own.
fn inverse(mut matrix: Mat<f64>) -> Option<Mat<f64>> {
    let size = matrix.nrows();
    let needed = llt::factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
    let mut memory = MemBuffer::new(needed.or(llt::inverse::inverse_scratch::<f64>(size, Par::Seq)));
    let stack = MemStack::new(&mut memory);
    llt::factor::cholesky_in_place(matrix.as_mut(), Default::default(), Par::Seq, stack, Default::default())
        .ok()?;
    let mut inverse = Mat::zeros(size, size);
    llt::inverse::inverse(inverse.as_mut(), matrix.as_ref(), Par::Seq, stack);
    Some(inverse)
}

impl Regression {
    /// Also gives what is predicted of each example from the others. `None` if the targets are all alike.
    pub fn fit(terms: &[Term], examples: &[Inputs], targets: &[f32]) -> Option<(Self, Vec<f32>)> {
        let (size, (mean, deviation)) =
            (targets.len(), mean_and_deviation(targets.iter().map(|&target| target.into())));
        if deviation == 0.0 {
            return None;
        }
        let scaled = Vec::from_iter(targets.iter().map(|&target| (f64::from(target) - mean) / deviation));
        let covariances = Vec::from_iter(terms.iter().map(|term| covariance(term, examples)));
        let (mut variances, mut noise, mut precisions) =
            (vec![1.0 / terms.len() as f64; terms.len()], 0.1, vec![1.0; size]);
        let solve = |variances: &[f64], noise: f64, precisions: &[f64]| {
            let mut matrix =
                Mat::from_fn(
                    size,
                    size,
                    |row, column| if row == column { noise / precisions[row] } else { 0.0 },
                );
            for (entries, variance) in covariances.iter().zip(variances) {
                entries.iter().for_each(|&(row, column, entry)| {
                    matrix[(row as usize, column as usize)] += variance * f64::from(entry)
                });
            }
            let inverse = inverse(matrix)?;
            let dual = |i: usize| (0..size).map(|j| inverse[(i.max(j), i.min(j))] * scaled[j]).sum::<f64>();
            Some((Vec::from_iter((0..size).map(dual)), inverse))
        };
        for _ in 0..ROUNDS {
            let (duals, inverse) = solve(&variances, noise, &precisions)?;
            for (entries, variance) in covariances.iter().zip(&mut variances) {
                let (mut explained, mut expected) = (0.0, 1e-12);
                for &(row, column, entry) in entries {
                    let (row, column) = (row as usize, column as usize);
                    let entry = f64::from(entry) * if row == column { 1.0 } else { 2.0 };
                    explained += entry * duals[row] * duals[column];
                    expected += entry * inverse[(row, column)];
                }
                *variance = *variance * (explained / expected).clamp(0.0, 100.0).powf(STEP) + LEAST_VARIANCE;
            }
            let (old, mut explained, mut expected) = (noise, 0.0, 0.0);
            for (at, precision) in precisions.iter().enumerate() {
                explained += duals[at].powi(2) / precision;
                expected += inverse[(at, at)] / precision;
            }
            noise = (old * (explained / expected).powf(STEP)).max(LEAST_NOISE);
            for (at, precision) in precisions.iter_mut().enumerate() {
                let own = old / *precision;
                let squared_residual = own + own * own * (duals[at].powi(2) - inverse[(at, at)]);
                *precision =
                    (DEGREES_OF_FREEDOM + 1.0) / (DEGREES_OF_FREEDOM + squared_residual.max(0.0) / noise);
            }
        }
        let (duals, inverse) = solve(&variances, noise, &precisions)?;
        let left_out = Vec::from_iter(
            (0..size).map(|at| targets[at] - (deviation * duals[at] / inverse[(at, at)]) as f32),
        );
        let coefficients = |(term, variance): (&Term, f64)| {
            let mut groups = BTreeMap::new();
            for (example, dual) in examples.iter().zip(&duals) {
                let Some(key) = example.keys[term.grouping] else { continue };
                let sums: &mut Vec<f32> = groups.entry(key).or_insert_with(|| vec![0.0; term.inputs.len()]);
                let scale = (deviation * variance * dual) as f32;
                sums.iter_mut()
                    .zip(&example.values[term.inputs.clone()])
                    .for_each(|(sum, value)| *sum += scale * value);
            }
            (term.clone(), groups)
        };
        let regression =
            Self { mean: mean as f32, terms: terms.iter().zip(variances).map(coefficients).collect() };
        left_out.iter().all(|value| value.is_finite()).then_some((regression, left_out))
    }

    /// `key` gives the group in each grouping.
    pub fn predict(&self, values: &[f32], key: impl Fn(usize) -> Option<u64>) -> f32 {
        let part = |(term, groups): &(Term, BTreeMap<u64, Vec<f32>>)| {
            let coefficients = groups.get(&key(term.grouping)?)?;
            Some(coefficients.iter().zip(values.get(term.inputs.clone())?).map(|(a, b)| a * b).sum::<f32>())
        };
        self.mean + self.terms.iter().filter_map(part).sum::<f32>()
    }
}

#[cfg(test)]
mod tests {
    use qoscast_core::stats::mix;

    use super::*;

    #[test]
    fn each_group_gets_its_slope_whatever_the_outliers() {
        let examples = Vec::from_iter((0..90).map(|i| Inputs {
            values: vec![1.0, (mix(i) % 100) as f32 / 50.0 - 1.0],
            keys: vec![Some(i % 3)],
        }));
        let truth = |example: &Inputs| 5.0 + example.keys[0].unwrap() as f32 * example.values[1];
        let mut targets = Vec::from_iter(examples.iter().map(truth));
        targets[7] += 4.0;
        let terms = [0..1, 1..2].map(|inputs| Term { grouping: 0, inputs });
        let (regression, left_out) = Regression::fit(&terms, &examples, &targets).unwrap();
        assert!((regression.predict(&[1.0, 0.5], |_| Some(2)) - 6.0).abs() < 0.01);
        assert!((left_out[7] - truth(&examples[7])).abs() < 0.01);
    }
}
