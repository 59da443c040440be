//! Stages files in S3 as multipart uploads, which no reader sees until they are completed.
//!
//! Publishing removes `_SUCCESS`, completes the uploads, only then deletes the old objects, and
//! puts `_SUCCESS` back. If an upload cannot be completed, the new objects are deleted instead.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::stage::{Commit, Existing, PartFile, SUCCESS, Stage, Staged, folder_of};
use crate::storage::background::Backlog;
use crate::storage::s3::{self, Bucket};

/// The least that S3 takes, since each open file holds a part in memory.
const PART_BYTES: usize = 5 << 20;
const MOST_PARTS: usize = 10_000;
/// After each of this many, parts grow by `PART_BYTES`, so that a file may have 268 GiB.
const PARTS_OF_A_SIZE: usize = 1000;
const BYTES_IN_FLIGHT: usize = 4 * PART_BYTES;
const MOST_REQUESTS: usize = 32;

pub(super) struct S3Stage {
    commit: Commit,
    shared: Arc<Shared>,
}

/// Outlives the stage while files are open.
struct Shared {
    bucket: Bucket,
    target: Key,
    backlog: Backlog,
    /// Those not handed over.
    uploads: Mutex<Vec<Arc<Upload>>>,
}

struct Upload {
    path: String,
    key: Key,
    /// Asked for by the first part that is sent.
    id: OnceCell<String>,
    /// The tags of the parts that have arrived, by number.
    parts: Mutex<BTreeMap<usize, String>>,
}

/// What the target holds before a write is published.
#[derive(Default)]
struct Before {
    /// The objects to delete once the new ones are there.
    outgoing: Vec<Key>,
    /// Those whose names new ones take, and their tags.
    replaced: HashMap<Key, Option<String>>,
    has_marker: bool,
}

impl S3Stage {
    pub(super) fn new(bucket: Bucket, target: &str, commit: Commit) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            bucket,
            target: s3::key(target)?,
            backlog: Backlog::new(BYTES_IN_FLIGHT),
            uploads: Mutex::default(),
        });
        if shared.target.is_root() && commit.existing == Existing::Replaced {
            return Err(io::Error::other(
                "only a folder can be overwritten, not a whole bucket",
            ));
        }
        Ok(Self { commit, shared })
    }

    fn before(&self, files: &[Staged]) -> io::Result<Before> {
        let Shared { bucket, target, .. } = &*self.shared;
        let (existing, marker) = (self.commit.existing, self.shared.key(SUCCESS)?);
        let old = match existing {
            _ if self.commit.is_file => Vec::from_iter(bucket.head(target.clone())?.wait()?),
            Existing::Kept => Vec::from_iter(bucket.head(marker.clone())?.wait()?),
            _ => bucket.objects(target)?,
        };
        if existing == Existing::Refused && !old.is_empty() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let keys = |path: fn(&Staged) -> &str| -> io::Result<HashSet<_>> {
            files
                .iter()
                .map(|file| self.shared.key(path(file)))
                .collect()
        };
        let (new, folders) = (
            keys(|file| &file.path)?,
            keys(|file| folder_of(&file.path))?,
        );
        let is_outgoing = |key: &Key| {
            existing != Existing::ReplacedByFolder
                || s3::folders_above(key).any(|folder| folders.contains(&folder))
        };
        let mut before = Before::default();
        for object in old {
            match object.location {
                key if key == marker => before.has_marker = true,
                key if new.contains(&key) => drop(before.replaced.insert(key, object.e_tag)),
                key => before.outgoing.extend(is_outgoing(&key).then_some(key)),
            }
        }
        // The target itself may be an object.
        if existing == Existing::Replaced && !self.commit.is_file {
            before.outgoing.push(target.clone());
        }
        // A folder's marker is listed under the folder's name, and MinIO garbles its answer to a
        // key that is given twice.
        before.outgoing.sort();
        before.outgoing.dedup();
        Ok(before)
    }

    /// Completes the uploads, and stops at the first failure with none in flight.
    fn complete(&self, files: &[Staged], before: &Before) -> io::Result<()> {
        let backlog = Backlog::new(MOST_REQUESTS);
        let started = files.iter().try_for_each(|file| {
            let (key, file) = (self.shared.key(&file.path)?, file.clone());
            let old_tag = before.replaced.get(&key).cloned();
            let send = move |client| complete(client, key.clone(), file.clone(), old_tag.clone());
            backlog.add(1, self.shared.bucket.send(send)?)
        });
        backlog.settle().and(started)
    }

    /// The library sends a thousand keys in a request, which is the most that S3 takes.
    fn delete(&self, keys: Vec<Key>) -> io::Result<()> {
        let delete = move |client: AmazonS3| {
            let keys = stream::iter(keys.clone()).map(Ok).boxed();
            client.delete_stream(keys).try_for_each(async |_| Ok(()))
        };
        self.shared.bucket.send(delete)?.wait()
    }

    fn mark_success(&self) -> io::Result<()> {
        let marker = self.shared.key(SUCCESS)?;
        let put = move |client: AmazonS3| {
            let marker = marker.clone();
            async move { client.put(&marker, Default::default()).await }
        };
        self.shared.bucket.send(put)?.wait().map(drop)
    }

    /// Makes the new objects visible, or else leaves the target as it was. Gives the old ones.
    fn add(&self, files: &[Staged]) -> io::Result<Vec<Key>> {
        let before = self.before(files)?;
        if before.has_marker {
            let unmarked = self.delete(vec![self.shared.key(SUCCESS)?]);
            // Keys that may only add objects can still append.
            if self.commit.existing != Existing::Kept {
                unmarked?;
            }
        }
        let Err(error) = self.complete(files, &before) else {
            return Ok(before.outgoing);
        };
        if self.commit.is_file {
            // Only a store that answers can show that the completion did not go through.
            let Shared { bucket, target, .. } = &*self.shared;
            return Err(match bucket.head(target.clone())?.wait() {
                Ok(_) => error,
                Err(_) => io::Error::other(format!("{error}. The new file may be there.")),
            });
        }
        let new = files.iter().map(|file| self.shared.key(&file.path));
        let mut new = new.collect::<io::Result<Vec<_>>>()?;
        // Under an old name there is now the old file or the new one, and no other copy.
        new.retain(|key| !before.replaced.contains_key(key));
        if self.delete(new).is_err() || !before.replaced.is_empty() {
            return Err(io::Error::other(format!(
                "{error}. Some new files may remain there."
            )));
        }
        if before.has_marker {
            let _ = self.mark_success();
        }
        Err(error)
    }
}

impl Stage for S3Stage {
    fn address(&self) -> String {
        String::new()
    }

    fn create_file(&self, path: &str) -> io::Result<Box<dyn PartFile>> {
        let upload = Arc::new(Upload {
            path: path.to_owned(),
            key: self.shared.key(path)?,
            id: OnceCell::new(),
            parts: Mutex::default(),
        });
        self.shared.uploads.lock().push(upload.clone());
        Ok(Box::new(UploadFile {
            shared: self.shared.clone(),
            upload,
            part: Vec::new(),
            sent: 0,
        }))
    }

    fn hand_over(&self) -> io::Result<Vec<Staged>> {
        self.shared.backlog.settle()?;
        Ok(self.shared.take_uploads())
    }

    fn publish(&self, files: Vec<Staged>) -> io::Result<()> {
        let old = self
            .add(&files)
            .inspect_err(|_| self.shared.abort(files.clone()))?;
        let finished = self
            .delete(old)
            .map_err(|error| ("old files remain", error));
        let marked = finished.and_then(|()| match self.commit.marks_success {
            true => self.mark_success().map_err(|e| ("_SUCCESS is missing", e)),
            false => Ok(()),
        });
        marked.map_err(|(what, error)| {
            io::Error::other(format!("all the new files are there, but {what}: {error}"))
        })
    }

    fn buffers(&self) -> (usize, usize) {
        (PART_BYTES, BYTES_IN_FLIGHT)
    }
}

impl Shared {
    fn key(&self, path: &str) -> io::Result<Key> {
        Key::parse(format!("{}/{path}", self.target)).map_err(io::Error::other)
    }

    fn take_uploads(&self) -> Vec<Staged> {
        let uploads = std::mem::take(&mut *self.uploads.lock());
        let begun = uploads.into_iter().filter_map(|upload| {
            Some(Staged {
                path: upload.path.clone(),
                holder: upload.id.get()?.clone(),
                parts: upload.parts.lock().values().cloned().collect(),
            })
        });
        begun.collect()
    }

    /// Gives up when the store does not answer. What is left is for a lifecycle rule.
    fn abort(&self, files: Vec<Staged>) {
        let backlog = Backlog::new(MOST_REQUESTS);
        let _ = files.into_iter().try_for_each(|file| {
            let key = self.key(&file.path)?;
            let abort = move |client: AmazonS3| {
                let (key, id) = (key.clone(), file.holder.clone());
                async move {
                    match client.abort_multipart(&key, &id).await {
                        Err(object_store::Error::NotFound { .. }) => Ok(()),
                        other => other,
                    }
                }
            };
            backlog.add(1, self.bucket.send(abort)?)
        });
        let _ = backlog.settle();
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A part in flight would outlive the abort of its upload.
        let _ = self.backlog.settle();
        self.abort(self.take_uploads());
    }
}

/// `old_tag` is that of the object which has the name now, if one has.
async fn complete(
    client: AmazonS3,
    key: Key,
    file: Staged,
    old_tag: Option<Option<String>>,
) -> object_store::Result<()> {
    let parts = file.parts.into_iter();
    let parts = parts.map(|content_id| PartId { content_id }).collect();
    let Err(error) = client.complete_multipart(&key, &file.holder, parts).await else {
        return Ok(());
    };
    // If an answer is lost and the request is made again, the upload is no longer known.
    match s3::head(client, key).await {
        Ok(Some(object)) if Some(&object.e_tag) != old_tag.as_ref() => Ok(()),
        _ => Err(error),
    }
}

struct UploadFile {
    shared: Arc<Shared>,
    upload: Arc<Upload>,
    part: Vec<u8>,
    sent: usize,
}

impl UploadFile {
    fn send_part(&mut self) -> io::Result<()> {
        let (bytes, number) = (std::mem::take(&mut self.part), self.sent);
        self.sent += 1;
        let weight = bytes.capacity().max(BYTES_IN_FLIGHT / MOST_REQUESTS);
        if number == MOST_PARTS {
            return Err(io::Error::other(
                "a file has outgrown the parts that an upload may have",
            ));
        }
        let (upload, bytes) = (self.upload.clone(), PutPayload::from(bytes));
        let put = move |client: AmazonS3| {
            let (upload, bytes) = (upload.clone(), bytes.clone());
            async move {
                let begin = || client.create_multipart(&upload.key);
                let id = upload.id.get_or_try_init(begin).await?;
                let part = client.put_part(&upload.key, id, number, bytes).await?;
                upload.parts.lock().insert(number, part.content_id);
                Ok(())
            }
        };
        self.shared
            .backlog
            .add(weight, self.shared.bucket.send(put)?)
    }
}

impl Write for UploadFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let size = PART_BYTES * (1 + self.sent / PARTS_OF_A_SIZE);
        let taken = &bytes[..bytes.len().min(size - self.part.len())];
        if self.part.len() + taken.len() > size / 8 {
            self.part.reserve_exact(size - self.part.len());
        }
        self.part.extend_from_slice(taken);
        if self.part.len() == size {
            self.send_part()?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartFile for UploadFile {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        match self.part.is_empty() && self.sent > 0 {
            true => Ok(()),
            false => self.send_part(),
        }
    }
}
