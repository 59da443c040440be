//! `OVER`: a window, and the step that computes a function over it.

use arrow::datatypes::DataType as ArrowType;

use datafusion_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion_expr::{Expr as Value, SortExpr, WindowFrame, WindowFrameUnits, cast};
use datafusion_functions_window::row_number;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Bound, Call, Expr, Frame, Window};
use keyfold_types::{DataType, Result};

use super::aggregate::Fold;
use super::frame::running_rows;
use super::positional::is_window_function;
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

impl Resolver<'_> {
    pub(super) fn window(&mut self, site: &mut Site, window: &Window) -> Result<Typed> {
        let (call, name) = self.window_call(site, &window.function)?;
        check_whole_partition(window, call, &name)?;
        let mut shown = Vec::new();
        let partition_by: Vec<_> = window
            .partition_by
            .iter()
            .map(|key| self.value(site, without_alias(key)))
            .try_collect()?;
        if let Some(key) = partition_by
            .iter()
            .find(|key| !key.data_type.is_orderable())
        {
            return Err(invalid(
                "EXPRESSION_TYPE_IS_NOT_ORDERABLE",
                format!(
                    "\"{}\" has the type {}, by which a window cannot be partitioned.",
                    key.name, key.data_type
                ),
                "Partition by a part of it, or by sort_array(map_entries(...)).",
            ));
        }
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
        let (mut frame, frame_name) = self.frame(window.frame.as_ref(), &order_by)?;
        let bounds = self.calendar_bounds(window, &order_by)?;
        if !bounds.is_empty() {
            // DataFusion allows a range only one sort key. The planner takes this for a range too.
            frame.units = WindowFrameUnits::Groups;
        }
        let over = Over {
            partition_by: partition_by
                .into_iter()
                .map(|key| self.normalize(key).map(|key| key.expr))
                .try_collect()?,
            order_by: order_by
                .into_iter()
                .chain(bounds)
                .zip(window.order_by.iter().cycle())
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
                match name.as_str() {
                    "lag" | "lead" => "_LEGACY_ERROR_TEMP_1035",
                    _ => "_LEGACY_ERROR_TEMP_1036",
                },
                format!("`{name}` cannot use the frame {frame_name}."),
                "Leave out rowsBetween and rangeBetween.",
            ));
        }
        shown.push(own_frame.unwrap_or(frame_name));
        let title = format!("{} OVER ({})", value.name, shown.join(" "));
        Ok(value.named(title))
    }

    /// The call before `OVER` and its name in lower case, if it may stand there.
    fn window_call<'e>(&self, site: &Site, function: &'e Expr) -> Result<(&'e Call, String)> {
        let clause = site.clause;
        if !matches!(clause, Clause::Select | Clause::Qualify) {
            return Err(invalid(
                match clause {
                    Clause::AggregateArgument => "_LEGACY_ERROR_TEMP_1031",
                    Clause::OrderBy | Clause::Other(_) => "UNSUPPORTED_EXPR_FOR_OPERATOR",
                    _ => "WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE",
                },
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
            if self.is_aggregate(call) || is_window_function(&name) {
                return Ok((call, name));
            }
            // The registry knows why a name is no function: it is misspelt, or not supported.
            if !keyfold_functions::is_function(&name) && self.python(call).is_none() {
                self.call(&name, [])?;
            }
        }
        Err(invalid(
            "UNSUPPORTED_EXPR_FOR_WINDOW",
            "Only an aggregate, a ranking function or an offset function can be computed over a window.",
            "Put .over(...) directly on that function, and compute with the result.",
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
    pub(super) fn add_window(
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
        self.steps.windowed.insert(id.clone());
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
        let inputs = reads(call);
        // A step may have thousands of functions to look through.
        let reads_results = inputs.iter().any(|id| self.steps.windowed.contains(*id));
        loop {
            match &self.steps[step] {
                _ if self.steps.stand_in(step).is_some() => return None,
                Step::Compute { input, id, .. } if !inputs.contains(&id.as_str()) => step = *input,
                Step::Window { input, values }
                    if !reads_results
                        || values.iter().all(|(id, _)| !inputs.contains(&id.as_str())) =>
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

/// An aggregate that has an order of its own works only over a whole partition.
fn check_whole_partition(window: &Window, call: &Call, name: &str) -> Result<()> {
    let has_own_order = name == "median" || (name != "mode" && !call.within_group.is_empty());
    let is_whole = |frame: &Frame| [&frame.lower, &frame.upper] == [&Bound::Unbounded; 2];
    if !has_own_order || (window.order_by.is_empty() && window.frame.iter().all(is_whole)) {
        return Ok(());
    }
    Err(invalid(
        "INVALID_WINDOW_SPEC_FOR_AGGREGATION_FUNC",
        format!("`{name}` cannot be computed over a window that has an order or a frame."),
        "Keep only the window's partitions. For a running median, use percentile(x, 0.5).",
    ))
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
