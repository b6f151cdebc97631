//! Server functions that read the ledger.

use lakeward_model::{
    AuditedTable, LedgerCursor, LedgerQuery, LedgerSlice, Lineage, LineageQuery, Page, Paging, PastCommit, TableId,
    Verification,
};

use super::server_functions;

server_functions! {
    |lakeward, actor|

    "ledger" load_ledger(query: LedgerQuery, cursor: LedgerCursor) -> LedgerSlice =
        lakeward.ledger.slice(actor, &query, cursor);

    "audited_table" load_audited_table(table: TableId) -> AuditedTable = lakeward.ledger.audited_table(actor, &table);

    "verify_ledger" verify_ledger() -> Verification = lakeward.evidence.verify_ledger(actor);

    "lineage" load_lineage(table: TableId, query: LineageQuery) -> Lineage =
        lakeward.evidence.lineage(actor, &table, &query);

    /// With whether older ones may be sealed.
    "expired_commits" load_expired_commits(table: TableId, paging: Paging) -> (Page<PastCommit>, bool) =
        Ok((lakeward.evidence.expired_commits(actor, &table, paging)?, lakeward.evidence.sealed_through(actor)? > 0));
}
