//! The sketches and bitmaps that Spark stores as binary values.
//!
//! Spark reads what these write, and these read what Spark wrote. The aggregates and the scalar
//! functions both build on them.

pub mod bitmap;
pub mod count_min;
pub mod frequent;
pub mod hll;
pub mod kll;
pub mod murmur3;
pub mod theta;
pub mod tuple;

use std::fmt::Display;
use std::ops::RangeInclusive;

use keyfold_types::{Error, ErrorKind, Result};

/// The logarithm of a distinct-counting sketch's size, where a call gives none.
pub const DEFAULT_LG_K: i32 = 12;

/// A sketch that is being built. Merging the bytes of another adds all that the other has seen.
pub trait Sketch: Send {
    /// Takes a number in little-endian order, or the bytes of a string.
    fn add(&mut self, _value: &[u8]) -> Result<()> {
        Err(Error::internal("this sketch only merges others"))
    }

    fn merge(&mut self, sketch: &[u8]) -> Result<()>;

    fn to_bytes(&self) -> Result<Vec<u8>>;

    /// About how much memory it takes.
    fn size(&self) -> usize;
}

/// What an empty `sketch` holds after merging two others.
pub fn merged(mut sketch: impl Sketch, left: &[u8], right: &[u8]) -> Result<Vec<u8>> {
    sketch.merge(left)?;
    sketch.merge(right)?;
    sketch.to_bytes()
}

/// What `hash` makes of the fewest bytes that hold a number with its sign, which is how Spark
/// hashes a decimal of more than 18 digits.
pub fn hash_big_integer<T>(number: i128, hash: impl FnOnce(&[u8]) -> T) -> T {
    let spare = ((number ^ number >> 127).leading_zeros() as usize - 1) / 8;
    hash(&number.to_be_bytes()[spare..])
}

fn unreadable(condition: &'static str, family: &str, why: impl Display) -> Error {
    let message = format!("The bytes are not a {family} sketch: {why}.");
    Error::new(ErrorKind::Runtime, condition, message)
        .with_hint("Pass what an aggregate of the same family and type gave.")
}

fn checked_size<T: TryFrom<i32>>(
    condition: &'static str,
    size: i32,
    range: RangeInclusive<i32>,
) -> Result<T> {
    let fitting = T::try_from(size).ok().filter(|_| range.contains(&size));
    fitting.ok_or_else(|| {
        let message = format!("A sketch of this family cannot have the size {size}.");
        let hint = format!("Pass {} to {}.", range.start(), range.end());
        Error::new(ErrorKind::Runtime, condition, message).with_hint(hint)
    })
}

fn fixed<const WIDTH: usize>(value: &[u8]) -> Result<[u8; WIDTH]> {
    value.try_into().map_err(Error::internal)
}
