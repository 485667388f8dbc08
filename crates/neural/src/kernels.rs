//! Vector loops on slices.

use pulp::Simd;

/// Defines a function that runs with the processor's widest vector instructions, which its body
/// has under the name in brackets. What the body calls must be inlined to gain from them.
macro_rules! vectorised {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident[$simd:ident]($($argument:ident: $type:ty),* $(,)?) -> $output:ty $body:block) => {
        $(#[$doc])*
        $visibility fn $name<'a>($($argument: $type),*) -> $output {
            struct Call<'a>($($type),*);

            impl<'a> pulp::WithSimd for Call<'a> {
                type Output = $output;

                #[inline(always)]
                fn with_simd<S: pulp::Simd>(self, $simd: S) -> $output {
                    let Call($($argument),*) = self;
                    $body
                }
            }
            pulp::Arch::new().dispatch(Call($($argument),*))
        }
    };
}

pub(crate) use vectorised;

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (S::as_simd_f32s(a), S::as_simd_f32s(b));
    let mut lanes = simd.splat_f32s(0.0);
    for (&a, &b) in a.iter().zip(b) {
        lanes = simd.mul_add_e_f32s(a, b, lanes);
    }
    if !a_rest.is_empty() {
        lanes = simd.mul_add_e_f32s(simd.partial_load_f32s(a_rest), simd.partial_load_f32s(b_rest), lanes);
    }
    simd.reduce_sum_f32s(lanes)
}

#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, sum: &mut [f32], factor: f32, x: &[f32]) {
    let ((sum, sum_rest), (x, x_rest)) = (S::as_mut_simd_f32s(sum), S::as_simd_f32s(x));
    let factor = simd.splat_f32s(factor);
    for (sum, &x) in sum.iter_mut().zip(x) {
        *sum = simd.mul_add_e_f32s(factor, x, *sum);
    }
    if !x_rest.is_empty() {
        let rest =
            simd.mul_add_e_f32s(factor, simd.partial_load_f32s(x_rest), simd.partial_load_f32s(sum_rest));
        simd.partial_store_f32s(sum_rest, rest);
    }
}

vectorised! {
    /// `x · weight + bias`, for prediction. A library's product picks its method by the number of
    /// rows, so that a pair's answer would round differently from one batch to another.
    pub fn affine[simd](x: &'a [f32], weight: &'a [f32], bias: &'a [f32]) -> Vec<f32> {
        let product = Product { x, weight, bias, inputs: weight.len() / bias.len() };
        let mut out = vec![0.0; x.len() / product.inputs * bias.len()];
        let done = product.strips::<S, 4>(simd, 0, &mut out);
        let done = product.strips::<S, 1>(simd, done, &mut out);
        product.strips::<_, 1>(pulp::Scalar, done, &mut out);
        out
    }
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
    use crate::array::Array;
    use crate::testing::{assert_close, random};

    #[test]
    fn affine_is_burns_product_at_every_tile_size() {
        let (x, weight, bias) = (random(1, 6, 19), random(2, 19, 64 + 16 + 3), random(3, 1, 64 + 16 + 3));
        let expected = Array::of(x.matrix().matmul(weight.matrix()) + bias.matrix());
        assert_close(&super::affine(x.values(), weight.values(), bias.values()), expected.values(), 1e-4);
    }
}
