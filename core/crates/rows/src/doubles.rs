//! Whether rows that are about to enter a table are in it already, as after lost rows were loaded again.

use std::{collections::HashSet, ops::ControlFlow};

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Fields};
use lakeward_model::{Result, text};
use twox_hash::XxHash3_128;

use crate::{RowCodec, Sorter};

/// Of the arriving rows, and of the older ones: enough to see whether a column repeats its values.
const ROWS_SAMPLED: usize = 100_000;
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
        let key = if self.identifiers.is_empty() { self.find_key(read)? } else { self.identifiers.clone() };
        let all: Vec<String> = self.columns.iter().map(|field| field.name().clone()).collect();
        let mut sorter = Sorter::new(memory_bytes);
        let roles = [RowRole::Arriving, RowRole::Leaving, RowRole::Newer];
        for (mark, role) in (0_u8..).zip(roles) {
            read(role, if key.is_empty() { &all } else { &key }, &mut |commit, batch| {
                let mut payload = vec![mark];
                payload.extend(commit.into_iter().flat_map(i64::to_le_bytes));
                for hash in hashes(batch.columns())? {
                    sorter.push(&[&hash.to_le_bytes()], &payload)?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }

        let mut found = Doubles { rows: 0, key, commit: None };
        let (mut current, mut tally) = (Vec::new(), Tally::default());
        sorter.drain(|hash, payload| {
            if hash != current {
                std::mem::take(&mut tally).add_to(&mut found);
                hash.clone_into(&mut current);
            }
            tally.counts[usize::from(payload[0])] += 1;
            if roles[usize::from(payload[0])] == RowRole::Newer {
                tally.commit = payload[1..].try_into().ok().map(i64::from_le_bytes);
            }
            Ok(())
        })?;
        tally.add_to(&mut found);
        Ok(Some(found).filter(|found| found.rows > 0))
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

/// The occurrences of one row.
#[derive(Default)]
struct Tally {
    /// Arriving, leaving and newer.
    counts: [u64; 3],
    commit: Option<i64>,
}

impl Tally {
    fn add_to(self, found: &mut Doubles) {
        let [arriving, leaving, newer] = self.counts;
        let doubled = arriving.saturating_sub(leaving).min(newer);
        if doubled > 0 {
            found.rows += doubled;
            found.commit = found.commit.max(self.commit);
        }
    }
}

fn hashes(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let rows = RowCodec::of(columns.iter().map(|column| column.data_type()))?.encode(columns)?;
    Ok(rows.iter().map(|row| XxHash3_128::oneshot(row.data())).collect())
}

fn can_be_key(kind: &DataType) -> bool {
    kind.is_integer()
        || matches!(kind, DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) | DataType::Decimal128(_, 0))
}

fn is_named_like_key(name: &str) -> bool {
    let lower = name.to_lowercase();
    let last_word = lower.rsplit(['_', ' ', '-']).next().unwrap_or_default();
    ["id", "key", "pk", "uuid", "guid"].contains(&last_word) || name.ends_with("Id") || name.ends_with("ID")
}
