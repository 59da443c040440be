//! Aggregates as three steps that can run on different machines: fold rows into states, merge
//! states, and finish them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, col, lit};
use keyfold_fold::{Argument, Call};
use keyfold_resolve::{FoldFunction, Half, column_id, column_name};
use keyfold_types::{Error, Result};

use super::flow::Flow;

/// Their result is one of their values, chosen by its place.
const POSITIONAL: [&str; 5] = ["first", "first_value", "any_value", "last", "last_value"];

/// A call of an aggregate.
#[derive(Clone)]
pub(super) struct Measure {
    pub function: FoldFunction,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
}

impl Measure {
    pub fn of(expression: &Expr) -> Result<Self> {
        let unknown = || Error::internal(format_args!("{expression} is not an aggregate."));
        match expression {
            Expr::Alias(alias) => Self::of(&alias.expr),
            Expr::AggregateFunction(call) => Ok(Self {
                function: FoldFunction::of(&call.func).ok_or_else(unknown)?.clone(),
                arguments: call.params.args.clone(),
                filter: call.params.filter.as_deref().cloned(),
            }),
            _ => Err(unknown()),
        }
    }

    pub fn expression(&self) -> Expr {
        call(&self.function, self.arguments.clone(), self.filter.clone())
    }

    /// All that it reads of a row.
    pub fn inputs(&self) -> impl Iterator<Item = &Expr> {
        self.arguments.iter().chain(&self.filter)
    }

    /// The same over other expressions.
    pub fn reading(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        Self {
            function: self.function.clone(),
            arguments: self.arguments.iter().map(&mut replace).collect(),
            filter: self.filter.as_ref().map(replace),
        }
    }

    pub fn is_ordered(&self) -> bool {
        self.function.aggregate.depends_on_order()
    }

    /// Whether a value counts once, however often it occurs.
    pub fn ignores_repeats(&self) -> bool {
        self.function.call.distinct || self.function.call.name == "collect_set"
    }

    /// If it is over distinct values, the measure that gives the same once those are all it sees.
    pub fn over_all_values(&self) -> Option<Self> {
        let FoldFunction {
            aggregate, call, ..
        } = &self.function;
        let plain = Call {
            distinct: false,
            ..Call::clone(call)
        };
        let function = FoldFunction::bind(plain).ok().filter(|plain| {
            call.distinct
                && !plain.aggregate.depends_on_order()
                && plain.aggregate.inputs() == aggregate.inputs()
                && plain.aggregate.data_type() == aggregate.data_type()
        })?;
        Some(Self {
            function,
            ..self.clone()
        })
    }

    /// The calls that fold its rows into the columns of a state, and what to do with those. `None`
    /// if it has no small state.
    pub fn split(&self) -> Result<Option<(Vec<Expr>, State)>> {
        let function = &self.function;
        if !self.is_ordered() {
            let halves = function.half(Half::First).zip(function.half(Half::Second));
            return Ok(halves.map(|(first, second)| {
                let start = call(&first, self.arguments.clone(), self.filter.clone());
                (vec![start], State::Merged(second))
            }));
        }
        if !POSITIONAL.contains(&function.call.name.as_str()) {
            return Ok(None);
        }
        let has_rows = call(&any_true()?, vec![lit(true)], self.filter.clone());
        let starts = vec![self.expression(), has_rows];
        Ok(Some((starts, State::Chosen(function.clone()))))
    }
}

pub(super) enum State {
    /// One column, which this function merges and finishes.
    Merged(FoldFunction),
    /// The value that a task chose, and whether it had any row. A position means nothing on another
    /// machine, but these arrive in order, so the same function chooses among them.
    Chosen(FoldFunction),
}

impl State {
    /// The calls that merge the next of `columns`, into a state again or else into the result.
    pub fn merge(
        &self,
        columns: &mut impl Iterator<Item = Expr>,
        finish: bool,
    ) -> Result<Vec<Expr>> {
        let missing = || Error::internal("A state is incomplete.");
        let state = columns.next().ok_or_else(missing)?;
        Ok(match self {
            Self::Merged(merge) if finish => vec![call(merge, vec![state], None)],
            Self::Merged(merge) => {
                let merge = merge.half(Half::First).ok_or_else(missing)?;
                vec![call(&merge, vec![state], None)]
            }
            Self::Chosen(choose) => {
                let has_rows = columns.next().ok_or_else(missing)?;
                let mut calls = vec![call(choose, vec![state], Some(has_rows.clone()))];
                if !finish {
                    calls.push(call(&any_true()?, vec![has_rows], None));
                }
                calls
            }
        })
    }
}

fn call(function: &FoldFunction, arguments: Vec<Expr>, filter: Option<Expr>) -> Expr {
    let (function, filter) = (Arc::new(function.clone().into()), filter.map(Box::new));
    let call = AggregateFunction::new_udf(function, arguments, false, filter, Vec::new(), None);
    Expr::AggregateFunction(call)
}

fn any_true() -> Result<FoldFunction> {
    FoldFunction::bind(Call {
        name: "bool_or".into(),
        arguments: vec![Argument {
            name: "row".into(),
            data_type: DataType::Boolean,
            constant: None,
        }],
        ..Call::default()
    })
}

/// A column of a schema from [`schema_of`].
pub(super) fn column(index: usize, value: &Expr) -> Expr {
    col(name(index, value))
}

/// A column keeps its name, for the profile.
fn name(index: usize, value: &Expr) -> String {
    match value {
        Expr::Column(column) => column_id(&column_name(&column.name), index),
        Expr::Alias(alias) => column_id(&column_name(&alias.name), index),
        _ => column_id("value", index),
    }
}

/// A column for each of `values`.
pub(super) fn schema_of<'a>(
    values: impl IntoIterator<Item = &'a Expr>,
    input: &DFSchema,
) -> Result<Arc<DFSchema>> {
    let field = |(index, value): (usize, &Expr)| {
        Ok(Field::new(name(index, value), value.get_type(input)?, true))
    };
    let fields: Vec<_> = values
        .into_iter()
        .enumerate()
        .map(field)
        .collect::<Result<_>>()?;
    Ok(DFSchema::from_unqualified_fields(fields.into(), Default::default())?.into())
}

impl Flow {
    /// Each task's own groups: their keys, and then `calls`.
    pub(super) fn grouped(self, keys: Vec<Expr>, calls: Vec<Expr>) -> Result<Self> {
        let schema = schema_of(keys.iter().chain(&calls), self.schema())?;
        let node = Aggregate::try_new_with_schema(self.plan.clone().into(), keys, calls, schema)?;
        self.then_partial(&LogicalPlan::Aggregate(node))
    }
}
