//! The proleptic Gregorian calendar, on days and microseconds since 1970.
//!
//! It covers every day that a 32-bit date can name, which is more than chrono's types do, and no
//! input makes it fail: kernels also run it on the unspecified values under nulls.

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

/// The calendar repeats every era of 400 years.
const DAYS_IN_ERA: i64 = 146_097;
/// Counting from a 1 March this many eras before year 0 keeps all arithmetic unsigned, and puts the
/// leap day last in its year.
const ERAS_BEFORE_ZERO: i64 = 15_000;
const DAYS_BEFORE_1970: i64 = 719_468 + ERAS_BEFORE_ZERO * DAYS_IN_ERA;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i32,
    pub month: i32,
    pub day: i32,
}

impl Civil {
    #[inline]
    pub fn of(days: i32) -> Self {
        let quarter_days = 4 * (i64::from(days) + DAYS_BEFORE_1970) as u64 + 3;
        let century = (quarter_days / DAYS_IN_ERA as u64) as i32;
        let in_century = (quarter_days % DAYS_IN_ERA as u64) as u32 | 3;
        let in_year = in_century % 1461 / 4;
        let from_march = (5 * in_year + 2) / 153;
        let next_year = i32::from(from_march >= 10);
        Self {
            year: 100 * century + (in_century / 1461) as i32 - 400 * ERAS_BEFORE_ZERO as i32
                + next_year,
            month: from_march as i32 + 3 - 12 * next_year,
            day: (in_year - (153 * from_march + 2) / 5) as i32 + 1,
        }
    }

    /// The first day of a month of this year.
    pub fn start_of(self, month: i32) -> i32 {
        day_number(self.year.into(), month, 1) as i32
    }

    pub fn quarter(self) -> i32 {
        (self.month + 2) / 3
    }

    /// Months since the start of year 0.
    pub fn month_number(self) -> i64 {
        i64::from(self.year) * 12 + i64::from(self.month) - 1
    }

    pub fn month_length(self) -> i32 {
        month_length(self.year.into(), self.month)
    }
}

#[inline]
fn day_number(year: i64, month: i32, day: i32) -> i64 {
    let year = year - i64::from(month <= 2);
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    let in_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    era * DAYS_IN_ERA + year * 365 + year / 4 - year / 100 + i64::from(in_year) - 719_468
}

fn month_length(year: i64, month: i32) -> i32 {
    match month {
        2 => 28 + i32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The date, if there is such a day.
#[inline]
pub fn date(year: i32, month: i32, day: i32) -> Option<i32> {
    let exists = (1..=12).contains(&month) && (1..=month_length(year.into(), month)).contains(&day);
    exists.then(|| day_number(year.into(), month, day).try_into().ok())?
}

/// Microseconds since midnight, if there is such a time.
pub fn time(hour: i32, minute: i32, second: i32) -> Option<i64> {
    ((0..24).contains(&hour) && (0..60).contains(&minute) && (0..60).contains(&second))
        .then(|| i64::from((hour * 60 + minute) * 60 + second) * SECOND)
}

#[inline]
pub fn day_of(micros: i64) -> i32 {
    micros.div_euclid(DAY) as i32
}

/// A time on a day, if a timestamp can hold it.
pub fn at(days: i32, time: i64) -> Option<i64> {
    (i128::from(days) * i128::from(DAY) + i128::from(time))
        .try_into()
        .ok()
}

/// Monday is 0.
#[inline]
pub fn weekday(days: i32) -> i32 {
    (i64::from(days) + 3).rem_euclid(7) as i32
}

pub fn day_of_year(days: i32) -> i32 {
    days.wrapping_sub(Civil::of(days).start_of(1)) + 1
}

/// The ISO year and week, which are those of the week's Thursday.
pub fn iso_week(days: i32) -> (i32, i32) {
    let thursday = days.wrapping_add(3 - weekday(days));
    (Civil::of(thursday).year, (day_of_year(thursday) + 6) / 7)
}

/// Keeps the day of the month, or takes the last day of a month too short for it.
pub fn add_months(days: i32, months: i64) -> Option<i32> {
    let from = Civil::of(days);
    let target = from.month_number().checked_add(months)?;
    let (year, month) = (target.div_euclid(12), target.rem_euclid(12) as i32 + 1);
    date(
        year.try_into().ok()?,
        month,
        from.day.min(month_length(year, month)),
    )
}
