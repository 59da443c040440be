//! The process that workers are forked from, once it has done the slow imports.
//!
//! The server never signals a worker. It holds each on a *leash*, a socket whose other end the
//! parent watches: closing it kills the worker, and the parent writes there how a worker ended. All
//! leashes close when the server dies, however it dies.

use std::io::{self, IoSlice, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use parking_lot::Mutex;

use crate::environment::Launch;
use crate::pool::spill_folder;

/// A function that prints its environment must not give these away.
const TOKENS: [&str; 3] = [
    "SPARK_CONNECT_AUTHENTICATE_TOKEN",
    "KEYFOLD_CLUSTER_TOKEN",
    "KEYFOLD_UI_TOKEN",
];

/// Stops when it is dropped.
pub(crate) struct Parent {
    /// The parent's standard input.
    requests: Mutex<UnixStream>,
}

/// Both sockets are set not to block.
pub(crate) struct Sockets {
    pub messages: UnixStream,
    pub leash: UnixStream,
}

impl Parent {
    pub fn start(launch: &Launch) -> io::Result<Self> {
        let (requests, input) = UnixStream::pair()?;
        let mut command = Command::new(&launch.interpreter);
        // A worker has one core's share, as in Spark.
        if std::env::var_os("OMP_NUM_THREADS").is_none() {
            command.env("OMP_NUM_THREADS", "1");
        }
        // On macOS a forked worker would otherwise abort when it touches an Objective-C class.
        command.env("OBJC_DISABLE_INITIALIZE_FORK_SAFETY", "YES");
        for variable in TOKENS {
            command.env_remove(variable);
        }
        let mut child = command
            .args(["-P", "-m", "keyfold._worker"])
            .envs(&launch.variables)
            // Every worker must give a string the same hash, or equal keys would not meet.
            .env("PYTHONHASHSEED", "0")
            .env("KEYFOLD_SPILL_DIR", spill_folder())
            .stdin(OwnedFd::from(input))
            // The server's standard output is for data.
            .stdout(io::stderr())
            // Ctrl-C at a terminal is for the server.
            .process_group(0)
            .spawn()?;
        std::thread::Builder::new()
            .name("keyfold-python".into())
            .spawn(move || child.wait())?;
        Ok(Self {
            requests: Mutex::new(requests),
        })
    }

    /// Has the parent import `modules`, without waiting for it.
    pub fn preload(&self, modules: &[String]) -> io::Result<()> {
        self.request(modules, &[])
    }

    /// The sockets can be used at once. They are at their end if the parent cannot fork.
    pub fn fork(&self, modules: &[String]) -> io::Result<Sockets> {
        let ((messages, theirs), (leash, collar)) = (UnixStream::pair()?, UnixStream::pair()?);
        self.request(modules, &[theirs.as_raw_fd(), collar.as_raw_fd()])?;
        messages.set_nonblocking(true)?;
        leash.set_nonblocking(true)?;
        Ok(Sockets { messages, leash })
    }

    /// A length of four bytes, which carries the sockets, and then a JSON list.
    fn request(&self, modules: &[String], sockets: &[i32]) -> io::Result<()> {
        let body = serde_json::to_vec(modules)?;
        let length = (body.len() as u32).to_le_bytes();
        let rights = (!sockets.is_empty()).then_some(ControlMessage::ScmRights(sockets));
        let mut requests = self.requests.lock();
        sendmsg::<()>(
            requests.as_raw_fd(),
            &[IoSlice::new(&length)],
            rights.as_slice(),
            MsgFlags::empty(),
            None,
        )?;
        requests.write_all(&body)
    }
}

impl Sockets {
    /// Of a worker that has no task.
    pub fn is_alive(&self) -> bool {
        let is_silent = |mut socket: &UnixStream| {
            let outcome = socket.read(&mut [0]);
            outcome.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        is_silent(&self.leash) && is_silent(&self.messages)
    }
}
