//! How the ledger, jobs and approvals name a table.

use lakeward_format::Table;
use lakeward_model::TableStamp;

use crate::sources::KnownTable;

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
