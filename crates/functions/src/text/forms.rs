//! Single values to and from their text in CSV and JSON, under the options that shape them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, BinaryViewBuilder, BooleanBuilder, NullBuilder,
    PrimitiveBuilder, StringViewArray, StringViewBuilder,
};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};
use keyfold_types::{DataType, Error, Result, Semantics};

use crate::text::{self, Pattern, Style, Zone};

const TIMESTAMP: &str = "yyyy-MM-dd'T'HH:mm:ss.SSSXXX";

/// The options that say how numbers, dates and times are written.
pub struct Forms {
    style: Style,
    /// The texts of NaN, infinity and negative infinity.
    specials: [(String, f64); 3],
    date: Option<Pattern>,
    timestamp: Option<Pattern>,
    timestamp_ntz: Option<Pattern>,
    /// Whether text that a pattern does not match is still read as a cast would.
    falls_back: bool,
    zone: Zone,
    semantics: Semantics,
}

impl Forms {
    /// `option` finds an option by its name in any case.
    pub fn new<'a>(
        option: impl Fn(&str) -> Option<&'a str>,
        falls_back: bool,
        semantics: &Semantics,
    ) -> Result<Self> {
        let text = |name, default| option(name).unwrap_or(default).to_owned();
        let pattern = |name| option(name).map(Pattern::compile).transpose();
        Ok(Self {
            style: Style::LegacyCast,
            specials: [
                (text("nanValue", "NaN"), f64::NAN),
                (text("positiveInf", "Inf"), f64::INFINITY),
                (text("negativeInf", "-Inf"), f64::NEG_INFINITY),
            ],
            date: pattern("dateFormat")?,
            timestamp: pattern("timestampFormat")?,
            timestamp_ntz: pattern("timestampNTZFormat")?,
            falls_back,
            zone: Zone::parse(option("timeZone").unwrap_or(&semantics.time_zone))?,
            semantics: semantics.clone(),
        })
    }

    /// Writes even a tiny decimal without an exponent, so that it can be told from a float.
    pub fn with_plain_decimals(self) -> Self {
        let style = Style::Cast;
        Self { style, ..self }
    }

    /// As [`Self::new`], but with Spark 2's patterns if the session asks for them.
    pub fn of_session<'a>(
        option: impl Fn(&str) -> Option<&'a str>,
        falls_back: bool,
        semantics: &Semantics,
    ) -> Result<Self> {
        if !semantics.legacy_patterns {
            return Self::new(option, falls_back, semantics);
        }
        let pattern = |name, default| Pattern::lenient(option(name).unwrap_or(default));
        let other =
            |name: &str| option(name).filter(|_| !matches!(name, "dateFormat" | "timestampFormat"));
        Ok(Self {
            date: Some(pattern("dateFormat", "yyyy-MM-dd")?),
            timestamp: Some(pattern("timestampFormat", TIMESTAMP)?),
            ..Self::new(other, falls_back, semantics)?
        })
    }

    pub fn special(&self, value: &str) -> Option<f64> {
        self.specials
            .iter()
            .find(|(text, _)| text == value)
            .map(|(_, number)| *number)
    }

    /// Whether a text of plain digits may stand for NaN or an infinity.
    pub fn has_numeric_specials(&self) -> bool {
        (self.specials.iter()).any(|(text, _)| java_double(text).is_some_and(f64::is_finite))
    }

    pub fn double(&self, value: &str) -> Option<f64> {
        self.special(value).or_else(|| java_double(value))
    }

    /// Reads by `pattern` if there is one, and else as a cast does.
    fn by_pattern<T>(
        &self,
        pattern: &Option<Pattern>,
        strictly: impl Fn(&Pattern) -> Option<T>,
        as_cast: impl Fn() -> Option<T>,
    ) -> Option<T> {
        match pattern {
            Some(pattern) => strictly(pattern).or_else(|| self.falls_back.then(as_cast)?),
            None => as_cast(),
        }
    }

    fn date(&self, value: &str) -> Option<i32> {
        let value = value.as_bytes();
        self.by_pattern(
            &self.date,
            |p| p.parse_date(value),
            || text::parse_date(value),
        )
    }

    pub fn timestamp(&self, value: &str) -> Option<i64> {
        let (value, zone) = (value.as_bytes(), self.zone);
        let as_cast = || text::parse_timestamp(value, zone);
        self.by_pattern(&self.timestamp, |p| p.parse_timestamp(value, zone), as_cast)
    }

    /// Whether inference takes the text for a timestamp. It never falls back from a pattern.
    pub fn is_timestamp(&self, value: &str) -> bool {
        match &self.timestamp {
            Some(pattern) => pattern.parse_timestamp(value.as_bytes(), self.zone),
            None => self.timestamp(value),
        }
        .is_some()
    }

    fn timestamp_ntz(&self, value: &str) -> Option<i64> {
        let value = value.as_bytes();
        let as_cast = || text::parse_timestamp_ntz(value);
        self.by_pattern(
            &self.timestamp_ntz,
            |p| p.parse_timestamp(value, Zone::UTC),
            as_cast,
        )
    }

    pub fn column(self: &Arc<Self>, data_type: &DataType) -> Result<Box<dyn Column>> {
        fn integer<T: TryFrom<i64>>(value: &str) -> Option<T> {
            text::parse_integer(value.as_bytes())?.try_into().ok()
        }
        let forms = self.clone();
        Ok(match *data_type {
            DataType::Null => Box::new(NullBuilder::new()),
            DataType::Boolean => Box::new(BooleanBuilder::new()),
            DataType::String => Box::new(StringViewBuilder::new()),
            DataType::Binary => Box::new(BinaryViewBuilder::new()),
            DataType::Byte => parsed::<Int8Type>(data_type, integer),
            DataType::Short => parsed::<Int16Type>(data_type, integer),
            DataType::Integer => parsed::<Int32Type>(data_type, integer),
            DataType::Long => parsed::<Int64Type>(data_type, integer),
            DataType::Float => parsed::<Float32Type>(data_type, move |value| {
                let special = forms.special(value).map(|number| number as f32);
                special.or_else(|| java_number(value, text::parse_float))
            }),
            DataType::Double => parsed::<Float64Type>(data_type, move |value| forms.double(value)),
            DataType::Decimal(precision, scale) => {
                parsed::<Decimal128Type>(data_type, move |value| {
                    let parse =
                        |value: &str| text::parse_decimal(value.as_bytes(), precision, scale as i8);
                    let is_padded = value.trim_ascii().len() < value.len();
                    parse(value)
                        .or_else(|| parse(&value.replace(',', "")))
                        .filter(|_| !is_padded)
                })
            }
            DataType::Date => parsed::<Date32Type>(data_type, move |value| forms.date(value)),
            DataType::Timestamp => {
                parsed::<TimestampMicrosecondType>(data_type, move |value| forms.timestamp(value))
            }
            DataType::TimestampNtz => parsed::<TimestampMicrosecondType>(data_type, move |value| {
                forms.timestamp_ntz(value)
            }),
            _ => {
                return Err(Error::unsupported(format!(
                    "reading {data_type} from CSV or JSON"
                )));
            }
        })
    }

    /// The text of each value, or null.
    pub fn write(&self, array: &ArrayRef, data_type: &DataType) -> Result<StringViewArray> {
        let timestamps = |pattern: &Option<Pattern>, default, zone| -> Result<_> {
            let default = Pattern::compile(default)?;
            let pattern = pattern.as_ref().unwrap_or(&default);
            let write = |micros, text: &mut String| pattern.write_timestamp(micros, zone, text);
            Ok(write_each::<TimestampMicrosecondType>(array, write))
        };
        match (data_type, &self.date) {
            (DataType::Date, Some(pattern)) => Ok(write_each::<Date32Type>(array, |days, text| {
                pattern.write_date(days, text)
            })),
            (DataType::Timestamp, _) => timestamps(&self.timestamp, TIMESTAMP, self.zone),
            (DataType::TimestampNtz, _) => {
                timestamps(&self.timestamp_ntz, "yyyy-MM-dd'T'HH:mm:ss.SSS", Zone::UTC)
            }
            _ => text::to_text(array, data_type, self.style, &self.semantics),
        }
    }
}

fn write_each<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    write: impl Fn(T::Native, &mut String),
) -> StringViewArray {
    let (mut texts, mut text) = (StringViewBuilder::with_capacity(array.len()), String::new());
    for value in array.as_primitive::<T>() {
        text.clear();
        texts.append_option(value.map(|value| write(value, &mut text)).map(|()| &text));
    }
    texts.finish()
}

pub fn java_double(value: &str) -> Option<f64> {
    java_number(value, text::parse_double)
}

/// A cast also reads `inf` and `nan` in any case. Files are read by Java's rules, which do not.
fn java_number<T>(value: &str, parse: fn(&[u8]) -> Option<T>) -> Option<T> {
    let word = value.trim_ascii().trim_start_matches(['+', '-']);
    let is_word = word.starts_with(|c: char| c.is_ascii_alphabetic());
    parse(value.as_bytes()).filter(|_| !is_word || matches!(word, "NaN" | "Infinity"))
}

pub fn boolean(value: &str) -> Option<bool> {
    let is_true = value.eq_ignore_ascii_case("true");
    (is_true || value.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// An array being built from texts.
pub trait Column: Send {
    /// False if the text is no value of the type. It is then added as null.
    fn push(&mut self, text: Option<&str>) -> bool;

    fn take(&mut self) -> ArrayRef;
}

struct Parsed<T: ArrowPrimitiveType, F> {
    values: PrimitiveBuilder<T>,
    parse: F,
}

fn parsed<T: ArrowPrimitiveType>(
    data_type: &DataType,
    parse: impl Fn(&str) -> Option<T::Native> + Send + 'static,
) -> Box<dyn Column> {
    let values = PrimitiveBuilder::<T>::new().with_data_type(data_type.to_arrow());
    Box::new(Parsed { values, parse })
}

impl<T: ArrowPrimitiveType, F: Fn(&str) -> Option<T::Native> + Send> Column for Parsed<T, F> {
    fn push(&mut self, text: Option<&str>) -> bool {
        let value = text.and_then(&self.parse);
        self.values.append_option(value);
        value.is_some() == text.is_some()
    }

    fn take(&mut self) -> ArrayRef {
        ArrayBuilder::finish(&mut self.values)
    }
}

impl Column for BooleanBuilder {
    fn push(&mut self, text: Option<&str>) -> bool {
        let value = text.and_then(boolean);
        self.append_option(value);
        value.is_some() == text.is_some()
    }

    fn take(&mut self) -> ArrayRef {
        ArrayBuilder::finish(self)
    }
}

impl Column for StringViewBuilder {
    fn push(&mut self, text: Option<&str>) -> bool {
        self.append_option(text);
        true
    }

    fn take(&mut self) -> ArrayRef {
        ArrayBuilder::finish(&mut std::mem::take(self))
    }
}

impl Column for BinaryViewBuilder {
    fn push(&mut self, text: Option<&str>) -> bool {
        self.append_option(text);
        true
    }

    fn take(&mut self) -> ArrayRef {
        ArrayBuilder::finish(&mut std::mem::take(self))
    }
}

impl Column for NullBuilder {
    fn push(&mut self, _: Option<&str>) -> bool {
        self.append_null();
        true
    }

    fn take(&mut self) -> ArrayRef {
        ArrayBuilder::finish(&mut std::mem::take(self))
    }
}
