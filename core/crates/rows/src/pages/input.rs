//! Unpacks the pages of an input's column chunk. `None` means that one is damaged, or of a kind that is not known here.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use parquet::{
    basic::{Encoding, Type as PhysicalType},
    column::page::{Page, PageReader},
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
    schema::types::ColumnDescPtr,
};

use super::{
    bounds::is_text,
    codec::Codec,
    hybrid,
    values::{Values, value_width},
};

const LARGEST_PAGE: usize = 128 << 20;
const MOST_VALUES_IN_A_PAGE: usize = 1 << 24;
/// About what the smallest page takes in memory, with its dictionary.
const PAGE_OVERHEAD: usize = 1 << 10;

pub(super) struct InputChunk {
    pub(super) bytes: Bytes,
    pub(super) codec: Codec,
    /// As the footer states them.
    pub(super) unpacked_bytes: usize,
    pub(super) all_rows: usize,
    pub(super) wanted_rows: Range<usize>,
    /// Whether it was just made from rows, so that its counts need no limit.
    pub(super) is_own: bool,
}

/// A page as it is stored, and what it unpacks to.
pub(super) struct Packed {
    pub(super) codec: Codec,
    pub(super) stored: Bytes,
    pub(super) unpacked: Bytes,
}

pub(super) struct InputDictionary {
    pub(super) values: Values<Bytes>,
    pub(super) longest: usize,
    pub(super) packed: Packed,
}

/// An entry is a value, a null or an empty list. Each has its two levels, where the column has levels at all.
pub(super) struct InputPage {
    pub(super) entries: usize,
    pub(super) rows: usize,
    pub(super) repetitions: Vec<u8>,
    pub(super) definitions: Vec<u8>,
    /// Of the entries.
    pub(super) wanted: Range<usize>,
    pub(super) content: Content,
    /// If it could be written again as it is: a plain page of version 1, without padding.
    pub(super) packed: Option<Packed>,
}

pub(super) enum Content {
    Plain(Values<Bytes>),
    Indexed(Arc<InputDictionary>, Vec<u32>),
}

/// A data page of either version.
struct Parts {
    encoding: Encoding,
    repetitions: Bytes,
    definitions: Bytes,
    values: Bytes,
    /// Version 2 states them.
    nulls: Option<usize>,
    packed: Option<Packed>,
}

impl InputChunk {
    /// Passes the pages that hold wanted rows. `column` has the same type and levels as the input's own.
    pub(super) fn each_page(
        &self,
        column: &ColumnDescPtr,
        mut take: impl FnMut(InputPage) -> Option<()>,
    ) -> Option<()> {
        // Told of no codec, the library checks a page's checksum and leaves it packed.
        let chunk = ColumnChunkMetaData::builder(column.clone()).set_total_compressed_size(self.bytes.len() as i64);
        let source = Arc::new(self.bytes.clone());
        let mut pages = SerializedPageReader::new(source, &chunk.build().ok()?, self.all_rows, None).ok()?;
        let (mut dictionary, mut first_row, wanted) = (None, 0, &self.wanted_rows);
        while (first_row < wanted.end || wanted.end == self.all_rows)
            && let Some(page) = pages.get_next_page().ok()?
        {
            let entries = page.num_values() as usize;
            if page.is_dictionary_page() {
                if dictionary.replace(Arc::new(self.dictionary(column, page)?)).is_some() {
                    return None;
                }
            } else if entries == 0 || (column.max_rep_level() == 0 && first_row + entries <= wanted.start) {
                first_row += entries;
            } else if entries > MOST_VALUES_IN_A_PAGE && !self.is_own {
                return None;
            } else {
                let mut page = decode(column, entries, self.parts(column, page)?, dictionary.as_ref())?;
                let [start, end] = [wanted.start, wanted.end].map(|row| page.entry_of(row.saturating_sub(first_row)));
                (page.wanted, first_row) = (start..end, first_row + page.rows);
                if start < end {
                    take(page)?;
                }
            }
        }
        (wanted.end..=self.all_rows).contains(&first_row).then_some(())
    }

    fn unpack(&self, stored: Bytes) -> Option<Packed> {
        let likely_bytes = stored.len() * 2 * self.unpacked_bytes.min(LARGEST_PAGE).div_ceil(self.bytes.len());
        let unpacked = self.codec.decompress(&stored, likely_bytes, self.unpacked_bytes.min(LARGEST_PAGE))?;
        Some(Packed { codec: self.codec, stored, unpacked })
    }

    fn dictionary(&self, column: &ColumnDescPtr, page: Page) -> Option<InputDictionary> {
        let Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY, .. } = page
        else {
            return None;
        };
        let packed = self.unpack(buf).filter(|_| column.physical_type() != PhysicalType::BOOLEAN)?;
        let values = Values::parse(&packed.unpacked, value_width(column), num_values as usize, is_text(column))?;
        Some(InputDictionary { longest: values.longest(), values, packed })
    }

    fn parts(&self, column: &ColumnDescPtr, page: Page) -> Option<Parts> {
        match page {
            Page::DataPage { buf, encoding, rep_level_encoding, def_level_encoding, .. } => {
                let packed = self.unpack(buf)?;
                let mut values = packed.unpacked.clone();
                let mut levels = |greatest: i16, encoding: Encoding| match (greatest, encoding) {
                    (0, _) => Some(Bytes::new()),
                    (_, Encoding::RLE) => split_sized(&mut values),
                    _ => None,
                };
                let repetitions = levels(column.max_rep_level(), rep_level_encoding)?;
                let definitions = levels(column.max_def_level(), def_level_encoding)?;
                Some(Parts { encoding, repetitions, definitions, values, nulls: None, packed: Some(packed) })
            }
            Page::DataPageV2 {
                mut buf,
                encoding,
                rep_levels_byte_len,
                def_levels_byte_len,
                is_compressed,
                num_nulls,
                ..
            } => {
                let repetitions = split(&mut buf, rep_levels_byte_len as usize)?;
                let definitions = split(&mut buf, def_levels_byte_len as usize)?;
                let values = if is_compressed && !buf.is_empty() { self.unpack(buf)?.unpacked } else { buf };
                Some(Parts {
                    encoding,
                    repetitions,
                    definitions,
                    values,
                    nulls: Some(num_nulls as usize),
                    packed: None,
                })
            }
            Page::DictionaryPage { .. } => None,
        }
    }
}

fn decode(
    column: &ColumnDescPtr,
    entries: usize,
    parts: Parts,
    dictionary: Option<&Arc<InputDictionary>>,
) -> Option<InputPage> {
    let Parts { encoding, repetitions, definitions, mut values, nulls, packed } = parts;
    let levels = |bytes: &[u8], greatest: i16| {
        let count = if greatest == 0 { 0 } else { entries };
        let levels: Vec<u8> = hybrid::decode(bytes, hybrid::width_of(greatest as usize), count)?;
        (i16::from(levels.iter().fold(0, |most, level| most.max(*level))) <= greatest).then_some(levels)
    };
    // An old writer may go on with a row in the next page, which a page index cannot describe.
    let repetitions = levels(&repetitions, column.max_rep_level()).filter(|all| matches!(all[..], [] | [0, ..]))?;
    let definitions = levels(&definitions, column.max_def_level())?;
    let count = count_at(&definitions, column.max_def_level(), 0..entries);
    if nulls.is_some_and(|nulls| nulls != entries - count) {
        return None;
    }
    let (is_boolean, stored_bytes) = (column.physical_type() == PhysicalType::BOOLEAN, values.len());
    let plain = |bytes: &Bytes| {
        let values = Values::parse(bytes, value_width(column), count, is_text(column));
        values.filter(|values| hybrid::is_padding(&bytes[values.bytes.len()..])).map(Content::Plain)
    };
    let content = match encoding {
        // The width of its indexes may be there all the same.
        _ if count == 0 => plain(&values.slice(values.len().min(1)..))?,
        Encoding::PLAIN if is_boolean => {
            let mut flags: Vec<u8> = Vec::new();
            hybrid::unpack(values.get(..count.div_ceil(8))?, 1, count, &mut flags);
            plain(&flags.into())?
        }
        Encoding::RLE if is_boolean => plain(&hybrid::decode::<u8>(&split_sized(&mut values)?, 1, count)?.into())?,
        Encoding::PLAIN => plain(&values)?,
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
            let (dictionary, (width, packed)) = (dictionary?, values.split_first()?);
            let indexes: Vec<u32> = hybrid::decode(packed, usize::from(*width), count)?;
            if indexes.iter().fold(0, |most, index| most.max(*index)) as usize >= dictionary.values.len() {
                return None;
            }
            Content::Indexed(dictionary.clone(), indexes)
        }
        _ => return None,
    };
    let is_exact = matches!(&content, Content::Plain(own) if own.bytes.len() == stored_bytes);
    let packed = packed.filter(|_| encoding == Encoding::PLAIN && is_exact && !is_boolean);
    let rows = count_at(&repetitions, 0, 0..entries);
    Some(InputPage { entries, rows, repetitions, definitions, wanted: 0..entries, content, packed })
}

impl InputPage {
    pub(super) fn held_bytes(&self) -> usize {
        PAGE_OVERHEAD
            + self.entries
            + match &self.content {
                Content::Plain(values) => values.bytes.len(),
                Content::Indexed(own, indexes) => own.values.bytes.len() + size_of_val(&indexes[..]),
            }
    }

    /// The first entry of a row, or the end.
    fn entry_of(&self, row: usize) -> usize {
        if row == 0 || row >= self.rows || self.repetitions.is_empty() {
            return if row >= self.rows { self.entries } else { row };
        }
        (0..self.entries).filter(|entry| self.repetitions[*entry] == 0).nth(row).unwrap_or(self.entries)
    }
}

/// How many of these entries have that level. Where a column has no such levels, all do.
pub(super) fn count_at(levels: &[u8], level: i16, entries: Range<usize>) -> usize {
    if levels.is_empty() {
        return entries.len();
    }
    // Sums of bytes, of which the processor makes many at once.
    let in_run = |run: &[u8]| usize::from(run.iter().map(|own| u8::from(*own == level as u8)).sum::<u8>());
    levels[entries].chunks(128).map(in_run).sum()
}

fn split(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

/// Takes a part that follows its length.
fn split_sized(bytes: &mut Bytes) -> Option<Bytes> {
    let length = hybrid::word(&split(bytes, 4)?);
    split(bytes, length as usize)
}
