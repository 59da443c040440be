//! The most frequent values with their counts, as `approx_top_k_accumulate` stores them: a struct
//! that holds a DataSketches frequent-items sketch, followed by the count of nulls.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryViewArray, Decimal128Array, Float32Array, Float64Array, Int32Array,
    Int64Array, StringViewArray, StructArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType as Arrow, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
};
use datasketches::codec::{BytesReader, BytesWriter, Value};
use datasketches::error::Error as Malformed;
use datasketches::frequencies::{ErrorType, FrequentItemsSketch};
use keyfold_types::{DataType, Error, ErrorKind, Field, Result, Schema};

use crate::unreadable;

/// How many values a state tracks where a call does not say.
pub const DEFAULT_TRACKED: i32 = 10_000;

const MOST_TRACKED: i32 = 1_000_000;

/// A value of any of the types that a state can hold. A float is its bits.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Item {
    Null,
    Number(i64),
    Text(String),
}

/// What one state holds.
pub struct Counts {
    pub items: Vec<(Item, i64)>,
    pub tracked: i32,
}

impl Counts {
    /// Leaves the `count` most frequent values, the most frequent first.
    pub fn keep_first(&mut self, count: usize) {
        (self.items).sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        self.items.truncate(count);
    }

    /// The sum of `parts`. Unless `tracked` is given, they must agree in theirs.
    pub fn merged(parts: impl Iterator<Item = Result<Self>>, tracked: Option<i32>) -> Result<Self> {
        let (mut sums, mut common) = (HashMap::<_, i64>::new(), tracked);
        for part in parts {
            let part = part?;
            if *common.get_or_insert(part.tracked) != part.tracked && tracked.is_none() {
                let message = "The states to combine track different numbers of values.";
                return Err(failure("APPROX_TOP_K_SKETCH_SIZE_NOT_MATCH", message)
                    .with_hint("Give approx_top_k_combine the number to track."));
            }
            for (item, count) in part.items {
                let sum = sums.entry(item).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        let (items, tracked) = (
            sums.into_iter().collect(),
            common.unwrap_or(DEFAULT_TRACKED),
        );
        let mut merged = Self { items, tracked };
        merged.keep_first(tracked as usize);
        Ok(merged)
    }
}

/// Checks a number of values to track or to give.
pub fn checked_count(count: i32) -> Result<i32> {
    let condition = match count {
        ..=0 => "APPROX_TOP_K_NON_POSITIVE_ARG",
        1..=MOST_TRACKED => return Ok(count),
        _ => "APPROX_TOP_K_MAX_ITEMS_TRACKED_EXCEEDS_LIMIT",
    };
    let message = format!("A state of frequent values cannot hold {count} of them.");
    Err(failure(condition, message).with_hint(format!("Pass 1 to {MOST_TRACKED}.")))
}

fn failure(condition: &'static str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Runtime, condition, message)
}

/// The states of values of one type.
#[derive(Clone)]
pub struct States {
    item: DataType,
    form: Form,
}

/// How Spark writes an item.
#[derive(Clone, Copy)]
enum Form {
    Tagged(u8),
    Long,
    Text,
}

const BYTE: u8 = 2;
const SHORT: u8 = 3;
const FLOAT: u8 = 6;
const INT: u8 = 9;

impl States {
    /// `None` if Spark counts no values of this type.
    pub fn of_items(item: &DataType) -> Result<Option<Self>> {
        use DataType::*;
        let form = match item {
            Byte => Form::Tagged(BYTE),
            Short => Form::Tagged(SHORT),
            Float => Form::Tagged(FLOAT),
            Integer | Date | Decimal(..=9, _) => Form::Tagged(INT),
            Long | Double | Timestamp | TimestampNtz | Decimal(..=18, _) => Form::Long,
            String => Form::Text,
            Boolean | Decimal(..) => {
                let what = format_args!("states of frequent values of the type {item}");
                return Err(Error::unsupported(what).with_hint("Cast the values to a string."));
            }
            _ => return Ok(None),
        };
        let item = item.clone();
        Ok(Some(Self { item, form }))
    }

    /// `None` if this is not the type of a state.
    pub fn of_states(state: &DataType) -> Result<Option<Self>> {
        let item = match state {
            DataType::Struct(fields) if fields.len() == 4 => &fields[2].data_type,
            _ => return Ok(None),
        };
        let is_same = |states: &Self| DataType::Struct(states.fields()).same_type(state);
        Ok(Self::of_items(item)?.filter(is_same))
    }

    pub fn item_type(&self) -> &DataType {
        &self.item
    }

    pub fn fields(&self) -> Schema {
        Schema::new(vec![
            Field::new("sketch", DataType::Binary, false),
            Field::new("maxItemsTracked", DataType::Integer, false),
            Field::new("itemDataType", self.item.clone(), true),
            Field::new("itemDataTypeDDL", DataType::String, false),
        ])
    }

    /// It tells the items' type even after a union has widened that of the state.
    fn declaration(&self) -> String {
        match self.form {
            Form::Text => "item string not null".into(),
            _ => format!("item {} NOT NULL", self.item.sql()),
        }
    }

    /// The state in a row of `states`, which is not null there.
    pub fn read(&self, states: &StructArray, row: usize) -> Result<Counts> {
        let declaration = states.column(3).as_string_view().value(row);
        if !declaration.eq_ignore_ascii_case(&self.declaration()) {
            let message = format!(
                "A state of `{declaration}` is among those of {}.",
                self.item
            );
            return Err(failure("APPROX_TOP_K_SKETCH_TYPE_NOT_MATCH", message)
                .with_hint("Cast the values to one type before they are accumulated."));
        }
        let bytes = states.column(0).as_binary_view().value(row);
        let (sketch, nulls) = (bytes.split_last_chunk()).ok_or_else(|| no_sketch("too short"))?;
        let mut items = match self.form {
            Form::Tagged(_) => entries(sketch, |it: &Tagged| Item::Number(it.value.into())),
            Form::Long => entries(sketch, |&it| Item::Number(it)),
            Form::Text => entries(sketch, |it: &String| Item::Text(it.clone())),
        }?;
        items.extend(Some((Item::Null, i64::from_be_bytes(*nulls))).filter(|it| it.1 > 0));
        let tracked = checked_count(states.column(1).as_primitive::<Int32Type>().value(row))?;
        Ok(Counts { items, tracked })
    }

    pub fn write(&self, states: &[Counts]) -> Result<ArrayRef> {
        let sketches = states.iter().map(|counts| self.bytes(counts));
        let (sketches, declaration) = (sketches.collect::<Result<Vec<_>>>()?, self.declaration());
        let columns: Vec<ArrayRef> = vec![
            Arc::new(BinaryViewArray::from_iter_values(sketches)),
            Arc::new(Int32Array::from_iter_values(
                states.iter().map(|it| it.tracked),
            )),
            new_null_array(&self.item.to_arrow(), states.len()),
            Arc::new(StringViewArray::from_iter_values(
                states.iter().map(|_| &declaration),
            )),
        ];
        let fields = self.fields().arrow_fields();
        Ok(Arc::new(StructArray::try_new(fields, columns, None)?))
    }

    fn bytes(&self, counts: &Counts) -> Result<Vec<u8>> {
        let mut bytes = match self.form {
            Form::Tagged(tag) => sketch(counts, |item| {
                let value = item.number()? as i32;
                Some(Tagged { tag, value })
            }),
            Form::Long => sketch(counts, Item::number),
            Form::Text => sketch(counts, |item| item.text().map(String::from)),
        }?;
        let nulls = counts.items.iter().find(|(item, _)| *item == Item::Null);
        bytes.extend(nulls.map_or(0, |(_, count)| *count).to_be_bytes());
        Ok(bytes)
    }

    /// The values of a column of the items' type.
    pub fn items(&self, values: &ArrayRef) -> Result<Vec<Item>> {
        let numbers: Int64Array = match self.item {
            DataType::String => {
                let item = |text: Option<&str>| text.map_or(Item::Null, |it| Item::Text(it.into()));
                return Ok(values.as_string_view().iter().map(item).collect());
            }
            DataType::Float => {
                (values.as_primitive::<Float32Type>()).unary(|it| (it.to_bits() as i32).into())
            }
            DataType::Double => {
                (values.as_primitive::<Float64Type>()).unary(|it| it.to_bits() as i64)
            }
            DataType::Decimal(..) => values
                .as_primitive::<Decimal128Type>()
                .unary(|it| it as i64),
            _ => cast(values, &Arrow::Int64)?
                .as_primitive::<Int64Type>()
                .clone(),
        };
        Ok(numbers
            .iter()
            .map(|it| it.map_or(Item::Null, Item::Number))
            .collect())
    }

    /// The opposite of [`Self::items`].
    pub fn column(&self, items: &[Item]) -> Result<ArrayRef> {
        let (numbers, arrow) = (
            Int64Array::from_iter(items.iter().map(Item::number)),
            self.item.to_arrow(),
        );
        Ok(match self.item {
            DataType::String => Arc::new(StringViewArray::from_iter(items.iter().map(Item::text))),
            DataType::Float => {
                Arc::<Float32Array>::new(numbers.unary(|it| f32::from_bits(it as u32)))
            }
            DataType::Double => {
                Arc::<Float64Array>::new(numbers.unary(|it| f64::from_bits(it as u64)))
            }
            DataType::Decimal(..) => Arc::new(Decimal128Array::with_data_type(
                numbers.unary(i128::from),
                arrow,
            )),
            _ => cast(&numbers, &arrow)?,
        })
    }
}

impl Item {
    fn number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

fn no_sketch(why: impl std::fmt::Display) -> Error {
    unreadable("INVALID_PARAMETER_VALUE", "frequent-items", why)
}

fn entries<T: Value + Eq + Hash + Clone>(
    sketch: &[u8],
    item: impl Fn(&T) -> Item,
) -> Result<Vec<(Item, i64)>> {
    let sketch = FrequentItemsSketch::<T>::deserialize(sketch).map_err(no_sketch)?;
    let rows = sketch.frequent_items(ErrorType::NoFalseNegatives);
    let count = |estimate| i64::try_from(estimate).unwrap_or(i64::MAX);
    Ok(rows
        .iter()
        .map(|row| (item(row.item()), count(row.estimate())))
        .collect())
}

fn sketch<T: Value + Eq + Hash>(
    counts: &Counts,
    value: impl Fn(&Item) -> Option<T>,
) -> Result<Vec<u8>> {
    // Its table is at most three quarters full.
    let slots = (counts.tracked as usize * 4)
        .div_ceil(3)
        .next_power_of_two()
        .max(8);
    let mut sketch = FrequentItemsSketch::new(slots).map_err(Error::internal)?;
    let mut total = 0_i64;
    for (item, count) in &counts.items {
        total = (total.checked_add(*count)).ok_or_else(|| no_sketch("their counts overflow"))?;
        if let Some(value) = value(item) {
            sketch.update_with_weight(value, count.unsigned_abs());
        }
    }
    Ok(sketch.serialize())
}

/// A number of up to 32 bits, after a byte that tells its type.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tagged {
    tag: u8,
    value: i32,
}

impl Value for Tagged {
    fn encode(&self, writer: &mut BytesWriter) {
        writer.write_u8(self.tag);
        match self.tag {
            BYTE => writer.write_i8(self.value as i8),
            SHORT => writer.write_i16_le(self.value as i16),
            _ => writer.write_i32_le(self.value),
        }
    }

    fn decode(reader: &mut BytesReader<'_>) -> Result<Self, Malformed> {
        let tag = reader.read_u8()?;
        let value = match tag {
            BYTE => reader.read_i8()?.into(),
            SHORT => reader.read_i16_le()?.into(),
            _ => reader.read_i32_le()?,
        };
        Ok(Self { tag, value })
    }
}
