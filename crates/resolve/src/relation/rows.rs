//! Relations that filter, order and lay out rows, and keep the columns.

use std::collections::HashSet;

use datafusion_expr::SortExpr;
use itertools::Itertools;
use keyfold_syntax::{Expr, Literal, Plan, SortOrder};
use keyfold_types::{DataType, Error, ErrorKind, Result, quote};

use crate::Arrangement;
use crate::expression::{Clause, Site};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{ColumnRef, Scope};
use crate::steps::{Step, StepId};

/// An exchange keeps a list for each, on each thread.
const MAX_PARTITIONS: i32 = 1_000_000;

impl Resolver<'_> {
    pub(super) fn filter(
        &mut self,
        input: &Plan,
        condition: &Expr,
        clause: Clause,
    ) -> Result<Rows> {
        let rows = self.relation(input)?;
        let mut site = Site::new(&rows, clause);
        self.filter_by(&mut site, condition)?;
        Ok(Rows {
            step: site.step,
            ..rows
        })
    }

    pub(super) fn sort(&mut self, input: &Plan, order: &[SortOrder], global: bool) -> Result<Rows> {
        let rows = self.relation(input)?;
        let mut site = Site::new(&rows, Clause::OrderBy);
        let order = self.sort_keys(&mut site, order)?;
        let step = match global {
            _ if order.is_empty() => site.step,
            true => self.steps.push(Step::Sort {
                input: site.step,
                order,
            }),
            false => self.arrange(site.step, Arrangement::SortPartitions(order)),
        };
        Ok(Rows { step, ..rows })
    }

    fn sort_keys(&mut self, site: &mut Site, order: &[SortOrder]) -> Result<Vec<SortExpr>> {
        let columns = site.scope.columns.clone();
        let mut keys = Vec::new();
        for key in order {
            let values = match &key.value {
                Expr::Ordinal(position) => {
                    vec![at_position(&columns, *position, "ORDER_BY_POS_OUT_OF_RANGE")?.typed()]
                }
                Expr::All if self.find(site, &["all".into()], None)?.is_none() => {
                    columns.iter().map(|column| column.typed()).collect()
                }
                expr => vec![self.value(site, expr)?],
            };
            for value in values {
                keys.push(self.sort_key(value, key)?);
            }
        }
        Ok(keys)
    }

    pub(super) fn row_count(&mut self, count: &Expr, clause: &'static str) -> Result<usize> {
        let value = self.constant(count, clause)?;
        let (condition, fault) = match (
            value.constant()?,
            value.constant_integer()?.map(usize::try_from),
        ) {
            _ if value.data_type != DataType::Integer => {
                ("INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE", "not an int")
            }
            (_, Some(Ok(count))) => return Ok(count),
            (_, Some(Err(_))) => ("INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE", "negative"),
            (Some(_), None) => ("INVALID_LIMIT_LIKE_EXPRESSION.IS_NULL", "null"),
            (None, None) => (
                "INVALID_LIMIT_LIKE_EXPRESSION.IS_UNFOLDABLE",
                "not a constant",
            ),
        };
        Err(invalid(
            condition,
            format!("The count {} of {clause} is {fault}.", value.name),
            "Pass a whole number from 0 up.",
        ))
    }

    pub(super) fn arrange(&mut self, input: StepId, arrangement: Arrangement) -> StepId {
        self.steps.push(Step::Arrange { input, arrangement })
    }

    pub(super) fn repartition(
        &mut self,
        input: &Plan,
        partitions: Option<i32>,
        by: &[Expr],
        shuffle: bool,
    ) -> Result<Rows> {
        let rows = self.relation(input)?;
        // `coalesce` makes no partitions, so any number above those that there are means the same.
        let partitions = partitions.map(|count| {
            if shuffle {
                count
            } else {
                count.min(MAX_PARTITIONS)
            }
        });
        let count = partitions.map(partition_count).transpose()?;
        let mut site = Site::new(&rows, Clause::Where);
        let arrangement = if !shuffle {
            Arrangement::Coalesce(count.unwrap_or(1))
        } else if by.is_empty() {
            Arrangement::RoundRobin(count)
        } else if by.iter().any(|key| matches!(key, Expr::Sort(_))) {
            Arrangement::Range(
                self.sort_keys(&mut site, &by.iter().map(as_sort_order).collect_vec())?,
                count,
            )
        } else {
            let mut keys = Vec::new();
            for key in by {
                let key = self.value(&mut site, key)?;
                keys.push(self.normalize(key)?.expr);
            }
            Arrangement::Hash(keys, count)
        };
        Ok(Rows {
            step: self.arrange(site.step, arrangement),
            ..rows
        })
    }

    pub(super) fn repartition_by_id(
        &mut self,
        input: &Plan,
        partitions: i32,
        id: &Expr,
    ) -> Result<Rows> {
        let rows = self.relation(input)?;
        let mut site = Site::new(&rows, Clause::Where);
        let id = self.value(&mut site, id)?;
        if id.data_type != DataType::Integer {
            return Err(invalid(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                format!(
                    "A partition id must be an INT, but \"{}\" has the type {}.",
                    id.name, id.data_type
                ),
                "Cast it to INT.",
            ));
        }
        let arrangement = Arrangement::ById(id.expr, partition_count(partitions)?);
        Ok(Rows {
            step: self.arrange(site.step, arrangement),
            ..rows
        })
    }

    /// Only the hints that lay out partitions can be observed. The others just tune Spark.
    pub(super) fn hint(&mut self, input: &Plan, name: &str, parameters: &[Expr]) -> Result<Rows> {
        let (count, keys) = match parameters {
            [Expr::Literal(Literal::Integer(count)), keys @ ..] => (Some(*count), keys),
            keys => (None, keys),
        };
        let keys = keys.iter().map(|key| match key {
            Expr::Literal(Literal::String(name)) => Expr::column(name),
            key => key.clone(),
        });
        match name.to_lowercase().as_str() {
            "coalesce" => self.repartition(input, count, &[], false),
            "repartition" => self.repartition(input, count, &keys.collect_vec(), true),
            "repartition_by_range" => {
                let keys = keys.map(|key| Expr::Sort(as_sort_order(&key).into()));
                self.repartition(input, count, &keys.collect_vec(), true)
            }
            _ => self.relation(input),
        }
    }

    pub(super) fn deduplicate(&mut self, input: &Plan, names: Option<&[String]>) -> Result<Rows> {
        let rows = self.relation(input)?;
        let columns = &rows.scope.columns;
        let Some(names) = names else {
            return match input.id() {
                Some(_) => self.one_row_for_each(&rows, columns),
                None => self.distinct(rows),
            };
        };
        let mut keys = Vec::new();
        for name in names {
            let positions = columns.positions(name, self.semantics.case_sensitive);
            if positions.is_empty() {
                let all = columns.iter().map(|column| quote(column.name())).join(", ");
                return Err(invalid(
                    "UNRESOLVED_COLUMN_AMONG_FIELD_NAMES",
                    format!("There is no column named {} among {all}.", quote(name)),
                    "Name whole columns.",
                ));
            }
            keys.extend(
                positions
                    .into_iter()
                    .map(|position| columns[position].clone()),
            );
        }
        self.one_row_for_each(&rows, &keys)
    }

    /// SQL's `DISTINCT`, which hides the columns that its select list left out.
    pub(super) fn distinct(&mut self, mut rows: Rows) -> Result<Rows> {
        rows.scope = Scope::derive(rows.scope.columns.clone(), &[&rows.scope]);
        self.one_row_for_each(&rows, &rows.scope.columns)
    }

    /// A filter or a sort above may still use a column that was dropped beneath.
    fn one_row_for_each(&mut self, rows: &Rows, keys: &[ColumnRef]) -> Result<Rows> {
        refuse_maps(keys)?;
        let mut step = match keys {
            [] => {
                return Ok(Rows {
                    step: self.limit(rows.step, 0, Some(1)),
                    scope: rows.scope.clone(),
                });
            }
            keys => self.group_by(rows.step, keys),
        };
        let groups = step;
        let mut known: HashSet<_> = keys.iter().map(|key| &key.id).collect();
        let columns = rows.scope.layers().flat_map(|layer| layer.columns.iter());
        for column in columns.filter(|column| known.insert(&column.id)) {
            let first = self.add_aggregate(groups, "first", [column.typed()])?;
            self.define(&mut step, column, first.expr);
        }
        Ok(Rows {
            step,
            scope: rows.scope.regrouped(),
        })
    }
}

/// The item of a select list at a position counted from 1.
pub(super) fn at_position<'a, T>(
    items: &'a [T],
    position: i32,
    condition: &'static str,
) -> Result<&'a T> {
    let index = usize::try_from(position)
        .ok()
        .and_then(|position| position.checked_sub(1));
    index.and_then(|index| items.get(index)).ok_or_else(|| {
        invalid(
            condition,
            format!("The select list has no position {position}."),
            format!("Positions go from 1 to {}.", items.len()),
        )
    })
}

/// Spark does not compare maps in `distinct` and in set operations.
pub(super) fn refuse_maps(columns: &[ColumnRef]) -> Result<()> {
    let has_map = |column: &&ColumnRef| {
        column
            .field
            .data_type
            .contains(&|part| matches!(part, DataType::Map { .. }))
    };
    match columns.iter().find(has_map) {
        None => Ok(()),
        Some(column) => Err(invalid(
            "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE",
            format!(
                "Rows cannot be compared by {}, which holds a map.",
                quote(column.name())
            ),
            "Compare by sort_array(map_entries(...)) instead.",
        )),
    }
}

fn as_sort_order(key: &Expr) -> SortOrder {
    match key {
        Expr::Sort(order) => SortOrder::clone(order),
        key => key.clone().ascending(),
    }
}

fn partition_count(count: i32) -> Result<usize> {
    if (1..=MAX_PARTITIONS).contains(&count) {
        return Ok(count.unsigned_abs() as usize);
    }
    let message =
        format!("The number of partitions must be from 1 to {MAX_PARTITIONS}, but is {count}.");
    Err(Error::new(
        ErrorKind::IllegalArgument,
        "INVALID_PARAMETER_VALUE.INTEGER",
        message,
    )
    .with_hint("A few for each core are enough."))
}
