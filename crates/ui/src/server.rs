//! The web server: on loopback, on a thread of its own, and behind a token that decides what it
//! shows.
//!
//! The token comes in the `Authorization` header or in the address, never in a cookie. Browsers
//! send a host's cookies to all of its ports, and so to whoever else listens on this machine.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use keyfold_insight::Recording;
use keyfold_types::limits::STACK_BYTES;
use keyfold_types::{Error, Result};
use url::form_urlencoded;

use crate::view::{self, Live};
use crate::{Sight, Subject, json, metrics};

/// After this many ports that are taken, any free one will do.
const PORT_TRIES: u16 = 100;

const METRICS: &str = "/metrics";

const NO_TOKEN: &str = "This page needs a token.\n\
    Hint: Open the link that keyfold printed, or add ?token=… to the address, or send the header \
    Authorization: Bearer …\n";
const CLIENTS_TOKEN: &str = "All clients share this token, so it shows nobody's queries.\n\
    Hint: Yours are at the link that spark.conf.get(\"spark.keyfold.uiWebUrl\") gives. \
    The link that `keyfold serve` printed shows those of all sessions.\n";

/// What a token shows, if it is one.
type SightOf = Arc<dyn Fn(&[u8]) -> Option<Sight> + Send + Sync>;

/// Serves until the process ends.
pub struct Ui {
    port: u16,
}

impl Ui {
    /// Takes `port` or the next free one. Zero stands for any.
    pub fn start(
        subject: Subject,
        port: u16,
        sight_of: impl Fn(&[u8]) -> Option<Sight> + Send + Sync + 'static,
    ) -> Result<Self> {
        let sight_of: SightOf = Arc::new(sight_of);
        let start = || {
            let listener = bind(port)?;
            let port = listener.local_addr()?.port();
            let thread = std::thread::Builder::new().name("keyfold-ui".into());
            thread.stack_size(STACK_BYTES).spawn(move || {
                if let Err(error) = serve(listener, routes(subject, sight_of)) {
                    tracing::warn!("the web UI has stopped: {error}");
                }
            })?;
            Ok(Self { port })
        };
        start().map_err(|error: io::Error| {
            let message = format!("Cannot serve the web UI on port {port}: {error}.");
            Error::execution("CANNOT_LISTEN", message)
                .with_hint("Choose another with --ui-port, or none with --ui-port off.")
        })
    }

    /// Not `localhost`: that is also an IPv6 address, where another process may listen.
    pub fn address(&self) -> String {
        format!("http://{}:{}/", Ipv4Addr::LOCALHOST, self.port)
    }
}

/// `address` with the token in it.
pub fn link(address: &str, token: &str) -> String {
    let token: String = form_urlencoded::byte_serialize(token.as_bytes()).collect();
    format!("{address}?token={token}")
}

fn bind(port: u16) -> io::Result<TcpListener> {
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let is_taken = |bound: &io::Result<_>| matches!(bound, Err(error) if error.kind() == io::ErrorKind::AddrInUse);
    let mut tries = (port..=port.saturating_add(PORT_TRIES)).map(listen);
    tries
        .find(|bound| !is_taken(bound))
        .unwrap_or_else(|| listen(0))
}

fn serve(listener: TcpListener, routes: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime
        .block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
}

fn routes(subject: Subject, sight_of: SightOf) -> Router {
    Router::new()
        .route("/", get(list_page))
        .route("/queries/{id}", get(query_page))
        .route("/queries/{id}/cancel", post(cancel))
        .route("/api/queries", get(all_profiles))
        .route("/api/queries/{id}", get(one_profile))
        .route(METRICS, get(scrape))
        .fallback(async || (StatusCode::NOT_FOUND, "There is no such page.\n"))
        .layer(middleware::from_fn_with_state(sight_of, guard))
        .route("/health", get(async || "ok\n"))
        .with_state(subject)
}

/// Lets in whoever has a token, and tells their browser to run and load nothing but the page.
async fn guard(State(sight_of): State<SightOf>, mut request: Request, next: Next) -> Response {
    let query = request.uri().query().unwrap_or_default();
    let mut tokens = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "token");
    let in_address = tokens.find_map(|(_, it)| Some((sight_of(it.as_bytes())?, link("", &it))));
    let in_header = || {
        let value = request.headers().get(header::AUTHORIZATION)?;
        let token = value.as_bytes().strip_prefix(b"Bearer ")?;
        Some((sight_of(token)?, String::new()))
    };
    let Some((sight, query)) = in_address.or_else(in_header) else {
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (StatusCode::UNAUTHORIZED, challenge, NO_TOKEN).into_response();
    };
    if matches!(sight, Sight::None) && request.uri().path() != METRICS {
        return (StatusCode::FORBIDDEN, CLIENTS_TOKEN).into_response();
    }
    let live = Live {
        query,
        sight,
        nonce: uuid::Uuid::new_v4().simple().to_string(),
    };
    let policy = format!(
        "{}; script-src 'nonce-{}'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
        view::POLICY,
        live.nonce
    );
    request.extensions_mut().insert(live);
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.extend(
        HeaderValue::try_from(policy).map(|policy| (header::CONTENT_SECURITY_POLICY, policy)),
    );
    headers.insert(
        header::REFERRER_POLICY,
        HeaderValue::from_static("no-referrer"),
    );
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

type Answer<T> = Result<T, (StatusCode, String)>;
type Typed = ([(header::HeaderName, &'static str); 1], String);

fn failed(error: Error) -> (StatusCode, String) {
    (
        StatusCode::INTERNAL_SERVER_ERROR,
        error.message().to_owned(),
    )
}

fn typed(content_type: &'static str, text: Result<String>) -> Answer<Typed> {
    Ok((
        [(header::CONTENT_TYPE, content_type)],
        text.map_err(failed)?,
    ))
}

fn find(subject: &Subject, live: &Live, id: u64) -> Answer<Arc<Recording>> {
    let found = subject.history.find(id);
    found
        .filter(|query| live.sight.shows(query))
        .ok_or_else(|| {
            let message =
                format!("There is no query {id}. The history keeps only the latest ones.\n");
            (StatusCode::NOT_FOUND, message)
        })
}

async fn list_page(
    State(subject): State<Subject>,
    Extension(live): Extension<Live>,
) -> Answer<Html<String>> {
    view::list_page(&subject, &live).map(Html).map_err(failed)
}

async fn query_page(
    State(subject): State<Subject>,
    Extension(live): Extension<Live>,
    Path(id): Path<u64>,
) -> Answer<Html<String>> {
    let profile = find(&subject, &live, id)?.profile();
    view::query_page(&subject, &profile, &live)
        .map(Html)
        .map_err(failed)
}

async fn cancel(
    State(subject): State<Subject>,
    Extension(live): Extension<Live>,
    Path(id): Path<u64>,
) -> Answer<Redirect> {
    find(&subject, &live, id)?.cancel();
    Ok(Redirect::to(&format!("/queries/{id}{}", live.query)))
}

async fn all_profiles(
    State(subject): State<Subject>,
    Extension(live): Extension<Live>,
) -> Answer<Typed> {
    typed("application/json", json(&subject.document(&live.sight)))
}

async fn one_profile(
    State(subject): State<Subject>,
    Extension(live): Extension<Live>,
    Path(id): Path<u64>,
) -> Answer<Typed> {
    typed(
        "application/json",
        json(&find(&subject, &live, id)?.profile()),
    )
}

async fn scrape(State(subject): State<Subject>) -> Answer<Typed> {
    typed(metrics::CONTENT_TYPE, metrics::metrics(&subject))
}
