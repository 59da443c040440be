//! Unresolved plans.
//!
//! Cloning and hashing a plan take constant time. Comparing and dropping one never overflow the
//! stack, however deep it is.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::quality::FixedState;
use keyfold_types::{PythonFunction, Schema};
use recursive::recursive;

use crate::{
    Aggregate, Expr, Join, Missing, Name, Options, Pivot, Read, Sample, SetOperation, SortOrder,
    Statistic, Unpivot,
};

/// A relation, and the id by which a client's columns (`df["a"]`) refer to it.
///
/// Equal plans give the same rows. Ids count only below a join, where they tell the sides apart,
/// so a DataFrame that is built twice equals itself.
#[derive(Clone, Debug)]
pub struct Plan {
    id: Option<i64>,
    node: Arc<Node>,
}

#[derive(Debug)]
struct Node {
    relation: Relation,
    hash: u64,
    /// A digest of the ids of all plans below this one.
    ids: u64,
}

/// What a plan does. Column names in a `String` are as the client wrote them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// One row of no columns: the input of a `SELECT` without `FROM`.
    OneRow,
    /// A view or a common table expression.
    Table {
        name: Name,
        options: Options,
    },
    Read(Read),
    /// Rows sent by the client, as an Arrow IPC stream. The schema overrides the stream's own.
    Local {
        data: Option<Arc<[u8]>>,
        schema: Option<Schema>,
    },
    /// Rows that the client uploaded earlier, by the hashes of their chunks and of their schema.
    CachedLocal {
        data: Vec<String>,
        schema: Option<String>,
    },
    /// A relation that the session holds, such as a checkpoint.
    CachedRemote {
        id: String,
    },
    Range {
        start: i64,
        end: i64,
        step: i64,
        partitions: Option<i32>,
    },
    /// `VALUES`: rows of equal length, in columns `col1`, `col2` and so on.
    Values(Vec<Vec<Expr>>),
    /// A function in `FROM`, such as `range(10)` or `explode(array(1, 2))`.
    TableFunction {
        name: String,
        arguments: Vec<Expr>,
    },

    /// May hold aggregates (then it is a global aggregation), windows and a generator.
    Project {
        input: Plan,
        expressions: Vec<Expr>,
    },
    /// Every expression is an [`Expr::Alias`].
    WithColumns {
        input: Plan,
        columns: Vec<Expr>,
    },
    /// Old and new names, applied in order.
    Rename {
        input: Plan,
        renames: Vec<(String, String)>,
    },
    Drop {
        input: Plan,
        columns: Vec<Expr>,
        names: Vec<String>,
    },
    /// Names every column: `toDF`, and the list in `AS t(a, b)`.
    ToDf {
        input: Plan,
        names: Vec<String>,
    },
    ToSchema {
        input: Plan,
        schema: Schema,
    },
    /// `LATERAL VIEW [OUTER] generator alias AS columns`. No columns means the generator's own.
    LateralView {
        input: Plan,
        generator: Expr,
        outer: bool,
        alias: String,
        columns: Vec<String>,
    },

    Filter {
        input: Plan,
        condition: Expr,
    },
    /// `QUALIFY`: filters a `Project` or an `Aggregate` by its outputs, its inputs and windows.
    Qualify {
        input: Plan,
        condition: Expr,
    },
    /// Sorts within each partition unless `global`.
    Sort {
        input: Plan,
        order: Vec<SortOrder>,
        global: bool,
    },
    /// `count` must be a constant.
    Limit {
        input: Plan,
        count: Expr,
    },
    Offset {
        input: Plan,
        count: Expr,
    },
    Tail {
        input: Plan,
        count: i32,
    },
    Sample(Sample),
    /// One row for each value of `columns`, or of all columns (`DISTINCT`).
    Deduplicate {
        input: Plan,
        columns: Option<Vec<String>>,
    },

    Aggregate(Aggregate),
    Pivot(Pivot),
    Unpivot(Unpivot),
    Transpose {
        input: Plan,
        index: Vec<Expr>,
    },
    Join(Join),
    SetOperation(SetOperation),
    /// A Python function of partitions, of groups, or of the groups of two inputs. Each input
    /// comes with its keys.
    Apply {
        function: Arc<PythonFunction>,
        inputs: Vec<(Plan, Vec<Expr>)>,
    },

    /// `coalesce` when not `shuffle`, and by range when `by` holds [`Expr::Sort`]s.
    Repartition {
        input: Plan,
        partitions: Option<i32>,
        by: Vec<Expr>,
        shuffle: bool,
    },
    /// Each row goes to the partition that `id` names, modulo their number.
    RepartitionById {
        input: Plan,
        partitions: i32,
        id: Expr,
    },
    Hint {
        input: Plan,
        name: String,
        parameters: Vec<Expr>,
    },
    /// Qualifies every column with `name`.
    Alias {
        input: Plan,
        name: String,
    },
    /// Common table expressions. Each sees those before it, and `input` sees them all.
    With {
        input: Plan,
        tables: Vec<(String, Plan)>,
    },
    /// The rows of `first`, and those of `next` for as long as it gives any. It reads the rows of
    /// the level before as the table `name`.
    Recursive {
        name: String,
        first: Plan,
        next: Plan,
        levels: Option<i64>,
    },

    Missing {
        input: Plan,
        operation: Missing,
    },
    Statistic {
        input: Plan,
        statistic: Statistic,
    },
    /// One row with the text of `show`, in a column `show_string`.
    ShowString {
        input: Plan,
        rows: i32,
        truncate: i32,
        vertical: bool,
    },
    /// One row with an HTML table, in a column `html_string`.
    HtmlString {
        input: Plan,
        rows: i32,
        truncate: i32,
    },
}

impl Plan {
    pub fn new(relation: Relation) -> Self {
        let hasher = FixedState::default();
        let ids = relation.inputs().iter().fold(0, |ids: u64, input| {
            hasher.hash_one((ids, input.id, input.node.ids))
        });
        let hash = hasher.hash_one(&relation);
        Self {
            id: None,
            node: Arc::new(Node {
                relation,
                hash,
                ids,
            }),
        }
    }

    pub fn with_id(self, id: Option<i64>) -> Self {
        Self { id, ..self }
    }

    /// Spark Connect's `plan_id`.
    pub fn id(&self) -> Option<i64> {
        self.id
    }

    pub fn relation(&self) -> &Relation {
        &self.node.relation
    }
}

impl From<Relation> for Plan {
    fn from(relation: Relation) -> Self {
        Self::new(relation)
    }
}

impl Relation {
    /// The plans directly below, without the subqueries in expressions.
    pub fn inputs(&self) -> Vec<&Plan> {
        match self {
            Self::OneRow
            | Self::Table { .. }
            | Self::Read(_)
            | Self::Local { .. }
            | Self::CachedLocal { .. }
            | Self::CachedRemote { .. }
            | Self::Range { .. }
            | Self::Values(_)
            | Self::TableFunction { .. } => Vec::new(),
            Self::Join(Join { left, right, .. })
            | Self::SetOperation(SetOperation { left, right, .. }) => vec![left, right],
            Self::Recursive { first, next, .. } => vec![first, next],
            Self::Apply { inputs, .. } => inputs.iter().map(|(plan, _)| plan).collect(),
            Self::With { input, tables } => {
                tables.iter().map(|(_, plan)| plan).chain([input]).collect()
            }
            Self::Project { input, .. }
            | Self::WithColumns { input, .. }
            | Self::Rename { input, .. }
            | Self::Drop { input, .. }
            | Self::ToDf { input, .. }
            | Self::ToSchema { input, .. }
            | Self::LateralView { input, .. }
            | Self::Filter { input, .. }
            | Self::Qualify { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. }
            | Self::Offset { input, .. }
            | Self::Tail { input, .. }
            | Self::Sample(Sample { input, .. })
            | Self::Deduplicate { input, .. }
            | Self::Aggregate(Aggregate { input, .. })
            | Self::Pivot(Pivot { input, .. })
            | Self::Unpivot(Unpivot { input, .. })
            | Self::Transpose { input, .. }
            | Self::Repartition { input, .. }
            | Self::RepartitionById { input, .. }
            | Self::Hint { input, .. }
            | Self::Alias { input, .. }
            | Self::Missing { input, .. }
            | Self::Statistic { input, .. }
            | Self::ShowString { input, .. }
            | Self::HtmlString { input, .. } => vec![input],
        }
    }
}

impl PartialEq for Plan {
    #[recursive]
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.node, &other.node);
        Arc::ptr_eq(a, b)
            || (a.hash == b.hash
                && (a.ids == b.ids || !matches!(a.relation, Relation::Join(_)))
                && a.relation == b.relation)
    }
}

impl Eq for Plan {}

impl Hash for Plan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.node.hash);
    }
}

impl Drop for Node {
    #[recursive]
    fn drop(&mut self) {
        self.relation = Relation::OneRow;
    }
}
