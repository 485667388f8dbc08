//! A dense layer for prediction. A library's product picks its method by the number of rows, so that a
//! pair's answer would round differently from one batch to another.

use pulp::Simd;

use crate::vectorised;

/// `x · weight + bias`, all row by row.
pub fn affine(x: &[f32], weight: &[f32], bias: &[f32]) -> Vec<f32> {
    let product = Product { x, weight, bias, inputs: weight.len() / bias.len() };
    let mut out = vec![0.0; x.len() / product.inputs * bias.len()];
    vectorised!(|lanes| {
        let done = product.strips::<_, 4>(lanes.0, 0, &mut out);
        let done = product.strips::<_, 1>(lanes.0, done, &mut out);
        product.strips::<_, 1>(pulp::Scalar, done, &mut out);
    });
    out
}

struct Product<'a> {
    x: &'a [f32],
    weight: &'a [f32],
    bias: &'a [f32],
    inputs: usize,
}

#[inline(always)]
fn vectors<S: Simd, const WIDTH: usize>(values: &[f32]) -> [S::f32s; WIDTH] {
    *S::as_simd_f32s(values).0.first_chunk().expect("the strip fits")
}

impl Product<'_> {
    /// Fills as many strips of `WIDTH` vectors as fit from `column` on, and returns their end.
    #[inline(always)]
    fn strips<S: Simd, const WIDTH: usize>(&self, simd: S, mut column: usize, out: &mut [f32]) -> usize {
        let rows = self.x.len() / self.inputs;
        while column + WIDTH * S::F32_LANES <= self.bias.len() {
            for block in 0..rows / 4 {
                self.tile::<S, 4, WIDTH>(simd, 4 * block, column, out);
            }
            for row in rows / 4 * 4..rows {
                self.tile::<S, 1, WIDTH>(simd, row, column, out);
            }
            column += WIDTH * S::F32_LANES;
        }
        column
    }

    #[inline(always)]
    fn tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
        out: &mut [f32],
    ) {
        let outputs = self.bias.len();
        let x: [&[f32]; HEIGHT] = std::array::from_fn(|i| &self.x[(row + i) * self.inputs..][..self.inputs]);
        let mut sums = [vectors::<S, WIDTH>(&self.bias[column..]); HEIGHT];
        for (input, weights) in (0..self.inputs).zip(self.weight.chunks_exact(outputs)) {
            let weights = vectors::<S, WIDTH>(&weights[column..]);
            for i in 0..HEIGHT {
                let x = simd.splat_f32s(x[i][input]);
                for j in 0..WIDTH {
                    sums[i][j] = simd.mul_add_e_f32s(x, weights[j], sums[i][j]);
                }
            }
        }
        for i in 0..HEIGHT {
            S::as_mut_simd_f32s(&mut out[(row + i) * outputs + column..]).0[..WIDTH]
                .copy_from_slice(&{ sums[i] });
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_tile_size_gives_the_plain_sums() {
        let (rows, inputs, outputs) = (6, 19, 64 + 16 + 3);
        let [x, weight, bias] = [rows * inputs, inputs * outputs, outputs]
            .map(|length| Vec::from_iter((0..length).map(|i| (i * 7 % 11) as f32 - 5.0)));
        let sum = |at: usize| {
            let products =
                (0..inputs).map(|i| x[at / outputs * inputs + i] * weight[i * outputs + at % outputs]);
            bias[at % outputs] + products.sum::<f32>()
        };
        assert_eq!(super::affine(&x, &weight, &bias), Vec::from_iter((0..rows * outputs).map(sum)));
    }
}
