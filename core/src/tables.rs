//! Lists tables and opens them for looking.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::mpsc,
    time::{Duration, Instant},
};

use lakeward_model::{
    Actor, Error, Navigation, Permission, Places, Result, TableId, TableList, TableName, TableRow, TableSort,
    TablesQuery,
};
use rayon::prelude::*;

use crate::{
    Lakeward, TableReader,
    access::{on_table, somewhere},
    lock,
    sources::{Address, KnownTable},
};

/// The sidebar may lag this far behind the sources; the table list never does.
const SIDEBAR_AGE: Duration = Duration::from_secs(10);
/// A table whose turn comes later than this after its page gave up is not read.
const STILL_WANTED: Duration = Duration::from_secs(30);

impl Lakeward {
    /// Makes one more table known: a folder or a metadata file, or `namespace.table` in a catalog.
    pub fn attach(&self, table: &str, catalog: Option<&str>) -> Result<TableId> {
        self.0.sources.attach(&Address { table: table.to_owned(), catalog: catalog.map(str::to_owned) })
    }

    /// Makes a table known that a [`lakeward_model::Request::Create`] is yet to make.
    pub fn attach_new(&self, table: &str, catalog: Option<&str>) -> Result<TableId> {
        self.0.sources.attach_new(&Address { table: table.to_owned(), catalog: catalog.map(str::to_owned) })
    }

    /// Likewise `namespace.table` in one of [`Places::sources`], by its position.
    pub fn attach_new_in(&self, actor: &Actor, source: usize, name: &str) -> Result<TableId> {
        somewhere(actor, Permission::Operator)?;
        self.ensure_writable()?;
        self.0.sources.attach_new_in(source, name, |table| on_table(actor, Permission::Operator, table))
    }

    /// Likewise `source.namespace.table`.
    pub fn attach_new_as(&self, actor: &Actor, name: &str) -> Result<TableId> {
        somewhere(actor, Permission::Operator)?;
        let found = name.split_once('.').and_then(|(source, rest)| Some((self.0.sources.position(source)?, rest)));
        let (source, rest) = found.ok_or_else(|| {
            Error::invalid(format!("{name} does not begin with a source. Write source.namespace.table."))
        })?;
        self.attach_new_in(actor, source, rest)
    }

    /// A table of the sources, by its id, its full name, `namespace.table` or its folder.
    pub fn resolve(&self, actor: &Actor, name: &str) -> Result<TableName> {
        somewhere(actor, Permission::Viewer)?;
        let among = |max_age| {
            let listing = self.0.sources.listing(max_age);
            let visible = listing.tables.iter().filter(|table| actor.may(Permission::Viewer, &table.name));
            let is_folder = |table: &KnownTable| {
                table.folder.as_ref().is_some_and(|folder| folder.as_str() == name.trim_end_matches('/'))
            };
            let named = visible.filter(|table| {
                table.name.id.0 == name
                    || table.name.full() == name
                    || table.name.qualified() == name
                    || is_folder(table)
            });
            named.map(|table| table.name.clone()).collect::<Vec<_>>()
        };
        match Some(among(SIDEBAR_AGE))
            .filter(|found| !found.is_empty())
            .unwrap_or_else(|| among(Duration::ZERO))
            .as_slice()
        {
            [only] => Ok(only.clone()),
            [] => {
                self.ensure_source_listed(actor, name)?;
                Err(Error::not_found(format!("The server has no table {name}. Name it like source.namespace.table.")))
            }
            several => {
                let ids: Vec<_> = several.iter().map(|table| table.id.0.as_str()).collect();
                Err(Error::invalid(format!(
                    "Several tables are called {name}. Write one of these instead: {}.",
                    ids.join(", ")
                )))
            }
        }
    }

    /// A table of a source that is down must not be called absent. `name` begins with its source.
    pub(crate) fn ensure_source_listed(&self, actor: &Actor, name: &str) -> Result<()> {
        let problems = self.0.sources.problems_of(|source| name.starts_with(&format!("{source}.")));
        if problems.is_empty() {
            return Ok(());
        }
        let unknown = Error::failed(format!("{name} was not found, but may lie where tables could not be listed."));
        Err(unknown.then(&visible_problems(actor, &problems).join(" ")))
    }

    pub fn places(&self, actor: &Actor) -> Result<Places> {
        somewhere(actor, Permission::Operator)?;
        Ok(Places {
            sources: self.0.sources.roots(),
            allowed_folders: self.0.allowed_folders.iter().map(ToString::to_string).collect(),
        })
    }

    /// The first tables whose name holds `search`, ignoring case. No table is opened for it.
    pub fn names_like(&self, actor: &Actor, search: &str, most: usize) -> Result<Vec<TableName>> {
        somewhere(actor, Permission::Viewer)?;
        let (listing, search) = (self.0.sources.listing(SIDEBAR_AGE), search.trim().to_lowercase());
        let visible = listing.tables.iter().map(|table| &table.name).filter(|name| actor.may(Permission::Viewer, name));
        Ok(visible.filter(|name| name.full().to_lowercase().contains(&search)).take(most).cloned().collect())
    }

    pub fn navigation(&self, actor: &Actor, shortlist: &[TableId]) -> Result<Navigation> {
        somewhere(actor, Permission::Viewer)?;
        let listing = self.0.sources.listing(SIDEBAR_AGE);
        // Pages still show without the state database; those that need it say so.
        let running = self.settle_abandoned_jobs().unwrap_or_default();
        let running_jobs = running.iter().filter(|table| self.may_at(actor, Permission::Auditor, table)).count() as u64;
        let open_approvals = self.open_approvals(actor);
        let visible = || listing.tables.iter().filter(|table| actor.may(Permission::Viewer, &table.name));
        let table_count = visible().count() as u64;
        let tables = visible()
            .filter(|table| table_count <= Navigation::MOST_LISTED || shortlist.contains(&table.name.id))
            .map(|table| (table.name.clone(), lock(&self.0.severities).get(&table.name.id).copied().flatten()));
        Ok(Navigation {
            tables: tables.collect(),
            table_count,
            running_jobs,
            engines: self.0.engines.iter().map(|engine| engine.name.clone()).collect(),
            open_approvals,
            read_only: self.0.read_only,
            now_ms: self.now_ms(),
        })
    }

    pub fn tables(&self, actor: &Actor, query: &TablesQuery) -> Result<TableList> {
        somewhere(actor, Permission::Viewer)?;
        let listing = self.0.sources.listing(Duration::ZERO);
        let visible = || listing.tables.iter().filter(|table| actor.may(Permission::Viewer, &table.name));
        let mut namespaces: BTreeMap<String, u64> = BTreeMap::new();
        for table in visible().filter(|table| !table.name.namespace.is_empty()) {
            *namespaces.entry(table.name.namespace.join(".")).or_default() += 1;
        }
        let search = query.search.as_deref().unwrap_or_default().trim().to_lowercase();
        let matching: Vec<&KnownTable> = visible()
            .filter(|table| {
                query.namespace.as_ref().is_none_or(|namespace| *namespace == table.name.namespace.join("."))
            })
            .filter(|table| table.name.full().to_lowercase().contains(&search))
            .collect();
        let read = |tables: &[&KnownTable]| self.rows(actor, tables);
        let tables = if query.sort == TableSort::Name {
            // Only the tables on this page need to be read.
            let mut page = query.paging.locate(matching.len());
            page.items = read(&query.paging.cut(matching).items);
            page
        } else {
            let mut rows = read(&matching);
            rows.sort_by_key(|row| Reverse(rank(row, query.sort)));
            query.paging.cut(rows)
        };
        let problems = visible_problems(actor, &listing.problems);
        Ok(TableList { tables, namespaces: namespaces.into_iter().collect(), problems })
    }

    /// `at` is a snapshot id, a branch, a tag or a time; `None` is the head of main.
    pub fn table(&self, actor: &Actor, id: &TableId, at: Option<&str>) -> Result<TableReader> {
        TableReader::open(self, actor, &self.find(actor, id, Permission::Viewer)?, at)
    }

    /// A remote table that takes too long is shown as such. Its reading goes on, and fills the cache for the next visit.
    fn rows(&self, actor: &Actor, tables: &[&KnownTable]) -> Vec<TableRow> {
        let deadline = self.0.sources.patience().map(|patience| Instant::now() + patience);
        let (sender, receiver) = mpsc::channel();
        for (index, table) in tables.iter().enumerate().filter(|(_, table)| table.is_remote()) {
            let (lakeward, actor, own, sender) = (self.clone(), actor.clone(), (*table).clone(), sender.clone());
            self.0.sources.store_of(table).in_background(move || {
                if deadline.is_none_or(|deadline| deadline.elapsed() < STILL_WANTED) {
                    drop(sender.send((index, lakeward.row(&actor, &own))));
                }
            });
        }
        drop(sender);
        let late = |table: &KnownTable| TableRow {
            table: table.name.clone(),
            summary: None,
            error: Some("It is still being read. Reload in a moment.".to_owned()),
        };
        let mut rows: Vec<_> = tables
            .par_iter()
            .map(|table| if table.is_remote() { late(table) } else { self.row(actor, table) })
            .collect();
        let left = || deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        while let Ok((index, row)) = receiver.recv_timeout(left()) {
            rows[index] = row;
        }
        rows
    }

    fn row(&self, actor: &Actor, table: &KnownTable) -> TableRow {
        let summary = TableReader::open(self, actor, table, None).map(|reader| reader.summary());
        TableRow {
            table: table.name.clone(),
            error: summary.as_ref().err().map(ToString::to_string),
            summary: summary.ok(),
        }
    }
}

/// A problem names places, which may lie outside what the actor may see.
pub(crate) fn visible_problems(actor: &Actor, problems: &[String]) -> Vec<String> {
    match problems.is_empty() || actor.may_everywhere(Permission::Viewer) {
        true => problems.to_vec(),
        false => vec!["A source could not be listed whole, so tables may be missing. An admin can see why.".to_owned()],
    }
}

/// Higher comes first. A table that cannot be read is the worst finding, and otherwise last.
fn rank(row: &TableRow, sort: TableSort) -> (u64, u64) {
    let Some(summary) = &row.summary else { return (if sort == TableSort::Findings { u64::MAX } else { 0 }, 0) };
    match sort {
        TableSort::Name => (0, 0),
        TableSort::Rows => (summary.rows, 1),
        TableSort::Size => (summary.bytes, 1),
        TableSort::Files => (summary.data_files, 1),
        TableSort::LastCommit => (summary.last_commit_ms.unwrap_or(0).max(0).unsigned_abs(), 1),
        TableSort::Findings => {
            (summary.worst_finding().map_or(0, |severity| severity as u64 + 1), summary.findings.len() as u64)
        }
    }
}
