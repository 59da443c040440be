//! The options that say how CSV marks its fields.

use keyfold_types::Result;

use crate::options::Options;

#[derive(Clone)]
pub struct Dialect {
    /// Never empty.
    pub separator: String,
    pub quote: Option<u8>,
    /// Before a quote inside a quoted field, makes it part of the value.
    pub escape: Option<u8>,
    /// Before an `escape`, makes it part of the value.
    pub escape_escape: Option<u8>,
    pub comment: Option<u8>,
    pub has_header: bool,
    pub trims_start: bool,
    pub trims_end: bool,
    /// Whether a quoted field may span lines.
    pub is_multi_line: bool,
    /// Whether the file is read by keyfold's rules, which keep what Spark's would change.
    pub is_exact: bool,
    /// What null is written as.
    pub null: String,
    /// What is read as null, besides an empty field without quotes.
    pub nulls: Vec<String>,
    /// What a quoted empty field is read as, or what an empty string is written as.
    pub empty: String,
}

impl Dialect {
    pub fn for_reading(options: &Options) -> Result<Self> {
        let is_exact = options.is_exact()?;
        let mut dialect = Self::new(options, is_exact, "")?;
        dialect.is_multi_line = options.flag("multiLine", is_exact)?;
        if is_exact {
            dialect.is_exact = true;
            dialect.has_header = options.flag("header", true)?;
            dialect.nulls = dialect.null.lines().map(str::to_owned).collect();
        }
        Ok(dialect)
    }

    /// Whether a line, without its ending, is blank or a comment.
    #[inline]
    pub fn skips(&self, line: &str) -> bool {
        let is_empty = match self.is_multi_line && !self.is_exact {
            true => line.is_empty(),
            false => line.chars().all(is_blank),
        };
        is_empty || line.bytes().next() == self.comment
    }

    /// False only if a line is certain to be a row.
    #[inline]
    pub fn may_skip(&self, line: &[u8]) -> bool {
        let marks = [self.separator.bytes().next(), self.quote];
        let is_filler = |&byte: &u8| byte <= b' ' || (self.is_exact && marks.contains(&Some(byte)));
        line.first() == self.comment.as_ref() || line.iter().all(is_filler)
    }

    /// What trimming takes away.
    #[inline]
    pub fn is_padding(&self, character: char) -> bool {
        is_blank(character) && (!self.is_exact || matches!(character, ' ' | '\t' | '\0'))
    }

    #[inline]
    pub fn is_null(&self, value: &str) -> bool {
        self.nulls.iter().any(|null| null == value)
    }

    /// A bit for each length, modulo 64, that a field which means null may have.
    #[inline]
    pub fn null_lengths(&self) -> u64 {
        (self.nulls.iter()).fold(1, |bits, null| bits | 1 << (null.len() % 64))
    }

    pub fn for_writing(options: &Options) -> Result<Self> {
        Self::new(options, true, "\"\"")
    }

    fn new(options: &Options, trims: bool, empty: &str) -> Result<Self> {
        let quote = options.character("quote", Some(b'"'))?;
        let escape = options.character("escape", Some(b'\\'))?;
        let escape_escape = escape.filter(|_| escape != quote);
        Ok(Self {
            separator: separator(options)?,
            quote,
            escape,
            escape_escape: options.character("charToEscapeQuoteEscaping", escape_escape)?,
            comment: options.character("comment", None)?,
            has_header: options.flag("header", false)?,
            trims_start: options.flag("ignoreLeadingWhiteSpace", trims)?,
            trims_end: options.flag("ignoreTrailingWhiteSpace", trims)?,
            is_multi_line: false,
            is_exact: false,
            null: options.text("nullValue", ""),
            nulls: vec![options.text("nullValue", "")],
            empty: options.text("emptyValue", empty),
        })
    }
}

/// A separator may be spelled with backslash escapes, as in `\t`.
fn separator(options: &Options) -> Result<String> {
    let name = options.either("sep", "delimiter");
    let invalid = || options.invalid(name, "one or more characters, with \\\\ for a backslash");
    let spelled = options.text(name, ",").replace("\\u0000", "\0");
    let (mut separator, mut characters) = (String::new(), spelled.chars());
    while let Some(character) = characters.next() {
        separator.push(match (character == '\\').then(|| characters.next()) {
            None => character,
            Some(Some('t')) => '\t',
            Some(Some('r')) => '\r',
            Some(Some('b')) => '\u{8}',
            Some(Some('f')) => '\u{c}',
            Some(Some(literal @ ('"' | '\'' | '\\'))) => literal,
            Some(_) => return Err(invalid()),
        });
    }
    if separator.is_empty() {
        Err(invalid())
    } else {
        Ok(separator)
    }
}

/// Java trims every control character along with the space.
#[inline]
pub(super) fn is_blank(character: char) -> bool {
    character <= ' '
}
