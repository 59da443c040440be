//! Exact arithmetic on unscaled decimals, and the result types that Spark gives it.
//!
//! Everything is tried in 128 bits first, and only repeated in 256 when that overflows. `None`
//! means that the result does not fit.

use arrow::datatypes::i256;
use keyfold_types::{DataType, MAX_DECIMAL_PRECISION};

const MAX: i32 = MAX_DECIMAL_PRECISION as i32;
/// When a result needs more than 38 digits, its fraction is cut to no fewer than this many.
const LEAST_KEPT_SCALE: i32 = 6;

const POWERS: [i128; MAX as usize + 1] = {
    let mut powers = [1; MAX as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    TowardZero,
}

/// `unscaled` × 10^-`scale`.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: i32,
}

#[inline]
pub fn power_of_ten(exponent: i32) -> Option<i128> {
    POWERS.get(usize::try_from(exponent).ok()?).copied()
}

#[inline]
pub fn fit(unscaled: i128, precision: u8) -> Option<i128> {
    (unscaled.unsigned_abs() < power_of_ten(precision.into())?.cast_unsigned()).then_some(unscaled)
}

/// The precision and scale of a decimal type, or of the one that holds an integer type.
pub fn shape(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Decimal(precision, scale) => ((*precision).into(), (*scale).into()),
        DataType::Byte => (3, 0),
        DataType::Short => (5, 0),
        DataType::Integer => (10, 0),
        DataType::Long => (20, 0),
        _ => return None,
    })
}

pub fn scale_of(data_type: &DataType) -> i32 {
    shape(data_type).map_or(0, |(_, scale)| scale)
}

/// Cuts both numbers to 38.
pub fn bounded(precision: i32, scale: i32) -> DataType {
    DataType::Decimal(precision.clamp(1, MAX) as u8, scale.clamp(0, MAX) as u8)
}

/// The type of an arithmetic result: beyond 38 digits, the fraction gives way.
pub fn adjusted(precision: i32, scale: i32) -> DataType {
    let room = MAX - (precision - scale);
    bounded(precision, scale.min(room.max(LEAST_KEPT_SCALE)))
}

/// The quotient, rounded. The divisor is positive.
#[inline]
pub fn divide_rounding(dividend: i128, divisor: i128, rounding: Rounding) -> i128 {
    // A 64-bit division is several times faster, and most values are that small.
    let quotient = match (i64::try_from(dividend), i64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => i128::from(dividend / divisor),
        _ => dividend / divisor,
    };
    let rest = (dividend - quotient * divisor).abs();
    let away = match rounding {
        Rounding::HalfUp => rest >= divisor - rest,
        Rounding::HalfEven => {
            rest > divisor - rest || (rest == divisor - rest && quotient & 1 == 1)
        }
        Rounding::Floor => rest != 0 && dividend < 0,
        Rounding::Ceiling => rest != 0 && dividend > 0,
        Rounding::TowardZero => false,
    };
    quotient + i128::from(away) * dividend.signum()
}

/// The unscaled decimal nearest to a double, and 10^`scale`, unless it is large or close to a tie.
/// This is many times faster than going through [`Decimal::shortest`].
#[inline]
pub fn clearly_nearest(value: f64, scale: i32) -> Option<(i64, f64)> {
    // Below this, a scaled value is off by far less than the margin around a half.
    const SMALL: f64 = 1e11;
    const MARGIN: f64 = 1e-4;
    let unit = i64::try_from(power_of_ten(scale)?).ok()? as f64;
    let scaled = value * unit;
    let nearest = (scaled + 0.5_f64.copysign(scaled)) as i64;
    (scaled.abs() < SMALL && (scaled - nearest as f64).abs() < 0.5 - MARGIN)
        .then_some((nearest, unit))
}

fn wide_power(exponent: i32) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent.try_into().ok()?)
}

fn wide_divide_half_up(dividend: i256, divisor: i256) -> Option<i128> {
    let quotient = dividend.checked_div(divisor)?.to_i128()?;
    let rest = dividend.checked_rem(divisor)?.wrapping_abs();
    let sign = if dividend.is_negative() == divisor.is_negative() {
        1
    } else {
        -1
    };
    quotient.checked_add(sign * i128::from(rest >= divisor.wrapping_abs() - rest))
}

impl Decimal {
    pub fn new(unscaled: impl Into<i128>, scale: i32) -> Self {
        Self {
            unscaled: unscaled.into(),
            scale,
        }
    }

    /// The shortest decimal that reads back as this finite number. Spark rounds that decimal,
    /// not the binary fraction: 2.675 is a tie.
    pub fn shortest(value: impl ryu::Float) -> Self {
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format_finite(value);
        let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let fraction = digits.find('.').map_or(0, |point| digits.len() - point - 1);
        let magnitude = (digits.bytes().filter(u8::is_ascii_digit))
            .fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        let unscaled = if text.starts_with('-') {
            -magnitude
        } else {
            magnitude
        };
        Self::new(unscaled, fraction as i32 - exponent.parse().unwrap_or(0))
    }

    /// The unscaled value at another scale.
    #[inline]
    pub fn at_scale(self, scale: i32, rounding: Rounding) -> Option<i128> {
        let dropped = self.scale.saturating_sub(scale);
        if dropped == 0 || self.unscaled == 0 {
            Some(self.unscaled)
        } else if dropped < 0 {
            self.unscaled
                .checked_mul(power_of_ten(dropped.saturating_neg())?)
        } else {
            Some(match power_of_ten(dropped) {
                Some(divisor) => divide_rounding(self.unscaled, divisor, rounding),
                // Far less than half a unit: only the sign can matter.
                None => divide_rounding(self.unscaled.signum(), 10, rounding),
            })
        }
    }

    /// The nearest double.
    #[inline]
    pub fn to_double(self) -> f64 {
        const EXACT: u128 = 1 << f64::MANTISSA_DIGITS;
        if self.unscaled.unsigned_abs() < EXACT && (0..=18).contains(&self.scale) {
            return self.unscaled as i64 as f64 / POWERS[self.scale as usize] as i64 as f64;
        }
        format!("{}e{}", self.unscaled, -self.scale)
            .parse()
            .unwrap_or(f64::NAN)
    }

    fn wide_at(self, scale: i32) -> Option<i256> {
        i256::from_i128(self.unscaled).checked_mul(wide_power(scale - self.scale)?)
    }

    #[inline]
    pub fn plus(self, other: Self, scale: i32) -> Option<i128> {
        let exact = self.scale.max(other.scale);
        let narrow = || {
            let sum = self
                .at_scale(exact, Rounding::HalfUp)?
                .checked_add(other.at_scale(exact, Rounding::HalfUp)?)?;
            Self::new(sum, exact).at_scale(scale, Rounding::HalfUp)
        };
        narrow().or_else(|| {
            let sum = self.wide_at(exact)?.checked_add(other.wide_at(exact)?)?;
            wide_divide_half_up(sum, wide_power(exact - scale)?)
        })
    }

    #[inline]
    pub fn times(self, other: Self, scale: i32) -> Option<i128> {
        let exact = self.scale + other.scale;
        match self.unscaled.checked_mul(other.unscaled) {
            Some(product) => Self::new(product, exact).at_scale(scale, Rounding::HalfUp),
            None => {
                let product = i256::from_i128(self.unscaled) * i256::from_i128(other.unscaled);
                wide_divide_half_up(product, wide_power(exact - scale)?)
            }
        }
    }

    /// `other` is not zero.
    pub fn over(self, other: Self, scale: i32) -> Option<i128> {
        let needed = scale + other.scale;
        match self.at_scale(needed, Rounding::HalfUp) {
            Some(dividend) => {
                let signed = dividend * other.unscaled.signum();
                Some(divide_rounding(
                    signed,
                    other.unscaled.abs(),
                    Rounding::HalfUp,
                ))
            }
            None => wide_divide_half_up(self.wide_at(needed)?, i256::from_i128(other.unscaled)),
        }
    }

    /// The whole quotient.
    pub fn quotient(self, other: Self) -> Option<i128> {
        let scale = self.scale.max(other.scale);
        self.wide_at(scale)?
            .checked_div(other.wide_at(scale)?)?
            .to_i128()
    }

    /// What the whole quotient leaves, at the larger of the scales.
    pub fn remainder(self, other: Self) -> Option<i128> {
        let scale = self.scale.max(other.scale);
        self.wide_at(scale)?
            .checked_rem(other.wide_at(scale)?)?
            .to_i128()
    }
}
