//! Shuffle files, in Ballista's layout and served by its Flight service.
//!
//! Ballista's own writer chooses the partitions itself, and its reader takes the parts in a random
//! order and holds each remote one whole. So the engine's rows are written and read here instead.

mod columns;
mod copies;
mod reader;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;

use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::execution_plans::sort_shuffle::{get_index_path, stream_sort_shuffle_partition};
use ballista_core::serde::protobuf::PartitionLocation;
use ballista_core::serde::scheduler::PartitionId;
use datafusion::execution::SendableRecordBatchStream;
use keyfold_engine::cluster::{Part, encode};
use keyfold_types::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) use columns::Pick;
pub(crate) use copies::hold;
pub(crate) use reader::Reader;
pub(crate) use writer::Writer;

use crate::Address;

/// Where a [`Part`] is on its holder.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    address: Address,
    pub job: String,
    pub stage: usize,
    pub partition: usize,
    file: u64,
}

/// A new id for an executor. It tells where its files are, since Ballista passes on nothing else.
pub(crate) fn executor_id(folder: &str) -> String {
    format!("{}:{folder}", uuid::Uuid::new_v4())
}

fn folder_of(executor: &str) -> &Path {
    Path::new(executor.split_once(':').unwrap_or_default().1)
}

impl Place {
    fn partition_id(&self) -> PartitionId {
        PartitionId::new(&self.job.clone().into(), self.stage, self.partition)
    }

    /// Reads the part from the disk, given its holder's folder.
    fn open(&self, folder: &Path) -> Result<SendableRecordBatchStream> {
        let job = self.job.clone().into();
        let path = create_shuffle_path(folder, &job, self.stage, 0, Some(self.file), true)?;
        stream_sort_shuffle_partition(&path, &get_index_path(&path), self.partition)
            .map_err(Error::internal)
    }
}

/// Names the file of one run of a task. `run` tells it from others on the same executor.
fn file_id(task: usize, run: u32) -> u64 {
    (task as u64) << 32 | u64::from(run)
}

/// The parts of one partition, in the order of their tasks.
///
/// Ballista keeps listing what a task wrote after it has run that task again, which would double
/// its rows. Only the latest counts.
pub(crate) fn parts_of(
    locations: impl IntoIterator<Item = PartitionLocation>,
) -> Result<Vec<Part>> {
    let mut parts = BTreeMap::new();
    for location in locations {
        let PartitionLocation {
            partition_id: Some(id),
            executor_meta: Some(executor),
            partition_stats: Some(stats),
            file_id: Some(file),
            ..
        } = location
        else {
            return Err(Error::internal("A shuffle file has no place."));
        };
        let place = Place {
            address: Address {
                host: executor.host,
                port: executor.port as u16,
            },
            job: id.job_id,
            stage: id.stage_id as usize,
            partition: id.partition_id as usize,
            file,
        };
        let (task, rows) = ((file >> 32) as usize, stats.num_rows as usize);
        let address = encode(&place)?;
        parts.insert(
            task,
            Part {
                task,
                rows,
                digest: stats.num_batches.cast_unsigned(),
                holder: executor.id,
                address,
            },
        );
    }
    Ok(parts.into_values().collect())
}
