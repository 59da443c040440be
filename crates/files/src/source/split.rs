//! Splits files into pieces. However many there are, only so many bytes of footers are held.

use keyfold_types::Result;

use super::Source;
use crate::failure::Failure;
use crate::format::Extent;
use crate::storage::Store;
use crate::{Piece, parallel, storage};

/// Each part of a row group reads its dictionaries again, and passes over the rows before it.
const LEAST_PART_ROWS: usize = 1 << 17;

impl Source {
    /// The pieces, in order, of the files at these rows of [`Self::partitions`].
    pub fn pieces(&self, files: &[usize], threads: usize) -> Result<Vec<Piece>> {
        let threads = (self.files.first()).map_or(threads, |file| file.store.threads(threads));
        let split = |&file: &usize| match self.reader.split(&self.files[file]) {
            Err(error) if self.skips(&error) => Ok(vec![Extent::Unreadable(error)]),
            other => other,
        };
        let extents = parallel::map(files, threads, split)?;
        let pieces = files.iter().zip(extents).flat_map(|(&file, extents)| {
            extents
                .into_iter()
                .enumerate()
                .map(move |(number, extent)| Piece {
                    number,
                    file,
                    extent,
                    part: None,
                    download: None,
                })
        });
        Ok(pieces.collect())
    }

    /// Those of the files' pieces that `choose` leaves, which sees a few files at a time. Once
    /// their footers take `allowance` bytes the rest hold none, and [`Self::fetch`] reads it again.
    pub fn chosen_pieces(
        &self,
        files: &[usize],
        threads: usize,
        mut allowance: usize,
        choose: impl Fn(Vec<Piece>) -> Vec<Piece>,
    ) -> Result<Vec<Piece>> {
        let mut chosen = Vec::new();
        for files in files.chunks(parallel::FOOTERS_AT_ONCE) {
            let mut pieces = choose(self.pieces(files, threads)?);
            for of_one_file in pieces.chunk_by_mut(|a, b| a.file == b.file) {
                if allowance == 0 {
                    of_one_file.iter_mut().for_each(Piece::drop_footer);
                } else if let Some(group) = of_one_file[0].row_group() {
                    allowance = allowance.saturating_sub(group.footer_bytes());
                }
            }
            chosen.append(&mut pieces);
        }
        Ok(chosen)
    }

    /// The same rows, with each row group that is more than one reader's share cut into parts.
    /// A remote one stays whole, since finding a row in it takes a request for each page.
    pub fn divided(&self, pieces: &[Piece], readers: usize) -> Vec<Piece> {
        let total: usize = pieces.iter().filter_map(Piece::rows).sum();
        let share = (total / readers.max(1)).max(LEAST_PART_ROWS);
        let mut divided = Vec::with_capacity(pieces.len());
        for piece in pieces {
            let is_local = self.files[piece.file].store == Store::Local;
            let rows = piece.rows().filter(|_| is_local).unwrap_or(0);
            let (parts, first) = (
                (rows + share / 2) / share,
                piece.part.clone().unwrap_or(0..0).start,
            );
            let start = |part: usize| first + rows * part / parts;
            match parts {
                ..2 => divided.push(piece.clone()),
                _ => divided
                    .extend((0..parts).map(|n| piece.with_rows(Some(start(n)..start(n + 1))))),
            }
        }
        divided
    }

    /// Parts of a row group that hold `rows` of it, which ascend. A remote one stays whole, since
    /// each part would download all of it.
    pub fn around(&self, piece: &Piece, rows: &[usize]) -> Vec<Piece> {
        /// Reading on through this many rows costs about as much as finding a page.
        const NEAR_ROWS: usize = 1 << 15;
        if self.files[piece.file].store != Store::Local && !rows.is_empty() {
            return vec![piece.clone()];
        }
        let first = piece.part.as_ref().map_or(0, |part| part.start);
        let part = |near: &[usize]| first + near[0]..first + near[near.len() - 1] + 1;
        let parts = rows.chunk_by(|a, b| b - a < NEAR_ROWS).map(part);
        parts.map(|part| piece.with_rows(Some(part))).collect()
    }

    /// The piece with all that reading it takes.
    pub(super) fn with_footer(&self, piece: &Piece) -> Result<Piece> {
        let file = &self.files[piece.file];
        let extent = match &piece.extent {
            Extent::Unreadable(error) => return Err(error.clone()),
            Extent::Counted { .. } => (self.reader.split(file)?.into_iter().nth(piece.number))
                .ok_or_else(|| Failure::Io(storage::changed()).reading(&file.path))?,
            Extent::RowGroup(_) | Extent::Lines(_) => return Ok(piece.clone()),
        };
        Ok(Piece {
            extent,
            ..piece.clone()
        })
    }
}
