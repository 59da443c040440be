//! Values one at a time, in Spark's order, and their way to and from Arrow.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, Decimal128Array, Float64Array, Int64Array,
    ListArray, NullArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// Also a boolean, a date, a time or an unscaled decimal.
    Int(i128),
    Real(f64),
    Bytes(Arc<[u8]>),
    /// Also a struct.
    List(Vec<Value>),
}

impl Value {
    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Bytes(text.as_ref().into())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn int(&self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn real(&self) -> Option<f64> {
        match self {
            Self::Real(value) => Some(*value),
            other => other.int().map(|value| value as f64),
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// As in `ORDER BY`, where `NULLS FIRST` says nothing about the nulls inside a value.
    pub fn compare(&self, other: &Self, options: SortOptions) -> Ordering {
        let reversed = match self.is_null() || other.is_null() {
            true => !options.nulls_first,
            false => options.descending,
        };
        match reversed {
            true => other.cmp(self),
            false => self.cmp(other),
        }
    }

    /// Equal but for rounding.
    pub fn is_close_to(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) if a.is_finite() && b.is_finite() => {
                (a - b).abs() <= 1e-7 * a.abs().max(1.0)
            }
            (Self::List(a), Self::List(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_close_to(b))
            }
            _ => self == other,
        }
    }
}

/// Null is the least value and NaN the greatest, and the two zeros are equal.
impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Real(a), Self::Real(b)) => {
                a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            _ if self.is_null() || other.is_null() => other.is_null().cmp(&self.is_null()),
            _ => panic!("{self:?} and {other:?} are of different types"),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

pub fn array_of(values: &[Value], data_type: &DataType) -> ArrayRef {
    let nulls = || Some(values.iter().map(|value| !value.is_null()).collect());
    let array: ArrayRef = match data_type {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Float32 | DataType::Float64 => {
            Arc::new(Float64Array::from_iter(values.iter().map(Value::real)))
        }
        DataType::Decimal128(..) => {
            let unscaled = Decimal128Array::from_iter(values.iter().map(Value::int));
            Arc::new(unscaled.with_data_type(data_type.clone()))
        }
        DataType::Utf8View | DataType::BinaryView => {
            Arc::new(BinaryViewArray::from_iter(values.iter().map(Value::bytes)))
        }
        DataType::List(item) => {
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|list| list.items().len()));
            let items: Vec<Value> = values.iter().flat_map(Value::items).cloned().collect();
            let items = array_of(&items, item.data_type());
            Arc::new(ListArray::new(item.clone(), offsets, items, nulls()))
        }
        DataType::Struct(fields) => {
            let column = |index: usize| {
                let field = |row: &Value| row.items().get(index).cloned().unwrap_or(Value::Null);
                let column: Vec<Value> = values.iter().map(field).collect();
                array_of(&column, fields[index].data_type())
            };
            let columns = (0..fields.len()).map(column).collect();
            Arc::new(StructArray::new(fields.clone(), columns, nulls()))
        }
        _ => {
            // What stands under a null is far from the other values, and must not show.
            let number = |value: &Value| value.int().map_or(i64::MAX, |value| value as i64);
            Arc::new(Int64Array::new(
                values.iter().map(number).collect(),
                nulls(),
            ))
        }
    };
    cast(&array, data_type).unwrap()
}

pub fn values_of(array: &ArrayRef) -> Vec<Value> {
    let rows = |value: &dyn Fn(usize) -> Value| {
        let value = |row| match array.is_valid(row) {
            true => value(row),
            false => Value::Null,
        };
        (0..array.len()).map(value).collect()
    };
    let as_type = |data_type| cast(array, &data_type).unwrap();
    match array.data_type() {
        DataType::Null => vec![Value::Null; array.len()],
        DataType::Float32 | DataType::Float64 => {
            let reals = as_type(DataType::Float64);
            rows(&|row| Value::Real(reals.as_primitive::<Float64Type>().value(row)))
        }
        DataType::Decimal128(..) => {
            rows(&|row| Value::Int(array.as_primitive::<Decimal128Type>().value(row)))
        }
        DataType::Utf8View => rows(&|row| Value::text(array.as_string_view().value(row))),
        DataType::BinaryView => rows(&|row| Value::text(array.as_binary_view().value(row))),
        DataType::List(_) => {
            rows(&|row| Value::List(values_of(&array.as_list::<i32>().value(row))))
        }
        DataType::Struct(_) => {
            let columns: Vec<_> = array.as_struct().columns().iter().map(values_of).collect();
            rows(&|row| Value::List(columns.iter().map(|column| column[row].clone()).collect()))
        }
        _ => {
            let integers = as_type(DataType::Int64);
            rows(&|row| Value::Int(integers.as_primitive::<Int64Type>().value(row).into()))
        }
    }
}
