//! Advice on the engine's own aggregations.

use super::code::{first_argument, parts};
use super::{Advice, FEW_ROWS, Subject};
use crate::units::{bytes, count, counted, key, percent, ratio, roughly};
use crate::{Api, Grouping, Growth, HeavyKey, Key, Profile};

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
    let grouping = fold(subject).filter(|grouping| !grouping.adds_subtotals())?;
    let lists = grouping.aggregates.iter().filter(|aggregate| {
        matches!(
            parts(&aggregate.call).0,
            "collect_list" | "listagg" | "string_agg"
        ) && aggregate.growth == Growth::Rows
    });
    let list = lists.max_by_key(|list| list.bytes)?;
    let heaviest = subject.step.heavy_keys.first()?;
    let size = (list.bytes as f64 * heaviest.share) as u64;
    // A list that skips most of its key's rows has fewer bytes than they are.
    if !is_outsized(
        grouping,
        heaviest,
        heaviest.rows.min(size),
        grouping.rows,
        size,
    ) {
        return None;
    }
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
        code: last_values(subject, "collect_list", &list.call)?,
        step: subject.index,
    })
}

pub(super) fn growing_set(subject: Subject) -> Option<Advice> {
    let grouping = fold(subject).filter(|grouping| !grouping.adds_subtotals())?;
    let aggregates = grouping.aggregates.iter();
    let distinct = aggregates.filter(|aggregate| aggregate.growth == Growth::DistinctValues);
    let sets = (distinct.clone()).filter(|aggregate| parts(&aggregate.call).0 == "collect_set");
    let set = sets.max_by_key(|set| set.bytes)?;
    let heaviest = subject.step.heavy_keys.first()?;
    // The fold counts the distinct values of all its aggregates together.
    let part = ratio(set.bytes, distinct.map(|aggregate| aggregate.bytes).sum());
    let all = (grouping.distinct_values as f64 * part) as u64;
    let values = surplus(all, grouping.rows.saturating_sub(heaviest.rows))
        .unwrap_or(all / grouping.groups.max(1));
    let size = (set.bytes as f64 * ratio(values, all)) as u64;
    if !is_outsized(grouping, heaviest, values, all, size) {
        return None;
    }
    Some(Advice {
        kind: "growing_list",
        title: "One key's set grows without bound",
        message: format!(
            "{} keeps every distinct value, and the key {} has about {} of them, or {}. If the \
             values of each key's last N rows will do, keep only those, and the state is fixed. \
             If you need only their number, approx_count_distinct keeps none.",
            set.call,
            key(&heaviest.key),
            roughly(values),
            bytes(size),
        ),
        code: last_values(subject, "collect_set", &set.call)?,
        step: subject.index,
    })
}

/// Whether one key's `values`, which take `size` bytes and are among `all`, are worth bounding.
fn is_outsized(grouping: &Grouping, heavy: &HeavyKey, values: u64, all: u64, size: u64) -> bool {
    let ordinary = all.saturating_sub(values) / (grouping.groups.max(2) - 1);
    let is_long = values >= LONG_LIST.max(LONG_LIST_FACTOR * ordinary);
    let is_whale = grouping.whales.iter().any(|whale| whale.key == heavy.key);
    grouping.has_exchanged() && (is_long || is_whale || size >= LARGE_LIST_BYTES)
}

/// The distinct values that must be one key's, if they are most of `all`. The other keys have one
/// for each of their `other_rows` at most.
fn surplus(all: u64, other_rows: u64) -> Option<u64> {
    (all >= 2 * other_rows).then(|| all - other_rows)
}

/// Code that gives `function` the value of `call`, from only the last rows of each key.
fn last_values(subject: Subject, function: &str, call: &str) -> Option<String> {
    let grouping = subject.step.grouping.as_ref()?;
    let code = subject.code(grouping)?;
    let (keys, value) = (
        code.columns(&grouping.key_names()),
        code.column(first_argument(call)),
    );
    Some(match code.is_sql {
        true => format!(
            "SELECT {keys}, {function}({value})\n\
             FROM (SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY time DESC) AS place FROM …)\n\
             WHERE place <= 100 GROUP BY {keys}"
        ),
        false => format!(
            "latest = Window.partitionBy({keys}).orderBy(F.desc(\"time\"))  # your column of times\n\
             last_100 = df.withColumn(\"place\", F.row_number().over(latest)).where(\"place <= 100\")\n\
             last_100.groupBy({keys}).agg(F.{function}({value}))"
        ),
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
    let hot = subject.step.heavy_keys.first().filter(|heavy| heavy.hot);
    let others = hot.map(|hot| grouping.rows.saturating_sub(hot.rows) * counts.count() as u64);
    let has_large_groups = grouping.distinct_values >= SKETCHED_VALUES * grouping.groups
        || others.is_some_and(|others| surplus(grouping.distinct_values, others).is_some());
    if share < 0.5 || all < LARGE_DISTINCT_BYTES || grouping.groups == 0 || !has_large_groups {
        return None;
    }
    let value = parts(&largest.call).1;
    // The sketch takes one value, so several become a struct.
    let code = subject.code(grouping)?;
    let value = match value == first_argument(&largest.call) {
        true => code.column(value),
        false => code.column(&format!("struct({value})")),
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
        code: match code.is_sql {
            true => format!("approx_count_distinct({value}, 0.02)"),
            false => format!("F.approx_count_distinct({value}, rsd=0.02)"),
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
    let finest = long.map_or(grouping, |(_, long)| long);
    let (keys, code) = (finest.key_names(), subject.code(finest)?);
    let filled = ratio(grouping.rows, grouping.groups * slots as u64).min(1.0);
    Some(Advice {
        kind: "wide_pivot",
        title: "The pivot is very wide",
        message: format!(
            "The pivot made {} columns, and {} of their cells have a value. Whatever reads it \
             pays for every cell. Keep the same figures as rows, or pivot only the values you \
             need.",
            count(columns as u64),
            percent(filled),
        ),
        code: match (code.is_sql, keys.split_last()) {
            (true, _) => format!("SELECT {0}, … GROUP BY {0}", code.columns(&keys)),
            (false, Some((pivoted, rest))) if long.is_some() => format!(
                "df.groupBy({}).agg(…)\ndf.groupBy({}).pivot({}, [\"a\", \"b\"]).agg(…)",
                code.columns(&keys),
                code.columns(rest),
                code.column(pivoted),
            ),
            (false, _) => format!("df.groupBy({}, pivoted).agg(…)", code.columns(&keys)),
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
    let (keys, code) = (outer.key_names(), subject.code(inner)?);
    Some(Advice {
        kind: "needless_salt",
        title: "The salt is not needed",
        message: format!(
            "The job groups {} by {}, and then again without it. keyfold already folds a hot key \
             on every thread, so the salt only adds a second aggregation. Group once.",
            counted(inner.rows, "row"),
            salt(inner)?,
        ),
        code: match code.is_sql {
            true => format!(
                "SELECT {0}, {1} FROM … GROUP BY {0}",
                code.columns(&keys),
                code.columns(&calls)
            ),
            false => format!(
                "df.groupBy({}).agg({})",
                code.columns(&keys),
                code.columns(&calls)
            ),
        },
        step: index,
    })
}

/// Whether each aggregate of `outer` is one that puts together pieces which `inner` makes. Any
/// other, such as the spread of random folds' averages, asks about the pieces, and one fold cannot
/// give it.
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
    let code = subject.code(grouping)?;
    let mut repartitions = subject.needless_repartitions.iter();
    let call = &repartitions
        .find(|it| it.key_ids == code.terms.key_ids)?
        .call;
    // Only the first of the folds by these keys reads the repartition.
    let has_same_keys = |below: &Grouping| {
        (below.terms.as_ref()).is_some_and(|terms| terms.key_ids == code.terms.key_ids)
    };
    if fold_below(subject.profile, subject.index, has_same_keys).is_some() {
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
        code: match code.is_sql {
            true => format!("SELECT … FROM … GROUP BY {}", code.columns(&keys)),
            false => format!("df.groupBy({}).agg(…)", code.columns(&keys)),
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
