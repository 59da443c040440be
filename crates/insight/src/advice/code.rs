//! The user's keys and calls as code, in Python or in SQL.
//!
//! A profile knows an expression by Spark's name for it, such as `concat(user-, id)`, which quotes
//! nothing. The quotes are put back from what the fold is known to read. Whatever that leaves in
//! doubt becomes `…`, for the user to fill in.

use keyfold_types::quote_if_needed;

use crate::Terms;

const GAP: &str = "…";

/// Words that an operand follows, and words that end one.
const KEYWORDS: &str = "AND AS CASE DISTINCT ELSE ILIKE IN IS LIKE NOT OR THEN WHEN div";
const CONSTANTS: &str = "END NULL false true";

#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub terms: &'a Terms,
    pub is_sql: bool,
}

impl Code<'_> {
    /// The column or the expression of this name, as an argument of a call.
    pub fn column(self, name: &str) -> String {
        let is_listed = !name.contains('(') && self.terms.columns.iter().any(|it| it == name);
        let is_column = !name.contains(GAP) && (is_listed || quote_if_needed(name) == name);
        let sql = match is_column {
            true => quote_if_needed(name),
            false => self.expression(name).unwrap_or_else(|| GAP.into()),
        };
        match (self.is_sql, is_column) {
            (true, _) => sql,
            (false, true) if name.contains(['.', '`']) => python_text(&sql),
            (false, true) => python_text(name),
            (false, false) => format!("F.expr({})", python_text(&sql)),
        }
    }

    pub fn columns(self, names: &[&str]) -> String {
        let columns: Vec<String> = names.iter().map(|name| self.column(name)).collect();
        columns.join(", ")
    }

    fn expression(self, name: &str) -> Option<String> {
        // Such a column was computed before the fold, from columns that it does not know.
        let is_opaque = |column: &String| column.contains('(') && name.contains(column);
        if name.contains(GAP) || name.contains("lambda") || self.terms.columns.iter().any(is_opaque)
        {
            return None;
        }
        let (mut sql, mut rest, mut after_operand) = (String::new(), name, false);
        while !rest.is_empty() {
            let token = self.token(rest, &sql, after_operand)?;
            sql += &token.sql;
            (rest, after_operand) = (&rest[token.length..], token.ends_operand);
        }
        Some(sql)
    }

    /// What `rest` begins with. `before` is the SQL so far.
    fn token(self, rest: &str, before: &str, after_operand: bool) -> Option<Token> {
        let is_empty_call = before.ends_with('(') && rest.starts_with(')');
        if !after_operand && !is_empty_call {
            let column = longest(&self.terms.columns, rest);
            match (column, longest(&self.terms.texts, rest)) {
                (Some(column), Some(text)) if column == text => return None,
                (Some(column), text) if text.is_none_or(|text| text.len() < column.len()) => {
                    return Some(Token::operand(column, quote_if_needed(column)));
                }
                (_, Some(text)) => return Some(Token::operand(text, sql_text(text))),
                _ => {}
            }
        }
        let (word, after) = rest.split_at(rest.find(BOUNDARIES).unwrap_or(rest.len()));
        let is_among = |words: &str| words.split(' ').any(|known| known == word);
        let is_operator = word.chars().all(|letter| "+-*/%<>=!&|^~".contains(letter));
        let is_field = (word.split_once('.'))
            .is_some_and(|(column, _)| self.terms.columns.iter().any(|it| it == column));
        let is_number = !word.starts_with(char::is_alphabetic) && word.parse::<f64>().is_ok();
        Some(match word {
            "" if rest.starts_with(", ") => Token::same(", ", false),
            "" if rest.starts_with(' ') => Token::same(" ", after_operand),
            "" => Token::same(&rest[..1], rest.starts_with([')', ']'])),
            _ if after.starts_with('(') => Token::same(word, false),
            _ if (is_operator || is_among(KEYWORDS)) && after.starts_with(' ') => {
                Token::same(&rest[..=word.len()], false)
            }
            _ if is_among(CONSTANTS) => Token::same(word, true),
            _ if after_operand || word.contains('\'') => return None,
            _ if is_number || is_field || before.ends_with(" AS ") => Token::same(word, true),
            // It is no column, so it is a text that planning has turned into something else.
            _ => Token::operand(word, sql_text(word)),
        })
    }
}

const BOUNDARIES: [char; 6] = [' ', ',', '(', ')', '[', ']'];

struct Token {
    /// Its bytes in the name.
    length: usize,
    sql: String,
    ends_operand: bool,
}

impl Token {
    fn same(shown: &str, ends_operand: bool) -> Self {
        Self {
            ends_operand,
            ..Self::operand(shown, shown.to_owned())
        }
    }

    fn operand(shown: &str, sql: String) -> Self {
        Self {
            length: shown.len(),
            sql,
            ends_operand: true,
        }
    }
}

/// The longest of `terms` that is a whole operand at the start of `rest`.
fn longest<'a>(terms: &'a [String], rest: &str) -> Option<&'a str> {
    let is_whole =
        |after: &str| after.is_empty() || after.starts_with(BOUNDARIES) && !after.starts_with('(');
    let terms = terms.iter().map(String::as_str);
    terms
        .filter(|term| rest.strip_prefix(term).is_some_and(is_whole))
        .max_by_key(|term| term.len())
}

/// A string literal. JSON's are also Python's.
fn python_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn sql_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}

/// The function and the arguments of a call such as `count(DISTINCT page)`.
pub(super) fn parts(call: &str) -> (&str, &str) {
    let (function, rest) = call.split_once('(').unwrap_or((call, ""));
    let arguments = rest
        .rsplit_once(')')
        .map_or(rest, |(arguments, _)| arguments);
    (function, arguments.trim_start_matches("DISTINCT "))
}

/// The first argument of a call, such as the value of a `listagg` without its separator.
pub(super) fn first_argument(call: &str) -> &str {
    let (arguments, mut depth) = (parts(call).1, 0);
    let end = arguments.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    });
    end.map_or(arguments, |end| &arguments[..end])
}
