//! Spark's rules for guessing a column's type from its text.

use keyfold_functions::text::parse_integer;
use keyfold_types::{DataType, MAX_DECIMAL_PRECISION, Result};

use crate::failure::Attempt;
use crate::format::Extent;
use crate::parallel;
use crate::storage::Entry;
use keyfold_functions::text::forms::java_double;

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

/// The narrowest numeric type that reads `text`.
pub(crate) fn number_type(text: &str) -> Option<DataType> {
    if let Some(integer) = parse_integer(text.as_bytes()) {
        let is_small = i32::try_from(integer).is_ok();
        return Some(if is_small {
            DataType::Integer
        } else {
            DataType::Long
        });
    }
    java_double(text)?;
    Some(decimal_type(text).unwrap_or(DataType::Double))
}

/// The type of a number that Java's `BigDecimal` gives a scale of zero, such as `2.5e1`.
pub(crate) fn decimal_type(text: &str) -> Option<DataType> {
    let (precision, scale) = decimal_digits(text)?;
    let fits = scale == 0 && precision <= MAX_DECIMAL_PRECISION.into();
    fits.then_some(DataType::Decimal(precision as u8, 0))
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

/// The digits and the scale that Java's `BigDecimal` gives a number, unless the scale is negative.
pub(crate) fn decimal_digits(text: &str) -> Option<(i64, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let mantissa = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let precision = digits().skip_while(|&digit| digit == b'0').count().max(1);
    let is_number = digits().next().is_some() && digits().all(|byte| byte.is_ascii_digit());
    (is_number && scale >= 0).then_some((precision as i64, scale))
}
