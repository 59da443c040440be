//! Scans of less than a table, for a sort that wants only its first rows.

use arrow::array::{Array, make_comparator};
use arrow::compute::sort_to_indices;
use keyfold_files::Piece;
use keyfold_operators::sort::SortKey;
use keyfold_types::Result;

use super::FileScan;

impl FileScan {
    /// Whether it is sure to give the rows that its pieces count, each time it runs.
    pub(crate) fn is_dependable(&self) -> bool {
        self.source.is_parquet() && self.limit.is_none() && !self.source.may_skip_files()
    }

    /// Without the row groups that, by their statistics, lie wholly after the first `wanted` rows.
    pub(crate) fn without_losers(&self, key: SortKey, wanted: usize) -> Result<Option<Self>> {
        let Some(bounds) = self.source.bounds(&self.pieces, self.columns[key.column]) else {
            return Ok(None);
        };
        let (best, worst) = match key.options.descending {
            true => (bounds.greatest, bounds.least),
            false => (bounds.least, bounds.greatest),
        };
        let nulls = |piece: usize| {
            bounds
                .nulls
                .is_valid(piece)
                .then(|| bounds.nulls.value(piece))
        };
        let values = |piece: usize| {
            let rows = self.pieces[piece]
                .rows()
                .filter(|_| worst.is_valid(piece))?;
            Some(rows.saturating_sub(nulls(piece)? as usize))
        };
        // So many rows are no worse than the worst of this piece.
        let (order, mut rows) = (sort_to_indices(&worst, Some(key.options), None)?, 0);
        let enough = order
            .values()
            .iter()
            .map(|&piece| piece as usize)
            .find(|&piece| {
                rows += values(piece).unwrap_or(0);
                rows >= wanted.max(1)
            });
        let Some(enough) = enough else {
            return Ok(None);
        };
        let compare = make_comparator(&best, &worst, key.options)?;
        let may_win = |&piece: &usize| {
            best.is_null(piece)
                || compare(piece, enough).is_le()
                || (key.options.nulls_first && nulls(piece) != Some(0))
        };
        let kept = (0..self.pieces.len()).filter(may_win);
        let kept = Vec::from_iter(kept.map(|piece| self.pieces[piece].clone()));
        let is_fewer = kept.len() < self.pieces.len();
        is_fewer.then(|| self.of(kept)).transpose()
    }

    /// The same partitions, with only some of the columns.
    pub(crate) fn with_columns(&self, columns: &[usize]) -> Result<Self> {
        let schema = self.properties.eq_properties.schema().project(columns)?;
        Ok(Self {
            columns: columns.iter().map(|&column| self.columns[column]).collect(),
            properties: super::properties(schema.into(), self.partitions()),
            ..self.clone()
        })
    }

    /// A scan of some rows and their neighbours. Each is a partition and a position in it.
    pub(crate) fn around(&self, mut rows: Vec<(usize, usize)>) -> Result<Self> {
        rows.sort_unstable();
        let mut pieces = Vec::new();
        for mut rest in rows.chunk_by(|a, b| a.0 == b.0) {
            let mut start = 0;
            for piece in &self.pieces[self.stretch(rest[0].0)] {
                let (end, within) = (start + piece.rows().unwrap_or(0), rest);
                rest = &rest[rest.partition_point(|&(_, row)| row < end)..];
                let within = within[..within.len() - rest.len()].iter();
                let within = Vec::from_iter(within.map(|&(_, row)| row - start));
                pieces.extend(self.source.around(piece, &within));
                start = end;
            }
        }
        let scan = self.of(pieces)?;
        Ok(scan.spread_over(self.partitions()))
    }

    fn of(&self, pieces: Vec<Piece>) -> Result<Self> {
        Ok(Self::new(
            self.source.clone(),
            pieces,
            self.columns.to_vec(),
            None,
            self.partitions(),
        )?)
    }
}
