//! Arguments given as `name => value`, put in their places.

use keyfold_syntax::{Call, Expr, Literal};
use keyfold_types::{DataType, Error, Result, quote};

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
    if !call.arguments.iter().any(is_named) {
        return Ok(None);
    }
    let parameters = parameters(&call.name).ok_or_else(|| {
        let why = "takes no named arguments";
        wrong_call(call, "NAMED_PARAMETERS_NOT_SUPPORTED", why)
    })?;
    Ok(Some(Call {
        arguments: in_order(call, parameters)?.into(),
        ..call.clone()
    }))
}

/// An argument for each of `parameters`: the one in its place, the one of its name, or its default.
pub(super) fn in_order(call: &Call, parameters: Vec<(&str, Option<Expr>)>) -> Result<Vec<Expr>> {
    let unnamed = call.arguments.iter().take_while(|each| !is_named(each));
    let mut given: Vec<_> = unnamed.cloned().map(Some).collect();
    let named = &call.arguments[given.len()..];
    given.resize(parameters.len().max(given.len()), None);
    for argument in named {
        let Expr::NamedArgument { name, value } = argument else {
            let why = "has an argument without a name after a named one";
            return Err(wrong_call(call, "UNEXPECTED_POSITIONAL_ARGUMENT", why));
        };
        let place = parameters
            .iter()
            .position(|(known, _)| known.eq_ignore_ascii_case(name));
        let place = place.ok_or_else(|| {
            let why = format!("has no parameter {}", quote(name));
            wrong_call(call, "UNRECOGNIZED_PARAMETER_NAME", &why)
        })?;
        if given[place].replace(Expr::clone(value)).is_some() {
            let why = format!("was given {} twice", quote(name));
            return Err(wrong_call(
                call,
                "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT",
                &why,
            ));
        }
    }
    for (argument, (name, default)) in given.iter_mut().zip(parameters) {
        let missing = || {
            let why = format!("needs {}", quote(name));
            wrong_call(call, "REQUIRED_PARAMETER_NOT_FOUND", &why)
        };
        *argument = Some(argument.take().or(default).ok_or_else(missing)?);
    }
    Ok(given.into_iter().flatten().collect())
}

fn is_named(argument: &Expr) -> bool {
    matches!(argument, Expr::NamedArgument { .. })
}

fn wrong_call(call: &Call, condition: &'static str, why: &str) -> Error {
    let message = format!("{} {why}.", quote(&call.name));
    invalid(condition, message, "Give all the arguments by position.")
}
