//! Reading some partitions back from the pages of all threads, in blocks of bounded size.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use keyfold_types::Result;

use super::store::Sink;
use super::{Page, Pile, Tracks, cell_bytes};
use crate::column::{Lane, Shape, Texts};

/// The pages of one kind of row, from every thread. They can be read any number of times.
pub(crate) struct Stream {
    pub(super) piles: Vec<Pile>,
    /// Each page, as its pile and its index there.
    pages: Vec<(usize, usize)>,
    /// What a row takes once it is read, its text aside.
    row_bytes: u64,
}

impl Stream {
    pub fn new(piles: Vec<Pile>) -> Arc<Self> {
        let of_pile =
            |(index, pile): (usize, &Pile)| (0..pile.pages.len()).map(move |p| (index, p));
        let shapes = piles.first().map_or(&[][..], |pile| &pile.shapes);
        let read_bytes = |&shape| match shape {
            Shape::Fixed(width) => width as u64,
            Shape::Varying => 16,
        };
        Arc::new(Self {
            pages: piles.iter().enumerate().flat_map(of_pile).collect(),
            row_bytes: shapes.iter().map(read_bytes).sum(),
            piles,
        })
    }

    fn all_pages(&self) -> impl Iterator<Item = &Page> {
        self.piles.iter().flat_map(|pile| &pile.pages)
    }

    /// Adds each partition's rows to `totals`.
    pub fn count_rows(&self, totals: &mut [u64]) {
        for page in self.all_pages() {
            let counts = page.starts.windows(2).map(|rows| rows[1] - rows[0]);
            totals
                .iter_mut()
                .zip(counts)
                .for_each(|(total, count)| *total += count);
        }
    }

    /// What some partitions would take if they were read at once.
    pub fn bytes(&self, partitions: &Range<usize>) -> u64 {
        self.all_pages()
            .map(|page| self.bytes_in(page, partitions))
            .sum()
    }

    fn bytes_in(&self, page: &Page, partitions: &Range<usize>) -> u64 {
        let rows = page.rows(partitions);
        (rows.end - rows.start) * self.row_bytes + page.text_bytes(partitions)
    }
}

/// A block ends at whichever it reaches first. It always has one row.
#[derive(Clone, Copy)]
pub(crate) struct BlockSize {
    pub rows: u64,
    pub bytes: u64,
}

impl BlockSize {
    pub const ALL: Self = Self {
        rows: u64::MAX,
        bytes: u64::MAX,
    };
}

/// Gives blocks of lanes, in the order of threads and, within each, of arrival.
pub(crate) struct Reader {
    stream: Arc<Stream>,
    partitions: Range<usize>,
    size: BlockSize,
    next_page: usize,
    /// How much of the next page was read already: rows, and the text of each lane.
    rows_read: u64,
    text_read: Vec<u64>,
}

/// Rows of one page.
struct Piece<'a> {
    pile: &'a Pile,
    page: usize,
    rows: Range<u64>,
}

impl Piece<'_> {
    fn len(&self) -> usize {
        (self.rows.end - self.rows.start) as usize
    }

    fn tracks(&self, lane: usize) -> &Tracks {
        &self.pile.pages[self.page].lanes[lane]
    }
}

impl Reader {
    pub fn new(stream: &Arc<Stream>, partitions: &Range<usize>, size: BlockSize) -> Self {
        let lanes = stream.piles.first().map_or(0, |pile| pile.shapes.len());
        Self {
            stream: Arc::clone(stream),
            partitions: partitions.clone(),
            size,
            next_page: 0,
            rows_read: 0,
            text_read: vec![0; lanes],
        }
    }

    /// Whole pages while they fit, or a part of one that is too large by itself.
    fn choose<'a>(&mut self, stream: &'a Stream) -> Vec<Piece<'a>> {
        let mut pieces = Vec::new();
        let mut room = self.size;
        while let Some(&(pile, index)) = stream.pages.get(self.next_page) {
            let pile = &stream.piles[pile];
            let page = &pile.pages[index];
            let mut rows = page.rows(&self.partitions);
            let count = rows.end - rows.start;
            let bytes = stream.bytes_in(page, &self.partitions);
            let piece = |rows| Piece {
                pile,
                page: index,
                rows,
            };
            if self.rows_read == 0 && count <= room.rows && bytes <= room.bytes {
                room.rows -= count;
                room.bytes -= bytes;
                self.next_page += 1;
                pieces.extend((count > 0).then(|| piece(rows)));
                continue;
            }
            if pieces.is_empty() {
                let fitting = (room.bytes / bytes.div_ceil(count)).clamp(1, room.rows);
                rows.start += self.rows_read;
                rows.end = rows.end.min(rows.start + fitting);
                self.rows_read += rows.end - rows.start;
                if self.rows_read == count {
                    self.rows_read = 0;
                    self.next_page += 1;
                }
                pieces.push(piece(rows));
            }
            break;
        }
        pieces
    }

    fn read_lane(&mut self, lane: usize, shape: Shape, pieces: &[Piece]) -> Result<Lane> {
        let rows: usize = pieces.iter().map(Piece::len).sum();
        let nulls = read_validity(lane, pieces, rows)?;
        let width = cell_bytes(shape);
        let mut cells = MutableBuffer::new(rows * width);
        let stretch = |piece: &Piece| {
            let offset = piece.tracks(lane).cells + piece.rows.start * width as u64;
            (offset, piece.len() * width)
        };
        let stretches: Vec<_> = pieces.iter().map(stretch).collect();
        read_stretches(pieces, &stretches, &mut cells)?;
        let cells = Buffer::from(cells);
        if shape != Shape::Varying {
            return Ok(Lane::fixed(width, cells, nulls));
        }

        let lengths: &[u32] = cells.typed_data();
        let mut unread = lengths;
        let stretch = |piece: &Piece| {
            let lengths = unread.split_off(..piece.len()).unwrap_or_default();
            let start = piece
                .tracks(lane)
                .text
                .as_ref()
                .map_or(0, |t| t[self.partitions.start]);
            let len = lengths.iter().map(|&length| length as usize).sum::<usize>();
            (start + self.text_read[lane], len)
        };
        let stretches: Vec<_> = pieces.iter().map(stretch).collect();
        let bytes: usize = stretches.iter().map(|&(_, len)| len).sum();
        let mut heap = Vec::with_capacity(bytes + 16);
        read_stretches(pieces, &stretches, &mut heap)?;
        self.text_read[lane] = match self.rows_read {
            0 => 0,
            _ => self.text_read[lane] + bytes as u64,
        };
        Ok(Lane::Varying(Texts::split(heap, lengths).finish(nulls)?))
    }
}

impl Iterator for Reader {
    type Item = Result<Vec<Lane>>;

    fn next(&mut self) -> Option<Self::Item> {
        let stream = Arc::clone(&self.stream);
        let pieces = self.choose(&stream);
        let shapes = pieces.first()?.pile.shapes.iter().enumerate();
        Some(
            shapes
                .map(|(lane, &shape)| self.read_lane(lane, shape, &pieces))
                .collect(),
        )
    }
}

fn read_stretches(pieces: &[Piece], stretches: &[(u64, usize)], out: &mut impl Sink) -> Result<()> {
    /// How many stretches are on their way from memory while one is copied.
    const AHEAD: usize = 2;
    for (index, (piece, &(offset, len))) in pieces.iter().zip(stretches).enumerate() {
        if let Some(later) = pieces.get(index + AHEAD) {
            let (offset, len) = stretches[index + AHEAD];
            later.pile.prefetch(later.page, offset, len);
        }
        piece.pile.read(piece.page, offset, len, out)?;
    }
    Ok(())
}

fn read_validity(lane: usize, pieces: &[Piece], rows: usize) -> Result<Option<NullBuffer>> {
    if pieces
        .iter()
        .all(|piece| piece.tracks(lane).validity.is_none())
    {
        return Ok(None);
    }
    let mut valid = Vec::with_capacity(rows);
    for piece in pieces {
        match piece.tracks(lane).validity {
            Some(at) => {
                piece
                    .pile
                    .read(piece.page, at + piece.rows.start, piece.len(), &mut valid)?
            }
            None => valid.grow(piece.len()).fill(1),
        }
    }
    Ok(Some(
        BooleanBuffer::collect_bool(rows, |row| valid[row] != 0).into(),
    ))
}
