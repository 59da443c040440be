//! Rows as CSV or JSON lines for other programs: every row, type and digit survives.
//!
//! Spark's writers trim text, cut timestamps to milliseconds, escape quotes with a backslash and
//! refuse lists, so `keyfold sql` does not use them. This CSV is that of RFC 4180.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use keyfold_functions::csv::in_hex;
use keyfold_functions::json::Renderer;
use keyfold_functions::text::forms::Forms;
use keyfold_functions::text::{Style, to_text};
use keyfold_meter::Task;
use keyfold_types::{DataType, Field, Result, Schema, Semantics};

use crate::formulas;
use crate::options::Options;
use crate::text::output::LineWriter;

#[derive(Clone, Copy)]
pub enum Notation {
    Csv {
        separator: u8,
        /// Whether a text that a spreadsheet would run gets an apostrophe before it.
        escapes_formulas: bool,
    },
    Json,
}

/// What to tell the user of the texts that were escaped, of which `{count}` is the number.
pub const ESCAPED: (&str, &str) = (
    "Texts that a spreadsheet would run as formulas have a ' before them: {count}.",
    "keyfold sql reads them back without it. --keep-formulas writes them as they are.",
);

pub struct Export {
    notation: Notation,
    schema: Schema,
    json: Renderer,
    semantics: Semantics,
}

impl Export {
    pub fn new(notation: Notation, schema: &Schema, semantics: &Semantics) -> Result<Self> {
        let option = |name: &str| match name {
            "timestampFormat" => Some("yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"),
            "timestampNTZFormat" => Some("yyyy-MM-dd'T'HH:mm:ss.SSSSSS"),
            _ => None,
        };
        Ok(Self {
            notation,
            schema: schema.clone(),
            json: Renderer {
                forms: Forms::new(option, false, semantics)?.with_plain_decimals(),
                skips_nulls: false,
            },
            semantics: semantics.clone(),
        })
    }

    /// The text of each value, by column. Nested values are JSON, and binary ones hexadecimal.
    pub fn texts(&self, batch: &RecordBatch) -> Result<Vec<StringViewArray>> {
        let text = |(column, field): (&ArrayRef, &Field)| match &field.data_type {
            DataType::String => Ok(column.as_string_view().clone()),
            nested if nested.is_nested() => self.json.render(column, nested),
            DataType::Binary => in_hex(column, &self.semantics),
            flat => to_text(column, flat, Style::Cast, &self.semantics),
        };
        batch.columns().iter().zip(&self.schema).map(text).collect()
    }

    pub fn header(&self) -> String {
        let mut header = String::new();
        self.line(
            self.schema.iter().map(|field| (Some(&*field.name), true)),
            &mut header,
        );
        header
    }

    /// Appends a line for each row, and says how many formulas it escaped.
    pub fn render(&self, batch: &RecordBatch, text: &mut String) -> Result<u64> {
        if let Notation::Json = self.notation {
            let members = self.json.members(&self.schema, batch.columns())?;
            for row in 0..batch.num_rows() {
                self.json.object(&members, row, text);
                text.push('\n');
            }
            return Ok(0);
        }
        let (columns, mut escaped) = (self.texts(batch)?, 0);
        for row in 0..batch.num_rows() {
            let cells = columns.iter().zip(&self.schema).map(|(column, field)| {
                let is_text = matches!(field.data_type, DataType::String);
                (column.is_valid(row).then(|| column.value(row)), is_text)
            });
            escaped += self.line(cells, text);
        }
        Ok(escaped)
    }

    /// A line of CSV, from values and whether each is text. Null is nothing, and `""` is empty.
    fn line<'a>(
        &self,
        cells: impl Iterator<Item = (Option<&'a str>, bool)> + Clone,
        text: &mut String,
    ) -> u64 {
        let Notation::Csv {
            separator,
            escapes_formulas,
        } = self.notation
        else {
            return 0;
        };
        if self.schema.is_empty() {
            return 0;
        }
        let start = text.len();
        let mut write = |quotes_all: bool| {
            let mut escaped = 0;
            text.truncate(start);
            for (position, (value, is_text)) in cells.clone().enumerate() {
                if position > 0 {
                    text.push(separator.into());
                }
                let Some(value) = value else { continue };
                let is_formula = escapes_formulas && is_text && formulas::needs_escape(value);
                escaped += u64::from(is_formula);
                if quotes_all || needs_quotes(value, separator) {
                    let opening = if is_formula { "\"'" } else { "\"" };
                    text.extend([opening, &value.replace('"', "\"\""), "\""]);
                } else {
                    text.push_str(value);
                }
            }
            escaped
        };
        // The quotes tell a reader that the apostrophes are escapes.
        let escaped = if write(false) > 0 { write(true) } else { 0 };
        // Readers pass over an empty line, which would lose the row of a lone null.
        text.push_str(if text.len() == start { "\"\"\n" } else { "\n" });
        escaped
    }
}

#[inline]
pub(crate) fn needs_quotes(value: &str, separator: u8) -> bool {
    let is_special = |&byte: &u8| byte == separator || matches!(byte, b'"' | b'\n' | b'\r');
    match value.as_bytes() {
        [] | [..=b' ', ..] | [.., ..=b' '] => true,
        bytes => bytes.iter().any(is_special),
    }
}

/// The writer of the format `csv` or `json` under the option `exact`.
pub(crate) fn writer(
    format: &str,
    schema: &Schema,
    options: &Options,
    semantics: &Semantics,
) -> Result<LineWriter> {
    let csv = Notation::Csv {
        separator: options.character("sep", None)?.unwrap_or(b','),
        escapes_formulas: options.flag(formulas::OPTION, true)?,
    };
    let (extension, notation) = match format {
        "json" => (".json", Notation::Json),
        _ => (".csv", csv),
    };
    let export = Export::new(notation, schema, semantics)?;
    LineWriter::new(extension, options, export.header(), move |batch, text| {
        let escaped = export.render(batch, text)?;
        if escaped > 0 {
            Task::current().notice(ESCAPED.0, ESCAPED.1, escaped);
        }
        Ok(())
    })
}
