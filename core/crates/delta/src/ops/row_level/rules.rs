//! Whether old rows still fit the table: its columns, their types, its constraints and its generated columns.

use std::sync::Arc;

use lakeward_model::{Error, Result};
use lakeward_rows::Filter;
use lakeward_table::{
    linear::Field,
    merge::{Change, Source},
};
use serde_json::Value as Json;

use super::source::Rows;
use crate::{actions::Add, replay::Snapshot};

#[derive(PartialEq)]
struct Rule {
    name: String,
    /// What every row must meet. For a generated column it names that column too.
    sql: String,
}

/// Refuses unless the files of `start`, and of every later version, can be read with today's columns.
pub(super) fn ensure_comparable(rows: &Rows, start: &Snapshot, reverted: &[i64]) -> Result<()> {
    let (now, past) = (&rows.current.definition, rows.table.log.past());
    let mut before = start.definition.clone();
    for step in past.steps.iter().filter(|step| step.id > start.version && step.id <= rows.head()) {
        let Some(after) = step.definition.clone().filter(|after| !Arc::ptr_eq(after, &before)) else { continue };
        let removes_files = step.files.as_ref().is_none_or(|[_, removed]| !removed.is_empty());
        let loses_values = !keeps_all(&before.fields, &after.fields) && !keeps_all(&before.fields, &now.fields);
        let may_rename = !keeps_all(&after.fields, &before.fields);
        if removes_files && loses_values && (may_rename || reverted.contains(&step.id)) {
            return Err(Error::refused(format!(
                "Version {} replaced columns, so the rows from before it would lack their values. \
                 Bring each back with `lakeward restore --column` first, or roll back to version {} instead.",
                step.id,
                step.id - 1
            ))
            .unchanged());
        }
        let mut kept = lakeward_table::linear::Definition::clone(&before);
        kept.fields.retain(|old| now.fields.iter().any(|field| field.stored_name == old.stored_name));
        if now.holding(&kept).fields != now.fields || (now.matches_by_id && !before.matches_by_id) {
            return Err(Error::refused(format!(
                "A column has had another type since version {}, so the rows of then and now cannot be compared. Roll back instead.",
                step.id - 1
            )).unchanged());
        }
        before = after;
    }
    Ok(())
}

/// Checks the arriving rows against the rules that are newer than `start`, and those that span old and new cells.
pub(super) fn ensure_met(rows: &Rows, change: &Change<Arc<Add>>, start: &Snapshot) -> Result<()> {
    let (old, fields) = (rules(start), rows.columns().own_fields());
    let (changed, kept) = (change.changed_columns(), change.kept_columns());
    let mut checks = Vec::new();
    for rule in rules(&rows.current).into_iter().filter(|_| change.arriving_rows() > 0) {
        let words: Vec<&str> = rule.sql.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_named = |column: &&str| {
            column
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .all(|part| words.iter().any(|word| word.eq_ignore_ascii_case(part)))
        };
        let cause = if !old.contains(&rule) {
            "has been added since"
        } else if changed.iter().any(is_named) && kept.iter().any(is_named) {
            "spans cells that would get old values and cells that keep later ones"
        } else {
            continue;
        };
        match Filter::parse(&rule.sql, &fields) {
            Ok(filter) => checks.push((rule.name, filter)),
            Err(_) => {
                return Err(Error::refused(format!(
                    "The rule {} {cause}, and Lakeward cannot check the rows against it. \
                     Drop it for the time, or write the rows with an engine.",
                    rule.name
                ))
                .unchanged());
            }
        }
    }
    if checks.is_empty() {
        return Ok(());
    }
    change.each_arriving(rows, |_| false, &mut |batch| {
        for (name, filter) in &checks {
            if filter.matches(&batch)?.count_set_bits() < batch.num_rows() {
                return Err(Error::refused(format!(
                    "Some of the rows would break the rule {name}. Leave them out with a condition, or drop the rule."
                ))
                .unchanged());
            }
        }
        Ok(())
    })
}

fn keeps_all(old: &[Field], new: &[Field]) -> bool {
    old.iter().all(|was| {
        new.iter().any(|now| now.stored_name == was.stored_name && keeps_all(was.children(), now.children()))
    })
}

fn rules(snapshot: &Snapshot) -> Vec<Rule> {
    let constraints = snapshot.metadata.configuration.iter().filter(|(key, _)| key.starts_with("delta.constraints."));
    let mut rules: Vec<Rule> = constraints.map(|(key, sql)| Rule { name: key.clone(), sql: sql.clone() }).collect();
    let schema: Json = serde_json::from_str(&snapshot.metadata.schema_string).unwrap_or_default();
    add_column_rules(&schema, &[], &mut rules);
    rules
}

fn add_column_rules(holder: &Json, parents: &[&str], rules: &mut Vec<Rule>) {
    for field in holder["fields"].as_array().into_iter().flatten() {
        let path = [parents, &[field["name"].as_str().unwrap_or_default()]].concat();
        let quoted =
            |path: &[&str]| Vec::from_iter(path.iter().map(|name| format!("`{}`", name.replace('`', "``")))).join(".");
        let (column, info) = (quoted(&path), &field["metadata"]);
        let mut add = |kind: &str, sql: String| rules.push(Rule { name: format!("{kind} of {}", path.join(".")), sql });
        if field["nullable"] == false || info.get("delta.identity.start").is_some() {
            let unless = if parents.is_empty() { String::new() } else { format!(" OR {} IS NULL", quoted(parents)) };
            add("NOT NULL", format!("{column} IS NOT NULL{unless}"));
        }
        if let Some(sql) = info["delta.generationExpression"].as_str() {
            add("delta.generationExpression", format!("{column} <=> ({sql})"));
        }
        if let Some(invariant) = info["delta.invariants"].as_str() {
            let parsed: Json = serde_json::from_str(invariant).unwrap_or_default();
            add("delta.invariants", parsed["expression"]["expression"].as_str().unwrap_or(invariant).to_owned());
        }
        add_column_rules(&field["type"], &path, rules);
    }
}
