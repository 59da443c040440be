//! One operator of a profile: what it does, and what each of its tasks moved and held.

use keyfold_meter::Notice;
use serde::{Deserialize, Serialize};

use crate::keys::{self, HeavyKey};
use crate::{Grouping, KeyedShuffle};

/// More tasks than this keep only their summary, and the ones that took longest.
const LISTED_TASKS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    /// The operator, as `explain` calls it.
    pub name: String,
    pub detail: String,
    pub role: Role,
    /// Positions among the steps of the profile.
    pub inputs: Vec<usize>,
    pub partitions: usize,
    /// What a source knows that it will give.
    pub expected_rows: Option<u64>,
    /// The most that its tasks held at once, in one process.
    pub peak_state: u64,
    pub figures: Figures<Spread>,
    pub task_count: usize,
    pub tasks: Vec<Figures<u64>>,
    /// The rows that `heavy_keys` are a share of.
    pub keyed_rows: u64,
    pub heavy_keys: Vec<HeavyKey>,
    pub grouping: Option<Grouping>,
    /// The user's RDD operations or Beam transforms that it runs.
    pub operations: Vec<String>,
    pub shuffles: Vec<KeyedShuffle>,
    pub notices: Vec<Notice>,
    /// What each task added to the job's accumulators. It is the user's data, so no profile has it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additions: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Source,
    /// Passes rows on as they come.
    #[default]
    Streaming,
    /// Reads all of its input before it gives a row.
    Blocking,
    Sink,
    /// Stands for the output of another stage of a cluster.
    Remote,
}

/// The figures of one task, or their spread over all.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Figures<T> {
    pub rows_in: T,
    pub bytes_in: T,
    pub rows_out: T,
    pub bytes_out: T,
    pub nanoseconds: T,
    pub peak_state: T,
    pub spilled_bytes: T,
    pub shuffled_bytes: T,
    /// Read from files or written to them.
    pub stored_bytes: T,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spread {
    pub total: u64,
    pub least: u64,
    pub median: u64,
    pub most: u64,
}

impl Step {
    pub fn new(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            detail: detail.into(),
            ..Self::default()
        }
    }

    /// Takes in other tasks of the same operator. Neither step may be summarised yet.
    pub fn merge(&mut self, other: Self) {
        self.partitions += other.partitions;
        self.expected_rows = self
            .expected_rows
            .zip(other.expected_rows)
            .map(|(a, b)| a + b);
        self.peak_state = self.peak_state.max(other.peak_state);
        self.tasks.extend(other.tasks);
        self.additions.extend(other.additions);
        self.keyed_rows += other.keyed_rows;
        keys::merge(&mut self.heavy_keys, other.heavy_keys);
        if let (Some(grouping), Some(other)) = (&mut self.grouping, other.grouping) {
            grouping.merge(other);
        }
        if self.operations.is_empty() {
            self.operations = other.operations;
        }
        for shuffle in other.shuffles {
            self.add_shuffle(shuffle);
        }
        for notice in other.notices {
            let mut known = self.notices.iter_mut();
            match known.find(|known| known.message == notice.message) {
                Some(known) => known.count += notice.count,
                None => self.notices.push(notice),
            }
        }
    }

    /// The rows by which its tasks are compared: those that it takes in, unless it deals them out.
    pub fn load_of<T: Copy>(&self, figures: &Figures<T>) -> T {
        match self.inputs.is_empty() || self.name == "Shuffle" && self.partitions > 1 {
            true => figures.rows_out,
            false => figures.rows_in,
        }
    }

    pub fn load(&self) -> Spread {
        self.load_of(&self.figures)
    }

    pub(crate) fn add_shuffle(&mut self, shuffle: KeyedShuffle) {
        let mut known = self.shuffles.iter_mut();
        match known.find(|known| known.operation == shuffle.operation) {
            Some(known) => known.merge(shuffle),
            None => self.shuffles.push(shuffle),
        }
    }

    /// Works out what follows from the tasks' figures, and bounds the step's size.
    pub(crate) fn summarise(&mut self) {
        let spread = |figure: fn(&Figures<u64>) -> u64| Spread::of(self.tasks.iter().map(figure));
        self.figures = Figures {
            rows_in: spread(|task| task.rows_in),
            bytes_in: spread(|task| task.bytes_in),
            rows_out: spread(|task| task.rows_out),
            bytes_out: spread(|task| task.bytes_out),
            nanoseconds: spread(|task| task.nanoseconds),
            peak_state: spread(|task| task.peak_state),
            spilled_bytes: spread(|task| task.spilled_bytes),
            shuffled_bytes: spread(|task| task.shuffled_bytes),
            stored_bytes: spread(|task| task.stored_bytes),
        };
        self.task_count = self.tasks.len();
        if self.task_count > LISTED_TASKS {
            self.tasks
                .sort_by_key(|task| std::cmp::Reverse(task.nanoseconds));
            self.tasks = self.tasks[..LISTED_TASKS].to_vec();
        }
        let groups = self.grouping.as_ref().map(|grouping| grouping.groups);
        keys::summarise(&mut self.heavy_keys, self.keyed_rows, groups);
        if let Some(grouping) = &self.grouping {
            let keys = self.heavy_keys.iter_mut();
            keys.for_each(|heavy| heavy.hot &= !grouping.is_subtotal(&heavy.key));
        }
        self.grouping.iter_mut().for_each(Grouping::summarise);
        self.shuffles.iter_mut().for_each(KeyedShuffle::summarise);
        for notice in &mut self.notices {
            let count = crate::units::exact(notice.count);
            notice.message = notice.message.replace("{count}", &count);
        }
    }
}

impl Spread {
    fn of(values: impl Iterator<Item = u64>) -> Self {
        let mut values: Vec<u64> = values.collect();
        values.sort_unstable();
        let (Some(&least), Some(&most)) = (values.first(), values.last()) else {
            return Self::default();
        };
        Self {
            total: values.iter().sum(),
            least,
            median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]),
            most,
        }
    }
}
