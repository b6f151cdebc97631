//! Answers questions about a table's past from the ledger, so also after an expiry.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::ControlFlow,
};

use lakeward_model::{
    Actor, Change, ColumnLife, CommitLineage, Error, ErrorKind, JobId, LedgerQuery, LedgerRecord, Lineage,
    LineageQuery, Observation, Page, Paging, PastCommit, PastState, Permission, ReceiptDetail, RecordedColumn, Request,
    Result, SnapshotId, TableId, TableStamp, text,
};

use super::{
    file_life::Trace,
    names::{is_same_table, seen},
    reach::Reach,
    subject::Subject,
};
use crate::{
    Evidence,
    capacity::Work,
    state::{EntryFilter, Route, State},
};

/// The recorded changes of one table, oldest first, each with its entry's number.
pub(super) struct Past<'a> {
    pub(super) state: &'a State,
    pub(super) table: TableStamp,
    changes: Vec<(u64, Observation)>,
    /// When it was last recorded under the name that is asked about, if it no longer has that.
    pub(super) gone_ms: Option<i64>,
}

impl Evidence {
    /// It first records whatever is new. Of the tables that have had the name, the latest that has an answer gives it.
    pub fn lineage(&self, actor: &Actor, id: &TableId, query: &LineageQuery) -> Result<Lineage> {
        let subject = self.ledger.subject(actor, id)?;
        if let Some(problem) = self.watcher.sync_one(actor, &subject, false)?.report.problems.into_iter().next() {
            return Err(Error::failed(problem));
        }
        self.capacity.run(Work::Scan, None, || self.trace(actor, &subject, query))
    }

    fn trace(&self, actor: &Actor, subject: &Subject, query: &LineageQuery) -> Result<Lineage> {
        let live = subject.live.as_ref().and_then(|known| Some((known, seen(known).ok()?)));
        let state = self.whole_record(Some(&subject.locations))?;
        let reach = self.ledger.reach_within(actor, Some(subject))?;
        let pasts = Past::all(&state, &reach, subject, live.as_ref().map(|(_, (_, stamp))| stamp), query)?;
        Ok(match query {
            LineageQuery::Commit(id) => Lineage::Commit(Box::new(first_answer(&pasts, |past| past.commit(*id))?)),
            LineageQuery::Entry(sequence) => {
                Lineage::Commit(Box::new(first_answer(&pasts, |past| past.commit_in(*sequence))?))
            }
            LineageQuery::File(path) => {
                let live = live.as_ref().map(|(known, (table, _))| (*known, &**table));
                Lineage::File(Trace { state: &state, reach: &reach, pasts: &pasts, live }.file(path.trim())?)
            }
            LineageQuery::Column(name) => Lineage::Columns(first_answer(&pasts, |past| past.columns(name.trim()))?),
            LineageQuery::AsOf(at_ms) => Lineage::AsOf(Box::new(first_answer(&pasts, |past| past.state_at(*at_ms))?)),
        })
    }

    /// The recorded commits that the table no longer has and that are not sealed, newest first.
    pub fn expired_commits(&self, actor: &Actor, id: &TableId, paging: Paging) -> Result<Page<PastCommit>> {
        let known = self.directory.find(actor, id, Permission::Viewer)?;
        let table = known.handle.view()?;
        let mut past = Past::blank(&self.state, table.stamp(""));
        let gone = self.state.commits_but(&past.table, &table.snapshot_ids(), paging)?;
        past.changes.extend(gone.items.into_iter().filter_map(|record| Some((record.sequence, record.observation?))));
        past.add_expiries()?;
        let items =
            if actor.may(Permission::Auditor, &known.name) { past.vouched(past.commits())? } else { past.commits() };
        Ok(Page { items, ..paging.locate(gone.total) })
    }
}

/// Who was signed in for the job that a commit names, if the ledger confirms that the job made it.
pub(super) fn signed_in_as(
    state: &State,
    table: &TableStamp,
    commit: &lakeward_model::RecordedCommit,
    at_ms: i64,
) -> Result<Option<(Actor, JobId)>> {
    let Some(job) = commit.summary.get("lakeward.job") else { return Ok(None) };
    let records = state.of_job(job)?;
    let started_ms = records.first().map_or(i64::MAX, |intent| intent.at_ms);
    let made_it = |record: &&LedgerRecord| match record.receipt.as_ref().map(|receipt| &receipt.detail) {
        Some(ReceiptDetail::Change { snapshot, .. }) => *snapshot == Some(commit.id),
        // A receipt names only the last of several commits.
        Some(ReceiptDetail::Compact { snapshot, .. }) => {
            let in_parts = matches!(&record.request, Some(Request::Compact(request)) if request.partial_progress);
            *snapshot == commit.id
                || (in_parts && commit.operation == "replace" && (started_ms..=record.at_ms).contains(&at_ms))
        }
        _ => false,
    };
    let outcome = records.iter().filter(|record| record.table.location == table.location).find(made_it);
    Ok(outcome.map(|record| (record.actor.clone(), JobId(job.clone()))))
}

/// If none has an answer, the oldest says why.
fn first_answer<'a, T>(pasts: &[Past<'a>], ask: impl Fn(&Past<'a>) -> Result<T>) -> Result<T> {
    let mut answer = Err(Error::not_found("Nothing is recorded of this table."));
    for past in pasts {
        answer = ask(past);
        if !answer.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
            break;
        }
    }
    answer
}

impl<'a> Past<'a> {
    /// One for each table that has had the name, and at least one: that which has it now, and then the latest first.
    fn all(
        state: &'a State,
        reach: &Reach<'_>,
        subject: &Subject,
        live: Option<&TableStamp>,
        query: &LineageQuery,
    ) -> Result<Vec<Self>> {
        let mut pasts: Vec<Self> = Vec::new();
        Self::walk(state, reach, query, &mut |LedgerRecord { sequence, at_ms, table, observation, .. }| {
            let Some(observation) = observation else { return };
            // A table of Iceberg's first version may get its uuid only later.
            let goes_on = !matches!(observation.change, Change::Began { .. });
            let is_own = |past: &Self| {
                past.table.location == table.location
                    && (past.table.uuid == table.uuid || (past.table.uuid.is_none() && goes_on))
            };
            let position = pasts.iter().rposition(is_own).unwrap_or_else(|| {
                pasts.push(Self::blank(state, table.clone()));
                pasts.len() - 1
            });
            let past = &mut pasts[position];
            (past.table, past.gone_ms) = (table, Some(at_ms));
            past.changes.push((sequence, observation));
        })?;
        for past in &mut pasts {
            let is_live = live.is_some_and(|live| {
                live.location == past.table.location && (past.table.uuid.is_none() || is_same_table(live, &past.table))
            });
            past.gone_ms.take_if(|_| is_live);
        }
        pasts.sort_by_key(|past| std::cmp::Reverse(past.gone_ms.unwrap_or(i64::MAX)));
        if pasts.is_empty() {
            pasts.push(Self::blank(state, live.unwrap_or(&subject.stamp).clone()));
        }
        Ok(pasts)
    }

    /// The observations that the answer needs, oldest first. A column's needs none of the commits, which are nearly all.
    fn walk(state: &State, reach: &Reach<'_>, query: &LineageQuery, visit: &mut dyn FnMut(LedgerRecord)) -> Result<()> {
        let walk = |change: Option<&str>, visit: &mut dyn FnMut(LedgerRecord)| {
            let wanted =
                LedgerQuery { observed: Some(true), operation: change.map(str::to_owned), ..LedgerQuery::default() };
            let stopped = reach.walk(state, &reach.filter(&wanted)?, &Route::OLDEST_FIRST, &mut |stored| {
                visit(stored.into_record());
                Ok(ControlFlow::Continue(()))
            });
            stopped.map(drop)
        };
        if !matches!(query, LineageQuery::Column(_)) {
            return walk(None, visit);
        }
        let mut records = BTreeMap::new();
        for change in ["began", "schema", "renamed", "replaced", "dropped"] {
            walk(Some(change), &mut |record| _ = records.insert(record.sequence, record))?;
        }
        records.into_values().for_each(visit);
        Ok(())
    }

    fn blank(state: &'a State, table: TableStamp) -> Self {
        Self { state, table, changes: Vec::new(), gone_ms: None }
    }

    /// For each of its commits, the last expiry that names it.
    fn add_expiries(&mut self) -> Result<()> {
        let Some(oldest) = self.changes.iter().map(|(sequence, _)| *sequence).min() else { return Ok(()) };
        let mut open: HashSet<_> = self.changes.iter().filter_map(|(_, seen)| Some(seen.change.commit()?.id)).collect();
        let filter = EntryFilter::observed_in(std::slice::from_ref(&self.table.location), Some("expired"));
        let route = Route { numbers: oldest..=u64::MAX, ..Route::NEWEST_FIRST };
        self.state.walk(&filter, &route, &mut |stored| {
            let LedgerRecord { sequence, table, observation, .. } = stored.entry.record;
            if let Some(mut seen) = observation
                && let Change::Expired { snapshots } = &mut seen.change
                && (table.uuid.is_none() || table.uuid == self.table.uuid)
            {
                snapshots.retain(|id| open.remove(id));
                if !snapshots.is_empty() {
                    self.changes.push((sequence, seen));
                }
            }
            Ok(if open.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(())
    }

    /// Each once, although a table that was gone and came back is recorded anew.
    pub(super) fn commits(&self) -> Vec<PastCommit> {
        let mut expired = HashMap::new();
        for (_, Observation { at_ms, change, .. }) in &self.changes {
            if let Change::Expired { snapshots } = change {
                expired.extend(snapshots.iter().map(|id| (*id, *at_ms)));
            }
        }
        let mut seen = HashSet::new();
        let commits = self.changes.iter().filter_map(|(sequence, observation)| {
            let commit = observation.change.commit().filter(|commit| seen.insert(commit.id))?.clone();
            Some(PastCommit {
                sequence: *sequence,
                at_ms: observation.at_ms,
                expired_ms: expired.get(&commit.id).copied(),
                commit,
                signed_in_as: None,
            })
        });
        commits.collect()
    }

    fn vouch(&self, past: &mut PastCommit) -> Result<()> {
        signed_in_as(self.state, &self.table, &past.commit, past.at_ms).map(|who| past.signed_in_as = who)
    }

    pub(super) fn vouched(&self, mut commits: Vec<PastCommit>) -> Result<Vec<PastCommit>> {
        commits.iter_mut().try_for_each(|commit| self.vouch(commit)).map(|()| commits)
    }

    fn commit_in(&self, entry: u64) -> Result<CommitLineage> {
        let own = self.changes.iter().find(|(sequence, _)| *sequence == entry);
        match own.and_then(|(_, observation)| observation.change.commit()) {
            Some(commit) => self.commit(commit.id),
            None => Err(Error::not_found(format!("Entry {entry} of the ledger is no commit of this table."))),
        }
    }

    fn commit(&self, id: SnapshotId) -> Result<CommitLineage> {
        let all = self.commits();
        let by_id: HashMap<_, _> = all.iter().map(|past| (past.commit.id, past)).collect();
        let own = by_id.get(&id).ok_or_else(|| {
            Error::not_found(format!(
                "The ledger has no commit {id} of this table. It may have been gone before the record began."
            ))
        })?;
        let ancestors =
            std::iter::successors(Some(*own), |past| by_id.get(&past.commit.parent?).copied()).take(all.len()).skip(1);
        let mut line = HashSet::from([id]);
        let descendants = all.iter().filter(|past| {
            past.commit.parent.is_some_and(|parent| line.contains(&parent)) && line.insert(past.commit.id)
        });
        let (added, removed): (Vec<_>, Vec<_>) =
            self.state.files_of(&self.table.location, own.sequence)?.into_iter().partition(|file| file.added);
        let mut commit = (*own).clone();
        self.vouch(&mut commit)?;
        Ok(CommitLineage {
            commit,
            ancestors: self.vouched(ancestors.cloned().collect())?,
            descendants: self.vouched(descendants.cloned().collect())?,
            added_files: added.into_iter().map(|file| file.path).collect(),
            removed_files: removed.into_iter().map(|file| file.path).collect(),
            table_gone_ms: self.gone_ms,
        })
    }

    fn columns(&self, name: &str) -> Result<Vec<ColumnLife>> {
        let schemas = || {
            self.changes.iter().filter_map(|(_, observation)| match &observation.change {
                Change::Schema { columns, changes, .. } => Some((observation.at_ms, columns, changes)),
                _ => None,
            })
        };
        let all = schemas().flat_map(|(_, columns, _)| columns);
        let ids: std::collections::BTreeSet<i32> =
            all.filter(|column| column.path.to_lowercase() == name.to_lowercase()).map(|column| column.id).collect();
        if ids.is_empty() {
            return Err(Error::not_found(format!("No recorded schema has a column {name}.")));
        }
        let life = |field_id: i32| {
            let mut life = ColumnLife { field_id, now: None, events: Vec::new() };
            for (at_ms, columns, changes) in schemas() {
                let column: Option<&RecordedColumn> = columns.iter().find(|column| column.id == field_id);
                let mut told: Vec<_> =
                    changes.iter().filter(|change| change.field_id == field_id).map(ToString::to_string).collect();
                match (&life.now, column) {
                    (None, Some(column)) if told.is_empty() => {
                        told.push(format!("first seen as {} ({})", column.path, column.kind))
                    }
                    (Some(was), None) if told.is_empty() => told.push(format!("dropped with what held {}", was.path)),
                    _ => {}
                }
                life.events.extend(told.into_iter().map(|event| (at_ms, event)));
                life.now = column.cloned();
            }
            life
        };
        Ok(ids.into_iter().map(life).collect())
    }

    fn state_at(&self, at_ms: i64) -> Result<PastState> {
        let began = self.changes.iter().find(|(_, observation)| matches!(observation.change, Change::Began { .. }));
        let began_ms = began.map(|(_, began)| began.at_ms);
        if began_ms.is_none_or(|began_ms| at_ms < began_ms) {
            let since = began_ms.map(|began_ms| format!(" It begins at {}.", text::time(began_ms))).unwrap_or_default();
            return Err(Error::not_found(format!(
                "The table's record does not reach back to {}.{since}",
                text::time(at_ms)
            )));
        }
        let mut state = PastState {
            at_ms,
            head: None,
            refs: BTreeMap::new(),
            columns: Vec::new(),
            settings: BTreeMap::new(),
            properties: BTreeMap::new(),
            caveats: Vec::new(),
        };
        fn set<V: Clone>(map: &mut BTreeMap<String, V>, key: &str, value: &Option<V>) {
            match value {
                Some(value) => map.insert(key.to_owned(), value.clone()),
                None => map.remove(key),
            };
        }
        let mut is_gone = false;
        for (_, observation) in &self.changes {
            match &observation.change {
                Change::Gap { since_ms, .. } if (*since_ms..observation.at_ms).contains(&at_ms) => {
                    state.caveats.push(observation.to_string())
                }
                _ if observation.at_ms > at_ms => {}
                Change::Commit(commit) => {
                    commit.branches.iter().for_each(|branch| set(&mut state.refs, branch, &Some(commit.id)))
                }
                Change::Ref { name, to, .. } => set(&mut state.refs, name, to),
                Change::Schema { columns, .. } => state.columns.clone_from(columns),
                Change::Setting { name, after, .. } => set(&mut state.settings, name, after),
                Change::Property { key, after, .. } => set(&mut state.properties, key, after),
                Change::Began { .. } => (state.refs, state.settings, state.properties, is_gone) = Default::default(),
                Change::Dropped {} | Change::Replaced { .. } => is_gone = true,
                // The record of the former name ends with the rename.
                Change::Renamed { .. } => is_gone = self.gone_ms.is_some_and(|gone_ms| gone_ms <= observation.at_ms),
                Change::Expired { .. }
                | Change::Other {}
                | Change::Gap { .. }
                | Change::Altered { .. }
                | Change::Cleaned { .. } => {}
            }
        }
        state.caveats.extend(is_gone.then(|| "The table was not there then. This is how it was last seen.".to_owned()));
        let head = self.commits().into_iter().find(|past| Some(&past.commit.id) == state.refs.get("main"));
        state.head = self.vouched(Vec::from_iter(head))?.pop();
        Ok(state)
    }
}
