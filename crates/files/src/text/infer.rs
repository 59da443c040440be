//! Spark's rules for guessing a column's type from its text.

use keyfold_types::{DataType, Result};

use crate::failure::Attempt;
use crate::format::Extent;
use crate::parallel;
use crate::storage::Entry;

/// What `examine` finds in each piece of the files, in order. `samplingRatio` would allow a guess
/// from fewer rows, but all of them never give a worse one.
pub(crate) fn each_piece<T: Send>(
    files: &[Entry],
    split: impl Fn(&Entry) -> Result<Vec<Extent>>,
    threads: usize,
    examine: impl Fn(&Entry, &Extent) -> Attempt<T> + Sync,
) -> Result<Vec<T>> {
    let mut pieces = Vec::new();
    for file in files {
        pieces.extend(split(file)?.into_iter().map(|extent| (file, extent)));
    }
    parallel::map(&pieces, threads, |(file, extent)| {
        examine(file, extent).map_err(|failure| failure.reading(&file.path))
    })
}

/// The narrowest inferred type that holds the values of both.
pub(crate) fn widen(a: &DataType, b: &DataType) -> DataType {
    use DataType::{Date, Decimal, Double, Integer, Long, Null, Timestamp, TimestampNtz};
    let digits = |data_type: &DataType| match data_type {
        Integer => Some(10),
        Long => Some(20),
        Decimal(precision, _) => Some(*precision),
        _ => None,
    };
    match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Integer, Long) | (Long, Integer) => Long,
        (Double, other) | (other, Double) if other.is_numeric() => Double,
        (Date, TimestampNtz) | (TimestampNtz, Date) => TimestampNtz,
        _ if a.is_datetime() && b.is_datetime() => Timestamp,
        _ => match digits(a).zip(digits(b)) {
            Some((a, b)) => Decimal(a.max(b), 0),
            None => DataType::String,
        },
    }
}
