//! Reads by position where a pattern gives every byte its place, as `dd/MM/yyyy HH:mm` does.

use super::Part;
use crate::calendar;

/// The letters of the numbers from year to second, each with its width and its value if absent.
const FIELDS: [(u8, usize, i32); 6] = [
    (b'y', 4, 1970),
    (b'M', 2, 1),
    (b'd', 2, 1),
    (b'H', 2, 0),
    (b'm', 2, 0),
    (b's', 2, 0),
];

#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// For each byte, the least value that it may have and how much greater it may be.
    ranges: Vec<(u8, u8)>,
    starts: [Option<usize>; 6],
}

impl Layout {
    pub fn of(parts: &[Part]) -> Option<Self> {
        let mut layout = Self::default();
        for part in parts {
            match *part {
                Part::Text(ref text) => layout.ranges.extend(text.bytes().map(|byte| (byte, 0))),
                Part::Field(letter, count) => {
                    let is_it = |field: &(u8, usize, i32)| (field.0, field.1) == (letter, count);
                    layout.starts[FIELDS.iter().position(is_it)?] = Some(layout.ranges.len());
                    layout.ranges.extend(std::iter::repeat_n((b'0', 9), count));
                }
                Part::Optional(_) => return None,
            }
        }
        Some(layout)
    }

    /// The wall-clock time. `None` leaves the text to the general reader.
    #[inline]
    pub fn read(&self, text: &[u8]) -> Option<i64> {
        let bytes = text.iter().zip(&self.ranges);
        let fits = bytes.fold(
            text.len() == self.ranges.len(),
            |fits, (byte, (least, span))| fits & (byte.wrapping_sub(*least) <= *span),
        );
        fits.then_some(())?;
        let [year, month, day, hour, minute, second] = std::array::from_fn(|field| {
            let (_, width, absent) = FIELDS[field];
            self.starts[field].map_or(absent, |start| {
                let digits = text[start..start + width].iter();
                digits.fold(0, |number, digit| number * 10 + i32::from(digit - b'0'))
            })
        });
        let day = i64::from(calendar::date(year, month, day)?);
        Some(day * calendar::DAY + calendar::time(hour, minute, second)?)
    }
}
