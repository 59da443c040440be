//! Recognises, without reading them, the values that cannot change a column's inferred type.
//!
//! Nearly every value is one, so this is most of the time that inference takes. `false` only means
//! that the value must be read.

use wide::u8x16;

use crate::exact::width::{PRINTED_DIGITS, PRINTED_WHOLE_DIGITS, SAFE_DIGITS};

/// The commonest spelling of the type that a column has so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Familiar {
    Nothing,
    /// Digits with no zero in front, perhaps after a minus, in up to so many characters. With 19,
    /// those that are sure to fit 64 bits.
    Integer(usize),
    /// Those of up to 15 characters, and digits around this decimal mark that suit a double.
    Number(u8),
    /// `2024-01-31`.
    Date,
    /// `2024-01-31 09:30:00`, perhaps with microseconds.
    LocalTime,
    /// That with `Z`, `+01` or `+01:00`.
    ZonedTime,
}

/// The start of a value, and a bit for each of its bytes.
struct Window<'a> {
    bytes: &'a [u8; 48],
    length: usize,
    all: u64,
}

impl<'a> Window<'a> {
    #[inline(always)]
    fn new(bytes: &'a [u8], start: usize, length: usize) -> Option<Self> {
        let bytes = bytes.get(start..)?.first_chunk().filter(|_| length <= 32)?;
        let all = (1 << length) - 1;
        Some(Self { bytes, length, all })
    }

    /// A bit for each byte that is no digit.
    #[inline(always)]
    fn others(&self) -> u64 {
        let digits = |part: usize| {
            let part = u8x16::from_array(self.bytes.as_chunks().0[part]) - u8x16::splat(b'0');
            u64::from(part.simd_le(u8x16::splat(9)).to_bitmask())
        };
        let later = if self.length > 16 { digits(1) << 16 } else { 0 };
        !(digits(0) | later) & self.all
    }

    /// The bytes after any minus that are no digits, and whether it starts as a number should.
    #[inline(always)]
    fn number(&self) -> (u64, bool) {
        let sign = usize::from(self.bytes[0] == b'-');
        let others = self.others() & !(sign as u64);
        let digits = (!others & self.all) >> sign;
        let is_padded = (self.bytes[sign] == b'0') & (digits & 2 != 0);
        (others, (digits & 1 != 0) & !is_padded)
    }

    /// Whether a number whose point is at the bit `point` has no more digits than programs print.
    #[inline(always)]
    fn is_printed(&self, point: u64) -> bool {
        let sign = usize::from(self.bytes[0] == b'-');
        let is_zero = |at: usize| self.bytes[sign + at] == b'0';
        let zeros = [0, 2, 3, 4].into_iter().take_while(|&at| is_zero(at));
        let whole = (point.trailing_zeros() as usize).saturating_sub(sign);
        let digits = self.length - sign - 1 - zeros.count();
        (digits <= SAFE_DIGITS) | (whole <= PRINTED_WHOLE_DIGITS) & (digits <= PRINTED_DIGITS)
    }

    #[inline(always)]
    fn pair(&self, at: usize) -> u8 {
        (self.bytes[at] & 15) * 10 + (self.bytes[at + 1] & 15)
    }

    /// Whether it starts with a date other than a leap day, given that its digits are in place.
    #[inline(always)]
    fn has_date(&self) -> bool {
        const DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        let days = DAYS.get(usize::from(self.pair(5))).copied().unwrap_or(0);
        let [century, _, _, _, first, _, _, second, ..] = *self.bytes;
        (century != b'0')
            & (first == b'-')
            & (second == b'-')
            & (self.pair(8).wrapping_sub(1) < days)
    }

    /// Where the time of day ends, if the value starts with a date and one.
    #[inline(always)]
    fn time_end(&self, others: u64) -> Option<usize> {
        const MARKS: u64 = DATE_MARKS | 1 << 10 | 1 << 13 | 1 << 16;
        let bytes = self.bytes;
        let has_time = (self.length >= 19)
            & (others & ((1 << 19) - 1) == MARKS)
            & matches!((bytes[10], bytes[13], bytes[16]), (b' ' | b'T', b':', b':'))
            & (self.pair(11) < 24)
            & (self.pair(14) < 60)
            & (self.pair(17) < 60);
        let fraction = ((others | !self.all) >> 20).trailing_zeros() as usize;
        let has_fraction = (bytes[19] == b'.') & (1..=6).contains(&fraction);
        (has_time & self.has_date()).then_some(if has_fraction { 20 + fraction } else { 19 })
    }
}

const DATE_MARKS: u64 = 1 << 4 | 1 << 7;

impl Familiar {
    /// Whether the `length` bytes at `start` are so spelled.
    #[inline(always)]
    pub(crate) fn knows(self, bytes: &[u8], start: usize, length: usize) -> bool {
        let Some(value) = Window::new(bytes, start, length) else {
            return false;
        };
        match self {
            Self::Nothing => false,
            Self::Integer(longest) => {
                let (others, starts_well) = value.number();
                let fits = (length < 19) | (value.bytes[0] != b'9');
                (others == 0) & starts_well & (length <= longest) & fits
            }
            Self::Number(point) => {
                let (others, starts_well) = value.number();
                let mark = value.bytes[(others | 1 << 32).trailing_zeros() as usize];
                let has_point = (others & others.wrapping_sub(1) == 0) & (mark == point);
                let is_short = length <= SAFE_DIGITS || (others != 0 && value.is_printed(others));
                starts_well & is_short & ((others == 0) | has_point)
            }
            Self::Date => (length == 10) & (value.others() == DATE_MARKS) & value.has_date(),
            Self::LocalTime => value.time_end(value.others()) == Some(length),
            Self::ZonedTime => {
                let others = value.others();
                value.time_end(others).is_some_and(|end| {
                    let has_hours =
                        matches!(value.bytes[end], b'+' | b'-') & (value.pair(end + 1) < 18);
                    match (length - end, others >> end) {
                        (1, _) => value.bytes[end] == b'Z',
                        (3, 0b1) => has_hours,
                        (6, 0b1001) => {
                            has_hours & (value.bytes[end + 3] == b':') & (value.pair(end + 4) < 60)
                        }
                        _ => false,
                    }
                })
            }
        }
    }
}
