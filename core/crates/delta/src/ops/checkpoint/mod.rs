//! Writes a version's state as a classic checkpoint: one Parquet file, which every reader knows.

mod encode;

use std::sync::Arc;

use lakeward_format::plan::Fingerprint;
use lakeward_linear::{Draft, Line};
use lakeward_model::{
    ActionKind, ChangeDetail, Edit, Error, Figure, Preview, Receipt, ReceiptDetail, Result, Warning, text,
};
use lakeward_storage::{Creation, Deleter, Monitor};
use serde_json::{Value as Json, json};

use self::encode::encode;
use super::{nothing, planned_on, preview};
use crate::{
    kernel,
    listing::{Checkpoint, HINT, LOG},
    replay::Snapshot,
    table::Table,
};

const TITLE: &str = "Write a checkpoint";

pub(super) fn plan(table: &Arc<Table>, basis: Option<i64>) -> Result<Draft> {
    let snapshot = planned_on(table, basis)?;
    let (version, last) = (snapshot.version, snapshot.checkpoint.as_ref().map(|checkpoint| checkpoint.version));
    if last == Some(version) {
        return Ok(nothing(version, TITLE, format!("Version {version} has a checkpoint already.")));
    }
    snapshot.file_retention_ms()?;
    let replayed = version.abs_diff(last.unwrap_or(-1));
    let edits =
        vec![Edit::new("checkpoint", last.map(|last| format!("version {last}")), Some(format!("version {version}")))];
    let summary = format!(
        "Readers would start from version {version}, instead of replaying {}. The rows stay the same.",
        text::counted(replayed, "commit")
    );
    let preview = Preview {
        reversibility: "adds one file, and no version".to_owned(),
        figures: vec![
            Figure::new("Commits to replay", text::transition(replayed, 0), "for every reader"),
            Figure::new("Live files", text::count(snapshot.live.len() as u64), "in the checkpoint"),
        ],
        checks: vec![
            "delta_kernel reads the new checkpoint back, to the same files, before it is put into the log".to_owned(),
        ],
        ..preview(TITLE, summary, ChangeDetail { edits: edits.clone(), ..ChangeDetail::default() })
    };
    let table = table.clone();
    Ok(Draft {
        basis: version,
        fingerprint: Fingerprint::default(),
        preview,
        apply: Box::new(move |_, monitor| apply(&table, &snapshot, edits, monitor)),
    })
}

fn apply(base: &Table, snapshot: &Snapshot, edits: Vec<Edit>, monitor: &dyn Monitor) -> Result<Receipt> {
    monitor.step("Writing the checkpoint", 0);
    let (version, name) = (snapshot.version, format!("{:020}.checkpoint.parquet", snapshot.version));
    // Under the retention in force now, which may be longer than that version's.
    let cutoff_ms = base.now_ms().saturating_sub(snapshot.file_retention_ms()?.max(base.head.file_retention_ms()?));
    let (content, actions) = encode(snapshot, cutoff_ms)
        .map_err(|cause| Error::refused(format!("Cannot encode the checkpoint: {cause}. Nothing changed.")))?;
    kernel::confirm_files(vec![(name.clone(), content.clone())], snapshot)?;
    let table = base.reload()?;
    table.permits(ActionKind::Checkpoint)?;
    monitor.proceed()?;
    let file = table.about.folder.join(LOG).join(&name);
    if table.writable_store().create_if_absent(&file, content.clone())? == Creation::AlreadyExists
        && table.log.store.get(&file)? != content
    {
        return Err(Error::refused(format!(
            "{file} exists already, and a file of the log is never overwritten. Try again after the next commit. Nothing changed."
        )));
    }
    let written = table.log.store.entry(file.clone()).map(|entry| Checkpoint {
        version,
        files: Vec::from_iter(entry),
        parts: 1,
        has_uuid: false,
    });
    let stale_hint = written.and_then(|written| raise_hint(&table, &written, actions)).err();
    Ok(Receipt {
        summary: format!("Wrote the checkpoint of version {version}."),
        figures: vec![Figure::new("Size", text::bytes(content.len() as u64), text::counted(actions, "action"))],
        warnings: Vec::from_iter(stale_hint.map(|error| {
            Warning::new(format!("{HINT} was not updated."), format!("{error} Readers find the checkpoint without it."))
        })),
        metadata_file: Some(file.to_string()),
        detail: ReceiptDetail::Change {
            snapshot: None,
            edits,
            added_files: 0,
            added_rows: 0,
            removed_files: 0,
            removed_rows: 0,
        },
    })
}

/// Points `_last_checkpoint` at a checkpoint, unless it names that one or a later one.
pub(super) fn raise_hint(table: &Table, checkpoint: &Checkpoint, actions: u64) -> Result<()> {
    let (store, log) = (table.writable_store(), table.about.folder.join(LOG));
    let (hint, beside) = (log.join(HINT), log.join(&format!(".{HINT}.crc")));
    let stated = store
        .head(&hint)?
        .map(|_| store.get(&hint))
        .transpose()?
        .and_then(|text| serde_json::from_slice::<Json>(&text).ok());
    if stated.is_some_and(|stated| stated["version"].as_i64() >= Some(checkpoint.version)) {
        return Ok(());
    }
    // Hadoop would check the new hint against the old one's checksum, which nothing else refers to.
    if table.log.listing.side_files.contains_key(&beside) {
        Deleter::new(store.clone()).delete(&beside)?;
    }
    let mut content = json!({"version": checkpoint.version, "size": actions, "sizeInBytes": checkpoint.files.iter().map(|file| file.bytes).sum::<u64>()});
    if checkpoint.parts > 1 {
        content["parts"] = checkpoint.parts.into();
    }
    store.overwrite(&hint, format!("{content}\n").into())
}
