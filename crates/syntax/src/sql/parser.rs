//! The position in the tokens, the steps that every rule of the grammar takes, and its errors.

use std::collections::HashMap;

use keyfold_types::limits::{SQL_BYTES, SQL_DEPTH, check_plan_bytes};
use keyfold_types::{Error, ErrorKind, REDACTED, Result, did_you_mean, without_secrets};
use recursive::recursive;

use super::Parameters;
use super::names::CLAUSES;
use super::tokens::{Kind, Token, token_bytes, tokenize};
use super::windows::WindowSpec;

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub parameters: Option<&'a Parameters>,
    /// The index of the next token.
    pub position: usize,
    /// The `WINDOW` clause of the current `SELECT`, by lower-case name.
    pub windows: HashMap<String, WindowSpec>,
    /// Where the `?` markers are, as indices of tokens.
    pub markers: Vec<usize>,
    /// Whether a semicolon may start another statement.
    pub is_script: bool,
    /// Whether an expression of the current query has begun.
    pub in_expression: bool,
    tokens: Vec<Token>,
    /// For each token that opens a parenthesis, the index of the token that closes it.
    closers: HashMap<usize, usize>,
    depth: usize,
}

pub(super) fn parse_error(condition: &'static str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Parse, condition, message)
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, parameters: Option<&'a Parameters>) -> Result<Self> {
        SQL_BYTES.check(text.len())?;
        check_plan_bytes(token_bytes(text))?;
        let tokens = tokenize(text);
        let (mut open, mut closers, mut markers) = (Vec::new(), HashMap::new(), Vec::new());
        for (index, token) in tokens.iter().enumerate() {
            if token.is("(") {
                open.push(index);
                SQL_DEPTH.check(open.len())?;
            } else if token.is(")") {
                closers.extend(open.pop().map(|opener| (opener, index)));
            } else if token.is("?") {
                markers.push(index);
            }
        }
        Ok(Self {
            text,
            parameters,
            position: 0,
            windows: HashMap::new(),
            markers,
            is_script: false,
            tokens,
            closers,
            in_expression: false,
            depth: 0,
        })
    }

    /// Applies a rule that must use up the text.
    pub fn whole<T>(mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.at_end() {
            return Err(
                parse_error("PARSE_EMPTY_STATEMENT", "The SQL text is empty.")
                    .with_hint("Give a statement, an expression or a name."),
            );
        }
        let result = rule(&mut self)?;
        if self.at_end() {
            Ok(result)
        } else {
            Err(self.expected("the end of the text"))
        }
    }

    /// The token `ahead` places after the next one, or the end.
    pub fn peek_at(&self, ahead: usize) -> &Token {
        &self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    pub fn peek(&self) -> &Token {
        self.peek_at(0)
    }

    /// How far ahead the token after the one at `ahead` is, counting `( ... )` as one token.
    pub fn skip_group(&self, ahead: usize) -> usize {
        let closer = self.closers.get(&(self.position + ahead));
        closer.map_or(ahead, |closer| closer - self.position) + 1
    }

    /// Moves past the next token and returns its value.
    pub fn advance(&mut self) -> String {
        let value = self.peek().value.clone();
        self.position += 1;
        value
    }

    /// Whether the last token was this keyword or symbol.
    pub fn follows(&self, text: &str) -> bool {
        let last = self
            .position
            .checked_sub(1)
            .and_then(|last| self.tokens.get(last));
        last.is_some_and(|last| last.is(text))
    }

    pub fn at_end(&self) -> bool {
        self.peek().kind == Kind::End
    }

    /// Whether these keywords and symbols, separated by spaces, come next.
    pub fn at(&self, phrase: &str) -> bool {
        phrase
            .split(' ')
            .enumerate()
            .all(|(ahead, text)| self.peek_at(ahead).is(text))
    }

    /// Moves past `phrase` if it comes next.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            self.position += phrase.split(' ').count();
        }
        found
    }

    /// Moves past the first of the phrases that comes next.
    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Moves past the first of the phrases that comes next, and returns what it stands for.
    pub fn choose<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices
            .iter()
            .find(|(phrase, _)| self.eat(phrase))
            .map(|(_, meaning)| meaning.clone())
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) {
            Ok(())
        } else {
            Err(self.expected(&format!("'{phrase}'")))
        }
    }

    /// The value of the next token, which must be of this kind.
    pub fn take(&mut self, kind: Kind, what: &str) -> Result<String> {
        if self.peek().kind == kind {
            Ok(self.advance())
        } else {
            Err(self.expected(what))
        }
    }

    /// Applies `rule` if `phrase` comes next.
    pub fn after<T>(
        &mut self,
        phrase: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(phrase).then(|| rule(self)).transpose()
    }

    /// One or more, separated by commas.
    pub fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inside = rule(self)?;
        self.expect(")")?;
        Ok(inside)
    }

    /// One or more, separated by commas, in parentheses.
    pub fn tuple<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(rule))
    }

    /// Applies a rule one level deeper in a query, an expression or a type.
    #[recursive]
    pub fn nested<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        SQL_DEPTH.check(self.depth)?;
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Refuses by name the first of these constructs that comes next.
    pub fn refuse(&self, constructs: &[(&str, &str)]) -> Result<()> {
        match constructs.iter().find(|(phrase, _)| self.at(phrase)) {
            Some((_, name)) => Err(Error::unsupported(name)),
            None => Ok(()),
        }
    }

    /// A syntax error at the next token.
    pub fn expected(&self, what: &str) -> Error {
        let token = self.peek();
        if token.kind == Kind::Invalid && token.value.starts_with("/*") {
            return self.error(
                "UNCLOSED_BRACKETED_COMMENT",
                "A comment is never closed.",
                "End it with */.",
            );
        }
        let found = match token.kind {
            Kind::End => "end of input".to_owned(),
            _ if has_secret(&self.text[..token.end]) => REDACTED.to_owned(),
            _ => format!("'{:.40}'", &self.text[token.start..token.end]),
        };
        let hint = match token.kind {
            Kind::Invalid if token.value.contains(['\'', '"', '`']) => {
                "A quote is never closed.".into()
            }
            _ => match self.misspelled_keyword() {
                Some(keyword) => format!("Expected {what}. Did you mean {keyword}?"),
                None => format!("Expected {what}."),
            },
        };
        self.error(
            "PARSE_SYNTAX_ERROR",
            format!("Syntax error at or near {found}."),
            hint,
        )
        .with_parameter("error", found)
    }

    /// A misspelt keyword is taken for an alias, so the error may come one token late.
    fn misspelled_keyword(&self) -> Option<&'static str> {
        let earlier = self.tokens.get(self.position.wrapping_sub(1));
        let mut words = [self.peek()].into_iter().chain(earlier);
        words.find_map(|token| {
            let is_unknown = token.kind == Kind::Word && !token.is_any(CLAUSES);
            // A slip for FROM is as near to FOR.
            let keywords = CLAUSES.iter().filter(|word| is_unknown && **word != "FOR");
            did_you_mean(&token.value, keywords.copied())
        })
    }

    /// An error that shows the line of the next token, and points at it.
    pub fn error(
        &self,
        condition: &'static str,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Error {
        /// Characters shown on either side, so that a generated query does not flood the screen.
        const CONTEXT: usize = 60;
        let (before, after) = self.text.split_at(self.peek().start);
        let line = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let column = before.chars().count();
        let before: String = before
            .chars()
            .skip(column.saturating_sub(CONTEXT))
            .collect();
        let (message, indent) = (message.into(), " ".repeat(column.min(CONTEXT)));
        let mut place = format!("(line {line}, pos {column})");
        if !has_secret(self.text) {
            place += &format!("\n{before}{after:.CONTEXT$}\n{indent}^");
        }
        parse_error(condition, format!("{message} {place}")).with_hint(hint)
    }
}

fn has_secret(text: &str) -> bool {
    without_secrets(text) != text
}
