//! Splits any record into fields, one at a time.
//!
//! Spark's parser accepts anything, and jobs see how: a quote that neither ends its field nor is
//! escaped turns the field back into plain text, opening quote and all, up to the next separator.
//! The `csv` crate reads such fields otherwise and knows only one-byte separators.

use std::ops::Range;

use memchr::memchr3;

use super::dialect::Dialect;

/// The fields of the latest record.
pub struct Fields {
    pub dialect: Dialect,
    pub flaw: Option<Flaw>,
    spans: Vec<Span>,
    /// The values that do not stand in the record as they are.
    unescaped: String,
}

/// Quotes that leave a doubt about the values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Unclosed,
    /// One in the middle of a field that also has escapes or line breaks.
    Stray,
}

enum Span {
    Plain(Range<usize>),
    Quoted(Range<usize>),
    Unescaped(Range<usize>),
}

impl Fields {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            flaw: None,
            spans: Vec::new(),
            unescaped: String::new(),
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.spans.len()
    }

    pub fn are_all_quoted(&self) -> bool {
        !self.spans.iter().any(|span| matches!(span, Span::Plain(_)))
    }

    pub fn is_quoted(&self, position: usize) -> bool {
        !matches!(self.spans[position], Span::Plain(_))
    }

    /// A field of `record` without its quotes, whatever it means.
    #[inline]
    pub fn written<'a>(&'a self, record: &'a str, position: usize) -> &'a str {
        match &self.spans[position] {
            Span::Plain(range) | Span::Quoted(range) => &record[range.clone()],
            Span::Unescaped(range) => &self.unescaped[range.clone()],
        }
    }

    /// `None` for a field that is missing, empty or the dialect's null.
    #[inline]
    pub fn value<'a>(&'a self, record: &'a str, position: usize) -> Option<&'a str> {
        let value = match self.spans.get(position)? {
            Span::Plain(range) if range.is_empty() => return None,
            Span::Quoted(range) if range.is_empty() => &self.dialect.empty,
            _ => self.written(record, position),
        };
        (!self.dialect.is_null(value)).then_some(value)
    }

    /// Reads the record that `text` starts with, and says where it ends.
    pub fn split(&mut self, text: &str) -> usize {
        self.flaw = None;
        self.spans.clear();
        self.unescaped.clear();
        let (bytes, mut position) = (text.as_bytes(), 0);
        loop {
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
            if self.ends_record(bytes, end) {
                return end;
            }
            position = end + self.dialect.separator.len();
        }
    }

    #[inline]
    fn ends_record(&self, bytes: &[u8], position: usize) -> bool {
        let is_break = |byte: &u8| self.dialect.is_multi_line && matches!(byte, b'\n' | b'\r');
        bytes.get(position).is_none_or(is_break)
    }

    #[inline]
    fn ends_field(&self, bytes: &[u8], position: usize) -> bool {
        let separator = self.dialect.separator.as_bytes();
        self.ends_record(bytes, position)
            || (bytes[position] == separator[0]
                && (separator.len() == 1 || bytes[position..].starts_with(separator)))
    }

    fn skip_blanks(&self, bytes: &[u8], mut position: usize) -> usize {
        while !self.ends_field(bytes, position) && self.dialect.is_padding(bytes[position].into()) {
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
                start
                    ..start
                        + text[start..end]
                            .trim_end_matches(|c| self.dialect.is_padding(c))
                            .len(),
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
                self.flaw = Some(Flaw::Unclosed);
                break (text.len(), text.len());
            };
            let (this, next) = (Some(bytes[at]), bytes.get(at + 1).copied());
            let is_dropped = (this == escape && next == Some(quote))
                || (this == escape_escape && next.is_some() && next == escape)
                || ((this, next) == (Some(b'\r'), Some(b'\n')) && !self.dialect.is_exact);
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
                if copied > start || text[start..at].contains(['\\', '\n']) {
                    self.flaw = Some(Flaw::Stray);
                }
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
