//! Plans sorts, and the other ways in which a job lays out its rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::logical_expr::{Expr, LogicalPlan, Sort};
use datafusion::physical_expr::utils::collect_columns;
use keyfold_operators::sort::{SortKey, Spread};
use keyfold_operators::window::{Function, Ranking, Window};
use keyfold_resolve::{Arrange, Arrangement};
use keyfold_types::Result;

use super::first_rows::first_rows;
use super::widened::{Widened, column, select};
use super::{Need, Planner};
use crate::fold::{ends_detour, past_whales};
use crate::operator::{Plan, Shuffle, gather, partition_count, tail, window};

impl Planner<'_> {
    pub(super) async fn sort(&self, sort: &Sort, need: Need) -> Result<Plan> {
        let input = self.node(&sort.input, Need::Rows).await?;
        if need == Need::Rows && sort.fetch.is_none() {
            return Ok(input);
        }
        let mut widened = Widened::new(self, sort.input.schema());
        let order = widened.sort_keys(&sort.expr)?;
        let input = widened.widen(input)?;
        if let Some(rows) = sort.fetch {
            let first = |input| first_rows(input, &order, rows);
            return widened.narrow(past_whales(input, columns_of(&order), first)?);
        }
        // A reader that takes partitions one after another would leave the later ones idle.
        let partitions = match need {
            Need::Layout if !order.is_empty() => self.parallelism(&sort.input),
            _ => 1,
        };
        widened.narrow(shuffled(input, sort_shuffle(order, partitions))?)
    }

    pub(super) async fn arrange(
        &self,
        Arrange { input, arrangement }: &Arrange,
        need: Need,
    ) -> Result<Plan> {
        let mut widened = Widened::new(self, input.schema());
        let count = |asked: &Option<usize>| asked.unwrap_or_else(|| self.parallelism(input));
        let spread = |spread, spread_keys, partitions| Shuffle {
            order: Vec::new(),
            spread,
            spread_keys,
            partitions,
        };
        Ok(match arrangement {
            Arrangement::Tail(rows) => tail(self.node(input, Need::Order).await?, *rows),
            _ if need == Need::Rows => self.stage(input, need).await?,
            Arrangement::SortPartitions(order) => {
                let order = widened.sort_keys(order)?;
                // One shuffle can both spread and sort.
                if let Some((below, keys, asked)) = hashed(input) {
                    let partitions = asked.unwrap_or_else(|| self.parallelism(below));
                    let keys = self.expressions(keys, below.schema())?;
                    let shuffle = spread(Spread::Hash { seed: 0 }, keys, partitions);
                    let input = widened.widen(self.node(below, Need::Order).await?)?;
                    return widened.narrow(shuffled(input, Shuffle { order, ..shuffle })?);
                }
                let input = widened.widen(self.node(input, Need::Layout).await?)?;
                widened.narrow(each_sorted(input, order)?)?
            }
            // One partition keeps the order of its input, and jobs rely on that.
            Arrangement::Coalesce(1)
            | Arrangement::RoundRobin(Some(1))
            | Arrangement::Hash(_, Some(1)) => gathered(self.node(input, Need::Order).await?, 1)?,
            Arrangement::Coalesce(partitions) => {
                gathered(self.node(input, need).await?, *partitions)?
            }
            Arrangement::Range(order, asked) => {
                let order = widened.sort_keys(order)?;
                let input = widened.widen(self.node(input, Need::Order).await?)?;
                let spread = |input| by_range(input, order.clone(), count(asked));
                widened.narrow(past_whales(input, columns_of(&order), spread)?)?
            }
            Arrangement::ById(id, partitions) => {
                let id = self.expression(id, input.schema())?;
                spread(Spread::Id, vec![id], *partitions).plan(self.node(input, Need::Order).await?)
            }
            // The other exchanges promise no order, so that of the input is as good as any.
            _ if need == Need::Order => self.stage(input, need).await?,
            Arrangement::RoundRobin(asked) => spread(Spread::RoundRobin, Vec::new(), count(asked))
                .plan(self.node(input, Need::Rows).await?),
            Arrangement::Hash(keys, asked) => {
                let keys = self.expressions(keys, input.schema())?;
                spread(Spread::Hash { seed: 0 }, keys, count(asked))
                    .plan(self.node(input, Need::Order).await?)
            }
        })
    }
}

/// Whether the rows of `plan` are those of a sort, in its order.
pub(super) fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Sort(_) => true,
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Unnest(_) => is_sorted(plan.inputs()[0]),
        _ => false,
    }
}

/// The input, the keys and the count of a repartition by hash.
fn hashed(plan: &LogicalPlan) -> Option<(&LogicalPlan, &[Expr], Option<usize>)> {
    let LogicalPlan::Extension(extension) = plan else {
        return None;
    };
    match extension.node.as_any().downcast_ref()? {
        Arrange {
            input,
            arrangement: Arrangement::Hash(keys, count),
        } => Some((input, keys, *count)),
        _ => None,
    }
}

/// Sorts all rows, into partitions that follow one another.
pub(super) fn sort_shuffle(order: Vec<SortKey>, partitions: usize) -> Shuffle {
    Shuffle {
        spread: Spread::Range { keys: order.len() },
        order,
        spread_keys: Vec::new(),
        partitions,
    }
}

fn columns_of(order: &[SortKey]) -> impl Iterator<Item = usize> {
    order.iter().map(|key| key.column)
}

fn shuffled(input: Plan, shuffle: Shuffle) -> Result<Plan> {
    let spread = shuffle.spread_keys.iter().flat_map(collect_columns);
    let read = columns_of(&shuffle.order).chain(spread.map(|column| column.index()));
    past_whales(input, read, |input| Ok(shuffle.clone().plan(input)))
}

/// Joins partitions. A whale that has been sorted keeps its place.
fn gathered(input: Plan, partitions: usize) -> Result<Plan> {
    match ends_detour(&input) {
        true => past_whales(input, [], |input| Ok(gather(input, partitions))),
        false => Ok(gather(input, partitions)),
    }
}

/// Sorts each partition by itself.
fn each_sorted(input: Plan, order: Vec<SortKey>) -> Result<Plan> {
    let shuffle = Shuffle {
        order,
        spread: Spread::Stay,
        spread_keys: Vec::new(),
        partitions: partition_count(input.as_ref()),
    };
    shuffled(input, shuffle)
}

/// Spreads rows by their rank, so that equal keys stay together.
fn by_range(input: Plan, order: Vec<SortKey>, partitions: usize) -> Result<Plan> {
    let mut fields = input.schema().fields().to_vec();
    let width = fields.len();
    fields.push(Arc::new(Field::new("rank", DataType::Float64, true)));
    let functions = vec![Function::Rank(Ranking::PercentRank)];
    let rank = Window {
        partition: Vec::new(),
        order: order.clone(),
        functions,
        schema: Arc::new(Schema::new(fields)),
    };
    let ranked = window(sort_shuffle(order, 1).plan(input), rank);
    let spread_keys = vec![column(&ranked, width)];
    select(
        Shuffle {
            order: Vec::new(),
            spread: Spread::Fraction,
            spread_keys,
            partitions,
        }
        .plan(ranked),
        0..width,
    )
}
