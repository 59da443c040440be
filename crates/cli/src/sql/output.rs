//! Where the rows of a query go: to standard output, to one file, or to a folder of part files.

use std::io::IsTerminal;
use std::pin::pin;

use clap::{Args, ValueEnum};
use keyfold_engine::{Output, Session};
use keyfold_files::{Export, Notation, extensions};
use keyfold_syntax::{Command, Plan, SaveMode, Statement, Write, WriteTarget};
use keyfold_types::{Error, ErrorKind, Result};
use tokio::runtime::Handle;

use super::print;
use crate::process::stop_request;

#[derive(Args)]
pub struct OutputFlags {
    /// Write a .parquet, .csv, .tsv or .json file, or with a final / a folder of Parquet files
    #[arg(short, long, value_name = "PATH")]
    output: Option<String>,

    /// Replace what is at the output's path, once the new result is complete
    #[arg(long, requires = "output")]
    overwrite: bool,

    /// How to print [default: table on a terminal, and else csv]
    #[arg(long, conflicts_with = "output")]
    format: Option<Format>,

    /// The most rows that a table shows
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_rows: usize,

    /// In CSV, put ' before a text that a spreadsheet would run [default: in a file, not in a pipe]
    #[arg(long)]
    escape_formulas: bool,

    /// Neither put ' before a formula in a CSV file, nor take it away on reading one
    #[arg(long, conflicts_with = "escape_formulas")]
    keep_formulas: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl OutputFlags {
    /// Refuses, before anything runs, a script that has not one result for the output, and an
    /// output that would take the user's own files with it.
    pub fn check(&self, statements: &[Statement]) -> Result<()> {
        let is_query = |statement: &&Statement| matches!(statement, Statement::Query(_));
        let queries = statements.iter().filter(is_query).count();
        if self.output.is_some() && queries != 1 {
            let message = format!("--output takes the rows of one query, and there are {queries}.");
            return Err(invalid(message).with_hint("Leave one SELECT, or print the results."));
        }
        if let Some(path) = self
            .output
            .as_ref()
            .filter(|path| holds_working_folder(path))
        {
            let message = format!("--output {path} would replace the working folder.");
            return Err(invalid(message).with_hint("Name a file or a folder for the result."));
        }
        Ok(())
    }

    /// `None` if no flag says.
    pub fn escapes_formulas(&self) -> Option<bool> {
        (self.escape_formulas || self.keep_formulas).then_some(self.escape_formulas)
    }

    pub async fn deliver(&self, session: &Session, plan: Plan) -> Result<()> {
        let Some(path) = &self.output else {
            return self.print(session, session.execute(&plan).await?).await;
        };
        let write = Command::Write(self.write(plan, path)?);
        let stop = stop_request(false).map_err(Error::internal)?;
        let mut writing = pin!(session.run(&write));
        let outcome = tokio::select! {
            outcome = &mut writing => outcome,
            () = stop => {
                // The write is then dropped with its unfinished files, unless it is committing.
                session.interrupt();
                writing.await
            }
        };
        outcome.map(drop).map_err(|error| match error.condition() {
            "PATH_ALREADY_EXISTS" => error.with_hint("Add --overwrite to replace it."),
            _ => error,
        })
    }

    pub async fn print(&self, session: &Session, rows: Output) -> Result<()> {
        let is_terminal = std::io::stdout().is_terminal();
        let usual = if is_terminal {
            Format::Table
        } else {
            Format::Csv
        };
        let format = self.format.unwrap_or(usual);
        let notation = match format {
            Format::Json => Notation::Json,
            Format::Table | Format::Csv => Notation::Csv {
                separator: b',',
                escapes_formulas: self.escapes_formulas().unwrap_or_else(print::goes_to_file),
            },
        };
        let export = Export::new(notation, &rows.schema, &session.settings().semantics())?;
        match format {
            Format::Table => print::table(&export, rows, self.max_rows).await,
            Format::Csv | Format::Json => {
                let threads = Handle::current().metrics().num_workers();
                print::lines(export, rows, is_terminal, threads).await
            }
        }
    }

    fn write(&self, input: Plan, path: &str) -> Result<Write> {
        let is_folder = path.ends_with('/');
        let (extension, compression) = extensions(path.trim_end_matches('/'));
        let format = match (extension.as_str(), compression.as_deref()) {
            ("csv" | "tsv", _) => "csv",
            ("json" | "jsonl" | "ndjson", _) => "json",
            ("parquet", None) => "parquet",
            (_, None) if is_folder => "parquet",
            _ => {
                return Err(
                    invalid(format!("The name {path} does not tell what to write.")).with_hint(
                        "End it in .parquet, .csv, .tsv or .json, or in / for a folder.",
                    ),
                );
            }
        };
        let compression = compression.as_deref().map(|extension| match extension {
            "gz" => "gzip",
            "zst" => "zstd",
            "bz2" => "bzip2",
            other => other,
        });
        let options = [
            ("exact", Some("true")),
            ("singleFile", (!is_folder).then_some("true")),
            ("sep", (extension == "tsv").then_some("\t")),
            ("escapeFormulas", self.keep_formulas.then_some("false")),
            ("compression", compression),
        ];
        let given = |(name, value): (&str, Option<&str>)| Some((name.into(), value?.into()));
        Ok(Write {
            input,
            format: Some(format.into()),
            target: WriteTarget::Path(Some(path.into())),
            mode: match self.overwrite {
                true => SaveMode::Overwrite,
                false => SaveMode::ErrorIfExists,
            },
            partition_by: Vec::new(),
            options: options.into_iter().filter_map(given).collect(),
        })
    }
}

fn holds_working_folder(path: &str) -> bool {
    let places = std::fs::canonicalize(path)
        .ok()
        .zip(std::env::current_dir().ok());
    places.is_some_and(|(output, here)| here.starts_with(output))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_OPTION_VALUE", message)
}
