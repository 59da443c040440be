//! Functions that give several rows or columns: `explode` and its kin, `stack` and `json_tuple`.

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr};
use keyfold_types::limits::{PARTS, check_plan_bytes};
use keyfold_types::{DataType, Field, Result};

use super::call::{positive_integer, refuse_aggregate_clauses, wrong_argument_count, wrong_type};
use super::{Site, without_alias};
use crate::resolver::{Resolver, invalid};
use crate::scope::ColumnRef;
use crate::steps::{Step, StepId};

pub(super) fn is_generator(name: &str) -> bool {
    matches!(
        name.strip_suffix("_outer").unwrap_or(name),
        "explode" | "posexplode" | "inline"
    ) || matches!(name, "stack" | "json_tuple")
}

/// The generator that an item of a select list is, and the names given to its columns.
pub(crate) fn generator_in(expr: &Expr) -> Option<(&Call, &[String])> {
    let names = match expr {
        Expr::Alias { names, .. } => names.as_slice(),
        _ => &[],
    };
    match without_alias(expr) {
        Expr::Call(call) if is_generator(&call.name.to_lowercase()) => Some((call, names)),
        _ => None,
    }
}

impl Resolver<'_> {
    /// The generator's columns, under `names` if there are any. If `outer`, a row that generates
    /// nothing stays, with nulls.
    pub fn generate(
        &mut self,
        site: &mut Site,
        call: &Call,
        names: &[String],
        outer: bool,
    ) -> Result<Vec<ColumnRef>> {
        refuse_aggregate_clauses(call)?;
        let name = call.name.to_lowercase();
        let arguments = self.arguments(site, &call.arguments)?;
        let arguments: Vec<_> = arguments
            .into_iter()
            .map(|argument| self.regroup(site, argument))
            .try_collect()?;
        let step = &mut site.step;
        let mut values = match (name.as_str(), arguments.as_slice()) {
            ("stack", [rows, values @ ..]) if !values.is_empty() => {
                self.stack(step, rows, values)?
            }
            ("json_tuple", [json, fields @ ..]) if !fields.is_empty() => {
                self.json_tuple(json, fields)?
            }
            ("stack" | "json_tuple", _) => {
                return Err(wrong_argument_count(
                    &name,
                    "two or more arguments",
                    arguments.len(),
                ));
            }
            (_, [collection]) => self.explode(
                step,
                &name,
                collection.clone(),
                outer || name.ends_with("_outer"),
            )?,
            _ => return Err(wrong_argument_count(&name, "one argument", arguments.len())),
        };
        if !names.is_empty() && names.len() != values.len() {
            return Err(invalid(
                "UDTF_ALIAS_NUMBER_MISMATCH",
                format!(
                    "`{name}` gives {} columns here, but was given the names ({}).",
                    values.len(),
                    names.join(", ")
                ),
                "Give one name for each column.",
            ));
        }
        for (value, name) in values.iter_mut().zip(names) {
            value.name.clone_from(name);
        }
        Ok(values
            .into_iter()
            .map(|value| self.store(step, value))
            .collect())
    }

    /// `explode`, `posexplode` and `inline`.
    fn explode(
        &mut self,
        step: &mut StepId,
        name: &str,
        collection: Typed,
        outer: bool,
    ) -> Result<Vec<Typed>> {
        let is_inline = name.starts_with("inline");
        let (list, fields) = match &collection.data_type {
            DataType::Array {
                element,
                contains_null,
            } => match (&**element, is_inline) {
                (_, false) => (collection.clone(), None),
                (DataType::Struct(fields), true) if *contains_null => {
                    (collection.clone(), Some(fields.as_nullable().to_vec()))
                }
                (DataType::Struct(fields), true) => (collection.clone(), Some(fields.to_vec())),
                _ => return Err(wrong_type(name, "an array of structs", &collection)),
            },
            DataType::Map {
                key,
                value,
                value_contains_null,
            } if !is_inline => {
                let fields = vec![
                    Field::new("key", (**key).clone(), false),
                    Field::new("value", (**value).clone(), *value_contains_null),
                ];
                (
                    self.call("map_entries", [collection.clone()])?,
                    Some(fields),
                )
            }
            _ if is_inline => return Err(wrong_type(name, "an array of structs", &collection)),
            _ => return Err(wrong_type(name, "an array or a map", &collection)),
        };
        let mut lists = vec![list.named("col")];
        if name.starts_with("pos") {
            let size = self.call("size", [collection])?;
            let has_any = self.call(">", [size.clone(), Typed::int(0)])?;
            let positions = self.call(
                "sequence",
                [Typed::int(0), self.call("-", [size, Typed::int(1)])?],
            )?;
            lists.insert(0, self.call("when", [has_any, positions])?.named("pos"));
        }
        let mut values = self.unnest(step, lists, outer);
        if let Some((fields, entry)) = fields.and_then(|fields| Some((fields, values.pop()?))) {
            for (index, field) in fields.into_iter().enumerate() {
                let value = keyfold_functions::struct_field(entry.clone(), index, &self.semantics)?;
                values.push(Typed {
                    nullable: field.nullable || outer,
                    ..value.named(field.name)
                });
            }
        }
        Ok(values)
    }

    /// The elements of arrays of equal length, side by side.
    pub fn unnest(&mut self, step: &mut StepId, lists: Vec<Typed>, outer: bool) -> Vec<Typed> {
        let mut ids = Vec::new();
        let mut elements = Vec::new();
        for list in lists {
            let column = self.compute(step, list);
            ids.push(column.id.clone());
            if let DataType::Array {
                element,
                contains_null,
            } = &column.field.data_type
            {
                elements.push(Typed::new(
                    column.expr(),
                    (**element).clone(),
                    *contains_null || outer,
                    column.name(),
                ));
            }
        }
        *step = self.steps.push(Step::Unnest {
            input: *step,
            lists: ids,
            outer,
        });
        elements
    }

    /// Repeats each row `times` times.
    pub fn repeat(&mut self, step: &mut StepId, times: Typed) -> Result<()> {
        let times = self.cast(times, &DataType::Integer)?;
        let copies = self.call("array_repeat", [Typed::boolean(true), times])?;
        self.unnest(step, vec![copies], false);
        Ok(())
    }

    fn stack(&mut self, step: &mut StepId, rows: &Typed, values: &[Typed]) -> Result<Vec<Typed>> {
        let rows = usize::try_from(positive_integer("stack", rows)?).unwrap_or(usize::MAX);
        let width = values.len().div_ceil(rows);
        // Each cell is planned, whether or not a value is given for it.
        let cells = rows.saturating_mul(width);
        PARTS.check(cells)?;
        check_plan_bytes(cells * size_of::<Typed>())?;
        let mut columns = Vec::new();
        for position in 0..width {
            let types = values[position..]
                .iter()
                .step_by(width)
                .map(|value| &value.data_type);
            let mut types = types.filter(|data_type| **data_type != DataType::Null);
            let data_type = types.next().cloned().unwrap_or(DataType::Null);
            if let Some(other) = types.find(|other| !other.same_type(&data_type)) {
                return Err(invalid(
                    "DATATYPE_MISMATCH.STACK_COLUMN_DIFF_TYPES",
                    format!(
                        "Column {position} of `stack` has values of both {data_type} and {other}."
                    ),
                    "Cast them to one type.",
                ));
            }
            columns.push(self.new_column(&format!("col{position}"), data_type.as_nullable(), true));
        }
        let row = |row: usize| {
            let cells = (row * width..).map(|cell| {
                values
                    .get(cell)
                    .cloned()
                    .unwrap_or_else(|| Typed::null(DataType::Null))
            });
            cells.take(width).collect()
        };
        *step = self.expand(*step, &columns, (0..rows).map(row))?;
        Ok(columns.iter().map(|column| column.typed()).collect())
    }

    /// Repeats each row for each of `rows`, whose values fill `columns`.
    pub fn expand(
        &mut self,
        input: StepId,
        columns: &[ColumnRef],
        rows: impl IntoIterator<Item = Vec<Typed>>,
    ) -> Result<StepId> {
        let projections = rows
            .into_iter()
            .map(|row| self.fit(row, columns))
            .try_collect()?;
        let ids = columns.iter().map(|column| column.id.clone()).collect();
        Ok(self.steps.push(Step::Expand {
            input,
            ids,
            projections,
        }))
    }

    fn json_tuple(&self, json: &Typed, fields: &[Typed]) -> Result<Vec<Typed>> {
        let value = |(position, field): (usize, &Typed)| {
            let value =
                keyfold_functions::json_member(json.clone(), field.clone(), &self.semantics)?;
            Ok(value.named(format!("c{position}")))
        };
        fields.iter().enumerate().map(value).collect()
    }
}
