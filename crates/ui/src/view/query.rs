//! The page of one query: what to do about it first, then its totals, its plan and its steps.

use askama::Template;
use keyfold_insight::units::{self, bytes, count, counted, seconds};
use keyfold_insight::{Profile, Role, Status};

use super::card::Card;
use super::picture::Picture;
use super::{Heading, Live};

#[derive(Template)]
#[template(path = "query.html")]
pub(super) struct Query<'a> {
    heading: Heading<'a>,
    profile: &'a Profile,
    /// Where its JSON is served.
    json: Option<String>,
    tiles: Vec<Tile>,
    pictures: Vec<Picture>,
    cards: Vec<Card>,
}

struct Tile {
    name: &'static str,
    figure: String,
    meaning: String,
}

impl<'a> Query<'a> {
    pub fn new(profile: &'a Profile, live: Option<&Live>) -> Self {
        let steps = 0..profile.steps.len();
        let mut cards: Vec<Card> = steps.map(|step| Card::new(profile, step)).collect();
        cards.sort_by_key(|card| !card.is_open);
        let roots = profile.roots().into_iter();
        Self {
            heading: Heading::new(profile, live),
            profile,
            json: live.map(|live| format!("/api/queries/{}{}", profile.id, live.query)),
            tiles: tiles(profile),
            pictures: roots.map(|root| Picture::new(profile, root)).collect(),
            cards,
        }
    }
}

fn tiles(profile: &Profile) -> Vec<Tile> {
    let (summary, is_running) = (&profile.summary, profile.status == Status::Running);
    let tile = |name, figure, meaning: &str| Tile {
        name,
        figure,
        meaning: meaning.to_owned(),
    };
    let sink = profile.steps.iter().rfind(|step| step.role == Role::Sink);
    let given = match sink.map(|sink| sink.name.as_str()) {
        Some("Write") => "Rows written",
        Some("Cache") => "Rows cached",
        _ => "Rows returned",
    };
    let has_chunks = profile.origin.api.has_chunks();
    let size = |size| match has_chunks {
        true => format!("each a chunk of records, {} in all", bytes(size)),
        false => format!("{} uncompressed", bytes(size)),
    };
    let shuffles = profile.steps.iter().flat_map(|step| &step.shuffles);
    let read = match shuffles.map(|shuffle| shuffle.records).sum() {
        0 => tile(
            "Rows read",
            count(summary.rows_read),
            &size(summary.bytes_read),
        ),
        records => tile("Records", count(records), "went into keyed operations"),
    };
    let state = match is_running {
        true => {
            let peak = format!("held in memory, at most {}", bytes(summary.peak_state));
            tile("State now", bytes(summary.state), &peak)
        }
        false => tile(
            "Peak state",
            bytes(summary.peak_state),
            "most in memory at once",
        ),
    };
    let spilled = match summary.spilled_bytes {
        0 => "nothing had to go to disk",
        _ => "did not fit, and went to disk",
    };
    let work: u64 = profile
        .steps
        .iter()
        .map(|step| step.figures.nanoseconds.total)
        .sum();
    let work = format!("{} of work in all", units::nanoseconds(work));
    vec![
        tile("Time", seconds(profile.seconds), &work),
        read,
        tile(given, count(summary.rows_out), &size(summary.bytes_out)),
        state,
        tile(
            "Shuffled",
            bytes(summary.shuffled_bytes),
            "moved from task to task",
        ),
        tile("Spilled", bytes(summary.spilled_bytes), spilled),
    ]
}

impl Query<'_> {
    fn step_count(&self) -> String {
        counted(self.cards.len() as u64, "step")
    }
}
