//! Operations that multiply, rearrange or add up the parts of matrices.

use super::{Matrix, Slot};
use crate::array::{Array, add_to};

impl Matrix {
    pub fn matmul(self, other: Self) -> Self {
        let product = Array::product(self.array.view(), other.array.view());
        Self::operation([self.slot, other.slot], product, move |gradient, [left, right]| {
            left.add(|| Array::product(gradient.view(), other.array.view().transpose()));
            right.add(|| Array::product(self.array.view().transpose(), gradient.view()));
        })
    }

    pub fn transpose(self) -> Self {
        Self::operation([self.slot], self.array.transposed(), |gradient, [input]| {
            input.add(|| gradient.transposed())
        })
    }

    /// The same numbers in rows of another length.
    pub fn with_columns(self, columns: usize) -> Self {
        let before = self.array.columns();
        Self::operation([self.slot], self.array.with_columns(columns), move |gradient, [input]| {
            input.add(|| gradient.with_columns(before));
        })
    }

    /// The given rows, which may repeat.
    pub fn rows(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let (rows, dims) = (Vec::from_iter(rows.into_iter().map(|row| row as u32)), self.dims());
        let chosen = Array::new(self.array.gather(&rows), dims[1]);
        Self::operation([self.slot.clone()], chosen, move |gradient, [input]| {
            let mut sums = vec![0.0; dims[0] * dims[1]];
            for (&row, part) in rows.iter().zip(gradient.rows()) {
                add_to(&mut sums[row as usize * dims[1]..], part);
            }
            input.add(|| Array::new(sums, dims[1]));
        })
    }

    /// All rows, so many times over.
    pub fn repeated(&self, times: usize) -> Self {
        let rows = self.dims()[0];
        self.rows((0..times * rows).map(|row| row % rows))
    }

    pub fn columns(&self, start: usize, length: usize) -> Self {
        let dims = self.dims();
        Self::operation(
            [self.slot.clone()],
            self.array.column_range(start, length),
            move |gradient, [input]| {
                let mut whole = Array::zeros(dims);
                whole.rows_mut().zip(gradient.rows()).for_each(|(row, part)| add_to(&mut row[start..], part));
                input.add(|| whole);
            },
        )
    }

    pub fn side_by_side(parts: impl IntoIterator<Item = Self>) -> Self {
        let (parts, slots): (Vec<Array>, Vec<Slot>) = parts.into_iter().map(Self::into_parts).unzip();
        let widths = Vec::from_iter(parts.iter().map(Array::columns));
        let (rows, columns) = (parts[0].dims()[0], widths.iter().sum());
        let mut values = Vec::with_capacity(rows * columns);
        for row in 0..rows {
            for (part, &width) in parts.iter().zip(&widths) {
                values.extend_from_slice(&part.values()[row * width..][..width]);
            }
        }
        Self::operation(slots, Array::new(values, columns), move |gradient, slots| {
            let mut start = 0;
            for (slot, width) in slots.iter().zip(widths) {
                slot.add(|| gradient.column_range(start, width));
                start += width;
            }
        })
    }

    /// One below the other.
    pub fn stacked(parts: [Self; 2]) -> Self {
        let columns = parts[0].array.columns();
        Self::side_by_side(parts.map(|part| part.clone().with_columns(part.values().len())))
            .with_columns(columns)
    }

    /// A column with the sum of each row.
    pub fn row_sums(self) -> Self {
        let dims = self.dims();
        Self::operation([self.slot], self.array.summed_to([dims[0], 1]), move |gradient, [input]| {
            input.add(|| Array::zeros(dims).zip(&gradient, |_, of_sum| of_sum));
        })
    }

    /// Adds up the vectors of `width` that lie side by side in each row.
    pub fn sum_of_fields(&self, width: usize) -> Self {
        let [rows, columns] = self.dims();
        let mut sums = Array::zeros([rows, width]);
        for (sum, row) in sums.rows_mut().zip(self.array.rows()) {
            row.chunks_exact(width).for_each(|field| add_to(sum, field));
        }
        Self::operation([self.slot.clone()], sums, move |gradient, [input]| {
            let owners =
                Vec::from_iter((0..rows * columns / width).map(|field| (field / (columns / width)) as u32));
            input.add(|| Array::new(gradient.gather(&owners), columns));
        })
    }
}
