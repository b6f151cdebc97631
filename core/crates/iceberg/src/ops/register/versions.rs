//! Finds out, without a catalog, which of a table's metadata files was its last.
//!
//! A writer stores its file first and then moves the pointer, so a file alone does not prove a commit. A file that
//! another's log names has been current. A file whose parent was followed by another has not. Of the rest, nothing
//! in storage says.

use std::collections::{BTreeSet, HashMap, HashSet};

use lakeward_model::{Error, Result, Tolerant, text};
use lakeward_storage::{Location, Store};

use crate::{
    catalog::{is_metadata_file, version_number},
    spec::metadata::TableMetadata,
};

pub(super) struct Version {
    pub(super) file: Location,
    pub(super) updated_ms: i64,
    /// The names of the files before it, oldest first.
    log: Vec<String>,
    /// Its `write.metadata.path`.
    next_folder: Option<Location>,
}

/// One version, if it is still there, with those of the same table that are not older.
pub(super) struct Versions {
    pub(super) all: Vec<Version>,
    /// Files that may be such versions, and cannot be read.
    pub(super) unreadable: Vec<Location>,
}

impl Version {
    fn of(file: Location, metadata: &TableMetadata) -> Self {
        Self {
            file,
            updated_ms: metadata.last_updated_ms,
            log: metadata.metadata_log.iter().map(|entry| text::file_name(&entry.metadata_file).to_owned()).collect(),
            next_folder: metadata.properties.get("write.metadata.path").and_then(|path| Location::parse(path).ok()),
        }
    }

    pub(super) fn name(&self) -> &str {
        self.file.name()
    }

    pub(super) fn parent(&self) -> Option<&str> {
        self.log.last().map(String::as_str)
    }

    pub(super) fn describe(&self) -> String {
        format!("{}, written on {}", self.file, text::time(self.updated_ms))
    }
}

impl Versions {
    /// `metadata` is that of `start`, unless that file is gone.
    pub(super) fn since(
        store: &Store,
        start: &Location,
        metadata: Option<&TableMetadata>,
        uuid: Option<&String>,
    ) -> Result<Self> {
        let own = metadata.map(|metadata| Version::of(start.clone(), metadata));
        let earlier: HashSet<String> = own.iter().flat_map(|own| own.log.clone()).collect();
        let (start_number, start_ms) = (version_number(start.name()), own.as_ref().map(|own| own.updated_ms));
        let may_be_newer = |name: &str| {
            // Without `start` to compare with, a file that lost the race for its number would pass for the last.
            let is_lower = match version_number(name).zip(start_number) {
                Some((number, start)) => number < start || (number == start && metadata.is_none()),
                None => metadata.is_none(),
            };
            is_metadata_file(name) && name != start.name() && !earlier.contains(name) && !is_lower
        };
        let read = |file: Location| {
            let content = store.get(&file)?;
            Ok((TableMetadata::parse_outline(&content, usize::MAX).ok(), file))
        };
        let mut found = Self { all: Vec::from_iter(own), unreadable: Vec::new() };
        let mut listed = BTreeSet::new();
        loop {
            let mut folders = start.parent().into_iter().chain(found.all.iter().filter_map(|v| v.next_folder.clone()));
            let Some(folder) = folders.find(|folder| !listed.contains(folder)) else { return Ok(found) };
            let children = store.children(&folder).none_if_lost().map_err(unlisted)?.unwrap_or_default();
            let files = children.iter().filter(|child| !child.is_folder && may_be_newer(&child.name));
            for (outline, file) in store.workers(&folder).try_map(files.map(|child| folder.join(&child.name)), read)? {
                let Some(outline) = outline else {
                    found.unreadable.push(file);
                    continue;
                };
                // Some catalogs give every file the same number, or none.
                let is_unrelated = version_number(file.name()) <= start_number && outline.metadata_log.is_empty();
                let is_older = is_unrelated && Some(outline.last_updated_ms) < start_ms;
                if outline.uuid.as_ref() == uuid && !is_older {
                    found.all.push(Version::of(file, &outline));
                }
            }
            listed.insert(folder);
        }
    }

    /// The names of the files that were current once, since another follows them.
    pub(super) fn followed(&self) -> HashSet<&str> {
        self.all.iter().flat_map(|version| &version.log).map(String::as_str).collect()
    }

    /// Those that may have been the last, oldest first. `seen` names a file that is known to have been current.
    pub(super) fn contenders(&self, seen: Option<&str>) -> Vec<&Version> {
        let mut successors = HashMap::new();
        for version in &self.all {
            successors.extend(version.log.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str())));
        }
        if let Some(seen) = self.all.iter().find(|version| Some(version.name()) == seen) {
            successors.extend(seen.parent().map(|parent| (parent, seen.name())));
        }
        let followed = self.followed();
        let has_lost_race = |version: &Version| {
            version.parent().and_then(|parent| successors.get(parent)).is_some_and(|winner| *winner != version.name())
        };
        let mut contenders: Vec<_> =
            self.all.iter().filter(|version| !followed.contains(version.name()) && !has_lost_race(version)).collect();
        contenders.sort_by_key(|version| (version.updated_ms, version.name()));
        contenders
    }
}

fn unlisted(cause: Error) -> Error {
    cause.so_refused("So it is not known whether the table has newer versions.")
}
