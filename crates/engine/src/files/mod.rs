//! Files as tables: [`open`] turns paths into a table, and [`write`] stores a plan's rows.
//!
//! The formats themselves live in `keyfold-files`. This module spreads them over partitions.

mod fields;
mod prune;
mod scan;
mod sink;
mod skipped;
mod table;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::source_as_provider;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::TableScan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use keyfold_files::{Output, Source};
use keyfold_insight::Recording;
use keyfold_types::{Error, Result, Schema};

use crate::fold::{Consumer, Detour, ends_detour, feeding_whales_to};
use crate::operator::{Plan, gather, only_repartitions, partition_count};
use crate::query::begin_commit;
use crate::resources::memory_of;

pub(crate) use fields::narrow_structs;
pub(crate) use keyfold_files::{ReadRequest, WriteRequest};
pub(crate) use scan::FileScan;

/// Lists the files and, unless the request has a schema, infers one. The provider's columns are
/// those of the Spark schema, in order and under the same names.
pub(crate) async fn open(request: ReadRequest) -> Result<(Arc<dyn TableProvider>, Schema)> {
    let source = blocking(move || Source::open(&request)).await?;
    let schema = source.schema().clone();
    Ok((Arc::new(table::FileTable::new(source)), schema))
}

/// Runs every partition of `plan` and commits the result. Until the commit begins, dropping the
/// future cancels the write and leaves the target as it was.
pub(crate) async fn write(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    request: WriteRequest,
    recording: Option<&Recording>,
) -> Result<()> {
    if request.format.eq_ignore_ascii_case("noop") {
        return write_parts(plan, context, None).await;
    }
    let memory = memory_of(&context)?;
    let Some(output) = blocking(move || Output::create(&request, memory)).await? else {
        return Ok(());
    };
    let written = write_parts(plan, context, Some(&output)).await;
    let written = written.and_then(|()| begin_commit(recording));
    // Clearing the stage away takes time too, and is done when the client hears.
    blocking(move || written.and_then(|()| output.commit())).await
}

/// Runs every partition of `plan` into `output`, and commits nothing. Without an output, the rows
/// are dropped.
pub(crate) async fn write_parts(
    plan: Plan,
    context: Arc<TaskContext>,
    output: Option<&Arc<Output>>,
) -> Result<()> {
    let (plan, detour) = ending_in(plan, output)?;
    let partitions = (0..partition_count(plan.as_ref())).map(|partition| (partition, partition));
    sink::drain(plan, detour, partitions.collect(), context, output).await
}

/// Runs some partitions of `plan`, each with the number that its files bear, for the write that
/// gave `ticket`. The files are published only if the receipt reaches that write's commit.
pub(crate) async fn write_attempt(
    plan: Plan,
    mut partitions: Vec<(usize, usize)>,
    context: Arc<TaskContext>,
    ticket: &[u8],
) -> Result<Vec<u8>> {
    let (ticket, memory) = (ticket.to_vec(), memory_of(&context)?);
    let output = blocking(move || Output::attempt(&ticket, memory)).await?;
    if output.is_single_file() {
        partitions = vec![(0, 0)];
    }
    let (plan, detour) = ending_in(plan, Some(&output))?;
    let written = sink::drain(plan, detour, partitions, context, Some(&output)).await;
    blocking(move || written.and_then(|()| output.receipt())).await
}

/// `plan` as `output` reads it, and the way that its whales take if their files must be in order.
fn ending_in(plan: Plan, output: Option<&Arc<Output>>) -> Result<(Plan, Option<Detour>)> {
    let plan = match output {
        None => feeding_whales_to(plan, Consumer::Nothing),
        Some(output) if output.is_single_file() => gather(plan, 1),
        Some(output) if output.takes_whales() && ends_detour(&plan) => {
            let detour = Detour::default();
            let plan = feeding_whales_to(plan, Consumer::Detour(detour.clone()));
            return Ok((plan, Some(detour)));
        }
        Some(output) if output.takes_whales() => {
            writing_whales(plan, Consumer::File(output.clone()), output)?
        }
        Some(_) => plan,
    };
    Ok((plan, None))
}

/// `plan`, with the whales of the fold that it ends in going to files of their own.
fn writing_whales(plan: Plan, consumer: Consumer, output: &Arc<Output>) -> Result<Plan> {
    if !only_repartitions(&plan) {
        return Ok(feeding_whales_to(plan, consumer));
    }
    let distant = Consumer::DistantFile(output.clone());
    let input = writing_whales(plan.children()[0].clone(), distant, output)?;
    Ok(replace_children_if_necessary(plan, vec![input])?)
}

/// Runs what may take long without holding up the threads that run queries.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::internal)?
}

/// The files of a table that [`open`] gave.
pub(crate) fn uris(table: &dyn TableProvider) -> Vec<String> {
    let table = table.downcast_ref::<table::FileTable>();
    table
        .into_iter()
        .flat_map(|table| table.source.uris())
        .collect()
}

/// The files that a scan reads, if it is one of files.
pub(crate) fn source_of(scan: &TableScan) -> Option<Arc<Source>> {
    let table = source_as_provider(&scan.source).ok()?;
    Some(table.downcast_ref::<table::FileTable>()?.source.clone())
}

pub(crate) fn is_parquet(table: &dyn TableProvider) -> bool {
    let table = table.downcast_ref::<table::FileTable>();
    table.is_some_and(|table| table.source.is_parquet())
}

/// An error about a missing column, with a better hint if one of `tables` was misread.
pub(crate) fn explain_missing(error: Error, tables: &[Arc<dyn TableProvider>]) -> Error {
    let is_missing = error.condition().starts_with("UNRESOLVED_COLUMN");
    let mut names = error.parameters().iter();
    let Some((_, name)) = names.find(|(key, _)| is_missing && *key == "objectName") else {
        return error;
    };
    let name = name.rsplit("`.`").next().unwrap_or(name).trim_matches('`');
    let hint = tables.iter().find_map(|table| {
        let table = table.downcast_ref::<table::FileTable>()?;
        table.source.misread_column(name)
    });
    hint.into_iter().fold(error, Error::with_hint)
}
