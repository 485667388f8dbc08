//! Thresholding of the singular values of one unfolding, in place.
//!
//! Products run on one thread each, over pieces whose bounds depend only on the matrix, so the
//! result is the same at any thread count.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use qoscast_core::{Error, Parameter, Result, Rng, Run, message};
use rand::RngExt;
use rayon::prelude::*;

/// The width of the pieces that threads share out.
const PANEL: usize = 512;
/// Up to this many rows, all singular values are computed.
const EXACT_SIDE: usize = 400;
/// The least number of directions below the threshold that are followed too.
const SPARE: usize = 96;
/// A Gram matrix is summed in this many parts.
const GRAM_PARTS: usize = 6;

/// Cuts a matrix into blocks of columns.
pub(super) fn panels(mut matrix: MatMut<'_, f32>) -> Vec<MatMut<'_, f32>> {
    let mut panels = Vec::new();
    for remaining in (1..=matrix.ncols().div_ceil(PANEL)).rev() {
        let width = matrix.ncols() / remaining;
        let (panel, rest) = matrix.split_at_col_mut(width);
        panels.push(panel);
        matrix = rest;
    }
    panels
}

/// The share of a singular value that stays: none up to `threshold`, all for the first `whole`.
fn kept_share(position: usize, value: f64, threshold: f64, whole: usize) -> f64 {
    match (value > threshold, position < whole) {
        (false, _) => 0.0,
        (true, true) => 1.0,
        (true, false) => 1.0 - threshold / value,
    }
}

/// Thresholds a matrix again and again as it changes.
///
/// Only singular values above the threshold matter. For a large matrix they are looked for near the
/// last round's singular vectors, by one step of subspace iteration.
pub(super) struct Shrinker {
    /// How many singular values are not reduced.
    whole: usize,
    /// The last round's leading left singular vectors.
    basis: Mat<f32>,
    /// The square of the least singular value that goes with them, or of the threshold if that is less.
    floor: f32,
    /// How many singular values were above the threshold.
    kept: usize,
    rng: Rng,
}

impl Shrinker {
    pub fn new(side: usize, whole: usize, rng: Rng) -> Self {
        Self { whole, basis: Mat::zeros(side, 0), floor: 0.0, kept: 0, rng }
    }

    /// Takes the thresholded matrix away from the matrix that `panels` make up side by side.
    pub fn subtract(&mut self, panels: &mut [MatMut<f32>], threshold: f64, run: &Run) -> Result<()> {
        let side = self.basis.nrows();
        loop {
            let width = self.kept + self.kept / 8 + SPARE;
            let exact = side <= EXACT_SIDE || 3 * width > 2 * side;
            let views: Vec<MatRef<f32>> = panels.iter().map(Reborrow::rb).collect();
            let (values, vectors, projected) = if exact {
                let (values, vectors) = left_singular(&views, run)?;
                self.basis = vectors.clone();
                (values, vectors, None)
            } else {
                let subspace = self.refine(&views, width, run)?;
                let projected = project(subspace.rb(), &views, run)?;
                let (values, vectors) =
                    left_singular(&projected.iter().map(Mat::rb).collect::<Vec<_>>(), run)?;
                self.basis = by_rows(side, width, run, |out, first| {
                    let rows = subspace.subrows(first, out.nrows());
                    matmul(out, Accum::Replace, rows, &vectors, 1.0, Par::Seq);
                })?;
                self.floor = values[width - 1].min(threshold).powi(2) as f32;
                (values, vectors, Some(projected))
            };
            self.kept = values.partition_point(|&value| value > threshold);
            if !exact && self.kept + SPARE / 4 > width {
                continue;
            }
            let share = |k: usize| kept_share(k, values[k], threshold, self.whole) as f32;
            let weights = Mat::from_fn(vectors.nrows(), self.kept, |i, k| vectors[(i, k)] * share(k));
            let directions = self.basis.subcols(0, self.kept);
            if exact && 2 * self.kept > side {
                // One square product is then less work than the two thin ones below.
                let rest = Mat::<f32>::identity(side, side) - product(directions, weights.transpose());
                return panels.par_iter_mut().try_for_each(|panel| {
                    transform(rest.rb(), panel.rb_mut());
                    run.check()
                });
            }
            return panels.par_iter_mut().enumerate().try_for_each(|(index, panel)| {
                let source = projected.as_ref().map_or((*panel).rb(), |projected| projected[index].rb());
                let amounts = product(weights.transpose(), source);
                matmul(panel.rb_mut(), Accum::Add, directions, &amounts, -1.0, Par::Seq);
                run.check()
            });
        }
    }

    /// An orthonormal basis of `(A Aᵀ − floor / 2) Q`. The shift centres the unwanted part of the
    /// spectrum on zero, which damps it best.
    fn refine(&mut self, panels: &[MatRef<f32>], width: usize, run: &Run) -> Result<Mat<f32>> {
        let (side, old) = (self.basis.nrows(), self.basis.ncols().min(width));
        let mut start = std::mem::replace(&mut self.basis, Mat::zeros(side, 0));
        start.resize_with(side, width, |_, _| self.rng.random::<f32>() - 0.5);
        // New directions would otherwise drown in the largest singular value.
        let (known, fresh) = start.rb_mut().split_at_col_mut(old);
        let overlap = product(known.rb().transpose(), fresh.rb());
        matmul(fresh, Accum::Add, known.rb(), &overlap, -1.0, Par::Seq);

        let projected = project(start.rb(), panels, run)?;
        let shift = self.floor / 2.0;
        let image = by_rows(side, width, run, |mut out, first| {
            let count = out.nrows();
            faer::zip!(out.rb_mut(), start.subrows(first, count))
                .for_each(|faer::unzip!(out, start)| *out = -shift * *start);
            for (panel, projected) in panels.iter().zip(&projected) {
                matmul(
                    out.rb_mut(),
                    Accum::Add,
                    panel.subrows(first, count),
                    projected.transpose(),
                    1.0,
                    Par::Seq,
                );
            }
        })?;
        drop((start, projected));
        let factors = image.qr();
        run.check()?;
        Ok(factors.compute_thin_Q())
    }
}

fn product(left: MatRef<f32>, right: MatRef<f32>) -> Mat<f32> {
    let mut out = Mat::zeros(left.nrows(), right.ncols());
    matmul(&mut out, Accum::Replace, left, right, 1.0, Par::Seq);
    out
}

/// Multiplies `panel` from the left. The product is made in the panel's own order, to be quick to copy.
fn transform(left: MatRef<f32>, mut panel: MatMut<f32>) {
    if panel.row_stride() == 1 {
        let result = product(left, panel.rb());
        panel.copy_from(result);
    } else {
        let turned = product(panel.rb().transpose(), left.transpose());
        panel.transpose_mut().copy_from(turned);
    }
}

/// Each panel's coordinates in `basis`.
fn project(basis: MatRef<f32>, panels: &[MatRef<f32>], run: &Run) -> Result<Vec<Mat<f32>>> {
    panels.par_iter().map(|&panel| run.check().map(|()| product(basis.transpose(), panel))).collect()
}

/// Builds a matrix block by block. `fill` gets a block of rows and the number of its first row.
fn by_rows(
    rows: usize,
    columns: usize,
    run: &Run,
    fill: impl Fn(MatMut<f32>, usize) + Sync,
) -> Result<Mat<f32>> {
    let mut out = Mat::zeros(rows, columns);
    let mut end = 0;
    let blocks = panels(out.rb_mut().transpose_mut()).into_iter().map(|block| {
        end += block.ncols();
        (end - block.ncols(), block.transpose_mut())
    });
    (blocks.collect::<Vec<_>>().into_par_iter())
        .try_for_each(|(first, block)| run.check().map(|()| fill(block, first)))?;
    Ok(out)
}

/// The singular values, falling, and the left singular vectors, from the Gram matrix.
fn left_singular(panels: &[MatRef<f32>], run: &Run) -> Result<(Vec<f64>, Mat<f32>)> {
    use BlockStructure::{Rectangular, TriangularLower};
    let side = panels[0].nrows();
    let parts = panels.par_chunks(panels.len().div_ceil(GRAM_PARTS)).map(|panels| {
        let mut part = Mat::<f32>::zeros(side, side);
        for panel in panels {
            let turned = panel.transpose();
            triangular::matmul(
                &mut part,
                TriangularLower,
                Accum::Add,
                panel,
                Rectangular,
                turned,
                Rectangular,
                1.0,
                Par::Seq,
            );
            run.check()?;
        }
        Ok(part)
    });
    let parts: Vec<Mat<f32>> = parts.collect::<Result<_>>()?;
    let gram = parts.into_iter().reduce(|sum, part| sum + part).expect("there is a panel");
    let eigen = gram.self_adjoint_eigen(faer::Side::Lower).map_err(|_| {
        Error::data("tltc could not decompose these values")
            .advise("check them for extremes")
            .advise(message!["use ", Parameter::Model.with("variational")])
    })?;
    let values = (0..side).rev().map(|k| f64::from(eigen.S()[k]).max(0.0).sqrt()).collect();
    let vectors = eigen.U();
    Ok((values, Mat::from_fn(side, side, |i, k| vectors[(i, side - 1 - k)])))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A sum of cosine waves, which are orthonormal, with the given singular values.
    fn with_singular_values(rows: usize, columns: usize, values: &[f64]) -> Mat<f32> {
        let waves = |n: usize, height: &dyn Fn(usize) -> f64| {
            Mat::from_fn(n, values.len(), |i, k| {
                let angle = std::f64::consts::PI * (i as f64 + 0.5) * (k + 1) as f64 / n as f64;
                (height(k) * (2.0 / n as f64).sqrt() * angle.cos()) as f32
            })
        };
        product(waves(rows, &|k| values[k]).rb(), waves(columns, &|_| 1.0).transpose())
    }

    fn remainder(shrinker: &mut Shrinker, mut matrix: Mat<f32>, threshold: f64) -> Mat<f32> {
        shrinker.subtract(&mut panels(matrix.rb_mut()), threshold, &Run::new(0)).unwrap();
        matrix
    }

    #[test]
    fn large_values_stay_whole_middle_ones_shrink_and_small_ones_go() {
        let mut shrinker = Shrinker::new(6, 1, Run::new(0).rng(0));
        let left = remainder(&mut shrinker, with_singular_values(6, 1100, &[9.0, 5.0, 3.0, 1.5]), 2.0);
        assert!((left - with_singular_values(6, 1100, &[0.0, 2.0, 2.0, 1.5])).norm_l2() < 1e-4);
    }

    #[test]
    fn a_value_below_the_threshold_goes_even_among_the_first() {
        let matrix = with_singular_values(5, 7, &[3.0, 1.0]);
        let left = remainder(&mut Shrinker::new(5, 4, Run::new(0).rng(0)), matrix.clone(), 4.0);
        assert_eq!(left, matrix);
    }

    #[test]
    fn the_subspace_grows_until_it_holds_every_value_above_the_threshold() {
        let values: Vec<f64> =
            (0..400).map(|k| if k < 150 { 20.0 - 0.1 * f64::from(k) } else { 1.0 }).collect();
        let expected: Vec<f64> =
            (values.iter().enumerate()).map(|(k, v)| if k < 3 { 0.0 } else { v.min(4.0) }).collect();
        let mut shrinker = Shrinker::new(600, 3, Run::new(0).rng(0));
        let matrix = with_singular_values(600, 700, &values);
        remainder(&mut shrinker, matrix.clone(), 4.0);
        let left = remainder(&mut shrinker, matrix, 4.0);
        assert_eq!(shrinker.kept, 150);
        assert!(shrinker.basis.ncols() < 400);
        let expected = with_singular_values(600, 700, &expected);
        let error = (left - &expected).norm_l2() / expected.norm_l2();
        assert!(error < 0.01, "{error}");
    }
}
