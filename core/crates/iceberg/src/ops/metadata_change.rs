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
    let fingerprint = Fingerprint::of(shown.iter().map(|edit| serde_json::json!(edit)));
    Draft::new(basis, fingerprint, preview, move |base, _, monitor| {
        let attempt = commit(base, monitor, |table, _| {
            let edits = work_out(table)?;
            if edits.shown != shown {
                return Err(Error::stale_plan("Another commit has changed the same things"));
            }
            Ok((edits.updates, Receipt::new(done.clone(), Vec::new(), ReceiptDetail::of_edits(None, edits.shown))))
        })?;
        Ok(attempt.receipt())
    })
}
