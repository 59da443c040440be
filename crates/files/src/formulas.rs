//! Keeps text in a CSV file from being run by a spreadsheet, in a way that can be undone.
//!
//! A text that would start a formula gets an apostrophe before it. So does one that already has
//! apostrophes before a formula, and taking one away therefore always gives the text back.
//!
//! Other programs' files have such apostrophes too, as in `'-quoted-'`, and must keep them. So a
//! record with an escaped text has quotes around all its values, and any other has them only where
//! it must. Programs that quote by need or by habit do not write that.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use keyfold_meter::Task;

use crate::csv::Fields;
use crate::export::needs_quotes;
use crate::failure::Attempt;

/// The option, of reads and writes alike, that `--keep-formulas` switches off.
pub(crate) const OPTION: &str = "escapeFormulas";

/// A signed number, a telephone number, a lone dash and a `@name` call nothing, and stay as they
/// are.
#[inline]
pub(crate) fn needs_escape(text: &str) -> bool {
    let is_passed = |byte: &u8| *byte == b'\'' || *byte <= b' ';
    let start = text.bytes().take_while(is_passed).count();
    match &text.as_bytes()[start..] {
        [b'=', _, ..] => true,
        [b'+' | b'-', rest @ ..] => !rest.iter().all(|byte| b"0123456789., ".contains(byte)),
        [b'@', rest @ ..] => !rest.iter().all(|b| b.is_ascii_alphanumeric() || *b == b'_'),
        _ => false,
    }
}

pub(crate) fn unescaped(text: &str) -> &str {
    let formula = text.strip_prefix('\'').filter(|rest| needs_escape(rest));
    formula.unwrap_or(text)
}

fn is_escaped(text: &str) -> bool {
    unescaped(text).len() < text.len()
}

/// Who wrote a record, as far as its quotes tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// It has no escape, and no quotes to spare.
    Anyone,
    Keyfold,
    /// It looks escaped, but all its values needed their quotes.
    InDoubt,
    Another,
}

impl Author {
    /// `fields` are those of `record`.
    pub(crate) fn of(fields: &Fields, record: &str) -> Self {
        let separator = fields.dialect.separator.bytes().next().unwrap_or(b',');
        let (mut has_escape, mut has_bare, mut has_spare) = (false, false, false);
        for position in 0..fields.count() {
            let (value, is_quoted) = (fields.written(record, position), fields.is_quoted(position));
            has_escape |= is_escaped(value);
            has_bare |= !is_quoted && !value.is_empty();
            has_spare |= is_quoted && !needs_quotes(value, separator);
        }
        match (has_escape, has_spare) {
            (false, false) => Self::Anyone,
            (true, true) if !has_bare => Self::Keyfold,
            (true, false) if !has_bare => Self::InDoubt,
            _ => Self::Another,
        }
    }

    /// That of a file, from those of its first records.
    pub(crate) fn of_file(records: impl Iterator<Item = Self> + Clone) -> Self {
        let mut telling = [Self::Another, Self::Keyfold].into_iter();
        let told = telling.find(|&author| records.clone().any(|other| other == author));
        told.unwrap_or(Self::Anyone)
    }
}

/// A column of text as it was before it was escaped, in the rows that keyfold wrote.
pub(crate) fn restore(
    column: ArrayRef,
    source: &str,
    mut is_own: impl FnMut(usize) -> Attempt<bool>,
) -> Attempt<ArrayRef> {
    let is_marked = |view: &u128| (view >> 32) as u8 == b'\'';
    let texts = column.as_string_view_opt();
    let Some(texts) = texts.filter(|texts| texts.views().iter().any(is_marked)) else {
        return Ok(column);
    };
    let mut count = 0;
    let restored = texts.iter().enumerate().map(|(row, text)| {
        let is_ours = text.is_some_and(is_escaped) && is_own(row)?;
        count += u64::from(is_ours);
        Ok(if is_ours { text.map(unescaped) } else { text })
    });
    let restored = restored.collect::<Attempt<StringViewArray>>()?;
    if count == 0 {
        return Ok(column);
    }
    let message = format!("Formulas in {source} are read without the ' before them: {{count}}.");
    Task::current().notice(&message, "--keep-formulas leaves it there.", count);
    Ok(Arc::new(restored))
}
