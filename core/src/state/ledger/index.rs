//! Writes the ledger's index, which says for each entry where it lies and which filters it may pass.

use std::collections::HashMap;

use lakeward_model::TableStamp;
use sqlx::{Row, SqliteConnection, sqlite::SqliteRow};

use super::{
    kind::Kind,
    outline::{Head, Outline},
};
use crate::state::{Statement, to_json};

/// For each action and change. Further texts share one kind, which every search has to look into.
const MOST_KINDS: i64 = if cfg!(test) { 3 } else { 512 };
const ROWS_AT_ONCE: i64 = 2000;

/// Remembers ids, and so must not outlive its transaction.
#[derive(Default)]
pub(super) struct Indexer {
    stamps: HashMap<String, i64>,
    kinds: HashMap<Kind, i64>,
}

/// A row of the index, with its stamp and its kind.
pub(super) struct Run {
    pub(super) first: u64,
    pub(super) positions: std::ops::Range<usize>,
    pub(super) commit_id: i64,
    /// Queries read it with SQL, so it has to be right as text.
    stamp: String,
    kind: Kind,
    period: std::ops::RangeInclusive<i64>,
}

impl Indexer {
    /// Each with its number. They are rows of `ledger`, or else all that a pack holds, in its order.
    pub(super) async fn add(
        &mut self,
        db: &mut SqliteConnection,
        pack: Option<i64>,
        entries: &[(u64, Outline)],
    ) -> sqlx::Result<()> {
        let mut filed = Vec::new();
        for (position, (sequence, outline)) in entries.iter().enumerate() {
            let ids = (self.stamp_id(db, &outline.table).await?, self.kind_id(db, outline.kind()).await?);
            filed.push((ids, position, outline.head(*sequence)));
        }
        let mut runs = Vec::new();
        for run in filed.chunk_by(|one, next| pack.is_some() && one.0 == next.0) {
            let ((stamp, kind), position, head) = run[0];
            let heads = || run.iter().map(|(_, _, head)| head);
            let times = || heads().map(|head| head.happened_ms);
            let (commit_id, position) = if pack.is_some() { (0, position) } else { (head.commit_id, 0) };
            let first = heads().map(|head| head.sequence).min();
            runs.push((first, stamp, kind, run.len(), times().min(), times().max(), commit_id, pack, position));
        }
        let insert = sqlx::query(
            "INSERT OR REPLACE INTO ledger_index SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4,
                 value ->> 5, value ->> 6, value ->> 7, value ->> 8 FROM json_each(?)",
        );
        insert.bind(to_json(&runs)?).execute(db).await.map(drop)
    }

    async fn stamp_id(&mut self, db: &mut SqliteConnection, table: &TableStamp) -> sqlx::Result<i64> {
        let stamp = to_json(table)?;
        if let Some(id) = self.stamps.get(&stamp) {
            return Ok(*id);
        }
        let select = sqlx::query_scalar("SELECT id FROM stamps WHERE stamp = ?").bind(&stamp);
        let id = match select.fetch_optional(&mut *db).await? {
            Some(id) => id,
            None => {
                sqlx::query("INSERT INTO stamps (stamp) VALUES (?)").bind(&stamp).execute(db).await?.last_insert_rowid()
            }
        };
        self.stamps.insert(stamp, id);
        Ok(id)
    }

    async fn kind_id(&mut self, db: &mut SqliteConnection, kind: Kind) -> sqlx::Result<i64> {
        if let Some(id) = self.kinds.get(&kind) {
            return Ok(*id);
        }
        let (mut stored, mut id) = (kind.clone(), find_kind(db, &kind).await?);
        if id.is_none() {
            let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM kinds WHERE action = ? AND change = ?");
            if count.bind(&kind.action).bind(&kind.change).fetch_one(&mut *db).await? >= MOST_KINDS {
                stored = kind.with_any_text();
                id = find_kind(db, &stored).await?;
            }
        }
        let insert = "INSERT INTO kinds (action, change, event, operation, words, who) VALUES (?, ?, ?, ?, ?, ?)";
        let id = match id {
            Some(id) => id,
            None => with_kind(insert, &stored).execute(db).await?.last_insert_rowid(),
        };
        self.kinds.insert(kind, id);
        Ok(id)
    }
}

async fn find_kind(db: &mut SqliteConnection, kind: &Kind) -> sqlx::Result<Option<i64>> {
    let select = "SELECT id FROM kinds WHERE (action, change, event, operation, words, who) = (?, ?, ?, ?, ?, ?)";
    with_kind(select, kind).fetch_optional(db).await?.map(|row| row.try_get(0)).transpose()
}

fn with_kind<'a>(statement: &'static str, kind: &Kind) -> Statement<'a> {
    let Kind { action, change, event, operation, words, who } = kind;
    sqlx::query(statement).bind(action).bind(change).bind(event).bind(operation).bind(&words.0).bind(&who.0)
}

/// Indexes the rows that come after the last that is indexed: after a migration, all of them.
pub(in crate::state) async fn catch_up(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let last = sqlx::query_scalar("SELECT coalesce(max(first), 0) FROM ledger_index");
    let (mut indexer, mut last): (_, i64) = (Indexer::default(), last.fetch_one(&mut *db).await?);
    loop {
        let select = sqlx::query_as("SELECT sequence, record FROM ledger WHERE sequence > ? ORDER BY sequence LIMIT ?");
        let rows: Vec<(u64, String)> = select.bind(last.max(0)).bind(ROWS_AT_ONCE).fetch_all(&mut *db).await?;
        let Some((end, _)) = rows.last() else { return Ok(()) };
        last = end.cast_signed();
        let outlines = rows.iter().map(|(sequence, record)| (*sequence, Outline::of(record)));
        indexer.add(db, None, &Vec::from_iter(outlines)).await?;
    }
}

/// The runs that begin in this range, of one pack or else of rows.
pub(super) async fn runs(db: &mut SqliteConnection, pack: Option<i64>, [from, to]: [i64; 2]) -> sqlx::Result<Vec<Run>> {
    let select = sqlx::query(
        "SELECT first, entries, position, commit_id, earliest_ms, latest_ms, stamps.stamp, kinds.* FROM ledger_index
         JOIN stamps ON stamps.id = ledger_index.stamp JOIN kinds ON kinds.id = kind
         WHERE first BETWEEN ? AND ? AND pack IS ? ORDER BY first",
    );
    let run = |row: &SqliteRow| {
        let [position, entries] = [row.try_get::<u32, _>("position")?, row.try_get("entries")?].map(|own| own as usize);
        Ok(Run {
            first: row.try_get::<i64, _>("first")?.max(0).unsigned_abs(),
            positions: position..position + entries,
            commit_id: row.try_get("commit_id")?,
            stamp: row.try_get("stamp")?,
            kind: Kind::in_row(row)?,
            period: row.try_get("earliest_ms")?..=row.try_get("latest_ms")?,
        })
    };
    select.bind(from).bind(to).bind(pack).fetch_all(db).await?.iter().map(run).collect()
}

impl Run {
    /// Whether every filter that the entry passes leads to it.
    pub(super) fn leads_to(&self, head: Head, outline: &Outline) -> bool {
        self.first <= head.sequence
            && self.period.contains(&head.happened_ms)
            && to_json(&outline.table).is_ok_and(|stamp| stamp == self.stamp)
            && self.kind.covers(&outline.kind())
    }
}
