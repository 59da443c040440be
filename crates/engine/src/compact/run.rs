//! One thread's run of a [`Pipeline`] over its batches, with the results that it keeps for each
//! dictionary.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::{and, concat, take};
use arrow::datatypes::DataType;
use keyfold_fold::{
    canonical, code_by_range, look_up, rows_where, same_dictionary, values_in, with_plain_numbers,
};
use keyfold_operators::{BATCH_ROWS, batch_of, value_bytes};
use keyfold_types::Result;

use super::pipeline::{Formula, Pipeline, Step, Term};

impl Pipeline {
    /// For one thread.
    pub fn start(self: &Arc<Self>) -> Run {
        Run {
            pipeline: self.clone(),
            tables: self.formulas.iter().map(|_| None).collect(),
        }
    }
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
