//! Rules out files by their partition folders, and row groups by their bounds.
//!
//! The filters still run on every row that is read. So one that cannot be evaluated here is passed
//! over, and if it is at fault it fails there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use keyfold_files::{Bounds, Piece, Source};

/// The files that may have rows that pass `filters`.
pub(super) fn files(source: &Source, filters: &[Expr], state: &dyn Session) -> Vec<usize> {
    let folders = source.partitions();
    let evaluate = |filter: &Expr| {
        let passes = physical(filter, &folders.schema(), state)?
            .evaluate(folders)
            .ok()?;
        passes
            .into_array(folders.num_rows())
            .ok()?
            .as_boolean_opt()
            .cloned()
    };
    let mut files: Vec<_> = (0..folders.num_rows()).collect();
    for passes in filters.iter().filter_map(evaluate) {
        let passes: Vec<_> = passes.iter().collect();
        files.retain(|&file| passes[file] == Some(true));
    }
    files
}

/// The filters as [`pieces`] takes them.
pub(super) fn conditions(
    schema: &SchemaRef,
    filters: &[Expr],
    state: &dyn Session,
) -> Vec<Arc<dyn PhysicalExpr>> {
    let condition = |filter| physical(filter, schema, state);
    filters.iter().filter_map(condition).collect()
}

/// The pieces that may have rows that pass `conditions`.
pub(super) fn pieces(
    source: &Source,
    schema: &SchemaRef,
    mut pieces: Vec<Piece>,
    conditions: &[Arc<dyn PhysicalExpr>],
) -> Vec<Piece> {
    for condition in conditions {
        let bounds = collect_columns(condition).into_iter().filter_map(|column| {
            let bounds = source.bounds(&pieces, schema.index_of(column.name()).ok()?)?;
            Some((column.name().to_owned(), bounds))
        });
        let recorded = Recorded {
            bounds: bounds.collect(),
            rows: pieces
                .iter()
                .map(|piece| piece.rows().map(|rows| rows as u64))
                .collect(),
        };
        if recorded.bounds.is_empty() {
            continue;
        }
        let builder = PruningPredicateBuilder::new().with_file_schema(schema.clone());
        let predicate = builder.build(condition.clone());
        if let Some(may_pass) = predicate.and_then(|predicate| predicate.prune(&recorded).ok()) {
            let mut may_pass = may_pass.into_iter();
            pieces.retain(|_| may_pass.next().unwrap_or(true));
        }
    }
    pieces
}

/// `None` if the filter reads a column that `schema` lacks, or differs from row to row by chance.
fn physical(
    filter: &Expr,
    schema: &SchemaRef,
    state: &dyn Session,
) -> Option<Arc<dyn PhysicalExpr>> {
    if filter.is_volatile() {
        return None;
    }
    let schema = DFSchema::try_from(schema.clone()).ok()?;
    state
        .create_physical_expr(unnormalize_col(filter.clone()), &schema)
        .ok()
}

struct Recorded {
    bounds: HashMap<String, Bounds>,
    rows: UInt64Array,
}

impl PruningStatistics for Recorded {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds.get(&column.name)?.least.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds.get(&column.name)?.greatest.clone())
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.bounds.get(&column.name)?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows.clone()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
