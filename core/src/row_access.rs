//! The check and the ledger's note that come before anybody sees or exports values of rows.

use lakeward_catalog::KnownTable;
use lakeward_model::{
    ActionKind, Actor, Export, Exported, LedgerEvent, LedgerRecord, Permission, Result, SnapshotId, Via, row_values,
    text,
};
use lakeward_table::Table;

use crate::{Ledger, access::on_table};

/// Paging through one result is recorded once in this time.
const SAME_VIEW_MS: i64 = 5 * 60_000;
const LONGEST_FILTER: usize = 2000;

pub(crate) struct RowAccess<'a> {
    pub(crate) ledger: &'a Ledger,
    pub(crate) actor: &'a Actor,
    pub(crate) known: &'a KnownTable,
    pub(crate) table: &'a dyn Table,
    pub(crate) shown: Option<SnapshotId>,
}

impl RowAccess<'_> {
    pub(crate) fn view(&self, what: &str, filter: Option<&str>) -> Result<()> {
        self.note(ActionKind::ViewRows, what, filter)
    }

    /// `of` says which rows, unless they are the table's own.
    pub(crate) fn export(
        &self,
        of: Option<&str>,
        filter: Option<&str>,
        export: Export,
        write: impl FnOnce() -> Result<Exported>,
    ) -> Result<Exported> {
        on_table(self.actor, Permission::Auditor, self.known)?;
        let of = of.map(|rows| format!(" of {rows}")).unwrap_or_default();
        self.note(
            ActionKind::Export,
            &format!("Began a {} export{of}", export.format.ending().to_uppercase()),
            filter,
        )?;
        let outcome = write();
        // An answer that has begun can tell neither. A cause may quote values, so it is left out.
        let (event, summary) = match &outcome {
            _ if self.actor.via == Via::CommandLine => return outcome,
            Ok(Exported { marked_cells: 0, .. }) => return outcome,
            Ok(Exported { marked_cells, .. }) => {
                let cells = text::counted(*marked_cells, "cell");
                (LedgerEvent::Done, format!("The export marked {cells} that a spreadsheet would run."))
            }
            Err(_) => (LedgerEvent::Failed, "The export failed or was broken off.".to_owned()),
        };
        let entry = self.entry(ActionKind::Export, summary);
        if let Err(error) = self.ledger.state.append(LedgerRecord { event, ..entry }) {
            tracing::warn!(%error, "the end of an export was not recorded");
        }
        outcome
    }

    /// No value is shown unless the ledger has it. Whoever runs the command line could read the files anyway.
    fn note(&self, action: ActionKind, what: &str, filter: Option<&str>) -> Result<()> {
        on_table(self.actor, Permission::Rows, self.known)?;
        if self.actor.via == Via::CommandLine {
            return Ok(());
        }
        let noun = self.known.handle.format().snapshot();
        let snapshot = self.shown.map(|id| format!(" at {noun} {id}")).unwrap_or_default();
        let filter = filter.map(|filter| filter.chars().take(LONGEST_FILTER).collect::<String>());
        let summary = match &filter {
            Some(filter) => format!("{what}{snapshot} where {}.", row_values::filter_without_values(filter)),
            None => format!("{what}{snapshot}."),
        };
        let within_ms = if action == ActionKind::Export { 0 } else { SAME_VIEW_MS };
        self.ledger.note_once_for(self.entry(action, summary), filter.as_deref(), within_ms)
    }

    fn entry(&self, action: ActionKind, summary: String) -> LedgerRecord {
        self.ledger.noting(self.actor, action, Some(self.known.stamp(self.table)), summary)
    }
}
