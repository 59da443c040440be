//! Advice on the engine's own aggregations.

use super::code::{first_argument, parts, python_column, python_columns, sql_column, sql_columns};
use super::{Advice, FEW_ROWS, Subject};
use crate::units::{bytes, count, counted, key, percent, ratio, roughly};
use crate::{Api, Grouping, Growth, Key, Profile};

/// One key's list is worth bounding if it has this many values and dwarfs the others', or if it is
/// this large whatever the others are.
const LONG_LIST: u64 = 100_000;
const LONG_LIST_FACTOR: u64 = 5;
const LARGE_LIST_BYTES: u64 = 128 << 20;

/// A sketch helps once a distinct count holds this much, in groups of this many values.
const LARGE_DISTINCT_BYTES: u64 = 8 << 20;
const SKETCHED_VALUES: u64 = 500;

const WIDE_PIVOT: usize = 500;

/// The fold of a step, if it had enough rows to matter and the user wrote it.
fn fold<'a>(subject: Subject<'a>) -> Option<&'a Grouping> {
    let is_own = !matches!(subject.profile.origin.api, Api::Beam);
    let grouping = subject.step.grouping.as_ref();
    grouping.filter(|grouping| is_own && grouping.rows >= FEW_ROWS)
}

pub(super) fn growing_list(subject: Subject) -> Option<Advice> {
    let grouping = fold(subject)?;
    let lists = grouping.aggregates.iter().filter(|aggregate| {
        matches!(
            parts(&aggregate.call).0,
            "collect_list" | "listagg" | "string_agg"
        ) && aggregate.growth == Growth::Rows
    });
    let list = lists.max_by_key(|list| list.bytes)?;
    let heaviest = subject.step.heavy_keys.first()?;
    let whale = grouping
        .whales
        .iter()
        .find(|whale| whale.key == heaviest.key);
    let size = (list.bytes as f64 * heaviest.share) as u64;
    let ordinary = grouping.rows.saturating_sub(heaviest.rows) / (grouping.groups.max(2) - 1);
    // A list that skips most of its key's rows has fewer bytes than they are.
    let is_long = heaviest.rows.min(size) >= LONG_LIST.max(LONG_LIST_FACTOR * ordinary);
    if !grouping.has_exchanged() || !(is_long || whale.is_some() || size >= LARGE_LIST_BYTES) {
        return None;
    }
    let (keys, value) = (grouping.key_names(), first_argument(&list.call));
    let code = if subject.is_sql() {
        let (keys, value) = (sql_columns(&keys), sql_column(value));
        format!(
            "SELECT {keys}, collect_list({value})\n\
             FROM (SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY time DESC) AS place FROM …)\n\
             WHERE place <= 100 GROUP BY {keys}"
        )
    } else {
        let (keys, value) = (python_columns(&keys), python_column(value));
        format!(
            "latest = Window.partitionBy({keys}).orderBy(F.desc(\"time\"))  # your column of times\n\
             last_100 = df.withColumn(\"place\", F.row_number().over(latest)).where(\"place <= 100\")\n\
             last_100.groupBy({keys}).agg(F.collect_list({value}))"
        )
    };
    Some(Advice {
        kind: "growing_list",
        title: "One key's list grows without bound",
        message: format!(
            "{} keeps every value, and the key {} has {} of the rows: about {} values, or {}. If \
             the last N of each key will do, keep only those, and the state is fixed.",
            list.call,
            key(&heaviest.key),
            percent(heaviest.share),
            roughly(heaviest.rows),
            bytes(size),
        ),
        code,
        step: subject.index,
    })
}

pub(super) fn exact_distinct(subject: Subject) -> Option<Advice> {
    let grouping = fold(subject)?;
    let counts = grouping.aggregates.iter().filter(|aggregate| {
        aggregate.growth == Growth::DistinctValues && parts(&aggregate.call).0 == "count"
    });
    let all: u64 = counts.clone().map(|count| count.bytes).sum();
    let largest = counts.clone().max_by_key(|count| count.bytes)?;
    let share = ratio(all, grouping.state_bytes());
    // The other keys have one value for each of their rows at most, so the rest are the hot key's.
    let hot = subject.step.heavy_keys.first().filter(|heavy| heavy.hot);
    let others = hot.map(|hot| grouping.rows.saturating_sub(hot.rows) * counts.count() as u64);
    let has_large_groups = grouping.distinct_values >= SKETCHED_VALUES * grouping.groups
        || others.is_some_and(|others| grouping.distinct_values >= 2 * others);
    if share < 0.5 || all < LARGE_DISTINCT_BYTES || grouping.groups == 0 || !has_large_groups {
        return None;
    }
    let value = parts(&largest.call).1;
    // The sketch takes one value, so several become a struct.
    let value = match value.contains(", ") && !value.contains('(') {
        true => format!("struct({value})"),
        false => value.to_owned(),
    };
    Some(Advice {
        kind: "exact_distinct",
        title: "An exact distinct count holds most of the state",
        message: format!(
            "{} must remember every value, which took {}, or {} of this aggregation's state. If \
             the question allows a standard error of 2%, a sketch needs a few KiB a group at most.",
            largest.call,
            bytes(largest.bytes),
            percent(ratio(largest.bytes, grouping.state_bytes())),
        ),
        code: match subject.is_sql() {
            true => format!("approx_count_distinct({}, 0.02)", sql_column(&value)),
            false => format!(
                "F.approx_count_distinct({}, rsd=0.02)",
                python_column(&value)
            ),
        },
        step: subject.index,
    })
}

pub(super) fn wide_pivot(subject: Subject) -> Option<Advice> {
    let grouping = subject.step.grouping.as_ref()?;
    let widths = grouping
        .aggregates
        .iter()
        .filter_map(|aggregate| match aggregate.growth {
            Growth::Pivot(columns) => Some(columns),
            _ => None,
        });
    let (columns, slots) = (widths.clone().sum::<usize>(), widths.max()?);
    if columns < WIDE_PIVOT || grouping.groups == 0 {
        return None;
    }
    // The fold below groups by the pivot's column too, which is the result in long form.
    let long = fold_below(subject.profile, subject.index, |below| {
        below.keys.len() > grouping.keys.len()
    });
    let keys = long.map_or_else(|| grouping.key_names(), |(_, long)| long.key_names());
    let filled = ratio(grouping.rows, grouping.groups * slots as u64).min(1.0);
    Some(Advice {
        kind: "wide_pivot",
        title: "The pivot is very wide",
        message: format!(
            "The pivot made {} columns, and {} of their cells have a value. Whatever reads it pays \
             for every cell. Keep the same figures as rows, or pivot only the values you need.",
            count(columns as u64),
            percent(filled),
        ),
        code: match (subject.is_sql(), keys.split_last()) {
            (true, _) => format!("SELECT {0}, … GROUP BY {0}", sql_columns(&keys)),
            (false, Some((pivoted, rest))) if long.is_some() => format!(
                "df.groupBy({}).agg(…)\ndf.groupBy({}).pivot({}, [\"a\", \"b\"]).agg(…)",
                python_columns(&keys),
                python_columns(rest),
                python_column(pivoted),
            ),
            (false, _) => format!("df.groupBy({}, pivoted).agg(…)", python_columns(&keys)),
        },
        step: subject.index,
    })
}

pub(super) fn salting(subject: Subject) -> Option<Advice> {
    let outer = subject.step.grouping.as_ref()?;
    let is_dropped = |key: &&Key| outer.keys.iter().all(|kept| kept.name != key.name);
    let salt = |fold: &Grouping| {
        let salt = fold.keys.iter().filter(is_dropped).find(|key| is_salt(key));
        salt.map(|salt| salt.name.clone())
    };
    let (index, inner) = fold_below(subject.profile, subject.index, |below| {
        salt(below).is_some() && only_merges(outer, below)
    })?;
    // Without keys of its own, the second fold may be asking about random groups as such.
    if inner.rows < FEW_ROWS || outer.keys.is_empty() || outer.aggregates.is_empty() {
        return None;
    }
    let calls: Vec<&str> = inner
        .aggregates
        .iter()
        .map(|aggregate| aggregate.call.as_str())
        .collect();
    let keys = outer.key_names();
    Some(Advice {
        kind: "needless_salt",
        title: "The salt is not needed",
        message: format!(
            "The job groups {} by {}, and then again without it. keyfold already folds a hot key \
             on every thread, so the salt only adds a second aggregation. Group once.",
            counted(inner.rows, "row"),
            salt(inner)?,
        ),
        code: match subject.is_sql() {
            true => format!(
                "SELECT {0}, {1} FROM … GROUP BY {0}",
                sql_columns(&keys),
                calls.join(", ")
            ),
            false => format!(
                "df.groupBy({}).agg({})",
                python_columns(&keys),
                python_columns(&calls)
            ),
        },
        step: index,
    })
}

/// Whether each aggregate of `outer` is one that puts together pieces which `inner` makes. Any other,
/// such as the spread of random folds' averages, asks about the pieces, and one fold cannot give it.
fn only_merges(outer: &Grouping, inner: &Grouping) -> bool {
    outer.aggregates.iter().all(|merger| {
        let pieces: &[&str] = match parts(&merger.call).0 {
            "sum" => &["sum", "count", "count_if"],
            "min" => &["min"],
            "max" => &["max"],
            "collect_list" | "collect_set" => &["collect_list", "collect_set"],
            _ => &[],
        };
        let mut made = inner.aggregates.iter();
        made.any(|piece| pieces.contains(&parts(&piece.call).0))
    })
}

/// Whether a key is computed only to spread rows. A stored column called `salt` is just data.
fn is_salt(key: &Key) -> bool {
    key.formula.as_ref().is_some_and(|formula| {
        let spreads = formula.contains("hash(") || formula.contains("hash64(");
        key.name.to_lowercase().contains("salt")
            || ["rand(", "randn(", "uniform("]
                .iter()
                .any(|call| formula.contains(call))
            || spreads && (formula.contains('%') || formula.contains("pmod("))
    })
}

pub(super) fn repartition(subject: Subject) -> Option<Advice> {
    let grouping = fold(subject).filter(|grouping| !grouping.keys.is_empty())?;
    let call = subject.profile.needless_repartitions.first()?;
    // One piece of advice is enough, however many folds follow.
    if fold_below(subject.profile, subject.index, |below| {
        below.rows >= FEW_ROWS
    })
    .is_some()
    {
        return None;
    }
    let keys = grouping.key_names();
    Some(Advice {
        kind: "needless_repartition",
        title: "The repartition is not needed",
        message: format!(
            "{call} comes just before a group-by of {}. keyfold combines rows where they are and \
             moves only what is left, so it gains nothing from the call. Delete it.",
            counted(grouping.rows, "row"),
        ),
        code: match subject.is_sql() {
            true => format!("SELECT … FROM … GROUP BY {}", sql_columns(&keys)),
            false => format!("df.groupBy({}).agg(…)", python_columns(&keys)),
        },
        step: subject.index,
    })
}

/// The nearest fold that is `wanted` among those whose rows alone reach a step.
fn fold_below(
    profile: &Profile,
    mut index: usize,
    wanted: impl Fn(&Grouping) -> bool,
) -> Option<(usize, &Grouping)> {
    while let [input] = profile.steps[index].inputs[..] {
        index = input;
        if let Some(grouping) = profile.steps[index]
            .grouping
            .as_ref()
            .filter(|fold| wanted(fold))
        {
            return Some((index, grouping));
        }
    }
    None
}
