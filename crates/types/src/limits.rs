//! How large a request may be. `docs/limits.md` tells users the same.
//!
//! Each limit is checked before the work that it bounds, so a refusal is quick. Together they keep
//! every recursion over a message, a plan, an expression or a type within [`STACK_BYTES`].

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{DataType, Error, ErrorKind, Result};

/// The stack of each thread that decodes, plans, runs or prints a query. Only the part that a query
/// reaches takes memory.
pub const STACK_BYTES: usize = 512 << 20;

pub struct Limit {
    pub most: usize,
    kind: ErrorKind,
    condition: &'static str,
    /// The words before the number, and those after it.
    words: [&'static str; 2],
    hint: &'static str,
}

const CUT_THE_PLAN: &str = "Cut the plan with df.localCheckpoint() every so often, or add many \
                            columns at once with withColumns or select.";

/// Twice what a PySpark client will send, and counted again after decompression.
pub const MESSAGE_BYTES: Limit = Limit {
    most: 256 << 20,
    kind: ErrorKind::IllegalArgument,
    condition: "CONNECT_INVALID_PLAN.PLAN_SIZE_LARGER_THAN_MAX",
    words: ["The request has", "bytes"],
    hint: "Keep data out of the plan: read it from a file, or give a function a broadcast.",
};

/// Its tokens take up to a hundred times as much.
pub const SQL_BYTES: Limit = Limit {
    most: 8 << 20,
    kind: ErrorKind::Parse,
    condition: "FAILED_TO_PARSE_TOO_COMPLEX",
    words: ["The SQL text has", "bytes"],
    hint: "Put long lists of values in a DataFrame, and join with it.",
};

pub const SQL_DEPTH: Limit = Limit {
    most: 2_000,
    kind: ErrorKind::Parse,
    condition: "FAILED_TO_PARSE_TOO_COMPLEX",
    words: ["The SQL text nests", "levels deep"],
    hint: "Compute the inner parts as columns or views of their own.",
};

pub const PLAN_DEPTH: Limit = Limit {
    most: 20_000,
    kind: ErrorKind::Analysis,
    condition: "QUERY_TOO_LARGE.PLAN_DEPTH",
    words: ["The query chains", "operations"],
    hint: CUT_THE_PLAN,
};

pub const PLAN_SIZE: Limit = Limit {
    most: 100_000,
    kind: ErrorKind::Analysis,
    condition: "QUERY_TOO_LARGE.PLAN_SIZE",
    words: ["The query has", "operations"],
    hint: "A DataFrame or view counts each time that it is used. Keep the rows of those that \
           are used again with df.localCheckpoint().",
};

pub const EXPRESSION_DEPTH: Limit = Limit {
    most: 20_000,
    kind: ErrorKind::Analysis,
    condition: "QUERY_TOO_LARGE.EXPRESSION_DEPTH",
    words: ["An expression nests", "levels deep"],
    hint: "Compute the inner parts as columns of their own. For a list of values, use isin.",
};

/// Each takes a few hundred bytes while the query is planned.
pub const PARTS: Limit = Limit {
    most: 2_000_000,
    kind: ErrorKind::Analysis,
    condition: "QUERY_TOO_LARGE.PARTS",
    words: ["The query has", "values, calls and columns"],
    hint: "Put long lists of values in a DataFrame, and give an expression that is used again a \
           column of its own. df.localCheckpoint() cuts a long plan.",
};

pub const COLUMNS: Limit = Limit {
    most: 30_000,
    kind: ErrorKind::Analysis,
    condition: "QUERY_TOO_LARGE.COLUMNS",
    words: ["A table or a type has", "columns or fields"],
    hint: "Keep so many values in rows, or in an array or a map.",
};

/// Arrow's readers stop at 64 levels, and a struct's JSON form can be read up to 42.
pub const TYPE_DEPTH: Limit = Limit {
    most: 40,
    kind: ErrorKind::Analysis,
    condition: "QUERY_TOO_LARGE.TYPE_DEPTH",
    words: ["A type nests", "levels deep"],
    hint: "Keep the inner levels as JSON text, or as columns of their own.",
};

impl Limit {
    pub fn check(&self, count: usize) -> Result<()> {
        match count <= self.most {
            true => Ok(()),
            false => Err(self.exceeded()),
        }
    }

    #[cold]
    pub fn exceeded(&self) -> Error {
        let (most, [subject, unit]) = (self.most, self.words);
        let message = format!("{subject} more than {most} {unit}, which is keyfold's limit.");
        Error::new(self.kind, self.condition, message).with_hint(self.hint)
    }
}

static PLAN_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Sets how much memory one query's plan may take, for the whole process.
pub fn fit_plans_to(bytes: usize) {
    PLAN_BYTES.store(bytes, Ordering::Relaxed);
}

/// Checks what a query will take, by an estimate, to be decoded, parsed and planned. None of that
/// can spill.
pub fn check_plan_bytes(bytes: usize) -> Result<()> {
    let most = PLAN_BYTES.load(Ordering::Relaxed);
    if bytes <= most {
        return Ok(());
    }
    let message = format!(
        "The query has so many columns, values or operations that its plan would take more than \
         the {} MiB that the memory limit leaves for one.",
        most >> 20
    );
    Err(
        Error::analysis("QUERY_TOO_LARGE.MEMORY", message).with_hint(
            "Raise --memory-limit, or split the query: work on fewer columns at a time, put long \
         lists of values in a DataFrame, or cut a long plan with df.localCheckpoint().",
        ),
    )
}

/// Checks a type's depth and its number of fields, without visiting more of them than may be.
pub fn check_type(data_type: &DataType) -> Result<()> {
    fn visit(data_type: &DataType, depth: usize, fields: &mut usize) -> Result<()> {
        TYPE_DEPTH.check(depth)?;
        let mut inside = |inner| {
            *fields += 1;
            COLUMNS.check(*fields)?;
            visit(inner, depth + 1, fields)
        };
        match data_type {
            DataType::Array { element, .. } => inside(element),
            DataType::Map { key, value, .. } => inside(key).and_then(|()| inside(value)),
            DataType::Struct(schema) => schema.iter().try_for_each(|it| inside(&it.data_type)),
            _ => Ok(()),
        }
    }
    visit(data_type, 0, &mut 0)
}
