//! Select lists: the relations that compute columns.

use std::collections::HashMap;

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Plan};
use keyfold_types::{Field, Result, quote};

use crate::expression::{Clause, Site, generator_in, only_name, without_alias};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{Column, ColumnRef, Columns};
use crate::steps::Id;

/// A select list being resolved.
pub(super) struct Selection<'a> {
    pub site: Site,
    /// Over groups, the keys by the expressions that they were written as.
    pub keys: HashMap<&'a Expr, ColumnRef>,
    /// The keys whose columns have other ids in the groups than in the input.
    pub successors: HashMap<Id, Id>,
}

impl Selection<'_> {
    pub fn new(site: Site) -> Self {
        Self {
            site,
            keys: HashMap::new(),
            successors: HashMap::new(),
        }
    }
}

impl Resolver<'_> {
    pub(super) fn project(&mut self, input: &Plan, expressions: &[Expr]) -> Result<Rows> {
        let rows = self.relation(input)?;
        if expressions.iter().any(|item| self.has_aggregate(item)) {
            return self.aggregate_rows(&rows, &[], None, expressions, None);
        }
        let mut selection = Selection::new(Site::new(&rows, Clause::Select));
        let columns = self.select(&mut selection, expressions)?.concat();
        Ok(Rows {
            step: selection.site.step,
            scope: rows.scope.project(columns),
        })
    }

    /// The columns that each item of a select list gives.
    pub(super) fn select(
        &mut self,
        selection: &mut Selection,
        items: &[Expr],
    ) -> Result<Vec<Vec<ColumnRef>>> {
        // Generators come first, since window functions see the generated rows.
        let mut columns = vec![Vec::new(); items.len()];
        for (item, columns) in items.iter().zip(&mut columns) {
            if let Some((call, names)) = generator_in(item) {
                *columns = self.generate(&mut selection.site, call, names, false)?;
                selection.site.aliases.extend(columns.iter().cloned());
            }
        }
        for (item, columns) in items.iter().zip(&mut columns) {
            if let Some(members) = self.star(&mut selection.site, item)? {
                *columns = members
                    .into_iter()
                    .map(|(value, column)| self.output(selection, value, column))
                    .try_collect()?;
            } else if generator_in(item).is_none() {
                columns.push(self.item(selection, item)?);
            }
        }
        Ok(columns)
    }

    fn item(&mut self, selection: &mut Selection, item: &Expr) -> Result<ColumnRef> {
        let site = &mut selection.site;
        let (value, column) = match without_alias(item) {
            Expr::Column { name, plan_id } => self.column(site, name, *plan_id)?,
            expr => match selection.keys.get(expr) {
                Some(key) => (key.typed(), None),
                None => (self.value(site, expr)?, None),
            },
        };
        let name = self.item_name(site, item, &value)?;
        let Expr::Alias {
            names, metadata, ..
        } = item
        else {
            return self.output(selection, value.named(name), column);
        };
        let value = self.regroup(site, value)?;
        let field = Field {
            metadata: metadata.clone().or_else(|| column?.field.metadata.clone()),
            ..Field::new(only_name(names)?, value.data_type, value.nullable)
        };
        let alias = Column::new(self.steps.new_id(&name), field);
        self.define(&mut site.step, &alias, value.expr);
        site.aliases.push(alias.clone());
        Ok(alias)
    }

    /// A value that is all of `column` keeps that column's identity.
    fn output(
        &mut self,
        selection: &mut Selection,
        value: Typed,
        column: Option<ColumnRef>,
    ) -> Result<ColumnRef> {
        let value = self.regroup(&selection.site, value)?;
        let (Some(column), Some(key)) = (column, value.expr.try_as_col()) else {
            return Ok(self.compute(&mut selection.site.step, value));
        };
        if key.name != column.id {
            selection
                .successors
                .insert(column.id.clone(), key.name.clone());
        } else if value.name == column.name() {
            return Ok(column);
        }
        let field = Field {
            name: value.name,
            nullable: value.nullable,
            ..column.field.clone()
        };
        Ok(column.with(key.name.clone(), field))
    }

    pub(super) fn with_columns(&mut self, input: &Plan, items: &[Expr]) -> Result<Rows> {
        let rows = self.relation(input)?;
        if items.iter().any(|item| self.has_aggregate(item)) {
            return self.aggregate_rows(&rows, &[], None, &[&[Expr::star()], items].concat(), None);
        }
        let mut selection = Selection::new(Site::new(&rows, Clause::Select));
        let added = Columns::from(self.select(&mut selection, items)?.concat());
        let mut columns = rows.scope.columns.to_vec();
        let case_sensitive = self.semantics.case_sensitive;
        for column in added.iter() {
            if added.positions(column.name(), case_sensitive).len() > 1 {
                let message = format!("The column {} is given twice.", quote(column.name()));
                return Err(invalid(
                    "COLUMN_ALREADY_EXISTS",
                    message,
                    "Give each new column a name of its own.",
                ));
            }
            match rows
                .scope
                .columns
                .positions(column.name(), case_sensitive)
                .as_slice()
            {
                [] => columns.push(column.clone()),
                replaced => replaced
                    .iter()
                    .for_each(|&position| columns[position] = column.clone()),
            }
        }
        Ok(Rows {
            step: selection.site.step,
            scope: rows.scope.project(columns),
        })
    }

    pub(super) fn lateral_view(
        &mut self,
        input: &Plan,
        generator: &Expr,
        outer: bool,
        alias: &str,
        names: &[String],
    ) -> Result<Rows> {
        let rows = self.relation(input)?;
        let Some((call, _)) = generator_in(generator) else {
            return Err(invalid(
                "UNSUPPORTED_GENERATOR.NOT_GENERATOR",
                "LATERAL VIEW needs a function that gives rows.",
                "Use explode, posexplode, inline, stack or json_tuple.",
            ));
        };
        let mut site = Site::new(&rows, Clause::Other("LATERAL VIEW"));
        let qualifier = [alias.to_owned()].into();
        let generated = self.generate(&mut site, call, names, outer)?;
        let generated = generated
            .iter()
            .map(|column| column.with_qualifier(&qualifier));
        let columns = rows
            .scope
            .columns
            .iter()
            .cloned()
            .chain(generated)
            .collect_vec();
        Ok(Rows {
            step: site.step,
            scope: rows.scope.project(columns),
        })
    }
}
