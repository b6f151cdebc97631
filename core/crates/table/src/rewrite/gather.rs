//! Gathers rows by partition through an external sort, so that one file is open at a time however
//! many partitions the rows spread over.

use std::{collections::HashMap, hash::Hash};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_model::{Error, Result};
use lakeward_rows::{RowCodec, RowCollector, Sorter};

use super::FileWriter;

pub struct Gatherer<P> {
    schema: SchemaRef,
    codec: RowCodec,
    sorter: Sorter,
    /// Partitions are numbered as they are met, each with its rows.
    numbers: HashMap<P, usize>,
    partitions: Vec<(P, u64)>,
}

impl<P: Clone + Eq + Hash> Gatherer<P> {
    pub fn new(schema: &SchemaRef, memory_bytes: u64) -> Result<Self> {
        Ok(Self {
            schema: schema.clone(),
            codec: RowCodec::for_rows(schema)?,
            sorter: Sorter::new(memory_bytes),
            numbers: HashMap::new(),
            partitions: Vec::new(),
        })
    }

    /// `place` gives a row's partition, and the key that orders it there. Equal keys keep their order.
    pub fn push<'a>(&mut self, rows: &RecordBatch, place: impl Fn(usize) -> (&'a P, &'a [u8])) -> Result<()>
    where
        P: 'a,
    {
        for (index, row) in self.codec.encode(rows.columns())?.iter().enumerate() {
            let (partition, key) = place(index);
            let number = self.numbers.get(partition).copied().unwrap_or(self.partitions.len());
            if number == self.partitions.len() {
                self.numbers.insert(partition.clone(), number);
                self.partitions.push((partition.clone(), 0));
            }
            self.partitions[number].1 += 1;
            self.sorter.push(&[&(number as u32).to_be_bytes(), key], row.data())?;
        }
        Ok(())
    }

    /// Deals each partition's rows evenly to as many files as `files_for` gives for their number.
    /// `files` gets each as it is finished, so that the caller knows of them after a failure too.
    pub fn write<W: FileWriter>(
        self,
        files_for: impl Fn(u64) -> u64,
        create: impl Fn(P) -> Result<W>,
        advance: impl Fn(u64) -> Result<()>,
        files: &mut Vec<W::File>,
    ) -> Result<()> {
        let mut shares = self.partitions.into_iter().flat_map(|(partition, rows)| {
            let count = files_for(rows).clamp(1, rows);
            (0..count).map(move |file| (partition.clone(), (rows + file) / count))
        });
        let mut collector = RowCollector::new(&self.schema)?;
        let mut open: Option<(W, u64)> = None;
        self.sorter.drain(|_, row| {
            let (writer, room) = match &mut open {
                Some(open) => open,
                None => {
                    let (partition, rows) = shares
                        .next()
                        .ok_or_else(|| Error::failed("The sort gave more rows than it took.").unchanged())?;
                    open.insert((create(partition)?, rows))
                }
            };
            collector.push(row);
            *room -= 1;
            if collector.is_full() || *room == 0 {
                let rows = collector.take()?;
                advance(rows.num_rows() as u64)?;
                writer.write(rows)?;
            }
            files.extend(open.take_if(|(_, room)| *room == 0).map(|(full, _)| full.finish()).transpose()?);
            Ok(())
        })
    }
}
