//! Count-min sketches, which tell at most how often each value came. The bytes are those that
//! Spark's `CountMinSketch.readFrom` takes.

use keyfold_types::{Error, Result};

use crate::{Sketch, fixed, murmur3};

const VERSION: i32 = 1;

/// A sketch is held whole for each group, so this bounds what one takes to 32 MiB.
const MOST_COUNTERS: f64 = (1 << 22) as f64;

/// The prime that hashes are taken modulo, which is also Java's greatest `int`.
const PRIME: i64 = i32::MAX as i64;

/// What sketches must agree in to be merged.
#[derive(Clone)]
pub struct Layout {
    width: usize,
    /// One for each row of counters.
    multipliers: Vec<i64>,
    has_integers: bool,
}

impl Layout {
    /// With the given `confidence`, an estimate is too high by at most `error` of all the values.
    /// Those are 64-bit integers, or else strings.
    pub fn new(error: f64, confidence: f64, seed: i32, has_integers: bool) -> Result<Self> {
        let width = (2.0 / error).ceil();
        let depth = (-(-confidence).ln_1p() / 2f64.ln()).ceil();
        if width * depth > MOST_COUNTERS {
            let what = format_args!("a count-min sketch of more than {MOST_COUNTERS} counters");
            return Err(Error::unsupported(what).with_hint("Allow a greater error."));
        }
        Ok(Self {
            width: width as usize,
            multipliers: java_random(seed).take(depth as usize).collect(),
            has_integers,
        })
    }
}

/// What `new java.util.Random(seed).nextInt(Integer.MAX_VALUE)` gives, call after call.
fn java_random(seed: i32) -> impl Iterator<Item = i64> {
    const FACTOR: i64 = 0x5_DEEC_E66D;
    let next = |state: &i64| Some(state.wrapping_mul(FACTOR).wrapping_add(11) & ((1 << 48) - 1));
    let states = std::iter::successors(Some(i64::from(seed) ^ FACTOR), next).skip(1);
    states.map(|state| state >> 17).filter(|&it| it < PRIME)
}

pub struct CountMin {
    layout: Layout,
    total: i64,
    counters: Vec<i64>,
}

impl CountMin {
    pub fn new(layout: Layout) -> Self {
        Self {
            counters: vec![0; layout.width * layout.multipliers.len()],
            total: 0,
            layout,
        }
    }

    /// `hash` is given each row's number and multiplier.
    fn count(&mut self, hash: impl Fn(i32, i64) -> i32) {
        let rows = self.counters.chunks_mut(self.layout.width);
        for ((row, &multiplier), number) in rows.zip(&self.layout.multipliers).zip(0..) {
            row[hash(number, multiplier).unsigned_abs() as usize % row.len()] += 1;
        }
        self.total += 1;
    }
}

impl Sketch for CountMin {
    fn add(&mut self, value: &[u8]) -> Result<()> {
        if self.layout.has_integers {
            let value = i64::from_le_bytes(fixed(value)?);
            self.count(|_, multiplier| {
                let product = multiplier.wrapping_mul(value);
                (product.wrapping_add(product >> 32) & PRIME) as i32
            });
        } else {
            let first = murmur3::hash(value, 0);
            let stride = murmur3::hash(value, first) as i32;
            self.count(|row, _| (first as i32).wrapping_add(row.wrapping_mul(stride)));
        }
        Ok(())
    }

    /// `sketch` has the same layout, since only the parts of one aggregate are merged.
    fn merge(&mut self, sketch: &[u8]) -> Result<()> {
        let words = sketch.get(size_of_val(&VERSION)..).unwrap_or_default();
        let mut words = words.as_chunks().0.iter().map(|it| i64::from_be_bytes(*it));
        self.total += words.next().unwrap_or_default();
        let counts = words.skip(1 + self.layout.multipliers.len());
        for (counter, count) in self.counters.iter_mut().zip(counts) {
            *counter += count;
        }
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let (multipliers, width) = (&self.layout.multipliers, self.layout.width);
        let head = [self.total, (multipliers.len() as i64) << 32 | width as i64];
        let words = head.iter().chain(multipliers).chain(&self.counters);
        let bytes = words.flat_map(|word| word.to_be_bytes());
        Ok(VERSION.to_be_bytes().into_iter().chain(bytes).collect())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.counters[..])
    }
}
