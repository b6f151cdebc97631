//! How a server is reached: the patience with it, the certificates to trust and to show, and a proxy.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex},
    time::Duration,
};

use lakeward_model::{Cause, Error, Result};
use reqwest::{Certificate, Identity, Proxy};

use crate::{Properties, errors::root_cause, http::parse_url, lock};

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// Sources with the same settings share their connections, and the work of loading the trusted certificates.
static CLIENTS: LazyLock<Mutex<HashMap<Link, reqwest::Client>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Link {
    pub timeout: Duration,
    /// A file of authorities that are trusted beside the system's.
    authorities: Option<String>,
    /// The files of the client's own certificate and key.
    identity: Vec<String>,
    /// In place of those that the environment names.
    proxy: Option<String>,
}

impl Properties {
    pub fn link(&self) -> Result<Link> {
        let authorities = self.first(&["ssl.cabundle"], &[]).filter(|file| !file.eq_ignore_ascii_case("true"));
        if authorities.as_ref().is_some_and(|file| file.eq_ignore_ascii_case("false")) {
            return Err(Error::invalid(
                "Lakeward always checks certificates. Set ssl.cabundle to the file of your certificate authority.",
            ));
        }
        let identity = ["ssl.client.cert", "ssl.client.key"].iter().filter_map(|key| self.first(&[key], &[])).collect();
        Ok(Link { timeout: self.timeout()?, authorities, identity, proxy: None })
    }
}

impl Link {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    pub(crate) fn through(self, proxy: Option<&str>) -> Self {
        Self { proxy: proxy.map(str::to_owned), ..self }
    }

    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub(crate) fn client(&self) -> Result<reqwest::Client> {
        let mut clients = lock(&CLIENTS);
        if let Some(client) = clients.get(self) {
            return Ok(client.clone());
        }
        let client = self.build().map_err(|error| error.caused_by(Cause::Rejected))?;
        Ok(clients.entry(self.clone()).or_insert(client).clone())
    }

    fn build(&self) -> Result<reqwest::Client> {
        // A redirect would carry a signature or a token to a host that nobody configured.
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .http1_only()
            .connect_timeout(self.timeout.min(LONGEST_CONNECT))
            .read_timeout(self.timeout)
            .pool_idle_timeout(Duration::from_secs(15))
            .user_agent(concat!("lakeward/", env!("CARGO_PKG_VERSION")));
        if let Some(file) = &self.authorities {
            let authorities = Certificate::from_pem_bundle(&read(file)?).ok().filter(|found| !found.is_empty());
            let unusable = || Error::invalid(format!("{file}, the ssl.cabundle, holds no certificate in PEM form."));
            builder = builder.tls_certs_merge(authorities.ok_or_else(unusable)?);
        }
        if !self.identity.is_empty() {
            let files = self.identity.iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?;
            builder = builder.identity(Identity::from_pem(&files.join(&b'\n')).map_err(|_| {
                Error::invalid("ssl.client.cert and ssl.client.key must hold a certificate and its key in PEM form.")
            })?);
        }
        let unusable = |cause: reqwest::Error| Error::failed(format!("Cannot set up HTTPS: {}.", root_cause(&cause)));
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(parse_url(proxy, "s3.proxy-uri")?).map_err(unusable)?);
        }
        builder.build().map_err(unusable)
    }
}

fn read(file: &str) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|cause| Error::unreadable(file, cause, Cause::Rejected))
}

/// Why a connection failed, with the way out if it is for a private certificate authority.
pub fn with_advice(cause: &str) -> String {
    if cause.contains("UnknownIssuer") {
        "its certificate is from an authority that this machine does not trust; name that authority's file in \
         SSL_CERT_FILE, or in a source's ssl.cabundle"
    } else if cause.contains("InvalidContentType") {
        "it does not answer with TLS; check the port, or start the address with http://"
    } else {
        cause
    }
    .to_owned()
}
