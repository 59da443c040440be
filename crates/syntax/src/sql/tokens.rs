//! Splits SQL into tokens by Spark's rules.
//!
//! This never fails. What cannot be read becomes an [`Kind::Invalid`] token, which no rule of the
//! grammar accepts, and the last token is always [`Kind::End`].

use std::any::TypeId;

use sqlparser::dialect::{BigQueryDialect, Dialect};
use sqlparser::tokenizer::{self as lexer, Location, TokenWithSpan, Tokenizer, Whitespace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword or an unquoted identifier: Spark reserves almost none.
    Word,
    /// An identifier in backticks.
    Quoted,
    /// With its suffix, if it has one.
    Number,
    String,
    /// The digits of `X'..'`.
    Hex,
    Symbol,
    /// What stands between `/*+` and `*/`.
    Hint,
    Invalid,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    /// Without quotes, and with escapes resolved.
    pub value: String,
    /// Byte offsets in the text.
    pub start: usize,
    pub end: usize,
}

impl Token {
    /// Whether this is the given keyword, in any case, or the given symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.value.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_identifier(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Quoted)
    }
}

#[derive(Debug)]
struct Spark;

impl Dialect for Spark {
    /// Raw strings have no switch of their own: sqlparser reads them for this dialect.
    fn dialect(&self) -> TypeId {
        TypeId::of::<BigQueryDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_pipe_operator(&self) -> bool {
        true
    }
}

/// At least what the tokens of `text` take. sqlparser keeps one for each space and symbol too.
pub(super) fn token_bytes(text: &str) -> usize {
    let separators = text
        .bytes()
        .filter(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    separators.count() * size_of::<TokenWithSpan>()
}

pub(super) fn tokenize(text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut cursor = Cursor {
        text,
        offset: 0,
        location: Location::new(1, 1),
    };
    let outcome = Tokenizer::new(&Spark, text)
        .with_unescape(false)
        .tokenize_with_location_into_buf_with_mapper(&mut Vec::new(), |found| {
            let start = cursor.offset;
            let end = cursor.advance_to(found.span.end);
            push(&mut tokens, found.token, &text[start..end], start);
            // sqlparser reads `._1` only after a word, and Spark also in `pairs[0]._1`.
            TokenWithSpan::wrap(lexer::Token::make_word("", Some('`')))
        });
    let end = text.len();
    let rest = |kind, start| Token {
        kind,
        value: text[start..].to_owned(),
        start,
        end,
    };
    if outcome.is_err() {
        tokens.push(rest(Kind::Invalid, cursor.offset));
    }
    tokens.push(rest(Kind::End, end));
    tokens
}

/// Turns sqlparser's lines and columns into byte offsets, in one pass.
struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
}

impl Cursor<'_> {
    fn advance_to(&mut self, target: Location) -> usize {
        for c in self.text[self.offset..].chars() {
            if self.location >= target {
                break;
            }
            self.offset += c.len_utf8();
            self.location = match c {
                '\n' => Location::new(self.location.line + 1, 1),
                _ => Location::new(self.location.line, self.location.column + 1),
            };
        }
        self.offset
    }
}

fn push(tokens: &mut Vec<Token>, found: lexer::Token, source: &str, start: usize) {
    use lexer::Token as Found;
    let end = start + source.len();
    let (kind, value) = match found {
        Found::Whitespace(Whitespace::MultiLineComment(comment)) => {
            let follows_select = |last: &Token| last.is("SELECT") || last.kind == Kind::Hint;
            match comment.strip_prefix('+') {
                Some(hint) if tokens.last().is_some_and(follows_select) => {
                    (Kind::Hint, hint.into())
                }
                _ => return,
            }
        }
        Found::Whitespace(_) if !source.starts_with('#') => return,
        Found::Word(word) if word.quote_style.is_some() => {
            (Kind::Quoted, word.value.replace("``", "`"))
        }
        Found::Word(word) => match tokens.last_mut() {
            Some(number) if number.kind == Kind::Number && number.end == start => {
                return extend_number(number, &word.value);
            }
            _ => (Kind::Word, word.value),
        },
        Found::Number(..) => (Kind::Number, source.to_owned()),
        Found::SingleQuotedString(body) => (Kind::String, unescape(&body, '\'')),
        Found::DoubleQuotedString(body) => (Kind::String, unescape(&body, '"')),
        Found::SingleQuotedRawStringLiteral(body) | Found::DoubleQuotedRawStringLiteral(body) => {
            (Kind::String, body)
        }
        Found::HexStringLiteral(digits) if source.ends_with('\'') => (Kind::Hex, digits),
        // `>>` also closes two types, so the grammar joins the halves where it means a shift.
        Found::ShiftRight => {
            push(tokens, Found::Gt, ">", start);
            return push(tokens, Found::Gt, ">", start + 1);
        }
        // Other dialects have operators that in Spark are runs of prefixes.
        Found::DoubleTilde
        | Found::DoubleExclamationMark
        | Found::ExclamationMarkTilde
        | Found::ExclamationMarkDoubleTilde => {
            for at in 0..source.len() {
                push(tokens, Found::Tilde, &source[at..=at], start + at);
            }
            return;
        }
        Found::Whitespace(_) => (Kind::Invalid, source.to_owned()),
        _ => (Kind::Symbol, source.to_owned()),
    };
    tokens.push(Token {
        kind,
        value,
        start,
        end,
    });
}

/// Letters right after digits are a suffix (`1BD`), or else make an identifier (`7d_mean`).
fn extend_number(number: &mut Token, letters: &str) {
    let is_suffix = ["L", "S", "Y", "F", "D", "BD"]
        .iter()
        .any(|s| s.eq_ignore_ascii_case(letters));
    if !is_suffix || number.value.ends_with('L') {
        number.kind = if number.value.contains('.') {
            Kind::Invalid
        } else {
            Kind::Word
        };
    }
    number.value += letters;
    number.end += letters.len();
}

fn unescape(body: &str, quote: char) -> String {
    // Characters outside the basic plane may be written as two `\u` escapes.
    let mut units = Vec::with_capacity(body.len());
    let mut rest = body.chars();
    while let Some(c) = rest.next() {
        let c = match c {
            '\\' => match numeric_escape(rest.as_str()) {
                Some((code, length)) => {
                    rest.nth(length - 1);
                    if let Ok(unit) = u16::try_from(code) {
                        units.push(unit);
                        continue;
                    }
                    char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
                }
                None => match rest.next().unwrap_or('\\') {
                    '0' => '\0',
                    'b' => '\u{8}',
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'Z' => '\u{1a}',
                    // These keep their backslash, for LIKE.
                    wildcard @ ('%' | '_') => {
                        units.push(u16::from(b'\\'));
                        wildcard
                    }
                    other => other,
                },
            },
            _ if c == quote => rest.next().unwrap_or(quote),
            _ => c,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

/// The code and the length of `uXXXX`, `UXXXXXXXX` or three octal digits at the start of `text`.
fn numeric_escape(text: &str) -> Option<(u32, usize)> {
    let (digits, radix) = match text.chars().next()? {
        'u' => (1..5, 16),
        'U' => (1..9, 16),
        '0' | '1' => (0..3, 8),
        _ => return None,
    };
    let length = digits.end;
    let digits = text
        .get(digits)
        .filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
    Some((u32::from_str_radix(digits, radix).ok()?, length))
}
