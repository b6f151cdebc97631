//! Compactions that run on an engine: choosing it, planning for it, and reading the receipt back from the table.

use std::sync::Arc;

use lakeward_engines::{Engine, Target, Work};
use lakeward_format::{
    Annotations, Table,
    plan::{Fingerprint, Planned},
};
use lakeward_model::{
    CompactDetail, CompactRequest, Confirmation, Error, ErrorKind, Figure, FileContent, FileRow, Format, Handover,
    Page, Paging, PlanDetail, Preview, Receipt, ReceiptDetail, Request, Result, SnapshotId, SnapshotView, Totals,
    Warning,
    text::{self, counted},
};
use lakeward_storage::Monitor;
use serde::{Deserialize, Serialize};

use crate::{Lakeward, sources::KnownTable};

/// The name by which a request asks for Lakeward itself.
pub(crate) const LOCAL: &str = "local";
/// Joins the estimate's id and the statement's digest.
const JOINT: char = '.';
const ONE: Paging = Paging { page: 1, size: 1 };

/// How an engine's commits are recognised. It is stored with the job, so fields are only ever added.
#[derive(Serialize, Deserialize)]
pub(crate) struct Mark {
    engine: String,
    uuid: Option<String>,
    branch: String,
    /// The branch's head before the engine began, and its sequence number, which is 0 in format version 1.
    head: Option<SnapshotId>,
    sequence: i64,
    /// An entry of their summaries.
    tag: (String, String),
}

impl Lakeward {
    pub(crate) fn plan_compaction(
        &self,
        known: &KnownTable,
        table: Arc<dyn Table>,
        compact: &CompactRequest,
        annotations: Annotations,
        confirmation: &Confirmation,
    ) -> Result<Planned> {
        let request = Request::Compact(compact.clone());
        let locally = || table.clone().plan(&request, &annotations, confirmation);
        let shown = confirmation.plan.as_deref().map(|id| id.split_once(JOINT).map_or(id, |(estimate, _)| estimate));
        let was_local = confirmation.plan.as_ref().is_some_and(|id| !id.contains(JOINT));
        let candidates = match compact.engine.as_deref().map(str::trim) {
            Some(LOCAL) => return locally(),
            Some(name) => vec![self.engine_named(name, known)?],
            None if was_local || known.handle.format() != Format::Iceberg || table.is_moved() => return locally(),
            None => self
                .0
                .engines
                .iter()
                .filter(|engine| engine.source == known.name.source && engine.above_bytes.is_some())
                .collect(),
        };
        if candidates.is_empty() {
            return locally();
        }
        let columns = table.columns_for_engine()?;
        if table.is_moved() || known.handle.is_pinned() {
            return Err(Error::refused(
                "An engine would change the table at its recorded location, not this copy of it.",
            ));
        }
        let estimate = table.clone().plan(
            &request,
            &Annotations { for_engine: true, ..annotations.clone() },
            &Confirmation { plan: shown.map(str::to_owned), ..confirmation.clone() },
        )?;
        let PlanDetail::Compact(detail) = estimate.preview.detail.clone() else { return locally() };
        let is_big_enough =
            |engine: &&Engine| compact.engine.is_some() || engine.above_bytes < Some(detail.input_bytes());
        let Some(engine) = candidates.into_iter().filter(is_big_enough).max_by_key(|engine| engine.above_bytes) else {
            return locally();
        };
        let work = engine.compaction(&Target { table: &known.name, columns: &columns, estimate: &detail }, compact)?;
        let mut fingerprint = Fingerprint::default();
        [&engine.name, &work.statement].into_iter().for_each(|part| fingerprint.add(part));
        let id = fingerprint.plan_id_after(&format!("{}{JOINT}", estimate.id), confirmation)?;
        if estimate.preview.nothing_to_do {
            return Ok(Planned { id, ..estimate });
        }
        let (branch, planned_on) = (detail.branch.clone(), table.stamp(""));
        let preview = describe(estimate.preview, detail, engine, &work, compact.engine.is_none());
        let (engine, known) = (engine.clone(), known.clone());
        let apply = Box::new(move |provenance: lakeward_format::plan::Provenance, monitor: &dyn Monitor| {
            let job = provenance.get("lakeward.job").map_or("", String::as_str);
            hand_over(&engine, &work, &known, (planned_on.uuid, branch), job, monitor)
        });
        Ok(Planned { id, preview, apply, table: estimate.table, targets: estimate.targets })
    }

    pub(crate) fn ensure_engine_exists(&self, name: &str) -> Result<()> {
        let names: Vec<_> = self.0.engines.iter().map(|engine| engine.name.as_str()).chain([LOCAL]).collect();
        match names.contains(&name) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "There is no engine {name}. Choose {}, or add it to lakeward.toml.",
                names.join(" or ")
            ))),
        }
    }

    fn engine_named(&self, name: &str, known: &KnownTable) -> Result<&Engine> {
        self.ensure_engine_exists(name)?;
        let engine = self.0.engines.iter().find(|engine| engine.name == name && engine.source == known.name.source);
        engine.ok_or_else(|| {
            Error::refused(format!(
                "The engine {name} is not configured for the source {}. Name the table like source.namespace.table.",
                known.name.source
            ))
        })
    }
}

fn describe(own: Preview, detail: CompactDetail, engine: &Engine, work: &Work, by_size: bool) -> Preview {
    let why = engine
        .above_bytes
        .filter(|_| by_size)
        .map(|bytes| format!(" It takes every compaction over {}.", text::bytes(bytes)));
    let handover = Some(Handover { engine: engine.to_string(), statement: work.statement.clone() });
    let inputs = counted(detail.groups.iter().map(|group| group.input_files).sum(), "file");
    Preview {
        title: format!("{} on {engine}", own.title),
        summary: format!("{engine} would rewrite about {inputs}. The rows stay the same.{}", why.unwrap_or_default()),
        confirm_label: format!("Compact on {}", engine.product()),
        figures: own
            .figures
            .into_iter()
            .filter(|figure| !matches!(figure.label.as_str(), "Delete files" | "Target size"))
            .collect(),
        warnings: vec![Warning::new(
            "The figures are Lakeward's estimate.",
            format!(
                "{} chooses the files by its own rules when it runs, and writes them in the current partition spec.",
                engine.product()
            ),
        )],
        checks: vec![
            format!("{} must see the snapshot that this was planned on", engine.product()),
            "It only commits new files; the old ones stay until Lakeward expires their snapshots".to_owned(),
            "The receipt is read back from the table's manifests".to_owned(),
        ],
        detail: PlanDetail::Compact(CompactDetail { handover, ..detail }),
        ..own
    }
}

/// The table has the last word: a commit counts even if the engine then failed or was stopped.
fn hand_over(
    engine: &Engine,
    work: &Work,
    known: &KnownTable,
    (uuid, branch): (Option<String>, String),
    job: &str,
    monitor: &dyn Monitor,
) -> Result<Receipt> {
    let marked = std::cell::OnceCell::new();
    let outcome = engine.run(work, job, monitor, &|key, value| {
        let inspector = known.handle.load()?.inspect(Annotations::default(), Some(&branch))?;
        let head = inspector.shown_id();
        let sequence = head.map(|id| inspector.snapshot(id, ONE)).transpose()?.map_or(0, |view| view.sequence_number);
        let tag = (key.to_owned(), value.to_owned());
        let mark = Mark { engine: engine.to_string(), uuid: uuid.clone(), branch: branch.clone(), head, sequence, tag };
        monitor.committing(&serde_json::json!({"on_engine": mark}).to_string()).map(|()| drop(marked.set(mark)))
    });
    let Some(mark) = marked.get() else { return outcome.and(Err(Error::failed("The engine did not start."))) };
    monitor.step("Reading the result from the table", 0);
    let found = known.handle.load().and_then(|table| mark.read_back(table));
    match (found.map_err(|error| Error { kind: ErrorKind::Unknown, ..error })?, outcome) {
        (Some(receipt), Ok(())) => Ok(receipt),
        (Some(mut receipt), Err(error)) => {
            receipt.warnings.push(Warning::new("It committed, and then did not end well.", error.message));
            Ok(receipt)
        }
        (None, Ok(())) => Err(Error::failed(format!(
            "{engine} has finished, but the table shows no commit of it. Either it found nothing to rewrite, or its catalog leads to another copy of the table."
        ))),
        (None, Err(error)) if error.kind == ErrorKind::Unknown => {
            Err(error.then("It may still be at work. The table shows no commit of it so far."))
        }
        (None, Err(error)) => Err(error.then("The table shows no commit of it.")),
    }
}

impl Mark {
    pub(crate) fn parse(stored: &str) -> Option<Self> {
        serde_json::from_value(serde_json::from_str::<serde_json::Value>(stored).ok()?.get("on_engine")?.clone()).ok()
    }

    /// `None` if the engine has committed nothing.
    pub(crate) fn read_back(&self, table: Arc<dyn Table>) -> Result<Option<Receipt>> {
        if table.stamp("").uuid != self.uuid {
            return Err(Error::failed("Another table has taken this one's place."));
        }
        let inspector = table.inspect(Annotations::default(), Some(&self.branch))?;
        let (mut next, mut commits) = (inspector.shown_id(), Vec::new());
        let mut seen = std::collections::HashSet::new();
        while let Some(id) = next.filter(|id| Some(*id) != self.head && seen.insert(*id)) {
            let view = inspector.snapshot(id, ONE)?;
            if view.sequence_number <= self.sequence && self.sequence > 0 {
                break;
            }
            next = view.commit.parent.filter(|_| view.commit.parent_retained);
            if view.commit.operation == "replace"
                && view.summary.contains(&self.tag)
                && view.files.removed_totals.data_files > 0
            {
                commits.push(inspector.snapshot(id, Paging::ALL)?);
            }
        }
        if next != self.head && self.sequence == 0 {
            return Err(Error::failed(
                "The branch has lost the snapshot that the engine began from, so its commits cannot be told from earlier ones.",
            ));
        }
        Ok(commits.first().map(|last| self.receipt(last.commit.id, &commits)))
    }

    fn receipt(&self, snapshot: SnapshotId, commits: &[SnapshotView]) -> Receipt {
        let sum = |figure: fn(&Totals) -> u64| {
            let sides =
                commits.iter().map(|view| (figure(&view.files.removed_totals), figure(&view.files.added_totals)));
            sides.fold((0_u64, 0_u64), |sum, more| (sum.0.saturating_add(more.0), sum.1.saturating_add(more.1)))
        };
        let data_bytes = |side: fn(&SnapshotView) -> &Page<FileRow>| {
            let data =
                commits.iter().flat_map(|view| &side(view).items).filter(|file| file.content == FileContent::Data);
            data.map(|file| file.bytes).fold(0, u64::saturating_add)
        };
        let (input_bytes, output_bytes) =
            (data_bytes(|view| &view.files.removed), data_bytes(|view| &view.files.added));
        let (input_files, output_files) = sum(|all| all.data_files);
        let (rows_read, rows) = sum(|all| all.rows);
        let is_zero = |view: &SnapshotView| view.summary.contains(&("total-delete-files".to_owned(), "0".to_owned()));
        let had_deletes = sum(|all| all.delete_files).0 > 0 || !commits.iter().all(is_zero);
        let unexplained = (rows > rows_read || (rows < rows_read && !had_deletes)).then(|| {
            Warning::new(
                format!("It replaced {} with {}.", counted(rows_read, "row"), text::count(rows)),
                "No delete file explains that. Compare the snapshot with its parent, and roll back if rows differ.",
            )
        });
        let unread = commits
            .iter()
            .flat_map(|view| &view.problems)
            .map(|problem| Warning::new("The figures are incomplete.", problem));
        Receipt {
            summary: format!(
                "{} rewrote {} into {}.",
                self.engine,
                counted(input_files, "file"),
                text::count(output_files)
            ),
            figures: vec![
                Figure::new(
                    "Files rewritten",
                    text::transition(input_files, output_files),
                    format!("in {}", counted(commits.len() as u64, "commit")),
                ),
                Figure::new("Written", text::bytes(output_bytes), counted(rows, "row")),
                Figure::new("Recognised by", &self.tag.0, &self.tag.1),
            ],
            warnings: unexplained.into_iter().chain(unread).collect(),
            metadata_file: None,
            detail: ReceiptDetail::Compact {
                snapshot,
                input_files,
                input_bytes,
                output_files,
                output_bytes,
                rows,
                deleted_rows: rows_read.saturating_sub(rows),
                dropped_delete_files: sum(|all| all.delete_files).0,
                groups_left: 0,
                digest: None,
            },
        }
    }
}
