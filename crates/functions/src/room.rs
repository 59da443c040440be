//! Bounds the values that a function makes out of a mere count, as `sequence` and `repeat` do, or
//! that a chain of calls doubles at each step, as `concat(c, c)` does.
//!
//! They cannot spill, and their size has nothing to do with that of the query's input. So one value
//! could take all of the machine's memory, and the server with it.

use std::sync::atomic::{AtomicUsize, Ordering};

use keyfold_types::Result;

use crate::failure::{check_length, runtime};

static MOST_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

/// For the whole process. A result is held twice while it is built.
pub fn fit_values_to(memory_limit: usize) {
    MOST_BYTES.store(memory_limit / 2, Ordering::Relaxed);
}

/// What the values of one batch have taken so far.
#[derive(Default)]
pub(crate) struct Room(usize);

impl Room {
    /// Gives the length of one more value, if there is room for it. A negative length is none.
    pub fn take<Item>(&mut self, length: impl Into<i128>) -> Result<usize> {
        let length = check_length(length.into())?;
        self.0 += length * size_of::<Item>();
        check_room(self.0, length)?;
        Ok(length)
    }

    /// Counts a text or a binary value that is about to be copied to a result. It counts twice,
    /// for what it was made from.
    #[inline]
    pub fn copy(&mut self, length: usize) -> Result<()> {
        /// Any limit has room for this.
        const LITTLE: usize = 16 << 20;
        self.0 += 2 * length;
        match self.0 <= LITTLE {
            true => Ok(()),
            false => check_room(self.0, length),
        }
    }
}

/// Checks what the values of one batch take, of which the last has `length` items.
pub(crate) fn check_room(bytes: usize, length: usize) -> Result<()> {
    if bytes <= MOST_BYTES.load(Ordering::Relaxed) {
        return Ok(());
    }
    Err(runtime(
        "COLLECTION_SIZE_LIMIT_EXCEEDED.FUNCTION",
        format!("Making values of length {length} would take over half of the memory limit."),
        "Check the count, the bounds or the lengths that the function is given, or raise \
         --memory-limit. spark.range gives any number of rows.",
    ))
}
