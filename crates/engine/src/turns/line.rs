//! The queries that are under way, and the rules for which of them may work.
//!
//! A query that has not started holds no memory, and one that is paused keeps all of it. So the
//! scarcer memory is, the fewer start, and the more those that have started are left to finish.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use keyfold_insight::Recording;

use super::demand::{Demand, Size};
use super::gate::Activity;
use crate::config::Limits;

/// The work that a tiny query may do at once, as may any other when it has been idle.
const BRIEF_WORK: Duration = Duration::from_millis(50);
/// So little work that it is let through even when memory is full.
const LEAST_WORK: Duration = Duration::from_millis(20);
/// The work that a modest query may do in an express place.
const EXPRESS_WORK: Duration = Duration::from_millis(500);
/// The work that is risked on an untried query. It is lost if the query needs more.
const TRIAL_WORK: Duration = Duration::from_millis(250);
/// A query whose state is under this part of the limit is light. However long it proves, it goes on
/// in an express place that nobody else wants.
const LIGHT_SHARE: u64 = 32;
/// How long a turn lasts while others wait and memory is roomy.
const QUANTUM: Duration = Duration::from_millis(200);
/// A query that has had nothing to do for this long waits for Python or for its client.
const IDLE_TIME: Duration = Duration::from_millis(50);
/// The same when memory is tight, where a slow function is no reason to start another query.
const TIGHT_IDLE_TIME: Duration = Duration::from_secs(1);

/// How much of the limit is resident.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    /// Large queries can take turns, since the paused ones leave the others room.
    Roomy,
    Usual,
    Tight,
    Full,
}

impl Pressure {
    pub fn of(resident: usize, limit: usize) -> Self {
        match resident / (limit / 100).max(1) {
            ..33 => Self::Roomy,
            33..66 => Self::Usual,
            66..88 => Self::Tight,
            _ => Self::Full,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Waiting,
    /// Has lost its place, and joins the waiting when it next has work.
    Aside,
    /// Any number of queries may be here.
    Brief,
    Express,
    /// An express place, which the query leaves with its answer or with nothing.
    Trial,
    /// One of the places that the memory limit allows for.
    Turn,
}

impl Place {
    fn works(self) -> bool {
        !matches!(self, Self::Waiting | Self::Aside)
    }
}

/// What the others are doing, to a query that waits for its reader.
pub(crate) enum Company {
    None,
    Working,
    /// One cannot start, and none has a turn whose end would make room for it.
    Stuck,
}

struct Entry {
    activity: Arc<Activity>,
    demand: Demand,
    /// Its session's.
    memory_limit: usize,
    has_large_plan: bool,
    arrived: Instant,
    place: Place,
    /// When it came to its place.
    since: Instant,
    has_started: bool,
    /// Its rows go to disk, for a slow reader.
    is_draining: bool,
    /// It is brief until it has worked this much in all.
    brief_until: Duration,
    wakers: Vec<Waker>,
}

impl Entry {
    fn move_to(&mut self, place: Place, now: Instant) {
        (self.place, self.since) = (place, now);
        self.has_started |= place.works();
        self.activity.allow(place.works());
        if place.works() {
            self.wakers.drain(..).for_each(Waker::wake);
        }
    }

    fn end_trial(&mut self, now: Instant) {
        (self.demand.size, self.has_started) = (Size::Large, false);
        self.move_to(Place::Waiting, now);
        self.activity.trial_ended.notify_one();
    }

    fn is_brief(&self, pressure: Pressure) -> bool {
        let worked = self.activity.worked();
        worked < self.brief_until && (pressure < Pressure::Full || worked < LEAST_WORK)
    }

    fn express_place(&self) -> Option<Place> {
        let worked = self.activity.worked();
        match self.demand.size {
            Size::Tiny | Size::Modest if worked < EXPRESS_WORK => Some(Place::Express),
            Size::Untried if worked < TRIAL_WORK => Some(Place::Trial),
            _ => None,
        }
    }

    fn is_light(&self, light_bytes: u64) -> bool {
        let bytes = self.activity.state_bytes();
        self.is_draining || (self.has_started && bytes.is_some_and(|bytes| bytes < light_bytes))
    }

    fn is_idle(&self, now: Instant, time: Duration) -> bool {
        now.duration_since(self.since) >= time && self.activity.is_idle(now, time)
    }
}

pub(super) struct Line {
    /// The oldest first.
    entries: Vec<Entry>,
    turns: usize,
    light_bytes: u64,
    pub pressure: Pressure,
}

impl Line {
    pub fn new(limits: Limits) -> Self {
        Self {
            entries: Vec::new(),
            turns: limits.queries(),
            light_bytes: limits.memory as u64 / LIGHT_SHARE,
            pressure: Pressure::Roomy,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn has_waiting(&self) -> bool {
        self.count(|entry| entry.place == Place::Waiting) > 0
    }

    pub fn started(&self) -> usize {
        self.count(|entry| entry.has_started)
    }

    pub fn company(&self) -> Company {
        let is_held_back = |entry: &Entry| entry.place == Place::Waiting && !entry.has_started;
        match self.len() {
            0 | 1 => Company::None,
            _ if self.count(is_held_back) > 0 && self.census().taken_turns == 0 => Company::Stuck,
            _ => Company::Working,
        }
    }

    pub fn let_drain(&mut self, recording: &Arc<Recording>) {
        for entry in &mut self.entries {
            entry.is_draining |= entry.has_started && entry.activity.is_recorded_by(recording);
        }
        self.review();
    }

    pub fn is_quiet(&self, time: Duration) -> bool {
        let now = Instant::now();
        self.entries.iter().all(|entry| entry.is_idle(now, time))
    }

    pub fn are_large_plans_stalled(&self, time: Duration) -> bool {
        let now = Instant::now();
        let mut large = self.entries.iter().filter(|entry| entry.has_large_plan);
        large.all(|entry| entry.place != Place::Waiting && entry.is_idle(now, time))
    }

    /// What the sessions of the queries allow them together, if there are any.
    pub fn memory_limit(&self) -> Option<usize> {
        let limits = self.entries.iter().map(|entry| entry.memory_limit);
        limits.reduce(usize::saturating_add)
    }

    pub fn enter(
        &mut self,
        activity: Arc<Activity>,
        demand: Demand,
        memory_limit: usize,
        has_large_plan: bool,
    ) {
        let now = Instant::now();
        self.entries.push(Entry {
            activity,
            demand,
            memory_limit,
            has_large_plan,
            arrived: now,
            place: Place::Waiting,
            since: now,
            has_started: false,
            is_draining: false,
            brief_until: match demand.size {
                Size::Tiny => BRIEF_WORK,
                _ => Duration::ZERO,
            },
            wakers: Vec::new(),
        });
        self.review();
    }

    pub fn leave(&mut self, activity: &Arc<Activity>) {
        self.entries
            .retain(|entry| !Arc::ptr_eq(&entry.activity, activity));
        self.review();
    }

    /// The place of a query that has work to do. Without one, `waker` is woken when it gets one.
    pub fn ask(&mut self, activity: &Arc<Activity>, waker: &Waker) -> Option<Place> {
        let entry = self.find(activity)?;
        if entry.place == Place::Aside {
            entry.move_to(Place::Waiting, Instant::now());
            self.review();
        }
        let entry = self.find(activity)?;
        if !entry.place.works() && !entry.wakers.iter().any(|known| known.will_wake(waker)) {
            entry.wakers.push(waker.clone());
        }
        Some(entry.place).filter(|place| place.works())
    }

    /// Has a query that is on trial wait for a turn instead.
    pub fn end_trial(&mut self, activity: &Arc<Activity>) {
        if let Some(entry) = self.find(activity)
            && entry.place == Place::Trial
        {
            entry.end_trial(Instant::now());
            self.review();
        }
    }

    /// Takes back the places that have run out, and hands out those that are free.
    pub fn review(&mut self) {
        let now = Instant::now();
        self.take_back(now);
        self.hand_out(now);
    }

    fn take_back(&mut self, now: Instant) {
        let (is_wanted, pressure) = (self.has_waiting(), self.pressure);
        let idle_time = match pressure {
            Pressure::Roomy | Pressure::Usual => IDLE_TIME,
            Pressure::Tight | Pressure::Full => TIGHT_IDLE_TIME,
        };
        for entry in &mut self.entries {
            let has_run_out = match entry.place {
                Place::Waiting | Place::Aside => continue,
                Place::Turn if !is_wanted => continue,
                Place::Turn => pressure == Pressure::Roomy && now - entry.since >= QUANTUM,
                Place::Brief => !entry.is_brief(pressure),
                Place::Trial => entry.express_place().is_none(),
                Place::Express if entry.express_place() == Some(Place::Express) => false,
                Place::Express => now - entry.since >= QUANTUM || !entry.is_light(self.light_bytes),
            };
            let is_idle = match entry.place {
                Place::Turn => entry.is_idle(now, idle_time),
                _ => entry.is_idle(now, IDLE_TIME),
            };
            if is_idle {
                entry.brief_until = entry.activity.worked() + BRIEF_WORK;
            }
            match entry.place {
                _ if !has_run_out && !is_idle => {}
                Place::Trial => {
                    entry.brief_until = Duration::ZERO;
                    entry.end_trial(now);
                }
                _ => entry.move_to(Place::Aside, now),
            }
        }
    }

    fn hand_out(&mut self, now: Instant) {
        let pressure = self.pressure;
        let mut waiting: Vec<usize> = (0..self.len())
            .filter(|&index| self.entries[index].place == Place::Waiting)
            .collect();
        waiting.sort_by_key(|&index| match &self.entries[index] {
            entry if pressure == Pressure::Roomy => (false, entry.since),
            entry if entry.has_started => (false, entry.arrived),
            entry => (true, entry.arrived + entry.demand.delay),
        });
        let mut census = self.census();
        for &index in &waiting {
            let entry = &mut self.entries[index];
            if let Some(place) = census.place_for(entry, pressure) {
                census.started += usize::from(!entry.has_started && place != Place::Brief);
                entry.move_to(place, now);
                census.add(place);
            }
        }
        waiting.sort_by_key(|&index| self.entries[index].since);
        for index in waiting {
            let entry = &mut self.entries[index];
            let is_left = entry.place == Place::Waiting;
            let has_place = match entry.is_draining {
                true => census.has_free_express(),
                false => census.has_express(pressure),
            };
            if is_left && has_place && entry.is_light(self.light_bytes) {
                entry.move_to(Place::Express, now);
                census.add(Place::Express);
            }
        }
    }

    fn census(&self) -> Census {
        let mut census = Census {
            turns: self.turns,
            taken_turns: 0,
            taken_express: 0,
            started: self.count(|entry| entry.has_started && entry.demand.size != Size::Tiny),
        };
        self.entries
            .iter()
            .for_each(|entry| census.add(entry.place));
        census
    }

    fn count(&self, counts: impl Fn(&Entry) -> bool) -> usize {
        self.entries.iter().filter(|entry| counts(entry)).count()
    }

    fn find(&mut self, activity: &Arc<Activity>) -> Option<&mut Entry> {
        let mut entries = self.entries.iter_mut();
        entries.find(|entry| Arc::ptr_eq(&entry.activity, activity))
    }
}

/// How full the places are.
struct Census {
    turns: usize,
    taken_turns: usize,
    taken_express: usize,
    /// The queries that may hold much memory.
    started: usize,
}

impl Census {
    fn add(&mut self, place: Place) {
        self.taken_turns += usize::from(place == Place::Turn);
        self.taken_express += usize::from(matches!(place, Place::Express | Place::Trial));
    }

    fn has_free_express(&self) -> bool {
        self.taken_express < self.turns.div_ceil(2)
    }

    fn has_express(&self, pressure: Pressure) -> bool {
        self.has_free_express() && pressure < Pressure::Full
    }

    fn place_for(&self, entry: &Entry, pressure: Pressure) -> Option<Place> {
        if entry.is_brief(pressure) {
            return Some(Place::Brief);
        }
        let (is_few, is_still) = (self.started <= 2 * self.turns, self.taken_turns == 0);
        // If none has a turn, those that hold the memory wait for a client, perhaps for this one's.
        let may_start = match pressure {
            Pressure::Roomy | Pressure::Usual => true,
            Pressure::Tight => is_few || is_still,
            Pressure::Full => is_few && is_still,
        };
        if !entry.has_started && !may_start {
            return None;
        }
        let turn = (self.taken_turns < self.turns).then_some(Place::Turn);
        match entry.express_place().filter(|_| self.has_express(pressure)) {
            Some(Place::Express) if !is_still => Some(Place::Express),
            // One that began in a turn has gone too far to begin again.
            trial => turn.or(trial.filter(|_| !entry.has_started)),
        }
    }
}
