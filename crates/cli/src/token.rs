//! Keeps a node's token from the users' functions that run beside it.
//!
//! A child inherits its parent's environment, and the system shows the environment that a process
//! started with for as long as it runs. So a node that was given its token there starts again, as
//! the same process, with the token on a pipe instead.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use clap::Args;
use keyfold_cluster::Trust;
use keyfold_types::{Error, Result};

#[derive(Args)]
pub struct TokenFlag {
    /// Read the cluster's token from standard input, and not from KEYFOLD_CLUSTER_TOKEN
    #[arg(long)]
    token_stdin: bool,
}

impl TokenFlag {
    /// Call it before the node does anything else.
    pub fn trust(&self) -> Result<Trust> {
        let mut variables = Trust::VARIABLES.iter();
        let is_exposed = variables.any(|name| std::env::var_os(name).is_some());
        let token = match self.token_stdin {
            true => read_token().map_err(failed)?,
            false => Trust::token_from_environment(),
        };
        if self.token_stdin && !is_exposed {
            return Trust::new(&token);
        }
        Trust::check(&token)?;
        let Err(cause) = self.start_again(&token);
        Err(failed(cause))
    }

    fn start_again(&self, token: &str) -> io::Result<Infallible> {
        let (input, mut pipe) = io::pipe()?;
        pipe.write_all(token.as_bytes())?;
        drop(pipe);
        let mut arguments = std::env::args_os();
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(arguments.next().unwrap_or_default());
        command.args(arguments).stdin(input);
        command.args((!self.token_stdin).then_some("--token-stdin"));
        for name in Trust::VARIABLES {
            command.env_remove(name);
        }
        Err(command.exec())
    }
}

fn read_token() -> io::Result<String> {
    // More than any token, with room for the end of its line.
    io::read_to_string(io::stdin().take(2 * Trust::LONGEST_TOKEN as u64))
}

fn failed(cause: io::Error) -> Error {
    let message = format!("Cannot take in the cluster's token: {cause}.");
    Error::execution("INVALID_CONF_VALUE", message)
        .with_hint("Start the node with --token-stdin, and pipe the token to it as text.")
}
