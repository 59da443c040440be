//! A query while it runs: its meters, and the means to describe them when somebody looks.
//!
//! A recording holds none of its query's rows, so keeping it keeps no cache or spill file alive.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use keyfold_meter::{Figure, Gauge, Meter};
use keyfold_types::Error;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::advice::advise;
use crate::measure::{additions, measure};
use crate::{Failure, Origin, Profile, Progress, Repartition, Role, Status, Step, Summary, Totals};

/// Gives a step's name, its detail and what else the plan alone tells.
pub type Describe = Box<dyn FnOnce() -> Step + Send>;

/// Stands for one client's session. Two are the same only if they are one allocation.
pub struct Owner;

pub struct Recording {
    pub(crate) id: u64,
    pub(crate) owner: Option<Arc<Owner>>,
    origin: Origin,
    started: Instant,
    started_at: SystemTime,
    state: Arc<Gauge>,
    content: Mutex<Content>,
}

#[derive(Default)]
struct Content {
    operators: Vec<Arc<Operator>>,
    stages: Vec<Stage>,
    needless_repartitions: Vec<Repartition>,
    cancellation: Option<CancellationToken>,
    is_committing: bool,
    end: Option<End>,
    /// Takes the place of all the above.
    settled: Option<Arc<Profile>>,
}

struct Operator {
    meter: Arc<Meter>,
    role: Role,
    inputs: Vec<usize>,
    partitions: usize,
    description: LazyLock<Step, Describe>,
}

/// The merged tasks of one stage on a cluster.
#[derive(Clone)]
struct Stage {
    name: String,
    reads: Vec<String>,
    steps: Vec<Step>,
}

#[derive(Clone)]
struct End {
    status: Status,
    error: Option<Failure>,
    elapsed: Duration,
}

impl Recording {
    pub(crate) fn new(id: u64, origin: Origin, cancellation: Option<CancellationToken>) -> Self {
        Self {
            id,
            owner: None,
            origin,
            started: Instant::now(),
            started_at: SystemTime::now(),
            state: Arc::default(),
            content: Mutex::new(Content {
                cancellation,
                ..Content::default()
            }),
        }
    }

    /// A recording that no history lists: of a plan that is explained, or of an executor's task.
    pub fn detached() -> Arc<Self> {
        Arc::new(Self::new(0, Origin::default(), None))
    }

    /// Adds an operator after its `inputs`. Gives its position, and the meter that it reports to.
    pub fn add(
        &self,
        role: Role,
        inputs: Vec<usize>,
        partitions: usize,
        describe: Describe,
    ) -> (usize, Arc<Meter>) {
        let meter = Meter::new(self.state.clone());
        let operators = &mut self.content.lock().operators;
        operators.push(Arc::new(Operator {
            meter: meter.clone(),
            role,
            inputs,
            partitions,
            description: LazyLock::new(describe),
        }));
        (operators.len() - 1, meter)
    }

    pub fn add_needless_repartition(&self, repartition: Repartition) {
        self.content.lock().needless_repartitions.push(repartition);
    }

    /// The figures of this process so far, in the form that [`Recording::absorb`] takes.
    pub fn steps(&self) -> Vec<Step> {
        let operators = self.content.lock().operators.clone();
        let step = |operator: &Arc<Operator>| measure(operator.step(), &operator.meter);
        operators.iter().map(step).collect()
    }

    /// Adds one task of a cluster. The tasks of a `stage` have the same plan, whose remote steps
    /// stand for the stages in `reads`, in order. A stage that none reads is read by this process.
    pub fn absorb(&self, stage: &str, reads: &[String], steps: Vec<Step>) {
        let stages = &mut self.content.lock().stages;
        let is_same = |known: &&mut Stage| {
            let names = known.steps.iter().map(|step| &step.name);
            known.name == stage && names.eq(steps.iter().map(|step| &step.name))
        };
        match stages.iter_mut().find(is_same) {
            Some(known) => {
                let pairs = known.steps.iter_mut().zip(steps);
                pairs.for_each(|(known, step)| known.merge(step));
            }
            None => stages.push(Stage {
                name: stage.to_owned(),
                reads: reads.to_vec(),
                steps,
            }),
        }
    }

    /// What the tasks have added to Python's accumulators. A task that ran twice counts once.
    pub fn additions(&self) -> Vec<String> {
        let content = self.content.lock();
        let steps = content.stages.iter().flat_map(|stage| &stage.steps);
        let remote = steps.flat_map(|step| step.additions.clone());
        let local = (content.operators.iter()).flat_map(|operator| additions(&operator.meter));
        remote.chain(local).collect()
    }

    /// Whether no plan has run yet.
    pub fn is_empty(&self) -> bool {
        self.content.lock().operators.is_empty()
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn origin(&self) -> Origin {
        self.origin.without_secrets()
    }

    pub fn elapsed(&self) -> Duration {
        let end = self.content.lock().end.as_ref().map(|end| end.elapsed);
        end.unwrap_or_else(|| self.started.elapsed())
    }

    /// What its operators hold now.
    pub fn state_bytes(&self) -> u64 {
        self.state.now()
    }

    pub fn belongs_to(&self, owner: &Arc<Owner>) -> bool {
        (self.owner.as_ref()).is_some_and(|own| Arc::ptr_eq(own, owner))
    }

    /// Asks the query to stop. False if it has ended, has been asked before, or is committing.
    pub fn cancel(&self) -> bool {
        let content = self.content.lock();
        let token = content.cancellation.as_ref();
        let token = token.filter(|token| !content.is_committing && !token.is_cancelled());
        token.map(CancellationToken::cancel).is_some()
    }

    /// Call it before a change that cannot be taken back: from now on the query cannot be
    /// cancelled. False if it has been, and then the change must not be made.
    #[must_use]
    pub fn begin_commit(&self) -> bool {
        let mut content = self.content.lock();
        let token = content.cancellation.as_ref();
        content.is_committing = content.end.is_none() && !token.is_some_and(|it| it.is_cancelled());
        content.is_committing
    }

    pub fn is_committing(&self) -> bool {
        self.content.lock().is_committing
    }

    pub fn progress(&self) -> Progress {
        let (operators, mut progress) =
            (self.content.lock().operators.clone(), Progress::default());
        for operator in operators {
            progress.add(&operator.step(), &operator.meter);
        }
        progress
    }

    /// Once the query has ended, the first profile is kept in place of the meters.
    pub fn profile(&self) -> Arc<Profile> {
        let content = self.content.lock();
        if let Some(profile) = &content.settled {
            return profile.clone();
        }
        let (end, stages) = (content.end.clone(), content.stages.clone());
        let needless_repartitions = content.needless_repartitions.clone();
        drop(content);

        let mut steps = joined(stages, self.steps());
        // The engine's keys in an RDD's or a pipeline's shuffle are hashes, and not the user's.
        if steps
            .iter()
            .any(|step| !step.shuffles.is_empty() || !step.operations.is_empty())
        {
            steps.iter_mut().for_each(|step| step.heavy_keys.clear());
        }
        steps.iter_mut().for_each(|step| step.additions.clear());
        steps.iter_mut().for_each(Step::summarise);
        let status = end.as_ref().map_or(Status::Running, |end| end.status);
        let since_1970 = self.started_at.duration_since(SystemTime::UNIX_EPOCH);
        let mut profile = Profile {
            id: self.id,
            origin: self.origin(),
            status,
            error: end.and_then(|end| end.error),
            started_at_milliseconds: since_1970.unwrap_or_default().as_millis() as u64,
            seconds: self.elapsed().as_secs_f64(),
            progress: match status {
                Status::Succeeded => 1.0,
                _ => self.progress().fraction(),
            },
            summary: Summary::of(&steps, self.state.now(), self.state.peak()),
            advice: Vec::new(),
            steps,
        };
        profile.advice = advise(&profile, &needless_repartitions);
        let groupings = profile.steps.iter_mut().flat_map(|step| &mut step.grouping);
        groupings.for_each(|grouping| grouping.terms = None);
        let profile = Arc::new(profile);
        if status != Status::Running {
            let mut content = self.content.lock();
            *content = Content {
                settled: Some(profile.clone()),
                end: content.end.take(),
                ..Content::default()
            };
        }
        profile
    }

    /// Ends it, and says how much there is to keep.
    pub(crate) fn end(&self, error: Option<&Error>) -> Extent {
        let mut content = self.content.lock();
        let cancellation = content.cancellation.take();
        content.is_committing = false;
        let status = match error {
            None => Status::Succeeded,
            Some(_) if cancellation.is_some_and(|token| token.is_cancelled()) => Status::Cancelled,
            Some(_) => Status::Failed,
        };
        let error = error.filter(|_| status == Status::Failed);
        let elapsed = self.started.elapsed();
        content.end = Some(End {
            status,
            error: error.map(|error| Failure {
                condition: error.condition().to_owned(),
                message: error.message().to_owned(),
                hint: error.hint().map(str::to_owned),
            }),
            elapsed,
        });
        let mut extent = Extent {
            status,
            elapsed,
            steps: content.operators.len(),
            tasks: 0,
            has_notices: false,
            totals: Totals::default(),
        };
        for Operator { meter, role, .. } in content.operators.iter().map(Arc::as_ref) {
            let figures = [Figure::RowsOut, Figure::SpilledBytes, Figure::ShuffledBytes];
            extent.totals.add(*role, meter.totals(figures));
            extent.tasks += meter.task_count();
            extent.has_notices |= meter.has_notices();
        }
        for step in content.stages.iter().flat_map(|stage| &stage.steps) {
            for task in &step.tasks {
                let figures = [task.rows_out, task.spilled_bytes, task.shuffled_bytes];
                extent.totals.add(step.role, figures);
            }
            extent.steps += 1;
            extent.tasks += step.tasks.len();
            extent.has_notices |= !step.notices.is_empty();
        }
        extent
    }
}

/// How a query ended, and how large its recording is.
pub(crate) struct Extent {
    pub status: Status,
    pub elapsed: Duration,
    pub steps: usize,
    pub tasks: usize,
    pub has_notices: bool,
    pub totals: Totals,
}

impl Operator {
    fn step(&self) -> Step {
        Step {
            role: self.role,
            inputs: self.inputs.clone(),
            partitions: self.partitions,
            ..self.description.clone()
        }
    }
}

/// The steps of the stages and then the local ones, each remote step reading its stage's last.
fn joined(mut stages: Vec<Stage>, local: Vec<Step>) -> Vec<Step> {
    if stages.is_empty() {
        return local;
    }
    stages.retain(|stage| !stage.steps.is_empty());
    let read: BTreeSet<&String> = stages.iter().flat_map(|stage| &stage.reads).collect();
    let unread = stages
        .iter()
        .map(|stage| &stage.name)
        .filter(|name| !read.contains(name));
    let reads = unread.cloned().collect();
    stages.push(Stage {
        name: String::new(),
        reads,
        steps: local,
    });
    let (mut steps, mut lasts) = (Vec::new(), Vec::new());
    for stage in stages {
        let first = steps.len();
        let last_of = |name: &String| {
            let earlier = lasts.iter().filter(|(earlier, _)| earlier == name);
            earlier.map(|&(_, last)| last).collect::<Vec<usize>>()
        };
        let mut reads = stage.reads.iter().map(last_of);
        let mut remotes = stage
            .steps
            .iter()
            .filter(|step| step.role == Role::Remote)
            .count();
        for mut step in stage.steps {
            step.inputs.iter_mut().for_each(|input| *input += first);
            // What crosses between stages was counted on one side of each of its two steps.
            for task in &mut step.tasks {
                if step.role == Role::Remote {
                    (task.rows_in, task.bytes_in) = (task.rows_out, task.bytes_out);
                } else if step.name == "Send" {
                    (task.rows_out, task.bytes_out) = (task.rows_in, task.bytes_in);
                }
            }
            if step.role == Role::Remote {
                remotes -= 1;
                let count = if remotes == 0 { usize::MAX } else { 1 };
                step.inputs.extend(reads.by_ref().take(count).flatten());
            }
            steps.push(step);
        }
        lasts.push((stage.name, steps.len().saturating_sub(1)));
    }
    steps
}
