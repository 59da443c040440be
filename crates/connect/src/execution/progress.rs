//! Spark's progress messages, which the client hands to its progress handlers.
//!
//! keyfold has one long task for each thread where Spark has many short ones. So a stage is told as
//! a hundred tasks, one for each hundredth of its work.

use std::sync::Arc;
use std::time::Duration;

use keyfold_insight::Recording;
use keyfold_protocol::ExecutePlanResponse;
use keyfold_protocol::execute_plan_response::execution_progress::StageInfo;
use keyfold_protocol::execute_plan_response::{ExecutionProgress, ResponseType};

use crate::sessions::Session;

const INTERVAL: &str = "spark.connect.progress.reportInterval";
const USUAL_INTERVAL: Duration = Duration::from_millis(500);
const LEAST_INTERVAL: Duration = Duration::from_millis(10);

/// A stream that has nothing to send ends at this age, and the client opens another. It would do so
/// by itself after ten minutes, but it gives up after an hour of that.
const LONGEST_STREAM: &str = "spark.connect.execute.reattachable.senderMaxStreamDuration";
const USUAL_STREAM: Duration = Duration::from_secs(120);

const TASKS: i64 = 100;

pub(super) struct Reporter {
    pub recording: Arc<Recording>,
    pub interval: Duration,
    pub longest_stream: Duration,
    session_id: String,
    server_id: String,
}

impl Reporter {
    pub fn new(session: &Session, recording: Arc<Recording>) -> Self {
        Self {
            recording,
            interval: time_setting(session, INTERVAL).unwrap_or(USUAL_INTERVAL),
            longest_stream: time_setting(session, LONGEST_STREAM).unwrap_or(USUAL_STREAM),
            session_id: session.id.clone(),
            server_id: session.server_id.clone(),
        }
    }

    /// `None` while no plan is running.
    pub fn message(&self, has_ended: bool) -> Option<ExecutePlanResponse> {
        let progress = self.recording.progress();
        let stages = (0..).zip(&progress.stages).map(|(stage_id, stage)| {
            let done = if has_ended { 1.0 } else { stage.done };
            StageInfo {
                stage_id,
                num_tasks: TASKS,
                num_completed_tasks: (done * TASKS as f64) as i64,
                input_bytes_read: stage.bytes_read as i64,
                done: done >= 1.0,
            }
        });
        let message = ExecutionProgress {
            stages: stages.collect(),
            num_inflight_tasks: if has_ended {
                0
            } else {
                progress.running_tasks as i64
            },
        };
        (!message.stages.is_empty()).then(|| ExecutePlanResponse {
            session_id: self.session_id.clone(),
            server_side_session_id: self.server_id.clone(),
            response_type: Some(ResponseType::ExecutionProgress(message)),
            ..Default::default()
        })
    }
}

/// A time as Spark writes it, such as `2s`, or in milliseconds. Zero or less means never.
fn time_setting(session: &Session, key: &str) -> Option<Duration> {
    let text = session.engine.settings().get_or(key, None)?;
    let text = text.trim().to_ascii_lowercase();
    let time = match text.parse() {
        Ok(milliseconds) => Duration::from_millis(milliseconds),
        Err(_) if text.starts_with('-') => Duration::ZERO,
        Err(_) => humantime::parse_duration(&text).ok()?,
    };
    Some(match time.is_zero() {
        true => Duration::MAX,
        false => time.max(LEAST_INTERVAL),
    })
}
