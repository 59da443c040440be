//! Hands a whale's row to what reads it, in pieces wherever that will do.

use std::iter::{empty, once};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use keyfold_files::{Output, StreamedList};
use keyfold_operators::batch_of;
use keyfold_types::Result;

use super::detour::Detour;
use super::long::{LongList, list_of};
use super::output::BatchIterator;
use super::whale::WhaleRow;

/// What reads a fold's rows.
#[derive(Clone)]
pub(crate) enum Consumer {
    /// Anything that needs every list in full.
    Whole,
    /// The `explode` of these columns side by side, for which a list may come as several rows.
    Explode(Vec<usize>),
    /// A Parquet writer, which a whale's row goes to directly.
    File(Arc<Output>),
    /// A Parquet writer behind an exchange, which a row passes by only if it cannot be whole.
    DistantFile(Arc<Output>),
    /// An operator that only moves rows, and so can do without the lists.
    Detour(Detour),
    /// The `noop` writer.
    Nothing,
}

impl WhaleRow {
    pub(super) fn deliver(self, consumer: &Consumer, partition: usize) -> Result<BatchIterator> {
        let row = match consumer {
            Consumer::Detour(detour) => Some(detour.enter(self)?),
            _ if self.whales.is_empty() => Some(self.batch),
            Consumer::Whole => Some(self.loaded(|_| true)?.batch),
            Consumer::Explode(lists) => return self.exploded(lists),
            Consumer::File(output) => self.write(output, partition).map(|()| None)?,
            Consumer::DistantFile(output) => match self.whole_if_it_fits()? {
                None => self.write(output, partition).map(|()| None)?,
                whole => whole,
            },
            Consumer::Nothing => {
                let mut values = self.whales.iter().flat_map(|(_, list)| list.values());
                values.try_for_each(|piece| piece.map(drop))?;
                None
            }
        };
        Ok(match row {
            Some(row) => Box::new(once(Ok(row))),
            None => Box::new(empty()),
        })
    }

    /// Makes it a file of its own.
    pub(crate) fn write(self, output: &Output, partition: usize) -> Result<()> {
        let streamed = |(column, list): (usize, LongList)| StreamedList {
            column,
            values: list.values(),
        };
        let lists = self.whales.into_iter().map(streamed).collect();
        output.write_whale(partition, &self.batch, lists)
    }

    pub(super) fn whole_if_it_fits(&self) -> Result<Option<RecordBatch>> {
        match self.clone().loaded(|_| true) {
            Err(error) if error.condition() == "GROUP_TOO_LARGE" => Ok(None),
            row => Ok(Some(row?.batch)),
        }
    }

    /// The row with the lists of the `wanted` columns in it.
    fn loaded(mut self, wanted: impl Fn(usize) -> bool) -> Result<Self> {
        let (schema, mut columns, _) = self.batch.into_parts();
        for (column, list) in self.whales.extract_if(.., |(column, _)| wanted(*column)) {
            columns[column] = list.whole()?;
        }
        self.batch = batch_of(&schema, columns, 1)?;
        Ok(self)
    }

    /// A row for each piece of the `lists`, if they are a whale's values and positions beside them.
    fn exploded(self, lists: &[usize]) -> Result<BatchIterator> {
        let mut row = self.loaded(|column| !lists.contains(&column))?;
        let is_values = |(_, list): &(usize, LongList)| matches!(list, LongList::Values(_));
        row.whales.sort_by_key(is_values);
        let mut is_streamed = row.whales.len() == lists.len();
        for pair in row.whales.windows(2) {
            is_streamed &= !is_values(&pair[0]) && pair[0].1.count()? == pair[1].1.count()?;
        }
        let Some((column, list)) = row.whales.pop_if(|_| is_streamed) else {
            return row.deliver(&Consumer::Whole, 0);
        };

        // An outer explode needs its row even if there is no element.
        let mut values = list.values().peekable();
        let if_empty = values.peek().is_none().then(|| Ok(row.batch.clone()));
        let ((schema, mut columns, _), mut given) = (row.batch.into_parts(), 0);
        let with_piece = move |piece: Result<ArrayRef>| {
            let piece = piece?;
            let positions = given..given + piece.len() as u64;
            given = positions.end;
            for (beside, list) in &row.whales {
                columns[*beside] = list.slice(positions.clone()).whole()?;
            }
            columns[column] = list_of(piece);
            batch_of(&schema, columns.clone(), 1)
        };
        Ok(Box::new(values.map(with_piece).chain(if_empty)))
    }
}
