//! Plans a join, and picks the side to hold in memory.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{DFSchema, JoinSide};
use datafusion::logical_expr::{self, Aggregate, Expr, JoinType, LogicalPlan, col};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use itertools::Itertools;
use keyfold_types::{Error, Result};

use super::estimate::{is_small, rows};
use super::{Need, Planner, guarded};
use crate::operator::{Join, Plan};

impl Planner<'_> {
    pub(super) async fn join(&self, join: &logical_expr::Join) -> Result<Plan> {
        if join.null_aware {
            return Err(Error::internal("No operator runs a null-aware join."));
        }
        let join = &with_distinct_keys(join)?;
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

/// A join that only asks whether a row has a match needs each right row once. A hash join visits
/// every matching pair, which a key that is hot on both sides has too many of.
fn with_distinct_keys(join: &logical_expr::Join) -> Result<logical_expr::Join> {
    let mut join = join.clone();
    let only_asks = matches!(
        join.join_type,
        JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark
    );
    if only_asks && join.filter.is_none() && !join.on.is_empty() && !is_small(rows(&join.right)) {
        let keys = join.on.iter().map(|(_, key)| key).unique().collect_vec();
        let name = |index: usize| format!("key_{index}");
        let named = keys.iter().enumerate();
        let named = named.map(|(index, &key)| key.clone().alias(name(index)));
        let distinct = Aggregate::try_new(join.right.clone(), named.collect(), Vec::new())?;
        let places: HashMap<Expr, usize> = keys.into_iter().cloned().zip(0..).collect();
        for (_, key) in &mut join.on {
            *key = col(name(places[key]));
        }
        join.right = Arc::new(LogicalPlan::Aggregate(distinct));
    }
    Ok(join)
}
