//! Covariance, correlation and linear regression, from central moments of two columns. The
//! regression functions take `y` first.

use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};
use keyfold_types::Result;

use super::moments::Spread;
use crate::aggregate::reduction::Reduction;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["covar_samp"],
        2..=2,
        "The covariance of a sample of pairs.",
        |call| bind(call, |p| (p.n > 1.0).then(|| p.cross / (p.n - 1.0))),
    ),
    Function::new(
        &["covar_pop"],
        2..=2,
        "The covariance of a whole population of pairs.",
        |call| bind(call, |p| Some(p.cross / p.n)),
    ),
    Function::new(
        &["corr"],
        2..=2,
        "Pearson's correlation, or null if a column is constant.",
        |call| bind(call, Pairs::correlation),
    ),
    Function::new(
        &["regr_slope"],
        2..=2,
        "The slope of the least-squares line of `y` on `x`.",
        |call| bind(call, Pairs::slope),
    ),
    Function::new(
        &["regr_intercept"],
        2..=2,
        "Where the least-squares line of `y` on `x` meets `x = 0`.",
        |call| {
            bind(call, |p| {
                p.slope().map(|slope| p.mean[Y] - slope * p.mean[X])
            })
        },
    ),
    Function::new(
        &["regr_r2"],
        2..=2,
        "The share of the variance of `y` that the least-squares line explains.",
        |call| {
            bind(call, |p| {
                p.slope().map(|_| p.correlation().map_or(1.0, |r| r * r))
            })
        },
    ),
    Function::new(
        &["regr_sxx"],
        2..=2,
        "The sum of squared distances of `x` from its mean.",
        |call| bind(call, |p| Some(p.m2[X])),
    ),
    Function::new(
        &["regr_syy"],
        2..=2,
        "The sum of squared distances of `y` from its mean.",
        |call| bind(call, |p| Some(p.m2[Y])),
    ),
    Function::new(
        &["regr_sxy"],
        2..=2,
        "The sum of the products of the distances of `x` and `y` from their means.",
        |call| bind(call, |p| Some(p.cross)),
    ),
];

/// `finish` is only given pairs of which there is at least one.
fn bind(call: &Call, finish: fn(&Pairs) -> Option<f64>) -> Result<Aggregate> {
    Ok(OfPairs(finish).bind(call, &[call.real(0)?, call.real(1)?], DataType::Float64))
}

const Y: usize = 0;
const X: usize = 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pairs {
    mean: [f64; 2],
    m2: [f64; 2],
    n: f64,
    /// The sum of the products of the two distances from the means.
    cross: f64,
}

impl Pairs {
    fn spread(&self, column: usize) -> Spread {
        Spread {
            n: self.n,
            mean: self.mean[column],
            m2: self.m2[column],
        }
    }

    fn slope(&self) -> Option<f64> {
        (self.m2[X] != 0.0).then(|| self.cross / self.m2[X])
    }

    fn correlation(&self) -> Option<f64> {
        let scale = (self.m2[X] * self.m2[Y]).sqrt();
        (scale != 0.0).then(|| self.cross / scale)
    }
}

#[derive(Clone)]
struct OfPairs(fn(&Pairs) -> Option<f64>);

impl Reduction for OfPairs {
    type Value = (f64, f64);
    type State = Pairs;
    type Result = f64;

    const EMPTY: Pairs = Pairs {
        mean: [0.0; 2],
        m2: [0.0; 2],
        n: 0.0,
        cross: 0.0,
    };

    #[inline(always)]
    fn fold(pairs: &mut Pairs, (y, x): (f64, f64)) {
        let n = pairs.n + 1.0;
        let before = [y - pairs.mean[Y], x - pairs.mean[X]];
        let mean = [Y, X].map(|i| pairs.mean[i] + before[i] / n);
        let after = [y - mean[Y], x - mean[X]];
        *pairs = Pairs {
            mean,
            m2: [Y, X].map(|i| pairs.m2[i] + before[i] * after[i]),
            n,
            cross: pairs.cross + before[Y] * after[X],
        };
    }

    fn merge(pairs: &mut Pairs, other: &Pairs) {
        if pairs.n == 0.0 {
            *pairs = *other;
        } else if other.n > 0.0 {
            let n = pairs.n + other.n;
            let [dy, dx] = [Y, X].map(|i| other.mean[i] - pairs.mean[i]);
            pairs.cross += other.cross + dy * (dx / n) * pairs.n * other.n;
            for column in [Y, X] {
                let mut spread = pairs.spread(column);
                spread.combine(&other.spread(column));
                (pairs.mean[column], pairs.m2[column]) = (spread.mean, spread.m2);
            }
            pairs.n = n;
        }
    }

    fn finish(&self, pairs: &Pairs) -> Result<Option<f64>> {
        Ok(if pairs.n > 0.0 { self.0(pairs) } else { None })
    }
}
