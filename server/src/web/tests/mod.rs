//! Each guard, tried on the real router over an empty warehouse. No request leaves the process.

mod monitoring;
mod rules;

use std::sync::Mutex;

use axum::{
    body::{Body, to_bytes},
    http::{StatusCode, request::Builder},
    response::Response,
};
use lakeward_core::Settings;
use tower::ServiceExt;

use super::*;

const HOST: &str = "127.0.0.1:3000";
const ORIGIN: &str = "http://127.0.0.1:3000";

struct Server {
    router: Router,
    lakeward: Lakeward,
    link: String,
    runtime: tokio::runtime::Runtime,
    folder: tempfile::TempDir,
}

fn options(listen: &str, demo: bool, allowed_hosts: &[&str]) -> Options {
    let allowed_hosts = allowed_hosts.iter().map(|name| name.to_string()).collect();
    Options {
        metrics_tables: None,
        listen: listen.parse().unwrap(),
        demo,
        json: false,
        allowed_hosts,
        public_url: None,
        provider: None,
        watching: Watching::default(),
    }
}

impl Server {
    fn new(demo: bool, allowed_hosts: &[&str]) -> Self {
        Self::with(&options(HOST, demo, allowed_hosts), |_| {})
    }

    fn with(options: &Options, fill: impl FnOnce(&std::path::Path)) -> Self {
        Self::limited(options, rate::QUOTA, fill)
    }

    fn limited(options: &Options, quota: governor::Quota, fill: impl FnOnce(&std::path::Path)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let warehouse = folder.path().join("warehouse");
        std::fs::create_dir(&warehouse).unwrap();
        fill(&warehouse);
        let sources = vec![warehouse.display().to_string()];
        let (state_dir, allowed_folders) = (folder.path().join("state"), vec![folder.path().display().to_string()]);
        let lakeward = Lakeward::open(Settings { state_dir, sources, allowed_folders, ..Settings::default() }).unwrap();
        token(&lakeward, "viewer");
        let sign_in = super::sign_in(&lakeward, options, HOST.parse().unwrap()).unwrap();
        let link = sign_in.as_ref().map(SignIn::entrance).unwrap_or_default();
        let router = router(lakeward.clone(), options, sign_in, quota).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { router, lakeward, link, runtime, folder }
    }

    fn open() -> Self {
        Self::new(true, &[])
    }

    fn send(&self, request: Builder, body: impl Into<Body>) -> Response<String> {
        self.runtime.block_on(async {
            let response = self.router.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap();
            let (parts, body) = response.into_parts();
            Response::from_parts(
                parts,
                String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap()).into_owned(),
            )
        })
    }

    fn get(&self, path: &str) -> Response<String> {
        self.send(visit(path), ())
    }

    fn session(&self) -> String {
        self.session_of(&token(&self.lakeward, "admin"))
    }

    fn session_of(&self, secret: &str) -> String {
        cookie_in(&self.send(post("/sign-in").header("origin", ORIGIN), format!("token={secret}")))
    }
}

fn system() -> Actor {
    Actor::unrestricted("test", Via::System)
}

fn token(lakeward: &Lakeward, grants: &str) -> String {
    let grants: Vec<_> = grants.split(' ').map(|grant| grant.parse().unwrap()).collect();
    lakeward.accounts.issue_token(&system(), "tester", &grants, 3_600_000).unwrap().1
}

fn cookie_in(response: &Response<String>) -> String {
    value(response, "set-cookie").split(';').next().unwrap().to_owned()
}

fn visit(path: &str) -> Builder {
    Request::get(path).header("host", HOST)
}

fn post(path: &str) -> Builder {
    Request::post(path).header("host", HOST).header("content-type", "application/json")
}

fn value<'a>(response: &'a Response<String>, header: &str) -> &'a str {
    response.headers()[header].to_str().unwrap()
}

#[test]
fn only_a_demo_on_loopback_is_open() {
    assert!(options(HOST, true, &[]).is_open());
    assert!(options("[::1]:3000", true, &[]).is_open());
    assert!(!options(HOST, false, &[]).is_open());
    assert!(!options("0.0.0.0:3000", true, &[]).is_open());
    assert!(!options(HOST, true, &["lakeward.example"]).is_open());
    assert_eq!(Server::open().get("/").status(), StatusCode::OK);
}

#[test]
fn pages_forms_and_server_functions_need_the_sign_in() {
    let server = Server::new(false, &[]);
    for path in
        ["/", "/jobs", "/audit", "/tables/a.b/history", "/tables/a.b/export?format=csv", "/nowhere", "/assets/../jobs"]
    {
        assert_eq!(server.get(path).status(), StatusCode::UNAUTHORIZED, "{path}");
    }
    for path in ["/api/navigation", "/api/rows", "/api/start_job", "/tables/a.b/expire", "/jobs/ab12"] {
        assert_eq!(server.send(post(path).header("origin", ORIGIN), "{}").status(), StatusCode::UNAUTHORIZED, "{path}");
    }
    let signed_in = post("/api/navigation").header("origin", ORIGIN).header("cookie", server.session());
    assert!(server.send(signed_in, "{}").body().contains("\"running_jobs\":0"));
}

#[test]
fn the_link_becomes_a_cookie_and_leaves_the_address() {
    let server = Server::new(false, &[]);
    let response = server.get(&server.link);
    assert_eq!((response.status(), value(&response, "location")), (StatusCode::SEE_OTHER, "/"));
    let cookie = value(&response, "set-cookie");
    assert!(cookie.starts_with("lakeward-session-3000=") && cookie.ends_with("; HttpOnly; SameSite=Lax"), "{cookie}");
    assert!(!cookie.contains(server.link.split_once('=').unwrap().1));
    let status = || server.send(visit("/").header("cookie", cookie_in(&response)), ()).status();
    assert_eq!(status(), StatusCode::OK);

    let behind_tls = server.send(visit(&server.link).header("x-forwarded-proto", "https"), ());
    assert!(
        value(&behind_tls, "set-cookie").starts_with("__Host-")
            && value(&behind_tls, "set-cookie").ends_with("; Secure")
    );
    let signed_out = server.send(post("/sign-out").header("origin", ORIGIN).header("cookie", cookie_in(&response)), ());
    assert!(value(&signed_out, "set-cookie").contains("Max-Age=0"));
    assert_eq!(status(), StatusCode::UNAUTHORIZED);
}

#[test]
fn a_server_that_others_can_reach_has_no_link_and_needs_a_way_in() {
    let folder = tempfile::tempdir().unwrap();
    let lakeward = Lakeward::open(Settings { state_dir: folder.path().to_owned(), ..Settings::default() }).unwrap();
    let reachable = [options("0.0.0.0:3000", false, &[]), options(HOST, false, &["lakeward.example"])];
    let start = |options| super::sign_in(&lakeward, options, HOST.parse().unwrap());
    assert!(
        reachable
            .iter()
            .all(|options| start(options).is_err_and(|error| error.message.contains("lakeward token issue")))
    );
    token(&lakeward, "admin");
    assert!(reachable.iter().all(|options| start(options).unwrap().unwrap().link.is_none()));
}

#[test]
fn a_token_serves_a_script_and_its_revocation_ends_its_sessions() {
    let server = Server::new(false, &[]);
    let secret = token(&server.lakeward, "viewer");
    let session = server.session_of(&secret);
    let statuses = || {
        let script = post("/api/navigation").header("authorization", format!("Bearer {secret}"));
        [server.send(script, "{}").status(), server.send(visit("/").header("cookie", &session), ()).status()]
    };
    assert_eq!(statuses(), [StatusCode::OK; 2]);
    server.lakeward.accounts.revoke_token(&system(), &secret).unwrap();
    assert_eq!(statuses(), [StatusCode::UNAUTHORIZED; 2]);

    // A made-up token skips the Origin check, so it must not let a cookie through.
    let forged = post("/api/navigation").header("authorization", "Bearer lwt_x").header("cookie", server.session());
    assert_eq!(server.send(forged, "{}").status(), StatusCode::UNAUTHORIZED);
}

#[test]
fn behind_a_tls_proxy_the_public_address_decides() {
    let server = Server::with(
        &Options { public_url: Some("https://lakeward.example".into()), ..options(HOST, false, &[]) },
        |_| {},
    );
    let form = format!("token={}&next=%2Fjobs", token(&server.lakeward, "viewer"));
    let response = server.send(post("/sign-in").header("origin", "https://lakeward.example"), form);
    assert!(value(&response, "set-cookie").ends_with("; Secure") && value(&response, "location") == "/jobs");
    assert!(value(&response, "strict-transport-security").starts_with("max-age="));
}

#[test]
fn wrong_tokens_and_cookies_do_not_sign_in() {
    let (server, other) = (Server::new(false, &[]), Server::new(false, &[]));
    for link in ["/sign-in", "/sign-in?token=", &server.link[..server.link.len() - 1], &other.link] {
        let response = server.get(link);
        assert_eq!(response.status(), StatusCode::UNAUTHORIZED, "{link}");
        assert!(!response.headers().contains_key("set-cookie"));
    }
    let other_port = server.session().replace("-3000=", "-3001=");
    for cookie in ["lakeward-session-3000=", &other.session(), &other_port] {
        assert_eq!(server.send(visit("/").header("cookie", cookie), ()).status(), StatusCode::UNAUTHORIZED, "{cookie}");
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn the_token_is_not_logged() {
    let log = Log::default();
    let writer = log.clone();
    // Global, because a subscriber for one thread races with other tests over which call sites are on.
    tracing_subscriber::fmt()
        .with_env_filter("lakeward=trace,tower_http=trace")
        .with_writer(move || writer.clone())
        .init();
    let server = Server::new(false, &[]);
    server.get(&server.link);
    let logged = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(logged.contains("/sign-in"), "{logged}");
    assert!(!logged.contains(server.link.split_once('=').unwrap().1), "{logged}");
}

#[test]
fn only_this_servers_own_names_are_answered() {
    let status = |server: &Server, host: &str| server.send(Request::get("/").header("host", host), ()).status();
    let open = Server::open();
    for host in [HOST, "localhost:8080", "LOCALHOST", "[::1]:3000"] {
        assert_eq!(status(&open, host), StatusCode::OK, "{host}");
    }
    for host in ["rebound.example:3000", "localhost.example", "127.0.0.1.example", "a@localhost", "192.0.2.1", ""] {
        assert_eq!(status(&open, host), StatusCode::FORBIDDEN, "{host}");
    }
    assert_eq!(open.send(Request::get("/"), ()).status(), StatusCode::FORBIDDEN);

    let proxied = Server::new(false, &["Lakeward.example"]);
    assert_eq!(status(&proxied, "lakeward.example:8443"), StatusCode::UNAUTHORIZED);
    assert_eq!(status(&proxied, "sub.lakeward.example"), StatusCode::FORBIDDEN);
}

#[test]
fn an_allowed_host_must_be_a_bare_name() {
    for name in ["https://lakeward.example", "lakeward.example/", "*.example", ""] {
        let error = Hosts::new(&options(HOST, false, &[name])).err().unwrap();
        assert!(error.message.contains("is not a host name"), "{name}");
    }
}

#[test]
fn a_post_must_come_from_this_servers_own_pages() {
    let server = Server::new(false, &["lakeward.example"]);
    let request = || post("/api/navigation").header("cookie", server.session());
    let status = |origin: &str| server.send(request().header("origin", origin), "{}").status();
    assert_eq!([status(ORIGIN), status("https://lakeward.example")], [StatusCode::OK; 2]);
    for origin in ["http://other.example", "http://127.0.0.1:3001", "https://lakeward.example:444", "null", HOST] {
        assert_eq!(status(origin), StatusCode::FORBIDDEN, "{origin}");
    }
    assert_eq!(server.send(request(), "{}").status(), StatusCode::FORBIDDEN);
}

#[test]
fn changes_cannot_be_made_by_get() {
    let server = Server::open();
    for path in ["/api/start_job", "/api/cancel_job?job=ab12", "/api/acknowledge"] {
        assert_eq!(server.get(path).status(), StatusCode::METHOD_NOT_ALLOWED, "{path}");
    }
}

#[test]
fn an_oversized_form_is_refused() {
    let server = Server::open();
    let send = |bytes| server.send(post("/tables/a.b/expire").header("origin", ORIGIN), "x".repeat(bytes)).status();
    assert_eq!(send(MOST_BODY_BYTES + 1), StatusCode::PAYLOAD_TOO_LARGE);
    assert_eq!(send(MOST_BODY_BYTES), StatusCode::NOT_FOUND);
}

#[test]
fn whoever_sends_too_many_requests_is_refused_and_others_are_not() {
    let server = Server::limited(&options(HOST, false, &[]), governor::Quota::per_hour(2.try_into().unwrap()), |_| {});
    let [greedy, other] = [(); 2].map(|()| format!("Bearer {}", token(&server.lakeward, "viewer")));
    let get = |path, token| server.send(visit(path).header("authorization", token), ());
    let [first, second, api, page] = ["/", "/api/v1/tables", "/api/v1/tables", "/"].map(|path| get(path, &greedy));
    assert_eq!([first.status(), second.status(), get("/", &other).status()], [StatusCode::OK; 3]);
    for refused in [&api, &page] {
        assert_eq!(refused.status(), StatusCode::TOO_MANY_REQUESTS);
        assert!(refused.body().contains("too many requests"));
        assert!((1..=1801).contains(&value(refused, "retry-after").parse::<u64>().unwrap()));
    }
    assert!(api.body().starts_with("{\"kind\":\"refused\""));
    assert_eq!(get("/healthz", &greedy).status(), StatusCode::OK);
}

#[test]
fn every_script_carries_the_nonce_of_its_own_response() {
    let server = Server::open();
    let nonce = |page: &Response<String>| {
        let policy = value(page, "content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe-inline"), "{policy}");
        policy.split_once("'nonce-").unwrap().1.split_once('\'').unwrap().0.to_owned()
    };
    let page = server.get("/");
    let scripts: Vec<_> = page.body().split("<script").skip(1).map(|rest| rest.split_once('>').unwrap().0).collect();
    assert!(!scripts.is_empty());
    assert!(scripts.iter().all(|tag| tag.contains(&format!("nonce=\"{}\"", nonce(&page)))), "{scripts:?}");
    assert_ne!(nonce(&page), nonce(&server.get("/")));
}

#[test]
fn pages_and_refusals_alike_carry_the_security_headers() {
    let server = Server::open();
    for response in [server.get("/"), server.get("/nowhere"), server.send(Request::get("/"), ())] {
        assert!(value(&response, "content-security-policy").contains("frame-ancestors 'none'"));
        let headers = ["x-content-type-options", "referrer-policy", "cache-control"].map(|name| value(&response, name));
        assert_eq!(headers, ["nosniff", "same-origin", "no-store"]);
    }
}

#[test]
fn error_pages_have_their_status_and_say_why() {
    let server = Server::open();
    for (path, status, words) in [
        ("/nowhere", StatusCode::NOT_FOUND, "There is no page at /nowhere."),
        ("/tables/no.such/history", StatusCode::NOT_FOUND, "no.such"),
        ("/tables/%FF%00/files", StatusCode::NOT_FOUND, "Not found"),
        ("/jobs/ab12", StatusCode::NOT_FOUND, "ab12"),
        ("/?page=%3Cscript%3E", StatusCode::BAD_REQUEST, "page must be a whole number, not \"&lt;script&gt;\""),
    ] {
        let response = server.get(path);
        assert_eq!(response.status(), status, "{path}");
        assert!(response.body().contains(words), "{path}: {}", response.body());
    }
}

#[test]
fn assets_are_public_compressed_and_cached_under_their_hash() {
    let server = Server::new(false, &[]);
    let path = format!("/{}/lakeward.css", assets::folder());
    assert!(server.get("/").body().contains(&path));
    let response = server.send(visit(&path).header("accept-encoding", "gzip"), ());
    assert_eq!((response.status(), value(&response, "content-encoding")), (StatusCode::OK, "gzip"));
    assert!(value(&response, "cache-control").contains("immutable"));
}

#[test]
fn a_panic_becomes_an_error_page_without_its_message() {
    async fn broken() -> &'static str {
        panic!("internal detail")
    }
    let hosts = Hosts::new(&options(HOST, true, &[])).unwrap();
    let server = Server { router: harden(Router::new().route("/", get(broken)), hosts), ..Server::open() };
    let response = server.get("/");
    assert_eq!(response.status(), StatusCode::INTERNAL_SERVER_ERROR);
    assert!(response.body().contains("Lakeward hit a bug") && !response.body().contains("internal detail"));
}

#[tokio::test]
async fn a_taken_port_is_named_with_the_way_out() {
    let first = bind("127.0.0.1:0".parse().unwrap()).await.unwrap();
    let address = first.local_addr().unwrap();
    let message = bind(address).await.unwrap_err().message;
    assert!(message.contains(&format!("{address}: the port is in use")) && message.contains("--listen"), "{message}");
}

#[test]
fn the_printed_address_is_one_that_a_browser_can_open() {
    let printed =
        ["0.0.0.0:80", "[::]:80", "192.0.2.1:80"].map(|address| reachable(address.parse().unwrap()).to_string());
    assert_eq!(printed, ["127.0.0.1:80", "[::1]:80", "192.0.2.1:80"]);
}
