//! Sorts or reverses a whale's list on disk, once, when it is first read.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, is_null, take};
use itertools::Itertools;
use keyfold_fold::{Elements, Whale};
use keyfold_operators::Spool;
use keyfold_operators::sort::{Merge, Run, SortKey, Sorter, Spread};
use keyfold_types::{Result, needs_normalizing, normalize};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Rising,
    /// As `Rising`, but null elements come last.
    RisingThenNulls,
    Falling,
    Reversed,
}

/// `no_values` has the type of the elements.
pub(super) fn reordered(whale: &Whale, order: Order, no_values: ArrayRef) -> Whale {
    let (list, empty, stored) = (whale.clone(), no_values.clone(), OnceLock::new());
    whale.derived(no_values, move || -> Result<Elements> {
        let store = || match order {
            Order::Reversed => reversed(&list).map(Arc::new),
            _ => sorted(&list, order, &empty).map(Arc::new),
        };
        let run = stored.get_or_init(store).clone()?;
        let piece = move |run: &Run, at: usize| Ok(run[at].read()?.column(0).clone());
        Ok(Box::new((0..run.len()).map(move |at| piece(&run, at))))
    })
}

fn on_disk(whale: &Whale) -> Spool {
    Spool::new(whale.memory().share(0))
}

fn reversed(whale: &Whale) -> Result<Run> {
    let spool = on_disk(whale);
    let block = |piece: Result<ArrayRef>| {
        let piece = piece?;
        let backwards = UInt32Array::from_iter_values((0..piece.len() as u32).rev());
        spool.keep(&rows_of([take(&piece, &backwards, None)?])?)
    };
    let mut run: Run = whale.values().map(block).try_collect()?;
    run.reverse();
    Ok(run)
}

fn sorted(whale: &Whale, order: Order, no_values: &ArrayRef) -> Result<Run> {
    // The first column is the values, and the last the same in the form that sorts.
    let rows = |values: &ArrayRef| {
        let mut columns = vec![values.clone()];
        if order == Order::RisingThenNulls {
            columns.push(Arc::new(is_null(values)?));
        }
        if needs_normalizing(values.data_type()) {
            columns.push(normalize(values)?);
        }
        rows_of(columns)
    };
    let schema = rows(no_values)?.schema();
    let options = SortOptions::new(order == Order::Falling, order != Order::Falling);
    let nulls = (order == Order::RisingThenNulls).then_some(1);
    let values = match needs_normalizing(no_values.data_type()) {
        true => schema.fields().len() - 1,
        false => 0,
    };
    let keys = nulls.into_iter().chain([values]);
    let keys = keys.map(|column| SortKey { column, options }).collect_vec();

    // Other threads are finishing groups meanwhile, perhaps whales too.
    let budget = (whale.memory(), whale.allowance());
    let spool = Arc::new(on_disk(whale));
    let mut sorter = Sorter::new(schema, &keys, (Spread::Stay, 1), 0, budget, spool);
    for piece in whale.values() {
        sorter.push(&rows(&piece?)?, &[])?;
    }
    let mut runs = sorter.finish()?.swap_remove(0);
    while runs.len() > 1 {
        let (fan_in, spool) = (Merge::fan_in(&runs, budget.1), on_disk(whale));
        let mut unmerged = std::mem::take(&mut runs).into_iter();
        while unmerged.len() > 0 {
            let (neighbours, mut run) = (unmerged.by_ref().take(fan_in).collect(), Run::new());
            for round in Merge::new(&keys, neighbours, 1, budget)? {
                for batch in round?.sort()? {
                    run.push(spool.keep(&batch)?);
                }
            }
            runs.push(run);
        }
    }
    Ok(runs.pop().unwrap_or_default())
}

fn rows_of(columns: impl IntoIterator<Item = ArrayRef>) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|column| ("", column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
