//! Rows as a multiset of hashes, for counting how many two sets of rows share.

use arrow_array::RecordBatch;
use lakeward_model::Result;
use twox_hash::XxHash3_64;

use crate::{RowCodec, arrow_error};

/// Eight bytes a row. It is for estimates and suspicions: nothing is deleted by it.
#[derive(Default)]
pub struct RowHashes(Vec<u64>);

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
            self.0.extend(rows.iter().map(|row| XxHash3_64::oneshot(row.data())));
        }
        Ok(())
    }

    pub fn rows(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn distinct(&mut self) -> u64 {
        self.0.sort_unstable();
        self.0.chunk_by(u64::eq).count() as u64
    }

    /// Equal rows pair off one for one.
    pub fn shared_with(mut self, mut other: Self) -> u64 {
        self.0.sort_unstable();
        other.0.sort_unstable();
        let (mut theirs, mut shared) = (other.0.into_iter().peekable(), 0);
        for own in self.0 {
            while theirs.next_if(|hash| *hash < own).is_some() {}
            shared += u64::from(theirs.next_if_eq(&own).is_some());
        }
        shared
    }
}
