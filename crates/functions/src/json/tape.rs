//! Parses JSON to a flat list of nodes that point into the text.
//!
//! `serde_json` will not do here: Spark also reads single quotes and `NaN`, keeps every digit of a
//! number, and gives a value that is wanted as a string exactly as it was written.

use std::borrow::Cow;
use std::ops::Range;

/// Deeper documents count as malformed, which bounds all recursion over them.
const DEEPEST: usize = 200;
/// The words that Spark reads as numbers, with or without quotes.
pub(super) const NON_FINITE: [(&str, f64); 6] = [
    ("NaN", f64::NAN),
    ("Infinity", f64::INFINITY),
    ("+Infinity", f64::INFINITY),
    ("-Infinity", f64::NEG_INFINITY),
    ("+INF", f64::INFINITY),
    ("-INF", f64::NEG_INFINITY),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Real,
    String,
    Array,
    /// Its children are keys and values in turn.
    Object,
}

/// Nodes stand in the order of their text, each followed by those within it.
struct Node {
    kind: Kind,
    has_escapes: bool,
    span: Range<usize>,
    /// The first node that is not within this one.
    next: usize,
}

/// Any number of documents.
#[derive(Default)]
pub struct Tape {
    /// The documents, end to end.
    pub text: String,
    /// Whether a value that is wanted as a string is written anew, and not taken as it stands.
    pub(crate) compacts: bool,
    nodes: Vec<Node>,
}

/// A node of a tape.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    tape: &'a Tape,
    pub index: usize,
}

impl Tape {
    pub fn clear(&mut self) {
        self.text.clear();
        self.nodes.clear();
    }

    /// Adds the value that `document` starts with. `None` if it is malformed.
    pub fn parse(&mut self, document: &str) -> Option<Value<'_>> {
        let (start, index) = (self.text.len(), self.nodes.len());
        self.text.push_str(document);
        let mut parser = Parser {
            text: self.text.as_bytes(),
            position: start,
            nodes: &mut self.nodes,
        };
        parser.value(0)?;
        Some(self.value(index))
    }

    pub fn value(&self, index: usize) -> Value<'_> {
        Value { tape: self, index }
    }
}

impl<'a> Value<'a> {
    fn node(self) -> &'a Node {
        &self.tape.nodes[self.index]
    }

    pub fn kind(self) -> Kind {
        self.node().kind
    }

    /// A string's characters, or any other value as it was written.
    pub fn text(self) -> Cow<'a, str> {
        let node = self.node();
        let written = &self.tape.text[node.span.clone()];
        match node.kind {
            Kind::String if node.has_escapes => unescape(&written[1..written.len() - 1]).into(),
            Kind::String => written[1..written.len() - 1].into(),
            _ => written.into(),
        }
    }

    /// The value of a string column.
    pub(super) fn as_string(self) -> Cow<'a, str> {
        if !self.tape.compacts || self.kind() == Kind::String {
            return self.text();
        }
        let mut compact = String::new();
        super::render::write_compact(self, &mut compact);
        compact.into()
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let (mut index, end) = (self.index + 1, self.node().next);
        std::iter::from_fn(move || {
            let child = (index < end).then(|| self.tape.value(index))?;
            index = child.node().next;
            Some(child)
        })
    }

    /// An object's keys and values.
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children();
        std::iter::from_fn(move || children.next().zip(children.next()))
    }
}

/// The parser has checked the escapes.
fn unescape(mut written: &str) -> String {
    let mut units = Vec::new();
    while let Some((plain, escape)) = written.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (unit, length) = match escape.as_bytes()[0] {
            b'u' => (
                u16::from_str_radix(&escape[1..5], 16).unwrap_or_default(),
                5,
            ),
            b'b' => (0x8, 1),
            b't' => (0x9, 1),
            b'n' => (0xa, 1),
            b'f' => (0xc, 1),
            b'r' => (0xd, 1),
            itself => (itself.into(), 1),
        };
        units.push(unit);
        written = &escape[length..];
    }
    // Java turns half a surrogate pair into a question mark.
    let characters = char::decode_utf16(units).map(|character| character.unwrap_or('?'));
    characters.chain(written.chars()).collect()
}

struct Parser<'a> {
    text: &'a [u8],
    position: usize,
    nodes: &'a mut Vec<Node>,
}

impl Parser<'_> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while matches!(self.text.get(self.position)?, b' ' | b'\t' | b'\n' | b'\r') {
            self.position += 1;
        }
        Some(self.text[self.position])
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self
            .text
            .get(self.position)
            .is_some_and(|byte| any_of.contains(byte));
        self.position += usize::from(found);
        found
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.text[self.position..].starts_with(word.as_bytes());
        self.position += if found { word.len() } else { 0 };
        found
    }

    fn value(&mut self, depth: usize) -> Option<Kind> {
        let (first, index) = (self.peek()?, self.nodes.len());
        let mut node = Node {
            kind: Kind::Null,
            has_escapes: false,
            span: self.position..self.position,
            next: 0,
        };
        let kind = match first {
            b'{' | b'[' if depth < DEEPEST => {
                self.nodes.push(node);
                let kind = if first == b'{' {
                    Kind::Object
                } else {
                    Kind::Array
                };
                self.children(kind, depth + 1)?;
                let next = self.nodes.len();
                let node = &mut self.nodes[index];
                (node.kind, node.span.end, node.next) = (kind, self.position, next);
                return Some(kind);
            }
            b'"' | b'\'' => {
                node.has_escapes = self.string(first)?;
                Kind::String
            }
            b'n' if self.eat_word("null") => Kind::Null,
            b't' | b'f' if self.eat_word("true") || self.eat_word("false") => Kind::Boolean,
            _ => self.number()?,
        };
        (node.kind, node.span.end, node.next) = (kind, self.position, index + 1);
        self.nodes.push(node);
        Some(kind)
    }

    fn children(&mut self, kind: Kind, depth: usize) -> Option<()> {
        let close = if kind == Kind::Object { b"}" } else { b"]" };
        self.position += 1;
        self.peek()?;
        if self.eat(close) {
            return Some(());
        }
        loop {
            if kind == Kind::Object {
                let key = self.value(depth)?;
                self.peek()?;
                (key == Kind::String && self.eat(b":")).then_some(())?;
            }
            self.value(depth)?;
            self.peek()?;
            if !self.eat(b",") {
                return self.eat(close).then_some(());
            }
        }
    }

    /// Whether the string has escapes.
    fn string(&mut self, quote: u8) -> Option<bool> {
        let mut has_escapes = false;
        self.position += 1;
        loop {
            let rest = &self.text[self.position..];
            let plain = rest
                .iter()
                .position(|&byte| byte == quote || byte == b'\\' || byte < b' ')?;
            self.position += plain + 1;
            self.position += match &rest[plain..] {
                [end, ..] if *end == quote => return Some(has_escapes),
                [b'\\', b'u', digits @ ..]
                    if digits.get(..4)?.iter().all(u8::is_ascii_hexdigit) =>
                {
                    5
                }
                [b'\\', escaped, ..] if b"\"'\\/bfnrt".contains(escaped) => 1,
                _ => return None,
            };
            has_escapes = true;
        }
    }

    fn digits(&mut self) -> Option<()> {
        let rest = &self.text[self.position..];
        let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.position += count;
        (count > 0).then_some(())
    }

    fn number(&mut self) -> Option<Kind> {
        let start = self.position;
        self.eat(b"-");
        if !self.eat(b"0") && self.digits().is_none() {
            self.position = start;
            return NON_FINITE
                .iter()
                .any(|(word, _)| self.eat_word(word))
                .then_some(Kind::Real);
        }
        let whole = self.position;
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        Some(if self.position == whole {
            Kind::Integer
        } else {
            Kind::Real
        })
    }
}
