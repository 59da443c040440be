//! The flags that every command shares, and that become the engine's configuration.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use keyfold_engine::Config;

#[derive(Args)]
pub struct EngineFlags {
    /// How many threads compute [default: one for each core]
    #[arg(long, env = "KEYFOLD_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// The most memory that the server uses, such as 512MiB [default: a safe share of the machine]
    #[arg(long, env = "KEYFOLD_MEMORY_LIMIT", value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,

    /// Where data that outgrows memory goes [default: the system's temporary folder]
    #[arg(long, env = "KEYFOLD_SPILL_DIR", value_name = "DIR")]
    spill_dir: Option<PathBuf>,
}

impl EngineFlags {
    pub fn config(&self) -> Config {
        Config {
            threads: self.threads.map(NonZeroUsize::get),
            memory_limit: self.memory_limit,
            spill_dir: self.spill_dir.clone(),
        }
    }

    /// The same flags for another keyfold process, which may have another working folder.
    pub fn to_arguments(&self) -> Vec<OsString> {
        let spill_dir = self.spill_dir.as_ref();
        let spill_dir =
            spill_dir.map(|dir| std::path::absolute(dir).unwrap_or_else(|_| dir.clone()));
        let flags: [(&str, Option<OsString>); 3] = [
            (
                "--threads",
                self.threads.map(|threads| threads.to_string().into()),
            ),
            (
                "--memory-limit",
                self.memory_limit.map(|bytes| bytes.to_string().into()),
            ),
            ("--spill-dir", spill_dir.map(Into::into)),
        ];
        let given = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]));
        given.flatten().collect()
    }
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
