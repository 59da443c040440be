//! Hive's partition folders, `column=value`, in both directions.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use keyfold_functions::text::{Pattern, Zone};
use keyfold_functions::{CastMode, cast_array};
use keyfold_operators::batch_of;
use keyfold_types::{DataType, Error, Field, Result, Schema, Semantics, same_name};

use crate::listing::Listed;
use crate::options::Options;
use crate::text::infer;

/// Stands for null and for the empty string.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The session's, but that times in the names of folders are in the zone of the option `timeZone`.
pub(crate) fn semantics(options: &Options, session: &Semantics) -> Semantics {
    let time_zone = options.get("timeZone").map(Arc::from);
    Semantics {
        time_zone: time_zone.unwrap_or_else(|| session.time_zone.clone()),
        ..session.clone()
    }
}

/// A single path component, whatever the column and the value hold.
pub(crate) fn folder_name(column: &str, value: Option<&str>) -> String {
    let value = value.filter(|value| !value.is_empty()).unwrap_or(NO_VALUE);
    format!("{}={}", escape(column), escape(value))
}

pub(crate) fn parse_folder(name: &str) -> Option<(String, Option<String>)> {
    let (column, value) = name.split_once('=')?;
    let value = (value != NO_VALUE && !value.is_empty()).then(|| unescape(value));
    (!column.is_empty()).then(|| (unescape(column), value))
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            let _ = write!(escaped, "%{:02X}", c as u32);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// pyarrow and DuckDB escape each byte of a character's UTF-8, which Spark never does and garbles.
/// Escapes that are not UTF-8 are characters, as in Spark.
fn unescape(text: &str) -> String {
    if let Ok(plain) = percent_encoding::percent_decode_str(text).decode_utf8() {
        return plain.into_owned();
    }
    let mut parts = text.split('%');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let digits = part.get(..2).filter(|digits| !digits.starts_with('+'));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => plain.extend([char::from(code)].into_iter().chain(part[2..].chars())),
            None => plain.extend(["%", part]),
        }
    }
    plain
}

/// The partition columns and their values, a row for each file. A column has the type that the
/// job's schema gives it, or else the narrowest that holds its values.
pub(crate) fn columns(
    files: &[Listed],
    given: Option<&Schema>,
    is_exact: bool,
    semantics: &Semantics,
) -> Result<(Schema, RecordBatch)> {
    let same = |a: &str, b: &str| same_name(a, b, semantics.case_sensitive);
    let first = files.first().map_or(&[][..], |file| &file.partition);
    let agrees = |file: &&Listed| {
        let mut pairs = file.partition.iter().zip(first);
        file.partition.len() == first.len() && pairs.all(|(a, b)| same(&a.0, &b.0))
    };
    if let Some(other) = files.iter().find(|file| !agrees(file)) {
        let (one, other) = (&files[0].entry.path, &other.entry.path);
        let message = format!("{one} and {other} are partitioned by different columns.");
        return Err(
            Error::execution("CONFLICTING_PARTITION_COLUMN_NAMES", message)
                .with_hint("Read the two layouts apart and join them with unionByName."),
        );
    }

    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (index, (name, _)) in first.iter().enumerate() {
        let values = || files.iter().map(|file| file.partition[index].1.as_deref());
        let declared = given.and_then(|schema| schema.iter().find(|f| same(&f.name, name)));
        let field = match declared {
            Some(field) => Field::new(&field.name, field.data_type.clone(), true),
            None => Field::new(name, infer_type(values().flatten(), is_exact)?, true),
        };
        let texts: ArrayRef = Arc::new(StringViewArray::from_iter(values()));
        let (from, to) = (&DataType::String, &field.data_type);
        arrays.push(cast_array(&texts, from, to, CastMode::Ansi, semantics)?);
        fields.push(field);
    }
    let schema = Schema::new(fields);
    let batch = batch_of(&schema.to_arrow(), arrays, files.len())?;
    Ok((schema, batch))
}

/// If `is_exact`, a value is a number only if it is written as one would be, so that the folders
/// `007` and `7` stay apart.
fn infer_type<'a>(values: impl Iterator<Item = &'a str>, is_exact: bool) -> Result<DataType> {
    let date = Pattern::compile("yyyy-MM-dd")?;
    let timestamp = Pattern::compile("yyyy-MM-dd HH:mm:ss[.S]")?;
    let type_of = |value: &str| {
        let bytes = value.as_bytes();
        let is_plain = || {
            let as_integer = value.parse::<i128>().map(|number| number.to_string());
            let as_real = |_| value.parse::<f64>().map(|number| format!("{number:?}"));
            as_integer.or_else(as_real).is_ok_and(|text| text == value)
        };
        keyfold_functions::text::guess::number_type(value)
            .filter(|_| !is_exact || is_plain())
            .or_else(|| date.parse_date(bytes).map(|_| DataType::Date))
            .or_else(|| {
                timestamp
                    .parse_timestamp(bytes, Zone::UTC)
                    .map(|_| DataType::Timestamp)
            })
            .unwrap_or(DataType::String)
    };
    // Unlike a CSV column, a partition column never trades digits for a double.
    let widen = |a: DataType, b: DataType| match (&a, &b) {
        (DataType::Double, DataType::Long | DataType::Decimal(..))
        | (DataType::Long | DataType::Decimal(..), DataType::Double) => DataType::String,
        _ => infer::widen(&a, &b),
    };
    Ok(values
        .map(type_of)
        .reduce(widen)
        .unwrap_or(DataType::String))
}
