//! Spark's rules for guessing a value's type from its text.

use keyfold_types::{DataType, MAX_DECIMAL_PRECISION};

use super::forms::{Forms, boolean, java_double};
use super::{Pattern, parse_integer};

/// The first type that reads a CSV value, of those from `so_far` on in Spark's order of trial.
/// Without a pattern for them, no value is taken for a date.
pub fn csv_type(
    value: &str,
    so_far: &DataType,
    dates: Option<&Pattern>,
    forms: &Forms,
) -> DataType {
    let number = || number_type(value).or_else(|| forms.special(value).map(|_| DataType::Double));
    let date = || dates?.parse_date(value.as_bytes()).map(|_| DataType::Date);
    let timestamp = || forms.is_timestamp(value).then_some(DataType::Timestamp);
    let flag = || boolean(value).map(|_| DataType::Boolean);
    let found = match so_far {
        DataType::Decimal(..) => decimal_type(value).or_else(number),
        DataType::Boolean => flag(),
        DataType::Timestamp => timestamp(),
        DataType::Date => date().or_else(timestamp),
        _ => number().or_else(date).or_else(timestamp).or_else(flag),
    };
    found.unwrap_or(DataType::String)
}

/// The narrowest numeric type that reads `text`.
pub fn number_type(text: &str) -> Option<DataType> {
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
fn decimal_type(text: &str) -> Option<DataType> {
    let (precision, scale) = decimal_digits(text)?;
    let fits = scale == 0 && precision <= MAX_DECIMAL_PRECISION.into();
    fits.then_some(DataType::Decimal(precision as u8, 0))
}

/// The digits and the scale that Java's `BigDecimal` gives a number, unless the scale is negative.
pub fn decimal_digits(text: &str) -> Option<(i64, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let mantissa = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let precision = digits().skip_while(|&digit| digit == b'0').count().max(1);
    let is_number = digits().next().is_some() && digits().all(|byte| byte.is_ascii_digit());
    (is_number && scale >= 0).then_some((precision as i64, scale))
}
