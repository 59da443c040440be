//! Columns, and finding one among many by its name or its id.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion_expr::Expr;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_types::{Field, Result, quote_parts, same_name};

use crate::resolver::invalid;
use crate::steps::{Id, read};

pub(crate) type ColumnRef = Arc<Column>;

#[derive(Debug)]
pub(crate) struct Column {
    pub id: Id,
    /// The column as the user sees it.
    pub field: Field,
    qualifier: Option<Arc<[String]>>,
    /// Of the name, whatever its case, so that most comparisons of names are one of integers.
    name_hash: u64,
}

impl Column {
    pub fn new(id: Id, field: Field) -> ColumnRef {
        let name_hash = hash_name(&field.name);
        Arc::new(Self {
            id,
            field,
            qualifier: None,
            name_hash,
        })
    }

    /// A column with this one's qualifier.
    pub fn with(&self, id: Id, field: Field) -> ColumnRef {
        let name_hash = hash_name(&field.name);
        Arc::new(Self {
            id,
            field,
            qualifier: self.qualifier.clone(),
            name_hash,
        })
    }

    pub fn with_qualifier(&self, qualifier: &Arc<[String]>) -> ColumnRef {
        Arc::new(Self {
            id: self.id.clone(),
            field: self.field.clone(),
            qualifier: Some(qualifier.clone()),
            name_hash: self.name_hash,
        })
    }

    pub fn with_nullable(&self, nullable: bool) -> ColumnRef {
        self.with(
            self.id.clone(),
            Field {
                nullable,
                ..self.field.clone()
            },
        )
    }

    pub fn name(&self) -> &str {
        &self.field.name
    }

    pub fn expr(&self) -> Expr {
        read(&self.id)
    }

    pub fn typed(&self) -> Typed {
        Typed::new(
            self.expr(),
            self.field.data_type.clone(),
            self.field.nullable,
            self.name(),
        )
    }

    pub fn full_name(&self) -> Vec<&str> {
        let qualifier = self.qualifier.as_deref().unwrap_or_default();
        qualifier
            .iter()
            .map(String::as_str)
            .chain([self.name()])
            .collect()
    }

    /// Whether the column's qualifier ends with `parts`.
    pub fn is_in(&self, parts: &[String], case_sensitive: bool) -> bool {
        let qualifier = self.qualifier.as_deref().unwrap_or_default();
        let mut pairs = parts.iter().rev().zip(qualifier.iter().rev());
        parts.len() <= qualifier.len() && pairs.all(|(a, b)| same_name(a, b, case_sensitive))
    }
}

pub(super) fn hash_name(name: &str) -> u64 {
    let letters = name.chars().flat_map(char::to_lowercase);
    letters.fold(0, |hash: u64, letter| {
        hash.wrapping_mul(1_000_003) ^ u64::from(letter)
    })
}

/// A column, and how many parts of a name led to it. The rest name fields within it.
pub(crate) struct Found {
    pub column: ColumnRef,
    pub parts: usize,
}

/// Columns in order, read as a slice. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Columns(Arc<Shared>);

#[derive(Default)]
struct Shared {
    list: Vec<ColumnRef>,
    searches: AtomicUsize,
    index: OnceLock<Index>,
}

struct Index {
    by_name: HashMap<u64, Vec<usize>>,
    by_id: HashMap<Id, usize>,
}

impl Columns {
    /// An index costs about as much as this many scans, and most scopes are searched less often.
    const SCANS: usize = 64;

    fn index(&self) -> Option<&Index> {
        (self.0.searches.fetch_add(1, Ordering::Relaxed) >= Self::SCANS).then(|| {
            self.0.index.get_or_init(|| Index {
                by_name: self
                    .iter()
                    .map(|column| column.name_hash)
                    .zip(0..)
                    .into_group_map(),
                by_id: self
                    .iter()
                    .map(|column| column.id.clone())
                    .zip(0..)
                    .collect(),
            })
        })
    }

    /// The positions of the columns that have this name.
    pub fn positions(&self, name: &str, case_sensitive: bool) -> Vec<usize> {
        let hash = hash_name(name);
        let mut positions = match self.index() {
            Some(index) => index.by_name.get(&hash).cloned().unwrap_or_default(),
            None => self
                .iter()
                .positions(|column| column.name_hash == hash)
                .collect(),
        };
        positions.retain(|&position| same_name(self[position].name(), name, case_sensitive));
        positions
    }

    pub fn with_id(&self, id: &str) -> Option<&ColumnRef> {
        match self.index() {
            Some(index) => index.by_id.get(id).map(|&position| &self[position]),
            None => self.iter().find(|column| column.id == id),
        }
    }

    /// Reads as many parts of `name` as it can as a qualifier, and at least `least_qualified`.
    pub fn find(
        &self,
        name: &[String],
        least_qualified: usize,
        case_sensitive: bool,
    ) -> Result<Option<Found>> {
        for part in (least_qualified..name.len()).rev() {
            let named = self.positions(&name[part], case_sensitive).into_iter();
            let matches: Vec<_> = named
                .map(|position| &self[position])
                .filter(|column| column.is_in(&name[..part], case_sensitive))
                .collect();
            let Some(&first) = matches.first() else {
                continue;
            };
            if matches.iter().all(|column| column.id == first.id) {
                return Ok(Some(Found {
                    column: first.clone(),
                    parts: part + 1,
                }));
            }
            let name = quote_parts(name);
            let options = matches
                .iter()
                .map(|column| quote_parts(&column.full_name()));
            let options = format!("[{}]", options.sorted().format(", "));
            return Err(invalid(
                "AMBIGUOUS_REFERENCE",
                format!("{} columns are named {name}: {options}.", matches.len()),
                "Qualify it with its table's alias, take it from its DataFrame as in df[\"name\"], or rename one of them first.",
            )
            .with_parameter("name", name)
            .with_parameter("referenceNames", options));
        }
        Ok(None)
    }
}

impl Deref for Columns {
    type Target = [ColumnRef];

    fn deref(&self) -> &[ColumnRef] {
        &self.0.list
    }
}

impl From<Vec<ColumnRef>> for Columns {
    fn from(list: Vec<ColumnRef>) -> Self {
        Self(Arc::new(Shared {
            list,
            ..Shared::default()
        }))
    }
}
