//! One row as bytes, in which each cell can be compared and replaced without decoding it.

use std::sync::Arc;

use arrow_array::RecordBatch;
use lakeward_model::Result;
use lakeward_rows::{Column, RowCodec};

use super::Columns;

const NUMBER: usize = size_of::<u32>();

/// The number of its cells and of the table's own among them, where each cell ends, and then the cells.
/// The cells together are the row as a [`RowCodec`] of the whole schema encodes it.
#[derive(Clone)]
pub(super) struct Row(Arc<[u8]>);

impl Row {
    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// How many of the cells are in the table's own columns.
    pub(super) fn own(&self) -> usize {
        self.number(1)
    }

    pub(super) fn cell(&self, at: usize) -> &[u8] {
        let start = if at == 0 { 0 } else { self.number(at + 1) };
        &self.cells()[start..self.number(at + 2)]
    }

    pub(super) fn cells(&self) -> &[u8] {
        &self.0[(self.number(0) + 2) * NUMBER..]
    }

    /// The cells of the table's own columns. Two rows are the same if these are.
    pub(super) fn value(&self) -> &[u8] {
        &self.cells()[..self.number(self.own() + 1)]
    }

    pub(super) fn id(&self) -> Option<&[u8]> {
        (self.number(0) > self.own()).then(|| self.cell(self.own()))
    }

    /// With these of its cells from another row.
    pub(super) fn taking(&self, cells: &[usize], from: &Self) -> Self {
        let cell = |at: usize| if cells.contains(&at) { from.cell(at) } else { self.cell(at) };
        let mut bytes = Vec::with_capacity(self.0.len());
        write(&mut bytes, self.own(), (0..self.number(0)).map(cell));
        Self(bytes.into())
    }

    fn number(&self, at: usize) -> usize {
        u32::from_le_bytes(std::array::from_fn(|byte| self.0[at * NUMBER + byte])) as usize
    }
}

fn write<'a>(out: &mut Vec<u8>, own: usize, cells: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
    out.extend([cells.len(), own].into_iter().flat_map(|count| (count as u32).to_le_bytes()));
    let mut end = 0;
    for cell in cells.clone() {
        end += cell.len() as u32;
        out.extend_from_slice(&end.to_le_bytes());
    }
    cells.for_each(|cell| out.extend_from_slice(cell));
}

pub(super) struct RowEncoder {
    columns: Vec<(Column, RowCodec)>,
    own: usize,
}

impl RowEncoder {
    pub(super) fn new(columns: &Columns) -> Result<Self> {
        let with_codec = |column: Column| Ok((column.clone(), RowCodec::of([column.field().data_type()])?));
        Ok(Self { columns: columns.all().into_iter().map(with_codec).collect::<Result<_>>()?, own: columns.own() })
    }

    /// `rows` have all columns.
    pub(super) fn encode(&self, rows: &RecordBatch) -> Result<Vec<Row>> {
        let encode = |(column, codec): &(Column, RowCodec)| codec.encode_keys(std::slice::from_ref(column), rows);
        let (columns, mut bytes) = (self.columns.iter().map(encode).collect::<Result<Vec<_>>>()?, Vec::new());
        let row = |at: usize| {
            bytes.clear();
            write(&mut bytes, self.own, columns.iter().map(|cells| cells.row(at).data()));
            Row::from_bytes(&bytes)
        };
        Ok((0..rows.num_rows()).map(row).collect())
    }
}
