//! `LIKE`. It is DataFusion's own, by which files are pruned, unless that would need a regular
//! expression for what a few searches can tell.

use arrow::array::ArrayRef;
use datafusion_expr::{Expr, Like};
use keyfold_types::{DataType, Error, Result};
use memchr::memmem::Finder;

use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Bool, Text};
use crate::kernel::Args;
use crate::registry::{Function, function, internal};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "like",
        "Whether text matches a pattern, in which % is any text and _ any character.",
    )
    .takes(&[Text, Text, Text])
    .optional(1)
    .binds(|c| {
        c.name = format!("{} LIKE {}", c.args[0].name, c.args[1].name);
        bind_like(c, false)
    }),
    function("ilike", "As `like`, in any case.")
        .takes(&[Text, Text, Text])
        .optional(1)
        .binds(|c| {
            c.name_after(2);
            bind_like(c, true)
        }),
    internal("like_pattern")
        .takes(&[Text, Text])
        .rejects(&[0])
        .runs(like_pattern),
    internal("like_pieces")
        .takes(&[Text, Text])
        .returns(Bool)
        .runs(like_pieces),
];

/// For a constant pattern of plain pieces between percent signs.
fn like_pieces(a: &Args) -> Result<ArrayRef> {
    let texts = a.texts(0);
    let mut pieces = a.texts(1).at(0).split('%').map(str::as_bytes);
    let (first, last) = (
        pieces.next().unwrap_or_default(),
        pieces.next_back().unwrap_or_default(),
    );
    let inner: Vec<_> = pieces.map(Finder::new).collect();
    // The pieces are short, and comparing bytes in place saves a call for each row.
    let same = |a: &[u8], b: &[u8]| a.iter().zip(b).all(|(a, b)| a == b);
    a.map_test(|row| {
        let text = texts.at(row).as_bytes();
        let Some(end) = text
            .len()
            .checked_sub(last.len())
            .filter(|end| *end >= first.len())
        else {
            return false;
        };
        let mut rest = &text[first.len()..end];
        same(text, first)
            && same(&text[end..], last)
            && inner.iter().all(|piece| {
                let found = piece.find(rest);
                rest = &rest[found.map_or(0, |at| at + piece.needle().len())..];
                found.is_some()
            })
    })
}

fn bind_like(c: &mut Call, any_case: bool) -> Result<Typed> {
    let escape = if c.args.len() == 3 {
        c.constant_text(2)?.unwrap_or_default()
    } else {
        "\\".into()
    };
    if escape.chars().count() != 1 {
        let message = format!("The escape '{escape}' is not one character.");
        return Err(
            Error::analysis("INVALID_ESCAPE_CHAR", message).with_hint("Give a single character.")
        );
    }
    if escape != "\\" && !any_case {
        c.name += &format!(" ESCAPE '{escape}'");
    }
    c.args.truncate(2);
    c.args[1] = c.invoke(
        "like_pattern",
        vec![c.args[1].clone(), Typed::string(&escape)],
    )?;
    let pattern = c.args[1]
        .as_literal()
        .and_then(|pattern| pattern.try_as_str()?);
    let has_pieces =
        |pattern: &str| pattern.trim_matches('%').contains('%') && !pattern.contains(['_', '\\']);
    if !any_case && pattern.is_some_and(has_pieces) {
        return c.forward("like_pieces");
    }
    c.native(DataType::Boolean, |[text, pattern]| {
        Expr::Like(Like::new(
            false,
            text.into(),
            pattern.into(),
            None,
            any_case,
        ))
    })
}

/// Checks a pattern's escapes, and writes them with the backslash that Arrow expects.
fn like_pattern(a: &Args) -> Result<ArrayRef> {
    let (patterns, escapes) = (a.texts(0), a.texts(1));
    a.try_each_text(&mut |row, out| {
        let mut rest = patterns[row].chars();
        while let Some(mut character) = rest.next() {
            let is_escape = |character| escapes[row].starts_with(character);
            let escaped = is_escape(character);
            if escaped {
                character = rest
                    .next()
                    .filter(|next| matches!(next, '%' | '_') || is_escape(*next))
                    .ok_or_else(|| {
                        Error::analysis(
                            "INVALID_FORMAT.ESC_IN_THE_MIDDLE",
                            format!("The pattern '{}' has a stray escape.", &patterns[row]),
                        )
                        .with_hint("The escape character goes only before %, _ or itself.")
                    })?;
            }
            if character == '\\' || (escaped && matches!(character, '%' | '_')) {
                out.push('\\');
            }
            out.push(character);
        }
        Ok(Some(()))
    })
}
