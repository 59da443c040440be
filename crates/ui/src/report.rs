//! The history as one file, for people or for programs.
//!
//! The file is replaced whole, so a reader never finds half of it. Only its owner may read it,
//! since it names keys.

use std::io::Write;
use std::path::{Path, PathBuf};

use keyfold_types::{Error, Result};

use crate::{Sight, Subject, json, view};

#[derive(Clone)]
pub struct Report {
    path: PathBuf,
    is_json: bool,
}

impl Report {
    /// The extension chooses the format.
    pub fn at(path: &Path) -> Result<Self, &'static str> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if !matches!(extension.to_str(), Some("html" | "htm" | "json")) {
            return Err("expected a file name that ends in .html or .json");
        }
        Ok(Self {
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            is_json: extension == "json",
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn save(&self, subject: &Subject) -> Result<()> {
        let document = subject.document(&Sight::All);
        let text = match self.is_json {
            true => json(&document)?,
            false => view::report(&document)?,
        };
        self.replace(&text).map_err(|cause| {
            let message = format!(
                "Cannot save the report {}: {}.",
                self.path.display(),
                cause.kind()
            );
            Error::execution("CANNOT_SAVE_REPORT", message)
                .with_hint("Point --report at a file in a folder that you can write to.")
        })
    }

    fn replace(&self, text: &str) -> std::io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(&self.path)?;
        Ok(())
    }
}
