//! `keyfold serve`: a Spark Connect server on loopback.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use keyfold_connect::{Options, Server, Token};
use keyfold_engine::Engine;
use keyfold_types::{Error, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::flags::EngineFlags;
use crate::watch::WatchFlags;

/// A shared server frees the views and caches of a client that has been silent for this long.
const SESSION_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
/// Decoding a plan recurses once for each call in the client's chain. Only used pages cost memory.
const GRPC_STACK_BYTES: usize = 256 << 20;

#[derive(Args)]
pub struct Arguments {
    /// The port on localhost, or 0 for any free one
    #[arg(long, env = "KEYFOLD_PORT", default_value_t = 15002)]
    port: u16,

    #[command(flatten)]
    engine: EngineFlags,

    #[command(flatten)]
    watch: WatchFlags,

    /// Serve the process that holds standard input: stop when it closes, and never end a session
    #[arg(long, hide = true)]
    private: bool,
}

pub fn serve(arguments: Arguments) -> Result<()> {
    allow_many_open_files();
    let engine = arguments.engine.start()?;
    // An owner that will need Python at once has its imports begin now.
    if let Ok(modules) = std::env::var("KEYFOLD_WORKER_PRELOAD") {
        keyfold_workers::preload(&modules.split(',').map(String::from).collect::<Vec<_>>())?;
    }
    // One thread is enough for gRPC, since it only passes messages to and from the engine's.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(Error::internal)?;
    let thread = std::thread::Builder::new()
        .name("grpc".into())
        .stack_size(GRPC_STACK_BYTES);
    let serving = engine.clone();
    let thread = thread.spawn(move || runtime.block_on(listen(serving, &arguments)));
    let outcome = thread.map_err(Error::internal)?.join();
    engine.stop();
    outcome.unwrap_or_else(|_| Err(Error::internal("The gRPC thread panicked.")))
}

/// Spills and partitioned writes hold more files than the usual soft limit of 1,024 or 256.
pub fn allow_many_open_files() {
    // macOS refuses more than 10,240, whatever its hard limit says. Failing leaves the limit as it
    // is.
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
            .or_else(|_| setrlimit(Resource::RLIMIT_NOFILE, hard.min(10_240).max(soft), hard));
    }
}

async fn listen(engine: Arc<Engine>, arguments: &Arguments) -> Result<()> {
    let stop = stop_request(arguments.private).map_err(Error::internal)?;
    let server = Server::bind(arguments.port).await?;

    // PySpark sends a token without TLS only to a host spelled `localhost`.
    let mut address = format!("sc://localhost:{}", server.port());
    let token = Token::from_environment().unwrap_or_else(Token::random);
    if let Some(secret) = token.made_up() {
        address += &format!("/;token={secret}");
    }
    let watch = arguments.watch.start(&engine, &token, arguments.private)?;
    if let Some(link) = watch.link.as_ref().filter(|_| arguments.private) {
        address = format!("{link}\n{address}");
    }
    // Nobody may be reading, which is no reason to stop.
    let _ = writeln!(std::io::stdout(), "{address}");
    if !arguments.private {
        let memory = bytesize::ByteSize(engine.memory_limit());
        eprintln!(
            "Serving with {} threads and {memory} of memory. Ctrl-C stops it.\n\
             Connect with SparkSession.builder.remote(address), or set SPARK_REMOTE to it.",
            engine.threads()
        );
        watch
            .link
            .iter()
            .for_each(|link| eprintln!("Watch its queries at {link}"));
    }

    let session_timeout = (!arguments.private).then_some(SESSION_TIMEOUT);
    let served = server
        .serve(
            engine,
            Options {
                token,
                session_timeout,
            },
            stop,
        )
        .await;
    served.and(watch.finish())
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
