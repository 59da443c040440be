//! `keyfold scheduler` and `keyfold executor`: the nodes of a cluster.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};

use clap::Args;
use keyfold_cluster::{Address, Executor, Port, Scheduler, Trust};
use keyfold_engine::Engine;
use keyfold_types::{Error, Result};

use crate::flags::{LOOPBACK, ResourceFlags, parse_host};
use crate::process::{allow_many_open_files, stop_request};
use crate::token::TokenFlag;

/// One thread encrypts about as much as this many can shuffle.
const THREADS_PER_NETWORK_THREAD: usize = 4;

#[derive(Args)]
struct Host {
    /// The address to listen on. Other machines need this machine's own, or 0.0.0.0
    #[arg(long, env = "KEYFOLD_HOST", value_name = "IP", default_value_t = LOOPBACK, value_parser = parse_host)]
    host: IpAddr,
}

#[derive(Args)]
pub struct SchedulerArguments {
    #[command(flatten)]
    host: Host,

    /// The port, or 0 for any free one
    #[arg(long, env = "KEYFOLD_PORT", default_value_t = 50050)]
    port: u16,

    #[command(flatten)]
    token: TokenFlag,
}

#[derive(Args)]
pub struct ExecutorArguments {
    /// The scheduler to work for
    #[arg(long, env = "KEYFOLD_SCHEDULER", value_name = "HOST:PORT")]
    scheduler: Address,

    #[command(flatten)]
    host: Host,

    /// The port on which other nodes fetch its rows, or 0 for any free one
    #[arg(long, env = "KEYFOLD_PORT", default_value_t = 0)]
    port: u16,

    #[command(flatten)]
    resources: ResourceFlags,

    #[command(flatten)]
    token: TokenFlag,
}

pub fn scheduler(arguments: SchedulerArguments) -> Result<()> {
    let socket = SocketAddr::new(arguments.host.host, arguments.port);
    until_stopped(socket, arguments.token.trust()?, 2, async |port| {
        announce(&port.address(), "Scheduling");
        Scheduler::serve(port).await
    })
}

pub fn executor(arguments: ExecutorArguments) -> Result<()> {
    let (scheduler, trust) = (arguments.scheduler, arguments.token.trust()?);
    let config = arguments.resources.config();
    let folder = config.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
    let engine = Engine::start(config)?;
    let (threads, memory) = (engine.threads(), bytesize::ByteSize(engine.memory_limit()));
    let doing = format!("Working for {scheduler} with {threads} threads and {memory} of memory");
    let socket = SocketAddr::new(arguments.host.host, arguments.port);
    let network_threads = threads.div_ceil(THREADS_PER_NETWORK_THREAD);
    until_stopped(socket, trust, network_threads, async |port| {
        let on_join = |address: &Address| announce(address, &doing);
        Executor::serve(port, scheduler, engine.clone(), &folder, on_join).await
    })?;
    engine.stop();
    Ok(())
}

fn until_stopped(
    socket: SocketAddr,
    trust: Trust,
    threads: usize,
    serve: impl AsyncFnOnce(Port) -> Result<()>,
) -> Result<()> {
    allow_many_open_files();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("network")
        .enable_all()
        .build();
    runtime.map_err(Error::internal)?.block_on(async {
        let stop = stop_request(false).map_err(Error::internal)?;
        tokio::select! {
            served = serve(Port::bind(socket, trust)?) => served,
            () = stop => Ok(()),
        }
    })
}

/// The address goes to standard output, for scripts to wait on.
fn announce(address: &Address, doing: &str) {
    // Nobody may be reading, which is no reason to stop.
    let _ = writeln!(std::io::stdout(), "{address}");
    let _ = writeln!(std::io::stderr(), "{doing}. Ctrl-C stops it.");
}
