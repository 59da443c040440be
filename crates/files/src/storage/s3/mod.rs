//! S3, and stores that speak its protocol. A folder is a prefix that some object has.
//!
//! No error from here holds a secret, though a server's answer may repeat the whole request.

mod access;
mod answers;
mod download;
mod retry;

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};
use std::{fmt, io};

pub(crate) use access::Access;
pub(crate) use download::Download;
use futures::TryStreamExt;
use keyfold_types::{Error, Result};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use super::background::Pending;
use super::{Entry, Identity, Store};
use crate::memo::Memo;

/// A client of one bucket. It travels as its [`Access`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Access", into = "Access")]
pub(crate) struct Bucket(Arc<(Access, AmazonS3)>);

impl Bucket {
    /// Sends no request. Queries with the same access share connections and fetched credentials.
    pub(crate) fn connect(access: Access) -> Result<Self> {
        static CLIENTS: LazyLock<Memo<Access, Bucket>> = LazyLock::new(|| Memo::new(32));
        CLIENTS.recall(&access, || {
            Ok((Self(Arc::new((access.clone(), access.client()?))), 1))
        })
    }

    pub(crate) fn access(&self) -> &Access {
        &self.0.0
    }

    /// Starts requests in the background. They may be made again, and so must bear repeating.
    pub(crate) fn send<T, F>(
        &self,
        requests: impl Fn(AmazonS3) -> F + Send + 'static,
    ) -> io::Result<Pending<T>>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (client, bucket) = (self.0.1.clone(), self.clone());
        let answer = retry::persisting(self.access().retries, move || requests(client.clone()));
        Pending::spawn(async move { answer.await.map_err(|error| bucket.explain(&error)) })
    }

    /// The object with this key, if there is one.
    pub(crate) fn head(&self, key: Key) -> io::Result<Pending<Option<ObjectMeta>>> {
        self.send(move |client| head(client, key.clone()))
    }

    pub(super) fn find(&self, path: &str) -> io::Result<Option<Entry>> {
        let key = key(path)?;
        let prefix = (!key.is_root()).then(|| format!("{key}/"));
        let object = self.head(key)?;
        let is_folder = self.send(move |client| has_objects(client, prefix.clone()))?;
        // Keys may allow the one request and not the other. A listing's refusal says more, and
        // some tools mark a folder with an empty object.
        let object = match object.wait() {
            Ok(Some(object)) if object.size > 0 => return Ok(Some(self.file(path, object))),
            other => other,
        };
        if is_folder.wait()? {
            return Ok(Some(self.folder(path.to_owned())));
        }
        Ok(object?.map(|object| self.file(path, object)))
    }

    pub(super) fn children(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let key = key(folder)?;
        let listed = self.send(move |client| {
            let key = key.clone();
            async move { client.list_with_delimiter(Some(&key)).await }
        })?;
        let listed = listed.wait()?;
        let folders = listed.common_prefixes.iter();
        let mut entries: Vec<_> = folders.map(|key| self.folder(url(folder, key))).collect();
        entries.extend(self.files_in(folder, listed.objects));
        Ok(entries)
    }

    pub(super) fn descendants(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let mut objects = self.objects(&key(folder)?)?;
        // The library takes the slash from a folder's marker, which would pass for an empty file.
        let folders: HashSet<_> =
            (objects.iter().flat_map(|o| folders_above(&o.location))).collect();
        objects.retain(|object| object.size > 0 || !folders.contains(&object.location));
        Ok(self.files_in(folder, objects))
    }

    /// Every object in a folder at any depth, through as many pages as it takes.
    pub(crate) fn objects(&self, folder: &Key) -> io::Result<Vec<ObjectMeta>> {
        let folder = folder.clone();
        self.send(move |client| client.list(Some(&folder)).try_collect())?
            .wait()
    }

    fn files_in(&self, folder: &str, objects: Vec<ObjectMeta>) -> Vec<Entry> {
        let files = objects.into_iter().map(|object| self.file(folder, object));
        // The folder's own marker is not in it.
        files.filter(|file| file.path != folder).collect()
    }

    /// `near` is any path in the bucket, and lends its scheme.
    fn file(&self, near: &str, object: ObjectMeta) -> Entry {
        Entry {
            is_folder: false,
            size: object.size,
            modified: Some(object.last_modified.into()),
            identity: Identity::Tag(object.e_tag),
            ..self.folder(url(near, &object.location))
        }
    }

    fn folder(&self, path: String) -> Entry {
        Entry {
            path,
            is_folder: true,
            size: 0,
            modified: None,
            store: Store::S3(self.clone()),
            identity: Identity::Tag(None),
            download: Default::default(),
        }
    }

    fn explain(&self, error: &object_store::Error) -> io::Error {
        use io::ErrorKind::{NotFound, Other};
        let text = error.to_string();
        let element = |name: &str| {
            let (_, rest) = text.split_once(&format!("<{name}>"))?;
            Some(rest.split_once('<')?.0)
        };
        let (kind, cause) = match (error, element("Code")) {
            (object_store::Error::Precondition { .. }, _) => return super::changed(),
            (object_store::Error::NotFound { .. }, Some("NoSuchKey") | None) => {
                (NotFound, "the object does not exist".into())
            }
            (_, Some(code)) => {
                let message = element("Message").unwrap_or_default();
                (Other, format!("S3 answered {code}: {message}"))
            }
            (_, None) => {
                let root = retry::causes(error)
                    .last()
                    .map(ToString::to_string)
                    .unwrap_or_default();
                let whole = match text.contains(&root) {
                    true => text.clone(),
                    false => format!("{text}: {root}"),
                };
                // What follows is a server's page, which may quote the request.
                (Other, whole.split('<').next().unwrap_or_default().into())
            }
        };
        io::Error::new(kind, self.access().without_secrets(cause))
    }
}

impl TryFrom<Access> for Bucket {
    type Error = Error;

    fn try_from(access: Access) -> Result<Self> {
        Self::connect(access)
    }
}

impl From<Bucket> for Access {
    fn from(bucket: Bucket) -> Self {
        bucket.access().clone()
    }
}

impl PartialEq for Bucket {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.access() == other.access()
    }
}

impl Eq for Bucket {}

impl Hash for Bucket {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.access().bucket.hash(state);
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.access().bucket)
    }
}

pub(crate) async fn head(client: AmazonS3, key: Key) -> object_store::Result<Option<ObjectMeta>> {
    if key.is_root() {
        return Ok(None);
    }
    match client.head(&key).await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        found => found.map(Some),
    }
}

/// Without a prefix, whether the bucket can be listed.
async fn has_objects(client: AmazonS3, prefix: Option<String>) -> object_store::Result<bool> {
    let mut page_token = None;
    loop {
        let options = PaginatedListOptions {
            max_keys: Some(1),
            page_token,
            ..Default::default()
        };
        let page = client.list_paginated(prefix.as_deref(), options).await?;
        let is_found = prefix.is_none() || !page.result.objects.is_empty();
        // A bucket with versions answers with empty pages while it passes over deleted objects.
        page_token = page.page_token.filter(|token| !token.is_empty());
        if is_found || page_token.is_none() {
            return Ok(is_found);
        }
    }
}

/// From the nearest up.
pub(crate) fn folders_above(key: &Key) -> impl Iterator<Item = Key> + use<> {
    std::iter::successors(key.parent(), Key::parent)
}

/// The tidy form of `scheme://rest`.
pub(super) fn locate(scheme: &str, rest: &str) -> Result<String> {
    let scheme = scheme.to_ascii_lowercase();
    if !matches!(scheme.as_str(), "s3" | "s3a" | "s3n") {
        return Err(Error::unsupported(format!("{scheme}:// paths")));
    }
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_allowed) {
        // It is not repeated, since it may be a pair of keys.
        let message = format!("An {scheme}:// path does not start with the name of a bucket.");
        return Err(Error::analysis("PATH_NOT_FOUND", message).with_hint(
            "Write s3a://bucket/folder, and give keys in AWS_* variables or fs.s3a.* settings.",
        ));
    }
    let mut names = vec![bucket];
    for name in key.split('/') {
        match name {
            "" | "." => {}
            ".." => names.truncate((names.len() - 1).max(1)),
            _ => names.push(name),
        }
    }
    Ok(format!("{scheme}://{}", names.join("/")))
}

/// The bucket and the key of a located path, if it is in S3.
pub(crate) fn split(path: &str) -> Option<(&str, &str)> {
    let (_, rest) = path.split_once("://").filter(|_| !path.starts_with('/'))?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

pub(crate) fn key(path: &str) -> io::Result<Key> {
    Key::parse(split(path).unwrap_or_default().1).map_err(io::Error::other)
}

fn url(near: &str, key: &Key) -> String {
    let own_key = split(near).unwrap_or_default().1;
    let bucket = near[..near.len() - own_key.len()].trim_end_matches('/');
    format!("{bucket}/{key}").trim_end_matches('/').to_owned()
}
