//! Connect's messages to the syntax tree.
//!
//! Each field of a message is either carried over or refused by name. Only those that cannot change
//! an answer are dropped, such as the client's call site.

mod catalog;
mod command;
mod data_type;
mod expression;
mod literal;
mod message;
mod operator;
mod python;
mod relation;
mod sql;
mod statistic;

use std::collections::HashMap;
use std::fmt::Display;

use bytes::Bytes;
use keyfold_engine::Session;
use keyfold_protocol as proto;
use keyfold_syntax::{Options, Plan};
use keyfold_types::{Error, ErrorKind, Result};

pub use command::{Action, action};
pub use data_type::data_type_message;
use message::Operation;
pub use message::{SentPlan, upload_chunks};

/// Translates one request.
#[derive(Default)]
struct Translator {
    /// The plans that subqueries refer to by id.
    references: HashMap<i64, Plan>,
    observations: Vec<Observation>,
}

/// A call of `DataFrame.observe`.
pub struct Observation {
    pub name: String,
    /// The query whose one row has the metrics.
    pub metrics: Plan,
}

/// The query in a relation.
pub fn relation(relation: &Option<proto::Relation>) -> Result<Plan> {
    Translator::default().input(relation)
}

/// The query in a plan.
pub async fn query(plan: Bytes, session: &Session) -> Result<Plan> {
    match SentPlan::new(plan, session)?.operation(session).await? {
        Operation::Relation(relation) => Translator::default().relation(&relation),
        Operation::Command(_) => Err(malformed("a command where a query belongs")),
    }
}

fn options(options: &HashMap<String, String>) -> Options {
    options.clone().into_iter().collect()
}

/// A field that the protocol cannot do without. One from a newer protocol reads as missing too.
pub fn required<T>(field: Option<T>, what: impl Display) -> Result<T> {
    field.ok_or_else(|| malformed(format_args!("no {what} that keyfold knows")))
}

/// The request breaks the protocol by having `what`.
pub fn malformed(what: impl Display) -> Error {
    let message = format!("The request has {what}.");
    Error::new(ErrorKind::IllegalArgument, "INVALID_PLAN_INPUT", message).with_hint(format!(
        "keyfold speaks the Spark Connect protocol of Spark {}. Use a client of that version.",
        proto::SPARK_VERSION
    ))
}

pub fn unsupported_extension(extension: &prost_types::Any) -> Error {
    Error::unsupported(format_args!("the plugin message {}", extension.type_url))
}
