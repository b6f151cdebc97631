//! The operations of the ledger and of tokens. A folder or a file that they name is on the server.

use lakeward_core::Start;
use lakeward_model::*;

use super::{Evidence, IssuedToken, Ledger, operations};

operations! {
    |lakeward, actor|

    /// List the ledger's entries, newest first.
    Get "/ledger" ShowLedger { #[serde(flatten)] query: LedgerQuery } -> Ledger =
        Ok(Ledger { entries: lakeward.ledger.list(actor, &query)?, sealed_through: lakeward.evidence.sealed_through(actor)? });

    /// List the entries next to a number. Unlike a page, this is as quick anywhere in a long ledger, and counts nothing.
    Get "/ledger/entries" ListEntries {
        #[serde(flatten)] query: LedgerQuery, #[serde(flatten)] cursor: LedgerCursor } -> LedgerSlice =
        lakeward.ledger.slice(actor, &query, cursor);

    /// Record what has happened to one table, or to all, since the last look.
    Post "/ledger/sync" SyncLedger { table: Option<TableId>, #[serde(default)] rehash: bool } -> SyncReport =
        lakeward.watcher.sync(actor, table.as_ref(), rehash);

    /// Find the id of a table that the ledger knows, by its name or its folder, also after a drop or a rename.
    Get "/ledger/names" ResolveRecordedName { name: String } -> TableId =
        lakeward.ledger.recorded_table(actor, &name, None)?
            .ok_or_else(|| Error::not_found(format!("The ledger has no table {name}.")));

    /// Show a table's name and format as the ledger has them, and whether it is gone.
    Get "/ledger/tables/{table}" ShowAuditedTable { table: TableId } -> AuditedTable =
        lakeward.ledger.audited_table(actor, &table);

    /// Check the hash chain, and compare it with the checkpoints in a folder.
    Get "/ledger/verification" VerifyLedger {
        checkpoints: Option<String>, #[serde(default)] public_key: Vec<String>,
        #[serde(default)] from_checkpoint: bool } -> Verification =
        match &checkpoints {
            Some(folder) => {
                lakeward.planner.ensure_paths_allowed(actor, vec![folder])?;
                let start = if from_checkpoint { Start::LastCheckpoint } else { Start::FirstEntry };
                lakeward.evidence.verify_with_checkpoints(actor, folder, &public_key, start)
            }
            None if from_checkpoint => Err(Error::invalid(
                "To begin at a checkpoint, give its folder with --checkpoints, or set audit.checkpoints.",
            )),
            None if public_key.is_empty() => lakeward.evidence.verify_ledger(actor),
            None => Err(Error::invalid(
                "The chain itself is not signed. Give --public-key with a bundle, or with --checkpoints.",
            )),
        };

    /// Export a period as evidence.
    Get "/ledger/evidence" ExportEvidence {
        #[serde(flatten)] query: EvidenceQuery, format: EvidenceFormat } -> Evidence =
        lakeward.evidence.export(actor, &query, format).map(|(coverage, content)| Evidence { coverage, content });

    /// Write the chain's last hash, signed, into a folder. The answer is its file.
    Post "/ledger/checkpoints" WriteCheckpoint { folder: String } -> String =
        lakeward.planner.ensure_paths_allowed(actor, vec![&folder])
            .and_then(|()| lakeward.evidence.checkpoint(actor, &folder, Start::FirstEntry));

    /// Move old entries into signed segments.
    Post "/ledger/segments" SealLedger { folder: String, older_than: input::Cutoff } -> Vec<Segment> =
        {
            lakeward.planner.ensure_paths_allowed(actor, vec![&folder])?;
            lakeward.evidence.seal(actor, &folder, older_than.resolve(lakeward.now_ms()))
        };

    /// Copy the state database to a new file.
    Post "/ledger/backups" BackUp { file: String } -> Verification =
        lakeward.planner.ensure_paths_allowed(actor, vec![&file]).and_then(|()| lakeward.back_up(actor, file.as_ref()));

    /// Show the public key.
    Get "/ledger/key" ShowKey {} -> String =
        lakeward.evidence.public_key(actor);

    /// Replace the signing key. The answer is the new public key.
    Post "/ledger/key" RotateKey {} -> String =
        lakeward.evidence.rotate_key(actor);

    /// Trace a commit, a file or a column, or show the table as it stood.
    Post "/tables/{table}/lineage" TraceLineage { table: TableId, query: LineageQuery } -> Lineage =
        lakeward.evidence.lineage(actor, &table, &query);

    /// List the commits that only the ledger still knows.
    Get "/tables/{table}/expired-commits" ListExpired {
        table: TableId, #[serde(default)] paging: Paging } -> Page<PastCommit> =
        lakeward.evidence.expired_commits(actor, &table, paging);

    /// List the tokens.
    Get "/tokens" ListTokens {} -> Vec<Token> =
        lakeward.accounts.tokens(actor);

    /// Issue a token. Its secret is shown only in this answer.
    Post "/tokens" IssueToken { name: String, grants: Vec<Grant>, life_ms: i64 } -> IssuedToken =
        lakeward.accounts.issue_token(actor, &name, &grants, life_ms).map(|(token, secret)| IssuedToken { token, secret });

    /// Revoke a token.
    Post "/tokens/revoke" RevokeToken { id: String } -> Token =
        lakeward.accounts.revoke_token(actor, &id);

    /// List the configured roles and approval rules.
    Get "/roles" ListRoles {} -> Vec<String> =
        lakeward.accounts.roles(actor);
}
