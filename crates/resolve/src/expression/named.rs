//! Arguments given as `name => value`, put in their places.

use keyfold_syntax::{Call, Expr, Literal};
use keyfold_types::{DataType, Result, quote};

use crate::resolver::invalid;

/// The parameters of `mask` with their defaults. Spark's other scalar functions have no names.
fn parameters(function: &str) -> Option<Vec<(&'static str, Option<Expr>)>> {
    let text = |default: &str| Some(Expr::literal(default.to_owned()));
    function.eq_ignore_ascii_case("mask").then(|| {
        vec![
            ("str", None),
            ("upperChar", text("X")),
            ("lowerChar", text("x")),
            ("digitChar", text("n")),
            (
                "otherChar",
                Some(Expr::Literal(Literal::Null(DataType::Null))),
            ),
        ]
    })
}

/// The call with every argument in its position, if any was given by name.
pub(super) fn by_position(call: &Call) -> Result<Option<Call>> {
    let is_named = |argument: &Expr| matches!(argument, Expr::NamedArgument { .. });
    let Some(first_named) = call.arguments.iter().position(is_named) else {
        return Ok(None);
    };
    let wrong = |condition, why: String| {
        let message = format!("{} {why}.", quote(&call.name));
        invalid(condition, message, "Give the arguments by position.")
    };
    let parameters = parameters(&call.name).ok_or_else(|| {
        wrong(
            "NAMED_PARAMETERS_NOT_SUPPORTED",
            "takes no named arguments".into(),
        )
    })?;
    let mut given: Vec<_> = call.arguments[..first_named]
        .iter()
        .cloned()
        .map(Some)
        .collect();
    given.resize(parameters.len().max(first_named), None);
    for argument in &call.arguments[first_named..] {
        let Expr::NamedArgument { name, value } = argument else {
            let why = "has an argument without a name after a named one";
            return Err(wrong("UNEXPECTED_POSITIONAL_ARGUMENT", why.into()));
        };
        let place = parameters
            .iter()
            .position(|(known, _)| known.eq_ignore_ascii_case(name));
        let place = place.ok_or_else(|| {
            wrong(
                "UNRECOGNIZED_PARAMETER_NAME",
                format!("has no parameter {}", quote(name)),
            )
        })?;
        if given[place].replace(Expr::clone(value)).is_some() {
            let why = format!("was given {} twice", quote(name));
            return Err(wrong("DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT", why));
        }
    }
    for (argument, (name, default)) in given.iter_mut().zip(parameters) {
        let missing = || {
            wrong(
                "REQUIRED_PARAMETER_NOT_FOUND",
                format!("needs {}", quote(name)),
            )
        };
        *argument = Some(argument.take().or(default).ok_or_else(missing)?);
    }
    Ok(Some(Call {
        arguments: given.into_iter().flatten().collect(),
        ..call.clone()
    }))
}
