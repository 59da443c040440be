//! Python functions, and the relations that apply one to rows.

use std::sync::Arc;

use keyfold_protocol as proto;
use keyfold_protocol::common_inline_user_defined_function::Function;
use keyfold_protocol::common_inline_user_defined_table_function::Function as TableFunction;
use keyfold_syntax::{Call, Expr, Relation};
use keyfold_types::{DataType, Error, PythonFunction, PythonRole, Result};

use super::data_type::data_type;
use super::{Translator, malformed, required};

/// `keyfold._job` tells where the job runs in an include that begins so.
const JOB: &str = "keyfold:";

impl Translator {
    pub(super) fn python_call(
        &self,
        call: &proto::CommonInlineUserDefinedFunction,
    ) -> Result<Expr> {
        Ok(Expr::from(Call {
            distinct: call.is_distinct,
            ..Call::of_python(callable(call)?, self.expressions(&call.arguments)?)
        }))
    }

    pub(super) fn python_table(
        &self,
        call: &proto::CommonInlineUserDefinedTableFunction,
    ) -> Result<Relation> {
        let call = Call::of_python(table_function(call)?, self.expressions(&call.arguments)?);
        Ok(Relation::TableFunction {
            name: "inline".into(),
            arguments: vec![call.into()],
        })
    }

    pub(super) fn map_partitions(&mut self, map: &proto::MapPartitions) -> Result<Relation> {
        if map.is_barrier() {
            return Err(Error::unsupported("barrier execution"));
        }
        if map.profile_id.is_some() {
            return Err(Error::unsupported("resource profiles"));
        }
        Ok(Relation::Apply {
            function: applied(&map.func, PythonRole::Map)?,
            inputs: vec![(self.input(&map.input)?, Vec::new())],
        })
    }

    pub(super) fn group_map(&mut self, map: &proto::GroupMap) -> Result<Relation> {
        if map.transform_with_state_info.is_some() || map.is_map_groups_with_state.is_some() {
            return Err(Error::unsupported("streaming (transformWithState)"));
        }
        refuse_sorting(&[&map.sorting_expressions])?;
        Ok(Relation::Apply {
            function: applied(&map.func, PythonRole::GroupMap)?,
            inputs: vec![(
                self.input(&map.input)?,
                self.expressions(&map.grouping_expressions)?,
            )],
        })
    }

    pub(super) fn cogroup_map(&mut self, map: &proto::CoGroupMap) -> Result<Relation> {
        refuse_sorting(&[
            &map.input_sorting_expressions,
            &map.other_sorting_expressions,
        ])?;
        Ok(Relation::Apply {
            function: applied(&map.func, PythonRole::CogroupMap)?,
            inputs: vec![
                (
                    self.input(&map.input)?,
                    self.expressions(&map.input_grouping_expressions)?,
                ),
                (
                    self.input(&map.other)?,
                    self.expressions(&map.other_grouping_expressions)?,
                ),
            ],
        })
    }
}

/// Only Scala's clients ask for it.
fn refuse_sorting(orders: &[&Vec<proto::Expression>]) -> Result<()> {
    match orders.iter().all(|order| order.is_empty()) {
        true => Ok(()),
        false => Err(Error::unsupported("sorted groups (flatMapSortedGroups)")),
    }
}

/// A function that an expression can call.
pub(super) fn callable(
    message: &proto::CommonInlineUserDefinedFunction,
) -> Result<Arc<PythonFunction>> {
    let function = function(message)?;
    if function.role.is_scalar() || function.role.is_aggregate() {
        return Ok(function);
    }
    let message = format!(
        "{} gives rows, so it cannot stand in an expression.",
        function.name
    );
    Err(Error::analysis("UNSUPPORTED_EXPR_FOR_OPERATOR", message)
        .with_hint("Pass it to applyInPandas or mapInPandas."))
}

fn applied(
    message: &Option<proto::CommonInlineUserDefinedFunction>,
    role: PythonRole,
) -> Result<Arc<PythonFunction>> {
    let function = function(required(message.as_ref(), "function")?)?;
    match function.role == role {
        true => Ok(function),
        false => Err(malformed(format_args!(
            "{} where another kind of function belongs",
            function.name
        ))),
    }
}

fn function(message: &proto::CommonInlineUserDefinedFunction) -> Result<Arc<PythonFunction>> {
    let name = &message.function_name;
    let Function::PythonUdf(udf) = required(message.function.as_ref(), "function")? else {
        return Err(Error::unsupported(format_args!(
            "Java and Scala functions ({name})"
        )));
    };
    let mut includes = udf.additional_includes.iter();
    Ok(Arc::new(PythonFunction {
        name: name.clone(),
        eval_type: udf.eval_type,
        role: role(udf.eval_type, name)?,
        return_type: data_type(&udf.output_type)?,
        deterministic: message.deterministic,
        pickle: udf.command.as_ref().into(),
        version: udf.python_ver.clone(),
        job: includes.find_map(|include| Some(include.strip_prefix(JOB)?.into())),
    }))
}

/// To the rest of the engine it is a function that gives an array of rows.
pub(super) fn table_function(
    message: &proto::CommonInlineUserDefinedTableFunction,
) -> Result<Arc<PythonFunction>> {
    let name = &message.function_name;
    let TableFunction::PythonUdtf(udtf) = required(message.function.as_ref(), "function")?;
    if udtf.return_type.is_none() {
        return Err(
            Error::unsupported(format_args!("table functions with `analyze` ({name})"))
                .with_hint("Give it a returnType."),
        );
    }
    // The message has no includes, so the job follows the version.
    let (version, job) = match udtf.python_ver.split_once(JOB) {
        Some((version, job)) => (version, Some(job.into())),
        None => (udtf.python_ver.as_str(), None),
    };
    let row @ DataType::Struct(_) = data_type(&udtf.return_type)? else {
        let message = format!("The return type of the table function {name} is not a struct.");
        return Err(
            Error::analysis("DATATYPE_MISMATCH.UNEXPECTED_RETURN_TYPE", message)
                .with_hint("Give it a schema, such as 'word string, length int'."),
        );
    };
    Ok(Arc::new(PythonFunction {
        name: name.clone(),
        eval_type: udtf.eval_type,
        role: role(udtf.eval_type, name)?,
        return_type: DataType::array(row, false),
        deterministic: message.deterministic,
        pickle: udtf.command.as_ref().into(),
        version: version.into(),
        job,
    }))
}

/// The numbers are PySpark's `PythonEvalType`, but for that of `keyfold.combiner`.
fn role(eval_type: i32, name: &str) -> Result<PythonRole> {
    Ok(match eval_type {
        100 | 101 => PythonRole::Row,
        200 | 250 => PythonRole::Batch,
        204 | 251 => PythonRole::Batches,
        202 | 252 => PythonRole::Aggregate,
        217 | 254 => PythonRole::StreamingAggregate,
        205 | 207 => PythonRole::Map,
        201 | 209 | 215 | 216 => PythonRole::GroupMap,
        206 | 210 => PythonRole::CogroupMap,
        300 | 301 => PythonRole::Table,
        900 => PythonRole::Combiner,
        302 => return Err(Error::unsupported(format_args!("arrow_udtf ({name})"))),
        _ => {
            let what = format_args!("Python functions of eval type {eval_type} ({name})");
            return Err(Error::unsupported(what));
        }
    })
}
