//! What standard error shows of the queries.
//!
//! A notice about the data is always shown. The progress bar and the advice are for a person, so a
//! pipe gets neither. The bar is gone before its query's client hears that the query has ended.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use keyfold_insight::text::{self, printable};
use keyfold_insight::units::{bytes, counted};
use keyfold_insight::{History, Profile, Recording};
use keyfold_types::Result;
use parking_lot::Mutex;

/// A quicker query gets no bar.
const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(125);
const STEPS: u64 = 1000;
const LAYOUT: &str = "{prefix:.bold} {bar:24.cyan/dim} {percent:>3}% {wide_msg}";

/// More advice than this is left to the web UI and the report.
const MOST_ADVICE: usize = 6;

/// There is one standard error, and so one bar.
static BAR: Mutex<Bar> = Mutex::new(Bar {
    shown: None,
    hidden_through: 0,
    last_query: 0,
});

struct Bar {
    /// With the id of its query.
    shown: Option<(u64, ProgressBar)>,
    /// Queries up to this one have begun to print, and get no bar.
    hidden_through: u64,
    last_query: u64,
}

impl Bar {
    fn clear(&mut self) {
        if let Some((_, bar)) = self.shown.take() {
            bar.finish_and_clear();
        }
    }
}

/// Takes the bar away from the running query, which is about to print to the same terminal.
pub fn hide_bar() {
    let mut bar = BAR.lock();
    bar.hidden_through = bar.last_query;
    bar.clear();
}

pub(super) struct Terminal {
    /// `None` unless a person is looking.
    history: Option<Arc<History>>,
    /// The kinds of advice that have been given, each with the place that it was about.
    advised: Mutex<HashSet<(&'static str, Option<String>)>>,
}

impl Terminal {
    pub fn start(
        history: &Arc<History>,
        link: Option<String>,
        attended: bool,
    ) -> Result<Arc<Self>> {
        let is_watched = attended && std::io::stderr().is_terminal();
        let terminal = Arc::new(Self {
            history: is_watched.then(|| history.clone()),
            advised: Mutex::default(),
        });
        let listener = terminal.clone();
        history.listen(move |query| listener.ended(&query.profile()));
        if let Some(history) = terminal.history.clone() {
            super::spawn("keyfold-bar", move || draw(&history, link))?;
        }
        Ok(terminal)
    }

    fn ended(&self, profile: &Profile) {
        let notices = profile.notices().map(|notice| {
            let message = printable(&notice.message);
            match printable(&notice.hint).as_str() {
                "" => format!("warning: {message}\n"),
                hint => format!("warning: {message}\nHint: {hint}\n"),
            }
        });
        self.say(notices.collect::<String>() + &self.advice(profile));
    }

    /// Gives the advice on brief queries, whose profiles were not worth making as they ended.
    pub fn finish(&self) {
        for query in self.history.iter().flat_map(|history| history.all()) {
            self.say(self.advice(&query.profile()));
        }
    }

    fn advice(&self, profile: &Profile) -> String {
        let (mut advised, place) = (self.advised.lock(), profile.origin.place());
        let mut said = String::new();
        for advice in profile.advice.iter().filter(|_| self.history.is_some()) {
            if advised.len() < MOST_ADVICE && advised.insert((advice.kind, place.clone())) {
                let place = place
                    .as_deref()
                    .map(|place| format!(" for {}", printable(place)));
                said += &format!(
                    "advice{}: {}",
                    place.unwrap_or_default(),
                    text::advice(advice)
                );
            }
        }
        said
    }

    fn say(&self, text: String) {
        let mut bar = BAR.lock();
        bar.clear();
        // Nobody may be reading, which is no reason to stop.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}

/// Shows the oldest running query. `link` is told once, with the first bar.
fn draw(history: &History, mut link: Option<String>) {
    let style =
        ProgressStyle::with_template(LAYOUT).unwrap_or_else(|_| ProgressStyle::default_bar());
    loop {
        std::thread::sleep(TICK);
        let mut state = BAR.lock();
        let running = history.running();
        state.last_query = running.last().map_or(state.last_query, |query| query.id());
        let is_due = |query: &&Arc<Recording>| {
            // A script that iterates over the rows may be printing them.
            let is_read = || query.origin().iterates() && query.progress().rows_given > 0;
            query.elapsed() >= PATIENCE && query.id() > state.hidden_through && !is_read()
        };
        let query = running.iter().find(is_due);
        if state.shown.as_ref().map(|(id, _)| *id) != query.map(|query| query.id()) {
            state.clear();
        }
        let Some(query) = query else { continue };
        if let Some(link) = link.take() {
            let _ = writeln!(std::io::stderr(), "Watch it at {link}");
        }
        let (_, bar) = state.shown.get_or_insert_with(|| {
            let name = query
                .origin()
                .place()
                .unwrap_or_else(|| format!("query {}", query.id()));
            let bar = ProgressBar::new(STEPS).with_style(style.clone().progress_chars("━╸─"));
            (query.id(), bar.with_prefix(printable(&name)))
        });
        let progress = query.progress();
        let sizes = [
            ("held", query.state_bytes()),
            ("spilled", progress.spilled_bytes),
        ];
        let sizes = sizes.into_iter().filter(|&(_, size)| size > 0);
        let sizes: String = sizes
            .map(|(verb, size)| format!(", {} {verb}", bytes(size)))
            .collect();
        // A further plan of the same query brings more work, and the bar does not go back for it.
        bar.set_position(
            bar.position()
                .max((progress.fraction() * STEPS as f64) as u64),
        );
        let (seconds, rows) = (
            query.elapsed().as_secs(),
            counted(progress.rows_read, "row"),
        );
        bar.set_message(format!("{seconds} s, {rows} read{sizes}"));
    }
}
