//! Operations on each number by itself. A right operand with a single row or column stands for all.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Matrix;

impl Matrix {
    /// For a function whose slope follows from its output, which can then take the input's place.
    fn map(self, function: impl Fn(f32) -> f32, slope: impl Fn(f32) -> f32 + 'static) -> Self {
        let output = self.array.map(function);
        Self::operation([self.slot], output.clone(), move |gradient, [input]| {
            input.add(|| gradient.zip(&output, |gradient, output| gradient * slope(output)));
        })
    }

    fn map_keeping_input(self, function: impl Fn(f32) -> f32, slope: impl Fn(f32) -> f32 + 'static) -> Self {
        Self::operation([self.slot], self.array.clone().map(function), move |gradient, [input]| {
            input.add(|| gradient.zip(&self.array, |gradient, input| gradient * slope(input)));
        })
    }

    pub fn relu(self) -> Self {
        self.map(|x| if x < 0.0 { 0.0 } else { x }, |y| f32::from(y > 0.0))
    }

    pub fn leaky_relu(self, leak: f32) -> Self {
        self.map(|x| if x < 0.0 { leak * x } else { x }, move |y| if y > 0.0 { 1.0 } else { leak })
    }

    /// To within plus and minus `bound`.
    pub fn clamp(self, bound: f32) -> Self {
        self.map(|x| x.clamp(-bound, bound), move |y| f32::from(y.abs() < bound))
    }

    pub fn exp(self) -> Self {
        self.map(f32::exp, |y| y)
    }

    pub fn sqrt(self) -> Self {
        self.map(f32::sqrt, |y| 0.5 / y)
    }

    pub fn tanh(self) -> Self {
        self.map(|x| 1.0 - 2.0 / ((2.0 * x).exp() + 1.0), |y| 1.0 - y * y)
    }

    pub fn log_sigmoid(self) -> Self {
        self.map(|x| x.min(0.0) - (-x.abs()).exp().ln_1p(), |y| -y.exp_m1())
    }

    pub fn square(self) -> Self {
        self.map_keeping_input(|x| x * x, |x| 2.0 * x)
    }

    pub fn abs(self) -> Self {
        self.map_keeping_input(f32::abs, |x| f32::from(x > 0.0) - f32::from(x < 0.0))
    }

    /// Of each row.
    pub fn softmax(self) -> Self {
        let highest = self.array.rows().map(|row| row.iter().copied().fold(f32::MIN, f32::max)).collect();
        let powers = (self - super::matrix(highest, 1)).exp();
        powers.clone() / powers.row_sums()
    }

    /// `factor × self + term`.
    fn scaled(self, factor: f32, term: f32) -> Self {
        Self::operation([self.slot], self.array.map(|x| factor * x + term), move |gradient, [input]| {
            input.add(|| gradient.map(|gradient| factor * gradient));
        })
    }
}

impl Add for Matrix {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let dims = other.dims();
        let sum = self.array.zip(&other.array, |a, b| a + b);
        Self::operation([self.slot, other.slot], sum, move |gradient, [left, right]| {
            right.add(|| gradient.clone().summed_to(dims));
            left.add(|| gradient);
        })
    }
}

impl Mul for Matrix {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = self.array.clone().zip(&other.array, f32::mul);
        Self::operation([self.slot, other.slot], product, move |gradient, [left, right]| {
            right.add(|| self.array.zip(&gradient, f32::mul).summed_to(other.array.dims()));
            left.add(|| gradient.zip(&other.array, f32::mul));
        })
    }
}

impl Sub for Matrix {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

impl Div for Matrix {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        self.mul(other.map(f32::recip, |y| -y * y))
    }
}

impl Neg for Matrix {
    type Output = Self;

    fn neg(self) -> Self {
        self.scaled(-1.0, 0.0)
    }
}

impl Add<f32> for Matrix {
    type Output = Self;

    fn add(self, term: f32) -> Self {
        self.scaled(1.0, term)
    }
}

impl Mul<f32> for Matrix {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        self.scaled(factor, 0.0)
    }
}
