//! Writes rows as JSON lines.

use keyfold_functions::json::Renderer;
use keyfold_types::{Result, Schema, Semantics};

use crate::options::Options;
use crate::text::output::LineWriter;

pub(crate) fn writer(
    schema: &Schema,
    options: &Options,
    semantics: &Semantics,
) -> Result<LineWriter> {
    options.refuse_unless(&[
        ("pretty", "false"),
        ("sortKeys", "false"),
        ("writeNonAsciiCharacterAsCodePoint", "false"),
    ])?;
    let renderer = Renderer {
        forms: options.forms(semantics)?,
        skips_nulls: options.flag("ignoreNullFields", semantics.json_skips_nulls)?,
    };
    let (schema, line_end) = (schema.clone(), options.text("lineSep", "\n"));
    LineWriter::new(".json", options, String::new(), move |batch, text| {
        let members = renderer.members(&schema, batch.columns())?;
        for row in 0..batch.num_rows() {
            renderer.object(&members, row, text);
            text.push_str(&line_end);
        }
        Ok(())
    })
}
