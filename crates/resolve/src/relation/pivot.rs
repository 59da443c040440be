//! `pivot`: values become columns.
//!
//! A pivot costs per row, not per row and column. It aggregates by the keys and the pivoted value,
//! then gathers each group's results into one array with a slot for each column.

use std::collections::{HashMap, HashSet};

use datafusion_common::ScalarValue;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Case, Expr as Value, lit};
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Pivot, Plan};
use keyfold_types::{DataType, Error, Result, quote_parts};

use crate::expression::{Clause, Site, given_name, is_first_or_last, without_alias};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{ColumnRef, Scope};
use crate::steps::{Step, StepId, reads};

const MAX_VALUES: &str = "spark.sql.pivotMaxValues";

/// A value that becomes a column.
struct Heading {
    value: ScalarValue,
    name: String,
}

impl Resolver<'_> {
    pub(super) fn pivot(&mut self, pivot: &Pivot, plan: &Plan) -> Result<Rows> {
        let rows = self.relation(&pivot.input)?;
        self.pivot_rows(&rows, pivot, Some(plan))
    }

    /// `rows` are those of the pivot's input. The values that it finds are remembered for `plan`.
    pub(super) fn pivot_rows(
        &mut self,
        rows: &Rows,
        pivot: &Pivot,
        plan: Option<&Plan>,
    ) -> Result<Rows> {
        let mut site = Site::new(rows, Clause::GroupBy);
        let pivoted = self.value(&mut site, &pivot.column)?;
        if !pivoted.data_type.is_orderable() {
            let message = format!(
                "\"{}\" has the type {}, whose values cannot be compared.",
                pivoted.name, pivoted.data_type
            );
            return Err(invalid(
                "INCOMPARABLE_PIVOT_COLUMN",
                message,
                "Pivot by a part of it.",
            ));
        }
        for aggregate in &pivot.aggregates {
            self.check_cell(aggregate)?;
        }
        let headings = match pivot.values.as_slice() {
            [] => self.find_headings(site.step, &pivoted, plan)?,
            values => values
                .iter()
                .map(|value| self.given_heading(value, &pivoted))
                .try_collect()?,
        };

        let mut outputs = match &pivot.keys {
            Some(keys) => keys.clone(),
            None => vec![self.unused_columns(&site, pivot)?],
        };
        outputs.push(pivot.column.clone());
        let key_items = outputs.len();
        outputs.extend(pivot.aggregates.iter().cloned());
        let mut selection = self.group(site.clone(), &outputs[..key_items], None, &[])?;
        let mut items = self.select(&mut selection, &outputs)?;
        let is_general = !items[key_items..].iter().flatten().all(is_plain);
        if is_general
            && pivot
                .aggregates
                .iter()
                .flat_map(Expr::parts)
                .any(takes_an_end)
        {
            selection = self.group(site, &outputs[..key_items], None, &[])?;
            if let Some(grouping) = selection.site.grouping {
                self.groupings[grouping].ends_skip_nulls = true;
            }
            items = self.select(&mut selection, &outputs)?;
        }
        let keys = items[..key_items - 1].concat();
        let results = items[key_items..].concat();
        let (mut step, groups) = (
            selection.site.step,
            selection.site.grouping.map(|id| self.groupings[id].step),
        );
        let (Some(pivoted), Some(groups)) = (items[key_items - 1].first(), groups) else {
            return Err(Error::internal("a pivot lost its column"));
        };
        let empty = self.empty_cells(step, groups, &results)?;

        let distinct = headings
            .iter()
            .map(|heading| &heading.value)
            .unique()
            .collect_vec();
        let slots: HashMap<_, _> = distinct.iter().copied().zip(0..).collect();
        let slot = self.slot(pivoted.typed(), &distinct)?;
        let slot = self.compute(&mut step, slot).typed();
        let gathered = self.group_by(step, &keys);
        let mut gather = |value: Typed| {
            self.add_aggregate(
                gathered,
                "pivot_first",
                [
                    value,
                    slot.clone(),
                    Typed::int(distinct.len().max(1) as i32),
                ],
            )
        };
        let filled = gather(Typed::boolean(true))?;
        let arrays: Vec<_> = results
            .iter()
            .map(|result| gather(result.typed()))
            .try_collect()?;

        let (mut step, mut columns) = (gathered, keys);
        for heading in &headings {
            let cell = |array: &Typed| [array.clone(), Typed::int(slots[&heading.value])];
            for ((result, array), empty) in results.iter().zip(&arrays).zip(&empty) {
                let mut value = self.call("get", cell(array))?;
                if let Some(empty) = empty {
                    let is_filled = self.call("get", cell(&filled))?;
                    value = Typed {
                        nullable: result.field.nullable,
                        ..self.call("when", [is_filled, value, empty.clone()])?
                    };
                }
                value.data_type = result.field.data_type.clone();
                value.name = match results.len() {
                    1 => heading.name.clone(),
                    _ => format!("{}_{}", heading.name, result.name()),
                };
                columns.push(self.compute(&mut step, value));
            }
        }
        Ok(Rows {
            step,
            scope: Scope::derive(columns, &[&rows.scope]),
        })
    }

    /// A cell reads columns only through aggregates.
    fn check_cell(&self, cell: &Expr) -> Result<()> {
        let mut pending = vec![cell];
        while let Some(part) = pending.pop() {
            match part {
                Expr::Call(call) if self.is_aggregate(call) => {}
                Expr::Lambda { .. } => {}
                Expr::Column { name, .. } => {
                    return Err(invalid(
                        "_LEGACY_ERROR_TEMP_1006",
                        format!(
                            "A pivot's cell reads {} outside an aggregate.",
                            quote_parts(name)
                        ),
                        "Put it in one, such as first(...).",
                    ));
                }
                _ => pending.extend(part.children()),
            }
        }
        Ok(())
    }

    /// SQL groups a pivot by every column that it does not otherwise use.
    fn unused_columns(&self, site: &Site, pivot: &Pivot) -> Result<Expr> {
        let mut used = HashSet::new();
        for expr in pivot
            .aggregates
            .iter()
            .chain([&pivot.column])
            .flat_map(Expr::parts)
        {
            if let Expr::Column { name, plan_id } = expr {
                let found = self.find(site, name, *plan_id)?;
                used.extend(found.map(|found| {
                    found
                        .column
                        .full_name()
                        .into_iter()
                        .map(String::from)
                        .collect_vec()
                }));
            }
        }
        Ok(Expr::Star {
            target: None,
            except: used.into_iter().collect(),
            plan_id: None,
        })
    }

    fn find_headings(
        &mut self,
        mut step: StepId,
        pivoted: &Typed,
        plan: Option<&Plan>,
    ) -> Result<Vec<Heading>> {
        if let DataType::Struct(_) = pivoted.data_type {
            return Err(invalid(
                "UNSUPPORTED_FEATURE.PIVOT_TYPE",
                format!(
                    "\"{}\" is a struct, whose values a pivot cannot find.",
                    pivoted.name
                ),
                "Pivot by its text, as in concat_ws('_', a, b).",
            ));
        }
        let most = self.count_setting(MAX_VALUES, 10_000);
        let key = self.store(&mut step, pivoted.clone());
        let distinct = self.group_by(step, std::slice::from_ref(&key));
        let input = self.limit(distinct, 0, Some(most.saturating_add(1)));
        let mut step = self.steps.push(Step::Sort {
            input,
            order: vec![key.expr().sort(true, true)],
        });
        let name = self.heading_name(key.typed())?;
        let name = self.compute(&mut step, name);
        let found = match plan.and_then(|plan| self.catalog.recall(plan)) {
            Some(known) if *known.column(0).data_type() == pivoted.data_type.to_arrow() => known,
            _ => self.collect(step, &[key, name])?,
        };
        if found.num_rows() > most {
            return Err(invalid(
                "_LEGACY_ERROR_TEMP_1324",
                format!(
                    "The pivot column \"{}\" has more than {most} different values, which is the \
                     limit in {MAX_VALUES}.",
                    pivoted.name
                ),
                "Group by it instead, or list the values that you want: pivot(column, values).",
            ));
        }
        if let Some(plan) = plan {
            self.catalog.remember(plan, &found);
        }
        let heading = |row| {
            let name = ScalarValue::try_from_array(found.column(1), row)?.to_string();
            Ok(Heading {
                value: ScalarValue::try_from_array(found.column(0), row)?,
                name,
            })
        };
        (0..found.num_rows()).map(heading).collect()
    }

    fn heading_name(&self, value: Typed) -> Result<Typed> {
        self.call(
            "coalesce",
            [self.cast(value, &DataType::String)?, Typed::string("null")],
        )
    }

    fn given_heading(&mut self, written: &Expr, pivoted: &Typed) -> Result<Heading> {
        let value = self.constant(without_alias(written), "the values of a pivot")?;
        let name = match written {
            Expr::Alias { .. } => given_name(written).map(String::from),
            _ => self.heading_name(value.clone())?.constant_string()?,
        };
        let mismatch = format!(
            "The value {} cannot be compared with \"{}\" of type {}.",
            value.name, pivoted.name, pivoted.data_type
        );
        let value = self.cast(value, &pivoted.data_type).map_err(|_| {
            invalid(
                "PIVOT_VALUE_DATA_TYPE_MISMATCH",
                mismatch,
                "List values of the column's type.",
            )
        })?;
        match (self.normalize(value)?.constant()?, name) {
            (Some(value), Some(name)) => Ok(Heading { value, name }),
            _ => Err(invalid(
                "NON_LITERAL_PIVOT_VALUES",
                "The values of a pivot must be constants.",
                "List literal values.",
            )),
        }
    }

    /// The position of a value among `values`, or null.
    fn slot(&self, pivoted: Typed, values: &[&ScalarValue]) -> Result<Typed> {
        let absent = lit(ScalarValue::Int32(None));
        let (mut plain, mut compared) = (Vec::new(), Vec::new());
        for (slot, &value) in (0_i32..).zip(values) {
            // DataFusion looks plain constants up in a table, where it would compare others in
            // turn.
            if value.is_null() || pivoted.data_type.is_nested() {
                let value =
                    Typed::literal(value.clone(), pivoted.data_type.clone(), &self.semantics);
                compared.push((
                    self.call("<=>", [pivoted.clone(), value])?.expr.into(),
                    lit(slot).into(),
                ));
            } else {
                plain.push((lit(value.clone()).into(), lit(slot).into()));
            }
        }
        let mut slot = absent;
        for (operand, branches) in [(Some(pivoted.expr.into()), plain), (None, compared)] {
            if !branches.is_empty() {
                slot = Value::Case(Case::new(operand, branches, Some(slot.into())));
            }
        }
        Ok(Typed::new(slot, DataType::Integer, true, "slot"))
    }

    /// What stands in each result's cells that have no rows. Spark leaves them null if all results
    /// are numbers or booleans, and otherwise computes the aggregates over no rows.
    fn empty_cells(
        &self,
        step: StepId,
        groups: StepId,
        results: &[ColumnRef],
    ) -> Result<Vec<Option<Typed>>> {
        if results.iter().all(is_plain) {
            return Ok(vec![None; results.len()]);
        }
        let mut known = HashMap::new();
        if let Step::Aggregate { values, .. } = &self.steps[groups] {
            for (id, value) in values {
                known.insert(id.as_str(), lit(self.empty_result(value)?));
            }
        }
        let mut computed = Vec::new();
        let mut at = step;
        while let Step::Compute { input, id, value } = &self.steps[at] {
            computed.push((id, value));
            at = *input;
        }
        for (id, value) in computed.into_iter().rev() {
            let value = value.clone().transform_up(|part| {
                let known = part
                    .try_as_col()
                    .and_then(|column| known.get(column.name.as_str()));
                Ok(known
                    .cloned()
                    .map_or(Transformed::no(part), Transformed::yes))
            })?;
            known.insert(id, value.data);
        }
        let empty = |result: &ColumnRef| {
            let value = known
                .get(result.id.as_str())
                .filter(|value| reads(value).is_empty())?;
            Some(Typed {
                expr: value.clone(),
                ..result.typed()
            })
        };
        Ok(results.iter().map(empty).collect())
    }
}

/// Spark pivots in one way if all results are numbers or booleans. Otherwise it hides the rows of
/// other columns as nulls, and so makes `first` and `last` skip every null.
fn is_plain(result: &ColumnRef) -> bool {
    result.field.data_type.is_numeric() || result.field.data_type == DataType::Boolean
}

fn takes_an_end(part: &Expr) -> bool {
    matches!(part, Expr::Call(call) if is_first_or_last(call))
}
