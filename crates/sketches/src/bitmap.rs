//! Bitmaps of 32,768 bits, which count the distinct integers of one bucket exactly.

use keyfold_types::{Error, ErrorKind, Result};

use crate::{Sketch, fixed};

const BYTES: usize = 4096;

pub struct Bitmap {
    bytes: [u8; BYTES],
    combine: fn(u8, u8) -> u8,
}

impl Bitmap {
    pub fn union() -> Self {
        Self {
            bytes: [0; BYTES],
            combine: |a, b| a | b,
        }
    }

    pub fn intersection() -> Self {
        Self {
            bytes: [u8::MAX; BYTES],
            combine: |a, b| a & b,
        }
    }
}

impl Sketch for Bitmap {
    fn add(&mut self, value: &[u8]) -> Result<()> {
        let position = i64::from_le_bytes(fixed(value)?);
        if !(0..8 * BYTES as i64).contains(&position) {
            let message = format!("A bitmap has no bit at position {position}.");
            return Err(
                Error::new(ErrorKind::Runtime, "INVALID_BITMAP_POSITION", message)
                    .with_hint("Get the position from bitmap_bit_position."),
            );
        }
        self.bytes[position as usize / 8] |= 1 << (position % 8);
        Ok(())
    }

    /// A short bitmap ends in zeros.
    fn merge(&mut self, bitmap: &[u8]) -> Result<()> {
        let padded = bitmap.iter().copied().chain(std::iter::repeat(0));
        for (byte, other) in self.bytes.iter_mut().zip(padded) {
            *byte = (self.combine)(*byte, other);
        }
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.bytes.to_vec())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
