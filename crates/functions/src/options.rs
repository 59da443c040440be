//! The options of a reader, a writer, or a JSON or CSV function. Names match in any case, and a
//! later entry wins.
//!
//! A name that Spark does not know for the format is passed over, as Spark does. One that it knows
//! is either followed or refused.

use std::collections::BTreeMap;
use std::str::FromStr;

use keyfold_types::{DataType, Error, ErrorKind, Field, Result, Semantics};

use crate::text::forms::Forms;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn new(entries: &[(String, String)]) -> Self {
        let lower = |(name, value): &(String, String)| (name.to_lowercase(), value.clone());
        Self(entries.iter().map(lower).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    /// The first of an option's two names if it is given, and else the second.
    pub fn either<'a>(&self, first: &'a str, second: &'a str) -> &'a str {
        self.get(first).map_or(second, |_| first)
    }

    /// Whether keyfold's own rules hold, which lose nothing, in place of Spark's.
    pub fn is_exact(&self) -> Result<bool> {
        self.flag("exact", false)
    }

    /// How numbers, dates and times are written.
    pub fn forms(&self, semantics: &Semantics) -> Result<Forms> {
        self.refuse_unless(&[("locale", "en-US")])?;
        let falls_back = self.flag("enableDateTimeParsingFallback", semantics.legacy_patterns)?;
        Forms::of_session(|name| self.get(name), falls_back, semantics)
    }

    /// The name of the column that shows the text of a malformed record.
    pub fn corrupt_column<'a>(&'a self, semantics: &'a Semantics) -> &'a str {
        self.get("columnNameOfCorruptRecord")
            .unwrap_or(&semantics.corrupt_column)
    }

    /// Where that column is among `fields`, which is an error unless it is text.
    pub fn corrupt_position(
        &self,
        fields: &[Field],
        semantics: &Semantics,
    ) -> Result<Option<usize>> {
        let name = self.corrupt_column(semantics);
        match fields.iter().position(|field| field.name == name) {
            Some(position) if fields[position].data_type != DataType::String => {
                let message = format!("`{name}` holds malformed records, which are text.");
                Err(Error::analysis("INVALID_CORRUPT_RECORD_TYPE", message)
                    .with_hint("Make it a string in the schema."))
            }
            position => Ok(position),
        }
    }

    pub fn text(&self, name: &str, default: &str) -> String {
        self.get(name).unwrap_or(default).to_owned()
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        let parse = |value: &str| value.to_lowercase().parse();
        self.get(name)
            .map_or(Ok(default), parse)
            .map_err(|_| self.invalid(name, "true or false"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.get(name).map(str::parse).transpose();
        parsed.map_err(|_| self.invalid(name, "a number"))
    }

    /// An option that is one character, or switched off by being empty or NUL.
    pub fn character(&self, name: &str, default: Option<u8>) -> Result<Option<u8>> {
        match self.get(name) {
            None => Ok(default),
            Some("" | "\0") => Ok(None),
            Some(value) if value.len() == 1 => Ok(value.bytes().next()),
            Some(value) if value.chars().count() == 1 => Err(self.unsupported(name)),
            Some(_) => Err(self.invalid(name, "one character")),
        }
    }

    pub fn refuse(&self, names: &[&str]) -> Result<()> {
        let given = names.iter().find(|name| self.get(name).is_some());
        given.map_or(Ok(()), |name| Err(self.unsupported(name)))
    }

    /// Refuses each named option unless it has the one value that keyfold follows.
    pub fn refuse_unless(&self, followed: &[(&str, &str)]) -> Result<()> {
        let differs = |(name, value): &&(&str, &str)| {
            self.get(name)
                .is_some_and(|given| !given.eq_ignore_ascii_case(value))
        };
        let given = followed.iter().find(differs);
        given.map_or(Ok(()), |(name, _)| Err(self.unsupported(name)))
    }

    pub fn unsupported(&self, name: &str) -> Error {
        let value = self.get(name).unwrap_or_default();
        Error::unsupported(format!("the option {name}={value:?}"))
    }

    pub fn invalid(&self, name: &str, expected: &str) -> Error {
        let value = self.get(name).unwrap_or_default();
        let message = format!("The option {name} cannot be {value:?}.");
        Error::new(ErrorKind::IllegalArgument, "INVALID_OPTION_VALUE", message)
            .with_hint(format!("Use {expected}."))
    }
}
