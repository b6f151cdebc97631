//! Keeps other websites out: the Host check stops DNS rebinding, and the Origin check stops forged forms.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, Method, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use lakeward_model::{Error, Result};

use super::{Options, refusal, sign_in::bearer};

/// The names that this server goes by.
pub(super) struct Hosts {
    listen: IpAddr,
    allowed: Vec<Authority>,
}

impl Hosts {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let parse = |name: &String| {
            authority(name).filter(|_| !name.contains('*')).ok_or_else(|| {
                Error::invalid(format!(
                    "--allow-host \"{name}\" is not a host name. Write it like lakeward.example.com, 10.0.0.5 or \
                     [fd00::5], with no scheme, path or wildcard."
                ))
            })
        };
        Ok(Self {
            listen: options.listen.ip(),
            allowed: options.allowed_hosts.iter().chain(&options.public_host()).map(parse).collect::<Result<_>>()?,
        })
    }

    /// The port is not compared, because tunnels and containers change it.
    fn serves(&self, host: &Authority) -> bool {
        let name = host.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name.eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.is_loopback() || address == self.listen)
            || self.allowed.iter().any(|allowed| allowed.host().eq_ignore_ascii_case(name))
    }

    /// Here the port counts: another port on the same machine is another website. A proxy may have
    /// rewritten Host, so an origin that was allowed by name passes too.
    fn is_own_origin(&self, origin: &str, host: &Authority) -> bool {
        let origin = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://")).and_then(authority);
        origin.is_some_and(|origin| origin == *host || self.allowed.contains(&origin))
    }
}

fn authority(text: &str) -> Option<Authority> {
    text.parse().ok().filter(|_| !text.contains('@'))
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(super) async fn check(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let Some(host) = text(headers, header::HOST).and_then(authority).filter(|host| hosts.serves(host)) else {
        return refusal::unknown_host();
    };
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    // No other website can make a browser send a token, as it can a cookie.
    if only_reads
        || bearer(headers).is_some()
        || text(headers, header::ORIGIN).is_some_and(|origin| hosts.is_own_origin(origin, &host))
    {
        next.run(request).await
    } else {
        refusal::foreign_origin()
    }
}
