//! Alternating least squares: each user's, service's and slice's vector in turn, with the others
//! held still.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use qoscast_core::{Result, Row, Run};
use rand::RngExt;
use rayon::prelude::*;

use super::Form;
use crate::common::dot;
use crate::lists::Lists;

/// So many rows go into the normal equations with one matrix product.
const BLOCK: usize = 128;
/// A vector gets one pass of coordinate descent for so many rows, beside which a pass costs little.
const ROWS_PER_SWEEP: usize = 50;
/// The Cauchy scale starts this many times too wide, and narrows over the first half of the epochs.
const FIRST_WIDENING: f32 = 10.0;

/// A row as one mode sees it: its place in the next mode and in the one after, and its target.
type Entry = ([u32; 2], f32);

#[derive(Clone, Copy)]
pub(super) struct Penalty {
    pub factors: f32,
    pub biases: f32,
}

/// The rows, arranged for each mode.
pub(super) struct Problem {
    form: Form,
    rank: usize,
    /// The scale of the Cauchy loss; `None` for the squared error.
    cauchy: Option<f32>,
    /// The size of the first vectors' entries.
    spread: f32,
    entries: Vec<Lists<Entry>>,
}

impl Problem {
    /// `counts` are the sizes of the modes, and `typical` is a value for the fit to start near.
    pub fn new(
        form: Form,
        rank: usize,
        cauchy: Option<f32>,
        typical: f32,
        counts: &[usize],
        rows: &[Row],
    ) -> Self {
        let modes = counts.len();
        let entries = (0..modes).into_par_iter().map(|mode| {
            let entries = rows.iter().map(|row| {
                let place = [row.user, row.service, row.time];
                (place[mode] as usize, ([1, 2].map(|step| place[(mode + step) % modes]), row.value))
            });
            Lists::new(counts[mode], entries)
        });
        let spread = 2.0 * (typical / rank as f32).powf(1.0 / modes as f32);
        Self { form, rank, cauchy, spread, entries: entries.collect() }
    }

    /// The column of a mode's vectors that stays 1, to meet the other mode's bias.
    fn constant_column(&self, mode: usize) -> Option<usize> {
        self.form.biased.then_some(self.rank + mode)
    }

    /// The vectors of each mode, one after the other.
    pub fn solve(&self, penalty: Penalty, epochs: usize, run: &Run) -> Result<Vec<Vec<f32>>> {
        let (width, modes) = (self.form.width(self.rank), self.entries.len());
        let mut rng = run.rng(0);
        let start = |(mode, entries): (usize, &Lists<Entry>)| {
            let columns = (0..entries.len()).flat_map(|_| 0..width);
            let values = columns.map(|column| match column < self.rank {
                true => self.spread * rng.random::<f32>(),
                false => f32::from(u8::from(self.constant_column(mode) == Some(column))),
            });
            values.collect()
        };
        let mut factors: Vec<Vec<f32>> = self.entries.iter().enumerate().map(start).collect();
        let task = run.task("factorising", epochs as u64);
        for epoch in 0..epochs {
            // Starting near the squared loss keeps large values from all being taken for outliers.
            let widening = FIRST_WIDENING.powf((1.0 - 2.0 * epoch as f32 / epochs as f32).max(0.0));
            let cauchy = self.cauchy.map(|scale| scale * widening);
            for mode in 0..modes {
                let mut own = std::mem::take(&mut factors[mode]);
                let others = [1, 2].map(|step| factors[(mode + step) % modes].as_slice());
                let scratch = || (vec![0.0; BLOCK * (width + 1)], vec![0.0; width * (width + 1)]);
                own.par_chunks_mut(width).enumerate().try_for_each_init(
                    scratch,
                    |(block, equations), (index, vector)| {
                        equations.fill(0.0);
                        for entries in self.entries[mode].get(index).chunks(BLOCK) {
                            run.check()?;
                            self.add(entries, others, cauchy, vector, block, equations);
                        }
                        let sweeps = (self.entries[mode].get(index).len() / ROWS_PER_SWEEP).clamp(2, 10);
                        self.descend(equations, sweeps, penalty, self.constant_column(mode), vector, block);
                        Ok(())
                    },
                )?;
                factors[mode] = own;
            }
            task.advance(1)?;
        }
        Ok(factors)
    }

    /// Adds `Xᵀ [X y]` to `equations`, where a line of `X` is what `vector` is multiplied by.
    fn add(
        &self,
        entries: &[Entry],
        others: [&[f32]; 2],
        cauchy: Option<f32>,
        vector: &[f32],
        block: &mut [f32],
        equations: &mut [f32],
    ) {
        let width = vector.len();
        let block = &mut block[..entries.len() * (width + 1)];
        for (line, &(places, target)) in block.chunks_exact_mut(width + 1).zip(entries) {
            let of = |which: usize| &others[which][places[which] as usize * width..][..width];
            match self.form.timed {
                true => line.iter_mut().zip(of(0)).zip(of(1)).for_each(|((slot, a), b)| *slot = a * b),
                false => line[..width].copy_from_slice(of(0)),
            }
            line[width] = target;
            if let Some(scale) = cauchy {
                // Least squares with this weight lies above the Cauchy loss and touches it here.
                let root_weight = (1.0 + ((dot(line, vector) - target) / scale).powi(2)).sqrt().recip();
                line.iter_mut().for_each(|slot| *slot *= root_weight);
            }
        }
        let lines = MatRef::from_column_major_slice(block, width + 1, entries.len());
        let sums = MatMut::from_column_major_slice_mut(equations, width + 1, width);
        matmul(sums, Accum::Add, lines, lines.subrows(0, width).transpose(), 1.0, Par::Seq);
    }

    /// Coordinate descent, which unlike a factorisation can keep entries from going negative.
    fn descend(
        &self,
        equations: &[f32],
        sweeps: usize,
        penalty: Penalty,
        constant: Option<usize>,
        vector: &mut [f32],
        slack: &mut [f32],
    ) {
        let width = vector.len();
        let least = if self.form.non_negative { 0.0 } else { f32::MIN };
        let lines = || equations.chunks_exact(width + 1).enumerate();
        // `Xᵀ (y − X vector)`, kept up to date as entries change.
        let slack = &mut slack[..width];
        lines().for_each(|(column, line)| slack[column] = line[width] - dot(line, vector));
        for _ in 0..sweeps {
            for (column, line) in lines().filter(|&(column, _)| Some(column) != constant) {
                let lambda = if column < self.rank { penalty.factors } else { penalty.biases };
                let entry =
                    (slack[column] + line[column] * vector[column]) * (line[column] + lambda + 1e-12).recip();
                // Unused components decay toward subnormal numbers, which are slow.
                let entry = if entry.abs() > 1e-6 { entry.max(least) } else { 0.0 };
                let change = entry - std::mem::replace(&mut vector[column], entry);
                slack.iter_mut().zip(line).for_each(|(slack, product)| *slack -= change * product);
            }
        }
    }
}
