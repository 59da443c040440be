//! One step's card: what it did in sentences, its keys, its state and its tasks as bars.

use keyfold_insight::text::printable;
use keyfold_insight::units::{bytes, count, counted, key, nanoseconds, percent, ratio, roughly};
use keyfold_insight::{
    Figures, Grouping, Growth, HeavyKey, KeyedShuffle, Profile, Role, Spread, Step, Way,
};

use super::Bar;

/// More aggregates than this are summed up in one bar.
const AGGREGATE_BARS: usize = 8;
const SHORT_DETAIL: usize = 40;

/// A task that has this many times the median's rows holds the others up.
const SKEW: u64 = 2;

type Unit = fn(u64) -> String;
type Load<'a> = &'a dyn Fn(&Figures<u64>) -> u64;

pub(super) struct Card {
    pub anchor: String,
    pub title: String,
    pub detail: String,
    pub brief: String,
    /// What does not fit beside the title.
    pub code: String,
    /// Whether it groups by a key, which is what people come to see.
    pub is_open: bool,
    pub sentences: Vec<String>,
    pub charts: Vec<Chart>,
    pub task_count: usize,
    pub spreads: Vec<(&'static str, [String; 4])>,
}

pub(super) struct Chart {
    pub title: String,
    pub caption: String,
    /// Whether its labels are data or code.
    pub is_literal: bool,
    pub bars: Vec<Bar>,
}

pub(super) fn anchor(profile: &Profile, step: usize) -> String {
    format!("step-{}-{step}", profile.id)
}

/// A step's name for somebody who has never read a plan, and the rest of its description.
pub(super) fn title(step: &Step) -> (String, String) {
    if !step.operations.is_empty() {
        return ("Run Python".into(), printable(&step.operations.join(" → ")));
    }
    let detail = printable(&step.detail);
    let title = match step.name.as_str() {
        "Fold" | "Shuffle" if detail.starts_with(['g', 'd', 's']) => {
            let title = detail[..1].to_uppercase() + &detail[1..];
            let aggregates = step
                .grouping
                .iter()
                .flat_map(|grouping| &grouping.aggregates);
            let calls: Vec<String> = aggregates.map(|state| printable(&state.call)).collect();
            return (title, calls.join(", "));
        }
        "Fold" if detail.starts_with("all") => "Aggregate",
        "Fold" => "Keep the top rows",
        "FileScan" => "Read files",
        "InMemoryTableScan" => "Read a stored table",
        "LocalTableScan" => "Read local rows",
        "Range" => "Generate numbers",
        "Project" => "Compute columns",
        "Expand" => "Copy for subtotals",
        "NumberRows" => "Number rows",
        "Shared" => "Keep for reuse",
        "Collect" => "Send to the client",
        "Discard" => "Discard the rows",
        "Write" => "Write files",
        "Cache" => "Store in the cache",
        other => other,
    };
    (title.to_owned(), detail)
}

/// Its time, and its state and spill if it has any.
pub(super) fn brief(step: &Step) -> String {
    let sizes = [
        ("held", step.peak_state),
        ("spilled", step.figures.spilled_bytes.total),
    ];
    let sizes = sizes.into_iter().filter(|&(_, size)| size > 0);
    let sizes = sizes.map(|(verb, size)| format!(" · {verb} {}", bytes(size)));
    nanoseconds(step.figures.nanoseconds.total) + &sizes.collect::<String>()
}

impl Card {
    pub fn new(profile: &Profile, index: usize) -> Self {
        let step = &profile.steps[index];
        let (title, detail) = title(step);
        let mut charts = Vec::new();
        charts.extend(keys_chart(
            "Heaviest keys".into(),
            &step.heavy_keys,
            step.keyed_rows,
            "rows",
        ));
        for shuffle in &step.shuffles {
            let title = format!("Heaviest keys of {}", printable(&shuffle.operation));
            charts.extend(keys_chart(
                title,
                &shuffle.heavy_keys,
                shuffle.records,
                "records",
            ));
        }
        charts.extend(step.grouping.as_ref().and_then(state_chart));
        charts.extend(tasks_chart(step, profile.origin.api.has_chunks()));
        let folded = step
            .grouping
            .iter()
            .flat_map(|grouping| folding(step, grouping));
        Self {
            anchor: anchor(profile, index),
            code: match &step.grouping {
                Some(grouping) if grouping.computes.is_empty() => String::new(),
                Some(grouping) => format!("It also computes {}", printable(&grouping.computes)),
                None if detail.len() > SHORT_DETAIL => detail.clone(),
                None => String::new(),
            },
            title,
            detail,
            brief: brief(step),
            is_open: step.grouping.is_some()
                || !step.shuffles.is_empty()
                || !step.heavy_keys.is_empty(),
            sentences: folded.chain(step.shuffles.iter().map(shuffling)).collect(),
            charts,
            task_count: step.task_count,
            spreads: spreads(step),
        }
    }
}

fn folding(step: &Step, grouping: &Grouping) -> Vec<String> {
    let rows = counted(grouping.rows, "row");
    let mut first = match grouping.filters.is_empty() {
        true => String::new(),
        false => format!(
            "Of {}, {} passed the filter {}. ",
            counted(step.figures.rows_in.total, "row"),
            count(grouping.rows),
            printable(&grouping.filters.join(" AND ")),
        ),
    };
    first += &match grouping.groups {
        0 => format!("It has taken in {rows}."),
        groups => format!("{rows} became {}.", counted(groups, "group")),
    };
    if let Some(way) = grouping.way.filter(|_| grouping.has_exchanged()) {
        let how = match way {
            Way::Direct => "The keys were small enough to fold the rows directly in an array",
            Way::Table => "Each task folded its rows in a hash table",
            Way::Pages => "The rows were split into partitions by key, and folded there",
        };
        let grows = grouping
            .aggregates
            .iter()
            .find(|state| !state.growth.is_fixed());
        let saved = match (grouping.combining_saved, grows) {
            (0.005.., _) => format!(
                "Combining them before the shuffle saved {}: {} crossed it.",
                percent(grouping.combining_saved),
                count(grouping.crossed),
            ),
            (_, Some(state)) => format!(
                "Combining before the shuffle saved nothing, since {} needs the values themselves.",
                printable(&state.call)
            ),
            _ => "Combining before the shuffle saved nothing, since keys seldom repeat.".into(),
        };
        first += &format!(" {how}. {saved}");
    }
    let whales = grouping.whales.iter().map(|whale| {
        format!(
            "The key {} is a whale: its values would take {} in memory, which is too much to hold \
             at once, so they were read in pieces.",
            printable(&key(&whale.key)),
            bytes(whale.bytes),
        )
    });
    std::iter::once(first).chain(whales).collect()
}

fn shuffling(shuffle: &KeyedShuffle) -> String {
    let (operation, size) = (printable(&shuffle.operation), bytes(shuffle.shipped_bytes));
    let records = counted(shuffle.records, "record");
    match shuffle.combines {
        true => format!(
            "{operation} combined {records} into {} ({size}) before the shuffle, which saved {}.",
            counted(shuffle.shipped, "accumulator"),
            percent(shuffle.combining_saved),
        ),
        false => format!("{operation} sent every one of its {records} across the shuffle: {size}."),
    }
}

fn keys_chart(title: String, keys: &[HeavyKey], all: u64, noun: &str) -> Option<Chart> {
    let bar = |heavy: &HeavyKey| Bar {
        note: format!("about {} {noun}", roughly(heavy.rows)),
        marked: heavy.hot,
        ..match heavy.key.trim() {
            "" => Bar::new(
                printable(&key(&heavy.key)),
                heavy.share,
                percent(heavy.share),
            ),
            _ => Bar::new(printable(&heavy.key), heavy.share, percent(heavy.share)),
        }
    };
    let mut bars: Vec<Bar> = keys.iter().map(bar).collect();
    let rest = all.saturating_sub(keys.iter().map(|heavy| heavy.rows).sum());
    if ratio(rest, all) >= 0.005 && !bars.is_empty() {
        bars.push(Bar {
            note: format!("about {} {noun}", roughly(rest)),
            ..Bar::new("", ratio(rest, all), percent(ratio(rest, all)))
        });
    }
    let verdict = match keys.iter().any(|heavy| heavy.hot) {
        true => "A hot one dwarfs the rest.",
        false => "None is hot.",
    };
    (!bars.is_empty()).then(|| Chart {
        title,
        caption: format!("Each key's share of the {noun}, estimated from a sample. {verdict}"),
        is_literal: true,
        bars,
    })
}

fn state_chart(grouping: &Grouping) -> Option<Chart> {
    let all = grouping.state_bytes();
    let mut states: Vec<_> = grouping.aggregates.iter().collect();
    states.sort_by_key(|state| std::cmp::Reverse(state.bytes));
    states.truncate(AGGREGATE_BARS);
    let bar = |label: String, size| Bar::new(label, ratio(size, all), bytes(size));
    let bars = states.iter().map(|state| Bar {
        note: match state.growth {
            Growth::Rows => "grows with a key's rows".into(),
            Growth::DistinctValues => "grows with a key's distinct values".into(),
            _ => state.growth_text(),
        },
        ..bar(printable(&state.call), state.bytes)
    });
    let mut bars: Vec<Bar> = bars.collect();
    let others = grouping.aggregates.len() + grouping.unlisted_aggregates - states.len();
    if others > 0 {
        let shown: u64 = states.iter().map(|state| state.bytes).sum();
        bars.push(bar(
            format!("{others} more"),
            all - grouping.key_bytes - shown,
        ));
    }
    if !grouping.keys.is_empty() {
        bars.push(Bar {
            note: "the keys".into(),
            ..bar(
                printable(&grouping.key_names().join(", ")),
                grouping.key_bytes,
            )
        });
    }
    grouping.has_exchanged().then(|| Chart {
        title: "What holds the state".into(),
        caption: "What each aggregate kept for all groups, in memory or on disk.".into(),
        is_literal: true,
        bars,
    })
}

/// Rows that are chunks of records are compared by their bytes.
fn tasks_chart(step: &Step, has_chunks: bool) -> Option<Chart> {
    let figures = &step.figures;
    let (load, load_of, noun): (_, Load, _) = match has_chunks {
        false => (step.load(), &|task| step.load_of(task), "rows"),
        true if step.name == "Shuffle" || figures.bytes_out.total > figures.bytes_in.total => {
            (figures.bytes_out, &|task| task.bytes_out, "bytes")
        }
        true => (figures.bytes_in, &|task| task.bytes_in, "bytes"),
    };
    let bars = (1..).zip(&step.tasks).map(|(number, task)| {
        let own = load_of(task);
        let figure = if has_chunks {
            bytes(own)
        } else {
            counted(own, "row")
        };
        Bar {
            note: nanoseconds(task.nanoseconds),
            ..Bar::new(format!("Task {number}"), ratio(own, load.most), figure)
        }
    });
    // The median of two is halfway to the larger.
    let usual = if step.task_count == 2 {
        load.least
    } else {
        load.median
    };
    let verdict = match load.most > SKEW * usual.max(1) {
        true => format!(
            "It was skewed: one had {} of the {noun}.",
            percent(ratio(load.most, load.total))
        ),
        false => "It was spread evenly.".into(),
    };
    let shown = match step.task_count > step.tasks.len() {
        true => format!(
            " These are the {} slowest of {}.",
            step.tasks.len(),
            step.task_count
        ),
        false => String::new(),
    };
    (step.task_count > 1 && load.total > 0).then(|| Chart {
        title: "Work by task".into(),
        caption: format!("A task is one partition's part of the work. {verdict}{shown}"),
        is_literal: false,
        bars: bars.collect(),
    })
}

fn spreads(step: &Step) -> Vec<(&'static str, [String; 4])> {
    let figures = &step.figures;
    // Tasks are not all at their peak together.
    let state = Spread {
        total: step.peak_state,
        ..figures.peak_state
    };
    let files = if step.role != Role::Source {
        "Written to files"
    } else {
        "Read from files"
    };
    let rows: [(_, _, Unit); 9] = [
        ("Rows in", figures.rows_in, count),
        ("Bytes in", figures.bytes_in, bytes),
        ("Rows out", figures.rows_out, count),
        ("Bytes out", figures.bytes_out, bytes),
        ("Time", figures.nanoseconds, nanoseconds),
        ("Peak state", state, bytes),
        ("Shuffled", figures.shuffled_bytes, bytes),
        ("Spilled", figures.spilled_bytes, bytes),
        (files, figures.stored_bytes, bytes),
    ];
    let used = rows.into_iter().filter(|(_, spread, _)| spread.total > 0);
    used.map(|(name, it, unit)| (name, [it.total, it.least, it.median, it.most].map(unit)))
        .collect()
}
