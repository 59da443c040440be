//! A session as the resolver sees it, and a record of what a plan turned out to read.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::FutureExt;
use keyfold_functions::Typed;
use keyfold_resolve::{Catalog, Defined, Resolved, View};
use keyfold_syntax::{Plan, Read, Relation};
use keyfold_types::limits::check_plan_bytes;
use keyfold_types::{DataType, Error, ErrorKind, Field, PythonFunction, Result, Schema, Semantics};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::python::FunctionName;
use super::repeats::Renewed;
use super::views::ViewId;
use super::{Session, local};
use crate::files;
use crate::operator::Series;
use crate::show::Preview;
use crate::source::{Cached, Rows};

/// What a resolved plan depends on, besides its own text. If one of these changes, it is stale.
#[derive(Clone, Debug, Default)]
pub(super) struct Reads {
    pub(super) views: Vec<ViewId>,
    pub(super) functions: Vec<FunctionName>,
    /// Whether it read a variable or called a function of SQL's.
    pub(super) definitions: bool,
    paths: Vec<PathBuf>,
}

impl Reads {
    /// Whether a change to `path` can change what was read.
    pub(super) fn touches(&self, path: &str) -> bool {
        let path = fixed_prefix(path);
        self.paths
            .iter()
            .any(|read| read.starts_with(&path) || path.starts_with(read))
    }
}

/// The absolute path, up to its first wildcard.
fn fixed_prefix(path: &str) -> PathBuf {
    let path = PathBuf::from(keyfold_files::locate(path).unwrap_or_else(|_| path.into()));
    // Each of S3's schemes means the same bucket.
    let path = match path.is_absolute() {
        true => path,
        false => Path::new("s3:").join(path.iter().skip(1).collect::<PathBuf>()),
    };
    let is_fixed = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
    path.iter().take_while(is_fixed).collect()
}

/// Resolves on a thread that may block, since the resolver waits for files and for small queries.
pub(super) async fn resolve(session: &Session, plan: &Plan) -> Result<(Resolved, Reads)> {
    let cancellation = CancellationToken::new();
    let _cancel_on_drop = cancellation.clone().drop_guard();
    loop {
        let (own, plan, cancellation) = (session.clone(), plan.clone(), cancellation.clone());
        let task = tokio::task::spawn_blocking(move || {
            let environment = Environment {
                semantics: own.settings().semantics(),
                session: own,
                cancellation,
                reads: RefCell::default(),
                tables: RefCell::default(),
                renewed: RefCell::default(),
                has_run: Cell::new(false),
                lacking: Cell::new(None),
            };
            let resolved = keyfold_resolve::resolve(&plan, &environment)
                .map_err(|error| files::explain_missing(error, &environment.tables.borrow()));
            if environment.session.2.is_making() {
                // This thread may now be idle, and would keep all that it has freed.
                environment.session.0.engine.resources.memory.trim();
            }
            let reads = environment.reads.into_inner();
            (resolved, reads, environment.lacking.get())
        });
        match task.await.map_err(Error::internal)? {
            (_, _, Some(bytes)) => session.claim_for_plan(bytes).await?,
            (resolved, reads, None) => return Ok((resolved?, reads)),
        }
    }
}

struct Environment {
    session: Session,
    semantics: Semantics,
    cancellation: CancellationToken,
    reads: RefCell<Reads>,
    /// The files that have been opened.
    tables: RefCell<Vec<Arc<dyn TableProvider>>>,
    renewed: RefCell<Renewed>,
    /// Whether it has run a query, which must not be done twice.
    has_run: Cell<bool>,
    /// The bytes to wait for before starting again. Waiting here would hold a thread, and its heap.
    lacking: Cell<Option<usize>>,
}

impl Catalog for Environment {
    fn semantics(&self) -> Semantics {
        self.semantics.clone()
    }

    fn setting(&self, key: &str) -> Option<String> {
        self.session.settings().get_option(key)
    }

    fn view(&self, name: &[String]) -> Result<Option<View>> {
        let Some(view) = self.session.find_view(name) else {
            return Ok(None);
        };
        let mut reads = self.reads.borrow_mut();
        reads.views.push(view.id);
        let Some((resolved, view_reads)) = &view.fixed else {
            return Ok(Some(View::Query(Arc::new(view.plan.clone()))));
        };
        reads.paths.extend_from_slice(&view_reads.paths);
        // The frame may have been cached since. Its plan is the same only if its names mean the same.
        let cache = self
            .session
            .0
            .caches
            .find(&view.plan)
            .filter(|cache| cache.reads.views == view_reads.views);
        let cache = cache.filter(|cache| cache.semantics == self.semantics);
        let mut rows = cache.as_ref().map_or(resolved, |cache| &cache.scan).clone();
        if rows.has_repeats() {
            rows.plan = self.renewed.borrow_mut().renew(&rows.plan)?;
        }
        Ok(Some(View::Fixed(rows)))
    }

    fn source(&self, plan: &Plan) -> Result<Resolved> {
        match plan.relation() {
            Relation::Read(read) => self.files(read),
            Relation::Local { data, schema } => local::inline(data.as_deref(), schema.as_ref()),
            Relation::CachedLocal { data, schema } => {
                self.session.uploaded(data, schema.as_deref())
            }
            Relation::CachedRemote { id } => self
                .session
                .0
                .checkpoints
                .lock()
                .get(id)
                .cloned()
                .ok_or_else(|| {
                    Error::analysis(
                        "CONNECT_INVALID_PLAN.DATAFRAME_NOT_FOUND",
                        format!("No DataFrame has the id {id}."),
                    )
                    .with_hint("A checkpoint lasts only as long as its session. Compute it again.")
                }),
            Relation::Range {
                start,
                end,
                step,
                partitions,
            } => range(*start, *end, *step, *partitions),
            Relation::ShowString {
                input,
                rows,
                truncate,
                vertical,
            } => {
                let preview = self.preview(input, *rows, *truncate)?;
                text(
                    "show_string",
                    if *vertical {
                        preview.vertical()
                    } else {
                        preview.table()
                    },
                )
            }
            Relation::HtmlString {
                input,
                rows,
                truncate,
            } => text("html_string", self.preview(input, *rows, *truncate)?.html()),
            _ => Err(Error::internal(
                "The engine was asked for a relation that is not a source.",
            )),
        }
    }

    fn python_function(&self, name: &str, is_table: bool) -> Option<Arc<PythonFunction>> {
        let (name, function) = self.session.0.python.find(name, is_table)?;
        self.reads.borrow_mut().functions.push(name);
        Some(function)
    }

    fn sql_function(&self, name: &str) -> Option<Defined> {
        let function = self.session.0.definitions.function(name)?;
        self.reads.borrow_mut().definitions = true;
        Some(function)
    }

    fn variable(&self, name: &str) -> Option<Typed> {
        let value = self.session.0.definitions.variable(name)?;
        self.reads.borrow_mut().definitions = true;
        Some(value)
    }

    fn python_environment(&self) -> Arc<keyfold_workers::Environment> {
        self.session.python_environment()
    }

    fn cached(&self, plan: &Plan) -> Option<Resolved> {
        let cache = self.session.0.caches.find(plan)?;
        // Another session may have replaced a global view.
        if cache.semantics != self.semantics || !self.session.has_views(&cache.reads) {
            return None;
        }
        let mut reads = self.reads.borrow_mut();
        reads.views.extend_from_slice(&cache.reads.views);
        reads.functions.extend_from_slice(&cache.reads.functions);
        reads.definitions |= cache.reads.definitions;
        reads.paths.extend_from_slice(&cache.reads.paths);
        Some(cache.scan.clone())
    }

    fn collect(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        self.has_run.set(true);
        self.wait_for(self.session.query()?.collect(plan))
    }

    fn store(&self, rows: Resolved) -> Result<(Resolved, usize)> {
        self.has_run.set(true);
        let cached = Cached::new(rows.plan, true);
        self.wait_for(self.session.query()?.fill(&cached))?;
        let count = cached.rows();
        let count = count.ok_or_else(|| Error::internal("Rows were not stored."))?;
        // On a cluster the rows may be lost, and so need their origin.
        let stored = cached.filled().map_or(Rows::Cached(cached), Rows::Stored);
        Ok((stored.resolved(rows.schema)?, count))
    }

    fn defer(&self, rows: Resolved) -> Result<Resolved> {
        let stored = Rows::Cached(Cached::repeat(rows.plan.clone()));
        Ok(rows.with_plan(stored.scan(&rows.schema)?))
    }

    fn keep_going(&self, plan_bytes: usize) -> Result<()> {
        if self.cancellation.is_cancelled() || self.lacking.get().is_some() {
            return Err(crate::interrupted());
        }
        check_plan_bytes(plan_bytes)?;
        let claim = &self.session.2;
        if !claim.lacks(plan_bytes) {
            return Ok(());
        }
        if claim.is_making() || self.has_run.get() {
            return self.wait_for(claim.grow(plan_bytes));
        }
        claim.grow(plan_bytes).now_or_never().unwrap_or_else(|| {
            self.lacking.set(Some(plan_bytes));
            Err(crate::interrupted())
        })
    }

    fn remember(&self, pivot: &Plan, values: &RecordBatch) {
        self.session
            .0
            .pivots
            .remember(pivot, &self.semantics, values);
    }

    fn recall(&self, pivot: &Plan) -> Option<RecordBatch> {
        self.session.0.pivots.recall(pivot, &self.semantics)
    }
}

impl Environment {
    fn wait_for<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = Handle::current().block_on(self.cancellation.run_until_cancelled(work));
        outcome.unwrap_or_else(|| Err(crate::interrupted()))
    }

    fn files(&self, read: &Read) -> Result<Resolved> {
        let request = self.session.read_request(read)?;
        let option = request
            .options
            .iter()
            .filter(|(key, _)| key.eq_ignore_ascii_case("path"));
        let paths = request.paths.iter().chain(option.map(|(_, path)| path));
        self.reads
            .borrow_mut()
            .paths
            .extend(paths.map(|path| fixed_prefix(path)));

        let (table, schema) = self.wait_for(files::open(request))?;
        self.tables.borrow_mut().push(table.clone());
        let scan = LogicalPlanBuilder::scan("files", provider_as_source(table), None)?.build()?;
        Ok(Resolved::new(scan, schema))
    }

    fn preview(&self, input: &Plan, rows: i32, truncate: i32) -> Result<Preview> {
        let [rows, truncate] = [rows, truncate].map(|count| usize::try_from(count).unwrap_or(0));
        let Resolved { plan, schema, .. } = keyfold_resolve::resolve(input, self)?;
        // One row more tells whether there are more.
        let batches = self.collect(
            LogicalPlanBuilder::from(plan)
                .limit(0, Some(rows + 1))?
                .build()?,
        )?;
        Preview::new(&schema, &batches, rows, truncate, &self.semantics)
    }
}

fn range(start: i64, end: i64, step: i64, partitions: Option<i32>) -> Result<Resolved> {
    let invalid = |message, hint| {
        Error::new(
            ErrorKind::IllegalArgument,
            "INVALID_PARAMETER_VALUE",
            message,
        )
        .with_hint(hint)
    };
    if step == 0 {
        return Err(invalid(
            "The step of a range cannot be 0.",
            "Give a positive or a negative step.",
        ));
    }
    if partitions.is_some_and(|partitions| partitions <= 0) {
        return Err(invalid(
            "The partitions of a range must be positive.",
            "Leave numPartitions out.",
        ));
    }
    let rows = if (end > start) == (step > 0) {
        end.abs_diff(start).div_ceil(step.unsigned_abs())
    } else {
        0
    };
    let rows = Rows::Range(
        Series { start, step, rows },
        partitions.map(|count| count as usize),
    );
    rows.resolved(Schema::new([Field::new("id", DataType::Long, false)]))
}

fn text(name: &str, text: String) -> Result<Resolved> {
    let schema = Schema::new([Field::new(name, DataType::String, false)]);
    let batch = RecordBatch::try_new(
        schema.to_arrow(),
        vec![Arc::new(StringViewArray::from(vec![text]))],
    )?;
    Rows::Local(vec![batch]).resolved(schema)
}
