//! The flags that wait for somebody, and those of a schema.

use lakeward_model::{Flag, FlagKind, SchemaChange, SchemaChangeKind, text::counted};

/// A change on main that nobody has accepted or taken back.
#[derive(Clone, Debug)]
pub struct OpenFlag {
    /// Of its row in the history.
    pub key: String,
    /// The gravest of its flags.
    pub flag: Flag,
    pub title: String,
    /// The last snapshot of the change. A change of an Iceberg schema makes none.
    pub commit: Option<i64>,
    /// The snapshot just before the whole change, if that is retained.
    pub before: Option<i64>,
}

pub fn of_schema(changes: &[SchemaChange]) -> Vec<Flag> {
    let dropped = changes.iter().filter(|change| change.kind == SchemaChangeKind::Dropped);
    let dropped: Vec<_> = dropped.map(|change| change.path.as_str()).collect();
    if dropped.is_empty() {
        return Vec::new();
    }
    let label = format!("dropped {}", counted(dropped.len() as u64, "column"));
    let why = format!(
        "Dropped {}. Queries no longer see those values, a new column of the same name starts empty, and a compaction discards them.",
        dropped.join(", ")
    );
    vec![Flag::new(FlagKind::DroppedColumn, label, why, "any dropped column".to_owned())]
}
