//! The answers of `SHOW`, `DESCRIBE` and `spark.catalog`, in Spark's columns.
//!
//! There is one catalog, with one empty database. Every table is a temporary view.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, ListBuilder, StringViewArray, StringViewBuilder};
use futures::{StreamExt, stream};
use keyfold_operators::batch_of;
use keyfold_types::{DataType, Error, Field, Result, Schema, did_you_mean, quote, quote_parts};

use super::views::{GLOBAL_DATABASE, View};
use super::{Output, Session};

pub(super) const CATALOG: &str = "spark_catalog";
pub(super) const DATABASE: &str = "default";

#[derive(Default)]
pub(super) struct Listing {
    schema: Schema,
    rows: Vec<Vec<Value>>,
}

pub(super) enum Value {
    Null,
    Flag(bool),
    Text(String),
    Names(Vec<&'static str>),
}

impl Listing {
    pub(super) fn new<const N: usize>(
        fields: [Field; N],
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Self {
        Self {
            schema: Schema::new(fields),
            rows: rows.into_iter().map(Vec::from).collect(),
        }
    }

    pub(super) fn one(name: &str, value: Value) -> Self {
        let field = if matches!(value, Value::Flag(_)) {
            flag(name)
        } else {
            optional_text(name)
        };
        Self::new([field], [[value]])
    }

    pub(super) fn output(self) -> Result<Output> {
        let columns = (0..self.schema.len())
            .map(|index| self.column(index))
            .collect();
        let batch = batch_of(&self.schema.to_arrow(), columns, self.rows.len())?;
        Ok(Output {
            schema: self.schema,
            batches: stream::iter([Ok(batch)]).boxed(),
        })
    }

    fn column(&self, index: usize) -> ArrayRef {
        let values = self.rows.iter().map(|row| &row[index]);
        match self.schema[index].data_type {
            DataType::Boolean => Arc::new(BooleanArray::from_iter(
                values.map(|value| matches!(value, Value::Flag(true))),
            )),
            DataType::String => Arc::new(StringViewArray::from_iter(values.map(
                |value| match value {
                    Value::Text(text) => Some(text),
                    _ => None,
                },
            ))),
            _ => {
                let mut lists = ListBuilder::new(StringViewBuilder::new());
                lists.extend(values.map(|value| match value {
                    Value::Names(names) => Some(names.iter().map(Some)),
                    _ => None,
                }));
                Arc::new(lists.finish())
            }
        }
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

pub(super) fn text(name: &str) -> Field {
    Field::new(name, DataType::String, false)
}

fn optional_text(name: &str) -> Field {
    Field::new(name, DataType::String, true)
}

fn flag(name: &str) -> Field {
    Field::new(name, DataType::Boolean, false)
}

/// The columns that tables and functions are listed in, but for one.
fn entry_fields(fifth: &str) -> [Field; 6] {
    let namespace = Field::new("namespace", DataType::array(DataType::String, true), true);
    let [name, catalog, description, fifth] =
        ["name", "catalog", "description", fifth].map(optional_text);
    [
        name,
        catalog,
        namespace,
        description,
        fifth,
        flag("isTemporary"),
    ]
}

/// Spark's patterns ignore case, and have `*` for any text and `|` between alternatives.
fn fits(pattern: Option<&str>, name: &str) -> bool {
    let options = glob::MatchOptions {
        case_sensitive: false,
        ..Default::default()
    };
    let fits = |pattern: &str| {
        glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(name, options))
    };
    pattern.is_none_or(|pattern| pattern.trim().split('|').any(fits))
}

pub(super) fn check_catalog(name: &str) -> Result<()> {
    if name.eq_ignore_ascii_case(CATALOG) {
        return Ok(());
    }
    Err(Error::analysis(
        "CATALOG_NOT_FOUND",
        format!("The catalog {} cannot be found.", quote(name)),
    )
    .with_hint(format!("keyfold has only the catalog {CATALOG}.")))
}

pub(super) fn check_database(name: &[String]) -> Result<()> {
    match name {
        [only] if only.eq_ignore_ascii_case(DATABASE) => Ok(()),
        [catalog, database] if database.eq_ignore_ascii_case(DATABASE) => check_catalog(catalog),
        _ => Err(Error::analysis(
            "SCHEMA_NOT_FOUND",
            format!("The schema {} cannot be found.", quote_parts(name)),
        )
        .with_parameter("schemaName", quote_parts(name))
        .with_hint(format!("keyfold has only the database {DATABASE}."))),
    }
}

impl Session {
    /// The session's own views belong to every database.
    pub(super) fn list_views(
        &self,
        database: Option<&[String]>,
        pattern: Option<&str>,
    ) -> Result<Vec<Arc<View>>> {
        let mut views = match database {
            Some([name]) if name.eq_ignore_ascii_case(GLOBAL_DATABASE) => self.views(true).all(),
            Some(name) => check_database(name).map(|()| self.0.engine.tables.all())?,
            None => self.0.engine.tables.all(),
        };
        views.extend(self.views(false).all());
        views.retain(|view| fits(pattern, &view.name));
        Ok(views)
    }
}

pub(super) fn catalogs(pattern: Option<&str>) -> Listing {
    let row = fits(pattern, CATALOG).then(|| [CATALOG.into(), Value::Null]);
    Listing::new(["name", "description"].map(optional_text), row)
}

pub(super) fn databases(pattern: Option<&str>) -> Listing {
    let row = fits(pattern, DATABASE)
        .then(|| [DATABASE, CATALOG, "default database", ""].map(Value::from));
    Listing::new(
        ["name", "catalog", "description", "locationUri"].map(optional_text),
        row,
    )
}

pub(super) fn show_databases(pattern: Option<&str>) -> Listing {
    Listing::new(
        [text("namespace")],
        fits(pattern, DATABASE).then(|| [DATABASE.into()]),
    )
}

fn database_of(view: &View) -> Option<&'static str> {
    let of_table = view.table.as_ref().map(|_| DATABASE);
    of_table.or(view.global.then_some(GLOBAL_DATABASE))
}

pub(super) fn tables(views: &[Arc<View>]) -> Listing {
    let row = |view: &Arc<View>| {
        let (catalog, kind) = match &view.table {
            Some(table) if table.is_managed => (CATALOG.into(), "MANAGED"),
            Some(_) => (CATALOG.into(), "EXTERNAL"),
            None => (Value::Null, "TEMPORARY"),
        };
        [
            view.name.as_str().into(),
            catalog,
            Value::Names(database_of(view).into_iter().collect()),
            Value::Null,
            kind.into(),
            view.table.is_none().into(),
        ]
    };
    Listing::new(entry_fields("tableType"), views.iter().map(row))
}

pub(super) fn show_tables(views: &[Arc<View>], as_views: bool) -> Listing {
    let row = |view: &Arc<View>| {
        [
            database_of(view).unwrap_or_default().into(),
            view.name.as_str().into(),
            view.table.is_none().into(),
        ]
    };
    let name = text(if as_views { "viewName" } else { "tableName" });
    Listing::new(
        [text("namespace"), name, flag("isTemporary")],
        views
            .iter()
            .filter(|view| !as_views || view.table.is_none())
            .map(row),
    )
}

pub(super) fn columns(schema: &Schema) -> Listing {
    let [name, description, data_type] = ["name", "description", "dataType"].map(optional_text);
    let [nullable, partition, bucket, cluster] =
        ["nullable", "isPartition", "isBucket", "isCluster"].map(flag);
    let row = |field: &Field| {
        let [name, data_type, comment] = description_of(field);
        [
            name,
            comment,
            data_type,
            field.nullable.into(),
            false.into(),
            false.into(),
            false.into(),
        ]
    };
    Listing::new(
        [
            name,
            description,
            data_type,
            nullable,
            partition,
            bucket,
            cluster,
        ],
        schema.iter().map(row),
    )
}

pub(super) fn show_columns(schema: &Schema) -> Listing {
    Listing::new([text("col_name")], schema.names().map(|name| [name.into()]))
}

pub(super) fn describe(schema: &Schema) -> Listing {
    Listing::new(
        [
            text("col_name"),
            text("data_type"),
            optional_text("comment"),
        ],
        schema.iter().map(description_of),
    )
}

/// A column's name, type and comment.
fn description_of(field: &Field) -> [Value; 3] {
    let metadata = field
        .metadata
        .as_deref()
        .and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
    let comment = metadata
        .as_ref()
        .and_then(|metadata| metadata["comment"].as_str());
    [
        field.name.as_str().into(),
        field.data_type.to_string().into(),
        comment.map_or(Value::Null, Value::from),
    ]
}

/// Each function's category and summary, by name.
fn summaries(registered: &[String]) -> BTreeMap<&str, (&'static str, &'static str)> {
    let scalars = keyfold_functions::functions().flat_map(|function| {
        function
            .names()
            .map(|name| (name, (function.category(), function.summary())))
    });
    let aggregates =
        keyfold_fold::reference().map(|(name, summary)| (name, ("Aggregates", summary)));
    let others = keyfold_resolve::FUNCTIONS
        .iter()
        .flat_map(|&(category, names, summary)| {
            names
                .split(' ')
                .map(move |name| (name, (category, summary)))
        });
    let python = ("Python", "Registered in this session.");
    let registered = registered.iter().map(|name| (name.as_str(), python));
    let built_in: Vec<(&str, _)> = scalars.chain(aggregates).chain(others).collect();
    built_in.into_iter().chain(registered).collect()
}

/// A function has no class, so that column gives its category.
fn list_functions(registered: &[String], wanted: impl Fn(&str) -> bool) -> Listing {
    let row = |(name, (category, summary)): (&str, (&str, &str))| {
        [
            name.into(),
            Value::Null,
            Value::Null,
            summary.into(),
            category.into(),
            true.into(),
        ]
    };
    Listing::new(
        entry_fields("className"),
        summaries(registered)
            .into_iter()
            .filter(|(name, _)| wanted(name))
            .map(row),
    )
}

pub(super) fn functions(pattern: Option<&str>, registered: &[String]) -> Listing {
    list_functions(registered, |name| fits(pattern, name))
}

pub(super) fn show_functions(pattern: Option<&str>, registered: &[String]) -> Listing {
    let names = summaries(registered)
        .into_keys()
        .filter(|name| fits(pattern, name));
    Listing::new([text("function")], names.map(|name| [name.into()]))
}

pub(super) fn function(name: &[String], registered: &[String]) -> Result<Listing> {
    let wanted = name.join(".");
    let listing = list_functions(registered, |name| name.eq_ignore_ascii_case(&wanted));
    if listing.rows.is_empty() {
        let near = did_you_mean(&wanted, summaries(registered).into_keys());
        return Err(Error::analysis(
            "UNRESOLVED_ROUTINE",
            format!("Cannot resolve routine {}.", quote_parts(name)),
        )
        .with_hint(
            near.map_or("listFunctions() gives the names.".into(), |near| {
                format!("Did you mean {}?", quote(near))
            }),
        ));
    }
    Ok(listing)
}
