//! The JSON API. Each operation is defined once, and from that come its route, its part of the
//! OpenAPI document, and the command line's call: within this process, or through `--server`.

mod client;
mod fields;
mod openapi;
mod operations;
mod routes;

use std::io::Write;

pub(crate) use client::Client;
use lakeward_core::Lakeward;
use lakeward_model::{Actor, Exported, Result};
pub(crate) use openapi::document;
pub(crate) use operations::*;
pub(crate) use routes::{failure, router};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) const ROOT: &str = "/api/v1";

/// Its fields come from the path where that names them, and else from the query of a GET or the body of a POST.
pub(crate) trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    type Answer: Serialize + DeserializeOwned + JsonSchema + Send + 'static;
    const METHOD: Method;
    const PATH: &str;

    fn run(self, lakeward: &Lakeward, actor: &Actor) -> Result<Self::Answer>;
}

/// Like an [`Operation`], but its answer is a file of rows.
pub(crate) trait Download: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const METHOD: Method;
    const PATH: &str;

    /// The state of the table that it reads, unless that is the current one.
    fn at(&self) -> Option<&str> {
        None
    }

    /// After an error, what `out` got is incomplete.
    fn write(self, lakeward: &Lakeward, actor: &Actor, out: &mut (dyn Write + Send)) -> Result<Exported>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Get,
    Post,
}

/// Is shown every operation.
trait Visitor {
    fn visit<O: Operation>(&mut self);

    fn visit_download<D: Download>(&mut self);
}

pub(crate) enum Backend {
    Local(Lakeward, Actor),
    Remote(Client),
}

impl Backend {
    pub(crate) fn call<O: Operation>(&self, operation: O) -> Result<O::Answer> {
        match self {
            Self::Local(lakeward, actor) => operation.run(lakeward, actor),
            Self::Remote(client) => client.call(&operation),
        }
    }
}
