//! Finds the members of a row's object, without building a tree of it.
//!
//! Rows mostly repeat their keys in order. So the text that led up to each value of the last row is
//! remembered, and one comparison both checks it and names the column. Nested and unusual values go
//! to the general parser, and so does any row that this one gives up on.

use keyfold_functions::json::tape::{Kind, Tape, Value};
use memchr::memchr2;
use wide::u8x16;

use crate::text::cells::Span;
use crate::text::digits;

/// The slot of a key that nobody wants.
const UNWANTED: u32 = u32::MAX;
/// The longest lead that is remembered.
const LEAD_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    Null,
    Boolean,
    Integer,
    Real,
    /// A string without escapes. Its span leaves out the quotes.
    Text,
    /// Whatever is at `node` of the tape.
    Parsed,
}

impl Token {
    pub(super) fn bit(self) -> u8 {
        1 << self as u8
    }
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) span: Span,
    pub(super) slot: u32,
    pub(super) token: Token,
    node: usize,
}

impl Member {
    pub(super) const ABSENT: Self = Self {
        span: Span::NULL,
        slot: UNWANTED,
        token: Token::Null,
        node: 0,
    };

    /// Its token and span. A scalar in the tape is copied to `spare`, which comes after the block.
    #[inline(always)]
    pub(super) fn flat(&self, tape: &Tape, block: &str, spare: &mut String) -> (Token, Span) {
        if self.token != Token::Parsed {
            return (self.token, self.span);
        }
        let value = tape.value(self.node);
        let token = match value.kind() {
            Kind::Null => return (Token::Null, Span::NULL),
            Kind::Boolean => Token::Boolean,
            Kind::Integer => Token::Integer,
            Kind::Real if value.text().ends_with(|c: char| c.is_ascii_digit()) => Token::Real,
            Kind::String => Token::Text,
            Kind::Real | Kind::Array | Kind::Object => return (Token::Parsed, Span::NULL),
        };
        let start = block.len() + spare.len();
        spare.push_str(&value.text());
        (token, Span::new(start, block.len() + spare.len()))
    }

    /// Its place in the tape, where it is put if it is not there. `None` if it is absent or null.
    pub(super) fn node(&self, block: &str, tape: &mut Tape) -> Option<usize> {
        let range = self.span.range();
        let written = match self.token {
            Token::Null => return None,
            Token::Parsed => return Some(self.node),
            Token::Text => &block[range.start - 1..=range.end],
            _ => &block[range],
        };
        Some(tape.parse(written)?.index)
    }
}

/// The text from the end of one value to the start of the next, such as `,"city":`.
#[derive(Clone, Copy)]
struct Lead {
    text: [u8x16; 2],
    /// A bit for each byte of `text` that counts.
    mask: u32,
    length: usize,
    slot: u32,
}

pub(super) struct Members {
    /// The wanted members of the latest object.
    pub(super) found: Vec<Member>,
    /// The key of each slot.
    pub(super) names: Vec<String>,
    slots: foldhash::HashMap<String, u32>,
    wants_all: bool,
    leads: Vec<Option<Lead>>,
    /// Whether an object must end on the line where it starts.
    is_by_line: bool,
}

impl Members {
    /// Without `names`, every key gets a slot when it is first seen.
    pub(super) fn new(names: Option<Vec<String>>, is_by_line: bool) -> Self {
        Self {
            found: Vec::new(),
            slots: names.iter().flatten().cloned().zip(0..).collect(),
            wants_all: names.is_none(),
            names: names.unwrap_or_default(),
            leads: Vec::new(),
            is_by_line,
        }
    }

    fn slot(&mut self, key: &str) -> u32 {
        match self.slots.get(key) {
            Some(&slot) => slot,
            None if self.wants_all => {
                let slot = self.names.len() as u32;
                self.names.push(key.to_owned());
                self.slots.insert(key.to_owned(), slot);
                slot
            }
            None => UNWANTED,
        }
    }

    /// Takes the members of an object that the general parser has read.
    pub(super) fn adopt(&mut self, object: Value) {
        self.found.clear();
        for (key, value) in object.members() {
            let slot = self.slot(&key.text());
            self.found.extend((slot != UNWANTED).then_some(Member {
                span: Span::NULL,
                slot,
                token: Token::Parsed,
                node: value.index,
            }));
        }
    }

    /// Reads the object at `at`, and says where it ends. `None` leaves it to the general parser.
    #[inline(always)]
    pub(super) fn scan(&mut self, block: &str, mut at: usize, tape: &mut Tape) -> Option<usize> {
        let (bytes, mut limit) = (block.as_bytes(), None);
        self.found.clear();
        for index in 0.. {
            let known = self.leads.get(index).and_then(Option::as_ref);
            let (length, slot) = match known.filter(|lead| lead.stands_at(bytes, at)) {
                Some(lead) => (lead.length, lead.slot),
                None => {
                    let next = self.skip_space(bytes, at);
                    if index > 0 && *bytes.get(next)? == b'}' {
                        return Some(next + 1);
                    }
                    self.learn(block, at, index)?
                }
            };
            at += length;
            let (token, span, node, end) = match scalar(bytes, at) {
                Some((Token::Text, end)) => (Token::Text, Span::new(at + 1, end - 1), 0, end),
                Some((Token::Null, end)) => (Token::Null, Span::NULL, 0, end),
                Some((token, end)) => (token, Span::new(at, end), 0, end),
                None => {
                    let limit = *limit.get_or_insert_with(|| self.limit(bytes, at));
                    let (node, length) = tape.parse_start(&block[at..limit], 1).ok()?;
                    (Token::Parsed, Span::NULL, node, at + length)
                }
            };
            if slot != UNWANTED {
                self.found.push(Member {
                    span,
                    slot,
                    token,
                    node,
                });
            }
            at = end;
        }
        None
    }

    fn limit(&self, bytes: &[u8], at: usize) -> usize {
        let line_end = self.is_by_line.then(|| memchr2(b'\n', b'\r', &bytes[at..]));
        line_end.flatten().map_or(bytes.len(), |length| at + length)
    }

    #[inline(always)]
    fn skip_space(&self, bytes: &[u8], mut at: usize) -> usize {
        loop {
            match bytes.get(at) {
                Some(b' ' | b'\t') => at += 1,
                Some(b'\n' | b'\r') if !self.is_by_line => at += 1,
                _ => return at,
            }
        }
    }

    /// Reads the lead of the member `index`, and gives its length and its slot.
    #[inline(never)]
    fn learn(&mut self, block: &str, start: usize, index: usize) -> Option<(usize, u32)> {
        let bytes = block.as_bytes();
        let after = |at, mark| {
            let at = self.skip_space(bytes, at);
            (*bytes.get(at)? == mark).then_some(at + 1)
        };
        let key = after(after(start, if index == 0 { b'{' } else { b',' })?, b'"')?;
        let key_end = string_end(bytes, key)?;
        let length = self.skip_space(bytes, after(key_end, b':')?) - start;
        let slot = self.slot(&block[key..key_end - 1]);
        let text = bytes[start..].first_chunk::<LEAD_BYTES>();
        let lead = text.filter(|_| length <= LEAD_BYTES).map(|&text| Lead {
            text: bytemuck::cast(text),
            mask: u32::MAX >> (LEAD_BYTES - length),
            length,
            slot,
        });
        self.leads.resize(self.leads.len().max(index + 1), None);
        self.leads[index] = lead;
        Some((length, slot))
    }
}

impl Lead {
    #[inline(always)]
    fn stands_at(&self, bytes: &[u8], at: usize) -> bool {
        bytes[at..]
            .first_chunk::<LEAD_BYTES>()
            .is_some_and(|&text| {
                let text: [u8x16; 2] = bytemuck::cast(text);
                let same = |half: usize| text[half].simd_eq(self.text[half]).to_bitmask();
                !(same(0) | same(1) << 16) & self.mask == 0
            })
    }
}

/// The kind and the end of a value in its commonest spelling.
#[inline(always)]
fn scalar(bytes: &[u8], at: usize) -> Option<(Token, usize)> {
    match &bytes[at..] {
        [b'"', ..] => Some((Token::Text, string_end(bytes, at + 1)?)),
        [b'0'..=b'9', ..] => number(bytes, at),
        [b'-', ..] => number(bytes, at + 1),
        [b'n', b'u', b'l', b'l', ..] => Some((Token::Null, at + 4)),
        [b't', b'r', b'u', b'e', ..] => Some((Token::Boolean, at + 4)),
        [b'f', b'a', b'l', b's', b'e', ..] => Some((Token::Boolean, at + 5)),
        _ => None,
    }
}

#[inline(always)]
fn number(bytes: &[u8], at: usize) -> Option<(Token, usize)> {
    let digits_from = |at| Some(at + digits::run(bytes, at).filter(|&count| count > 0)?);
    let (mut token, mut end) = (Token::Integer, digits_from(at)?);
    if (bytes[at] == b'0') & (end > at + 1) {
        return None;
    }
    if bytes[end] == b'.' {
        (token, end) = (Token::Real, digits_from(end + 1)?);
    }
    if bytes[end] | 0x20 == b'e' {
        let sign = usize::from(matches!(bytes.get(end + 1)?, b'+' | b'-'));
        (token, end) = (Token::Real, digits_from(end + 1 + sign)?);
    }
    Some((token, end))
}

/// The position after the closing quote, unless an escape or a control character comes first.
#[inline(always)]
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let part: u8x16 = bytemuck::cast(*bytes[at..].first_chunk::<16>()?);
        let is = |byte| part.simd_eq(u8x16::splat(byte));
        let stops = (is(b'"') | is(b'\\') | part.simd_le(u8x16::splat(0x1f))).to_bitmask();
        if stops != 0 {
            at += stops.trailing_zeros() as usize;
            return (bytes[at] == b'"').then_some(at + 1);
        }
        at += 16;
    }
}
