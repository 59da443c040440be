//! The type that holds all the JSON values seen in one place. Fields come out sorted by name.

use std::collections::BTreeMap;

use keyfold_types::{DataType, Field, Schema, Semantics};

use super::tape::{Kind, Value};

#[derive(Default)]
pub enum Shape {
    #[default]
    Unknown,
    Scalar(DataType),
    Array(Box<Shape>),
    Object(BTreeMap<String, Shape>),
}

impl Shape {
    /// With `as_strings`, numbers and booleans count as strings.
    pub fn add(&mut self, value: Value, as_strings: bool) {
        self.add_with(value, &|_| as_strings.then_some(DataType::String));
    }

    /// `chosen` may give a string, number or boolean another type than its usual one.
    pub fn add_with(&mut self, value: Value, chosen: &impl Fn(Value) -> Option<DataType>) {
        let shape = match (value.kind(), &mut *self) {
            (Kind::Null, _) | (_, Self::Scalar(DataType::String)) => return,
            (Kind::Array, Self::Array(element)) => {
                return value
                    .children()
                    .for_each(|child| element.add_with(child, chosen));
            }
            (Kind::Object, Self::Object(fields)) => {
                for (key, value) in value.members() {
                    let key = key.text();
                    match fields.get_mut(&*key) {
                        Some(field) => field.add_with(value, chosen),
                        None => fields
                            .entry(key.into())
                            .or_default()
                            .add_with(value, chosen),
                    }
                }
                return;
            }
            (kind @ (Kind::Array | Kind::Object), Self::Unknown) => {
                *self = match kind {
                    Kind::Array => Self::Array(Box::default()),
                    _ => Self::Object(BTreeMap::new()),
                };
                return self.add_with(value, chosen);
            }
            (Kind::Array | Kind::Object, _) => DataType::String,
            (kind, _) => chosen(value).unwrap_or_else(|| match kind {
                Kind::Boolean => DataType::Boolean,
                Kind::Real => DataType::Double,
                Kind::Integer => integer_type(&value.text()),
                _ => DataType::String,
            }),
        };
        self.merge(Self::Scalar(shape));
    }

    pub fn merge(&mut self, other: Self) {
        match (self, other) {
            (_, Self::Unknown) => {}
            (this @ Self::Unknown, other) => *this = other,
            (Self::Scalar(this), Self::Scalar(other)) if *this == other => {}
            (Self::Scalar(this), Self::Scalar(other)) => *this = widen(this, &other),
            (Self::Array(this), Self::Array(other)) => this.merge(*other),
            (Self::Object(these), Self::Object(others)) => {
                for (name, other) in others {
                    these.entry(name).or_default().merge(other);
                }
            }
            (this, _) => *this = Self::Scalar(DataType::String),
        }
    }

    /// `None` for what holds only empty objects, and with `drops_nulls` for what holds only nulls.
    pub fn data_type(&self, drops_nulls: bool) -> Option<DataType> {
        match self {
            Self::Unknown => (!drops_nulls).then_some(DataType::String),
            Self::Scalar(data_type) => Some(data_type.clone()),
            Self::Array(element) => Some(DataType::array(element.data_type(drops_nulls)?, true)),
            Self::Object(_) => Some(self.schema(drops_nulls))
                .filter(|s| !s.is_empty())
                .map(DataType::Struct),
        }
    }

    pub fn schema(&self, drops_nulls: bool) -> Schema {
        let Self::Object(fields) = self else {
            return Schema::new([]);
        };
        let field = |(name, shape): (&String, &Self)| {
            Some(Field::new(name, shape.data_type(drops_nulls)?, true))
        };
        fields.iter().filter_map(field).collect()
    }
}

fn integer_type(text: &str) -> DataType {
    if text.parse::<i64>().is_ok() {
        return DataType::Long;
    }
    DataType::decimal(text.trim_start_matches('-').len() as i64, 0).unwrap_or(DataType::Double)
}

/// A string holds what has nothing else in common.
fn widen(a: &DataType, b: &DataType) -> DataType {
    let is_shared = a == b || (a.is_numeric() && b.is_numeric());
    let wider = crate::wider_type(a, b, &Semantics::default()).filter(|_| is_shared);
    wider.unwrap_or(DataType::String)
}
