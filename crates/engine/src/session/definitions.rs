//! A session's variables, and the functions that SQL has defined in it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::concat_batches;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_resolve::{Defined, Resolved};
use keyfold_syntax::{
    Assigned, CastMode, Definition, Expr, FunctionBody, Literal, Name, Plan, Relation, SqlFunction,
    in_session,
};
use keyfold_types::{DataType, Error, Result, quote, quote_parts};
use parking_lot::RwLock;

use super::Session;

/// By name in lower case.
#[derive(Default)]
pub(super) struct Definitions {
    variables: RwLock<HashMap<String, Variable>>,
    functions: RwLock<HashMap<String, Defined>>,
}

#[derive(Clone)]
struct Variable {
    value: Typed,
    default: Expr,
}

impl Definitions {
    pub(super) fn copy(&self) -> Self {
        Self {
            variables: self.variables.read().clone().into(),
            functions: self.functions.read().clone().into(),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<Typed> {
        let name = name.to_lowercase();
        let value = self.variables.read().get(&name)?.value.clone();
        let title = format!(
            "variablereference(system.session.{name}={})",
            in_sql(&value)
        );
        Some(value.named(title))
    }

    pub(super) fn function(&self, name: &str) -> Option<Defined> {
        let functions = self.functions.read();
        let name = (!functions.is_empty()).then(|| name.to_lowercase())?;
        functions.get(&name).cloned()
    }
}

impl Session {
    pub(super) async fn define(&self, definition: &Definition) -> Result<()> {
        let Definitions {
            variables,
            functions,
        } = &self.0.definitions;
        match definition {
            Definition::Declare {
                names,
                data_type,
                default,
                replace,
            } => {
                self.declare(names, data_type.as_ref(), default, *replace)
                    .await?
            }
            Definition::Assign { names, values } => self.assign(names, values).await?,
            Definition::DropVariable { name, if_exists } => {
                if variables.write().remove(&key(name)?).is_none() && !if_exists {
                    return Err(no_variable("VARIABLE_NOT_FOUND", name));
                }
            }
            Definition::CreateFunction { function, replace } => {
                self.create_function(function, *replace).await?
            }
            Definition::DropFunction { name, if_exists } => {
                let key = key(name)?;
                let was_sql = functions.write().remove(&key).is_some();
                if !(self.unregister(&key) || was_sql || *if_exists) {
                    let message = format!("There is no temporary function {}.", quote_parts(name));
                    return Err(Error::analysis("ROUTINE_NOT_FOUND", message)
                        .with_hint("SHOW FUNCTIONS lists what there is."));
                }
            }
        }
        self.0.pivots.forget();
        self.release(|cache| cache.reads.definitions);
        Ok(())
    }

    /// Those of Python and those of SQL.
    pub(super) fn function_names(&self) -> Vec<String> {
        let mut names = self.0.python.names();
        names.extend(self.0.definitions.functions.read().keys().cloned());
        names
    }

    async fn declare(
        &self,
        names: &[Name],
        data_type: Option<&DataType>,
        default: &Expr,
        replace: bool,
    ) -> Result<()> {
        let keys = distinct_keys(names, "DUPLICATE_VARIABLE_NAME_INSIDE_DECLARE")?;
        let value = match data_type {
            Some(data_type) => assigned(default.clone(), data_type),
            None => default.clone(),
        };
        let values = self.only_row(select(vec![value; keys.len()], Relation::OneRow.into()));
        let values = values.await?;
        let mut variables = self.0.definitions.variables.write();
        if let Some(taken) = keys
            .iter()
            .find(|key| !replace && variables.contains_key(*key))
        {
            let message = format!("The variable {} already exists.", quote(taken));
            return Err(Error::analysis("VARIABLE_ALREADY_EXISTS", message)
                .with_hint("Change it with SET VAR, or write DECLARE OR REPLACE."));
        }
        for (key, value) in keys.into_iter().zip(values) {
            let default = default.clone();
            variables.insert(key, Variable { value, default });
        }
        Ok(())
    }

    /// All values are computed before any variable changes.
    async fn assign(&self, names: &[Name], values: &Assigned) -> Result<()> {
        let keys = distinct_keys(names, "DUPLICATE_ASSIGNMENTS")?;
        let variables = &self.0.definitions.variables;
        let find = |(key, name): (&String, &Name)| {
            let variable = variables.read().get(key).cloned();
            variable.ok_or_else(|| no_variable("UNRESOLVED_VARIABLE", name))
        };
        let targets: Vec<_> = keys.iter().zip(names).map(find).collect::<Result<_>>()?;
        let (values, input): (Vec<_>, _) = match values {
            Assigned::Values(values) => {
                let values = values.iter().zip(&targets);
                let values =
                    values.map(|(value, target)| value.as_ref().unwrap_or(&target.default));
                (values.cloned().collect(), Relation::OneRow)
            }
            Assigned::Row(query) => {
                let (input, names) = (query.clone(), keys.clone());
                let values = keys.iter().map(Expr::column).collect();
                (values, Relation::ToDf { input, names })
            }
        };
        let values = values.into_iter().zip(&targets);
        let values = values.map(|(value, target)| assigned(value, &target.value.data_type));
        let values = self
            .only_row(select(values.collect(), input.into()))
            .await?;
        let mut variables = variables.write();
        for ((key, target), value) in keys.into_iter().zip(targets).zip(values) {
            variables.insert(key, Variable { value, ..target });
        }
        Ok(())
    }

    /// The values of a plan's one row, or nulls if it has none.
    async fn only_row(&self, input: Plan) -> Result<Vec<Typed>> {
        let count = Expr::literal(2);
        let limited = Relation::Limit { input, count }.into();
        let Resolved { plan, schema, .. } = self.resolve(&limited).await?;
        let batches = self.query()?.collect(plan).await?;
        let columns = batches
            .first()
            .map_or(schema.to_arrow(), |batch| batch.schema());
        let rows = concat_batches(&columns, &batches)?;
        if rows.num_rows() > 1 {
            let message = "The query of SET VAR gave more than one row.";
            return Err(Error::execution("ROW_SUBQUERY_TOO_MANY_ROWS", message)
                .with_hint("Aggregate in the query, or give it LIMIT 1."));
        }
        let semantics = self.settings().semantics();
        let mut values = Vec::new();
        for (column, field) in rows.columns().iter().zip(&schema) {
            let data_type = field.data_type.as_nullable();
            values.push(match rows.num_rows() {
                0 => Typed::null(data_type),
                _ => Typed::literal(
                    ScalarValue::try_from_array(column, 0)?,
                    data_type,
                    &semantics,
                ),
            });
        }
        Ok(values)
    }

    /// A function whose body does not resolve is not kept.
    async fn create_function(&self, function: &Arc<SqlFunction>, replace: bool) -> Result<()> {
        let key = function.name.to_lowercase();
        if !replace && self.function_names().contains(&key) {
            let message = format!("The function {} already exists.", quote(&key));
            return Err(Error::analysis("ROUTINE_ALREADY_EXISTS", message)
                .with_hint("Choose another name, or write CREATE OR REPLACE."));
        }
        let defined = Defined {
            function: function.clone(),
            semantics: self.settings().semantics(),
        };
        let functions = &self.0.definitions.functions;
        let old = functions.write().insert(key.clone(), defined);
        let checked = self.resolve(&trial_call(function)).await;
        match (&checked, old) {
            (Ok(_), _) => _ = self.unregister(&key),
            (Err(_), Some(old)) => _ = functions.write().insert(key, old),
            (Err(_), None) => _ = functions.write().remove(&key),
        }
        checked.map(drop)
    }
}

/// A query that calls a function with nulls.
fn trial_call(function: &SqlFunction) -> Plan {
    let parameters = function.parameters.iter();
    let arguments = parameters.map(|each| Expr::Literal(Literal::Null(each.data_type.clone())));
    let (name, arguments) = (function.name.clone(), arguments.collect());
    match function.body {
        FunctionBody::Value(..) => {
            select(vec![Expr::call(name, arguments)], Relation::OneRow.into())
        }
        FunctionBody::Table(..) => Relation::TableFunction { name, arguments }.into(),
    }
}

fn select(expressions: Vec<Expr>, input: Plan) -> Plan {
    Relation::Project { input, expressions }.into()
}

/// A value that does not fit its variable is an error, in ANSI mode or not.
fn assigned(value: Expr, data_type: &DataType) -> Expr {
    Expr::Cast {
        value: value.into(),
        data_type: data_type.clone(),
        mode: Some(CastMode::Ansi),
    }
}

/// A constant as SQL writes it.
fn in_sql(value: &Typed) -> String {
    let suffix = match value.data_type {
        _ if value.nullable => return format!("CAST(NULL AS {})", value.data_type.sql()),
        DataType::String => return format!("'{}'", value.name.replace('\'', "\\'")),
        DataType::Byte => "Y",
        DataType::Short => "S",
        DataType::Long => "L",
        DataType::Double => "D",
        DataType::Decimal(..) => "BD",
        _ => "",
    };
    format!("{}{suffix}", value.name)
}

fn key(name: &Name) -> Result<String> {
    in_session(name).map(str::to_lowercase).ok_or_else(|| {
        let message = format!("{} is not a name in the session.", quote_parts(name));
        Error::analysis("UNRESOLVED_VARIABLE", message).with_hint("Give it a name without dots.")
    })
}

fn distinct_keys(names: &[Name], condition: &'static str) -> Result<Vec<String>> {
    let keys: Vec<_> = names.iter().map(key).collect::<Result<_>>()?;
    match keys.iter().duplicates().next() {
        None => Ok(keys),
        Some(key) => Err(
            Error::analysis(condition, format!("{} is named twice.", quote(key)))
                .with_hint("Name each variable once."),
        ),
    }
}

fn no_variable(condition: &'static str, name: &Name) -> Error {
    let message = format!("There is no variable {}.", quote_parts(name));
    Error::analysis(condition, message).with_hint("Make it first, with DECLARE.")
}
