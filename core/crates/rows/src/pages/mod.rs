//! Joins the pages of Parquet files into full row groups, without turning them into rows.
//!
//! Every page is unpacked and checked, so damage never spreads into a new file, and all statistics come from the
//! values. What is spared is compressing again: a plain page is copied as it is stored, dictionaries are merged and
//! their indexes mapped, and only the rest is encoded anew.

mod bounds;
mod chunk;
mod codec;
mod dictionary;
pub(crate) mod fit;
mod hybrid;
mod input;
mod nesting;
mod output;
#[cfg(test)]
mod tests;
mod values;

use std::ops::Range;

use bounds::Order;
use bytes::Bytes;
use chunk::ChunkBuilder;
use codec::Codec;
use input::InputChunk;
use nesting::Nesting;
use output::Pages;
use parquet::{
    column::writer::ColumnCloseResult,
    file::{
        metadata::ColumnChunkMetaData,
        properties::{WriterProperties, WriterPropertiesPtr, WriterVersion},
    },
    schema::types::SchemaDescriptor,
};
use rayon::prelude::*;

/// So much waits until it is worth handing to other threads.
const WAITING_BYTES: usize = 2 << 20;
const SMALLEST_PAGE: usize = 64 << 10;

/// A page of an input is damaged, or is not what its footer made it seem. The row group is then worthless.
pub(crate) struct Unusable;

/// One row group in the making.
pub(crate) struct JoinedGroup {
    /// For each leaf column.
    columns: Vec<(ChunkBuilder, Vec<InputChunk>)>,
    /// That the waiting chunks keep in memory.
    waiting_bytes: usize,
    dictionary_budget: usize,
}

impl JoinedGroup {
    pub(crate) fn can_write(schema: &SchemaDescriptor, properties: &WriterProperties) -> bool {
        let is_known = |column: &parquet::schema::types::ColumnDescPtr| {
            Order::of(column).is_some()
                && Codec::of(properties.compression(column.path())).is_some()
                && u8::try_from(column.max_def_level()).is_ok()
        };
        properties.writer_version() == WriterVersion::PARQUET_1_0 && schema.columns().iter().all(is_known)
    }

    /// Its open pages and its dictionaries each stay within half of `buffer_bytes`.
    pub(crate) fn new(
        schema: &SchemaDescriptor,
        properties: &WriterPropertiesPtr,
        buffer_bytes: usize,
    ) -> Result<Self, Unusable> {
        let column_bytes = (buffer_bytes / 2 / schema.num_columns().max(1)).max(SMALLEST_PAGE);
        let leaves = schema.columns().iter().cloned().zip(Nesting::of_leaves(schema.root_schema()));
        let builders = leaves.map(|leaf| ChunkBuilder::new(leaf, properties.clone(), column_bytes));
        let columns = builders.map(|builder| Some((builder?, Vec::new()))).collect::<Option<_>>().ok_or(Unusable)?;
        Ok(Self { columns, waiting_bytes: 0, dictionary_budget: buffer_bytes / 2 })
    }

    /// What waits counts as it is stored in the inputs.
    pub(crate) fn bytes(&self) -> usize {
        self.waiting_bytes + self.columns.iter().map(|(builder, _)| builder.bytes()).sum::<usize>()
    }

    /// Adds some rows of an input's chunk, which has `all_rows`, to the leaf column at a position.
    pub(crate) fn add(
        &mut self,
        leaf: usize,
        (chunk, bytes): (&ColumnChunkMetaData, Bytes),
        wanted_rows: Range<usize>,
        all_rows: usize,
        is_own: bool,
    ) -> Result<(), Unusable> {
        let codec = Codec::of(chunk.compression()).ok_or(Unusable)?;
        let unpacked_bytes = chunk.uncompressed_size().try_into().map_err(|_| Unusable)?;
        self.columns[leaf].1.push(InputChunk { bytes, codec, unpacked_bytes, all_rows, wanted_rows, is_own });
        Ok(())
    }

    /// Notes what the chunks that were just added keep in memory, and joins them once that is enough.
    pub(crate) fn hold(&mut self, bytes: usize) -> Result<(), Unusable> {
        self.waiting_bytes += bytes;
        if self.waiting_bytes >= WAITING_BYTES { self.join() } else { Ok(()) }
    }

    pub(crate) fn join(&mut self) -> Result<(), Unusable> {
        self.waiting_bytes = 0;
        let columns = self.columns.par_iter_mut().filter(|(_, waiting)| !waiting.is_empty());
        let join = |(builder, waiting): &mut (ChunkBuilder, Vec<InputChunk>)| {
            crate::unless_it_panics(|| waiting.drain(..).try_for_each(|input| builder.append(input)))?
        };
        columns.try_for_each(join).ok_or(Unusable)?;
        while self.columns.iter().map(|(builder, _)| builder.dictionary_bytes()).sum::<usize>() > self.dictionary_budget
        {
            let largest = self.columns.iter_mut().map(|(builder, _)| builder).max_by_key(|own| own.dictionary_bytes());
            largest.and_then(ChunkBuilder::end_dictionary).ok_or(Unusable)?;
        }
        Ok(())
    }

    /// Fails unless every column has come to the same rows, and to so many.
    pub(crate) fn close(mut self, rows: usize) -> Result<Vec<(Pages, ColumnCloseResult)>, Unusable> {
        self.join()?;
        if !self.columns.windows(2).all(|pair| pair[0].0.nesting.agrees_with_next(&pair[1].0.nesting)) {
            return Err(Unusable);
        }
        let close =
            |(builder, _): (ChunkBuilder, _)| builder.close().filter(|(_, own)| own.rows_written == rows as u64);
        self.columns.into_par_iter().map(close).collect::<Option<_>>().ok_or(Unusable)
    }
}
