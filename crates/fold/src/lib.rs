//! Grouping and aggregation within a memory budget: Arrow in, Arrow out.
//!
//! A [`Query`] names the key columns and the [`Aggregate`]s. Each thread pushes its batches into a
//! [`Folder`], which folds rows into states while that pays and otherwise sorts them by partition
//! into pages, which go to disk when the [`Memory`] is spent. After the exchange, [`Finisher`]s
//! take a few partitions at a time and give their groups. A group whose values outgrow the budget
//! is a [`Whale`], which is read in pieces and never held.
//!
//! | Module | Job |
//! |---|---|
//! | `run` | The steps above |
//! | `aggregate` | The functions and their states, which know nothing of keys |
//! | `key`, `table` | Keys and the numbering of groups, which know nothing of states |
//! | `index` | The rows of each key, for joins |
//! | `page`, `memory` | Partitioned rows, and the budget and disk that hold them |
//! | `observe` | What the query's profile is told |
//! | `column` | Arrow columns as bytes and numbers |

mod aggregate;
mod column;
mod cpu;
mod index;
mod key;
mod memory;
mod observe;
mod page;
mod run;
mod table;

pub use aggregate::{
    Aggregate, Argument, Bridge, Call, Elements, End, Growth, Input, Operands, Ranking, Running,
    bind, is_aggregate, reference, top_rows,
};
pub use column::{
    INLINE_BYTES, canonical, code_by_range, coded, copy_bytes, copy_rows, in_form, joined, look_up,
    ordered_bits, prefixes, rows_where, same_bytes, same_dictionary, string_of, values_in,
    with_plain_numbers,
};
pub use cpu::{gather, vectorised};
pub use index::{Draft, Entry, Finder, Index};
pub use key::Domain;
pub use memory::{Allocator, Disk, Memory, Reservation, SpillFile, SpillFolder, spill_failed};
pub use observe::{Observed, Probe, WhaleSeen};
pub use run::{BATCH_ROWS, Column, Exchange, Finished, Finisher, Folder, Measure, Query, Whale};
pub use table::by_few_values;
