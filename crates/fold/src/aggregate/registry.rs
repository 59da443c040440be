//! Every aggregate function by name, and the checks that all calls share.

use std::ops::RangeInclusive;

use keyfold_types::{Error, Result};

use super::functions::{
    collect, count, covariance, extreme, frequent, histogram, hyperloglog, listagg, logic, mean,
    mode, moments, percentile, pivot, position, sketch, sum, top, union,
};
use super::{Aggregate, Call};

static FAMILIES: &[&[Function]] = &[
    collect::FUNCTIONS,
    count::FUNCTIONS,
    covariance::FUNCTIONS,
    extreme::FUNCTIONS,
    frequent::FUNCTIONS,
    histogram::FUNCTIONS,
    hyperloglog::FUNCTIONS,
    listagg::FUNCTIONS,
    logic::FUNCTIONS,
    mean::FUNCTIONS,
    mode::FUNCTIONS,
    moments::FUNCTIONS,
    percentile::FUNCTIONS,
    pivot::FUNCTIONS,
    position::FUNCTIONS,
    sketch::FUNCTIONS,
    sum::FUNCTIONS,
    top::FUNCTIONS,
    union::FUNCTIONS,
];

pub(super) struct Function {
    names: &'static [&'static str],
    arguments: RangeInclusive<usize>,
    /// Empty for a function that users don't call.
    summary: &'static str,
    bind: fn(&Call) -> Result<Aggregate>,
    takes_order: bool,
    takes_null_clause: bool,
}

impl Function {
    pub const fn new(
        names: &'static [&'static str],
        arguments: RangeInclusive<usize>,
        summary: &'static str,
        bind: fn(&Call) -> Result<Aggregate>,
    ) -> Self {
        Self {
            names,
            arguments,
            summary,
            bind,
            takes_order: false,
            takes_null_clause: false,
        }
    }

    /// Allows `WITHIN GROUP`.
    pub const fn ordered(mut self) -> Self {
        self.takes_order = true;
        self
    }

    /// Allows `IGNORE NULLS` and `RESPECT NULLS`.
    pub const fn with_null_clause(mut self) -> Self {
        self.takes_null_clause = true;
        self
    }
}

fn functions() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

fn find(name: &str) -> Option<&'static Function> {
    functions().find(|function| function.names.iter().any(|n| n.eq_ignore_ascii_case(name)))
}

pub fn is_aggregate(name: &str) -> bool {
    find(name).is_some()
}

/// Each aggregate's name and reference text.
pub fn reference() -> impl Iterator<Item = (&'static str, &'static str)> {
    let public = functions().filter(|function| !function.summary.is_empty());
    public.flat_map(|function| function.names.iter().map(|&name| (name, function.summary)))
}

/// Checks a call by Spark's rules.
pub fn bind(call: &Call) -> Result<Aggregate> {
    let name = &call.name;
    let function =
        find(name).ok_or_else(|| Error::unsupported(format!("the aggregate `{name}`")))?;
    let given = call.plain().len();
    if !function.arguments.contains(&given) {
        let wanted = match (*function.arguments.start(), *function.arguments.end()) {
            (1, 1) => "1 argument".to_owned(),
            (least, most) if least == most => format!("{least} arguments"),
            (least, usize::MAX) => format!("{least} or more arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        let message = format!("`{name}` takes {wanted}, but was given {given}.");
        let hint = format!("Check the call. What it gives: {}", function.summary);
        return Err(Error::analysis("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", message).with_hint(hint));
    }
    let refuse = |clause: &str| {
        let message = format!("`{name}` does not take {clause}.");
        Err(Error::analysis(
            "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
            message,
        )
        .with_hint("Remove the clause."))
    };
    if !call.within_group.is_empty() && !function.takes_order {
        return refuse("WITHIN GROUP");
    }
    if call.ignore_nulls.is_some() && !function.takes_null_clause {
        return refuse("IGNORE NULLS or RESPECT NULLS");
    }
    (function.bind)(call)
}
