//! Variance, skewness and kurtosis, from central moments that are updated by Welford's method and
//! merged by Pébay's. Neither loses digits to values that are far from zero.

use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};
use keyfold_types::Result;

use crate::aggregate::reduction::Reduction;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["variance", "var_samp"],
        1..=1,
        "The variance of a sample.",
        |call| bind(call, OfSpread(Spread::sample_variance)),
    ),
    Function::new(
        &["var_pop"],
        1..=1,
        "The variance of a whole population.",
        |call| bind(call, OfSpread(Spread::population_variance)),
    ),
    Function::new(
        &["stddev", "std", "stddev_samp"],
        1..=1,
        "The standard deviation of a sample.",
        |call| {
            bind(
                call,
                OfSpread(|spread| spread.sample_variance().map(f64::sqrt)),
            )
        },
    ),
    Function::new(
        &["stddev_pop"],
        1..=1,
        "The standard deviation of a whole population.",
        |call| {
            bind(
                call,
                OfSpread(|spread| spread.population_variance().map(f64::sqrt)),
            )
        },
    ),
    Function::new(
        &["skewness"],
        1..=1,
        "How far the values lean to one side of their mean.",
        |call| {
            bind(
                call,
                OfShape(|Spread { n, m2, .. }, [m3, _]| n.sqrt() * m3 / (m2 * m2 * m2).sqrt()),
            )
        },
    ),
    Function::new(
        &["kurtosis"],
        1..=1,
        "How much heavier the tails are than a normal distribution's.",
        |call| {
            bind(
                call,
                OfShape(|Spread { n, m2, .. }, [_, m4]| n * m4 / (m2 * m2) - 3.0),
            )
        },
    ),
];

fn bind(call: &Call, reduction: impl Reduction) -> Result<Aggregate> {
    Ok(reduction.bind(call, &[call.real(0)?], DataType::Float64))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Spread {
    pub n: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub m2: f64,
}

impl Spread {
    pub const EMPTY: Self = Self {
        n: 0.0,
        mean: 0.0,
        m2: 0.0,
    };

    /// Returns the value's distance from the old mean, and how far the mean moved.
    #[inline(always)]
    fn add(&mut self, value: f64) -> (f64, f64) {
        self.n += 1.0;
        let distance = value - self.mean;
        let step = distance / self.n;
        self.mean += step;
        self.m2 += distance * (distance - step);
        (distance, step)
    }

    /// Both must have values.
    pub fn combine(&mut self, other: &Self) {
        let distance = other.mean - self.mean;
        let step = distance / (self.n + other.n);
        self.mean += step * other.n;
        self.m2 += other.m2 + distance * step * self.n * other.n;
        self.n += other.n;
    }

    fn sample_variance(&self) -> Option<f64> {
        (self.n > 1.0).then(|| self.m2 / (self.n - 1.0))
    }

    fn population_variance(&self) -> Option<f64> {
        (self.n > 0.0).then(|| self.m2 / self.n)
    }
}

#[derive(Clone)]
struct OfSpread(fn(&Spread) -> Option<f64>);

impl Reduction for OfSpread {
    type Value = (f64,);
    type State = Spread;
    type Result = f64;

    const EMPTY: Spread = Spread::EMPTY;

    fn fold(spread: &mut Spread, (value,): (f64,)) {
        spread.add(value);
    }

    fn merge(spread: &mut Spread, other: &Spread) {
        if spread.n == 0.0 {
            *spread = *other;
        } else if other.n > 0.0 {
            spread.combine(other);
        }
    }

    fn finish(&self, spread: &Spread) -> Result<Option<f64>> {
        Ok(self.0(spread))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    spread: Spread,
    /// The sums of the third and fourth powers of the distances from the mean.
    higher: [f64; 2],
}

#[derive(Clone)]
struct OfShape(fn(Spread, [f64; 2]) -> f64);

impl Reduction for OfShape {
    type Value = (f64,);
    type State = Shape;
    type Result = f64;

    const EMPTY: Shape = Shape {
        spread: Spread::EMPTY,
        higher: [0.0; 2],
    };

    fn fold(shape: &mut Shape, (value,): (f64,)) {
        let (d, s) = shape.spread.add(value);
        let (m2, [m3, m4]) = (shape.spread.m2, shape.higher);
        let m3 = m3 - 3.0 * s * m2 + d * (d * d - s * s);
        let m4 = m4 - 4.0 * s * m3 - 6.0 * (s * s) * m2 + d * (d * (d * d) - s * (s * s));
        shape.higher = [m3, m4];
    }

    fn merge(shape: &mut Shape, other: &Shape) {
        let (a, b) = (shape.spread, other.spread);
        if a.n == 0.0 {
            *shape = *other;
        } else if b.n > 0.0 {
            let ([a3, a4], [b3, b4]) = (shape.higher, other.higher);
            let d = b.mean - a.mean;
            let s = d / (a.n + b.n);
            let cross = s * s * d * a.n * b.n;
            let m3 = a3 + b3 + cross * (a.n - b.n) + 3.0 * s * (a.n * b.m2 - b.n * a.m2);
            let m4 = (a4 + b4 + cross * s * (a.n * a.n - a.n * b.n + b.n * b.n))
                + 6.0 * s * s * (a.n * a.n * b.m2 + b.n * b.n * a.m2)
                + 4.0 * s * (a.n * b3 - b.n * a3);
            shape.higher = [m3, m4];
            shape.spread.combine(&b);
        }
    }

    fn finish(&self, shape: &Shape) -> Result<Option<f64>> {
        Ok((shape.spread.m2 != 0.0).then(|| self.0(shape.spread, shape.higher)))
    }
}
