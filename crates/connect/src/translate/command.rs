//! What an `ExecutePlan` call asks for.

use keyfold_protocol as proto;
use keyfold_protocol::command::CommandType;
use keyfold_protocol::relation::RelType;
use keyfold_protocol::write_operation::save_table::TableSaveMethod;
use keyfold_protocol::write_operation::{SaveMode as ModeMessage, SaveType};
use keyfold_syntax::{Command, Plan, SaveMode, Statement, Write, WriteTarget, parse_name};
use keyfold_types::{Error, Result};

use super::catalog::catalog;
use super::python::{callable, table_function};
use super::{Observation, Operation, Translator, options, required, unsupported_extension};

pub enum Action {
    /// Answers with rows.
    Rows(Statement),
    /// Answers with nothing.
    Run(Command),
    /// `spark.sql` of a query, which stays lazy: answers with the relation that it came in.
    CheckSql(Plan, Box<proto::Relation>),
    /// `spark.sql` of a command, which runs now: answers with a relation that holds its rows.
    RunSql(Command),
    Checkpoint {
        input: Plan,
        eager: bool,
    },
    DropCheckpoint {
        id: String,
    },
    /// There is nothing to do.
    Acknowledge,
}

/// Also gives the observations that the action completes.
pub fn action(operation: Operation) -> Result<(Action, Vec<Observation>)> {
    let mut translator = Translator::default();
    let action = match operation {
        Operation::Relation(relation) => Action::Rows(match &relation.rel_type {
            Some(RelType::Catalog(call)) => Statement::Command(catalog(call)?),
            _ => translator.statement(&relation)?,
        }),
        Operation::Command(command) => translator.command(*command)?,
    };
    if matches!(
        action,
        Action::CheckSql(..) | Action::Run(Command::CreateView { .. })
    ) {
        translator.observations.clear();
    }
    Ok((action, translator.observations))
}

impl Translator {
    fn statement(&mut self, relation: &proto::Relation) -> Result<Statement> {
        match self.sql(relation)? {
            Some(statement) => Ok(statement),
            None => self.relation(relation).map(Statement::Query),
        }
    }

    fn command(&mut self, command: proto::Command) -> Result<Action> {
        let refuse = |what: &str| Err(Error::unsupported(what));
        match required(command.command_type, "command")? {
            CommandType::WriteOperation(write) => {
                Ok(Action::Run(Command::Write(self.write(&write)?)))
            }
            CommandType::CreateDataframeView(view) => Ok(Action::Run(Command::CreateView {
                input: self.input(&view.input)?,
                name: view_name(&view.name)?,
                global: view.is_global,
                replace: view.replace,
            })),
            CommandType::SqlCommand(sql) => {
                let relation = required(sql.input, "SQL relation")?;
                Ok(match self.statement(&relation)? {
                    Statement::Query(plan) => Action::CheckSql(plan, relation.into()),
                    Statement::Command(command) => Action::RunSql(command),
                })
            }
            CommandType::CheckpointCommand(checkpoint) => Ok(Action::Checkpoint {
                input: self.input(&checkpoint.relation)?,
                eager: checkpoint.eager,
            }),
            CommandType::RemoveCachedRemoteRelationCommand(remove) => Ok(Action::DropCheckpoint {
                id: required(remove.relation, "relation")?.relation_id,
            }),
            CommandType::RegisterFunction(function) => {
                Ok(Action::Run(Command::RegisterFunction(callable(&function)?)))
            }
            CommandType::RegisterTableFunction(function) => Ok(Action::Run(
                Command::RegisterFunction(table_function(&function)?),
            )),
            // Every client empties its cache of models as it exits.
            CommandType::MlCommand(proto::MlCommand {
                command: Some(proto::ml_command::Command::CleanCache(_)),
            }) => Ok(Action::Acknowledge),

            CommandType::MlCommand(_) => refuse("Spark ML"),
            CommandType::RegisterDataSource(_) => refuse("Python data sources"),
            CommandType::WriteOperationV2(_) => refuse("writeTo"),
            CommandType::MergeIntoTableCommand(_) => refuse("mergeInto"),
            CommandType::WriteStreamOperationStart(_)
            | CommandType::StreamingQueryCommand(_)
            | CommandType::StreamingQueryManagerCommand(_)
            | CommandType::StreamingQueryListenerBusCommand(_) => refuse("streaming"),
            CommandType::GetResourcesCommand(_) | CommandType::CreateResourceProfileCommand(_) => {
                refuse("resource profiles")
            }
            CommandType::ExecuteExternalCommand(_) => refuse("executeCommand"),
            CommandType::PipelineCommand(_) => refuse("declarative pipelines"),
            CommandType::Extension(extension) => Err(unsupported_extension(&extension)),
        }
    }

    fn write(&mut self, write: &proto::WriteOperation) -> Result<Write> {
        let refused = [
            (write.bucket_by.is_some(), "bucketBy"),
            (!write.sort_column_names.is_empty(), "the writer's sortBy"),
            (!write.clustering_columns.is_empty(), "clusterBy"),
            (write.with_schema_evolution, "withSchemaEvolution"),
        ];
        if let Some((_, what)) = refused.iter().find(|(asked, _)| *asked) {
            return Err(Error::unsupported(what));
        }
        let write = Write {
            input: self.input(&write.input)?,
            format: write.source.clone(),
            target: match &write.save_type {
                None => WriteTarget::Path(None),
                Some(SaveType::Path(path)) => WriteTarget::Path(Some(path.clone())),
                Some(SaveType::Table(table)) => WriteTarget::Table {
                    name: parse_name(&table.table_name)?,
                    insert: table.save_method() == TableSaveMethod::InsertInto,
                },
            },
            mode: match write.mode() {
                ModeMessage::Unspecified | ModeMessage::ErrorIfExists => SaveMode::ErrorIfExists,
                ModeMessage::Append => SaveMode::Append,
                ModeMessage::Overwrite => SaveMode::Overwrite,
                ModeMessage::Ignore => SaveMode::Ignore,
            },
            partition_by: write.partitioning_columns.clone(),
            options: options(&write.options),
        };
        write.with_one_path()
    }
}

fn view_name(text: &str) -> Result<String> {
    let invalid = |condition| {
        Error::analysis(
            condition,
            format!("{text} is not a valid name for a temporary view."),
        )
        .with_hint(
            "Use a name of one part, in backticks if it has more than letters, digits and _.",
        )
    };
    let parts = parse_name(text).map_err(|_| invalid("INVALID_VIEW_NAME"))?;
    let [name] = parts
        .try_into()
        .map_err(|_| invalid("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS"))?;
    Ok(name)
}
