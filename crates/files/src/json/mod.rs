//! JSON: a document on each line, or with `multiLine` in each file. A document is an object, which
//! is a row, or an array of them. Under the option `exact`, the file tells which it is.

mod documents;
mod infer;
mod members;
mod numbers;
mod write;

use std::sync::Arc;

use arrow::array::ArrayRef;
use keyfold_functions::json::build::{self, Fit};
use keyfold_functions::json::tape::{Grammar, Tape};
use keyfold_functions::text::forms::Forms;
use keyfold_meter::Task;
use keyfold_types::{DataType, Field, Result, Schema, Semantics};
pub(crate) use write::writer;

use self::documents::{Documents, Framing, Row};
use self::members::{Member, Token};
use crate::failure::Attempt;
use crate::format::{self, BATCH_BYTES, BATCH_ROWS, Decoded, Extent, Reader, Selection};
use crate::options::Options;
use crate::storage::Entry;
use crate::text::batches;
use crate::text::cells::{Cells, Span};
use crate::text::input::{Ending, Input, Layout};
use crate::text::malformed::{Mode, Verdicts};
use crate::text::room::Room;

const FAULT: &str = "is not one JSON object that fits the schema";
/// A document that spans lines takes several times its size once it is parsed.
const LONGEST_DOCUMENT: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct JsonReader {
    layout: Layout,
    grammar: Grammar,
    forms: Arc<Forms>,
    mode: Mode,
    is_exact: bool,
    options: Options,
    semantics: Semantics,
}

impl JsonReader {
    pub(crate) fn new(options: &Options, semantics: &Semantics, room: &Room) -> Result<Self> {
        options.refuse(&["singleVariantColumn", "explodeEmbeddedArray"])?;
        Ok(Self {
            layout: Layout::new(options, options.flag("multiLine", false)?, room)?,
            grammar: Grammar::new(options)?,
            forms: Arc::new(options.forms(semantics)?),
            mode: Mode::new(options, semantics)?,
            is_exact: options.is_exact()?,
            options: options.clone(),
            semantics: semantics.clone(),
        })
    }

    fn stream_layout(&self) -> Layout {
        let mut layout = self.layout.clone();
        layout.ending = Ending::Object;
        layout.longest = LONGEST_DOCUMENT;
        layout
    }

    fn framing(&self, file: &Entry) -> Attempt<Framing> {
        if !self.is_exact {
            return Ok(match self.layout.is_whole {
                true => Framing::Whole,
                false => Framing::Lines,
            });
        }
        let mut input = Input::whole(file, &self.stream_layout())?;
        input.read_more()?;
        let mut lines = input.rest().trim_ascii_start().split(['\n', '\r']);
        let first = lines.next().unwrap_or_default().trim_ascii_end();
        let is_one_object = |line: &str| {
            let parsed = Tape::new(self.grammar).parse_start(line, 0);
            line.starts_with('{') && parsed.is_ok_and(|(_, length)| length == line.len())
        };
        // The block ends at some `}`, so only a line that another follows is known to be whole.
        let is_line = is_one_object(first) || !first.starts_with(['{', '[']);
        Ok(match is_line && lines.next().is_some() {
            true => Framing::Lines,
            false => Framing::Stream,
        })
    }

    /// Without `names`, every member is wanted.
    fn documents(
        &self,
        file: &Entry,
        extent: &Extent,
        names: Option<Vec<String>>,
    ) -> Attempt<Documents> {
        let framing = match extent {
            Extent::Lines(range) if *range != (0..file.size) => Framing::Lines,
            _ => self.framing(file)?,
        };
        let input = match framing {
            Framing::Lines => Input::open(file, extent, &self.layout)?,
            _ => Input::open(file, extent, &self.stream_layout())?,
        };
        Ok(Documents::new(input, framing, self.grammar, names))
    }

    fn is_sound(&self, row: &Row) -> bool {
        row.is_object && !(row.has_tail && self.is_exact)
    }

    /// The rows that do not suit the field are added to `misfits`.
    fn column(
        &self,
        field: &Field,
        members: &[Member],
        documents: &mut Documents,
        misfits: &mut Vec<usize>,
    ) -> Result<ArrayRef> {
        use Token::{Boolean, Integer, Null, Real, Text};
        let bits = |tokens: &[Token]| tokens.iter().fold(0, |bits, &token| bits | token.bit());
        let simple = bits(match field.data_type {
            DataType::String => &[Null, Text, Integer, Real, Boolean],
            DataType::Integer | DataType::Long => &[Null, Integer],
            DataType::Double => &[Null, Integer, Real],
            DataType::Boolean => &[Null, Boolean],
            DataType::Date | DataType::Timestamp | DataType::TimestampNtz => &[Null, Text],
            _ => &[],
        });
        let (block, tape) = (documents.input.block(), &mut documents.tape);
        let (mut found, mut spare) = (0, String::new());
        let mut spans = vec![Span::NULL; members.len()];
        for (member, place) in members.iter().zip(&mut spans) {
            let (token, span) = member.flat(tape, block, &mut spare);
            (found, *place) = (found | token.bit(), span);
        }
        if self.is_exact
            && field.data_type == DataType::String
            && found & bits(&[Integer, Real]) != 0
        {
            let message = format!(
                "`{}` is read as text, since no other type holds all its values.",
                field.name
            );
            Task::current().notice(
                &message,
                "try_cast gives the numbers, and makes the others null.",
                1,
            );
        }
        if found & !simple == 0 {
            let cells = Cells {
                block,
                spare: &spare,
                spans: &spans,
            };
            return cells.convert(&field.data_type, &self.forms, misfits);
        }
        let nodes: Vec<_> = members.iter().map(|m| m.node(block, tape)).collect();
        let values: Vec<_> = nodes.iter().map(|&node| Some(tape.value(node?))).collect();
        let (column, fits) = build::array(&self.forms, &field.data_type, &values)?;
        misfits.extend((0..fits.len()).filter(|&row| fits[row] != Fit::Whole));
        Ok(column)
    }
}

impl Reader for JsonReader {
    fn infer(&self, files: &[Entry], threads: usize) -> Result<Option<Schema>> {
        (!files.is_empty())
            .then(|| infer::schema(self, files, threads))
            .transpose()
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        let has_other_keys =
            |t: &DataType| matches!(t, DataType::Map { key, .. } if **key != DataType::String);
        format::check_types("JSON", schema, |data_type| {
            !data_type.contains(&has_other_keys)
        })?;
        build::fields(&self.forms, schema, &[], &mut [])?;
        self.options
            .corrupt_position(schema, &self.semantics)
            .map(drop)
    }

    fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        let pieces = self.layout.split(file)?;
        let framing = || self.framing(file).map_err(|f| f.reading(&file.path));
        Ok(match pieces.len() == 1 || framing()? == Framing::Lines {
            true => pieces,
            false => vec![Extent::Lines(0..file.size)],
        })
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded> {
        let fields = (selection.columns.iter()).map(|&column| selection.table[column].clone());
        let fields: Vec<_> = fields.filter(|f| f.name != self.mode.column).collect();
        let names = fields.iter().map(|field| field.name.clone()).collect();
        let (reader, mut documents) = (self.clone(), self.documents(file, extent, Some(names))?);
        let (mut members, mut records) = (vec![Vec::new(); fields.len()], Vec::new());
        // Rows may be far sparser than the schema, and each has a place in every column.
        let most = (BATCH_BYTES / size_of::<Member>() / fields.len().max(1)).clamp(1, BATCH_ROWS);
        Ok(batches(move || {
            members.iter_mut().for_each(Vec::clear);
            records.clear();
            let (mut malformed, mut damaged) = (Vec::new(), Vec::new());
            while records.len() < most
                && let Some(row) = documents.next(records.is_empty())?
            {
                for column in &mut members {
                    column.push(Member::ABSENT);
                }
                if reader.is_sound(&row) {
                    let mut is_damaged = row.has_tail;
                    for member in &documents.members.found {
                        let place = &mut members[member.slot as usize][records.len()];
                        // Of a key that is given twice, the later value wins.
                        is_damaged |= std::mem::replace(place, *member).slot == member.slot;
                    }
                    if is_damaged {
                        damaged.push(records.len());
                    }
                } else {
                    malformed.push(records.len());
                }
                records.push(row.record);
            }
            if records.is_empty() {
                return Ok(None);
            }
            let column = |(field, members): (_, &Vec<_>)| {
                reader.column(field, members, &mut documents, &mut malformed)
            };
            let columns = fields.iter().zip(&members).map(column);
            let columns = columns.collect::<Result<_>>()?;
            let verdicts = Verdicts {
                input: &documents.input,
                records: &records,
                malformed: &malformed,
                damaged: &damaged,
                fault: FAULT,
            };
            reader.mode.batch(&selection, columns, verdicts).map(Some)
        }))
    }
}
