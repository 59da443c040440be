//! Renders rows as CSV, quoting where Spark does.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use keyfold_functions::text::{Style, to_text};
use keyfold_types::{DataType, Result, Schema, Semantics};

use super::dialect::{Dialect, is_blank};
use crate::options::Options;
use crate::text::output::LineWriter;

pub(crate) fn writer(
    schema: &Schema,
    options: &Options,
    semantics: &Semantics,
) -> Result<LineWriter> {
    super::check_types(schema)?;
    let extension = options.text("extension", "csv");
    if extension.is_empty() || !extension.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err(options.invalid("extension", "letters, such as tsv"));
    }
    let lines = Lines {
        dialect: Dialect::for_writing(options)?,
        quotes_all: options.flag("quoteAll", false)?,
        quotes_quotes: options.flag("escapeQuotes", true)?,
        line_end: options.text("lineSep", "\n"),
    };
    let mut header = String::new();
    if lines.dialect.has_header {
        lines.write(schema.names().map(Some), &mut header);
    }
    let (forms, schema) = (options.forms(semantics)?, schema.clone());
    let (extension, semantics) = (format!(".{extension}"), semantics.clone());
    LineWriter::new(&extension, options, header, move |batch, text| {
        let columns = batch.columns().iter().zip(&schema);
        let columns = columns.map(|(column, field)| match &field.data_type {
            DataType::Binary => in_hex(column, &semantics),
            DataType::String => Ok(column.as_string_view().clone()),
            other => forms.write(column, other),
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            lines.write(
                columns
                    .iter()
                    .map(|c| c.is_valid(row).then(|| c.value(row))),
                text,
            );
        }
        Ok(())
    })
}

/// As `show` has it, `[61 62]`, but a null stays one.
fn in_hex(column: &ArrayRef, semantics: &Semantics) -> Result<StringViewArray> {
    let (views, buffers, _) =
        to_text(column, &DataType::Binary, Style::Show, semantics)?.into_parts();
    Ok(StringViewArray::try_new(
        views,
        buffers,
        column.nulls().cloned(),
    )?)
}

struct Lines {
    dialect: Dialect,
    quotes_all: bool,
    /// Whether holding a quote is reason enough to quote a value.
    quotes_quotes: bool,
    line_end: String,
}

impl Lines {
    fn write<'a>(&self, values: impl Iterator<Item = Option<&'a str>>, text: &mut String) {
        let start = text.len();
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
        // Spark writes no line for a lone null.
        if text.len() > start {
            text.push_str(&self.line_end);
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
