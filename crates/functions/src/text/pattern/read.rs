//! Reads dates and timestamps by a pattern. The whole text must match, and name a day that exists.

use super::{Part, Pattern, legacy};
use crate::calendar::{self, Civil, DAY, MONTHS, SECOND, WEEKDAYS};
use crate::text::{Cursor, Zone};

/// What has been read so far. Fields that a pattern leaves out are those of 1970-01-01 00:00.
#[derive(Clone, Copy, Default)]
pub(super) struct Fields {
    pub year: Option<i32>,
    before_christ: bool,
    pub month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    /// What the date must fall on.
    pub weekday: Option<i32>,
    hour: Option<i32>,
    pub hour_of_half_day: i32,
    afternoon: Option<bool>,
    minute: i32,
    second: i32,
    pub micros: i64,
    pub zone: Option<Zone>,
}

impl Pattern {
    pub fn parse_date(&self, text: &[u8]) -> Option<i32> {
        self.by_layout(text)
            .map(calendar::day_of)
            .or_else(|| self.read_all(text)?.date())
    }

    /// `zone` applies if the text names none.
    pub fn parse_timestamp(&self, text: &[u8], zone: Zone) -> Option<i64> {
        if let Some(local) = self.by_layout(text) {
            return Some(zone.to_utc(local));
        }
        let fields = self.read_all(text)?;
        Some(fields.zone.unwrap_or(zone).to_utc(fields.local()?))
    }

    /// The wall-clock time. Text that names a zone does not match.
    pub fn parse_timestamp_ntz(&self, text: &[u8]) -> Option<i64> {
        if let Some(local) = self.by_layout(text) {
            return Some(local);
        }
        self.read_all(text)
            .filter(|fields| fields.zone.is_none())?
            .local()
    }

    #[inline]
    fn by_layout(&self, text: &[u8]) -> Option<i64> {
        self.layout.as_ref()?.read(text)
    }

    fn read_all(&self, text: &[u8]) -> Option<Fields> {
        let (mut text, mut fields) = (Cursor(text), Fields::default());
        if self.is_legacy {
            legacy::read(self, &mut text, &mut fields)?;
            if self.is_lenient {
                return fields.carried();
            }
            let found = calendar::weekday(fields.date()?);
            return fields
                .weekday
                .is_none_or(|weekday| weekday == found)
                .then_some(fields);
        }
        self.read(&mut text, &mut fields)?;
        text.is_done().then_some(fields)
    }

    fn read(&self, text: &mut Cursor, fields: &mut Fields) -> Option<()> {
        for (index, part) in self.parts.iter().enumerate() {
            match part {
                Part::Text(literal) => text.eat_word(literal).then_some(())?,
                Part::Field(letter, count) => {
                    fields.read(*letter, *count, &self.parts[index + 1..], text)?
                }
                Part::Optional(section) => {
                    let before = (*text, *fields);
                    if section.read(text, fields).is_none() {
                        (*text, *fields) = before;
                    }
                }
            }
        }
        Some(())
    }
}

/// The digits that must be left for the fixed-width fields that follow at once, as in `Hmm`.
fn reserved_digits(following: &[Part]) -> usize {
    let width = |part: &Part| match part {
        Part::Field(b'y', count @ (2 | 4)) => Some(*count),
        Part::Field(b'M' | b'd' | b'H' | b'h' | b'K' | b'k' | b'm' | b's', 2) => Some(2),
        _ => None,
    };
    following.iter().map_while(width).sum()
}

/// Reads one of the names, whole or as three letters, and gives its number from 1.
pub(super) fn read_name(names: &[&str], whole: bool, text: &mut Cursor) -> Option<i32> {
    let found = names
        .iter()
        .position(|name| text.eat_word(if whole { name } else { &name[..3] }));
    found.map(|index| index as i32 + 1)
}

impl Fields {
    pub fn read(
        &mut self,
        letter: u8,
        count: usize,
        following: &[Part],
        text: &mut Cursor,
    ) -> Option<()> {
        let number = |text: &mut Cursor| match (letter, count) {
            (_, 1) | (b'D', 2) | (b'y', 3) => text.number(
                count,
                text.digits_ahead()
                    .saturating_sub(reserved_digits(following)),
            ),
            _ => text.number(count, count),
        };
        match (letter, count) {
            (b'y', 2) => self.year = Some(2000 + number(text)?),
            (b'y', _) if matches!(text.0, [b'+' | b'-', ..]) => {
                self.year = Some(text.sign() * text.number(count, 9)?);
            }
            (b'y', _) => self.year = Some(number(text)?),
            (b'M' | b'L', 3..) => self.month = Some(read_name(&MONTHS, count == 4, text)?),
            (b'E', _) => _ = read_name(&WEEKDAYS, count == 4, text)?,
            (b'G', 4) => {
                self.before_christ = read_name(&["Anno Domini", "Before Christ"], true, text)? == 2
            }
            (b'G', _) => self.before_christ = read_name(&["AD", "BC"], true, text)? == 2,
            (b'a', _) => self.afternoon = Some(read_name(&["AM", "PM"], true, text)? == 2),
            (b'S', _) => self.micros = (text.digits_ahead() > 0).then(|| text.micros(count))?,
            (b'X' | b'x' | b'Z' | b'O' | b'V' | b'z', _) => {
                self.zone = Some(read_zone(letter, count, text)?)
            }
            _ => self.set(letter, number(text)?)?,
        }
        Some(())
    }

    /// Takes the number of a field that is no more than that.
    pub fn set(&mut self, letter: u8, number: i32) -> Option<()> {
        match (letter, number) {
            (b'M' | b'L', _) => self.month = Some(number),
            (b'd', _) => self.day = Some(number),
            (b'D', _) => self.day_of_year = Some(number),
            (b'H', _) => self.hour = Some(number),
            (b'k', 1..=24) => self.hour = Some(number % 24),
            (b'h', 1..=12) | (b'K', ..12) => self.hour_of_half_day = number % 12,
            (b'm', _) => self.minute = number,
            (b's', _) => self.second = number,
            _ => return None,
        }
        Some(())
    }

    /// With what each field has too much, or too little, carried into the next.
    fn carried(&self) -> Option<Self> {
        let january = calendar::date(self.signed_year(), 1, 1)?;
        let first = calendar::add_months(january, i64::from(self.month.unwrap_or(1)) - 1)?;
        let days = match self.day_of_year {
            Some(day) => january.checked_add(day - 1)?,
            None => first.checked_add(self.day.unwrap_or(1) - 1)?,
        };
        let minutes = self.hour_of_day() * 60 + i64::from(self.minute);
        let time = (minutes * 60 + i64::from(self.second)).checked_mul(SECOND)?;
        let local = calendar::at(days, time.checked_add(self.micros)?)?;
        let Civil { year, month, day } = Civil::of(calendar::day_of(local));
        Some(Self {
            year: Some(year),
            month: Some(month),
            day: Some(day),
            micros: local.rem_euclid(DAY),
            zone: self.zone,
            ..Self::default()
        })
    }

    fn signed_year(&self) -> i32 {
        let year = self.year.unwrap_or(1970);
        if self.before_christ { 1 - year } else { year }
    }

    fn hour_of_day(&self) -> i64 {
        let noon = 12 * i64::from(self.afternoon == Some(true));
        (self.hour).map_or(i64::from(self.hour_of_half_day) + noon, i64::from)
    }

    fn date(&self) -> Option<i32> {
        let year = self.signed_year();
        let Some(day_of_year) = self.day_of_year else {
            return calendar::date(year, self.month.unwrap_or(1), self.day.unwrap_or(1));
        };
        let days = calendar::date(year, 1, 1)?.checked_add(day_of_year - 1)?;
        let found = Civil::of(days);
        let agrees = found.year == year
            && self.month.is_none_or(|month| month == found.month)
            && self.day.is_none_or(|day| day == found.day);
        agrees.then_some(days)
    }

    fn local(&self) -> Option<i64> {
        let hour = self.hour_of_day().try_into().ok()?;
        self.afternoon
            .is_none_or(|afternoon| afternoon == (hour >= 12))
            .then_some(())?;
        calendar::at(
            self.date()?,
            calendar::time(hour, self.minute, self.second)? + self.micros,
        )
    }
}

pub(super) fn read_zone(letter: u8, count: usize, text: &mut Cursor) -> Option<Zone> {
    match (letter, count) {
        (b'V' | b'z' | b'O', _) | (b'Z', 4) => {
            let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
            let (name, rest) = text.0.split_at(text.0.iter().take_while(in_name).count());
            text.0 = rest;
            Zone::read(match name {
                b"EST" | b"EDT" => b"America/New_York",
                b"CDT" => b"America/Chicago",
                b"MST" | b"MDT" => b"America/Denver",
                b"PDT" => b"America/Los_Angeles",
                b"CEST" => b"Europe/Paris",
                _ => name,
            })
        }
        (b'X', _) | (b'Z', 5) if text.eat_word("Z") => Some(Zone::UTC),
        _ => {
            let wants_colon = count == 5 || (count == 3 && letter != b'Z');
            (wants_colon == (text.0.get(3) == Some(&b':'))).then(|| Zone::read_offset(text))?
        }
    }
}
