//! A stable external sort that can also spread rows over partitions.
//!
//! Each thread feeds a [`Sorter`], which leaves sorted runs for every partition. A [`Merge`] then
//! reads one partition's runs. With no sort keys this is a plain exchange. Sorting happens before
//! the exchange, so a hot key is sorted on all threads.

mod merge;
mod radix;
mod ranges;
mod sorter;
mod spread;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, Rows, SortField};
use keyfold_types::Result;

pub use merge::Merge;
pub use ranges::{ranges_of, sortable_bytes};
pub use sorter::Sorter;
pub use spread::Spread;

use crate::rows::pick;
use crate::{BATCH_ROWS, Block};

/// A merge holds one block of each run, so small blocks let it read many runs in one pass.
const BLOCK_BYTES: usize = 256 << 10;

/// Blocks whose rows are in order.
pub type Run = Vec<Block>;

/// Floats sort by their bits, so a float key must have one NaN and no −0.0.
#[derive(Clone, Copy, Debug)]
pub struct SortKey {
    pub column: usize,
    pub options: SortOptions,
}

/// Turns keys into bytes that compare as the keys do. No key's bytes begin with another's.
struct Encoder {
    columns: Vec<usize>,
    converter: RowConverter,
}

impl Encoder {
    fn new(schema: &Schema, keys: &[SortKey]) -> Result<Self> {
        let field = |key: &SortKey| {
            SortField::new_with_options(schema.field(key.column).data_type().clone(), key.options)
        };
        Ok(Self {
            columns: keys.iter().map(|key| key.column).collect(),
            converter: RowConverter::new(keys.iter().map(field).collect())?,
        })
    }

    fn has_keys(&self) -> bool {
        !self.columns.is_empty()
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns: Vec<_> = self
            .columns
            .iter()
            .map(|&index| batch.column(index).clone())
            .collect();
        Ok(self.converter.convert_columns(&columns)?)
    }
}

/// The `N` bytes of `key` from `depth` on, padded with zeros. `N` is at most 16.
#[inline(always)]
fn bytes_at<const N: usize>(key: &[u8], depth: usize) -> [u8; N] {
    let rest = key.get(depth..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| {
        // Copying so few bytes to memory would stall the load that follows.
        let number = match (rest.first_chunk(), rest.last_chunk()) {
            (Some(head), Some(tail)) => {
                let tail = u128::from(u64::from_le_bytes(*tail)) << (8 * (rest.len() - 8));
                u128::from(u64::from_le_bytes(*head)) | tail
            }
            _ => rest
                .iter()
                .rfold(0, |all, &byte| all << 8 | u64::from(byte))
                .into(),
        };
        let bytes = number.to_le_bytes();
        std::array::from_fn(|index| bytes[index])
    })
}

/// How many rows make a block, if `rows` of them take `bytes`.
fn block_rows(rows: usize, bytes: usize) -> usize {
    (BLOCK_BYTES / (bytes / rows.max(1)).max(1)).clamp(1, BATCH_ROWS)
}
