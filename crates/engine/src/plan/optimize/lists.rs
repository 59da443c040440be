//! Collects only the least or the greatest values of a group, where a job sorts its whole list and
//! then reads one end: `slice(sort_array(collect_list(x)), 1, 10)`.
//!
//! That is a top N, whose state is bounded. The expressions above stay as they are, and give the
//! same results from the shorter list.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan};
use keyfold_fold::{Argument, Call};
use keyfold_resolve::{Fields, FoldFunction};
use keyfold_types::Result;

use crate::plan::fold::{MAX_TOP_ROWS, integer_literal};

/// Which elements of a list the result depends on.
#[derive(Clone, Copy, PartialEq)]
enum Read {
    Nothing,
    /// So many at one end, as they stand.
    Placed(End, i64),
    /// So many at one end, as they would stand in rising order.
    Ranked(End, i64),
    All,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Front,
    Back,
}

impl End {
    fn opposite(self) -> Self {
        match self {
            Self::Front => Self::Back,
            Self::Back => Self::Front,
        }
    }
}

impl Read {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, read) | (read, Self::Nothing) => read,
            (Self::Placed(end, a), Self::Placed(same, b)) if end == same => {
                Self::Placed(end, a.max(b))
            }
            (Self::Ranked(end, a), Self::Ranked(same, b)) if end == same => {
                Self::Ranked(end, a.max(b))
            }
            _ => Self::All,
        }
    }

    /// What `call` reads of its first argument, if this is read of its result.
    fn through(self, call: &ScalarFunction) -> Option<Self> {
        let number = |place: usize| integer_literal(call.args.get(place)?);
        let rises = match call.args.get(1) {
            Some(Expr::Literal(ScalarValue::Boolean(rises), _)) => *rises,
            _ => None,
        };
        // Counted from 1, or from -1 at the back.
        let up_to = |position: i64, further: i64| match position {
            1.. => Self::Placed(End::Front, position.saturating_add(further)),
            _ => Self::Placed(End::Back, position.saturating_neg()),
        };
        Some(match (call.name(), self) {
            ("slice", _) => up_to(number(1)?, number(2)? - 1),
            ("element_at" | "try_element_at", _) => up_to(number(1)?, 0),
            ("subscript" | "get", _) => up_to(1, number(1).filter(|index| *index >= 0)?),
            ("array_min", _) => Self::Ranked(End::Front, 1),
            ("array_max", _) => Self::Ranked(End::Back, 1),
            ("sort_array", Self::Placed(end, count)) => {
                Self::Ranked(if rises? { end } else { end.opposite() }, count)
            }
            ("sort_nulls_last", Self::Placed(end, count)) => Self::Ranked(end, count),
            ("reverse_array", Self::Placed(end, count)) => Self::Placed(end.opposite(), count),
            ("field_of_each", Self::Placed(..)) => self,
            ("sort_array" | "sort_nulls_last" | "reverse_array", Self::Ranked(..)) => self,
            _ => return None,
        })
    }
}

pub(super) fn shortened(plan: LogicalPlan) -> Result<LogicalPlan> {
    shorten(plan, &[])
}

/// `reads` has an entry for each column of `plan`, or none if all of each is read.
fn shorten(mut plan: LogicalPlan, reads: &[Read]) -> Result<LogicalPlan> {
    let mut below = Vec::new();
    match &mut plan {
        LogicalPlan::Projection(node) => {
            let fields = Fields::new(node.input.schema());
            below.resize(node.input.schema().fields().len(), Read::Nothing);
            for (place, value) in node.expr.iter().enumerate() {
                let read = reads.get(place).copied().unwrap_or(Read::All);
                note(value, read, &fields, &mut below)?;
            }
        }
        LogicalPlan::Aggregate(node) => {
            let reads = reads.iter().skip(node.group_expr.len());
            for (call, read) in node.aggr_expr.iter_mut().zip(reads) {
                if let &Read::Ranked(end, count @ 1..=MAX_TOP_ROWS) = read {
                    keep_leaders(call, end, count)?;
                }
            }
        }
        node @ (LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_))
            if !reads.is_empty() =>
        {
            let fields = Fields::new(node.schema());
            below = reads.to_vec();
            node.apply_expressions(|value| {
                note(value, Read::All, &fields, &mut below)?;
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        _ => {}
    }
    let plan = plan.map_children(|input| Ok(Transformed::yes(shorten(input, &below)?)))?;
    Ok(plan.data)
}

/// Adds to `reads` what it takes to know `read` of `value`.
fn note(value: &Expr, read: Read, fields: &Fields, reads: &mut [Read]) -> Result<()> {
    if let Some(position) = value.try_as_col().and_then(|it| fields.position(it)) {
        reads[position] = reads[position].and(read);
        return Ok(());
    }
    let mut of_first = match value {
        Expr::Alias(_) => Some(read),
        Expr::ScalarFunction(call) => read.through(call),
        _ => None,
    };
    value.apply_children(|part| {
        note(part, of_first.take().unwrap_or(Read::All), fields, reads)?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

/// Changes `call` if it collects values and no nulls.
fn keep_leaders(call: &mut Expr, end: End, count: i64) -> Result<()> {
    let function = match call {
        Expr::Alias(alias) => return keep_leaders(&mut alias.expr, end, count),
        Expr::AggregateFunction(call) => &mut call.func,
        _ => return Ok(()),
    };
    let collects = |it: &Call| {
        ["collect_list", "array_agg", "collect_set"].contains(&it.name.as_str())
            && it.ignore_nulls != Some(false)
    };
    let list = FoldFunction::of(function).map(|it| it.call.as_ref());
    let Some(list) = list.filter(|it| collects(it)) else {
        return Ok(());
    };
    let constant = |value: ArrayRef| Argument {
        name: String::new(),
        data_type: value.data_type().clone(),
        constant: Some(value),
    };
    let arguments = vec![
        list.arguments[0].clone(),
        constant(Arc::new(Int64Array::from(vec![count]))),
        constant(Arc::new(BooleanArray::from(vec![end == End::Back]))),
    ];
    *function = Arc::new(AggregateUDF::from(FoldFunction::bind(Call {
        name: "leading_values".into(),
        arguments,
        distinct: list.distinct || list.name == "collect_set",
        ..Call::default()
    })?));
    Ok(())
}
