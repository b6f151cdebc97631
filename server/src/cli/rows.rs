//! Commands that read rows: scan, diff and find.

use std::{io::BufWriter, path::Path};

use lakeward_app::formats::{oldest_rows, words};
use lakeward_model::{
    Cells, ChangeCounts, Error, Explanation, ExportFormat, Exported, Format, FoundCommits, PruningLevel, Result,
    RowColumn, RowDiff, RowsView,
    text::{bytes, count, counted},
};
use serde_json::json;

use super::{
    Invocation,
    args::{Diff, Find, Scan},
    files::{marks, write_whole},
    look::commit_line,
    output::{Text, cells},
};
use crate::api::{Backend, CountRows, DiffRows, ExplainScan, ExportRows, FindCommits, ShowRows, ShowTable};

const LONGEST_CELL: usize = 60;
const UNCOUNTED_MARKS: &str = "Any cell that a spreadsheet would run as a formula got a leading apostrophe, and the \
                               server's ledger says how many did. --exact leaves all text as it is.";

impl Invocation {
    pub(super) fn scan(&self, scan: Scan) -> Result<()> {
        let Scan { source, filter, columns, limit, offset, count, explain, output, exact } = scan;
        let ((backend, table), at) = (self.attach(&source.table)?, source.at);
        if count {
            let (_, rows) = self.note_caveat(backend.call(CountRows { table, at, filter })?);
            self.output.answer(&rows, |text| text.line(rows.to_string()))
        } else if explain {
            let (format, explanation) = self.note_caveat(backend.call(ExplainScan { table, at, filter })?);
            self.output.answer(&explanation, |text| describe_explanation(text, format, &explanation))
        } else if let Some(file) = &output {
            let format = file.extension().unwrap_or_default().to_string_lossy().parse()?;
            let exported =
                self.export_rows(&backend, ExportRows { table, at, format, filter, columns, limit, exact }, file)?;
            let (rows, marked_cells) = exported.map(|exported| (exported.rows, exported.marked_cells)).unzip();
            let answer = json!({"rows": rows, "marked_cells": marked_cells, "file": file.display().to_string()});
            self.output.answer(&answer, |text| {
                let rows = rows.map_or_else(|| "the rows".to_owned(), |rows| counted(rows, "row"));
                text.line(format!("Wrote {rows} to {}.", file.display()));
                match marked_cells {
                    Some(cells) => marks(cells).iter().for_each(|marks| text.line(marks)),
                    None if format == ExportFormat::Csv && !exact => text.line(UNCOUNTED_MARKS),
                    None => {}
                }
            })
        } else {
            let (_, view) = self.note_caveat(backend.call(ShowRows { table, at, filter, columns, offset, limit })?);
            self.output.answer(&view, |text| describe_rows(text, &view))
        }
    }

    pub(super) fn diff(&self, Diff { table, from, to, filter, limit }: Diff) -> Result<()> {
        let (from, to) = match to {
            Some(to) => (Some(from), to),
            None => (None, from),
        };
        let ((backend, table), limit) = (self.attach(&table)?, limit.or(self.output.json.then_some(u64::MAX)));
        let (format, diff) =
            self.note_caveat(backend.call(DiffRows { table, from, to, filter, only: None, offset: 0, limit })?);
        self.output.answer(&diff, |text| describe_diff(text, format, &diff))
    }

    pub(super) fn find(&self, Find { source, filter, limit, from }: Find) -> Result<()> {
        let (backend, table) = self.attach(&source.table)?;
        let (format, found) =
            self.note_caveat(backend.call(FindCommits { table, at: source.at, filter, from, limit })?);
        self.output.answer(&found, |text| describe_found(text, format, &found))
    }

    /// A server tells what it sent only if it had all of it before it began to answer.
    fn export_rows(&self, backend: &Backend, export: ExportRows, file: &Path) -> Result<Option<Exported>> {
        let in_table =
            || Error::refused(format!("{} lies in the table's own folder. Export to another place.", file.display()));
        match backend {
            Backend::Remote(server) => {
                let summary = backend.call(ShowTable { table: export.table.clone(), at: None })?;
                self.output.caveat(summary.rows_caveat.as_deref());
                let folder = std::path::absolute(file).ok().and_then(|file| file.parent()?.canonicalize().ok());
                if folder.is_some_and(|folder| folder.starts_with(&summary.location)) {
                    return Err(in_table());
                }
                write_whole(file, |out| server.export(&export, out))
            }
            Backend::Local(lakeward, actor) => {
                let table = lakeward.tables.open(actor, &export.table, export.at.as_deref())?;
                self.output.caveat(table.rows_caveat().as_deref());
                if table.holds(file) {
                    return Err(in_table());
                }
                write_whole(file, |out| export.write(&table, &mut BufWriter::new(out))).map(Some)
            }
        }
    }
}

fn describe_rows(text: &mut Text, view: &RowsView) {
    text.grid(&headers(&view.columns), view.rows.iter().map(shown));
    let rows = counted(view.rows.len() as u64, "row");
    text.heading(match (view.more, view.total) {
        (true, Some(total)) => {
            format!("{rows} of {}. Raise --limit, or write them all with --output FILE.", count(total))
        }
        (true, None) => format!("{rows}, and more match. Raise --limit, or write them all with --output FILE."),
        (false, _) => format!("{rows}."),
    });
}

fn describe_explanation(text: &mut Text, format: Format, explanation: &Explanation) {
    let levels = explanation.levels.iter();
    let line = |level: &PruningLevel| {
        cells![level.title, count(level.total), count(level.total - level.kept), count(level.kept)]
    };
    text.table(["Level", ">Looked at", ">Skipped", ">Kept"], levels.clone().map(line));
    text.heading(format!(
        "A scan reads {} of {} and {} of {}{}.",
        bytes(explanation.bytes_to_read),
        bytes(explanation.table_bytes),
        count(explanation.rows_to_read),
        counted(explanation.table_rows, "row"),
        match format {
            Format::Hudi => String::new(),
            _ => format!(", with {}", counted(explanation.delete_files, words(format).amendment)),
        }
    ));
    let reasons = levels.flat_map(|level| {
        level.skipped.iter().flat_map(|skipped| {
            [
                format!("{} by {}", counted(skipped.count, &level.unit), skipped.condition),
                format!("  like {}", skipped.example),
            ]
        })
    });
    text.paragraph("Skipped", reasons);
    if !explanation.clustering.is_empty() {
        text.heading("Clustering: the files that a search for one value opens, on average");
        let columns = explanation.clustering.iter();
        text.table(
            ["Column", ">Files opened", ">Of", ">With bounds"],
            columns
                .map(|c| [c.column.clone(), format!("{:.1}", c.overlap), count(c.files), count(c.files_with_bounds)]),
        );
    }
    text.paragraph("Notes", &explanation.notes);
}

fn describe_diff(text: &mut Text, format: Format, diff: &RowDiff) {
    let noun = format.snapshot();
    let from = diff.from.as_ref().map_or_else(|| "the empty table".to_owned(), |from| format!("{noun} {}", from.id));
    let ChangeCounts { added, removed, updated } = diff.counts;
    text.line(format!(
        "From {from} to {noun} {}: {} added, {} removed, {} updated.",
        diff.to.id,
        counted(added, "row"),
        count(removed),
        count(updated)
    ));
    let matched = if diff.matched_by.is_empty() {
        String::new()
    } else {
        format!(" Rows are matched by {}.", diff.matched_by.join(", "))
    };
    text.line(format!("Read {}, {}.{matched}", counted(diff.files_read, "file"), bytes(diff.bytes_read)));
    if diff.changes.is_empty() {
        return;
    }
    let lines = diff.changes.iter().flat_map(|change| {
        let marks = if change.before.is_some() && change.after.is_some() { ["<", ">"] } else { ["-", "+"] };
        let sides = marks.into_iter().zip([&change.before, &change.after]);
        sides.filter_map(|(mark, cells)| Some([vec![mark.to_owned()], shown(cells.as_ref()?)].concat()))
    });
    text.line("");
    text.grid(&[vec![("", false)], headers(&diff.columns)].concat(), lines);
    let unlisted = diff.counts.of(None) - diff.changes.len() as u64;
    if unlisted > 0 {
        text.line(format!("  and {} more; raise --limit, or use --json", count(unlisted)));
    }
}

fn describe_found(text: &mut Text, format: Format, found: &FoundCommits) {
    if found.commits.is_empty() {
        text.line(format!("No matching row changed in the {} examined.", counted(found.examined, "commit")));
    } else {
        let lines = found.commits.iter().map(|found| {
            let [time, change, id, writer, .., notes] = commit_line(&found.commit);
            let ChangeCounts { added, removed, updated } = found.counts;
            [time, change, id, writer, count(added), count(removed), count(updated), notes]
        });
        let snapshot = words(format).snapshot_heading;
        text.table(["Time", "Change", snapshot, "Writer", ">Added", ">Removed", ">Updated", "Notes"], lines);
    }
    for oldest in found.oldest.iter().chain(&found.held) {
        text.heading(oldest_rows(format, oldest));
    }
    if let Some(unexamined) = found.unexamined_note() {
        text.heading(unexamined);
    }
    if let Some(next) = found.next {
        text.heading(format!("Older commits were not examined. To go on, add --from {next}"));
    }
}

fn headers(columns: &[RowColumn]) -> Vec<(&str, bool)> {
    columns.iter().map(|column| (column.name.as_str(), column.numeric)).collect()
}

fn shown(cells: &Cells) -> Vec<String> {
    let cut = |text: &String| match text.char_indices().nth(LONGEST_CELL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.clone(),
    };
    cells.iter().map(|cell| cell.as_ref().map_or_else(|| "NULL".to_owned(), cut)).collect()
}
