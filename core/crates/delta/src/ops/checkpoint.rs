//! Plans and writes a checkpoint on request.

use std::sync::Arc;

use lakeward_model::{ChangeDetail, Edit, Figure, Preview, Receipt, ReceiptDetail, Result, Warning, text};
use lakeward_storage::Monitor;
use lakeward_table::plan::{Draft, Fingerprint};

use super::{planned_on, preview};
pub(super) use crate::derived::checkpoint::raise_hint;
use crate::{derived::checkpoint, listing::HINT, replay::Snapshot, table::Table};

const TITLE: &str = "Write a checkpoint";

pub(super) fn plan(table: &Arc<Table>, basis: Option<i64>) -> Result<Draft> {
    let snapshot = planned_on(table, basis)?;
    let (version, last) = (snapshot.version, snapshot.checkpoint.as_ref().map(|checkpoint| checkpoint.version));
    if last == Some(version) {
        return Ok(Draft::nothing(version, TITLE, format!("Version {version} has a checkpoint already.")));
    }
    checkpoint::ensure_writable(&snapshot)?;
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
    let written = checkpoint::write(base, snapshot, || monitor.proceed())?;
    Ok(Receipt {
        summary: format!("Wrote the checkpoint of version {}.", snapshot.version),
        figures: vec![Figure::new("Size", text::bytes(written.bytes), text::counted(written.actions, "action"))],
        warnings: Vec::from_iter(written.hint.err().map(|error| {
            Warning::new(format!("{HINT} was not updated."), format!("{error} Readers find the checkpoint without it."))
        })),
        metadata_file: Some(written.file.to_string()),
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
