//! The options of each action, as a form that leads to another plan.

use lakeward_model::{ActionKind, CompactDetail, ExpireDetail, Format, Places, PlanDetail, defaults, text};
use leptos::prelude::*;

use super::{format_options, previewed};
use crate::{
    formats::words,
    url::Url,
    visit::Visit,
    widgets::{
        block, card, folded,
        forms::{
            flag_field, get_form, hidden, repeated_field, required_field, select_field, submit, text_area, text_field,
        },
        link, list, mono, paragraph, parts,
    },
};

pub(super) const OLDER_THAN: &str = "Older than (an age like 7d, or a time)";
const REFERENCE: &str = "a snapshot id, tag, branch or time";
const CLAUSES: [&str; 12] = [
    "ADD COLUMN name type [NOT NULL] [DEFAULT value] [COMMENT 'text'] [FIRST | AFTER other]",
    "DROP COLUMN name",
    "RENAME COLUMN name TO other",
    "ALTER COLUMN name TYPE type | DROP NOT NULL | COMMENT 'text' | FIRST | AFTER other",
    "ADD PARTITION FIELD day(ts) [AS name]",
    "DROP PARTITION FIELD name",
    "REPLACE PARTITION FIELD name WITH hour(ts)",
    "WRITE ORDERED BY region, ts DESC",
    "WRITE UNORDERED",
    "SET IDENTIFIER FIELDS id",
    "SET TBLPROPERTIES ('key' = 'value')",
    "UNSET TBLPROPERTIES ('key')",
];

/// The options beside a plan, in one form with its confirmation if it has one.
pub(super) fn options(
    visit: &Visit,
    format: Format,
    kind: ActionKind,
    plan: Option<&PlanDetail>,
    places: &Places,
    confirm: Option<AnyView>,
) -> AnyView {
    const UPDATE: &str = "Update the plan";
    let undo = visit.query().get("undo").filter(|_| plan.is_some());
    let has_options = kind != ActionKind::Checkpoint && undo.is_none();
    let Some(confirm) = confirm else {
        let options = || card("Options", form(visit, format, kind, plan, places, submit("button", UPDATE)));
        return has_options.then(options).into_any();
    };
    let options = has_options.then(|| {
        let fields = all_fields(visit, format, kind, plan, places, previewed::update_button(UPDATE));
        card("Options", block("fields", fields))
    });
    previewed::form("stack", &visit.url, parts![confirm, undo.map(|job| hidden("undo", job)), options])
}

/// The options alone, which lead to a plan.
pub(super) fn form(
    visit: &Visit,
    format: Format,
    kind: ActionKind,
    plan: Option<&PlanDetail>,
    places: &Places,
    button: AnyView,
) -> AnyView {
    let fields = all_fields(visit, format, kind, plan, places, button);
    get_form("fields", &Url::table(&visit.table(), kind.name()), &[], fields)
}

/// The plan, if there is one, says what blank fields stand for in this table.
fn all_fields(
    visit: &Visit,
    format: Format,
    kind: ActionKind,
    plan: Option<&PlanDetail>,
    places: &Places,
    button: AnyView,
) -> AnyView {
    let blank = Url::table(&visit.table(), kind.name());
    let choose = (kind == ActionKind::Rollback).then(|| link(&blank, "Choose from a list"));
    let selected = visit.query().all("partition").filter(|_| kind == ActionKind::Compact);
    let selected: Vec<_> = selected.map(|partition| hidden("partition", partition)).collect();
    let fields = match format {
        Format::Iceberg => parts![engine(visit, kind), fields(&visit.url, kind, plan, places)],
        Format::Delta => format_options::delta(&visit.url, kind, plan),
        Format::Hudi => format_options::hudi(&visit.url, kind),
    };
    parts![selected, fields, block("actions", parts![button, choose])]
}

/// Makes the fields of one action's options, each showing its default while it is blank.
#[derive(Clone, Copy)]
pub(super) struct Defaulted<'a> {
    pub(super) url: &'a Url,
    pub(super) format: Format,
    pub(super) kind: ActionKind,
}

impl Defaulted<'_> {
    pub(super) fn field(self, name: &'static str, label: &str) -> AnyView {
        self.planned_field(name, label, None)
    }

    /// `planned` is the value that the plan went by, which is this table's default unless one was typed.
    fn planned_field(self, name: &'static str, label: &str, planned: Option<String>) -> AnyView {
        let default = match planned {
            Some(value) if self.url.query.get(name).is_none() => value,
            _ => defaults::of(self.format, self.kind, name).map(|default| default.in_short()).unwrap_or_default(),
        };
        text_field(self.url, name, label, default)
    }
}

fn fields(url: &Url, kind: ActionKind, plan: Option<&PlanDetail>, places: &Places) -> AnyView {
    let options = Defaulted { url, format: Format::Iceberg, kind };
    let branch = || options.field("branch", "Branch");
    match kind {
        ActionKind::Rollback => parts![
            target_field(url, Format::Iceberg),
            branch(),
            flag_field(url, "restore_schema", "Also restore that time's schema, partitioning and sort order"),
            flag_field(url, "set_current", "Allow a target that is not an ancestor"),
        ],
        ActionKind::Revert => parts![required_field(url, "snapshot", "Snapshot id of the commit", ""), branch()],
        ActionKind::Restore => parts![
            required_field(url, "to", "As they were at", REFERENCE),
            repeated_field(url, "partition", ["Partition", "One more"], "region=eu, or a whole label"),
            flag_field(
                url,
                "ignore_later_changes",
                "Ignore later changes: rows that were deleted on purpose come back too"
            ),
        ],
        ActionKind::Tag | ActionKind::Branch => of_ref(url, kind),
        ActionKind::FastForward => parts![
            required_field(url, "branch", "Branch that moves", "main"),
            required_field(url, "to", "Move it to", "a branch, tag or snapshot id"),
        ],
        ActionKind::CherryPick => parts![
            text_field(url, "snapshot", "Snapshot id, branch or tag", ""),
            text_field(url, "wap_id", "Or the wap.id that it was staged with", ""),
        ],
        ActionKind::Expire => expire(url, if let Some(PlanDetail::Expire(plan)) = plan { Some(plan) } else { None }),
        ActionKind::Orphans => parts![
            options.field("older_than", OLDER_THAN),
            text_field(url, "quarantine", "Quarantine folder", "none: delete the files"),
            allowed_folders(places),
            flag_field(url, "force", "Force: allow an age under 24 hours, since nothing is writing"),
            flag_field(url, "ignore_streaming", "Also remove what a Flink job may be about to commit"),
        ],
        ActionKind::Quarantine => parts![
            required_field(url, "folder", "Quarantine folder", ""),
            allowed_folders(places),
            flag_field(url, "purge", "Purge: delete its files for good instead of restoring them"),
        ],
        ActionKind::Compact => parts![compact(url, Format::Iceberg, plan), further_compaction(url)],
        ActionKind::RewriteManifests => parts![
            options.field("target_size", "Target manifest size"),
            block("halves", parts![options.field("spec_id", "Partition spec id"), branch()]),
        ],
        ActionKind::RewriteDeletes => parts![
            block("halves", parts![options.field("min_input_files", "Min input files"), branch()]),
            flag_field(url, "rewrite_all", "Rewrite every position delete file"),
        ],
        ActionKind::Repair => branch(),
        ActionKind::Evolve => changes_field(url),
        ActionKind::Append => parts![files_field(url, places), branch()],
        ActionKind::Create => create(url, places),
        ActionKind::Hold if url.query.flag("release") => {
            parts![required_field(url, "name", "Name", ""), hidden("release", "1")]
        }
        ActionKind::Hold => parts![
            required_field(url, "name", "Name", "like case-2026-17"),
            text_field(url, "snapshot", "Only this snapshot", "the whole table"),
            flag_field(url, "with_tag", "Also add a tag that never ages, which other tools honour"),
        ],
        _ => ().into_any(),
    }
}

fn of_ref(url: &Url, kind: ActionKind) -> AnyView {
    let history = (kind == ActionKind::Branch).then(|| {
        let age = text_field(url, "max_snapshot_age", "Keep its snapshots for", "like 7d");
        block("halves", parts![age, text_field(url, "min_snapshots_to_keep", "And at least this many", "")])
    });
    let at = if url.query.flag("replace") {
        text_field(url, "at", "Snapshot to move it to", REFERENCE)
    } else {
        text_field(url, "at", "Snapshot (main, for a new one)", REFERENCE)
    };
    parts![
        required_field(url, "name", "Name", ""),
        at,
        text_field(url, "max_ref_age", "Expire it once its snapshot is this old", "like 90d"),
        history,
        flag_field(url, "reset_retention", "Unset the retention that is left blank"),
        flag_field(url, "replace", "Move it, if it exists"),
        flag_field(url, "drop", "Drop it"),
    ]
}

/// As their one field shows them.
pub(super) fn joined_changes(changes: &[String]) -> String {
    changes.iter().map(|change| change.trim().trim_end_matches(';')).collect::<Vec<_>>().join(";\n")
}

pub(crate) fn changes_field(url: &Url) -> AnyView {
    let changes: Vec<_> = url.query.all("change").map(str::to_owned).collect();
    let label = "Clauses of ALTER TABLE, between semicolons";
    parts![
        text_area("change", label, &joined_changes(&changes), "ADD COLUMN note string", true),
        folded("Which clauses there are", false, list("mono", CLAUSES.map(str::to_owned))),
    ]
}

pub(crate) fn create(url: &Url, places: &Places) -> AnyView {
    let versions = ["1", "3"].map(|version| (version.to_owned(), version.to_owned()));
    let in_use = ["property", "location"].iter().any(|key| url.query.get(key).is_some());
    let further = parts![
        text_area("property", "Properties, one key=value a line", &url.query.lines("property").join("\n"), "", false),
        text_field(url, "location", "Folder, for a table in a catalog", "beside the catalog"),
    ];
    let layout = parts![
        text_field(url, "partition_by", "Partition by", "day(ts), region"),
        select_field(url, "format_version", "Format version", &defaults::iceberg::FORMAT_VERSION.to_string(), versions),
    ];
    parts![
        files_field(url, places),
        block("halves", layout),
        flag_field(url, "empty", "Take the columns, but no rows"),
        folded("Properties and folder", in_use, block("fields", further)),
    ]
}

fn files_field(url: &Url, places: &Places) -> AnyView {
    let example = format!("{}/rows.parquet", places.allowed_folders.first().map_or("", String::as_str));
    let files = url.query.lines("file").join("\n");
    parts![text_area("file", "Parquet files, one a line", &files, &example, true), allowed_folders(places)]
}

fn allowed_folders(places: &Places) -> AnyView {
    let flag = mono("lakeward serve --allow-folder DIR");
    let words = match places.allowed_folders.as_slice() {
        [] => {
            parts!["Paths are the server's, and it allows none yet. Start it as ", flag, ", or use the command line."]
        }
        folders => {
            parts!["Give full paths on the server, within ", mono(folders.join(", ")), ". ", flag, " allows others."]
        }
    };
    paragraph("muted small", words)
}

pub(super) fn target_field(url: &Url, format: Format) -> AnyView {
    let label = match format {
        Format::Iceberg => "Snapshot id, tag, branch or time".to_owned(),
        _ => format!("{} or time", words(format).snapshot_heading),
    };
    text_field(url, "to", &label, "2026-12-25 02:00 (UTC unless stated)")
}

fn expire(url: &Url, plan: Option<&ExpireDetail>) -> AnyView {
    let options = Defaulted { url, format: Format::Iceberg, kind: ActionKind::Expire };
    parts![
        options.planned_field("older_than", OLDER_THAN, plan.map(|plan| text::time(plan.older_than_ms))),
        options.planned_field("retain_last", "Keep at least this many", plan.map(|plan| plan.retain_last.to_string())),
        text_field(url, "snapshot_id", "Or just these snapshot ids", ""),
        flag_field(url, "ignore_streaming", "Also expire a streaming writer's last checkpoint"),
        flag_field(url, "delete_outside", "Also delete files outside the table's folder"),
    ]
}

/// Which partitions a compaction is for.
pub(super) fn scope(url: &Url, format: Format) -> AnyView {
    let verb = words(format).compact.to_lowercase();
    let scope = match url.query.all("partition").count() {
        0 => format!("For the whole table. To {verb} only some partitions, select them under Files.").into_any(),
        chosen => parts![
            format!("For {}. ", text::counted(chosen as u64, "selected partition")),
            link(&url.without(&["partition"]), "Plan for the whole table"),
        ],
    };
    paragraph("muted", scope)
}

/// Where a compaction runs, if there is a choice.
pub(in crate::pages) fn engine(visit: &Visit, kind: ActionKind) -> Option<AnyView> {
    let names = visit.navigation.engines.iter().map(String::as_str).chain(["local"]);
    let choices = names.map(|name| (name.to_owned(), name.to_owned()));
    (kind == ActionKind::Compact && !visit.navigation.engines.is_empty())
        .then(|| select_field(&visit.url, "engine", "Run on", "by size", choices))
}

/// What Iceberg's and Delta Lake's compactions share.
pub(super) fn compact(url: &Url, format: Format, plan: Option<&PlanDetail>) -> AnyView {
    let plan = if let Some(PlanDetail::Compact(plan)) = plan { Some(plan) } else { None };
    let options = Defaulted { url, format, kind: ActionKind::Compact };
    let size = |bytes: fn(&CompactDetail) -> u64| plan.map(bytes).map(text::bytes);
    let sizes = parts![
        options.planned_field("target_size", "Target file size", size(|plan| plan.target_file_size_bytes)),
        options.field("min_input_files", "Min input files"),
        options.planned_field("min_file_size", "Min file size", size(|plan| plan.min_file_size_bytes)),
        options.planned_field("max_file_size", "Max file size", size(|plan| plan.max_file_size_bytes)),
        options.field("max_file_group_size", "Max file group size"),
    ];
    parts![
        scope(url, format),
        text_field(url, "where", "Only files that may match (SQL)", "every file"),
        options.field("sort", "Sort by, like a, b DESC or zorder(a, b)"),
        block("halves", sizes),
        flag_field(url, "rewrite_all", "Rewrite every file, whatever its size"),
        flag_field(url, "verify", "Read the new files back and compare their values"),
    ]
}

/// Folded away unless one of them is in use.
fn further_compaction(url: &Url) -> AnyView {
    let texts = [
        ("delete_file_threshold", "Rewrite at this many delete files"),
        ("delete_ratio_threshold", "Or at this share of rows deleted"),
        ("branch", "Branch"),
        ("max_commits", "Max commits, if committing early"),
    ];
    let flags = [
        ("partial_progress", "Commit early, as groups finish"),
        ("to_current_spec", "Move old files into the current partitioning"),
    ];
    let in_use = texts.iter().any(|(name, _)| url.query.get(name).is_some())
        || flags.iter().any(|(name, _)| url.query.flag(name));
    let options = Defaulted { url, format: Format::Iceberg, kind: ActionKind::Compact };
    let texts = texts.map(|(name, label)| options.field(name, label));
    let flags = flags.map(|(name, label)| flag_field(url, name, label));
    let fields = block("fields", parts![block("halves", Vec::from(texts)), Vec::from(flags)]);
    folded("Deletes, branch, commits and partitioning", in_use, fields)
}
