//! Small summaries of many rows, by which other rows and whole files are ruled out.

use std::{collections::BTreeSet, ops::Bound};

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use lakeward_model::Result;
use lakeward_rows::{Column, Condition, Filter, RowCodec, Test, Value, value_at};
use parquet::bloom_filter::Sbbf;
use twox_hash::XxHash3_128;

/// About three false hits in a million, while the memory lasts.
const BLOOM_BYTES_PER_ITEM: u64 = 8;

/// Hashes rows by some of their columns.
pub(super) struct Hasher {
    pub(super) columns: Vec<Column>,
    codec: RowCodec,
}

impl Hasher {
    pub(super) fn new(columns: &[Column]) -> Result<Self> {
        let codec = RowCodec::of(columns.iter().map(|column| column.field().data_type()))?;
        Ok(Self { columns: columns.to_vec(), codec })
    }

    /// Passes each row's bytes, which are equal where the values are, and sort as they do.
    pub(super) fn each(&self, rows: &RecordBatch, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let keys = self.codec.encode_keys(&self.columns, rows)?;
        keys.iter().enumerate().try_for_each(|(row, key)| visit(row, key.data()))
    }

    pub(super) fn hashes(&self, rows: &RecordBatch) -> Result<Vec<u128>> {
        Ok(self.codec.encode_keys(&self.columns, rows)?.iter().map(|key| XxHash3_128::oneshot(key.data())).collect())
    }
}

/// A set that may claim items which it lacks, and never denies one that it has.
pub(super) fn bloom(items: u64, memory_bytes: u64) -> Sbbf {
    let bytes = items.saturating_mul(BLOOM_BYTES_PER_ITEM).max(4096).min(memory_bytes / 16);
    Sbbf::new_with_num_of_bytes(bytes as usize)
}

/// Such a set of rows, by some of their columns.
pub(super) struct RowFilter {
    pub(super) hasher: Hasher,
    bloom: Sbbf,
}

impl RowFilter {
    pub(super) fn new(columns: &[Column], rows: u64, memory_bytes: u64) -> Result<Self> {
        Ok(Self { hasher: Hasher::new(columns)?, bloom: bloom(rows, memory_bytes) })
    }

    pub(super) fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        self.hasher.hashes(rows)?.into_iter().for_each(|hash| self.bloom.insert_hash(hash as u64));
        Ok(())
    }

    pub(super) fn may_have(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let hashes: Vec<u64> = self.hasher.hashes(rows)?.into_iter().map(|hash| hash as u64).collect();
        Ok(self.bloom.check_hashes(&hashes))
    }
}

/// The values that some rows have in one column.
pub(super) struct Extent {
    pub(super) column: Column,
    pub(super) has_null: bool,
    /// The least and the greatest.
    pub(super) ends: Option<[Value; 2]>,
    /// The first that were met.
    pub(super) values: BTreeSet<Value>,
    has_more: bool,
}

impl Extent {
    const MOST_VALUES: usize = 10_000;

    pub(super) fn new(column: Column) -> Self {
        Self { column, has_null: false, ends: None, values: BTreeSet::new(), has_more: false }
    }

    /// Returns the rows' values that are not null.
    pub(super) fn add(&mut self, rows: &RecordBatch) -> Result<Vec<Value>> {
        let array = self.column.values(rows)?;
        let values: Vec<Value> =
            (0..array.len()).filter_map(|row| Some(value_at(&array, row)?.with_one_zero())).collect();
        self.has_null |= values.len() < array.len();
        let known = self.ends.iter().flatten();
        let ends = values.iter().chain(known.clone()).min().zip(values.iter().chain(known).max());
        self.ends = ends.map(|(least, greatest)| [least.clone(), greatest.clone()]);
        for value in &values {
            if self.has_more {
                break;
            }
            if !self.values.contains(value) {
                self.values.insert(value.clone());
                self.has_more = self.values.len() > Self::MOST_VALUES;
            }
        }
        Ok(values)
    }

    pub(super) fn test(&self, test: Test) -> Filter {
        Filter::Condition(Condition { column: self.column.clone(), test, text: String::new() })
    }

    pub(super) fn range(&self) -> Filter {
        match self.ends.clone() {
            Some([least, greatest]) => self.test(Test::Within(Bound::Included(least), Bound::Included(greatest))),
            None => Filter::Any(Vec::new()),
        }
    }

    /// Also a null, if one of the rows has that.
    pub(super) fn or_null(&self, filter: Filter) -> Filter {
        if self.has_null { Filter::Any(vec![filter, self.test(Test::Null)]) } else { filter }
    }

    /// A condition that all the rows meet.
    pub(super) fn filter(&self) -> Filter {
        self.or_null(if self.has_more { self.range() } else { self.test(Test::In(self.values.clone())) })
    }
}
