//! Renders rows as CSV, quoting where Spark does.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use keyfold_types::{DataType, Field, Result, Semantics};

use super::dialect::{Dialect, is_blank};
use crate::options::Options;
use crate::text::forms::Forms;
use crate::text::{Style, to_text};

pub struct Renderer {
    pub dialect: Dialect,
    quotes_all: bool,
    /// Whether holding a quote is reason enough to quote a value.
    quotes_quotes: bool,
    forms: Forms,
    semantics: Semantics,
}

impl Renderer {
    pub fn new(options: &Options, semantics: &Semantics) -> Result<Self> {
        Ok(Self {
            dialect: Dialect::for_writing(options)?,
            quotes_all: options.flag("quoteAll", false)?,
            quotes_quotes: options.flag("escapeQuotes", true)?,
            forms: options.forms(semantics)?,
            semantics: semantics.clone(),
        })
    }

    /// The text of each value, by column.
    pub fn texts(&self, fields: &[Field], columns: &[ArrayRef]) -> Result<Vec<StringViewArray>> {
        let text = |(field, column): (&Field, _)| self.text(column, &field.data_type);
        fields.iter().zip(columns).map(text).collect()
    }

    pub(super) fn text(&self, column: &ArrayRef, data_type: &DataType) -> Result<StringViewArray> {
        match data_type {
            DataType::Binary => in_hex(column, &self.semantics),
            DataType::String => Ok(column.as_string_view().clone()),
            other => {
                (self.nested(column, other)?).map_or_else(|| self.forms.write(column, other), Ok)
            }
        }
    }

    /// Appends a row of what [`Self::texts`] gave.
    pub fn row(&self, columns: &[StringViewArray], row: usize, text: &mut String) {
        let values = columns
            .iter()
            .map(|c| c.is_valid(row).then(|| c.value(row)));
        self.record(values, text);
    }

    /// Appends the values, without a line ending.
    pub fn record<'a>(&self, values: impl Iterator<Item = Option<&'a str>>, text: &mut String) {
        for (position, value) in values.enumerate() {
            if position > 0 {
                text.push_str(&self.dialect.separator);
            }
            match value.map(|value| self.trim(value)) {
                None => self.field(&self.dialect.null, position, text),
                Some("") => text.push_str(&self.dialect.empty),
                Some(value) => self.field(value, position, text),
            }
        }
    }

    fn trim<'a>(&self, mut value: &'a str) -> &'a str {
        if self.dialect.trims_start {
            value = value.trim_start_matches(is_blank);
        }
        if self.dialect.trims_end {
            value = value.trim_end_matches(is_blank);
        }
        value
    }

    fn field(&self, value: &str, position: usize, text: &mut String) {
        let Dialect {
            escape,
            escape_escape,
            ..
        } = self.dialect;
        let quote = self
            .dialect
            .quote
            .filter(|&quote| self.needs_quotes(value, position, quote));
        let Some(quote) = quote else {
            return text.push_str(value);
        };
        text.push(quote.into());
        for character in value.chars() {
            let byte = u8::try_from(character).ok();
            let mark = if byte == Some(quote) {
                escape
            } else {
                escape_escape.filter(|_| byte == escape)
            };
            text.extend(mark.map(char::from).into_iter().chain([character]));
        }
        text.push(quote.into());
    }

    fn needs_quotes(&self, value: &str, position: usize, quote: u8) -> bool {
        let (separator, first) = (&self.dialect.separator, value.bytes().next());
        let is_special = |byte| {
            matches!(byte, b'\n' | b'\r')
                || (byte == quote && self.quotes_quotes)
                || (byte == separator.as_bytes()[0] && value.contains(separator))
        };
        let looks_like_comment = position == 0 && first == self.dialect.comment.or(Some(b'#'));
        self.quotes_all
            || looks_like_comment
            || first == Some(quote)
            || value.bytes().any(is_special)
    }
}

/// As `show` has it, `[61 62]`, but a null stays one.
pub fn in_hex(column: &ArrayRef, semantics: &Semantics) -> Result<StringViewArray> {
    let (views, buffers, _) =
        to_text(column, &DataType::Binary, Style::Show, semantics)?.into_parts();
    Ok(StringViewArray::try_new(
        views,
        buffers,
        column.nulls().cloned(),
    )?)
}
