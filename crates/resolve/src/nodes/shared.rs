//! The node that makes every reader of a relation see the same rows.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion_common::{DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

use super::{node_of_one_input, only_input};

/// Passes on its input, which runs once for all the nodes of a plan that have the same `id`. The
/// optimiser moves nothing through it, so their inputs stay alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Shared {
    pub id: usize,
    pub input: LogicalPlan,
}

impl Shared {
    /// Unique in the process, since a view's plan may become part of any query.
    pub(crate) fn new_id() -> usize {
        static IDS: AtomicUsize = AtomicUsize::new(0);
        IDS.fetch_add(1, Ordering::Relaxed)
    }
}

impl UserDefinedLogicalNodeCore for Shared {
    node_of_one_input!("Shared");

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Shared: {}", self.id)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = only_input(inputs)?;
        Ok(Self { id: self.id, input })
    }
}
