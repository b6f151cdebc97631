//! What a vacuum and a log clean-up share: a cutoff, a list of files, and no commit.

use lakeward_model::{
    Error, PlanDetail, Preview, Result,
    input::Cutoff,
    text::{self, counted},
};
use lakeward_storage::StoredEntry;
use lakeward_table::plan::{Fingerprint, planned_entry};

use crate::table::Table;

/// When a plan was first made, and the time that it deletes up to.
pub(super) struct Horizon {
    pub(super) planned_ms: i64,
    pub(super) cutoff_ms: i64,
    /// It lies within the table's retention.
    pub(super) is_forced: bool,
}

impl Horizon {
    /// `retention` is a property with its value.
    pub(super) fn of(
        table: &Table,
        older_than: Option<Cutoff>,
        force: bool,
        retention: (&str, i64),
        basis: Option<i64>,
    ) -> Result<Self> {
        let planned_ms = basis.map_or(table.now_ms(), |basis| basis.min(table.now_ms()));
        let usual_ms = planned_ms.saturating_sub(retention.1);
        let cutoff_ms = older_than.map_or(usual_ms, |cutoff| cutoff.resolve(planned_ms)).min(planned_ms);
        if cutoff_ms > usual_ms && !force {
            return Err(Error::refused(format!(
                "That is within the table's retention of {} ({}), which readers, streams and restores rely on. To go ahead all the same, add --force.",
                text::duration(retention.1),
                retention.0
            )));
        }
        Ok(Self { planned_ms, cutoff_ms, is_forced: cutoff_ms > usual_ms })
    }
}

/// `files` have their fates.
pub(super) fn describe(title: &str, summary: String, files: &[(StoredEntry, &str)]) -> (Preview, Fingerprint) {
    let (count, bytes) = (files.len() as u64, files.iter().map(|(file, _)| file.bytes).sum());
    let detail = PlanDetail::of_files(files.iter().map(|(file, fate)| planned_entry(file, fate)));
    let mut preview = Preview::irreversible(title, summary, detail);
    preview.nothing_to_do = files.is_empty();
    preview.confirm_label = format!("Delete {}", counted(count, "file"));
    preview.add_figure("Files deleted", text::count(count), "for good");
    preview.add_figure("Freed", text::bytes(bytes), "unless the bucket keeps versions");
    (preview, Fingerprint::of(files.iter().map(|(file, _)| &file.location)))
}
