//! A folder being written. Threads add part files to a stage, and the commit publishes them. An
//! output that is dropped instead leaves the target as it was.
//!
//! On a cluster each attempt at a task gets a ticket, and answers with a receipt for its
//! files. Only the files of the receipts given to the commit are published, whatever else was
//! tried.

pub(crate) mod encoder;
mod folders;
mod layout;
mod local;
mod part;
mod regroup;
mod s3;
mod stage;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use keyfold_fold::Memory;
use keyfold_types::{Error, Result, SaveMode};
pub(crate) use local::journal;
pub use part::PartWriter;
use serde::{Deserialize, Serialize};
pub(crate) use stage::PartFile;

use self::encoder::Encoder;
use self::layout::{Layout, Naming};
use self::local::LocalStage;
use self::s3::S3Stage;
use self::stage::{Existing, Stage, Staged};
use crate::failure::{Attempt, Failure};
use crate::options::Options;
use crate::parquet::StreamedList;
use crate::storage::Store;
use crate::{WriteRequest, storage};

pub struct Output {
    request: WriteRequest,
    layout: Layout,
    store: Store,
    stage: Box<dyn Stage>,
    memory: Arc<Memory>,
    /// Makes file names differ from those of any other write or attempt.
    id: String,
    files: AtomicUsize,
}

/// All that another process needs to add files to a write.
#[derive(Serialize, Deserialize)]
struct Ticket {
    request: WriteRequest,
    store: Store,
    stage: String,
}

impl Output {
    /// `None` if the save mode says to leave an existing target alone. Rows that wait for their
    /// file are claimed from `memory`, and spill to its disk.
    pub fn create(request: &WriteRequest, memory: Arc<Memory>) -> Result<Option<Arc<Self>>> {
        let layout = Layout::new(request)?;
        let (path, commit) = (&layout.path, layout.commit);
        let store = Store::of(path, &Options::new(&request.options))?;
        let failed = |error| Failure::Io(error).writing(path);
        if let Some(found) = store.find(path).map_err(failed)? {
            let mismatch = |what, hint| Err(failed(io::Error::other(what)).with_hint(hint));
            match commit.existing {
                Existing::Refused => return already_there(request.mode, path).map(|()| None),
                Existing::Replaced if commit.is_file && found.is_folder => {
                    return mismatch("it is a folder", "Name a file.");
                }
                Existing::Kept | Existing::ReplacedByFolder if !found.is_folder => {
                    return mismatch("it is a file", "Files can only be added to a folder.");
                }
                _ => {}
            }
        }
        let stage: Box<dyn Stage> = match store.clone() {
            Store::Local => Box::new(LocalStage::new(path.as_ref(), commit).map_err(failed)?),
            Store::S3(bucket) => Box::new(S3Stage::new(bucket, path, commit).map_err(failed)?),
        };
        let id = uuid::Uuid::new_v4().to_string();
        Ok(Some(Self::new(request, layout, store, stage, memory, id)))
    }

    /// What [`Self::attempt`] takes. It holds the keys to S3.
    pub fn ticket(&self) -> Result<Vec<u8>> {
        let ticket = Ticket {
            request: self.request.clone(),
            store: self.store.clone(),
            stage: self.stage.address(),
        };
        postcard::to_stdvec(&ticket).map_err(Error::internal)
    }

    /// An output for one attempt at one task. It ends in [`Self::receipt`], and not in a commit.
    pub fn attempt(ticket: &[u8], memory: Arc<Memory>) -> Result<Arc<Self>> {
        let ticket: Ticket = postcard::from_bytes(ticket).map_err(Error::internal)?;
        let (layout, store) = (Layout::new(&ticket.request)?, ticket.store.clone());
        let (path, id) = (&layout.path, uuid::Uuid::new_v4().to_string());
        let failed = |error| Failure::Io(error).writing(path);
        let stage: Box<dyn Stage> = match store.clone() {
            Store::Local => Box::new(LocalStage::attempt(&ticket.stage, &id).map_err(failed)?),
            Store::S3(bucket) => {
                Box::new(S3Stage::new(bucket, path, layout.commit).map_err(failed)?)
            }
        };
        Ok(Self::new(&ticket.request, layout, store, stage, memory, id))
    }

    fn new(
        request: &WriteRequest,
        layout: Layout,
        store: Store,
        stage: Box<dyn Stage>,
        memory: Arc<Memory>,
        id: String,
    ) -> Arc<Self> {
        Arc::new(Self {
            // A relative path means another folder to another process.
            request: WriteRequest {
                path: Some(layout.path.clone()),
                ..request.clone()
            },
            layout,
            store,
            stage,
            memory,
            id,
            files: AtomicUsize::new(0),
        })
    }

    /// A writer for the rows of one partition of a plan. It buffers about `budget` bytes, and
    /// encodes on up to `threads` threads.
    pub fn part(self: &Arc<Self>, partition: usize, budget: usize, threads: usize) -> PartWriter {
        PartWriter::new(self.clone(), partition, budget, threads)
    }

    /// Whether the target is one file, so that all rows must come through one [`Self::part`].
    pub fn is_single_file(&self) -> bool {
        self.layout.naming == Naming::Single
    }

    /// The memory that files on their way to the store take, besides what the parts buffer.
    pub fn bytes_in_flight(&self) -> usize {
        self.stage.buffers().1
    }

    /// Whether [`Self::write_whale`] can be used.
    pub fn takes_whales(&self) -> bool {
        self.layout.writer.as_parquet().is_some() && self.layout.naming == Naming::Unique
    }

    /// Writes a file of the single row in `row`, whose `lists` need not fit in memory.
    pub fn write_whale(
        &self,
        partition: usize,
        row: &RecordBatch,
        mut lists: Vec<StreamedList>,
    ) -> Result<()> {
        let layout = &self.layout;
        let writer = layout.writer.as_parquet().ok_or_else(|| {
            Error::unsupported("writing a list that is larger than memory, other than to Parquet")
        })?;
        for list in &mut lists {
            let folders = layout.folder_columns.iter();
            list.column -= folders.filter(|&&column| column < list.column).count();
        }
        let (folder, row) = (
            layout.folder_of(row, 0)?,
            row.project(&layout.file_columns)?,
        );
        let file = self.new_file(&folder, partition, &layout.writer.extension());
        file.and_then(|file| writer.write_whale(file, &self.memory, &row, lists))
            .map_err(|failure| failure.writing(&layout.path))
    }

    /// Call once every part of an attempt has finished. It waits until the files are stored.
    pub fn receipt(&self) -> Result<Vec<u8>> {
        let files = self.stage.hand_over().map_err(|error| self.failed(error))?;
        postcard::to_stdvec(&files).map_err(Error::internal)
    }

    /// Call once every part has finished.
    pub fn commit(&self) -> Result<()> {
        self.commit_receipts(&[])
    }

    /// Publishes the files of this output's own parts and of these attempts, one for each task.
    pub fn commit_receipts(&self, receipts: &[Vec<u8>]) -> Result<()> {
        let mut files: Vec<Staged> = Vec::new();
        for receipt in receipts {
            files.append(&mut postcard::from_bytes(receipt).map_err(Error::internal)?);
        }
        let is_empty = files.is_empty() && self.files.load(Ordering::Relaxed) == 0;
        // An empty result keeps its schema in an empty file.
        if is_empty && self.layout.folder_columns.is_empty() {
            let written = self.start_file("", 0).and_then(|file| file.finish());
            written.map_err(|failure| self.failed(failure))?;
        }
        files.extend(self.stage.hand_over().map_err(|error| self.failed(error))?);
        match self.stage.publish(files) {
            Err(error)
                if error.kind() == io::ErrorKind::AlreadyExists
                    && self.layout.commit.existing == Existing::Refused =>
            {
                already_there(self.request.mode, &self.layout.path)
            }
            published => published.map_err(|error| self.failed(error)),
        }
    }

    fn start_file(&self, folder: &str, partition: usize) -> Attempt<Box<dyn Encoder>> {
        let writer = &self.layout.writer;
        writer.start(self.new_file(folder, partition, &writer.extension())?)
    }

    fn new_file(&self, folder: &str, partition: usize, ending: &str) -> Attempt<Box<dyn PartFile>> {
        let (id, number) = (&self.id, self.files.fetch_add(1, Ordering::Relaxed));
        let name = match self.layout.naming {
            Naming::Unique => format!("part-{partition:05}-{id}-c{number:06}{ending}"),
            Naming::ByPartition => format!("part-{partition:05}{}", ending.replace(".txt", "")),
            Naming::Single => String::new(),
        };
        let path = match folder {
            "" => name,
            _ => format!("{folder}/{name}"),
        };
        Ok(Box::new(stage::Metered(self.stage.create_file(&path)?)))
    }

    fn failed(&self, failure: impl Into<Failure>) -> Error {
        failure.into().writing(&self.layout.path)
    }
}

/// What a mode that touches no existing target makes of one.
fn already_there(mode: SaveMode, path: &str) -> Result<()> {
    if mode == SaveMode::Ignore {
        return Ok(());
    }
    let path = storage::qualified(path);
    let message = format!("Path {path} already exists.");
    Err(Error::analysis("PATH_ALREADY_EXISTS", message)
        .with_parameter("outputPath", path)
        .with_hint("Use .mode(\"overwrite\") to replace it, or \"append\" to add to it."))
}
