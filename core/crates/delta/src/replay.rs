//! A table's state at one version: the newest complete checkpoint, and every commit after it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use lakeward_model::{Error, Result, Tolerant};
use lakeward_table::linear::{Definition, File, State};
use serde_json::Value as Json;

use crate::{
    actions::{Add, Domain, Key, Metadata, Protocol, Remove},
    listing::{Checkpoint, HINT, LOG},
    log::{Actions, Log, missing_commit, weight},
    schema,
};

/// Commits that are read side by side.
pub(crate) const COMMITS_AT_ONCE: usize = 256;

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) version: i64,
    pub(crate) protocol: Arc<Protocol>,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) definition: Arc<Definition>,
    pub(crate) live: HashMap<Key, Arc<Add>>,
    pub(crate) tombstones: HashMap<Key, Arc<Remove>>,
    pub(crate) transactions: BTreeMap<String, Json>,
    pub(crate) domains: BTreeMap<String, Domain>,
    /// That it was replayed from.
    pub(crate) checkpoint: Option<Checkpoint>,
    /// Why newer checkpoints were passed over.
    pub(crate) passed_over: Vec<String>,
    state: OnceLock<Arc<State>>,
}

#[derive(Clone, Default)]
pub(crate) struct Replay {
    pub(crate) protocol: Option<Arc<Protocol>>,
    pub(crate) metadata: Option<Arc<Metadata>>,
    pub(crate) live: HashMap<Key, Arc<Add>>,
    pub(crate) tombstones: HashMap<Key, Arc<Remove>>,
    transactions: BTreeMap<String, Json>,
    domains: BTreeMap<String, Domain>,
}

impl Replay {
    /// Returns the files that came and those that went. A file that is added again has only been described anew.
    pub(crate) fn apply(&mut self, actions: &Actions) -> [Vec<Arc<Add>>; 2] {
        let [mut came, mut went] = [Vec::new(), Vec::new()];
        for remove in &actions.removes {
            let key = remove.key();
            went.extend(self.live.remove(&key));
            self.tombstones.insert(key, remove.clone());
        }
        for add in &actions.adds {
            let key = add.key();
            self.tombstones.remove(&key);
            if self.live.insert(key, add.clone()).is_none() {
                came.push(add.clone());
            }
        }
        self.protocol = actions.protocol.clone().or(self.protocol.take());
        self.metadata = actions.metadata.clone().or(self.metadata.take());
        self.transactions.extend(actions.transactions.iter().map(|own| (own["appId"].to_string(), own.clone())));
        self.domains.extend(actions.domains.iter().map(|own| (own.domain.clone(), own.clone())));
        self.domains.retain(|_, own| !own.removed);
        [came, went]
    }
}

impl Log {
    pub(crate) fn snapshot(&self, version: i64) -> Result<Arc<Snapshot>> {
        let variant = if Some(version) == self.listing.latest() { "head".to_owned() } else { version.to_string() };
        self.cache.of_version(&self.folder, &self.listing.identity, &variant, |_| {
            let snapshot = self.replay(version)?;
            let bytes =
                snapshot.live.values().map(|add| weight(add) + 200).sum::<usize>() + snapshot.tombstones.len() * 800;
            let is_whole = snapshot.passed_over.is_empty();
            Ok((snapshot, is_whole.then_some(bytes)))
        })
    }

    fn replay(&self, version: i64) -> Result<Snapshot> {
        let (mut replay, mut passed_over, mut start) = (Replay::default(), Vec::new(), None);
        for checkpoint in self.listing.checkpoints_up_to(version) {
            match self.checkpoint(checkpoint) {
                Ok(actions) => {
                    replay.apply(&actions);
                    start = Some(checkpoint.clone());
                    break;
                }
                Err(error) if error.is_access_failure() => return Err(error),
                Err(error) => passed_over.push(error.message),
            }
        }
        let first = start.as_ref().map_or(0, |checkpoint| checkpoint.version + 1);
        if let Some(missing) = self.listing.gap(first, version) {
            return Err(passed_over
                .iter()
                .fold(missing_commit(&self.folder, missing), |error, cause| error.then(cause)));
        }
        for versions in Vec::from_iter(first..=version).chunks(COMMITS_AT_ONCE) {
            for actions in self.commits(versions) {
                replay.apply(&*actions?);
            }
        }
        let Replay { protocol, metadata, live, tombstones, transactions, domains } = replay;
        let unreadable = |cause| Error::damaged(format!("version {version} in {}", self.folder.join(LOG)), cause);
        let (protocol, metadata) =
            protocol.zip(metadata).ok_or_else(|| unreadable("it has no metadata or no protocol".to_owned()))?;
        let definition = Arc::new(schema::definition(&metadata, &protocol).map_err(unreadable)?);
        let state = OnceLock::new();
        Ok(Snapshot {
            version,
            protocol,
            metadata,
            definition,
            live,
            tombstones,
            transactions,
            domains,
            checkpoint: start,
            passed_over,
            state,
        })
    }
}

impl Snapshot {
    /// The same files under other metadata.
    pub(crate) fn redefined(&self, metadata: Metadata) -> Result<Self> {
        let definition =
            schema::definition(&metadata, &self.protocol).map_err(|cause| Error::damaged("the new schema", cause))?;
        Ok(Self {
            metadata: Arc::new(metadata),
            definition: Arc::new(definition),
            state: OnceLock::new(),
            ..self.clone()
        })
    }

    /// Oldest first, in the same order from any checkpoint.
    pub(crate) fn files(&self) -> Vec<&Arc<Add>> {
        let mut files: Vec<_> = self.live.iter().collect();
        files.sort_unstable_by_key(|(key, add)| (add.modification_time, *key));
        files.into_iter().map(|(_, add)| add).collect()
    }

    pub(crate) fn state(&self) -> Arc<State> {
        let state = self.state.get_or_init(|| {
            let mut files = self.files();
            files.sort_by_key(|add| Reverse(add.modification_time));
            Arc::new(State {
                definition: self.definition.clone(),
                files: files.into_iter().map(|add| add.clone() as File).collect(),
                merged: None,
                unreadable: self.protocol.why_unreadable().or_else(|| schema::unknown_type(&self.definition.fields)),
                problems: Vec::from_iter(self.contradiction()),
            })
        });
        state.clone()
    }

    /// Engines disagree on whether the rows of such a file count once or twice.
    fn contradiction(&self) -> Option<String> {
        let mut paths = HashSet::new();
        let (path, _) = self.live.keys().find(|(path, _)| !paths.insert(path))?;
        Some(format!(
            "The log has {path} live twice, with different deletion vectors. Repair it with the engine that wrote it."
        ))
    }
}

impl Log {
    /// A checkpoint that its writer got wrong would pass for the truth with any reader. The commits before it, where they remain, can tell.
    pub(crate) fn ensure_commits_agree(&self, snapshot: &Snapshot) -> Result<()> {
        let Some(checkpoint) = &snapshot.checkpoint else { return Ok(()) };
        let unbroken = (0..=snapshot.version).rev().take_while(|version| self.listing.commits.contains_key(version));
        let mut decided = HashSet::new();
        for (version, actions) in
            Vec::from_iter(unbroken).chunks(COMMITS_AT_ONCE).flat_map(|some| some.iter().zip(self.commits(some)))
        {
            let Some(actions) = actions.none_if_lost()? else { break };
            let named = actions
                .adds
                .iter()
                .map(|add| (add.key(), true))
                .chain(actions.removes.iter().map(|remove| (remove.key(), false)));
            let mut newest = named.filter(|(key, _)| decided.insert(key.clone()));
            if let Some(((path, _), is_added)) =
                newest.find(|(key, is_added)| snapshot.live.contains_key(key) != *is_added)
            {
                return Err(Error::refused(format!(
                    "The checkpoint of version {} {} {path}, which version {version} {}. Move that checkpoint and {HINT} out of the log, so that readers replay the commits.",
                    checkpoint.version,
                    if is_added { "lacks" } else { "still has" },
                    if is_added { "added" } else { "removed" }
                )));
            }
        }
        Ok(())
    }
}
