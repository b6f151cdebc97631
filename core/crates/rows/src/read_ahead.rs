//! Turns a Parquet reader's many small reads into few rounds of large ones, for stores where each request is slow.

use std::{collections::BTreeMap, ops::Range, sync::Mutex};

use bytes::Bytes;
use lakeward_model::Result;
use lakeward_storage::lock;

/// Reading over a gap this small is quicker than another request.
const LARGEST_GAP: u64 = 256 << 10;
const PIECE_BYTES: Range<u64> = 128 << 10..2 << 20;
/// Shared among the columns of one row group, which are read side by side.
pub(crate) const BUDGET: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// In the order of the file.
    pieces: Vec<Piece>,
    /// Their positions, in the order in which the reader is likely to come to them.
    turns: Vec<usize>,
    held: Mutex<Held>,
}

/// What one request fetches: several small column chunks, or a part of a large one.
struct Piece {
    range: Range<u64>,
    group: usize,
    /// The position of the first piece of its chunk.
    first: usize,
    /// How far into its chunk it starts, from 0 to 1.
    depth: f64,
}

#[derive(Default)]
struct Held {
    /// By position.
    pieces: BTreeMap<usize, Bytes>,
    /// The turns before this have been fetched.
    next_turn: usize,
}

impl ReadAhead {
    /// For each row group, the column chunks that will be read.
    pub(crate) fn new(groups: impl Iterator<Item = Vec<Range<u64>>>) -> Self {
        let mut chunks = Vec::new();
        for (group, own) in groups.enumerate() {
            let most = (BUDGET / 4 / own.len().max(1) as u64).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
            chunks.extend(own.into_iter().filter(|chunk| !chunk.is_empty()).map(|chunk| (chunk, group, most)));
        }
        chunks.sort_by_key(|(chunk, ..)| chunk.start);
        let mut pieces: Vec<Piece> = Vec::new();
        for (chunk, group, most) in chunks {
            match pieces.last_mut() {
                // Only a damaged footer has chunks that overlap.
                Some(last) if chunk.start < last.range.end => return Self::default(),
                Some(last)
                    if (last.group, last.depth) == (group, 0.0)
                        && chunk.start - last.range.end <= LARGEST_GAP
                        && chunk.end - chunk.start <= most
                        && chunk.end - last.range.start <= PIECE_BYTES.end =>
                {
                    last.range.end = chunk.end;
                }
                _ => {
                    let first = pieces.len();
                    pieces.extend(chunk.clone().step_by(most as usize).map(|start| Piece {
                        range: start..chunk.end.min(start + most),
                        depth: (start - chunk.start) as f64 / (chunk.end - chunk.start) as f64,
                        group,
                        first,
                    }));
                }
            }
        }
        let mut turns = Vec::from_iter(0..pieces.len());
        turns.sort_by_key(|at| (pieces[*at].group, pieces[*at].depth.to_bits()));
        Self { pieces, turns, held: Mutex::default() }
    }

    pub(crate) fn end_of_piece(&self, offset: u64) -> Option<u64> {
        self.piece_at(offset).map(|at| self.pieces[at].range.end)
    }

    /// `fetch` asks for all its ranges at once.
    pub(crate) fn get(&self, wanted: Range<u64>, fetch: impl Fn(&[Range<u64>]) -> Result<Vec<Bytes>>) -> Result<Bytes> {
        let ends = self.piece_at(wanted.start).zip(self.piece_at(wanted.end - 1));
        let Some((first, last)) = ends.filter(|(first, last)| self.pieces[*first].first == self.pieces[*last].first)
        else {
            return Ok(joined(fetch(&[wanted])?));
        };
        let (own, mut held) = (&self.pieces[first], lock(&self.held));
        let mut missing: Vec<usize> = (first..=last).filter(|at| !held.pieces.contains_key(at)).collect();
        // A column is read forwards, and one batch can straddle two row groups.
        held.pieces.retain(|at, _| !(own.first..first).contains(at) && self.pieces[*at].group + 1 >= own.group);
        if !missing.is_empty() {
            let bytes = |at: &usize| self.pieces[*at].range.end - self.pieces[*at].range.start;
            let done = held.pieces.keys().filter(|at| self.pieces[**at].group < own.group).map(bytes).sum::<u64>();
            let mut taken = held.pieces.keys().chain(&missing).map(bytes).sum::<u64>() - done.min(BUDGET / 2);
            while let Some(at) = self.turns.get(held.next_turn).filter(|at| taken + bytes(at) <= BUDGET) {
                if !held.pieces.contains_key(at) && !(own.first..=last).contains(at) {
                    taken += bytes(at);
                    missing.push(*at);
                }
                held.next_turn += 1;
            }
            let fetched = fetch(&Vec::from_iter(missing.iter().map(|at| self.pieces[*at].range.clone())))?;
            held.pieces.extend(missing.into_iter().zip(fetched));
        }
        let part = |(at, bytes): (&usize, &Bytes)| {
            let within = |offset: u64| (offset.saturating_sub(self.pieces[*at].range.start) as usize).min(bytes.len());
            bytes.slice(within(wanted.start)..within(wanted.end))
        };
        Ok(joined(held.pieces.range(first..=last).map(part).collect()))
    }

    fn piece_at(&self, offset: u64) -> Option<usize> {
        let at = self.pieces.partition_point(|piece| piece.range.start <= offset).checked_sub(1)?;
        (offset < self.pieces[at].range.end).then_some(at)
    }
}

fn joined(mut parts: Vec<Bytes>) -> Bytes {
    if parts.len() == 1 { parts.swap_remove(0) } else { parts.concat().into() }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    const MIB: u64 = 1 << 20;

    /// The requests of each round.
    fn rounds(groups: &[Vec<Range<u64>>], reads: impl IntoIterator<Item = Range<u64>>) -> Vec<Vec<Range<u64>>> {
        let file = Bytes::from(Vec::from_iter(0..251).repeat(400_000));
        let (ahead, rounds) = (ReadAhead::new(groups.iter().cloned()), RefCell::new(Vec::new()));
        let part = |range: &Range<u64>| file.slice(range.start as usize..range.end as usize);
        for wanted in reads {
            let read = ahead.get(wanted.clone(), |ranges| {
                rounds.borrow_mut().push(ranges.to_vec());
                Ok(ranges.iter().map(part).collect())
            });
            assert!(read.unwrap() == part(&wanted), "{wanted:?}");
            let held: usize = lock(&ahead.held).pieces.values().map(Bytes::len).sum();
            assert!(held as u64 <= BUDGET + BUDGET / 2);
        }
        rounds.into_inner()
    }

    #[test]
    fn near_chunks_share_a_request_and_later_row_groups_come_in_the_same_round() {
        let groups = [vec![4..100, 200..300, MIB..MIB + 10], vec![2 * MIB..2 * MIB + 50, 2 * MIB + 50..2 * MIB + 90]];
        let reads = [200..210, 4..100, MIB..MIB + 10, 2 * MIB + 60..2 * MIB + 70, 290..310];
        let [ahead, beyond] = &rounds(&groups, reads)[..] else { panic!("it took another number of rounds") };
        assert_eq!(*ahead, [4..300, MIB..MIB + 10, 2 * MIB..2 * MIB + 90]);
        assert_eq!(beyond.first(), Some(&(290..310)));
    }

    #[test]
    fn large_chunks_that_are_read_side_by_side_are_fetched_once_and_in_few_rounds() {
        let pages = (0..100).flat_map(|page| {
            [(0, 600_000), (60_000_000, 300_000)].map(|(start, size)| start + page * size..start + (page + 1) * size)
        });
        let rounds = rounds(&[vec![0..60_000_000, 60_000_000..90_000_000]], pages);
        assert_eq!(rounds.iter().flatten().map(|range| range.end - range.start).sum::<u64>(), 90_000_000);
        assert!(rounds.len() <= 4, "{}", rounds.len());
    }
}
