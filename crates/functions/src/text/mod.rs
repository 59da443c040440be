//! Values as Spark reads them from text and writes them as text.
//!
//! The parsers take one value as bytes and allocate nothing, so that a file reader can call them in
//! its inner loop. `None` means that the text is not a value of that type. The writers append.

mod charset;
mod datetime;
pub mod forms;
pub mod guess;
pub(crate) mod interval;
mod number;
mod pattern;
pub(crate) mod value;
mod zone;

pub use charset::Charset;
pub use datetime::{parse_date, parse_timestamp, parse_timestamp_ntz, write_date, write_timestamp};
pub use number::{
    parse_boolean, parse_decimal, parse_double, parse_float, parse_integer, write_decimal,
    write_double, write_float,
};
pub(crate) use number::{read_decimal, write_padded};
pub use pattern::Pattern;
pub use value::{Style, to_text};
pub use zone::Zone;

/// Drops the spaces and control characters at both ends, as casts from text do.
pub fn trim(mut text: &[u8]) -> &[u8] {
    while let [..=b' ' | 0x7f, rest @ ..] = text {
        text = rest;
    }
    while let [rest @ .., ..=b' ' | 0x7f] = text {
        text = rest;
    }
    text
}

/// The text that a parser has yet to read.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl Cursor<'_> {
    pub fn is_done(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        self.0 = &self.0[usize::from(found)..];
        found
    }

    /// Matches in any case.
    pub fn eat_word(&mut self, word: &str) -> bool {
        match self.0.split_at_checked(word.len()) {
            Some((head, rest)) if head.eq_ignore_ascii_case(word.as_bytes()) => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }

    /// Reads an optional sign, as 1 or -1.
    #[inline]
    pub fn sign(&mut self) -> i32 {
        if self.eat(b'-') {
            return -1;
        }
        self.eat(b'+');
        1
    }

    pub fn digits_ahead(self) -> usize {
        self.0
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    }

    /// Reads from `least` to `most` digits, nine at most.
    #[inline]
    pub fn number(&mut self, least: usize, most: usize) -> Option<i32> {
        let (mut value, mut count) = (0, 0);
        while count < most.min(9)
            && let Some(digit @ b'0'..=b'9') = self.0.get(count)
        {
            value = value * 10 + i32::from(digit - b'0');
            count += 1;
        }
        self.0 = &self.0[count..];
        (count >= least).then_some(value)
    }

    /// Reads up to `most` digits after a decimal point as microseconds. Finer digits are dropped.
    pub fn micros(&mut self, most: usize) -> i64 {
        let (digits, rest) = self.0.split_at(self.digits_ahead().min(most));
        self.0 = rest;
        (0..6).fold(0, |sum, place| {
            sum * 10 + digits.get(place).map_or(0, |d| i64::from(d - b'0'))
        })
    }
}
