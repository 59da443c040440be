//! Plans a join: the side to hold in memory, and the columns that each side must give.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    self, Aggregate, AggregateUDF, Expr, ExprSchemable, JoinType, LogicalPlan, Projection, col,
};
use itertools::Itertools;
use keyfold_fold::{Argument, Call};
use keyfold_operators::join::MAX_CODED_ROWS;
use keyfold_resolve::{Fields, FoldFunction};
use keyfold_types::{Error, Result};

use super::estimate::{is_small, rows};
use super::fold::Columns;
use super::inequalities::{inequality, limits};
use super::null_safe::{nulls_match, with_null_safe_keys};
use super::widened::projected;
use super::{Need, Planner, calls_function, in_turn};
use crate::operator::Plan;
use crate::operator::join::{Bound, Formula, Join, Place, Side};

impl Planner<'_> {
    pub(super) async fn join(&self, join: &logical_expr::Join) -> Result<Plan> {
        self.joined(join, &join.schema, Need::Rows).await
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
            &self.joined(join, &read, Need::Rows).await?,
            expressions.into_iter().zip(names),
        )
    }

    /// The columns of `result`, which are among those of `join`. `need` is asked of the streamed
    /// side, whose order the result has if the other fits in memory.
    pub(super) async fn joined(
        &self,
        join: &logical_expr::Join,
        result: &DFSchema,
        need: Need,
    ) -> Result<Plan> {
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
        let (mut conditions, mut bounds) = (Vec::new(), Vec::new());
        if let Some(filter) = &join.filter {
            let both = join.left.schema().join(join.right.schema())?;
            let mut formula = |value: &Expr| -> Result<Formula> {
                let read = columns_read([value], &both, true)?;
                Ok(Formula {
                    expression: self.expression(value, &read)?,
                    places: read.columns().into_iter().map(&mut place).collect(),
                    schema: read.inner().clone(),
                })
            };
            conditions = in_turn(filter)?.iter().map(&mut formula).try_collect()?;
            let schemas = [build, 1 - build].map(|side| inputs[side].schema().as_ref());
            for set in limits(filter, schemas) {
                let set = set.into_iter().map(|limit| -> Result<Bound> {
                    Ok(Bound {
                        operands: [formula(limit.operands[0])?, formula(limit.operands[1])?],
                        comparison: limit.comparison,
                    })
                });
                bounds.push(set.try_collect()?);
            }
            // Even with no bounds, a held row that has its match need not be met again.
            if bounds.is_empty() && only_asks(join) {
                bounds.push(Vec::new());
            }
        }

        let mut needs = [need; 2];
        needs[build] = Need::Rows;
        let left = self.stage(inputs[0], needs[0]).await?;
        let right = self.stage(inputs[1], needs[1]).await?;
        let side = |side: usize, input| -> Result<Side> {
            Ok(Side {
                input,
                columns: self.expressions(&columns[side].expressions, inputs[side].schema())?,
                keys: keys[side].clone(),
            })
        };
        let (held, streamed) = (sizes[build], sizes[1 - build]);
        let operator = Join {
            sides: [side(0, left)?, side(1, right)?],
            conditions,
            bounds,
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

fn only_asks(join: &logical_expr::Join) -> bool {
    use JoinType::*;
    matches!(join.join_type, LeftSemi | LeftAnti | LeftMark)
}

/// A join that only asks whether a row has a match needs each right key once. A long right side
/// that is to be held may so come to fit, whatever its hot keys. Beside one inequality, it needs
/// the key's extreme value.
fn with_distinct_keys(join: &logical_expr::Join) -> Result<logical_expr::Join> {
    const LONG_ROWS: f64 = 1e6;
    let mut join = join.clone();
    if !only_asks(&join) {
        return Ok(join);
    }
    let (left, right) = (rows(&join.left), rows(&join.right));
    let extreme = match &join.filter {
        None if !join.on.is_empty() && left.min(right) > LONG_ROWS => None,
        Some(filter) if !is_small(left.max(right)) => match by_extreme(filter, &join)? {
            Some((extreme, filter)) => {
                join.filter = Some(filter);
                Some(extreme)
            }
            None => return Ok(join),
        },
        _ => return Ok(join),
    };
    let keys = join.on.iter().map(|(_, key)| key).unique().collect_vec();
    let name = |index: usize| format!("key_{index}");
    let named = keys.iter().enumerate();
    let named = named.map(|(index, &key)| key.clone().alias(name(index)));
    let distinct =
        Aggregate::try_new(join.right.clone(), named.collect(), Vec::from_iter(extreme))?;
    let places: HashMap<Expr, usize> = keys.into_iter().cloned().zip(0..).collect();
    for (_, key) in &mut join.on {
        *key = col(name(places[key]));
    }
    join.right = Arc::new(LogicalPlan::Aggregate(distinct));
    Ok(join)
}

/// If `filter` is one inequality, the aggregate of the right side that meets it if any row does,
/// and the filter on that.
fn by_extreme(filter: &Expr, join: &logical_expr::Join) -> Result<Option<(Expr, Expr)>> {
    const NAME: &str = "extreme";
    let right = join.right.schema();
    let Some(limit) = inequality(filter, [right, join.left.schema()]) else {
        return Ok(None);
    };
    let operand = limit.operands[0];
    // A function could fail for a row that has no partner.
    if calls_function(operand)? {
        return Ok(None);
    }
    let function = FoldFunction::bind(Call {
        name: ["min", "max"][usize::from(limit.comparison.is_greater)].into(),
        arguments: vec![Argument {
            name: NAME.into(),
            data_type: operand.get_type(right)?,
            constant: None,
        }],
        ..Call::default()
    })?;
    let extreme = AggregateUDF::from(function).call(vec![operand.clone()]);
    let filter = filter.clone().map_children(|part| {
        Ok(Transformed::yes(if part == *operand {
            col(NAME)
        } else {
            part
        }))
    })?;
    Ok(Some((extreme.alias(NAME), filter.data)))
}
