//! The ADMM iteration of truncated-nuclear-norm completion.
//!
//! With the tensor `Z`, the multipliers `T` and the thresholded unfoldings `X`, a mode keeps only
//! `A = Z − T / rho`. Thresholding turns it into `E = A − X` in place. The missing cells of `Z` then
//! move by `−mean(E)`, and the next `A` is `Z + (rho / next rho) (E − that mean)`.

use faer::MatMut;
use qoscast_core::{Result, Run};
use rayon::prelude::*;

use super::shrink::{Shrinker, panels};

const RHO_GROWTH: f64 = 1.05;
const MOST_RHO_GROWTH: f64 = 1e10;
const CHUNK: usize = 4096;

/// A dense tensor in row-major order, whose sides rise.
pub(super) struct Tensor {
    pub sides: [usize; 3],
    pub values: Vec<f32>,
    pub missing: Vec<bool>,
}

/// The modes that are thresholded. The two unfoldings of a matrix are one problem, and a mode of
/// size one has nothing to reduce.
pub(super) fn modes(sides: [usize; 3]) -> &'static [usize] {
    if sides[0] == 1 { &[1] } else { &[0, 1, 2] }
}

/// The smaller side of an unfolding.
pub(super) fn smaller_side([a, b, c]: [usize; 3], mode: usize) -> usize {
    [a, b, c.min(a.saturating_mul(b))][mode]
}

/// An unfolding, or its transpose, with no more rows than columns.
fn unfold(values: &mut [f32], [a, b, c]: [usize; 3], mode: usize) -> Vec<MatMut<'_, f32>> {
    let matrix = MatMut::from_row_major_slice_mut;
    match mode {
        0 => panels(matrix(values, a, b * c)),
        1 => values.chunks_mut(b * c).flat_map(|layer| panels(matrix(layer, b, c))).collect(),
        _ if c <= a * b => panels(matrix(values, a * b, c).transpose_mut()),
        _ => panels(matrix(values, a * b, c)),
    }
}

/// Fills the missing cells. `threshold` is `1 / (3 rho)` of the first rho.
pub(super) fn complete(
    tensor: &mut Tensor,
    gamma: f32,
    threshold: f64,
    epochs: usize,
    run: &Run,
) -> Result<()> {
    let sides = tensor.sides;
    let start = |&mode: &usize| {
        let side = smaller_side(sides, mode);
        // The nudge keeps 0.1 × 80 from being rounded up to 9.
        let whole = (f64::from(gamma) * side as f64 * (1.0 - 1e-6)).ceil() as usize;
        (mode, Shrinker::new(side, whole, run.rng(mode as u64)), tensor.values.clone())
    };
    let mut states: Vec<_> = modes(sides).iter().map(start).collect();
    let growth = |epoch: usize| RHO_GROWTH.powi(epoch as i32).min(MOST_RHO_GROWTH);
    let task = run.task("completing the tensor", epochs as u64);
    for epoch in 1..=epochs {
        states.par_iter_mut().try_for_each(|(mode, shrinker, values)| {
            shrinker.subtract(&mut unfold(values, sides, *mode), threshold / growth(epoch), run)
        })?;
        let remainders = states.iter_mut().map(|(_, _, values)| values.as_mut_slice());
        reconcile(tensor, remainders, (growth(epoch) / growth(epoch + 1)) as f32);
        task.advance(1)?;
    }
    Ok(())
}

fn reconcile<'a>(tensor: &mut Tensor, remainders: impl Iterator<Item = &'a mut [f32]>, decay: f32) {
    let mut chunks: Vec<Vec<&mut [f32]>> = tensor.values.chunks(CHUNK).map(|_| Vec::new()).collect();
    for remainder in remainders {
        chunks.iter_mut().zip(remainder.chunks_mut(CHUNK)).for_each(|(modes, chunk)| modes.push(chunk));
    }
    let cells = tensor.values.par_chunks_mut(CHUNK).zip(tensor.missing.par_chunks(CHUNK));
    cells.zip(chunks).for_each(|((values, missing), modes)| {
        let mut steps = [0.0; CHUNK];
        for remainder in &modes {
            steps.iter_mut().zip(remainder.iter()).for_each(|(step, remainder)| *step += remainder);
        }
        let share = 1.0 / modes.len() as f32;
        for ((step, value), &missing) in steps.iter_mut().zip(values.iter_mut()).zip(missing) {
            *step *= share * f32::from(u8::from(missing));
            *value -= *step;
        }
        for remainder in modes {
            for ((remainder, value), step) in remainder.iter_mut().zip(values.iter()).zip(&steps) {
                *remainder = value + decay * (*remainder - step);
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;

    /// The iteration as published, with explicit multipliers and a full SVD in `f64`.
    fn textbook(tensor: &Tensor, gamma: f64, mut rho: f64, epochs: usize) -> Vec<f64> {
        let [_, b, c] = tensor.sides;
        let size = tensor.values.len();
        let mut z: Vec<f64> = tensor.values.iter().map(|&value| value.into()).collect();
        let (mut x, mut t) = (vec![vec![0.0; size]; 3], vec![vec![0.0; size]; 3]);
        for _ in 0..epochs {
            rho *= 1.05;
            let tau = 1.0 / 3.0 / rho;
            for mode in 0..3 {
                let rows = tensor.sides[mode];
                let mut cells = vec![Vec::new(); rows];
                (0..size).for_each(|i| cells[[i / (b * c), i / c % b, i % c][mode]].push(i));
                let entry = |i: usize, j: usize| z[cells[i][j]] - t[mode][cells[i][j]] / rho;
                let svd = Mat::from_fn(rows, size / rows, entry).thin_svd().unwrap();
                let rank = rows.min(size / rows);
                let kept = |k: usize| match svd.S()[k] {
                    value if value <= tau => 0.0,
                    value if (k as f64) < (gamma * rank as f64).ceil() => value,
                    value => value - tau,
                };
                for (i, cells) in cells.iter().enumerate() {
                    for (j, &cell) in cells.iter().enumerate() {
                        x[mode][cell] = (0..rank).map(|k| svd.U()[(i, k)] * kept(k) * svd.V()[(j, k)]).sum();
                    }
                }
            }
            for i in 0..size {
                if tensor.missing[i] {
                    z[i] = (0..3).map(|mode| x[mode][i] + t[mode][i] / rho).sum::<f64>() / 3.0;
                }
                (0..3).for_each(|mode| t[mode][i] += rho * (x[mode][i] - z[i]));
            }
        }
        (0..size).map(|i| (0..3).map(|mode| x[mode][i]).sum::<f64>() / 3.0).collect()
    }

    fn with_holes(sides: [usize; 3], value: impl Fn(usize) -> f32) -> Tensor {
        let size = sides.iter().product();
        let missing: Vec<bool> =
            (0..size).map(|i| qoscast_core::stats::mix(i as u64).is_multiple_of(3)).collect();
        Tensor {
            sides,
            values: (0..size).map(|i| if missing[i] { 0.0 } else { value(i) }).collect(),
            missing,
        }
    }

    #[test]
    fn matches_the_published_iteration() {
        for sides in [[4, 5, 6], [2, 3, 11]] {
            let mut tensor = with_holes(sides, |i| 2.0 + (i as f32 * 0.7).sin() + (i % 5) as f32);
            let expected = textbook(&tensor, 0.3, 0.02, 40);
            complete(&mut tensor, 0.3, 1.0 / 0.06, 40, &Run::new(0)).unwrap();
            for i in (0..expected.len()).filter(|&i| tensor.missing[i]) {
                assert!((f64::from(tensor.values[i]) - expected[i]).abs() < 2e-3, "{sides:?} {i}");
            }
        }
    }

    #[test]
    fn recovers_a_matrix_of_rank_one_after_rounds_of_zeros() {
        let value = |i: usize| (1 + i / 30) as f32 * (1.0 + (i % 30) as f32 / 10.0);
        let mut tensor = with_holes([1, 20, 30], value);
        complete(&mut tensor, 0.05, 1e5, 200, &Run::new(0)).unwrap();
        assert!(tensor.values.iter().enumerate().all(|(i, found)| (found - value(i)).abs() < 0.01));
    }
}
