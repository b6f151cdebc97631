//! Turns a Parquet reader's many small reads into few large ones, for stores where each request is slow.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use bytes::Bytes;
use lakeward_model::Result;

/// Reading over a gap this small is quicker than another request.
const LARGEST_GAP: u64 = 512 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
const SMALLEST_WINDOW: u64 = 256 << 10;
/// Shared among the columns of one row group, which are read side by side.
const BUDGET: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// In the order of the file.
    spans: Vec<Span>,
    /// For some spans, by position: where their bytes start, and those bytes.
    windows: Mutex<HashMap<usize, (u64, Bytes)>>,
}

/// Several column chunks, which are fetched at once, or one that is fetched a window at a time.
struct Span {
    range: Range<u64>,
    group: usize,
    window: u64,
}

impl ReadAhead {
    /// For each row group, the column chunks that will be read.
    pub(crate) fn new(groups: impl Iterator<Item = Vec<Range<u64>>>) -> Self {
        let mut spans: Vec<Span> = Vec::new();
        for (group, mut chunks) in groups.enumerate() {
            let share = (BUDGET / chunks.len().max(1) as u64).clamp(SMALLEST_WINDOW, LARGEST_REQUEST);
            chunks.sort_by_key(|chunk| chunk.start);
            for chunk in chunks.into_iter().filter(|chunk| !chunk.is_empty()) {
                let joins = |span: &&mut Span| {
                    let is_near = span.range.end <= chunk.start && chunk.start - span.range.end <= LARGEST_GAP;
                    let is_small = span.range.end - span.range.start <= span.window
                        && chunk.end.saturating_sub(span.range.end) <= share;
                    span.group == group && is_near && is_small && chunk.end - span.range.start <= LARGEST_REQUEST
                };
                match spans.last_mut().filter(joins) {
                    Some(span) => (span.range.end, span.window) = (chunk.end, LARGEST_REQUEST),
                    None => spans.push(Span { range: chunk, group, window: share }),
                }
            }
        }
        spans.sort_by_key(|span| span.range.start);
        Self { spans, windows: Mutex::default() }
    }

    pub(crate) fn end_of_span(&self, offset: u64) -> Option<u64> {
        self.span_at(offset).map(|index| self.spans[index].range.end)
    }

    pub(crate) fn get(&self, wanted: Range<u64>, fetch: impl Fn(Range<u64>) -> Result<Bytes>) -> Result<Bytes> {
        let Some(index) = self.span_at(wanted.start).filter(|index| wanted.end <= self.spans[*index].range.end) else {
            return fetch(wanted);
        };
        let (span, mut windows) = (&self.spans[index], self.windows.lock().unwrap_or_else(PoisonError::into_inner));
        let cut = |(start, bytes): &(u64, Bytes)| {
            let within =
                usize::try_from(wanted.start.checked_sub(*start)?).ok()?..usize::try_from(wanted.end - start).ok()?;
            (within.end <= bytes.len()).then(|| bytes.slice(within))
        };
        if let Some(bytes) = windows.get(&index).and_then(cut) {
            return Ok(bytes);
        }
        // One batch can straddle two row groups.
        windows.retain(|other, _| self.spans[*other].group + 1 >= span.group);
        let start = if span.range.end - span.range.start <= span.window { span.range.start } else { wanted.start };
        let window = (start, fetch(start..span.range.end.min(start + span.window).max(wanted.end))?);
        let bytes = cut(&window);
        windows.insert(index, window);
        bytes.map_or_else(|| fetch(wanted), Ok)
    }

    fn span_at(&self, offset: u64) -> Option<usize> {
        self.spans
            .partition_point(|span| span.range.start <= offset)
            .checked_sub(1)
            .filter(|index| offset < self.spans[*index].range.end)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn small_chunks_share_a_request_and_a_large_one_is_read_in_windows() {
        const MIB: u64 = 1 << 20;
        let file: Bytes = (0..30 * MIB).map(|offset| (offset % 251) as u8).collect();
        let (ahead, requests) =
            (ReadAhead::new([vec![4..100, 200..300, 10 * MIB..30 * MIB]].into_iter()), RefCell::new(Vec::new()));
        let part = |range: &Range<u64>| file.slice(range.start as usize..range.end as usize);
        let pages = (10..30).map(|page| page * MIB..(page + 1) * MIB);
        for wanted in [200..210, 4..100, 290..310].into_iter().chain(pages) {
            let read = ahead.get(wanted.clone(), |range| {
                requests.borrow_mut().push(range.clone());
                Ok(part(&range))
            });
            assert!(read.unwrap() == part(&wanted), "{wanted:?}");
        }
        assert_eq!(*requests.borrow(), [4..300, 290..310, 10 * MIB..18 * MIB, 18 * MIB..26 * MIB, 26 * MIB..30 * MIB]);
    }
}
