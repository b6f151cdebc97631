//! Gathers, table by table, the commits that an incident's revert is about.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use lakeward_catalog::KnownTable;
use lakeward_model::{Actor, Commit, Error, FlaggedChange, Permission, Result, TableId, TableStamp};

use crate::{
    Incidents, TableReader,
    directory::{visible, visible_problems},
    incidents::{Episode, episode::SAME_RUN_MS},
};

pub(super) struct Gathered {
    pub(super) incident: String,
    pub(super) run: Option<String>,
    /// In the order of their names. Those that are repaired already are among them, without commits.
    pub(super) tables: Vec<TableCommits>,
    pub(super) notes: Vec<String>,
}

pub(super) struct TableCommits {
    pub(super) known: KnownTable,
    pub(super) stamp: TableStamp,
    /// The keys of the incident's commits that have wrong rows, oldest first.
    pub(super) flagged: Vec<String>,
    /// The run's other commits that changed rows and still stand, oldest first.
    pub(super) unflagged: Vec<Commit>,
}

/// One run of a writer, around the time of an incident.
struct Run<'a> {
    id: &'a String,
    since_ms: i64,
}

impl Incidents {
    /// The episodes that the actor may see, if they operate any. There is at least one.
    pub(super) fn to_operate(&self, actor: &Actor, id: &str) -> Result<Vec<Episode>> {
        let episodes = self.read_afresh(actor, id)?;
        match episodes.iter().any(|episode| actor.may(Permission::Operator, &episode.part.table)) {
            true => Ok(episodes),
            false => Err(Permission::Operator.lacking("for the incident's tables")),
        }
    }

    pub(super) fn gather_commits(&self, actor: &Actor, episodes: &[Episode]) -> Result<Gathered> {
        let first = episodes.iter().min_by_key(|episode| episode.part.since_ms);
        let first = first.ok_or_else(|| Error::not_found("The incident has no table."))?;
        let run = first.part.run.as_ref().map(|id| Run { id, since_ms: first.part.since_ms });
        let (mut tables, mut notes, mut looked_at) = (Vec::new(), Vec::new(), HashSet::new());

        for episode in episodes {
            let part = &episode.part;
            if episode.is_open() && !part.changes.iter().any(FlaggedChange::has_wrong_rows) {
                notes.push(format!("{}: {}. A revert does not repair that.", part.table.full(), part.headline.title));
            }
            if episode.is_of_lost_table() || !looked_at.insert(part.table.id.clone()) {
                continue;
            }
            let own: Vec<_> = episodes.iter().filter(|other| other.part.table.id == part.table.id).collect();
            let known = self.directory.find(actor, &part.table.id, Permission::Viewer);
            let read = known.and_then(|known| {
                let table = self.load(actor, &known)?;
                Ok(commits_in(known, &table, &own, run.as_ref()))
            });
            match read {
                Ok(commits) => tables.push(commits),
                Err(cause) if own.iter().any(|episode| episode.is_open()) => {
                    return Err(cause.so_refused(&format!("So {} cannot be checked.", part.table.full())));
                }
                Err(cause) => notes.push(not_searched(&part.table.full(), &cause)),
            }
        }
        if let Some(run) = &run {
            self.gather_run(actor, run, &looked_at, &mut tables, &mut notes);
        }

        // Two sources may list one table. A name under which the actor operates it comes first.
        tables.sort_by_cached_key(|table| {
            (table.flagged.is_empty(), !actor.may(Permission::Operator, &table.known.name), table.known.name.full())
        });
        let mut seen = HashSet::new();
        tables.retain(|table| seen.insert((table.stamp.location.clone(), table.stamp.uuid.clone())));
        tables.sort_by_cached_key(|table| table.known.name.full());
        Ok(Gathered { incident: first.incident.clone(), run: first.part.run.clone(), tables, notes })
    }

    /// Adds the tables in which the run raised no flag.
    fn gather_run(
        &self,
        actor: &Actor,
        run: &Run<'_>,
        looked_at: &HashSet<TableId>,
        tables: &mut Vec<TableCommits>,
        notes: &mut Vec<String>,
    ) {
        let listing = self.sources.whole_listing(Duration::ZERO);
        notes.extend(visible_problems(actor, &listing.problem_messages()));
        if !actor.may_everywhere(Permission::Viewer) {
            notes.push("The run may also have written to tables that you may not see.".to_owned());
        }
        let mut by_source: HashMap<&str, Vec<&KnownTable>> = HashMap::new();
        for known in visible(actor, &listing).filter(|known| !looked_at.contains(&known.name.id)) {
            by_source.entry(&known.source).or_default().push(known);
        }
        let search = |known: &KnownTable| {
            let table = TableReader::open(&self.tables, actor, known, None);
            let table = table.map_err(|cause| not_searched(&known.name.full(), &cause))?;
            let has_run = table.all_changes().iter().any(|change| change.run.as_ref() == Some(run.id));
            Ok(has_run.then(|| commits_in(known.clone(), &table, &[], Some(run))))
        };
        for found in by_source.values().flat_map(|own| self.sources.on_each(own, search)) {
            match found {
                Ok(commits) => tables.extend(commits),
                Err(note) => notes.push(note),
            }
        }
    }
}

/// `episodes` are the incident's in this table.
fn commits_in(known: KnownTable, table: &TableReader, episodes: &[&Episode], run: Option<&Run<'_>>) -> TableCommits {
    let keys: HashSet<&String> = episodes.iter().flat_map(|episode| &episode.open_keys).collect();
    let (mut flagged, mut unflagged) = (Vec::new(), Vec::new());
    for change in table.all_changes() {
        let key = change.commit.id.to_string();
        let has_wrong_rows = change.commit.flags.iter().any(|flag| flag.is_open() && flag.kind.is_repaired_by_undo());
        let is_of_run = run.is_some_and(|run| {
            change.run.as_ref() == Some(run.id) && change.commit.at_ms.abs_diff(run.since_ms) < SAME_RUN_MS as u64
        });
        if has_wrong_rows && keys.contains(&key) {
            flagged.push(key);
        } else if is_of_run && change.is_undecided() {
            unflagged.push(change.commit);
        }
    }
    TableCommits { known, stamp: table.stamp(), flagged, unflagged }
}

fn not_searched(table: &str, cause: &Error) -> String {
    format!("{table} could not be searched for the run's commits. {cause}")
}
