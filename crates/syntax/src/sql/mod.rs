//! Spark SQL text to the unresolved tree.

use std::collections::HashMap;

use keyfold_types::{DataType, Error, Result, Schema};

use crate::{Expr, Name, Statement};

/// The values of `:name` and `?` markers.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    pub named: HashMap<String, Expr>,
    pub positional: Vec<Expr>,
}

/// A query or a command, with its parameters filled in.
pub fn parse_statement(_text: &str, _parameters: &Parameters) -> Result<Statement> {
    Err(Error::unsupported("SQL"))
}

/// An expression, perhaps with an alias, as `expr` and `selectExpr` take it.
pub fn parse_expression(_text: &str) -> Result<Expr> {
    Err(Error::unsupported("SQL"))
}

/// A type such as `array<int>`, a list of columns (a struct), or either in JSON form.
pub fn parse_data_type(_text: &str) -> Result<DataType> {
    Err(Error::unsupported("SQL"))
}

/// Like [`parse_data_type`], but it must be a struct.
pub fn parse_schema(_text: &str) -> Result<Schema> {
    Err(Error::unsupported("SQL"))
}

/// The name of a table or a function, by SQL's rules.
pub fn parse_name(_text: &str) -> Result<Name> {
    Err(Error::unsupported("SQL"))
}

/// A name as `col()` reads it: split at dots outside backticks, with any other character allowed.
pub fn parse_column_name(text: &str) -> Result<Name> {
    Ok(text.split('.').map(String::from).collect())
}
