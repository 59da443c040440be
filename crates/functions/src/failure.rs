//! The run-time errors that several functions raise, with Spark's conditions.

use std::fmt::Display;

use keyfold_types::{DataType, Error, ErrorKind};

/// The hint of an error that only ANSI mode raises.
pub fn tolerate_with(function: &str) -> String {
    format!("Use `{function}` to get NULL instead, or set spark.sql.ansi.enabled to false.")
}

pub fn overflow(what: impl Display) -> Error {
    Error::new(
        ErrorKind::Arithmetic,
        "ARITHMETIC_OVERFLOW",
        format!("{what} overflows."),
    )
    .with_hint("Cast to a wider type, use a try_ function, or set spark.sql.ansi.enabled to false.")
}

pub fn datetime_overflow() -> Error {
    let message = "The result is beyond the range of dates and timestamps.";
    Error::new(ErrorKind::Arithmetic, "DATETIME_OVERFLOW", message)
        .with_hint("Check the size and the unit of the amount.")
}

pub fn interval_overflow() -> Error {
    let condition = "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION";
    Error::new(
        ErrorKind::Arithmetic,
        condition,
        "The result is beyond the range of intervals.",
    )
    .with_hint("Check the size and the unit of the amount.")
}

pub fn decimal_out_of_range(value: impl Display, target: &DataType) -> Error {
    let message = format!("{value} cannot be represented as {target}.");
    Error::new(
        ErrorKind::Arithmetic,
        "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION",
        message,
    )
    .with_hint("Use a wider decimal or a double, or set spark.sql.ansi.enabled to false.")
}

/// An argument has the right type, but a value that the function cannot use.
pub fn illegal(condition: &'static str, message: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorKind::IllegalArgument, condition, message).with_hint(hint)
}

/// As [`illegal`], for the failures that Spark raises as run-time exceptions.
pub fn runtime(condition: &'static str, message: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorKind::Runtime, condition, message).with_hint(hint)
}

/// Refuses to build a string or an array that Spark's 32-bit lengths could not hold.
pub fn check_length(length: i128) -> Result<usize, Error> {
    const LONGEST: i128 = i32::MAX as i128 - 15;
    if length > LONGEST {
        return Err(runtime(
            "COLLECTION_SIZE_LIMIT_EXCEEDED.FUNCTION",
            format!("A value of length {length} is over the limit of {LONGEST}."),
            "Check the count or the bounds that the function is given.",
        ));
    }
    Ok(length.max(0) as usize)
}
