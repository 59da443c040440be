//! JSON: a document on each line, or with `multiLine` in each file. A document is an object, which
//! is a row, or an array of them.

mod write;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use keyfold_types::{DataType, Result, Schema, Semantics};
pub(crate) use write::writer;

use crate::failure::Attempt;
use crate::format::{self, Decoded, Extent, Reader, Selection};
use crate::options::Options;
use crate::storage::Entry;
use crate::text::input::{Input, Layout};
use crate::text::malformed::Mode;
use crate::text::{self, batches, is_full};
use keyfold_functions::json::Shape;
use keyfold_functions::json::build::{self, Fit};
use keyfold_functions::json::tape::{self, Kind, Tape};
use keyfold_functions::text::forms::Forms;

pub(crate) struct JsonReader {
    layout: Layout,
    forms: Arc<Forms>,
    mode: Mode,
    options: Options,
}

impl JsonReader {
    pub(crate) fn new(options: &Options, semantics: &Semantics) -> Result<Self> {
        options.refuse(&["singleVariantColumn", "explodeEmbeddedArray"])?;
        options.refuse_unless(&[
            ("prefersDecimal", "false"),
            ("inferTimestamp", "false"),
            ("allowComments", "false"),
            ("allowUnquotedFieldNames", "false"),
            ("allowSingleQuotes", "true"),
            ("allowNumericLeadingZeros", "false"),
            ("allowNonNumericNumbers", "true"),
            ("allowBackslashEscapingAnyCharacter", "false"),
            ("allowUnquotedControlChars", "false"),
        ])?;
        Ok(Self {
            layout: Layout::new(options, options.flag("multiLine", false)?)?,
            forms: Arc::new(options.forms(semantics)?),
            mode: Mode::new(options)?,
            options: options.clone(),
        })
    }

    fn shape_of(&self, file: &Entry, extent: &Extent) -> Attempt<Shape> {
        let as_strings = self.options.flag("primitivesAsString", false)?;
        let mut documents = Documents::new(Input::open(file, extent, self.layout)?, self.layout);
        let mut shape = Shape::Unknown;
        while documents.refill()? {
            for row in documents.rows.drain(..) {
                match row.object {
                    Some(object) => shape.add(documents.tape.value(object), as_strings),
                    None if self.mode.keeps(&documents.tape.text[row.document])? => {
                        let column = (self.mode.column.clone(), Shape::Scalar(DataType::String));
                        shape.merge(Shape::Object(BTreeMap::from([column])));
                    }
                    None => {}
                }
            }
        }
        Ok(shape)
    }
}

impl Reader for JsonReader {
    fn infer(&self, files: &[Entry], threads: usize) -> Result<Option<Schema>> {
        let mut shape = Shape::Unknown;
        let shapes =
            text::infer::each_piece(files, self.layout, threads, |f, e| self.shape_of(f, e))?;
        shapes.into_iter().for_each(|found| shape.merge(found));
        let drops_nulls = self.options.flag("dropFieldIfAllNull", false)?;
        Ok((!files.is_empty()).then(|| shape.schema(drops_nulls)))
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        let has_other_keys =
            |t: &DataType| matches!(t, DataType::Map { key, .. } if **key != DataType::String);
        format::check_types("JSON", schema, |data_type| {
            !data_type.contains(&has_other_keys)
        })?;
        build::fields(&self.forms, schema, &[], &mut [])?;
        self.mode.check(schema)
    }

    fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        Ok(self.layout.split(file))
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded> {
        let (forms, mode) = (self.forms.clone(), self.mode.clone());
        let fields = selection
            .columns
            .iter()
            .map(|&column| selection.table[column].clone());
        let fields: Vec<_> = fields.filter(|field| field.name != mode.column).collect();
        let mut documents = Documents::new(Input::open(file, extent, self.layout)?, self.layout);
        Ok(batches(move || {
            documents.refill()?;
            let count = documents.rows.len().min(format::BATCH_ROWS);
            let rows: Vec<_> = documents.rows.drain(..count).collect();
            let objects: Vec<_> = rows
                .iter()
                .map(|row| Some(documents.tape.value(row.object?)))
                .collect();
            let mut fits = vec![Fit::Whole; count];
            let columns = build::fields(&forms, &fields, &objects, &mut fits)?;
            let mut verdicts = mode.verdicts(&selection);
            for (row, fit) in rows.into_iter().zip(fits) {
                verdicts.push(
                    &documents.tape.text[row.document],
                    row.object.is_some() && fit == Fit::Whole,
                )?;
            }
            verdicts.finish(columns)
        }))
    }
}

/// The parsed rows of a piece, about a batch at a time.
struct Documents {
    input: Input,
    is_one_document: bool,
    tape: Tape,
    rows: VecDeque<Row>,
}

struct Row {
    /// Its place in the tape, unless the document is malformed.
    object: Option<usize>,
    /// Where its document is in the tape's text.
    document: Range<usize>,
}

impl Documents {
    fn new(input: Input, layout: Layout) -> Self {
        Self {
            input,
            is_one_document: layout.is_whole,
            tape: Tape::default(),
            rows: VecDeque::new(),
        }
    }

    /// Parses more rows if none are left. False at the end of the piece.
    fn refill(&mut self) -> Attempt<bool> {
        if !self.rows.is_empty() {
            return Ok(true);
        }
        self.tape.clear();
        while self.rows.is_empty() || !is_full(self.rows.len(), self.tape.text.len()) {
            let text = if self.is_one_document {
                self.input.take_all()?
            } else {
                self.input.next_line()?
            };
            let Some(text) = text else {
                break;
            };
            if text.trim_ascii().is_empty() {
                continue;
            }
            let document = self.tape.text.len()..self.tape.text.len() + text.len();
            let row = |object| Row {
                object,
                document: document.clone(),
            };
            let is_object = |value: tape::Value| value.kind() == Kind::Object;
            match self.tape.parse(text) {
                Some(root) if is_object(root) => self.rows.push_back(row(Some(root.index))),
                Some(root) if root.kind() == Kind::Array && root.children().all(is_object) => {
                    self.rows
                        .extend(root.children().map(|object| row(Some(object.index))));
                }
                _ => self.rows.push_back(row(None)),
            }
        }
        Ok(!self.rows.is_empty())
    }
}
