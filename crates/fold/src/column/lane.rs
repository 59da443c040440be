//! A column reduced to bytes: cells of one width, or cells of varying length.

use arrow::array::{Array, BinaryViewArray, FixedSizeBinaryArray};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use bytemuck::Pod;
use keyfold_types::Result;

use super::{Texts, copy_bytes, string_of};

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

    pub fn of_cells<'a>(
        shape: Shape,
        cells: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<Self> {
        let cells: Vec<Option<&[u8]>> = cells.collect();
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), |row| {
            cells[row].is_some()
        }));
        let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
        if let Shape::Fixed(width) = shape {
            let mut bytes = MutableBuffer::from_len_zeroed(cells.len() * width);
            for (cell, place) in cells.iter().zip(bytes.chunks_exact_mut(width)) {
                copy_bytes(cell.unwrap_or_default(), place);
            }
            return Ok(Self::fixed(width, bytes.into(), nulls));
        }
        let lengths: Vec<u32> = cells
            .iter()
            .map(|cell| cell.map_or(0, <[u8]>::len) as u32)
            .collect();
        let mut heap = Texts::heap_for(&lengths);
        let mut start = 0;
        for cell in cells.iter().flatten() {
            copy_bytes(cell, &mut heap[start..]);
            start += cell.len();
        }
        Ok(Self::Varying(Texts::split(heap, &lengths).finish(nulls)?))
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

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Option<&[u8]> {
        match self {
            Self::Fixed(array) => {
                let width = array.value_size();
                array
                    .is_valid(row)
                    .then(|| &array.value_data()[row * width..][..width])
            }
            Self::Varying(array) => array
                .is_valid(row)
                .then(|| string_of(&array.views()[row], array.data_buffers())),
        }
    }

    /// Calls `visit` with each row and its cell.
    #[inline(always)]
    pub fn for_each_cell(&self, mut visit: impl FnMut(usize, Option<&[u8]>)) {
        let nulls = self.nulls();
        let is_valid = |row| nulls.is_none_or(|nulls| nulls.is_valid(row));
        match self {
            Self::Fixed(array) => {
                for (row, cell) in self.data().chunks_exact(array.value_size()).enumerate() {
                    visit(row, is_valid(row).then_some(cell));
                }
            }
            Self::Varying(array) => {
                for (row, view) in array.views().iter().enumerate() {
                    visit(
                        row,
                        is_valid(row).then(|| string_of(view, array.data_buffers())),
                    );
                }
            }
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
