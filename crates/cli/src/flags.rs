//! The flags that every command shares, and that become the engine's configuration.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use clap::Args;
use keyfold_cluster::{Address, Client, Trust};
use keyfold_engine::{Config, Engine};
use keyfold_types::Result;

#[derive(Args)]
pub struct EngineFlags {
    #[command(flatten)]
    resources: ResourceFlags,

    /// Send the work to the `keyfold scheduler` at this address
    #[arg(long, env = "KEYFOLD_CLUSTER", value_name = "HOST:PORT")]
    cluster: Option<Address>,
}

#[derive(Args)]
pub struct ResourceFlags {
    /// How many threads compute [default: one for each core]
    #[arg(long, env = "KEYFOLD_THREADS", value_name = "N", value_parser = parse_threads)]
    threads: Option<NonZeroUsize>,

    /// The most memory to use, such as 512MiB [default: 60% of the machine]
    #[arg(long, env = "KEYFOLD_MEMORY_LIMIT", value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,

    /// Where data that outgrows memory goes [default: the system's temporary folder]
    #[arg(long, env = "KEYFOLD_SPILL_DIR", value_name = "DIR")]
    spill_dir: Option<PathBuf>,
}

impl ResourceFlags {
    pub fn config(&self) -> Config {
        Config {
            threads: self.threads.map(NonZeroUsize::get),
            memory_limit: self.memory_limit,
            spill_dir: self.spill_dir.clone(),
        }
    }
}

impl EngineFlags {
    /// Refuses a cluster that cannot be reached. Not for async code to call.
    pub fn start(&self) -> Result<Arc<Engine>> {
        let engine = Engine::start(self.resources.config())?;
        if let Some(scheduler) = self.cluster.clone() {
            engine.use_cluster(Client::connect(scheduler, Trust::from_environment()?)?);
        }
        Ok(engine)
    }

    /// The same flags for another keyfold process, which may have another working folder.
    pub fn to_arguments(&self) -> Vec<OsString> {
        let Self { resources, cluster } = self;
        let spill_dir = resources.spill_dir.as_ref();
        let spill_dir =
            spill_dir.map(|dir| std::path::absolute(dir).unwrap_or_else(|_| dir.clone()));
        let flags: [(&str, Option<OsString>); _] = [
            (
                "--threads",
                resources.threads.map(|threads| threads.to_string().into()),
            ),
            (
                "--memory-limit",
                resources.memory_limit.map(|bytes| bytes.to_string().into()),
            ),
            ("--spill-dir", spill_dir.map(Into::into)),
            (
                "--cluster",
                cluster.as_ref().map(|to| to.to_string().into()),
            ),
        ];
        let given = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]));
        given.flatten().collect()
    }
}

pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub fn parse_host(text: &str) -> Result<IpAddr, &'static str> {
    match text {
        "localhost" => Ok(LOOPBACK),
        _ => (text.parse()).map_err(|_| "expected one of this machine's IP addresses, or 0.0.0.0"),
    }
}

fn parse_threads(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse()
        .map_err(|_| "expected a whole number from 1 up")
}

/// A lone letter is binary, as in Spark's `4g`.
fn parse_size(text: &str) -> Result<u64, &'static str> {
    let lone_letter = text.to_ascii_lowercase().ends_with(['k', 'm', 'g', 't']);
    let size = if lone_letter {
        format!("{text}iB").parse()
    } else {
        text.parse()
    };
    size.map(|size: ByteSize| size.as_u64())
        .map_err(|_| "expected a size such as 512MiB or 4GiB")
}
