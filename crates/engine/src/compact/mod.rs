//! How a scan hands columns to a fold, a join or a filter in the form in which they are stored.
//!
//! Everywhere else a column has the one Arrow type of its Spark type.

mod piped;
mod pipeline;
mod run;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use keyfold_fold::Domain;
use keyfold_types::Result;

pub(crate) use piped::{compacted, fused, plainly};
pub(crate) use pipeline::{Pipeline, Stage};

use crate::operator::join::Joining;
use crate::operator::{Node, StoredScan};

pub(crate) trait CompactScan {
    /// A copy of this scan whose schema may give each column a cheaper type:
    ///
    /// - text as `Dictionary(UInt8 | UInt16 | UInt32, Utf8View)`, where most of it is stored so.
    ///   Nulls are null codes. Batches that share a dictionary share its `Arc`, which is how the
    ///   fold knows. A dictionary may hold unused entries, and a stretch of plain text may come as
    ///   codes `0..n` over its own values.
    /// - numbers likewise, with `UInt32` codes, where few values fill many rows. They are looked up
    ///   late: a filter drops codes, and a key is hashed once for each entry.
    /// - an integer as a narrower signed integer.
    ///
    /// With `any_order`, its partitions may share the work as they go.
    fn compact(&self, any_order: bool) -> Result<Arc<dyn ExecutionPlan>>;

    /// What is known of the values of an output column before any is read.
    fn domain(&self, column: usize) -> Domain;
}

/// The scan behind `plan`, if it is one that can give compact columns.
pub(crate) fn as_compact_scan(plan: &dyn ExecutionPlan) -> Option<&dyn CompactScan> {
    let files = plan
        .downcast_ref::<crate::files::FileScan>()
        .map(|scan| scan as _);
    let stored = || plan.downcast_ref::<Node<StoredScan>>().map(|it| it as _);
    let join = || plan.downcast_ref::<Node<Joining>>().map(|it| it as _);
    files.or_else(stored).or_else(join)
}
