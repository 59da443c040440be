//! `union`, `intersect` and `except`. The last two count each row on both sides in one aggregation.

use std::collections::HashMap;

use datafusion_expr::Expr as Value;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{SetOperation, SetOperator};
use keyfold_types::{DataType, Field, Result, name_key, quote};

use super::rows::refuse_maps;
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{Column, ColumnRef, Scope};
use crate::steps::{Step, StepId};

impl Resolver<'_> {
    pub(super) fn set_operation(&mut self, operation: &SetOperation) -> Result<Rows> {
        let (left, right) = (
            self.relation(&operation.left)?,
            self.relation(&operation.right)?,
        );
        let mut pairs = match operation.by_name {
            true => {
                self.pair_by_name(&left.scope, &right.scope, operation.allow_missing_columns)?
            }
            false => pair_by_position(&left.scope, &right.scope)?,
        };
        for (first, second) in pairs.iter_mut().filter(|_| !operation.by_name) {
            if differs_only_in_names(&first.data_type, &second.data_type) {
                *second = self.cast(second.clone(), &first.data_type.as_nullable())?;
            }
        }
        let mut columns = Vec::new();
        for (position, (first, second)) in pairs.iter().enumerate() {
            let column =
                self.common_column(&first.name, &[first, second], "INCOMPATIBLE_COLUMN_TYPE")?;
            let original = left.scope.columns.get(position);
            let field = Field {
                nullable: match operation.operator {
                    SetOperator::Union => column.field.nullable,
                    SetOperator::Intersect => first.nullable && second.nullable,
                    SetOperator::Except => first.nullable,
                },
                metadata: original.and_then(|original| original.field.metadata.clone()),
                ..column.field.clone()
            };
            columns.push(original.unwrap_or(&column).with(column.id.clone(), field));
        }
        let (firsts, seconds) = pairs.into_iter().unzip();
        let sides = [
            (left.step, self.fit(firsts, &columns)?),
            (right.step, self.fit(seconds, &columns)?),
        ];
        let scope = left.scope.succeed(columns.clone());
        if operation.operator != SetOperator::Union {
            refuse_maps(&columns)?;
            return Ok(Rows {
                step: self.compare_sides(sides, &columns, operation)?,
                scope,
            });
        }
        let rows = Rows {
            step: self.union(sides, &columns),
            scope,
        };
        if operation.all {
            Ok(rows)
        } else {
            self.distinct(rows)
        }
    }

    /// A chain of unions becomes one step, however long it is.
    fn union(&mut self, sides: [(StepId, Vec<Value>); 2], columns: &[ColumnRef]) -> StepId {
        let mut inputs = Vec::new();
        for (step, values) in sides {
            let passes_on = |ids: &[String]| {
                values
                    .iter()
                    .map(|value| value.try_as_col().map(|column| &column.name))
                    .eq(ids.iter().map(Some))
            };
            let may_take = inputs.is_empty() && self.steps.stand_in(step).is_none();
            match &mut self.steps[step] {
                // A side has no other use, so its inputs can be taken.
                Step::Union { ids, inputs: inner } if may_take && passes_on(ids) => {
                    inputs = std::mem::take(inner)
                }
                _ => inputs.push((step, values)),
            }
        }
        let ids = columns.iter().map(|column| column.id.clone()).collect();
        self.steps.push(Step::Union { ids, inputs })
    }

    fn compare_sides(
        &mut self,
        mut sides: [(StepId, Vec<Value>); 2],
        columns: &[ColumnRef],
        operation: &SetOperation,
    ) -> Result<StepId> {
        let is_left = self.new_column("is_left", DataType::Long, false);
        for ((_, values), mark) in sides.iter_mut().zip([1, 0]) {
            values.push(Typed::long(mark).expr);
        }
        let both = self.union(sides, &[columns, std::slice::from_ref(&is_left)].concat());
        let groups = self.group_by(both, columns);
        let left = self.add_aggregate(groups, "sum", [is_left.typed()])?;
        let all = self.add_aggregate(groups, "count", [Typed::int(1)])?;
        let right = self.call("-", [all, left.clone()])?;
        let copies = match (operation.operator, operation.all) {
            (SetOperator::Except, true) => self.call("-", [left, right])?,
            (SetOperator::Except, false) => self.call("-", [Typed::long(1), right])?,
            _ => self.call("least", [left, right])?,
        };
        let stays = self.call(">", [copies.clone(), Typed::long(0)])?;
        let mut step = self.keep(groups, stays);
        if operation.all {
            self.repeat(&mut step, copies)?;
        }
        Ok(step)
    }

    fn pair_by_name(
        &self,
        left: &Scope,
        right: &Scope,
        allow_missing: bool,
    ) -> Result<Vec<(Typed, Typed)>> {
        let case_sensitive = self.semantics.case_sensitive;
        let find = |side: &Scope, column: &Column| match side
            .columns
            .positions(column.name(), case_sensitive)[..]
        {
            [] => Ok(None),
            [position] => Ok(Some(side.columns[position].typed())),
            _ => Err(invalid(
                "COLUMN_ALREADY_EXISTS",
                format!(
                    "A side of unionByName has several columns named {}.",
                    quote(column.name())
                ),
                "Rename or drop all but one.",
            )),
        };
        let absent =
            |column: &Column| Typed::null(column.field.data_type.clone()).named(column.name());
        let mut pairs = Vec::new();
        for column in left.columns.iter() {
            find(left, column)?;
            pairs.push(match find(right, column)? {
                Some(partner) => {
                    let first =
                        self.align_fields(column.typed(), &partner.data_type, allow_missing, true)?;
                    let second =
                        self.align_fields(partner, &first.data_type, allow_missing, false)?;
                    (first, second)
                }
                None if allow_missing => (column.typed(), absent(column)),
                None => {
                    let names = right
                        .columns
                        .iter()
                        .map(|column| quote(column.name()))
                        .join(", ");
                    let message = format!(
                        "There is no column named {} among {names}.",
                        quote(column.name())
                    );
                    return Err(invalid(
                        "UNRESOLVED_COLUMN_AMONG_FIELD_NAMES",
                        message,
                        "Pass allowMissingColumns=True to fill it with nulls.",
                    ));
                }
            });
        }
        for column in right.columns.iter() {
            if find(left, column)?.is_none() {
                if !allow_missing {
                    return pair_by_position(left, right);
                }
                pairs.push((absent(column), column.typed()));
            }
        }
        Ok(pairs)
    }

    /// Gives a struct the fields of `other` as well as its own. If it `leads`, its own come first.
    fn align_fields(
        &self,
        value: Typed,
        other: &DataType,
        allow_missing: bool,
        leads: bool,
    ) -> Result<Typed> {
        let (own, theirs) = match (&value.data_type, other) {
            (own, _) if own.same_type(other) => return Ok(value),
            (DataType::Struct(own), DataType::Struct(theirs)) => (own, theirs),
            (
                DataType::Array { element: own, .. },
                DataType::Array {
                    element: theirs, ..
                },
            ) if own.is_nested() => {
                let mut align = |_, element: &[Typed]| {
                    self.align_fields(element[0].clone(), theirs, allow_missing, leads)
                };
                let arguments = vec![
                    keyfold_functions::Argument::Value(value.clone()),
                    keyfold_functions::Argument::Lambda(vec!["element".into()]),
                ];
                return Ok(keyfold_functions::call_higher_order(
                    "transform",
                    arguments,
                    &mut align,
                    &self.semantics,
                )?
                .named(&value.name));
            }
            _ => return Ok(value),
        };
        let key = |field: &Field| name_key(&field.name, self.semantics.case_sensitive);
        let positions = |fields: &[Field]| -> HashMap<_, _> {
            fields.iter().map(key).zip(0..fields.len()).rev().collect()
        };
        let (in_own, in_theirs) = (positions(own), positions(theirs));
        let (first, in_first, second) = match leads {
            true => (own, &in_own, theirs),
            false => (theirs, &in_theirs, own),
        };
        let mut fields = Vec::new();
        for field in first.iter().chain(
            second
                .iter()
                .filter(|field| !in_first.contains_key(&key(field))),
        ) {
            let member = match (in_own.get(&key(field)), in_theirs.get(&key(field))) {
                (Some(&index), partner) => {
                    let member =
                        keyfold_functions::struct_field(value.clone(), index, &self.semantics)?;
                    let member = Typed {
                        nullable: own[index].nullable,
                        ..member
                    };
                    match partner {
                        Some(&partner) => self.align_fields(
                            member,
                            &theirs[partner].data_type,
                            allow_missing,
                            leads,
                        )?,
                        None => member,
                    }
                }
                (None, _) if allow_missing => Typed::null(field.data_type.clone()),
                (None, _) => {
                    let message = format!(
                        "Only one side of unionByName has the field {} in {}.",
                        quote(&field.name),
                        quote(&value.name)
                    );
                    return Err(invalid(
                        "FIELD_NOT_FOUND",
                        message,
                        "Pass allowMissingColumns=True to fill it with nulls.",
                    ));
                }
            };
            fields.push((Some(field.name.clone()), member));
        }
        let rebuilt = keyfold_functions::make_struct(fields, &self.semantics)?;
        let is_there = self.call("isnotnull", [value.clone()])?;
        Ok(Typed {
            nullable: value.nullable,
            ..self.call("when", [is_there, rebuilt])?.named(&value.name)
        })
    }

    /// A new column that can hold each of `values`. `mismatch` is the condition if there is none.
    pub(super) fn common_column(
        &mut self,
        name: &str,
        values: &[&Typed],
        mismatch: &'static str,
    ) -> Result<ColumnRef> {
        let types = || values.iter().map(|value| &value.data_type);
        let data_type =
            keyfold_functions::common_type(types(), &self.semantics).ok_or_else(|| {
                let message = format!(
                    "The column {} would have to hold values of the types {}.",
                    quote(name),
                    types().unique().join(" and ")
                );
                invalid(mismatch, message, "Cast them to one type.")
            })?;
        Ok(self.new_column(name, data_type, values.iter().any(|value| value.nullable)))
    }

    /// Casts each value to the type of its column.
    pub fn fit(&self, values: Vec<Typed>, columns: &[ColumnRef]) -> Result<Vec<Value>> {
        values
            .into_iter()
            .zip(columns)
            .map(|(value, column)| Ok(self.coerce(value, &column.field.data_type)?.expr))
            .collect()
    }
}

fn differs_only_in_names(a: &DataType, b: &DataType) -> bool {
    a.is_nested() && !a.same_type(b) && a.to_arrow().equals_datatype(&b.to_arrow())
}

fn pair_by_position(left: &Scope, right: &Scope) -> Result<Vec<(Typed, Typed)>> {
    let (left, right) = (&left.columns, &right.columns);
    if left.len() != right.len() {
        return Err(invalid(
            "NUM_COLUMNS_MISMATCH",
            format!(
                "The sides of a set operation have {} and {} columns.",
                left.len(),
                right.len()
            ),
            "Select the same columns from both, or use unionByName with allowMissingColumns=True.",
        ));
    }
    Ok(left
        .iter()
        .zip(right.iter())
        .map(|(left, right)| (left.typed(), right.typed()))
        .collect())
}
