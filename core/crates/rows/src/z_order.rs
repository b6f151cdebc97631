//! Keys that keep rows together that are near each other in several columns at once.
//!
//! It interleaves the bits of each value's rank in a sample. Interleaving the values themselves
//! would let the column with the widest range decide the order alone.

use arrow_array::RecordBatch;
use lakeward_model::Result;
use twox_hash::XxHash3_64;

use crate::{Column, RowCodec};

const SAMPLE_ROWS: u64 = 1 << 15;
const SAMPLED_BYTES: usize = 64;

pub struct ZOrder {
    dimensions: Vec<Dimension>,
    /// One row in this many is sampled.
    stride: u64,
    seen: u64,
}

struct Dimension {
    column: Column,
    codec: RowCodec,
    sample: Vec<Vec<u8>>,
}

impl ZOrder {
    /// Learns the columns' distributions from about `rows` rows, which `feed` passes to its argument.
    pub fn learn(
        columns: &[Column],
        rows: u64,
        feed: impl FnOnce(&mut dyn FnMut(&RecordBatch) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let dimension = |column: &Column| {
            Ok(Dimension {
                column: column.clone(),
                codec: RowCodec::of([column.field().data_type()])?,
                sample: Vec::new(),
            })
        };
        let dimensions = columns.iter().map(dimension).collect::<Result<_>>()?;
        let mut order = Self { dimensions, stride: rows.div_ceil(SAMPLE_ROWS).max(1), seen: 0 };
        feed(&mut |batch| order.sample(batch))?;
        order.dimensions.iter_mut().for_each(|dimension| dimension.sample.sort_unstable());
        Ok(order)
    }

    fn sample(&mut self, batch: &RecordBatch) -> Result<()> {
        // By hash, so that rows which repeat with a period cannot fool it.
        let is_chosen =
            |row: &usize| XxHash3_64::oneshot(&(self.seen + *row as u64).to_le_bytes()).is_multiple_of(self.stride);
        let chosen: Vec<usize> = (0..batch.num_rows()).filter(is_chosen).collect();
        self.seen += batch.num_rows() as u64;
        for Dimension { column, codec, sample } in &mut self.dimensions {
            let values = codec.encode(&[column.values(batch)?])?;
            sample.extend(chosen.iter().map(|row| start(values.row(*row).data()).to_vec()));
        }
        Ok(())
    }

    /// One key for each row.
    pub fn keys(&self, batch: &RecordBatch) -> Result<Vec<u128>> {
        let mut keys = vec![0; batch.num_rows()];
        let width = self.dimensions.len();
        for (Dimension { column, codec, sample }, lane) in self.dimensions.iter().zip((0..width).rev()) {
            for (key, value) in keys.iter_mut().zip(&codec.encode(&[column.values(batch)?])?) {
                let below = sample.partition_point(|sampled| sampled.as_slice() < start(value.data()));
                let rank = ((below << 16) / sample.len().max(1)).min(0xFFFF) as u128;
                *key |= (0..16).fold(0, |spread, bit| spread | (rank >> bit & 1) << (bit * width + lane));
            }
        }
        Ok(keys)
    }
}

fn start(value: &[u8]) -> &[u8] {
    &value[..value.len().min(SAMPLED_BYTES)]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int64Array};

    use super::*;

    #[test]
    fn a_narrow_column_counts_as_much_as_a_wide_one() {
        let cells = || (0..16).flat_map(|x| (0..16).map(move |y| (x, y)));
        let narrow = Arc::new(Int64Array::from_iter_values(cells().map(|(x, _)| x))) as ArrayRef;
        let wide = Arc::new(Int64Array::from_iter_values(cells().map(|(_, y)| (y - 8) << 40)));
        let batch = RecordBatch::try_from_iter([("x", narrow), ("y", wide)]).unwrap();
        let columns = ["x", "y"].map(|name| Column::by_name(batch.schema().fields(), &[name]).unwrap());
        let order = ZOrder::learn(&columns, 256, |sample| sample(&batch)).unwrap();
        let mut sorted: Vec<_> = order.keys(&batch).unwrap().into_iter().zip(cells()).collect();
        sorted.sort_unstable();
        for run in sorted.chunks(16) {
            let square = |(_, (x, y)): &(u128, (i64, i64))| (x / 4, y / 4);
            assert!(run.iter().all(|cell| square(cell) == square(&run[0])), "{run:?}");
        }
    }
}
