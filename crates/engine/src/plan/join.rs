//! Plans a join: the side to hold in memory, and the columns that each side must give.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{self, Aggregate, Expr, JoinType, LogicalPlan, Projection, col};
use itertools::Itertools;
use keyfold_operators::join::MAX_CODED_ROWS;
use keyfold_resolve::Fields;
use keyfold_types::{Error, Result};

use super::estimate::{is_small, rows};
use super::fold::Columns;
use super::null_safe::{nulls_match, with_null_safe_keys};
use super::widened::projected;
use super::{Need, Planner, in_turn};
use crate::operator::Plan;
use crate::operator::join::{Condition, Join, Place, Side};

impl Planner<'_> {
    pub(super) async fn join(&self, join: &logical_expr::Join) -> Result<Plan> {
        self.joined(join, &join.schema).await
    }

    /// A projection of a join, which then fetches only the columns that the projection reads.
    pub(super) async fn join_under(
        &self,
        projection: &Projection,
        join: &logical_expr::Join,
    ) -> Result<Plan> {
        let read = columns_read(&projection.expr, &join.schema, false)?;
        let expressions = self.expressions(&projection.expr, &read)?;
        let names = projection
            .schema
            .fields()
            .iter()
            .map(|it| it.name().clone());
        projected(
            &self.joined(join, &read).await?,
            expressions.into_iter().zip(names),
        )
    }

    /// The columns of `result`, which are among those of `join`.
    async fn joined(&self, join: &logical_expr::Join, result: &DFSchema) -> Result<Plan> {
        if join.null_aware {
            return Err(Error::internal("No operator runs a null-aware join."));
        }
        let join = &with_null_safe_keys(with_distinct_keys(join)?)?;
        let sizes = [rows(&join.left), rows(&join.right)];
        // Small inputs come out in the order of the left one, which is then streamed.
        let build = usize::from(is_small(sizes[0].max(sizes[1])) || sizes[0] >= sizes[1]);

        let (inputs, mut columns) = ([&join.left, &join.right], <[Columns; 2]>::default());
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
        let keys = [
            columns[0].positions(&left_keys),
            columns[1].positions(&right_keys),
        ];
        let fields = inputs.map(|input| Fields::new(input.schema()));
        let mut place = |column: Column| {
            let side = (0..2).find(|&side| fields[side].position(&column).is_some());
            side.map_or(Place::Mark, |side| {
                Place::Side(side, columns[side].position(&Expr::Column(column)))
            })
        };
        let places = result.columns().into_iter().map(&mut place).collect();
        let mut conditions = Vec::new();
        if let Some(filter) = &join.filter {
            let both = join.left.schema().join(join.right.schema())?;
            for condition in in_turn(filter)? {
                let read = columns_read([&condition], &both, true)?;
                conditions.push(Condition {
                    expression: self.expression(&condition, &read)?,
                    places: read.columns().into_iter().map(&mut place).collect(),
                    schema: read.inner().clone(),
                });
            }
        }

        let side = async |side: usize| -> Result<Side> {
            Ok(Side {
                input: self.stage(inputs[side], Need::Rows).await?,
                columns: self.expressions(&columns[side].expressions, inputs[side].schema())?,
                keys: keys[side].clone(),
            })
        };
        let (held, streamed) = (sizes[build], sizes[1 - build]);
        let operator = Join {
            sides: [side(0).await?, side(1).await?],
            conditions,
            join_type: join.join_type,
            nulls_match: nulls_match(join),
            build,
            is_lookup: held <= MAX_CODED_ROWS as f64 && streamed > 4.0 * held,
            result: places,
            schema: result.inner().clone(),
        };
        operator.plan()
    }
}

/// The columns of `schema` that `expressions` read, in its order.
fn columns_read<'a>(
    expressions: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
    as_nullable: bool,
) -> Result<DFSchema> {
    let read = Fields::new(schema).read_by(expressions, Vec::new());
    let fields = read.into_iter().map(|index| {
        let (qualifier, field) = schema.qualified_field(index);
        let nullable = as_nullable || field.is_nullable();
        let field = field.as_ref().clone().with_nullable(nullable);
        (qualifier.cloned(), Arc::new(field))
    });
    Ok(DFSchema::new_with_metadata(
        fields.collect(),
        HashMap::new(),
    )?)
}

/// A join that only asks whether a row has a match needs each right row once. A long right side
/// that is to be held may so come to fit, whatever its hot keys.
fn with_distinct_keys(join: &logical_expr::Join) -> Result<logical_expr::Join> {
    const LONG_ROWS: f64 = 1e6;
    let mut join = join.clone();
    let only_asks = matches!(
        join.join_type,
        JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark
    );
    let is_long = rows(&join.left).min(rows(&join.right)) > LONG_ROWS;
    if only_asks && join.filter.is_none() && !join.on.is_empty() && is_long {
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
