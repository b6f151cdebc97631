//! Rows as a multiset of hashes, for counting how many two sets of rows share.

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use lakeward_model::Result;
use twox_hash::XxHash3_64;

use crate::{RowCodec, arrow_error};

/// Eight bytes a row. It is for estimates and suspicions: nothing is deleted by it.
#[derive(Default)]
pub struct RowHashes {
    hashes: Vec<u64>,
    is_sorted: bool,
}

impl RowHashes {
    /// The top-level columns that are `left_out`, or hold one that is, do not count.
    pub fn add(&mut self, batch: &RecordBatch, left_out: &[String]) -> Result<()> {
        let is_within = |path: &String, name: &str| {
            path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let fields = batch.schema_ref().fields().iter().enumerate();
        let kept = fields.filter(|(_, field)| !left_out.iter().any(|path| is_within(path, field.name())));
        let batch = batch.project(&Vec::from_iter(kept.map(|(at, _)| at))).map_err(arrow_error)?;
        if batch.num_columns() > 0 {
            let rows = RowCodec::for_rows(batch.schema_ref())?.encode(batch.columns())?;
            self.is_sorted = false;
            self.hashes.extend(rows.iter().map(|row| XxHash3_64::oneshot(row.data())));
        }
        Ok(())
    }

    /// The rows of `batch` that are not among these.
    pub fn new_among(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.sort();
        let mut arriving = Self::default();
        arriving.add(batch, &[])?;
        let is_new =
            BooleanArray::from_iter(arriving.hashes.iter().map(|hash| Some(self.hashes.binary_search(hash).is_err())));
        filter_record_batch(batch, &is_new).map_err(arrow_error)
    }

    pub fn rows(&self) -> u64 {
        self.hashes.len() as u64
    }

    pub fn distinct(&mut self) -> u64 {
        self.sort();
        self.hashes.chunk_by(u64::eq).count() as u64
    }

    /// Equal rows pair off one for one.
    pub fn shared_with(mut self, mut other: Self) -> u64 {
        self.sort();
        other.sort();
        let (mut theirs, mut shared) = (other.hashes.into_iter().peekable(), 0);
        for own in self.hashes {
            while theirs.next_if(|hash| *hash < own).is_some() {}
            shared += u64::from(theirs.next_if_eq(&own).is_some());
        }
        shared
    }

    fn sort(&mut self) {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.hashes.sort_unstable();
        }
    }
}
