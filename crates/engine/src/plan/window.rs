//! Plans window functions: a shuffle that sorts each window partition, then the window operator.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    self, Expr, ExprSchemable, LogicalPlan, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition,
};
use keyfold_operators::sort::{SortKey, Spread};
use keyfold_operators::window::{Bound, Distance, Frame, Function, Ranking, Window};
use keyfold_resolve::FoldFunction;
use keyfold_types::{Error, Result};

use super::widened::{Widened, column};
use super::{Need, Planner};
use crate::operator::{Plan, Shuffle, gather, window};

const MICROS_PER_DAY: i128 = 86_400_000_000;

impl Planner<'_> {
    pub(super) async fn window(&self, node: &logical_expr::Window, need: Need) -> Result<Plan> {
        let is_in_order = is_in_order(node);
        if !is_in_order && let Some(joined) = self.joined_totals(node, need).await? {
            return Ok(joined);
        }
        let calls = node
            .window_expr
            .iter()
            .map(call)
            .collect::<Result<Vec<_>>>()?;
        let WindowFunctionParams {
            partition_by,
            order_by,
            ..
        } = &calls[0].params;
        let key_type = order_by
            .first()
            .map(|key| key.expr.get_type(node.input.schema()))
            .transpose()?;

        let mut widened = Widened::new(self, node.input.schema());
        let (partition, order) = (widened.columns(partition_by)?, widened.sort_keys(order_by)?);
        let functions = calls
            .iter()
            .map(|call| function(call, key_type.as_ref(), &order, &mut widened));
        let functions = functions.collect::<Result<Vec<_>>>()?;

        // Rows that tie stay in the order in which they come, and `row_number` shows it.
        let input = widened.widen(self.node(&node.input, Need::Order).await?)?;
        let ascending = |&column: &usize| SortKey {
            column,
            options: SortOptions::default(),
        };
        let shuffle = Shuffle {
            order: partition
                .iter()
                .map(ascending)
                .chain(order.iter().copied())
                .collect(),
            spread: Spread::Range {
                keys: partition.len(),
            },
            spread_keys: partition
                .iter()
                .map(|&index| column(&input, index))
                .collect(),
            partitions: if partition.is_empty() {
                1
            } else {
                self.parallelism(&node.input)
            },
        };
        let input = if is_in_order {
            input
        } else if shuffle.order.is_empty() {
            gather(input, 1)
        } else {
            shuffle.plan(input)
        };

        let mut fields = input.schema().fields().to_vec();
        fields.extend_from_slice(&node.schema.fields()[node.input.schema().fields().len()..]);
        let schema = Arc::new(Schema::new(fields));
        widened.narrow(window(
            input,
            Window {
                partition,
                order,
                functions,
                schema,
            },
        ))
    }
}

/// The window that last ordered the rows of `plan`, if `columns` are still as they were there.
pub(super) fn last_ordered<'a>(
    plan: &'a LogicalPlan,
    columns: &HashSet<&Column>,
) -> Option<&'a WindowFunctionParams> {
    match plan {
        LogicalPlan::Projection(projection) => {
            let is_kept = |it: &&Expr| matches!(it, Expr::Column(kept) if columns.contains(kept));
            (projection.expr.iter().filter(is_kept).count() == columns.len())
                .then(|| last_ordered(&projection.input, columns))?
        }
        LogicalPlan::Window(node) => {
            let keys = &call(&node.window_expr[0]).ok()?.params;
            // One without an order may have become a join.
            (!keys.order_by.is_empty()).then_some(keys)
        }
        _ => None,
    }
}

/// Whether a window beneath has left the rows as this one needs them.
fn is_in_order(node: &logical_expr::Window) -> bool {
    let Ok(WindowFunction { params: own, .. }) = call(&node.window_expr[0]) else {
        return false;
    };
    let order = own.order_by.iter().map(|key| &key.expr);
    let mut keys = own.partition_by.iter().chain(order);
    let columns = keys.clone().flat_map(Expr::column_refs).collect();
    !keys.any(Expr::is_volatile)
        && last_ordered(&node.input, &columns).is_some_and(|below| {
            below.partition_by == own.partition_by && below.order_by.starts_with(&own.order_by)
        })
}

pub(crate) fn call(expression: &Expr) -> Result<&WindowFunction> {
    match expression {
        Expr::Alias(alias) => call(&alias.expr),
        Expr::WindowFunction(call) => Ok(call),
        other => Err(Error::internal(format_args!(
            "{other} is not a window function."
        ))),
    }
}

fn function(
    call: &WindowFunction,
    key_type: Option<&DataType>,
    order: &[SortKey],
    widened: &mut Widened,
) -> Result<Function> {
    let WindowFunctionParams {
        args,
        window_frame,
        filter,
        null_treatment,
        ..
    } = &call.params;
    let frame = || -> Result<Frame> {
        let bound =
            |bound, key: usize| self::bound(bound, window_frame.units, key_type, order.get(key));
        Ok(Frame {
            start: bound(&window_frame.start_bound, 1)?,
            end: bound(&window_frame.end_bound, 2)?,
        })
    };
    let unknown = || {
        Error::internal(format_args!(
            "No operator runs the window function {}.",
            call.fun
        ))
    };
    let constant = |index: usize| match args.get(index) {
        None => Ok(1),
        Some(Expr::Literal(value, _)) => integer(value),
        Some(_) => Err(unknown()),
    };
    let ignore_nulls = *null_treatment == Some(NullTreatment::IgnoreNulls);

    if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun {
        let aggregate = &FoldFunction::of(function).ok_or_else(unknown)?.aggregate;
        if let (Some(end), [value], None) = (aggregate.end(), args.as_slice(), filter) {
            return Ok(Function::NthValue {
                value: widened.column(value)?,
                n: if end.is_last { -1 } else { 1 },
                ignore_nulls: end.skips_nulls,
                frame: frame()?,
            });
        }
        return Ok(Function::Aggregate {
            aggregate: aggregate.clone(),
            inputs: widened.columns(args)?,
            filter: filter
                .as_deref()
                .map(|filter| widened.column(filter))
                .transpose()?,
            frame: frame()?,
        });
    }
    Ok(match (call.fun.name(), args.as_slice()) {
        ("row_number", _) => Function::Rank(Ranking::RowNumber),
        ("rank", _) => Function::Rank(Ranking::Rank),
        ("dense_rank", _) => Function::Rank(Ranking::DenseRank),
        ("percent_rank", _) => Function::Rank(Ranking::PercentRank),
        ("cume_dist", _) => Function::Rank(Ranking::CumeDist),
        ("ntile", _) => Function::Rank(Ranking::Ntile(constant(0)?.max(1) as usize)),
        (name @ ("lag" | "lead"), [value, ..]) => Function::Shift {
            value: widened.column(value)?,
            offset: if name == "lag" {
                constant(1)?.saturating_neg()
            } else {
                constant(1)?
            },
            default: args
                .get(2)
                .filter(|default| !matches!(default, Expr::Literal(value, _) if value.is_null()))
                .map(|default| widened.column(default))
                .transpose()?,
            ignore_nulls,
        },
        ("nth_value", [value, ..]) => Function::NthValue {
            value: widened.column(value)?,
            n: constant(1)?.max(1) as isize,
            ignore_nulls,
            frame: frame()?,
        },
        _ => return Err(unknown()),
    })
}

/// A range with an offset has one sort key. A further one is that key, already `moved` to the
/// bound.
fn bound(
    bound: &WindowFrameBound,
    units: WindowFrameUnits,
    key_type: Option<&DataType>,
    moved: Option<&SortKey>,
) -> Result<Bound> {
    let by_rows = units == WindowFrameUnits::Rows;
    let (offset, sign) = match bound {
        _ if bound.is_unbounded() => return Ok(Bound::Unbounded),
        WindowFrameBound::CurrentRow => {
            return Ok(if by_rows {
                Bound::Rows(0)
            } else {
                Bound::Peers
            });
        }
        WindowFrameBound::Preceding(offset) => (offset, -1),
        WindowFrameBound::Following(offset) => (offset, 1),
    };
    if by_rows {
        return Ok(Bound::Rows(integer(offset)?.saturating_mul(sign.into())));
    }
    if let Some(moved) = moved {
        return Ok(Bound::Range(Distance::UpTo(moved.column)));
    }
    let whole = |distance: i128| Distance::Whole(distance * i128::from(sign));
    Ok(Bound::Range(match (offset, key_type) {
        (ScalarValue::Float32(Some(distance)), _) => {
            Distance::Float(f64::from(*distance) * f64::from(sign))
        }
        (ScalarValue::Float64(Some(distance)), _) => Distance::Float(distance * f64::from(sign)),
        (ScalarValue::Decimal128(Some(distance), ..), _) => whole(*distance),
        (ScalarValue::DurationMicrosecond(Some(distance)), _) => whole((*distance).into()),
        (ScalarValue::IntervalYearMonth(Some(months)), Some(DataType::Interval(_))) => {
            whole((*months).into())
        }
        (ScalarValue::IntervalMonthDayNano(Some(interval)), _) => {
            let micros = i128::from(interval.days) * MICROS_PER_DAY
                + i128::from(interval.nanoseconds / 1000);
            match key_type {
                Some(DataType::Date32) => whole(micros / MICROS_PER_DAY),
                _ => whole(micros),
            }
        }
        _ => whole(integer(offset)?.into()),
    }))
}

pub(super) fn integer(value: &ScalarValue) -> Result<i64> {
    match value {
        ScalarValue::UInt64(Some(value)) => Ok(i64::try_from(*value).unwrap_or(i64::MAX)),
        _ => Ok(value.cast_to(&DataType::Int64)?.try_into()?),
    }
}
