//! `spark.driver.maxResultSize`: refuses a result before it floods the client, unless the client
//! only iterates over it.
//!
//! `collect` and `toLocalIterator` send the very same request. They differ in one way: `collect`
//! raises an error on a response that it does not know, and `toLocalIterator` skips it. So where
//! the reader may be an iterator, the refusal goes out as such a response, and the rows go on.

use std::time::{Duration, Instant};

use keyfold_insight::{Api, Origin};
use keyfold_protocol::execute_plan_response::ResponseType;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use prost::Message;

use crate::sessions::Session;

/// The client reads this setting before `toLocalIterator`, and after `collect`.
const READ_FOR_ROWS: &str = "spark.sql.execution.pyspark.binaryAsBytes";
/// The client reads this setting before `toPandas`.
const READ_FOR_PANDAS: &str = "spark.sql.execution.arrow.pyspark.selfDestruct.enabled";

/// Clients before 4.1 read no setting before `toLocalIterator`.
const SILENT_CLIENT: &str = " spark/4.0.";
/// The methods that hold a whole result, for clients that say which one was called.
const WHOLE_READERS: [&str; 7] = [
    "collect", "first", "head", "tail", "take", "toArrow", "toPandas",
];

/// An iterator's request follows its reading of the setting at once. An older reading was the end
/// of a `collect`.
const READ_LASTS: Duration = Duration::from_secs(10);
const LIMIT: &str = "spark.driver.maxResultSize";

/// What the settings that a client has read tell of its next request: whether that may iterate.
#[derive(Default)]
pub struct NextReader(Mutex<Option<Sign>>);

#[derive(Clone, Copy)]
enum Sign {
    Rows(Instant),
    Pandas,
}

impl NextReader {
    pub fn note_setting_read(&self, key: &str) {
        match key {
            READ_FOR_ROWS => *self.0.lock() = Some(Sign::Rows(Instant::now())),
            READ_FOR_PANDAS => *self.0.lock() = Some(Sign::Pandas),
            _ => {}
        }
    }

    /// What was read before the limit was set belongs to an earlier query.
    pub fn note_setting_change(&self, key: &str) {
        if key == LIMIT {
            *self.0.lock() = None;
        }
    }

    fn may_iterate(&self, client_type: &str, origin: &Origin) -> bool {
        // Those layers read the setting once, and may run long stages before the one that iterates.
        let is_layer = matches!(origin.api, Api::Rdd | Api::Beam);
        let is_fresh = |at: Instant| is_layer || at.elapsed() < READ_LASTS;
        let guess = match client_type.contains(SILENT_CLIENT) {
            true => !matches!(self.0.lock().take(), Some(Sign::Pandas)),
            false => matches!(*self.0.lock(), Some(Sign::Rows(at)) if is_fresh(at)),
        };
        let is_told = origin.file.is_some() && origin.api != Api::Beam;
        match origin.action.as_str() {
            "toLocalIterator" => true,
            action => guess && !(is_told && WHOLE_READERS.contains(&action)),
        }
    }
}

pub struct SizeLimit {
    limit: Option<u64>,
    may_iterate: bool,
    bytes: u64,
}

impl SizeLimit {
    pub fn new(session: &Session, client_type: &str, origin: &Origin) -> Self {
        Self {
            limit: session.engine.settings().max_result_size(),
            may_iterate: session.next_reader.may_iterate(client_type, origin),
            bytes: 0,
        }
    }

    /// Counts the next batch. Past the limit, fails, or gives the response that must go before it.
    pub fn admit(&mut self, bytes: usize) -> Result<Option<ResponseType>> {
        self.bytes += bytes as u64;
        let Some(limit) = self.limit.take_if(|limit| self.bytes > *limit) else {
            return Ok(None);
        };
        let message = format!("The result is bigger than {LIMIT} ({limit} bytes).");
        let error = Error::execution("RESULT_TOO_LARGE", message).with_hint(
            "Write it to files, stream it with toLocalIterator(), or add a limit(). \
             To fetch it whole, raise the setting, or set it to 0.",
        );
        if !self.may_iterate {
            return Err(error);
        }
        Ok(Some(ResponseType::Extension(prost_types::Any {
            type_url: "type.googleapis.com/google.protobuf.StringValue".into(),
            value: error.to_string().replace('\n', " ").encode_to_vec(),
        })))
    }
}
