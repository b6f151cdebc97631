//! Measures the changes that a profile does not know yet, each from its own metadata.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use lakeward_model::{Error, Result};
use twox_hash::XxHash3_64;

use super::{
    ChangedFiles, FileFacts, Profile, Subject, TableColumn,
    columns::Summary,
    profile::{Detail, Entry, Files, LATEST_MS, Progress},
    reads::{Budget, Outline, Reads},
    usual::{Usual, share_of_steps},
};

const PARTITIONS_REMEMBERED: usize = 32;
/// The changes by which a column is known to tell the rows' time.
const CLOCK_SAMPLES: usize = 20;
const CLOCK_STEPS: f64 = 0.7;

/// Returns why one of them has to be measured again later.
pub(super) fn new_entries(subject: &dyn Subject, columns: &[TableColumn], profile: &mut Profile) -> Option<Error> {
    let entries = &mut profile.entries;
    let is_due = |at: &usize| entries[*at].is_retained && entries[*at].progress == Progress::Unmeasured;
    let due: Vec<usize> = (0..entries.len()).filter(is_due).collect();
    if due.is_empty() {
        return None;
    }
    let measured = subject.workers().map(&due, |at| measure(subject, columns, &entries[*at]));

    let (mut failure, mut outlines) = (None, Vec::new());
    for (at, outcome) in due.into_iter().zip(measured) {
        let entry = &mut entries[at];
        match outcome {
            Ok(Measured { detail, signature, outline }) => {
                (entry.detail, entry.signature) = (Some(Arc::new(detail)), signature);
                outlines.push((at, outline));
            }
            Err(error) if error.is_access_failure() => failure = failure.or(Some(error)),
            // A check tells of what is damaged. The change is still judged by its counts.
            Err(_) => (entry.progress, entry.has_news) = (Progress::Done, true),
        }
    }
    let clock = clock_column(entries, columns);
    let mut reads = Reads { subject, columns, clock, budget: Budget::default() };
    for (at, outline) in outlines.into_iter().rev() {
        let (earlier, entry) = (&entries[..at], &entries[at]);
        match reads.settle(entry, &outline, earlier) {
            Ok(findings) => {
                let entry = &mut entries[at];
                (entry.findings, entry.progress, entry.has_news) = (findings, Progress::Done, true);
            }
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    for entry in entries.iter_mut().filter(|entry| entry.detail.is_some()) {
        entry.data_ms = clock
            .and_then(|clock| entry.written(clock.id)?.range)
            .map(|[_, newest]| (newest as i64).clamp(-LATEST_MS, LATEST_MS));
    }
    failure
}

struct Measured {
    detail: Detail,
    signature: Option<u64>,
    outline: Outline,
}

fn measure(subject: &dyn Subject, columns: &[TableColumn], entry: &Entry) -> Result<Measured> {
    let files = subject.changed_files(entry.id, columns)?;
    let ChangedFiles { added, removed } = &files;
    let (written, replaced) = (only_in(added, removed), only_in(removed, added));
    let mut partitions = BTreeMap::<u32, i64>::new();
    for (files, sign) in [(added, 1), (removed, -1)] {
        for file in files.iter().filter(|file| !file.partition.is_empty()) {
            let rows = partitions.entry(XxHash3_64::oneshot(file.partition.as_bytes()) as u32).or_default();
            *rows = rows.saturating_add(file.net_rows().saturating_mul(sign));
        }
    }
    let detail = Detail {
        written: sum_up(&written, columns),
        replaced: (!replaced.is_empty()).then(|| sum_up(&replaced, columns)),
        partitions: if partitions.len() <= PARTITIONS_REMEMBERED { partitions } else { BTreeMap::new() },
    };
    let signature = (detail.written.rows > 0).then(|| signature(&detail.written, &written));
    Ok(Measured { detail, signature, outline: Outline::of(files) })
}

/// The data files of one side.
fn only_in<'a>(own: &'a [FileFacts], others: &[FileFacts]) -> Vec<&'a FileFacts> {
    let others: HashSet<&str> = others.iter().map(|file| file.path.as_str()).collect();
    own.iter().filter(|file| file.is_data() && !others.contains(file.path.as_str())).collect()
}

pub(super) fn sum_up(files: &[&FileFacts], columns: &[TableColumn]) -> Files {
    let rows = files.iter().map(|file| file.rows).fold(0, u64::saturating_add);
    let summaries = columns.iter().enumerate().map(|(at, column)| (column.id, Summary::of(files, at, column.scale)));
    Files { rows, columns: summaries.filter(|(_, summary)| rows > 0 && *summary != Summary::default()).collect() }
}

/// Without any bounds, the files' size has to do.
fn signature(written: &Files, files: &[&FileFacts]) -> u64 {
    let bounded: Vec<_> = written.columns.iter().filter(|(_, summary)| summary.is_single.is_some()).collect();
    let bytes = bounded.is_empty().then(|| files.iter().map(|file| file.bytes).fold(0, u64::saturating_add));
    XxHash3_64::oneshot(serde_json::json!([written.rows, bounded, bytes]).to_string().as_bytes())
}

/// The column that tells the time of the rows: of those that advance with the changes, the one that advances most.
/// A backfill's rows have their own days, whenever they were loaded.
pub(super) fn clock_column<'a>(entries: &[Entry], columns: &'a [TableColumn]) -> Option<&'a TableColumn> {
    let mut best: Option<(&TableColumn, f64)> = None;
    for column in columns.iter().filter(|column| column.scale.is_time()) {
        let loads = entries.iter().rev().filter(|entry| entry.gained() > 0);
        let newest_first: Vec<f64> =
            loads.filter_map(|entry| Some(entry.written(column.id)?.range?[1])).take(CLOCK_SAMPLES).collect();
        let Some(steps) = Usual::of(newest_first.windows(2).map(|pair| pair[0] - pair[1])) else { continue };
        // Some jitter must not let a later column win.
        let is_better = best.is_none_or(|(_, step)| steps.median > step * 2.0);
        if share_of_steps(&newest_first, |later, earlier| later > earlier) >= CLOCK_STEPS && is_better {
            best = Some((column, steps.median));
        }
    }
    best.map(|(column, _)| column)
}
