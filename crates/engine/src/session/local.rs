//! Rows that come from the client as Arrow IPC: inside a plan if few, and uploaded first if many.

use std::collections::{BTreeMap, HashMap};
use std::panic::resume_unwind;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use bytes::Bytes;
use keyfold_operators::table::{Table, TableWriter};
use keyfold_operators::{Block, Spool, batch_of};
use keyfold_resolve::Resolved;
use keyfold_syntax::parse_schema;
use keyfold_types::limits::STACK_BYTES;
use keyfold_types::{Error, Result, Schema};
use parking_lot::Mutex;

use super::{Session, arrow_stream};
use crate::source::{Cached, Rows};

/// Each holds a chunk, twice over, that no budget counts.
const MOST_READERS: usize = 4;
/// Chunks that await their one use may take this part of the budget, and go to disk beyond it.
const WAITING_SHARE: usize = 6;
/// Parts the hash from the number in the name of such a chunk.
const MARK: char = '#';

#[derive(Default)]
pub(super) struct Uploads(Mutex<Contents>);

#[derive(Clone, Default)]
struct Contents {
    /// For the chunks that stay. They wait on disk, since each is read about once.
    spool: Option<Arc<Spool>>,
    chunks: HashMap<String, Arc<Block>>,
    /// The same for the chunks that go when their table is made, and how many there have been.
    waiting_spool: Option<Arc<Spool>>,
    waiting: BTreeMap<String, Arc<Block>>,
    count: u64,
    /// By the hashes of their chunks and of their schema.
    tables: HashMap<(Vec<String>, Option<String>), Resolved>,
}

impl Contents {
    fn chunk(&self, name: &str) -> Result<Arc<Block>> {
        let block = self.chunks.get(name).or_else(|| self.waiting.get(name));
        block.cloned().ok_or_else(|| {
            Error::analysis(
                "CONNECT_INVALID_PLAN.CANNOT_FIND_CACHED_LOCAL_RELATION",
                format!("No upload has the hash {name}."),
            )
            .with_hint("Uploads last only as long as their session. Create the DataFrame again.")
        })
    }

    /// Lets go of those among these chunks that were for one use.
    fn used(&mut self, names: &[String]) {
        for name in names {
            self.waiting.remove(name);
        }
        if self.waiting.is_empty() {
            self.waiting_spool = None;
        }
    }
}

impl Uploads {
    pub(super) fn copy(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

fn kept(data: Bytes, spool: &Spool) -> Result<Arc<Block>> {
    let lengths = OffsetBuffer::from_lengths([data.len()]);
    let chunk = Arc::new(LargeBinaryArray::try_new(lengths, data.into(), None)?);
    let batch = RecordBatch::try_from_iter([("chunk", chunk as _)])?;
    spool.keep(&batch).map(Arc::new)
}

fn bytes_of(chunk: &Block) -> Result<Buffer> {
    Ok(chunk.column(0)?.as_binary::<i64>().values().clone())
}

/// The rows of these chunks, in order.
fn blocks(
    chunks: Vec<Arc<Block>>,
    schema: &Schema,
    writer: &TableWriter,
    threads: usize,
) -> Result<Vec<Block>> {
    let store = |chunks: Vec<Arc<Block>>| {
        let mut partition = writer.partition();
        for chunk in chunks {
            for batch in decode(&bytes_of(&chunk)?, schema)? {
                partition.push(&batch)?;
            }
        }
        partition.finish()
    };
    std::thread::scope(|scope| {
        let mut runs = in_runs(chunks, threads).into_iter();
        let own = runs.next().unwrap_or_default();
        let start = |run| deep_thread().spawn_scoped(scope, move || store(run));
        let others: Vec<_> = runs.map(start).collect();
        let mut blocks = store(own)?;
        for other in others {
            let stored = other.map_err(Error::internal)?.join();
            blocks.extend(stored.unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(blocks)
    })
}

/// `items` in at most `most` runs of about one length, and in at least one.
fn in_runs<T>(mut items: Vec<T>, most: usize) -> Vec<Vec<T>> {
    let (length, count) = (items.len(), most.min(items.len()).max(1));
    let starts = (0..count).rev().map(|run| length * run / count);
    let mut runs: Vec<_> = starts.map(|start| items.split_off(start)).collect();
    runs.reverse();
    runs
}

/// Types may nest deeply.
fn deep_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

impl Session {
    /// Keeps a chunk of a local relation until the session ends.
    pub fn upload(&self, hash: String, data: Bytes) -> Result<()> {
        let uploads = &self.0.uploads.0;
        let on_disk = || Arc::new(Spool::new(self.0.engine.resources.memory.share(0)));
        let spool = uploads.lock().spool.get_or_insert_with(on_disk).clone();
        let block = kept(data, &spool)?;
        uploads.lock().chunks.insert(hash, block);
        Ok(())
    }

    /// Keeps a chunk until its relation is first used, and gives its name. No other relation may
    /// have that name. Equal chunks, and relations of equal chunks, are still kept only once.
    pub fn upload_for_one_use(&self, hash: &str, data: Bytes) -> Result<String> {
        let (uploads, memory) = (&self.0.uploads.0, self.resources()?.memory.clone());
        let mut contents = uploads.lock();
        contents.count += 1;
        let prefix = format!("{hash}{MARK}");
        let name = format!("{prefix}{}", contents.count);
        let next = contents.waiting.range(prefix.clone()..).next();
        let equal = next.filter(|(name, _)| name.starts_with(&prefix));
        let equal = equal.map(|(_, block)| Ok(block.clone()));
        let new = || Arc::new(Spool::new(memory.share(memory.limit() / WAITING_SHARE)));
        let spool = contents.waiting_spool.get_or_insert_with(new).clone();
        drop(contents);
        let block = equal.unwrap_or_else(|| kept(data, &spool))?;
        uploads.lock().waiting.insert(name.clone(), block);
        Ok(name)
    }

    pub fn has_upload(&self, hash: &str) -> bool {
        self.0.uploads.0.lock().chunks.contains_key(hash)
    }

    /// The relation that these chunks make up. It is stored as a cache is, on first use.
    pub(super) fn uploaded(&self, data: &[String], schema_hash: Option<&str>) -> Result<Resolved> {
        let uploads = &self.0.uploads.0;
        let hashes = data.iter().filter_map(|name| name.split(MARK).next());
        let key = (
            hashes.map(String::from).collect(),
            schema_hash.map(String::from),
        );
        let mut contents = uploads.lock();
        if let Some(table) = contents.tables.get(&key).cloned() {
            contents.used(data);
            return Ok(table);
        }
        let given = schema_hash.map(|hash| contents.chunk(hash)).transpose()?;
        let chunks = data.iter().map(|name| contents.chunk(name));
        let chunks = chunks.collect::<Result<Vec<_>>>()?;
        drop(contents);
        let given = given.as_deref().map(bytes_of).transpose()?;
        let schema = match (given.filter(|text| !text.is_empty()), chunks.first()) {
            (Some(text), _) => parse_schema(&String::from_utf8_lossy(&text))?,
            (None, Some(first)) => own_schema(&bytes_of(first)?)?,
            (None, None) => Schema::default(),
        };
        let resources = self.resources()?;
        let threads = resources.limits.threads;
        let writer = TableWriter::quick(schema.to_arrow(), &resources.storage);
        let blocks = blocks(chunks, &schema, &writer, threads.min(MOST_READERS))?;
        // As in Spark, so that functions and writes have a partition for each thread.
        let table = self.stored(writer.finish(in_runs(blocks, threads))?, schema)?;
        let mut contents = uploads.lock();
        contents.tables.insert(key, table.clone());
        contents.used(data);
        Ok(table)
    }

    /// A cluster keeps the rows as a cache, so that they are sent once and not with each query.
    fn stored(&self, table: Table, schema: Schema) -> Result<Resolved> {
        let mut rows = Rows::Stored(Arc::new(table));
        if self.0.engine.cluster.get().is_some() {
            rows = Rows::Cached(Cached::new(rows.scan(&schema)?, true));
        }
        rows.resolved(schema)
    }
}

/// A relation whose rows are in the plan. `schema` overrides that of `data`.
pub(super) fn inline(data: Option<&[u8]>, schema: Option<&Schema>) -> Result<Resolved> {
    let schema = match (schema, data) {
        (Some(schema), _) => schema.clone(),
        (None, Some(data)) => own_schema(data)?,
        (None, None) => Schema::default(),
    };
    let batches = data.map(|data| decode(data, &schema)).transpose()?;
    Rows::Local(batches.unwrap_or_default()).resolved(schema)
}

fn own_schema(stream: &[u8]) -> Result<Schema> {
    Schema::from_arrow(&arrow_stream::read(stream).map_err(invalid)?.0)
}

/// The batches of `stream`, in the engine's types for `schema`.
fn decode(stream: &[u8], schema: &Schema) -> Result<Vec<RecordBatch>> {
    let schema = schema.to_arrow();
    let strict = CastOptions {
        safe: false,
        ..Default::default()
    };
    let convert = |batch: RecordBatch| {
        if batch.num_columns() != schema.fields().len() {
            let counts = format!(
                "they have {} columns, not {}",
                batch.num_columns(),
                schema.fields().len()
            );
            return Err(invalid(counts));
        }
        let columns = batch.columns().iter().zip(schema.fields());
        let columns =
            columns.map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
        let columns = columns.collect::<Result<_, _>>().map_err(invalid)?;
        batch_of(&schema, columns, batch.num_rows()).map_err(|error| invalid(error.message()))
    };
    let (_, batches) = arrow_stream::read(stream).map_err(invalid)?;
    batches.into_iter().map(convert).collect()
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::analysis(
        "INVALID_COLUMN_OR_FIELD_DATA_TYPE",
        format!("The rows of a local DataFrame cannot be read: {cause}."),
    )
    .with_hint("Check that the schema given to createDataFrame matches the data.")
}
