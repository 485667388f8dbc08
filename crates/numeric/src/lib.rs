//! Vector arithmetic, matrix products and the optimiser that the networks of qoscast share.

pub mod adam;
mod affine;
mod matrix;
mod simd;

pub use affine::affine;
pub use matrix::{multiply, rows_of};
#[doc(hidden)]
pub use pulp;
pub use simd::{Lanes, Vector, WIDEST};
