//! Turns JSON values into an array of a Spark type, a column at a time.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, ListArray, MapArray, StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as Arrow;
use base64::prelude::{BASE64_STANDARD, Engine};
use keyfold_types::{DataType, Error, Field, Result};

use super::tape::{Kind, NON_FINITE, Value};
use crate::text::forms::Forms;

/// How well a value suits its type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Whole,
    /// A struct within it has a field that became null.
    Partial,
    /// It became null.
    Not,
}

/// `None` is a value that is absent.
pub type Values<'a> = [Option<Value<'a>>];

/// An array of the values, and how well each suits the type.
pub fn array(
    forms: &Arc<Forms>,
    data_type: &DataType,
    values: &Values,
) -> Result<(ArrayRef, Vec<Fit>)> {
    let kind = match data_type {
        DataType::Struct(_) | DataType::Map { .. } => Kind::Object,
        DataType::Array { .. } => Kind::Array,
        _ => return scalars(forms, data_type, values),
    };
    let suits =
        |value: &Option<Value>| value.is_none_or(|v| v.kind() == kind || v.kind() == Kind::Null);
    let mut fits: Vec<_> = values.iter().map(|value| fit(suits(value))).collect();
    let mut values: Vec<_> = values
        .iter()
        .map(|value| value.filter(|v| v.kind() == kind))
        .collect();
    let mut array = nested(forms, data_type, &values, &mut fits)?;
    // One bad element makes a whole list or map null, and it must then leave no elements behind.
    let spoiled = values
        .iter_mut()
        .zip(&fits)
        .filter(|(_, fit)| **fit == Fit::Not);
    if spoiled.filter_map(|(value, _)| value.take()).count() > 0 {
        array = nested(forms, data_type, &values, &mut fits)?;
    }
    Ok((array, fits))
}

fn fit(is_whole: bool) -> Fit {
    if is_whole { Fit::Whole } else { Fit::Not }
}

/// `values` are all of the kind that `data_type` needs. Their `fits` only get worse.
fn nested(
    forms: &Arc<Forms>,
    data_type: &DataType,
    values: &Values,
    fits: &mut [Fit],
) -> Result<ArrayRef> {
    let nulls: NullBuffer = values.iter().map(Option::is_some).collect();
    let nulls = (nulls.null_count() > 0).then_some(nulls);
    // Of the children of each value, one in every `step` from `first` on.
    let mut elements = |data_type, first, step| -> Result<_> {
        let (mut elements, mut lengths) = (Vec::new(), Vec::new());
        for value in values {
            let before = elements.len();
            let children = value.iter().flat_map(|value| value.children());
            elements.extend(children.skip(first).step_by(step).map(Some));
            lengths.push(elements.len() - before);
        }
        let (array, element_fits) = array(forms, data_type, &elements)?;
        let mut element_fits = element_fits.into_iter();
        for (fit, &length) in fits.iter_mut().zip(&lengths) {
            *fit = element_fits.by_ref().take(length).fold(*fit, Fit::max);
        }
        Ok((array, OffsetBuffer::from_lengths(lengths)))
    };
    Ok(match (data_type, data_type.to_arrow()) {
        (DataType::Array { element, .. }, Arrow::List(item)) => {
            let (elements, offsets) = elements(element, 0, 1)?;
            Arc::new(ListArray::try_new(item, offsets, elements, nulls)?)
        }
        (DataType::Map { value, .. }, Arrow::Map(entry, _)) => {
            let Arrow::Struct(fields) = entry.data_type() else {
                return Err(Error::internal("A map's entries are no structs."));
            };
            let ((keys, offsets), (values, _)) =
                (elements(&DataType::String, 0, 2)?, elements(value, 1, 2)?);
            let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(entry, offsets, entries, nulls, false)?)
        }
        (DataType::Struct(schema), _) => {
            let columns = fields(forms, schema, values, fits)?;
            Arc::new(StructArray::try_new_with_length(
                schema.arrow_fields(),
                columns,
                nulls,
                values.len(),
            )?)
        }
        _ => return Err(Error::internal("A flat type was taken for a nested one.")),
    })
}

/// A column for each field, from the members of that very name. Of two the later wins.
pub fn fields(
    forms: &Arc<Forms>,
    fields: &[Field],
    objects: &Values,
    fits: &mut [Fit],
) -> Result<Vec<ArrayRef>> {
    let names = fields.iter().map(|field| field.name.as_str());
    let positions: foldhash::HashMap<_, _> = names.zip(0..).collect();
    let mut members = vec![vec![None; objects.len()]; fields.len()];
    for (row, object) in objects.iter().enumerate() {
        for (key, value) in object.iter().flat_map(|object| object.members()) {
            if let Some(&position) = positions.get(&*key.text()) {
                let column: &mut Vec<_> = &mut members[position];
                column[row] = Some(value);
            }
        }
    }
    let column = |(field, values): (&Field, Vec<_>)| {
        let (column, field_fits) = array(forms, &field.data_type, &values)?;
        for (fit, field_fit) in fits.iter_mut().zip(field_fits) {
            *fit = field_fit.min(Fit::Partial).max(*fit);
        }
        Ok(column)
    };
    fields.iter().zip(members).map(column).collect()
}

fn scalars(
    forms: &Arc<Forms>,
    data_type: &DataType,
    values: &Values,
) -> Result<(ArrayRef, Vec<Fit>)> {
    let present = || {
        values
            .iter()
            .map(|value| value.filter(|v| v.kind() != Kind::Null))
    };
    let array: ArrayRef = match data_type {
        DataType::Binary => {
            let decode = |value: Value| BASE64_STANDARD.decode(&*value.text()).ok();
            let strings = present().map(|value| value.filter(|v| v.kind() == Kind::String));
            Arc::new(
                strings
                    .map(|value| decode(value?))
                    .collect::<BinaryViewArray>(),
            )
        }
        DataType::Timestamp => {
            let micros = |value: Value| match value.kind() {
                Kind::String => forms.timestamp(&value.text()),
                Kind::Integer => value.text().parse::<i64>().ok()?.checked_mul(1_000_000),
                _ => None,
            };
            let micros: TimestampMicrosecondArray = present().map(|value| micros(value?)).collect();
            Arc::new(micros.with_data_type(data_type.to_arrow()))
        }
        _ => {
            let mut column = forms.column(data_type)?;
            for value in present() {
                column.push(
                    value
                        .and_then(|value| text_for(data_type, value))
                        .as_deref(),
                );
            }
            column.take()
        }
    };
    let fits = present()
        .enumerate()
        .map(|(row, value)| fit(value.is_none() || array.is_valid(row)));
    Ok((array.clone(), fits.collect()))
}

/// The text to read as `data_type`, if the value is of a kind that Spark accepts for it.
fn text_for<'a>(data_type: &DataType, value: Value<'a>) -> Option<Cow<'a, str>> {
    let (kind, text) = (value.kind(), value.text());
    let is_number = matches!(kind, Kind::Integer | Kind::Real);
    let is_accepted = match data_type {
        DataType::String => return Some(value.as_string()),
        DataType::Boolean => kind == Kind::Boolean,
        DataType::Decimal(..) => is_number || kind == Kind::String,
        DataType::Float | DataType::Double => match NON_FINITE
            .iter()
            .find(|(word, _)| *word == text)
        {
            Some((_, number)) => return Some(number.to_string().replace("inf", "Infinity").into()),
            None => is_number,
        },
        _ if data_type.is_integral() => kind == Kind::Integer,
        _ => kind == Kind::String,
    };
    is_accepted.then_some(text)
}
