//! How a function is declared, and how it is found by name.

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use keyfold_types::{Error, Result, Semantics, quote};

use crate::binding::{Call, Omitted, Param};
use crate::kernel::Args;
use crate::library::{CATEGORIES, refusal};
use crate::{CastMode, Typed};

/// One scalar function or operator, under all its names.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    names: &'static str,
    summary: &'static str,
    pub(crate) params: &'static [Param],
    pub(crate) optional: usize,
    pub(crate) defaults: &'static [Omitted],
    pub(crate) variadic: bool,
    pub(crate) lambdas: usize,
    pub(crate) result: Param,
    pub(crate) nulls: Nulls,
    /// A null among this many leading arguments makes the result null.
    pub(crate) strict: usize,
    /// The arguments of which some values are an error.
    pub(crate) rejects: &'static [usize],
    pub(crate) tries: bool,
    pub(crate) varies: Varies,
    pub(crate) naming: Naming,
    pub(crate) binder: Option<fn(&mut Call) -> Result<Typed>>,
    pub(crate) kernel: Option<fn(&Args) -> Result<ArrayRef>>,
}

/// When Spark marks the result as nullable.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Nulls {
    WithArguments,
    /// Also outside ANSI mode, where failures are nulls.
    OnFailure,
    Always,
    Never,
}

/// What the result depends on, besides the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Varies {
    Never,
    /// The time at which the query started.
    ByQuery,
    /// Chance, or the row's position.
    ByRow,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Naming {
    AsCalled,
    /// In capitals when called by its first name.
    Capitalized,
    Fixed(&'static str),
    Infix(&'static str),
}

/// Starts a declaration. `names` are separated by spaces.
pub(crate) const fn function(names: &'static str, summary: &'static str) -> Function {
    Function {
        names,
        summary,
        params: &[],
        optional: 0,
        defaults: &[],
        variadic: false,
        lambdas: 0,
        result: Param::Any,
        nulls: Nulls::WithArguments,
        strict: usize::MAX,
        rejects: &[],
        tries: false,
        varies: Varies::Never,
        naming: Naming::AsCalled,
        binder: None,
        kernel: None,
    }
}

/// Declares a kernel that only other functions call.
pub(crate) const fn internal(name: &'static str) -> Function {
    function(name, "")
}

impl Function {
    /// In lower case, the usual one first.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    /// One line of reference text.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// The heading under which the reference lists it.
    pub fn category(&self) -> &'static str {
        let holds = |table: &[Self]| table.iter().any(|other| other.names == self.names);
        CATEGORIES
            .iter()
            .find(|(_, table)| holds(table))
            .map_or("", |(name, _)| name)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    pub(crate) const fn takes(self, params: &'static [Param]) -> Self {
        Self { params, ..self }
    }

    /// The last `optional` parameters may be left out.
    pub(crate) const fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    /// The values of the last parameters when they are left out. They show in the result's name.
    pub(crate) const fn defaults(self, defaults: &'static [Omitted]) -> Self {
        Self {
            defaults,
            optional: defaults.len(),
            ..self
        }
    }

    /// The last parameter repeats.
    pub(crate) const fn variadic(self) -> Self {
        Self {
            variadic: true,
            ..self
        }
    }

    /// Up to this many lambdas follow the other arguments.
    pub(crate) const fn lambdas(self, lambdas: usize) -> Self {
        Self { lambdas, ..self }
    }

    /// Without this or a binder, the result has the type of the first argument.
    pub(crate) const fn returns(self, result: Param) -> Self {
        Self { result, ..self }
    }

    pub(crate) const fn nullable(self) -> Self {
        Self {
            nulls: Nulls::Always,
            ..self
        }
    }

    /// It fails in ANSI mode, and gives null outside it.
    pub(crate) const fn fallible(self) -> Self {
        Self {
            nulls: Nulls::OnFailure,
            ..self
        }
    }

    /// Some values of the arguments at these indices are an error. Unless those are literals, a
    /// call then sees only the rows that `AND`, `OR` and `coalesce` leave open.
    pub(crate) const fn rejects(self, rejects: &'static [usize]) -> Self {
        Self { rejects, ..self }
    }

    pub(crate) const fn never_null(self) -> Self {
        Self {
            nulls: Nulls::Never,
            strict: 0,
            ..self
        }
    }

    /// The kernel itself deals with nulls in all but the first `strict` arguments.
    pub(crate) const fn strict_in(self, strict: usize) -> Self {
        Self { strict, ..self }
    }

    /// The twin of this function that gives null where this one fails.
    pub(crate) const fn tried(self, names: &'static str, summary: &'static str) -> Self {
        Self {
            names,
            summary,
            tries: true,
            naming: Naming::AsCalled,
            ..self
        }
    }

    pub(crate) const fn varies(self, varies: Varies) -> Self {
        Self { varies, ..self }
    }

    pub(crate) const fn capitalized(self) -> Self {
        Self {
            naming: Naming::Capitalized,
            ..self
        }
    }

    pub(crate) const fn shown_as(self, name: &'static str) -> Self {
        Self {
            naming: Naming::Fixed(name),
            ..self
        }
    }

    pub(crate) const fn infix(self, symbol: &'static str) -> Self {
        Self {
            naming: Naming::Infix(symbol),
            ..self
        }
    }

    /// Takes over once the arguments fit the parameters: to check or cast them further, and then
    /// to [`Call::finish`] with a type, or to build the result from other functions.
    pub(crate) const fn binds(self, binder: fn(&mut Call) -> Result<Typed>) -> Self {
        Self {
            binder: Some(binder),
            ..self
        }
    }

    pub(crate) const fn runs(self, kernel: fn(&Args) -> Result<ArrayRef>) -> Self {
        Self {
            kernel: Some(kernel),
            ..self
        }
    }

    fn is_public(&self) -> bool {
        !self.summary.is_empty()
    }
}

static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
    let all = CATEGORIES.iter().flat_map(|(_, table)| *table);
    all.flat_map(|function| function.names().map(move |name| (name, function)))
        .collect()
});

/// Finds any function, internal ones too, by its name in lower case.
pub(crate) fn lookup(name: &str) -> Result<&'static Function> {
    BY_NAME
        .get(name)
        .copied()
        .ok_or_else(|| Error::internal(format_args!("no function {name}")))
}

fn find(name: &str) -> Option<&'static Function> {
    BY_NAME
        .get(name.to_lowercase().as_str())
        .copied()
        .filter(|function| function.is_public())
}

/// Every function that a query can call, in the order of the reference.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    CATEGORIES
        .iter()
        .flat_map(|(_, table)| *table)
        .filter(|function| function.is_public())
}

pub fn is_function(name: &str) -> bool {
    find(name).is_some()
}

fn start<'a>(name: &str, args: Vec<Typed>, semantics: &'a Semantics) -> Result<Call<'a>> {
    let function = find(name).ok_or_else(|| unknown(name))?;
    Ok(Call::new(
        function,
        &name.to_lowercase(),
        args,
        CastMode::of(semantics),
        semantics,
    ))
}

fn unknown(name: &str) -> Error {
    if let Some(family) = refusal(&name.to_lowercase()) {
        return Error::unsupported(format_args!("the {family} function {}", quote(name)));
    }
    Error::analysis(
        "UNRESOLVED_ROUTINE",
        format!("There is no function {}.", quote(name)),
    )
    .with_parameter("routineName", quote(name))
}

/// Calls a function or operator by its name in any case.
pub fn call(name: &str, args: Vec<Typed>, semantics: &Semantics) -> Result<Typed> {
    start(name, args, semantics)?.bind()
}

/// Whether the result depends on chance or on the row's position.
pub fn varies_by_row(name: &str) -> bool {
    find(name).is_some_and(|function| function.varies == Varies::ByRow)
}

/// Whether the call is repeatable over several partitions only through [`call_at_row`].
pub fn uses_row_id(name: &str, argument_count: usize) -> bool {
    find(name).is_some_and(|function| {
        function.varies == Varies::ByRow && function.params.len() == argument_count
    })
}

/// As [`call`], given each row's id: a long that holds its partition above bit 33, and below that
/// its position in the partition. [`call`] takes all rows to be of partition 0.
pub fn call_at_row(
    name: &str,
    args: Vec<Typed>,
    row_id: Typed,
    semantics: &Semantics,
) -> Result<Typed> {
    let mut call = start(name, args, semantics)?;
    call.row_id = Some(row_id);
    call.bind()
}

/// An argument of a higher-order function.
#[derive(Clone, Debug)]
pub enum Argument {
    Value(Typed),
    /// The names of a lambda's parameters.
    Lambda(Vec<String>),
}

/// Resolves the body of the lambda that is the argument at an index, given its parameters.
pub type LambdaBinder<'a> = dyn FnMut(usize, &[Typed]) -> Result<Typed> + 'a;

/// As [`call`], where some arguments are lambdas.
pub fn call_higher_order(
    name: &str,
    arguments: Vec<Argument>,
    body: &mut LambdaBinder,
    semantics: &Semantics,
) -> Result<Typed> {
    let mut call = start(name, Vec::new(), semantics)?;
    for argument in arguments {
        match argument {
            Argument::Value(value) if call.lambdas.is_empty() => call.args.push(value),
            Argument::Value(value) => {
                return Err(call.mismatch(
                    "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                    format!("{} is not a lambda", value.name),
                ));
            }
            Argument::Lambda(parameters) => call.lambdas.push(parameters),
        }
    }
    let mut body = |index, parameters: &[Typed]| body(index, parameters);
    call.lambda_binder = Some(&mut body);
    call.bind()
}
