//! `keyfold serve`: a Spark Connect server, on loopback or behind TLS.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use keyfold_connect::{Hatch, Listener, Options, Tls, Token};
use keyfold_engine::Engine;
use keyfold_types::limits::STACK_BYTES;
use keyfold_types::{Error, Result};

use crate::flags::{EngineFlags, LOOPBACK, parse_host};
use crate::process::{allow_many_open_files, stop_request};
use crate::watch::{Audience, WatchFlags};

/// The token with which the web UI shows the queries of all sessions. Without it, one is made up.
const UI_TOKEN: &str = "KEYFOLD_UI_TOKEN";

#[derive(Args)]
pub struct Arguments {
    /// The port, or 0 for any free one
    #[arg(long, env = "KEYFOLD_PORT", default_value_t = 15002)]
    port: u16,

    /// The address to listen on. Any but loopback needs --tls-cert and --tls-key
    #[arg(long, env = "KEYFOLD_HOST", value_name = "IP", default_value_t = LOOPBACK, value_parser = parse_host)]
    host: IpAddr,

    /// Serve TLS with this certificate chain, in PEM
    #[arg(
        long,
        env = "KEYFOLD_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(
        long,
        env = "KEYFOLD_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    /// End a session that has been idle for this long, and free its views and caches
    #[arg(long, env = "KEYFOLD_SESSION_TIMEOUT", value_name = "TIME", default_value = "24h", value_parser = parse_time)]
    session_timeout: Duration,

    /// Stop a query whose client has been disconnected for this long
    #[arg(long, env = "KEYFOLD_RECONNECT_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    reconnect_timeout: Duration,

    #[command(flatten)]
    engine: EngineFlags,

    #[command(flatten)]
    watch: WatchFlags,

    /// Serve the process that holds standard input: stop when it closes, and never end a session
    #[arg(long, hide = true)]
    private: bool,

    /// The descriptor of memory that is shared with that process
    #[arg(long, hide = true, requires = "private", value_parser = clap::value_parser!(RawFd).range(3..))]
    hatch: Option<RawFd>,
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let time = humantime::parse_duration(text).ok();
    let time = time.filter(|time| (Duration::from_secs(1)..=YEAR).contains(time));
    time.ok_or("expected a time such as 30s, 10min or 24h, from a second to a year")
}

pub fn serve(arguments: Arguments) -> Result<()> {
    allow_many_open_files();
    let hatch = arguments.hatch.map(Hatch::inherited).transpose()?;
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
        .stack_size(STACK_BYTES);
    let serving = engine.clone();
    let thread = thread.spawn(move || runtime.block_on(listen(serving, &arguments, hatch)));
    let outcome = thread.map_err(Error::internal)?.join();
    engine.stop();
    outcome.unwrap_or_else(|_| Err(Error::internal("The gRPC thread panicked.")))
}

async fn listen(engine: Arc<Engine>, arguments: &Arguments, hatch: Option<Hatch>) -> Result<()> {
    let stop = stop_request(arguments.private).map_err(Error::internal)?;
    let token = Token::from_environment().unwrap_or_else(Token::random);
    // A private server is its owner's alone, whatever the environment says of shared ones.
    let (host, files) = match arguments.private {
        true => (LOOPBACK, None),
        false => (
            arguments.host,
            Option::zip(arguments.tls_cert.as_ref(), arguments.tls_key.as_ref()),
        ),
    };
    let tls = files.map(|(certificate, key)| Tls::read(certificate, key));
    let socket = SocketAddr::new(host, arguments.port);
    let listener = Listener::bind(socket, tls.transpose()?, &token).await?;

    let mut address = address(&listener, &token);
    let audience = match arguments.private {
        true => Audience::of_one(token.clone()),
        false => Audience {
            operator: Token::from_variable(UI_TOKEN).unwrap_or_else(Token::random),
            clients: Some(token.clone()),
            viewers: Arc::default(),
        },
    };
    let viewers = audience.viewers.clone();
    let watch = (arguments.watch).start(&engine, audience, arguments.private)?;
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
            .for_each(|link| eprintln!("Watch the queries of all sessions at {link}"));
    }

    let options = Options {
        token,
        viewers,
        hatch,
        session_timeout: (!arguments.private).then_some(arguments.session_timeout),
        reconnect_timeout: arguments.reconnect_timeout,
    };
    let served = keyfold_connect::serve(listener, engine, options, stop).await;
    served.and(watch.finish())
}

/// What a client connects to. A token that the user chose is not ours to print.
fn address(listener: &Listener, token: &Token) -> String {
    let socket = listener.socket();
    let named = |host: &str| format!("sc://{host}:{}", socket.port());
    let mut address = match socket.ip() {
        // PySpark sends a token without TLS only to a host spelled `localhost`.
        _ if listener.is_localhost() => named("localhost"),
        ip if ip.is_unspecified() => {
            named(&sysinfo::System::host_name().unwrap_or_else(|| "localhost".into()))
        }
        _ => format!("sc://{socket}"),
    };
    let tls = listener.has_tls().then(|| ";use_ssl=true".to_owned());
    let secret = token.made_up().map(|secret| format!(";token={secret}"));
    if tls.is_some() || secret.is_some() {
        address.push('/');
        address.extend(tls.into_iter().chain(secret));
    }
    address
}
