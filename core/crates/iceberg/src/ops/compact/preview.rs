//! Describes a planned compaction to the operator.

use std::{cmp::Reverse, collections::HashSet};

use lakeward_model::{
    CompactDetail, CompactGroup, Figure, PlanDetail, Preview, SkippedGroup, SnapshotId, Totals, Warning, difference,
    text, text::counted,
};

use super::{Compaction, Group};
use crate::{
    data::WriteOptions,
    deletes::DeleteIndex,
    inventory::totals,
    spec::{metadata::TableMetadata, snapshot::MAIN},
};

pub(super) fn describe(
    metadata: &TableMetadata,
    compaction: &Compaction,
    deletes: &DeleteIndex<'_>,
    options: Option<&WriteOptions>,
    skipped: Vec<SkippedGroup>,
    table: Totals,
) -> Preview {
    let Compaction { packing, branch, sorting, .. } = compaction;
    let inputs = totals(compaction.inputs().map(|entry| &entry.file));
    let outputs: u64 = compaction.groups.iter().map(|group| group.output_files).sum();
    let partitions = counted(
        compaction.inputs().map(|input| &input.file.partition).collect::<HashSet<_>>().len() as u64,
        "partition",
    );
    let mut groups: Vec<_> = compaction.groups.iter().map(|group| describe_group(group, deletes)).collect();
    groups.sort_by_key(|group| Reverse(difference(group.output_files, group.input_files)));
    let (dropped, has_deletes) = (compaction.droppable.len() as u64, groups.iter().any(|group| group.delete_files > 0));
    let (title, confirm_label) = match (groups.is_empty(), dropped) {
        (true, 0) => ("Compact".to_owned(), "Compact".to_owned()),
        (true, _) => ("Drop obsolete delete files".to_owned(), format!("Drop {}", counted(dropped, "delete file"))),
        _ => (format!("Compact {partitions}"), format!("Compact {}", counted(inputs.data_files, "file"))),
    };
    let files_after = table.data_files - inputs.data_files + outputs;
    let rows = format!("{}{}", counted(inputs.rows, "row"), if has_deletes { ", before deletes" } else { "" });
    let encoding = match options {
        Some(options) => format!("{}, {}", options.format.name(), options.codec),
        None => "in the table's format".to_owned(),
    };
    let figures = [
        Some(Figure::new("Files rewritten", text::transition(inputs.data_files, outputs), format!("in {partitions}"))),
        Some(Figure::new(
            "Data files in the table",
            text::transition(table.data_files, files_after),
            text::signed(difference(table.data_files, files_after)),
        )),
        (table.delete_files > 0).then(|| {
            Figure::new(
                "Delete files",
                text::transition(table.delete_files, table.delete_files - dropped),
                "dropped once they apply to nothing",
            )
        }),
        Some(Figure::new("To read", text::bytes(inputs.bytes), rows)),
        Some(Figure::new("Target size", text::bytes(packing.target_bytes), encoding)),
    ];
    Preview {
        title: if branch == MAIN { title } else { format!("{title} on the branch {branch}") },
        summary: summary(compaction, inputs.data_files, outputs),
        nothing_to_do: compaction.is_empty(),
        reversible: true,
        reversibility: "the old files stay until their snapshots expire".to_owned(),
        confirm_label,
        figures: figures.into_iter().flatten().collect(),
        warnings: warnings(compaction, options, &skipped),
        checks: checks(metadata, compaction, has_deletes),
        detail: PlanDetail::Compact(CompactDetail {
            snapshot: metadata.snapshot(compaction.snapshot_id).map(|snapshot| SnapshotId(snapshot.id)),
            target_file_size_bytes: packing.target_bytes,
            min_file_size_bytes: packing.min_bytes,
            max_file_size_bytes: packing.max_bytes,
            min_input_files: packing.min_input_files,
            codec: options.map(|options| options.codec.clone()).unwrap_or_default(),
            branch: branch.clone(),
            sort: sorting.as_ref().map(|sorting| sorting.text.clone()),
            dropped_delete_files: dropped,
            groups,
            skipped,
            on_engine: None,
        }),
    }
}

pub(super) fn without_partial_progress() -> Warning {
    Warning::new(
        "There would be one commit, without partial progress.",
        "The rows have no row ids yet, and a first part would give ids to the rows of the others while they are read.",
    )
}

pub(super) fn without_sort_order() -> Warning {
    Warning::new(
        "The new files would not be sorted.",
        "The table has a sort order, but \"none\" joins files end to end. To keep the order, leave the sort blank.",
    )
}

pub(super) fn beyond_memory(needed_bytes: u64) -> Warning {
    Warning::new(
        "This may take more memory than the setting allows.",
        format!(
            "All columns are read and written side by side, and their buffers can take {}.",
            text::bytes(needed_bytes)
        ),
    )
}

fn summary(compaction: &Compaction, inputs: u64, outputs: u64) -> String {
    let (packing, dropped) = (&compaction.packing, compaction.droppable.len() as u64);
    if compaction.is_empty() {
        return format!(
            "There is nothing to compact: no partition has {} under {}, or enough of them to fill a file.{}",
            counted(packing.min_input_files.max(2), "file"),
            text::bytes(packing.min_bytes),
            if compaction.sorting.is_some() { " To sort files of any size, rewrite all." } else { "" }
        );
    }
    if inputs == 0 {
        return format!(
            "{} would be dropped, as no data file is left in their scope. The rows stay the same.",
            counted(dropped, "delete file")
        );
    }
    let at_least = if compaction.groups.iter().any(|group| group.partition.is_none()) { " or more" } else { "" };
    let sorted = compaction.sorting.as_ref().map(|sorting| format!(", sorted by {}", sorting.text)).unwrap_or_default();
    let dropping =
        if dropped > 0 { format!(", and {} dropped", counted(dropped, "delete file")) } else { String::new() };
    format!(
        "{} would be rewritten into {}{at_least}{sorted}{dropping}. The rows stay the same.",
        counted(inputs, "file"),
        text::count(outputs)
    )
}

fn describe_group(group: &Group, deletes: &DeleteIndex<'_>) -> CompactGroup {
    let inputs = totals(group.inputs.iter().map(|entry| &entry.file));
    CompactGroup {
        partition: group.name.clone(),
        input_files: inputs.data_files,
        input_bytes: inputs.bytes,
        rows: inputs.rows,
        delete_files: deletes.applying_to(&group.inputs).len() as u64,
        output_files: group.output_files,
    }
}

fn checks(metadata: &TableMetadata, compaction: &Compaction, has_deletes: bool) -> Vec<String> {
    let rewrites = !compaction.groups.is_empty();
    let moves = compaction.groups.iter().any(|group| group.partition.is_none());
    let checks = [
        (
            has_deletes,
            "Position deletes, deletion vectors and equality deletes are applied; deleted rows are not written",
        ),
        (
            rewrites,
            "The rows read must equal the rows that the manifests record, and every live one must be written, or nothing is committed",
        ),
        (
            rewrites && compaction.verify,
            "The new files are read back, and the digest of their values must equal that of the rows read",
        ),
        (
            rewrites && metadata.format_version > 2,
            "Each row keeps its row id and the sequence number of its last update",
        ),
        (
            !compaction.droppable.is_empty(),
            "A delete file is dropped only if no data file is in its scope at the commit",
        ),
        (
            rewrites && !moves,
            "Writers can go on appending and upserting; a commit that removes one of these files or deletes from it by position leaves that group as it is",
        ),
        (
            moves,
            "Writers can go on appending; a commit that removes one of these files, deletes from it by position, or upserts into a partition that rows leave or enter leaves that group as it is",
        ),
    ];
    let commits = compaction.most_commits.min(compaction.groups.len());
    let in_parts = (commits > 1).then(|| {
        format!("Groups are committed as they finish, in up to {commits} commits, which stay if a later one fails")
    });
    checks.into_iter().filter(|(applies, _)| *applies).map(|(_, check)| check.to_owned()).chain(in_parts).collect()
}

fn warnings(compaction: &Compaction, options: Option<&WriteOptions>, skipped: &[SkippedGroup]) -> Vec<Warning> {
    let left_alone = skipped.first().map(|first| {
        let files = counted(skipped.iter().map(|group| group.files).sum(), "file");
        Warning::new(
            format!("{files} in {} would be left alone.", counted(skipped.len() as u64, "partition")),
            format!("In {}, {}.", first.partition, first.reason),
        )
    });
    let converted = options.map(|options| options.format.name()).and_then(|format| {
        let others = compaction.inputs().filter(|input| !input.file.format.eq_ignore_ascii_case(format)).count() as u64;
        (others > 0).then(|| {
            Warning::new(
                format!("{} in another format would become {format}.", counted(others, "file")),
                "New files follow the table's write.format.default. A table may mix formats.",
            )
        })
    });
    [left_alone, converted].into_iter().flatten().collect()
}
