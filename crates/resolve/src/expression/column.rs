//! What a name in an expression stands for.
//!
//! In order: a lambda's parameter, a column of the input, an earlier alias of the same select
//! list, a column of a query around this one, a function that needs no parentheses, a SQL
//! function's parameter, and a variable.

use keyfold_functions::Typed;
use keyfold_syntax::{Expr, in_session};
use keyfold_types::{DataType, Error, Result, quote};

use super::{Clause, Site};
use crate::resolver::{Resolver, invalid};
use crate::scope::{ColumnRef, Found, Scope, foreign_column, unresolved_column};
use crate::steps::Step;

/// A query around the subquery at hand.
pub(crate) struct Enclosing {
    pub site: Site,
    /// The site's columns that the subquery reads.
    pub captured: Vec<ColumnRef>,
}

impl Resolver<'_> {
    /// The value of a name, and the column if the name is all of one of the site's.
    pub fn column(
        &mut self,
        site: &mut Site,
        name: &[String],
        plan_id: Option<i64>,
    ) -> Result<(Typed, Option<ColumnRef>)> {
        let mut parameters = site.parameters.iter().rev().filter(|_| plan_id.is_none());
        if let [first, path @ ..] = name
            && let Some((_, parameter)) = parameters.find(|(known, _)| self.same_name(first, known))
        {
            return Ok((self.fields_of(parameter.clone(), path)?, None));
        }
        let (Found { column, parts }, is_own) = match self.find(site, name, plan_id)? {
            Some(found) => (found, true),
            None => match self.capture(site, name, plan_id)? {
                Some(found) => (found, false),
                None => return Ok((self.not_a_column(site, name, plan_id)?, None)),
            },
        };
        let mut value = column.typed().named(&name[parts - 1]);
        if site.aliases.has(&column) {
            value.name = format!("lateralAliasReference({})", value.name);
        } else if let Some(grouping) = site.grouping {
            value.nullable |= self.groupings[grouping].may_leave_out(&column.id);
        }
        let value = self.fields_of(value, &name[parts..])?;
        Ok((value, (is_own && parts == name.len()).then_some(column)))
    }

    pub(super) fn fields_of(&self, value: Typed, path: &[String]) -> Result<Typed> {
        path.iter().try_fold(value, |value, field| {
            keyfold_functions::extract(value, Typed::string(field), &self.semantics)
        })
    }

    /// Looks in the site itself, and not in the queries around it.
    pub fn find(
        &self,
        site: &Site,
        name: &[String],
        plan_id: Option<i64>,
    ) -> Result<Option<Found>> {
        let case_sensitive = self.semantics.case_sensitive;
        let grouping = site.grouping.map(|grouping| &self.groupings[grouping]);
        let beneath = site.clause.looks_beneath();
        let ungrouped = grouping
            .filter(|_| beneath)
            .map(|grouping| &grouping.input.scope);
        let layers = site
            .scope
            .layers()
            .take(if beneath { usize::MAX } else { 1 });
        let mut scopes = layers.chain(ungrouped);

        if let Some(plan_id) = plan_id {
            let Some((id, parts)) = site.scope.trace(plan_id, name, case_sensitive)? else {
                return Ok(None);
            };
            let column = scopes.find_map(|scope| scope.with_id(&id)).cloned();
            return Ok(column.map(|column| Found { column, parts }));
        }
        let search = |scope: &Scope| scope.find(name, case_sensitive).transpose();
        let found = scopes.find_map(search).transpose()?;
        // In HAVING, an alias comes before any column of the input that is not a key.
        let is_key =
            |found: &Found| grouping.is_some_and(|grouping| grouping.is_key(&found.column.id));
        match found {
            Some(found) if site.clause != Clause::Having || is_key(&found) => Ok(Some(found)),
            found => Ok(self.find_alias(site, name)?.or(found)),
        }
    }

    /// In a select list, an aggregate or a window cannot read an alias of the same list.
    pub(super) fn refuse_aliases<'e>(
        &self,
        site: &Site,
        values: impl IntoIterator<Item = &'e Expr>,
        condition: &'static str,
    ) -> Result<()> {
        if site.clause != Clause::Select || site.aliases.is_empty() {
            return Ok(());
        }
        for part in names_in(values) {
            if let Expr::Column {
                name,
                plan_id: None,
            } = part
                && let Ok(Some(Found { column, .. })) = self.find(site, name, None)
                && site.aliases.has(&column)
            {
                return Err(invalid(
                    condition,
                    format!(
                        "An aggregate or a window reads {}, an alias of the same select list.",
                        quote(column.name())
                    ),
                    "Repeat the alias's expression, or compute it in an earlier step.",
                ));
            }
        }
        Ok(())
    }

    /// What is computed in a step of its own cannot see the parameters of a lambda around it.
    pub(super) fn refuse_parameters<'e>(
        &self,
        site: &Site,
        values: impl IntoIterator<Item = &'e Expr>,
        place: &str,
    ) -> Result<()> {
        if site.parameters.is_empty() {
            return Ok(());
        }
        for part in names_in(values) {
            if let Expr::Column {
                name,
                plan_id: None,
            }
            | Expr::LambdaVariable(name) = part
            {
                self.refuse_parameter(site, name, place)?;
            }
        }
        Ok(())
    }

    fn refuse_parameter(&self, site: &Site, name: &[String], place: &str) -> Result<()> {
        let is_meant = |(known, value): &(String, Typed)| {
            // In `GROUP BY`, the aliases of the select list stand among the parameters.
            matches!(value.expr, datafusion_expr::Expr::LambdaVariable(_))
                && name
                    .first()
                    .is_some_and(|first| self.same_name(first, known))
        };
        match site.parameters.iter().any(is_meant) {
            true => Err(
                Error::unsupported(format_args!("a lambda's parameter in {place}")).with_hint(
                    "Explode the array first, or rename the parameter if a column is meant.",
                ),
            ),
            false => Ok(()),
        }
    }

    fn find_alias(&self, site: &Site, name: &[String]) -> Result<Option<Found>> {
        let Some(first) = name.first() else {
            return Ok(None);
        };
        let time_window = site.time_window.iter().map(|(_, column)| column);
        let mut named = site
            .aliases
            .like(first)
            .filter(|alias| self.same_name(alias.name(), first));
        let column = match (named.next(), named.next()) {
            (Some(_), Some(_)) => {
                return Err(invalid(
                    "AMBIGUOUS_LATERAL_COLUMN_ALIAS",
                    format!("The select list has more than one alias {}.", quote(first)),
                    "Give them different names.",
                ));
            }
            (alias, _) => alias.or_else(|| {
                time_window
                    .into_iter()
                    .find(|column| self.same_name(column.name(), first))
            }),
        };
        Ok(column.map(|column| Found {
            column: column.clone(),
            parts: 1,
        }))
    }

    /// Looks in the queries around this one, innermost first.
    fn capture(
        &mut self,
        site: &mut Site,
        name: &[String],
        plan_id: Option<i64>,
    ) -> Result<Option<Found>> {
        for home in (0..self.enclosing.len()).rev() {
            let outer = &self.enclosing[home].site;
            if plan_id.is_none() {
                self.refuse_parameter(outer, name, "a subquery")?;
            }
            let Some(Found { column, parts }) = self.find(outer, name, plan_id)? else {
                continue;
            };
            let value = self.regroup(outer, column.typed())?;
            let column = self.hand_down(site, home, value);
            return Ok(Some(Found { column, parts }));
        }
        Ok(None)
    }

    /// Brings a column of the enclosing query at depth `home` to `site`.
    pub(super) fn hand_down(&mut self, site: &mut Site, home: usize, value: Typed) -> ColumnRef {
        let mut step = self.enclosing[home].site.step;
        let mut column = self.store(&mut step, value);
        self.enclosing[home].site.step = step;
        for depth in home..self.enclosing.len() {
            let captured = &mut self.enclosing[depth].captured;
            let value = captured
                .iter()
                .position(|known| known.id == column.id)
                .unwrap_or_else(|| {
                    captured.push(column.clone());
                    captured.len() - 1
                });
            column = self.column_like(&column.typed());
            let step = match self.enclosing.get_mut(depth + 1) {
                Some(inner) => &mut inner.site.step,
                None => &mut site.step,
            };
            *step = self.steps.push(Step::Outer {
                input: *step,
                id: column.id.clone(),
                depth,
                value,
            });
        }
        column
    }

    /// A few functions need no parentheses, and files have a hidden column. Other columns come first.
    fn not_a_column(
        &mut self,
        site: &mut Site,
        name: &[String],
        plan_id: Option<i64>,
    ) -> Result<Typed> {
        let function = name.join(".").to_lowercase();
        match (function.as_str(), plan_id) {
            (
                "current_date" | "current_timestamp" | "current_user" | "session_user" | "user",
                None,
            ) => self.call(&function, []),
            ("grouping__id", None) => Ok(self
                .part(site, &Expr::call("grouping_id", []))?
                .named(function)),
            // PySpark 4.0 ties even a key that is given by name to its DataFrame.
            _ if name.first().is_some_and(|first| first == "_metadata")
                && plan_id.is_none_or(|id| site.scope.frame(id).is_some()) =>
            {
                Ok(self.file_metadata(site, &name[1..])?.named(function))
            }
            _ => {
                let value = match plan_id {
                    None => self.parameter_or_variable(site, name)?,
                    Some(_) => None,
                };
                value.ok_or_else(|| self.not_found(site, name, plan_id))
            }
        }
    }

    fn parameter_or_variable(&mut self, site: &mut Site, name: &[String]) -> Result<Option<Typed>> {
        let Some((first, path)) = name.split_first() else {
            return Ok(None);
        };
        let argument = |site: &Site| {
            let mut arguments = site.arguments.iter();
            let found = arguments.find(|(known, _)| self.same_name(first, known));
            found.map(|(_, value)| self.fields_of(value.clone(), path))
        };
        if let Some(value) = argument(site) {
            return value.map(Some);
        }
        let mut outers = self.enclosing.iter().enumerate().rev();
        if let Some((home, value)) =
            outers.find_map(|(home, outer)| Some((home, argument(&outer.site)?)))
        {
            let value = self.regroup(&self.enclosing[home].site, value?)?;
            return Ok(Some(match value.constant()? {
                Some(_) => value,
                None => self.hand_down(site, home, value).typed(),
            }));
        }
        for parts in (1..=name.len()).rev() {
            let variable = in_session(&name[..parts]).and_then(|name| self.catalog.variable(name));
            if let Some(value) = variable {
                return self.fields_of(value, &name[parts..]).map(Some);
            }
        }
        Ok(None)
    }

    fn not_found(&self, site: &Site, name: &[String], plan_id: Option<i64>) -> Error {
        let Some(plan_id) = plan_id else {
            let columns: Vec<_> = site
                .scope
                .columns
                .iter()
                .chain(site.aliases.iter())
                .cloned()
                .collect();
            return unresolved_column(name, &columns);
        };
        match site.scope.frame(plan_id) {
            Some(frame) if matches!(frame.find(name, self.semantics.case_sensitive), Ok(None)) => {
                unresolved_column(name, &frame.columns)
            }
            _ => foreign_column(name),
        }
    }

    /// The name of an item of a select list. One cast leaves a whole column or an alias its name.
    pub fn item_name(&self, site: &Site, item: &Expr, value: &Typed) -> Result<String> {
        let inner = match item {
            Expr::Cast { value, .. } => value,
            _ => item,
        };
        if let Expr::Column { name, plan_id } = inner {
            let keeps_name = match self.find(site, name, *plan_id)? {
                Some(found) => found.parts == name.len() || !matches!(item, Expr::Cast { .. }),
                None => {
                    name.len() > 1
                        || (item == inner && self.catalog.variable(&name.concat()).is_some())
                }
            };
            if !keeps_name {
                return Ok(value.name.clone());
            }
        }
        Ok(given_name(inner).unwrap_or(&value.name).to_owned())
    }

    /// Whether the last part of a name is a map's key.
    fn is_map_value(&self, site: &Site, name: &[String], plan_id: Option<i64>) -> Result<bool> {
        Ok(match (self.find(site, name, plan_id)?, name) {
            (Some(Found { column, parts }), [path @ .., _]) if parts <= path.len() => {
                let owner = self.fields_of(column.typed(), &path[parts..])?;
                matches!(owner.data_type, DataType::Map { .. })
            }
            _ => false,
        })
    }

    /// The name that a field of `struct(...)` takes from its expression, if any.
    pub(super) fn field_name(&mut self, site: &Site, expr: &Expr) -> Result<Option<String>> {
        Ok(match expr {
            Expr::Column { name, plan_id } if self.is_map_value(site, name, *plan_id)? => None,
            Expr::Extract { value, key } => match self.part(&mut site.clone(), value)?.data_type {
                DataType::Struct(_) => self.part(&mut site.clone(), key)?.constant_string()?,
                _ => None,
            },
            _ => given_name(expr).map(String::from),
        })
    }
}

/// The columns and lambda variables in `values`, but for those in a lambda, whose own parameters
/// may have any name.
fn names_in<'e>(values: impl IntoIterator<Item = &'e Expr>) -> Vec<&'e Expr> {
    let (mut pending, mut names) = (Vec::from_iter(values), Vec::new());
    while let Some(part) = pending.pop() {
        match part {
            Expr::Lambda { .. } => {}
            Expr::Column { .. } | Expr::LambdaVariable(_) => names.push(part),
            _ => pending.extend(part.children()),
        }
    }
    names
}

/// The name that a column or an alias gives.
pub(crate) fn given_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Column { name, .. }
        | Expr::LambdaVariable(name)
        | Expr::Alias { names: name, .. } => name.last().map(String::as_str),
        _ => None,
    }
}
