//! Seeded tables: kinds of value, skews, and the forms in which a scan hands columns over.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, UInt32Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use keyfold_fold::{Column, Domain};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::value::Value::{self, Int, List, Null, Real};
use crate::value::array_of;

/// A type with a numbering of its values, in which the awkward ones come first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Void,
    Boolean,
    Byte,
    Short,
    Integer,
    /// From zero up.
    Counter,
    Long,
    Float,
    Double,
    /// Small numbers that floats hold exactly, so that only rounding tells two sums apart.
    Quarter,
    /// Factors whose product neither vanishes nor overflows.
    NearOne,
    Decimal,
    WideDecimal,
    Date,
    Timestamp,
    Duration,
    Word,
    Text,
    Binary,
    Array,
    Struct,
}

impl Kind {
    pub const ALL: [Self; 19] = [
        Self::Void,
        Self::Boolean,
        Self::Byte,
        Self::Short,
        Self::Integer,
        Self::Counter,
        Self::Long,
        Self::Float,
        Self::Double,
        Self::Decimal,
        Self::WideDecimal,
        Self::Date,
        Self::Timestamp,
        Self::Duration,
        Self::Word,
        Self::Text,
        Self::Binary,
        Self::Array,
        Self::Struct,
    ];

    pub fn data_type(self) -> DataType {
        let field = |name, data_type| Field::new(name, data_type, true);
        match self {
            Self::Void => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Byte => DataType::Int8,
            Self::Short => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::Counter | Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double | Self::Quarter | Self::NearOne => DataType::Float64,
            Self::Decimal => DataType::Decimal128(12, 2),
            Self::WideDecimal => DataType::Decimal128(32, 4),
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Duration => DataType::Duration(TimeUnit::Microsecond),
            Self::Word | Self::Text => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
            Self::Array => DataType::new_list(DataType::Int32, true),
            Self::Struct => DataType::Struct(
                vec![
                    field("a", DataType::Float64),
                    field("b", DataType::Utf8View),
                ]
                .into(),
            ),
        }
    }

    pub fn value(self, id: usize) -> Value {
        let number = id as i128;
        let signed = if id.is_multiple_of(2) {
            number
        } else {
            -number
        };
        let scattered = (id as i64).wrapping_mul(0x2545_f491_4f6c_dd1d);
        let integer = |bits: u32, rest: i128| {
            let edge = 1i128 << (bits - 1);
            let edges = [-edge, edge - 1, 1 - edge, 0, -1, edge - 2];
            Int(edges.get(id).copied().unwrap_or(rest))
        };
        let or_null = |every: usize, value| {
            if id.is_multiple_of(every) {
                Null
            } else {
                value
            }
        };
        match self {
            Self::Void => Null,
            Self::Boolean => Int(number % 2),
            Self::Byte => Int((id as i8).into()),
            Self::Short => integer(16, (id as i16).into()),
            Self::Integer => integer(32, signed),
            Self::Counter => Int(number),
            Self::Long | Self::Timestamp => integer(64, (scattered >> (id % 3 * 20)).into()),
            Self::Float | Self::Double => {
                let edges = [
                    f64::NAN,
                    -f64::NAN,
                    0.0,
                    -0.0,
                    f64::INFINITY,
                    -f64::INFINITY,
                ];
                Real(edges.get(id).copied().unwrap_or(signed as f64 / 8.0))
            }
            Self::Quarter => Real(signed as f64 / 4.0),
            Self::NearOne => Real([1.0, -1.0, 1.0009765625, 0.9990234375][id % 4]),
            Self::Decimal | Self::Date | Self::Duration => Int(signed * 7),
            Self::WideDecimal => integer(65 - id as u32 % 2, i128::from(scattered) << (id % 9)),
            Self::Word => Value::text(
                ["", "\0", "é"]
                    .get(id)
                    .map_or(id.to_string(), |&s| s.into()),
            ),
            // The lengths are those around which views and spelled keys change their layout.
            Self::Text => {
                let length = [4, 11, 12, 13, 16, 17, 32, 33, 253, 254, 255][id % 11];
                Value::text(format!("{id:x>length$}"))
            }
            Self::Binary => {
                let edges: [&[u8]; 4] = [&[], &[255], &[0], &[255, 255]];
                Value::text(edges.get(id).unwrap_or(&&scattered.to_le_bytes()[..]))
            }
            Self::Array => {
                let items = [or_null(5, Int(number % 3)), or_null(7, Int(1)), Int(signed)];
                List(items[..id % 4].to_vec())
            }
            Self::Struct => List(vec![
                or_null(5, Self::Double.value(id % 8)),
                or_null(7, Self::Word.value(id / 8)),
            ]),
        }
    }
}

/// Which of its kind's values each row has.
#[derive(Clone, Copy, Debug)]
pub enum Skew {
    /// This many values, and some nulls.
    Uniform(usize),
    /// Three rows in four have the value [`HOT`].
    Hot,
    HotNull,
    /// Every row differs, until all of the second half have the value [`HOT`].
    HotLate,
    /// Ascending runs of equal values.
    Sorted,
    /// In no order.
    AllDistinct,
}

pub const HOT: usize = 42;

impl Skew {
    pub const ALL: [Self; 7] = [
        Self::Uniform(10),
        Self::Uniform(3000),
        Self::Hot,
        Self::HotNull,
        Self::HotLate,
        Self::Sorted,
        Self::AllDistinct,
    ];

    fn ids(self, rows: usize, random: &mut SmallRng) -> Vec<Option<usize>> {
        let id = |row: usize| match self {
            Self::Uniform(count) => random
                .random_bool(0.9)
                .then(|| random.random_range(0..count)),
            Self::Hot if random.random_bool(0.75) => Some(HOT),
            Self::HotNull if random.random_bool(0.75) => None,
            Self::Hot | Self::HotNull => Some(random.random_range(0..=rows / 8)),
            Self::HotLate if row >= rows / 2 => Some(HOT),
            Self::Sorted => Some(row / 7),
            Self::HotLate | Self::AllDistinct => Some(row),
        };
        let mut ids: Vec<_> = (0..rows).map(id).collect();
        if let Self::AllDistinct = self {
            ids.shuffle(random);
        }
        ids
    }
}

/// How a column arrives.
#[derive(Clone, Debug)]
pub enum Storage {
    Plain,
    /// With a hint of its range, which may be wrong.
    Ranged(i64, i64),
    Narrowed(DataType),
    /// Each batch has its own dictionary, with unused, null and repeated entries.
    Coded,
    /// As `Coded`, but some batches come as plain text.
    PartlyCoded,
    /// All batches share one dictionary, which the fold is told of.
    Given,
}

pub struct Series {
    pub name: &'static str,
    pub values: Vec<Value>,
    pub array: ArrayRef,
    pub column: Column,
    storage: Storage,
    /// The whole column as it is stored, if batches are slices of that.
    stored: Option<ArrayRef>,
}

impl Series {
    pub fn batch(&self, rows: Range<usize>) -> ArrayRef {
        match (&self.stored, &self.storage) {
            (Some(stored), _) => stored.slice(rows.start, rows.len()),
            (_, Storage::PartlyCoded) if rows.start % 3 == 1 => {
                self.array.slice(rows.start, rows.len())
            }
            _ => {
                let values = &self.values[rows];
                coded(values, &[Null, values[0].clone()]).0
            }
        }
    }
}

/// The codes, and a dictionary of the values, an unused entry and then `more`.
fn coded(values: &[Value], more: &[Value]) -> (ArrayRef, ArrayRef) {
    let unused = Value::text("no row has this");
    let present = values.iter().filter(|value| !value.is_null());
    let entries: BTreeSet<&Value> = present.chain([&unused]).collect();
    let entries: Vec<Value> = entries.into_iter().cloned().collect();
    let dictionary = array_of(&[&entries, more].concat(), &DataType::Utf8View);
    let code = |value| entries.binary_search(value).ok().map(|code| code as u32);
    let codes: UInt32Array = values.iter().map(code).collect();
    let array = Arc::new(DictionaryArray::new(codes, dictionary.clone()));
    (array, dictionary)
}

pub struct Table {
    pub rows: usize,
    pub series: Vec<Series>,
    random: SmallRng,
}

impl Table {
    pub fn new(rows: usize) -> Self {
        Self {
            rows,
            series: Vec::new(),
            random: SmallRng::seed_from_u64(rows as u64),
        }
    }

    pub fn with(self, name: &'static str, kind: Kind, skew: Skew) -> Self {
        self.with_stored(name, kind, skew, Storage::Plain)
    }

    pub fn with_stored(
        mut self,
        name: &'static str,
        kind: Kind,
        skew: Skew,
        storage: Storage,
    ) -> Self {
        let ids = skew.ids(self.rows, &mut self.random).into_iter();
        let values = ids.map(|id| id.map_or(Null, |id| kind.value(id))).collect();
        self.add(name, values, kind.data_type(), storage)
    }

    /// With a column whose value is a function of the row's number.
    pub fn with_each(
        self,
        name: &'static str,
        data_type: DataType,
        value: impl Fn(usize) -> Value,
    ) -> Self {
        let values = (0..self.rows).map(value).collect();
        self.add(name, values, data_type, Storage::Plain)
    }

    fn add(
        mut self,
        name: &'static str,
        values: Vec<Value>,
        data_type: DataType,
        storage: Storage,
    ) -> Self {
        let array = array_of(&values, &data_type);
        let (stored, domain) = match &storage {
            Storage::Plain => (Some(array.clone()), Domain::Unknown),
            Storage::Ranged(least, most) => (Some(array.clone()), Domain::Range(*least, *most)),
            Storage::Narrowed(narrow) => (Some(cast(&array, narrow).unwrap()), Domain::Unknown),
            Storage::Coded | Storage::PartlyCoded => (None, Domain::Unknown),
            Storage::Given => {
                let (codes, dictionary) = coded(&values, &[]);
                (Some(codes), Domain::Dictionary(dictionary))
            }
        };
        let codes = DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8View.into());
        let column = Column {
            data_type,
            stored: stored.as_ref().map_or(codes, |a| a.data_type().clone()),
            domain,
        };
        self.series.push(Series {
            name,
            values,
            array,
            column,
            storage,
            stored,
        });
        self
    }

    /// The last column of this name.
    pub fn position(&self, name: &str) -> usize {
        let position = self.series.iter().rposition(|series| series.name == name);
        position.unwrap_or_else(|| panic!("no column is called {name}"))
    }

    pub fn get(&self, name: &str) -> &Series {
        &self.series[self.position(name)]
    }
}
