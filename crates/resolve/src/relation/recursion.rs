//! A recursive common table. Its levels are computed and stored one after another while the query
//! is resolved, since only the rows tell how many there are.

use itertools::Itertools;
use keyfold_syntax::{Expr, Literal, Plan, Relation};
use keyfold_types::{Error, Field, Result, Schema, quote};

use crate::Resolved;
use crate::expression::generator_in;
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{Column, ColumnRef, Scope};
use crate::steps::Step;

const LEVEL_LIMIT: &str = "spark.sql.cteRecursionLevelLimit";
const ROW_LIMIT: &str = "spark.sql.cteRecursionRowLimit";

impl Resolver<'_> {
    pub(super) fn recursion(
        &mut self,
        name: &str,
        first: &Plan,
        next: &Plan,
        levels: Option<i64>,
    ) -> Result<Rows> {
        if !self.enclosing.is_empty() {
            return Err(Error::unsupported("WITH RECURSIVE inside a subquery")
                .with_hint("Move it to the start of the statement."));
        }
        let wanted = self.rows_wanted.take().unwrap_or(usize::MAX);
        let most_levels = self.recursion_limit(levels, LEVEL_LIMIT);
        let most_rows = self.recursion_limit(None, ROW_LIMIT);
        let mut rows = self.relation(first)?;
        let field = |column: &ColumnRef| {
            Field::new(column.name(), column.field.data_type.as_nullable(), true)
        };
        let schema: Schema = rows.scope.columns.iter().map(field).collect();

        let (mut inputs, mut total) = (Vec::new(), 0);
        loop {
            let (level, count) = self.store_level(rows, &schema, most_rows.min(wanted) - total)?;
            total += count;
            if count == 0 && !inputs.is_empty() {
                break;
            }
            if total > most_rows {
                let condition = "RECURSION_ROW_LIMIT_EXCEEDED";
                return Err(endless(condition, name, most_rows, "rows", ROW_LIMIT));
            }
            if inputs.len() >= most_levels {
                let condition = "RECURSION_LEVEL_LIMIT_EXCEEDED";
                return Err(endless(condition, name, most_levels, "levels", LEVEL_LIMIT));
            }
            let stored = self.adopt(level.clone())?;
            let values = stored.scope.columns.iter().map(|column| column.expr());
            inputs.push((stored.step, values.collect()));
            if total >= wanted {
                break;
            }
            rows = self.with_rows(name, level, next)?;
        }
        let columns = self.columns_of(&schema);
        let ids = columns.iter().map(|column| column.id.clone()).collect();
        Ok(Rows {
            step: self.steps.push(Step::Union { ids, inputs }),
            scope: Scope::new(columns),
        })
    }

    /// How many rows a relation needs of its input, if only `wanted` of its own are used. This is
    /// what ends a recursion that has no end of its own.
    pub(super) fn wanted_below(&self, relation: &Relation, wanted: Option<usize>) -> Option<usize> {
        let written = |count: &Expr| match count {
            Expr::Literal(Literal::Integer(count)) => usize::try_from(*count).ok(),
            _ => None,
        };
        match relation {
            Relation::Limit { count, .. } => written(count),
            Relation::Offset { count, .. } => Some(wanted? + written(count)?),
            Relation::Project { expressions, .. } => {
                wanted.filter(|_| expressions.iter().all(|item| self.is_row_by_row(item)))
            }
            Relation::Alias { .. }
            | Relation::Recursive { .. }
            | Relation::Table { .. }
            | Relation::ToDf { .. }
            | Relation::With { .. } => wanted,
            _ => None,
        }
    }

    fn is_row_by_row(&self, item: &Expr) -> bool {
        let has_window = item.parts().any(|part| matches!(part, Expr::Window(_)));
        !has_window && !self.has_aggregate(item) && generator_in(item).is_none()
    }

    /// A negative limit is none.
    fn recursion_limit(&self, given: Option<i64>, setting: &str) -> usize {
        let set = || self.catalog.setting(setting)?.trim().parse().ok();
        let limit = given.or_else(set).and_then(|limit| limit.try_into().ok());
        limit.unwrap_or(i64::MAX as usize - 1)
    }

    fn columns_of(&mut self, schema: &Schema) -> Vec<ColumnRef> {
        let column = |field: &Field| Column::new(self.steps.new_id(&field.name), field.clone());
        schema.iter().map(column).collect()
    }

    /// Stores a level in the first level's types, up to one row more than there is `room` for.
    fn store_level(
        &mut self,
        rows: Rows,
        schema: &Schema,
        room: usize,
    ) -> Result<(Resolved, usize)> {
        let columns = self.columns_of(schema);
        if rows.scope.columns.len() != columns.len() {
            return Err(invalid(
                "NUM_COLUMNS_MISMATCH",
                "The two parts of a recursive table have different numbers of columns.",
                "Select the same columns in both.",
            ));
        }
        let mut step = self.limit(rows.step, 0, Some(room + 1));
        for (given, column) in rows.scope.columns.iter().zip_eq(&columns) {
            let (from, to) = (&given.field.data_type, &column.field.data_type);
            let wider = keyfold_functions::wider_type(to, from, &self.semantics);
            if !wider.is_some_and(|wider| wider.same_type(to)) {
                return Err(invalid(
                    "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE",
                    format!(
                        "{} starts as {to}, and goes on as {from}.",
                        quote(column.name())
                    ),
                    "Cast it in the part before UNION ALL.",
                ));
            }
            let value = self.coerce(given.typed(), to)?;
            self.define(&mut step, column, value.expr);
        }
        let plan = self.steps.lower(step, &columns, self.catalog)?;
        self.catalog.store(Resolved::new(plan, schema.clone()))
    }
}

fn endless(condition: &'static str, name: &str, most: usize, unit: &str, setting: &str) -> Error {
    let message = format!("The recursive {} has more than {most} {unit}.", quote(name));
    Error::execution(condition, message).with_hint(format!(
        "End it with a WHERE in its second part, or raise {setting}."
    ))
}
