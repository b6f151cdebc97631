//! A stable sort of byte records that spills to temporary files when it outgrows its memory.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io,
    io::{BufReader, Read, Seek, Write},
};

use lakeward_model::{Error, Result};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use rayon::prelude::*;

use crate::spill::spill_error;

/// Runs that are merged at once, which bounds open files and their buffers.
const FAN_IN: usize = 32;

type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

pub struct Sorter {
    memory_bytes: usize,
    buffer: Vec<u8>,
    slots: Vec<Slot>,
    /// Oldest first.
    runs: Vec<Run>,
}

/// Where a record lies in the buffer: its key, then its payload.
struct Slot {
    start: usize,
    key_bytes: u32,
    payload_bytes: u32,
}

/// Sorted records in a file that has no name, so that it is gone however the process ends.
struct Run {
    file: File,
    records: u64,
    /// How many merges its records have been through.
    level: u32,
}

impl Sorter {
    pub fn new(memory_bytes: u64) -> Self {
        let memory_bytes = memory_bytes.try_into().unwrap_or(usize::MAX);
        Self { memory_bytes, buffer: Vec::new(), slots: Vec::new(), runs: Vec::new() }
    }

    /// The key is its parts joined.
    pub fn push(&mut self, key: &[&[u8]], payload: &[u8]) -> Result<()> {
        let start = self.buffer.len();
        key.iter().for_each(|part| self.buffer.extend_from_slice(part));
        let length =
            |bytes: usize| u32::try_from(bytes).map_err(|_| Error::failed("A row of over 4 GiB cannot be sorted."));
        self.slots.push(Slot {
            start,
            key_bytes: length(self.buffer.len() - start)?,
            payload_bytes: length(payload.len())?,
        });
        self.buffer.extend_from_slice(payload);
        if self.buffer.len() + self.slots.len() * size_of::<Slot>() > self.memory_bytes { self.spill() } else { Ok(()) }
    }

    /// Passes each key and payload to `visit`, in the order of the keys.
    pub fn drain(mut self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            return self.drain_buffer(&mut visit);
        }
        self.spill()?;
        let runs = std::mem::take(&mut self.runs);
        drop(self);
        merge(runs, &mut visit)
    }

    fn drain_buffer(&mut self, visit: Visit<'_>) -> Result<()> {
        let Self { buffer, slots, .. } = self;
        let key = |slot: &Slot| &buffer[slot.start..][..slot.key_bytes as usize];
        slots.par_sort_unstable_by(|a, b| key(a).cmp(key(b)).then(a.start.cmp(&b.start)));
        for slot in slots.drain(..) {
            visit(key(&slot), &buffer[slot.start + slot.key_bytes as usize..][..slot.payload_bytes as usize])?;
        }
        buffer.clear();
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let run = Run::write(0, |visit| self.drain_buffer(visit))?;
        self.runs.push(run);
        while let Some(first) = self.runs.len().checked_sub(FAN_IN)
            && self.runs[first].level == self.runs[first + FAN_IN - 1].level
        {
            let full = self.runs.split_off(first);
            self.runs.push(Run::write(full[0].level + 1, |visit| merge(full, visit))?);
        }
        Ok(())
    }
}

impl Run {
    fn write(level: u32, fill: impl FnOnce(Visit<'_>) -> Result<()>) -> Result<Self> {
        let frames = FrameInfo::new().block_size(BlockSize::Max64KB).block_checksums(true);
        let mut out = FrameEncoder::with_frame_info(frames, tempfile::tempfile().map_err(spill_error)?);
        let mut records = 0;
        fill(&mut |key, payload| {
            records += 1;
            [key, payload]
                .iter()
                .try_for_each(|part| {
                    out.write_all(&(part.len() as u32).to_le_bytes()).and_then(|()| out.write_all(part))
                })
                .map_err(spill_error)
        })?;
        let mut file = out.finish().map_err(|cause| spill_error(cause.into()))?;
        file.rewind().map_err(spill_error)?;
        Ok(Self { file, records, level })
    }
}

fn merge(runs: Vec<Run>, visit: Visit<'_>) -> Result<()> {
    let run_count = runs.len();
    let mut inputs: Vec<_> =
        runs.into_iter().map(|run| (FrameDecoder::new(BufReader::new(run.file)), run.records)).collect();
    // Among equal keys the older run comes first.
    let mut heads = BinaryHeap::new();
    let mut advance = |(mut key, run, mut payload): (Vec<u8>, usize, Vec<u8>)| -> io::Result<Option<_>> {
        let (input, remaining) = &mut inputs[run];
        let Some(fewer) = remaining.checked_sub(1) else { return Ok(None) };
        *remaining = fewer;
        for part in [&mut key, &mut payload] {
            let mut length = [0; 4];
            input.read_exact(&mut length)?;
            part.resize(u32::from_le_bytes(length) as usize, 0);
            input.read_exact(part)?;
        }
        Ok(Some(Reverse((key, run, payload))))
    };
    for run in 0..run_count {
        heads.extend(advance((Vec::new(), run, Vec::new())).map_err(spill_error)?);
    }
    while let Some(Reverse(head)) = heads.pop() {
        visit(&head.0, &head.2)?;
        heads.extend(advance(head).map_err(spill_error)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_the_same_however_often_it_spills() {
        let records: Vec<_> =
            (0..5000_u32).map(|n| ((n * 7919 % 97).to_string().into_bytes(), n.to_le_bytes().to_vec())).collect();
        let mut expected = records.clone();
        expected.sort_by(|a, b| a.0.cmp(&b.0));
        for memory_bytes in [60, 5000, u64::MAX] {
            let mut sorter = Sorter::new(memory_bytes);
            records.iter().for_each(|(key, payload)| sorter.push(&[key], payload).unwrap());
            assert!(sorter.runs.len() < 3 * FAN_IN && sorter.runs.is_empty() == (memory_bytes == u64::MAX));
            let mut sorted = Vec::new();
            let drained = sorter.drain(|key, payload| {
                sorted.push((key.to_vec(), payload.to_vec()));
                Ok(())
            });
            assert_eq!((drained, &sorted), (Ok(()), &expected));
        }
    }
}
