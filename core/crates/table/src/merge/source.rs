//! What a format tells the merge: a branch's commits, the live rows of its files, and the conditions of its deletes.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_schema::{Fields, SchemaRef};
use lakeward_model::{Format, Result, RowColumn};
use lakeward_rows::{Column, Filter};
use lakeward_storage::Ahead;

use super::{Part, Sides};
use crate::{Context, scan::Flow};

/// One branch of a table, up to one state. States go by the ids of their commits, and all are read with today's columns.
pub trait Source: Sync {
    type File: Clone + Send + Sync + 'static;
    type Opened: Send;

    fn format(&self) -> Format;

    fn context(&self) -> &Context;

    fn ahead(&self) -> Ahead;

    fn columns(&self) -> &Columns;

    fn head(&self) -> i64;

    /// What leads from that state, or from the empty table, to the head. Oldest first.
    fn steps_after(&self, state: Option<i64>) -> Result<Vec<Step>>;

    /// Of any commit whose earlier state is retained.
    fn span_of(&self, commit: i64) -> Option<Span>;

    /// The files that may hold rows which meet the filter, the newest first.
    fn each_file(&self, state: i64, filter: &Filter, visit: &mut dyn FnMut(Part<Self::File>) -> Flow) -> Flow;

    /// For each span, the rows that are live only at its start, and only at its end, in such files.
    fn changes(&self, spans: &[Span], filter: &Filter) -> Result<Vec<Sides<Self::File>>>;

    /// Fetches what reading the file needs first. It may be called well before its turn.
    fn open(&self, file: &Self::File) -> Result<Self::Opened>;

    /// Passes every stored row at these positions, deleted or not, in some of [`Columns::schema`]'s columns.
    fn read(
        &self,
        file: &Self::File,
        opened: Self::Opened,
        columns: &[usize],
        rows: Range<u64>,
        take: &mut dyn FnMut(RecordBatch) -> Flow,
    ) -> Flow;

    /// What the metadata tells of the conditions by which the step deleted rows.
    fn deletions(&self, step: &Step) -> Result<Vec<Deletion<'_>>>;

    /// Whether a commit has to list the rows that it changes.
    fn records_changes(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub struct Columns {
    /// The table's own and then, if its rows have them, a row's id and the number of its last update.
    pub schema: SchemaRef,
    /// The table's own.
    pub shown: Vec<RowColumn>,
    /// The key that the table or its writers declare.
    pub key: Vec<Column>,
    /// Those that choose a row's partition.
    pub partitioning: Vec<Column>,
}

impl Columns {
    pub fn own(&self) -> usize {
        self.shown.len()
    }

    pub fn own_fields(&self) -> Fields {
        self.schema.fields()[..self.own()].into()
    }

    pub(super) fn all(&self) -> Vec<Column> {
        self.schema.fields().iter().cloned().map(Column::top_level).collect()
    }

    pub(super) fn values(&self) -> Vec<Column> {
        self.own_fields().iter().cloned().map(Column::top_level).collect()
    }

    pub(super) fn row_id(&self) -> Option<Column> {
        self.schema.fields().get(self.own()).cloned().map(Column::top_level)
    }

    /// The values and the id. A rewrite that keeps both has only carried the row along.
    pub(super) fn values_and_id(&self) -> Vec<Column> {
        self.values().into_iter().chain(self.row_id()).collect()
    }

    /// The positions of the top-level columns that hold these.
    pub(super) fn roots<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> Vec<usize> {
        let position = |column: &Column| self.schema.index_of(column.root().name()).ok();
        let mut roots: Vec<usize> = columns.into_iter().filter_map(position).collect();
        roots.sort_unstable();
        roots.dedup();
        roots
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Absent for the empty table.
    pub before: Option<i64>,
    pub after: i64,
}

/// A commit, a writer's transaction, or a run of those.
#[derive(Clone, Debug)]
pub struct Step {
    pub span: Span,
    pub kind: StepKind,
    /// Like `version 7 (MERGE, 25 Dec 2026, 02:41:07 UTC)`.
    pub name: String,
    /// A later commit has taken it back.
    pub is_undone: bool,
    /// In a transaction that deletes and then appends: the state between the two.
    pub cleared: Option<i64>,
    /// It recorded its whole condition, so each row that it deleted has to meet one of its [`Source::deletions`].
    pub has_condition: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepKind {
    Append,
    /// It only moved rows between files.
    Rewrite,
    /// Whatever it deleted, it deleted by keys that it lists.
    Upsert,
    /// Any other change of rows.
    Change,
    /// A delete or an overwrite that found no row, and whose condition is not recorded.
    EmptyDelete,
    /// It took back these commits, or a part of them.
    Revert(Vec<i64>),
    /// It gave the table, or some partitions, the rows of that state.
    Restore(i64),
    /// Commits that are no longer known one by one.
    Gap {
        /// Otherwise its start may have been on another line than its end.
        is_proven: bool,
    },
}

pub struct Deletion<'a> {
    /// Takes rows with all columns.
    #[expect(clippy::type_complexity, reason = "a name for it would say less")]
    pub meets: Box<dyn Fn(&RecordBatch) -> Result<BooleanBuffer> + Sync + 'a>,
    /// Otherwise it only may have been meant for the rows that meet it.
    pub is_certain: bool,
}

impl Deletion<'_> {
    pub fn by_filter(filter: Filter, is_certain: bool) -> Self {
        Self { meets: Box::new(move |rows| filter.matches(rows)), is_certain }
    }
}
