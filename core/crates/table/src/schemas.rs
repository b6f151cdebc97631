//! The differences between two schemas, by field id.

use std::collections::HashMap;

use lakeward_model::{Column, Edit, SchemaChange, SchemaChangeKind as Kind, SchemaVersion, Since};

/// A column in its place.
struct Placed<'a> {
    column: &'a Column,
    parent: Option<i32>,
    /// Among its siblings.
    position: usize,
    /// Itself and all that it holds.
    subtree: &'a [Column],
}

/// Both list each parent before its children. Of a struct that was added or dropped, only the struct itself is reported.
pub fn changes(old: &[Column], new: &[Column]) -> Vec<SchemaChange> {
    fn by_id<'a>(fields: &'a [Placed<'a>]) -> HashMap<i32, &'a Placed<'a>> {
        fields.iter().map(|placed| (placed.column.id, placed)).collect()
    }
    let (old_fields, new_fields) = (place(old, None), place(new, None));
    let (before, after) = (by_id(&old_fields), by_id(&new_fields));
    let is_outermost_missing = |placed: &Placed<'_>, other: &HashMap<i32, _>| {
        !other.contains_key(&placed.column.id) && placed.parent.is_none_or(|parent| other.contains_key(&parent))
    };
    let mut changes = Vec::new();
    let mut note = |kind, column: &Column, before: Option<String>, after: Option<String>| {
        if before != after {
            changes.push(SchemaChange { kind, field_id: column.id, path: column.path.clone(), before, after });
        }
    };
    for placed in old_fields.iter().filter(|placed| is_outermost_missing(placed, &after)) {
        note(Kind::Dropped, placed.column, Some(whole_type(placed.subtree)), None);
    }
    let moved = moved_fields(&new_fields, &before);
    for now in &new_fields {
        let Some(was) = before.get(&now.column.id) else {
            if is_outermost_missing(now, &before) {
                let default = default_of(now.column).map(|default| format!(", default {default}")).unwrap_or_default();
                note(Kind::Added, now.column, None, Some(format!("{}{default}", whole_type(now.subtree))));
            }
            continue;
        };
        let mut compare =
            |kind, read: fn(&Column) -> Option<String>| note(kind, now.column, read(was.column), read(now.column));
        if was.column.name != now.column.name {
            compare(Kind::Renamed, |column| Some(column.path.clone()));
        }
        compare(Kind::Type, |column| Some(column.type_name.clone()));
        compare(Kind::Nullability, |column| Some(if column.required { "required" } else { "optional" }.to_owned()));
        compare(Kind::Default, default_of);
        compare(Kind::Doc, |column| column.doc.clone().filter(|doc| !doc.is_empty()));
        compare(Kind::Identifier, |column| Some(if column.identifier { "yes" } else { "no" }.to_owned()));
        if moved.contains(&now.column.id) {
            note(Kind::Moved, now.column, Some((was.position + 1).to_string()), Some((now.position + 1).to_string()));
        }
    }
    changes
}

/// Each of the outermost columns, with all that it holds.
fn subtrees(columns: &[Column]) -> impl Iterator<Item = &[Column]> {
    let depth = columns.first().map_or(0, |first| first.depth);
    columns.chunk_by(move |_, next| next.depth > depth)
}

fn place(columns: &[Column], parent: Option<i32>) -> Vec<Placed<'_>> {
    let mut all = Vec::new();
    for (position, subtree) in subtrees(columns).enumerate() {
        all.push(Placed { column: &subtree[0], parent, position, subtree });
        all.extend(place(&subtree[1..], Some(subtree[0].id)));
    }
    all
}

/// Of the first column with all that it holds, like `list<struct<n: int>>`.
fn whole_type(subtree: &[Column]) -> String {
    let typed = |child: &[Column]| format!("{}{}", whole_type(child), if child[0].required { " not null" } else { "" });
    let (kind, children): (_, Vec<_>) = (subtree[0].type_name.as_str(), subtrees(&subtree[1..]).collect());
    match (kind, children.as_slice()) {
        ("struct", fields) => {
            let fields: Vec<_> = fields.iter().map(|field| format!("{}: {}", field[0].name, typed(field))).collect();
            format!("struct<{}>", fields.join(", "))
        }
        (_, [element]) => format!("{kind}<{}>", typed(element)),
        (_, [key, value]) => format!("{kind}<{}, {}>", whole_type(key), typed(value)),
        _ => kind.to_owned(),
    }
}

fn default_of(column: &Column) -> Option<String> {
    match (&column.initial_default, &column.write_default) {
        (Some(initial), Some(write)) if initial != write => Some(format!("{write} ({initial} in older rows)")),
        (Some(initial), None) => Some(format!("none ({initial} in older rows)")),
        (_, write) => write.clone(),
    }
}

/// The fewest fields whose moving explains the new order: all but a longest run still in the old one.
fn moved_fields(new_fields: &[Placed<'_>], before: &HashMap<i32, &Placed<'_>>) -> Vec<i32> {
    let mut siblings: HashMap<Option<i32>, Vec<(i32, usize)>> = HashMap::new();
    for now in new_fields {
        siblings
            .entry(now.parent)
            .or_default()
            .extend(before.get(&now.column.id).map(|was| (now.column.id, was.position)));
    }
    let mut moved = Vec::new();
    for fields in siblings.values().filter(|fields| !fields.is_sorted_by_key(|(_, position)| *position)) {
        let mut run_lengths: Vec<usize> = Vec::new();
        for (_, position) in fields {
            let longest_before = fields
                .iter()
                .zip(&run_lengths)
                .filter(|((_, earlier), _)| earlier < position)
                .map(|(_, length)| *length)
                .max();
            run_lengths.push(1 + longest_before.unwrap_or(0));
        }
        let mut wanted = run_lengths.iter().copied().max().unwrap_or(0);
        for ((id, _), length) in fields.iter().zip(run_lengths).rev() {
            if length == wanted { wanted -= 1 } else { moved.push(*id) }
        }
    }
    moved
}

/// The same differences, as a plan lists them.
pub fn edits(changes: Vec<SchemaChange>) -> Vec<Edit> {
    let edit = |SchemaChange { kind, path, before, after, .. }| {
        let aspect = match kind {
            Kind::Added | Kind::Dropped => "column",
            Kind::Renamed => "name of",
            Kind::Type => "type of",
            Kind::Nullability => "nullability of",
            Kind::Default => "default of",
            Kind::Doc => "comment on",
            Kind::Moved => "position of",
            Kind::Identifier => "identifier role of",
        };
        Edit::new(format!("{aspect} {path}"), before, after)
    };
    changes.into_iter().map(edit).collect()
}

/// One of a table's schemas, as its format knows it.
pub struct KnownSchema {
    pub id: i32,
    pub since: Option<Since>,
    pub snapshots: u64,
    pub columns: Vec<Column>,
}

/// Each compared with the one before it, newest first.
pub fn versions(oldest_first: impl Iterator<Item = KnownSchema>, current_id: i32) -> Vec<SchemaVersion> {
    let mut versions: Vec<SchemaVersion> = Vec::new();
    for KnownSchema { id, since, snapshots, columns } in oldest_first {
        let previous = versions.last();
        let changes = previous.map(|previous| changes(&previous.columns, &columns)).unwrap_or_default();
        let compared_with = previous.map(|previous| previous.id);
        versions.push(SchemaVersion {
            id,
            current: id == current_id,
            since,
            snapshots,
            columns,
            compared_with,
            changes,
        });
    }
    versions.reverse();
    versions
}
