//! Relations that choose, compute and name columns, and keep the rows.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Plan};
use keyfold_types::{DataType, Error, Field, Result, Schema, quote};

use crate::expression::{
    Clause, Site, generator_in, given_name, has_aggregate, only_name, without_alias,
};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{Column, ColumnRef, Columns, unresolved_column};
use crate::steps::{Id, StepId};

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
        if expressions.iter().any(has_aggregate) {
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
        let name = given_name(item).map_or_else(|| value.name.clone(), String::from);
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
            return Ok(self.store(&mut selection.site.step, value));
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
        if items.iter().any(has_aggregate) {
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

    pub(super) fn rename(&mut self, input: &Plan, renames: &[(String, String)]) -> Result<Rows> {
        let Rows { mut step, scope } = self.relation(input)?;
        let mut columns = scope.columns.to_vec();
        // Renames apply in order, so each may pick up columns that an earlier one named.
        let mut renamed: HashMap<String, Vec<usize>> = HashMap::new();
        let mut moved = HashSet::new();
        for (old, new) in renames {
            let mut positions = scope.columns.positions(old, self.semantics.case_sensitive);
            positions.retain(|&position| moved.insert(position));
            positions.extend(renamed.remove(&self.folded(old)).unwrap_or_default());
            for &position in &positions {
                columns[position] = self.renamed(&mut step, &columns[position], new);
            }
            renamed
                .entry(self.folded(new))
                .or_default()
                .extend(positions);
        }
        Ok(Rows {
            step,
            scope: scope.project(columns),
        })
    }

    fn folded(&self, name: &str) -> String {
        if self.semantics.case_sensitive {
            name.into()
        } else {
            name.to_lowercase()
        }
    }

    fn renamed(&mut self, step: &mut StepId, column: &Column, name: &str) -> ColumnRef {
        let field = Field {
            name: name.into(),
            ..column.field.clone()
        };
        let renamed = Column::new(self.steps.new_id(name), field);
        self.define(step, &renamed, column.expr());
        renamed
    }

    pub(super) fn name_columns(&mut self, input: &Plan, names: &[String]) -> Result<Rows> {
        let rows = self.relation(input)?;
        self.with_names(rows, names)
    }

    pub(super) fn with_names(
        &mut self,
        Rows { mut step, scope }: Rows,
        names: &[String],
    ) -> Result<Rows> {
        if names.len() != scope.columns.len() {
            let old = scope.columns.iter().map(|column| column.name()).join(", ");
            let message = format!(
                "The names ({}) do not match the columns ({old}).",
                names.join(", ")
            );
            return Err(invalid(
                "ASSIGNMENT_ARITY_MISMATCH",
                message,
                "Give one name for each column.",
            ));
        }
        let columns = scope
            .columns
            .iter()
            .zip(names)
            .map(|(column, name)| self.renamed(&mut step, column, name));
        let scope = scope.project(columns.collect_vec());
        Ok(Rows { step, scope })
    }

    /// A column that is not there is no error.
    pub(super) fn drop(
        &mut self,
        input: &Plan,
        columns: &[Expr],
        names: &[String],
    ) -> Result<Rows> {
        let rows = self.relation(input)?;
        let site = Site::new(&rows, Clause::Other("drop"));
        let mut ids = HashSet::new();
        for column in columns {
            if let Expr::Column { name, plan_id } = column {
                let found = self
                    .find(&site, name, *plan_id)?
                    .filter(|found| found.parts == name.len());
                ids.extend(found.map(|found| found.column.id.clone()));
            }
        }
        let all = &rows.scope.columns;
        let named: HashSet<_> = names
            .iter()
            .flat_map(|name| all.positions(name, self.semantics.case_sensitive))
            .collect();
        let kept = all
            .iter()
            .enumerate()
            .filter(|(position, column)| !named.contains(position) && !ids.contains(&column.id));
        Ok(Rows {
            scope: rows
                .scope
                .project(kept.map(|(_, column)| column.clone()).collect_vec()),
            step: rows.step,
        })
    }

    /// `DataFrame.to`: picks columns by name and casts them.
    pub(super) fn conform(&mut self, input: &Plan, schema: &Schema) -> Result<Rows> {
        let Rows { mut step, scope } = self.relation(input)?;
        let mut columns = Vec::new();
        for field in schema {
            let name = std::slice::from_ref(&field.name);
            let source = scope
                .columns
                .find(name, 0, self.semantics.case_sensitive)?
                .map(|found| found.column);
            let value = match &source {
                Some(column) => self.conform_value(column.typed(), field)?,
                None if field.nullable => Typed::null(field.data_type.clone()),
                None => return Err(unresolved_column(name, &scope.columns)),
            };
            let metadata = field
                .metadata
                .clone()
                .or_else(|| source?.field.metadata.clone());
            let column = Column::new(
                self.steps.new_id(&field.name),
                Field {
                    metadata,
                    nullable: value.nullable,
                    ..field.clone()
                },
            );
            self.define(&mut step, &column, value.expr);
            columns.push(column);
        }
        Ok(Rows {
            step,
            scope: scope.project(columns),
        })
    }

    fn conform_value(&self, value: Typed, field: &Field) -> Result<Typed> {
        let (from, to, name) = (&value.data_type, &field.data_type, quote(&field.name));
        if value.nullable && !field.nullable {
            return Err(invalid(
                "NULLABLE_COLUMN_OR_FIELD",
                format!("{name} may be null, but the schema forbids that."),
                "Make the field nullable.",
            ));
        }
        let is_storable = from.same_type(to)
            || *from == DataType::Null
            || (from.is_numeric() && to.is_numeric())
            || (from.is_datetime() && to.is_datetime())
            || (*to == DataType::String && !from.is_nested());
        match (is_storable, from.is_nested()) {
            (true, _) => keyfold_functions::cast(
                value,
                to,
                keyfold_functions::CastMode::Ansi,
                &self.semantics,
            ),
            (false, true) => Err(Error::unsupported(format_args!(
                "changing the nested type of {name} with `to`"
            ))
            .with_hint("Cast the column instead.")),
            (false, false) => Err(invalid(
                "INVALID_COLUMN_OR_FIELD_DATA_TYPE",
                format!("{name} has the type {from}, but the schema needs {to}."),
                "Cast the column first.",
            )),
        }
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
