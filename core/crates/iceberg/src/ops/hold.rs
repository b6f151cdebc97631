//! Places and releases legal holds, and the tags that back them.

use lakeward_model::{ChangeDetail, Edit, Error, Hold, HoldRequest, Preview, RefKind, Result, Warning};
use lakeward_table::{
    holds,
    holds::{PROPERTY, WHOLE_TABLE},
};

use super::{Draft, metadata_change, metadata_change::Edits, preview, refs::new_ref};
use crate::{
    Table,
    inventory::Inventory,
    spec::{metadata::TableMetadata, snapshot::SnapshotRef, update::Update},
};

impl TableMetadata {
    pub(crate) fn holds(&self) -> Vec<Hold> {
        let is_tag = |tag: &String| self.refs.get(tag).is_some_and(|target| target.kind == RefKind::Tag);
        let backed = |hold: Hold| Hold { tag: Some(tag_of(&hold.name)).filter(is_tag), ..hold };
        holds::among(&self.properties).into_iter().map(backed).collect()
    }

    pub(crate) fn ensure_not_held(&self) -> Result<()> {
        lakeward_gc::ensure_not_held(&self.properties)
    }

    pub(super) fn ensure_backs_no_hold(&self, name: &str) -> Result<()> {
        match self.holds().into_iter().find(|hold| hold.tag.as_deref() == Some(name)) {
            Some(hold) => Err(Error::refused(format!(
                "The tag {name} backs the legal hold {}, and goes when that is released.",
                hold.name
            ))),
            None => Ok(()),
        }
    }
}

pub(super) fn plan(table: &Table, request: &HoldRequest, basis: Option<i64>) -> Result<Draft> {
    let (metadata, name) = (&*table.metadata, holds::checked_name(request)?);
    let named = request.snapshot.as_deref().map(|reference| table.resolve(reference)).transpose()?;
    let head =
        || metadata.ancestry(metadata.head_id()?).find(|snapshot| basis.is_none_or(|basis| basis == snapshot.id));
    let target = named.or_else(|| head().filter(|_| request.tag));
    if request.tag && target.is_none() {
        return Err(Error::refused("The table has no snapshot that a tag could hold."));
    }
    let damage = target.and_then(|target| Inventory::existing(table, target).err());
    let subject = named.map_or("this table".to_owned(), |snapshot| snapshot.describe());
    let (held, tagged, release) =
        (named.map(|snapshot| snapshot.id), target.filter(|_| request.tag).map(|target| target.id), request.release);
    let work_out = {
        let name = name.clone();
        move |table: &Table| {
            if release { released(&table.metadata, &name) } else { placed(&table.metadata, &name, held, tagged) }
        }
    };
    let shown = work_out(table)?.shown;

    let [title, summary, done] = holds::wording(&name, &subject, release);
    let warnings = [
        (!release && !request.tag).then(|| {
            Warning::new(
                "Other tools do not know of this hold.",
                "Spark or Trino could still expire what it covers. A tag keeps one snapshot from them too.",
            )
        }),
        (request.tag && held.is_none()).then(|| {
            Warning::new("The tag holds only the current snapshot.", "Other tools could still expire the older ones.")
        }),
        damage.map(|cause| Warning::new("Some of that snapshot is lost already.", cause.message)),
    ];
    let preview = Preview {
        reversibility: if release { "can be placed again until an expiry runs" } else { "can be released" }.to_owned(),
        warnings: warnings.into_iter().flatten().collect(),
        ..preview(&title, summary, ChangeDetail { edits: shown.clone(), ..ChangeDetail::default() })
    };
    Ok(metadata_change::draft(target.map_or(0, |target| target.id), preview, shown, done, work_out))
}

fn placed(metadata: &TableMetadata, name: &str, held: Option<i64>, tagged: Option<i64>) -> Result<Edits> {
    let key = format!("{PROPERTY}{name}");
    if metadata.properties.contains_key(&key) {
        return Err(holds::taken(name));
    }
    if let Some(id) = held.or(tagged).filter(|id| metadata.snapshot(*id).is_none()) {
        return Err(Error::stale(format!("Snapshot {id} has expired since the plan was made.")).unchanged());
    }
    if tagged.is_none() && metadata.refs.contains_key(&tag_of(name)) {
        return Err(Error::refused(format!(
            "The ref {} would be taken for this hold's own. Choose another name.",
            tag_of(name)
        )));
    }
    let value = held.map_or(WHOLE_TABLE.to_owned(), |id| id.to_string());
    let mut edits = Edits {
        shown: vec![Edit::new(format!("property {key}"), None, Some(value.clone()))],
        updates: vec![Update::SetProperty(key, value)],
    };
    if let Some(id) = tagged {
        let (tag, ageless) =
            (tag_of(name), SnapshotRef { max_ref_age_ms: Some(i64::MAX), ..SnapshotRef::new(RefKind::Tag, id) });
        edits.shown.push(Edit::new(format!("tag {tag}"), None, Some(format!("snapshot {id}"))));
        edits.updates.extend([new_ref(metadata, &tag, RefKind::Tag, id)?, Update::SetRetention(tag, ageless)]);
    }
    Ok(edits)
}

fn released(metadata: &TableMetadata, name: &str) -> Result<Edits> {
    let hold = metadata.holds().into_iter().find(|hold| hold.name == name);
    let hold = hold.ok_or_else(|| holds::absent(name))?;
    let key = format!("{PROPERTY}{name}");
    let mut edits = Edits {
        shown: vec![Edit::new(format!("property {key}"), metadata.properties.get(&key).cloned(), None)],
        updates: vec![Update::RemoveProperty(key)],
    };
    if let Some(tag) = hold.tag {
        edits.shown.push(Edit::new(
            format!("tag {tag}"),
            metadata.refs.get(&tag).map(|target| format!("snapshot {}", target.snapshot_id)),
            None,
        ));
        edits.updates.push(Update::RemoveRef(tag));
    }
    Ok(edits)
}

fn tag_of(name: &str) -> String {
    format!("hold-{name}")
}
