//! Functions over windows: ranks, offsets and any aggregate.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion_expr::{Expr as Value, SortExpr, WindowFrame, WindowUDF, cast, lit};
use datafusion_functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr, Window};
use keyfold_types::{DataType, Result};

use super::aggregate::Fold;
use super::call::{
    constant_integer, not_constant, positive_integer, refuse_aggregate_clauses,
    wrong_argument_count,
};
use super::frame::{RUNNING_RANGE, RUNNING_ROWS, running_rows};
use super::{Clause, Site, without_alias};
use crate::resolver::{Resolver, invalid};
use crate::steps::{Step, StepId, read, reads};

/// The rows that a window function sees.
#[derive(Clone)]
pub(crate) struct Over {
    pub partition_by: Vec<Value>,
    pub order_by: Vec<SortExpr>,
    pub frame: WindowFrame,
}

impl Over {
    /// Every row up to the current one.
    pub fn running(partition_by: Vec<Value>, order_by: Vec<SortExpr>) -> Self {
        Self {
            partition_by,
            order_by,
            frame: running_rows(),
        }
    }
}

pub(super) fn is_window_function(name: &str) -> bool {
    ranking(name).is_some() || matches!(name, "lag" | "lead" | "nth_value")
}

/// A ranking function, the name that Spark shows for it, and its type.
fn ranking(name: &str) -> Option<(Arc<WindowUDF>, &'static str, DataType)> {
    Some(match name {
        "row_number" => (
            row_number::row_number_udwf(),
            "row_number",
            DataType::Integer,
        ),
        "rank" => (rank::rank_udwf(), "RANK", DataType::Integer),
        "dense_rank" => (rank::dense_rank_udwf(), "DENSE_RANK", DataType::Integer),
        "ntile" => (ntile::ntile_udwf(), "ntile", DataType::Integer),
        "percent_rank" => (rank::percent_rank_udwf(), "PERCENT_RANK", DataType::Double),
        "cume_dist" => (cume_dist::cume_dist_udwf(), "cume_dist", DataType::Double),
        _ => return None,
    })
}

impl Resolver<'_> {
    pub(super) fn window(&mut self, site: &mut Site, window: &Window) -> Result<Typed> {
        let (call, name) = window_call(site.clause, &window.function)?;
        let mut shown = Vec::new();
        let partition_by: Vec<_> = window
            .partition_by
            .iter()
            .map(|key| self.value(site, without_alias(key)))
            .try_collect()?;
        if !partition_by.is_empty() {
            shown.push(format!(
                "PARTITION BY {}",
                partition_by.iter().map(|key| &key.name).join(", ")
            ));
        }
        let order_by: Vec<_> = window
            .order_by
            .iter()
            .map(|key| self.value(site, &key.value))
            .try_collect()?;
        if !order_by.is_empty() {
            let mut keys = order_by.iter().zip(&window.order_by).map(|(key, order)| {
                let direction = if order.descending { "DESC" } else { "ASC" };
                let nulls = if order.nulls_first { "FIRST" } else { "LAST" };
                format!("{} {direction} NULLS {nulls}", key.name)
            });
            shown.push(format!("ORDER BY {}", keys.join(", ")));
        } else if is_window_function(&name) {
            return Err(invalid(
                "WINDOW_FUNCTION_FRAME_NOT_ORDERED",
                format!("`{name}` needs a window that is ordered."),
                "Add orderBy(...) to the window, or ORDER BY in SQL.",
            ));
        }
        let (frame, frame_name) = self.frame(window.frame.as_ref(), &order_by)?;
        let over = Over {
            partition_by: partition_by
                .into_iter()
                .map(|key| self.normalize(key).map(|key| key.expr))
                .try_collect()?,
            order_by: order_by
                .into_iter()
                .zip(&window.order_by)
                .map(|(key, order)| self.sort_key(key, order))
                .try_collect()?,
            frame,
        };

        let (value, own_frame) = if is_window_function(&name) {
            self.positional(site, &name, call, over)?
        } else {
            let fold = self.bind_call(site, call)?;
            (self.fold_over(&mut site.step, fold, over), None)
        };
        if window.frame.is_some() && own_frame.as_ref().is_some_and(|own| *own != frame_name) {
            return Err(invalid(
                "WINDOW_FUNCTION_AND_FRAME_MISMATCH",
                format!("`{name}` cannot use the frame {frame_name}."),
                "Leave out rowsBetween and rangeBetween.",
            ));
        }
        shown.push(own_frame.unwrap_or(frame_name));
        let title = format!("{} OVER ({})", value.name, shown.join(" "));
        Ok(value.named(title))
    }

    /// A function that is not an aggregate, and the name of its frame if it allows only one.
    fn positional(
        &mut self,
        site: &mut Site,
        name: &str,
        call: &Call,
        over: Over,
    ) -> Result<(Typed, Option<String>)> {
        let arguments: Vec<_> = call
            .arguments
            .iter()
            .map(|argument| self.value(site, argument))
            .try_collect()?;
        let Some((function, title, data_type)) = ranking(name) else {
            refuse_aggregate_clauses(&Call {
                ignore_nulls: None,
                ..call.clone()
            })?;
            let step = &mut site.step;
            return match name {
                "nth_value" => Ok((
                    self.nth_value(step, &arguments, call.ignore_nulls, over)?,
                    None,
                )),
                _ => self.offset(step, name, &arguments, call.ignore_nulls, over),
            };
        };
        refuse_aggregate_clauses(call)?;
        let inputs = match (name, arguments.as_slice()) {
            ("ntile", []) => vec![lit(1_i64)],
            ("ntile", [tiles]) => vec![lit(positive_integer(name, tiles)?)],
            ("ntile", _) => {
                return Err(wrong_argument_count(name, "one argument", arguments.len()));
            }
            (_, []) => Vec::new(),
            _ => return Err(wrong_argument_count(name, "no arguments", arguments.len())),
        };
        let title = format!(
            "{title}({})",
            arguments.iter().map(|argument| &argument.name).join(", ")
        );
        let over = Over {
            frame: running_rows(),
            ..over
        };
        let mut value = self.add_window(
            &mut site.step,
            WindowFunction::new(function, inputs),
            over,
            name,
        );
        if data_type == DataType::Integer {
            value = cast(value, ArrowType::Int32);
        }
        let frame = if name == "cume_dist" {
            RUNNING_RANGE
        } else {
            RUNNING_ROWS
        };
        Ok((
            Typed::new(value, data_type, false, title),
            Some(frame.into()),
        ))
    }

    /// `lag` and `lead`.
    fn offset(
        &mut self,
        step: &mut StepId,
        name: &str,
        arguments: &[Typed],
        ignore_nulls: Option<bool>,
        over: Over,
    ) -> Result<(Typed, Option<String>)> {
        let (Some(value), ..=4) = (arguments.first(), arguments.len()) else {
            return Err(wrong_argument_count(
                name,
                "one to three arguments",
                arguments.len(),
            ));
        };
        let rows = arguments
            .get(1)
            .map_or(Ok(1), |rows| constant_integer(name, rows))?;
        let default = arguments
            .get(2)
            .cloned()
            .unwrap_or_else(|| Typed::null(DataType::Null));
        let ignore_nulls = skips_nulls(name, arguments.get(3), ignore_nulls)?;
        let title = format!("{name}({}, {rows}, {})", value.name, default.name);
        let ahead = if name == "lag" {
            rows.saturating_neg()
        } else {
            rows
        };
        let over = Over {
            frame: running_rows(),
            ..over
        };
        let mut shift = |this: &mut Self, value: Value, default: Option<ScalarValue>| {
            let function = if ahead < 0 {
                lead_lag::lag_udwf()
            } else {
                lead_lag::lead_udwf()
            };
            let inputs = [value, lit(ahead.saturating_abs())]
                .into_iter()
                .chain(default.map(lit));
            let mut call = WindowFunction::new(function, inputs.collect());
            call.params.null_treatment = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
            this.add_window(step, call, over.clone(), name)
        };
        let nullable = value.nullable || default.nullable;
        let default = self.coerce(default, &value.data_type)?;
        let shifted = match default.constant()? {
            _ if ahead == 0 => value.expr.clone(),
            Some(default) => shift(self, value.expr.clone(), Some(default)),
            None => {
                let shifted = shift(self, value.expr.clone(), None);
                let found = if ignore_nulls {
                    shifted.clone()
                } else {
                    shift(self, lit(true), None)
                };
                datafusion_expr::when(found.is_null(), default.expr).otherwise(shifted)?
            }
        };
        let frame = format!("ROWS BETWEEN {ahead} FOLLOWING AND {ahead} FOLLOWING");
        Ok((
            Typed::new(shifted, value.data_type.clone(), nullable, title),
            Some(frame),
        ))
    }

    fn nth_value(
        &mut self,
        step: &mut StepId,
        arguments: &[Typed],
        ignore_nulls: Option<bool>,
        over: Over,
    ) -> Result<Typed> {
        const NAME: &str = "nth_value";
        let ([value, nth] | [value, nth, _]) = arguments else {
            return Err(wrong_argument_count(NAME, "two arguments", arguments.len()));
        };
        let nth = positive_integer(NAME, nth)?;
        let ignore_nulls = skips_nulls(NAME, arguments.get(2), ignore_nulls)?;
        let mut call = WindowFunction::new(
            nth_value::nth_value_udwf(),
            vec![value.expr.clone(), lit(nth)],
        );
        call.params.null_treatment = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
        let title = format!(
            "{NAME}({}, {nth}){}",
            value.name,
            if ignore_nulls { " ignore nulls" } else { "" }
        );
        Ok(Typed::new(
            self.add_window(step, call, over, NAME),
            value.data_type.clone(),
            true,
            title,
        ))
    }

    pub fn fold_over(&mut self, step: &mut StepId, fold: Fold, over: Over) -> Typed {
        let mut call = WindowFunction::new(fold.function, fold.arguments);
        call.params.filter = fold.filter.map(Box::new);
        let value = self.add_window(step, call, over, &fold.name);
        Typed::new(value, fold.data_type, fold.nullable, fold.name)
    }

    /// Each row's number in its partition, from 1.
    pub fn row_number(&mut self, step: &mut StepId, over: Over) -> Typed {
        let call = WindowFunction::new(row_number::row_number_udwf(), Vec::new());
        let number = self.add_window(step, call, over, "row_number");
        Typed::new(
            cast(number, ArrowType::Int64),
            DataType::Long,
            false,
            "row_number",
        )
    }

    /// Gives the column of the result. Functions over the same window share one step, and so one sort.
    fn add_window(
        &mut self,
        step: &mut StepId,
        mut call: WindowFunction,
        over: Over,
        name: &str,
    ) -> Value {
        let params = &mut call.params;
        (params.partition_by, params.order_by, params.window_frame) =
            (over.partition_by, over.order_by, over.frame);
        let id = self.steps.new_id(name);
        let column = read(&id);
        let call = Value::from(call);
        match self
            .shared_window(*step, &call)
            .map(|shared| &mut self.steps[shared])
        {
            Some(Step::Window { values, .. }) => values.push((id, call)),
            _ => {
                *step = self.steps.push(Step::Window {
                    input: *step,
                    values: vec![(id, call)],
                })
            }
        }
        column
    }

    /// The step of an earlier function over the same window, if `call` reads nothing from there on.
    fn shared_window(&self, mut step: StepId, call: &Value) -> Option<StepId> {
        let inputs: HashSet<_> = reads(call).into_iter().collect();
        loop {
            match &self.steps[step] {
                Step::Compute { input, id, .. } if !inputs.contains(id.as_str()) => step = *input,
                Step::Window { input, values }
                    if values.iter().all(|(id, _)| !inputs.contains(id.as_str())) =>
                {
                    if values.first().map(|(_, first)| window_of(first)) == Some(window_of(call)) {
                        return Some(step);
                    }
                    step = *input;
                }
                _ => return None,
            }
        }
    }
}

fn window_of(call: &Value) -> Option<(&[Value], &[SortExpr])> {
    let Value::WindowFunction(call) = call else {
        return None;
    };
    let WindowFunctionParams {
        partition_by,
        order_by,
        ..
    } = &call.params;
    Some((partition_by, order_by))
}

/// The call before `OVER` and its name in lower case, if it may stand there.
fn window_call(clause: Clause, function: &Expr) -> Result<(&Call, String)> {
    if !matches!(clause, Clause::Select | Clause::Qualify | Clause::OrderBy) {
        return Err(invalid(
            "WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE",
            format!("A window function cannot stand in {}.", clause.name()),
            "Compute it first with withColumn or in a subquery, and use that column.",
        ));
    }
    if let Expr::Call(call) = function {
        let name = call.name.to_lowercase();
        if call.distinct {
            return Err(invalid(
                "DISTINCT_WINDOW_FUNCTION_UNSUPPORTED",
                format!("`{name}` cannot take DISTINCT over a window."),
                "For a distinct count, take size(collect_set(...)) over the window.",
            ));
        }
        if is_window_function(&name) || keyfold_fold::is_aggregate(&name) {
            return Ok((call, name));
        }
    }
    Err(invalid(
        "UNSUPPORTED_EXPR_FOR_WINDOW",
        "Only an aggregate, a ranking function or an offset function can be computed over a window.",
        "Put .over(...) directly on that function, and compute with the result.",
    ))
}

/// The DataFrame API says so in a last argument, SQL in a clause.
fn skips_nulls(name: &str, argument: Option<&Typed>, clause: Option<bool>) -> Result<bool> {
    let Some(argument) = argument else {
        return Ok(clause == Some(true));
    };
    match argument.constant()? {
        Some(ScalarValue::Boolean(Some(skips))) => Ok(skips),
        _ => Err(not_constant(name, argument)),
    }
}
