//! `format_string`: the conversions of Java's `Formatter` for text, numbers and booleans.

use std::fmt::Write;

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, Result};

use crate::binding::Param::{Any, Text};
use crate::decimal::{Decimal, Rounding};
use crate::failure::illegal;
use crate::kernel::{Args, Values};
use crate::library::numbers::number_formats::{exact_reader, write_fixed};
use crate::library::numbers::rounding::to_places;
use crate::registry::{Function, function};
use crate::text::value::{Writer, writer};
use crate::text::{Cursor, Style};

pub(crate) const FUNCTIONS: &[Function] = &[function(
    "format_string printf",
    "The values as text, by a format such as %s, %05d or %,.2f.",
)
.takes(&[Text, Any])
.rejects(&[0])
.optional(1)
.variadic()
.strict_in(1)
.binds(|c| {
    c.nullable = Some(c.args[0].nullable);
    c.finish(DataType::String)
})
.runs(format)];

enum Piece {
    Text(String),
    Value(Specifier),
}

struct Specifier {
    /// Counted from 1, as the function's arguments after the format are.
    argument: usize,
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    conversion: u8,
}

fn bad_format(why: impl Into<String>) -> Error {
    illegal(
        "INVALID_PARAMETER_VALUE.PATTERN",
        why,
        "Give %s any value, %d an integer and %f a fractional number, and write %% for a percent \
         sign.",
    )
}

fn compile(format: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest, mut next, mut last) = (Vec::new(), format, 1, 0);
    while let Some((text, after)) = rest.split_once('%') {
        pieces.push(Piece::Text(text.into()));
        let mut cursor = Cursor(after.as_bytes());
        let mut indexed = cursor;
        let index = indexed
            .number(1, 6)
            .filter(|_| indexed.eat(b'$'))
            .inspect(|_| cursor = indexed);
        let flags: Vec<_> =
            std::iter::from_fn(|| b"-#+ 0,(<".iter().copied().find(|flag| cursor.eat(*flag)))
                .collect();
        let width = cursor.number(0, 4).unwrap_or(0) as usize;
        let precision = cursor
            .eat(b'.')
            .then(|| cursor.number(0, 3).unwrap_or(0) as usize);
        match cursor.0.first() {
            Some(b'%') => pieces.push(Piece::Text("%".into())),
            Some(b'n') => pieces.push(Piece::Text("\n".into())),
            Some(&conversion) if b"sSbBcdoxXfeEgG".contains(&conversion) => {
                last = match index {
                    Some(index) => index as usize,
                    None if flags.contains(&b'<') => last,
                    None => {
                        next += 1;
                        next - 1
                    }
                };
                pieces.push(Piece::Value(Specifier {
                    argument: last,
                    flags,
                    width,
                    precision,
                    conversion,
                }));
            }
            Some(&conversion) if b"aAhHtT".contains(&conversion) => {
                return Err(Error::unsupported(format_args!(
                    "%{} in format_string",
                    char::from(conversion)
                )));
            }
            _ => {
                return Err(bad_format(format!(
                    "The format '{format}' has a % without a conversion."
                )));
            }
        }
        rest = &after[after.len() - cursor.0.len() + 1..];
    }
    pieces.push(Piece::Text(rest.into()));
    Ok(pieces)
}

/// An argument, in each form that a conversion may want.
struct Argument {
    text: Writer,
    integer: Option<(Values<i64>, usize)>,
    fraction: Option<Box<dyn Fn(usize) -> Option<Decimal>>>,
}

fn format(a: &Args) -> Result<ArrayRef> {
    let argument = |index: usize| {
        let (array, data_type) = (&a.values[index], &a.types[index]);
        Ok(Argument {
            text: writer(array, data_type, Style::LegacyCast, a.zone)?,
            integer: data_type.is_integral().then(|| {
                (
                    a.longs(index),
                    array.data_type().primitive_width().unwrap_or(8),
                )
            }),
            fraction: (data_type.is_numeric() && !data_type.is_integral())
                .then(|| exact_reader(a, index)),
        })
    };
    let arguments = (1..a.count()).map(argument).collect::<Result<Vec<_>>>()?;
    let (mut pieces, mut text) = (a.prepared(0, compile), String::new());
    a.try_each_text(&mut |row, out| {
        for piece in pieces.at(row)? {
            let specifier = match piece {
                Piece::Text(literal) => {
                    out.push_str(literal);
                    continue;
                }
                Piece::Value(specifier) => specifier,
            };
            let index = specifier.argument;
            let argument = arguments
                .get(index.wrapping_sub(1))
                .ok_or_else(|| bad_format(format!("There is no value {index} to format.")))?;
            text.clear();
            specifier
                .convert(
                    argument,
                    a.position(index, row),
                    a.is_null(index, row),
                    &mut text,
                )
                .ok_or_else(|| {
                    bad_format(format!(
                        "%{} cannot format {}.",
                        char::from(specifier.conversion),
                        a.types[index].sql()
                    ))
                })?;
            specifier.pad(&text, out);
        }
        Ok(Some(()))
    })
}

impl Specifier {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    /// `None` if the value's type does not suit the conversion.
    fn convert(
        &self,
        argument: &Argument,
        row: usize,
        is_null: bool,
        out: &mut String,
    ) -> Option<()> {
        let conversion = self.conversion.to_ascii_lowercase();
        // Only the text tells negative zero apart.
        let is_negative = || {
            let mut text = String::new();
            (argument.text)(row, &mut text);
            text.starts_with('-')
        };
        match conversion {
            _ if is_null || matches!(conversion, b's' | b'b') => {
                (argument.text)(row, out);
                if conversion == b'b' {
                    *out = (!is_null && out != "false").to_string();
                }
                out.truncate(super::cutting::char_offset(
                    out,
                    self.precision.unwrap_or(usize::MAX),
                ));
            }
            b'f' | b'e' | b'g' => match argument.fraction.as_ref()?(row) {
                Some(value) => self.fraction(value, is_negative(), out),
                None => (argument.text)(row, out),
            },
            _ => {
                let (values, bytes) = argument.integer.as_ref()?;
                let bits = values[row].cast_unsigned() & u64::MAX >> (64 - 8 * bytes);
                let zeros = if self.has(b'0') { self.width } else { 0 };
                match (conversion, self.has(b'#')) {
                    (b'd', _) => {
                        self.signed(Decimal::new(values[row], 0), values[row] < 0, 0, "", out)
                    }
                    (b'c', _) => out.push(char::from_u32(values[row].try_into().ok()?)?),
                    (b'o', marked) => {
                        write!(out, "{}{bits:0zeros$o}", if marked { "0" } else { "" }).ok()?
                    }
                    (_, true) => write!(out, "{bits:#0zeros$x}").ok()?,
                    (_, false) => write!(out, "{bits:0zeros$x}").ok()?,
                }
            }
        }
        if self.conversion.is_ascii_uppercase() {
            *out = out.to_uppercase();
        }
        Some(())
    }

    fn fraction(&self, value: Decimal, is_negative: bool, out: &mut String) {
        let exponent_of = |value: Decimal| {
            let log = value.unscaled.unsigned_abs().checked_ilog10();
            log.map_or(0, |log| log as i32 - value.scale)
        };
        let conversion = self.conversion.to_ascii_lowercase();
        let places = match (conversion, self.precision.unwrap_or(6)) {
            (b'f', places) => return self.signed(value, is_negative, places, "", out),
            (b'g', digits) => digits.saturating_sub(1) as i32,
            (_, places) => places as i32,
        };
        let value = to_places(value, places - exponent_of(value), Rounding::HalfUp);
        let exponent = exponent_of(value);
        if conversion == b'g' && (-4..=places).contains(&exponent) {
            return self.signed(value, is_negative, (places - exponent) as usize, "", out);
        }
        let mantissa = Decimal::new(value.unscaled, value.scale + exponent);
        let suffix = format!("e{exponent:+03}");
        self.signed(mantissa, is_negative, places as usize, &suffix, out);
    }

    fn signed(
        &self,
        value: Decimal,
        is_negative: bool,
        places: usize,
        suffix: &str,
        out: &mut String,
    ) {
        let (before, after) = match is_negative {
            true if self.has(b'(') => ("(", ")"),
            true => ("-", ""),
            false if self.has(b'+') => ("+", ""),
            false => (if self.has(b' ') { " " } else { "" }, ""),
        };
        out.push_str(before);
        write_fixed(
            to_places(value, places as i32, Rounding::HalfUp),
            places,
            if self.has(b',') { 3 } else { 0 },
            out,
        );
        out.extend([suffix, after]);
        if self.has(b'0') {
            out.insert_str(
                before.len(),
                &"0".repeat(self.width.saturating_sub(out.len())),
            );
        }
    }

    fn pad(&self, text: &str, out: &mut String) {
        // Java counts a character above U+FFFF twice.
        let doubled = text.chars().filter(|each| each.len_utf16() > 1).count();
        let width = self.width.saturating_sub(doubled);
        _ = if self.has(b'-') {
            write!(out, "{text:<width$}")
        } else {
            write!(out, "{text:>width$}")
        };
    }
}
