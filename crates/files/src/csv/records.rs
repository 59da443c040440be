//! Splits text into records and fields.
//!
//! Spark's parser accepts anything, and jobs see how: a quote that neither ends its field nor is
//! escaped turns the field back into plain text, opening quote and all, up to the next separator.
//! The `csv` crate reads such fields otherwise and knows only one-byte separators.

use std::ops::Range;

use memchr::memchr3;

use super::dialect::{Dialect, is_blank};
use crate::failure::Attempt;
use crate::text::input::Input;

pub(super) struct Records {
    input: Input,
    fields: Fields,
    is_multi_line: bool,
}

pub(super) struct Record<'a> {
    /// As it stands in the file.
    pub(super) text: &'a str,
    fields: &'a Fields,
}

/// The fields of the latest record.
struct Fields {
    dialect: Dialect,
    spans: Vec<Span>,
    /// The values that do not stand in the record as they are.
    unescaped: String,
}

enum Span {
    Plain(Range<usize>),
    Quoted(Range<usize>),
    Unescaped(Range<usize>),
}

impl Records {
    pub(super) fn new(input: Input, dialect: Dialect, is_multi_line: bool) -> Self {
        let fields = Fields {
            dialect,
            spans: Vec::new(),
            unescaped: String::new(),
        };
        Self {
            input,
            fields,
            is_multi_line,
        }
    }

    pub(super) fn starts_file(&self) -> bool {
        self.input.is_first
    }

    /// The next record that is neither blank nor a comment. It may stop at `needed` fields.
    pub(super) fn next(&mut self, needed: usize) -> Attempt<Option<Record<'_>>> {
        let mut length = loop {
            let Some(length) = self.input.peek_line()? else {
                return Ok(None);
            };
            let line = &self.input.rest()[..length];
            let is_empty = if self.is_multi_line {
                line.is_empty()
            } else {
                line.chars().all(is_blank)
            };
            if !is_empty && line.bytes().next() != self.fields.dialect.comment {
                break length;
            }
            self.input.consume(length);
        };
        if self.is_multi_line {
            // Only an open quote takes a record to the very end of whole lines.
            loop {
                length = self.fields.split(self.input.rest(), usize::MAX);
                if length < self.input.rest().len() || !self.input.read_more()? {
                    break;
                }
            }
        } else {
            self.fields.split(&self.input.rest()[..length], needed);
        }
        Ok(Some(Record {
            text: self.input.consume(length),
            fields: &self.fields,
        }))
    }
}

impl Record<'_> {
    pub(super) fn len(&self) -> usize {
        self.fields.spans.len()
    }

    /// `None` for a field that is missing, empty or the dialect's null.
    #[inline]
    pub(super) fn value(&self, position: usize) -> Option<&str> {
        let Fields {
            dialect,
            spans,
            unescaped,
        } = self.fields;
        let value = match spans.get(position)? {
            Span::Plain(range) if range.is_empty() => return None,
            Span::Quoted(range) if range.is_empty() => &dialect.empty,
            Span::Plain(range) | Span::Quoted(range) => &self.text[range.clone()],
            Span::Unescaped(range) => &unescaped[range.clone()],
        };
        (value != dialect.null).then_some(value)
    }
}

impl Fields {
    /// Reads up to `needed` fields from the start of `text`, and says where they end.
    fn split(&mut self, text: &str, needed: usize) -> usize {
        self.spans.clear();
        self.unescaped.clear();
        let (bytes, mut position) = (text.as_bytes(), 0);
        while self.spans.len() < needed {
            if self.dialect.trims_start {
                position = self.skip_blanks(bytes, position);
            }
            let (span, end) = match self.dialect.quote {
                Some(quote) if bytes.get(position) == Some(&quote) => {
                    self.quoted(text, position + 1, quote)
                }
                _ => {
                    let (value, end) = self.plain(text, position);
                    (Span::Plain(value), end)
                }
            };
            self.spans.push(span);
            if matches!(bytes.get(end), None | Some(b'\n' | b'\r')) {
                return end;
            }
            position = end + self.dialect.separator.len();
        }
        position
    }

    #[inline]
    fn ends_field(&self, bytes: &[u8], position: usize) -> bool {
        let separator = self.dialect.separator.as_bytes();
        match bytes.get(position) {
            None | Some(b'\n' | b'\r') => true,
            Some(&byte) => {
                byte == separator[0]
                    && (separator.len() == 1 || bytes[position..].starts_with(separator))
            }
        }
    }

    fn skip_blanks(&self, bytes: &[u8], mut position: usize) -> usize {
        while !self.ends_field(bytes, position) && is_blank(bytes[position].into()) {
            position += 1;
        }
        position
    }

    /// The text from `start` to the end of the field, and that end.
    #[inline(always)]
    fn plain(&self, text: &str, start: usize) -> (Range<usize>, usize) {
        let (bytes, separator) = (text.as_bytes(), self.dialect.separator.as_bytes()[0]);
        let mut end = skip_ordinary(bytes, start, separator);
        while !self.ends_field(bytes, end) {
            end = skip_ordinary(bytes, end + 1, separator);
        }
        match self.dialect.trims_end {
            true => (
                start..start + text[start..end].trim_end_matches(is_blank).len(),
                end,
            ),
            false => (start..end, end),
        }
    }

    /// The value that starts at `start`, after its opening quote, and the end of its field.
    fn quoted(&mut self, text: &str, start: usize, quote: u8) -> (Span, usize) {
        let (bytes, first) = (text.as_bytes(), self.unescaped.len());
        let Dialect {
            escape,
            escape_escape,
            ..
        } = self.dialect;
        // `text[start..copied]` has been unescaped.
        let (mut copied, mut position) = (start, start);
        let (close, end) = loop {
            let rest = &bytes[position..];
            let mut special = memchr3(quote, escape.unwrap_or(quote), b'\r', rest);
            if let Some(other) = escape_escape.filter(|_| escape_escape != escape) {
                special = memchr::memchr(other, &rest[..special.unwrap_or(rest.len())]).or(special);
            }
            let Some(at) = special.map(|offset| position + offset) else {
                break (text.len(), text.len());
            };
            let (this, next) = (Some(bytes[at]), bytes.get(at + 1).copied());
            let is_dropped = (this == escape && next == Some(quote))
                || (this == escape_escape && next.is_some() && next == escape)
                || (this, next) == (Some(b'\r'), Some(b'\n'));
            if is_dropped {
                self.unescaped.push_str(&text[copied..at]);
                (copied, position) = (at + 1, at + 2);
            } else if this != Some(quote) || next == Some(quote) {
                position = at + 1;
            } else {
                let after = self.skip_blanks(bytes, at + 1);
                if self.ends_field(bytes, after) {
                    break (at, after);
                }
                let (tail, end) = self.plain(
                    text,
                    after + text[after..].chars().next().map_or(0, char::len_utf8),
                );
                self.unescaped.insert(first, quote.into());
                self.unescaped.push_str(&text[copied..tail.end]);
                return (Span::Unescaped(first..self.unescaped.len()), end);
            }
        };
        if copied == start {
            return (Span::Quoted(start..close), end);
        }
        self.unescaped.push_str(&text[copied..close]);
        (Span::Unescaped(first..self.unescaped.len()), end)
    }
}

/// Moves towards the first `separator` or line ending, eight bytes at a time, and never past it.
/// Most fields are too short to repay a call to `memchr`.
#[inline]
fn skip_ordinary(bytes: &[u8], mut position: usize, separator: u8) -> usize {
    const EACH: u64 = u64::MAX / 0xff;
    // The lowest bit set, if any, is the top one of the first byte that is less than `limit`.
    let below =
        |word: u64, limit: u8| word.wrapping_sub(EACH * u64::from(limit)) & !word & (EACH << 7);
    while let Some(word) = bytes.get(position..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let found = below(word ^ (EACH * u64::from(separator)), 1) | below(word, b'\r' + 1);
        if found != 0 {
            return position + found.trailing_zeros() as usize / 8;
        }
        position += 8;
    }
    position
}
