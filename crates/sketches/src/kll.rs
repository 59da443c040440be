//! KLL sketches, which estimate ranks and quantiles. One is exact until it has `k` values.

use std::fmt::Debug;

use datasketches::codec::Value;
use datasketches::common::{NonNanFloat, SearchCriteria};
use datasketches::kll::KllSketch;
use keyfold_types::{Error, ErrorKind, Result};

use crate::{Sketch, checked_size, fixed, unreadable};

pub const DEFAULT_K: i32 = 200;

/// A type of values.
pub trait Item: Copy + 'static {
    type Ordered: Value + Clone + Ord + Debug + Send;

    /// `None` for NaN, which has no rank.
    fn ordered(self) -> Option<Self::Ordered>;
    fn plain(item: Self::Ordered) -> Self;
    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}

macro_rules! item {
    ($type:ty, $stored:ty, $ordered:expr, $plain:expr) => {
        impl Item for $type {
            type Ordered = $stored;

            fn ordered(self) -> Option<$stored> {
                $ordered(self)
            }

            fn plain(item: $stored) -> Self {
                $plain(item)
            }

            fn from_bytes(bytes: &[u8]) -> Result<Self> {
                Ok(Self::from_le_bytes(fixed(bytes)?))
            }
        }
    };
    ($float:ty) => {
        item!(
            $float,
            NonNanFloat<$float>,
            |value| NonNanFloat::<$float>::new(value).ok(),
            NonNanFloat::into_inner
        );
    };
}

item!(i64, i64, Some, std::convert::identity);
item!(f32);
item!(f64);

pub struct Kll<T: Item> {
    sketch: KllSketch<T::Ordered>,
    /// Whether the first sketch that it merges is yet to give it its size.
    adopts_size: bool,
}

impl<T: Item> Kll<T> {
    pub fn new(k: Option<i32>) -> Result<Self> {
        let size = k.unwrap_or(DEFAULT_K);
        let size = checked_size("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", size, 8..=65535)?;
        Ok(Self {
            sketch: (KllSketch::new(size).map_err(Error::internal)?).with_random_seed(0),
            adopts_size: k.is_none(),
        })
    }

    pub fn read(bytes: &[u8]) -> Result<Self> {
        let sketch = KllSketch::deserialize(bytes)
            .map_err(|why| unreadable("KLL_INVALID_INPUT_SKETCH_BUFFER", "KLL", why))?;
        Ok(Self {
            sketch: sketch.with_random_seed(0),
            adopts_size: false,
        })
    }

    pub fn count(&self) -> u64 {
        self.sketch.total_weight()
    }

    /// The share of the values that are at most `value`.
    pub fn rank(&self, value: T) -> Option<f64> {
        (self.sketch).rank(&value.ordered()?, SearchCriteria::Inclusive)
    }

    pub fn quantile(&self, rank: f64) -> Result<Option<T>> {
        let found = self.sketch.quantile(rank, SearchCriteria::Inclusive);
        let found = found.map_err(|_| {
            let message = format!("No value has the rank {rank}.");
            let condition = "KLL_SKETCH_INVALID_QUANTILE_RANGE";
            Error::new(ErrorKind::Runtime, condition, message).with_hint("Pass 0 to 1.")
        })?;
        Ok(found.map(T::plain))
    }

    pub fn describe(&self) -> String {
        format!("{:#?}", self.sketch)
    }
}

impl<T: Item> Sketch for Kll<T> {
    fn add(&mut self, value: &[u8]) -> Result<()> {
        self.adopts_size = false;
        if let Some(item) = T::from_bytes(value)?.ordered() {
            self.sketch.update(item);
        }
        Ok(())
    }

    fn merge(&mut self, sketch: &[u8]) -> Result<()> {
        let other = Self::read(sketch)?;
        match self.adopts_size {
            true => *self = other,
            false => self.sketch.merge(&other.sketch),
        }
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.sketch.serialize())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.sketch.estimated_size()
    }
}
