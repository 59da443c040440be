//! `DataFrame.na`: drop, fill and replace. Throughout, NaN counts as missing.

use std::collections::HashMap;

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Literal, Missing, Plan};
use keyfold_types::{DataType, Error, Result, quote};

use crate::resolver::{Resolver, Rows};
use crate::scope::ColumnRef;
use crate::steps::Id;

impl Resolver<'_> {
    pub(super) fn missing(&mut self, input: &Plan, operation: &Missing) -> Result<Rows> {
        let rows = self.relation(input)?;
        self.missing_rows(rows, operation)
    }

    pub(super) fn missing_rows(&mut self, rows: Rows, operation: &Missing) -> Result<Rows> {
        let changes = match operation {
            Missing::Drop {
                columns,
                min_non_nulls,
            } => return self.drop_missing(rows, columns, *min_non_nulls),
            Missing::Fill { columns, values } => self.fill(&rows, columns, values)?,
            Missing::Replace {
                columns,
                replacements,
            } => self.replace(&rows, columns, replacements)?,
        };
        let mut step = rows.step;
        let columns = rows
            .scope
            .columns
            .iter()
            .map(|column| match changes.get(&column.id) {
                Some(value) => self.compute(&mut step, value.clone().named(column.name())),
                None => column.clone(),
            });
        let scope = rows.scope.project(columns.collect_vec());
        Ok(Rows { step, scope })
    }

    fn drop_missing(&mut self, rows: Rows, names: &[String], least: Option<i32>) -> Result<Rows> {
        let values: Vec<_> = match names {
            [] => rows
                .scope
                .columns
                .iter()
                .map(|column| column.typed())
                .collect(),
            names => names
                .iter()
                .map(|name| self.named(&rows, name).map(|(value, _)| value))
                .try_collect()?,
        };
        let present: Vec<_> = values
            .into_iter()
            .map(|value| self.call("isnotnull", [self.nan_as_null(value)?]))
            .try_collect()?;
        let condition = match least {
            None => self.combine("and", present)?,
            Some(least) => {
                let ones = present
                    .into_iter()
                    .map(|present| self.cast(present, &DataType::Integer))
                    .try_collect()?;
                let count = self.combine("+", ones)?.unwrap_or_else(|| Typed::int(0));
                Some(self.call(">=", [count, Typed::int(least)])?)
            }
        };
        Ok(match condition {
            Some(condition) => Rows {
                step: self.keep(rows.step, condition),
                ..rows
            },
            None => rows,
        })
    }

    pub(super) fn nan_as_null(&self, value: Typed) -> Result<Typed> {
        if !value.data_type.is_floating() {
            return Ok(value);
        }
        let null = Typed::null(value.data_type.clone());
        self.call("when", [self.call("isnan", [value.clone()])?, null, value])
    }

    /// One value fills only the columns of its kind. A value for each column is cast to fit it.
    fn fill(
        &mut self,
        rows: &Rows,
        names: &[String],
        values: &[Literal],
    ) -> Result<HashMap<Id, Typed>> {
        let columns = self.whole_columns(rows, names)?;
        let mut changes = HashMap::new();
        for (column, value) in columns.iter().zip(values.iter().cycle()) {
            let (Some(column), value) = (column, self.literal(value)?) else {
                continue;
            };
            let data_type = &column.field.data_type;
            if values.len() > 1 || is_same_kind(&value.data_type, data_type) {
                let value = self.cast(value, data_type)?;
                changes.insert(
                    column.id.clone(),
                    self.call("coalesce", [self.nan_as_null(column.typed())?, value])?,
                );
            }
        }
        Ok(changes)
    }

    fn replace(
        &mut self,
        rows: &Rows,
        names: &[String],
        replacements: &[(Literal, Literal)],
    ) -> Result<HashMap<Id, Typed>> {
        let mut changes = HashMap::new();
        let Some(kind) = replacements.first().map(|(old, _)| old.data_type()) else {
            return Ok(changes);
        };
        for (position, column) in self.whole_columns(rows, names)?.into_iter().enumerate() {
            let column = column.ok_or_else(|| {
                Error::unsupported(format_args!(
                    "`replace` in the nested field {}",
                    quote(&names[position])
                ))
            })?;
            if !is_same_kind(&kind, &column.field.data_type) {
                continue;
            }
            let mut branches = Vec::new();
            for (old, new) in replacements {
                branches.push(self.call("==", [column.typed(), self.literal(old)?])?);
                branches.push(self.cast(self.literal(new)?, &column.field.data_type)?);
            }
            branches.push(column.typed());
            changes.insert(column.id.clone(), self.call("when", branches)?);
        }
        Ok(changes)
    }

    /// The named columns, or all if none is named. A nested field gives `None`.
    fn whole_columns(&mut self, rows: &Rows, names: &[String]) -> Result<Vec<Option<ColumnRef>>> {
        if names.is_empty() || names == ["*"] {
            return Ok(rows.scope.columns.iter().cloned().map(Some).collect());
        }
        names
            .iter()
            .map(|name| Ok(self.named(rows, name)?.1))
            .collect()
    }
}

fn is_same_kind(value: &DataType, column: &DataType) -> bool {
    value == column || (value.is_numeric() && column.is_numeric())
}
