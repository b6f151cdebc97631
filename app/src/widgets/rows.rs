//! A table's own rows and their changes, as HTML tables. Every value stays text.

use lakeward_model::{Cells, ChangeKind, ChangedColumn, ExportFormat, RowChange, RowColumn, RowConflict, text};
use leptos::prelude::*;

use super::{Tone, action, badge, block, mono, muted, parts, span};
use crate::{
    formats::conflict_states,
    url::{Url, word},
};

/// A longer value is folded away behind its start.
const LETTERS_SHOWN: usize = 48;
const LETTERS_UNFOLDED: usize = 2000;

pub(crate) fn row_table(columns: &[RowColumn], rows: &[Cells]) -> AnyView {
    let row = |cells: &Cells| {
        let cells: Vec<_> = columns.iter().zip(cells).map(|(column, cell)| data(column, false, value(cell))).collect();
        view! { <tr>{cells}</tr> }.into_any()
    };
    table(None, columns, rows.iter().map(row).collect())
}

/// An update is one line, whose changed cells hold the old value and the new.
pub(crate) fn change_table(columns: &[RowColumn], changes: &[RowChange]) -> AnyView {
    labelled_changes(columns, changes, ["added", "removed", "updated"])
}

/// Likewise for changes that are yet to be made.
pub(crate) fn planned_change_table(columns: &[RowColumn], changes: &[RowChange]) -> AnyView {
    labelled_changes(columns, changes, ["comes back", "leaves", "changes"])
}

fn labelled_changes(columns: &[RowColumn], changes: &[RowChange], [added, removed, updated]: [&str; 3]) -> AnyView {
    let row = |change: &RowChange| {
        let cells = columns.iter().enumerate().map(|(index, column)| {
            match [&change.before, &change.after].map(|side| side.as_ref().and_then(|cells| cells.get(index))) {
                [Some(before), Some(after)] if before != after => {
                    data(column, true, view! { <del>{value(before)}</del> " → " <ins>{value(after)}</ins> }.into_any())
                }
                [before, after] => data(column, false, after.or(before).map(value).into_any()),
            }
        });
        let label = match change.kind {
            ChangeKind::Added => added,
            ChangeKind::Removed => removed,
            ChangeKind::Updated => updated,
        };
        let (cells, kind) = (cells.collect::<Vec<_>>(), badge(change_tone(change.kind), label));
        view! { <tr class=word(change.kind)><th scope="row">{kind}</th> {cells}</tr> }.into_any()
    };
    table(Some("Change"), columns, changes.iter().map(row).collect())
}

/// Each conflict is three lines. A cell is marked where it differs from the state before.
pub(crate) fn conflict_table(columns: &[RowColumn], conflicts: &[&RowConflict]) -> AnyView {
    let mut lines = Vec::new();
    for conflict in conflicts {
        let mut earlier: Option<&Cells> = None;
        for (position, (state, row)) in conflict_states(conflict).into_iter().enumerate() {
            let cells = match row {
                Some(row) => {
                    let cell = |(index, (column, cell))| {
                        data(column, earlier.is_some_and(|earlier| earlier.get(index) != Some(cell)), value(cell))
                    };
                    columns.iter().zip(row).enumerate().map(cell).collect::<Vec<_>>().into_any()
                }
                None => view! { <td colspan=columns.len()>{muted("not in the table")}</td> }.into_any(),
            };
            let class = if position == 0 { "state first" } else { "state" };
            lines.push(view! { <tr class=class><th scope="row">{state}</th> {cells}</tr> }.into_any());
            earlier = row.or(earlier);
        }
    }
    table(Some("State"), columns, lines)
}

/// How many rows differ in each column.
pub(crate) fn column_counts(label: &str, columns: &[ChangedColumn]) -> Option<AnyView> {
    let count = |changed: &ChangedColumn| {
        let rows = muted(format!(" {}", text::counted(changed.rows, "row")));
        view! { <span>{mono(&changed.column)} {rows}</span> }
    };
    let counts: Vec<_> = columns.iter().map(count).collect();
    (!columns.is_empty()).then(|| block("hints changed-columns", parts![span("strong", label), counts]))
}

/// A link for each format, to the download at `url`.
pub(crate) fn export_links(label: &str, url: &Url) -> AnyView {
    let in_format = |format: ExportFormat| url.with("format", format.ending());
    let button = |format, label| action("button small", &in_format(format), label, None);
    let links = parts![
        muted(label),
        button(ExportFormat::Csv, "CSV"),
        exact_csv_link(&in_format(ExportFormat::Csv).with_flag("exact", true)),
        button(ExportFormat::Jsonl, "JSON Lines"),
        button(ExportFormat::Parquet, "Parquet"),
    ];
    block("actions exports", links)
}

pub(crate) fn exact_csv_link(url: &Url) -> AnyView {
    let title = "Without the apostrophe that keeps a spreadsheet from running text like =1+1. Use it for programs.";
    view! { <a class="button small" href=url.to_string() title=title>"Exact CSV"</a> }.into_any()
}

pub(crate) fn change_tone(kind: ChangeKind) -> Tone {
    match kind {
        ChangeKind::Added => Tone::Good,
        ChangeKind::Removed => Tone::Bad,
        ChangeKind::Updated => Tone::Warn,
    }
}

fn table(first: Option<&'static str>, columns: &[RowColumn], rows: Vec<AnyView>) -> AnyView {
    let heading = |column: &RowColumn| {
        let kind = column.kind.split('<').next().unwrap_or_default();
        let label = parts![span("name", &column.name), span("type", kind)];
        view! { <th scope="col" class=alignment(column) title=column.kind.clone()>{label}</th> }
    };
    let first = first.map(|label| view! { <th scope="col" class="kind">{label}</th> });
    let head: Vec<_> = columns.iter().map(heading).collect();
    view! {
        <div class="scroll" tabindex="0">
            <table class="grid rows"><thead><tr>{first} {head}</tr></thead><tbody>{rows}</tbody></table>
        </div>
    }
    .into_any()
}

fn alignment(column: &RowColumn) -> &'static str {
    if column.numeric { "number" } else { "" }
}

fn data(column: &RowColumn, changed: bool, content: AnyView) -> AnyView {
    let class = format!("{} {}", alignment(column), if changed { "changed" } else { "" });
    view! { <td class=class>{content}</td> }.into_any()
}

fn value(cell: &Option<String>) -> AnyView {
    let Some(whole) = cell.as_deref() else { return span("absent", "null") };
    if whole.is_empty() {
        return span("absent", "empty");
    }
    let start = first_letters(whole.lines().next().unwrap_or_default(), LETTERS_SHOWN);
    if start == whole {
        return span(if whole.trim() == whole { "cell" } else { "cell padded" }, whole);
    }
    let unfolded = first_letters(whole, LETTERS_UNFOLDED);
    let rest = whole[unfolded.len()..].chars().count() as u64;
    let rest = (rest > 0).then(|| span("muted", format!("… and {} more in an export", text::count(rest))));
    view! { <details class="long"><summary>{format!("{start}…")}</summary> {span("cell", unfolded)} {rest}</details> }
        .into_any()
}

fn first_letters(text: &str, most: usize) -> &str {
    text.char_indices().nth(most).map_or(text, |(end, _)| &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(cell: Option<&str>) -> String {
        value(&cell.map(str::to_owned)).to_html()
    }

    #[test]
    fn null_and_empty_text_differ_from_each_other_and_from_their_words() {
        let shown = [None, Some(""), Some("null"), Some("empty")].map(html);
        assert_eq!(shown.iter().collect::<std::collections::HashSet<_>>().len(), 4, "{shown:?}");
    }

    #[test]
    fn a_long_value_is_cut_between_characters() {
        let shown = html(Some(&"注".repeat(5000)));
        assert_eq!(shown.matches('注').count(), LETTERS_SHOWN + LETTERS_UNFOLDED);
        assert!(shown.contains("and 3,000 more"), "{shown}");
    }
}
