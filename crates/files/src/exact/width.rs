//! Numbers with more digits than a double keeps, and the decimal type that holds them instead.

use keyfold_types::{DataType, MAX_DECIMAL_PRECISION};

/// The most digits that a double always holds.
pub(crate) const SAFE_DIGITS: usize = 15;
/// The most that a program needs to print one.
pub(crate) const PRINTED_DIGITS: usize = 17;
/// Java prints a larger double with an exponent.
pub(crate) const PRINTED_WHOLE_DIGITS: usize = 7;

/// A number in its parts, without its sign.
struct Numeral<'a> {
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<i32>,
}

impl<'a> Numeral<'a> {
    /// `None` for a word such as `NaN`. A comma may stand for the point.
    fn of(text: &'a str) -> Option<Self> {
        let split = |text: &'a str| {
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            text.split_at(digits)
        };
        let (whole, rest) = split(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix(['.', ',']).map_or(("", rest), split);
        let exponent = match rest {
            "" => None,
            _ => Some(rest.strip_prefix(['e', 'E'])?.parse().unwrap_or(i32::MAX)),
        };
        Some(Self {
            whole: whole.trim_start_matches('0'),
            fraction,
            exponent,
        })
    }

    /// The digits before and after the point, from the first to the last that is not zero.
    fn significant(&self) -> [&'a str; 2] {
        match (self.whole, self.fraction.trim_end_matches('0')) {
            ("", fraction) => ["", fraction.trim_start_matches('0')],
            (whole, "") => [whole.trim_end_matches('0'), ""],
            (whole, fraction) => [whole, fraction],
        }
    }
}

/// Whether a number's text is what a program may print for a double, so that reading it as one
/// loses nothing.
pub(crate) fn suits_double(text: &str) -> bool {
    /// Up to here an exponent leaves a double all its digits.
    const SAFE_EXPONENT: u32 = 250;
    let Some(numeral) = Numeral::of(text) else {
        return true;
    };
    let digits = numeral.significant();
    let count = digits[0].len() + digits[1].len();
    // Programs differ in the last digit that they print, and Java at times prints one more. A
    // number that is spelled as they spell them is not held to that digit.
    let unchecked = match (numeral.exponent, numeral.whole.len()) {
        (Some(exponent), _) if exponent.unsigned_abs() > SAFE_EXPONENT => 0,
        (Some(_), _) => PRINTED_DIGITS + 1,
        (None, ..=PRINTED_WHOLE_DIGITS) => PRINTED_DIGITS,
        (None, ..=SAFE_DIGITS) => SAFE_DIGITS,
        (None, 16) if numeral.whole < "9" && digits[1].is_empty() => 16,
        (None, _) => 0,
    };
    if count <= unchecked {
        return true;
    }
    let number = text.replace(',', ".").parse::<f64>();
    let is_same = |printed: String| {
        Numeral::of(&printed).is_some_and(|back| back.significant().concat() == digits.concat())
    };
    number.is_ok_and(|number| {
        is_same(format!("{number:e}")) || is_same(format!("{number:.*e}", (count - 1).min(999)))
    })
}

/// The most digits that some numbers have before their point, and after it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Width {
    whole: i64,
    scale: i64,
}

impl Width {
    pub(crate) fn of(text: &str) -> Self {
        let Some(numeral) = Numeral::of(text) else {
            // No decimal is NaN or infinite.
            let (whole, scale) = (i32::MAX.into(), 0);
            return Self { whole, scale };
        };
        let shift = i64::from(numeral.exponent.unwrap_or(0));
        Self {
            whole: numeral.whole.len() as i64 + shift,
            scale: numeral.fraction.len() as i64 - shift,
        }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole).max(0),
            scale: self.scale.max(other.scale).max(0),
        }
    }

    /// A decimal that holds them all, or else text.
    pub(crate) fn data_type(self) -> DataType {
        match u8::try_from(self.whole + self.scale) {
            Ok(digits @ 1..=MAX_DECIMAL_PRECISION) => DataType::Decimal(digits, self.scale as _),
            _ => DataType::String,
        }
    }
}
