//! Where people see a process's queries: the web UI, the report and the terminal.

mod terminal;

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use keyfold_connect::{Token, Viewers};
use keyfold_engine::{Engine, resident_memory};
use keyfold_types::limits::STACK_BYTES;
use keyfold_types::{Error, Result};
use keyfold_ui::{Report, Sight, Subject, Ui, link};

use terminal::Terminal;
pub use terminal::hide_bar;

/// The report is saved this often while it changes, so that a process which is killed leaves one.
const SAVE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct WatchFlags {
    /// The web UI's port on loopback, or the next free one. 0 takes any, and off serves none
    #[arg(long, env = "KEYFOLD_UI_PORT", value_name = "PORT", default_value = "4040", value_parser = parse_port)]
    ui_port: UiPort,

    /// Save what each query moved and held, with any advice, as FILE.html or FILE.json
    #[arg(
        long,
        env = "KEYFOLD_REPORT",
        value_name = "FILE",
        value_parser = PathBufValueParser::new().try_map(|path| Report::at(&path))
    )]
    report: Option<Report>,
}

#[derive(Clone, Copy)]
struct UiPort(Option<u16>);

fn parse_port(text: &str) -> Result<UiPort, &'static str> {
    match text {
        "off" => Ok(UiPort(None)),
        _ => text
            .parse()
            .map(Some)
            .map(UiPort)
            .map_err(|_| "expected a port such as 4040, or off"),
    }
}

impl WatchFlags {
    /// The same flags for another keyfold process, which may have another working folder.
    pub fn to_arguments(&self) -> Vec<OsString> {
        let port = self.ui_port.0.map_or("off".into(), |port| port.to_string());
        let mut arguments = vec!["--ui-port".into(), port.into()];
        if let Some(report) = &self.report {
            arguments.extend(["--report".into(), report.path().into()]);
        }
        arguments
    }

    /// Saves the report as it stands, if one is wanted.
    pub fn save_report(&self, engine: &Engine) -> Result<()> {
        let save = |report: &Report| report.save(&subject(engine));
        self.report.as_ref().map_or(Ok(()), save)
    }

    /// `attended` is whether the process works for the person at its terminal, if it has one.
    pub fn start(&self, engine: &Engine, audience: Audience, attended: bool) -> Result<Watch> {
        // A report that cannot be saved is refused now, and not after the job.
        self.save_report(engine)?;
        let serve = |port| {
            let asked = audience.clone();
            let ui = Ui::start(subject(engine), port, move |given| asked.sight_of(given))?;
            let (address, token) = (ui.address(), audience.operator.made_up());
            let own = token.map_or(ui.address(), |token| link(&address, token));
            (audience.viewers).link_with(move |token| link(&address, token.reveal()));
            Ok::<_, Error>(own)
        };
        let link = self.ui_port.0.map(serve).transpose()?;
        let terminal = Terminal::start(engine.history(), link.clone(), attended)?;
        let saver = self
            .report
            .clone()
            .map(|report| Saver::start(report, subject(engine)));
        Ok(Watch {
            link,
            terminal,
            saver: saver.transpose()?,
        })
    }
}

/// Who may open the web UI.
#[derive(Clone)]
pub struct Audience {
    /// Shows all queries.
    pub operator: Token,
    /// The one that all the clients of a shared server have.
    pub clients: Option<Token>,
    pub viewers: Arc<Viewers>,
}

impl Audience {
    /// Of a process that works for one person.
    pub fn of_one(token: Token) -> Self {
        Self {
            operator: token,
            clients: None,
            viewers: Arc::default(),
        }
    }

    fn sight_of(&self, given: &[u8]) -> Option<Sight> {
        match &self.clients {
            _ if self.operator.is(given) => Some(Sight::All),
            Some(clients) if clients.is(given) => Some(Sight::None),
            _ => self.viewers.owner_of(given).map(Sight::Own),
        }
    }
}

fn subject(engine: &Engine) -> Subject {
    Subject {
        history: engine.history().clone(),
        threads: engine.threads(),
        memory_limit: engine.memory_limit(),
        resident: resident_memory,
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let thread = std::thread::Builder::new().name(name.into());
    thread
        .stack_size(STACK_BYTES)
        .spawn(work)
        .map_err(Error::internal)
}

pub struct Watch {
    /// The address of the web UI.
    pub link: Option<String>,
    terminal: Arc<Terminal>,
    saver: Option<Saver>,
}

impl Watch {
    /// Call it when the last query has ended, however that went.
    pub fn finish(self) -> Result<()> {
        self.terminal.finish();
        let Some(Saver { stop, thread }) = self.saver else {
            return Ok(());
        };
        drop(stop);
        thread
            .join()
            .unwrap_or_else(|_| Err(Error::internal("The report's thread panicked.")))
    }
}

struct Saver {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Saver {
    fn start(report: Report, subject: Subject) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = spawn("keyfold-report", move || {
            let mut saved = 0;
            while stopped.recv_timeout(SAVE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let ended = subject.history.totals().ended();
                if std::mem::replace(&mut saved, ended) != ended
                    || !subject.history.running().is_empty()
                {
                    // Only the last save's failure matters.
                    let _ = report.save(&subject);
                }
            }
            report.save(&subject)
        })?;
        Ok(Self { stop, thread })
    }
}
