//! Calls of functions: sends each kind to its own module, and scalar ones to the registry.

use itertools::Itertools;
use keyfold_functions::{Argument, Typed};
use keyfold_syntax::{Call, Expr, Subquery};
use keyfold_types::{DataType, Error, Result, name_key, quote};

use super::generator::is_generator;
use super::named::by_position;
use super::positional::is_window_function;
use super::{Clause, Over, Site, without_alias};
use crate::reference::with_nearest_functions;
use crate::resolver::{Resolver, invalid};
use crate::steps::{Step, StepId};

impl Resolver<'_> {
    pub(super) fn function(&mut self, site: &mut Site, call: &Call) -> Result<Typed> {
        match self.python(call) {
            Some(python) if python.role.is_aggregate() => return self.aggregate_call(site, call),
            Some(python) => return self.python_scalar(site, call, python),
            None => {}
        }
        if let Some(defined) = self.defined(&call.name) {
            return self.defined_value(site, call, &defined);
        }
        if let Some(call) = by_position(call)? {
            return self.function(site, &call);
        }
        let name = call.name.to_lowercase();
        if keyfold_fold::is_aggregate(&name) {
            return self.aggregate_call(site, call);
        }
        if is_window_function(&name) {
            return Err(invalid(
                "WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE",
                format!("`{name}` works only over a window."),
                "Add .over(Window.partitionBy(...).orderBy(...)), or OVER (...) in SQL.",
            ));
        }
        refuse_aggregate_clauses(call)?;
        if let Some(chain) = self.chain(site, &name, call)? {
            return Ok(chain);
        }
        if is_generator(&name) {
            return Err(misplaced_generator(site, &name));
        }
        if let (
            "not" | "!",
            [
                Expr::Subquery {
                    plan,
                    kind: Subquery::In(values),
                },
            ],
        ) = (name.as_str(), &*call.arguments)
        {
            return self.not_in_subquery(site, plan, values);
        }
        match name.as_str() {
            "grouping" | "grouping_id" => self.grouping_call(site, &name, call),
            "window" | "session_window" => self.time_window(site, call),
            "window_time" => self.window_time(site, call),
            // What `zipWithIndex` sends.
            "distributed_sequence_id" => {
                let number = self.row_number(&mut site.step, Over::running(Vec::new(), Vec::new()));
                let index = self.call("-", [number, Typed::long(1)])?;
                Ok(index.named("distributed_sequence_id()"))
            }
            Call::SHOWN_AS => match &self.arguments(site, &call.arguments)?[..] {
                [value, function, argument] => Ok(value
                    .clone()
                    .named(format!("{}({})", function.name, argument.name))),
                others => Err(wrong_argument_count(&name, "three arguments", others.len())),
            },
            Call::IS_UNKNOWN | Call::IS_NOT_UNKNOWN => self.test_unknown(site, call),
            "struct" | Call::ROW => self.structure(site, &call.arguments, name == Call::ROW),
            "input_file_name" if call.arguments.is_empty() => self.file_name(site, &name),
            "input_file_block_start" | "input_file_block_length" => {
                Err(Error::unsupported(format_args!("the function `{name}`")))
            }
            _ if call
                .arguments
                .iter()
                .any(|argument| matches!(argument, Expr::Lambda { .. })) =>
            {
                self.higher_order(site, call)
            }
            _ => {
                let mut arguments = self.arguments(site, &call.arguments)?;
                if let ("from_json" | "from_csv", Some(schema)) =
                    (name.as_str(), arguments.get_mut(1))
                {
                    *schema = parse_schema(schema)?;
                }
                self.call_at(&mut site.step, &call.name, arguments)
            }
        }
    }

    fn test_unknown(&mut self, site: &mut Site, call: &Call) -> Result<Typed> {
        let arguments = self.arguments(site, &call.arguments)?;
        let is_truth =
            |value: &&Typed| matches!(value.data_type, DataType::Boolean | DataType::Null);
        let Some(value) = arguments.first().filter(is_truth) else {
            return Err(invalid(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                "IS UNKNOWN tests a boolean, and its value has another type.",
                "Write IS NULL.",
            ));
        };
        if call.name == Call::IS_UNKNOWN {
            return self.call("isnull", arguments);
        }
        let name = format!("({} IS NOT UNKNOWN)", value.name);
        Ok(self.call("isnotnull", arguments)?.named(name))
    }

    /// Calls a scalar function that may depend on the place of its row.
    pub fn call_at(
        &mut self,
        step: &mut StepId,
        name: &str,
        arguments: Vec<Typed>,
    ) -> Result<Typed> {
        if !keyfold_functions::uses_row_id(name, arguments.len()) {
            return self.call(name, arguments);
        }
        let row = self.new_column("row", DataType::Long, false);
        *step = self.steps.push(Step::NumberRows {
            input: *step,
            id: row.id.clone(),
        });
        keyfold_functions::call_at_row(name, arguments, row.typed(), &self.semantics)
    }

    /// With stars expanded.
    pub fn arguments(&mut self, site: &mut Site, arguments: &[Expr]) -> Result<Vec<Typed>> {
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            match self.star(site, argument)? {
                Some(members) => values.extend(members.into_iter().map(|(value, _)| value)),
                None => values.push(self.part(site, argument)?),
            }
        }
        Ok(values)
    }

    fn structure(&mut self, site: &mut Site, arguments: &[Expr], is_row: bool) -> Result<Typed> {
        let mut fields = Vec::new();
        let mut shown = Vec::new();
        for argument in arguments {
            if let Some(members) = self.star(site, argument)? {
                shown.extend(
                    members
                        .iter()
                        .map(|(value, column)| match (argument, column) {
                            (
                                Expr::Star {
                                    target: Some(target),
                                    ..
                                },
                                None,
                            ) => format!("{}.{1} AS {1}", target.join("."), value.name),
                            _ => value.name.clone(),
                        }),
                );
                fields.extend(
                    members
                        .into_iter()
                        .map(|(value, _)| (Some(value.name.clone()), value)),
                );
                continue;
            }
            let name = self.field_name(site, argument)?;
            let value = self.part(site, without_alias(argument))?;
            shown.push(match (&name, argument) {
                (Some(name), Expr::Alias { .. }) => format!("{} AS {name}", value.name),
                _ => value.name.clone(),
            });
            fields.push((name, value));
        }
        let title = if is_row {
            let pairs = fields
                .iter()
                .zip(1..)
                .map(|((name, value), place)| match name {
                    Some(name) => format!("{name}, {}", value.name),
                    None => format!("col{place}, {}", value.name),
                });
            format!("named_struct({})", pairs.collect::<Vec<_>>().join(", "))
        } else {
            format!("struct({})", shown.join(", "))
        };
        Ok(keyfold_functions::make_struct(fields, &self.semantics)?.named(title))
    }

    fn check_parameters(&self, names: &[String]) -> Result<()> {
        let key = |name: &&String| name_key(name, self.semantics.case_sensitive);
        match names.iter().duplicates_by(key).next() {
            None => Ok(()),
            Some(twice) => Err(invalid(
                "INVALID_LAMBDA_FUNCTION_CALL.DUPLICATE_ARG_NAMES",
                format!("A lambda has two parameters named {}.", quote(twice)),
                "Give each parameter a name of its own.",
            )),
        }
    }

    fn higher_order(&mut self, site: &mut Site, call: &Call) -> Result<Typed> {
        let mut arguments = Vec::new();
        for argument in call.arguments.iter() {
            arguments.push(match argument {
                Expr::Lambda { parameters, .. } => {
                    self.check_parameters(parameters)?;
                    Argument::Lambda(parameters.clone())
                }
                _ => Argument::Value(self.part(site, argument)?),
            });
        }
        let semantics = self.semantics.clone();
        let mut body = |position: usize, values: &[Typed]| {
            let Some(Expr::Lambda { parameters, body }) = call.arguments.get(position) else {
                return Err(Error::internal("a lambda was expected"));
            };
            let outside = site.parameters.len();
            let named = parameters.iter().cloned().zip(values.iter().cloned());
            site.parameters.extend(named);
            let result = self.part(site, body);
            site.parameters.truncate(outside);
            result
        };
        keyfold_functions::call_higher_order(&call.name, arguments, &mut body, &semantics)
            .map_err(|error| with_nearest_functions(error, &call.name))
    }
}

/// The registry takes a schema as a null of that type.
fn parse_schema(schema: &Typed) -> Result<Typed> {
    let text = schema.constant_string()?.ok_or_else(|| {
        invalid(
            "INVALID_SCHEMA.NON_STRING_LITERAL",
            format!("\"{}\" is not a schema.", schema.name),
            "Pass a constant such as 'a INT, b STRING'.",
        )
    })?;
    Ok(Typed::null(keyfold_syntax::parse_data_type(&text)?).named(text))
}

pub(crate) fn refuse_aggregate_clauses(call: &Call) -> Result<()> {
    let clauses = [
        (call.distinct, "DISTINCT"),
        (call.filter.is_some(), "FILTER"),
        (call.ignore_nulls.is_some(), "IGNORE NULLS or RESPECT NULLS"),
        (!call.within_group.is_empty(), "WITHIN GROUP"),
    ];
    match clauses.iter().find(|(is_there, _)| *is_there) {
        None => Ok(()),
        Some((_, clause)) => Err(invalid(
            "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
            format!("`{}` does not take {clause}.", call.name),
            "Leave that clause out.",
        )),
    }
}

fn misplaced_generator(site: &Site, name: &str) -> Error {
    let (condition, place) = match site.clause {
        Clause::Select | Clause::AggregateArgument => (
            "UNSUPPORTED_GENERATOR.NESTED_IN_EXPRESSIONS",
            "another expression",
        ),
        clause => ("UNSUPPORTED_GENERATOR.OUTSIDE_SELECT", clause.name()),
    };
    invalid(
        condition,
        format!("`{name}` gives rows, so it cannot stand in {place}."),
        "Select it by itself first, and then use its column.",
    )
}

pub(super) fn wrong_argument_count(name: &str, wanted: &str, given: usize) -> Error {
    invalid(
        "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
        format!("`{name}` takes {wanted}, but was given {given}."),
        "Check the call against the function's reference.",
    )
}

pub(super) fn wrong_type(name: &str, wanted: &str, argument: &Typed) -> Error {
    invalid(
        "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
        format!(
            "`{name}` needs {wanted}, but \"{}\" has the type {}.",
            argument.name, argument.data_type
        ),
        "Cast the argument first.",
    )
}

/// The value of an argument that must be a whole number, known before any row is read.
pub(super) fn constant_integer(name: &str, argument: &Typed) -> Result<i64> {
    if !argument.data_type.is_integral() {
        return Err(wrong_type(name, "a whole number", argument));
    }
    argument
        .constant_integer()?
        .ok_or_else(|| not_constant(name, argument))
}

pub(super) fn positive_integer(name: &str, argument: &Typed) -> Result<i64> {
    match constant_integer(name, argument)? {
        value @ 1.. => Ok(value),
        value => Err(invalid(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            format!("`{name}` needs a number above zero, but was given {value}."),
            "Pass 1 or more.",
        )),
    }
}

pub(super) fn not_constant(name: &str, argument: &Typed) -> Error {
    invalid(
        "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT",
        format!(
            "`{name}` needs a constant that is not null, but was given \"{}\".",
            argument.name
        ),
        "Pass a literal value.",
    )
}
