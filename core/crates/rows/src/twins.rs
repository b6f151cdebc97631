//! Brings together the rows that are equal, by their hashes, at sixteen bytes a row and in bounded memory.
//!
//! Of each hash 96 bits count. The chance that one of 10⁸ rows passes for any of 10¹⁰ others is below 10⁻¹⁰.

use std::sync::Mutex;

use lakeward_model::Result;
use lakeward_storage::lock;
use rayon::prelude::*;

use crate::spill::{Block, Spill};

const BUCKETS: usize = 256;
const NUMBER_BITS: u32 = 40;
const NUMBER_MASK: u128 = (1 << NUMBER_BITS) - 1;

pub struct Twins {
    buckets: Mutex<Vec<Bucket>>,
    held_in_each: usize,
    spill: Spill,
}

/// Its records have the hash's upper bits above the row's number.
#[derive(Default)]
struct Bucket {
    held: Vec<[u8; 16]>,
    spilled: Vec<Block>,
}

impl Twins {
    /// Rows have numbers below this.
    pub const MOST_ROWS: u64 = 1 << NUMBER_BITS;

    pub fn new(memory_bytes: u64) -> Self {
        let fitting = (memory_bytes as usize / BUCKETS / size_of::<u128>()).max(256);
        let buckets = Mutex::new((0..BUCKETS).map(|_| Bucket::default()).collect());
        Self { buckets, held_in_each: 1 << fitting.ilog2(), spill: Spill::default() }
    }

    /// Takes hashes, each with the number of its row.
    pub fn add(&self, rows: impl Iterator<Item = (u128, u64)>) -> Result<()> {
        let mut buckets = lock(&self.buckets);
        for (hash, number) in rows {
            let bucket = &mut buckets[hash as usize % BUCKETS];
            bucket.held.push((hash & !NUMBER_MASK | u128::from(number)).to_le_bytes());
            if bucket.held.len() == self.held_in_each {
                bucket.spilled.push(self.spill.put(bucket.held.as_flattened())?);
                bucket.held.clear();
            }
        }
        Ok(())
    }

    /// `pick` gets the ascending numbers of each set of equal rows, and `take` those that it picks, in no order.
    pub fn pick(self, pick: impl Fn(&[u64]) -> &[u64] + Sync, take: impl FnMut(&[u64]) + Send) -> Result<()> {
        let (buckets, take) = (std::mem::take(&mut *lock(&self.buckets)), Mutex::new(take));
        buckets.into_par_iter().try_for_each(|bucket| {
            let mut records: Vec<u128> = bucket.held.into_iter().map(u128::from_le_bytes).collect();
            for block in bucket.spilled {
                records.extend(self.spill.get(block)?.as_chunks().0.iter().copied().map(u128::from_le_bytes));
            }
            records.sort_unstable();
            let (mut numbers, mut picked) = (Vec::new(), Vec::new());
            for equal in records.chunk_by(|one, next| one >> NUMBER_BITS == next >> NUMBER_BITS) {
                numbers.clear();
                numbers.extend(equal.iter().map(|record| (record & NUMBER_MASK) as u64));
                picked.extend_from_slice(pick(&numbers));
            }
            picked.sort_unstable();
            lock(&take)(&picked);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use twox_hash::XxHash3_128;

    use super::*;

    #[test]
    fn equal_rows_meet_also_after_they_were_spilled() {
        let twins = Twins::new(0);
        let hash = |number: u64| XxHash3_128::oneshot(&(number % 99_990).to_le_bytes());
        twins.add((0..100_000).map(|number| (hash(number), number))).unwrap();
        assert!(lock(&twins.buckets).iter().all(|bucket| !bucket.spilled.is_empty()));
        let mut repeats = Vec::new();
        twins.pick(|equal| &equal[1..], |picked| repeats.extend_from_slice(picked)).unwrap();
        repeats.sort_unstable();
        assert_eq!(repeats, Vec::from_iter(99_990..100_000));
    }
}
