//! Arithmetic, mathematics and random values.

pub(super) mod arithmetic;
mod calculation;
pub(super) mod math;
pub(super) mod number_formats;
pub(super) mod random;
pub(super) mod rounding;
