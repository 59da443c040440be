//! The first rows of each group in some order: `min_by` and `max_by`, and top N per key.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, take, take_arrays};
use arrow::datatypes::{DataType, Field, Fields};
use keyfold_types::{Result, normalize};

use crate::Whale;
use crate::aggregate::choice::Choice;
use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Cutoff, Holistic, Lists, Method};
use crate::column::{concatenate, prefixes};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["min_by"],
        2..=3,
        "The value in the row where a second is least, or an array of those in the first `k` rows.",
        |call| extreme_by(call, Ordering::Less),
    ),
    Function::new(
        &["max_by"],
        2..=3,
        "The value in the row where a second is greatest, or an array of those in the first `k` rows.",
        |call| extreme_by(call, Ordering::Greater),
    ),
];

fn extreme_by(call: &Call, wanted: Ordering) -> Result<Aggregate> {
    let inputs = [call.data_type(0).clone(), call.orderable(1)?];
    let Some(limit) = call.number(2)? else {
        let choice = Choice {
            by: vec![(1, false)],
            wanted,
            skip_null_values: false,
        };
        return Ok(Aggregate::new(
            call,
            &inputs,
            inputs[0].clone(),
            choice.method(&inputs)?,
        ));
    };
    if !(1.0..=100_000.0).contains(&limit) {
        return Err(call.out_of_range(2, "a count from 1 to 100000"));
    }
    let top = Top {
        order: vec![(1, SortOptions::new(wanted == Ordering::Greater, false))],
        limit: limit as usize,
        ranking: Ranking::RowNumber,
        fields: None,
    };
    let aggregate = Aggregate::new(
        call,
        &inputs,
        list_type(&inputs[0]),
        Method::Holistic(Arc::new(top)),
    );
    Ok(aggregate.titled(call.title(&call.name, 3, &[])))
}

/// How rows that tie are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

/// The rows of each group whose number in `order` is at most `limit`, in that order: a list of
/// structs of the inputs and then the number. `order` must not be empty.
pub fn top_rows(
    inputs: &[DataType],
    order: &[(usize, SortOptions)],
    ranking: Ranking,
    limit: usize,
) -> Aggregate {
    let types = inputs.iter().cloned().chain([DataType::Int32]).enumerate();
    let fields: Fields = types
        .map(|(i, data_type)| Field::new(i.to_string(), data_type, true))
        .collect();
    let call = Call {
        name: format!("top {limit} by {ranking:?} of {inputs:?} in {order:?}"),
        ..Call::default()
    };
    let top = Top {
        order: order.to_vec(),
        limit,
        ranking,
        fields: Some(fields.clone()),
    };
    let result = list_type(&DataType::Struct(fields));
    Aggregate::new(&call, inputs, result, Method::Holistic(Arc::new(top)))
        .titled(format!("top {limit}"))
}

/// Compares rows by a number first, and by their columns only where that ties.
pub(super) struct RowOrder {
    prefixes: Vec<u64>,
    columns: LexicographicalComparator,
}

impl RowOrder {
    pub fn new(columns: &[ArrayRef], order: &[(usize, SortOptions)]) -> Result<Self> {
        let sort_column = |&(column, options): &(usize, SortOptions)| {
            Ok(SortColumn {
                values: normalize(&columns[column])?,
                options: Some(options),
            })
        };
        let sorted = order.iter().map(sort_column).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            prefixes: prefixes(&sorted[0].values, order[0].1)?,
            columns: LexicographicalComparator::try_new(&sorted)?,
        })
    }

    #[inline]
    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        self.prefixes[a]
            .cmp(&self.prefixes[b])
            .then_with(|| self.columns.compare(a, b))
    }
}

struct Top {
    order: Vec<(usize, SortOptions)>,
    limit: usize,
    ranking: Ranking,
    /// Of whole rows with their number. Without them, the result is the first input alone.
    fields: Option<Fields>,
}

struct Winners {
    rows: UInt32Array,
    numbers: Vec<i32>,
    offsets: OffsetBuffer<i32>,
}

impl Top {
    fn winners(&self, lists: &Lists) -> Result<Winners> {
        let order = RowOrder::new(&lists.columns, &self.order)?;
        let compare = |a: &u32, b: &u32| order.compare(*a as usize, *b as usize);
        let stably = |a: &u32, b: &u32| compare(a, b).then(a.cmp(b));
        let (mut winners, mut numbers, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        let mut rows: Vec<u32> = Vec::new();
        for group in lists.groups() {
            rows.clear();
            rows.extend(group.start as u32..group.end as u32);
            if rows.len() > 2 * self.limit && self.limit > 0 && self.ranking != Ranking::DenseRank {
                let last = *rows.select_nth_unstable_by(self.limit - 1, stably).1;
                match self.ranking {
                    Ranking::RowNumber => rows.truncate(self.limit),
                    _ => rows.retain(|row| compare(row, &last).is_le()),
                }
            }
            rows.sort_unstable_by(stably);
            let mut number = 0;
            for (place, row) in rows.iter().enumerate() {
                number = match self.ranking {
                    Ranking::RowNumber => place + 1,
                    _ if place > 0 && compare(&rows[place - 1], row).is_eq() => number,
                    Ranking::Rank => place + 1,
                    Ranking::DenseRank => number + 1,
                };
                if number > self.limit {
                    break;
                }
                winners.push(*row);
                numbers.push(number as i32);
            }
            offsets.push(winners.len() as i32);
        }
        Ok(Winners {
            rows: winners.into(),
            numbers,
            offsets: OffsetBuffer::new(offsets.into()),
        })
    }
}

impl Holistic for Top {
    fn skips_nulls_of(&self) -> Option<usize> {
        self.fields.is_none().then_some(1)
    }

    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let Winners {
            rows,
            numbers,
            offsets,
        } = self.winners(&lists)?;
        let Some(fields) = &self.fields else {
            let filled = offsets.lengths().map(|length| length > 0).collect();
            return list_array(offsets, take(&lists.columns[0], &rows, None)?, Some(filled));
        };
        let mut columns = take_arrays(&lists.columns, &rows, None)?;
        columns.push(Arc::new(Int32Array::from(numbers)));
        list_array(
            offsets,
            Arc::new(StructArray::try_new(fields.clone(), columns, None)?),
            None,
        )
    }

    /// Holds the winners so far and about as many new rows, so the work stays linear.
    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        let mut held = vec![whale.no_rows()];
        let mut challengers = 0;
        for piece in whale.pieces() {
            let piece = piece?;
            challengers += piece[0].len();
            held.push(piece);
            if challengers > held[0][0].len() {
                let lists = Lists::single(concatenate(&held)?);
                let winners = take_arrays(&lists.columns, &self.winners(&lists)?.rows, None)?;
                (held, challengers) = (vec![whale.keep(&winners)?], 0);
            }
        }
        self.finish(Lists::single(concatenate(&held)?))
    }

    fn cutoff(&self) -> Option<Cutoff> {
        Some(Cutoff {
            input: self.order[0].0,
            options: self.order[0].1,
            rows: self.limit,
            dense: self.ranking == Ranking::DenseRank,
        })
    }
}
