//! `keyfold run`: becomes the Python interpreter that runs the script.
//!
//! The script takes over this very process, so signals, the terminal and the exit status are simply
//! its own. `python/keyfold/_launch.py` starts the server, as a child that cannot outlive it.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use clap::Args;
use keyfold_types::{Error, Result};

use crate::flags::EngineFlags;
use crate::watch::WatchFlags;

#[derive(Args)]
#[command(override_usage = "keyfold run [OPTIONS] <SCRIPT> [ARGUMENTS]...")]
pub struct Arguments {
    #[command(flatten)]
    engine: EngineFlags,

    #[command(flatten)]
    watch: WatchFlags,

    /// The script and its arguments. Flags for keyfold go before it
    #[arg(value_name = "SCRIPT", required = true, trailing_var_arg = true, num_args = 1..)]
    job: Vec<OsString>,
}

/// Returns only if the script could not be started.
pub fn run(arguments: Arguments) -> Result<Infallible> {
    check_script(Path::new(&arguments.job[0]))?;
    // Whatever the server would refuse is refused now, before the script has done half its work.
    let engine = arguments.engine.start()?;
    // This is also the report of a script that fails before it starts a session.
    arguments.watch.save_report(&engine)?;
    drop(engine);

    let binary = std::env::current_exe()
        .and_then(std::fs::canonicalize)
        .map_err(Error::internal)?;
    let python = keyfold_workers::own_interpreter();
    let error = Command::new(&python)
        // -P keeps the working folder from hiding modules, as it is kept for `python script.py`.
        .args(["-P", "-m", "keyfold._launch"])
        .arg(&binary)
        .args(arguments.engine.to_arguments())
        .args(arguments.watch.to_arguments())
        .arg("--")
        .args(&arguments.job)
        .exec();
    let message = format!("Cannot start {}: {error}.", python.display());
    Err(Error::execution("CANNOT_START_PYTHON", message)
        .with_hint("Install keyfold's wheel into a virtual environment of Python 3.11 or later."))
}

fn check_script(script: &Path) -> Result<()> {
    // Reading nothing fails on a folder, and takes nothing from a pipe.
    let readable = File::open(script).and_then(|mut file| file.read(&mut []));
    readable.map(drop).map_err(|error| {
        let message = format!("Cannot read the script {}: {error}.", script.display());
        Error::execution("PATH_NOT_FOUND", message)
            .with_hint("Name a Python file: keyfold run job.py")
    })
}
