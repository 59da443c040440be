//! Writes rows as lines of CSV.

use keyfold_functions::csv::Renderer;
use keyfold_types::{Result, Schema, Semantics};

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
    let renderer = Renderer::new(options, semantics)?;
    let (schema, line_end) = (schema.clone(), options.text("lineSep", "\n"));
    let mut header = String::new();
    if renderer.dialect.has_header {
        renderer.record(schema.names().map(Some), &mut header);
        header.push_str(&line_end);
    }
    let extension = format!(".{extension}");
    LineWriter::new(&extension, options, header, move |batch, text| {
        let columns = renderer.texts(&schema, batch.columns())?;
        for row in 0..batch.num_rows() {
            let start = text.len();
            renderer.row(&columns, row, text);
            // Spark writes no line for a lone null.
            if text.len() > start {
                text.push_str(&line_end);
            }
        }
        Ok(())
    })
}
