//! Errors that name the file they came from.

use std::fmt::Display;
use std::io;
use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};

use keyfold_types::Error;
use parquet::errors::ParquetError;

use crate::options::Options;

/// A failure whose file is not yet known. Decoders return it, and their caller adds the path.
#[derive(Debug)]
pub(crate) enum Failure {
    Io(io::Error),
    /// The bytes are not what the format allows.
    Damaged(String),
    /// Already worded for the user.
    Worded(Error),
}

pub(crate) type Attempt<T> = Result<T, Failure>;

pub(crate) const NO_FOOTER: &str = "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER";
const NO_FILE: &str = "FAILED_READ_FILE.FILE_NOT_EXIST";
/// Spark has no condition for damage alone, so this hint marks it.
const DAMAGED: &str = "The file is damaged, cut short or in another format.";

/// The failures that a job has asked to pass over. A wrong encoding, type or permission never is.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    damage: bool,
    absence: bool,
}

impl Tolerance {
    pub(crate) fn covers_any(&self) -> bool {
        self.damage || self.absence
    }

    pub(crate) fn new(options: &Options) -> keyfold_types::Result<Self> {
        Ok(Self {
            damage: options.flag("ignoreCorruptFiles", false)?,
            absence: options.flag("ignoreMissingFiles", false)?,
        })
    }

    pub(crate) fn covers(self, error: &Error) -> bool {
        let is_damage = error.condition() == NO_FOOTER || error.hint() == Some(DAMAGED);
        (self.damage && is_damage) || (self.absence && error.condition() == NO_FILE)
    }
}

impl Failure {
    pub(crate) fn damaged(what: impl Display) -> Self {
        Self::Damaged(what.to_string())
    }

    pub(crate) fn reading(self, path: &str) -> Error {
        let failed = |condition, cause: &dyn Display| {
            Error::execution(condition, format!("Cannot read the file {path}: {cause}"))
                .with_parameter("path", path)
        };
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::NotFound => failed(NO_FILE, &error)
                .with_hint("It was removed after its folder was listed. Run the query again."),
            Self::Io(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => {
                failed("FAILED_READ_FILE.NO_HINT", &error)
                    .with_hint("Read its path again, and make again any view of it.")
            }
            // These are how decompressors fail.
            Self::Io(error)
                if matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof) =>
            {
                Self::damaged(error).reading(path)
            }
            Self::Io(error) => failed("FAILED_READ_FILE.NO_HINT", &error).with_hint(advice(
                path,
                "Check that the file is complete and that you may read it.",
            )),
            Self::Damaged(what) => failed("FAILED_READ_FILE.NO_HINT", &what).with_hint(DAMAGED),
            Self::Worded(error) => {
                let message = format!("Cannot read the file {path}: {}", error.message());
                let named = Error::new(error.kind(), error.condition(), message)
                    .with_parameter("path", path);
                error.hint().into_iter().fold(named, Error::with_hint)
            }
        }
    }

    pub(crate) fn writing(self, path: &str) -> Error {
        let if_local = match &self {
            Self::Io(error) if error.kind() == io::ErrorKind::InvalidFilename => {
                "A name, such as a partition's column=value, may have 255 bytes."
            }
            _ => "Check the free space and the permissions there.",
        };
        let cause = match self {
            Self::Io(error) => error.to_string(),
            Self::Damaged(what) => what,
            Self::Worded(error) => return error,
        };
        Error::execution(
            "TASK_WRITE_FAILED",
            format!("Cannot write to {path}: {cause}"),
        )
        .with_parameter("path", path)
        .with_hint(advice(path, if_local))
    }
}

fn advice(path: &str, if_local: &'static str) -> &'static str {
    match crate::storage::s3::split(path) {
        Some(_) => {
            "Check the bucket, its region or endpoint, and the keys. docs/s3.md lists the settings."
        }
        None => if_local,
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Worded(error)
    }
}

impl From<ParquetError> for Failure {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(error) => Self::Io(*error),
                Err(cause) => Self::damaged(cause),
            },
            ParquetError::General(what) => Self::Damaged(what),
            other => Self::damaged(other),
        }
    }
}

impl From<arrow::error::ArrowError> for Failure {
    fn from(error: arrow::error::ArrowError) -> Self {
        Error::find_in(&error).map_or_else(|| Self::damaged(error), Self::Worded)
    }
}
