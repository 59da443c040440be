//! The modules, files and archives that a session has added for its functions.
//!
//! They lie in a private folder that goes away with the session. No name can leave that folder.

use std::io::{self, Write};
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

impl Artifacts {
    /// Refuses a name that [`Artifacts::add`] would refuse, before its contents are uploaded.
    pub fn check(name: &str) -> Result<()> {
        file_name(name).map(drop)
    }

    pub fn add(&self, name: &str, data: &[u8]) -> Result<()> {
        let file = file_name(name)?;
        let mut folder = self.0.lock();
        let folder = match &mut *folder {
            Some(folder) => folder,
            None => folder.insert(Folder::new().map_err(failed)?),
        };
        let path = folder.path.path().join(file);
        if !path.exists() {
            // A running function must never see half a file.
            let mut whole = NamedTempFile::new_in(&folder.path).map_err(failed)?;
            whole.write_all(data).map_err(failed)?;
            whole.persist(&path).map_err(|cause| failed(cause.error))?;
        } else if !std::fs::read(&path).is_ok_and(|known| known == data) {
            let message = format!("The artifact {name} already exists, with other contents.");
            return Err(
                Error::new(ErrorKind::Runtime, "ARTIFACT_ALREADY_EXISTS", message)
                    .with_hint("Give the file another name, or start a new session."),
            );
        }
        if !folder.names.iter().any(|known| known == name) {
            folder.names.push(name.to_owned());
        }
        Ok(())
    }

    /// The same files in a folder of their own.
    pub fn copy(&self) -> Result<Self> {
        Self::of(self.contents()?)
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
            artifacts.add(&name, &data)?;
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
    if is_plain(file) && (kind != "archives" || file.split('#').all(is_plain)) {
        let prefix = if kind == "archives" { ".archive-" } else { "" };
        return Ok(format!("{prefix}{file}"));
    }
    let message = format!("{name} is not a valid name for an artifact.");
    Err(
        Error::new(ErrorKind::IllegalArgument, "INVALID_ARTIFACT_PATH", message)
            .with_hint("Use the name of a file, without folders."),
    )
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
