//! The state of one resolution, and the small moves from which every relation is built.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion_expr::{Expr, JoinType};
use keyfold_functions::{CastMode, Typed};
use keyfold_syntax::{Name, Plan, Read};
use keyfold_types::{DataType, Error, ErrorKind, Result, Semantics, same_name};

use crate::expression::{Enclosing, Grouping};
use crate::extent::Extent;
use crate::reference::with_nearest_functions;
use crate::relation::{CommonTable, Repeats};
use crate::scope::{Column, ColumnRef, Scope};
use crate::steps::{Step, StepId, Steps};
use crate::{Catalog, Resolved};

/// Resolves a DataFrame's plan or a parsed query. Blocks whenever the catalog does.
pub fn resolve(plan: &Plan, catalog: &dyn Catalog) -> Result<Resolved> {
    let mut resolver = Resolver::new(catalog, Cache::Unused);
    match resolver.query(plan) {
        // A filter or a sort may name a column that its input dropped, which a cache lacks.
        Err(error) if resolver.cache == Cache::Used && error.kind() == ErrorKind::Analysis => {
            drop(resolver);
            Resolver::new(catalog, Cache::Ignored).query(plan)
        }
        result => result,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cache {
    Unused,
    Used,
    Ignored,
}

/// A resolved relation: the step that gives its rows, and the names of its columns.
#[derive(Clone)]
pub(crate) struct Rows {
    pub step: StepId,
    pub scope: Scope,
}

pub(crate) struct Resolver<'a> {
    pub catalog: &'a dyn Catalog,
    pub semantics: Semantics,
    pub cache: Cache,
    pub steps: Steps,
    pub extent: Extent,
    pub repeats: Repeats,
    pub groupings: Vec<Grouping>,
    /// The common table expressions in sight, innermost last.
    pub tables: Vec<CommonTable>,
    /// How many there have been.
    pub tables_defined: usize,
    /// The queries around the subquery at hand, innermost last.
    pub enclosing: Vec<Enclosing>,
    /// The views whose queries are being resolved.
    pub open_views: Vec<Name>,
    /// The SQL functions whose bodies are being resolved.
    pub open_functions: Vec<String>,
    /// How many rows of the next relation a `LIMIT` above it can use.
    pub rows_wanted: Option<usize>,
    /// What each step that scans files was asked to read.
    pub reads: HashMap<StepId, Read>,
}

impl<'a> Resolver<'a> {
    fn new(catalog: &'a dyn Catalog, cache: Cache) -> Self {
        Self {
            catalog,
            semantics: catalog.semantics(),
            cache,
            steps: Steps::default(),
            extent: Extent::default(),
            repeats: Repeats::default(),
            groupings: Vec::new(),
            tables: Vec::new(),
            tables_defined: 0,
            enclosing: Vec::new(),
            open_views: Vec::new(),
            open_functions: Vec::new(),
            rows_wanted: None,
            reads: HashMap::new(),
        }
    }

    fn query(&mut self, plan: &Plan) -> Result<Resolved> {
        let rows = self.relation(plan)?;
        self.finish(rows)
    }

    /// Fails once the query is cancelled, or has outgrown memory.
    pub fn keep_going(&self) -> Result<()> {
        self.catalog.keep_going(self.extent.bytes(&self.steps))
    }

    pub fn finish(&self, Rows { step, scope }: Rows) -> Result<Resolved> {
        Ok(Resolved {
            repeats: self.repeats.count(),
            plan: self.steps.lower(step, &scope.columns, self.catalog)?,
            schema: scope
                .columns
                .iter()
                .map(|column| column.field.clone())
                .collect(),
            scope: Some(Arc::new(scope)),
        })
    }

    /// Runs a step now, for values that decide the shape of the query.
    pub fn collect(&self, step: StepId, columns: &[ColumnRef]) -> Result<RecordBatch> {
        let plan = self.steps.lower(step, columns, self.catalog)?;
        let empty = Arc::clone(plan.schema().inner());
        let batches = self.catalog.collect(plan)?;
        let schema = batches.first().map_or(empty, RecordBatch::schema);
        Ok(concat_batches(&schema, &batches)?)
    }

    /// A setting that holds a count, or `default`.
    pub fn count_setting(&self, key: &str, default: usize) -> usize {
        let value = self.catalog.setting(key);
        value
            .and_then(|value| value.trim().parse().ok())
            .unwrap_or(default)
    }

    pub fn same_name(&self, a: &str, b: &str) -> bool {
        same_name(a, b, self.semantics.case_sensitive)
    }

    pub fn call(&self, name: &str, arguments: impl Into<Vec<Typed>>) -> Result<Typed> {
        keyfold_functions::call(name, arguments.into(), &self.semantics)
            .map_err(|error| with_nearest_functions(error, name))
    }

    pub fn cast(&self, value: Typed, to: &DataType) -> Result<Typed> {
        keyfold_functions::cast(value, to, CastMode::of(&self.semantics), &self.semantics)
    }

    pub fn coerce(&self, value: Typed, to: &DataType) -> Result<Typed> {
        keyfold_functions::coerce(value, to, &self.semantics)
    }

    pub fn normalize(&self, value: Typed) -> Result<Typed> {
        keyfold_functions::normalize(value, &self.semantics)
    }

    /// Joins `values` by an associative operator, in a tree that is as shallow as can be.
    pub fn combine(&self, operator: &str, mut values: Vec<Typed>) -> Result<Option<Typed>> {
        if values.len() < 2 {
            return Ok(values.pop());
        }
        let right = values.split_off(values.len() / 2);
        let halves = [
            self.combine(operator, values)?,
            self.combine(operator, right)?,
        ];
        self.call(operator, halves.into_iter().flatten().collect::<Vec<_>>())
            .map(Some)
    }

    /// A column with an id of its own, which no step defines yet.
    pub fn new_column(&mut self, name: &str, data_type: DataType, nullable: bool) -> ColumnRef {
        Column::new(
            self.steps.new_id(name),
            keyfold_types::Field::new(name, data_type, nullable),
        )
    }

    pub fn column_like(&mut self, value: &Typed) -> ColumnRef {
        self.new_column(&value.name, value.data_type.clone(), value.nullable)
    }

    /// Adds a step that puts `value` in a new column.
    pub fn compute(&mut self, step: &mut StepId, value: Typed) -> ColumnRef {
        let column = self.column_like(&value);
        self.define(step, &column, value.expr);
        column
    }

    pub fn define(&mut self, step: &mut StepId, column: &Column, value: Expr) {
        let (input, id) = (*step, column.id.clone());
        *step = self.steps.push(Step::Compute { input, id, value });
    }

    /// The column that holds `value`: a new one, unless it is a column already.
    pub fn store(&mut self, step: &mut StepId, value: Typed) -> ColumnRef {
        match &value.expr {
            Expr::Column(column) => {
                let field = keyfold_types::Field::new(value.name, value.data_type, value.nullable);
                Column::new(column.name.clone(), field)
            }
            _ => self.compute(step, value),
        }
    }

    pub fn keep(&mut self, input: StepId, condition: Typed) -> StepId {
        let condition = condition.expr;
        self.steps.push(Step::Filter { input, condition })
    }

    pub fn limit(&mut self, input: StepId, skip: usize, fetch: Option<usize>) -> StepId {
        self.steps.push(Step::Limit { input, skip, fetch })
    }

    pub fn join_steps(
        &mut self,
        left: StepId,
        right: StepId,
        join_type: JoinType,
        conditions: Vec<Typed>,
    ) -> StepId {
        self.steps.push(Step::Join {
            left,
            right,
            join_type,
            condition: all_of(conditions),
            is_subquery: false,
        })
    }
}

/// Plain `AND`s, among which the optimiser finds the keys of a join.
pub(crate) fn all_of(conditions: Vec<Typed>) -> Option<Expr> {
    let conditions = conditions.into_iter().map(|condition| condition.expr);
    conditions.reduce(Expr::and)
}

/// An error in the query, with what to do about it.
pub(crate) fn invalid(
    condition: &'static str,
    message: impl Into<String>,
    hint: impl Into<String>,
) -> Error {
    Error::analysis(condition, message).with_hint(hint)
}
