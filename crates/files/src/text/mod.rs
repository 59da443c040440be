//! What the line-based formats share, and the plainest of them: `text`, a row for each line.

mod ahead;
pub(crate) mod cells;
pub(crate) mod digits;
mod encoding;
pub(crate) mod infer;
pub(crate) mod input;
pub(crate) mod malformed;
pub(crate) mod output;
pub(crate) mod room;

use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, AsArray, StringViewBuilder};
use keyfold_operators::batch_of;
use keyfold_types::{DataType, Error, Field, Result, Schema};

use self::input::{Input, Layout};
use self::output::LineWriter;
use self::room::Room;
use crate::failure::Attempt;
use crate::format::{self, BATCH_ROWS, Decoded, Extent, Reader, Selection};
use crate::options::Options;
use crate::storage::Entry;

pub(crate) struct TextReader {
    layout: Layout,
    /// Whether a whole file without text has a row, as in `wholeTextFiles`.
    keeps_empty: bool,
}

impl TextReader {
    pub(crate) fn new(options: &Options, room: &Room) -> Result<Self> {
        let layout = Layout::new(options, options.flag("wholetext", false)?, room)?;
        let keeps_empty = options.flag("keepEmptyFiles", false)?;
        Ok(Self {
            layout,
            keeps_empty,
        })
    }
}

impl Reader for TextReader {
    fn infer(&self, _: &[Entry], _: usize) -> Result<Option<Schema>> {
        Ok(Some(Schema::new([Field::new(
            "value",
            DataType::String,
            true,
        )])))
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        check_schema(schema)
    }

    fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        self.layout.split(file)
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded> {
        let mut input = Input::open(file, extent, &self.layout)?;
        let (is_whole, mut owes_row) = (self.layout.is_whole, self.keeps_empty);
        Ok(batches(move || {
            let mut lines = StringViewBuilder::new();
            if is_whole {
                input.read_all()?;
                let all = input.consume(input.rest().len()).range();
                let has_row = std::mem::take(&mut owes_row) || !all.is_empty();
                lines.extend(has_row.then(|| Some(&input.block()[all])));
            }
            while !is_full(lines.len(), lines.allocated_size())
                && let Some(line) = input.next_line()?
            {
                lines.append_value(line);
            }
            let rows = lines.len();
            let lines: ArrayRef = Arc::new(lines.finish());
            let columns = vec![lines; selection.columns.len()];
            (rows > 0)
                .then(|| Ok(batch_of(&selection.output, columns, rows)?))
                .transpose()
        }))
    }
}

fn is_full(rows: usize, bytes: usize) -> bool {
    rows >= BATCH_ROWS || bytes >= format::BATCH_BYTES
}

/// The batches that `next` gives before its first `None`.
pub(crate) fn batches(
    mut next: impl FnMut() -> Attempt<Option<arrow::array::RecordBatch>> + Send + 'static,
) -> Decoded {
    Box::new(std::iter::from_fn(move || next().transpose()))
}

pub(crate) fn writer(schema: &Schema, options: &Options) -> Result<LineWriter> {
    check_schema(schema)?;
    let line_end = options.text("lineSep", "\n");
    LineWriter::new(".txt", options, String::new(), move |batch, text| {
        for line in batch.column(0).as_string_view() {
            text.extend([line.unwrap_or_default(), &line_end]);
        }
        Ok(())
    })
}

fn check_schema(schema: &Schema) -> Result<()> {
    if schema.len() != 1 {
        let message = format!("A text file has one column, not {}.", schema.len());
        return Err(
            Error::analysis("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message)
                .with_hint("Join the columns with concat_ws, or use CSV."),
        );
    }
    format::check_types("Text", schema, |data_type| *data_type == DataType::String)
}
