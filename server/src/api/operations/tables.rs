//! The operations that look at tables.

use lakeward_core::GateQuery;
use lakeward_model::*;

use super::{Viewed, limited, most_bytes, operations, viewed};

/// An empty list must not pass for an empty lake. The command line prints the problems, and has its exit code.
fn ensure_listed(actor: &Actor, is_empty: bool, problems: &[String]) -> Result<()> {
    if is_empty && !problems.is_empty() && actor.via != Via::CommandLine {
        return Err(Error::failed("No table could be listed.").then(&problems.join(" ")));
    }
    Ok(())
}

operations! {
    |lakeward, actor|

    /// List the tables. `problems` names the sources that could not be listed; if that leaves no table, it is an error.
    Get "/tables" ListTables { #[serde(flatten)] query: TablesQuery } -> TableList =
        {
            let list = lakeward.tables.list(actor, &query)?;
            let is_empty = list.tables.total == 0 && query.search.is_none() && query.namespace.is_none();
            ensure_listed(actor, is_empty, &list.problems).map(|()| list)
        };

    /// Find the id of a table, by its name or its folder.
    Get "/names" ResolveName { name: String } -> TableName =
        lakeward.directory.resolve(actor, &name);

    /// Give an id to `source.namespace.table`, so that its creation or registration can be planned.
    Post "/names" NameNewTable { name: String } -> TableId =
        lakeward.directory.attach_new_as(actor, &name);

    /// Rank and sum up all tables, from the index.
    Get "/fleet" ShowFleet { #[serde(flatten)] query: FleetQuery } -> Fleet =
        {
            let fleet = lakeward.fleet.list(actor, &query)?;
            let is_empty = fleet.tables.total == 0 && fleet.unread == 0 && query.search.is_none() && query.group.is_none();
            ensure_listed(actor, is_empty, &fleet.problems).map(|()| fleet)
        };

    /// List where tables can be created, and the folders that requests may name.
    Get "/places" ListPlaces {} -> Places =
        lakeward.planner.places(actor);

    /// Try each source.
    Get "/sources" CheckSources {} -> Vec<SourceReport> =
        lakeward.directory.check_sources(actor);

    /// Show a table's size, columns, refs and findings. `at` is a snapshot id, a branch, a tag or a time.
    Get "/tables/{table}" ShowTable { table: TableId, at: Option<String> } -> TableSummary =
        Ok(lakeward.tables.open(actor, &table, at.as_deref())?.summary());

    /// Show its size over time.
    Get "/tables/{table}/trend" ShowTrend { table: TableId, at: Option<String> } -> Viewed<Vec<TrendPoint>> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| Ok(table.trend()));

    /// List its commits and other changes, newest first.
    Get "/tables/{table}/history" ShowHistory {
        table: TableId, #[serde(flatten)] query: HistoryQuery } -> Viewed<History> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| Ok(table.history(&query)));

    /// Show one snapshot, with the files that it added and removed.
    Get "/tables/{table}/snapshots/{snapshot}" ShowSnapshot {
        table: TableId, snapshot: SnapshotId, #[serde(default)] paging: Paging } -> Viewed<SnapshotView> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| table.snapshot(snapshot, paging));

    /// Compare the files of two snapshots.
    Get "/tables/{table}/compare" CompareSnapshots {
        table: TableId, from: String, to: String, #[serde(default)] paging: Paging } -> Viewed<Comparison> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| table.compare(&from, &to, paging));

    /// List its schemas, newest first.
    Get "/tables/{table}/schemas" ListSchemas { table: TableId, at: Option<String> } -> Viewed<Vec<SchemaVersion>> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| Ok(table.schemas()));

    /// List its columns, each with its share of nulls over time and, for those who may see rows, its range.
    Get "/tables/{table}/columns" ListColumns { table: TableId } -> Viewed<Vec<ColumnHistory>> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| table.columns());

    /// List its partition specs and sort orders.
    Get "/tables/{table}/partitioning" ShowPartitioning { table: TableId, at: Option<String> } -> Viewed<Partitioning> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| Ok(table.partitioning()));

    /// List its partitions.
    Get "/tables/{table}/partitions" ListPartitions {
        table: TableId, at: Option<String>, #[serde(flatten)] query: PartitionsQuery } -> Viewed<Partitions> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| Ok(table.partitions(&query)));

    /// List its files.
    Get "/tables/{table}/files" ListFiles {
        table: TableId, at: Option<String>, #[serde(flatten)] query: FilesQuery } -> Viewed<FileList> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| Ok(table.files(&query)));

    /// Show one file's metrics and footer.
    Get "/tables/{table}/file" ShowFile {
        table: TableId, at: Option<String>, #[serde(default)] manifest: String, path: String } -> Viewed<FileView> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| table.file(&manifest, &path));

    /// List Iceberg's manifests.
    Get "/tables/{table}/manifests" ListManifests {
        table: TableId, at: Option<String>, #[serde(default)] paging: Paging } -> Viewed<ManifestList> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| table.manifests(paging));

    /// List one manifest's entries.
    Get "/tables/{table}/manifest" ShowManifest {
        table: TableId, at: Option<String>, path: String, #[serde(default)] paging: Paging } -> Viewed<ManifestView> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| table.manifest(&path, paging));

    /// List Delta Lake's log, or Hudi's timeline.
    Get "/tables/{table}/log" ShowLog { table: TableId, #[serde(default)] paging: Paging } -> Viewed<LogView> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| table.log(paging));

    /// List Hudi's file groups.
    Get "/tables/{table}/file-groups" ListFileGroups {
        table: TableId, at: Option<String>, #[serde(default)] search: String, #[serde(default)] paging: Paging
        } -> Viewed<Page<FileGroup>> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| table.file_groups(&search, paging));

    /// List its properties and metadata files.
    Get "/tables/{table}/properties" ListProperties { table: TableId } -> Viewed<Properties> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| Ok(table.properties()));

    /// Show the lines of a metadata file.
    Get "/tables/{table}/metadata" ShowMetadata {
        table: TableId, file: Option<String>, #[serde(default)] paging: Paging } -> Viewed<RawMetadata> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| table.raw_metadata(file.as_deref(), paging));

    /// Check that its files exist. `deep` also reads their footers.
    Get "/tables/{table}/check" CheckTable { table: TableId, #[serde(default)] deep: bool } -> Viewed<CheckReport> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| table.check(deep));

    /// Judge whether it, or a branch, may be published: no open flag, and no row that meets one of `assert_none`.
    Post "/tables/{table}/gate" RunGate {
        table: TableId, branch: Option<String>, #[serde(default)] assert_none: Vec<String> } -> GateReport =
        lakeward.tables.gate(actor, &table, &GateQuery { branch, assert_none, most_bytes: most_bytes(actor) });

    /// Show where its bytes go.
    Get "/tables/{table}/storage" ShowStorage { table: TableId } -> Viewed<StorageReport> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| table.storage());

    /// Show rows: 20, unless `limit` says otherwise.
    Get "/tables/{table}/rows" ShowRows {
        table: TableId, at: Option<String>, filter: Option<String>, #[serde(default)] columns: Vec<String>,
        #[serde(default)] offset: u64, limit: Option<u64> } -> Viewed<RowsView> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| {
            let query = RowsQuery { filter, columns, most_bytes: most_bytes(actor) };
            table.rows(&query, Window { offset, limit: limited(actor, limit.unwrap_or(20)) })
        });

    /// Count rows.
    Get "/tables/{table}/count" CountRows {
        table: TableId, at: Option<String>, filter: Option<String> } -> Viewed<u64> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| {
            table.count(&RowsQuery { filter, columns: Vec::new(), most_bytes: most_bytes(actor) })
        });

    /// Explain what a filter skips.
    Get "/tables/{table}/explain" ExplainScan {
        table: TableId, at: Option<String>, filter: Option<String> } -> Viewed<Explanation> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| table.explain(filter.as_deref()));

    /// Show the rows in which two snapshots differ: 50, unless `limit` says otherwise. `key` names the columns that
    /// pair a removed row with an added one, between commas.
    Get "/tables/{table}/diff" DiffRows { table: TableId, from: Option<String>, to: String, filter: Option<String>,
        key: Option<String>, only: Option<ChangeKind>, #[serde(default)] offset: u64, limit: Option<u64> } -> Viewed<RowDiff> =
        viewed(lakeward.tables.open(actor, &table, None)?, |table| {
            let query = DiffQuery { from, to, filter, key, only, most_bytes: most_bytes(actor) };
            table.diff(&query, Window { offset, limit: limited(actor, limit.unwrap_or(50)) })
        });

    /// Find the commits at which matching rows appeared, changed or vanished.
    Get "/tables/{table}/find" FindCommits {
        table: TableId, at: Option<String>, filter: String, from: Option<SnapshotId>, limit: Option<u64>
        } -> Viewed<FoundCommits> =
        viewed(lakeward.tables.open(actor, &table, at.as_deref())?, |table| {
            table.find(&FindQuery { filter, from, limit, most_bytes: most_bytes(actor) })
        });
}
