//! The flagged changes of main that wait for somebody to accept them or take them back.

use std::cmp::Reverse;

use lakeward_model::Standing;
use lakeward_table::{findings::suspicious_title, flags, flags::OpenFlag};

use super::{
    Commits,
    events::{Timeline, schema_key},
    schema_changes,
};
use crate::spec::schema::Schema;

impl Commits<'_> {
    /// Commits come first, newest first.
    pub(crate) fn open_flags(&self) -> Vec<OpenFlag> {
        let mut open = Vec::new();
        for last in self.changes().rev().filter(|snapshot| self.standing(snapshot) == Standing::Main) {
            if let Some(flag) = self.flags_of(last.id).iter().find(|flag| flag.is_open()) {
                open.push(OpenFlag {
                    key: last.id.to_string(),
                    flag: flag.clone(),
                    title: suspicious_title(&self.describe_change(last).operation, last.timestamp_ms, flag),
                    commit: Some(last.id),
                    before: self.before(last).map(|before| before.id),
                });
            }
        }
        open.extend(self.dropped_columns());
        open
    }

    /// Only while a retained snapshot predates the drop; older ones are history.
    fn dropped_columns(&self) -> Vec<OpenFlag> {
        let Some(oldest) = self.oldest_first.first().filter(|_| self.may_have_dropped_columns()) else {
            return Vec::new();
        };
        let mut rows = Timeline::of(self.table).schema_rows(self);
        rows.retain(|(_, row)| oldest.timestamp_ms < row.at_ms);
        rows.sort_by_key(|(_, row)| Reverse(row.at_ms));
        let mut open = Vec::new();
        for (id, row) in rows {
            if let Some(flag) = row.flags().iter().find(|flag| flag.is_open()).cloned() {
                let mut main = self.metadata.ancestry(self.metadata.head_id().unwrap_or(-1));
                let before = main.find(|snapshot| snapshot.timestamp_ms < row.at_ms).map(|snapshot| snapshot.id);
                let title = format!("Schema {id} {}", flag.label);
                open.push(OpenFlag { key: row.key, flag, title, commit: None, before });
            }
        }
        open
    }

    /// Spares most tables the reading of their metadata log, which alone tells which schema followed which.
    fn may_have_dropped_columns(&self) -> bool {
        let (metadata, current) = (self.metadata, self.metadata.schema());
        let oldest_in_use =
            metadata.snapshots.iter().filter_map(|snapshot| snapshot.schema_id).min().unwrap_or(i32::MAX);
        let steps = metadata.schemas.windows(2).map(|pair| (&pair[0], &pair[1]));
        let acknowledged = |schema: &Schema| self.annotations.acknowledgements.get(&schema_key(schema.schema_id));
        // Java goes back to an earlier schema if a drop leads to the same columns, and can do so more than once.
        let since_ms = acknowledged(current).map_or(i64::MIN, |acknowledged| acknowledged.at_ms);
        let unseen =
            metadata.ancestry(metadata.head_id().unwrap_or(-1)).take_while(|on_main| on_main.timestamp_ms > since_ms);
        let left = unseen.filter_map(|on_main| on_main.schema_id).max().filter(|id| *id > current.schema_id);
        steps
            .filter(|(_, after)| oldest_in_use < after.schema_id && after.schema_id <= current.schema_id)
            .filter(|(_, after)| acknowledged(after).is_none())
            .chain(left.and_then(|id| Some((metadata.schema_by_id(id)?, current))))
            .any(|(before, after)| !flags::of_schema(&schema_changes(before, after)).is_empty())
    }
}
