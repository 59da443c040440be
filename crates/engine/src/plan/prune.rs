//! Drops the columns that nothing reads, down to the scans, and merges consecutive projections.
//!
//! DataFusion's rule for this searches a schema for each column, and so takes time quadratic in a
//! plan's width.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    Aggregate, Expr, Join, JoinType, LogicalPlan, Projection, TableScanBuilder, Window,
};
use keyfold_resolve::{Fields, build};
use keyfold_types::{Error, Result};

use super::optimize::Stop;

/// The positions of some columns of a plan.
type Positions = Vec<usize>;

pub(super) fn pruned(plan: LogicalPlan, stop: &Stop) -> Result<LogicalPlan> {
    let all = all_of(&plan);
    prune(plan, &all, stop)
}

/// A plan that has at least the columns `wanted`, which ascend.
fn prune(plan: LogicalPlan, wanted: &[usize], stop: &Stop) -> Result<LogicalPlan> {
    stop.check()?;
    match plan {
        LogicalPlan::Projection(projection) => {
            let Projection { expr, input, .. } = merged(projection)?;
            let outputs = picked(expr, wanted, 0);
            let reads = Fields::new(input.schema()).read_by(&outputs, Vec::new());
            build::project(prune(Arc::unwrap_or_clone(input), &reads, stop)?, outputs)
        }
        LogicalPlan::Aggregate(aggregate) => prune_aggregate(aggregate, wanted, stop),
        LogicalPlan::Window(window) => prune_window(window, wanted, stop),
        LogicalPlan::TableScan(scan) => {
            let in_table = |&at: &usize| scan.projection.as_ref().map_or(at, |known| known[at]);
            let columns = wanted.iter().map(in_table).collect();
            let scan = TableScanBuilder::from(scan).with_projection(Some(columns));
            Ok(LogicalPlan::TableScan(scan.build()?))
        }
        LogicalPlan::EmptyRelation(_) | LogicalPlan::Values(_) => Ok(plan),
        other => prune_inputs(other, wanted, stop),
    }
}

fn prune_aggregate(node: Aggregate, wanted: &[usize], stop: &Stop) -> Result<LogicalPlan> {
    let (keys, input) = (node.group_expr, Arc::unwrap_or_clone(node.input));
    let values = picked(node.aggr_expr, wanted, keys.len());
    if keys.is_empty() && values.is_empty() {
        return Ok(build::one_row());
    }
    let reads = Fields::new(input.schema()).read_by(keys.iter().chain(&values), Vec::new());
    build::aggregate(exactly(input, &reads, stop)?, keys, values)
}

fn prune_window(node: Window, wanted: &[usize], stop: &Stop) -> Result<LogicalPlan> {
    let input = Arc::unwrap_or_clone(node.input);
    let width = input.schema().fields().len();
    let calls = picked(node.window_expr, wanted, width);
    let reads = Fields::new(input.schema()).read_by(&calls, split(wanted, width).0);
    match calls.is_empty() {
        true => prune(input, &reads, stop),
        false => build::window(exactly(input, &reads, stop)?, calls),
    }
}

/// For a node that keeps its expressions, whatever is wanted of it.
fn prune_inputs(node: LogicalPlan, wanted: &[usize], stop: &Stop) -> Result<LogicalPlan> {
    let mut reads = passed_on(&node, wanted);
    for (input, reads) in node.inputs().into_iter().zip(&mut reads) {
        let fields = Fields::new(input.schema());
        node.apply_expressions(|value| {
            fields.note_reads(value, reads);
            Ok(TreeNodeRecursion::Continue)
        })?;
        reads.sort_unstable();
        reads.dedup();
    }
    // The others copy no column that they only pass on.
    let copies_rows = !matches!(
        node,
        LogicalPlan::Limit(_) | LogicalPlan::Extension(_) | LogicalPlan::Unnest(_)
    );
    let mut reads = reads.into_iter();
    let node = node.map_children(|input| {
        let reads = reads.next().unwrap_or_else(|| all_of(&input));
        Ok(Transformed::yes(match copies_rows {
            true => exactly(input, &reads, stop)?,
            false => prune(input, &reads, stop)?,
        }))
    })?;
    Ok(match node.data {
        // These have been rebuilt already, or have their input's schema.
        node @ (LogicalPlan::Extension(_) | LogicalPlan::Filter(_)) => node,
        node => node.recompute_schema()?,
    })
}

/// For each input of `node`, the columns that the `wanted` ones come from.
fn passed_on(node: &LogicalPlan, wanted: &[usize]) -> Vec<Positions> {
    let inputs = node.inputs();
    let whole = || inputs.iter().map(|input| all_of(input)).collect();
    match node {
        LogicalPlan::Sort(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::SubqueryAlias(_) => vec![wanted.to_vec(); inputs.len()],
        LogicalPlan::Join(join) => sides(join, wanted).into(),
        LogicalPlan::Unnest(unnest) => {
            let origins = wanted.iter().map(|&at| unnest.dependency_indices[at]);
            vec![origins.collect()]
        }
        LogicalPlan::Extension(extension) => {
            let known = extension.node.necessary_children_exprs(wanted);
            known.unwrap_or_else(whole)
        }
        _ => whole(),
    }
}

fn sides(join: &Join, wanted: &[usize]) -> [Positions; 2] {
    let width = |side: &LogicalPlan| side.schema().fields().len();
    // A mark is named after the table of its side's first column.
    let first = |side| (0..width(side).min(1)).collect();
    match join.join_type {
        JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => {
            split(wanted, width(&join.left)).into()
        }
        JoinType::LeftSemi | JoinType::LeftAnti => [wanted.to_vec(), Vec::new()],
        JoinType::RightSemi | JoinType::RightAnti => [Vec::new(), wanted.to_vec()],
        JoinType::LeftMark => [split(wanted, width(&join.left)).0, first(&join.right)],
        JoinType::RightMark => [first(&join.left), split(wanted, width(&join.right)).0],
    }
}

/// A plan that has the columns `wanted` and no others.
fn exactly(plan: LogicalPlan, wanted: &[usize], stop: &Stop) -> Result<LogicalPlan> {
    let before = plan.schema().clone();
    let plan = prune(plan, wanted, stop)?;
    if plan.schema().fields().len() <= wanted.len() {
        return Ok(plan);
    }
    let columns = wanted.iter().map(|&at| before.qualified_field(at).into());
    build::project(plan, columns.collect())
}

/// Takes in the projections below, for as long as that computes nothing twice.
fn merged(mut upper: Projection) -> Result<Projection> {
    while let LogicalPlan::Projection(lower) = upper.input.as_ref() {
        let (fields, mut reads) = (Fields::new(&lower.schema), Vec::new());
        for output in &upper.expr {
            fields.note_reads(output, &mut reads);
            // A lambda runs for each element, so what it reads counts again.
            output.apply(|part| {
                let Expr::Lambda(lambda) = part else {
                    return Ok(TreeNodeRecursion::Continue);
                };
                fields.note_reads(&lambda.body, &mut reads);
                Ok(TreeNodeRecursion::Jump)
            })?;
        }
        reads.sort_unstable();
        let is_free = |at: usize| lower.expr[at].placement().should_push_to_leaves();
        if (reads.windows(2)).any(|pair| pair[0] == pair[1] && !is_free(pair[0])) {
            break;
        }
        let outputs = std::mem::take(&mut upper.expr).into_iter();
        let outputs = outputs.zip(upper.schema.columns());
        let outputs = outputs.map(|(output, name)| inlined(output, name, lower, &fields));
        (upper.expr, upper.input) = (outputs.collect::<Result<_>>()?, lower.input.clone());
    }
    Ok(upper)
}

/// `output`, which reads the columns of `lower`, over that projection's input.
fn inlined(output: Expr, name: Column, lower: &Projection, fields: &Fields) -> Result<Expr> {
    let value = output.unalias().transform_up(|part| {
        let Some(column) = part.try_as_col() else {
            return Ok(Transformed::no(part));
        };
        let position = fields.position(column);
        let position =
            position.ok_or_else(|| Error::internal(format_args!("{column} is lost.")))?;
        Ok(Transformed::yes(lower.expr[position].clone().unalias()))
    })?;
    Ok(match value.data.try_as_col() == Some(&name) {
        true => value.data,
        false => value.data.alias_qualified(name.relation, name.name),
    })
}

/// The `wanted` ones of `values`, which give the columns from `first` on.
fn picked(values: Vec<Expr>, wanted: &[usize], first: usize) -> Vec<Expr> {
    let mut wanted = wanted.iter().skip_while(|&&at| at < first).peekable();
    let values = values.into_iter().zip(first..);
    let values = values.filter(|(_, at)| wanted.next_if_eq(&at).is_some());
    values.map(|(value, _)| value).collect()
}

/// Those below `width`, and the others as counted from there.
fn split(positions: &[usize], width: usize) -> (Positions, Positions) {
    let (below, above) = positions.split_at(positions.partition_point(|&at| at < width));
    (below.to_vec(), above.iter().map(|at| at - width).collect())
}

fn all_of(plan: &LogicalPlan) -> Positions {
    (0..plan.schema().fields().len()).collect()
}
