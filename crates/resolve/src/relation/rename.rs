//! Relations that rename, drop and reorder whole columns.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Plan};
use keyfold_types::{DataType, Error, Field, Result, Schema, name_key, quote};

use crate::expression::{Clause, Site};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{Column, ColumnRef, unresolved_column};
use crate::steps::StepId;

impl Resolver<'_> {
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
        name_key(name, self.semantics.case_sensitive)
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
}
