//! Where a request came from, for its profile.
//!
//! keyfold's own sessions send the script's line. Any other client sends its call stack if
//! `SPARK_CONNECT_DEBUG_CLIENT_CALL_STACK` is set, and otherwise only the plan tells anything.

use keyfold_insight::{Api, Origin};
use keyfold_protocol as proto;
use keyfold_protocol::command::CommandType;
use keyfold_protocol::plan::OpType;
use keyfold_protocol::relation::RelType;

const OWN_MESSAGE: &str = "keyfold/origin";
const CALL_STACK: &str = "type.googleapis.com/spark.connect.FetchErrorDetailsResponse.Error";

pub(super) fn origin(request: &proto::ExecutePlanRequest, plan: Option<&proto::Plan>) -> Origin {
    let (action, input) = match plan.and_then(|plan| plan.op_type.as_ref()) {
        Some(OpType::Root(root)) => match &root.rel_type {
            Some(RelType::ShowString(show)) => ("show", show.input.as_deref()),
            Some(RelType::Limit(limit)) => ("take", limit.input.as_deref()),
            _ => ("collect", Some(root)),
        },
        Some(OpType::Command(command)) => match &command.command_type {
            Some(CommandType::WriteOperation(write)) => ("write", write.input.as_ref()),
            Some(CommandType::SqlCommand(sql)) => ("spark.sql", sql.input.as_ref()),
            Some(CommandType::CheckpointCommand(_)) => ("checkpoint", None),
            _ => ("command", None),
        },
        _ => ("query", None),
    };
    let mut origin = match input.and_then(|input| input.rel_type.as_ref()) {
        Some(RelType::Sql(sql)) => Origin::of_sql(&sql.query),
        _ => Origin::default(),
    };
    origin.action = action.to_owned();
    let extensions = request
        .user_context
        .iter()
        .flat_map(|user| &user.extensions);
    for extension in extensions {
        match extension.type_url.as_str() {
            OWN_MESSAGE => read_own(&mut origin, &String::from_utf8_lossy(&extension.value)),
            CALL_STACK if origin.file.is_none() => read_stack(&mut origin, &extension.value),
            _ => {}
        }
    }
    origin
}

/// `python/keyfold/_origin.py` writes it.
fn read_own(origin: &mut Origin, message: &str) {
    let mut parts = message.split('\0');
    let mut next = || {
        parts
            .next()
            .filter(|part| !part.is_empty())
            .map(Origin::bounded)
    };
    match next().as_deref() {
        Some("rdd") => origin.api = Api::Rdd,
        Some("beam") => origin.api = Api::Beam,
        _ => {}
    }
    if let Some(action) = next() {
        origin.action = action;
    }
    origin.file = next();
    origin.line = next().and_then(|line| line.parse().ok());
    origin.code = next();
}

fn read_stack(origin: &mut Origin, message: &[u8]) {
    let stack =
        proto::decode::<proto::fetch_error_details_response::Error>(message.to_vec().into());
    if let Some(frame) = stack.ok().and_then(|mut stack| stack.stack_trace.pop()) {
        origin.action = Origin::bounded(&frame.method_name);
        origin.file = frame.file_name.as_deref().map(Origin::bounded);
        origin.line = frame.line_number.try_into().ok();
    }
}
