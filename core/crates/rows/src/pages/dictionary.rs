//! The one dictionary of a column chunk, into which those of the inputs are merged.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::{hybrid::word, values::Values};
use crate::dictionaries::is_worthless;

pub(super) struct Dictionary {
    pub(super) values: Values<Vec<u8>>,
    /// Each index after its value if that fits into eight bytes, or else after its hash.
    indexes: HashTable<(u64, u32)>,
    hasher: DefaultHashBuilder,
}

impl Dictionary {
    pub(super) fn new(width: Option<usize>) -> Self {
        Self { values: Values::new(width), indexes: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }

    #[inline(always)]
    pub(super) fn index_of(&mut self, value: &[u8]) -> u32 {
        let is_short = matches!(self.values.width, Some(..=8));
        let key = if is_short { word(value) } else { self.hasher.hash_one(value) };
        let is_it = |(own, index): &(u64, u32)| *own == key && (is_short || self.values.get(*index as usize) == value);
        match self.indexes.find(self.hasher.hash_one(key), is_it) {
            Some((_, index)) => *index,
            None => self.add(key, value),
        }
    }

    #[inline(never)]
    fn add(&mut self, key: u64, value: &[u8]) -> u32 {
        let index = self.indexes.len() as u32;
        self.values.push(value);
        self.indexes.insert_unique(self.hasher.hash_one(key), (key, index), |(key, _)| self.hasher.hash_one(*key));
        index
    }

    pub(super) fn len(&self) -> usize {
        self.indexes.len()
    }

    /// Whether the whole column's would pass the limit, if this is the dictionary of so many of its values.
    pub(super) fn is_worthless(&self, sampled: usize, limit: usize) -> bool {
        is_worthless(sampled, sampled - self.len(), self.values.bytes.len() / self.len().max(1), limit)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.values.bytes.capacity() + self.indexes.allocation_size() + size_of::<usize>() * self.values.len()
    }
}
