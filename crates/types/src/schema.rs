//! Named, typed columns: the shape of a relation and of a struct.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::DataType;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    /// A JSON object, kept as the client wrote it.
    pub metadata: Option<Arc<str>>,
}

impl Field {
    pub fn new(name: impl Into<String>, data_type: DataType, nullable: bool) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable,
            metadata: None,
        }
    }
}

/// Fields in order, read as a slice. Names may repeat. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema(Arc<[Field]>);

impl Schema {
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self(fields.into_iter().collect())
    }

    pub fn fields(&self) -> &[Field] {
        &self.0
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|field| field.name.as_str())
    }

    /// The same fields, nullable at every depth, as the columns of a file are.
    pub fn as_nullable(&self) -> Self {
        Self::new(self.iter().map(|field| Field {
            data_type: field.data_type.as_nullable(),
            nullable: true,
            ..field.clone()
        }))
    }
}

impl Deref for Schema {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.0
    }
}

impl FromIterator<Field> for Schema {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        Self::new(fields)
    }
}

impl<'a> IntoIterator for &'a Schema {
    type Item = &'a Field;
    type IntoIter = std::slice::Iter<'a, Field>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
