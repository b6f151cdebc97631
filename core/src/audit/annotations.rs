//! What the ledger adds to a table's history: acknowledgements, Lakeward's own rollbacks, and altered metadata.

use std::{sync::Arc, time::Duration};

use lakeward_catalog::KnownTable;
use lakeward_model::{
    Acknowledgement, ActionKind, Actor, Error, Finding, FindingKind, HistoryQuery, JobState, LedgerRecord, Permission,
    ReceiptDetail, Result, Severity, TableId, TableStamp,
};
use lakeward_table::{Annotations, PastRollback};

use super::{Ledger, checked_reason};
use crate::tables::profiles::ProfileFile;

impl Ledger {
    /// Records that somebody has looked at a flagged change and accepts it. The table is not touched.
    pub fn acknowledge(&self, actor: &Actor, id: &TableId, history_key: &str, reason: &str) -> Result<()> {
        let known = self.directory.find(actor, id, Permission::Operator)?;
        let reason = checked_reason(reason)?;
        let table = known.handle.load()?;
        let stamp = known.stamp(&*table);
        let query = HistoryQuery { select: Some(history_key.to_owned()), ..HistoryQuery::default() };
        let row = table.inspect(self.annotations(&known, &stamp)?, None)?.history(&query).selected;
        let mut labels: Vec<String> = row.iter().flat_map(|row| row.flags()).map(|flag| flag.label.clone()).collect();
        for finding in self.alterations(&stamp)? {
            if finding.history_key.as_deref() == Some(history_key) {
                labels = vec![finding.measured];
            }
        }
        let outcome = self.mode.ensure_writable().and_then(|()| match labels.is_empty() {
            true => Err(Error::not_found(format!("The table's history has no flagged change {history_key}."))),
            false => Ok(()),
        });
        let (state, summary) = match &outcome {
            Ok(()) => (JobState::Done, format!("Acknowledged {history_key}: {}.", labels.join(", "))),
            Err(refusal) => (JobState::after(refusal), refusal.message.clone()),
        };
        self.state.append(LedgerRecord {
            event: state.into(),
            reason,
            error: outcome.as_ref().err().cloned(),
            history_key: Some(history_key.to_owned()),
            accepted_loss: row.and_then(|row| row.loss()).filter(|_| outcome.is_ok()),
            ..self.noting(actor, ActionKind::Acknowledge, Some(stamp), summary)
        })?;
        outcome
    }

    /// A finding for each metadata file that changed after it was recorded, whether or not it is acknowledged.
    pub(crate) fn alterations(&self, table: &TableStamp) -> Result<Vec<Finding>> {
        let mut records = self.state.observed(&table.location, &["altered"])?;
        records.retain(|record| record.table.uuid == table.uuid);
        let finding = |record: LedgerRecord| Finding {
            kind: FindingKind::AlteredMetadata,
            severity: Severity::Critical,
            title: "A metadata file changed after it was recorded".to_owned(),
            measured: record.summary.trim_end_matches('.').to_owned(),
            threshold: "any change".to_owned(),
            fix: None,
            history_key: Some(format!("altered-{}", record.sequence)),
        };
        Ok(records.into_iter().map(finding).collect())
    }

    /// Only what was recorded for this very table, and not for an earlier one in the same place.
    pub(crate) fn annotations(&self, known: &KnownTable, table: &TableStamp) -> Result<Annotations> {
        let names = || [vec![known.name.clone()], self.sources.names_of(known, Duration::MAX)].concat();
        let profile =
            ProfileFile::new(&self.state, table, known.handle.context().cache.clone(), known.handle.is_pinned());
        let mut annotations = Annotations {
            expectations: self.expectations.of(names),
            profile: Some(Arc::new(profile)),
            ..Annotations::default()
        };
        let records = self.state.rollbacks_and_acknowledgements(&table.location)?;
        for record in records.into_iter().filter(|record| record.table.uuid == table.uuid) {
            let LedgerRecord { actor, reason, .. } = record;
            match (record.history_key, record.job, record.receipt.map(|receipt| receipt.detail)) {
                (Some(key), ..) => {
                    annotations.accepted_losses.extend(record.accepted_loss);
                    let acknowledgement = Acknowledgement { by: actor.name, at_ms: record.at_ms, reason };
                    annotations.acknowledgements.entry(key).or_insert(acknowledgement);
                }
                (_, Some(job), Some(ReceiptDetail::Rollback { from, to, dropped, at_ms, branch, layouts, .. })) => {
                    let (actor, dropped_commits) = (actor.name, !dropped.is_empty());
                    let rollback =
                        PastRollback { job, actor, reason, from, to, at_ms, dropped_commits, branch, layouts };
                    annotations.rollbacks.push(rollback);
                }
                _ => {}
            }
        }
        Ok(annotations)
    }
}
