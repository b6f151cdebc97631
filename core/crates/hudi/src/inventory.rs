//! Decides which base and log files are committed, from the active commits and the folder's listing.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashMap, HashSet},
};

use lakeward_rows::ParquetReader;

use crate::{
    archive::Archive,
    body::Write,
    contents::{Entry, is_metadata},
    file::SliceFile,
    timeline::id_of,
};

/// With more base files whose commits are archived, the history goes without totals of rows.
const MOST_FOOTERS: usize = 1000;
/// Marks, in a commit, a file that another format wrote: `<its real path>_<instant>_hudiext`.
const EXTERNAL_SUFFIX: &str = "_hudiext";

pub(crate) struct Inventory {
    /// Also those that a commit names and that are gone.
    pub(crate) files: Vec<SliceFile>,
    /// Commits before this time may be archived.
    pub(crate) start: String,
    pub(crate) has_archive: bool,
}

impl Inventory {
    pub(crate) fn take(archive: &Archive<'_>, timeline: &[Entry], commits: &[Entry]) -> Self {
        let has_archive = archive.exists();
        let start = start(timeline, commits, has_archive);
        let mut named: BTreeMap<String, SliceFile> = BTreeMap::new();
        for (commit, write) in
            commits.iter().flat_map(|commit| commit.body.writes.iter().map(move |write| (commit, write)))
        {
            let file = recorded(archive, commit, write);
            // Where storage can append, later commits name the same log file again.
            named.entry(file.path.clone()).or_insert(file);
        }
        let listed = archive.listing.own_files().filter(|(path, _)| !named.contains_key(*path) && !is_metadata(path));
        let listed =
            listed.filter_map(|(path, bytes)| Some(SliceFile { stored_bytes: Some(bytes), ..SliceFile::named(path)? }));
        let mut files = unnamed(archive, timeline, &start, &named, listed);
        count_rows(archive, &mut files);
        files.extend(named.into_values());
        if archive.config.has_second_layout() {
            place_archived_logs(archive, &start, &mut files);
        }
        Self { files, start, has_archive }
    }
}

pub(crate) fn is_external(write: &Write) -> bool {
    write.path.ends_with(EXTERNAL_SUFFIX)
}

/// The archiver may pass over commits that have a savepoint, so those do not show where the timeline starts.
fn start(timeline: &[Entry], commits: &[Entry], has_archive: bool) -> String {
    let savepoints = timeline.iter().filter(|entry| has_archive && entry.instant.action == "savepoint");
    let savepoints: HashSet<_> = savepoints.map(|entry| &entry.instant.time).collect();
    let mut times = commits.iter().map(|commit| &commit.instant.time);
    times.clone().find(|time| !savepoints.contains(time)).or(times.next_back()).cloned().unwrap_or_default()
}

fn recorded(archive: &Archive<'_>, commit: &Entry, write: &Write) -> SliceFile {
    let time = &commit.instant.time;
    let external = write.path.strip_suffix(EXTERNAL_SUFFIX).and_then(|marked| marked.rsplit_once('_'));
    let path = external.map_or(write.path.as_str(), |(path, _)| path);
    let log = SliceFile::named(path).filter(SliceFile::is_log);
    let instant = log.as_ref().map_or(time, |log| &log.instant);
    let completion = commit.instant.completion.as_ref().filter(|_| log.is_some() && instant == time);
    SliceFile {
        log_version: log.as_ref().and_then(|log| log.log_version),
        written: time.clone(),
        covered_after: completion.unwrap_or(instant).clone(),
        stored_bytes: archive.listing.bytes(path),
        recorded_bytes: write.bytes,
        rows: write.rows.filter(|_| log.is_none()),
        added_by: Some(id_of(time)),
        ..SliceFile::new(path, &write.partition, &write.group, instant)
    }
}

/// Those that count although no active commit names them.
fn unnamed(
    archive: &Archive<'_>,
    timeline: &[Entry],
    start: &str,
    named: &BTreeMap<String, SliceFile>,
    listed: impl Iterator<Item = SliceFile>,
) -> Vec<SliceFile> {
    let writes = timeline.iter().filter(|entry| entry.instant.is_write());
    let writes: HashMap<&str, &Entry> = writes.map(|entry| (entry.instant.time.as_str(), entry)).collect();
    let undone: HashSet<&String> = timeline.iter().flat_map(|entry| &entry.body.undone).collect();
    let mut named_logs: HashMap<_, Vec<&SliceFile>> = HashMap::new();
    for log in named.values().filter(|file| file.is_log() && !archive.config.has_second_layout()) {
        named_logs.entry((log.group_key(), log.instant.as_str())).or_default().push(log);
    }
    let (mut logs, mut bases) = (Vec::new(), BTreeMap::new());
    for mut file in listed {
        let commit = writes.get(file.instant.as_str());
        let is_committed = match commit {
            Some(commit) => commit.instant.is_commit() && (commit.body.is_empty || commit.damage.is_some()),
            None => file.instant.as_str() < start && !undone.contains(&file.instant),
        };
        if !file.is_log() {
            // Of several attempts at one file, the largest is the likeliest to be whole.
            let key = (file.partition.clone(), file.group.clone(), file.instant.clone());
            let is_best = bases.get(&key).is_none_or(|other: &SliceFile| other.stored_bytes < file.stored_bytes);
            if is_committed && is_best {
                bases.insert(key, SliceFile { added_by: commit.map(|_| id_of(&file.instant)), ..file });
            }
            continue;
        }
        // The first layout keeps a failed write's log, and the log that cancels it, in the slice's sequence.
        let siblings = named_logs.get(&(file.group_key(), file.instant.as_str())).map_or(&[][..], Vec::as_slice);
        let later =
            siblings.iter().filter(|log| log.log_version > file.log_version).map(|log| &log.written).min().cloned();
        let follows_named = siblings.iter().any(|log| log.log_version <= file.log_version);
        let is_passed_over = commit.is_some_and(|commit| commit.instant.is_commit()) && file.instant.as_str() < start;
        if !follows_named && (is_committed || (is_passed_over && !archive.config.has_second_layout())) {
            file.covered_after =
                commit.and_then(|commit| commit.instant.completion.clone()).unwrap_or(file.covered_after);
            logs.push(file);
        } else if let Some(written) = later {
            logs.push(SliceFile { written, ..file });
        }
    }
    logs.extend(bases.into_values());
    logs
}

/// A log that began before a compaction and completed after it belongs to the compaction's slice.
fn place_archived_logs(archive: &Archive<'_>, start: &str, files: &mut [SliceFile]) {
    let mut newest_base: HashMap<(String, String), String> = HashMap::new();
    for base in files.iter().filter(|file| !file.is_log()) {
        let newest = newest_base.entry((base.partition.clone(), base.group.clone())).or_default();
        *newest = base.instant.clone().max(std::mem::take(newest));
    }
    let completions = LazyCell::new(|| {
        let archived = archive.read().instants.into_iter().filter(|instant| instant.action == "deltacommit");
        archived.filter_map(|instant| Some((instant.time, instant.completion?))).collect::<HashMap<_, _>>()
    });
    for log in files.iter_mut().filter(|file| file.is_log() && file.written.as_str() < start) {
        let is_in_doubt =
            newest_base.get(&(log.partition.clone(), log.group.clone())).is_some_and(|base| *base > log.instant);
        if is_in_doubt && let Some(completion) = completions.get(&log.instant) {
            log.covered_after.clone_from(completion);
        }
    }
}

/// From their footers. A file that cannot be read keeps no count, and fails whatever reads its rows.
fn count_rows(archive: &Archive<'_>, files: &mut [SliceFile]) {
    let is_parquet = |file: &SliceFile| file.path.ends_with(".parquet");
    if files.iter().filter(|file| is_parquet(file)).count() > MOST_FOOTERS {
        return;
    }
    let source = archive.source;
    source.workers().map(files.iter_mut().filter(|file| is_parquet(file)), |file| {
        let (location, bytes) = (source.folder.join(&file.path), file.stored_bytes.unwrap_or(0));
        let read = || Ok((ParquetReader::open_footer(source.store(), &location, bytes)?.rows(), 8));
        file.rows = source.derive(archive.listing, &file.path, read).ok().map(|rows| *rows);
    });
}
