//! Checks that a table's files exist as its log describes them, and that the log agrees with itself.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lakeward_model::{CheckReport, Error, Problem, ProblemKind, Result, Severity, SnapshotId, Tolerant};
use lakeward_table::{Annotations, holds, linear::File};
use serde_json::Value as Json;

use crate::{
    actions::{Add, Key},
    kernel,
    listing::LOG,
    replay::COMMITS_AT_ONCE,
    table::Table,
};

pub(crate) fn check(table: &Table, deep: bool) -> Result<CheckReport> {
    let (head, past) = (&table.head, table.log.past());
    let cutoff_ms = table.now_ms().saturating_sub(head.file_retention_ms().unwrap_or(0));
    // Older versions are promised only while the tombstones of their files last.
    let recent =
        head.tombstones.values().filter(|remove| remove.deletion_timestamp.is_none_or(|at_ms| at_ms > cutoff_ms));
    let held = held_files(table)?;
    let recent = recent.filter(|remove| !held.contains_key(&remove.key())).map(|remove| Arc::new(remove.file()));
    let earlier = recent.chain(held.values().cloned()).map(|add| (add, false));
    let files: Vec<(Arc<Add>, bool)> = head.files().into_iter().map(|add| (add.clone(), true)).chain(earlier).collect();
    let judge = |(add, is_live): &(Arc<Add>, bool)| {
        Ok(fault(table, add, deep && *is_live)?.map(|fault| (add.key(), (fault, *is_live))))
    };
    let faults = table.info.workers().try_map(&files, judge)?;
    let faults: HashMap<Key, ((ProblemKind, String), bool)> = faults.into_iter().flatten().collect();

    // A vacuum leaves the tombstones of what it deletes, and may have been told to go within the retention.
    let is_vacuumed =
        |key: &Key| matches!(faults.get(key), Some(((ProblemKind::Missing, _), false))) && !held.contains_key(key);
    let vacuumed: HashSet<Key> = faults.keys().filter(|key| is_vacuumed(key)).cloned().collect();

    let key = |file: &File| (file.path().into_owned(), file.vector().map(|(id, _)| id));
    let mut broken: HashSet<Key> =
        faults.iter().filter(|(_, (_, is_live))| *is_live).map(|(key, _)| key.clone()).collect();
    let is_damaged = !broken.is_empty();
    let (mut damaged, mut versions, mut newest_whole, mut is_promised) =
        (Vec::new(), HashMap::<Key, u64>::new(), None, true);
    for (at, step) in past.steps.iter().enumerate().rev().take_while(|(_, step)| step.has_state) {
        if broken.is_empty() {
            newest_whole = newest_whole.or(is_promised.then_some(at));
        } else if !broken.is_subset(&vacuumed) {
            damaged.push(SnapshotId(step.id));
        }
        broken.iter().for_each(|key| *versions.entry(key.clone()).or_default() += 1);
        let Some([added, removed]) = &step.files else { break };
        added.iter().for_each(|file| _ = broken.remove(&key(file)));
        broken.extend(removed.iter().map(key).filter(|key| faults.contains_key(key)));
        is_promised &= removed.is_empty() || step.at_ms > cutoff_ms;
    }

    let of_file = |(key, ((kind, message), is_live)): (Key, ((ProblemKind, String), bool))| Problem {
        severity: if is_live { Severity::Critical } else { Severity::Warning },
        kind,
        snapshots: versions.get(&key).copied().unwrap_or(u64::from(is_live)),
        path: key.0,
        message,
        in_current: is_live,
    };
    let faults = faults.into_iter().filter(|(key, _)| !vacuumed.contains(key));
    let mut problems: Vec<_> = faults.map(of_file).chain(of_log(table, deep)?).collect();
    problems.sort_by_cached_key(|problem| (Reverse(problem.severity), !problem.in_current, problem.path.clone()));
    let newest_whole = newest_whole
        .filter(|_| is_damaged)
        .map(|at| past.commits(&table.noticed(&Annotations::default())).swap_remove(at));
    let (snapshots, files) = (past.steps.len() as u64, files.len() as u64);
    Ok(CheckReport { snapshots, files, damaged_snapshots: damaged, ..CheckReport::new(deep, problems, newest_whole) })
}

/// The files that only versions under a legal hold still need.
fn held_files(table: &Table) -> Result<HashMap<Key, Arc<Add>>> {
    let mut files = HashMap::new();
    for version in holds::among(&table.head.metadata.configuration).into_iter().filter_map(|hold| hold.snapshot) {
        if let Some(held) = table.at(version.0).none_if_lost()? {
            files.extend(held.live.clone().into_iter().filter(|(key, _)| !table.head.live.contains_key(key)));
        }
    }
    Ok(files)
}

/// What is wrong with a file or its vector. A store that does not answer is an error, and no verdict.
pub(crate) fn fault(table: &Table, add: &Arc<Add>, deep: bool) -> Result<Option<(ProblemKind, String)>> {
    let (info, store) = (&table.info, &table.log.store);
    let unreadable = |error: Error| {
        if error.is_access_failure() { Err(error) } else { Ok(Some((ProblemKind::Unreadable, error.message))) }
    };
    let locations = match add.locations(&info.folder) {
        Ok(locations) => locations,
        Err(error) => return unreadable(error),
    };
    let file: File = add.clone();
    let footer = deep.then(|| info.open_footer(&file));
    for (at, location) in locations.iter().enumerate() {
        let size = match &footer {
            Some(Ok(footer)) if at == 0 => Some(footer.bytes()),
            _ => store.head(location)?.map(|found| found.size),
        };
        match size {
            None => return Ok(Some((ProblemKind::Missing, format!("{location} does not exist.")))),
            // An old tombstone need not have a size.
            Some(size) if at == 0 && add.size != 0 && size != add.size => {
                return Ok(Some((
                    ProblemKind::WrongSize,
                    format!("{location} has {size} bytes, but the log says {}.", add.size),
                )));
            }
            Some(_) => {}
        }
    }
    let Some(footer) = footer else { return Ok(None) };
    let look_inside = || -> Result<Option<String>> {
        let (rows, deleted) = (footer?.rows(), info.deleted(&file)?);
        let miscounted =
            add.rows.filter(|recorded| *recorded != rows).map(|recorded| format!("the log says {recorded}"));
        let beyond =
            deleted.max().filter(|last| *last >= rows).map(|last| format!("its deletion vector names row {last}"));
        Ok(miscounted.or(beyond).map(|other| format!("{} has {rows} rows, but {other}.", locations[0])))
    };
    look_inside().map(|found| found.map(|message| (ProblemKind::Inconsistent, message))).or_else(unreadable)
}

fn of_log(table: &Table, deep: bool) -> Result<Vec<Problem>> {
    let (log, head, mut problems) = (&table.log, &table.head, Vec::new());
    let mut note = |severity, kind, path: &str, message| {
        let in_current = severity == Severity::Critical;
        problems.push(Problem { severity, kind, path: path.to_owned(), message, snapshots: 1, in_current });
    };
    let disagreement = head.protocol.why_unreadable().is_none().then(|| kernel::confirm(log, head).err()).flatten();
    if let Some(error) = disagreement.as_ref().filter(|error| error.is_access_failure()) {
        return Err(error.clone());
    }
    for message in head.state().problems.iter().cloned().chain(disagreement.map(|error| error.message)) {
        note(Severity::Critical, ProblemKind::Inconsistent, LOG, message);
    }
    for cause in &head.passed_over {
        let message = format!("{cause} Other engines may fail on that checkpoint.");
        note(Severity::Critical, ProblemKind::Unreadable, LOG, message);
    }
    for checkpoint in log.listing.checkpoints.iter().filter(|checkpoint| !checkpoint.is_complete()) {
        let message = format!("The checkpoint of version {} is incomplete, and is not used.", checkpoint.version);
        note(Severity::Warning, ProblemKind::Missing, checkpoint.files[0].location.as_str(), message);
    }
    let older =
        log.listing.checkpoints_up_to(head.checkpoint.as_ref().map_or(0, |used| used.version) - 1).filter(|_| deep);
    let versions: Vec<i64> = log.listing.commits.keys().copied().collect();
    for error in older
        .filter_map(|checkpoint| log.checkpoint(checkpoint).err())
        .chain(versions.chunks(COMMITS_AT_ONCE).flat_map(|some| log.commits(some)).filter_map(Result::err))
    {
        // The table no longer needs these, so one that is archived or private is only a warning.
        if error.is_transient() {
            return Err(error);
        }
        note(Severity::Warning, ProblemKind::Unreadable, LOG, error.message);
    }
    for pair in versions.windows(2).filter(|pair| pair[0] + 1 != pair[1]) {
        let message = format!("The log lacks the commits between versions {} and {}.", pair[0], pair[1]);
        note(Severity::Warning, ProblemKind::Missing, LOG, message);
    }
    if let Some(file) = log.listing.checksums.get(&head.version) {
        let stated: Json = serde_json::from_slice(&log.store.get(&file.location)?).unwrap_or_default();
        let own = [
            ("numFiles", head.live.len() as u64),
            ("tableSizeBytes", head.live.values().map(|add| add.size).fold(0, u64::saturating_add)),
        ];
        for (key, count) in
            own.into_iter().filter(|(key, count)| stated[key].as_u64().is_some_and(|stated| stated != *count))
        {
            let message =
                format!("The version's checksum file has {key} {}, but the log adds up to {count}.", stated[key]);
            note(Severity::Critical, ProblemKind::Inconsistent, file.location.as_str(), message);
        }
    }
    Ok(problems)
}
