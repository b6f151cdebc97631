//! Changes that only edit table metadata. Each commit attempt works them out again, and must get the same.

use lakeward_model::{Edit, Error, Preview, Receipt, ReceiptDetail, Result};

use super::{Draft, Fingerprint};
use crate::{Table, commit::commit, spec::update::Update};

#[derive(Default)]
pub(super) struct Edits {
    pub(super) updates: Vec<Update>,
    /// All that the updates do, with what was there before.
    pub(super) shown: Vec<Edit>,
}

/// `done` is the receipt's summary.
pub(super) fn draft(
    basis: i64,
    preview: Preview,
    shown: Vec<Edit>,
    done: String,
    work_out: impl Fn(&Table) -> Result<Edits> + Send + 'static,
) -> Draft {
    let mut fingerprint = Fingerprint::default();
    shown.iter().for_each(|edit| fingerprint.add(serde_json::json!(edit)));
    Draft::new(basis, fingerprint, preview, move |base, _, monitor| {
        let attempt = commit(base, monitor, |table, _| {
            let edits = work_out(table)?;
            if edits.shown != shown {
                return Err(
                    Error::stale("Another commit has changed the same things since the plan was made.").unchanged()
                );
            }
            let detail = ReceiptDetail::Change {
                snapshot: None,
                edits: edits.shown,
                added_files: 0,
                added_rows: 0,
                removed_files: 0,
                removed_rows: 0,
            };
            Ok((
                edits.updates,
                Receipt {
                    summary: done.clone(),
                    figures: Vec::new(),
                    warnings: Vec::new(),
                    metadata_file: None,
                    detail,
                },
            ))
        })?;
        Ok(attempt.receipt())
    })
}
