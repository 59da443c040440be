//! Bounds the values that a function makes out of a mere count, as `sequence` and `repeat` do.
//!
//! They cannot spill, and their size has nothing to do with their input's. So one call could take
//! all of the machine's memory, and the server with it.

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
        if self.0 > MOST_BYTES.load(Ordering::Relaxed) {
            return Err(runtime(
                "COLLECTION_SIZE_LIMIT_EXCEEDED.FUNCTION",
                format!("Values of length {length} would take over half of the memory limit."),
                "Check the count or the bounds that the function is given, or raise --memory-limit. \
                 spark.range gives any number of rows.",
            ));
        }
        Ok(length)
    }
}
