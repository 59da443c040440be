//! Time zones, named as Java names them.

use chrono::{DateTime, MappedLocalTime, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;
use keyfold_types::{DataType, Error, ErrorKind, Result};

use super::Cursor;
use crate::calendar::{DAY, SECOND};

/// The three-letter names that Java still accepts, and what they stand for.
const SHORT_NAMES: &str = "ACT=Australia/Darwin AET=Australia/Sydney \
    AGT=America/Argentina/Buenos_Aires ART=Africa/Cairo AST=America/Anchorage \
    BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare CNT=America/St_Johns \
    CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris \
    IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia \
    NET=Asia/Yerevan NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix \
    PRT=America/Puerto_Rico PST=America/Los_Angeles SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh \
    EST=-05:00 MST=-07:00 HST=-10:00";

/// The zone tables list clock changes up to 2099. Later instants use the last 28 years of them,
/// after which the weekdays repeat.
const LAST_TABLED_SECOND: i64 = 4_102_444_800;
const SOLAR_CYCLE_SECONDS: i64 = (28 * 365 + 7) * 86_400;

/// Converts between instants and wall-clock times, both in microseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Zone(Rules);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rules {
    /// Microseconds ahead of UTC.
    Fixed(i64),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self(Rules::Fixed(0));

    /// Reads a region such as `Europe/Oslo`, or an offset such as `+05:30` or `UTC-8`.
    pub fn parse(name: &str) -> Result<Self> {
        Self::read(name.as_bytes()).ok_or_else(|| {
            Error::new(
                ErrorKind::DateTime,
                "INVALID_TIMEZONE",
                format!("'{name}' is not a time zone."),
            )
            .with_hint("Give a region such as America/Los_Angeles, or an offset such as -08:00.")
        })
    }

    pub(crate) fn read(name: &[u8]) -> Option<Self> {
        if matches!(name, b"Z" | b"UTC" | b"Etc/UTC" | b"GMT" | b"UT") {
            return Some(Self::UTC);
        }
        let name = str::from_utf8(name).ok()?;
        let offset = ["UTC", "GMT", "UT"]
            .iter()
            .find_map(|p| name.strip_prefix(p))
            .unwrap_or(name);
        if offset.starts_with(['+', '-']) {
            let mut text = Cursor(offset.as_bytes());
            return Self::read_offset(&mut text).filter(|_| text.is_done());
        }
        if name.len() == 3
            && let Some(long) = SHORT_NAMES
                .split(' ')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        {
            return Self::read(long.as_bytes());
        }
        name.parse().ok().map(|region| Self(Rules::Region(region)))
    }

    /// Reads a sign and hours, then any minutes and seconds, with or without colons.
    pub(crate) fn read_offset(text: &mut Cursor) -> Option<Self> {
        matches!(text.0, [b'+' | b'-', ..]).then_some(())?;
        let sign = text.sign();
        let mut seconds = text.number(1, 2)? * 3600;
        for unit in [60, 1] {
            if text.eat(b':') || text.digits_ahead() >= 2 {
                seconds += text.number(1, 2).filter(|part| *part < 60)? * unit;
            }
        }
        (seconds <= 18 * 3600).then_some(Self(Rules::Fixed(i64::from(sign * seconds) * SECOND)))
    }

    /// The zone in which values of a type are read: only a `timestamp` follows this one.
    pub(crate) fn for_type(self, data_type: &DataType) -> Self {
        if *data_type == DataType::Timestamp {
            self
        } else {
            Self::UTC
        }
    }

    /// Whether its clocks never change.
    pub fn is_fixed(self) -> bool {
        matches!(self.0, Rules::Fixed(_))
    }

    /// What a clock in this zone shows at an instant.
    #[inline]
    pub fn to_local(self, instant: i64) -> i64 {
        instant.wrapping_add(self.offset_at(instant))
    }

    /// The instant when a clock in this zone shows `local`. A time that comes twice is the first,
    /// and one that a clock change skips moves on by the length of the gap.
    #[inline]
    pub fn to_utc(self, local: i64) -> i64 {
        local.wrapping_sub(match self.0 {
            Rules::Fixed(offset) => offset,
            Rules::Region(region) => match region.offset_from_local_datetime(&tabled(local)) {
                MappedLocalTime::Single(offset) | MappedLocalTime::Ambiguous(offset, _) => {
                    micros(offset)
                }
                MappedLocalTime::None => self.offset_at(local.wrapping_sub(DAY)),
            },
        })
    }

    /// Moves an instant by changing its wall-clock time. Where the new time comes twice, the
    /// offset stays as it was.
    #[inline]
    pub(crate) fn adjust(
        self,
        instant: i64,
        change: impl FnOnce(i64) -> Option<i64>,
    ) -> Option<i64> {
        let offset = self.offset_at(instant);
        let local = change(instant.checked_add(offset)?)?;
        let same_offset = local.checked_sub(offset)?;
        Some(if self.offset_at(same_offset) == offset {
            same_offset
        } else {
            self.to_utc(local)
        })
    }

    /// Microseconds ahead of UTC.
    #[inline]
    pub(crate) fn offset_at(self, instant: i64) -> i64 {
        match self.0 {
            Rules::Fixed(offset) => offset,
            Rules::Region(region) => micros(region.offset_from_utc_datetime(&tabled(instant))),
        }
    }

    /// The region's name and its abbreviation at an instant, unless this is a plain offset.
    pub(crate) fn names(self, instant: i64) -> Option<(&'static str, String)> {
        match self.0 {
            Rules::Fixed(0) => Some(("UTC", "UTC".into())),
            Rules::Fixed(_) => None,
            Rules::Region(region) => Some((
                region.name(),
                region
                    .offset_from_utc_datetime(&tabled(instant))
                    .to_string(),
            )),
        }
    }
}

fn micros(offset: impl Offset) -> i64 {
    i64::from(offset.fix().local_minus_utc()) * SECOND
}

/// A time inside the zone tables that has the same offset.
fn tabled(micros: i64) -> NaiveDateTime {
    let mut seconds = micros.div_euclid(SECOND).max(-4 * LAST_TABLED_SECOND);
    if seconds >= LAST_TABLED_SECOND {
        seconds = LAST_TABLED_SECOND - SOLAR_CYCLE_SECONDS
            + (seconds - LAST_TABLED_SECOND) % SOLAR_CYCLE_SECONDS;
    }
    DateTime::from_timestamp(seconds, 0)
        .unwrap_or_default()
        .naive_utc()
}
