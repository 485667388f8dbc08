//! Plain matrices, and the loops over them.

use std::sync::Arc;

use faer::{Accum, MatRef};
use qoscast_numeric::{multiply, vectorised};
use rayon::prelude::*;

/// A product is shared among threads in parts of at least so many rows and multiplications.
const PART_ROWS: usize = 128;
const PART_WORK: usize = 1 << 23;

/// The numbers of a matrix, row by row. Clones share them until one is written to.
#[derive(Clone, Debug)]
pub struct Array {
    values: Arc<Vec<f32>>,
    columns: usize,
}

impl Array {
    pub fn new(values: Vec<f32>, columns: usize) -> Self {
        Self { values: Arc::new(values), columns }
    }

    pub fn zeros([rows, columns]: [usize; 2]) -> Self {
        Self::new(vec![0.0; rows * columns], columns)
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn dims(&self) -> [usize; 2] {
        [self.values.len() / self.columns, self.columns]
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        Arc::make_mut(&mut self.values).as_mut_slice()
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.columns)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let columns = self.columns;
        self.values_mut().chunks_exact_mut(columns)
    }

    pub fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(&self.values, self.dims()[0], self.columns)
    }

    /// The same numbers in rows of another length.
    pub fn with_columns(self, columns: usize) -> Self {
        Self { columns, ..self }
    }

    /// The given rows, one after the other.
    pub fn gather(&self, rows: &[u32]) -> Vec<f32> {
        let mut gathered = Vec::with_capacity(rows.len() * self.columns);
        for &row in rows {
            gathered.extend_from_slice(&self.values[row as usize * self.columns..][..self.columns]);
        }
        gathered
    }

    pub fn column_range(&self, start: usize, length: usize) -> Self {
        let mut values = Vec::with_capacity(self.dims()[0] * length);
        self.rows().for_each(|row| values.extend_from_slice(&row[start..start + length]));
        Self::new(values, length)
    }

    pub fn transposed(&self) -> Self {
        let column = |column| self.rows().map(move |row| row[column]);
        Self::new((0..self.columns).flat_map(column).collect(), self.dims()[0])
    }

    /// The parts depend on the sizes alone, so any number of threads gives the same bits.
    pub fn product(left: MatRef<f32>, right: MatRef<f32>) -> Self {
        let (mut product, columns) = (Self::zeros([left.nrows(), right.ncols()]), right.ncols());
        let rows = (PART_WORK / (right.nrows() * columns)).max(1).next_multiple_of(PART_ROWS);
        product.values_mut().par_chunks_mut(rows * columns).enumerate().for_each(|(part, into)| {
            multiply(into, Accum::Replace, left.subrows(part * rows, into.len() / columns), right);
        });
        product
    }

    pub fn map(mut self, function: impl Fn(f32) -> f32) -> Self {
        self.values_mut().iter_mut().for_each(|value| *value = function(*value));
        self
    }

    /// Joins each number with its counterpart in `other`, whose single row or column stands for all.
    pub fn zip(mut self, other: &Self, function: impl Fn(f32, f32) -> f32) -> Self {
        let columns = if self.dims() == other.dims() { self.values.len() } else { self.columns };
        let step = if columns == self.values.len() { other.values.len() } else { other.columns };
        for (row, other) in
            self.values_mut().chunks_exact_mut(columns).zip(other.values.chunks_exact(step).cycle())
        {
            match *other {
                [single] => row.iter_mut().for_each(|value| *value = function(*value, single)),
                _ => row.iter_mut().zip(other).for_each(|(value, &other)| *value = function(*value, other)),
            }
        }
        self
    }

    /// Adds up the rows, the columns or both, where `dims` has a single one.
    pub fn summed_to(mut self, dims: [usize; 2]) -> Self {
        if dims[1] < self.columns {
            let ones = vec![1.0; self.columns];
            let mut sums = Vec::with_capacity(self.dims()[0]);
            vectorised!(|lanes| for row in self.rows() {
                sums.push(lanes.dot(row, &ones));
            });
            self = Self::new(sums, 1);
        }
        if dims[0] < self.dims()[0] {
            let mut sums = vec![0.0; self.columns];
            self.rows().for_each(|row| add_to(&mut sums, row));
            self = Self::new(sums, self.columns);
        }
        self
    }
}

pub fn add_to(sums: &mut [f32], values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}
