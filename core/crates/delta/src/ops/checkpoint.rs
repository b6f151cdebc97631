//! Plans and writes a checkpoint on request.

use std::sync::Arc;

use lakeward_model::{Edit, Figure, PlanDetail, Preview, Receipt, ReceiptDetail, Result, Warning, text};
use lakeward_storage::Monitor;
use lakeward_table::plan::{Draft, Fingerprint};

use super::planned_on;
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
    let mut preview =
        Preview::new(TITLE, summary, "adds one file, and no version", PlanDetail::of_edits(edits.clone()));
    preview.add_figure("Commits to replay", text::transition(replayed, 0), "for every reader");
    preview.add_figure("Live files", text::count(snapshot.live.len() as u64), "in the checkpoint");
    preview.add_check("delta_kernel reads the new checkpoint back, to the same files, before it is put into the log");
    let table = table.clone();
    Ok(Draft::new(version, Fingerprint::default(), preview, move |_, monitor| apply(&table, &snapshot, edits, monitor)))
}

fn apply(base: &Table, snapshot: &Snapshot, edits: Vec<Edit>, monitor: &dyn Monitor) -> Result<Receipt> {
    monitor.step("Writing the checkpoint", 0);
    let written = checkpoint::write(base, snapshot, || monitor.proceed())?;
    let summary = format!("Wrote the checkpoint of version {}.", snapshot.version);
    let size = Figure::new("Size", text::bytes(written.bytes), text::counted(written.actions, "action"));
    let mut receipt = Receipt::new(summary, vec![size], ReceiptDetail::of_edits(None, edits));
    receipt.metadata_file = Some(written.file.to_string());
    if let Err(error) = written.hint {
        let detail = format!("{error} Readers find the checkpoint without it.");
        receipt.warnings.push(Warning::new(format!("{HINT} was not updated."), detail));
    }
    Ok(receipt)
}
