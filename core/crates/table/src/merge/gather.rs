//! Brings together all that is known of each row that a commit touched, through the external sort, and merges it.

use std::sync::Mutex;

use arrow_array::{RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use lakeward_model::{Error, Result, text};
use lakeward_rows::{Column, Filter, Sorter, arrow_error};
use lakeward_storage::lock;

use super::{
    Part, Source, StepKind,
    group::{Doubts, Group, Header, Merger, Role},
    history::History,
    keys::Identity,
    later_deletes::LaterDeletes,
    outcome::Outcome,
    parts::{self, by_path, count, net, scan, select, without},
    row::RowEncoder,
    share_of,
    summaries::{Extent, Hasher, RowFilter},
    three_way::Choices,
};

/// Bounds on further columns seldom rule out another file.
const MOST_BOUNDED_COLUMNS: usize = 8;

/// The net rows of one step that is taken back.
pub(super) struct Undo<F> {
    /// Its position in the history. Absent for the loss of a column, which is before all steps.
    pub(super) step: Option<usize>,
    /// The state after it.
    pub(super) state: i64,
    pub(super) removed: Vec<Part<F>>,
    pub(super) added: Vec<Part<F>>,
    /// The added rows count as lacking this column.
    pub(super) blank: Option<usize>,
}

pub(super) struct Gathering<'a, S: Source> {
    pub(super) source: &'a S,
    pub(super) history: &'a History,
    /// Oldest first.
    pub(super) undos: &'a [Undo<S::File>],
    pub(super) identity: &'a Identity,
    /// Fewer columns than the identity's, in which rows with one identity agree too.
    pub(super) locator: Option<&'a [Column]>,
    pub(super) filter: &'a Filter,
    pub(super) deletes: &'a LaterDeletes<'a>,
    pub(super) choices: &'a Choices,
    /// No later step has touched the rows, so the rest of the table need not be read.
    pub(super) is_settled: bool,
}

/// With the rows that leave.
type Gathered<F> = (Outcome, Vec<Part<F>>, Doubts);

struct Records {
    sorter: Mutex<Sorter>,
    identity: Hasher,
    encoder: RowEncoder,
}

impl<S: Source> Gathering<'_, S> {
    pub(super) fn merge(&self) -> Result<Gathered<S::File>> {
        let (columns, memory_bytes) = (self.source.columns(), self.source.context().memory_bytes);
        let records = Records {
            sorter: Mutex::new(Sorter::new(share_of(memory_bytes))),
            identity: Hasher::new(&self.identity.columns(columns))?,
            encoder: RowEncoder::new(columns)?,
        };
        let (touched, bounds) = self.push_net_rows(&records)?;
        let now = if self.is_settled {
            self.undos.iter().flat_map(|undo| undo.added.clone()).collect()
        } else {
            self.push_events(&records, &touched, &bounds)?;
            self.push_others(&records, &touched, &bounds)?;
            self.narrow(&parts::files(self.source, self.source.head(), &bounds)?, &touched)?
        };
        drop(touched);
        let added: Vec<_> = self.undos.iter().map(|undo| by_path(&undo.added)).collect();
        scan(self.source, &now, &self.all_columns(), |file, rows, positions| {
            let own: Vec<_> = added.iter().filter_map(|added| added.get(&*now[file].path)).collect();
            records.push(rows, |row| Header {
                position: positions[row],
                flag: own.iter().any(|part| part.rows.contains(positions[row])),
                ..Header::new(Role::Now, file)
            })
        })?;

        let mut merger = Merger::new(columns, self.history, self.undos.iter().map(|undo| undo.step), self.choices)?;
        let (mut key, mut group) = (Vec::new(), Group::default());
        let sorter = std::mem::replace(&mut *lock(&records.sorter), Sorter::new(0));
        sorter.drain(|identity, payload| {
            if identity != key {
                merger.merge(std::mem::take(&mut group))?;
                identity.clone_into(&mut key);
            }
            group.add(payload);
            if group.bytes > memory_bytes / 4 {
                return Err(Error::refused(format!(
                    "Over {} of rows have the same key, a quarter of the memory setting. Choose columns that tell rows apart, or raise --memory.",
                    text::bytes(memory_bytes / 4)
                )));
            }
            Ok(())
        })?;
        merger.merge(group)?;
        let Merger { mut outcome, doubts, .. } = merger;
        outcome.effect.matched_by = self.identity.names();
        let leaving = outcome.finish(&now);
        Ok((outcome, leaving, doubts))
    }

    fn all_columns(&self) -> Vec<usize> {
        (0..self.source.columns().schema.fields().len()).collect()
    }

    /// Returns what rules out the other rows, and the other files.
    fn push_net_rows(&self, records: &Records) -> Result<(RowFilter, Filter)> {
        let (source, columns) = (self.source, self.source.columns());
        let rows = self.undos.iter().map(|undo| count(&undo.removed) + count(&undo.added)).sum();
        let locator = self.locator.unwrap_or(&records.identity.columns);
        let touched = Mutex::new(RowFilter::new(locator, rows, source.context().memory_bytes)?);
        let mut bounded = if *self.identity == Identity::RowId { Vec::new() } else { records.identity.columns.clone() };
        bounded.retain(|column| column.is_primitive() && !column.field().data_type().is_floating());
        bounded.sort_by_key(|column| !columns.partitioning.contains(column));
        bounded.truncate(if self.is_settled { 0 } else { MOST_BOUNDED_COLUMNS });
        let extents: Vec<_> = bounded.into_iter().map(|column| Mutex::new(Extent::new(column))).collect();

        for (at, undo) in self.undos.iter().enumerate() {
            let passed_on = self.ids_passed_on(undo)?;
            for (role, parts) in [(Role::Removed, &undo.removed), (Role::Added, &undo.added)] {
                scan(source, parts, &self.all_columns(), |_, rows, _| {
                    let rows = &match (role, undo.blank, &passed_on) {
                        (Role::Added, Some(blank), _) => with_nulls(rows, blank, None)?,
                        (Role::Removed, _, Some(ids)) => with_nulls(rows, columns.own(), Some(ids.may_have(rows)?))?,
                        _ => rows.clone(),
                    };
                    lock(&touched).add(rows)?;
                    extents.iter().try_for_each(|extent| lock(extent).add(rows).map(drop))?;
                    let (selected, verdicts) = (self.filter.matches(rows)?, self.deletes.judge(rows, undo.step)?);
                    let reloads = if role == Role::Added { self.deletes.reloads(rows, undo.step)? } else { Vec::new() };
                    records.push(rows, |row| Header {
                        reloaded_in: reloads.get(row).copied().flatten(),
                        flag: selected.value(row),
                        verdict: verdicts[row],
                        ..Header::new(role, at)
                    })
                })?;
            }
        }
        let bounds = Filter::All(extents.iter().map(|extent| lock(extent).filter()).collect());
        Ok((touched.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner), bounds))
    }

    /// The row ids that the added rows have. A removed row that returns with one of them might meet it in the table.
    fn ids_passed_on(&self, undo: &Undo<S::File>) -> Result<Option<RowFilter>> {
        let columns = self.source.columns();
        let Some(id) = columns.row_id().filter(|_| *self.identity != Identity::RowId && undo.blank.is_none()) else {
            return Ok(None);
        };
        if undo.removed.is_empty() || undo.added.is_empty() {
            return Ok(None);
        }
        let ids = Mutex::new(RowFilter::new(&[id], count(&undo.added), self.source.context().memory_bytes)?);
        scan(self.source, &undo.added, &[columns.own()], |_, rows, _| lock(&ids).add(rows))?;
        Ok(ids.into_inner().ok())
    }

    fn narrow(&self, parts: &[Part<S::File>], touched: &RowFilter) -> Result<Vec<Part<S::File>>> {
        let roots = self.source.columns().roots(&touched.hasher.columns);
        select(self.source, parts, &roots, |rows| touched.may_have(rows))
    }

    fn push_events(&self, records: &Records, touched: &RowFilter, bounds: &Filter) -> Result<()> {
        let identity = &records.identity.columns;
        let steps: Vec<_> = self.history.later().filter(|(_, step)| step.kind != StepKind::Rewrite).collect();
        let changes = self.source.changes(&Vec::from_iter(steps.iter().map(|(_, step)| step.span)), bounds)?;
        for ((step, _), [before, after]) in steps.into_iter().zip(changes) {
            let sides = net(self.source, [self.narrow(&before, touched)?, self.narrow(&after, touched)?], identity)?;
            for (role, parts) in [Role::Deleted, Role::Inserted].into_iter().zip(sides) {
                scan(self.source, &parts, &self.source.columns().roots(identity), |_, rows, _| {
                    let (mut sorter, mut payload) = (lock(&records.sorter), Vec::new());
                    Header::new(role, step).write(&mut payload);
                    records.identity.each(rows, |_, key| sorter.push(&[key], &payload))
                })?;
            }
        }
        Ok(())
    }

    fn push_others(&self, records: &Records, touched: &RowFilter, bounds: &Filter) -> Result<()> {
        for (at, undo) in self.undos.iter().enumerate() {
            let others = without(&parts::files(self.source, undo.state, bounds)?, &undo.added);
            scan(self.source, &self.narrow(&others, touched)?, &self.all_columns(), |_, rows, _| {
                let verdicts = self.deletes.judge(rows, undo.step)?;
                records.push(rows, |row| Header { verdict: verdicts[row], ..Header::new(Role::Other, at) })
            })?;
        }
        Ok(())
    }
}

/// In all rows, unless `among` marks some.
fn with_nulls(rows: &RecordBatch, column: usize, among: Option<BooleanBuffer>) -> Result<RecordBatch> {
    let mut arrays = rows.columns().to_vec();
    arrays[column] = match among {
        Some(marks) => arrow_select::nullif::nullif(&arrays[column], &marks.into()).map_err(arrow_error)?,
        None => new_null_array(arrays[column].data_type(), rows.num_rows()),
    };
    RecordBatch::try_new(rows.schema(), arrays).map_err(arrow_error)
}

impl Records {
    fn push(&self, rows: &RecordBatch, header: impl Fn(usize) -> Header) -> Result<()> {
        let (encoded, mut payload) = (self.encoder.encode(rows)?, Vec::new());
        let mut sorter = lock(&self.sorter);
        self.identity.each(rows, |row, key| {
            payload.clear();
            header(row).write(&mut payload);
            payload.extend_from_slice(encoded[row].bytes());
            sorter.push(&[key], &payload)
        })
    }
}
