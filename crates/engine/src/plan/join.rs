//! Plans a join, and picks the side to hold in memory.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinSide};
use datafusion::logical_expr::{self, Expr};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use keyfold_types::{Error, Result};

use super::estimate::{is_small, rows};
use super::{Need, Planner, guarded};
use crate::operator::{Join, Plan};

impl Planner<'_> {
    pub(super) async fn join(&self, join: &logical_expr::Join) -> Result<Plan> {
        if join.null_aware {
            return Err(Error::internal("No operator runs a null-aware join."));
        }
        let (left_rows, right_rows) = (rows(&join.left), rows(&join.right));
        // Small inputs come out in the order of the left one: the outer loop of a nested loop, and
        // the streamed side of a hash join.
        let build_left = if is_small(left_rows.max(right_rows)) {
            join.on.is_empty()
        } else {
            left_rows < right_rows
        };
        let (left, right) = (
            self.node(&join.left, Need::Rows).await?,
            self.node(&join.right, Need::Rows).await?,
        );

        let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
        let filter = join
            .filter
            .as_ref()
            .map(|condition| self.join_filter(condition, join));
        let operator = Join {
            keys: [
                self.expressions(&left_keys, join.left.schema())?,
                self.expressions(&right_keys, join.right.schema())?,
            ],
            filter: filter.transpose()?,
            join_type: join.join_type,
            null_equality: join.null_equality,
            build: usize::from(!build_left),
        };
        Ok(operator.plan([left, right]))
    }

    /// The condition over just the columns that it reads.
    fn join_filter(&self, condition: &Expr, join: &logical_expr::Join) -> Result<JoinFilter> {
        let used = condition.column_refs();
        let (mut fields, mut places) = (Vec::new(), Vec::new());
        for (side, schema) in [
            (JoinSide::Left, join.left.schema()),
            (JoinSide::Right, join.right.schema()),
        ] {
            let mut indices: Vec<_> = used
                .iter()
                .filter_map(|column| schema.maybe_index_of_column(column))
                .collect();
            indices.sort_unstable();
            for index in indices {
                let (qualifier, field) = schema.qualified_field(index);
                fields.push((
                    qualifier.cloned(),
                    Arc::new(field.as_ref().clone().with_nullable(true)),
                ));
                places.push(ColumnIndex { index, side });
            }
        }
        let schema = DFSchema::new_with_metadata(fields, Default::default())?;
        let expression = self.expression(&guarded(condition)?, &schema)?;
        Ok(JoinFilter::new(expression, places, schema.inner().clone()))
    }
}
