//! Numbers and booleans as text, by Java's rules.

use std::str::FromStr;

use super::{Cursor, trim};
use crate::decimal::{self, Decimal, Rounding};

/// An optional sign and digits, and nothing else.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let mut text = Cursor(text);
    let negative = text.sign() < 0;
    if text.is_done() {
        return None;
    }
    let mut magnitude = 0_u64;
    for byte in text.0 {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 || magnitude > u64::MAX / 10 - 1 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    if negative {
        0_i64.checked_sub_unsigned(magnitude)
    } else {
        magnitude.try_into().ok()
    }
}

/// Also reads `NaN`, `Inf` and `Infinity` in any case, and Java's `d` and `f` suffixes.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    lexical_core::parse(text)
        .ok()
        .filter(|value: &f64| value.is_finite())
        .or_else(|| parse_loosely(text))
}

/// As [`parse_double`].
pub fn parse_float(text: &[u8]) -> Option<f32> {
    parse_loosely(text)
}

fn parse_loosely<T: FromStr>(text: &[u8]) -> Option<T> {
    let text = trim(text);
    let text = match text {
        [.., b'0'..=b'9' | b'.', b'd' | b'D' | b'f' | b'F'] => &text[..text.len() - 1],
        [b'-', b'N' | b'n', ..] => &text[1..],
        _ => text,
    };
    str::from_utf8(text).ok()?.parse().ok()
}

/// The unscaled value, rounded half up. `None` also when it has too many digits.
pub fn parse_decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    decimal::fit(read_decimal(text, scale.into())??, precision)
}

/// The outer `None` is for text that is no number, the inner for a number beyond 128 bits.
pub(crate) fn read_decimal(text: &[u8], scale: i32) -> Option<Option<i128>> {
    let mut text = Cursor(trim(text));
    let sign = text.sign();
    let (whole, rest) = text.0.split_at(text.digits_ahead());
    text.0 = rest;
    text.eat(b'.');
    let (fraction, rest) = text.0.split_at(text.digits_ahead());
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', exponent @ ..] => i32::try_from(parse_integer(exponent)?).ok()?,
        _ => return None,
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else {
        return Some(Some(0));
    };
    let mut digits = whole
        .iter()
        .chain(fraction)
        .map(|digit| i128::from(digit - b'0'));
    let zeros = kept.saturating_sub(whole.len() + fraction.len()).min(99) as i32;
    let magnitude = (digits.by_ref().take(kept))
        .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))
        .and_then(|sum| sum.checked_add(digits.next().is_some_and(|next| next >= 5).into()))
        .and_then(|sum| Decimal::new(sum, 0).at_scale(zeros, Rounding::HalfUp));
    Some(magnitude.map(|magnitude| magnitude * i128::from(sign)))
}

/// The words that a cast accepts.
pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    let text = trim(text);
    let among = |words: [&str; 5]| {
        words
            .iter()
            .any(|w| text.eq_ignore_ascii_case(w.as_bytes()))
    };
    if among(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        among(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// Plain from 0.001 up to ten million, and like `1.5E-7` beyond.
pub fn write_double(value: f64, out: &mut String) {
    write_floating(value, value, f64::MANTISSA_DIGITS, out);
}

/// As [`write_double`].
pub fn write_float(value: f32, out: &mut String) {
    write_floating(value, value.into(), f32::MANTISSA_DIGITS, out);
}

fn write_floating(value: impl ryu::Float, wide: f64, precision: u32, out: &mut String) {
    if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return out.push_str(ryu::Buffer::new().format_finite(value));
    }
    if wide < 0.0 {
        out.push('-');
    }
    if !wide.is_finite() {
        return out.push_str(if wide.is_nan() { "NaN" } else { "Infinity" });
    }
    let Decimal { unscaled, scale } =
        large_integer(wide, precision).unwrap_or_else(|| Decimal::shortest(value));
    let mut buffer = itoa::Buffer::new();
    let (first, rest) = buffer.format(unscaled.abs()).split_at(1);
    let exponent = rest.len() as i64 - i64::from(scale);
    let rest = rest.trim_end_matches('0');
    out.extend([first, ".", if rest.is_empty() { "0" } else { rest }, "E"]);
    write_padded(exponent, 1, out);
}

/// Java 17 writes a whole number below 2^63 with all the digits that its `precision` in bits
/// supports, which can be one more than the fewest that identify it.
fn large_integer(value: f64, precision: u32) -> Option<Decimal> {
    let whole = value as i64;
    (whole as f64 == value && value.abs() < i64::MAX as f64).then_some(())?;
    let unsure_bits = whole.unsigned_abs().ilog2().saturating_sub(precision + 1);
    let scale = -(1_u64 << unsure_bits).ilog10().cast_signed();
    Some(Decimal::new(
        Decimal::new(whole, 0).at_scale(scale, Rounding::HalfUp)?,
        scale,
    ))
}

/// Always plain, with every digit of the scale.
pub fn write_decimal(unscaled: i128, scale: i8, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs());
    let scale = scale.max(0) as usize;
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if unscaled < 0 {
        out.push('-');
    }
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        out.push('.');
        out.extend(std::iter::repeat_n('0', scale - fraction.len()));
        out.push_str(fraction);
    }
}

/// As [`write_decimal`], but with an exponent below a millionth.
pub(super) fn write_java_decimal(unscaled: i128, scale: i8, out: &mut String) {
    let later_digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i8;
    if scale - later_digits <= 6 {
        return write_decimal(unscaled, scale, out);
    }
    write_decimal(unscaled, later_digits, out);
    out.push('E');
    write_padded((later_digits - scale).into(), 1, out);
}

/// With zeros in front, up to `width` digits.
#[inline]
pub(crate) fn write_padded(value: i64, width: usize, out: &mut String) {
    if width == 2 && (0..100).contains(&value) {
        out.push(char::from(b'0' + value as u8 / 10));
        return out.push(char::from(b'0' + value as u8 % 10));
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    if value < 0 {
        out.push('-');
    }
    for _ in digits.len()..width {
        out.push('0');
    }
    out.push_str(digits);
}
