//! One table of a REST catalog: its pointer, its commits, and the credentials that come with it.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use lakeward_model::{ActionKind, Error, ErrorKind, Result, Warning};
use lakeward_storage::{
    Clock, Location, Resolver, Store, Vended, Vendor,
    http::{NoAnswer, Request, Response},
    lock,
};
use serde_json::Value as Json;

use super::{
    Name,
    client::{Access, Client, Fault, encoded},
    commit,
    lent::Lent,
    product::{Abilities, Product},
};
use crate::{
    Table,
    catalog::{Catalog, Outcome, Pointer, Proposal},
};

pub(super) struct RestTable {
    client: Arc<Client>,
    clock: Arc<dyn Clock>,
    name: Name,
    last: Mutex<Option<Arc<Lent>>>,
    renewing: Mutex<()>,
    /// Polaris up to 1.6 and Gravitino 1.3.0 name no metadata file once they have left a snapshot out.
    needs_all_snapshots: AtomicBool,
    /// BigLake, when it vends credentials, turns down whoever does not ask for them.
    needs_delegation: AtomicBool,
}

impl RestTable {
    pub(super) fn new(client: Arc<Client>, clock: Arc<dyn Clock>, name: Name) -> Self {
        Self {
            client,
            clock,
            name,
            last: Mutex::default(),
            renewing: Mutex::default(),
            needs_all_snapshots: AtomicBool::default(),
            needs_delegation: AtomicBool::default(),
        }
    }

    /// A listing does not say where tables lie, so each is loaded once.
    pub(super) fn known_folder(&self) -> Option<Location> {
        let lent = self.last().or_else(|| Some(self.load().ok()?.1))?;
        Resolver::default().folder(lent.location()?).ok()
    }

    fn last(&self) -> Option<Arc<Lent>> {
        lock(&self.last).clone()
    }

    fn path(&self) -> Result<String> {
        let (namespace, name) = self.name.split_at(self.name.len() - 1);
        Ok(format!("namespaces/{}/tables/{}", self.client.namespace(namespace)?, encoded(&name[0])))
    }

    /// The metadata itself is read from its file, which has every snapshot and every field.
    fn ask(&self, delegated: bool) -> Result<Result<Response, NoAnswer>> {
        let filter = if self.needs_all_snapshots.load(Ordering::Relaxed) { "" } else { "?snapshots=refs" };
        self.client.ask(&format!("{}{filter}", self.path()?), Access { token: None, delegated })
    }

    /// The metadata file, and new credentials. Some servers refuse the whole request if they have none to give.
    fn load(&self) -> Result<(String, Arc<Lent>)> {
        let (at_ms, had_all) = (self.clock.now_ms(), self.needs_all_snapshots.load(Ordering::Relaxed));
        let (outcome, delegated) = match self.ask(true)? {
            Ok(Response { status: 400 | 403, .. }) => (self.ask(false)?, false),
            outcome => (outcome, true),
        };
        let answer = self.client.answer(outcome)?;
        match answer["metadata-location"].as_str() {
            Some(file) => {
                let lent = Arc::new(Lent::of(&self.client, &answer, delegated, at_ms)?);
                Ok((file.to_owned(), lock(&self.last).insert(lent).clone()))
            }
            None if had_all => Err(self.client.failed("it names no metadata file for this table")),
            None => {
                self.needs_all_snapshots.store(true, Ordering::Relaxed);
                self.load()
            }
        }
    }

    /// Vending costs the catalog a call to its cloud, so it is not asked for while the last credentials are good.
    fn metadata_file(&self) -> Result<String> {
        let lent = self.last().filter(|lent| lent.is_good(self.clock.now_ms(), false));
        if let Some(lent) = lent.filter(|_| !self.needs_delegation.load(Ordering::Relaxed)) {
            match self.ask(false)? {
                Ok(Response { status: 400, .. }) => self.needs_delegation.store(true, Ordering::Relaxed),
                outcome => {
                    let answer = self.client.answer(outcome)?;
                    if let Some(file) = answer["metadata-location"].as_str().filter(|_| lent.still_covers(&answer)) {
                        return Ok(file.to_owned());
                    }
                }
            }
        }
        self.load().map(|(file, _)| file)
    }

    /// For a table that the catalog does not have yet.
    fn first_access(&self) -> Access<'static> {
        Access { token: None, delegated: self.client.abilities().is_ok_and(|all| all.product == Product::BigLake) }
    }

    fn post(&self, body: &Json) -> Result<Outcome> {
        let last = self.last();
        self.post_to(&self.path()?, body, last.as_ref().map_or_else(|| self.first_access(), |last| last.access()))
    }

    fn post_to(&self, path: &str, body: &Json, access: Access<'_>) -> Result<Outcome> {
        match self.client.post(path, body, access)? {
            Ok(response) if response.is_success() => {
                let answer: Json = serde_json::from_slice(&response.body).unwrap_or_default();
                let file = answer["metadata-location"].as_str().map(str::to_owned);
                Ok(file.map_or_else(
                    || Outcome::Unsure(self.client.failed("its answer to the commit cannot be read")),
                    Outcome::DoneAs,
                ))
            }
            Ok(response) if matches!(response.status, 409 | 429) => match Fault::of(&response) {
                // Lakekeeper's and Nessie's. These depend on the request alone, so no copy of it can land either.
                Fault { kind, message, .. }
                    if kind == "FailedToSetProperties" || message.contains("ref must be 'main'") =>
                {
                    Err(Error::refused(format!("The catalog does not take this change: {message}.")).unchanged())
                }
                Fault { message, .. } => Ok(Outcome::Conflict(Some(message).filter(|words| !words.is_empty()))),
            },
            Ok(response) if response.status >= 500 || response.status == 408 => {
                Ok(Outcome::Unsure(self.client.refusal(&response)))
            }
            Ok(response) => Err(self.client.refusal(&response)),
            Err(failure) if failure.may_have_arrived => Ok(Outcome::Unsure(self.client.failed(&failure.cause))),
            Err(failure) => Err(self.client.failed(&failure.cause)),
        }
    }

    /// Tables of S3 Tables are reached through Glue too, where only their bucket's name shows it.
    fn abilities(&self) -> Option<Abilities> {
        let mut abilities = Abilities::clone(&*self.client.abilities().ok()?);
        let is_in_table_bucket = |lent: Arc<Lent>| Some(lent.location()?.root()?.ends_with("--table-s3"));
        if self.last().and_then(is_in_table_bucket) == Some(true) {
            abilities.product = Product::S3Tables;
        }
        Some(abilities)
    }
}

impl Vendor for RestTable {
    fn vend(&self, file: &Location, renew: bool) -> Result<Vended> {
        let good = || self.last().filter(|last| last.is_good(self.clock.now_ms(), renew));
        let renewed = || {
            let _alone = lock(&self.renewing);
            good().map_or_else(|| self.load().map(|(_, lent)| lent), Ok)
        };
        match good().map_or_else(renewed, Ok).or_else(|error| self.last().filter(|_| !renew).ok_or(error)) {
            Ok(lent) => Ok(lent.vended(file)),
            // A table that is yet to be created has only the source's own credentials.
            Err(error) if error.kind == ErrorKind::NotFound && self.last().is_none() => {
                Ok(Vended { prefix: "new".to_owned(), properties: self.client.settings()?, is_elsewhere: true })
            }
            Err(error) => Err(error),
        }
    }

    fn sign(&self, request: &Request, region: &str) -> Result<Request> {
        let lent = self.last().map_or_else(|| self.load().map(|(_, lent)| lent), Ok)?;
        lent.sign(&self.client, request, region)
    }
}

impl Catalog for RestTable {
    fn pointer(&self, _: &Store) -> Result<Pointer> {
        Pointer::recorded(self.metadata_file()?)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn why_not(&self, action: ActionKind) -> Option<String> {
        self.abilities()?.why_not(action).map(str::to_owned)
    }

    fn warning(&self, action: ActionKind) -> Option<Warning> {
        self.abilities()?.warning(action)
    }

    fn hides_history(&self) -> bool {
        self.abilities().is_some_and(|abilities| abilities.product == Product::Nessie)
    }

    fn frees_files(&self) -> bool {
        self.abilities().is_some_and(|abilities| abilities.product == Product::S3Tables)
    }

    fn writes_metadata(&self) -> bool {
        true
    }

    fn swap(&self, base: &Table, next: &Proposal<'_>) -> Result<Outcome> {
        self.post(&commit::change(&self.name, &base.metadata, next))
    }

    fn register(&self, version: &Proposal<'_>) -> Result<Outcome> {
        let (namespace, name) = self.name.split_at(self.name.len() - 1);
        let path = format!("namespaces/{}/register", self.client.namespace(namespace)?);
        self.post_to(
            &path,
            &serde_json::json!({"name": name[0], "metadata-location": version.file}),
            self.first_access(),
        )
    }

    fn create(&self, _: &Table, next: &Proposal<'_>) -> Result<()> {
        match self.post(&commit::creation(&self.name, next))? {
            Outcome::Done | Outcome::DoneAs(_) => Ok(()),
            Outcome::Conflict(_) => Err(Error::refused(format!(
                "The catalog has a table {} already, or is too busy. Nothing was created.",
                self.name.join(".")
            ))),
            Outcome::Unsure(cause) => Err(cause.so_unknown()),
        }
    }
}
