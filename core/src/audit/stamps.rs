//! How the ledger, jobs and approvals name a table, and which table of the sources they mean.

use lakeward_format::Table;
use lakeward_model::{TableId, TableStamp};

use crate::{Lakeward, sources::KnownTable};

impl KnownTable {
    pub(crate) fn stamp(&self, table: &dyn Table) -> TableStamp {
        let TableStamp { location, uuid, .. } = table.stamp("");
        TableStamp { uuid, ..self.provisional_stamp(location) }
    }

    /// Without the uuid, which only reading the table tells.
    pub(crate) fn provisional_stamp(&self, location: String) -> TableStamp {
        let source = if self.source.is_empty() { None } else { Some(self.name.source.clone()) };
        TableStamp { source, name: self.name.qualified(), location, uuid: None }
    }
}

impl Lakeward {
    /// The id of a recorded table, if one of the sources still has it.
    pub(crate) fn served_id(&self, table: &TableStamp) -> Option<TableId> {
        let listing = self.0.sources.listing_at_hand();
        let mut there = listing.tables.iter().filter(|known| {
            known.folder.as_ref().is_some_and(|folder| folder.as_str() == table.location)
                && !self.is_another(known, table)
        });
        let of_that_name = there.clone().find(|known| known.name.qualified() == table.name);
        of_that_name.or_else(|| there.next()).map(|known| known.name.id.clone())
    }

    /// Whether a table in the folder of a recorded one was seen to be another: its successor, or one beside it.
    pub(crate) fn is_another(&self, known: &KnownTable, table: &TableStamp) -> bool {
        let namings = self.0.state.namings_at(&table.location).unwrap_or_default();
        let Some(now) = namings.iter().find(|naming| naming.until_ms.is_none() && naming.address == known.address)
        else {
            return false;
        };
        // A table that was never looked at may be newer than the last look at that address.
        let was_seen = namings.iter().any(|naming| naming.table.uuid == table.uuid);
        table.uuid.is_some() && was_seen && now.table.uuid != table.uuid
    }
}
