//! Tells what has happened to a table since it was last looked at, commit by commit.

use std::collections::{BTreeMap, BTreeSet};

use lakeward_model::{
    Change, Column, Error, Format, Observation, RecordedColumn, RecordedCommit, RecordedRows, RefKind, Result,
    SnapshotId, secrets::shown_pairs,
};
use serde::{Deserialize, Serialize};

use crate::{
    linear::{CleanUp, Definition, File, LinearTable, Past, Step, TableInfo},
    observe::{parse_cursor, watched, *},
    schemas,
};

const MAIN: &str = "main";

/// It is stored, so fields are only ever added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cursor {
    /// Oldest first.
    files: Vec<SeenFile>,
    commits: BTreeSet<i64>,
    /// The metadata files of the clean-ups.
    clean_ups: BTreeSet<String>,
    /// The newest commit, with its time.
    head: Option<(i64, i64)>,
    columns: Vec<Column>,
    schemas: i32,
    settings: BTreeMap<String, String>,
    /// A secret is here as a digest.
    properties: BTreeMap<String, String>,
}

pub(crate) fn observe(line: &dyn LinearTable, cursor: Option<&str>, rehash: bool) -> Result<Observed> {
    let (info, past, mut began) = (line.info(), line.past(), cursor.is_some());
    past.transient_failure.clone().map_or(Ok(()), Err)?;
    let mut cursor: Cursor = parse_cursor(cursor)?;
    let noticed = |change| {
        let (at_ms, metadata_file) = (info.context.clock.now_ms(), info.metadata_file.clone());
        (Observation { at_ms, metadata_file, sha256: None, change }, Vec::new())
    };
    let mut changes = Vec::new();
    if info.format == Format::Hudi && has_begun_anew(&past, &cursor) {
        changes.push(noticed(Change::Replaced { by_uuid: Some(info.uuid.clone()) }));
        (cursor, began) = (Cursor::default(), false);
    }
    let watched = watched(&mut cursor.files, &info.folder, rehash);
    let altered = watched.filter_map(|file| file.alteration(&info.context, &info.folder.join(&file.path), rehash));
    changes.extend(altered.map(|altered| (altered, Vec::new())));

    let present: BTreeSet<i64> = past.steps.iter().map(|step| step.id).collect();
    let new: Vec<&Step> = past.steps.iter().filter(|step| !cursor.commits.contains(&step.id)).collect();
    let last_kept = past.steps.iter().rev().find(|step| cursor.commits.contains(&step.id));
    // Only a restore in Hudi takes the newest commits away and leaves older ones.
    if let Some(((from, _), to)) = cursor.head.zip(last_kept).filter(|((head, _), _)| !present.contains(head)) {
        let (from, to) = (Some(SnapshotId(from)), Some(SnapshotId(to.id)));
        changes.push(noticed(Change::Ref { name: MAIN.to_owned(), kind: RefKind::Branch, from, to, backwards: true }));
    }
    let files = info.workers().map(&new, |step| seen_file(info, step));
    for (step, file) in new.into_iter().zip(files) {
        let (file, mut found) = (file?, Vec::new());
        // Each commit is recorded once, so a passing fault must not make it an empty one. A file that is damaged for good says so twice.
        if step.is_unread && line.past().step(step.id).is_some_and(|again| !again.is_unread) {
            return Err(Error::failed(format!("{} could not be read just now. Try again.", step.file)));
        }
        if !std::mem::replace(&mut began, true) {
            found.push(Change::Began { format_version: info.major_version, from_creation: step.parent.is_none() });
        }
        if let Some((_, since_ms)) =
            cursor.head.filter(|_| step.parent.is_some_and(|parent| !cursor.commits.contains(&parent)))
        {
            found.push(Change::Gap {
                since_ms,
                cause: "commits left the table's log before they were seen.".to_owned(),
            });
        }
        found.extend(step.definition.iter().flat_map(|definition| cursor.redefine(definition, info)));
        let (commit, events) = commit(step, cursor.schemas.checked_sub(1).filter(|id| *id >= 0));
        let observed = |change| Observation {
            at_ms: step.at_ms,
            metadata_file: step.file.clone(),
            sha256: Some(file.sha256.clone()),
            change,
        };
        changes.extend(found.into_iter().map(|change| (observed(change), Vec::new())));
        changes.push((observed(commit), events));
        cursor.commits.insert(step.id);
        cursor.head = Some((step.id, step.at_ms));
        cursor.files.retain(|known| known.path != file.path);
        cursor.files.push(file);
        cursor.files.drain(..cursor.files.len().saturating_sub(WATCHED_FILES));
    }
    changes.extend(
        (!began).then(|| {
            noticed(Change::Began { format_version: info.major_version, from_creation: info.current.is_none() })
        }),
    );
    changes.extend(past.clean_ups.iter().filter(|own| !cursor.clean_ups.contains(&own.file)).map(cleaned));
    cursor.clean_ups = past.clean_ups.iter().map(|clean_up| clean_up.file.clone()).collect();
    // Hudi's properties change without a commit.
    changes.extend(cursor.redefine(&line.state(None)?.definition, info).into_iter().map(noticed));
    let expired: Vec<_> = cursor.commits.difference(&present).copied().map(SnapshotId).collect();
    changes.extend((!expired.is_empty()).then(|| noticed(Change::Expired { snapshots: expired })));
    cursor.commits = present;
    cursor.head = past.steps.last().map(|head| (head.id, head.at_ms)).or(cursor.head);
    Ok(Observed { cursor: serde_json::json!(cursor).to_string(), changes, is_partial: false })
}

/// A Hudi table has no id but its name, so only its timeline shows that it was dropped and created again.
fn has_begun_anew(past: &Past, cursor: &Cursor) -> bool {
    let is_all_new = past.steps.iter().all(|step| !cursor.commits.contains(&step.id));
    let starts_empty = past.steps.first().is_none_or(|first| first.parent.is_none());
    // A rollback can take the first commit away too.
    !cursor.commits.is_empty() && is_all_new && starts_empty && past.events.is_empty()
}

fn cleaned(clean_up: &CleanUp) -> (Observation, Vec<FileEvent>) {
    let CleanUp { instant, action, at_ms, file, deleted } = clean_up;
    let events: BTreeSet<_> = deleted.iter().map(|path| FileEvent { path: path.clone(), added: false }).collect();
    let events = Vec::from_iter(events);
    let change = Change::Cleaned { instant: instant.clone(), action: action.clone(), files: recorded_files(&events) };
    (Observation { at_ms: *at_ms, metadata_file: file.clone(), sha256: None, change }, events)
}

fn seen_file(info: &TableInfo, step: &Step) -> Result<SeenFile> {
    let (store, location) = (&info.context.store, info.folder.join(&step.file));
    store.get_stamped(&location).map(|(stamp, content)| SeenFile::new(&step.file, &stamp, &content))
}

impl Cursor {
    fn redefine(&mut self, definition: &Definition, info: &TableInfo) -> Vec<Change> {
        let (columns, mut found) = (definition.columns(), Vec::new());
        if columns != self.columns {
            let recorded = |Column { id, path, type_name, required, .. }: Column| RecordedColumn {
                id,
                path,
                kind: type_name,
                required,
            };
            let changes = if self.schemas == 0 { Vec::new() } else { schemas::changes(&self.columns, &columns) };
            found.push(Change::Schema {
                id: self.schemas,
                columns: columns.iter().cloned().map(recorded).collect(),
                changes,
            });
            (self.columns, self.schemas) = (columns, self.schemas + 1);
        }
        let settings = [("format version", definition.protocol.clone()), ("partitioning", definition.partitioning())];
        let settings = BTreeMap::from(settings.map(|(name, value)| (name.to_owned(), value)));
        let properties = without_secrets(&definition.properties, Some(&info.uuid));
        found.extend(setting_changes(&self.settings, &settings));
        found.extend(property_changes(&self.properties, &properties));
        (self.settings, self.properties) = (settings, properties);
        found
    }
}

fn commit(step: &Step, schema_id: Option<i32>) -> (Change, Vec<FileEvent>) {
    let events = step.files.as_ref().map(|[added, removed]| {
        let paths = |files: &[File]| files.iter().map(|file| file.path().into_owned()).collect::<BTreeSet<_>>();
        let (added, removed) = (paths(added), paths(removed));
        // A file that only got another deletion vector neither came nor went.
        let event = |path: &String| FileEvent { path: path.clone(), added: added.contains(path) };
        added.symmetric_difference(&removed).map(event).collect::<Vec<_>>()
    });
    let commit = RecordedCommit {
        id: SnapshotId(step.id),
        parent: step.parent.map(SnapshotId),
        operation: step.operation.clone(),
        branches: vec![MAIN.to_owned()],
        schema_id,
        says: step.says.clone(),
        summary: shown_pairs(&*step.summary).into_iter().collect(),
        files: events.as_deref().map(recorded_files),
        rows: step.change.map(|change| RecordedRows {
            added: change.added_rows,
            removed: change.removed_rows,
            deletes: change.added_deletes,
        }),
    };
    (Change::Commit(Box::new(commit)), events.unwrap_or_default())
}
