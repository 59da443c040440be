//! Writes the rows of one partition of a plan, in bounded memory and with few files open, however
//! many partition folders they go to. Within a folder, rows keep their order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::row::{RowConverter, SortField};
use keyfold_types::Result;

use super::Output;
use crate::failure::Attempt;
use crate::format::BATCH_ROWS;
use super::encoder::Encoder;

/// Leaves room under the usual limit of 1,024 descriptors when many threads write.
const MOST_OPEN_FILES: usize = 32;

pub struct PartWriter {
    output: Arc<Output>,
    partition: usize,
    budget: usize,
    /// Rows not yet sorted into folders. The more of them, the fewer and larger the files.
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    open: HashMap<PathBuf, OpenFile>,
}

struct OpenFile {
    encoder: Box<dyn Encoder>,
    rows: usize,
}

impl PartWriter {
    pub(super) fn new(output: Arc<Output>, partition: usize, budget: usize) -> Self {
        Self {
            output,
            partition,
            budget,
            waiting: Vec::new(),
            waiting_bytes: 0,
            open: HashMap::new(),
        }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let written = if self.output.folder_columns.is_empty() {
            self.append("".as_ref(), batch)
        } else {
            self.wait(batch)
        };
        written.map_err(|failure| failure.writing(&self.output.path))
    }

    /// The memory that it holds now.
    pub fn buffered(&self) -> usize {
        self.waiting_bytes + self.encoded_bytes()
    }

    pub fn finish(mut self) -> Result<()> {
        let finished = self.distribute().and_then(|()| {
            self.open
                .drain()
                .try_for_each(|(_, file)| file.encoder.finish())
        });
        finished.map_err(|failure| failure.writing(&self.output.path))
    }

    fn encoded_bytes(&self) -> usize {
        self.open.values().map(|file| file.encoder.buffered()).sum()
    }

    fn wait(&mut self, batch: &RecordBatch) -> Attempt<()> {
        let positions = batch.num_rows() * size_of::<(usize, usize)>();
        self.waiting_bytes += batch.get_array_memory_size() + positions;
        self.waiting.push(batch.clone());
        if self.waiting_bytes > self.budget {
            self.distribute()?;
        }
        Ok(())
    }

    fn distribute(&mut self) -> Attempt<()> {
        let (waiting, output) = (std::mem::take(&mut self.waiting), self.output.clone());
        self.waiting_bytes = 0;
        let stored = waiting
            .iter()
            .map(|batch| batch.project(&output.file_columns));
        let stored = stored.collect::<Result<Vec<_>, _>>()?;
        let stored: Vec<_> = stored.iter().collect();
        for rows in rows_by_value(&waiting, &output.folder_columns)? {
            let (batch, row) = rows[0];
            let folder = output.folder_of(&waiting[batch], row)?;
            for rows in rows.chunks(BATCH_ROWS) {
                self.append(&folder, &interleave_record_batch(&stored, rows)?)?;
            }
            if self.open.len() > MOST_OPEN_FILES {
                self.close(&folder)?;
            }
        }
        Ok(())
    }

    fn append(&mut self, folder: &Path, batch: &RecordBatch) -> Attempt<()> {
        let (output, mut done) = (self.output.clone(), 0);
        while done < batch.num_rows() {
            let mut file = match self.open.remove(folder) {
                Some(file) => file,
                None => {
                    let file =
                        output.new_file(folder, self.partition, &output.writer.extension())?;
                    let encoder = output.writer.start(file)?;
                    OpenFile { encoder, rows: 0 }
                }
            };
            let rows = (batch.num_rows() - done).min(output.most_rows_a_file - file.rows);
            file.encoder.write(&batch.slice(done, rows))?;
            (file.rows, done) = (file.rows + rows, done + rows);
            if file.rows == output.most_rows_a_file || file.encoder.is_full() {
                file.encoder.finish()?;
            } else {
                self.open.insert(folder.to_owned(), file);
            }
        }
        let buffered = self.encoded_bytes();
        match self
            .open
            .values_mut()
            .max_by_key(|file| file.encoder.buffered())
        {
            Some(fullest) if buffered > self.budget => fullest.encoder.flush(),
            _ => Ok(()),
        }
    }

    fn close(&mut self, folder: &Path) -> Attempt<()> {
        self.open
            .remove(folder)
            .map_or(Ok(()), |file| file.encoder.finish())
    }
}

/// For each combination of values in `columns`, the batch and row of everywhere it occurs.
fn rows_by_value(batches: &[RecordBatch], columns: &[usize]) -> Attempt<Vec<Vec<(usize, usize)>>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    let mut known: foldhash::HashMap<Vec<u8>, usize> = Default::default();
    for (index, batch) in batches.iter().enumerate() {
        let keys: Vec<_> = columns
            .iter()
            .map(|&column| batch.column(column).clone())
            .collect();
        let fields = keys
            .iter()
            .map(|key| SortField::new(key.data_type().clone()));
        let keys = RowConverter::new(fields.collect())?.convert_columns(&keys)?;
        for (row, key) in keys.iter().enumerate() {
            match known.get(key.data()) {
                Some(&group) => groups[group].push((index, row)),
                None => {
                    known.insert(key.data().to_vec(), groups.len());
                    groups.push(vec![(index, row)]);
                }
            }
        }
    }
    Ok(groups)
}
