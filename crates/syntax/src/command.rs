//! What a session does at once rather than lazily: writes, views, settings and catalog calls.

use std::sync::Arc;

use keyfold_types::{Error, PythonFunction, Result, SaveMode};

use crate::{Definition, Name, Options, Plan};

/// What SQL text stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Query(Plan),
    Command(Command),
}

/// A command answers with rows, though most with none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Write(Write),
    /// Lets SQL call a Python function by its name.
    RegisterFunction(Arc<PythonFunction>),
    Define(Definition),
    /// A temporary view.
    CreateView {
        name: String,
        input: Plan,
        global: bool,
        replace: bool,
    },
    DropView {
        name: Name,
        if_exists: bool,
    },
    /// As in Spark, this drops a temporary view as well.
    DropTable {
        name: Name,
        if_exists: bool,
    },
    /// With a `query`, it is also made a temporary view.
    CacheTable {
        name: Name,
        query: Option<Plan>,
        lazy: bool,
    },
    UncacheTable {
        name: Name,
        if_exists: bool,
    },
    ClearCache,
    RefreshTable {
        name: Name,
    },
    RefreshPath {
        path: String,
    },
    /// Shows every setting, shows one, or sets one. Answers with `key` and `value`.
    Set {
        key: Option<String>,
        value: Option<String>,
    },
    /// Resets one setting, or all.
    Reset {
        key: Option<String>,
    },
    /// `USE` and `setCurrentDatabase`.
    UseDatabase {
        name: Name,
    },
    /// Answers with `plan`.
    Explain {
        input: Plan,
        mode: ExplainMode,
    },
    /// Of a view or a query. Answers with `col_name`, `data_type` and `comment`.
    Describe {
        input: Plan,
    },
    /// Answers with `col_name`.
    ShowColumns {
        input: Plan,
    },
    /// Answers with `namespace`, `tableName` (`viewName` if `views`) and `isTemporary`.
    ShowTables {
        database: Option<Name>,
        pattern: Option<String>,
        views: bool,
    },
    /// Answers with `namespace`.
    ShowDatabases {
        pattern: Option<String>,
    },
    /// Answers with `function`.
    ShowFunctions {
        pattern: Option<String>,
    },
    Catalog(Catalog),
}

/// The calls of `spark.catalog` that answer in a form of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Catalog {
    CurrentCatalog,
    SetCurrentCatalog {
        name: String,
    },
    ListCatalogs {
        pattern: Option<String>,
    },
    CurrentDatabase,
    ListDatabases {
        pattern: Option<String>,
    },
    GetDatabase {
        name: Name,
    },
    DatabaseExists {
        name: Name,
    },
    /// With `views`, saved tables are left out.
    ListTables {
        database: Option<Name>,
        pattern: Option<String>,
        views: bool,
    },
    GetTable {
        name: Name,
    },
    TableExists {
        name: Name,
    },
    ListColumns {
        table: Name,
    },
    ListFunctions {
        pattern: Option<String>,
    },
    GetFunction {
        name: Name,
    },
    FunctionExists {
        name: Name,
    },
    DropTempView {
        name: String,
        global: bool,
    },
    IsCached {
        name: Name,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub input: Plan,
    /// `None` means `spark.sql.sources.default`.
    pub format: Option<String>,
    pub target: WriteTarget,
    pub mode: SaveMode,
    pub partition_by: Vec<String>,
    pub options: Options,
}

impl Write {
    /// Refuses a write that names its folder twice, since one of the two would go unheeded.
    pub fn with_one_path(self) -> Result<Self> {
        match self.target {
            WriteTarget::Path(Some(_)) if has_path(&self.options) => Err(two_paths()),
            _ => Ok(self),
        }
    }
}

pub(crate) fn has_path(options: &Options) -> bool {
    options.keys().any(|key| key.eq_ignore_ascii_case("path"))
}

pub(crate) fn two_paths() -> Error {
    Error::analysis(
        "DUPLICATE_CLAUSES",
        "The folder to write to is given twice.",
    )
    .with_hint("Give it once: as the argument, as LOCATION or as the option `path`.")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteTarget {
    /// `None` leaves it to the option `path`, or to a format that needs none, such as `noop`.
    Path(Option<String>),
    /// `saveAsTable`, or `insertInto` if `insert`.
    Table { name: Name, insert: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExplainMode {
    #[default]
    Simple,
    Extended,
    Codegen,
    Cost,
    /// Runs the query, and tells what each operator moved and held.
    Analyze,
    Formatted,
}
