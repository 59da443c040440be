//! `keyfold sql`: runs Spark SQL over files in this very process, and prints or writes the rows.

mod output;
mod print;
mod reading;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;
use keyfold_connect::Token;
use keyfold_engine::Session;
use keyfold_files::format_by_name;
use keyfold_insight::Origin;
use keyfold_syntax::{Statement, parse_script};
use keyfold_types::limits::STACK_BYTES;
use keyfold_types::{Error, Result};
use tokio_util::sync::CancellationToken;

use self::output::OutputFlags;
use self::reading::ReadingFlags;
use crate::flags::EngineFlags;
use crate::process::allow_many_open_files;
use crate::watch::{Audience, WatchFlags};

#[derive(Args)]
pub struct Arguments {
    /// Statements such as "select * from 'events/*.csv'", a file of them, or - for standard input
    #[arg(value_name = "QUERY")]
    query: Option<String>,

    /// Take the statements from this file
    #[arg(short, long, value_name = "FILE", conflicts_with = "query")]
    file: Option<PathBuf>,

    #[command(flatten)]
    engine: EngineFlags,

    #[command(flatten)]
    watch: WatchFlags,

    #[command(flatten, next_help_heading = "Output")]
    output: OutputFlags,

    #[command(flatten, next_help_heading = "Reading files")]
    reading: ReadingFlags,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let thread = thread.spawn(move || {
        let script = arguments.script()?;
        allow_many_open_files();
        let engine = arguments.engine.start()?;
        let token = Token::from_environment().unwrap_or_else(Token::random);
        let watch = arguments
            .watch
            .start(&engine, Audience::of_one(token), true)?;
        let session = engine.session();
        let outcome = engine
            .runtime()
            .block_on(arguments.run_all(&session, &script));
        engine.stop();
        outcome.and(watch.finish())
    });
    let outcome = thread.map_err(Error::internal)?.join();
    outcome.unwrap_or_else(|_| Err(Error::internal("The query's thread panicked.")))
}

/// The command line, with a space before a query that starts with a comment and is thus no flag.
pub fn with_comments_shielded(mut line: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |word: &str| word.contains('=') && !word.starts_with("--=");
    if line.get(1).is_some_and(|command| command == "sql") {
        for argument in &mut line {
            let text = argument.to_string_lossy();
            let first_word = text.split(char::is_whitespace).next().unwrap_or_default();
            if text.starts_with("--") && text.contains('\n') && !is_flag(first_word) {
                *argument = format!(" {text}").into();
            }
        }
    }
    line
}

impl Arguments {
    fn script(&self) -> Result<String> {
        let is_file = |query: &str| {
            let is_named_so = query.to_lowercase().ends_with(".sql") && !query.contains(' ');
            is_named_so || Path::new(query).is_file()
        };
        let read = |path: &Path| (path.display().to_string(), std::fs::read_to_string(path));
        let (name, text) = match (&self.file, self.query.as_deref()) {
            (Some(path), _) => read(path),
            (_, None) if std::io::stdin().is_terminal() => (String::new(), Ok(String::new())),
            (_, None | Some("-")) => (
                "standard input".into(),
                std::io::read_to_string(std::io::stdin()),
            ),
            (_, Some(query)) if is_file(query) && format_by_name(query).is_some() => {
                let message = format!("{query} holds data, and not a query.");
                return Err(
                    Error::analysis("PARSE_SYNTAX_ERROR", message).with_hint(format!(
                        "To see its rows: keyfold sql \"select * from '{query}'\""
                    )),
                );
            }
            (_, Some(query)) if is_file(query) => read(Path::new(query)),
            (_, Some(query)) => return Ok(query.to_owned()),
        };
        let text = text.map_err(|cause| {
            let message = format!("Cannot read SQL from {name}: {cause}.");
            Error::execution("PATH_NOT_FOUND", message)
                .with_hint("Give a query in quotes, or a UTF-8 file that holds one.")
        })?;
        if text.is_empty() {
            return Err(
                Error::analysis("PARSE_EMPTY_STATEMENT", "There is no query to run.")
                    .with_hint("Give one: keyfold sql \"select * from 'sales.csv'\""),
            );
        }
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// A command's answer is shown only if it comes last, so `SET` leaves no rows in a pipe.
    async fn run_all(&self, session: &Session, script: &str) -> Result<()> {
        let statements = recorded(session, script, async |_| parse_script(script)).await?;
        self.reading
            .apply(session.settings(), self.output.escapes_formulas())?;
        self.output.check(&statements)?;
        let count = statements.len();
        for (number, statement) in (1..).zip(statements) {
            let text = match count {
                1 => script.to_owned(),
                _ => format!("-- Statement {number} of:\n{script}"),
            };
            let run = async |session: &Session| match statement {
                Statement::Query(plan) => self.output.deliver(session, plan).await,
                Statement::Command(command) => match session.run(&command).await? {
                    answer if number < count || answer.schema.is_empty() => Ok(()),
                    answer => self.output.print(session, answer).await,
                },
            };
            recorded(session, &text, run)
                .await
                .map_err(with_path_hint)?;
        }
        Ok(())
    }
}

/// Does `work` as one query of the history, which the web UI can cancel.
async fn recorded<T>(
    session: &Session,
    sql: &str,
    work: impl AsyncFnOnce(&Session) -> Result<T>,
) -> Result<T> {
    let (history, cancellation) = (session.history(), CancellationToken::new());
    let recording = history.begin(Origin::of_sql(sql), None, cancellation.clone());
    let session = session.recorded(recording.clone());
    let outcome = cancellation.run_until_cancelled(work(&session)).await;
    let outcome = outcome.unwrap_or_else(|| Err(stopped()));
    history.end(&recording, outcome.as_ref().err());
    outcome
}

fn with_path_hint(error: Error) -> Error {
    match error.condition() {
        "TABLE_OR_VIEW_NOT_FOUND" => {
            error.with_hint("Put a file's path in single quotes: FROM 'sales.csv'.")
        }
        _ => error,
    }
}

fn stopped() -> Error {
    Error::execution("OPERATION_CANCELED", "The query was stopped.")
        .with_hint("No output file has been changed.")
}
