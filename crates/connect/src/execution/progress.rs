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

const TASKS: i64 = 100;

pub(super) struct Reporter {
    recording: Arc<Recording>,
    pub interval: Duration,
    session_id: String,
    server_id: String,
}

impl Reporter {
    pub fn new(session: &Session, recording: Arc<Recording>) -> Self {
        let chosen = session.engine.settings().get_or(INTERVAL, None);
        Self {
            recording,
            interval: chosen
                .and_then(|text| interval(&text))
                .unwrap_or(USUAL_INTERVAL),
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

/// A time as Spark writes it, such as `2s`. Zero or less means never.
fn interval(text: &str) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let milliseconds = match &text[number.len()..] {
        "" | "ms" => 1,
        "s" => 1000,
        "m" | "min" => 60_000,
        "h" => 3_600_000,
        _ => return None,
    };
    Some(
        match number
            .trim()
            .parse::<i64>()
            .ok()?
            .saturating_mul(milliseconds)
        {
            ..=0 => Duration::MAX,
            milliseconds => Duration::from_millis(milliseconds as u64).max(LEAST_INTERVAL),
        },
    )
}
