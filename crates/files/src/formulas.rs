//! Keeps text in a CSV file from being run by a spreadsheet, in a way that can be undone.
//!
//! A text that would start a formula gets an apostrophe before it. So does one that already has
//! apostrophes before a formula, and taking one away therefore always gives the text back.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use keyfold_meter::Task;

/// The option, of reads and writes alike, that `--keep-formulas` switches off.
pub(crate) const OPTION: &str = "escapeFormulas";

/// A signed number, a telephone number, a lone dash and a `@name` call nothing, and stay as they are.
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

/// A column of text as it was before it was escaped.
pub(crate) fn restore(column: ArrayRef, source: &str) -> ArrayRef {
    let is_marked = |view: &u128| (view >> 32) as u8 == b'\'';
    let texts = column.as_string_view_opt();
    let Some(texts) = texts.filter(|texts| texts.views().iter().any(is_marked)) else {
        return column;
    };
    let is_escaped = |text: &&str| unescaped(text).len() < text.len();
    let count = texts.iter().flatten().filter(is_escaped).count();
    if count == 0 {
        return column;
    }
    let message = format!("Formulas in {source} are read without the ' before them: {{count}}.");
    Task::current().notice(&message, "--keep-formulas leaves it there.", count as u64);
    let restored = texts.iter().map(|text| text.map(unescaped));
    Arc::new(restored.collect::<StringViewArray>())
}
