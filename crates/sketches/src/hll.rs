//! HyperLogLog sketches, which count distinct values.

use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use keyfold_types::{Error, ErrorKind, Result};

use crate::{DEFAULT_LG_K, Sketch, checked_size, unreadable};

pub struct Hll {
    /// `None` until the first sketch gives a union its size.
    union: Option<HllUnion>,
    mixes_sizes: bool,
}

impl Hll {
    pub fn new(lg_k: i32) -> Result<Self> {
        let lg_k = checked_size("HLL_INVALID_LG_K", lg_k, 4..=21)?;
        Ok(Self {
            union: Some(sized(lg_k)?),
            mixes_sizes: false,
        })
    }

    /// Takes the size of the smallest sketch that it merges.
    pub fn union(mixes_sizes: bool) -> Self {
        Self {
            union: None,
            mixes_sizes,
        }
    }
}

fn sized(lg_k: u8) -> Result<HllUnion> {
    HllUnion::new(lg_k).map_err(Error::internal)
}

fn read(bytes: &[u8]) -> Result<HllSketch> {
    HllSketch::deserialize(bytes)
        .map_err(|why| unreadable("HLL_INVALID_INPUT_SKETCH_BUFFER", "HyperLogLog", why))
}

pub fn estimate(sketch: &[u8]) -> Result<f64> {
    Ok(read(sketch)?.estimate())
}

impl Sketch for Hll {
    fn add(&mut self, value: &[u8]) -> Result<()> {
        if let Some(union) = self.union.as_mut().filter(|_| !value.is_empty()) {
            union.update_value(raw_bytes::from_slice(value));
        }
        Ok(())
    }

    fn merge(&mut self, sketch: &[u8]) -> Result<()> {
        let sketch = read(sketch)?;
        let theirs = sketch.lg_config_k();
        let union = match &mut self.union {
            Some(union) => union,
            none => none.insert(sized(theirs)?),
        };
        let ours = union.lg_max_k();
        if ours != theirs && !self.mixes_sizes {
            let message = format!("The sketches have the different sizes {ours} and {theirs}.");
            return Err(
                Error::new(ErrorKind::Runtime, "HLL_UNION_DIFFERENT_LG_K", message)
                    .with_hint("Pass true for allowDifferentLgConfigK."),
            );
        }
        if theirs < ours {
            let larger = std::mem::replace(union, sized(theirs)?);
            union.update(&larger.to_sketch(HllType::Hll8));
        }
        union.update(&sketch);
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let Some(mut union) = self.union.clone() else {
            return Self::new(DEFAULT_LG_K)?.to_bytes();
        };
        // A sketch that never met another estimates from the order of its values. A merge with
        // itself ends that, so the estimate is the same however the rows were split.
        union.update(&union.to_sketch(HllType::Hll8));
        Ok(union.serialize(HllType::Hll8))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.union.as_ref().map_or(0, HllUnion::estimated_size)
    }
}
