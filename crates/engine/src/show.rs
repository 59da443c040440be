//! The text of `show` and of a notebook's HTML table, character for character as Spark's.
//!
//! Spark measures text in UTF-16 units, and so does this.

use arrow::array::RecordBatch;
use itertools::Itertools;
use keyfold_functions::text::{Style, to_text};
use keyfold_types::{Result, Schema, Semantics};

const MIN_WIDTH: usize = 3;

/// HTML 4's names for U+00A0 to U+00FF.
const LATIN_ENTITIES: &str = "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not \
    shy reg macr deg plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 \
    frac34 iquest Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml \
    Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute \
    Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute \
    ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash \
    ugrave uacute ucirc uuml yacute thorn yuml";

pub(crate) struct Preview {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    has_more: bool,
    truncated: bool,
}

impl Preview {
    /// Shows `limit` rows of `batches`, with cells of at most `truncate` units unless that is zero.
    pub(crate) fn new(
        schema: &Schema,
        batches: &[RecordBatch],
        limit: usize,
        truncate: usize,
        semantics: &Semantics,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        for batch in batches {
            let columns = batch.columns().iter().zip(schema);
            let columns = columns
                .map(|(values, field)| to_text(values, &field.data_type, Style::Show, semantics));
            let columns: Vec<_> = columns.try_collect()?;
            rows.extend((0..batch.num_rows()).map(|row| {
                columns
                    .iter()
                    .map(|column| shorten(escape(column.value(row)), truncate))
                    .collect()
            }));
        }
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        Ok(Self {
            header: schema.names().map(escape).collect(),
            rows,
            has_more,
            truncated: truncate > 0,
        })
    }

    pub(crate) fn table(&self) -> String {
        let column = |index: usize| {
            widest(
                self.rows
                    .iter()
                    .chain([&self.header])
                    .map(|row| &row[index]),
            )
        };
        let widths: Vec<_> = (0..self.header.len()).map(column).collect();
        let line = |row: &Vec<String>| {
            let mut cells = row
                .iter()
                .zip(&widths)
                .map(|(cell, &width)| pad(cell, width, self.truncated));
            format!("|{}|\n", cells.join("|"))
        };
        let rule = format!(
            "+{}+\n",
            widths.iter().map(|&width| "-".repeat(width)).join("+")
        );
        let body: String = self.rows.iter().map(line).collect();
        format!(
            "{rule}{}{rule}{body}{rule}{}",
            line(&self.header),
            self.footer()
        )
    }

    pub(crate) fn vertical(&self) -> String {
        if self.rows.is_empty() {
            return "(0 rows)".into();
        }
        let (name_width, value_width) = (widest(&self.header), widest(self.rows.iter().flatten()));
        let mut text = String::new();
        for (number, row) in self.rows.iter().enumerate() {
            text += &format!(
                "{:-<1$}\n",
                format!("-RECORD {number}"),
                name_width + value_width + 5
            );
            for (name, value) in self.header.iter().zip(row) {
                text += &format!(
                    " {} | {} \n",
                    pad(name, name_width, false),
                    pad(value, value_width, false)
                );
            }
        }
        text + &self.footer()
    }

    pub(crate) fn html(&self) -> String {
        let line = |tag: &str, row: &[String]| {
            let cells = row
                .iter()
                .map(|cell| escape_html(cell))
                .join(&format!("</{tag}><{tag}>"));
            format!("<tr><{tag}>{cells}</{tag}></tr>\n")
        };
        let body: String = self.rows.iter().map(|row| line("td", row)).collect();
        let end = if self.has_more { "\n" } else { "" };
        format!(
            "<table border='1'>\n{}{body}</table>\n{}{end}",
            line("th", &self.header),
            self.footer()
        )
    }

    fn footer(&self) -> String {
        match self.rows.len() {
            _ if !self.has_more => String::new(),
            1 => "only showing top 1 row".into(),
            rows => format!("only showing top {rows} rows"),
        }
    }
}

fn shorten(cell: String, limit: usize) -> String {
    if limit == 0 || cell.encode_utf16().count() <= limit {
        return cell;
    }
    let ellipsis = if limit < 4 { "" } else { "..." };
    let kept = char::decode_utf16(cell.encode_utf16().take(limit - ellipsis.len()));
    kept.map(|character| character.unwrap_or('?'))
        .chain(ellipsis.chars())
        .collect()
}

fn pad(cell: &str, to: usize, on_the_left: bool) -> String {
    let padding = " ".repeat(to - width(cell));
    if on_the_left {
        padding + cell
    } else {
        format!("{cell}{padding}")
    }
}

fn widest<'a>(cells: impl IntoIterator<Item = &'a String>) -> usize {
    cells
        .into_iter()
        .map(|cell| width(cell))
        .fold(MIN_WIDTH, usize::max)
}

/// East Asian characters take two columns.
fn width(cell: &str) -> usize {
    let columns = |unit: u16| match unit {
        0x1100..=0x115F
        | 0x2E80..=0xA4CF
        | 0xAC00..=0xD7A3
        | 0xF900..=0xFAFF
        | 0xFE10..=0xFE19
        | 0xFE30..=0xFE6F
        | 0xFF00..=0xFF60
        | 0xFFE0..=0xFFE6 => 2,
        _ => 1,
    };
    cell.encode_utf16().map(columns).sum()
}

fn escape(text: &str) -> String {
    replace(text, |character| {
        let letter = match character {
            '\n' => 'n',
            '\r' => 'r',
            '\t' => 't',
            '\x07' => 'a',
            '\x08' => 'b',
            '\x0B' => 'v',
            '\x0C' => 'f',
            _ => return None,
        };
        Some(format!("\\{letter}"))
    })
}

fn escape_html(text: &str) -> String {
    replace(text, |character| {
        let name = match character {
            '"' => "quot",
            '&' => "amp",
            '<' => "lt",
            '>' => "gt",
            '\u{A0}'..='\u{FF}' => LATIN_ENTITIES.split(' ').nth(character as usize - 0xA0)?,
            _ => return None,
        };
        Some(format!("&{name};"))
    })
}

fn replace(text: &str, replacement: impl Fn(char) -> Option<String>) -> String {
    let mut result = String::with_capacity(text.len());
    for character in text.chars() {
        match replacement(character) {
            Some(replacement) => result += &replacement,
            None => result.push(character),
        }
    }
    result
}
