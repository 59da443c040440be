//! Relations to steps and scopes, one module for each family of them.

mod aggregate;
mod join;
mod missing;
mod pivot;
mod recursion;
mod rename;
mod repeats;
mod rows;
mod sample;
mod select;
mod set;
mod source;
mod statistic;
mod transpose;
mod unpivot;

use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Plan, Relation};
use keyfold_types::Result;
use recursive::recursive;
pub(crate) use repeats::Repeats;
pub(crate) use source::CommonTable;

use crate::Arrangement;
use crate::expression::{Clause, Site};
use crate::resolver::{Cache, Resolver, Rows};
use crate::scope::{ColumnRef, Scope};
use crate::steps::Step;

impl Resolver<'_> {
    #[recursive]
    pub fn relation(&mut self, plan: &Plan) -> Result<Rows> {
        self.extent.enter_relation()?;
        let rows = self.cached_or_not(plan);
        let width = rows.as_ref().map_or(0, |rows| rows.scope.columns.len());
        let rows = self
            .extent
            .leave_relation(plan.relation(), width)
            .and(rows)?;
        self.keep_going()?;
        Ok(rows)
    }

    fn cached_or_not(&mut self, plan: &Plan) -> Result<Rows> {
        let wanted = self.rows_wanted.take();
        // Inside a WITH, the same SQL may read other tables than it did when it was cached.
        let may_be_cached = self.cache != Cache::Ignored
            && match plan.relation() {
                Relation::Table { name, .. } => self.common_table(name).is_none(),
                _ => self.tables.is_empty() || plan.id().is_some(),
            };
        let mut rows = match may_be_cached.then(|| self.catalog.cached(plan)).flatten() {
            Some(cached) => {
                self.cache = Cache::Used;
                self.adopt(cached)?
            }
            None => {
                self.rows_wanted = self.wanted_below(plan.relation(), wanted);
                let rows = self.once(plan, |resolver| resolver.uncached(plan));
                self.rows_wanted = None;
                rows?
            }
        };
        if let Some(plan_id) = plan.id() {
            rows.scope = rows.scope.with_plan_id(plan_id);
        }
        Ok(rows)
    }

    fn uncached(&mut self, plan: &Plan) -> Result<Rows> {
        match plan.relation() {
            Relation::OneRow => Ok(self.one_row()),
            Relation::Table { name, options } => self.table(name, options),
            Relation::Read(_)
            | Relation::Local { .. }
            | Relation::CachedLocal { .. }
            | Relation::CachedRemote { .. }
            | Relation::Range { .. }
            | Relation::ShowString { .. }
            | Relation::HtmlString { .. } => self.source(plan),
            Relation::Values(rows) => self.values(rows),
            Relation::TableFunction { name, arguments } => self.table_function(name, arguments),
            Relation::With { input, tables } => self.with(tables, input),
            Relation::Recursive {
                name,
                first,
                next,
                levels,
            } => self.recursion(name, first, next, *levels),
            Relation::Alias { input, name } => {
                Ok(self.relation(input)?.qualified(std::slice::from_ref(name)))
            }

            Relation::Project { input, expressions } => self.project(input, expressions),
            Relation::WithColumns { input, columns } => self.with_columns(input, columns),
            Relation::Rename { input, renames } => self.rename(input, renames),
            Relation::Drop {
                input,
                columns,
                names,
            } => self.drop(input, columns, names),
            Relation::ToDf { input, names } => self.name_columns(input, names),
            Relation::ToSchema { input, schema } => self.conform(input, schema),
            Relation::LateralView {
                input,
                generator,
                outer,
                alias,
                columns,
            } => self.lateral_view(input, generator, *outer, alias, columns),

            Relation::Filter { input, condition } => self.filter(input, condition, Clause::Where),
            Relation::Qualify { input, condition } => {
                self.filter(input, condition, Clause::Qualify)
            }
            Relation::Sort {
                input,
                order,
                global,
            } => self.sort(input, order, *global),
            Relation::Limit { input, count } => {
                let (rows, count) = (self.relation(input)?, self.row_count(count, "LIMIT")?);
                Ok(Rows {
                    step: self.limit(rows.step, 0, Some(count)),
                    ..rows
                })
            }
            Relation::Offset { input, count } => {
                let (rows, count) = (self.relation(input)?, self.row_count(count, "OFFSET")?);
                Ok(Rows {
                    step: self.limit(rows.step, count, None),
                    ..rows
                })
            }
            Relation::Tail { input, count } => {
                let (rows, count) = (
                    self.relation(input)?,
                    self.row_count(&Expr::literal(*count), "tail")?,
                );
                Ok(Rows {
                    step: self.arrange(rows.step, Arrangement::Tail(count)),
                    ..rows
                })
            }
            Relation::Repartition {
                input,
                partitions,
                by,
                shuffle,
            } => self.repartition(input, *partitions, by, *shuffle),
            Relation::RepartitionById {
                input,
                partitions,
                id,
            } => self.repartition_by_id(input, *partitions, id),
            Relation::Hint {
                input,
                name,
                parameters,
            } => self.hint(input, name, parameters),
            Relation::Sample(sample) => self.sample(sample),
            Relation::Deduplicate { input, columns } => self.deduplicate(input, columns.as_deref()),

            Relation::Aggregate(aggregate) => self.aggregate(aggregate),
            Relation::Pivot(pivot) => self.pivot(pivot, plan),
            Relation::Unpivot(unpivot) => self.unpivot(unpivot),
            Relation::Transpose { input, index } => self.transpose(input, index),
            Relation::Join(join) => self.join(join),
            Relation::SetOperation(operation) => self.set_operation(operation),
            Relation::Apply { function, inputs } => self.apply(function, inputs),
            Relation::Missing { input, operation } => self.missing(input, operation),
            Relation::Statistic { input, statistic } => self.statistic(input, statistic),
        }
    }

    pub fn one_row(&mut self) -> Rows {
        Rows {
            step: self.steps.push(Step::OneRow),
            scope: Scope::default(),
        }
    }

    /// The value of a column's name as a DataFrame method takes it, and the column if it is whole.
    fn named(&mut self, rows: &Rows, name: &str) -> Result<(Typed, Option<ColumnRef>)> {
        let name = keyfold_syntax::parse_column_name(name)?;
        self.column(
            &mut Site::new(rows, Clause::Other("a list of columns")),
            &name,
            None,
        )
    }
}

impl Rows {
    pub fn qualified(self, name: &[String]) -> Self {
        Self {
            scope: self.scope.qualify(name),
            step: self.step,
        }
    }
}
