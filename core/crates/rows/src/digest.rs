//! A digest of rows that does not depend on their order, or on how they are split into files.

use std::{fmt, ops::AddAssign};

use arrow_array::RecordBatch;
use lakeward_model::Result;
use twox_hash::XxHash3_128;

use crate::RowCodec;

/// The sum of the rows' hashes. It catches accidents, not forgery, and may differ between releases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(u128);

impl Digest {
    pub fn of(batch: &RecordBatch) -> Result<Self> {
        let rows = RowCodec::for_rows(batch.schema_ref())?.encode(batch.columns())?;
        Ok(Self(rows.iter().fold(0, |sum, row| sum.wrapping_add(XxHash3_128::oneshot(row.data())))))
    }
}

impl AddAssign for Digest {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int64Array};

    use super::*;

    fn digest(rows: &[(i64, i64)]) -> Digest {
        let column =
            |pick: fn(&(i64, i64)) -> i64| Arc::new(Int64Array::from_iter_values(rows.iter().map(pick))) as ArrayRef;
        Digest::of(&RecordBatch::try_from_iter([("a", column(|row| row.0)), ("b", column(|row| row.1))]).unwrap())
            .unwrap()
    }

    #[test]
    fn only_the_order_of_rows_is_ignored() {
        let mut split = digest(&[(3, 4)]);
        split += digest(&[(1, 2)]);
        assert_eq!(split, digest(&[(1, 2), (3, 4)]));
        for other in [&[(1, 4), (3, 2)][..], &[(1, 2)], &[(1, 2), (3, 4), (5, 5), (5, 5)]] {
            assert_ne!(split, digest(other));
        }
    }
}
