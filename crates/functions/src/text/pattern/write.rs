//! Writes dates and timestamps by a pattern.

use super::{Part, Pattern, legacy};
use crate::calendar::{self, Civil, DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::text::{Zone, write_padded};

/// An instant, taken apart once for all the fields of a pattern.
pub(super) struct Moment {
    pub days: i32,
    pub date: Civil,
    pub time: i64,
    instant: i64,
    zone: Zone,
}

impl Pattern {
    pub fn write_date(&self, days: i32, out: &mut String) {
        let date = Civil::of(days);
        self.write(
            &Moment {
                days,
                date,
                time: 0,
                instant: 0,
                zone: Zone::UTC,
            },
            out,
        );
    }

    pub fn write_timestamp(&self, instant: i64, zone: Zone, out: &mut String) {
        let local = zone.to_local(instant);
        let (days, time) = (calendar::day_of(local), local.rem_euclid(DAY));
        self.write(
            &Moment {
                days,
                date: Civil::of(days),
                time,
                instant,
                zone,
            },
            out,
        );
    }

    fn write(&self, moment: &Moment, out: &mut String) {
        for part in &self.parts {
            match part {
                Part::Text(text) => match text.as_bytes() {
                    [byte] => out.push(char::from(*byte)),
                    _ => out.push_str(text),
                },
                Part::Field(b'S', count) if self.is_lenient => {
                    moment.write_field(b'S', *count, out)
                }
                Part::Field(letter, count) if self.is_legacy => {
                    legacy::write_field(moment, *letter, *count, out)
                }
                Part::Field(letter, count) => moment.write_field(*letter, *count, out),
                Part::Optional(section) => section.write(moment, out),
            }
        }
    }
}

impl Moment {
    pub fn write_field(&self, letter: u8, count: usize, out: &mut String) {
        let Self {
            days, date, time, ..
        } = *self;
        let hour = time / HOUR;
        let name = |name: &'static str| if count < 4 { &name[..3] } else { name };
        let number = match (letter, count) {
            (b'y', 2) => (date.year.abs() % 100).into(),
            (b'y', 4) if date.year > 9999 => {
                out.push('+');
                date.year.into()
            }
            (b'y', _) => date.year.into(),
            (b'M' | b'L', 3..) => return out.push_str(name(MONTHS[date.month as usize - 1])),
            (b'M' | b'L', _) => date.month.into(),
            (b'd', _) => date.day.into(),
            (b'D', _) => calendar::day_of_year(days).into(),
            (b'F', _) => ((date.day - 1) % 7 + 1).into(),
            (b'E', _) => return out.push_str(name(WEEKDAYS[calendar::weekday(days) as usize])),
            (b'Q' | b'q', 3..) => {
                let quarter = date.quarter() as usize - 1;
                return match count {
                    3 => out.push_str(["Q1", "Q2", "Q3", "Q4"][quarter]),
                    _ => out.extend([["1st", "2nd", "3rd", "4th"][quarter], " quarter"]),
                };
            }
            (b'Q' | b'q', _) => date.quarter().into(),
            (b'G', 4) => {
                return out.push_str(if date.year > 0 {
                    "Anno Domini"
                } else {
                    "Before Christ"
                });
            }
            (b'G', _) => return out.push_str(if date.year > 0 { "AD" } else { "BC" }),
            (b'a', _) => return out.push_str(if hour < 12 { "AM" } else { "PM" }),
            (b'H', _) => hour,
            (b'k', _) => (hour + 23) % 24 + 1,
            (b'K', _) => hour % 12,
            (b'h', _) => (hour + 11) % 12 + 1,
            (b'm', _) => time / MINUTE % 60,
            (b's', _) => time / SECOND % 60,
            (b'S', _) => time % SECOND * 1000 / 10_i64.pow(9 - count as u32),
            _ => return self.write_zone(letter, count, out),
        };
        write_padded(number, count, out);
    }

    fn write_zone(&self, letter: u8, count: usize, out: &mut String) {
        if matches!(letter, b'V' | b'z')
            && let Some((region, abbreviation)) = self.zone.names(self.instant)
        {
            return out.push_str(if letter == b'V' {
                region
            } else {
                &abbreviation
            });
        }
        let offset = self.zone.offset_at(self.instant);
        // The prefix, the text for UTC, the width of the hours, the separator, and whether zero
        // minutes are written.
        let (prefix, zero, width, colon, minutes) = match (letter, count) {
            (b'O', 1) => ("GMT", Some(""), 1, ":", false),
            (b'O' | b'Z', 4) => ("GMT", Some(""), 2, ":", true),
            (b'Z', ..=3) => ("", None, 2, "", true),
            (b'X' | b'x', _) => {
                let colon = if count == 3 || count == 5 { ":" } else { "" };
                ("", (letter == b'X').then_some("Z"), 2, colon, count > 1)
            }
            _ => ("", Some("Z"), 2, ":", true),
        };
        out.push_str(prefix);
        if let (0, Some(zero)) = (offset, zero) {
            return out.push_str(zero);
        }
        out.push(if offset < 0 { '-' } else { '+' });
        write_padded(offset.abs() / HOUR, width, out);
        if minutes || offset % HOUR != 0 {
            out.push_str(colon);
            write_padded(offset.abs() / MINUTE % 60, 2, out);
        }
    }
}
