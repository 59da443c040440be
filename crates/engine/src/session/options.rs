//! Adds a session's settings to the options of its reads and writes. An option wins over a setting.

use keyfold_syntax::{Options, Read, Write};
use keyfold_types::{Result, Schema};

use super::Session;
use crate::files::{ReadRequest, WriteRequest};

/// A setting, the option that it stands for, and the formats that have it (none listed: all).
type Fallback = (&'static str, &'static str, &'static [&'static str]);

/// The start of a setting whose end names an option of every read. `keyfold sql` sets them.
const READ_OPTION: &str = "spark.keyfold.read.";

const READ_DEFAULTS: &[Fallback] = &[
    (
        "spark.sql.csv.parser.columnPruning.enabled",
        "columnPruning",
        &["csv"],
    ),
    (
        "spark.sql.files.ignoreCorruptFiles",
        "ignoreCorruptFiles",
        &[],
    ),
    (
        "spark.sql.files.ignoreMissingFiles",
        "ignoreMissingFiles",
        &[],
    ),
    (
        "spark.sql.parquet.mergeSchema",
        "mergeSchema",
        &["parquet", "auto"],
    ),
];

const WRITE_DEFAULTS: &[Fallback] = &[
    (
        "spark.sql.files.maxRecordsPerFile",
        "maxRecordsPerFile",
        &[],
    ),
    (
        "spark.sql.parquet.compression.codec",
        "spark.sql.parquet.compression.codec",
        &["parquet"],
    ),
    (
        "spark.sql.sources.partitionOverwriteMode",
        "partitionOverwriteMode",
        &[],
    ),
];

impl Session {
    pub(super) fn read_request(&self, read: &Read) -> Result<ReadRequest> {
        let format = self.format(read.format.as_ref());
        let of_every_read = |(key, value): (String, String)| {
            Some((key.strip_prefix(READ_OPTION)?.to_owned(), value))
        };
        let options = self.settings().all().into_iter().filter_map(of_every_read);
        Ok(ReadRequest {
            options: options
                .chain(self.options(READ_DEFAULTS, &format, &read.options))
                .collect(),
            format,
            paths: read.paths.clone(),
            schema: read.schema.clone(),
            semantics: self.settings().semantics(),
            threads: self.resources()?.limits.threads,
            memory: self.resources()?.memory.clone(),
        })
    }

    pub(super) fn write_request(
        &self,
        write: &Write,
        path: Option<String>,
        schema: Schema,
    ) -> WriteRequest {
        let format = self.format(write.format.as_ref());
        WriteRequest {
            options: self.options(WRITE_DEFAULTS, &format, &write.options),
            format,
            path,
            mode: write.mode,
            partition_by: write.partition_by.clone(),
            schema,
            semantics: self.settings().semantics(),
        }
    }

    pub(super) fn format(&self, named: Option<&String>) -> String {
        let format = named
            .cloned()
            .or_else(|| self.settings().get_option("spark.sql.sources.default"));
        format.unwrap_or_default()
    }

    fn options(
        &self,
        defaults: &[Fallback],
        format: &str,
        given: &Options,
    ) -> Vec<(String, String)> {
        let applies = |(_, option, formats): &&Fallback| {
            (formats.is_empty()
                || formats
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(format)))
                && !given.keys().any(|key| key.eq_ignore_ascii_case(option))
        };
        let chosen = |&(setting, option, _): &Fallback| {
            Some((option.into(), self.settings().chosen(setting)?))
        };
        self.settings()
            .hadoop()
            .into_iter()
            .chain(defaults.iter().filter(applies).filter_map(chosen))
            .chain(given.clone())
            .collect()
    }
}
