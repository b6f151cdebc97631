//! The web server: the dashboard's pages behind the guards, and its start and stop.

mod assets;
mod exposition;
mod guard;
mod monitoring;
mod oidc;
mod rate;
mod refusal;
mod sessions;
mod sign_in;
#[cfg(test)]
mod tests;
mod watcher;

use std::{
    io,
    io::Write,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Extension, Json, Router,
    extract::Request,
    http::{HeaderName, HeaderValue, Response, StatusCode},
    middleware::from_fn_with_state,
    routing::get,
};
use lakeward_app::Site;
use lakeward_core::Lakeward;
use lakeward_model::{Actor, Error, Result, Via};
use tokio::{net::TcpListener, sync::oneshot};
use tower_http::{
    catch_panic::CatchPanicLayer, compression::CompressionLayer, limit::RequestBodyLimitLayer,
    set_header::SetResponseHeaderLayer, trace::TraceLayer,
};

use self::{guard::Hosts, oidc::Provider, sessions::Cookies, sign_in::SignIn};
pub(crate) use self::{oidc::ProviderSettings, watcher::Watching};
use crate::api;

/// The largest form is a compaction's list of partitions.
const MOST_BODY_BYTES: usize = 1 << 20;
const METRICS_TABLES: usize = 1000;
/// What a server that is too busy asks for, in seconds.
const RETRY_AFTER: HeaderValue = HeaderValue::from_static("5");
/// How long open requests may take to finish once the server is told to stop.
const GRACE: Duration = Duration::from_secs(3);

/// Each applies unless the response has its own, as pages do for the policy and assets for caching.
const DEFAULT_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; font-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    // With `no-referrer`, browsers would send forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(crate) struct Options {
    pub(crate) listen: SocketAddr,
    pub(crate) demo: bool,
    /// Print the address as one line of JSON.
    pub(crate) json: bool,
    /// Further names that this server goes by, as behind a proxy or on a public address.
    pub(crate) allowed_hosts: Vec<String>,
    /// Like `https://lakeward.example.com`, without a slash at its end.
    pub(crate) public_url: Option<String>,
    pub(crate) provider: Option<ProviderSettings>,
    pub(crate) watching: Watching,
    /// How many tables get series of their own.
    pub(crate) metrics_tables: Option<usize>,
}

impl Options {
    fn is_private(&self) -> bool {
        self.listen.ip().is_loopback() && self.allowed_hosts.is_empty() && self.public_url.is_none()
    }

    /// Only a demo that nobody else can reach goes without sign-in.
    fn is_open(&self) -> bool {
        self.demo && self.is_private() && self.provider.is_none()
    }

    fn public_host(&self) -> Option<String> {
        self.public_url.as_ref()?.split_once("://").map(|(_, host)| host.to_owned())
    }

    fn is_always_tls(&self) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.starts_with("https://"))
    }

    fn base_url(&self, address: SocketAddr) -> String {
        self.public_url.clone().unwrap_or_else(|| format!("http://{}", reachable(address)))
    }
}

/// The printed link makes its holder an admin with no name, so it is only for one person's own machine, and for sample data.
fn sign_in(lakeward: &Lakeward, options: &Options, address: SocketAddr) -> Result<Option<SignIn>> {
    let system = Actor::unrestricted("lakeward", Via::System);
    let has_link = options.provider.is_none() && (options.is_private() || options.demo);
    if !has_link
        && options.provider.is_none()
        && !lakeward.accounts.tokens(&system)?.iter().any(|token| token.is_live(lakeward.now_ms()))
    {
        return Err(Error::invalid(
            "Other machines could reach this server, and nobody can sign in yet. Configure [oidc], or issue a first token \
             with the same --state: lakeward token issue NAME --grant admin",
        ));
    }
    if options.provider.is_some() && !options.is_private() && options.public_url.is_none() {
        return Err(Error::invalid(
            "The identity provider needs the address to send people back to. Set serve.public_url.",
        ));
    }
    let callback = format!("{}{}", options.base_url(address), sign_in::CALLBACK);
    let provider = options.provider.as_ref().map(|settings| Provider::new(settings, callback)).transpose()?;
    lakeward.accounts.record_roles(&system)?;
    lakeward.approval_rules.idle_rules(&system)?.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok((!options.is_open()).then(|| SignIn {
        lakeward: lakeward.clone(),
        link: has_link.then(sessions::secret),
        provider,
        cookies: Cookies { port: address.port(), always_tls: options.is_always_tls() },
        sessions: Default::default(),
    }))
}

/// Serves until SIGINT or SIGTERM, then cancels this process's running jobs and waits for them. Queued ones stay.
pub(crate) fn serve(lakeward: Lakeward, options: &Options) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().map_err(failed("start the server's threads"))?;
    let outcome = runtime.block_on(run(lakeward.clone(), options));
    runtime.shutdown_background();
    lakeward.jobs.shut_down();
    outcome
}

/// Runs a call to the core, which blocks, off the async runtime.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Error::failed("Lakeward hit a bug.")))
}

fn failed(attempt: &str) -> impl Fn(io::Error) -> Error {
    move |cause| Error::failed(format!("Cannot {attempt}: {cause}."))
}

async fn run(lakeward: Lakeward, options: &Options) -> Result<()> {
    let listener = bind(options.listen).await?;
    let address = listener.local_addr().map_err(failed("read the server's address"))?;
    let sign_in = tokio::task::block_in_place(|| sign_in(&lakeward, options, address))?;
    let url =
        format!("{}{}", options.base_url(address), sign_in.as_ref().map_or_else(|| "/".to_owned(), SignIn::entrance));
    let router = router(lakeward.clone(), options, sign_in, rate::QUOTA)?;
    tokio::task::block_in_place(|| watcher::start(&lakeward, &options.watching, &options.base_url(address)))?;
    // Whoever reads the address may signal at once, so the handlers come first.
    let stop = stop_signal().map_err(failed("listen for signals"))?;
    announce(&url, options).map_err(failed("print the server's address"))?;

    let (stopping, stopped) = oneshot::channel();
    let server = axum::serve(listener, router).with_graceful_shutdown(async move {
        stop.await;
        stopping.send(()).ok();
    });
    let grace_over = async {
        stopped.await.ok();
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        outcome = server => outcome.map_err(failed("serve")),
        () = grace_over => Ok(()),
    }
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|cause| {
        let cause =
            if cause.kind() == io::ErrorKind::AddrInUse { "the port is in use".to_owned() } else { cause.to_string() };
        Error::failed(format!(
            "Cannot listen on {address}: {cause}. Choose another address with --listen; port 0 takes a free one."
        ))
    })
}

/// An address that a browser on this machine can open.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

fn announce(url: &str, options: &Options) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if options.json {
        writeln!(out, "{}", serde_json::json!({ "url": url }))?;
    } else if url.ends_with('/') {
        writeln!(out, "Lakeward is running at {url}\nPress Ctrl+C to stop.")?;
    } else {
        writeln!(
            out,
            "Lakeward is running. Sign in with this link, and keep it private:\n{url}\nPress Ctrl+C to stop."
        )?;
    }
    if !options.listen.ip().is_loopback() && !options.is_always_tls() {
        tracing::warn!("Other machines can reach this address over plain HTTP. Put a proxy with TLS in front of it.");
    }
    out.flush()
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async {
        tokio::signal::ctrl_c().await.ok();
    })
}

fn router(lakeward: Lakeward, options: &Options, sign_in: Option<SignIn>, quota: governor::Quota) -> Result<Router> {
    let (probes, metrics) = (
        monitoring::probes(&lakeward),
        monitoring::metrics(&lakeward, options.metrics_tables.unwrap_or(METRICS_TABLES)),
    );
    let operations = api::router(&lakeward);
    let pages = lakeward_app::router(Site {
        lakeward,
        demo: options.demo,
        signed_in: sign_in.is_some(),
        assets: assets::folder().to_owned(),
        islands: assets::has_islands(),
    })
    .merge(metrics)
    .merge(operations)
    .layer(from_fn_with_state(Arc::new(rate::Limiter::keyed(quota)), rate::check));
    let pages = match sign_in {
        Some(sign_in) => sign_in.protect(pages),
        None => pages.layer(Extension(Actor::unrestricted("operator", Via::Browser))),
    };
    let only_tls = options.is_always_tls().then(|| HeaderValue::from_static("max-age=31536000"));
    let pages =
        pages.layer(SetResponseHeaderLayer::overriding(axum::http::header::STRICT_TRANSPORT_SECURITY, only_tls));
    // These hold nothing of the tables, and the sign-in page needs the assets.
    let open = assets::router().route(&format!("{}/openapi.json", api::ROOT), get(async || Json(api::document())));
    Ok(harden(pages.merge(open), Hosts::new(options)?).merge(probes))
}

/// What applies to every request. A later layer lies further out.
fn harden(router: Router, hosts: Hosts) -> Router {
    let router = router
        .layer(RequestBodyLimitLayer::new(MOST_BODY_BYTES))
        .layer(from_fn_with_state(Arc::new(hosts), guard::check))
        .layer(CatchPanicLayer::custom(|_| refusal::crashed()))
        .layer(SetResponseHeaderLayer::if_not_present(axum::http::header::RETRY_AFTER, |response: &Response<_>| {
            (response.status() == StatusCode::TOO_MANY_REQUESTS).then_some(RETRY_AFTER)
        }));
    let router = DEFAULT_HEADERS.into_iter().fold(router, |router, (name, value)| {
        router.layer(SetResponseHeaderLayer::if_not_present(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        ))
    });
    // The query is left out, since the sign-in link has its token there.
    let span =
        |request: &Request| tracing::info_span!("request", method = %request.method(), path = request.uri().path());
    router.layer(CompressionLayer::new()).layer(TraceLayer::new_for_http().make_span_with(span))
}
