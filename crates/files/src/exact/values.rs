//! What a text can be read as without changing it, and the type that holds a set of such kinds.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::ArrayRef;
use keyfold_functions::text::forms::{Forms, boolean};
use keyfold_functions::text::{Pattern, Zone, parse_date, parse_timestamp_ntz};
use keyfold_types::{DataType, MAX_DECIMAL_PRECISION, Result, Semantics};

use super::width::{SAFE_DIGITS, suits_double};
use crate::csv::Familiar;
use crate::options::Options;
use crate::text::cells::Cells;

/// A set of the kinds below.
pub(super) type Kinds = u16;

/// A whole number that a double holds exactly.
pub(super) const INTEGER: Kinds = 1;
/// One that needs 64 bits, and one that needs a decimal.
const WIDE: Kinds = 1 << 1;
const HUGE: Kinds = 1 << 2;
/// Such as `12.5`, `1e3` and `NaN`.
pub(super) const REAL: Kinds = 1 << 3;
/// Such as `1.234`, which in some countries is over a thousand.
pub(super) const POINT_THREE: Kinds = 1 << 4;
/// Such as `12,5`, and such as `1,234`.
pub(super) const COMMA: Kinds = 1 << 5;
pub(super) const COMMA_THREE: Kinds = 1 << 6;
const DATE: Kinds = 1 << 7;
const LOCAL_TIME: Kinds = 1 << 8;
const ZONED_TIME: Kinds = 1 << 9;
const BOOLEAN: Kinds = 1 << 10;
/// Digits that a number would not give back, such as `007` or `+4930123456`.
pub(super) const CODE: Kinds = 1 << 11;
pub(super) const TEXT: Kinds = 1 << 12;
/// Goes with `REAL` or `COMMA`, for a number that a double would round.
const LONG: Kinds = 1 << 13;
pub(super) const BEYOND_DOUBLE: Kinds = WIDE | HUGE | LONG;
pub(super) const NUMBERS: Kinds =
    INTEGER | BEYOND_DOUBLE | REAL | POINT_THREE | COMMA | COMMA_THREE;

/// Whether a column has fractions, and also digits that a double would lose.
pub(super) fn needs_decimal(kinds: Kinds) -> bool {
    let fractions = REAL | POINT_THREE;
    kinds & !(INTEGER | fractions | BEYOND_DOUBLE) == 0
        && kinds & fractions != 0
        && kinds & BEYOND_DOUBLE != 0
}

pub(super) struct Values {
    /// The decimal mark, if the user named it.
    point: Option<u8>,
    date: Option<Pattern>,
    timestamp: Option<(Pattern, Kinds)>,
    forms: Arc<Forms>,
}

impl Values {
    pub(super) fn new(options: &Options, semantics: &Semantics) -> Result<Self> {
        let point = options.character("decimal", None)?;
        if !matches!(point, None | Some(b'.' | b',')) {
            return Err(options.invalid("decimal", "a point or a comma"));
        }
        let timestamp = |pattern: &str| {
            let mut unquoted = pattern.split('\'').step_by(2);
            let has_zone = unquoted.any(|part| part.contains(['X', 'x', 'Z', 'z', 'O', 'V']));
            let kind = if has_zone { ZONED_TIME } else { LOCAL_TIME };
            Pattern::compile(pattern).map(|pattern| (pattern, kind))
        };
        let option = |name: &str| options.get(&name.replace("NTZ", ""));
        Ok(Self {
            point,
            date: options
                .get("dateFormat")
                .map(Pattern::compile)
                .transpose()?,
            timestamp: options.get("timestampFormat").map(timestamp).transpose()?,
            forms: Arc::new(Forms::new(option, true, semantics)?),
        })
    }

    pub(super) fn kind(&self, text: &str) -> Kinds {
        let bytes = text.as_bytes();
        if let Some((pattern, kind)) = &self.timestamp
            && pattern.parse_timestamp(bytes, Zone::UTC).is_some()
        {
            return *kind;
        }
        if (self.date.as_ref()).is_some_and(|pattern| pattern.parse_date(bytes).is_some()) {
            return DATE;
        }
        let number = || match self.point {
            Some(point) => match number_kind(&unmarked(text, point)?)? {
                POINT_THREE => Some(REAL),
                kind => Some(kind).filter(|kind| kind & (COMMA | COMMA_THREE) == 0),
            },
            None => number_kind(text),
        };
        let flag = || boolean(text).map(|_| BOOLEAN);
        time_kind(bytes)
            .or_else(number)
            .or_else(flag)
            .unwrap_or(TEXT)
    }

    /// The values that add nothing to a column with these kinds.
    pub(super) fn familiar(&self, kinds: Kinds) -> Familiar {
        let choices = [
            (REAL, Familiar::Number(self.point.unwrap_or(b'.'))),
            (COMMA, Familiar::Number(b',')),
            (WIDE, Familiar::Integer(19)),
            (INTEGER, Familiar::Integer(SAFE_DIGITS)),
            (ZONED_TIME, Familiar::ZonedTime),
            (LOCAL_TIME, Familiar::LocalTime),
            (DATE, Familiar::Date),
        ];
        let found = choices.into_iter().find(|(kind, _)| kinds & kind != 0);
        found.map_or(Familiar::Nothing, |(_, familiar)| familiar)
    }

    pub(super) fn data_type(&self, kinds: Kinds) -> DataType {
        let dates = if self.date.is_some() { 0 } else { DATE };
        let choices = [
            (0, DataType::String),
            (INTEGER | WIDE, DataType::Long),
            (
                INTEGER | WIDE | HUGE,
                DataType::Decimal(MAX_DECIMAL_PRECISION, 0),
            ),
            (INTEGER | REAL | POINT_THREE, DataType::Double),
            (DATE, DataType::Date),
            (dates | LOCAL_TIME, DataType::TimestampNtz),
            (ZONED_TIME, DataType::Timestamp),
            (BOOLEAN, DataType::Boolean),
        ];
        let found = choices.into_iter().find(|(held, _)| kinds & !held == 0);
        found.map_or(DataType::String, |(_, data_type)| data_type)
    }

    /// `has_commas` says that the column was found to have a comma as its decimal mark.
    pub(super) fn point(&self, has_commas: bool) -> u8 {
        self.point.unwrap_or(if has_commas { b',' } else { b'.' })
    }

    /// As [`Cells::convert`].
    pub(super) fn convert(
        &self,
        cells: Cells,
        data_type: &DataType,
        has_commas: bool,
        misfits: &mut Vec<usize>,
    ) -> Result<ArrayRef> {
        let point = self.point(has_commas);
        let mut unread = Vec::new();
        let column = match data_type {
            DataType::Long => {
                let parse = |text: &str| unmarked(text, point)?.parse().ok();
                cells.longs(parse, &mut unread)
            }
            DataType::Double => {
                let parse = |text: &str| unmarked(text, point)?.parse().ok();
                cells.doubles(point, parse, &mut unread)
            }
            DataType::Decimal(..) => {
                let mut column = self.forms.column(data_type)?;
                for (row, &span) in cells.spans.iter().enumerate() {
                    let text = cells
                        .text(span)
                        .map(|t| unmarked(t, point).unwrap_or_default());
                    unread.extend((!column.push(text.as_deref())).then_some(row));
                }
                column.take()
            }
            _ => cells.convert(data_type, &self.forms, &mut unread)?,
        };
        // Quotes with nothing between them hold no number or date, and lose none.
        let is_lost = |&row: &usize| cells.text(cells.spans[row]) != Some("");
        misfits.extend(unread.into_iter().filter(is_lost));
        Ok(column)
    }
}

/// A number with `point` as its decimal mark, as a program would write it. `None` if the marks
/// between its thousands are out of place.
pub(super) fn unmarked(text: &str, point: u8) -> Option<Cow<'_, str>> {
    let other = if point == b'.' { ',' } else { '.' };
    let marks = [other, ' ', '\'', '\u{a0}', '\u{202f}'];
    if point == b'.' && !text.contains(marks) {
        return Some(text.into());
    }
    let (whole, fraction) = text.split_at(text.find(char::from(point)).unwrap_or(text.len()));
    let mut groups = whole.trim_start_matches(['+', '-']).split(marks);
    let first = groups.next()?;
    let is_grouped = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_in_place =
        groups.all(|group| is_grouped && group.len() == 3) && !fraction.contains(marks);
    is_in_place.then(|| (whole.replace(marks, "") + &fraction.replace(',', ".")).into())
}

pub(super) fn number_kind(text: &str) -> Option<Kinds> {
    /// With a plus before as many digits, it is a telephone number.
    const TELEPHONE_DIGITS: usize = 7;
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let are_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let is_padded = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
    if are_digits(unsigned) {
        return Some(match unsigned.len() {
            _ if is_padded => CODE,
            TELEPHONE_DIGITS.. if text.starts_with('+') => CODE,
            ..=SAFE_DIGITS => INTEGER,
            _ if text.parse::<i64>().is_ok() => WIDE,
            count if count <= MAX_DECIMAL_PRECISION.into() => HUGE,
            _ => CODE,
        });
    }
    if matches!(unsigned, "NaN" | "nan" | "inf" | "Inf" | "Infinity") {
        return Some(REAL);
    }
    let long = || if suits_double(text) { 0 } else { LONG };
    let parts = unsigned.split_once(['.', ',']);
    let Some((whole, fraction)) = parts.filter(|(a, b)| are_digits(a) && are_digits(b)) else {
        // An id such as `12e999` is beyond a double.
        let number: f64 = text.parse().ok().filter(|n: &f64| n.is_finite())?;
        let is_lost = number == 0.0 && unsigned.starts_with(|c| matches!(c, '1'..='9'));
        return Some(if is_padded || is_lost {
            CODE
        } else {
            REAL | long()
        });
    };
    let may_be_thousands = fraction.len() == 3 && whole.len() <= 3 && whole != "0";
    Some(match (unsigned.contains(','), may_be_thousands) {
        _ if is_padded => CODE,
        (true, true) => COMMA_THREE,
        (true, false) => COMMA | long(),
        (false, true) => POINT_THREE,
        (false, false) => REAL | long(),
    })
}

/// A date or a timestamp in ISO 8601, with no digit finer than a microsecond.
pub(super) fn time_kind(text: &[u8]) -> Option<Kinds> {
    let [
        b'0'..=b'9',
        _,
        _,
        _,
        b'-',
        _,
        _,
        b'-',
        _,
        b'0'..=b'9',
        time @ ..,
    ] = text
    else {
        return None;
    };
    let [b' ' | b'T', time @ ..] = time else {
        return parse_date(text).filter(|_| time.is_empty()).map(|_| DATE);
    };
    let is_of_clock = |byte: &&u8| matches!(byte, b'0'..=b'9' | b':' | b'.');
    let clock = time.iter().take_while(is_of_clock).count();
    let finer = time.get("00:00:00.000000".len()..clock).unwrap_or_default();
    (time.contains(&b':') && finer.iter().all(|&digit| digit == b'0')).then_some(())?;
    parse_timestamp_ntz(text)?;
    Some(if clock == time.len() {
        LOCAL_TIME
    } else {
        ZONED_TIME
    })
}
