//! Records that somebody has looked at flagged changes and accepts them. No table is touched.

use std::collections::HashMap;

use lakeward_catalog::KnownTable;
use lakeward_model::{
    AcceptedLoss, ActionKind, Actor, Error, Flag, HistoryQuery, IncidentState, IncidentView, JobState, LedgerRecord,
    Permission, Result, SnapshotId, TableId, TableStamp,
};

use super::{Episode, Incidents};
use crate::{TableReader, audit::checked_reason};

impl Incidents {
    /// One change, with all its flags. `key` names a row of the history, or is a finding's `history_key`.
    pub fn acknowledge_change(&self, actor: &Actor, table: &TableId, key: &str, reason: &str) -> Result<()> {
        let known = self.directory.find(actor, table, Permission::Operator)?;
        let reason = checked_reason(reason)?;
        let table = self.load(actor, &known)?;
        let query = HistoryQuery { select: Some(key.to_owned()), ..HistoryQuery::default() };
        let (flags, loss) = match table.history(&query).selected {
            Some(row) => (row.flags().to_vec(), row.loss()),
            None => {
                let change = table.summary().flagged.into_iter().find(|change| change.key == key);
                (change.map(|change| change.flags).unwrap_or_default(), None)
            }
        };
        let entry = self.accepting(actor, table.stamp(), key, &flags, &reason);
        let outcome = self.mode.ensure_writable().and_then(|()| match flags.is_empty() {
            true => Err(Error::not_found(format!("The table's history has no flagged change {key}."))),
            false => Ok(()),
        });
        self.state.append(match &outcome {
            Ok(()) => LedgerRecord { accepted_loss: loss, ..entry },
            Err(refusal) => refused(entry, refusal),
        })?;
        outcome
    }

    /// Every open flag of it, in the tables that the actor operates. Returns the incident as it is then.
    pub fn acknowledge(&self, actor: &Actor, id: &str, reason: &str) -> Result<IncidentView> {
        let mut episodes = self.read_afresh(actor, id)?;
        let state = super::incident_of(&episodes).map_or(IncidentState::Open, |incident| incident.state);
        episodes.retain(Episode::is_open);
        let Some(first) = episodes.first().cloned() else {
            return Err(Error::refused(format!("The incident {id} is closed already, as {}.", state.name())));
        };
        episodes.retain(|episode| actor.may(Permission::Operator, &episode.part.table));
        if episodes.is_empty() {
            return Err(Permission::Operator.lacking(&format!("for {}", first.part.table.full())));
        }
        let reason = checked_reason(reason)?;
        if let Err(refusal) = self.mode.ensure_writable() {
            let entry = self.accepting(actor, first.stamp, &first.part.headline.change, &[], &reason);
            return self.state.append(refused(entry, &refusal)).and(Err(refusal));
        }
        let mut entries = Vec::new();
        for episode in &episodes {
            entries.extend(self.accepting_all(actor, episode, &reason));
        }
        self.state.append_all(entries)?;
        self.get(actor, id)
    }

    /// The table may be unreadable or gone by now. The record then has to do.
    fn accepting_all(&self, actor: &Actor, episode: &Episode, reason: &str) -> Vec<LedgerRecord> {
        let known = self.table_of(episode);
        let live = known.and_then(|known| self.load(actor, &known).ok()).map(|table| table.summary().flagged);
        let changes = episode.part.changes.iter().chain(live.iter().flatten());
        let changes: HashMap<_, _> = changes.map(|change| (&change.key, change)).collect();
        let mut entries = Vec::new();
        for key in &episode.open_keys {
            let change = changes.get(key);
            let flags = change.map_or(&[][..], |change| &change.flags);
            let mut entry = self.accepting(actor, episode.stamp.clone(), key, flags, reason);
            entry.summary += &format!(" It belongs to the incident {}.", episode.incident);
            entry.accepted_loss = change.and_then(|change| loss_of(change.commit?, flags));
            entries.push(entry);
        }
        entries
    }

    pub(super) fn load(&self, actor: &Actor, known: &KnownTable) -> Result<TableReader> {
        let table = TableReader::of(&self.tables, actor, known, known.handle.load()?, None)?;
        table.annotations()?;
        Ok(table)
    }

    fn accepting(&self, actor: &Actor, table: TableStamp, key: &str, flags: &[Flag], reason: &str) -> LedgerRecord {
        let labels: Vec<_> = flags.iter().map(|flag| flag.label.as_str()).collect();
        let summary = match labels.is_empty() {
            true => format!("Acknowledged {key}."),
            false => format!("Acknowledged {key}: {}.", labels.join(", ")),
        };
        let entry = self.ledger.noting(actor, ActionKind::Acknowledge, Some(table), summary);
        LedgerRecord { reason: reason.to_owned(), history_key: Some(key.to_owned()), ..entry }
    }
}

fn loss_of(commit: SnapshotId, flags: &[Flag]) -> Option<AcceptedLoss> {
    Some(AcceptedLoss { commit, lost_per_million: flags.iter().find_map(|flag| flag.lost_per_million)? })
}

fn refused(entry: LedgerRecord, refusal: &Error) -> LedgerRecord {
    let (event, summary) = (JobState::after(refusal).into(), refusal.message.clone());
    LedgerRecord { event, summary, error: Some(refusal.clone()), ..entry }
}
