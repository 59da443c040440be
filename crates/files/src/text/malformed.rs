//! What becomes of a record that does not fit the schema: the `mode` option.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, StringViewBuilder};
use arrow::compute::filter_record_batch;
use keyfold_operators::batch_of;
use keyfold_types::{DataType, Error, Result, Schema};

use crate::failure::Attempt;
use crate::format::{self, Selection};
use crate::options::Options;

#[derive(Clone)]
pub(crate) struct Mode {
    action: Action,
    /// The column, if the schema has it, that shows the text of a malformed record.
    pub(crate) column: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Keep,
    Drop,
    Fail,
}

impl Mode {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let action = match options.text("mode", "PERMISSIVE").to_uppercase().as_str() {
            "PERMISSIVE" => Action::Keep,
            "DROPMALFORMED" => Action::Drop,
            "FAILFAST" => Action::Fail,
            _ => return Err(options.invalid("mode", "PERMISSIVE, DROPMALFORMED or FAILFAST")),
        };
        let column = options.text("columnNameOfCorruptRecord", "_corrupt_record");
        Ok(Self { action, column })
    }

    pub(crate) fn check(&self, schema: &Schema) -> Result<()> {
        if schema
            .iter()
            .any(|f| f.name == self.column && f.data_type != DataType::String)
        {
            let message = format!("`{}` holds malformed records, which are text.", self.column);
            return Err(Error::analysis("INVALID_CORRUPT_RECORD_TYPE", message)
                .with_hint("Make it a string in the schema."));
        }
        Ok(())
    }

    /// Whether a record that is malformed still becomes a row.
    pub(crate) fn keeps(&self, record: &str) -> Result<bool> {
        if self.action != Action::Fail {
            return Ok(self.action == Action::Keep);
        }
        let start: String = record.chars().take(200).collect();
        let message = format!("[MALFORMED_RECORD_IN_PARSING] {start:?} does not fit the schema.");
        Err(Error::execution("FAILED_READ_FILE.NO_HINT", message)
            .with_hint("Correct the schema, or use mode=PERMISSIVE to read bad values as null."))
    }

    /// Starts a batch.
    pub(crate) fn verdicts<'a>(&'a self, selection: &'a Selection) -> Verdicts<'a> {
        let slot = selection.output.index_of(&self.column).ok();
        Verdicts {
            mode: self,
            selection,
            sound: BooleanBufferBuilder::new(format::BATCH_ROWS),
            shown: slot.map(|slot| (slot, StringViewBuilder::new())),
            bytes: 0,
        }
    }
}

/// Which records of a batch fit the schema.
pub(crate) struct Verdicts<'a> {
    mode: &'a Mode,
    selection: &'a Selection,
    sound: BooleanBufferBuilder,
    /// The place in the batch of the column of malformed records, and its values.
    shown: Option<(usize, StringViewBuilder)>,
    bytes: usize,
}

impl Verdicts<'_> {
    pub(crate) fn is_full(&self) -> bool {
        super::is_full(self.sound.len(), self.bytes)
    }

    pub(crate) fn push(&mut self, record: &str, is_sound: bool) -> Result<()> {
        if !is_sound {
            self.mode.keeps(record)?;
        }
        self.sound.append(is_sound);
        self.bytes += record.len();
        if let Some((_, shown)) = &mut self.shown {
            shown.append_option((!is_sound).then_some(record));
        }
        Ok(())
    }

    /// `columns` are the selected ones but for that of malformed records. `None` after no records.
    pub(crate) fn finish(mut self, mut columns: Vec<ArrayRef>) -> Attempt<Option<RecordBatch>> {
        if self.sound.is_empty() {
            return Ok(None);
        }
        if let Some((slot, mut shown)) = self.shown {
            columns.insert(slot, Arc::new(shown.finish()));
        }
        let batch = batch_of(&self.selection.output, columns, self.sound.len())?;
        Ok(Some(match self.mode.action {
            Action::Drop => {
                filter_record_batch(&batch, &BooleanArray::new(self.sound.finish(), None))?
            }
            Action::Keep | Action::Fail => batch,
        }))
    }
}
