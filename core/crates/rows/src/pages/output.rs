//! The finished pages of one column chunk, and all that the footer and the page index say of them.

use std::{io, io::Read};

use bytes::{Buf, Bytes};
use parquet::{
    basic::{Encoding, EncodingMask, PageType},
    bloom_filter::Sbbf,
    column::{
        page::{CompressedPage, Page, PageWriter},
        writer::ColumnCloseResult,
    },
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats},
        properties::{EnabledStatistics, WriterProperties},
        reader::{ChunkReader, Length},
        writer::{SerializedPageWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};

use super::bounds::{self, Order, PageBounds};

/// The most that a page's header takes.
const HEADER_BYTES: usize = 48;

/// A page that is ready to be written.
pub(super) struct Finished {
    pub(super) stored: Bytes,
    pub(super) unpacked_bytes: usize,
    pub(super) encoding: Encoding,
    pub(super) entries: usize,
}

/// What the indexes say of a data page.
pub(super) struct Measured {
    pub(super) rows: usize,
    pub(super) bounds: PageBounds,
    pub(super) unencoded_bytes: Option<usize>,
}

#[derive(Default)]
pub(super) struct Output {
    dictionary: Option<Bytes>,
    /// Each with its header.
    pages: Vec<Bytes>,
    bounds: Vec<PageBounds>,
    rows: Vec<usize>,
    unencoded_bytes: Vec<Option<i64>>,
    /// They come before the plain ones.
    pub(super) indexed_pages: usize,
    pub(super) stored_bytes: usize,
    unpacked_bytes: usize,
    entries: usize,
}

/// A chunk's pages in their order.
#[derive(Clone)]
pub(crate) struct Pages {
    /// The last comes first.
    rest: Vec<Bytes>,
}

impl Output {
    pub(super) fn add_dictionary(&mut self, page: Finished) -> Option<()> {
        let (num_values, encoding) = (page.entries.try_into().ok()?, page.encoding);
        let header = Page::DictionaryPage { buf: page.stored, num_values, encoding, is_sorted: false };
        self.dictionary = Some(self.with_header(header, page.unpacked_bytes)?);
        Some(())
    }

    pub(super) fn add(&mut self, page: Finished, measured: Measured) -> Option<()> {
        let header = Page::DataPage {
            buf: page.stored,
            num_values: page.entries.try_into().ok()?,
            encoding: page.encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let written = self.with_header(header, page.unpacked_bytes)?;
        self.pages.push(written);
        self.bounds.push(measured.bounds);
        self.rows.push(measured.rows);
        self.unencoded_bytes.push(measured.unencoded_bytes.map(|bytes| bytes as i64));
        self.indexed_pages += usize::from(page.encoding == Encoding::RLE_DICTIONARY);
        self.entries += page.entries;
        Some(())
    }

    /// In a buffer of its own, so that no page keeps its whole input file in memory.
    fn with_header(&mut self, page: Page, unpacked_bytes: usize) -> Option<Bytes> {
        let mut sink = TrackedWrite::new(Vec::with_capacity(HEADER_BYTES + page.buffer().len()));
        let sizes = SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, unpacked_bytes)).ok()?;
        self.stored_bytes += sizes.compressed_size;
        self.unpacked_bytes += sizes.uncompressed_size;
        sink.into_inner().ok().map(Bytes::from)
    }

    pub(super) fn close(
        self,
        (column, order): (&ColumnDescPtr, Order),
        properties: &WriterProperties,
        bloom_filter: Option<Sbbf>,
    ) -> Option<(Pages, ColumnCloseResult)> {
        let first_data_page = self.dictionary.as_ref().map_or(0, Bytes::len);
        let (mut offsets, mut offset) = (OffsetIndexBuilder::new(), first_data_page);
        for ((page, rows), unencoded_bytes) in self.pages.iter().zip(&self.rows).zip(&self.unencoded_bytes) {
            offsets.append_row_count(*rows as i64);
            offsets.append_unencoded_byte_array_data_bytes(*unencoded_bytes);
            offsets.append_offset_and_size(offset as i64, page.len().try_into().ok()?);
            offset += page.len();
        }
        let kinds = [
            (PageType::DICTIONARY_PAGE, Encoding::PLAIN, usize::from(self.dictionary.is_some())),
            (PageType::DATA_PAGE, Encoding::RLE_DICTIONARY, self.indexed_pages),
            (PageType::DATA_PAGE, Encoding::PLAIN, self.pages.len() - self.indexed_pages),
        ];
        let counted = |(page_type, encoding, count)| PageEncodingStats { page_type, encoding, count: count as i32 };
        let kinds: Vec<_> = kinds.into_iter().map(counted).filter(|kind| kind.count > 0).collect();
        let of_levels = (column.max_def_level() > 0).then_some(&Encoding::RLE);
        let mut chunk = ColumnChunkMetaData::builder(column.clone())
            .set_compression(properties.compression(column.path()))
            .set_encodings_mask(EncodingMask::new_from_encodings(
                kinds.iter().map(|kind| &kind.encoding).chain(of_levels),
            ))
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(self.stored_bytes as i64)
            .set_total_uncompressed_size(self.unpacked_bytes as i64)
            .set_num_values(self.entries as i64)
            .set_dictionary_page_offset(self.dictionary.as_ref().map(|_| 0))
            .set_data_page_offset(first_data_page as i64);
        let (wanted, mut column_index) = (properties.statistics_enabled(column.path()), None);
        if wanted != EnabledStatistics::None {
            chunk = chunk
                .set_statistics(bounds::statistics(
                    column,
                    order,
                    &self.bounds,
                    properties.statistics_truncate_length(),
                ))
                .set_unencoded_byte_array_data_bytes(self.unencoded_bytes.into_iter().sum());
        }
        if wanted == EnabledStatistics::Page {
            let length = properties.column_index_truncate_length();
            column_index = Some(bounds::column_index(column, order, &self.bounds, length)?);
        }
        let closed = ColumnCloseResult {
            bytes_written: self.stored_bytes as u64,
            rows_written: self.rows.iter().sum::<usize>() as u64,
            metadata: chunk.build().ok()?,
            bloom_filter,
            column_index,
            offset_index: Some(offsets.build()),
        };
        Some((Pages { rest: self.pages.into_iter().rev().chain(self.dictionary).collect() }, closed))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.rest.iter().map(|page| page.len() as u64).sum()
    }
}

/// The library appends a chunk by reading it from its start.
impl ChunkReader for Pages {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self, ParquetError> {
        let mut pages = self.clone();
        io::copy(&mut (&mut pages).take(start), &mut io::sink())?;
        Ok(pages)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl Read for Pages {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.rest.pop_if(|page| page.is_empty());
        self.rest.last_mut().map_or(Ok(0), |page| page.reader().read(out))
    }
}
