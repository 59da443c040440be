//! Parses JSON to a flat list of nodes that point into the text.
//!
//! `serde_json` will not do here: Spark also reads single quotes and `NaN`, keeps every digit of a
//! number, and gives a value that is wanted as a string exactly as it was written.

use std::borrow::Cow;
use std::ops::Range;

use crate::options::Options;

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
    /// A key without quotes.
    is_bare: bool,
    span: Range<usize>,
    /// The first node that is not within this one.
    next: usize,
}

/// What is read besides standard JSON. Each is one of Spark's `allow` options.
#[derive(Clone, Copy)]
pub struct Grammar {
    comments: bool,
    bare_keys: bool,
    single_quotes: bool,
    leading_zeros: bool,
    non_finite: bool,
    any_escape: bool,
    control_characters: bool,
}

impl Grammar {
    pub fn new(options: &Options) -> keyfold_types::Result<Self> {
        let usual = Self::default();
        Ok(Self {
            comments: options.flag("allowComments", usual.comments)?,
            bare_keys: options.flag("allowUnquotedFieldNames", usual.bare_keys)?,
            single_quotes: options.flag("allowSingleQuotes", usual.single_quotes)?,
            leading_zeros: options.flag("allowNumericLeadingZeros", usual.leading_zeros)?,
            non_finite: options.flag("allowNonNumericNumbers", usual.non_finite)?,
            any_escape: options.flag("allowBackslashEscapingAnyCharacter", usual.any_escape)?,
            control_characters: options
                .flag("allowUnquotedControlChars", usual.control_characters)?,
        })
    }
}

impl Default for Grammar {
    fn default() -> Self {
        Self {
            comments: false,
            bare_keys: false,
            single_quotes: true,
            leading_zeros: false,
            non_finite: true,
            any_escape: false,
            control_characters: false,
        }
    }
}

/// Any number of documents.
#[derive(Default)]
pub struct Tape {
    /// The documents, end to end.
    pub text: String,
    /// Whether a value that is wanted as a string is written anew, and not taken as it stands.
    pub(crate) compacts: bool,
    grammar: Grammar,
    nodes: Vec<Node>,
}

/// A node of a tape.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    tape: &'a Tape,
    pub index: usize,
}

impl Tape {
    pub fn new(grammar: Grammar) -> Self {
        Self {
            grammar,
            ..Self::default()
        }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.nodes.clear();
    }

    /// Adds the value that `document` starts with. `None` if it is malformed.
    pub fn parse(&mut self, document: &str) -> Option<Value<'_>> {
        let (index, _) = self.parse_start(document, 0).ok()?;
        Some(self.value(index))
    }

    /// Adds the value that `text` starts with, which lies within `depth` others. Gives its index
    /// and the length of its text, or else about where it is malformed.
    pub fn parse_start(&mut self, text: &str, depth: usize) -> Result<(usize, usize), usize> {
        let index = self.nodes.len();
        let mut parser = self.parser(text);
        let (kind, length) = (parser.value(depth), parser.position);
        if kind.is_none() {
            self.nodes.truncate(index);
            return Err(length);
        }
        self.text.push_str(&text[..length]);
        Ok((index, length))
    }

    /// Whether `text` has only white space and comments.
    pub fn is_blank(&mut self, text: &str) -> bool {
        self.parser(text).peek().is_none()
    }

    fn parser<'a>(&'a mut self, text: &'a str) -> Parser<'a> {
        Parser {
            text: text.as_bytes(),
            position: 0,
            base: self.text.len(),
            grammar: self.grammar,
            nodes: &mut self.nodes,
        }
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
            Kind::String if node.is_bare => written.into(),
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
            // The backslash is dropped, and the character is read with the text after it.
            0x80.. => {
                written = escape;
                continue;
            }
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
    /// Where `text` will start in the tape's.
    base: usize,
    grammar: Grammar,
    nodes: &'a mut Vec<Node>,
}

impl Parser<'_> {
    /// The next byte that is neither white space nor in a comment.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.position += match *self.text.get(self.position)? {
                b' ' | b'\t' | b'\n' | b'\r' => 1,
                b'/' if self.grammar.comments => match self.comment_length() {
                    Some(length) => length,
                    None => return Some(b'/'),
                },
                byte => return Some(byte),
            };
        }
    }

    fn comment_length(&self) -> Option<usize> {
        let length = match &self.text[self.position + 1..] {
            [b'/', rest @ ..] => rest.iter().take_while(|b| !b"\n\r".contains(b)).count(),
            [b'*', rest @ ..] => rest.windows(2).position(|pair| pair == b"*/")? + 2,
            _ => return None,
        };
        Some(length + 2)
    }

    fn bare_key(&mut self) -> Option<Kind> {
        self.grammar.bare_keys.then(|| self.peek())??;
        let is_of_word =
            |b: &&u8| b.is_ascii_alphanumeric() || b"_$@#*+-".contains(b) || **b >= 0x80;
        let length = self.text[self.position..]
            .iter()
            .take_while(is_of_word)
            .count();
        let start = self.base + self.position;
        (length > 0).then_some(())?;
        self.position += length;
        self.nodes.push(Node {
            kind: Kind::String,
            has_escapes: false,
            is_bare: true,
            span: start..start + length,
            next: self.nodes.len() + 1,
        });
        Some(Kind::String)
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
            is_bare: false,
            span: self.base + self.position..0,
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
                (node.kind, node.span.end, node.next) = (kind, self.base + self.position, next);
                return Some(kind);
            }
            b'"' | b'\'' if first == b'"' || self.grammar.single_quotes => {
                node.has_escapes = self.string(first)?;
                Kind::String
            }
            b'n' if self.eat_word("null") => Kind::Null,
            b't' | b'f' if self.eat_word("true") || self.eat_word("false") => Kind::Boolean,
            _ => self.number()?,
        };
        (node.kind, node.span.end, node.next) = (kind, self.base + self.position, index + 1);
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
                let key = self.bare_key().or_else(|| self.value(depth))?;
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
        let least = if self.grammar.control_characters {
            0
        } else {
            b' '
        };
        let mut has_escapes = false;
        self.position += 1;
        loop {
            let rest = &self.text[self.position..];
            let is_special = |&byte: &u8| byte == quote || byte == b'\\' || byte < least;
            let plain = rest.iter().position(is_special).unwrap_or(rest.len());
            self.position += plain + 1;
            self.position += match &rest[plain..] {
                [end, ..] if *end == quote => return Some(has_escapes),
                [b'\\', b'u', digits @ ..]
                    if digits.get(..4)?.iter().all(u8::is_ascii_hexdigit) =>
                {
                    5
                }
                [b'\\', escaped, ..] if b"\"\\/bfnrt".contains(escaped) => 1,
                [b'\\', b'\'', ..] if self.grammar.single_quotes => 1,
                [b'\\', escaped, ..] if self.grammar.any_escape && *escaped != b'u' => 1,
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
        let is_zero = !self.grammar.leading_zeros && self.eat(b"0");
        if !is_zero && self.digits().is_none() {
            self.position = start;
            self.grammar.non_finite.then_some(())?;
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
