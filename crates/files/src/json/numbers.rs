//! Under the option `exact`, the places in JSON rows whose numbers a double would round.

use std::collections::BTreeMap;

use keyfold_functions::json::tape::{Kind, Value};
use keyfold_types::{DataType, Field, Schema};

use crate::exact::width::{SAFE_DIGITS, Width, suits_double};

/// The numbers in one place and in those within it. The elements of a list are in its place.
#[derive(Default)]
pub(super) struct Numbers {
    has_long: bool,
    width: Width,
    within: BTreeMap<String, Numbers>,
}

/// Whether a number has so many digits, or an exponent of so many, that it may not suit a double.
#[inline(always)]
pub(super) fn may_be_long(text: &[u8]) -> bool {
    text.len() > SAFE_DIGITS || matches!(text, [.., b'e' | b'E' | b'+' | b'-', _, _, _])
}

fn has_long(value: Value) -> bool {
    match value.kind() {
        Kind::Integer | Kind::Real => may_be_long(value.text().as_bytes()),
        Kind::Array | Kind::Object => value.children().any(has_long),
        _ => false,
    }
}

impl Numbers {
    /// The widths count only if every number is added with `measures`, which takes longer.
    pub(super) fn add(&mut self, value: Value, measures: bool) {
        match value.kind() {
            Kind::Integer | Kind::Real => self.add_text(&value.text(), measures),
            Kind::Array => value.children().for_each(|item| self.add(item, measures)),
            Kind::Object => {
                for (key, value) in value.members().filter(|(_, v)| measures || has_long(*v)) {
                    self.place(key.text().into()).add(value, measures);
                }
            }
            _ => {}
        }
    }

    pub(super) fn add_text(&mut self, number: &str, measures: bool) {
        self.has_long = self.has_long || (may_be_long(number.as_bytes()) && !suits_double(number));
        if measures {
            self.width = self.width.or(Width::of(number));
        }
    }

    pub(super) fn place(&mut self, key: String) -> &mut Self {
        self.within.entry(key).or_default()
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.has_long |= other.has_long;
        self.width = self.width.or(other.width);
        for (key, other) in other.within {
            self.place(key).merge(other);
        }
    }

    /// The schema with a decimal, or else text, in place of each double that would round.
    pub(super) fn lossless(&self, schema: &Schema) -> Schema {
        let field = |field: &Field| match self.within.get(&field.name) {
            Some(place) => Field::new(&field.name, place.data_type(&field.data_type), true),
            None => field.clone(),
        };
        schema.iter().map(field).collect()
    }

    fn data_type(&self, inferred: &DataType) -> DataType {
        match inferred {
            DataType::Double if self.has_long => self.width.data_type(),
            DataType::Array { element, .. } => DataType::array(self.data_type(element), true),
            DataType::Struct(schema) => DataType::Struct(self.lossless(schema)),
            other => other.clone(),
        }
    }
}
