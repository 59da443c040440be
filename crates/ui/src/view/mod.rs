//! From profiles to pages. These modules choose the words, and `templates/` lays them out.

mod card;
mod picture;
mod query;

use askama::Template;
use keyfold_insight::text::printable;
use keyfold_insight::units::{self, bytes, counted, ratio};
use keyfold_insight::{Profile, Status};
use keyfold_types::{Error, Result};

use crate::{Document, Sight, Subject};
use query::Query;

/// What a page may load: nothing but what is in it.
pub(crate) const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'";

/// A longer name of a key is left out where there is little room.
const SHORT_NAME: usize = 30;

const STYLE: &str = include_str!("../../templates/style.css");
const SCRIPT: &str = include_str!("../../templates/live.js");

/// What a page needs when it is served, and a report does not.
#[derive(Clone)]
pub(crate) struct Live {
    /// What every link must end in.
    pub query: String,
    /// Marks the one script that may run.
    pub nonce: String,
    pub sight: Sight,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: String,
    live: Option<&'a Live>,
    /// Whether its content may still change.
    changes: bool,
    memory: Option<Bar>,
    about: String,
    list: Option<List<'a>>,
    queries: Vec<Query<'a>>,
}

#[derive(Template)]
#[template(path = "list.html")]
struct List<'a> {
    rows: Vec<Heading<'a>>,
    live: Option<&'a Live>,
    forgotten: u64,
}

/// What tells one query from another, in the list and above its own page.
struct Heading<'a> {
    profile: &'a Profile,
    address: String,
    /// Where a form asks for it to be cancelled, while it runs.
    cancel: Option<String>,
    /// The time of day at which it began.
    clock: String,
}

/// A share of a whole, with its words.
struct Bar {
    label: String,
    share: f64,
    figure: String,
    note: String,
    /// Whether it is the one to look at.
    marked: bool,
}

impl Bar {
    fn new(label: impl Into<String>, share: f64, figure: String) -> Self {
        Self {
            label: label.into(),
            share,
            figure,
            note: String::new(),
            marked: false,
        }
    }

    fn width(&self) -> String {
        format!("{:.1}%", self.share.clamp(0.0, 1.0) * 100.0)
    }
}

impl<'a> Heading<'a> {
    fn new(profile: &'a Profile, live: Option<&Live>) -> Self {
        let (id, is_running) = (profile.id, profile.status == Status::Running);
        let began = chrono::DateTime::from_timestamp_millis(profile.started_at_milliseconds as i64);
        let began = began.unwrap_or_default().with_timezone(&chrono::Local);
        Self {
            profile,
            address: live.map_or(format!("#query-{id}"), |live| {
                format!("/queries/{id}{}", live.query)
            }),
            cancel: live
                .filter(|_| is_running)
                .map(|live| format!("/queries/{id}/cancel{}", live.query)),
            clock: began.format("%H:%M:%S").to_string(),
        }
    }

    fn is_running(&self) -> bool {
        self.profile.status == Status::Running
    }

    fn percent(&self) -> u64 {
        (self.profile.progress * 100.0) as u64
    }

    fn hot_key(&self) -> Option<String> {
        let (step, hot) = self.profile.hottest_key()?;
        let grouping = self.profile.steps[step].grouping.as_ref();
        let name = match grouping.map(|grouping| &grouping.keys[..]) {
            Some([only]) if only.name.len() <= SHORT_NAME => format!("{} = ", only.name),
            _ => String::new(),
        };
        let (key, share) = (units::key(&hot.key), units::percent(hot.share));
        Some(printable(&format!(
            "Hot key {name}{key} has {share} of the rows"
        )))
    }
}

pub(crate) fn list_page(subject: &Subject, live: &Live) -> Result<String> {
    let document = subject.document(&live.sight);
    let newest_first = document.queries.iter().rev();
    let mut rows: Vec<_> = newest_first
        .map(|profile| Heading::new(profile, Some(live)))
        .collect();
    rows.sort_by_key(|row| !row.is_running());
    render(Page {
        changes: true,
        list: Some(List {
            rows,
            live: Some(live),
            forgotten: document.forgotten,
        }),
        ..served("Queries".into(), subject, live)
    })
}

pub(crate) fn query_page(subject: &Subject, profile: &Profile, live: &Live) -> Result<String> {
    render(Page {
        changes: profile.status == Status::Running,
        queries: vec![Query::new(profile, Some(live))],
        ..served(format!("Query {}", profile.id), subject, live)
    })
}

pub(crate) fn report(document: &Document) -> Result<String> {
    let profiles = document.queries.iter();
    let list = List {
        rows: profiles
            .clone()
            .map(|profile| Heading::new(profile, None))
            .collect(),
        live: None,
        forgotten: document.forgotten,
    };
    render(Page {
        title: "Report".into(),
        live: None,
        changes: false,
        memory: None,
        about: format!(
            "{} · memory limit {}",
            counted(document.threads as u64, "thread"),
            bytes(document.memory_limit)
        ),
        // One query needs no table of contents.
        list: (document.queries.len() != 1).then_some(list),
        queries: profiles.map(|profile| Query::new(profile, None)).collect(),
    })
}

fn served<'a>(title: String, subject: &Subject, live: &'a Live) -> Page<'a> {
    let (resident, limit) = ((subject.resident)(), subject.memory_limit);
    let figure = format!("{} of {}", bytes(resident), bytes(limit));
    Page {
        title,
        live: Some(live),
        changes: false,
        memory: Some(Bar::new("Server memory", ratio(resident, limit), figure)),
        about: counted(subject.threads as u64, "thread"),
        list: None,
        queries: Vec::new(),
    }
}

fn render(page: Page) -> Result<String> {
    page.render().map_err(Error::internal)
}
