//! One table of a REST catalog: its pointer, its commits, and the credentials that come with it.

use std::sync::{Arc, Mutex};

use lakeward_model::{ActionKind, Error, ErrorKind, Result, Warning};
use lakeward_storage::{Clock, Location, Resolver, Store, Vended, Vendor, lock};
use serde_json::Value as Json;

use super::{
    Name,
    client::{Client, encoded, from_server, overlaid},
    commit,
};
use crate::{
    Table,
    catalog::{Catalog, Outcome, Pointer, Proposal},
};

/// For credentials that do not say when they end.
const USUAL_LIFE_MS: i64 = 10 * 60_000;
/// Requests that fail side by side share one renewal.
const LEAST_LIFE_MS: i64 = 500;

pub(super) struct RestTable {
    client: Arc<Client>,
    clock: Arc<dyn Clock>,
    name: Name,
    last: Mutex<Option<Arc<Loaded>>>,
    renewing: Mutex<()>,
}

struct Loaded {
    metadata_file: String,
    folder: Option<Location>,
    token: Option<String>,
    /// Longest prefix first. The last has none, and holds the table's general settings.
    storage: Vec<Vended>,
    at_ms: i64,
    renew_at_ms: i64,
}

impl RestTable {
    pub(super) fn new(client: Arc<Client>, clock: Arc<dyn Clock>, name: Name) -> Self {
        Self { client, clock, name, last: Mutex::default(), renewing: Mutex::default() }
    }

    /// A listing does not say where tables lie, so each is loaded once.
    pub(super) fn known_folder(&self) -> Option<Location> {
        self.last().or_else(|| self.load().ok())?.folder.clone()
    }

    fn last(&self) -> Option<Arc<Loaded>> {
        lock(&self.last).clone()
    }

    fn path(&self) -> Result<String> {
        let (namespace, name) = self.name.split_at(self.name.len() - 1);
        Ok(format!("namespaces/{}/tables/{}", self.client.namespace(namespace)?, encoded(&name[0])))
    }

    /// The metadata itself is read from its file, which has every snapshot and every field.
    fn load(&self) -> Result<Arc<Loaded>> {
        let at_ms = self.clock.now_ms();
        let answer = self.client.get_with_credentials(&format!("{}?snapshots=refs", self.path()?))?;
        let metadata_file = answer["metadata-location"]
            .as_str()
            .ok_or_else(|| self.client.failed("it names no metadata file for this table"))?;
        let general = overlaid(&*self.client.settings()?, &from_server(&answer["config"]));
        let credentials = answer["storage-credentials"].as_array().into_iter().flatten().filter_map(|credential| {
            let prefix = credential["prefix"].as_str()?;
            // Java takes a bare scheme too.
            let slash = if prefix.ends_with('/') { "/" } else { "" };
            let prefix = Location::parse(prefix).map_or_else(|_| prefix.to_owned(), |place| format!("{place}{slash}"));
            Some(Vended { prefix, properties: Arc::new(overlaid(&general, &from_server(&credential["config"]))) })
        });
        let mut storage: Vec<_> = credentials.collect();
        storage.sort_by_key(|vended| std::cmp::Reverse(vended.prefix.len()));
        let token = answer["config"]["token"].as_str().map(str::to_owned);
        storage.push(Vended { prefix: String::new(), properties: Arc::new(general) });
        let ends = storage.iter().flat_map(|vended| &vended.properties.0).filter(|(key, _)| key.contains("expires-at"));
        let life_ms = ends
            .filter_map(|(_, end)| end.parse::<i64>().ok())
            .min()
            .map_or(USUAL_LIFE_MS, |end_ms| end_ms.saturating_sub(at_ms) / 3 * 2);
        let folder = answer["metadata"]["location"]
            .as_str()
            .and_then(|folder| Resolver::default().folder(&Location::parse(folder).ok()?).ok());
        let renew_at_ms = at_ms + life_ms.max(LEAST_LIFE_MS);
        Ok(lock(&self.last)
            .insert(Arc::new(Loaded {
                metadata_file: metadata_file.to_owned(),
                folder,
                token,
                storage,
                at_ms,
                renew_at_ms,
            }))
            .clone())
    }

    fn post(&self, body: &Json) -> Result<Outcome> {
        let token = self.last().and_then(|last| last.token.clone());
        self.post_to(&self.path()?, body, token.as_deref())
    }

    fn post_to(&self, path: &str, body: &Json, token: Option<&str>) -> Result<Outcome> {
        match self.client.post(path, body, token)? {
            Ok(response) if response.is_success() => {
                let answer: Json = serde_json::from_slice(&response.body).unwrap_or_default();
                let file = answer["metadata-location"].as_str().map(str::to_owned);
                Ok(file.map_or_else(
                    || Outcome::Unsure(self.client.failed("its answer to the commit cannot be read")),
                    Outcome::DoneAs,
                ))
            }
            Ok(response) if matches!(response.status, 409 | 429) => Ok(Outcome::Conflict),
            Ok(response) if response.status >= 500 || response.status == 408 => {
                Ok(Outcome::Unsure(self.client.refusal(&response)))
            }
            Ok(response) => Err(self.client.refusal(&response)),
            Err(failure) if failure.may_have_arrived => Ok(Outcome::Unsure(self.client.failed(&failure.cause))),
            Err(failure) => Err(self.client.failed(&failure.cause)),
        }
    }

    fn has_setting(&self, key: &str, value: &str) -> bool {
        self.client.settings().is_ok_and(|settings| settings.get(key) == Some(value))
    }

    fn is_s3_tables(&self) -> bool {
        self.has_setting("rest.signing-name", "s3tables")
            || self
                .last()
                .and_then(|last| last.folder.clone())
                .is_some_and(|folder| folder.root().is_some_and(|root| root.ends_with("--table-s3")))
    }
}

impl Vendor for RestTable {
    fn vend(&self, file: &Location, renew: bool) -> Result<Vended> {
        let is_good = |last: &Arc<Loaded>| {
            self.clock.now_ms() < if renew { last.at_ms + LEAST_LIFE_MS } else { last.renew_at_ms }
        };
        let renewed = || {
            let _alone = lock(&self.renewing);
            self.last().filter(is_good).map_or_else(|| self.load(), Ok)
        };
        match self
            .last()
            .filter(is_good)
            .map_or_else(renewed, Ok)
            .or_else(|error| self.last().filter(|_| !renew).ok_or(error))
        {
            Ok(last) => Ok(last
                .storage
                .iter()
                .find(|vended| format!("{file}/").starts_with(&vended.prefix))
                .cloned()
                .unwrap_or_default()),
            // A table that is yet to be created has only the source's own credentials.
            Err(error) if error.kind == ErrorKind::NotFound && self.last().is_none() => {
                Ok(Vended { prefix: "new".to_owned(), properties: self.client.settings()? })
            }
            Err(error) => Err(error),
        }
    }
}

impl Catalog for RestTable {
    fn pointer(&self, _: &Store) -> Result<Pointer> {
        Pointer::recorded(self.load()?.metadata_file.clone())
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn why_not(&self, action: ActionKind) -> Option<String> {
        let reason = match action {
            ActionKind::Expire | ActionKind::Orphans if self.has_setting("nessie.is-nessie-catalog", "true") => {
                "Nessie shows one snapshot of a table, and its other branches and commits may need any file. Use Nessie's own garbage collection."
            }
            ActionKind::Orphans if self.is_s3_tables() => {
                "S3 Tables removes unreferenced files itself, and does not allow listing them."
            }
            _ => return None,
        };
        Some(reason.to_owned())
    }

    fn warning(&self, action: ActionKind) -> Option<Warning> {
        (matches!(action, ActionKind::Tag | ActionKind::Branch | ActionKind::Hold) && self.is_s3_tables()).then(|| {
            Warning::new(
                "S3 Tables stops its own expiry while a table has a tag or a branch.",
                "Expire its snapshots here for that time.",
            )
        })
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
        self.post_to(&path, &serde_json::json!({"name": name[0], "metadata-location": version.file}), None)
    }

    fn create(&self, _: &Table, next: &Proposal<'_>) -> Result<()> {
        match self.post(&commit::creation(&self.name, next))? {
            Outcome::Done | Outcome::DoneAs(_) => Ok(()),
            Outcome::Conflict => Err(Error::refused(format!(
                "The catalog has a table {} already, or is too busy. Nothing was created.",
                self.name.join(".")
            ))),
            Outcome::Unsure(cause) => Err(cause.so_unknown()),
        }
    }
}
