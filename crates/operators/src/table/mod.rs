//! A table stored for repeated reading, in the forms that fold fastest.
//!
//! A text column with few distinct values is kept as the narrowest codes into one dictionary, and
//! an integer column in the narrowest type that holds it. Blocks that do not fit memory are on
//! disk.

mod dictionary;
mod integers;
mod writer;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{
    ArrowDictionaryKeyType, DataType, SchemaRef, UInt8Type, UInt16Type, UInt32Type,
};
use keyfold_fold::{Domain, Reservation};
use keyfold_types::Result;

pub(crate) use integers::{narrowed, value_range};
pub use writer::{PartitionWriter, TableWriter};

use crate::Block;

#[derive(Debug)]
pub struct Table {
    schema: SchemaRef,
    columns: Vec<Column>,
    blocks: Vec<Block>,
    /// Where the blocks of each written partition end.
    partition_ends: Vec<usize>,
    _dictionary_claims: Vec<Reservation>,
}

#[derive(Debug)]
struct Column {
    compact_type: DataType,
    domain: Domain,
    /// What the codes in a text column's blocks stand for. If the column turned out to have too
    /// many values, only its first blocks are coded.
    dictionary: Option<ArrayRef>,
}

impl Table {
    pub fn rows(&self) -> usize {
        self.blocks.iter().map(Block::rows).sum()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn block_rows(&self, block: usize) -> usize {
        self.blocks[block].rows()
    }

    pub fn partition_count(&self) -> usize {
        self.partition_ends.len()
    }

    /// The blocks that were written as this partition, in their order.
    pub fn partition(&self, partition: usize) -> std::ops::Range<usize> {
        let before = partition.checked_sub(1);
        before.map_or(0, |before| self.partition_ends[before])..self.partition_ends[partition]
    }

    /// The cheapest type in which the column can be read.
    pub fn compact_type(&self, column: usize) -> &DataType {
        &self.columns[column].compact_type
    }

    pub fn domain(&self, column: usize) -> &Domain {
        &self.columns[column].domain
    }

    /// One block of a column, in either its compact type or the type in which it was written.
    pub fn read(&self, block: usize, column: usize, data_type: &DataType) -> Result<ArrayRef> {
        debug_assert!(
            [
                self.compact_type(column),
                self.schema.field(column).data_type()
            ]
            .contains(&data_type)
        );
        self.columns[column].convert(self.blocks[block].column(column)?, data_type)
    }
}

impl Column {
    fn convert(&self, stored: ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
        if stored.data_type() == wanted {
            return Ok(stored);
        }
        let Some(dictionary) = &self.dictionary else {
            return cast_plainly(&stored, wanted);
        };
        let codes = stored
            .as_any_dictionary_opt()
            .map_or(stored.as_ref(), |coded| coded.keys());
        match wanted {
            DataType::Dictionary(code_type, _) => match **code_type {
                DataType::UInt8 => coded::<UInt8Type>(codes, dictionary),
                DataType::UInt16 => coded::<UInt16Type>(codes, dictionary),
                _ => coded::<UInt32Type>(codes, dictionary),
            },
            _ => Ok(take(dictionary, codes, None)?),
        }
    }
}

fn coded<K: ArrowDictionaryKeyType>(
    codes: &dyn arrow::array::Array,
    dictionary: &ArrayRef,
) -> Result<ArrayRef> {
    let codes = cast_plainly(codes, &K::DATA_TYPE)?
        .as_primitive::<K>()
        .clone();
    Ok(Arc::new(DictionaryArray::try_new(
        codes,
        dictionary.clone(),
    )?))
}

/// For values that are known to fit. Arrow's default cast adds a null mask, even if it is all set,
/// which every reader then has to count.
pub(crate) fn cast_plainly(array: &dyn arrow::array::Array, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, to, &strict)?)
}
