//! Reads, compares and builds arrays, maps and structs of any element type.
//!
//! Kernels on collections only decide which elements go where. Arrow then copies them, so there is
//! no code for each element type.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, Scalar, StringViewBuilder, StructArray,
    UInt32Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cmp::not_distinct;
use arrow::datatypes::DataType as ArrowType;
use arrow::row::{RowConverter, Rows, SortField};
use keyfold_types::{Error, Result, normalize};

use super::column::mask_for;
use super::{Args, Fill};
use crate::failure::check_length;

/// Arrays, or maps seen as arrays of their entries.
#[derive(Clone)]
pub struct Lists {
    offsets: OffsetBuffer<i32>,
    mask: usize,
    /// The elements of all the rows, and no others.
    pub elements: ArrayRef,
}

impl Lists {
    /// Where each list has its element number `index`, if all have one, as those of a pivot do.
    pub fn positions_of(&self, index: i64) -> Option<UInt32Array> {
        let index = u32::try_from(index).ok()?;
        let starts = self.offsets[..self.offsets.len() - 1].iter();
        (self.offsets.lengths().min()? > index as usize)
            .then(|| Vec::from_iter(starts.map(|&start| start as u32 + index)).into())
    }

    pub fn of(array: &ArrayRef) -> Self {
        let (offsets, elements): (_, ArrayRef) = match array.as_map_opt() {
            Some(maps) => (maps.offsets(), Arc::new(maps.entries().clone())),
            None => (
                array.as_list::<i32>().offsets(),
                array.as_list::<i32>().values().clone(),
            ),
        };
        let (first, last) = (offsets[0] as usize, offsets[array.len()] as usize);
        Self {
            offsets: if first == 0 {
                offsets.clone()
            } else {
                OffsetBuffer::from_lengths(offsets.lengths())
            },
            mask: mask_for(array.len()),
            // Slicing counts the nulls again, which a wide pivot would pay for each of its columns.
            elements: if last - first == elements.len() {
                elements
            } else {
                elements.slice(first, last - first)
            },
        }
    }

    /// Where a row's elements are. A null row may have some.
    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        let row = row & self.mask;
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn is_null(&self, element: usize) -> bool {
        self.elements.is_null(element) || *self.elements.data_type() == ArrowType::Null
    }

    pub fn keys(&self) -> &ArrayRef {
        self.elements.as_struct().column(0)
    }

    pub fn values(&self) -> &ArrayRef {
        self.elements.as_struct().column(1)
    }

    /// Lists of the same lengths, with other elements.
    pub fn refilled(
        &self,
        data_type: &ArrowType,
        elements: ArrayRef,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        with_offsets(data_type, self.offsets.clone(), elements, nulls)
    }

    /// Marks the elements of null rows, on which nothing may fail.
    pub fn hidden_by(&self, nulls: Option<&NullBuffer>) -> Option<NullBuffer> {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0)?;
        let rows = std::iter::zip(nulls.iter(), self.offsets.lengths());
        Some(
            rows.flat_map(|(valid, length)| std::iter::repeat_n(valid, length))
                .collect(),
        )
    }
}

fn with_offsets(
    data_type: &ArrowType,
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match data_type {
        ArrowType::List(item) => {
            Arc::new(ListArray::try_new(item.clone(), offsets, elements, nulls)?)
        }
        ArrowType::Map(entry, _) => {
            let columns = elements.as_struct().columns().to_vec();
            let entries = make_struct_array(entry.data_type(), columns, elements.len(), None)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        other => return Err(Error::internal(format_args!("{other} is not a list"))),
    })
}

/// Arrays or maps. `ends` holds where each row's elements end.
pub fn make_lists(
    data_type: &ArrowType,
    ends: &[usize],
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    check_length(elements.len() as i128)?;
    let offsets = std::iter::once(0).chain(ends.iter().map(|end| *end as i32));
    with_offsets(
        data_type,
        OffsetBuffer::new(offsets.collect()),
        elements,
        nulls,
    )
}

pub fn make_struct_array(
    data_type: &ArrowType,
    columns: Vec<ArrayRef>,
    rows: usize,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let ArrowType::Struct(fields) = data_type else {
        return Err(Error::internal(format_args!("{data_type} is not a struct")));
    };
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        columns,
        nulls,
        rows,
    )?))
}

/// An element to copy: which source, and where in it. `None` is a null.
pub type Pick = Option<(usize, usize)>;

pub fn picked(sources: &[&ArrayRef], picks: &[Pick]) -> Result<ArrayRef> {
    if let [source] = sources {
        return taken(
            source,
            picks.iter().map(|pick| pick.map(|(_, index)| index)),
        );
    }
    let null = new_null_array(sources[0].data_type(), 1);
    let arrays: Vec<_> = sources
        .iter()
        .copied()
        .chain([&null])
        .map(AsRef::as_ref)
        .collect();
    let picks: Vec<_> = picks
        .iter()
        .map(|pick| pick.unwrap_or((sources.len(), 0)))
        .collect();
    Ok(arrow::compute::interleave(&arrays, &picks)?)
}

/// The elements at these positions. `None` is a null.
pub fn taken(
    source: &ArrayRef,
    positions: impl Iterator<Item = Option<usize>>,
) -> Result<ArrayRef> {
    let positions: UInt32Array = positions
        .map(|position| position.map(|at| at as u32))
        .collect();
    if source.is_empty() {
        return Ok(new_null_array(source.data_type(), positions.len()));
    }
    Ok(arrow::compute::take(source, &positions, None)?)
}

/// What was gathered for the rows of a list result.
pub(crate) struct Gathered<T> {
    pub items: Vec<T>,
    pub ends: Vec<usize>,
    pub nulls: Option<NullBuffer>,
}

impl Args<'_> {
    /// Lets each row push its items. `None` makes the row null.
    pub fn gather<T>(&self, fill: &mut Fill<T>) -> Result<Gathered<T>> {
        let (mut items, mut ends, mut missing) =
            (Vec::new(), Vec::with_capacity(self.rows), Vec::new());
        for row in 0..self.rows {
            let start = items.len();
            if self.is_live(row) && fill(row, &mut items)?.is_none() {
                items.truncate(start);
                missing.push(row);
            }
            ends.push(items.len());
        }
        Ok(Gathered {
            items,
            ends,
            nulls: self.nulls_and(&missing),
        })
    }

    /// Each row is an array or a map of elements picked from the sources.
    pub fn each_list(&self, sources: &[&ArrayRef], fill: &mut Fill<Pick>) -> Result<ArrayRef> {
        let Gathered { items, ends, nulls } = self.gather(fill)?;
        make_lists(self.arrow_result, &ends, picked(sources, &items)?, nulls)
    }

    /// Each row is an array of strings.
    pub fn each_text_list<T: AsRef<str>>(&self, fill: &mut Fill<T>) -> Result<ArrayRef> {
        let Gathered { items, ends, nulls } = self.gather(fill)?;
        let mut texts = StringViewBuilder::with_capacity(items.len());
        items
            .iter()
            .try_for_each(|text| texts.try_append_value(text))?;
        make_lists(self.arrow_result, &ends, Arc::new(texts.finish()), nulls)
    }

    /// Each row is one element of the source.
    pub fn each_element(
        &self,
        source: &ArrayRef,
        find: &mut dyn FnMut(usize) -> Result<Option<usize>>,
    ) -> Result<ArrayRef> {
        let positions = (0..self.rows).map(|row| {
            if self.is_live(row) {
                find(row)
            } else {
                Ok(None)
            }
        });
        taken(source, positions.collect::<Result<Vec<_>>>()?.into_iter())
    }
}

/// Values as bytes that compare as Spark compares the values. Nulls are first, and equal.
pub struct Keys(Rows);

impl Keys {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
        Ok(Self(converter.convert_columns(&[normalize(array)?])?))
    }

    #[inline]
    pub fn at(&self, index: usize) -> &[u8] {
        self.0.row(index).data()
    }
}

/// Tells which elements are the value that an argument has in a row. Nulls are equal.
pub enum Sought {
    /// For one flat value, all of them are compared at once.
    Everywhere(BooleanBuffer),
    ByRow {
        elements: Keys,
        values: Keys,
        mask: usize,
    },
}

impl Sought {
    pub fn among(elements: &ArrayRef, values: &ArrayRef) -> Result<Self> {
        if values.len() != 1 || elements.data_type().is_nested() || elements.data_type().is_null() {
            return Ok(Self::ByRow {
                elements: Keys::of(elements)?,
                values: Keys::of(values)?,
                mask: mask_for(values.len()),
            });
        }
        let equal = not_distinct(&normalize(elements)?, &Scalar::new(normalize(values)?))?;
        Ok(Self::Everywhere(equal.into_parts().0))
    }

    #[inline]
    pub fn is(&self, row: usize, element: usize) -> bool {
        match self {
            Self::Everywhere(equal) => equal.value(element),
            Self::ByRow {
                elements,
                values,
                mask,
            } => elements.at(element) == values.at(row & mask),
        }
    }
}

/// Structs of a key and a value.
pub fn pairs(keys: ArrayRef, values: ArrayRef) -> ArrayRef {
    let field = |name, array: ArrayRef| {
        (
            Arc::new(arrow::datatypes::Field::new(
                name,
                array.data_type().clone(),
                true,
            )),
            array,
        )
    };
    Arc::new(StructArray::from(vec![
        field("key", keys),
        field("value", values),
    ]))
}

impl<T> Gathered<T> {
    /// Where a row's items are.
    pub fn range(&self, row: usize) -> Range<usize> {
        row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]
    }
}
