//! What every long-running command asks of the system: room for open files, and word to stop.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Spills and partitioned writes hold more files than the usual soft limit of 1,024 or 256.
pub fn allow_many_open_files() {
    // macOS refuses more than 10,240, whatever its hard limit says. Failing leaves the limit as it
    // is.
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
            .or_else(|_| setrlimit(Resource::RLIMIT_NOFILE, hard.min(10_240).max(soft), hard));
    }
}

/// Completes on Ctrl-C or SIGTERM, or when a private server's owner has gone.
pub fn stop_request(private: bool) -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let (closed, input_closed) = oneshot::channel();
    if private {
        // Not tokio's stdin: a read of that cannot be cancelled, and would hold up the exit.
        std::thread::Builder::new()
            .name("lifeline".into())
            .spawn(move || {
                let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
                closed.send(())
            })?;
    }
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = input_closed, if private => {}
        }
    })
}
