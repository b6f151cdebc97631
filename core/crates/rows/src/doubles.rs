//! Whether rows that are about to enter a table are in it already, as after lost rows were loaded again.

use std::{collections::HashSet, ops::ControlFlow};

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Fields};
use lakeward_model::{Result, text};
use twox_hash::XxHash3_128;

use crate::{RowCodec, Sorter};

/// Of the arriving rows, and of the older ones: enough to see whether a column repeats its values.
const ROWS_SAMPLED: usize = 100_000;
/// Up to this many arriving rows are held in memory, so that only the rows that match them need sorting.
const ROWS_HELD: usize = 1 << 20;
/// Among fewer rows, a first column without a telling name may be unique by chance.
const FEWEST_FOR_UNNAMED_KEY: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowRole {
    /// Those that the change would add.
    Arriving,
    /// Those that it would take out. With as many arriving, it only carries them along.
    Leaving,
    /// Those that have always been in the table beside the arriving ones. They show which columns are unique.
    Older,
    /// Those that were written without the arriving ones in sight.
    Newer,
    /// The same two, in partitions that no arriving row belongs to.
    OlderElsewhere,
    NewerElsewhere,
}

/// Takes rows, with the commit that wrote their file if that is known.
pub type TakeRows<'a> = dyn FnMut(Option<i64>, RecordBatch) -> Result<ControlFlow<()>> + 'a;
/// Gives some columns, by name and in that order, of the rows in a role.
pub type ReadRows<'a> = dyn Fn(RowRole, &[String], &mut TakeRows<'_>) -> Result<()> + 'a;

/// What makes two rows the same row.
pub struct Likeness {
    /// The top-level columns that both have values for.
    pub columns: Fields,
    /// The key that the table declares, if any.
    pub identifiers: Vec<String>,
    /// A key need only be unique together with these.
    pub partition_columns: Vec<String>,
    /// The arriving and the older rows lie in several partitions, so they can show that a key is unique across them.
    pub spans_partitions: bool,
}

#[derive(Debug, PartialEq)]
pub struct Doubles {
    pub rows: u64,
    /// Empty if whole rows were compared.
    pub key: Vec<String>,
    /// One that wrote such a row.
    pub commit: Option<i64>,
}

impl Doubles {
    /// Like `3 rows with the same id`.
    pub fn describe(&self) -> String {
        let same = if self.key.is_empty() { "values".to_owned() } else { self.key.join(" and ") };
        format!("{} with the same {same}", text::counted(self.rows, "row"))
    }
}

impl Likeness {
    /// Compares by the declared key, or else by a column that proves to be one, or else by all values.
    pub fn doubles(&self, read: &ReadRows<'_>, memory_bytes: u64) -> Result<Option<Doubles>> {
        if self.columns.is_empty() {
            return Ok(None);
        }
        let compare = |key: &[String], among: &[RowRole]| self.compare(key, among, read, memory_bytes);
        // A leaving row cancels an arriving one with its key, though it may be another version of that row.
        let by_key_or_values = |key: &[String], among: &[RowRole]| -> Result<Option<Doubles>> {
            let by_key = compare(key, among)?;
            if by_key.found.rows == 0 && by_key.any_leaves && !key.is_empty() {
                return Ok(compare(&[], among)?.doubles());
            }
            Ok(by_key.doubles())
        };
        if !self.identifiers.is_empty() {
            return by_key_or_values(&self.identifiers, &[RowRole::Newer, RowRole::NewerElsewhere]);
        }
        let key = self.find_key(read)?;
        let beside = by_key_or_values(&key, &[RowRole::Newer])?;
        let Some(column) = key.last().filter(|_| beside.is_none() && self.spans_partitions) else { return Ok(beside) };

        // A table that is partitioned by the day of loading gets its rows back in another partition. One that
        // has the same keys in each partition only looks like that.
        let key = std::slice::from_ref(column);
        let elsewhere = compare(key, &[RowRole::NewerElsewhere])?;
        if elsewhere.found.rows == 0
            || elsewhere.key_repeats
            || compare(key, &[RowRole::OlderElsewhere])?.found.rows > 0
        {
            return Ok(None);
        }
        Ok(elsewhere.doubles())
    }

    fn compare(&self, key: &[String], among: &[RowRole], read: &ReadRows<'_>, memory_bytes: u64) -> Result<Comparison> {
        let all: Vec<String> = self.columns.iter().map(|field| field.name().clone()).collect();
        let (mut sorter, mut arriving) = (Sorter::new(memory_bytes), Some(HashSet::new()));
        let sides = [(ARRIVING, RowRole::Arriving), (LEAVING, RowRole::Leaving)];
        for (side, role) in sides.into_iter().chain(among.iter().map(|role| (PRESENT, *role))) {
            read(role, if key.is_empty() { &all } else { key }, &mut |commit, batch| {
                let mut payload = vec![side];
                payload.extend(commit.into_iter().flat_map(i64::to_le_bytes));
                for hash in hashes(batch.columns())? {
                    match &mut arriving {
                        Some(held) if side == ARRIVING => _ = held.insert(hash),
                        Some(held) if !held.contains(&hash) => continue,
                        _ => {}
                    }
                    sorter.push(&[&hash.to_le_bytes()], &payload)?;
                }
                arriving.take_if(|held| held.len() > ROWS_HELD);
                Ok(ControlFlow::Continue(()))
            })?;
        }

        let found = Doubles { rows: 0, key: key.to_vec(), commit: None };
        let mut comparison = Comparison { found, key_repeats: false, any_leaves: false };
        let (mut current, mut tally) = (Vec::new(), Tally::default());
        sorter.drain(|hash, payload| {
            if hash != current {
                comparison.add(&std::mem::take(&mut tally));
                hash.clone_into(&mut current);
            }
            tally.counts[usize::from(payload[0])] += 1;
            if payload[0] == PRESENT {
                tally.commit = payload[1..].try_into().ok().map(i64::from_le_bytes);
            }
            Ok(())
        })?;
        comparison.add(&tally);
        Ok(comparison)
    }

    /// The first column that is placed or named like a key, and that neither repeats a value nor lacks one.
    fn find_key(&self, read: &ReadRows<'_>) -> Result<Vec<String>> {
        let own = self.columns.iter().filter(|field| !self.partition_columns.contains(field.name()));
        let candidates: Vec<&String> = (own.enumerate())
            .filter(|(at, field)| can_be_key(field.data_type()) && (*at == 0 || is_named_like_key(field.name())))
            .map(|(_, field)| field.name())
            .collect();
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let scope = self.partition_columns.len();
        let names: Vec<String> = self.partition_columns.iter().chain(candidates.iter().copied()).cloned().collect();
        let mut seen: Vec<Option<HashSet<u128>>> = vec![Some(HashSet::new()); candidates.len()];
        for role in [RowRole::Arriving, RowRole::Older] {
            let mut sampled = 0;
            read(role, &names, &mut |_, batch| {
                let (partition, columns) = batch.columns().split_at(scope);
                for (values, column) in seen.iter_mut().zip(columns) {
                    let Some(known) = values else { continue };
                    let keys = hashes(&[partition, std::slice::from_ref(column)].concat())?;
                    if column.null_count() > 0 || !keys.into_iter().all(|key| known.insert(key)) {
                        *values = None;
                    }
                }
                sampled += batch.num_rows();
                let is_done = sampled >= ROWS_SAMPLED || seen.iter().all(Option::is_none);
                Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
        }
        for (name, values) in candidates.into_iter().zip(seen) {
            if values.is_some_and(|values| is_named_like_key(name) || values.len() >= FEWEST_FOR_UNNAMED_KEY) {
                return Ok(self.partition_columns.iter().chain([name]).cloned().collect());
            }
        }
        Ok(Vec::new())
    }
}

const ARRIVING: u8 = 0;
const LEAVING: u8 = 1;
const PRESENT: u8 = 2;

/// The occurrences of one row, on each of those three sides.
#[derive(Default)]
struct Tally {
    counts: [u64; 3],
    commit: Option<i64>,
}

struct Comparison {
    found: Doubles,
    /// Among the arriving rows.
    key_repeats: bool,
    /// A leaving row has the key of an arriving one.
    any_leaves: bool,
}

impl Comparison {
    fn add(&mut self, tally: &Tally) {
        let [arriving, leaving, present] = tally.counts;
        let doubled = arriving.saturating_sub(leaving).min(present);
        self.key_repeats |= arriving > 1;
        self.any_leaves |= arriving > 0 && leaving > 0;
        if doubled > 0 {
            self.found.rows += doubled;
            self.found.commit = self.found.commit.max(tally.commit);
        }
    }

    fn doubles(self) -> Option<Doubles> {
        Some(self.found).filter(|found| found.rows > 0)
    }
}

fn hashes(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let rows = RowCodec::of(columns.iter().map(|column| column.data_type()))?.encode(columns)?;
    Ok(rows.iter().map(|row| XxHash3_128::oneshot(row.data())).collect())
}

pub fn can_be_key(kind: &DataType) -> bool {
    kind.is_integer()
        || matches!(kind, DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) | DataType::Decimal128(_, 0))
}

pub fn is_named_like_key(name: &str) -> bool {
    let lower = name.to_lowercase();
    let last_word = lower.rsplit(['_', ' ', '-']).next().unwrap_or_default();
    ["id", "key", "pk", "uuid", "guid"].contains(&last_word) || name.ends_with("Id") || name.ends_with("ID")
}
