//! The least and greatest values that footers record, where they can be trusted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, new_null_array};
use arrow::compute::{cast, concat, max, min};
use arrow::datatypes::{DataType as Arrow, Int64Type};
use keyfold_types::Field;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type};

use super::RowGroup;
use super::conform::{Conform, relabel};

/// An entry for each piece, null where nothing is known. No value lies outside the bounds.
pub struct Bounds {
    pub least: ArrayRef,
    pub greatest: ArrayRef,
    pub nulls: UInt64Array,
}

impl Bounds {
    /// The least and greatest known bound of an integer, date, timestamp or unscaled decimal.
    pub fn range(&self) -> Option<(i64, i64)> {
        let integers = |bounds: &ArrayRef| match bounds.data_type() {
            Arrow::Decimal128(precision, _) => {
                let unscaled = relabel(bounds, &Arrow::Decimal128(*precision, 0)).ok()?;
                cast(&unscaled, &Arrow::Int64).ok()
            }
            other if other.is_integer() || other.is_temporal() => cast(bounds, &Arrow::Int64).ok(),
            _ => None,
        };
        let least = min(integers(&self.least)?.as_primitive::<Int64Type>())?;
        let greatest = max(integers(&self.greatest)?.as_primitive::<Int64Type>())?;
        Some((least, greatest))
    }
}

pub(crate) fn bounds(groups: &[&RowGroup], field: &Field, case_sensitive: bool) -> Option<Bounds> {
    // Writers leave NaN out of the bounds, where Spark sorts it last, and differ on the sign of
    // zero.
    if field.data_type.is_nested() || field.data_type.is_floating() {
        return None;
    }
    let data_type = field.data_type.to_arrow();
    let unknown = new_null_array(&data_type, 1);
    let (mut least, mut greatest, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
    for group in groups {
        let column = group.footer.find(&field.name, case_sensitive);
        let conform = Conform {
            column: &field.name,
            case_sensitive,
        };
        // The library gives each bound of text buffers for a thousand.
        let conform = |bound| conform.apply(&alone(&bound), &data_type).ok();
        let (low, high) = column.and_then(|column| recorded(group, column)).unzip();
        least.push(low.and_then(conform).unwrap_or_else(|| unknown.clone()));
        greatest.push(high.and_then(conform).unwrap_or_else(|| unknown.clone()));
        nulls.push(column.and_then(|c| group.chunks(c).first()?.statistics()?.null_count_opt()));
    }
    let join =
        |arrays: &[ArrayRef]| concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).ok();
    Some(Bounds {
        least: join(&least)?,
        greatest: join(&greatest)?,
        nulls: nulls.into(),
    })
}

/// The same values, in buffers of just their size.
fn alone(bound: &ArrayRef) -> ArrayRef {
    match bound.data_type() {
        Arrow::Utf8View => Arc::new(bound.as_string_view().gc()),
        Arrow::BinaryView => Arc::new(bound.as_binary_view().gc()),
        _ => bound.clone(),
    }
}

fn recorded(group: &RowGroup, column: usize) -> Option<(ArrayRef, ArrayRef)> {
    let chunk = group.chunks(column).first()?;
    // The old fields were filled by signed comparison of whatever the bytes were.
    let is_signed_integer = matches!(chunk.column_type(), Type::INT32 | Type::INT64)
        && chunk.column_descr().sort_order() == SortOrder::SIGNED;
    let is_misordered = chunk.statistics()?.is_min_max_deprecated() && !is_signed_integer;
    if is_misordered || chunk.column_type() == Type::INT96 {
        return None;
    }
    let (footer, metadata) = (&group.footer, group.metadata());
    let (leaf, field) = (footer.first_leaves[column], &footer.fields[column]);
    let converter =
        StatisticsConverter::from_column_index(leaf, field, metadata.schema_descr()).ok()?;
    let least = converter.row_group_mins([metadata]).ok()?;
    Some((least, converter.row_group_maxes([metadata]).ok()?))
}
