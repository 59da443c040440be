//! Adds the figures of each of a job's tasks to the query's profile, once.

use std::collections::HashSet;
use std::sync::Arc;

use keyfold_insight::{Recording, Step};
use keyfold_meter::{Figure, Task};

use super::job::{Job, Report};

pub(super) struct Reports {
    recording: Option<Arc<Recording>>,
    meter: Task,
    /// Each stage's name, and those of the stages that it reads.
    stages: Vec<(String, Vec<String>)>,
    seen: HashSet<(usize, usize)>,
    /// Tasks that added to Python's accumulators count only if the job ends well. Else another
    /// attempt would add the same again.
    withheld: Vec<(usize, Vec<Step>)>,
}

impl Reports {
    /// `meter` counts the tasks, for the query's progress.
    pub fn new(
        job: &Job,
        names: Vec<String>,
        recording: Option<Arc<Recording>>,
        meter: Task,
    ) -> Self {
        let stages = job.stages.iter().zip(&names).map(|(stage, name)| {
            meter.add(Figure::Work, stage.tasks.len() as u64);
            let reads = stage.inputs.iter().map(|input| names[input.stage].clone());
            (name.clone(), reads.collect())
        });
        Self {
            stages: stages.collect(),
            recording,
            meter,
            seen: HashSet::new(),
            withheld: Vec::new(),
        }
    }

    pub fn add(&mut self, report: Report) {
        if self.recording.is_some()
            && self.seen.insert((report.stage, report.task))
            && let Ok(steps) = serde_json::from_slice::<Vec<Step>>(&report.figures)
        {
            self.meter.add(Figure::WorkDone, 1);
            match steps.iter().all(|step| step.additions.is_empty()) {
                true => self.absorb(report.stage, steps),
                false => self.withheld.push((report.stage, steps)),
            }
        }
    }

    /// For when the job has ended well.
    pub fn settle(mut self) {
        for (stage, steps) in std::mem::take(&mut self.withheld) {
            self.absorb(stage, steps);
        }
    }

    fn absorb(&self, stage: usize, steps: Vec<Step>) {
        if let Some(recording) = &self.recording {
            let (name, reads) = &self.stages[stage];
            recording.absorb(name, reads, steps);
        }
    }
}
