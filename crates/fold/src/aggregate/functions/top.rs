//! The first rows of each group in some order: `min_by` and `max_by`, and top N per key.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray, UInt32Array, UInt64Array, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, take, take_arrays};
use arrow::datatypes::{DataType, Field, Fields, UInt64Type};
use keyfold_types::{Result, normalize};

use crate::Whale;
use crate::aggregate::choice::Choice;
use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Cutoff, Elements, Holistic, Lists, Method};
use crate::column::{Codec, Lane, Ranks, concatenate, detach, prefixes};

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
        "The value in the row where a second is greatest, or an array of those in the first `k` \
         rows.",
        |call| extreme_by(call, Ordering::Greater),
    ),
    Function::new(&["leading_values"], 3..=3, "", leading_values),
];

/// Stands in for `collect_list` where only the extremes matter. The arguments are the value, how
/// many to keep, and whether the greatest.
fn leading_values(call: &Call) -> Result<Aggregate> {
    let (inputs, limit) = ([call.orderable(0)?], call.number(1)?.unwrap_or_default());
    let greatest = call.flag(2)? == Some(true);
    let top = Top::of_values(&inputs, greatest, limit as usize, Gives::Values);
    let end = if greatest { "greatest" } else { "least" };
    let title = format!("{end} {limit} of {}", call.title("collect_list", 1, &[]));
    let (result, method) = (list_type(&inputs[0]), Method::Holistic(Arc::new(top)));
    Ok(Aggregate::new(call, &inputs, result, method)
        .titled(title)
        .never_null())
}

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
    let top = Top::of_values(
        &inputs,
        wanted == Ordering::Greater,
        limit as usize,
        Gives::ValuesOrNull,
    );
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
    let call = Call {
        name: format!("top {limit} by {ranking:?} of {inputs:?} in {order:?}"),
        ..Call::default()
    };
    let (top, fields) = Top::of_rows(inputs, order, ranking, limit);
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
            let mut values = normalize(&columns[column])?;
            // Arrow would move the nulls inside a value with the options. In its bytes they stay
            // the least, as in Spark.
            if values.data_type().is_nested()
                && let Lane::Varying(bytes) = Codec::new(values.data_type())?.encode(&values)?
            {
                values = Arc::new(bytes);
            }
            Ok(SortColumn {
                values,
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

#[derive(Clone)]
pub(super) struct Top {
    order: Vec<(usize, SortOptions)>,
    limit: usize,
    ranking: Ranking,
    prefix_decides: bool,
    gives: Gives,
}

#[derive(Clone)]
enum Gives {
    /// Whole rows with their number.
    Rows(Fields),
    /// The first input, in the rows whose place is not decided by a null.
    Values,
    /// The same, but null in place of an empty list.
    ValuesOrNull,
}

struct Winners {
    rows: UInt32Array,
    numbers: Vec<u64>,
    offsets: OffsetBuffer<i32>,
}

impl Top {
    /// With the fields of the rows that it gives.
    pub fn of_rows(
        inputs: &[DataType],
        order: &[(usize, SortOptions)],
        ranking: Ranking,
        limit: usize,
    ) -> (Self, Fields) {
        let types = inputs.iter().cloned().chain([DataType::UInt64]).enumerate();
        let fields: Fields = types
            .map(|(i, data_type)| Field::new(i.to_string(), data_type, true))
            .collect();
        let top = Self {
            order: order.to_vec(),
            limit,
            ranking,
            prefix_decides: order.len() == 1 && !Ranks::need_ties(&[inputs[order[0].0].clone()]),
            gives: Gives::Rows(fields.clone()),
        };
        (top, fields)
    }

    /// In the order of the last input.
    fn of_values(inputs: &[DataType], descending: bool, limit: usize, gives: Gives) -> Self {
        let by = inputs.len() - 1;
        Self {
            order: vec![(by, SortOptions::new(descending, false))],
            limit,
            ranking: Ranking::RowNumber,
            prefix_decides: !Ranks::need_ties(&inputs[by..]),
            gives,
        }
    }

    fn winners(&self, lists: &Lists) -> Result<Winners> {
        let order = RowOrder::new(&lists.columns, &self.order)?;
        let compare = |a: &u32, b: &u32| order.compare(*a as usize, *b as usize);
        let stably = |a: &u32, b: &u32| compare(a, b).then(a.cmp(b));
        let (mut winners, mut numbers, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        let mut rows: Vec<u32> = Vec::new();
        for group in lists.groups() {
            rows.clear();
            rows.extend(group.start as u32..group.end as u32);
            if let Some(cutoff) = self.cutoff().filter(|c| c.is_few() && rows.len() > c.rows) {
                let leaders = &mut [u64::MAX; Cutoff::FEW][..cutoff.rows];
                order.prefixes[group]
                    .iter()
                    .for_each(|&prefix| cutoff.offer(leaders, prefix));
                let mut kept = 0;
                for index in 0..rows.len() {
                    rows[kept] = rows[index];
                    kept += usize::from(
                        order.prefixes[rows[kept] as usize] <= leaders[cutoff.rows - 1],
                    );
                }
                rows.truncate(kept);
            }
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
                numbers.push(number as u64);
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

impl Top {
    /// At most `limit` of a whale's rows, which show every rank that wins. It holds those so far
    /// and about as many new rows, so the work stays linear.
    fn leaders(&self, whale: &Whale) -> Result<Lists> {
        let narrow = |held: &[Vec<ArrayRef>]| {
            let lists = Lists::single(concatenate(held)?);
            let Winners { rows, numbers, .. } = self.winners(&lists)?;
            let is_needed = |&i: &usize| {
                self.ranking != Ranking::DenseRank || i == 0 || numbers[i] != numbers[i - 1]
            };
            let needed = (0..rows.len()).filter(is_needed).take(self.limit);
            let needed = UInt32Array::from_iter_values(needed.map(|i| rows.value(i)));
            take_arrays(&lists.columns, &needed, None)?
                .iter()
                .map(detach)
                .collect::<Result<Vec<_>>>()
        };
        let (mut held, mut challengers) = (vec![whale.no_rows()], 0);
        for piece in whale.pieces() {
            let piece = piece?;
            challengers += piece[0].len();
            held.push(piece);
            if challengers > held[0][0].len() {
                (held, challengers) = (vec![narrow(&held)?], 0);
            }
        }
        Ok(Lists::single(narrow(&held)?))
    }
}

/// The rows of `piece` that tie with `leader`, which is one row with its number, in the same form.
fn ties_of(
    leader: &StructArray,
    order: &[(usize, SortOptions)],
    piece: &[ArrayRef],
) -> Result<ArrayRef> {
    let mut rows: Vec<u32> = (0..piece[0].len() as u32).collect();
    for &(column, options) in order {
        let (theirs, own) = (
            normalize(&piece[column])?,
            normalize(leader.column(column))?,
        );
        let compare = make_comparator(&theirs, &own, options)?;
        rows.retain(|&row| compare(row as usize, 0).is_eq());
    }
    let number = take(
        leader.column(piece.len()),
        &UInt32Array::from_value(0, rows.len()),
        None,
    )?;
    let mut columns = take_arrays(piece, &UInt32Array::from(rows), None)?;
    columns.push(number);
    Ok(Arc::new(StructArray::try_new(
        leader.fields().clone(),
        columns,
        None,
    )?))
}

impl Holistic for Top {
    fn skips_nulls_of(&self) -> Option<usize> {
        (!matches!(self.gives, Gives::Rows(_))).then_some(self.order[0].0)
    }

    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let Winners {
            rows,
            numbers,
            offsets,
        } = self.winners(&lists)?;
        let Gives::Rows(fields) = &self.gives else {
            let filled = matches!(self.gives, Gives::ValuesOrNull)
                .then(|| offsets.lengths().map(|length| length > 0).collect());
            return list_array(offsets, take(&lists.columns[0], &rows, None)?, filled);
        };
        let mut columns = take_arrays(&lists.columns, &rows, None)?;
        columns.push(Arc::new(UInt64Array::from(numbers)));
        list_array(
            offsets,
            Arc::new(StructArray::try_new(fields.clone(), columns, None)?),
            None,
        )
    }

    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        self.finish(self.leaders(whale)?)
    }

    /// Any number of rows may tie.
    fn streams(&self) -> bool {
        self.ranking != Ranking::RowNumber
    }

    /// A rank that may have more rows than there are leaders is read in a pass of its own.
    fn elements(&self, whale: &Whale) -> Result<Elements> {
        let leaders = self.finish(self.leaders(whale)?)?.as_list::<i32>().value(0);
        let numbers = leaders.as_struct().columns()[leaders.as_struct().num_columns() - 1].clone();
        let numbers = numbers.as_primitive::<UInt64Type>().values();
        let complete = match self.ranking {
            Ranking::DenseRank => 0,
            _ => numbers.partition_point(|number| Some(number) < numbers.last()),
        };
        let open =
            (complete..numbers.len()).filter(|&i| i == complete || numbers[i] != numbers[i - 1]);
        let open: Vec<StructArray> = open.map(|row| leaders.as_struct().slice(row, 1)).collect();
        let (order, whale) = (self.order.clone(), whale.clone());
        let ties = open.into_iter().flat_map(move |leader| {
            let order = order.clone();
            whale
                .pieces()
                .map(move |piece| ties_of(&leader, &order, &piece?))
        });
        Ok(Box::new(
            std::iter::once(Ok(leaders.slice(0, complete))).chain(ties),
        ))
    }

    fn cutoff(&self) -> Option<Cutoff> {
        (self.limit > 0).then(|| Cutoff {
            input: self.order[0].0,
            options: self.order[0].1,
            rows: self.limit,
            dense: self.ranking == Ranking::DenseRank,
            first_of_ties_wins: self.ranking == Ranking::RowNumber && self.prefix_decides,
        })
    }
}
