//! Adds up what a compaction has committed, and words it.

use lakeward_model::{Error, Figure, Format, Receipt, ReceiptDetail, SnapshotId, Totals, Warning, text};
use lakeward_rows::Digest;

use super::Rewritten;

#[derive(Clone, Copy, Default)]
pub struct Compacted {
    /// Data files.
    pub inputs: Totals,
    pub outputs: Totals,
    pub dropped_delete_files: u64,
    pub groups: u64,
    deleted_rows: u64,
    digest: Digest,
}

impl Compacted {
    /// `output_bytes` are those of the group's new files.
    pub fn add<O>(&mut self, group: &Rewritten<O>, output_bytes: u64) {
        let data_files = group.files.len() as u64;
        self.outputs =
            self.outputs + Totals { data_files, delete_files: 0, rows: group.live_rows, bytes: output_bytes };
        self.groups += 1;
        self.deleted_rows += group.read_rows - group.live_rows;
        self.digest += group.digest;
    }

    /// `place` is like `version 7`.
    pub fn summary(&self, format: Format, place: &str) -> String {
        let rewrote = format!(
            "Rewrote {} into {}",
            text::counted(self.inputs.data_files, "file"),
            text::count(self.outputs.data_files)
        );
        let dropped = text::counted(self.dropped_delete_files, format.delete_file());
        match (self.groups, self.dropped_delete_files) {
            (0, _) => format!("Dropped {dropped}, in {place}."),
            (_, 0) => format!("{rewrote}, in {place}."),
            _ => format!("{rewrote} and dropped {dropped}, in {place}."),
        }
    }

    /// `commit` is the last that it made.
    pub fn receipt(
        &self,
        format: Format,
        place: &str,
        commit: i64,
        planned_groups: usize,
        is_verified: bool,
    ) -> Receipt {
        let Self { inputs, outputs, deleted_rows, dropped_delete_files, .. } = *self;
        let files = text::transition(inputs.data_files, outputs.data_files);
        let mut figures =
            vec![Figure::new("Data files", files, format!("the old ones stay until {}", format.clean_up()))];
        if dropped_delete_files > 0 {
            let label = format!("Dropped {}s", format.delete_file());
            figures.push(Figure::new(&label, text::count(dropped_delete_files), "they apply to nothing now"));
        }
        let size = format!("{} → {}", text::bytes(inputs.bytes), text::bytes(outputs.bytes));
        figures.push(Figure::new("Size", size, "read, and written"));
        let rows_note = match deleted_rows {
            0 => "as many written as the inputs record".to_owned(),
            _ => format!(
                "written; the inputs record {}, and deletes removed {}",
                text::count(outputs.rows + deleted_rows),
                text::count(deleted_rows)
            ),
        };
        figures.push(Figure::new("Rows", text::count(outputs.rows), rows_note));
        let digest = (is_verified && self.groups > 0).then(|| self.digest.to_string());
        if let Some(digest) = &digest {
            figures.push(Figure::new("Verified", &digest[..12], "the digest of the values, the same when read back"));
        }
        let detail = ReceiptDetail::Compact {
            snapshot: SnapshotId(commit),
            input_files: inputs.data_files,
            input_bytes: inputs.bytes,
            output_files: outputs.data_files,
            output_bytes: outputs.bytes,
            rows: outputs.rows,
            deleted_rows,
            dropped_delete_files,
            groups_left: planned_groups as u64 - self.groups,
            digest,
        };
        Receipt::new(self.summary(format, place), figures, detail)
    }
}

/// The warnings for the groups that stay as they are, each given by its name with the reason.
pub fn left_groups(left: &[(String, Error)]) -> Vec<Warning> {
    const MOST_NAMED: usize = 20;
    let (named, others) = left.split_at(left.len().min(MOST_NAMED));
    let warning = |(name, reason): &(String, Error)| {
        Warning::new(format!("A group in {name} was left as it is."), &reason.message)
    };
    let mut warnings = Vec::from_iter(named.iter().map(warning));
    if !others.is_empty() {
        let title = format!("{} more stayed too.", text::counted(others.len() as u64, "group"));
        warnings.push(Warning::new(title, "Plan the compaction again to see what remains."));
    }
    warnings
}
