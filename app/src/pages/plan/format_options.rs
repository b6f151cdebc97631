//! The options that Delta Lake's and Hudi's actions take. The core refuses any other by name.

use lakeward_model::{ActionKind, Format, PlanDetail};
use leptos::prelude::*;

use super::options::{Defaulted, OLDER_THAN, compact, scope, target_field};
use crate::{
    url::Url,
    widgets::{
        block, folded,
        forms::{flag_field, hidden, required_field, text_field},
        paragraph, parts,
    },
};

const CLUSTERING_SIZES: [(&str, &str); 4] = [
    ("target_size", "Target file size"),
    ("min_input_files", "Min input files"),
    ("min_file_size", "Min file size"),
    ("max_file_group_size", "Max group size"),
];

pub(super) fn delta(url: &Url, kind: ActionKind, plan: Option<&PlanDetail>) -> AnyView {
    let options = Defaulted { url, format: Format::Delta, kind };
    match kind {
        ActionKind::Rollback => target_field(url, Format::Delta),
        ActionKind::Revert => required_field(url, "snapshot", "Version of the commit", ""),
        ActionKind::Expire => parts![
            options.field("older_than", OLDER_THAN),
            options.field("retain_last", "Keep the files of at least this many versions"),
            flag_field(url, "force", "Force: allow an age under the retention, since nothing reads or writes"),
        ],
        ActionKind::CleanLog => parts![
            options.field("older_than", OLDER_THAN),
            flag_field(url, "force", "Force: allow an age under the log's retention"),
        ],
        ActionKind::Compact => parts![compact(url, Format::Delta, plan), deletion_vectors(options)],
        ActionKind::Hold if url.query.flag("release") => {
            parts![required_field(url, "name", "Name", ""), hidden("release", "1")]
        }
        ActionKind::Hold => parts![
            required_field(url, "name", "Name", "like case-2026-17"),
            text_field(url, "snapshot", "Only this version", "the whole table"),
        ],
        _ => ().into_any(),
    }
}

/// Folded away unless one of them is in use.
fn deletion_vectors(options: Defaulted<'_>) -> AnyView {
    let texts = [
        ("delete_ratio_threshold", "Rewrite a file at this share of rows deleted"),
        ("delete_file_threshold", "Or at this many deletion vectors: 1 rewrites every file that has one"),
    ];
    let in_use = texts.iter().any(|(name, _)| options.url.query.get(name).is_some());
    let texts = texts.map(|(name, label)| options.field(name, label));
    folded("Deletion vectors", in_use, block("fields", Vec::from(texts)))
}

pub(super) fn hudi(url: &Url, kind: ActionKind) -> AnyView {
    let options = Defaulted { url, format: Format::Hudi, kind };
    match kind {
        ActionKind::Rollback => target_field(url, Format::Hudi),
        ActionKind::Expire => parts![
            options.field("retain_last", "Keep the files of this many commits"),
            options.field("older_than", "Or of this long (an age like 7d, or a time)"),
        ],
        ActionKind::Compact => parts![
            scope(url, Format::Hudi),
            options.field("sort", "Cluster by, like a, b or zorder(a, b)"),
            block("halves", Vec::from(CLUSTERING_SIZES.map(|(name, label)| options.field(name, label)))),
            flag_field(url, "rewrite_all", "Cluster every base file, whatever its size"),
            paragraph("muted small", "These are options of clustering. Log files are compacted only without them."),
        ],
        _ => ().into_any(),
    }
}
