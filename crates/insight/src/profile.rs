//! All that is known of one query, as plain data. Its JSON form is what programs get.

use serde::{Deserialize, Serialize};

use crate::{Advice, HeavyKey, Notice, Role, Step};

#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// Counts the server's queries from one.
    pub id: u64,
    pub origin: Origin,
    pub status: Status,
    pub error: Option<Failure>,
    /// Since 1970, in UTC.
    pub started_at_milliseconds: u64,
    pub seconds: f64,
    /// From zero to one.
    pub progress: f64,
    pub summary: Summary,
    pub advice: Vec<Advice>,
    /// One tree for each plan that the query ran, with the result's last.
    pub steps: Vec<Step>,
}

/// A call of `repartition` that only a group-by reads.
#[derive(Clone, Debug)]
pub struct Repartition {
    /// As the job wrote it.
    pub call: String,
    /// The plan's ids of that group-by's keys.
    pub key_ids: Vec<String>,
}

/// Where a query came from, as far as its client tells.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Origin {
    pub api: Api,
    /// What the script called, such as `collect`.
    pub action: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The text of that line.
    pub code: Option<String>,
    pub sql: Option<String>,
}

/// The interface that a query was written in, and that its advice is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    DataFrame,
    Sql,
    Rdd,
    Beam,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// Spark's error condition.
    pub condition: String,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Summary {
    pub rows_read: u64,
    pub bytes_read: u64,
    /// What the last plan collected, wrote or cached.
    pub rows_out: u64,
    pub bytes_out: u64,
    /// What its operators hold now, and the most that they held at once in one process.
    pub state: u64,
    pub peak_state: u64,
    pub spilled_bytes: u64,
    pub shuffled_bytes: u64,
}

impl Summary {
    pub(crate) fn of(steps: &[Step], state: u64, peak_state: u64) -> Self {
        let mut summary = Self {
            state,
            peak_state,
            ..Self::default()
        };
        for Step {
            role,
            figures,
            peak_state,
            ..
        } in steps
        {
            summary.peak_state = summary.peak_state.max(*peak_state);
            summary.spilled_bytes += figures.spilled_bytes.total;
            summary.shuffled_bytes += figures.shuffled_bytes.total;
            match role {
                Role::Source => {
                    summary.rows_read += figures.rows_out.total;
                    summary.bytes_read += figures.bytes_out.total;
                }
                Role::Sink => {
                    summary.rows_out = figures.rows_in.total;
                    summary.bytes_out = figures.bytes_in.total;
                }
                _ => {}
            }
        }
        summary
    }
}

impl Profile {
    /// The steps that no other reads.
    pub fn roots(&self) -> Vec<usize> {
        let mut is_read = vec![false; self.steps.len()];
        for &input in self.steps.iter().flat_map(|step| &step.inputs) {
            is_read[input] = true;
        }
        (0..self.steps.len())
            .filter(|&step| !is_read[step])
            .collect()
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.steps.iter().flat_map(|step| &step.notices)
    }

    /// The hot key with the most rows, and its step.
    pub fn hottest_key(&self) -> Option<(usize, &HeavyKey)> {
        let keys = self.steps.iter().enumerate().flat_map(|(index, step)| {
            let shuffled = step.shuffles.iter().flat_map(|shuffle| &shuffle.heavy_keys);
            step.heavy_keys
                .iter()
                .chain(shuffled)
                .map(move |key| (index, key))
        });
        keys.filter(|(_, key)| key.hot)
            .max_by_key(|(_, key)| key.rows)
    }
}

impl Origin {
    pub fn of_sql(sql: &str) -> Self {
        Self {
            api: Api::Sql,
            action: "sql".into(),
            sql: Some(Self::bounded(sql.trim())),
            ..Self::default()
        }
    }

    /// As much of `text` as an origin keeps.
    pub fn bounded(text: &str) -> String {
        const BYTES: usize = 4000;
        match text.len() > BYTES {
            true => format!("{}…", &text[..text.floor_char_boundary(BYTES)]),
            false => text.to_owned(),
        }
    }

    /// As in `job.py:12`.
    pub fn place(&self) -> Option<String> {
        let name = self.file.as_ref()?.rsplit('/').next()?;
        Some(
            self.line
                .map_or_else(|| name.to_owned(), |line| format!("{name}:{line}")),
        )
    }

    /// Whether the script runs on while the rows come, and holds only a batch of them.
    pub fn iterates(&self) -> bool {
        self.action == "toLocalIterator"
    }

    /// What its author would know it by.
    pub fn title(&self) -> &str {
        self.sql
            .as_ref()
            .or(self.code.as_ref())
            .unwrap_or(&self.action)
    }

    pub(crate) fn without_secrets(&self) -> Self {
        let hidden =
            |text: &Option<String>| Some(keyfold_types::without_secrets(text.as_ref()?).into());
        Self {
            code: hidden(&self.code),
            sql: hidden(&self.sql),
            ..self.clone()
        }
    }
}

impl Api {
    /// Whether a row of its plans is a chunk of the user's records.
    pub fn has_chunks(self) -> bool {
        matches!(self, Self::Rdd | Self::Beam)
    }
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
