//! What the resolver needs from the engine, and what it gives back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_expr::LogicalPlan;
use keyfold_functions::Typed;
use keyfold_syntax::{Plan, SqlFunction};
use keyfold_types::{PythonFunction, Result, Schema, Semantics};
use keyfold_workers::Environment;

use crate::scope::Scope;

/// A plan that is ready to optimise, with the columns as Spark would describe them.
///
/// The plan's columns match the schema's by position only: their names are opaque and unique.
/// Every expression is fully coerced, so DataFusion's analyzer need not run.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub plan: LogicalPlan,
    pub schema: Schema,
    /// Keeps qualifiers and `df["x"]` working when this plan stands in for a cached frame.
    pub(crate) scope: Option<Arc<Scope>>,
    /// How often the plan reads a table again.
    pub(crate) repeats: usize,
}

impl Resolved {
    /// A source of rows. The plan's columns must have the Arrow types of `schema`.
    pub fn new(plan: LogicalPlan, schema: Schema) -> Self {
        Self {
            plan,
            schema,
            scope: None,
            repeats: 0,
        }
    }

    /// The same columns from another plan, such as a scan of the cached rows.
    pub fn with_plan(&self, plan: LogicalPlan) -> Self {
        Self {
            plan,
            schema: self.schema.clone(),
            scope: self.scope.clone(),
            repeats: 0,
        }
    }

    /// Whether the plan reads a table twice. Only such a plan holds what [`Catalog::defer`] gave.
    pub fn has_repeats(&self) -> bool {
        self.repeats > 0
    }
}

/// What a table's name stands for.
#[derive(Clone, Debug)]
pub enum View {
    /// Made by SQL's `CREATE VIEW`. Spark looks up the names in it again at each use.
    Query(Arc<Plan>),
    /// Made from a DataFrame, and so fixed when it was made. Also any other table.
    Fixed(Resolved),
}

/// A function that SQL defined, and the settings under which it did.
#[derive(Clone, Debug)]
pub struct Defined {
    pub function: Arc<SqlFunction>,
    pub semantics: Semantics,
}

/// The resolver's way to a session. Calls may block: resolve on a thread that is allowed to.
pub trait Catalog {
    fn semantics(&self) -> Semantics;

    /// The value of a setting, if the session has one.
    fn setting(&self, key: &str) -> Option<String>;

    /// The view or table with this name, split at its dots.
    fn view(&self, name: &[String]) -> Result<Option<View>>;

    /// A relation whose rows only the engine can supply: files, local rows, a range and the like.
    fn source(&self, plan: &Plan) -> Result<Resolved>;

    /// The function, or the table function, that is registered under this name. Asked of every
    /// call, so it must be cheap.
    fn python_function(&self, name: &str, is_table: bool) -> Option<Arc<PythonFunction>>;

    /// Asked of every call, so it must be cheap.
    fn sql_function(&self, name: &str) -> Option<Defined>;

    /// The present value of a session variable.
    fn variable(&self, name: &str) -> Option<Typed>;

    /// Where the session's Python runs.
    fn python_environment(&self) -> Arc<Environment>;

    /// The cached form of this plan, if any. Asked of every node, so it must be cheap.
    fn cached(&self, plan: &Plan) -> Option<Resolved>;

    /// Runs a plan whose few rows shape the query, such as the values of a pivot.
    fn collect(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>>;

    /// Runs a plan, and gives a scan of its stored rows and their number.
    fn store(&self, rows: Resolved) -> Result<(Resolved, usize)>;

    /// A scan of a plan's rows, which are stored when this query first reads them.
    fn defer(&self, rows: Resolved) -> Result<Resolved>;

    /// Fails if nobody waits for the query any more, or if a plan of this size can have no room.
    /// Asked of every part, so it must be cheap.
    fn keep_going(&self, plan_bytes: usize) -> Result<()>;

    /// Keeps the values that a pivot has found. As in Spark, they stay those of its DataFrame.
    fn remember(&self, pivot: &Plan, values: &RecordBatch);

    /// What was remembered for this DataFrame, if it is still kept.
    fn recall(&self, pivot: &Plan) -> Option<RecordBatch>;
}
