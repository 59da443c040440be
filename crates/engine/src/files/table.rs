//! A file source as a DataFusion table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use keyfold_files::Source;
use keyfold_fold::Memory;

use super::scan::FileScan;
use super::{blocking, prune};

/// A scan holds footers of up to this part of the budget, and reads the others twice.
const FOOTER_SHARE: usize = 32;

/// A term over more columns seldom rules out anything, and to try takes time quadratic in them.
const MOST_PRUNING_COLUMNS: usize = 64;

#[derive(Debug)]
pub(super) struct FileTable {
    pub(super) source: Arc<Source>,
    schema: SchemaRef,
}

impl FileTable {
    pub(super) fn new(source: Source) -> Self {
        Self {
            schema: source.schema().to_arrow(),
            source: Arc::new(source),
        }
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Inexact(self.source.estimated_rows()?);
        Some(Statistics::new_unknown(&self.schema).with_num_rows(rows))
    }

    /// Filters only rule out whole files and row groups, so they stay in the plan.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let use_of = |filter: &&Expr| match filter.column_refs().len() {
            ..=MOST_PRUNING_COLUMNS => TableProviderFilterPushDown::Inexact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(use_of).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (source, threads) = (self.source.clone(), state.config().target_partitions());
        let files = prune::files(&source, filters, state);
        let schema = self.schema.clone();
        let conditions = prune::conditions(&schema, filters, state);
        let memory = state.config().get_extension::<Memory>();
        let allowance = memory.map_or(usize::MAX, |memory| memory.limit() / FOOTER_SHARE);
        let pieces = blocking(move || {
            let prune = |pieces| prune::pieces(&source, &schema, pieces, &conditions);
            source.chosen_pieces(&files, threads, allowance, prune)
        })
        .await?;
        let all = || (0..self.schema.fields().len()).collect();
        let columns = projection.cloned().unwrap_or_else(all);
        Ok(Arc::new(FileScan::new(
            self.source.clone(),
            pieces,
            columns,
            limit,
            threads,
        )?))
    }
}
