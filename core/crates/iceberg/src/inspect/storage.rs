//! Where a table's bytes go, and what holds on to each.

use std::collections::{BTreeSet, HashMap};

use lakeward_model::{
    Error, ExpireRequest, RefShare, Request, Result, ShareKind, StorageReport, StorageShare, text, text::counted,
};
use lakeward_storage::Location;
use lakeward_table::Content;

use super::{Commits, Inspector};
use crate::{
    Table,
    manifest::ManifestFile,
    ops::{expire::Retention, orphans},
    spec::snapshot::MAIN,
};

/// The strongest claim on a file or a manifest, and the refs, by position, whose heads have it.
#[derive(Clone)]
struct Claim {
    kind: ShareKind,
    refs: BTreeSet<usize>,
}

impl Inspector {
    /// Sizes are those on disk.
    pub(crate) fn storage(&self) -> Result<StorageReport> {
        let guard = lakeward_gc::Guard::new(&self.annotations);
        let listing = self.table.store().list(&self.table.paths.folder)?;
        let table = &self.table.reload()?;
        let mut problems = Vec::new();
        let retention =
            Retention::of(table, &Commits::new(table, &self.annotations), &ExpireRequest::default(), table.now_ms())
                .map_err(|error| problems.push(error.message))
                .ok();
        let mut claims = claims(table, retention.as_ref(), &mut problems);
        problems.extend(orphans::ensure_alone(table, &listing, &guard).err().map(|error| error.message));
        if table.handle.catalog.hides_history() {
            problems.push(
                "The catalog's own history and branches may need any file that this version does not.".to_owned(),
            );
        }

        let unclaimed = listing.iter().filter(|file| !claims.contains_key(&file.location));
        let pending = orphans::Unlisted::look(table, true)
            .and_then(|unlisted| unlisted.needed(table, unclaimed))
            .map_err(|error| problems.push(error.message))
            .unwrap_or_default();
        let is_certain = problems.is_empty() && table.metadata.property("gc.enabled") != Ok(Some(false));

        let is_old = |at_ms: i64| at_ms < table.now_ms() - orphans::DEFAULT_AGE_MS;
        let mut sized: Vec<(Location, Claim, u64)> = Vec::new();
        for file in &listing {
            let is_orphan = is_certain
                && !pending.contains(&file.location)
                && orphans::is_candidate(table, file)
                && file.modified_ms.is_some_and(is_old);
            let unclaimed =
                Claim { kind: if is_orphan { ShareKind::Orphans } else { ShareKind::Other }, refs: BTreeSet::new() };
            sized.push((file.location.clone(), claims.remove(&file.location).unwrap_or(unclaimed), file.bytes));
        }
        let going =
            sized.iter().filter(|(_, claim, _)| matches!(claim.kind, ShareKind::Orphans | ShareKind::Expirable));
        match guard.needed(going.map(|(file, ..)| file), Content::Anything) {
            Ok(needed) => {
                for (_, claim, _) in sized.iter_mut().filter(|(file, ..)| needed.contains(file)) {
                    claim.kind = ShareKind::Other;
                }
            }
            Err(cause) => problems.push(cause.message),
        }
        let look = |(file, claim)| Ok(table.store().head(&file)?.map(|stamp| (file, claim, stamp.size)));
        let elsewhere: Vec<Result<_>> = table.workers().map(claims, look);
        let unsized_file = elsewhere.iter().find_map(|found| found.as_ref().err());
        problems.extend(unsized_file.map(|cause| format!("{cause} Such files are not counted.")));
        sized.extend(elsewhere.into_iter().flatten().flatten());

        let sum = |is_meant: &dyn Fn(&Claim) -> bool| {
            sized
                .iter()
                .filter(|(_, claim, _)| is_meant(claim))
                .fold((0, 0), |(files, bytes), (.., size)| (files + 1, bytes + size))
        };
        let shares = SHARES.map(|(kind, label)| {
            let (files, bytes) = sum(&|claim| claim.kind == kind);
            StorageShare { kind, label: label.to_owned(), files, bytes, fix: fix(kind).filter(|_| files > 0) }
        });
        let others = table.metadata.refs.iter().enumerate().filter(|(_, (name, _))| *name != MAIN);
        let mut refs: Vec<_> = (others.map(|(position, (name, target))| {
            let holds = |claim: &Claim| claim.kind == ShareKind::Refs && claim.refs.contains(&position);
            let (files, bytes) = sum(&holds);
            RefShare {
                name: name.clone(),
                kind: target.kind,
                files,
                bytes,
                own_bytes: sum(&|claim| holds(claim) && claim.refs.len() == 1).1,
            }
        }))
        .collect();
        refs.sort_by_key(|share| std::cmp::Reverse(share.bytes));
        let live = sum(&|claim| claim.kind == ShareKind::LiveData).1;
        let report =
            StorageReport::new(shares.into(), problems, |share| explain(share, live, &refs, retention.as_ref()));
        Ok(StorageReport { refs, ..report })
    }
}

const SHARES: [(ShareKind, &str); 8] = [
    (ShareKind::LiveData, "Live data"),
    (ShareKind::LiveDeletes, "Live delete files"),
    (ShareKind::Refs, "Held by tags and other branches"),
    (ShareKind::History, "Data held by history within its retention"),
    (ShareKind::Expirable, "Data held by history past its retention"),
    (ShareKind::Metadata, "Metadata"),
    (ShareKind::Orphans, "Orphans over 3 days old"),
    (ShareKind::Other, "Other unreferenced files"),
];

fn fix(kind: ShareKind) -> Option<Request> {
    match kind {
        ShareKind::Expirable => Some(Request::Expire(ExpireRequest::default())),
        ShareKind::Orphans => Some(Request::Orphans(Default::default())),
        ShareKind::LiveDeletes => Some(Request::Compact(lakeward_model::CompactRequest {
            delete_file_threshold: Some(1),
            ..Default::default()
        })),
        _ => None,
    }
}

fn claims(table: &Table, retention: Option<&Retention>, problems: &mut Vec<String>) -> HashMap<Location, Claim> {
    let metadata = &table.metadata;
    let mut manifests: HashMap<String, (ManifestFile, Claim)> = HashMap::new();
    let mut own: Vec<String> = table.metadata_files();
    for snapshot in &metadata.snapshots {
        let refs: BTreeSet<usize> = metadata
            .refs
            .values()
            .enumerate()
            .filter(|(_, target)| target.snapshot_id == snapshot.id)
            .map(|(position, _)| position)
            .collect();
        let kind = match retention.is_some_and(|retention| retention.expiring.contains(&snapshot.id)) {
            _ if metadata.head_id() == Some(snapshot.id) => ShareKind::LiveData,
            true => ShareKind::Expirable,
            false if refs.is_empty() => ShareKind::History,
            false => ShareKind::Refs,
        };
        let claim = Claim { kind, refs };
        own.extend(snapshot.manifest_list.clone());
        for manifest in
            table.manifests(snapshot).map_err(|error| problems.push(error.message)).unwrap_or_default().iter()
        {
            match manifests.get_mut(&manifest.path) {
                Some((_, known)) => known.join(&claim),
                None => _ = manifests.insert(manifest.path.clone(), (manifest.clone(), claim.clone())),
            }
        }
    }
    let (resolver, mut claims) = (table.resolver(), HashMap::<Location, Claim>::new());
    let mut note = |path: &str, claim: Claim| {
        let file = table.paths.locate(path)?;
        for entry in resolver.needed_entries(table.store(), &file)?.ok_or_else(|| Error::missing(&file))? {
            claims.entry(entry).and_modify(|known| known.join(&claim)).or_insert_with(|| claim.clone());
        }
        Result::<()>::Ok(())
    };
    let manifests: Vec<_> = manifests.into_values().collect();
    for some in manifests.chunks(64) {
        for ((_, claim), entries) in some.iter().zip(table.workers().map(some, |(manifest, _)| table.outline(manifest)))
        {
            let noted = entries.and_then(|entries| {
                let results = entries.iter().filter(|entry| entry.is_live()).map(|entry| {
                    let kind = if claim.kind == ShareKind::LiveData && !entry.file.is_data() {
                        ShareKind::LiveDeletes
                    } else {
                        claim.kind
                    };
                    note(&entry.file.path, Claim { kind, refs: claim.refs.clone() })
                });
                // The files after one that fails still count.
                results.filter_map(Result::err).reduce(|first, _| first).map_or(Ok(()), Err)
            });
            problems.extend(noted.err().map(|error| error.message));
        }
    }
    // One that cannot be mapped into the folder takes no space in it.
    own.iter()
        .chain(manifests.iter().map(|(manifest, _)| &manifest.path))
        .for_each(|path| _ = note(path, Claim { kind: ShareKind::Metadata, refs: BTreeSet::new() }));
    problems.sort();
    problems.dedup();
    problems.truncate(10);
    claims
}

impl Claim {
    fn join(&mut self, other: &Self) {
        self.kind = self.kind.min(other.kind);
        self.refs.extend(&other.refs);
    }
}

/// `live` are the bytes of the live data.
fn explain(share: &StorageShare, live: u64, refs: &[RefShare], retention: Option<&Retention>) -> Option<String> {
    let size = format!("{} in {}", text::bytes(share.bytes), counted(share.files, "file"));
    Some(match share.kind {
        _ if share.bytes == 0 => return None,
        ShareKind::Refs => format!(
            "{size} stay for tags and other branches, most for {}. Expiry frees them only once those are dropped.",
            refs.first()?.name
        ),
        ShareKind::History => format!(
            "{size} have left the table, but snapshots that the retention keeps still hold them: those since {}, recent heads, the way back from suspicious changes, and what streaming writers need. \
             A compaction or a delete frees nothing until the snapshots before it expire.",
            text::time(retention?.cutoff_ms)
        ),
        ShareKind::Expirable => format!(
            "{size} are held only by {} past their retention. An expiry frees them, and those snapshots' share of the metadata.",
            counted(retention?.expiring.len() as u64, "snapshot")
        ),
        ShareKind::Orphans => format!(
            "{size} belong to no snapshot, as after failed writes or an expiry that deleted nothing. Only removing orphans frees them."
        ),
        ShareKind::Other => format!(
            "{size} are not needed here, but are under 3 days old, hidden, about to be committed by Flink, or perhaps another table's."
        ),
        ShareKind::Metadata if share.bytes > live / 10 => {
            format!("{size} are metadata. Each snapshot keeps its manifests, and the log keeps earlier metadata files.")
        }
        _ => return None,
    })
}
