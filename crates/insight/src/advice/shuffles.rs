//! Advice on the keyed operations of RDDs and Beam pipelines.

use super::{Advice, FEW_ROWS, Subject};
use crate::units::{bytes, counted, key, percent, ratio};
use crate::{Api, KeyedShuffle};

/// Accumulators say something about their function only where each took in this many records.
const RECORDS_PER_ACCUMULATOR: u64 = 10;

/// Values take less room inside a list than each by itself, so this much is as large as the input.
const LARGE_ACCUMULATOR_SHARE: f64 = 0.25;

fn shuffles<'a>(subject: Subject<'a>) -> impl Iterator<Item = &'a KeyedShuffle> {
    let shuffles = subject.step.shuffles.iter();
    shuffles.filter(|shuffle| shuffle.records >= FEW_ROWS)
}

pub(super) fn shuffled_to_reduce(subject: Subject) -> Option<Advice> {
    let mut uncombined = shuffles(subject).filter(|shuffle| !shuffle.combines);
    let (shuffle, function) =
        uncombined.find_map(|shuffle| Some((shuffle, shuffle.reduced_by.as_deref()?)))?;
    let hot = shuffle.heavy_keys.first().filter(|heavy| heavy.hot);
    let hot = hot.map(|hot| {
        format!(
            ", {} of them to the key {}",
            percent(hot.share),
            key(&hot.key)
        )
    });
    Some(Advice {
        kind: "shuffled_to_reduce",
        title: "Values were shuffled only to be reduced",
        message: format!(
            "{} sent {} ({}) across the shuffle{}, and the next step only takes their {function}. \
             Combine them first, and each task sends one value for each key.",
            shuffle.operation,
            counted(shuffle.shipped, "value"),
            bytes(shuffle.shipped_bytes),
            hot.unwrap_or_default(),
        ),
        code: match (shuffle.api, function) {
            (Api::Beam, "len") => "pairs | beam.combiners.Count.PerKey()".into(),
            (Api::Beam, _) => format!("pairs | beam.CombinePerKey({function})"),
            (_, "len") => "pairs.mapValues(lambda _: 1).reduceByKey(operator.add)".into(),
            (_, "sum") => "pairs.reduceByKey(operator.add)".into(),
            _ => format!("pairs.reduceByKey({function})"),
        },
        step: subject.index,
    })
}

pub(super) fn large_accumulator(subject: Subject) -> Option<Advice> {
    let shuffle = shuffles(subject).find(|shuffle| {
        shuffle.combines
            && shuffle.records >= RECORDS_PER_ACCUMULATOR * shuffle.shipped
            && ratio(shuffle.shipped_bytes, shuffle.input_bytes) >= LARGE_ACCUMULATOR_SHARE
            // An accumulator of fixed size is no larger for having taken in more records.
            && ratio(shuffle.shipped_bytes, shuffle.records) >= 1.0
    })?;
    Some(Advice {
        kind: "large_accumulator",
        title: "The accumulators are as large as their input",
        message: format!(
            "{} folded {} (about {}) into {}, which still take {}: they keep the values, so \
             combining saves little. Keep a summary of fixed size, such as the largest N. If you \
             need every value, group them, which never holds a key's values in memory.",
            shuffle.operation,
            counted(shuffle.records, "record"),
            bytes(shuffle.input_bytes),
            counted(shuffle.shipped, "accumulator"),
            bytes(shuffle.shipped_bytes),
        ),
        code: match shuffle.api {
            Api::Beam => "pairs | beam.combiners.Top.PerKey(100)\npairs | beam.GroupByKey()",
            _ => {
                "largest = lambda a, b: heapq.nlargest(100, a + b)\n\
                 pairs.aggregateByKey([], lambda kept, value: largest(kept, [value]), largest)\n\
                 pairs.groupByKey()"
            }
        }
        .into(),
        step: subject.index,
    })
}
