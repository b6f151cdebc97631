//! Takes back what one commit did to the rows, and keeps the later commits.

mod doubles;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use doubles::loaded_again;
use lakeward_model::{ActionKind, CommitList, Error, PlanDetail, Result, Undoing, Warning, text};
use lakeward_storage::Location;
use lakeward_table::{
    Annotations,
    linear::{DataFile, Definition, Field, Kind, Step, resolve},
    plan::Draft,
};
use serde_json::Value as Json;

use super::swap::{Copies, Swap};
use crate::{
    commit::{Proposal, commit},
    past::REVERTS,
    replay::Snapshot,
    table::Table,
};

pub(super) fn plan(table: &Arc<Table>, annotations: &Annotations, reference: &str) -> Result<Draft> {
    let version = resolve(&**table, reference)?;
    let (title, actions) = (format!("Revert version {version}"), table.log.commit(version)?);
    if !actions.changes_data() {
        let hint = if actions.metadata.is_some() {
            " To take back a change of the schema or the properties, restore an earlier version."
        } else {
            ""
        };
        return Ok(Draft::nothing(version, &title, format!("Version {version} changed no rows.{hint}")));
    }
    let (before, after) = ((version > 0).then(|| table.at(version - 1)).transpose()?, table.at(version)?);
    let is_replacement =
        before.as_ref().is_some_and(|before| !keeps_all(&before.definition.fields, &after.definition.fields));
    let own = Swap::between(&after, before.as_deref());
    if is_replacement && !own.returning.is_empty() {
        return Err(Error::refused(format!(
            "Version {version} also replaced columns, so the rows that return would lack their values. Restore version {} instead.",
            version - 1
        )).unchanged());
    }
    let mut compared = HashSet::new();
    let mut work_out = move |latest: &Table| -> Result<(Swap, HashSet<Location>)> {
        ensure_certain(latest, version, &own, before.as_deref())?;
        // As they are logged now, which a remove has to repeat.
        let leaving: Option<_> = own.leaving.iter().map(|add| latest.head.live.get(&add.key()).cloned()).collect();
        let leaving = leaving.ok_or_else(|| {
            Error::refused(format!("Not all the files of version {version} are live any more.")).unchanged()
        })?;
        let swap = Swap { returning: own.returning.clone(), leaving };
        let expired = swap.ensure_available(latest, &format!("Reverting version {version}"))?;
        if let Some(before) = &before
            && let Some(doubles) = loaded_again(latest, &swap, [before, &after], &mut compared)?
        {
            let load = doubles.commit.map_or("a later commit".to_owned(), |load| format!("version {load}"));
            return Err(Error::refused(format!(
                "Reverting version {version} would double rows, because the table has got {} since, in files of {load}. \
                 If nothing is missing any more, acknowledge the commit. Otherwise revert the later load first, \
                 or restore an earlier version.",
                doubles.describe()
            )).unchanged());
        }
        Ok((swap, expired))
    };
    let (swap, _) = work_out(table)?;

    let commits = table.log.past().commits(&table.noticed(annotations)).into_iter().rev();
    let (later, reverted): (Vec<_>, Vec<_>) =
        commits.filter(|commit| commit.id.0 >= version).partition(|commit| commit.id.0 > version);
    let mut warnings = Vec::new();
    if actions.metadata.is_some() && version > 0 {
        warnings
            .push(Warning::new("That commit also changed the schema or the properties.", "They stay as they are now."));
    }
    if !actions.transactions.is_empty() {
        let detail = "Its progress is recorded in the log, and a revert leaves that as it is.";
        warnings.push(Warning::new("A streaming writer will not write these rows again.", detail));
    }
    let summary = format!(
        "A new version would take back what version {version} did to the rows, and keep the {}.",
        text::counted(later.len() as u64, "later commit")
    );
    let lists = vec![
        CommitList::new("The commit that is taken back", reverted),
        CommitList::new("Later commits, which stay", later),
    ];
    let detail = PlanDetail::of_change(Vec::new(), lists, swap.files());
    let mut preview = swap.preview(&table.head, &title, summary, detail, warnings);
    preview.add_check("No later commit has rewritten that commit's files, nor, if rows return, deleted or updated any, or loaded them again; checked again before the commit");
    let table = table.clone();
    Ok(Draft::new(version, swap.fingerprint(), preview, move |mut provenance, monitor| {
        provenance.insert(REVERTS.to_owned(), version.to_string());
        Copies::around(&table, monitor, |copies| {
            commit(&table, ActionKind::Revert, &provenance, monitor, |latest| {
                let (swap, expired) = work_out(latest)?;
                let swap = copies.substitute(latest, &swap, &expired)?;
                let proposal =
                    swap.proposal(latest, "REVERT", &format!("Reverted version {version}"), None, Vec::new());
                Ok(Proposal { parameters: vec![("version", version.to_string())], ..proposal })
            })
        })
    }))
}

/// A later delete, update or overwrite never saw the rows that would return, and might have taken them too.
fn ensure_certain(table: &Table, version: i64, swap: &Swap, before: Option<&Snapshot>) -> Result<()> {
    let (head, past) = (&table.head, table.log.past());
    let refusal = |cause: String| {
        Error::refused(format!(
            "Version {version} cannot be reverted alone: {cause}. Restore an earlier version instead."
        ))
        .unchanged()
    };
    let in_the_way = |step: &Step, what: &str| {
        let advice = if step.is_rewrite {
            "Restore an earlier version instead"
        } else {
            "Revert that version first, then this one, and then run it again"
        };
        Error::refused(format!(
            "Version {version} cannot be reverted alone: version {} ({} on {}) {what}. {advice}.",
            step.id,
            step.operation,
            text::time(step.at_ms)
        ))
        .unchanged()
    };
    if let Some(cause) = before.filter(|_| !swap.returning.is_empty()).and_then(|before| misfit(before, head)) {
        return Err(refusal(cause));
    }
    let leaving: HashSet<_> = swap.leaving.iter().map(|add| add.path()).collect();
    let live: HashSet<_> = head.live.values().map(|add| add.path()).filter(|path| !leaving.contains(path)).collect();
    let paths: HashSet<_> = swap.returning.iter().chain(&swap.leaving).map(|add| add.path()).collect();
    let undone: HashMap<i64, Undoing> =
        past.steps.iter().zip(past.undone()).filter_map(|(step, undoing)| Some((step.id, undoing?))).collect();
    if let Some(undoing) = undone.get(&version) {
        return Err(Error::refused(format!("Version {version} has been {} already.", undoing.describe())).unchanged());
    }
    for later in version + 1..=head.version {
        let actions = table.log.commit(later)?;
        let Some((step, [added, removed])) = past.step(later).and_then(|step| Some((step, step.files.as_ref()?)))
        else {
            return Err(refusal(format!("what version {later} did is not known")));
        };
        // A later commit and the one that took it back cancel each other.
        let takes_back_later = step.reverts.is_some_and(|target| target > version)
            || step.restores.is_some_and(|target| target >= version);
        if undone.contains_key(&later) || takes_back_later {
            continue;
        }
        if added.iter().chain(removed).any(|file| paths.contains(&file.path())) {
            return Err(in_the_way(step, "has rewritten, removed or brought back its files"));
        }
        let overwrites =
            step.summary.get("operationParameters.mode").is_some_and(|mode| mode.eq_ignore_ascii_case("overwrite"));
        let selects = overwrites
            || ["DELETE", "UPDATE", "MERGE", "REPLACE", "TRUNCATE", "RESTORE"]
                .iter()
                .any(|word| step.operation.contains(word));
        // Spark calls every batch of a stream a STREAMING UPDATE.
        let selects = selects
            && step
                .summary
                .get("operationParameters.outputMode")
                .is_none_or(|mode| !mode.eq_ignore_ascii_case("append"));
        let removes_rows = actions.removes.iter().any(|remove| remove.data_change);
        if !swap.returning.is_empty() && step.reverts.is_none() && (selects || removes_rows) {
            return Err(in_the_way(step, "changed rows without seeing those that would return"));
        }
    }
    match swap.returning.iter().find(|add| live.contains(&add.path())) {
        Some(add) => Err(refusal(format!("{} is part of the table again", add.path()))),
        None => Ok(()),
    }
}

/// Why files that were written under `before` may not belong in the table as it is now.
fn misfit(before: &Snapshot, head: &Snapshot) -> Option<String> {
    let (old, new) = (&before.definition, &head.definition);
    let stored = |definition: &Definition| -> Vec<_> {
        definition
            .partition_columns
            .iter()
            .map(|name| definition.field(name).map(|field| field.stored_name.clone()))
            .collect()
    };
    if stored(old) != stored(new) {
        return Some("the partitioning has changed since".to_owned());
    }
    if !fits(&old.fields, &new.fields) || (new.matches_by_id && !old.matches_by_id) {
        return Some("the schema has changed since, in a way that the returning rows may not meet".to_owned());
    }
    let is_new = |(key, value): &(&String, &String)| {
        key.starts_with("delta.constraints.") && old.properties.get(*key) != Some(value)
    };
    let constraint = new.properties.iter().find(is_new).map(|(key, _)| key.clone());
    let generated =
        (rules(head).into_iter().find(|rule| !rules(before).contains(rule))).map(|rule| format!("the rule {rule}"));
    constraint
        .or(generated)
        .map(|rule| format!("{rule} has been added since, and the returning rows were never checked against it"))
}

fn keeps_all(old: &[Field], new: &[Field]) -> bool {
    old.iter().all(|was| {
        new.iter().any(|now| now.stored_name == was.stored_name && keeps_all(was.children(), now.children()))
    })
}

/// Every column is either as it was, by its physical name, or new and optional.
fn fits(old: &[Field], new: &[Field]) -> bool {
    new.iter().all(|now| match old.iter().find(|was| was.stored_name == now.stored_name) {
        None => !now.required,
        Some(was) => {
            let is_alike = match (&was.kind, &now.kind) {
                (Kind::Primitive(was, _), Kind::Primitive(now, _)) => was == now,
                (was, now) => std::mem::discriminant(was) == std::mem::discriminant(now),
            };
            is_alike && (was.required || !now.required) && fits(was.children(), now.children())
        }
    })
}

/// The invariants and the expressions of generated and identity columns.
fn rules(snapshot: &Snapshot) -> Vec<String> {
    let schema: Json = serde_json::from_str(&snapshot.metadata.schema_string).unwrap_or_default();
    let of = |field: &Json| {
        ["delta.invariants", "delta.generationExpression", "delta.identity.start"]
            .map(|key| field["metadata"].get(key).map(|rule| format!("{key} {rule}")))
    };
    schema["fields"].as_array().into_iter().flatten().flat_map(of).flatten().collect()
}
