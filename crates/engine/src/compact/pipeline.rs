//! The projections and filters above a scan, run on compact columns.
//!
//! A column that is only passed on stays as the scan stored it. An expression gets its columns in
//! their own types, unless its one column is dictionary-coded: then it is computed once for each
//! entry of the dictionary. So is a function of one integer or date that has few possible values.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::{and, concat, take};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::expressions::Column as ColumnExpr;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use keyfold_fold::{
    Column, Domain, canonical, code_by_range, look_up, rows_where, same_dictionary, values_in,
    with_plain_numbers,
};
use keyfold_operators::{BATCH_ROWS, Portions, batch_of, value_bytes};
use keyfold_types::Result;

use super::as_compact_scan;
use crate::operator::{Node, Plan, Project};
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
    steps: Vec<(Step, Vec<bool>)>,
    formulas: Vec<Formula>,
}

enum Step {
    Filter(Term),
    Project(Vec<Term>),
}

#[derive(Clone, Copy)]
enum Term {
    Column(usize),
    Formula(usize),
}

/// An expression over a batch of just the columns that it uses.
struct Formula {
    expression: PhysicalExprRef,
    columns: Vec<usize>,
    schema: SchemaRef,
    by_dictionary: bool,
    /// Only a function can fail, or cost much.
    calls_function: bool,
    /// The range of its one column, if that is short enough to stand in for a dictionary.
    short_range: Option<RangeInclusive<i64>>,
    data_type: DataType,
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
        // The variables of a lambda are numbered after the batch's columns, so those stay as they are.
        let has_lambda = expression
            .exists(|part| Ok(part.is::<datafusion::physical_expr::expressions::LambdaExpr>()))?;
        let mut columns: Vec<usize> = if has_lambda {
            (0..given.len()).collect()
        } else {
            Vec::new()
        };
        let renumbered = expression.clone().transform_up(|part| {
            let Some(column) = part.downcast_ref::<ColumnExpr>().filter(|_| !has_lambda) else {
                return Ok(Transformed::no(part));
            };
            let position = columns
                .iter()
                .position(|&c| c == column.index())
                .unwrap_or_else(|| {
                    columns.push(column.index());
                    columns.len() - 1
                });
            Ok(Transformed::yes(
                Arc::new(ColumnExpr::new(column.name(), position)) as _,
            ))
        })?;

        let mut result = Column::plain(expression.data_type(schema)?);
        let only = match columns[..] {
            [only] if !is_volatile(expression) => Some(&given[only]),
            _ => None,
        };
        let calls_function =
            has_lambda || expression.exists(|part| Ok(part.is::<ScalarFunctionExpr>()))?;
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
            expression: renumbered.data,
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

    /// For one thread.
    pub fn start(self: &Arc<Self>) -> Run {
        Run {
            pipeline: self.clone(),
            tables: self.formulas.iter().map(|_| None).collect(),
        }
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

pub(crate) struct Run {
    pipeline: Arc<Pipeline>,
    /// For each formula, the last dictionary that it met.
    tables: Vec<Option<Table>>,
}

struct Table {
    dictionary: ArrayRef,
    /// The result for each entry, and whether that of null is null. `None` if one of them failed,
    /// which is only an error if a row has it, or if they would take too much memory.
    results: Option<(ArrayRef, bool)>,
}

/// A batch on its way through the steps.
struct Rows {
    columns: Vec<ArrayRef>,
    count: usize,
    /// What the filters have found since rows were last dropped.
    kept: Option<BooleanArray>,
}

impl Rows {
    fn drop_rejected(&mut self, used: &[bool]) -> Result<()> {
        // Where rows are only counted, it does not matter which they are.
        if let Some(kept) = self.kept.take_if(|_| !used.contains(&true)) {
            self.count = kept.true_count();
        }
        let Some(kept) = self.kept.take().and_then(|kept| rows_where(&kept)) else {
            return Ok(());
        };
        self.count = kept.len();
        for (column, &used) in self.columns.iter_mut().zip(used) {
            *column = match used {
                true => take(column, &kept, None)?,
                false => Arc::new(NullArray::new(self.count)),
            };
        }
        Ok(())
    }
}

impl Run {
    /// The wanted columns, and how many rows they have. With no rows, they may be any columns.
    pub fn apply(&mut self, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, usize)> {
        let mut rows = Rows {
            columns: batch.columns().to_vec(),
            count: batch.num_rows(),
            kept: None,
        };
        let pipeline = self.pipeline.clone();
        for (step, used) in &pipeline.steps {
            // Dropping rows copies the columns, so cheap conditions are gathered first.
            if let (Step::Filter(condition), Some(kept)) = (step, &rows.kept)
                && let Some(also) =
                    self.evaluate_freely(*condition, &mut rows.columns, rows.count)?
            {
                rows.kept = Some(and(kept, also.as_boolean())?);
                continue;
            }
            rows.drop_rejected(used)?;
            if rows.count == 0 {
                break;
            }
            let mut evaluate = |&term| self.evaluate(term, &mut rows.columns, rows.count);
            match step {
                Step::Project(terms) => {
                    rows.columns = terms.iter().map(evaluate).collect::<Result<_>>()?
                }
                Step::Filter(condition) => {
                    rows.kept = Some(evaluate(condition)?.as_boolean().clone())
                }
            }
        }
        Ok((rows.columns, rows.count))
    }

    /// `None` if the term must not see rows that a filter has rejected.
    fn evaluate_freely(
        &mut self,
        term: Term,
        columns: &mut [ArrayRef],
        rows: usize,
    ) -> Result<Option<ArrayRef>> {
        match term {
            Term::Formula(index) if self.pipeline.formulas[index].calls_function => {
                self.look_up(index, columns)
            }
            _ => self.evaluate(term, columns, rows).map(Some),
        }
    }

    fn look_up(&mut self, index: usize, columns: &[ArrayRef]) -> Result<Option<ArrayRef>> {
        let formula = &self.pipeline.formulas[index];
        match formula.by_dictionary {
            true => formula.look_up(&columns[formula.columns[0]], &mut self.tables[index]),
            false => Ok(None),
        }
    }

    fn evaluate(&mut self, term: Term, columns: &mut [ArrayRef], rows: usize) -> Result<ArrayRef> {
        let index = match term {
            Term::Column(column) => return Ok(columns[column].clone()),
            Term::Formula(index) => index,
        };
        if let Some(result) = self.look_up(index, columns)? {
            return Ok(result);
        }
        let formula = &self.pipeline.formulas[index];
        // Whatever reads these columns next need not look their numbers up again.
        for &column in &formula.columns {
            columns[column] = with_plain_numbers(&columns[column])?;
        }
        let inputs = formula.columns.iter().zip(formula.schema.fields());
        let inputs = inputs.map(|(&column, field)| canonical(&columns[column], field.data_type()));
        formula.evaluate(inputs.collect::<Result<_>>()?, rows)
    }
}

impl Formula {
    fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        Ok(self
            .expression
            .evaluate(&batch_of(&self.schema, inputs, rows)?)?
            .into_array(rows)?)
    }

    /// `None` if the rows have to be computed one by one.
    fn look_up(&self, column: &ArrayRef, table: &mut Option<Table>) -> Result<Option<ArrayRef>> {
        let mut column = column.clone();
        if let Some(range) = &self.short_range {
            let values = match table {
                Some(table) => table.dictionary.clone(),
                // A short first batch is likely to be the only one.
                None if column.len() < BATCH_ROWS / 8 => return Ok(None),
                None => values_in(range, self.schema.field(0).data_type())?,
            };
            column = code_by_range(&column, range, values)?.unwrap_or(column);
        }
        let Some(coded) = column.as_any_dictionary_opt() else {
            return Ok(None);
        };
        let dictionary = coded.values();
        table.take_if(|table| {
            self.short_range.is_none() && !same_dictionary(&table.dictionary, dictionary)
        });
        let table = table.get_or_insert_with(|| Table {
            dictionary: dictionary.clone(),
            results: match self.has_small_table(dictionary) {
                Ok(true) => self.tabulate(dictionary).ok(),
                _ => None,
            },
        });
        Ok(match &table.results {
            Some((results, keeps_nulls)) if *keeps_nulls || column.null_count() == 0 => {
                Some(match results.data_type() {
                    DataType::Utf8View => coded.with_values(results.clone()),
                    _ => look_up(results, coded.keys())?,
                })
            }
            _ => None,
        })
    }

    /// A table of results is not claimed from the budget, so it may not be much larger than its
    /// dictionary. Where results vary in size, a sample of the entries tells.
    fn has_small_table(&self, dictionary: &ArrayRef) -> Result<bool> {
        const SAMPLE: usize = 64;
        const SPARE_BYTES: usize = 8 << 20;
        let step = dictionary.len() / SAMPLE;
        if step < 2 || self.data_type.is_primitive() || self.data_type == DataType::Boolean {
            return Ok(true);
        }
        let picks = UInt32Array::from_iter_values((0..SAMPLE).map(|pick| (pick * step) as u32));
        let results = self.evaluate(vec![take(dictionary, &picks, None)?], SAMPLE)?;
        Ok(value_bytes(&results) * step <= SPARE_BYTES + 2 * value_bytes(dictionary))
    }

    fn tabulate(&self, dictionary: &ArrayRef) -> Result<(ArrayRef, bool)> {
        let entries = dictionary.len();
        let with_null = concat(&[dictionary, &new_null_array(dictionary.data_type(), 1)])?;
        let results = self.evaluate(vec![with_null], entries + 1)?;
        let keeps_nulls = results
            .logical_nulls()
            .is_some_and(|nulls| nulls.is_null(entries));
        Ok((results.slice(0, entries), keeps_nulls))
    }
}
