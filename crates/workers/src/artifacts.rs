//! The modules, files and archives that a session has added for its functions.
//!
//! They lie in a private folder that goes away with the session. No name can leave that folder.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};

use keyfold_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tempfile::{NamedTempFile, TempDir};

use crate::pool::spill_folder;

const KINDS: [&str; 3] = ["pyfiles", "files", "archives"];

/// Serialised with their contents.
#[derive(Default)]
pub struct Artifacts(Mutex<Option<Folder>>);

struct Folder {
    path: TempDir,
    /// As the client gave them, oldest first. On disk a file has only the name's last part.
    names: Vec<String>,
}

/// An artifact on its way. A running function must never see half a file, so it has no name yet.
pub struct Incoming {
    name: String,
    path: PathBuf,
    file: NamedTempFile,
}

impl Incoming {
    pub fn write(&mut self, data: &[u8]) -> Result<()> {
        self.file.write_all(data).map_err(failed)
    }
}

impl Artifacts {
    /// `name` is the one that Spark Connect gives a module, a file or an archive.
    pub fn begin(&self, name: &str) -> Result<Incoming> {
        let file = file_name(name)?;
        let mut folder = self.0.lock();
        let folder = match &mut *folder {
            Some(folder) => folder,
            None => folder.insert(Folder::new().map_err(failed)?),
        };
        Ok(Incoming {
            name: name.to_owned(),
            path: folder.path.path().join(file),
            file: NamedTempFile::new_in(&folder.path).map_err(failed)?,
        })
    }

    /// The same contents may come twice, as they do when a client retries.
    pub fn finish(&self, Incoming { name, path, file }: Incoming) -> Result<()> {
        match file.persist_noclobber(&path) {
            Ok(_) => {}
            Err(refusal) if refusal.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(failed(refusal.error));
            }
            Err(refusal) if is_same(refusal.file.path(), &path).unwrap_or(false) => {}
            Err(_) => {
                let message = format!("The artifact {name} already exists, with other contents.");
                return Err(
                    Error::new(ErrorKind::Runtime, "ARTIFACT_ALREADY_EXISTS", message)
                        .with_hint("Give the file another name, or start a new session."),
                );
            }
        }
        if let Some(Folder { names, .. }) = &mut *self.0.lock()
            && !names.contains(&name)
        {
            names.push(name);
        }
        Ok(())
    }

    /// The same files in a folder of their own.
    pub fn copy(&self) -> Result<Self> {
        let ((folder, names), copy) = (self.listing().unwrap_or_default(), Self::default());
        for name in names {
            let incoming = copy.begin(&name)?;
            std::fs::copy(folder.join(file_name(&name)?), &incoming.file).map_err(failed)?;
            copy.finish(incoming)?;
        }
        Ok(copy)
    }

    /// The folder and the names, if there are any.
    pub(crate) fn listing(&self) -> Option<(PathBuf, Vec<String>)> {
        let folder = self.0.lock();
        let Folder { path, names } = folder.as_ref()?;
        Some((path.path().into(), names.clone()))
    }

    fn contents(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let (folder, names) = self.listing().unwrap_or_default();
        let read = |name: String| {
            let data = std::fs::read(folder.join(file_name(&name)?)).map_err(failed)?;
            Ok((name, data))
        };
        names.into_iter().map(read).collect()
    }

    fn of(contents: Vec<(String, Vec<u8>)>) -> Result<Self> {
        let artifacts = Self::default();
        for (name, data) in contents {
            let mut incoming = artifacts.begin(&name)?;
            incoming.write(&data)?;
            artifacts.finish(incoming)?;
        }
        Ok(artifacts)
    }
}

impl Folder {
    fn new() -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let path = tempfile::Builder::new()
            .prefix("keyfold-artifacts-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir_in(spill_folder())?;
        Ok(Self {
            path,
            names: Vec::new(),
        })
    }
}

/// An archive leaves its own name to the folder that a worker unpacks it into. That name may end in
/// `#folder`, to choose another.
fn file_name(name: &str) -> Result<String> {
    let (kind, file) = name
        .split_once('/')
        .filter(|(kind, _)| KINDS.contains(kind))
        .ok_or_else(|| Error::unsupported(format_args!("adding the artifact {name}")))?;
    let is_plain = |part: &str| matches!(Path::new(part).components().next(), Some(Component::Normal(only)) if only == part);
    if is_plain(file)
        && !file.contains('\0')
        && (kind != "archives" || file.split('#').all(is_plain))
    {
        let prefix = if kind == "archives" { ".archive-" } else { "" };
        return Ok(format!("{prefix}{file}"));
    }
    let message = format!("{name} is not a valid name for an artifact.");
    Err(
        Error::new(ErrorKind::IllegalArgument, "INVALID_ARTIFACT_PATH", message)
            .with_hint("Use the name of a file, without folders."),
    )
}

fn is_same(first: &Path, second: &Path) -> io::Result<bool> {
    let bytes = |path| File::open(path).map(|file| BufReader::new(file).bytes().map(Result::ok));
    Ok(bytes(first)?.eq(bytes(second)?))
}

fn failed(cause: io::Error) -> Error {
    Error::execution("SPILL_FAILED", format!("Cannot keep an artifact: {cause}."))
        .with_hint("Point --spill-dir at a folder that has room.")
}

impl Serialize for Artifacts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let contents = self.contents().map_err(ser::Error::custom)?;
        contents.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Artifacts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
