//! Tells whether rows that were computed again are the same, without keeping the first ones.

use arrow::array::RecordBatch;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use keyfold_types::Result;

/// Digests add up, wrapping, to one that depends on neither the order nor the batches.
pub(super) fn digest(batch: &RecordBatch) -> Result<u64> {
    let mut hashes = vec![0; batch.num_rows()];
    create_hashes(batch.columns(), &RandomState::with_seed(0), &mut hashes)?;
    Ok(hashes.into_iter().fold(0, u64::wrapping_add))
}
