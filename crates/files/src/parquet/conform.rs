//! Brings a decoded column to the table's type. Files of one table may differ: a field can be
//! missing, and a number can be narrower. No value changes on the way.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, ListArray, MapArray, StructArray, UInt32Array,
    make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as Arrow, IntervalUnit, TimeUnit, TimestampNanosecondType};
use keyfold_types::{DataType, Error};

use super::footer::find_field;
use crate::failure::Attempt;

pub(super) struct Conform<'a> {
    pub(super) column: &'a str,
    pub(super) case_sensitive: bool,
}

impl Conform<'_> {
    pub(super) fn apply(&self, array: &ArrayRef, to: &Arrow) -> Attempt<ArrayRef> {
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        let nulls = array.nulls().cloned();
        Ok(match (array.data_type(), to) {
            (from, _) if from == to => array.clone(),
            (Arrow::Null, _) => new_null_array(to, array.len()),
            (_, Arrow::Dictionary(_, entries)) => {
                let codes = UInt32Array::try_new((0..array.len() as u32).collect(), nulls)?;
                Arc::new(DictionaryArray::try_new(
                    codes,
                    self.apply(array, entries)?,
                )?)
            }
            (Arrow::List(_), Arrow::List(item)) => {
                let list = array.as_list::<i32>();
                let values = self.apply(list.values(), item.data_type())?;
                Arc::new(ListArray::try_new(
                    item.clone(),
                    list.offsets().clone(),
                    values,
                    nulls,
                )?)
            }
            (Arrow::Map(..), Arrow::Map(entry, _)) => {
                let (map, Arrow::Struct(fields)) = (array.as_map(), entry.data_type()) else {
                    return Err(self.mismatch(array.data_type(), to).into());
                };
                let pairs = map.entries().columns().iter().zip(fields);
                let columns = pairs.map(|(column, field)| self.apply(column, field.data_type()));
                let entries =
                    StructArray::try_new(fields.clone(), columns.collect::<Attempt<_>>()?, None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    map.offsets().clone(),
                    entries,
                    nulls,
                    false,
                )?)
            }
            (Arrow::Struct(stored), Arrow::Struct(fields)) => {
                let columns = fields.iter().map(|field| {
                    match find_field(stored, field.name(), self.case_sensitive) {
                        Some(index) => {
                            self.apply(array.as_struct().column(index), field.data_type())
                        }
                        None => Ok(new_null_array(field.data_type(), array.len())),
                    }
                });
                let columns = columns.collect::<Attempt<_>>()?;
                Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?)
            }
            (Arrow::Timestamp(unit, zone), Arrow::Timestamp(..)) => {
                self.check_whole_microseconds(array, *unit)?;
                let micros = Arrow::Timestamp(TimeUnit::Microsecond, zone.clone());
                relabel(&cast_with_options(array, &micros, &strict)?, to)?
            }
            (Arrow::Int32, Arrow::Interval(IntervalUnit::YearMonth) | Arrow::Date32)
            | (Arrow::Int64, Arrow::Duration(_)) => relabel(array, to)?,
            (Arrow::FixedSizeBinary(_), Arrow::BinaryView | Arrow::Utf8View) => cast_with_options(
                &cast_with_options(array, &Arrow::Binary, &strict)?,
                to,
                &strict,
            )?,
            (from, _) if widens(from, to) => cast_with_options(array, to, &strict)?,
            (from, _) => return Err(self.mismatch(from, to).into()),
        })
    }

    fn check_whole_microseconds(&self, array: &ArrayRef, unit: TimeUnit) -> Result<(), Error> {
        let nanoseconds = || {
            array
                .as_primitive::<TimestampNanosecondType>()
                .iter()
                .flatten()
        };
        if unit != TimeUnit::Nanosecond || nanoseconds().all(|value| value % 1000 == 0) {
            return Ok(());
        }
        let message = format!(
            "`{}` has nanoseconds, and a timestamp holds microseconds.",
            self.column
        );
        Err(Error::analysis("PARQUET_TYPE_ILLEGAL", message)
            .with_hint("Write the file with coerce_timestamps=\"us\", or leave the column out."))
    }

    fn mismatch(&self, from: &Arrow, to: &Arrow) -> Error {
        let name = |arrow: &Arrow| {
            DataType::from_arrow(arrow)
                .map_or_else(|_| arrow.to_string(), |spark| spark.to_string())
        };
        let (column, from, to) = (self.column, name(from), name(to));
        let message = format!("`{column}` is stored as {from}, and the schema says {to}.");
        Error::execution(
            "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH",
            message,
        )
        .with_hint("Read it as the stored type or a wider one, and cast afterwards.")
    }
}

/// The same bits under another type.
pub(super) fn relabel(array: &ArrayRef, to: &Arrow) -> Attempt<ArrayRef> {
    Ok(make_array(
        array
            .to_data()
            .into_builder()
            .data_type(to.clone())
            .build()?,
    ))
}

/// Whether a cast keeps every value or else fails.
fn widens(from: &Arrow, to: &Arrow) -> bool {
    let is_small_integer = from.is_integer() && from.primitive_width() <= Some(4);
    match (from, to) {
        (
            Arrow::Decimal128(_, scale) | Arrow::Decimal256(_, scale),
            Arrow::Decimal128(_, wider),
        ) => scale <= wider,
        (_, Arrow::Decimal128(..) | Arrow::Int64) => from.is_integer(),
        (_, Arrow::Int8 | Arrow::Int16 | Arrow::Int32) => is_small_integer,
        (_, Arrow::Float64) => is_small_integer || from.is_floating(),
        (Arrow::Float16, Arrow::Float32)
        | (Arrow::Date32, Arrow::Timestamp(_, None))
        | (Arrow::Utf8View, Arrow::BinaryView)
        | (Arrow::BinaryView, Arrow::Utf8View) => true,
        _ => false,
    }
}
