//! Lifts Python aggregates out of a group-by or a window. The input is still read only once.
//!
//! - A function of a whole group runs over rows that are sorted by key. It leaves its result in one
//!   row of the group, where the fold finds it among the built-in aggregates.
//! - A combiner runs where the rows are, and adds rows with accumulators. The fold collects those
//!   of each key, and keeps them from the built-in aggregates. Python then merges and finishes them.

use std::sync::Arc;

use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::expr::{AggregateFunction, ScalarFunction, WindowFunction};
use datafusion_expr::{
    Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, ScalarUDF, Window, WindowFrame,
    WindowFrameBound, lit, when,
};
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_types::{DataType, PythonRole, Semantics};
use keyfold_workers::Shape;

use super::{Lifter, Pending, columns, restore};
use crate::FoldFunction;
use crate::steps::read;

/// Calls, each with its place among the values of its node.
type Placed = Vec<(usize, Pending)>;

fn python_calls(values: &[Expr]) -> Placed {
    let placed = |(place, value): (usize, &Expr)| Some((place, Pending::of(unaliased(value))?));
    values.iter().enumerate().filter_map(placed).collect()
}

fn unaliased(mut value: &Expr) -> &Expr {
    while let Expr::Alias(alias) = value {
        value = &alias.expr;
    }
    value
}

impl Lifter<'_> {
    pub(super) fn aggregates(&mut self, node: Aggregate) -> Result<LogicalPlan> {
        let (combiners, others): (Placed, Placed) = python_calls(&node.aggr_expr)
            .into_iter()
            .partition(|(_, call)| call.role() == PythonRole::Combiner);
        if combiners.is_empty() && others.is_empty() {
            return Ok(LogicalPlan::Aggregate(node));
        }
        let mut values = node.aggr_expr.iter().map(unaliased).cloned().collect_vec();
        let mut input = node.input.as_ref().clone();
        if !others.is_empty() {
            let keys = node.group_expr.iter();
            let keys: Vec<_> = keys
                .map(|key| normalized(key, input.schema()))
                .try_collect()?;
            let stands_alone = others.len() == values.len();
            let results;
            (input, results) = self.whole_groups(input, &keys, others, stands_alone)?;
            let results = results.into_iter().sorted_by_key(|(place, _)| *place);
            if stands_alone {
                let outputs = keys.into_iter().chain(results.map(|(_, result)| result));
                return restore(input, outputs.collect(), &node.schema);
            }
            for (place, result) in results {
                values[place] = folded("first", &result, input.schema())?;
            }
        }
        if !combiners.is_empty() {
            input = self.accumulators(input, &node.group_expr, &combiners, &mut values)?;
        }
        let named = values.into_iter().map(|value| value.alias(self.new_name()));
        let folded = Aggregate::try_new(input.into(), node.group_expr.clone(), named.collect())?;

        let mut results = columns(&folded.schema);
        for (place, Pending { mut function, .. }) in combiners {
            function.call.names = vec![None];
            let result = &mut results[node.group_expr.len() + place];
            let finish = Arc::new(ScalarUDF::new_from_impl(function));
            *result = Expr::ScalarFunction(ScalarFunction::new_udf(finish, vec![result.clone()]));
        }
        let finished = self.compute(LogicalPlan::Aggregate(folded), &mut results, false)?;
        restore(finished, results, &node.schema)
    }

    /// Also gives the column of each call's results. If the calls stand alone, a group is one row.
    fn whole_groups(
        &mut self,
        input: LogicalPlan,
        keys: &[Expr],
        mut calls: Placed,
        stands_alone: bool,
    ) -> Result<(LogicalPlan, Vec<(usize, Expr)>)> {
        let (mut input, mut results) = ((self.grouper)(input, keys), Vec::<(usize, Expr)>::new());
        while !calls.is_empty() {
            let mut together = vec![calls.remove(0)];
            let first = together[0].1.clone();
            together.extend(calls.extract_if(.., |(_, call)| call.goes_with(&first)));
            let (places, together): (Vec<_>, Vec<_>) = together.into_iter().unzip();

            let all_rows = !stands_alone || !calls.is_empty();
            let kept = match all_rows {
                true => columns(input.schema()),
                false => {
                    let earlier = results.iter().map(|(_, result)| result.clone());
                    read_by(keys).into_iter().chain(earlier).collect()
                }
            };
            let (shape, added) = (Shape::Aggregate { all_rows }, (keys.to_vec(), kept));
            let (step, added) = self.step(input, shape, &together, added)?;
            results.extend(places.into_iter().zip(added));
            input = step;
        }
        Ok((input, results))
    }

    fn accumulators(
        &mut self,
        input: LogicalPlan,
        keys: &[Expr],
        combiners: &Placed,
        values: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let (places, calls): (Vec<_>, Vec<_>) = combiners.iter().cloned().unzip();
        let others = (0..values.len()).filter(|place| !places.contains(place));
        let others = others.collect_vec();
        let keys = read_by(keys);
        let read = others.iter().map(|&place| values[place].clone());
        let kept = read_by(&keys.iter().cloned().chain(read).collect_vec());
        let all_rows = !others.is_empty();
        let (step, states) = self.step(input, Shape::Combine { all_rows }, &calls, (keys, kept))?;

        let is_row = states[0].clone().is_null();
        for place in others {
            let Expr::AggregateFunction(call) = &mut values[place] else {
                continue;
            };
            // A row of accumulators must not fail in an expression, by its nulls.
            let filter = call.params.filter.take().map(|filter| *filter);
            let filter = filter.map(|filter| when(is_row.clone(), filter).otherwise(lit(false)));
            call.params.filter = Some(filter.transpose()?.unwrap_or(is_row.clone()).into());
            for argument in &mut call.params.args {
                if !matches!(argument, Expr::Column(_) | Expr::Literal(..)) {
                    *argument = when(is_row.clone(), argument.clone()).end()?;
                }
            }
        }
        for (place, state) in places.into_iter().zip(&states) {
            values[place] = folded("collect_list", state, step.schema())?;
        }
        Ok(step)
    }

    /// The window operator finds each row's frame, as two counts, and Python does the rest.
    pub(super) fn windows(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Window(window) = &node else {
            return Ok(node);
        };
        let mut calls = python_calls(&window.window_expr);
        if calls.is_empty() {
            return Ok(node);
        }
        let mut values = window.window_expr.clone();
        let (count, mut keys) = (built_in("count", &lit(1), &DFSchema::empty())?, Vec::new());
        for (place, call) in &mut calls {
            let Expr::WindowFunction(original) = unaliased(&window.window_expr[*place]) else {
                continue;
            };
            let frame = &original.params.window_frame;
            let start = WindowFrameBound::Preceding(ScalarValue::UInt64(None));
            let up_to_end = WindowFrame::new_bounds(frame.units, start, frame.end_bound.clone());
            let names = [(); 2].map(|()| format!("{FRAME}{}", self.new_name()));
            let [end, length] =
                [(&names[0], up_to_end), (&names[1], frame.clone())].map(|(name, frame)| {
                    let mut counted = WindowFunction::new(count.clone(), Vec::new());
                    counted.params = original.params.clone();
                    (counted.params.args, counted.params.window_frame) = (vec![lit(1)], frame);
                    Expr::from(counted).alias(name)
                });
            values[*place] = end;
            values.push(length);
            call.arguments
                .splice(..0, names.iter().map(|name| read(name)));
            call.function.call.names.splice(..0, [None, None]);
            keys = original.params.partition_by.clone();
        }
        let framed = LogicalPlan::Window(Window::try_new(values, window.input.clone())?);
        let (places, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();

        let mut outputs = columns(&window.schema);
        let kept = outputs.iter().filter(|output| {
            let column = output.try_as_col();
            column.is_some_and(|column| framed.schema().has_column(column))
        });
        let kept = kept.cloned().collect();
        let (step, results) = self.step(framed, Shape::Window, &calls, (keys, kept))?;
        for (place, result) in places.into_iter().zip(results) {
            outputs[window.input.schema().fields().len() + place] = result;
        }
        restore(step, outputs, &window.schema)
    }
}

/// The columns that `exprs` read, each once. Those of a plain column come in its order.
fn read_by(exprs: &[Expr]) -> Vec<Expr> {
    let read = exprs
        .iter()
        .flat_map(|expr| expr.column_refs().into_iter().sorted());
    read.unique().cloned().map(Expr::Column).collect()
}

/// A key whose equal values have equal bytes, as a sort needs.
fn normalized(key: &Expr, schema: &DFSchema) -> Result<Expr> {
    let key = Typed::new(
        key.clone(),
        DataType::from_arrow(&key.get_type(schema)?)?,
        true,
        "",
    );
    Ok(keyfold_functions::normalize(key, &Semantics::default())?.expr)
}

/// Whether a Python function reads this window's rows, and so needs each partition's together.
pub fn frames_python(window: &Window) -> bool {
    let mut calls = window.window_expr.iter();
    calls.any(|call| matches!(call, Expr::Alias(alias) if alias.name.starts_with(FRAME)))
}

/// Starts the names of the counts that give a function its frame.
const FRAME: &str = "frame of ";

/// A built-in aggregate of `value` that skips nulls.
fn built_in(name: &str, value: &Expr, schema: &DFSchema) -> Result<Arc<AggregateUDF>> {
    let call = keyfold_fold::Call {
        name: name.into(),
        ignore_nulls: (name == "first").then_some(true),
        arguments: vec![keyfold_fold::Argument {
            name: "results of Python".into(),
            data_type: value.get_type(schema)?,
            constant: None,
        }],
        ..Default::default()
    };
    Ok(Arc::new(FoldFunction::bind(call)?.into()))
}

fn folded(name: &str, value: &Expr, schema: &DFSchema) -> Result<Expr> {
    let (function, arguments) = (built_in(name, value, schema)?, vec![value.clone()]);
    let call = AggregateFunction::new_udf(function, arguments, false, None, Vec::new(), None);
    Ok(Expr::AggregateFunction(call))
}
