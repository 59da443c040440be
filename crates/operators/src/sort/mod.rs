//! A stable external sort that can also spread rows over partitions.
//!
//! Each thread feeds a [`Sorter`], which leaves sorted runs for every partition. A [`Merge`] then
//! reads one partition's runs. With no sort keys this is a plain exchange. Sorting happens before
//! the exchange, so a hot key is sorted on all threads.
//!
//! | Module | Job |
//! |---|---|
//! | `sorter`, `merge` | The two steps |
//! | `spread`, `ranges` | Which partition a row goes to, before and after it is sorted |
//! | `pile`, `order`, `radix` | Sorting rows that are all in memory |
//! | `digits`, `text`, `mark` | Keys as numbers, and compared with one row |

mod digits;
mod mark;
mod merge;
mod order;
mod pile;
mod radix;
mod ranges;
mod sorter;
mod spread;
mod text;

use arrow::compute::SortOptions;

pub(crate) use mark::comparable;
pub use merge::{Merge, Round};
pub use ranges::{divide, ranges_of, sortable_bytes};
pub use sorter::Sorter;
pub use spread::Spread;

use crate::{BATCH_ROWS, Block};

/// What finding the order of some rows takes for each of them.
const SORTING_BYTES: usize = 40;

/// Blocks whose rows are in order.
pub type Run = Vec<Block>;

/// Floats sort as in Spark, but those inside a nested key must have one NaN and no −0.0.
#[derive(Clone, Copy, Debug)]
pub struct SortKey {
    pub column: usize,
    pub options: SortOptions,
}

/// An array costs some hundred bytes of its own, and a spilled one a read. So however wide the
/// rows, each column of a block has about this much.
const COLUMN_BYTES: usize = 1 << 10;

/// How many rows make a block, if `rows` of them take `bytes`. A merge holds a block of each run,
/// so with little memory, small blocks let it read many runs in one pass.
fn block_rows((rows, columns): (usize, usize), bytes: usize, allowance: usize) -> usize {
    let block_bytes = (allowance / 384).clamp(64 << 10, 1 << 20);
    let block_bytes = block_bytes.max(columns * COLUMN_BYTES);
    (block_bytes / (bytes / rows.max(1)).max(1)).clamp(1, BATCH_ROWS)
}
