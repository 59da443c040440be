//! A profile as text: the plan of `explain`, the figures of `EXPLAIN ANALYZE`, and advice.
//!
//! Keys and names are users' data, so no control character of theirs reaches a terminal.

use crate::units::{bytes, count, counted, key, nanoseconds, percent, seconds};
use crate::{Advice, Grouping, HeavyKey, Profile, Role, Spread, Step};

/// Steps that lie deeper are indented no further.
const DEEPEST: usize = 40;

/// Spells out the characters that would move the cursor or reorder a line, except those `kept`.
pub fn harmless(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders) && !kept.contains(&character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// `text` as one harmless line.
pub fn printable(text: &str) -> String {
    harmless(text, &[])
}

/// The operators of a plan that has not run.
pub fn plan(profile: &Profile) -> String {
    trees(profile, false)
}

/// The operators with their figures, then the totals, any notices and any advice.
pub fn analysis(profile: &Profile) -> String {
    let summary = &profile.summary;
    let mut text = format!(
        "{}\n== Totals ==\n{}, read {}, peak state {}, shuffled {}, spilled {}\n",
        trees(profile, true),
        seconds(profile.seconds),
        counted(summary.rows_read, "row"),
        bytes(summary.peak_state),
        bytes(summary.shuffled_bytes),
        bytes(summary.spilled_bytes),
    );
    if profile.notices().next().is_some() {
        text += "\n== Notices ==\n";
        text.extend(
            profile
                .notices()
                .map(|notice| printable(&notice.message) + "\n"),
        );
    }
    if !profile.advice.is_empty() {
        text += "\n== Advice ==\n";
        text.extend(profile.advice.iter().map(advice));
    }
    text
}

/// What was measured, and then the code to write.
pub fn advice(advice: &Advice) -> String {
    let code = advice
        .code
        .lines()
        .map(|line| format!("    {}\n", printable(line)));
    format!(
        "{}\n{}",
        printable(&advice.message),
        code.collect::<String>()
    )
}

fn trees(profile: &Profile, measured: bool) -> String {
    let (mut text, mut is_shown) = (String::new(), vec![false; profile.steps.len()]);
    // Each is a step, the margin of its first line and the margin of the others.
    let roots = profile.roots().into_iter().rev();
    let mut waiting: Vec<_> = roots
        .map(|root| (root, String::new(), String::new()))
        .collect();
    while let Some((index, first, margin)) = waiting.pop() {
        let step = &profile.steps[index];
        if std::mem::replace(&mut is_shown[index], true) {
            text += &format!("{first}{}: as above\n", step.name);
            continue;
        }
        text += &format!("{first}{}\n", printable(&heading(step, measured)));
        let bar = if step.inputs.is_empty() { "   " } else { "|  " };
        for line in lines(step, measured) {
            text += &format!("{margin}{bar}  {}\n", printable(&line));
        }
        for (place, &input) in step.inputs.iter().enumerate().rev() {
            let bar = match place + 1 == step.inputs.len() {
                _ if margin.len() >= 3 * DEEPEST => "",
                true => "   ",
                false => "|  ",
            };
            waiting.push((input, format!("{margin}+- "), format!("{margin}{bar}")));
        }
    }
    text
}

fn heading(step: &Step, measured: bool) -> String {
    let detail = match step.expected_rows.filter(|_| !measured) {
        _ if !step.operations.is_empty() => step.operations.join(", "),
        Some(rows) => format!("{}, {}", step.detail, counted(rows, "row")),
        None => step.detail.clone(),
    };
    match detail.is_empty() {
        true => step.name.clone(),
        false => format!("{}: {detail}", step.name),
    }
}

fn lines(step: &Step, measured: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(grouping) = &step.grouping {
        if !grouping.computes.is_empty() {
            lines.push(format!("with {}", grouping.computes));
        }
        lines.extend(
            grouping
                .filters
                .iter()
                .map(|filter| format!("where {filter}")),
        );
        for aggregate in &grouping.aggregates {
            let mut line = format!("{}: {}", aggregate.call, aggregate.growth_text());
            if measured {
                line += &format!(" ({} in all)", bytes(aggregate.bytes));
            }
            lines.push(line);
        }
        if grouping.unlisted_aggregates > 0 {
            lines.push(format!("and {} more", grouping.unlisted_aggregates));
        }
    }
    if !measured {
        return lines;
    }
    lines.push(figures(step));
    if step.task_count > 1 && step.role == Role::Blocking {
        let spread = |spread: Spread, unit: fn(u64) -> String| {
            [spread.least, spread.median, spread.most]
                .map(unit)
                .join(" / ")
        };
        lines.push(format!(
            "least / median / most of {} tasks: rows {}, time {}, state {}",
            step.task_count,
            spread(step.load(), count),
            spread(step.figures.nanoseconds, nanoseconds),
            spread(step.figures.peak_state, bytes),
        ));
    }
    lines.extend(step.grouping.iter().flat_map(folding));
    lines.extend(heaviest(&step.heavy_keys));
    for shuffle in &step.shuffles {
        lines.push(format!(
            "{}: {} in, shipped {} ({})",
            shuffle.operation,
            counted(shuffle.records, "record"),
            counted(
                shuffle.shipped,
                if shuffle.combines {
                    "accumulator"
                } else {
                    "value"
                }
            ),
            bytes(shuffle.shipped_bytes),
        ));
        lines.extend(heaviest(&shuffle.heavy_keys));
    }
    lines
}

fn figures(step: &Step) -> String {
    let (figures, mut parts) = (&step.figures, Vec::new());
    let rows = |rows: Spread, size: Spread| {
        format!("{} ({})", counted(rows.total, "row"), bytes(size.total))
    };
    if !step.inputs.is_empty() {
        parts.push(format!("in {}", rows(figures.rows_in, figures.bytes_in)));
    }
    if step.role != Role::Sink {
        parts.push(format!("out {}", rows(figures.rows_out, figures.bytes_out)));
    }
    parts.push(format!("time {}", nanoseconds(figures.nanoseconds.total)));
    let sizes = [
        ("peak state", step.peak_state),
        ("shuffled", figures.shuffled_bytes.total),
        ("spilled", figures.spilled_bytes.total),
        ("files", figures.stored_bytes.total),
    ];
    let sizes = sizes.into_iter().filter(|&(_, size)| size > 0);
    parts.extend(sizes.map(|(name, size)| format!("{name} {}", bytes(size))));
    parts.join(", ")
}

fn folding(grouping: &Grouping) -> Vec<String> {
    let mut line = counted(grouping.groups, "group");
    if let Some(way) = grouping.way {
        let saved = percent(grouping.combining_saved);
        line += &format!(
            ", folded {}, combining saved {saved} of the rows",
            way.phrase()
        );
    }
    let whales = grouping.whales.iter();
    let whales = whales.map(|whale| format!("whale {}: {}", key(&whale.key), bytes(whale.bytes)));
    std::iter::once(line).chain(whales).collect()
}

fn heaviest(keys: &[HeavyKey]) -> Option<String> {
    let named = keys.iter().take(3).map(|heavy| {
        let hot = if heavy.hot { " (hot)" } else { "" };
        format!("{} {}{hot}", key(&heavy.key), percent(heavy.share))
    });
    let named: Vec<String> = named.collect();
    (!named.is_empty()).then(|| format!("heaviest keys: {}", named.join(", ")))
}
