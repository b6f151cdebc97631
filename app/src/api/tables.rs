//! Server functions that read tables.

use lakeward_core::TableReader;
use lakeward_model::{
    CheckReport, Column, Comparison, Error, FileChanges, FileGroup, FileList, FileView, FilesQuery, Fleet, FleetQuery,
    Format, History, HistoryEntry, HistoryQuery, LogView, ManifestList, ManifestView, Navigation, Page, Paging,
    Partitioning, Partitions, PartitionsQuery, Places, Properties, RawMetadata, SchemaVersion, SnapshotId,
    SnapshotView, SourceReport, StorageReport, TableId, TableList, TableSummary, TablesQuery, TrendPoint,
};
use leptos::{prelude::*, server_fn::codec::Json};
use serde::{Deserialize, Serialize};

use super::{Failure, call};

/// A table, at a snapshot id, branch, tag or time, or else at the head of main.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub table: TableId,
    pub at: Option<String>,
}

/// A page's header and content, from one state of the table. The header outlives a failure of the content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading<T> {
    pub summary: TableSummary,
    pub content: Result<T, Error>,
}

pub(super) async fn read<T: Send + 'static>(
    place: Place,
    content: impl FnOnce(&TableReader) -> Result<T, Error> + Send + 'static,
) -> Result<Reading<T>, Failure> {
    call(move |lakeward, actor| {
        let reader = lakeward.tables.table(actor, &place.table, place.at.as_deref())?;
        // The content comes first, since a check changes the findings.
        let content = content(&reader);
        Ok(Reading { summary: reader.summary(), content })
    })
    .await
}

#[server(endpoint = "navigation", input = Json)]
pub async fn load_navigation(#[server(default)] shortlist: Vec<TableId>) -> Result<Navigation, Failure> {
    call(move |lakeward, actor| lakeward.navigation(actor, &shortlist)).await
}

#[server(endpoint = "tables", input = Json)]
pub async fn load_tables(query: TablesQuery) -> Result<TableList, Failure> {
    call(move |lakeward, actor| lakeward.tables.tables(actor, &query)).await
}

#[server(endpoint = "fleet", input = Json)]
pub async fn load_fleet(query: FleetQuery) -> Result<Fleet, Failure> {
    call(move |lakeward, actor| lakeward.fleet.fleet(actor, &query)).await
}

#[server(endpoint = "places", input = Json)]
pub async fn load_places() -> Result<Places, Failure> {
    call(|lakeward, actor| lakeward.planner.places(actor)).await
}

#[server(endpoint = "check_sources", input = Json)]
pub async fn check_sources() -> Result<Vec<SourceReport>, Failure> {
    call(|lakeward, actor| lakeward.directory.check_sources(actor)).await
}

/// Gives a table that is yet to be created the id that its plan needs.
#[server(endpoint = "name_new_table", input = Json)]
pub async fn name_new_table(source: usize, name: String) -> Result<TableId, Failure> {
    call(move |lakeward, actor| lakeward.directory.attach_new_in(actor, source, &name)).await
}

#[server(endpoint = "summary", input = Json)]
pub async fn load_summary(place: Place) -> Result<TableSummary, Failure> {
    Ok(read(place, |_| Ok(())).await?.summary)
}

/// For pages that choose their words by it, and that must also be shown for a table that cannot be opened.
#[server(endpoint = "format", input = Json)]
pub async fn load_format(table: TableId) -> Result<Option<Format>, Failure> {
    call(move |lakeward, actor| Ok(lakeward.tables.table(actor, &table, None).ok().map(|table| table.format()))).await
}

#[server(endpoint = "trend", input = Json)]
pub async fn load_trend(place: Place) -> Result<Reading<Vec<TrendPoint>>, Failure> {
    read(place, |table| Ok(table.trend())).await
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryContent {
    pub history: History,
    pub trend: Vec<TrendPoint>,
    /// The files that the selected row changed, if it is a commit.
    pub changes: Option<Result<FileChanges, Error>>,
}

#[server(endpoint = "history", input = Json)]
pub async fn load_history(place: Place, query: HistoryQuery) -> Result<Reading<HistoryContent>, Failure> {
    read(place, move |table| {
        let history = table.history(&query);
        let changes = history.selected.as_ref().and_then(|row| match &row.entry {
            HistoryEntry::Commit(commit) => {
                let paging = Paging { page: 1, size: 1 };
                Some(match commit.parent.filter(|_| commit.transaction.is_some() && commit.parent_retained) {
                    Some(before) => {
                        table.compare(&before.to_string(), &commit.id.to_string(), paging).map(|both| both.files)
                    }
                    None => table.snapshot(commit.id, paging).map(|snapshot| snapshot.files),
                })
            }
            HistoryEntry::Event(_) | HistoryEntry::Fold(_) => None,
        });
        Ok(HistoryContent { history, trend: table.trend(), changes })
    })
    .await
}

#[server(endpoint = "snapshot", input = Json)]
pub async fn load_snapshot(place: Place, id: SnapshotId, paging: Paging) -> Result<Reading<SnapshotView>, Failure> {
    read(place, move |table| table.snapshot(id, paging)).await
}

#[server(endpoint = "compare", input = Json)]
pub async fn load_comparison(
    place: Place,
    from: String,
    to: String,
    paging: Paging,
) -> Result<Reading<Comparison>, Failure> {
    read(place, move |table| table.compare(&from, &to, paging)).await
}

#[server(endpoint = "schemas", input = Json)]
pub async fn load_schemas(place: Place) -> Result<Reading<Vec<SchemaVersion>>, Failure> {
    read(place, |table| Ok(table.schemas())).await
}

/// With the columns of the current schema.
#[server(endpoint = "partitioning", input = Json)]
pub async fn load_partitioning(place: Place) -> Result<Reading<(Partitioning, Vec<Column>)>, Failure> {
    read(place, |table| {
        let current = table.schemas().into_iter().find(|version| version.current);
        Ok((table.partitioning(), current.map(|version| version.columns).unwrap_or_default()))
    })
    .await
}

#[server(endpoint = "files", input = Json)]
pub async fn load_files(
    place: Place,
    partitions: PartitionsQuery,
    files: FilesQuery,
) -> Result<Reading<(Partitions, FileList)>, Failure> {
    read(place, move |table| Ok((table.partitions(&partitions), table.files(&files)))).await
}

#[server(endpoint = "file", input = Json)]
pub async fn load_file(place: Place, manifest: String, path: String) -> Result<Reading<FileView>, Failure> {
    read(place, move |table| table.file(&manifest, &path)).await
}

#[server(endpoint = "manifests", input = Json)]
pub async fn load_manifests(place: Place, paging: Paging) -> Result<Reading<ManifestList>, Failure> {
    read(place, move |table| table.manifests(paging)).await
}

#[server(endpoint = "manifest", input = Json)]
pub async fn load_manifest(place: Place, path: String, paging: Paging) -> Result<Reading<ManifestView>, Failure> {
    read(place, move |table| table.manifest(&path, paging)).await
}

#[server(endpoint = "log", input = Json)]
pub async fn load_log(place: Place, paging: Paging) -> Result<Reading<LogView>, Failure> {
    read(place, move |table| table.log(paging)).await
}

#[server(endpoint = "file_groups", input = Json)]
pub async fn load_file_groups(
    place: Place,
    search: String,
    paging: Paging,
) -> Result<Reading<Page<FileGroup>>, Failure> {
    read(place, move |table| table.file_groups(&search, paging)).await
}

#[server(endpoint = "check", input = Json)]
pub async fn load_check(place: Place, deep: bool) -> Result<Reading<CheckReport>, Failure> {
    read(place, move |table| table.check(deep)).await
}

#[server(endpoint = "storage", input = Json)]
pub async fn load_storage(place: Place) -> Result<Reading<StorageReport>, Failure> {
    read(place, |table| table.storage()).await
}

#[server(endpoint = "properties", input = Json)]
pub async fn load_properties(place: Place) -> Result<Reading<Properties>, Failure> {
    read(place, |table| Ok(table.properties())).await
}

#[server(endpoint = "metadata", input = Json)]
pub async fn load_metadata(
    place: Place,
    file: Option<String>,
    paging: Paging,
) -> Result<Reading<RawMetadata>, Failure> {
    read(place, move |table| table.raw_metadata(file.as_deref(), paging)).await
}
