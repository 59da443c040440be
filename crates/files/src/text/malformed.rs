//! What becomes of a record that does not fit the schema: the `mode` option. None is nulled or
//! dropped without being counted in a notice.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringViewArray};
use arrow::compute::filter_record_batch;
use keyfold_meter::Task;
use keyfold_operators::batch_of;
use keyfold_types::{Error, Result, Semantics};

use super::cells::Span;
use super::input::Input;
use crate::failure::{Attempt, Failure};
use crate::format::Selection;
use crate::options::Options;

#[derive(Clone)]
pub(crate) struct Mode {
    action: Action,
    /// The column, if the schema has it, that shows the text of a malformed record.
    pub(crate) column: String,
    is_exact: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Keep,
    Drop,
    Fail,
}

/// The records of a batch, and what is wrong with them. Rows may be listed more than once.
pub(crate) struct Verdicts<'a> {
    pub(crate) input: &'a Input,
    /// The text of each row.
    pub(crate) records: &'a [Span],
    pub(crate) malformed: &'a [usize],
    /// Rows that lose something, though Spark does not hold them malformed.
    pub(crate) damaged: &'a [usize],
    /// How a malformed record falls short, as in "is not a JSON object".
    pub(crate) fault: &'a str,
}

impl Mode {
    pub(crate) fn new(options: &Options, semantics: &Semantics) -> Result<Self> {
        let is_exact = options.is_exact()?;
        let usual = if is_exact { "FAILFAST" } else { "PERMISSIVE" };
        let action = match options.text("mode", usual).to_uppercase().as_str() {
            "PERMISSIVE" => Action::Keep,
            "DROPMALFORMED" => Action::Drop,
            "FAILFAST" => Action::Fail,
            _ => return Err(options.invalid("mode", "PERMISSIVE, DROPMALFORMED or FAILFAST")),
        };
        Ok(Self {
            action,
            column: options.corrupt_column(semantics).to_owned(),
            is_exact,
        })
    }

    /// No column of a CSV file has an empty name.
    pub(crate) fn without_column(mut self) -> Self {
        self.column.clear();
        self
    }

    /// Whether a record that is malformed still becomes a row.
    pub(crate) fn keeps(&self, input: &Input, record: Span, fault: &str) -> Attempt<bool> {
        if self.action != Action::Fail {
            return Ok(self.action == Action::Keep);
        }
        let (condition, hint) = match self.is_exact {
            true => (
                "",
                "Correct the line, or say what to do with --bad-rows keep or --bad-rows drop. For \
                 CSV, --delimiter, --quote, --skip and --footer settle the layout.",
            ),
            false => (
                "[MALFORMED_RECORD_IN_PARSING] ",
                "Correct the schema, or use mode=PERMISSIVE to read bad values as null.",
            ),
        };
        Err(bad_record(input, record, condition, fault, hint))
    }

    /// `columns` are the selected ones but for that of malformed records.
    pub(crate) fn batch(
        &self,
        selection: &Selection,
        mut columns: Vec<ArrayRef>,
        verdicts: Verdicts,
    ) -> Attempt<RecordBatch> {
        const KEPT: &str = "kept, with nulls or without extra values";
        let Verdicts { input, records, .. } = verdicts;
        let slot = selection.output.index_of(&self.column).ok();
        if slot.is_none() && verdicts.malformed.is_empty() && verdicts.damaged.is_empty() {
            return Ok(batch_of(&selection.output, columns, records.len())?);
        }
        if let Some(&first) = verdicts.malformed.iter().min() {
            self.keeps(input, records[first], verdicts.fault)?;
        }
        let mut sound = vec![true; records.len()];
        verdicts
            .malformed
            .iter()
            .for_each(|&row| sound[row] = false);
        let malformed = sound.iter().filter(|&&is_sound| !is_sound).count();
        let damaged = verdicts.damaged.iter().filter(|&&row| sound[row]).count();
        if let Some(slot) = slot {
            let shown = |(record, &is_sound): (&Span, &bool)| {
                (!is_sound).then(|| &input.block()[record.range()])
            };
            let shown: StringViewArray = records.iter().zip(&sound).map(shown).collect();
            columns.insert(slot, Arc::new(shown));
        }
        let batch = batch_of(&selection.output, columns, records.len())?;
        if self.action != Action::Drop {
            self.report(selection, KEPT, malformed + damaged);
            return Ok(batch);
        }
        self.report(selection, KEPT, damaged);
        self.report(selection, "dropped", malformed);
        Ok(filter_record_batch(&batch, &BooleanArray::from(sound))?)
    }

    fn report(&self, selection: &Selection, fate: &str, rows: usize) {
        if rows == 0 {
            return;
        }
        let hint = match self.is_exact {
            true => {
                "A row of the wrong length or a broken line is named if --bad-rows is left out. Of \
                 a JSON key that is given twice, the later value is read."
            }
            false => {
                "To see them, add a string column _corrupt_record to the schema. With \
                 mode=FAILFAST the first is an error. Rows that span lines need multiLine=True."
            }
        };
        let message = format!(
            "Malformed rows of {} were {fate}: {{count}}.",
            selection.source
        );
        Task::current().notice(&message, hint, rows as u64);
    }
}

/// The error that names a record's line, its fault and the start of its text.
pub(crate) fn bad_record(
    input: &Input,
    record: Span,
    condition: &str,
    fault: &str,
    hint: &str,
) -> Failure {
    let line = match input.line_at(record.range().start) {
        Ok(line) => line,
        Err(failure) => return failure,
    };
    let start: String = input.block()[record.range()].chars().take(200).collect();
    let cause = format!("{condition}line {line} {fault}: {start:?}");
    Error::execution("FAILED_READ_FILE.NO_HINT", cause)
        .with_hint(hint)
        .into()
}
