//! Reads the whole rows of a file that another plan has chosen by a few of their columns.

use std::fmt;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use keyfold_types::Result;

use super::number_rows::place_of_row;
use super::{Batches, Node, Operator, Plan, deferred, gather, read};
use crate::files::FileScan;

/// Some rows of `scan` in its order, among them those that `chosen` names. The last column of that
/// has their numbers, from [`super::number_rows`].
pub(crate) fn fetch(chosen: Plan, scan: FileScan) -> Plan {
    let schema = scan.schema();
    Fetch(scan).into_plan(vec![chosen], schema, 1)
}

struct Fetch(FileScan);

impl Operator for Fetch {
    const NAME: &'static str = "Fetch";

    fn execute(node: Node<Self>, _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(deferred(async move {
            let (mut chosen, mut rows) = (read(&node.inputs[0], 0, &context), Vec::new());
            while let Some(batch) = chosen.try_next().await? {
                let numbers = batch.column(batch.num_columns() - 1);
                let numbers = numbers.as_primitive::<Int64Type>().values().iter();
                rows.extend(numbers.map(|&number| place_of_row(number, &context)));
            }
            let scan = Arc::new(node.operator.0.around(rows)?);
            Ok(read(&gather(scan, 1), 0, &context))
        }))
    }
}

impl fmt::Display for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the other columns of those rows")
    }
}
