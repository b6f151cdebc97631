//! Places and releases legal holds, and the tags that back them.

use lakeward_model::{Edit, Error, Hold, HoldRequest, RefKind, Result, Warning};
use lakeward_table::holds;

use super::{
    Draft,
    metadata_change::{self, Edits},
    refs::new_ref,
};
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
    let damage = target.and_then(|target| Inventory::existing(table, target, |_| false).err());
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

    let (mut preview, done) = holds::describe(&name, &subject, release, "an expiry", shown.clone());
    if !release && !request.tag {
        let detail = "Spark or Trino could still expire what it covers. A tag keeps one snapshot from them too.";
        preview.warn("Other tools do not know of this hold.", detail);
    }
    if request.tag && held.is_none() {
        preview.warn("The tag holds only the current snapshot.", "Other tools could still expire the older ones.");
    }
    preview.warnings.extend(damage.map(|cause| Warning::new("Some of that snapshot is lost already.", cause.message)));
    Ok(metadata_change::draft(target.map_or(0, |target| target.id), preview, shown, done, work_out))
}

fn placed(metadata: &TableMetadata, name: &str, held: Option<i64>, tagged: Option<i64>) -> Result<Edits> {
    let (key, edit) = holds::place(&metadata.properties, name, held)?;
    if let Some(id) = held.or(tagged).filter(|id| metadata.snapshot(*id).is_none()) {
        return Err(Error::stale_plan(format!("Snapshot {id} has expired")));
    }
    if tagged.is_none() && metadata.refs.contains_key(&tag_of(name)) {
        return Err(Error::refused(format!(
            "The ref {} would be taken for this hold's own. Choose another name.",
            tag_of(name)
        )));
    }
    let mut edits =
        Edits { updates: vec![Update::SetProperty(key, edit.after.clone().unwrap_or_default())], shown: vec![edit] };
    if let Some(id) = tagged {
        let (tag, ageless) =
            (tag_of(name), SnapshotRef { max_ref_age_ms: Some(i64::MAX), ..SnapshotRef::new(RefKind::Tag, id) });
        edits.shown.push(Edit::new(format!("tag {tag}"), None, Some(format!("snapshot {id}"))));
        edits.updates.extend([new_ref(metadata, &tag, RefKind::Tag, id)?, Update::SetRetention(tag, ageless)]);
    }
    Ok(edits)
}

fn released(metadata: &TableMetadata, name: &str) -> Result<Edits> {
    let (key, edit) = holds::release(&metadata.properties, name)?;
    let mut edits = Edits { updates: vec![Update::RemoveProperty(key)], shown: vec![edit] };
    if let Some(tag) = metadata.holds().into_iter().find(|hold| hold.name == name).and_then(|hold| hold.tag) {
        let target = metadata.refs.get(&tag).map(|target| format!("snapshot {}", target.snapshot_id));
        edits.shown.push(Edit::new(format!("tag {tag}"), target, None));
        edits.updates.push(Update::RemoveRef(tag));
    }
    Ok(edits)
}

fn tag_of(name: &str) -> String {
    format!("hold-{name}")
}
