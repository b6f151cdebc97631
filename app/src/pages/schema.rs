//! Every version of a table's schema, with what changed by field id.

use lakeward_model::{
    ActionKind, Column, Error, Format, Permission, Result, SchemaChange, SchemaChangeKind, SchemaVersion, TableSummary,
    text,
};
use leptos::prelude::*;

use super::{SHORT_PAGE, evolve::schema_forms};
use crate::{
    api::tables::load_schemas,
    layout::{Screen, table_frame::table_screen},
    url::{Url, word},
    visit::Visit,
    widgets::{
        Tone, abridged, action, badge, block, card, card_with, columns, failure,
        grid::{Heading, grid, left, pager, right, wrapping},
        link, mono, muted, paragraph, parts, since, span, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let paging = visit.query().paging("page", SHORT_PAGE)?;
    table_screen(&visit, "schema", load_schemas(visit.place()).await?, |summary, versions| {
        let wanted = visit.query().get("version");
        let is_shown = |version: &SchemaVersion| wanted.map_or(version.current, |id| id == version.id.to_string());
        let shown = match versions.iter().find(|version| is_shown(version)) {
            Some(version) => fields(summary.format, version),
            None => failure(&Error::not_found("This table has no such schema version. Choose one from the list.")),
        };
        let current = versions.iter().find(|version| version.current);
        let forms = current.map(|version| schema_forms(summary, &version.columns));
        let dropped = dropped_card(&visit, summary, &versions);
        let page = paging.cut(versions);
        let entries: Vec<_> =
            page.items.iter().map(|version| entry(&visit, summary.format, version, is_shown(version))).collect();
        let versions = card(format!("{}s", series(summary.format)), parts![entries, pager(&visit.url, "page", &page)]);
        block("wide-aside", columns(parts![shown, dropped], parts![forms, versions]))
    })
}

/// The top-level columns that an earlier schema had and the current one lacks, the last dropped first, each once.
pub(super) fn dropped_columns(versions: &[SchemaVersion]) -> Vec<&SchemaChange> {
    let current: Vec<_> =
        versions.iter().filter(|version| version.current).flat_map(|version| &version.columns).collect();
    let mut dropped: Vec<&SchemaChange> = Vec::new();
    for change in versions.iter().flat_map(|version| &version.changes) {
        let is_back = current.iter().any(|column| column.id == change.field_id || column.path == change.path);
        let mut earlier = versions.iter().flat_map(|version| &version.columns);
        let is_outermost = earlier.any(|column| column.id == change.field_id && column.depth == 0);
        if change.kind == SchemaChangeKind::Dropped
            && is_outermost
            && !is_back
            && dropped.iter().all(|other| other.path != change.path)
        {
            dropped.push(change);
        }
    }
    dropped
}

fn bring_back(summary: &TableSummary, dropped: &SchemaChange) -> AnyView {
    let url = Url::table(&summary.table.id, "restore").with("column", &dropped.path);
    action("link", &url, "Bring back…", summary.why_unavailable(ActionKind::Restore))
}

fn dropped_card(visit: &Visit, summary: &TableSummary, versions: &[SchemaVersion]) -> Option<AnyView> {
    let dropped = dropped_columns(versions);
    let is_offered = summary.format.has(ActionKind::Restore) && visit.actor.may(Permission::Operator, &summary.table);
    (is_offered && !dropped.is_empty()).then(|| card("Dropped columns", dropped_list(summary, &dropped)))
}

pub(super) fn dropped_list(summary: &TableSummary, dropped: &[&SchemaChange]) -> AnyView {
    let rows = dropped.iter().map(|change| {
        views![mono(&change.path), muted(change.before.clone().unwrap_or_default()), bring_back(summary, change)]
    });
    grid(&[wrapping("Column"), wrapping("Type"), right("")], rows, "The schemas on record show no dropped column.")
}

/// In Delta Lake, a version is a state of the whole table.
fn series(format: Format) -> &'static str {
    if format == Format::Iceberg { "Version" } else { "Schema" }
}

/// Leaves out the first column, which has the field ids, where the table has none.
pub(super) fn without_ids<const N: usize>(
    headings: [Heading; N],
    rows: impl Iterator<Item = Vec<AnyView>>,
    mut ids: impl Iterator<Item = i32>,
) -> (Vec<Heading>, Vec<Vec<AnyView>>) {
    let skipped = usize::from(!ids.any(|id| id >= 0));
    (
        headings.into_iter().skip(skipped).collect(),
        rows.map(|cells| cells.into_iter().skip(skipped).collect()).collect(),
    )
}

/// Blank for the negative number that stands in where a column has no id.
pub(super) fn field_id(id: i32) -> AnyView {
    (id >= 0).then(|| muted(id.to_string())).into_any()
}

fn entry(visit: &Visit, format: Format, version: &SchemaVersion, shown: bool) -> AnyView {
    let name =
        link(&visit.url.with("version", version.id), span("strong", format!("{} {}", series(format), version.id)));
    let changes = match version.compared_with {
        None => paragraph("muted", format!("The earliest {} on record.", series(format).to_lowercase())),
        Some(other) if version.changes.is_empty() => {
            paragraph("muted", format!("The same as {} {other}.", series(format).to_lowercase()))
        }
        Some(_) => change_list(&version.changes),
    };
    let usage = format!("{} · {}", since(version.since), text::counted(version.snapshots, format.snapshot()));
    let current = version.current.then(|| badge(Tone::Accent, "current"));
    block(
        if shown { "version shown" } else { "version" },
        parts![name, current, paragraph("muted small", usage), changes],
    )
}

fn kind_badge(kind: SchemaChangeKind) -> AnyView {
    let tone = match kind {
        SchemaChangeKind::Added => Tone::Good,
        SchemaChangeKind::Dropped => Tone::Bad,
        _ => Tone::Warn,
    };
    badge(tone, word(kind))
}

pub(super) fn change_list(changes: &[SchemaChange]) -> AnyView {
    let line = |change: &SchemaChange| {
        let words = change.to_string();
        let words = words.strip_prefix(&format!("{} ", word(change.kind))).unwrap_or(&words);
        paragraph(
            "",
            parts![
                kind_badge(change.kind),
                mono(words),
                (change.field_id >= 0).then(|| muted(format!(" field\u{a0}{}", change.field_id)))
            ],
        )
    };
    block("changes", changes.iter().map(line).collect::<Vec<_>>())
}

fn fields(format: Format, version: &SchemaVersion) -> AnyView {
    let headings = [right("Id"), left("Name"), left("Type"), left("Nulls").minor(), wrapping("Notes")];
    let rows = version.columns.iter().map(|column| {
        let changed = version.changes.iter().filter(|change| change.field_id == column.id);
        let name = abridged("mono nested", format!("{}{}", "  ".repeat(column.depth), column.name), &column.path);
        views![
            field_id(column.id),
            parts![name, changed.map(|change| kind_badge(change.kind)).collect::<Vec<_>>()],
            mono(&column.type_name),
            if column.required { span("", "required") } else { muted("optional") },
            muted(notes(column)),
        ]
    });
    let (headings, rows) = without_ids(headings, rows, version.columns.iter().map(|column| column.id));
    let table = grid(&headings, rows, "This schema has no columns.");
    let title = if format == Format::Iceberg { "Schema version" } else { series(format) };
    card_with(format!("{title} {}", version.id), version.current.then(|| badge(Tone::Accent, "current")), table)
}

fn notes(column: &Column) -> String {
    let notes = [
        column.identifier.then(|| "identifier".to_owned()),
        column.initial_default.as_ref().map(|value| format!("initial default {value}")),
        column.write_default.as_ref().map(|value| format!("write default {value}")),
        column.doc.clone(),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
