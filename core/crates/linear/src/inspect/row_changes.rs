//! The rows in which two states differ, and the commits that changed the rows which match a filter.

use std::{collections::HashMap, ops::ControlFlow};

use lakeward_format::ensure_within;
use lakeward_model::*;
use lakeward_rows::{Column, Differ, Side as When};

use super::{
    Views,
    changes::{Side, without},
};
use crate::{Definition, File, Reader, Wanted};

const FOUND_BY_DEFAULT: u64 = 20;

/// The files in which two states differ, as far as a filter lets them matter.
struct Difference<'a> {
    reader: &'a Reader<'a>,
    identity: &'a [Column],
    /// Before and after.
    sides: [Side<'a>; 2],
}

impl Views {
    /// Both sides are read with the columns of the later one.
    pub(super) fn diff(&self, query: &DiffQuery, window: Window) -> Result<RowDiff> {
        let (past, to) = (self.past(), self.position(&query.to)?);
        let from = match &query.from {
            Some(from) => Some(self.position(from)?),
            None => past.steps[to].parent.map(|parent| self.position_of(parent)).transpose()?,
        };
        let state = |at: usize| {
            self.line.state(Some(past.steps[at].id)).and_then(|state| state.ensure_readable().map(|()| state))
        };
        let (before, after) = (from.map(state).transpose()?, state(to)?);
        let later = before.as_ref().filter(|_| from > Some(to)).unwrap_or(&after);
        let earlier = before.as_ref().filter(|_| from <= Some(to)).unwrap_or(&after);
        let holding = later.definition.holding(&earlier.definition);
        let reader =
            Reader::new(self.about(), &holding, &RowsQuery { filter: query.filter.clone(), ..RowsQuery::default() })?;
        let (old_files, identity) =
            (before.as_ref().map_or(&[][..], |before| &before.files), identity(&holding, &reader));
        let sides = [
            Side {
                files: without(old_files, &after.files),
                definition: &before.as_ref().unwrap_or(&after).definition,
                id: None,
            },
            Side { files: without(&after.files, old_files), definition: &after.definition, id: None },
        ];
        let difference = Difference::new(&reader, &identity, sides);
        let (files_read, bytes_read) = difference.size();
        ensure_within(bytes_read, query.most_bytes)?;
        let (counts, changes) = difference.compare(self.about().context.memory_bytes, query.only, window)?;
        Ok(RowDiff {
            from: from.map(|at| self.commits()[at].clone()),
            to: self.commits()[to].clone(),
            columns: reader.columns(),
            matched_by: identity.iter().map(Column::path).collect(),
            counts,
            changes,
            offset: window.offset,
            files_read,
            bytes_read,
        })
    }

    /// Walks back from the shown commit.
    pub(super) fn find(&self, query: &FindQuery) -> Result<FoundCommits> {
        if query.filter.trim().is_empty() {
            return Err(Error::invalid("Give a filter that picks the rows to look for, like order_id = 42."));
        }
        self.state.ensure_readable()?;
        let rows = RowsQuery { filter: Some(query.filter.clone()), columns: Vec::new(), most_bytes: query.most_bytes };
        let reader = Reader::new(self.about(), &self.state.definition, &rows)?;
        let past = self.past();
        let end = query.from.map_or(Ok(self.steps_shown()), |id| self.position_of(id.0).map(|at| at + 1))?;
        let (mut found, mut bytes) = (FoundCommits::default(), 0_u64);
        for (at, step) in past.steps[..end].iter().enumerate().rev() {
            let commit = self.commits()[at].clone();
            let has_enough = found.commits.len() as u64 >= query.limit.unwrap_or(FOUND_BY_DEFAULT).max(1);
            if has_enough || query.most_bytes.is_some_and(|most| bytes > most) {
                found.next = Some(commit.id);
                break;
            }
            let is_oldest = step.parent.is_some() && !commit.parent_retained || step.files.is_none();
            let mut examine = || -> Result<()> {
                if is_oldest {
                    let rows = self.count_in(&*self.line.state(Some(step.id))?, &rows)?;
                    found.oldest = Some(OldestRows { commit: commit.clone(), rows });
                    return Ok(());
                }
                if step.changes_log_files() {
                    return Err(Error::refused("That commit changed log files, whose rows Lakeward cannot read."));
                }
                let sides = self.own_changes(at);
                let holding = self.state.definition.holding(sides[0].definition).holding(sides[1].definition);
                // A filter that does not fit the wider types keeps today's, and fails on a value that those cannot hold.
                let wider = (holding.fields != self.state.definition.fields)
                    .then(|| Reader::new(self.about(), &holding, &rows));
                let wider = wider.and_then(Result::ok);
                let reader = wider.as_ref().unwrap_or(&reader);
                let identity = identity(&holding, reader);
                let difference = Difference::new(reader, &identity, sides);
                ensure_within(difference.size().1, query.most_bytes)?;
                let (counts, _) =
                    difference.compare(self.about().context.memory_bytes, None, Window { offset: 0, limit: 0 })?;
                bytes = bytes.saturating_add(difference.size().1);
                found.examined += 1;
                found.commits.extend((counts.of(None) > 0).then(|| FoundCommit { commit: commit.clone(), counts }));
                Ok(())
            };
            // A clean-up takes only files that have left the table. The loss of a live one is an error.
            let may_be_cleaned_up = |error: &Error| {
                let has_left = |files: &[File]| !without(files, &self.state.files).is_empty();
                error.kind == ErrorKind::Failed
                    && !lakeward_storage::may_pass(error)
                    && (is_oldest || step.files.iter().flatten().any(|files| has_left(files)))
            };
            match examine() {
                Ok(()) if !is_oldest => continue,
                Ok(()) => {}
                Err(error) if may_be_cleaned_up(&error) => {
                    found.unexamined.push(UnexaminedCommit { commit, reason: error.message });
                    if !is_oldest {
                        continue;
                    }
                }
                // What was found stands, and going on from here gives the error.
                Err(_) if !found.commits.is_empty() => found.next = Some(commit.id),
                Err(error) => {
                    return Err(error.then(&format!(
                        "The search stopped at {} {}.",
                        self.about().format.snapshot(),
                        step.id
                    )));
                }
            }
            break;
        }
        Ok(found)
    }
}

fn identity(definition: &Definition, reader: &Reader<'_>) -> Vec<Column> {
    let keys = definition.fields.iter().filter(|field| field.identifier);
    keys.filter_map(|field| Column::by_name(reader.schema.fields(), &[&field.name]).ok()).collect()
}

impl<'a> Difference<'a> {
    fn new(reader: &'a Reader<'a>, identity: &'a [Column], mut sides: [Side<'a>; 2]) -> Self {
        // A file on both sides stays on both, since each has bounds for its own live rows only.
        let wanted: std::collections::HashSet<String> = sides
            .iter()
            .flat_map(|side| side.files.iter().filter(|file| file.is_data() && reader.may_match(file, side.definition)))
            .map(|file| file.path().into_owned())
            .collect();
        sides.iter_mut().for_each(|side| side.files.retain(|file| wanted.contains(&*file.path())));
        Self { reader, identity, sides }
    }

    /// The files to read, and their bytes.
    fn size(&self) -> (u64, u64) {
        let sizes: HashMap<_, _> =
            self.sides.iter().flat_map(|side| &side.files).map(|file| (file.path(), file.bytes())).collect();
        (sizes.len() as u64, sizes.into_values().fold(0, u64::saturating_add))
    }

    fn compare(
        &self,
        memory_bytes: u64,
        only: Option<ChangeKind>,
        window: Window,
    ) -> Result<(ChangeCounts, Vec<RowChange>)> {
        let (reader, [before, after]) = (self.reader, &self.sides);
        let mut differ = Differ::new(&reader.schema, self.identity.to_vec(), memory_bytes / 4)?;
        for (when, side, other) in [(When::Before, before, after), (When::After, after, before)] {
            let twins: HashMap<_, &File> = other.files.iter().map(|file| (file.path(), file)).collect();
            for file in &side.files {
                let deleted = reader.deleted(file)?;
                // Of a file that only got another vector, just the rows that the other side's vector deletes.
                let own_only =
                    twins.get(&file.path()).map(|twin| reader.deleted(twin)).transpose()?.map(|there| there - &deleted);
                if own_only.as_ref().is_some_and(|rows| rows.is_empty()) {
                    continue;
                }
                let wanted = own_only.as_ref().map_or(Wanted::AllBut(&deleted), Wanted::Only);
                let push = |batch| differ.push(when, &batch).map(ControlFlow::Continue);
                let _ =
                    reader.read_part(file, &reader.open(file, false)?, side.definition, 0..u64::MAX, wanted, push)?;
            }
        }
        differ.finish(only, window)
    }
}
