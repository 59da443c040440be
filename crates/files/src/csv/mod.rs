//! CSV, with Spark's options and its reading of untidy files.

mod dialect;
mod infer;
mod records;
mod write;

use std::sync::Arc;

use keyfold_types::{DataType, Result, Schema, Semantics};
pub(crate) use write::writer;

use self::dialect::Dialect;
use self::records::Records;
use crate::failure::Attempt;
use crate::format::{self, Decoded, Extent, Reader, Selection};
use crate::options::Options;
use crate::storage::Entry;
use crate::text::batches;
use crate::text::input::{Input, Layout};
use crate::text::malformed::Mode;
use keyfold_functions::text::forms::Forms;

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
    pub(crate) fn new(options: &Options, semantics: &Semantics) -> Result<Self> {
        options.refuse(&["singleVariantColumn"])?;
        options.refuse_unless(&[("unescapedQuoteHandling", "STOP_AT_DELIMITER")])?;
        let is_multi_line = options.flag("multiLine", false)?;
        Ok(Self {
            dialect: Dialect::for_reading(options)?,
            layout: Layout::new(options, is_multi_line)?,
            forms: Arc::new(options.forms(semantics)?),
            mode: Mode::new(options)?,
            prunes_columns: options.flag("columnPruning", !is_multi_line)?,
            options: options.clone(),
            semantics: semantics.clone(),
        })
    }

    fn records(&self, file: &Entry, extent: &Extent) -> Attempt<Records> {
        let input = Input::open(file, extent, self.layout)?;
        Ok(Records::new(
            input,
            self.dialect.clone(),
            self.layout.is_whole,
        ))
    }

    /// The records after the header.
    fn data(&self, file: &Entry, extent: &Extent, names: &[&str]) -> Attempt<Records> {
        let mut records = self.records(file, extent)?;
        if self.dialect.has_header
            && records.starts_file()
            && let Some(header) = records.next(usize::MAX)?
            && !self.options.flag("enforceSchema", true)?
        {
            infer::check_header(&header, names, self.semantics.case_sensitive)?;
        }
        Ok(records)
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
        self.mode.check(schema)
    }

    fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        Ok(self.layout.split(file))
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded> {
        let mode = self.mode.clone();
        let stored: Vec<_> = (0..selection.table.len())
            .filter(|&column| selection.table[column].name != mode.column)
            .collect();
        let position = |column: &usize| stored.iter().position(|stored| stored == column);
        let wanted: Vec<_> = selection.columns.iter().filter_map(position).collect();
        // As in Spark, a record's length matters only to a query that has it parsed in full.
        let width = (!self.prunes_columns || wanted.len() == stored.len()).then_some(stored.len());
        let needed = match width {
            Some(width) => width + 1,
            None => wanted.iter().max().map_or(0, |last| last + 1),
        };
        let field = |position: usize| &selection.table[stored[position]];
        let columns = wanted
            .iter()
            .map(|&position| self.forms.column(&field(position).data_type));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = (0..stored.len())
            .map(|position| &*field(position).name)
            .collect();
        let mut records = self.data(file, extent, &names)?;

        Ok(batches(move || {
            let mut verdicts = mode.verdicts(&selection);
            while !verdicts.is_full()
                && let Some(record) = records.next(needed)?
            {
                let mut is_sound = width.is_none_or(|width| record.len() == width);
                for (column, &position) in columns.iter_mut().zip(&wanted) {
                    is_sound &= column.push(record.value(position));
                }
                verdicts.push(record.text, is_sound)?;
            }
            verdicts.finish(columns.iter_mut().map(|column| column.take()).collect())
        }))
    }
}

fn check_types(schema: &Schema) -> Result<()> {
    let holds =
        |data_type: &DataType| !data_type.is_nested() && *data_type != DataType::CalendarInterval;
    format::check_types("CSV", schema, holds)
}
