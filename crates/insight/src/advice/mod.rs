//! What a profile's figures say that the job's author could do better.
//!
//! Each rule needs a measured cost, so a healthy job gets none. No rule changes what a job groups
//! by, and none counts the number of groups against it: the engine copes with any number.

mod code;
mod folds;
mod shuffles;

use serde::Serialize;

use self::code::Code;
use crate::units::{bytes, counted};
use crate::{Api, Grouping, Profile, Repartition, Role, Step};

/// Python takes seconds, and several times the memory, to make objects of a result this large.
const LARGE_RESULT_ROWS: u64 = 1_000_000;
const LARGE_RESULT_BYTES: u64 = 64 << 20;

/// Below this many rows, nothing that a job does is worth changing.
const FEW_ROWS: u64 = 10_000;

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// The rule, for programs.
    pub kind: &'static str,
    pub title: &'static str,
    /// What was measured, and what to do about it.
    pub message: String,
    pub code: String,
    /// The position of the step that it is about.
    pub step: usize,
}

/// A step in its profile.
#[derive(Clone, Copy)]
struct Subject<'a> {
    profile: &'a Profile,
    index: usize,
    step: &'a Step,
    needless_repartitions: &'a [Repartition],
}

const RULES: [fn(Subject) -> Option<Advice>; 9] = [
    folds::growing_list,
    folds::growing_set,
    folds::exact_distinct,
    folds::wide_pivot,
    folds::salting,
    folds::repartition,
    shuffles::shuffled_to_reduce,
    shuffles::large_accumulator,
    large_result,
];

pub(crate) fn advise(profile: &Profile, needless_repartitions: &[Repartition]) -> Vec<Advice> {
    let mut all: Vec<Advice> = Vec::new();
    for rule in RULES {
        for (index, step) in profile.steps.iter().enumerate() {
            let advice = rule(Subject {
                profile,
                index,
                step,
                needless_repartitions,
            });
            // On a cluster, both halves of an aggregation may earn the same advice.
            all.extend(advice.filter(|new| all.iter().all(|old| old.code != new.code)));
        }
    }
    all
}

impl Subject<'_> {
    /// Writes the keys and calls of `grouping` in the language of the job.
    fn code(self, grouping: &Grouping) -> Option<Code<'_>> {
        Some(Code {
            terms: grouping.terms.as_ref()?,
            is_sql: self.profile.origin.api == Api::Sql,
        })
    }
}

fn large_result(subject: Subject) -> Option<Advice> {
    let (step, origin) = (subject.step, &subject.profile.origin);
    let (rows, size) = (step.figures.rows_in.total, step.figures.bytes_in.total);
    let is_held = step.role == Role::Sink && step.name == "Collect" && !origin.iterates();
    if !is_held || (rows < LARGE_RESULT_ROWS && size < LARGE_RESULT_BYTES) {
        return None;
    }
    let code = match origin.api {
        Api::Beam => return None,
        Api::Sql if origin.action == "sql" => {
            "keyfold sql \"…\" --output result.parquet\nkeyfold sql \"… LIMIT 100\""
        }
        Api::Rdd => "rdd.saveAsTextFile(\"result\")\nrdd.take(100)",
        Api::DataFrame | Api::Sql => "df.write.parquet(\"result\")\ndf.limit(100).collect()",
    };
    // An RDD's rows are chunks of records.
    let amount = match origin.api {
        Api::Rdd => bytes(size),
        _ => format!("{} ({})", counted(rows, "row"), bytes(size)),
    };
    Some(Advice {
        kind: "large_result",
        title: "A large result was collected",
        message: format!(
            "The query sent {amount} to its client. Write the result to files, or limit it to the \
             rows that you will look at."
        ),
        code: code.into(),
        step: subject.index,
    })
}
