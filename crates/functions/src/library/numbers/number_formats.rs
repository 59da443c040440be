//! Numbers to and from text by a format, such as `#,##0.00` or `$99,999.99`.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, Result};

use super::rounding::to_places;
use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Int, Numeric, Text};
use crate::decimal::{self, Decimal, Rounding};
use crate::failure::illegal;
use crate::kernel::Args;
use crate::registry::{Function, function};
use crate::text::{self, Cursor};

const TO_NUMBER: Function = function(
    "to_number",
    "Text as a decimal, by a format such as $99,999.99.",
)
.takes(&[Text, Text])
.rejects(&[0])
.binds(|c| {
    let Some(format) = c.constant_text(1)? else {
        return Ok(Typed::null(DataType::Decimal(10, 0)));
    };
    let picture = Picture::compile(&format)?;
    c.finish(DataType::decimal(
        (picture.whole_digits() + picture.scale) as i64,
        picture.scale as i64,
    )?)
})
.runs(|a| {
    let (texts, mut picture) = (a.texts(0), a.prepared(1, Picture::compile));
    a.each(|row| {
        a.or_raise(picture.at(row)?.read(&texts[row]), || {
            let message = format!(
                "'{}' does not match the format '{}'.",
                &texts[row],
                &a.texts(1)[row]
            );
            illegal(
                "INVALID_FORMAT.MISMATCH_INPUT",
                message,
                "Use `try_to_number` to get NULL instead.",
            )
        })
    })
});

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "format_number",
        "A number with commas and some decimal places, or by a format such as #,##0.00.",
    )
    .takes(&[Numeric, Any])
    .nullable()
    .binds(|c| {
        if c.data_type(1) != DataType::String {
            c.require(1, Int)?;
        }
        c.finish(DataType::String)
    })
    .runs(format_number),
    function(
        "to_char to_varchar",
        "A number as text by a format such as $99,999.99, a time by a date pattern, or bytes in \
         hex, base64 or utf-8.",
    )
    .takes(&[Any, Text])
    .rejects(&[1])
    .shown_as("to_char")
    .binds(bind_to_char)
    .runs(|a| {
        let (value, mut picture) = (exact_reader(a, 0), a.prepared(1, Picture::compile));
        a.try_each_text(&mut |row, out| {
            let picture = picture.at(row)?;
            Ok(value(row).map(|value| picture.write(value, out)))
        })
    }),
    TO_NUMBER,
    TO_NUMBER.tried(
        "try_to_number",
        "As `to_number`, but null for text that does not match.",
    ),
];

/// Reads any number as a decimal. NaN and the infinities are `None`.
pub(crate) fn exact_reader(a: &Args, index: usize) -> Box<dyn Fn(usize) -> Option<Decimal>> {
    let finite = |value: f64| value.is_finite().then(|| Decimal::shortest(value));
    match a.types[index] {
        DataType::Double => {
            let values = a.doubles(index);
            Box::new(move |row| finite(values[row]))
        }
        DataType::Float => {
            let values = a.values::<f32>(index);
            Box::new(move |row| finite(values[row].into()))
        }
        DataType::Decimal(_, scale) => {
            let values = a.values::<i128>(index);
            Box::new(move |row| Some(Decimal::new(values[row], scale.into())))
        }
        _ => {
            let values = a.longs(index);
            Box::new(move |row| Some(Decimal::new(values[row], 0)))
        }
    }
}

/// The digits before and after the point, without leading or trailing zeros.
fn digits(value: Decimal) -> (String, String) {
    let scale = value.scale.max(0) as usize;
    let mut whole = format!("{:0scale$}", value.unscaled.unsigned_abs())
        + &"0".repeat((-value.scale).max(0) as usize);
    let fraction = whole.split_off(whole.len() - scale);
    (
        whole.trim_start_matches('0').into(),
        fraction.trim_end_matches('0').into(),
    )
}

/// Writes the magnitude with at least `places` decimals, and with commas if `group` is not 0.
pub(crate) fn write_fixed(value: Decimal, places: usize, group: usize, out: &mut String) {
    Layout {
        least_whole: 1,
        least_places: places,
        group,
        ..Layout::default()
    }
    .write_digits(value, out);
}

/// A pattern of Java's `DecimalFormat`.
#[derive(Default)]
struct Layout {
    prefix: String,
    suffix: String,
    least_whole: usize,
    least_places: usize,
    most_places: usize,
    group: usize,
}

impl Layout {
    fn compile(pattern: &str) -> Result<Self> {
        let pattern = if pattern.is_empty() { "#,##0" } else { pattern };
        let is_digits = |character| "#0,.".contains(character);
        let (prefix, rest) = pattern.split_at(pattern.find(is_digits).unwrap_or(pattern.len()));
        let (number, suffix) = rest.split_at(
            rest.find(|character| !is_digits(character))
                .unwrap_or(rest.len()),
        );
        if suffix.starts_with('E') || pattern.contains([';', '\'', '\u{2030}', '\u{a4}']) {
            return Err(Error::unsupported(format_args!(
                "the pattern '{pattern}' in format_number"
            )));
        }
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        Ok(Self {
            prefix: prefix.into(),
            suffix: suffix.into(),
            least_whole: whole
                .matches('0')
                .count()
                .max((!number.contains('0')).into()),
            least_places: fraction.matches('0').count(),
            most_places: fraction.len(),
            group: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
        })
    }

    fn write_digits(&self, value: Decimal, out: &mut String) {
        let (whole, fraction) = digits(value);
        let whole = "0".repeat(self.least_whole.saturating_sub(whole.len())) + &whole;
        for (place, digit) in whole.char_indices() {
            if place > 0 && (whole.len() - place).checked_rem(self.group) == Some(0) {
                out.push(',');
            }
            out.push(digit);
        }
        if self.least_places > 0 || !fraction.is_empty() {
            out.extend([
                ".",
                &fraction,
                &"0".repeat(self.least_places.saturating_sub(fraction.len())),
            ]);
        }
    }
}

fn format_number(a: &Args) -> Result<ArrayRef> {
    const MOST_PLACES: i32 = 340;
    let value = exact_reader(a, 0);
    let doubles = a.types[0]
        .is_floating()
        .then(|| arrow::compute::cast(&a.values[0], &DataType::Double.to_arrow()))
        .transpose()?;
    let doubles = doubles.as_ref().map(crate::kernel::Values::<f64>::of);
    let mut pattern = (a.types[1] == DataType::String).then(|| a.prepared(1, Layout::compile));
    let places = pattern.is_none().then(|| a.ints(1));
    a.try_each_text(&mut |row, out| {
        let layout = match (
            &mut pattern,
            places.as_ref().map(|places| places[row].min(MOST_PLACES)),
        ) {
            (Some(pattern), _) => pattern.at(row)?,
            (_, Some(places @ 0..)) => &Layout {
                least_whole: 1,
                least_places: places as usize,
                most_places: places as usize,
                group: 3,
                ..Layout::default()
            },
            _ => return Ok(None),
        };
        let double = doubles.as_ref().map(|doubles| doubles[row]);
        let Some(mut value) = value(row) else {
            out.push_str(match double.map(f64::signum) {
                Some(1.0) => "∞",
                Some(-1.0) => "-∞",
                _ => "NaN",
            });
            return Ok(Some(()));
        };
        let percent = if layout.prefix.contains('%') || layout.suffix.contains('%') {
            2
        } else {
            0
        };
        value.scale -= percent;
        let is_negative = double.map_or(value.unscaled < 0, f64::is_sign_negative);
        out.extend([if is_negative { "-" } else { "" }, &layout.prefix]);
        // A double is rounded by its exact binary value, so 2.675 is no tie.
        let (places, scaled) = (
            layout.most_places.min(MOST_PLACES as usize),
            double.map(|double| double * 10_f64.powi(percent)),
        );
        let binary = scaled
            .filter(|_| value.scale > places as i32)
            .and_then(|double| {
                text::read_decimal(format!("{double:.places$}").as_bytes(), places as i32)?
            });
        let rounded = binary.map_or_else(
            || to_places(value, places as i32, Rounding::HalfEven),
            |unscaled| Decimal::new(unscaled, places as i32),
        );
        layout.write_digits(rounded, out);
        out.push_str(&layout.suffix);
        Ok(Some(()))
    })
}

fn bind_to_char(c: &mut Call) -> Result<Typed> {
    let source = c.data_type(0);
    let other = if source.is_datetime() {
        c.forward("date_format")?
    } else if source == DataType::Binary {
        match c
            .constant_text(1)?
            .map(|format| format.to_lowercase())
            .as_deref()
        {
            Some(name @ ("base64" | "hex")) => c.invoke_on(name, &[0])?,
            _ => c.forward("decode")?,
        }
    } else {
        c.require(0, Numeric)?;
        c.constant_text(1)?
            .as_deref()
            .map(Picture::compile)
            .transpose()?;
        if source == DataType::Float {
            c.cast(0, &decimal::bounded(14, 7))?;
        }
        return c.finish(DataType::String);
    };
    c.name.clone_from(&other.name);
    Ok(other)
}

/// A format of `to_char` and `to_number`.
struct Picture {
    /// Of `S`, `MI` and `$`, as `S`, `M` and `$`.
    before: Vec<u8>,
    /// Of `0`, `9` and `,`.
    whole: String,
    has_point: bool,
    scale: usize,
    /// As `before`, or `PR` as `P`.
    after: Vec<u8>,
}

impl Picture {
    fn compile(format: &str) -> Result<Self> {
        let symbols = format
            .to_uppercase()
            .replace("MI", "M")
            .replace("PR", "P")
            .replace('G', ",")
            .replace('D', ".");
        let number = symbols.trim_start_matches(['S', 'M', '$']);
        let (before, after) = (
            &symbols[..symbols.len() - number.len()],
            number.trim_start_matches(['0', '9', ',', '.']),
        );
        let number = &number[..number.len() - after.len()];
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let is_valid = number.contains(['0', '9'])
            && !fraction.contains([',', '.'])
            && !whole.starts_with(',')
            && !whole.ends_with(',')
            && after.chars().all(|symbol| "SMP".contains(symbol));
        if !is_valid {
            return Err(Error::analysis(
                "INVALID_FORMAT.UNEXPECTED_TOKEN",
                format!("'{format}' is not a number format."),
            )
            .with_hint(
                "Write it as an optional S or MI, $, digits 0 or 9 with commas and a point, and \
                 then S, MI or PR.",
            ));
        }
        Ok(Self {
            before: before.into(),
            whole: whole.into(),
            has_point: number.contains('.'),
            scale: fraction.len(),
            after: after.into(),
        })
    }

    fn whole_digits(&self) -> usize {
        self.whole.matches(['0', '9']).count()
    }

    /// A value with too many digits on either side of the point is written as `#`s.
    fn write(&self, value: Decimal, out: &mut String) {
        let (mut whole, mut fraction) = digits(value);
        if whole.len() > self.whole_digits() || fraction.len() > self.scale {
            (whole, fraction) = ("#".repeat(self.whole_digits()), "#".repeat(self.scale));
        } else if whole.is_empty() && self.has_point {
            whole.push('0');
        }
        let (blank, mut rest) = (
            if self.whole.starts_with('0') {
                '0'
            } else {
                ' '
            },
            whole.chars().rev().peekable(),
        );
        let mut body: Vec<_> = (self.whole.chars().rev())
            .map(|symbol| match symbol {
                ',' if rest.peek().map_or(blank == '0', char::is_ascii_digit) => ',',
                ',' => ' ',
                _ => rest.next().unwrap_or(blank),
            })
            .collect();
        body.reverse();
        let body = String::from_iter(body);
        let is_negative = value.unscaled < 0;
        let mark = |symbol: &u8| match (symbol, is_negative) {
            (b'$', _) => "$",
            (b'P', true) => ">",
            (b'P', false) => "  ",
            (_, true) => "-",
            (b'S', false) => "+",
            _ => " ",
        };
        // A sign in front moves up to the digits. A dollar sign stays, and holds the sign before
        // it.
        let digits = if self.before.contains(&b'$') {
            &body
        } else {
            body.trim_start()
        };
        out.push_str(&body[..body.len() - digits.len()]);
        out.push_str(if is_negative && self.after.contains(&b'P') {
            "<"
        } else {
            ""
        });
        out.extend(self.before.iter().map(mark));
        out.push_str(digits);
        if self.has_point {
            out.extend([
                if self.scale > 0 { "." } else { " " },
                &fraction,
                &"0".repeat(self.scale - fraction.len()),
            ]);
        }
        out.extend(self.after.iter().map(mark));
    }

    fn read(&self, text: &str) -> Option<i128> {
        let mut text = Cursor(text.trim_end().as_bytes());
        let bracketed = self.after.contains(&b'P') && text.eat(b'<');
        let marks = |symbols: &[u8], text: &mut Cursor| {
            symbols.iter().try_fold(1, |sign, symbol| match symbol {
                b'$' => text.eat(b'$').then_some(sign),
                b'P' => {
                    (text.eat(b'>') == bracketed).then_some(if bracketed { -sign } else { sign })
                }
                b'S' => Some(sign * text.sign()),
                _ => Some(if text.eat(b'-') { -sign } else { sign }),
            })
        };
        let sign = marks(&self.before, &mut text)?;
        text.0 = text.0.trim_ascii_start();
        let length = text
            .0
            .iter()
            .take_while(|byte| byte.is_ascii_digit() || b",.".contains(byte))
            .count();
        let number = str::from_utf8(&text.0[..length]).ok()?;
        text.0 = text.0[length..].trim_ascii_start();
        let sign = sign * marks(&self.after, &mut text)?;
        let (whole, fraction) = number
            .split_once('.')
            .filter(|_| self.has_point)
            .unwrap_or((number, ""));
        let in_step = std::iter::zip(whole.bytes().rev(), self.whole.bytes().rev())
            .all(|(given, wanted)| given != b'.' && (given == b',') == (wanted == b','));
        let fills = whole.len() == self.whole.len()
            || (whole.len() < self.whole.len() && !self.whole.starts_with('0'));
        (text.is_done() && in_step && fills && fraction.len() <= self.scale).then_some(())?;
        Some(
            text::read_decimal(number.replace(',', "").as_bytes(), self.scale as i32)??
                * i128::from(sign),
        )
    }
}
