//! Arithmetic on the widest vectors that the processor has, chosen at run time.

use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

/// Slices that are walked with [`Lanes`] have a multiple of this length.
pub const WIDEST: usize = 16;

/// Runs the body with `lanes` bound to a [`Lanes`]. Whatever the body calls must be
/// `#[inline(always)]`, and not a closure, or it silently loses the wide instructions.
#[macro_export]
macro_rules! vectorised {
    (|$lanes:ident| $body:expr) => {{
        macro_rules! with {
            ($simd:ident) => {
                $simd.vectorize(
                    #[inline(always)]
                    || {
                        let $lanes = $crate::Lanes($simd);
                        $body
                    },
                )
            };
        }
        match $crate::pulp::Arch::new() {
            #[cfg(target_arch = "x86_64")]
            $crate::pulp::Arch::V4(simd) => with!(simd),
            #[cfg(target_arch = "x86_64")]
            $crate::pulp::Arch::V3(simd) => with!(simd),
            #[cfg(target_arch = "aarch64")]
            $crate::pulp::Arch::Neon(simd) => with!(simd),
            _ => {
                let $lanes = $crate::Lanes($crate::pulp::Scalar::new());
                $body
            }
        }
    }};
}

#[derive(Clone, Copy)]
pub struct Lanes<S: Simd>(pub S);

#[derive(Clone, Copy)]
pub struct Vector<S: Simd>(S, S::f32s);

impl<S: Simd> Lanes<S> {
    /// Where each vector of a slice of this length starts.
    #[inline(always)]
    pub fn starts(self, length: usize) -> impl Iterator<Item = usize> {
        (0..length / S::F32_LANES).map(|index| index * S::F32_LANES)
    }

    #[inline(always)]
    pub fn splat(self, value: f32) -> Vector<S> {
        Vector(self.0, self.0.splat_f32s(value))
    }

    #[inline(always)]
    pub fn load(self, values: &[f32], at: usize) -> Vector<S> {
        Vector(self.0, bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[at..at + S::F32_LANES])))
    }
}

/// These take slices of any length.
impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn dot(self, a: &[f32], b: &[f32]) -> f32 {
        let (simd, (a, a_rest), (b, b_rest)) = (self.0, S::as_simd_f32s(a), S::as_simd_f32s(b));
        let mut sums = simd.splat_f32s(0.0);
        for (&a, &b) in a.iter().zip(b) {
            sums = simd.mul_add_e_f32s(a, b, sums);
        }
        if !a_rest.is_empty() {
            sums = simd.mul_add_e_f32s(simd.partial_load_f32s(a_rest), simd.partial_load_f32s(b_rest), sums);
        }
        simd.reduce_sum_f32s(sums)
    }

    #[inline(always)]
    pub fn add_scaled(self, sum: &mut [f32], factor: f32, x: &[f32]) {
        let (simd, (sum, sum_rest), (x, x_rest)) = (self.0, S::as_mut_simd_f32s(sum), S::as_simd_f32s(x));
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
}

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub fn store(self, values: &mut [f32], at: usize) {
        bytemuck::cast_slice_mut(&mut values[at..at + S::F32_LANES])
            .copy_from_slice(bytemuck::bytes_of(&self.1));
    }

    #[inline(always)]
    pub fn add_to(self, values: &mut [f32], at: usize) {
        (self + Lanes(self.0).load(values, at)).store(values, at);
    }

    /// `self * factor + term`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, term.1))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_f32s(self.1, other.1))
    }

    #[inline(always)]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        let above = self.max(Lanes(self.0).splat(low));
        Self(self.0, self.0.min_f32s(above.1, self.0.splat_f32s(high)))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    /// `then` where this is above 0, and `otherwise` elsewhere.
    #[inline(always)]
    pub fn if_positive(self, then: Self, otherwise: Self) -> Self {
        let positive = self.0.greater_than_f32s(self.1, self.0.splat_f32s(0.0));
        Self(self.0, self.0.select_f32s(positive, then.1, otherwise.1))
    }

    /// e to this power, to about 4e-6, for powers from −30 to 30; others count as those ends.
    #[inline(always)]
    pub fn exp(self) -> Self {
        // Adding this rounds to a whole number, and leaves it, plus the bias, in the lowest bits.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        let (simd, lanes) = (self.0, Lanes(self.0));
        let power = self.clamp(-30.0, 30.0);
        let rounded = power * std::f32::consts::LOG2_E + ROUNDER;
        let rest = (rounded - ROUNDER).mul_add(lanes.splat(-std::f32::consts::LN_2), power);
        let mut series = lanes.splat(1.0 / 120.0);
        for coefficient in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            series = series.mul_add(rest, lanes.splat(coefficient));
        }
        let exponent = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(rounded.1), simd.splat_u32s(23));
        series * Self(simd, simd.transmute_f32s_u32s(exponent))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $wide:ident),*) => {$(
        impl<S: Simd> $operator for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$wide(self.1, other.1))
            }
        }

        impl<S: Simd> $operator<f32> for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                Self(self.0, self.0.$wide(self.1, self.0.splat_f32s(other)))
            }
        }
    )*};
}

operators!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

#[cfg(test)]
mod tests {
    #[test]
    fn exp_agrees_with_the_standard_one() {
        let powers: Vec<f32> = (0..1200).map(|i| i as f32 / 20.0 - 30.0).collect();
        let mut out = vec![0.0; powers.len()];
        vectorised!(|lanes| for at in lanes.starts(powers.len()) {
            lanes.load(&powers, at).exp().store(&mut out, at);
        });
        assert!(powers.iter().zip(out).all(|(power, out)| (out / power.exp() - 1.0).abs() < 1e-5));
    }
}
