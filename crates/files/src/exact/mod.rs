//! CSV by keyfold's own rules, for `keyfold sql` and `FROM 'path'`: the option `exact`.
//!
//! Each file's layout is found from its start, and its types from all of its values. No value is
//! dropped, nulled or changed in silence: what is in doubt is an error or a notice that names the
//! flag which settles it. Files are matched by the names of their columns.

pub(crate) mod detect;
mod head;
mod header;
mod names;
mod notices;
mod survey;
mod values;
pub(crate) mod width;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::new_null_array;
use keyfold_types::{DataType, Field, Result, Schema, Semantics, name_key};

use self::survey::{Survey, Tally};
use self::values::{Kinds, Values, unmarked};
use self::width::Width;
use crate::csv::{self, Fields, Flaw, Rows};
use crate::failure::Attempt;
use crate::format::{Decoded, Extent, Reader, Selection, extensions};
use crate::formulas::{self, Author};
use crate::memo::Memo;
use crate::options::Options;
use crate::parallel;
use crate::storage::Entry;
use crate::text::batches;
use crate::text::infer::each_piece;
use crate::text::malformed::{Mode, Verdicts, bad_record};
use crate::text::room::Room;

/// Smaller files are surveyed side by side, each by one thread.
const SHARED_BYTES: u64 = 16 << 20;

pub(crate) struct ExactCsv {
    options: Options,
    values: Arc<Values>,
    mode: Mode,
    infers_types: bool,
    case_sensitive: bool,
    room: Room,
}

impl ExactCsv {
    pub(crate) fn new(options: &Options, semantics: &Semantics, room: &Room) -> Result<Self> {
        Ok(Self {
            options: options.clone(),
            values: Arc::new(Values::new(options, semantics)?),
            // A column of that name is data like any other.
            mode: Mode::new(options, semantics)?.without_column(),
            infers_types: options.flag("inferSchema", true)?,
            case_sensitive: semantics.case_sensitive,
            room: room.clone(),
        })
    }

    fn survey(&self, file: &Entry, threads: usize) -> Result<Arc<Survey>> {
        self.recall(file, || Survey::of(self, file, threads))
    }

    fn recall(&self, file: &Entry, learn: impl FnOnce() -> Result<Survey>) -> Result<Arc<Survey>> {
        /// Roughly what a column or a piece weighs in `SURVEYS`.
        const ENTRY_BYTES: usize = 128;
        static SURVEYS: LazyLock<Memo<(Entry, Options), Arc<Survey>>> =
            LazyLock::new(|| Memo::new(16 << 20));
        SURVEYS.recall(&(file.clone(), self.options.clone()), || {
            let survey = learn()?;
            let weight = (8 + survey.columns.len() + survey.pieces.len()) * ENTRY_BYTES;
            Ok((Arc::new(survey), weight))
        })
    }

    /// What a name is matched by.
    fn key(&self, name: &str) -> String {
        name_key(name, self.case_sensitive)
    }

    /// The position and name of each column. One with neither a name nor a value is padding.
    fn columns(&self, survey: &Survey) -> impl Iterator<Item = (usize, String)> {
        let given = survey.head.names.iter();
        let given: Vec<_> = given
            .map(|name| Some(name.as_str()).filter(|n| !n.is_empty()))
            .collect();
        let names = csv::names(&given, self.case_sensitive)
            .into_iter()
            .enumerate();
        let is_padding = move |at: usize| {
            survey.head.dialect.has_header && given[at].is_none() && survey.columns[at].kinds == 0
        };
        names.filter(move |(position, _)| !is_padding(*position))
    }

    /// Reads the files once more, for the digits of the numbers in the columns with these keys.
    fn widths(&self, files: &[Entry], keys: &[String], threads: usize) -> Result<Vec<Width>> {
        let measure = |file: &Entry, extent: &Extent| {
            let (survey, mut widths) = (self.survey(file, 1)?, vec![Width::default(); keys.len()]);
            let place = |name: &str| keys.iter().position(|key| *key == self.key(name));
            let wanted = self
                .columns(&survey)
                .filter_map(|(at, name)| Some((at, place(&name)?)));
            let (mut rows, places): (_, Vec<_>);
            rows = survey.head.rows(file, extent)?;
            (rows.wanted, places) = wanted.unzip();
            while rows.fill()? {
                for (index, (&position, &place)) in rows.wanted.iter().zip(&places).enumerate() {
                    let has_commas = has_commas(&survey, &survey.columns[position]);
                    let (cells, point) = (rows.cells(index), self.values.point(has_commas));
                    let numbers = cells
                        .spans
                        .iter()
                        .filter_map(|&s| unmarked(cells.text(s)?, point));
                    widths[place] = numbers
                        .map(|n| Width::of(&n))
                        .fold(widths[place], Width::or);
                }
            }
            Ok(widths)
        };
        let pieces = each_piece(files, |file| self.split(file), threads, measure)?;
        let of_all = |place: usize| {
            pieces
                .iter()
                .fold(Width::default(), |all, p| all.or(p[place]))
        };
        Ok((0..keys.len()).map(of_all).collect())
    }
}

/// Whether a column has decimal commas, as spreadsheets write them where semicolons separate.
fn has_commas(survey: &Survey, tally: &Tally) -> bool {
    let others = values::INTEGER | values::COMMA_THREE | values::BEYOND_DOUBLE;
    survey.head.dialect.separator == ";" && tally.kinds & !others == values::COMMA
}

impl Reader for ExactCsv {
    fn infer(&self, files: &[Entry], threads: usize) -> Result<Option<Schema>> {
        let is_shared =
            |file: &&Entry| file.size > SHARED_BYTES && extensions(&file.path).1.is_none();
        for file in files.iter().filter(is_shared) {
            self.survey(file, threads)?;
        }
        let (mut columns, mut places) = (Vec::<(String, Kinds)>::new(), HashMap::new());
        for survey in parallel::map(files, threads, |file| self.survey(file, 1))? {
            for (position, name) in self.columns(&survey) {
                let place = *places.entry(self.key(&name)).or_insert_with(|| {
                    columns.push((name, 0));
                    columns.len() - 1
                });
                let tally = &survey.columns[position];
                columns[place].1 |= match has_commas(&survey, tally) {
                    true => values::REAL | tally.kinds & values::BEYOND_DOUBLE,
                    false => tally.kinds,
                };
            }
        }
        let is_long = |kinds: Kinds| self.infers_types && values::needs_decimal(kinds);
        let long = columns.iter().filter(|(_, kinds)| is_long(*kinds));
        let long: Vec<_> = long.map(|(name, _)| self.key(name)).collect();
        let mut widths = match long.is_empty() {
            true => Vec::new().into_iter(),
            false => self.widths(files, &long, threads)?.into_iter(),
        };
        let field = |(name, kinds)| {
            let data_type = match self.infers_types {
                false => DataType::String,
                true if is_long(kinds) => widths.next().unwrap_or_default().data_type(),
                true => self.values.data_type(kinds),
            };
            Field::new(name, data_type, true)
        };
        Ok((!columns.is_empty()).then(|| columns.into_iter().map(field).collect()))
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        csv::check_types(schema)
    }

    fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        Ok(self.survey(file, 1)?.pieces.clone())
    }

    fn findings(&self, file: &Entry) -> Result<Vec<u8>> {
        self.survey(file, 1)?.encode()
    }

    fn adopt(&self, file: &Entry, findings: &[u8]) -> Result<()> {
        self.recall(file, || Survey::decode(self, file, findings))
            .map(drop)
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded> {
        let survey = self.survey(file, 1)?;
        let columns = self.columns(&survey);
        let positions: HashMap<_, _> = columns.map(|(at, name)| (self.key(&name), at)).collect();
        let fields = selection.columns.iter().map(|&at| &selection.table[at]);
        let fields: Vec<_> = fields
            .map(|field| {
                (
                    field.clone(),
                    positions.get(&self.key(&field.name)).copied(),
                )
            })
            .collect();
        let mut rows = survey.head.rows(file, extent)?;
        rows.wanted = fields.iter().filter_map(|(_, at)| *at).collect();
        if rows.input.starts_file() {
            notices::of_file(&survey, &selection.source);
            for (field, position) in &fields {
                match position {
                    None => notices::of_missing(field, &selection.source),
                    Some(_) if !self.infers_types => {}
                    Some(at) => notices::of_column(&survey, file, field, &survey.columns[*at])?,
                }
            }
        }
        let (values, mode) = (self.values.clone(), self.mode.clone());
        let mut splitter = Fields::new(survey.head.dialect.clone());
        Ok(batches(move || {
            if !rows.fill()? {
                return Ok(None);
            }
            let (mut malformed, mut columns, mut index) = (rows.ragged.clone(), Vec::new(), 0);
            let mut known = HashMap::new();
            let mut is_own = |row: usize| {
                let record = rows.records[row];
                let author = *known.entry(row).or_insert_with(|| {
                    splitter.split(rows.text(record));
                    Author::of(&splitter, rows.text(record))
                });
                match author {
                    Author::InDoubt if survey.head.author != Author::Keyfold => {
                        let fault = "has a ' before a formula, which may be part of the text";
                        let hint = "--keep-formulas leaves it there. If keyfold sql wrote the \
                                    file, --escape-formulas takes it away.";
                        Err(bad_record(&rows.input, record, "", fault, hint))
                    }
                    author => Ok(author != Author::Another),
                }
            };
            for (Field { data_type, .. }, position) in &fields {
                let Some(position) = *position else {
                    columns.push(new_null_array(&data_type.to_arrow(), rows.records.len()));
                    continue;
                };
                let has_commas = has_commas(&survey, &survey.columns[position]);
                let cells = rows.cells(index);
                let column = values.convert(cells, data_type, has_commas, &mut malformed)?;
                columns.push(match survey.head.author {
                    Author::Another => column,
                    _ => formulas::restore(column, &selection.source, &mut is_own)?,
                });
                index += 1;
            }
            let verdicts = Verdicts {
                input: &rows.input,
                records: &rows.records,
                malformed: &malformed,
                damaged: &[],
                fault: "does not fit the schema",
            };
            mode.batch(&selection, columns, verdicts).map(Some)
        }))
    }
}

/// Where quotes are in doubt, so is where the next row starts. No mode passes over that.
fn check_quotes(rows: &Rows) -> Attempt<()> {
    let Some((record, flaw)) = rows.flawed else {
        return Ok(());
    };
    let fault = match flaw {
        Flaw::Unclosed => "opens a quote that is never closed",
        Flaw::Stray => "has a quote in the middle of a quoted field",
    };
    let hint = "Check that the file is complete. If quotes are ordinary text in it, add --quote \
                ''. If a backslash escapes them, add --escape '\\'.";
    Err(bad_record(&rows.input, record, "", fault, hint))
}

fn wrong_width(rows: &Rows, row: usize) -> String {
    let mut fields = Fields::new(rows.fields.dialect.clone());
    fields.split(rows.text(rows.records[row]));
    let (found, width, separator) = (fields.count(), rows.width, &fields.dialect.separator);
    format!("should have {width} fields separated by {separator:?}, and has {found}")
}
