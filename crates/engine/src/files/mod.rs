//! Files as tables: [`open`] turns paths into a table, and [`write`] stores a plan's rows.
//!
//! The formats themselves live in `keyfold-files`. This module spreads them over partitions.

mod prune;
mod scan;
mod sink;
mod table;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use keyfold_files::{Output, Source};
pub(crate) use keyfold_files::{ReadRequest, SaveMode, WriteRequest};
use keyfold_types::{Error, Result, Schema};
pub(crate) use scan::FileScan;

/// Lists the files and, unless the request has a schema, infers one. The provider's columns are
/// those of the Spark schema, in order and under the same names.
pub(crate) async fn open(request: ReadRequest) -> Result<(Arc<dyn TableProvider>, Schema)> {
    let source = blocking(move || Source::open(&request)).await?;
    let schema = source.schema().clone();
    Ok((Arc::new(table::FileTable::new(source)), schema))
}

/// Runs every partition of `plan` at once and commits the result. Dropping the future cancels the
/// write and leaves the target as it was.
pub(crate) async fn write(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    request: WriteRequest,
) -> Result<()> {
    if request.format.eq_ignore_ascii_case("noop") {
        return sink::drain(plan, context, None).await;
    }
    let Some(output) = Output::create(&request)? else {
        return Ok(());
    };
    sink::drain(plan, context, Some(&output)).await?;
    blocking(move || output.commit()).await
}

/// Runs what may take long without holding up the threads that run queries.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::internal)?
}
