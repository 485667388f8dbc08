use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

/// The first `columns` of each of the `rows` that `values` holds.
pub fn rows_of(values: &[f32], rows: usize, columns: usize) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice_with_stride(values, rows, columns, values.len() / rows)
}

/// Writes or adds the product to the rows of `into`, on this thread.
pub fn multiply(into: &mut [f32], accumulate: Accum, left: MatRef<f32>, right: MatRef<f32>) {
    let (rows, columns, stride) = (left.nrows(), right.ncols(), into.len() / left.nrows());
    // faer is fastest with a column-major result, so it gets the transposed product.
    let into = MatMut::from_column_major_slice_with_stride_mut(into, columns, rows, stride);
    matmul(into, accumulate, right.transpose(), left.transpose(), 1.0, Par::Seq);
}
