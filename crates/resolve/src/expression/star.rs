//! `*`, `t.*`, `struct.*` and `colRegex`: expressions that stand for several columns.

use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Name};
use keyfold_types::{DataType, Result, quote_parts};

use super::Site;
use crate::resolver::{Resolver, invalid};
use crate::scope::{ColumnRef, foreign_column, unresolved_column};

/// A value, with its column if it is all of one.
type Member = (Typed, Option<ColumnRef>);

impl Resolver<'_> {
    /// What a star or a pattern stands for, each under its own name. `None` for anything else.
    pub fn star(&mut self, site: &mut Site, expr: &Expr) -> Result<Option<Vec<Member>>> {
        let whole = |columns: Vec<ColumnRef>| {
            columns
                .into_iter()
                .map(|column| (column.typed(), Some(column)))
                .collect()
        };
        Ok(Some(match expr {
            Expr::Star {
                target: None,
                except,
                plan_id,
            } => self.except(whole(self.all_columns(site, *plan_id)?), except)?,
            Expr::Star {
                target: Some(target),
                except,
                plan_id,
            } => {
                let columns = site.scope.hidden.iter().chain(site.scope.columns.iter());
                let in_table =
                    |column: &&ColumnRef| column.is_in(target, self.semantics.case_sensitive);
                let columns: Vec<_> = columns.filter(in_table).cloned().collect();
                let members = match columns.is_empty() {
                    true => self.fields(site, target, *plan_id)?,
                    false => whole(columns),
                };
                self.except(members, except)?
            }
            Expr::Regex { pattern, plan_id } => {
                let Some(pattern) = pattern
                    .strip_prefix('`')
                    .and_then(|rest| rest.strip_suffix('`'))
                else {
                    let name = keyfold_syntax::parse_column_name(pattern)?;
                    return Ok(Some(vec![self.column(site, &name, *plan_id)?]));
                };
                let flags = if self.semantics.case_sensitive {
                    ""
                } else {
                    "(?i)"
                };
                let pattern = Typed::string(&format!("{flags}^(?:{pattern})$"));
                let mut columns = Vec::new();
                for column in self.all_columns(site, *plan_id)? {
                    let matches =
                        self.call("rlike", [Typed::string(column.name()), pattern.clone()])?;
                    if matches.constant()? == Some(true.into()) {
                        columns.push(column);
                    }
                }
                whole(columns)
            }
            _ => return Ok(None),
        }))
    }

    fn all_columns(&self, site: &Site, plan_id: Option<i64>) -> Result<Vec<ColumnRef>> {
        let Some(plan_id) = plan_id else {
            return Ok(site.scope.columns.to_vec());
        };
        let frame = site
            .scope
            .frame(plan_id)
            .ok_or_else(|| foreign_column(&["*".into()]))?;
        let here = |(position, column): (usize, &ColumnRef)| {
            let id = site.scope.trace_position(plan_id, position)?;
            let found = id.and_then(|id| site.scope.with_id(&id).cloned());
            found.ok_or_else(|| foreign_column(&[column.name().into()]))
        };
        frame.columns.iter().enumerate().map(here).collect()
    }

    fn fields(
        &mut self,
        site: &mut Site,
        target: &Name,
        plan_id: Option<i64>,
    ) -> Result<Vec<Member>> {
        let cannot_expand = || {
            invalid(
                "CANNOT_RESOLVE_STAR_EXPAND",
                format!(
                    "{} is neither a table nor a struct, so it has no columns for `.*`.",
                    quote_parts(target)
                ),
                "Check the name against the query's aliases and df.printSchema().",
            )
        };
        if self.find(site, target, plan_id)?.is_none() {
            return Err(cannot_expand());
        }
        let (structure, _) = self.column(site, target, plan_id)?;
        let DataType::Struct(fields) = &structure.data_type else {
            return Err(cannot_expand());
        };
        let member = |(index, name): (usize, &str)| {
            let value = keyfold_functions::struct_field(structure.clone(), index, &self.semantics)?;
            Ok((value.named(name), None))
        };
        fields.names().enumerate().map(member).collect()
    }

    fn except(&self, mut members: Vec<Member>, except: &[Name]) -> Result<Vec<Member>> {
        for name in except {
            // How many parts of the name are this member's qualifier and its own name.
            let parts_of = |(value, column): &Member| {
                (0..name.len()).rev().find(|&part| {
                    let qualified = |column: &ColumnRef| {
                        column.is_in(&name[..part], self.semantics.case_sensitive)
                    };
                    self.same_name(&name[part], &value.name)
                        && (part == 0 || column.as_ref().is_some_and(qualified))
                })
            };
            let found = members
                .iter()
                .enumerate()
                .find_map(|(at, member)| Some((at, parts_of(member)? + 1)));
            let Some((at, parts)) = found else {
                let columns: Vec<_> = members
                    .into_iter()
                    .filter_map(|(_, column)| column)
                    .collect();
                return Err(unresolved_column(name, &columns));
            };
            let is_rival = |member: &Member| {
                member.0.expr != members[at].0.expr && parts_of(member) == Some(parts - 1)
            };
            if members[at + 1..].iter().any(is_rival) {
                return Err(invalid(
                    "AMBIGUOUS_REFERENCE",
                    format!("Several columns are named {}.", quote_parts(&name[..parts])),
                    "Qualify it with its table's alias, or rename one of them first.",
                ));
            }
            let (value, _) = members.remove(at);
            if parts < name.len() {
                let own_name = value.name.clone();
                let rest =
                    keyfold_functions::with_field(value, &name[parts..], None, &self.semantics)?;
                members.insert(at, (rest.named(own_name), None));
            }
        }
        Ok(members)
    }
}
