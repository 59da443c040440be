//! Walks the documents of a piece, and gives their rows one at a time.

use std::collections::VecDeque;

use keyfold_functions::json::tape::{Grammar, Kind, Tape, Value};
use keyfold_types::Result;
use memchr::memchr3;

use super::members::Members;
use crate::failure::{Attempt, Failure};
use crate::text::cells::Span;
use crate::text::input::{Ending, Input};
use crate::text::malformed::bad_record;

/// A parser that fails this near the end of its text may only have lacked the rest.
const LONGEST_TOKEN: usize = 16;

/// A longer array is not held whole, and so cannot become one malformed row.
const LONGEST_ARRAY: usize = 8 << 20;

/// What a value takes beside its text: its node in the tape, and its place in a column.
const VALUE_BYTES: usize = 72;
/// The values of a shorter block take too little to be worth counting.
const COUNTED_BYTES: usize = 1 << 19;

/// Where one document ends and the next starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    Lines,
    /// The file is one document, which is malformed if any part is. A long array becomes a stream.
    Whole,
    /// Objects follow one another, perhaps inside an array, however they are laid out.
    Stream,
}

pub(super) struct Row {
    /// The text of its document.
    pub(super) record: Span,
    /// Then its members are [`Members::found`].
    pub(super) is_object: bool,
    /// Whether more follows the document on its line, which Spark passes over.
    pub(super) has_tail: bool,
}

pub(super) struct Documents {
    pub(super) input: Input,
    pub(super) members: Members,
    pub(super) tape: Tape,
    framing: Framing,
    /// The objects in the tape that are yet to be given, and their document.
    pending: VecDeque<(usize, Span)>,
    is_in_array: bool,
}

impl Documents {
    pub(super) fn new(
        input: Input,
        framing: Framing,
        grammar: Grammar,
        names: Option<Vec<String>>,
    ) -> Self {
        Self {
            input,
            members: Members::new(names, framing == Framing::Lines),
            tape: Tape::new(grammar),
            framing,
            pending: VecDeque::new(),
            is_in_array: false,
        }
    }

    /// The next row. Only the first of a batch may start a new block, so for any other `None` ends
    /// the batch. For the first it ends the piece.
    #[inline(always)]
    pub(super) fn next(&mut self, is_first: bool) -> Attempt<Option<Row>> {
        if is_first && self.pending.is_empty() {
            self.tape.clear();
        }
        if self.framing == Framing::Lines
            && self.pending.is_empty()
            && *self.input.ending() == Ending::Line
        {
            let (block, start) = (self.input.block(), self.input.position());
            if let Some(end) = self.members.scan(block, start, &mut self.tape)
                && matches!(block.as_bytes().get(end), Some(b'\n' | b'\r'))
            {
                return Ok(Some(object(self.input.consume(end - start))));
            }
        }
        match self.framing {
            Framing::Stream => self.next_in_stream(is_first),
            Framing::Lines | Framing::Whole => self.next_parsed(is_first),
        }
    }

    fn read_more(&mut self) -> Attempt<bool> {
        let has_grown = self.input.read_more()?;
        if self.framing != Framing::Whole {
            self.afford_values()?;
        }
        Ok(has_grown)
    }

    /// Claims the memory that parsing the rest of the block takes.
    fn afford_values(&mut self) -> Result<()> {
        let text = self.input.rest().as_bytes();
        if text.len() < COUNTED_BYTES {
            return Ok(());
        }
        // One of these comes before each value and each key, outside of strings.
        let (mut values, mut at) = (0, 0);
        while let Some(&byte) = text.get(at) {
            values += usize::from(matches!(byte, b',' | b':' | b'[' | b'{'));
            at += 1;
            if byte == b'"' {
                at = past_string(text, at);
            }
        }
        self.input.afford(values * VALUE_BYTES)
    }

    /// Reads the rest of the file. False if it is an array that is too long to be held.
    fn read_whole(&mut self) -> Attempt<bool> {
        let is_array = self.input.rest().trim_ascii_start().starts_with('[');
        while self.input.read_more()? {
            if is_array && self.input.rest().len() > LONGEST_ARRAY {
                return Ok(false);
            }
        }
        match self.afford_values() {
            Err(_) if is_array => Ok(false),
            other => Ok(other.map(|()| true)?),
        }
    }

    fn next_parsed(&mut self, is_first: bool) -> Attempt<Option<Row>> {
        let mut has_tail = false;
        loop {
            if let Some((node, record)) = self.pending.pop_front() {
                self.members.adopt(self.tape.value(node));
                return Ok(Some(Row {
                    has_tail,
                    ..object(record)
                }));
            }
            if self.input.rest().is_empty() && !(is_first && self.read_more()?) {
                return Ok(None);
            }
            let framing = self.framing;
            let length = match framing {
                Framing::Whole if self.read_whole()? => self.input.rest().len(),
                Framing::Whole => {
                    self.input.rewind()?;
                    self.framing = Framing::Stream;
                    return self.next_in_stream(is_first);
                }
                _ => self.input.line_length(),
            };
            let record = self.input.consume(length);
            let text = &self.input.block()[record.range()];
            if self.tape.is_blank(text) {
                continue;
            }
            let parsed = self.tape.parse_start(text, 0).ok();
            has_tail = parsed.is_some_and(|(_, length)| !self.tape.is_blank(&text[length..]));
            let is_object = |value: Value| value.kind() == Kind::Object;
            match parsed.map(|(node, _)| self.tape.value(node)) {
                Some(root) if is_object(root) => self.pending.push_back((root.index, record)),
                Some(root) if root.kind() == Kind::Array && root.children().all(is_object) => {
                    let rows = root.children().map(|child| (child.index, record));
                    self.pending.extend(rows);
                }
                _ => {
                    return Ok(Some(Row {
                        is_object: false,
                        ..object(record)
                    }));
                }
            }
        }
    }

    fn next_in_stream(&mut self, is_first: bool) -> Attempt<Option<Row>> {
        loop {
            match (self.input.rest().bytes().next(), self.is_in_array) {
                (Some(b' ' | b'\t' | b'\n' | b'\r' | b','), _) => self.input.advance(1),
                (Some(b'['), false) | (Some(b']'), true) => {
                    self.is_in_array = !self.is_in_array;
                    self.input.advance(1);
                }
                (Some(b'{') | None, _) => {
                    if let Some(row) = self.object_in_stream()? {
                        return Ok(Some(row));
                    }
                    if is_first && self.read_more()? {
                        continue;
                    }
                    if is_first && (self.is_in_array || !self.input.rest().is_empty()) {
                        return Err(self.broken(0, "is cut short"));
                    }
                    return Ok(None);
                }
                _ => return Err(self.broken(0, "is not a JSON object")),
            }
        }
    }

    /// `None` if the object goes on past the block.
    fn object_in_stream(&mut self) -> Attempt<Option<Row>> {
        let (block, start) = (self.input.block(), self.input.position());
        let end = match self.members.scan(block, start, &mut self.tape) {
            Some(end) => end,
            None => match self.tape.parse_start(&block[start..], 0) {
                Ok((node, length)) => {
                    self.members.adopt(self.tape.value(node));
                    start + length
                }
                Err(at) if start + at + LONGEST_TOKEN >= block.len() => return Ok(None),
                Err(at) => return Err(self.broken(at, "is not JSON")),
            },
        };
        self.input.advance(end - start);
        Ok(Some(object(Span::new(start, end))))
    }

    /// The error for what stands `offset` bytes ahead.
    fn broken(&mut self, offset: usize, fault: &str) -> Failure {
        self.input
            .advance(self.input.rest().floor_char_boundary(offset));
        let record = self.input.consume(self.input.line_length());
        let hint = "A JSON file must hold objects, or one array of them. If it has one on each \
                    line, --bad-rows drop of keyfold sql leaves out the other lines.";
        bad_record(&self.input, record, "", fault, hint)
    }
}

/// The position after the string in which `at` lies. A line's end closes one that is broken.
fn past_string(text: &[u8], mut at: usize) -> usize {
    while let Some(found) = text
        .get(at..)
        .and_then(|rest| memchr3(b'"', b'\\', b'\n', rest))
    {
        if text[at + found] != b'\\' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

fn object(record: Span) -> Row {
    Row {
        record,
        is_object: true,
        has_tail: false,
    }
}
