//! The projections and filters above a scan, run on compact columns.
//!
//! A column that is only passed on stays as the scan stored it. An expression gets its columns in
//! their own types, unless its one column is dictionary-coded: then it is computed once for each
//! entry of the dictionary. So is a function of one integer or date that has few possible values.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::expressions::{Column as ColumnExpr, LambdaExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use itertools::Itertools;
use keyfold_fold::{Column, Domain};
use keyfold_operators::Portions;
use keyfold_types::Result;

use super::as_compact_scan;
use crate::operator::{Node, Plan, Project};
use crate::plan::renumbered;
use crate::profile::{computed, written};

#[derive(Clone)]
pub(crate) enum Stage {
    Filter(PhysicalExprRef),
    Project(Vec<PhysicalExprRef>),
}

pub(crate) struct Pipeline {
    /// As they were planned, the last first, each with the schema of its input.
    pub stages: Vec<(Stage, SchemaRef)>,
    /// Each with the columns that it or a later one reads. The last is a projection.
    pub(super) steps: Vec<(Step, Vec<bool>)>,
    pub(super) formulas: Vec<Formula>,
}

pub(super) enum Step {
    Filter(Term),
    Project(Vec<Term>),
}

#[derive(Clone, Copy)]
pub(super) enum Term {
    Column(usize),
    Formula(usize),
}

/// An expression over a batch of just the columns that it uses.
pub(super) struct Formula {
    pub expression: PhysicalExprRef,
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
    pub by_dictionary: bool,
    /// Only a function can fail, or cost much.
    pub calls_function: bool,
    /// The range of its one column, if that is short enough to stand in for a dictionary.
    pub short_range: Option<RangeInclusive<i64>>,
    pub data_type: DataType,
}

/// A table of more results would leave the cache, and cost more than most functions.
const SHORT_RANGE: u64 = 1 << 15;

impl Pipeline {
    /// The pipeline that computes `wanted` from the rows of `input`, the plan below it that it
    /// reads, and a description of the columns that it gives.
    pub fn below(
        mut input: Plan,
        wanted: Vec<PhysicalExprRef>,
        any_order: bool,
    ) -> Result<(Plan, Self, Vec<Column>)> {
        let mut stages = vec![(Stage::Project(wanted), input.schema())];
        while let Some((stage, below)) = stage_of(&input) {
            stages.push((stage, below.schema()));
            input = below;
        }

        let fields = input.schema().fields().clone();
        let mut columns: Vec<Column> = fields
            .iter()
            .map(|f| Column::plain(f.data_type().clone()))
            .collect();
        if let Some(scan) = as_compact_scan(input.as_ref()) {
            let compact = scan.compact(any_order)?;
            for (index, column) in columns.iter_mut().enumerate() {
                column.stored = compact.schema().field(index).data_type().clone();
                column.domain = scan.domain(index);
            }
            input = compact;
        }

        let mut pipeline = Self {
            stages: Vec::new(),
            steps: Vec::new(),
            formulas: Vec::new(),
        };
        for (stage, schema) in stages.iter().rev() {
            let unused = vec![false; columns.len()];
            match stage {
                Stage::Filter(condition) => {
                    for condition in split_conjunction(condition) {
                        let (term, _) = pipeline.term(condition, schema, &columns)?;
                        pipeline.steps.push((Step::Filter(term), unused.clone()));
                    }
                }
                Stage::Project(expressions) => {
                    let term = |expression| pipeline.term(expression, schema, &columns);
                    let terms;
                    (terms, columns) = expressions.iter().map(term).collect::<Result<_>>()?;
                    pipeline.steps.push((Step::Project(terms), unused));
                }
            }
        }
        pipeline.mark_used_columns();
        pipeline.stages = stages;
        Ok((input, pipeline, columns))
    }

    fn term(
        &mut self,
        expression: &PhysicalExprRef,
        schema: &Schema,
        given: &[Column],
    ) -> Result<(Term, Column)> {
        if let Some(column) = expression.downcast_ref::<ColumnExpr>() {
            return Ok((Term::Column(column.index()), given[column.index()].clone()));
        }
        let columns = collect_columns(expression).into_iter();
        let columns = columns
            .map(|it| it.index())
            .sorted_unstable()
            .dedup()
            .collect_vec();
        let place = |column| columns.partition_point(|&other| other < column);
        let renumbered = renumbered(expression.clone(), [given.len(), columns.len()], place)?;

        let mut result = Column::plain(expression.data_type(schema)?);
        let only = match columns[..] {
            [only] if !is_volatile(expression) => Some(&given[only]),
            _ => None,
        };
        let calls_function = expression
            .exists(|part| Ok(part.is::<ScalarFunctionExpr>() || part.is::<LambdaExpr>()))?;
        let short_range = only.and_then(|only| match only.domain {
            Domain::Range(least, greatest) if greatest.abs_diff(least) < SHORT_RANGE => {
                Some(least..=greatest)
            }
            _ => None,
        });
        let is_coded = only.is_some_and(|only| matches!(only.stored, DataType::Dictionary(..)));
        // A dictionary has entries that a filter dropped, and an integer may be a size to allocate.
        let may_be_size = short_range.is_none() && only.is_some_and(|c| c.data_type.is_integer());
        let short_range = short_range.filter(|_| calls_function && !is_coded);
        let by_dictionary = is_coded && !(calls_function && may_be_size) || short_range.is_some();
        if by_dictionary && result.data_type == DataType::Utf8View {
            result.stored =
                DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8View.into());
        }
        let fields = columns
            .iter()
            .map(|&column| schema.field(column).clone().with_nullable(true));
        self.formulas.push(Formula {
            expression: renumbered,
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            columns,
            by_dictionary,
            calls_function,
            short_range,
            data_type: result.data_type.clone(),
        });
        Ok((Term::Formula(self.formulas.len() - 1), result))
    }

    fn mark_used_columns(&mut self) {
        let read_by = |term: &Term| match *term {
            Term::Column(column) => vec![column],
            Term::Formula(formula) => self.formulas[formula].columns.clone(),
        };
        let mut used: Vec<usize> = Vec::new();
        for (step, kept) in self.steps.iter_mut().rev() {
            match step {
                Step::Project(terms) => used = terms.iter().flat_map(read_by).collect(),
                Step::Filter(condition) => used.extend(read_by(condition)),
            }
            used.iter().for_each(|&column| kept[column] = true);
        }
    }

    /// Cuts the input short if the formulas make its rows large.
    pub fn portions(&self) -> Portions {
        let by_row = self
            .formulas
            .iter()
            .filter(|formula| !formula.by_dictionary);
        Portions::new(by_row.map(|formula| &formula.data_type))
    }

    pub fn has_filter(&self) -> bool {
        let mut stages = self.stages.iter();
        stages.any(|(stage, _)| matches!(stage, Stage::Filter(_)))
    }

    /// The conditions as a profile shows them, the first first.
    pub fn filters(&self) -> impl Iterator<Item = String> {
        let stages = self.stages.iter().rev();
        stages.filter_map(|(stage, _)| match stage {
            Stage::Filter(condition) => Some(written(condition)),
            Stage::Project(_) => None,
        })
    }

    /// The named columns that the projections compute, the first first.
    pub fn computations(&self) -> impl Iterator<Item = String> {
        self.stages.windows(2).rev().flat_map(|pair| {
            let (expressions, results) = match pair {
                [(_, results), (Stage::Project(expressions), _)] => {
                    (&expressions[..], &results.fields()[..])
                }
                _ => (&[][..], &[][..]),
            };
            let columns = expressions.iter().zip(results);
            columns.filter_map(|(expression, field)| computed(expression, field.name()))
        })
    }

    /// Whether a formula is computed once for each entry of a dictionary.
    pub fn uses_dictionary(&self) -> bool {
        self.formulas.iter().any(|formula| formula.by_dictionary)
    }
}

pub(super) fn stage_of(plan: &Plan) -> Option<(Stage, Plan)> {
    if let Some(node) = plan.downcast_ref::<Node<Project>>() {
        let expressions = node.operator.expressions.clone();
        return Some((Stage::Project(expressions), node.inputs[0].clone()));
    }
    let filter = plan.downcast_ref::<FilterExec>()?;
    Some((
        Stage::Filter(filter.predicate().clone()),
        filter.input().clone(),
    ))
}
