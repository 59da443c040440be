//! Plans in their authors' words: columns by name, and expressions as SQL has them.

use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use itertools::Itertools;

pub(crate) use keyfold_resolve::column_name;

/// A line of a plan is cut off after about this many letters, and an expression at this depth.
const LETTERS: usize = 400;
const DEPTH: usize = 12;

/// A `CASE` shows this many of its branches.
const LISTED: usize = 8;

/// Text in which ids stand for columns, as in `amount__2@1`, with their names instead.
pub(crate) fn readable(text: &str) -> String {
    let is_in_id = |letter: char| letter.is_ascii_alphanumeric() || "_@".contains(letter);
    let pieces = text.split_inclusive(|letter| !is_in_id(letter));
    let named = pieces.map(|piece| {
        let word = piece.trim_end_matches(|letter| !is_in_id(letter));
        let id = match word.rsplit_once('@') {
            Some((id, index)) if !id.is_empty() && index.parse::<usize>().is_ok() => id,
            _ => word,
        };
        column_name(id) + &piece[word.len()..]
    });
    named.collect()
}

/// As many of `items` as fit a line, with commas between them.
pub(crate) fn listed(items: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    for item in items {
        if !text.is_empty() {
            text += ", ";
        }
        if text.len() > LETTERS {
            return text + "…";
        }
        text += &item;
    }
    text
}

pub(super) fn shortened(text: String) -> String {
    match text.char_indices().nth(LETTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// A column that is computed, as in `a + 1 AS b`. `id` is that of the result.
pub(crate) fn computed(expression: &PhysicalExprRef, id: &str) -> Option<String> {
    let (name, formula) = (column_name(id), written(expression));
    // A column that the job did not name is called after its expression, or by the engine.
    let is_named = name != formula && !name.contains('(') && !name.starts_with("computed_");
    (!expression.is::<Column>()).then(|| match is_named {
        true => format!("{formula} AS {name}"),
        false => formula,
    })
}

pub(crate) fn written(expression: &PhysicalExprRef) -> String {
    shortened(write(expression, 0, false))
}

/// An operation that `is_operand` of another is put in brackets.
fn write(expression: &PhysicalExprRef, depth: usize, is_operand: bool) -> String {
    let part = |part: &PhysicalExprRef| write(part, depth + 1, false);
    let operand = |part: &PhysicalExprRef| write(part, depth + 1, true);
    let infix = |left, operator: &str, right| match is_operand {
        false => format!("{} {operator} {}", operand(left), operand(right)),
        true => format!("({} {operator} {})", operand(left), operand(right)),
    };
    if depth > DEPTH {
        "…".into()
    } else if let Some(column) = expression.downcast_ref::<Column>() {
        column_name(column.name())
    } else if let Some(literal) = expression.downcast_ref::<Literal>() {
        match literal.value() {
            ScalarValue::Utf8View(Some(text)) => format!("'{text}'"),
            value => value.to_string(),
        }
    } else if let Some(binary) = expression.downcast_ref::<BinaryExpr>() {
        infix(binary.left(), &binary.op().to_string(), binary.right())
    } else if let Some(like) = expression.downcast_ref::<LikeExpr>() {
        let not = if like.negated() { "NOT " } else { "" };
        let word = if like.case_insensitive() {
            "ILIKE"
        } else {
            "LIKE"
        };
        infix(like.expr(), &format!("{not}{word}"), like.pattern())
    } else if let Some(case) = expression.downcast_ref::<CaseExpr>() {
        let subject = case.expr().map(part);
        let branches = case.when_then_expr().iter().take(LISTED);
        let branches =
            branches.map(|(when, then)| format!("WHEN {} THEN {}", part(when), part(then)));
        let more = (case.when_then_expr().len() > LISTED).then(|| "…".to_owned());
        let otherwise = case
            .else_expr()
            .map(|value| format!("ELSE {}", part(value)));
        let mut parts = subject
            .into_iter()
            .chain(branches)
            .chain(more)
            .chain(otherwise);
        format!("CASE {} END", parts.join(" "))
    } else if let Some(test) = expression.downcast_ref::<InListExpr>() {
        let not = if test.negated() { "NOT " } else { "" };
        format!(
            "{} {not}IN ({})",
            operand(test.expr()),
            listed(test.list().iter().map(part))
        )
    } else if let Some(cast) = expression.downcast_ref::<CastExpr>() {
        write(cast.expr(), depth, is_operand)
    } else if let Some(not) = expression.downcast_ref::<NotExpr>() {
        format!("NOT {}", operand(not.arg()))
    } else if let Some(test) = expression.downcast_ref::<IsNullExpr>() {
        format!("{} IS NULL", operand(test.arg()))
    } else if let Some(test) = expression.downcast_ref::<IsNotNullExpr>() {
        format!("{} IS NOT NULL", operand(test.arg()))
    } else if let Some(call) = expression.downcast_ref::<ScalarFunctionExpr>() {
        match (call.name(), call.args()) {
            // It evens out NaNs and zeros for a comparison, and is not in the job.
            ("normalize", [value]) => write(value, depth, is_operand),
            (name, [left, right]) if !name.starts_with(char::is_alphabetic) => {
                infix(left, name, right)
            }
            (name, arguments) => format!("{name}({})", arguments.iter().map(part).join(", ")),
        }
    } else {
        readable(&shortened(expression.to_string()))
    }
}
