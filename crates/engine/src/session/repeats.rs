//! Gives a query its own copy of the steps that a view has stored because it repeats them. So their
//! rows are computed afresh by each query, and go when it ends.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use keyfold_types::Result;

use crate::source::Cached;
use crate::unstored::{reading, repeat_in};

/// By the address of each step of a view: that step, which keeps the address its own, and its copy.
#[derive(Default)]
pub(super) struct Renewed(HashMap<*const Cached, [Arc<Cached>; 2]>);

impl Renewed {
    pub(super) fn renew(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let renewed = plan.clone().transform_up(|node| {
            Ok(match repeat_in(&node) {
                Some((scan, source, step)) => {
                    Transformed::yes(reading(scan, source, self.copy(step)?))
                }
                None => Transformed::no(node),
            })
        });
        Ok(renewed?.data)
    }

    fn copy(&mut self, step: &Arc<Cached>) -> Result<Arc<Cached>> {
        if let Some([_, copy]) = self.0.get(&Arc::as_ptr(step)) {
            return Ok(copy.clone());
        }
        let copy = Cached::repeat(self.renew(&step.origin)?);
        (self.0).insert(Arc::as_ptr(step), [step.clone(), copy.clone()]);
        Ok(copy)
    }
}
