//! Values in Parquet's plain encoding, which are looked at and moved as bytes.

use std::ops::Range;

use bytes::Bytes;
use parquet::{basic::Type as PhysicalType, schema::types::ColumnDescriptor};

const LENGTH_BYTES: usize = 4;

/// `B` is [`Bytes`] for those of an input, and a vector for those that are being gathered.
pub(super) struct Values<B> {
    /// A boolean takes a byte here. `None` if each value follows its length.
    pub(super) width: Option<usize>,
    pub(super) bytes: B,
    /// Where each value ends, if they have no width.
    ends: Vec<usize>,
}

pub(super) fn value_width(column: &ColumnDescriptor) -> Option<usize> {
    match column.physical_type() {
        PhysicalType::BOOLEAN => Some(1),
        PhysicalType::INT32 | PhysicalType::FLOAT => Some(4),
        PhysicalType::INT64 | PhysicalType::DOUBLE => Some(8),
        PhysicalType::INT96 => Some(12),
        PhysicalType::FIXED_LEN_BYTE_ARRAY => Some(column.type_length().unsigned_abs() as usize),
        PhysicalType::BYTE_ARRAY => None,
    }
}

impl Values<Bytes> {
    /// The first so many. `None` if there are fewer, or if a text is not UTF-8.
    pub(super) fn parse(bytes: &Bytes, width: Option<usize>, count: usize, is_text: bool) -> Option<Self> {
        let (mut ends, mut end) = (Vec::new(), width.unwrap_or(0).checked_mul(count)?);
        if width.is_none() {
            ends.reserve(count.min(bytes.len() / LENGTH_BYTES));
            for _ in 0..count {
                end += LENGTH_BYTES + u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?) as usize;
                ends.push(end);
            }
        }
        let values = Self { width, bytes: (end <= bytes.len()).then(|| bytes.slice(..end))?, ends };
        let is_valid = !is_text || values.bytes.is_ascii() || values.all().all(|text| str::from_utf8(text).is_ok());
        is_valid.then_some(values)
    }
}

impl<B: AsRef<[u8]>> Values<B> {
    pub(super) fn len(&self) -> usize {
        self.width.map_or(self.ends.len(), |width| self.bytes.as_ref().len() / width)
    }

    /// Without its length.
    #[inline(always)]
    pub(super) fn get(&self, place: usize) -> &[u8] {
        match self.width {
            Some(width) => &self.bytes.as_ref()[place * width..][..width],
            None => &self.bytes.as_ref()[self.start(place) + LENGTH_BYTES..self.ends[place]],
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|place| self.get(place))
    }

    /// As the longest is encoded.
    pub(super) fn longest(&self) -> usize {
        self.width.unwrap_or_else(|| LENGTH_BYTES + self.all().map(<[u8]>::len).max().unwrap_or(0))
    }

    /// Of all values without their lengths, if they have those.
    pub(super) fn unencoded_bytes(&self) -> Option<usize> {
        self.width.is_none().then(|| self.bytes.as_ref().len() - LENGTH_BYTES * self.ends.len())
    }

    #[inline]
    fn start(&self, place: usize) -> usize {
        match self.width {
            Some(width) => place * width,
            None => place.checked_sub(1).map_or(0, |previous| self.ends[previous]),
        }
    }
}

impl Values<Vec<u8>> {
    pub(super) fn new(width: Option<usize>) -> Self {
        Self { width, bytes: Vec::new(), ends: Vec::new() }
    }

    pub(super) fn push(&mut self, value: &[u8]) {
        if self.width.is_none() {
            self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
            self.ends.push(self.bytes.len() + value.len());
        }
        self.bytes.extend_from_slice(value);
    }

    pub(super) fn extend(&mut self, from: &Values<Bytes>, places: Range<usize>) {
        let (start, own) = (from.start(places.start), self.bytes.len());
        self.bytes.extend_from_slice(&from.bytes[start..from.start(places.end)]);
        if self.width.is_none() {
            self.ends.extend(from.ends[places].iter().map(|end| end - start + own));
        }
    }

    pub(super) fn gather(&mut self, from: &Values<Bytes>, places: &[u32]) {
        match self.width {
            Some(4) => self.gather_fixed::<4>(from, places),
            Some(8) => self.gather_fixed::<8>(from, places),
            _ => places.iter().for_each(|place| self.push(from.get(*place as usize))),
        }
    }

    fn gather_fixed<const WIDTH: usize>(&mut self, from: &Values<Bytes>, places: &[u32]) {
        let (values, _) = from.bytes.as_chunks::<WIDTH>();
        self.bytes.extend(places.iter().flat_map(|place| values[*place as usize]));
    }
}
