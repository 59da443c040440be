//! Identifiers, names of several parts, and aliases.

use keyfold_types::{Error, Result, quote};

use super::parse_name;
use super::parser::Parser;
use super::tokens::Kind;
use crate::{Expr, Literal, Name};

/// Words that start a clause, and so are an alias only after `AS`.
pub(super) const CLAUSES: &[&str] = &[
    "CLUSTER",
    "DISTRIBUTE",
    "EXCEPT",
    "FOR",
    "FROM",
    "GROUP",
    "HAVING",
    "INTERSECT",
    "LATERAL",
    "LIMIT",
    "MINUS",
    "OFFSET",
    "ORDER",
    "QUALIFY",
    "SELECT",
    "SORT",
    "UNION",
    "WHERE",
    "WINDOW",
];

/// The same for what may follow a table.
const TABLE_CLAUSES: &[&str] = &[
    "ANTI",
    "CROSS",
    "FULL",
    "INNER",
    "JOIN",
    "LEFT",
    "NATURAL",
    "ON",
    "PIVOT",
    "RIGHT",
    "SEMI",
    "TABLESAMPLE",
    "UNPIVOT",
    "USING",
];

/// A name as `col()` reads it: split at dots outside backticks, with any other character allowed.
pub fn parse_column_name(text: &str) -> Result<Name> {
    let invalid = || {
        Error::analysis(
            "INVALID_ATTRIBUTE_NAME_SYNTAX",
            format!("The column name {text} is malformed."),
        )
        .with_hint("Put backticks around a whole part that holds a dot, and double any inside it.")
    };
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        let length = if rest.starts_with('`') {
            let length = quoted_length(rest).ok_or_else(invalid)?;
            parts.push(rest[1..length - 1].replace("``", "`"));
            length
        } else {
            let length = rest.find(['.', '`']).unwrap_or(rest.len());
            if length == 0 && !text.is_empty() {
                return Err(invalid());
            }
            parts.push(rest[..length].to_owned());
            length
        };
        if length == rest.len() {
            return Ok(parts);
        }
        rest = rest[length..].strip_prefix('.').ok_or_else(invalid)?;
    }
}

/// The length of the part in backticks that `text` starts with.
fn quoted_length(text: &str) -> Option<usize> {
    let mut length = 1;
    loop {
        length += text[length..].find('`')? + 1;
        if !text[length..].starts_with('`') {
            return Some(length);
        }
        length += 1;
    }
}

impl Parser<'_> {
    pub fn identifier(&mut self) -> Result<String> {
        if self.at("IDENTIFIER (") {
            let [name] = <[_; 1]>::try_from(self.identifier_clause()?)
                .map_err(|_| self.expected("a name of one part"))?;
            return Ok(name);
        }
        let token = self.peek();
        if !token.is_identifier() {
            return Err(self.expected("a name"));
        }
        if token.kind == Kind::Word && !token.value.is_ascii() {
            return Err(self.needs_quotes(&token.value));
        }
        Ok(self.advance())
    }

    /// Parts separated by dots. A dot that no name follows, as in `t.*`, is left.
    pub fn name(&mut self) -> Result<Name> {
        let mut parts = Vec::new();
        loop {
            if self.at("IDENTIFIER (") {
                parts.extend(self.identifier_clause()?);
            } else {
                parts.push(self.identifier()?);
            }
            if !(self.peek_at(1).is_identifier() && self.eat(".")) {
                return Ok(parts);
            }
        }
    }

    /// A name where a hyphen cannot be a minus, and so is a mistake.
    pub fn table_name(&mut self) -> Result<Name> {
        let name = self.name()?;
        self.reject_hyphen(&name.join("."))?;
        Ok(name)
    }

    /// An identifier that is being defined.
    pub fn new_name(&mut self) -> Result<String> {
        let name = self.identifier()?;
        self.reject_hyphen(&name)?;
        Ok(name)
    }

    /// `[AS] name` after an expression.
    pub fn alias(&mut self) -> Result<Option<String>> {
        let token = self.peek();
        let ends_item = self.peek_at(1).is_any(&[",", "FROM"]) && !token.is("FROM");
        let bare = token.is_identifier() && (ends_item || !token.is_any(CLAUSES));
        (self.eat("AS") || bare)
            .then(|| self.new_name())
            .transpose()
    }

    /// `[AS] name` after a table.
    pub fn table_alias(&mut self) -> Result<Option<String>> {
        if self.peek().is_any(TABLE_CLAUSES) {
            Ok(None)
        } else {
            self.alias()
        }
    }

    /// `(a, b)`, if it comes next.
    pub fn column_names(&mut self) -> Result<Option<Vec<String>>> {
        let listed = self.at("(") && !self.at_subquery();
        listed.then(|| self.tuple(Self::new_name)).transpose()
    }

    pub fn at_clause(&self) -> bool {
        self.peek().is_any(CLAUSES) || self.peek().is_any(TABLE_CLAUSES)
    }

    /// `IDENTIFIER(text)`: a name given as a constant string, usually by a parameter.
    fn identifier_clause(&mut self) -> Result<Name> {
        self.expect("IDENTIFIER")?;
        let text = constant_text(&self.parenthesized(Self::expression)?).ok_or_else(|| {
            Error::analysis(
                "NOT_A_CONSTANT_STRING.NOT_CONSTANT",
                "IDENTIFIER needs a constant string.",
            )
            .with_hint("Give it string literals and parameters, joined by ||.")
        })?;
        parse_name(&text)
    }

    fn reject_hyphen(&self, name: &str) -> Result<()> {
        if self.at("-") && self.peek_at(1).is_identifier() {
            return Err(self.needs_quotes(&format!("{name}-{}", self.peek_at(1).value)));
        }
        Ok(())
    }

    fn needs_quotes(&self, name: &str) -> Error {
        self.error(
            "INVALID_IDENTIFIER",
            format!("The name {name} has more than ASCII letters, digits and underscores."),
            format!("Write it as {}.", quote(name)),
        )
    }
}

#[recursive::recursive]
fn constant_text(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Literal(Literal::String(text)) => Some(text.clone()),
        Expr::Call(call) if call.name.eq_ignore_ascii_case("concat") => {
            call.arguments.iter().map(constant_text).collect()
        }
        _ => None,
    }
}
