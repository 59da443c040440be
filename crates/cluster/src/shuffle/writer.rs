//! Writes a task's rows as one file of Arrow IPC streams, in the order of their partitions, and an
//! index. A partition has more than one stream only if a narrowed column had to grow.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use ballista_core::JobId;
use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::execution_plans::sort_shuffle::{ShuffleIndex, get_index_path};
use ballista_core::serde::protobuf::ShuffleWritePartition;
use keyfold_engine::cluster::Sink;
use keyfold_operators::Narrower;
use keyfold_types::{Error, Result};

use super::file_id;

const BUFFER_BYTES: usize = 256 << 10;

/// Dropping it before [`Self::finish`] removes what it wrote.
pub(crate) struct Writer {
    path: PathBuf,
    id: u64,
    /// That of the last of `written`.
    stream: Option<StreamWriter<BufWriter<File>>>,
    schema: Option<SchemaRef>,
    narrower: Narrower,
    written: Vec<ShuffleWritePartition>,
    bytes: u64,
    is_finished: bool,
}

impl Writer {
    pub fn new(folder: &Path, job: &JobId, stage: usize, task: usize) -> Result<Self> {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let id = file_id(task, RUNS.fetch_add(1, Ordering::Relaxed));
        Ok(Self {
            path: create_shuffle_path(folder, job, stage, 0, Some(id), true)?,
            id,
            stream: None,
            schema: None,
            narrower: Narrower::default(),
            written: Vec::new(),
            bytes: 0,
            is_finished: false,
        })
    }

    /// Gives the partitions that have rows.
    pub fn finish(mut self) -> Result<Vec<ShuffleWritePartition>> {
        self.end_stream()?;
        if let Some(last) = self.written.last() {
            let partitions = last.partition_id as usize + 1;
            let (mut index, mut end) = (ShuffleIndex::new(partitions), 0);
            let mut written = self.written.iter().peekable();
            for partition in 0..partitions {
                index.set_offset(partition, end);
                let own = written.next_if(|next| next.partition_id == partition as u64);
                end += own.map_or(0, |own| own.num_bytes as i64);
            }
            index.set_total_length(end);
            let saved = index.write_to_file(&get_index_path(&self.path));
            saved.map_err(|cause| self.failed(cause))?;
        }
        self.is_finished = true;
        Ok(std::mem::take(&mut self.written))
    }

    /// Ends the open stream, and gives the file.
    fn end_stream(&mut self) -> Result<Option<BufWriter<File>>> {
        let (Some(stream), Some(last)) = (self.stream.take(), self.written.last_mut()) else {
            return Ok(None);
        };
        let ended = stream
            .into_inner()
            .and_then(|mut file| Ok((file.stream_position()?, file)));
        match ended {
            Ok((end, file)) => {
                last.num_bytes += end - self.bytes;
                self.bytes = end;
                Ok(Some(file))
            }
            Err(cause) => Err(self.failed(cause)),
        }
    }

    fn create(&self) -> std::io::Result<BufWriter<File>> {
        self.path
            .parent()
            .map(std::fs::create_dir_all)
            .transpose()?;
        Ok(BufWriter::with_capacity(
            BUFFER_BYTES,
            File::create(&self.path)?,
        ))
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!(
            "Cannot write the shuffle file {}: {cause}.",
            self.path.display()
        );
        Error::execution("SPILL_FAILED", message)
            .with_hint("Give the executors a --spill-dir with more room.")
    }
}

impl Sink for Writer {
    fn write(&mut self, partition: usize, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = &self.narrower.narrow(batch)?;
        let is_next = self.written.last().map(|last| last.partition_id) != Some(partition as u64);
        if is_next || self.schema.as_ref() != Some(batch.schema_ref()) {
            let file = self.end_stream()?.map_or_else(|| self.create(), Ok);
            let file = file.map_err(|cause| self.failed(cause))?;
            let stream = StreamWriter::try_new(file, batch.schema_ref());
            self.stream = Some(stream.map_err(|cause| self.failed(cause))?);
            self.schema = Some(batch.schema());
        }
        if is_next {
            self.written.push(ShuffleWritePartition {
                partition_id: partition as u64,
                file_id: Some(self.id),
                is_sort_shuffle: true,
                ..Default::default()
            });
        }
        if let (Some(stream), Some(last)) = (&mut self.stream, self.written.last_mut()) {
            last.num_rows += batch.num_rows() as u64;
            stream.write(batch).map_err(|cause| self.failed(cause))?;
        }
        Ok(())
    }

    fn flush(&mut self, digest: u64) -> Result<u64> {
        self.end_stream()?;
        for part in &mut self.written {
            // Ballista passes this count on without using it, and has no field to spare. It takes
            // a number with the top bit set for none.
            part.num_batches = digest & (u64::MAX >> 1);
        }
        Ok(self.bytes)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_finished
            && let Some(folder) = self.path.parent()
        {
            // There may be nothing yet. The rest goes with the job's folder in any case.
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}
