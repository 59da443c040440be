//! Spark SQL text to the unresolved tree.
//!
//! sqlparser splits the text into tokens, and the modules here follow Spark's grammar from the
//! tokens straight to the tree. sqlparser's own grammar reserves words that Spark does not, binds
//! operators differently and accepts other databases' clauses. With no tree in between, a clause
//! is either translated or is an error: none can be dropped.

mod calls;
mod commands;
mod definitions;
mod grouping;
mod intervals;
mod literals;
mod names;
mod operands;
mod operators;
mod parser;
mod pipes;
mod queries;
mod recursion;
mod relations;
mod reshape;
mod tables;
mod tokens;
mod types;
mod windows;

use std::collections::HashMap;

use keyfold_types::limits::check_type;
use keyfold_types::{DataType, Result, Schema};

pub use names::parse_column_name;

use crate::{Expr, Name, Statement};
use parser::{Parser, parse_error};

/// The values of `:name` and `?` markers.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    pub named: HashMap<String, Expr>,
    pub positional: Vec<Expr>,
}

/// A query or a command, with its parameters filled in.
pub fn parse_statement(text: &str, parameters: &Parameters) -> Result<Statement> {
    Parser::new(text, Some(parameters))?.whole(Parser::statement)
}

/// One or more statements with semicolons between them.
pub fn parse_script(text: &str) -> Result<Vec<Statement>> {
    Parser::new(text, Some(&Parameters::default()))?.whole(|parser| {
        parser.is_script = true;
        let mut statements = vec![parser.statement()?];
        // A statement takes the semicolons after it.
        while !parser.at_end() && parser.follows(";") {
            statements.push(parser.statement()?);
        }
        Ok(statements)
    })
}

/// An expression, perhaps with an alias, as `expr` and `selectExpr` take it.
pub fn parse_expression(text: &str) -> Result<Expr> {
    Parser::new(text, None)?.whole(Parser::named_expression)
}

/// A type such as `array<int>`, a list of columns (a struct), or either in JSON form.
pub fn parse_data_type(text: &str) -> Result<DataType> {
    if text.trim_start().starts_with(['{', '"']) {
        let data_type = DataType::from_json(text)?;
        return check_type(&data_type).map(|()| data_type);
    }
    Parser::new(text, None)?.whole(Parser::type_or_columns)
}

/// Like [`parse_data_type`], but it must be a struct.
pub fn parse_schema(text: &str) -> Result<Schema> {
    match parse_data_type(text)? {
        DataType::Struct(schema) => Ok(schema),
        other => Err(parse_error(
            "INVALID_SCHEMA.NON_STRUCT_TYPE",
            format!("A schema needs named columns, but this is the type {other}."),
        )
        .with_hint("Write it as in \"name string, age int\".")),
    }
}

/// The name of a table or a function, by SQL's rules.
pub fn parse_name(text: &str) -> Result<Name> {
    Parser::new(text, None)?.whole(Parser::table_name)
}
