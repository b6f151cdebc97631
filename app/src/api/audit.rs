//! Server functions that read the ledger.

use lakeward_model::{
    AuditedTable, LedgerEntry, LedgerQuery, Lineage, LineageQuery, Page, Paging, PastCommit, TableId, Verification,
};
use leptos::{prelude::*, server_fn::codec::Json};

use super::{Failure, call};

/// With the number of the last entry that is sealed, or 0.
#[server(endpoint = "ledger", input = Json)]
pub async fn load_ledger(query: LedgerQuery) -> Result<(Page<LedgerEntry>, u64), Failure> {
    call(move |lakeward, actor| Ok((lakeward.ledger.ledger(actor, &query)?, lakeward.evidence.sealed_through(actor)?)))
        .await
}

#[server(endpoint = "audited_table", input = Json)]
pub async fn load_audited_table(table: TableId) -> Result<AuditedTable, Failure> {
    call(move |lakeward, actor| lakeward.ledger.audited_table(actor, &table)).await
}

#[server(endpoint = "verify_ledger", input = Json)]
pub async fn verify_ledger() -> Result<Verification, Failure> {
    call(move |lakeward, actor| lakeward.evidence.verify_ledger(actor)).await
}

#[server(endpoint = "lineage", input = Json)]
pub async fn load_lineage(table: TableId, query: LineageQuery) -> Result<Lineage, Failure> {
    call(move |lakeward, actor| lakeward.evidence.lineage(actor, &table, &query)).await
}

/// With whether older ones may be sealed.
#[server(endpoint = "expired_commits", input = Json)]
pub async fn load_expired_commits(table: TableId, paging: Paging) -> Result<(Page<PastCommit>, bool), Failure> {
    call(move |lakeward, actor| {
        Ok((lakeward.evidence.expired_commits(actor, &table, paging)?, lakeward.evidence.sealed_through(actor)? > 0))
    })
    .await
}
