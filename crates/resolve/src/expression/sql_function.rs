//! Calls of functions that SQL defined. A call becomes the function's body, in which the
//! parameters stand for the arguments.

use datafusion_common::tree_node::TreeNode;
use datafusion_expr::JoinType;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr, FunctionBody, Plan, SqlFunction};
use keyfold_types::{Result, Schema, quote};

use super::call::{refuse_aggregate_clauses, wrong_argument_count};
use super::named::in_order;
use super::{Clause, Site, without_alias};
use crate::Defined;
use crate::reference::built_in_names;
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::Scope;

/// A larger argument is computed once, or nested calls would multiply its copies without bound.
const MOST_COPIED_NODES: usize = 256;

impl Resolver<'_> {
    /// The function of this name. As in Spark, a built-in one comes first.
    pub fn defined(&self, name: &str) -> Option<Defined> {
        let is_built_in = || built_in_names().any(|known| known.eq_ignore_ascii_case(name));
        self.catalog.sql_function(name).filter(|_| !is_built_in())
    }

    pub(super) fn defined_value(
        &mut self,
        site: &mut Site,
        call: &Call,
        defined: &Defined,
    ) -> Result<Typed> {
        let function = &*defined.function;
        let FunctionBody::Value(body, data_type) = &function.body else {
            let message = format!("{} gives a table, not a value.", quote(&function.name));
            return Err(invalid(
                "NOT_A_SCALAR_FUNCTION",
                message,
                "Call it in FROM.",
            ));
        };
        refuse_aggregate_clauses(call)?;
        if self.has_aggregate(body) {
            return Err(invalid(
                "USER_DEFINED_FUNCTIONS.CANNOT_CONTAIN_COMPLEX_FUNCTIONS",
                format!("The body of {} has an aggregate.", quote(&function.name)),
                "Aggregate in the query, and pass the result.",
            ));
        }
        let mut inner = self.site_of_body(site, call, function)?;
        let names = inner.arguments.iter().take(call.arguments.len());
        let names = names.map(|(_, argument)| &argument.name).join(", ");
        let value = self.within(defined, |resolver| {
            let value = resolver.part(&mut inner, without_alias(body))?;
            match data_type {
                Some(data_type) => resolver.cast(value, data_type),
                None => Ok(value),
            }
        })?;
        site.step = inner.step;
        Ok(value.named(format!("{}({names})", function.name)))
    }

    /// A call in `FROM`, as a lateral join of one row with the body.
    pub fn defined_table(&mut self, call: &Call, defined: &Defined) -> Result<Rows> {
        let function = &*defined.function;
        let FunctionBody::Table(body, columns) = &function.body else {
            let message = format!("{} gives a value, not a table.", quote(&function.name));
            return Err(invalid(
                "NOT_A_TABLE_FUNCTION",
                message,
                "Call it in SELECT.",
            ));
        };
        let mut site = Site::new(&self.one_row(), Clause::Other("FROM"));
        let mut site = self.site_of_body(&mut site, call, function)?;
        let rows = self.within(defined, |resolver| {
            let rows = resolver.lateral_rows(&mut site, body)?;
            match columns {
                Some(columns) => resolver.as_declared(rows, columns),
                None => Ok(rows),
            }
        })?;
        Ok(rows.qualified(std::slice::from_ref(&function.name)))
    }

    fn lateral_rows(&mut self, site: &mut Site, body: &Plan) -> Result<Rows> {
        let inner = self.dependent(site, body)?;
        let ties = self.ties(&inner.values, &inner.keys)?;
        let step = match ties.is_empty() {
            true => inner.rows.step,
            false => self.join_steps(site.step, inner.rows.step, JoinType::Inner, ties),
        };
        let scope = Scope::new(inner.rows.scope.columns.clone());
        Ok(Rows { step, scope })
    }

    fn as_declared(&mut self, Rows { mut step, scope }: Rows, declared: &Schema) -> Result<Rows> {
        if declared.len() != scope.columns.len() {
            return Err(invalid(
                "USER_DEFINED_FUNCTIONS.RETURN_COLUMN_COUNT_MISMATCH",
                format!(
                    "RETURNS TABLE lists {} columns, but the query has {}.",
                    declared.len(),
                    scope.columns.len()
                ),
                "List one for each column of the query.",
            ));
        }
        let mut columns = Vec::new();
        for (column, field) in scope.columns.iter().zip(declared) {
            let value = self.cast(column.typed(), &field.data_type)?;
            columns.push(self.compute(&mut step, value.named(&field.name)));
        }
        let scope = Scope::new(columns);
        Ok(Rows { step, scope })
    }

    /// The caller's rows, with no names but the parameters.
    fn site_of_body(
        &mut self,
        site: &mut Site,
        call: &Call,
        function: &SqlFunction,
    ) -> Result<Site> {
        let SqlFunction {
            name, parameters, ..
        } = function;
        let required = parameters.iter().filter(|each| each.default.is_none());
        let counts = required.count()..=parameters.len();
        if !counts.contains(&call.arguments.len()) {
            let wanted = format!(
                "{} arguments",
                [counts.start(), counts.end()].iter().dedup().join(" to ")
            );
            return Err(wrong_argument_count(name, &wanted, call.arguments.len()));
        }
        let defaults = parameters
            .iter()
            .map(|parameter| (parameter.name.as_str(), parameter.default.clone()));
        let mut arguments = Vec::new();
        for (written, parameter) in in_order(call, defaults.collect())?.iter().zip(parameters) {
            let value = self.argument(site, written)?;
            let title = value.name.clone();
            let value = self.cast(value, &parameter.data_type)?.named(title);
            arguments.push((parameter.name.clone(), value));
        }
        // The function's name qualifies its parameters.
        let fields = arguments.iter().cloned();
        let fields = fields.map(|(name, value)| (Some(name), value)).collect();
        let all = keyfold_functions::make_struct(fields, &self.semantics)?;
        arguments.push((name.clone(), all));
        let rows = Rows {
            step: site.step,
            scope: Scope::default(),
        };
        Ok(Site {
            grouping: site.grouping,
            arguments,
            ..Site::new(&rows, Clause::Other("the body of a function"))
        })
    }

    fn argument(&mut self, site: &mut Site, written: &Expr) -> Result<Typed> {
        let value = self.part(site, written)?;
        let mut nodes = 0;
        let is_copied = !value.expr.exists(|part| {
            nodes += 1;
            Ok(nodes > MOST_COPIED_NODES || part.is_volatile_node())
        })?;
        // What a lambda computes cannot be put in a column.
        if is_copied || !site.parameters.is_empty() {
            return Ok(value);
        }
        let value = self.regroup(site, value)?;
        Ok(self.compute(&mut site.step, value).typed())
    }

    /// Resolves a body under the settings of its definition, where no common table is in sight.
    fn within<T>(
        &mut self,
        defined: &Defined,
        resolve: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let name = &defined.function.name;
        if self.open_functions.contains(name) {
            return Err(invalid(
                "CYCLIC_FUNCTION_REFERENCE",
                format!(
                    "The function {} is defined in terms of itself.",
                    quote(name)
                ),
                "Give the new function another name.",
            ));
        }
        self.open_functions.push(name.clone());
        let tables = std::mem::take(&mut self.tables);
        let semantics = std::mem::replace(&mut self.semantics, defined.semantics.clone());
        let result = resolve(self);
        (self.tables, self.semantics) = (tables, semantics);
        self.open_functions.pop();
        result
    }
}
