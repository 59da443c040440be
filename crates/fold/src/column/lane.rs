//! A column reduced to bytes: cells of one width, or cells of varying length.

use arrow::array::{Array, BinaryViewArray, FixedSizeBinaryArray, NullBufferBuilder};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use bytemuck::Pod;
use keyfold_types::Result;

use super::Texts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Cells of this many bytes, at least one.
    Fixed(usize),
    Varying,
}

#[derive(Clone, Debug)]
pub(crate) enum Lane {
    Fixed(FixedSizeBinaryArray),
    Varying(BinaryViewArray),
}

impl Lane {
    pub fn fixed(width: usize, bytes: Buffer, nulls: Option<NullBuffer>) -> Self {
        Self::Fixed(FixedSizeBinaryArray::new(width as i32, bytes, nulls))
    }

    pub fn copy_of<T: Pod>(cells: &[T], nulls: Option<NullBuffer>) -> Self {
        let bytes = Buffer::from_slice_ref(bytemuck::cast_slice::<T, u8>(cells));
        Self::fixed(size_of::<T>(), bytes, nulls)
    }

    fn array(&self) -> &dyn Array {
        match self {
            Self::Fixed(array) => array,
            Self::Varying(array) => array,
        }
    }

    pub fn len(&self) -> usize {
        self.array().len()
    }

    /// `None` if no cell is null.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.array().nulls().filter(|nulls| nulls.null_count() > 0)
    }

    /// The cells of a fixed lane, end to end.
    pub fn buffer(&self) -> Buffer {
        match self {
            Self::Fixed(array) => array.values().slice_with_length(0, self.data().len()),
            Self::Varying(_) => Buffer::default(),
        }
    }

    /// The cells of a fixed lane, end to end.
    pub fn data(&self) -> &[u8] {
        match self {
            Self::Fixed(array) => &array.value_data()[..array.len() * array.value_size()],
            Self::Varying(_) => &[],
        }
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Option<&[u8]> {
        match self {
            Self::Fixed(array) => array.is_valid(row).then(|| array.value(row)),
            Self::Varying(array) => array.is_valid(row).then(|| array.value(row)),
        }
    }

    /// About what the cells take in memory.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Fixed(_) => self.data().len(),
            Self::Varying(array) => 16 * array.len() + array.total_buffer_bytes_used(),
        }
    }

    /// Calls `visit` with what each cell takes in memory.
    pub fn for_each_size(&self, mut visit: impl FnMut(usize, usize)) {
        match self {
            Self::Fixed(array) => (0..array.len()).for_each(|row| visit(row, array.value_size())),
            Self::Varying(array) => {
                let lengths = array.lengths().enumerate();
                lengths.for_each(|(row, length)| visit(row, 16 + length as usize));
            }
        }
    }

    /// The buffers that this lane keeps alive, which may hold far more than its cells.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        let (cells, heaps) = match self {
            Self::Fixed(array) => (array.values(), &[][..]),
            Self::Varying(array) => (array.views().inner(), array.data_buffers()),
        };
        std::iter::once(cells).chain(heaps)
    }

    /// A copy that keeps nothing else alive.
    pub fn detach(&self) -> Self {
        match self {
            Self::Fixed(array) => {
                let bytes = Buffer::from_slice_ref(self.data());
                Self::fixed(array.value_size(), bytes, self.nulls().cloned())
            }
            Self::Varying(array) => Self::Varying(array.gc()),
        }
    }
}

/// Makes a lane cell by cell.
pub(crate) struct LaneBuilder {
    shape: Shape,
    fixed: MutableBuffer,
    heap: Vec<u8>,
    lengths: Vec<u32>,
    nulls: NullBufferBuilder,
}

impl LaneBuilder {
    pub fn new(shape: Shape, rows: usize) -> Self {
        Self {
            shape,
            fixed: MutableBuffer::new(0),
            heap: Vec::new(),
            lengths: Vec::new(),
            nulls: NullBufferBuilder::new(rows),
        }
    }

    pub fn collect<'a>(
        shape: Shape,
        cells: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    ) -> Result<Lane> {
        let mut builder = Self::new(shape, cells.len());
        cells.for_each(|cell| builder.push(cell));
        builder.finish()
    }

    #[inline]
    pub fn push(&mut self, cell: Option<&[u8]>) {
        self.nulls.append(cell.is_some());
        match (self.shape, cell) {
            (Shape::Fixed(_), Some(cell)) => self.fixed.extend_from_slice(cell),
            (Shape::Fixed(width), None) => self.fixed.extend_zeros(width),
            (Shape::Varying, cell) => {
                let cell = cell.unwrap_or_default();
                self.heap.extend_from_slice(cell);
                self.lengths.push(cell.len() as u32);
            }
        }
    }

    pub fn finish(mut self) -> Result<Lane> {
        let nulls = self.nulls.finish();
        Ok(match self.shape {
            Shape::Fixed(width) => Lane::fixed(width, self.fixed.into(), nulls),
            Shape::Varying => Lane::Varying(Texts::split(self.heap, &self.lengths).finish(nulls)?),
        })
    }
}
