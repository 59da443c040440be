//! Cuts a join: a small side goes to every task of the other, or else both sides meet by key.

use datafusion::logical_expr::{Join, JoinType, LogicalPlan};
use keyfold_types::Result;

use super::Cutter;
use super::flow::{Flow, is_volatile};
use crate::plan::{Need, estimate};

/// A guess at the size of a value that has no fixed one.
const VARYING_BYTES: usize = 24;

impl Cutter<'_> {
    pub(super) async fn join(&mut self, join: &Join) -> Result<Flow> {
        let mut left = self.cut(&join.left, Need::Rows).await?;
        let mut right = self.cut(&join.right, Need::Rows).await?;
        let rows = estimate::rows(&join.left) + estimate::rows(&join.right);
        let tasks = self.partitions(rows);
        let is_single = left.tasks == 1 && right.tasks == 1;
        match self.side_to_broadcast(join) {
            Some(_) if is_single => {}
            Some(0) => left = self.broadcast(left, right.tasks)?,
            Some(_) => right = self.broadcast(right, left.tasks)?,
            None => {
                let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
                left = self.by_keys(left, &left_keys, tasks)?;
                right = self.by_keys(right, &right_keys, tasks)?;
            }
        }
        Ok(joined(join, left, right))
    }

    /// 0 for left and 1 for right. Never a side whose own rows show when they have no match, since
    /// no one task knows that.
    fn side_to_broadcast(&self, join: &Join) -> Option<usize> {
        use JoinType::*;
        let sides: &[usize] = match join.join_type {
            Inner => &[1, 0],
            Left | LeftSemi | LeftAnti | LeftMark => &[1],
            Right | RightSemi | RightAnti | RightMark => &[0],
            Full => &[],
        };
        let size = |&side: &usize| (bytes([&join.left, &join.right][side]), side);
        let (bytes, side) = sides.iter().map(size).min_by_key(|(bytes, _)| *bytes)?;
        let fits = Some(bytes) <= self.driver.wishes.broadcast_bytes;
        (fits || join.on.is_empty()).then_some(side)
    }
}

/// Each task joins its own rows of the two sides.
pub(super) fn joined(join: &Join, left: Flow, right: Flow) -> Flow {
    let plan = LogicalPlan::Join(Join {
        left: left.plan.into(),
        right: right.plan.into(),
        ..join.clone()
    });
    let steady = left.steady && right.steady && !is_volatile(&plan);
    Flow {
        steady,
        ..Flow::new(plan, left.tasks)
    }
}

fn bytes(plan: &LogicalPlan) -> u64 {
    let fields = plan.schema().fields().iter();
    let widths = fields.map(|field| field.data_type().primitive_width().unwrap_or(VARYING_BYTES));
    (estimate::rows(plan) * widths.sum::<usize>().max(1) as f64) as u64
}
