//! Places and releases legal holds, on the table or on one version.

use std::sync::Arc;

use lakeward_model::{
    ActionKind, ChangeDetail, Edit, HoldRequest, Preview, Receipt, ReceiptDetail, Result, SnapshotId, Warning,
};
use lakeward_table::{
    holds,
    holds::{PROPERTY, WHOLE_TABLE},
    linear::resolve,
    plan::{Draft, Fingerprint},
};
use serde_json::json;

use super::preview;
use crate::{
    actions::Metadata,
    check,
    commit::{Proposal, commit},
    table::Table,
};

pub(super) fn plan(table: &Arc<Table>, request: &HoldRequest) -> Result<Draft> {
    let (name, release) = (holds::checked_name(request)?, request.release);
    let held = request.snapshot.as_deref().map(|reference| table.at(resolve(&**table, reference)?)).transpose()?;
    let damage = held
        .iter()
        .flat_map(|held| held.files())
        .find_map(|add| check::fault(table, add, false).transpose())
        .transpose()?;
    let version = held.map(|held| held.version);
    let [title, summary, done] = holds::wording(
        &name,
        &version.map_or("this table".to_owned(), |version| format!("version {version}")),
        release,
    );
    let (key, value) =
        (format!("{PROPERTY}{name}"), version.map_or(WHOLE_TABLE.to_owned(), |version| version.to_string()));
    let parameters = match release {
        true => vec![("properties", json!([key]).to_string())],
        false => vec![("properties", json!({&key: value}).to_string())],
    };
    let work_out = move |latest: &Table| -> Result<(Metadata, Edit)> {
        version.map(|version| latest.at(version)).transpose()?;
        let (mut metadata, subject) = (Metadata::clone(&latest.head.metadata), format!("property {key}"));
        match if release {
            metadata.configuration.remove(&key)
        } else {
            metadata.configuration.insert(key.clone(), value.clone())
        } {
            None if release => Err(holds::absent(&name)),
            Some(_) if !release => Err(holds::taken(&name)),
            before => Ok((metadata, Edit::new(subject, before, (!release).then(|| value.clone())))),
        }
    };
    let (edit, mut fingerprint) = (work_out(table)?.1, Fingerprint::default());
    fingerprint.add(format!("{edit:?}"));
    let warnings = [
        (!release).then(|| {
            Warning::new(
                "Other tools do not know of this hold.",
                "Their vacuum and log clean-up could still delete what it covers.",
            )
        }),
        Some(Warning::new(
            "A hold is a table property.",
            "Writers that are running fail once on the change of metadata.",
        )),
        damage.map(|(_, cause)| Warning::new("Some of that version is lost already.", cause)),
    ];
    let preview = Preview {
        reversibility: if release { "can be placed again until a vacuum runs" } else { "can be released" }.to_owned(),
        warnings: warnings.into_iter().flatten().collect(),
        ..preview(&title, summary, ChangeDetail { edits: vec![edit], ..ChangeDetail::default() })
    };
    let table = table.clone();
    let apply = Box::new(move |provenance, monitor: &dyn lakeward_storage::Monitor| {
        commit(&table, ActionKind::Hold, &provenance, monitor, |latest| {
            let ((metadata, edit), snapshot) = (work_out(latest)?, Some(SnapshotId(latest.head.version + 1)));
            let detail = ReceiptDetail::Change {
                snapshot,
                edits: vec![edit],
                added_files: 0,
                added_rows: 0,
                removed_files: 0,
                removed_rows: 0,
            };
            Ok(Proposal {
                operation: if release { "UNSET TBLPROPERTIES" } else { "SET TBLPROPERTIES" },
                parameters: parameters.clone(),
                metrics: Vec::new(),
                adds: Vec::new(),
                removes: Vec::new(),
                metadata: Some(metadata),
                receipt: Receipt {
                    summary: done.clone(),
                    figures: Vec::new(),
                    warnings: Vec::new(),
                    metadata_file: None,
                    detail,
                },
            })
        })
    });
    Ok(Draft { basis: 0, fingerprint, preview, apply })
}
