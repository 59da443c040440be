//! Plans what runs on a fold: a group-by, and a filter on a row's rank within its key.

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, Operator, SortExpr,
};
use keyfold_fold::{Measure, Ranking, top_rows};
use keyfold_resolve::{Fields, FoldFunction};
use keyfold_types::{Error, Result};

use super::{Need, Planner, window};
use crate::fold::{Request, Shape, TopColumn, fold};
use crate::operator::{Plan, partition_count};

/// A key may keep this many rows in memory. For more, its rows are sorted instead.
pub(super) const MAX_TOP_ROWS: i64 = 4096;

/// A whale is read once for each dense rank, so for more of them a sort costs less.
const MAX_DENSE_RANKS: i64 = 64;

/// The expressions that a fold reads, each once.
#[derive(Default)]
pub(super) struct Columns {
    pub expressions: Vec<Expr>,
    positions: std::collections::HashMap<Expr, usize>,
}

impl Columns {
    pub fn position(&mut self, expression: &Expr) -> usize {
        let expression = expression.clone().unalias();
        *self
            .positions
            .entry(expression)
            .or_insert_with_key(|expression| {
                self.expressions.push(expression.clone());
                self.expressions.len() - 1
            })
    }

    pub fn positions(&mut self, expressions: &[Expr]) -> Vec<usize> {
        expressions
            .iter()
            .map(|expression| self.position(expression))
            .collect()
    }

    pub fn measure(&mut self, expression: &Expr) -> Result<Measure> {
        let unknown = || Error::internal(format_args!("{expression} is not an aggregate."));
        match expression {
            Expr::Alias(alias) => self.measure(&alias.expr),
            Expr::AggregateFunction(call) => Ok(Measure {
                aggregate: FoldFunction::of(&call.func)
                    .ok_or_else(unknown)?
                    .aggregate
                    .clone(),
                inputs: self.positions(&call.params.args),
                filter: call
                    .params
                    .filter
                    .as_deref()
                    .map(|filter| self.position(filter)),
            }),
            _ => Err(unknown()),
        }
    }
}

impl Planner<'_> {
    /// With `limit`, any that many of the groups will do.
    pub(super) async fn aggregate(&self, node: &Aggregate, limit: Option<usize>) -> Result<Plan> {
        if let Some(plan) = self.subtotals(node).await? {
            return Ok(plan);
        }
        let mut columns = Columns::default();
        let keys = columns.positions(&node.group_expr);
        let measures = node
            .aggr_expr
            .iter()
            .map(|call| columns.measure(call))
            .collect::<Result<Vec<_>>>()?;
        self.group(
            &node.input,
            &columns,
            keys,
            measures,
            node.schema.inner().clone(),
            limit,
        )
        .await
    }

    pub(super) async fn group(
        &self,
        source: &LogicalPlan,
        columns: &Columns,
        keys: Vec<usize>,
        measures: Vec<Measure>,
        schema: SchemaRef,
        limit: Option<usize>,
    ) -> Result<Plan> {
        let any_order = !measures
            .iter()
            .any(|measure| measure.aggregate.depends_on_order());
        let input = self
            .stage(source, if any_order { Need::Rows } else { Need::Order })
            .await?;
        let request = Request {
            columns: self.expressions(&columns.expressions, source.schema())?,
            keys,
            enough_groups: limit.filter(|_| measures.is_empty()),
            measures,
            shape: Shape::Groups,
            schema,
            threads: self.fold_threads(source, &input),
            any_order,
        };
        fold(input, request)
    }

    /// The input of `filter`, less the rows that it is sure to reject for their rank. `None` if it
    /// doesn't bound one.
    pub(super) async fn top_rows(&self, filter: &Filter) -> Result<Option<Plan>> {
        let LogicalPlan::Window(node) = below_selection(&filter.input) else {
            return Ok(None);
        };
        let [call] = node.window_expr.as_slice() else {
            return Ok(None);
        };
        let call = window::call(call)?;
        let WindowFunctionParams {
            partition_by,
            order_by,
            ..
        } = &call.params;
        let ranking = match call.fun.name() {
            _ if order_by.is_empty() => return Ok(None),
            "row_number" => Ranking::RowNumber,
            "rank" => Ranking::Rank,
            "dense_rank" => Ranking::DenseRank,
            _ => return Ok(None),
        };
        let bounds = split_conjunction(&filter.predicate).into_iter();
        let limit = bounds
            .filter_map(|term| upper_bound(term, &node.schema))
            .min();
        let most = match ranking {
            Ranking::DenseRank => MAX_DENSE_RANKS,
            _ => MAX_TOP_ROWS,
        };
        let Some(limit) = limit.filter(|limit| (1..=most).contains(limit)) else {
            return Ok(None);
        };

        // A column that is a key is not carried in each row as well.
        let (below, mut columns) = (node.input.schema(), Columns::default());
        let fields = Fields::new(below);
        let place = |column| {
            fields.position(&column)?;
            let column = Expr::Column(column);
            let key = partition_by.iter().position(|key| *key == column);
            Some(key.map_or_else(
                || TopColumn::Field(columns.position(&column)),
                TopColumn::Key,
            ))
        };
        let shown = filter.input.schema();
        let places: Vec<Option<TopColumn>> = shown.columns().into_iter().map(place).collect();
        let sort_key = |key: &SortExpr| {
            (
                columns.position(as_given(&key.expr)),
                SortOptions::new(!key.asc, key.nulls_first),
            )
        };
        let order: Vec<_> = order_by.iter().map(sort_key).collect();
        let types = columns
            .expressions
            .iter()
            .map(|column| column.get_type(&fields));
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let rank = TopColumn::Field(types.len());
        let output = places.into_iter().map(|place| place.unwrap_or(rank));
        let measure = Measure {
            aggregate: top_rows(&types, &order, ranking, limit as usize),
            inputs: (0..types.len()).collect(),
            filter: None,
        };
        let keys = columns.positions(partition_by);

        // Of rows that tie, `row_number` keeps those that come first.
        let input = self.stage(&node.input, Need::Order).await?;
        let request = Request {
            columns: self.expressions(&columns.expressions, below)?,
            keys,
            measures: vec![measure],
            shape: Shape::TopRows(output.collect()),
            schema: shown.inner().clone(),
            threads: self.fold_threads(&node.input, &input),
            any_order: false,
            enough_groups: None,
        };
        fold(input, request).map(Some)
    }

    fn fold_threads(&self, logical: &LogicalPlan, input: &Plan) -> usize {
        let readers = partition_count(input.as_ref()).min(self.resources.limits.threads);
        readers.max(self.parallelism(logical))
    }
}

/// `plan`, or its input if all it does is to drop columns.
pub(crate) fn below_selection(plan: &LogicalPlan) -> &LogicalPlan {
    let is_column = |expression: &Expr| matches!(expression, Expr::Column(_));
    match plan {
        LogicalPlan::Projection(kept) if kept.expr.iter().all(is_column) => &kept.input,
        _ => plan,
    }
}

/// A sort key without the call that evens out NaNs and zeros. The fold does that as it compares,
/// so it need not carry a second copy of the column.
fn as_given(key: &Expr) -> &Expr {
    match key {
        Expr::ScalarFunction(call) if call.name() == "normalize" => &call.args[0],
        _ => key,
    }
}

/// Whether the values that are one key are the same in every way, as `0.0` and `-0.0` are not. What
/// is computed from such a key can be computed after the fold.
pub(super) fn is_exact(data_type: &DataType) -> bool {
    !data_type.is_floating() && !data_type.is_nested()
}

pub(super) fn integer_literal(expression: &Expr) -> Option<i64> {
    match expression {
        Expr::Literal(value, _) if value.data_type().is_integer() => window::integer(value).ok(),
        _ => None,
    }
}

/// The greatest value that a condition allows in the last column of `schema`.
pub(crate) fn upper_bound(condition: &Expr, schema: &DFSchema) -> Option<i64> {
    let is_rank = |mut expression: &Expr| {
        // An integer cast of a rank keeps its order, or fails.
        while let Expr::Cast(cast) = expression
            && cast.field.data_type().is_integer()
        {
            expression = &cast.expr;
        }
        matches!(expression, Expr::Column(column) if schema.maybe_index_of_column(column) == Some(schema.fields().len() - 1))
    };
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (op, value) = match (is_rank(left), is_rank(right)) {
                (true, _) => (*op, integer_literal(right)?),
                (_, true) => (op.swap()?, integer_literal(left)?),
                _ if *op == Operator::Or => {
                    return Some(upper_bound(left, schema)?.max(upper_bound(right, schema)?));
                }
                _ => return None,
            };
            match op {
                Operator::Eq | Operator::LtEq => Some(value),
                Operator::Lt => value.checked_sub(1),
                _ => None,
            }
        }
        Expr::InList(list) if !list.negated && is_rank(&list.expr) => list
            .list
            .iter()
            .map(integer_literal)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max(),
        _ => None,
    }
}
