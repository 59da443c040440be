//! Theta sketches, which count distinct values and can be intersected and subtracted.

use datasketches::common::ResizeFactor;
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{
    CompactThetaSketch, ThetaANotB, ThetaIntersection, ThetaSketch, ThetaSketchBuilder, ThetaUnion,
    ThetaUnionBuilder,
};
use keyfold_types::{Error, Result};

use crate::{DEFAULT_LG_K, Sketch, checked_size, unreadable};

/// Keeps the least hashes of all that it has seen, so their order does not matter.
pub struct Theta {
    added: ThetaSketch,
    merged: ThetaUnion,
}

impl Theta {
    pub fn new(lg_k: i32) -> Result<Self> {
        let (lg_k, growth) = (checked_lg_k(lg_k)?, ResizeFactor::X2);
        let added = ThetaSketchBuilder::default().lg_k(lg_k);
        let merged = ThetaUnionBuilder::default().lg_k(lg_k);
        Ok(Self {
            added: (added.resize_factor(growth).build()).map_err(Error::internal)?,
            merged: (merged.resize_factor(growth).build()).map_err(Error::internal)?,
        })
    }
}

/// The library's least size is twice Spark's, which only makes the estimate better.
pub(crate) fn checked_lg_k(lg_k: i32) -> Result<u8> {
    Ok(checked_size::<u8>("SKETCH_INVALID_LG_NOM_ENTRIES", lg_k, 4..=26)?.max(5))
}

fn invalid(why: datasketches::error::Error) -> Error {
    unreadable("THETA_INVALID_INPUT_SKETCH_BUFFER", "theta", why)
}

pub(crate) fn read(bytes: &[u8]) -> Result<CompactThetaSketch> {
    CompactThetaSketch::deserialize(bytes).map_err(invalid)
}

pub fn estimate(sketch: &[u8]) -> Result<f64> {
    Ok(read(sketch)?.estimate())
}

pub fn difference(left: &[u8], right: &[u8]) -> Result<Vec<u8>> {
    let rest = ThetaANotB::new().compute(&read(left)?, &read(right)?, true);
    Ok(rest.map_err(invalid)?.serialize_compressed())
}

impl Sketch for Theta {
    fn add(&mut self, value: &[u8]) -> Result<()> {
        if !value.is_empty() {
            self.added.update(raw_bytes::from_slice(value));
        }
        Ok(())
    }

    fn merge(&mut self, sketch: &[u8]) -> Result<()> {
        self.merged.update(&read(sketch)?).map_err(invalid)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut all = self.merged.clone();
        all.update(&self.added).map_err(invalid)?;
        Ok(all.serialize_compressed())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.added.estimated_size() + self.merged.estimated_size()
    }
}

#[derive(Default)]
pub struct Intersection(ThetaIntersection);

impl Sketch for Intersection {
    fn merge(&mut self, sketch: &[u8]) -> Result<()> {
        self.0.update(&read(sketch)?).map_err(invalid)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        match self.0.to_sketch(true) {
            Some(sketch) => Ok(sketch.serialize_compressed()),
            None => Theta::new(DEFAULT_LG_K)?.to_bytes(),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.estimated_size()
    }
}
