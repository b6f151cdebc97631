//! Flags the tables that the watcher found dropped or replaced.

use std::collections::HashSet;

use lakeward_model::{
    ActionKind, Change, Flag, FlagKind, Format, IncidentState, LedgerRecord, RegisterRequest, Request, Result, Undoing,
    UndoingKind,
};

use super::{Episode, IncidentRecord, episode::Sighting};
use crate::tables::flags::of_entry;

impl IncidentRecord {
    pub(crate) fn note_lost_tables(&self) -> Result<()> {
        let is_accepted = |episode: &Episode| episode.part.state == IncidentState::Acknowledged;
        let accepted = self.pick(|episode| is_accepted(episode).then(|| episode.cause.clone()))?;
        let accepted = HashSet::<String>::from_iter(accepted);
        // The names under which somebody has accepted that a table is rebuilt.
        let mut rebuilt = HashSet::new();
        for record in self.state.lost_tables()? {
            let change = record.observation.as_ref().map(|observation| &observation.change);
            let is_replaced = matches!(change, Some(Change::Replaced { .. }));
            if is_replaced && rebuilt.contains(&record.table.full_name()) {
                continue;
            }
            let is_acknowledged = accepted.contains(&format!("dropped-{}", record.sequence))
                || self.note_lost_table(&record, is_replaced)?;
            if is_replaced && is_acknowledged {
                rebuilt.insert(record.table.full_name());
            }
        }
        // An entry that has been sealed is no longer among those.
        self.heed_acknowledgements(Episode::is_of_lost_table)
    }

    /// Returns whether it is acknowledged.
    fn note_lost_table(&self, record: &LedgerRecord, is_replaced: bool) -> Result<bool> {
        let mut namings = self.state.namings_at(&record.table.location)?;
        namings.retain(|naming| naming.table.uuid == record.table.uuid);
        let mut ended = namings.iter().filter(|naming| naming.until_ms == Some(record.at_ms));
        let Some(naming) = ended.clone().find(|naming| naming.table.name == record.table.name).or(ended.next()) else {
            return Ok(false);
        };
        let (table, Some(source)) =
            self.sources.recorded_name(&naming.table, &naming.address, naming.own_name.as_deref())
        else {
            return Ok(false);
        };
        let stamp = self.ledger.directory.stamp_of(naming);
        let annotations = self.ledger.recorded_annotations(&stamp, || vec![table.clone()])?;
        if annotations.expectations.mutes(FlagKind::DroppedTable, None) {
            return Ok(false);
        }
        let (title, label) = match is_replaced {
            true => ("The table was replaced by another", "replaced the table"),
            false => ("The table was dropped", "dropped the table"),
        };
        let why = format!("{} Its files may still be in {}.", record.summary, record.table.location);
        let is_back = namings.iter().any(|naming| naming.since_ms > record.at_ms);
        let flag = Flag {
            undone: is_back.then_some(Undoing { kind: UndoingKind::Restored, by: None }),
            ..Flag::new(FlagKind::DroppedTable, label.to_owned(), why, "any table that is gone".to_owned())
        };
        let mut change = of_entry(record, "dropped", title, flag);
        change.flags = annotations.acknowledged(&change.key, change.flags);
        let is_acknowledged = annotations.acknowledgements.contains_key(&change.key);
        let began = self.state.observed(&stamp.location, &["began"])?.pop().and_then(|record| record.observation);
        let format = began.map_or(Format::Iceberg, |began| began.format());
        if format.has(ActionKind::Register) && naming.address.catalog.is_some() && !is_replaced {
            change.undo = Some(Request::Register(RegisterRequest::default()));
        }
        self.note(&Sighting {
            table: &table,
            format,
            source: &source,
            stamp: &stamp,
            changes: &[change],
            annotations: &annotations,
            current: None,
            whole: None,
        })?;
        Ok(is_acknowledged)
    }
}
