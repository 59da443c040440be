//! Keeps text in a CSV file from being run by a spreadsheet, in a way that can be undone.
//!
//! A text that would start a formula gets an apostrophe before it. So does one that already has
//! apostrophes before a formula, and taking one away therefore always gives the text back.
//!
//! Other programs' files have such apostrophes too, as in `'-quoted-'`, and must keep them. So a
//! record with an escaped text has quotes around all its values, below a header that has them only
//! where it must. Programs that quote by need or by habit do not write that.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use keyfold_meter::Task;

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

pub(crate) fn is_escaped(text: &str) -> bool {
    unescaped(text).len() < text.len()
}

/// A column of text as it was before it was escaped, in the rows that have all values in quotes.
pub(crate) fn restore(
    column: ArrayRef,
    source: &str,
    mut is_all_quoted: impl FnMut(usize) -> bool,
) -> ArrayRef {
    let is_marked = |view: &u128| (view >> 32) as u8 == b'\'';
    let texts = column.as_string_view_opt();
    let Some(texts) = texts.filter(|texts| texts.views().iter().any(is_marked)) else {
        return column;
    };
    let mut count = 0;
    let restored = texts.iter().enumerate().map(|(row, text)| {
        let is_ours = text.is_some_and(is_escaped) && is_all_quoted(row);
        count += u64::from(is_ours);
        if is_ours { text.map(unescaped) } else { text }
    });
    let restored: StringViewArray = restored.collect();
    if count == 0 {
        return column;
    }
    let message = format!("Formulas in {source} are read without the ' before them: {{count}}.");
    Task::current().notice(&message, "--keep-formulas leaves it there.", count);
    Arc::new(restored)
}
