//! The `keyfold` command. Data goes to standard output, and everything else to standard error.

mod flags;
mod node;
mod process;
mod run;
mod serve;
mod sql;
mod token;
mod usage;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use keyfold_insight::text::harmless;
use keyfold_types::Error;
use tracing_subscriber::EnvFilter;

/// The exit status after a mistake in the command line.
const USAGE_STATUS: u8 = 2;

#[global_allocator]
static ALLOCATOR: keyfold_fold::Allocator = keyfold_fold::Allocator;

/// Runs PySpark group-by jobs unchanged, on a fast engine with no JVM
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a PySpark script on a private server
    Run(run::Arguments),
    /// Start a Spark Connect server, and print the address to connect to
    Serve(serve::Arguments),
    /// Run Spark SQL over files, and print or write the result
    Sql(Box<sql::Arguments>),
    /// Start the scheduler of a cluster, and print the address to give to --cluster
    Scheduler(node::SchedulerArguments),
    /// Start an executor, which computes for a scheduler
    Executor(node::ExecutorArguments),
}

fn main() -> ExitCode {
    let line = sql::with_comments_shielded(std::env::args_os().collect());
    let command = match usage::parse::<Arguments>(&line) {
        Ok(arguments) => arguments.command,
        Err(mistake) => {
            report(&mistake);
            return ExitCode::from(USAGE_STATUS);
        }
    };
    // Ballista calls it an error whenever a job is cancelled or an executor leaves.
    let asked = std::env::var("KEYFOLD_LOG").unwrap_or_default();
    let filter = EnvFilter::builder().parse_lossy(format!("warn,ballista=off,{asked}"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        // That would panic once standard error is closed, as when a server outlasts its owner.
        .log_internal_errors(false)
        .init();

    let outcome = match command {
        Command::Run(arguments) => run::run(arguments).map(|never| match never {}),
        Command::Serve(arguments) => serve::serve(arguments),
        Command::Sql(arguments) => sql::run(*arguments),
        Command::Scheduler(arguments) => node::scheduler(arguments),
        Command::Executor(arguments) => node::executor(arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report(&error);
            ExitCode::FAILURE
        }
    }
}

/// Without the condition, which is for programs.
fn report(error: &Error) {
    let hint = error.hint().map(|hint| format!("\nHint: {hint}"));
    let text = format!("{}{}", error.message(), hint.unwrap_or_default());
    eprintln!("error: {}", harmless(&text, &['\n']));
}
