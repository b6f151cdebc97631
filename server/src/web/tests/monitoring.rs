//! Probes and metrics.

use super::*;

#[test]
fn probes_answer_anybody_under_any_host_name_and_tell_no_cause() {
    let server = Server::new(false, &[]);
    let probe = |server: &Server, path| server.send(Request::get(path).header("host", "10.1.2.3:3000"), ());
    assert_eq!(["/healthz", "/readyz"].map(|path| probe(&server, path).into_body()), ["ok\n", "ready\n"]);
    assert!(["/metrics", "/nowhere"].iter().all(|path| probe(&server, path).status() == probe(&server, "/").status()));

    let file = tempfile::NamedTempFile::new().unwrap();
    let lakeward =
        Lakeward::open(Settings { state_dir: file.path().join("secret-place"), ..Settings::default() }).unwrap();
    let broken = Server { router: router(lakeward, &options(HOST, true, &[]), None, rate::QUOTA).unwrap(), ..server };
    let (alive, ready) = (probe(&broken, "/healthz"), probe(&broken, "/readyz"));
    assert_eq!((alive.status(), ready.status()), (StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE));
    assert!(!ready.body().contains("secret-place"));
}
