//! Dates, timestamps and intervals.

pub(super) mod dates;
pub(super) mod forms;
pub(super) mod intervals;
pub(super) mod operators;
pub(super) mod timestamps;
