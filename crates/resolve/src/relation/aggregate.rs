//! `GROUP BY`: keys, grouping sets, the select list over the groups, and `HAVING`.

use std::collections::HashMap;

use datafusion_expr::Expr as Value;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Aggregate, Expr};
use keyfold_types::{DataType, Result};

use super::rows::at_position;
use super::select::Selection;
use crate::expression::{Clause, Site, session_window_in, without_alias};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{ColumnRef, Scope};
use crate::steps::StepId;

/// The keys of an aggregation, each only once however often it is written.
#[derive(Default)]
struct Keys<'a> {
    values: Vec<Typed>,
    by_value: HashMap<Value, usize>,
    by_spelling: HashMap<&'a Expr, usize>,
}

impl Keys<'_> {
    fn add(&mut self, value: Typed) -> usize {
        *self.by_value.entry(value.expr.clone()).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}

impl Resolver<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Rows> {
        let Aggregate {
            input,
            keys,
            sets,
            outputs,
            having,
        } = aggregate;
        let rows = self.relation(input)?;
        if keys.iter().any(|key| matches!(key, Expr::Star { .. })) {
            return Err(invalid(
                "INVALID_USAGE_OF_STAR_OR_REGEX",
                "A star is not a key.",
                "Name the columns, as in groupBy(*df.columns), or write GROUP BY ALL.",
            ));
        }
        // The empty set by itself has its one row even if the input has none.
        let sets = sets
            .as_deref()
            .filter(|sets| !keys.is_empty() || *sets != [Vec::new()]);
        self.aggregate_rows(&rows, keys, sets, outputs, having.as_ref())
            .map_err(|error| match keys[..] {
                [Expr::All] if error.condition() == "MISSING_GROUP_BY" => invalid(
                    "UNRESOLVED_ALL_IN_GROUP_BY",
                    "GROUP BY ALL finds no keys in a select list that needs some.",
                    "Name the keys.",
                ),
                _ => error,
            })
    }

    pub(super) fn aggregate_rows(
        &mut self,
        rows: &Rows,
        keys: &[Expr],
        sets: Option<&[Vec<Expr>]>,
        outputs: &[Expr],
        having: Option<&Expr>,
    ) -> Result<Rows> {
        let mut selection = self.group(Site::new(rows, Clause::GroupBy), keys, sets, outputs)?;
        let columns = self.select(&mut selection, outputs)?.concat();
        let Selection {
            mut site,
            successors,
            ..
        } = selection;
        if let Some(having) = having {
            site.clause = Clause::Having;
            site.aliases = columns
                .iter()
                .unique_by(|column| &column.id)
                .cloned()
                .collect();
            self.having(&mut site, having)?;
        }
        let mut scope = Scope::derive(columns, &[&rows.scope]).with_successors(successors);
        if let Some(grouping) = site.grouping {
            scope = scope.over_groups(grouping);
        }
        Ok(Rows {
            step: site.step,
            scope,
        })
    }

    /// `HAVING` sees the select list's aliases, yet drops groups before its windows are computed.
    fn having(&mut self, site: &mut Site, condition: &Expr) -> Result<()> {
        let selected = site.step;
        let Some(groups) = site.grouping.map(|grouping| self.groupings[grouping].step) else {
            return self.filter_by(site, condition);
        };
        let (beneath, lifted) = self.steps.lift_windows(selected, groups);
        site.step = beneath;
        let is_lifted = |column: &ColumnRef| lifted.iter().any(|step| step.defines(&column.id));
        let staying = site.aliases.iter().filter(|column| !is_lifted(column));
        site.aliases = staying.cloned().collect();
        self.filter_by(site, condition)?;
        for mut step in lifted {
            if let Some(input) = step.rows_mut() {
                *input = site.step;
            }
            site.step = self.steps.push(step);
        }
        Ok(())
    }

    /// Groups the site's rows, and opens the select list over the groups.
    pub(super) fn group<'e>(
        &mut self,
        mut site: Site,
        written: &'e [Expr],
        sets: Option<&'e [Vec<Expr>]>,
        outputs: &'e [Expr],
    ) -> Result<Selection<'e>> {
        let mut keys = Keys::default();
        // A session depends on the other keys.
        let (sessions, others): (Vec<_>, Vec<_>) = written
            .iter()
            .partition(|key| session_window_in(key).is_some());
        for key in others.into_iter().chain(sessions) {
            self.add_keys(&mut site, &mut keys, key, outputs)?;
        }
        let mut positions = Vec::new();
        for set in sets.unwrap_or_default() {
            let members: Vec<_> = set
                .iter()
                .map(|key| self.add_keys(&mut site, &mut keys, key, outputs))
                .try_collect()?;
            positions.push(members.concat());
        }

        let mut columns = Vec::new();
        for value in &keys.values {
            // The fold sees to NaN and signed zeros itself, but not to the order of a map's entries.
            let has_map = value
                .data_type
                .contains(&|part| matches!(part, DataType::Map { .. }));
            let value = if has_map {
                self.normalize(value.clone())?.named(&value.name)
            } else {
                value.clone()
            };
            columns.push(self.store(&mut site.step, value));
        }
        let mut marks = Vec::new();
        if sets.is_some() {
            (columns, marks) = self.grouping_sets(&mut site.step, &columns, &positions)?;
        }
        let step = self.group_by(site.step, &[&columns[..], &marks].concat());
        let spelled = keys
            .by_spelling
            .into_iter()
            .map(|(expr, key)| (expr, columns[key].clone()))
            .collect();
        let values = keys
            .values
            .into_iter()
            .map(|value| value.expr)
            .zip(columns)
            .collect();
        let site = self.open_grouping(site, values, marks.into_iter().next(), step);
        Ok(Selection {
            keys: spelled,
            ..Selection::new(site)
        })
    }

    /// Adds the keys that one item of `GROUP BY` stands for, and gives their positions.
    fn add_keys<'e>(
        &mut self,
        site: &mut Site,
        keys: &mut Keys<'e>,
        key: &'e Expr,
        outputs: &'e [Expr],
    ) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for key in self.meaning(site, key, outputs)? {
            if let Some(members) = self.star(site, key)? {
                positions.extend(members.into_iter().map(|(value, _)| keys.add(value)));
                continue;
            }
            let position = match (keys.by_spelling.get(key), session_window_in(key)) {
                (Some(&known), _) => known,
                (None, Some(call)) => {
                    keys.add(self.session_window(site, call, keys.values.clone())?)
                }
                (None, None) => keys.add(self.key_value(site, key, outputs)?),
            };
            keys.by_spelling.insert(key, position);
            positions.push(position);
        }
        Ok(positions)
    }

    /// Looks through an ordinal, an alias of the select list, and `ALL`.
    fn meaning<'e>(
        &mut self,
        site: &Site,
        key: &'e Expr,
        outputs: &'e [Expr],
    ) -> Result<Vec<&'e Expr>> {
        let key = match without_alias(key) {
            Expr::Ordinal(_)
                if outputs
                    .iter()
                    .any(|output| matches!(output, Expr::Star { .. })) =>
            {
                return Err(invalid(
                    "STAR_GROUP_BY_POS",
                    "GROUP BY counts positions in a select list that has a star.",
                    "Name the keys.",
                ));
            }
            Expr::Ordinal(position) => {
                match at_position(outputs, *position, "GROUP_BY_POS_OUT_OF_RANGE")? {
                    output if self.has_aggregate(output) => {
                        return Err(invalid(
                            "GROUP_BY_POS_AGGREGATE",
                            format!("GROUP BY {position} refers to an aggregate."),
                            "Positions count from 1.",
                        ));
                    }
                    output => output,
                }
            }
            Expr::All if self.find(site, &["all".into()], None)?.is_none() => {
                return Ok(self.all_keys(site, outputs));
            }
            key => self.aliased(site, key, outputs)?.unwrap_or(key),
        };
        Ok(vec![without_alias(key)])
    }

    /// The outputs that hold no aggregate. One that needs an alias or a window
    /// is computed from the groups instead.
    fn all_keys<'e>(&mut self, site: &Site, outputs: &'e [Expr]) -> Vec<&'e Expr> {
        let is_key = |output: &&Expr| match output {
            Expr::Star { .. } => true,
            _ => !self.has_aggregate(output) && self.value(&mut site.clone(), output).is_ok(),
        };
        outputs.iter().map(without_alias).filter(is_key).collect()
    }

    /// Repeats each row for each set, with nulls for the keys that the set leaves out. Gives the
    /// new keys, and the columns that tell the sets apart, of which the first is `grouping_id()`.
    fn grouping_sets(
        &mut self,
        step: &mut StepId,
        keys: &[ColumnRef],
        sets: &[Vec<usize>],
    ) -> Result<(Vec<ColumnRef>, Vec<ColumnRef>)> {
        keyfold_syntax::check_keys_of_sets(keys.len())?;
        let left_out = |set: &Vec<usize>| {
            (0..keys.len()).fold(0_i64, |bits, key| {
                bits << 1 | i64::from(!set.contains(&key))
            })
        };
        let ids = sets.iter().map(left_out).collect_vec();
        let columns = keys
            .iter()
            .map(|key| self.new_column(key.name(), key.field.data_type.clone(), true))
            .collect_vec();
        let mut marks = vec![self.new_column("grouping_id", DataType::Long, false)];
        if !ids.iter().all_unique() {
            marks.push(self.new_column("grouping_set", DataType::Long, false));
        }
        let rows = sets.iter().zip(ids).zip(0..).map(|((set, id), ordinal)| {
            let values =
                keys.iter()
                    .enumerate()
                    .map(|(position, key)| match set.contains(&position) {
                        true => key.typed(),
                        false => Typed::null(key.field.data_type.clone()),
                    });
            values
                .chain([id, ordinal].map(Typed::long).into_iter().take(marks.len()))
                .collect()
        });
        *step = self.expand(*step, &[&columns[..], &marks].concat(), rows)?;
        Ok((columns, marks))
    }
}
