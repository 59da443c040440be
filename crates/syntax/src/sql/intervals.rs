//! Interval literals: `INTERVAL 90 MINUTES`, `INTERVAL '1 day 2 hours'` and
//! `INTERVAL '1 02:30' DAY TO MINUTE`. The type spans exactly the units that are named.

use itertools::Itertools;
use keyfold_types::{DataType, IntervalUnit, Result};

use super::parser::Parser;
use super::tokens::Kind;
use crate::{Expr, Literal};

/// A number of months or of microseconds, and the unit that it adds to the interval's type.
type Part = (i128, IntervalUnit);

impl Parser<'_> {
    /// `interval` is also a name for a column, as in `interval - 1`.
    pub fn at_interval(&self) -> bool {
        self.at("INTERVAL") && (self.peek_at(1).kind == Kind::String || self.amount_at(1))
    }

    pub fn interval(&mut self) -> Result<Literal> {
        self.expect("INTERVAL")?;
        if !self.amount_at(0) {
            let text = self.string()?;
            let parts = spelled_out(&text)
                .ok_or_else(|| self.bad_interval("INVALID_TYPED_LITERAL", &text))?;
            return self.sum_parts(&parts);
        }
        let mut parts = Vec::new();
        while self.amount_at(0) {
            let sign = self.choose(&[("-", -1), ("+", 1)]).unwrap_or(1);
            let amount = self.amount()?;
            let found = if self.peek_at(1).is("TO") {
                self.unit_to_unit(&amount)?
            } else {
                let part = part(amount.trim(), &self.advance());
                vec![part.ok_or_else(|| {
                    self.bad_interval("INVALID_INTERVAL_FORMAT.INVALID_VALUE", &amount)
                })?]
            };
            parts.extend(found.into_iter().map(|(count, unit)| (sign * count, unit)));
        }
        self.sum_parts(&parts)
    }

    /// Whether a value and its unit stand `ahead`.
    fn amount_at(&self, ahead: usize) -> bool {
        let ahead = ahead + usize::from(self.peek_at(ahead).is_any(&["-", "+"]));
        let value = self.peek_at(ahead);
        let unit = self.peek_at(ahead + if value.is(":") { 2 } else { 1 });
        (matches!(value.kind, Kind::Number | Kind::String) || value.is_any(&["?", ":"]))
            && unit.kind == Kind::Word
            && unit_named(&unit.value).is_some()
    }

    fn amount(&mut self) -> Result<String> {
        if !self.at_parameter() {
            return Ok(self.advance());
        }
        match self.parameter()? {
            Expr::Literal(Literal::Integer(count)) => Ok(count.to_string()),
            Expr::Literal(Literal::Long(count)) => Ok(count.to_string()),
            Expr::Literal(Literal::String(text)) => Ok(text),
            _ => Err(self.expected("a whole number or a string as the parameter before this")),
        }
    }

    fn unit_to_unit(&mut self, text: &str) -> Result<Vec<Part>> {
        let units = self.interval_units();
        let (first, last) = units
            .filter(|(first, last)| first != last && DataType::interval(*first, *last).is_some())
            .ok_or_else(|| self.expected("YEAR TO MONTH, or units from DAY to SECOND"))?;
        fields(text, first, last).ok_or_else(|| {
            self.bad_interval("INVALID_INTERVAL_FORMAT.UNMATCHED_FORMAT_STRING", text)
        })
    }

    fn sum_parts(&self, parts: &[Part]) -> Result<Literal> {
        let total: i128 = parts.iter().map(|(count, _)| count).sum();
        let units = parts.iter().map(|(_, unit)| *unit).minmax().into_option();
        let literal = match units.and_then(|(first, last)| DataType::interval(first, last)) {
            Some(DataType::YearMonthInterval(first, last)) => {
                total.try_into().map(|months| Literal::YearMonthInterval {
                    months,
                    first,
                    last,
                })
            }
            Some(DataType::DayTimeInterval(first, last)) => {
                total
                    .try_into()
                    .map(|microseconds| Literal::DayTimeInterval {
                        microseconds,
                        first,
                        last,
                    })
            }
            _ => {
                return Err(self.error(
                    "INVALID_INTERVAL_FORMAT",
                    "An interval cannot mix years or months with shorter units.",
                    "Add two intervals one after the other, or use make_interval.",
                ));
            }
        };
        literal.map_err(|_| {
            self.error(
                "INVALID_INTERVAL_FORMAT.ARITHMETIC_EXCEPTION",
                "The interval is too long.",
                "Use a shorter one.",
            )
        })
    }

    fn bad_interval(&self, condition: &'static str, text: &str) -> keyfold_types::Error {
        self.error(
            condition,
            format!("'{text}' is not a valid value for this interval."),
            "Write it as in INTERVAL 3 DAYS or INTERVAL '1 02:30' DAY TO MINUTE. Only seconds \
             take a fraction.",
        )
    }
}

/// The length of a unit, in the singular or the plural, and the unit of the type that holds it.
fn unit_named(word: &str) -> Option<Part> {
    let word = word.to_lowercase();
    match word.strip_suffix('s').unwrap_or(&word) {
        "week" => Some((
            7 * i128::from(IntervalUnit::Day.length()),
            IntervalUnit::Day,
        )),
        "millisecond" => Some((1000, IntervalUnit::Second)),
        "microsecond" => Some((1, IntervalUnit::Second)),
        name => {
            let unit = IntervalUnit::ALL
                .into_iter()
                .find(|unit| unit.name() == name)?;
            Some((unit.length().into(), unit))
        }
    }
}

fn part(amount: &str, unit: &str) -> Option<Part> {
    let (length, unit) = unit_named(unit)?;
    let (sign, amount) = split_sign(amount);
    let (whole, microseconds) = match amount.split_once('.') {
        Some((whole, fraction)) if length == IntervalUnit::Second.length().into() => {
            let nanoseconds = digits(&format!("{fraction:0<9}")).filter(|_| fraction.len() <= 9)?;
            (
                if whole.is_empty() { "0" } else { whole },
                nanoseconds / 1000,
            )
        }
        _ => (amount, 0),
    };
    Some((sign * (digits(whole)? * length + microseconds), unit))
}

/// Reads `1 day 2 hours`.
fn spelled_out(text: &str) -> Option<Vec<Part>> {
    let mut words = text.split_whitespace().peekable();
    words.next_if(|word| word.eq_ignore_ascii_case("interval"));
    let mut parts = Vec::new();
    while let Some(amount) = words.next() {
        parts.push(part(amount, words.next()?)?);
    }
    (!parts.is_empty()).then_some(parts)
}

/// Reads `1-6` or `1 02:30:15.5`, where only the first field may exceed the unit above it.
fn fields(text: &str, first: IntervalUnit, last: IntervalUnit) -> Option<Vec<Part>> {
    let (sign, mut rest) = split_sign(text.trim());
    let mut parts = Vec::new();
    let mut limit = i128::MAX;
    for unit in IntervalUnit::ALL
        .into_iter()
        .filter(|unit| (first..=last).contains(unit))
    {
        let field;
        (field, rest) = match unit {
            _ if unit == last => (rest, ""),
            IntervalUnit::Year => rest.split_once('-')?,
            IntervalUnit::Day => rest.split_once(' ')?,
            _ => rest.split_once(':')?,
        };
        let (count, _) =
            part(field, unit.name()).filter(|(count, _)| (0..limit).contains(count))?;
        parts.push((sign * count, unit));
        limit = unit.length().into();
    }
    Some(parts)
}

fn split_sign(text: &str) -> (i128, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn digits(text: &str) -> Option<i128> {
    let number = text.parse::<u64>().ok().map(i128::from);
    number.filter(|_| !text.starts_with('+'))
}
