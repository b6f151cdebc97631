//! The Timeline page: active and archived instants in one list, and one timeline file as JSON.

use std::collections::HashSet;

use lakeward_model::{Error, Figure, LogEntry, LogView, Paging, Result, SnapshotId, text};
use serde_json::Value as Json;

use crate::{
    body::document,
    config::PROPERTIES,
    contents::Entry,
    past::operation,
    table::Hudi,
    timeline::{Instant, id_of},
    zone::Zone,
};

/// The parts of a write's statistics that hold values of rows.
const VALUE_KEYS: [&str; 4] = ["recordsStats", "columnStats", "minEventTime", "maxEventTime"];

impl Hudi {
    pub(crate) fn timeline_page(&self, paging: Paging) -> LogView {
        let (contents, mut archived) = (&self.contents, self.archive().read());
        // The archiver deletes an instant's files only after it has archived them.
        let active: HashSet<_> =
            contents.timeline.iter().map(|entry| (&entry.instant.time, &entry.instant.action)).collect();
        archived.instants.retain(|instant| !active.contains(&(&instant.time, &instant.action)));
        let mut all: Vec<_> = archived.instants.iter().map(|instant| (instant, None)).collect();
        all.extend(contents.timeline.iter().map(|entry| (&entry.instant, Some(entry))));
        all.sort_by_key(|(instant, _)| &instant.time);
        all.reverse();

        let stuck = contents.pending().filter(|entry| self.is_stuck(entry)).count();
        let count = |number: usize| text::count(number as u64);
        let figures = vec![
            Figure::new(
                "Active instants",
                count(contents.timeline.len()),
                text::counted(contents.commits.len() as u64, "commit"),
            ),
            Figure::new("Pending", count(contents.pending().count()), format!("{} stuck", count(stuck))),
            Figure::new("Archived instants", count(archived.instants.len()), ""),
            Figure::new("Savepoints", count(contents.savepoints().len()), ""),
        ];
        let local = matches!(contents.zone, Zone::Local(_))
            .then(|| "Instants are in the writer's local time, whose zone Hudi does not record.".to_owned());
        let unread = archived.problems.iter().map(|problem| format!("{problem} Some older history is not shown."));
        let damage = contents.timeline.iter().filter_map(|entry| entry.damage.clone());
        let notes = damage.chain(unread).chain(local).collect();
        LogView { figures, entries: paging.cut(all).map(|(instant, entry)| self.line(instant, entry)), notes }
    }

    /// An archived instant has no entry.
    fn line(&self, instant: &Instant, entry: Option<&Entry>) -> LogEntry {
        let completed = instant.completion.as_ref().map(|time| format!("completed at {time}"));
        let detail: Vec<_> = entry.and_then(describe).into_iter().chain(completed).collect();
        LogEntry {
            name: instant.time.clone(),
            commit: entry.filter(|_| instant.is_commit()).map(|_| SnapshotId(id_of(&instant.time))),
            kind: instant.action.clone(),
            state: entry.map_or("archived", |_| instant.stage.name()).to_owned(),
            needs_attention: entry.is_some_and(|entry| entry.damage.is_some() || self.is_stuck(entry)),
            time: self.contents.zone.show(&instant.time),
            detail: detail.join(", "),
            bytes: self.contents.listing.bytes(instant.file()).unwrap_or(0),
            file: instant.files.last().cloned(),
        }
    }

    pub(crate) fn raw_file(&self, file: &str) -> Result<Json> {
        if file == PROPERTIES {
            return Ok(serde_json::json!(self.contents.config.properties));
        }
        if !self.contents.timeline.iter().flat_map(|entry| &entry.instant.files).any(|own| own == file) {
            return Err(Error::not_found(format!(
                "{file} is no file of the active timeline. The timeline lists those."
            )));
        }
        let mut document = document(self.source.store(), &self.source.folder.join(file))?;
        drop_values(&mut document);
        Ok(if document.is_null() { serde_json::json!({}) } else { document })
    }
}

fn describe(entry: &Entry) -> Option<String> {
    let body = &entry.body;
    if entry.damage.is_some() {
        Some("cannot be read".to_owned())
    } else if body.is_empty {
        Some("empty".to_owned())
    } else if entry.instant.is_commit() {
        let replaced = (!body.replaced.is_empty())
            .then(|| format!(", replaced {}", text::counted(body.replaced.len() as u64, "file group")));
        Some(format!(
            "{}, wrote {}{}",
            operation(entry),
            text::counted(body.writes.len() as u64, "file"),
            replaced.unwrap_or_default()
        ))
    } else if let [only] = body.undone.as_slice() {
        Some(format!("removed instant {only}"))
    } else if !body.undone.is_empty() {
        Some(format!("removed {}", text::counted(body.undone.len() as u64, "instant")))
    } else {
        body.deleted_files.map(|files| format!("deleted {}", text::counted(files, "file")))
    }
}

fn drop_values(value: &mut Json) {
    match value {
        Json::Object(fields) => {
            fields.retain(|key, _| !VALUE_KEYS.contains(&key.as_str()));
            fields.values_mut().for_each(drop_values);
        }
        Json::Array(items) => items.iter_mut().for_each(drop_values),
        _ => {}
    }
}
