//! Calls of aggregate functions, bound to the `fold` crate.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType as ArrowType;
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::{AggregateUDF, Case, Expr as Value};
use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr};
use keyfold_types::{DataType, Error, Result};

use super::{Clause, Site};
use crate::FoldFunction;
use crate::resolver::{Resolver, invalid};
use crate::scope::ColumnRef;
use crate::steps::{Step, StepId};

/// A checked call of an aggregate, to be used over groups or over a window.
pub(crate) struct Fold {
    pub function: Arc<AggregateUDF>,
    pub arguments: Vec<Value>,
    pub filter: Option<Value>,
    pub data_type: DataType,
    pub nullable: bool,
    pub name: String,
}

impl Fold {
    fn over_groups(self) -> Typed {
        let filter = self.filter.map(Box::new);
        let call = AggregateFunction::new_udf(
            self.function,
            self.arguments,
            false,
            filter,
            Vec::new(),
            None,
        );
        Typed::new(
            Value::AggregateFunction(call),
            self.data_type,
            self.nullable,
            self.name,
        )
    }
}

impl Resolver<'_> {
    pub(super) fn aggregate_call(&mut self, site: &mut Site, call: &Call) -> Result<Typed> {
        let Some(grouping) = site.grouping else {
            return self
                .outer_aggregate(site, call)
                .ok_or_else(|| misplaced_aggregate(site.clause, &call.name));
        };
        refuse_chance(call)?;
        let read = call
            .arguments
            .iter()
            .chain(&call.filter)
            .chain(call.within_group.iter().map(|order| &order.value));
        self.refuse_parameters(site, read, "an aggregate")?;
        self.refuse_aliases(
            site,
            call.arguments.iter(),
            "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_AGGREGATE_FUNC",
        )?;
        let mut input = self.groupings[grouping].input.clone();
        let mut value = self.bind_call(&mut input, call)?.over_groups();
        if self.groupings[grouping].ends_skip_nulls && is_first_or_last(call) {
            let skipping = Call {
                ignore_nulls: Some(true),
                ..call.clone()
            };
            value.expr = self.bind_call(&mut input, &skipping)?.over_groups().expr;
        }
        let step = self.groupings[grouping].step;
        if let Some(below) = self.steps[step].input_mut() {
            *below = input.step;
        }
        self.groupings[grouping].input.step = input.step;

        if let Some(known) = self.groupings[grouping].folded.get(&value.expr) {
            return Ok(known.typed().named(value.name));
        }
        let call = value.expr.clone();
        let column = self.add_value(step, value);
        self.groupings[grouping].folded.insert(call, column.clone());
        Ok(column.typed())
    }

    /// The filter of a subquery may use an aggregate of the groups of the query around it.
    fn outer_aggregate(&mut self, site: &mut Site, call: &Call) -> Option<Typed> {
        let mut reads_outer = false;
        for expr in call.arguments.iter().flat_map(Expr::parts) {
            if let Expr::Column { name, plan_id } = expr {
                if !matches!(self.find(site, name, *plan_id), Ok(None)) {
                    return None;
                }
                reads_outer = true;
            }
        }
        let mut outer = self.enclosing.pop_if(|outer| {
            reads_outer && site.clause == Clause::Where && outer.site.grouping.is_some()
        })?;
        let value = self.aggregate_call(&mut outer.site, call);
        self.enclosing.push(outer);
        Some(
            self.hand_down(site, self.enclosing.len() - 1, value.ok()?)
                .typed(),
        )
    }

    /// Resolves the arguments and clauses of an aggregate at `site`.
    pub(super) fn bind_call(&mut self, site: &mut Site, call: &Call) -> Result<Fold> {
        if let Some(function) = self.python(call) {
            return self.python_fold(site, call, function);
        }
        let name = call.name.to_lowercase();
        let mut arguments = match &*call.arguments {
            [
                Expr::Star {
                    target: None,
                    except,
                    ..
                },
            ] if name == "count" && !call.distinct && except.is_empty() => {
                vec![Typed::int(1)]
            }
            arguments => self.arguments(site, arguments)?,
        };
        let mut within_group = Vec::new();
        for order in &call.within_group {
            arguments.push(self.part(site, &order.value)?);
            within_group.push(SortOptions::new(order.descending, order.nulls_first));
        }
        let arguments = arguments
            .into_iter()
            .map(|argument| self.regroup(site, argument))
            .collect::<Result<_>>()?;
        let clauses = keyfold_fold::Call {
            name,
            distinct: call.distinct,
            ignore_nulls: call.ignore_nulls,
            within_group,
            ..Default::default()
        };
        let mut fold = self.bind(clauses, arguments)?;
        if let Some(filter) = &call.filter {
            let filter = self.condition(site, filter)?;
            fold.name = format!("{} FILTER (WHERE {})", fold.name, filter.name);
            // A row that the filter rejects must not fail in an argument, by a division for one.
            for argument in &mut fold.arguments {
                if !matches!(argument, Value::Column(_) | Value::Literal(..)) {
                    let branch = (filter.expr.clone().into(), std::mem::take(argument).into());
                    *argument = Value::Case(Case::new(None, vec![branch], None));
                }
            }
            fold.filter = Some(filter.expr);
        }
        for argument in &mut fold.arguments {
            self.steps.make_shallow(&mut site.step, argument);
        }
        Ok(fold)
    }

    /// Whether an expression aggregates the rows of its query. One over a window does not.
    pub fn has_aggregate(&self, expr: &Expr) -> bool {
        let mut pending = vec![expr];
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::Call(call) if self.is_aggregate(call) => {
                    return true;
                }
                Expr::Call(call)
                    if matches!(&*call.name.to_lowercase(), "grouping" | "grouping_id") =>
                {
                    return true;
                }
                Expr::Window(window) => {
                    pending.extend(window.function.children());
                    pending.extend(&window.partition_by);
                    pending.extend(window.order_by.iter().map(|order| &order.value));
                }
                _ => pending.extend(expr.children()),
            }
        }
        false
    }

    /// An aggregate without clauses.
    pub fn fold(&self, name: &str, arguments: impl Into<Vec<Typed>>) -> Result<Fold> {
        self.bind(
            keyfold_fold::Call {
                name: name.into(),
                ..Default::default()
            },
            arguments.into(),
        )
    }

    /// `call` has the name and the clauses.
    pub fn bind(&self, mut call: keyfold_fold::Call, arguments: Vec<Typed>) -> Result<Fold> {
        call.ansi = self.semantics.ansi;
        for argument in &arguments {
            call.arguments.push(keyfold_fold::Argument {
                name: argument.name.clone(),
                data_type: argument.data_type.to_arrow(),
                constant: argument
                    .constant()?
                    .map(|value| value.to_array())
                    .transpose()?,
            });
        }
        let function = FoldFunction::bind(call)?;
        let (call, aggregate) = (&function.call, &function.aggregate);
        let mut inputs = Vec::new();
        for input in aggregate.inputs() {
            let argument = arguments[input.argument].clone();
            inputs.push(
                match call.arguments[input.argument].data_type == input.data_type {
                    true => argument.expr,
                    false => {
                        self.cast(argument, &DataType::from_arrow(&input.data_type)?)?
                            .expr
                    }
                },
            );
        }
        Ok(Fold {
            data_type: result_type(call, aggregate.data_type(), arguments.first())?,
            nullable: aggregate.nullable(),
            name: aggregate.title().to_owned(),
            function: Arc::new(function.into()),
            arguments: inputs,
            filter: None,
        })
    }

    /// An aggregation to which [`Self::add_fold`] adds the values.
    pub fn group_by(&mut self, input: StepId, keys: &[ColumnRef]) -> StepId {
        let keys = itertools::Itertools::unique(keys.iter().map(|key| key.id.clone())).collect();
        self.steps.push(Step::Aggregate {
            input,
            keys,
            values: Vec::new(),
        })
    }

    pub fn add_fold(&mut self, aggregation: StepId, fold: Fold) -> ColumnRef {
        self.add_value(aggregation, fold.over_groups())
    }

    /// Adds an aggregate without clauses.
    pub fn add_aggregate(
        &mut self,
        aggregation: StepId,
        name: &str,
        arguments: impl Into<Vec<Typed>>,
    ) -> Result<Typed> {
        let fold = self.fold(name, arguments)?;
        Ok(self.add_fold(aggregation, fold).typed())
    }

    fn add_value(&mut self, aggregation: StepId, value: Typed) -> ColumnRef {
        let column = self.column_like(&value);
        if let Step::Aggregate { values, .. } = &mut self.steps[aggregation] {
            values.push((column.id.clone(), value.expr));
        }
        column
    }
}

/// Arrow's type lacks nested nullability and interval units, which come from the first argument.
fn result_type(
    call: &keyfold_fold::Call,
    result: &ArrowType,
    first: Option<&Typed>,
) -> Result<DataType> {
    let name = call.name.as_str();
    let is_mean = matches!(name, "avg" | "mean" | "try_avg" | "median" | "percentile");
    match (result, first.map(|first| &first.data_type)) {
        (_, Some(first)) if !is_mean && first.to_arrow() == *result => Ok(first.clone()),
        (ArrowType::List(element), _) => {
            let keeps_nulls = call.ignore_nulls == Some(false)
                || matches!(
                    name,
                    "pivot_first" | "max_by" | "min_by" | "histogram_numeric"
                );
            Ok(DataType::array(
                result_type(call, element.data_type(), first)?,
                keeps_nulls,
            ))
        }
        _ => DataType::from_arrow(result),
    }
}

pub(crate) fn is_first_or_last(call: &Call) -> bool {
    let name = call.name.to_lowercase();
    matches!(name.trim_end_matches("_value"), "first" | "last")
}

/// Spark takes nothing that varies from run to run into an aggregate over groups.
fn refuse_chance(call: &Call) -> Result<()> {
    let arguments = call.arguments.iter();
    let arguments =
        arguments.map(|value| (value, "AGGREGATE_FUNCTION_WITH_NONDETERMINISTIC_EXPRESSION"));
    let filter = call
        .filter
        .iter()
        .map(|value| (value, "INVALID_AGGREGATE_FILTER.NON_DETERMINISTIC"));
    for (value, condition) in arguments.chain(filter) {
        for part in value.parts() {
            if let Expr::Call(inner) = part
                && (keyfold_functions::varies_by_row(&inner.name)
                    || inner.name.eq_ignore_ascii_case("input_file_name"))
            {
                return Err(invalid(
                    condition,
                    format!(
                        "`{}` cannot stand in the aggregate `{}`.",
                        inner.name, call.name
                    ),
                    "Compute it first with withColumn or in a subquery, and use that column.",
                ));
            }
        }
    }
    Ok(())
}

fn misplaced_aggregate(clause: Clause, name: &str) -> Error {
    let (condition, hint) = match clause {
        Clause::AggregateArgument => (
            "NESTED_AGGREGATE_FUNCTION",
            "Aggregate twice: first the inner function, then the outer one over its result.",
        ),
        Clause::Where => (
            "INVALID_WHERE_CONDITION",
            "Aggregate first and filter the result, or use HAVING.",
        ),
        Clause::GroupBy => (
            "GROUP_BY_AGGREGATE",
            "Aggregate first, and group the result.",
        ),
        _ => (
            "UNSUPPORTED_EXPR_FOR_OPERATOR",
            "Aggregate first, and use the result's column.",
        ),
    };
    invalid(
        condition,
        format!("The aggregate `{name}` cannot stand in {}.", clause.name()),
        hint,
    )
}
