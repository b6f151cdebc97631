//! Views of one table state, for pages and commands.

mod changes;
mod explain;
mod files;
mod history;
mod layouts;
mod partitions;
mod row_changes;
mod rows;
mod summary;

use std::{
    io::Write,
    sync::{Arc, OnceLock},
};

use lakeward_model::*;

use crate::{
    Annotations, Inspector,
    linear::{LinearTable, Past, State, TableInfo, resolve},
    noticing::Noticed,
};

pub(crate) struct Views {
    line: Arc<dyn LinearTable>,
    annotations: Annotations,
    shown: Option<i64>,
    state: Arc<State>,
    past: OnceLock<Arc<Past>>,
    noticed: OnceLock<Noticed>,
    commits: OnceLock<Vec<Commit>>,
}

impl Views {
    pub(crate) fn new(line: Arc<dyn LinearTable>, annotations: Annotations, at: Option<&str>) -> Result<Self> {
        let chosen = at.filter(|at| at.trim() != "main").map(|at| resolve(&*line, at)).transpose()?;
        let (shown, state) = (chosen.or(line.info().current), line.state(chosen)?);
        Ok(Self {
            line,
            annotations,
            shown,
            state,
            past: OnceLock::new(),
            noticed: OnceLock::new(),
            commits: OnceLock::new(),
        })
    }

    fn info(&self) -> &TableInfo {
        self.line.info()
    }

    fn past(&self) -> &Past {
        self.past.get_or_init(|| self.line.past())
    }

    /// One for each step.
    fn commits(&self) -> &[Commit] {
        self.commits.get_or_init(|| self.past().commits(self.noticed()))
    }

    /// Among the steps.
    fn position(&self, reference: &str) -> Result<usize> {
        self.position_of(resolve(&*self.line, reference)?)
    }

    fn position_of(&self, id: i64) -> Result<usize> {
        self.past().position(id).ok_or_else(|| {
            let word = self.info().format.snapshot();
            Error::not_found(format!("The history has no commit for {word} {id}. It lists those that remain."))
        })
    }

    /// How many steps lead up to the shown one, itself included.
    fn steps_shown(&self) -> usize {
        self.shown.and_then(|id| self.past().position(id)).map_or(self.past().steps.len(), |at| at + 1)
    }
}

impl State {
    fn ensure_readable(&self) -> Result<()> {
        match (&self.unreadable, self.problems.first()) {
            (Some(reason), _) => Err(Error::refused(reason)),
            (None, Some(problem)) => Err(Error::failed(problem).caused_by(Cause::Damaged)),
            (None, None) => Ok(()),
        }
    }
}

impl Inspector for Views {
    fn noticed(&self) -> &Noticed {
        self.noticed.get_or_init(|| self.past().notice(&*self.line, &self.annotations))
    }

    fn shown_id(&self) -> Option<SnapshotId> {
        self.shown.map(SnapshotId)
    }

    fn all_changes(&self) -> Vec<crate::flagged::Change> {
        self.past().changes(self.commits())
    }

    fn summary(&self, name: &TableName) -> TableSummary {
        self.summary(name)
    }

    fn snapshot(&self, id: SnapshotId, paging: Paging) -> Result<SnapshotView> {
        self.snapshot(id, paging)
    }

    fn rows(&self, query: &RowsQuery, window: Window) -> Result<RowsView> {
        self.rows(query, window)
    }

    fn count(&self, query: &RowsQuery) -> Result<u64> {
        self.count_in(&self.state, query)
    }

    fn export(&self, query: &RowsQuery, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
        self.export(query, export, out)
    }

    fn explain(&self, filter: Option<&str>) -> Result<Explanation> {
        self.explain(filter)
    }

    fn diff(&self, query: &DiffQuery, window: Window) -> Result<RowDiff> {
        self.with_difference(query, |difference, ends| crate::row_changes::diff(difference, ends, query, window))
    }

    fn export_diff(&self, query: &DiffQuery, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
        self.with_difference(query, |difference, _| crate::row_changes::export(difference, query, export, out))
    }

    fn find(&self, query: &FindQuery) -> Result<FoundCommits> {
        self.find(query)
    }

    fn file(&self, manifest: &str, path: &str) -> Result<FileView> {
        self.file(manifest, path)
    }

    fn check(&self, deep: bool) -> Result<CheckReport> {
        self.line.check(deep)
    }

    fn raw_metadata(&self, file: Option<&str>, paging: Paging) -> Result<RawMetadata> {
        self.raw_metadata(file, paging)
    }
}

impl crate::OpenViews for Views {
    fn trend(&self) -> Vec<TrendPoint> {
        self.trend()
    }

    fn history(&self, query: &HistoryQuery) -> History {
        self.history(query)
    }

    fn compare(&self, from: &str, to: &str, paging: Paging) -> Result<Comparison> {
        self.compare(from, to, paging)
    }

    fn schemas(&self) -> Vec<SchemaVersion> {
        self.schemas()
    }

    fn partitioning(&self) -> Partitioning {
        self.partitioning()
    }

    fn partitions(&self, query: &PartitionsQuery) -> Partitions {
        self.partitions(query)
    }

    fn files(&self, query: &FilesQuery) -> FileList {
        self.files(query)
    }

    fn storage(&self) -> Result<StorageReport> {
        self.line.storage(&self.annotations)
    }

    fn properties(&self) -> Properties {
        self.properties()
    }

    fn rows_caveat(&self) -> Option<String> {
        self.info().rows_caveat.clone()
    }

    fn log(&self, paging: Paging) -> Result<LogView> {
        self.line.log(paging)
    }

    fn file_groups(&self, search: &str, paging: Paging) -> Result<Page<FileGroup>> {
        let mut groups = self.line.file_groups(self.shown.filter(|_| self.shown != self.info().current))?;
        let search = search.trim().to_lowercase();
        groups.retain(|group| format!("{}/{}", group.partition, group.id).to_lowercase().contains(&search));
        Ok(paging.cut(groups))
    }
}
