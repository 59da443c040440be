//! The options that say how a CSV file marks its fields.

use keyfold_types::Result;

use crate::options::Options;

#[derive(Clone)]
pub(super) struct Dialect {
    /// Never empty.
    pub(super) separator: String,
    pub(super) quote: Option<u8>,
    /// Before a quote inside a quoted field, makes it part of the value.
    pub(super) escape: Option<u8>,
    /// Before an `escape`, makes it part of the value.
    pub(super) escape_escape: Option<u8>,
    pub(super) comment: Option<u8>,
    pub(super) has_header: bool,
    pub(super) trims_start: bool,
    pub(super) trims_end: bool,
    pub(super) null: String,
    /// What a quoted empty field is read as, or what an empty string is written as.
    pub(super) empty: String,
}

impl Dialect {
    pub(super) fn for_reading(options: &Options) -> Result<Self> {
        Self::new(options, false, "")
    }

    pub(super) fn for_writing(options: &Options) -> Result<Self> {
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
            null: options.text("nullValue", ""),
            empty: options.text("emptyValue", empty),
        })
    }
}

/// A separator may be spelled with backslash escapes, as in `\t`.
fn separator(options: &Options) -> Result<String> {
    let name = if options.get("sep").is_some() {
        "sep"
    } else {
        "delimiter"
    };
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
pub(super) fn is_blank(character: char) -> bool {
    character <= ' '
}
