//! The statistics of pages and of their chunk, from the values themselves. What an input states is never taken over.

use std::cmp::Ordering;

use parquet::{
    basic::{BoundaryOrder, ConvertedType, Type as PhysicalType},
    data_type::ByteArray,
    file::{
        metadata::ColumnIndexBuilder,
        page_index::column_index::ColumnIndexMetaData,
        statistics::{Statistics, ValueStatistics},
    },
    schema::types::ColumnDescriptor,
};

use super::hybrid::word;

/// How the plain forms of a column's values compare.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Int,
    Long,
    Float,
    Double,
    Bytes,
    /// Two's complement, the highest byte first.
    Decimal,
}

pub(super) struct PageBounds {
    /// Among the numbers, unless there are only NaNs. Absent if there are only nulls.
    pub(super) ends: Option<[Vec<u8>; 2]>,
    pub(super) nulls: usize,
    pub(super) nans: usize,
}

pub(super) fn is_text(column: &ColumnDescriptor) -> bool {
    matches!(column.converted_type(), ConvertedType::UTF8 | ConvertedType::JSON)
}

impl Order {
    /// `None` for the types that no table format writes.
    pub(super) fn of(column: &ColumnDescriptor) -> Option<Self> {
        use PhysicalType as P;
        use parquet::basic::SortOrder::{SIGNED, UNSIGNED};
        match (column.physical_type(), column.sort_order()) {
            (P::FLOAT, _) => Some(Self::Float),
            (P::DOUBLE, _) => Some(Self::Double),
            (P::INT32, SIGNED) => Some(Self::Int),
            (P::INT64, SIGNED) => Some(Self::Long),
            (P::FIXED_LEN_BYTE_ARRAY, _) if column.type_length() < 1 => None,
            (P::FIXED_LEN_BYTE_ARRAY, SIGNED) => Some(Self::Decimal),
            (P::BOOLEAN | P::BYTE_ARRAY | P::FIXED_LEN_BYTE_ARRAY, UNSIGNED) => Some(Self::Bytes),
            _ => None,
        }
    }

    pub(super) fn is_floating(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    #[inline]
    pub(super) fn is_nan(self, value: &[u8]) -> bool {
        match self {
            Self::Float => float(value).is_nan(),
            Self::Double => double(value).is_nan(),
            _ => false,
        }
    }

    pub(super) fn ends<'a>(self, values: impl Iterator<Item = &'a [u8]> + Clone) -> Option<[Vec<u8>; 2]> {
        let numbers = values.clone().filter(|value| !self.is_nan(value));
        let ends = match self {
            Self::Int => extremes(values, int),
            Self::Long => extremes(values, |value| word(value).cast_signed()),
            Self::Float => extremes(numbers, float_rank).or_else(|| extremes(values, float_rank)),
            Self::Double => extremes(numbers, double_rank).or_else(|| extremes(values, double_rank)),
            // Most values differ in their first bytes, which compare as one number.
            Self::Bytes => extremes(values, |value| (word(value).swap_bytes(), value)),
            Self::Decimal => extremes(values, |value| (value[0].cast_signed(), value)),
        };
        ends.map(|ends| ends.map(<[u8]>::to_vec))
    }

    fn compare(self, one: &[u8], other: &[u8]) -> Ordering {
        match self {
            Self::Int => int(one).cmp(&int(other)),
            Self::Long => word(one).cast_signed().cmp(&word(other).cast_signed()),
            Self::Float => float_rank(one).cmp(&float_rank(other)),
            Self::Double => double_rank(one).cmp(&double_rank(other)),
            Self::Bytes => one.cmp(other),
            Self::Decimal => (one[0].cast_signed(), one).cmp(&(other[0].cast_signed(), other)),
        }
    }
}

#[inline]
fn extremes<'a, K: Ord + Copy>(
    mut values: impl Iterator<Item = &'a [u8]>,
    key: impl Fn(&'a [u8]) -> K,
) -> Option<[&'a [u8]; 2]> {
    let first = values.next()?;
    let (mut least, mut greatest) = ((key(first), first), (key(first), first));
    for value in values {
        let own = key(value);
        if own < least.0 {
            least = (own, value);
        } else if own > greatest.0 {
            greatest = (own, value);
        }
    }
    Some([least.1, greatest.1])
}

#[inline]
fn int(value: &[u8]) -> i32 {
    value.first_chunk().map_or(0, |bytes| i32::from_le_bytes(*bytes))
}

fn float(value: &[u8]) -> f32 {
    f32::from_bits(int(value).cast_unsigned())
}

fn double(value: &[u8]) -> f64 {
    f64::from_bits(word(value))
}

/// In IEEE 754's total order, which the footer names for these types.
fn float_rank(value: &[u8]) -> i32 {
    let bits = int(value);
    if bits < 0 { bits ^ i32::MAX } else { bits }
}

fn double_rank(value: &[u8]) -> i64 {
    let bits = word(value).cast_signed();
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// Bounds on text and binary are cut to `length`.
pub(super) fn statistics(
    column: &ColumnDescriptor,
    order: Order,
    pages: &[PageBounds],
    length: Option<usize>,
) -> Statistics {
    let ends = order.ends(pages.iter().flat_map(|page| page.ends.iter().flatten()).map(Vec::as_slice));
    let stated = ends.as_ref().map(|ends| shortened(column, ends, length));
    let summary = Summary {
        is_exact: [0, 1].map(|end| ends.as_ref().zip(stated.as_ref()).is_some_and(|(own, cut)| own[end] == cut[end])),
        stated,
        nulls: pages.iter().map(|page| page.nulls as u64).sum(),
        nans: order.is_floating().then(|| pages.iter().map(|page| page.nans as u64).sum()),
        is_signed: column.sort_order().is_signed(),
    };
    match column.physical_type() {
        PhysicalType::BOOLEAN => summary.typed(|value| value[0] == 1).into(),
        PhysicalType::INT32 => summary.typed(int).into(),
        PhysicalType::INT64 => summary.typed(|value| word(value).cast_signed()).into(),
        PhysicalType::FLOAT => summary.typed(float).into(),
        PhysicalType::DOUBLE => summary.typed(double).into(),
        PhysicalType::BYTE_ARRAY => summary.typed(|value| ByteArray::from(value.to_vec())).into(),
        PhysicalType::FIXED_LEN_BYTE_ARRAY | PhysicalType::INT96 => {
            Statistics::FixedLenByteArray(summary.typed(|value| value.to_vec().into()))
        }
    }
}

struct Summary {
    stated: Option<[Vec<u8>; 2]>,
    is_exact: [bool; 2],
    nulls: u64,
    nans: Option<u64>,
    is_signed: bool,
}

impl Summary {
    fn typed<T>(&self, convert: impl Fn(&[u8]) -> T) -> ValueStatistics<T> {
        let [least, greatest] = [0, 1].map(|end| self.stated.as_ref().map(|stated| convert(&stated[end])));
        ValueStatistics::new(least, greatest, None, Some(self.nulls), false)
            .with_min_is_exact(self.is_exact[0])
            .with_max_is_exact(self.is_exact[1])
            .with_nan_count(self.nans)
            .with_backwards_compatible_min_max(self.is_signed)
    }
}

pub(super) fn column_index(
    column: &ColumnDescriptor,
    order: Order,
    pages: &[PageBounds],
    length: Option<usize>,
) -> Option<ColumnIndexMetaData> {
    let (mut index, mut stated) = (ColumnIndexBuilder::new(column.physical_type()), Vec::new());
    for page in pages {
        let ends = page.ends.as_ref().map(|ends| shortened(column, ends, length));
        stated.extend(ends.clone());
        let [least, greatest] = ends.unwrap_or_default();
        let nans = order.is_floating().then_some(page.nans as i64);
        index.append(page.ends.is_none(), least, greatest, page.nulls as i64, nans);
    }
    let never = |step: Ordering| {
        stated.windows(2).all(|pair| (0..2).all(|end| order.compare(&pair[0][end], &pair[1][end]) != step))
    };
    index.set_boundary_order(match (never(Ordering::Greater), never(Ordering::Less)) {
        (true, _) => BoundaryOrder::ASCENDING,
        (_, true) => BoundaryOrder::DESCENDING,
        _ => BoundaryOrder::UNORDERED,
    });
    index.build().ok()
}

/// The lower bound is cut. The upper one is cut and then raised, or stays whole if it cannot be.
fn shortened(column: &ColumnDescriptor, [least, greatest]: &[Vec<u8>; 2], length: Option<usize>) -> [Vec<u8>; 2] {
    let length = length.filter(|_| column.physical_type() == PhysicalType::BYTE_ARRAY).unwrap_or(usize::MAX);
    let start_of = |value: &[u8]| match str::from_utf8(value) {
        Ok(text) if is_text(column) => value[..text.floor_char_boundary(length)].to_vec(),
        _ => value[..length.min(value.len())].to_vec(),
    };
    let raised = (greatest.len() > length).then(|| match String::from_utf8(start_of(greatest)) {
        Ok(text) if is_text(column) => text
            .char_indices()
            .rev()
            .find_map(|(at, last)| Some(format!("{}{}", &text[..at], (last..=char::MAX).nth(1)?).into_bytes())),
        _ => {
            let at = greatest[..length].iter().rposition(|byte| *byte < u8::MAX)?;
            Some([&greatest[..at], &[greatest[at] + 1]].concat())
        }
    });
    [start_of(least), raised.flatten().unwrap_or_else(|| greatest.clone())]
}
