//! CSV, with Spark's options and its reading of untidy files.

mod familiar;
mod infer;
pub(crate) mod misread;
mod regular;
mod rows;
mod write;

use std::sync::Arc;

pub(crate) use keyfold_functions::csv::{Dialect, Fields, Flaw};
use keyfold_functions::text::forms::Forms;
use keyfold_types::{DataType, Result, Schema, Semantics};
pub(crate) use write::writer;

pub(crate) use self::familiar::Familiar;
pub(crate) use self::infer::names;
pub(crate) use self::rows::Rows;
use crate::failure::Attempt;
use crate::format::{self, Decoded, Extent, Reader, Selection};
use crate::options::Options;
use crate::storage::Entry;
use crate::text::batches;
use crate::text::input::{Input, Layout};
use crate::text::malformed::{Mode, Verdicts};
use crate::text::room::Room;

pub(crate) struct CsvReader {
    dialect: Dialect,
    layout: Layout,
    forms: Arc<Forms>,
    mode: Mode,
    /// Whether a record is judged only by the columns that the query reads.
    prunes_columns: bool,
    options: Options,
    semantics: Semantics,
}

impl CsvReader {
    pub(crate) fn new(options: &Options, semantics: &Semantics, room: &Room) -> Result<Self> {
        options.refuse(&["singleVariantColumn"])?;
        options.refuse_unless(&[("unescapedQuoteHandling", "STOP_AT_DELIMITER")])?;
        let is_multi_line = options.flag("multiLine", false)?;
        Ok(Self {
            dialect: Dialect::for_reading(options)?,
            layout: Layout::new(options, is_multi_line, room)?,
            forms: Arc::new(options.forms(semantics)?),
            mode: Mode::new(options, semantics)?,
            prunes_columns: options.flag("columnPruning", !is_multi_line)?,
            options: options.clone(),
            semantics: semantics.clone(),
        })
    }

    fn rows(&self, file: &Entry, extent: &Extent) -> Attempt<Rows> {
        let input = Input::open(file, extent, &self.layout)?;
        Ok(Rows::new(input, self.dialect.clone()))
    }

    /// The rows after the header.
    fn data(&self, file: &Entry, extent: &Extent, names: &[&str]) -> Attempt<Rows> {
        let mut rows = self.rows(file, extent)?;
        if self.dialect.has_header
            && rows.input.starts_file()
            && let Some(header) = rows.next_record()?
            && !self.options.flag("enforceSchema", true)?
        {
            infer::check_header(&rows, header, names, self.semantics.case_sensitive)?;
        }
        rows.width = names.len();
        Ok(rows)
    }
}

impl Reader for CsvReader {
    fn infer(&self, files: &[Entry], threads: usize) -> Result<Option<Schema>> {
        infer::schema(self, files, threads)
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        check_types(schema)?;
        schema
            .iter()
            .try_for_each(|field| self.forms.column(&field.data_type).map(drop))?;
        self.options
            .corrupt_position(schema, &self.semantics)
            .map(drop)
    }

    fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        self.layout.split(file)
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded> {
        let mode = self.mode.clone();
        let stored: Vec<_> = (0..selection.table.len())
            .filter(|&column| selection.table[column].name != mode.column)
            .collect();
        let position = |column: &usize| stored.iter().position(|stored| stored == column);
        let wanted: Vec<_> = selection.columns.iter().filter_map(position).collect();
        // As in Spark, a record's length matters only to a query that has it parsed in full.
        let judges_width = !self.prunes_columns || wanted.len() == stored.len();
        let fields: Vec<_> = stored.iter().map(|&at| &selection.table[at]).collect();
        let types: Vec<_> = wanted
            .iter()
            .map(|&at| fields[at].data_type.clone())
            .collect();
        let names: Vec<_> = fields.iter().map(|field| &*field.name).collect();
        let (mut rows, forms) = (self.data(file, extent, &names)?, self.forms.clone());
        rows.wanted = wanted;

        Ok(batches(move || {
            if !rows.fill()? {
                return Ok(None);
            }
            let (mut malformed, damaged) = match judges_width {
                true => (rows.ragged.clone(), &[][..]),
                false => (Vec::new(), &rows.ragged[..]),
            };
            let convert =
                |(index, data_type)| rows.cells(index).convert(data_type, &forms, &mut malformed);
            let columns = types.iter().enumerate().map(convert);
            let columns = columns.collect::<Result<_>>()?;
            let verdicts = Verdicts {
                input: &rows.input,
                records: &rows.records,
                malformed: &malformed,
                damaged,
                fault: "does not fit the schema",
            };
            mode.batch(&selection, columns, verdicts).map(Some)
        }))
    }
}

pub(crate) fn check_types(schema: &Schema) -> Result<()> {
    let holds =
        |data_type: &DataType| !data_type.is_nested() && *data_type != DataType::CalendarInterval;
    format::check_types("CSV", schema, holds)
}
