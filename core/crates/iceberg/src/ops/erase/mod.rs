//! Erases rows. One commit gives each ref that has them a new snapshot without them, and expires every snapshot that
//! holds them or tells of them. Their files go later, in [`finish`].

mod commit;
mod finish;
mod rewrite;
mod search;
mod strays;
mod survey;

use std::collections::HashSet;

pub(crate) use finish::finish;
use lakeward_gc::{Erasing, Guard};
use lakeward_model::{CommitList, Edit, EraseRequest, Figure, RefKind, Result, Warning, text, text::counted};
use lakeward_storage::{Location, Resolver};
use lakeward_table::erase::{Findings, Place};
use search::Search;
use survey::Survey;

use super::Draft;
use crate::{Annotations, Table, data::ensure_placeable, inspect::Commits, spec::snapshot::MAIN};

pub(super) fn plan(table: &Table, annotations: &Annotations, request: &EraseRequest) -> Result<Draft> {
    let (search, guard) = (Search::new(table, &request.filter, false)?, Guard::new(annotations));
    let survey = Survey::of(table, &search)?;
    survey.ensure_permitted(table, annotations, &search)?;
    let mut findings = Findings::default();
    let files = describe_files(table, &search, &survey, &mut findings)?;
    let strays = strays::Found::in_table(table, &search, &guard, annotations, &survey.expiring)?;
    strays.describe(table.now_ms(), &mut findings);
    Erasing::ensure_unshared(&guard, files.iter().chain(strays.locations()))?;
    describe_history(table, annotations, &survey, &mut findings);

    let (fingerprint, preview, annotations) =
        (findings.fingerprint(request), findings.preview(request), annotations.clone());
    Ok(Draft::new(0, fingerprint, preview, move |base, provenance, monitor| {
        let noting = (monitor, &mut commit::Notes::default());
        commit::apply(base, &annotations, (&search, &survey), &provenance, noting, |main| findings.receipt(main))
    }))
}

/// Returns the real locations of those that are to go.
fn describe_files(table: &Table, search: &Search, survey: &Survey, findings: &mut Findings) -> Result<Vec<Location>> {
    let (mut of_main, mut of_refs) = (Default::default(), HashSet::new());
    for (name, head) in survey.refs_to_move(table) {
        let files = rewrite::live_matches(table, search, survey, head)?;
        let rows: u64 = files.values().sum();
        let kind = if table.metadata.refs[name].kind == RefKind::Tag { "tag" } else { "branch" };
        let before = format!("snapshot {}, with {}", head.id, counted(rows, "matching row"));
        findings.edits.push(Edit::new(
            format!("{kind} {name}"),
            Some(before),
            Some("a new snapshot without them".to_owned()),
        ));
        of_refs.extend(files.keys().cloned());
        if name == MAIN {
            (findings.live_rows, of_main) = (rows, files);
        }
    }
    if !of_refs.is_empty() {
        ensure_placeable(table)?;
    }
    let data = survey.data.iter().map(|(path, (bytes, rows))| {
        let place = match of_main.get(path) {
            Some(0) => Place::Hidden,
            Some(_) => Place::Live,
            None if of_refs.contains(path) => Place::Ref,
            None => Place::History,
        };
        (place, path, *bytes, Some(*rows))
    });
    let deletes = survey.deletes.iter().map(|(path, bytes)| (Place::DeleteFile, path, *bytes, None));
    let manifests = survey.manifests.iter().map(|(path, bytes)| (Place::Manifest, path, *bytes, None));
    let statistics = survey.statistics.iter().map(|file| (Place::Statistics, &file.path, file.bytes, None));
    let (store, resolver, mut going) = (table.writable_store(), Resolver::default(), Vec::new());
    for (place, path, bytes, rows) in data.chain(deletes).chain(manifests).chain(statistics) {
        let file = resolver.entry(&table.paths.locate(path)?)?;
        let is_own = store.may_write(&file);
        findings.add(if is_own { place } else { Place::Outside }, &file, bytes, rows);
        going.extend(is_own.then_some(file));
    }
    Ok(going)
}

fn describe_history(table: &Table, annotations: &Annotations, survey: &Survey, findings: &mut Findings) {
    let removed = |key: &String| Edit::new(format!("property {key}"), Some("a column's statistic".to_owned()), None);
    findings.edits.extend(survey.properties.iter().map(removed));
    let metadata = &table.metadata;
    let lost = Vec::from_iter(metadata.snapshots.iter().rev().filter(|own| survey.expiring.contains(&own.id)));
    if lost.is_empty() {
        return;
    }
    let kept = (metadata.snapshots.len() - lost.len()) as u64;
    let cut = metadata.snapshot_log_cut(&survey.expiring.iter().copied().collect());
    let from = metadata.snapshot_log.get(cut).map_or("the erasure".to_owned(), |entry| text::time(entry.timestamp_ms));
    let note =
        format!("{} lost; {} can still be read by id", counted(lost.len() as u64, "snapshot"), text::count(kept));
    findings.time_travel = Some(Figure::new("Time travel", format!("from {from}"), note));
    findings.lost = Some(CommitList::new("Snapshots that are lost", Commits::new(table, annotations).list(lost)));
    findings.warnings.push(Warning::new(
        "A lost snapshot can no longer be read, rolled back to or reverted.",
        "A stream that reads the table fails, and has to start from the new snapshot. Streaming writers go on.",
    ));
    if survey.refs_to_move(table).any(|(name, _)| name != MAIN && metadata.refs[name].kind == RefKind::Branch) {
        let detail =
            "Each gets a snapshot of its own, so main can no longer be fast-forwarded to it. Publish it first.";
        findings.warnings.push(Warning::new("Branches part from main.", detail));
    }
}
