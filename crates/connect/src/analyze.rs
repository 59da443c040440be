//! The `AnalyzePlan` call: questions about a plan that need no rows, and `persist`.

use std::hash::{DefaultHasher, Hash, Hasher};

use keyfold_engine::{Session, StorageLevel};
use keyfold_protocol as proto;
use keyfold_protocol::analyze_plan_request::Analyze;
use keyfold_protocol::analyze_plan_request::explain::ExplainMode as ModeMessage;
use keyfold_protocol::analyze_plan_response::{self as answer, Result as Answer};
use keyfold_syntax::{ExplainMode, Plan, Relation, parse_data_type, parse_schema};
use keyfold_types::{DataType, Result};

use crate::translate::{data_type_message, query, relation, required};

pub async fn analyze(session: &Session, question: Option<Analyze>) -> Result<Answer> {
    // Spark reports what is wrong with a plan whatever it is asked about it.
    let checked = async |plan| {
        let plan = query(plan, session).await?;
        session.schema(&plan).await.map(|schema| (plan, schema))
    };
    Ok(match required(question, "question")? {
        Analyze::Schema(ask) => Answer::Schema(answer::Schema {
            schema: Some(data_type_message(&DataType::Struct(
                checked(ask.plan).await?.1,
            ))),
        }),
        Analyze::Explain(ask) => {
            let mode = match ask.explain_mode() {
                ModeMessage::Unspecified | ModeMessage::Simple => ExplainMode::Simple,
                ModeMessage::Extended => ExplainMode::Extended,
                ModeMessage::Codegen => ExplainMode::Codegen,
                ModeMessage::Cost => ExplainMode::Cost,
                ModeMessage::Formatted => ExplainMode::Formatted,
            };
            let plan = query(ask.plan, session).await?;
            let explain_string = session.explain(&plan, mode).await?;
            Answer::Explain(answer::Explain { explain_string })
        }
        Analyze::TreeString(ask) => {
            let depth = ask.level.and_then(|level| level.try_into().ok());
            let tree_string = checked(ask.plan).await?.1.tree_string(depth);
            Answer::TreeString(answer::TreeString { tree_string })
        }
        Analyze::IsLocal(ask) => Answer::IsLocal(answer::IsLocal {
            is_local: is_local(&checked(ask.plan).await?.0),
        }),
        Analyze::IsStreaming(ask) => {
            checked(ask.plan).await?;
            Answer::IsStreaming(answer::IsStreaming {
                is_streaming: false,
            })
        }
        Analyze::InputFiles(ask) => Answer::InputFiles(answer::InputFiles {
            files: session
                .input_files(&query(ask.plan, session).await?)
                .await?,
        }),
        Analyze::SparkVersion(_) => Answer::SparkVersion(answer::SparkVersion {
            version: proto::SPARK_VERSION.into(),
        }),
        Analyze::DdlParse(ask) => Answer::DdlParse(answer::DdlParse {
            parsed: Some(data_type_message(&parse_data_type(&ask.ddl_string)?)),
        }),
        Analyze::JsonToDdl(ask) => Answer::JsonToDdl(answer::JsonToDdl {
            ddl_string: parse_schema(&ask.json_string)?.ddl(),
        }),
        // Spark allows a false "no" here, and never a false "yes".
        Analyze::SameSemantics(ask) => Answer::SameSemantics(answer::SameSemantics {
            result: checked(ask.target_plan).await?.0 == checked(ask.other_plan).await?.0,
        }),
        Analyze::SemanticHash(ask) => {
            let mut hasher = DefaultHasher::new();
            checked(ask.plan).await?.0.hash(&mut hasher);
            Answer::SemanticHash(answer::SemanticHash {
                result: hasher.finish() as i32,
            })
        }
        Analyze::Persist(ask) => {
            let level = ask
                .storage_level
                .map_or(StorageLevel::MEMORY_AND_DISK, |level| StorageLevel {
                    use_disk: level.use_disk,
                    use_memory: level.use_memory,
                    use_off_heap: level.use_off_heap,
                    deserialized: level.deserialized,
                    replication: level.replication,
                });
            session.persist(&relation(&ask.relation)?, level).await?;
            Answer::Persist(answer::Persist {})
        }
        Analyze::Unpersist(ask) => {
            session.unpersist(&relation(&ask.relation)?).await?;
            Answer::Unpersist(answer::Unpersist {})
        }
        Analyze::GetStorageLevel(ask) => {
            let level = session.storage_level(&relation(&ask.relation)?).await?;
            let storage_level = Some(proto::StorageLevel {
                use_disk: level.use_disk,
                use_memory: level.use_memory,
                use_off_heap: level.use_off_heap,
                deserialized: level.deserialized,
                replication: level.replication,
            });
            Answer::GetStorageLevel(answer::GetStorageLevel { storage_level })
        }
    })
}

/// Whether the rows are there without any computing, as those of a SQL command are.
fn is_local(plan: &Plan) -> bool {
    matches!(plan.relation(), Relation::Local { .. })
}
