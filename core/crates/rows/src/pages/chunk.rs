//! Builds one column chunk from the pages of many.
//!
//! A chunk starts with pages that index its dictionary, and goes on with plain ones once that is full, as readers
//! expect. It has no dictionary if its first values show that one would not last.

use std::{ops::Range, sync::Arc};

use parquet::{
    basic::{Compression, Encoding, Type as PhysicalType},
    bloom_filter::Sbbf,
    column::writer::ColumnCloseResult,
    file::properties::WriterPropertiesPtr,
    schema::types::ColumnDescPtr,
};

use super::{
    bounds::{Order, PageBounds},
    codec::{Codec, compress, zstd_with_prefix},
    dictionary::Dictionary,
    hybrid,
    input::{Content, InputChunk, InputDictionary, InputPage, count_at},
    nesting::Nesting,
    output::{Finished, Measured, Output, Pages},
    values::{Values, value_width},
};
use crate::dictionaries::SAMPLE_ROWS;

/// A page that is less than this share of a full one would make the file larger and slower to read.
const SMALLEST_COPY: usize = 4;
const LARGEST_SAMPLE: usize = 2 << 20;
/// How much larger than its inputs a chunk may grow, as it does where their dictionaries do not fit into one.
const MOST_GROWTH: usize = 2;
const UNMAPPED: u32 = u32::MAX;

/// Each method gives `None` if an input cannot be used, after which the chunk is worthless.
pub(super) struct ChunkBuilder {
    column: ColumnDescPtr,
    order: Order,
    pub(super) nesting: Nesting,
    properties: WriterPropertiesPtr,
    compression: Compression,
    /// At which the open page is finished.
    page_bytes: usize,
    /// Past this the rows are better encoded anew, since a row group's end is judged by the inputs' sizes.
    most_bytes: usize,
    /// The first pages, which wait until it is known whether the chunk gets a dictionary.
    sample: Option<Sample>,
    dictionary: Option<Dictionary>,
    /// The last input dictionary, and the index that each of its values has in the chunk's, once a row has used it.
    mapped: Option<(Arc<InputDictionary>, Vec<u32>)>,
    open: OpenPage,
    bloom_filter: Option<Sbbf>,
    output: Output,
}

struct Sample {
    pages: Vec<InputPage>,
    values: usize,
    room_bytes: usize,
}

struct OpenPage {
    entries: usize,
    rows: usize,
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
    indexes: Vec<u32>,
    values: Values<Vec<u8>>,
}

impl ChunkBuilder {
    pub(super) fn new(
        (column, nesting): (ColumnDescPtr, Nesting),
        properties: WriterPropertiesPtr,
        buffer_bytes: usize,
    ) -> Option<Self> {
        let (path, width) = (column.path(), value_width(&column));
        let may_index = properties.dictionary_enabled(path) && column.physical_type() != PhysicalType::BOOLEAN;
        let bloom_filter = properties.bloom_filter_properties(path);
        Some(Self {
            order: Order::of(&column)?,
            compression: properties.compression(path),
            page_bytes: buffer_bytes.min(properties.data_page_size_limit()),
            most_bytes: buffer_bytes,
            sample: may_index.then(|| Sample {
                pages: Vec::new(),
                values: 0,
                room_bytes: buffer_bytes.min(LARGEST_SAMPLE),
            }),
            dictionary: may_index.then(|| Dictionary::new(width)),
            mapped: None,
            open: OpenPage::new(width),
            bloom_filter: bloom_filter.map(|own| Sbbf::new_with_ndv_fpp(own.ndv(), own.fpp())).transpose().ok()?,
            output: Output::default(),
            properties,
            column,
            nesting,
        })
    }

    /// About what it would take in the file.
    pub(super) fn bytes(&self) -> usize {
        self.output.stored_bytes + self.open_bytes() + self.dictionary.as_ref().map_or(0, |own| own.values.bytes.len())
    }

    pub(super) fn dictionary_bytes(&self) -> usize {
        self.dictionary.as_ref().map_or(0, Dictionary::held_bytes)
    }

    pub(super) fn append(&mut self, mut input: InputChunk) -> Option<()> {
        self.most_bytes = self.most_bytes.saturating_add(input.bytes.len() * MOST_GROWTH);
        if self.sample.is_some() {
            // A page that waits would keep all of its file in memory.
            input.bytes = bytes::Bytes::copy_from_slice(&input.bytes);
        }
        input.each_page(&self.column.clone(), |page| {
            self.nesting.add(&page)?;
            if self.sample.is_some() { self.add_to_sample(page) } else { self.add(&page) }
        })?;
        let Some(sample) = &mut self.sample else { return Some(()) };
        sample.room_bytes = sample.room_bytes.saturating_sub(input.bytes.len());
        if sample.room_bytes == 0 { self.end_sample() } else { Some(()) }
    }

    pub(super) fn close(mut self) -> Option<(Pages, ColumnCloseResult)> {
        self.end_sample()?;
        self.end_dictionary()?;
        self.finish_page()?;
        if let Some((filter, wanted)) =
            self.bloom_filter.as_mut().zip(self.properties.bloom_filter_properties(self.column.path()))
        {
            filter.fold_to_target_fpp(wanted.fpp());
        }
        self.output.close((&self.column, self.order), &self.properties, self.bloom_filter)
    }

    /// Later pages are plain.
    pub(super) fn end_dictionary(&mut self) -> Option<()> {
        if self.sample.is_some() {
            self.dictionary = None;
            return self.end_sample();
        }
        if self.dictionary.is_some() {
            self.finish_page()?;
        }
        self.mapped = None;
        let Some(Dictionary { values, .. }) = self.dictionary.take().filter(|_| self.output.indexed_pages > 0) else {
            return Some(());
        };
        let page = self.compressed(Encoding::PLAIN, values.len(), values.bytes)?;
        self.output.add_dictionary(page)
    }

    /// Rows that go to another file tell of the column as well as the wanted ones.
    fn add_to_sample(&mut self, page: InputPage) -> Option<()> {
        let (count, limit) = (self.values_before(&page, page.entries), self.properties.dictionary_page_size_limit());
        let (sample, dictionary) = (self.sample.as_mut()?, self.dictionary.as_mut()?);
        let mut is_hopeless = false;
        for place in 0..count.min(SAMPLE_ROWS - sample.values) {
            dictionary.index_of(match &page.content {
                Content::Plain(values) => values.get(place),
                Content::Indexed(own, indexes) => own.values.get(indexes[place] as usize),
            });
            sample.values += 1;
            // Few values judge less surely, so they must show a dictionary far past its limit.
            is_hopeless = dictionary.values.bytes.len() > limit
                || (sample.values % 1000 == 0 && dictionary.is_worthless(sample.values, limit.saturating_mul(4)));
            if is_hopeless {
                break;
            }
        }
        sample.room_bytes = sample.room_bytes.saturating_sub(page.held_bytes());
        sample.pages.push(page);
        if is_hopeless || sample.values == SAMPLE_ROWS || sample.room_bytes == 0 {
            self.dictionary.take_if(|_| is_hopeless);
            self.end_sample()?;
        }
        Some(())
    }

    fn end_sample(&mut self) -> Option<()> {
        let Some(Sample { pages, values, .. }) = self.sample.take() else { return Some(()) };
        let limit = self.properties.dictionary_page_size_limit();
        self.dictionary.take_if(|dictionary| dictionary.is_worthless(values, limit));
        pages.iter().try_for_each(|page| self.add(page))
    }

    fn add(&mut self, page: &InputPage) -> Option<()> {
        if let Some((finished, values)) = self.as_it_is(page) {
            self.finish_page()?;
            let nans = self.count_nans(values.all());
            let bounds = self.measure(values.all(), page.entries - values.len(), nans);
            return self
                .output
                .add(finished, Measured { rows: page.rows, bounds, unencoded_bytes: values.unencoded_bytes() });
        }
        let longest = match &page.content {
            Content::Plain(values) => values.longest(),
            Content::Indexed(own, _) => own.longest,
        };
        let (most_rows, mut entry) = (self.properties.data_page_row_count_limit(), page.wanted.start);
        let mut place = self.values_before(page, entry);
        while entry < page.wanted.end {
            // An entry is at most a row, so a step neither passes the limit on rows nor goes far past that on bytes.
            let step = (most_rows - self.open.rows).min(self.page_bytes / longest / 2).max(1);
            let mut end = page.wanted.end.min(entry.saturating_add(step));
            while page.repetitions.get(end).is_some_and(|level| *level != 0) {
                end += 1;
            }
            let count = count_at(&page.definitions, self.column.max_def_level(), entry..end);
            self.open.add_levels(page, entry..end);
            self.add_values(&page.content, place..place + count);
            (entry, place) = (end, place + count);
            if self.open.rows >= most_rows || self.open_bytes() >= self.page_bytes {
                self.finish_page().filter(|()| self.output.stored_bytes <= self.most_bytes)?;
            }
            let limit = self.properties.dictionary_page_size_limit();
            if self.dictionary.as_ref().is_some_and(|own| own.values.bytes.len() >= limit) {
                self.end_dictionary()?;
            }
        }
        Some(())
    }

    /// A plain page that is made of the input's compressed bytes, if there can be one, and its values.
    fn as_it_is<'p>(&self, page: &'p InputPage) -> Option<(Finished, &'p Values<bytes::Bytes>)> {
        let (packed, values) = match &page.content {
            Content::Plain(values) => (page.packed.as_ref()?, values),
            Content::Indexed(own, _) => (&own.packed, &own.values),
        };
        let (most_rows, most_bytes) =
            (self.properties.data_page_row_count_limit(), self.properties.data_page_size_limit());
        let (rows, bytes) = (page.rows, packed.unpacked.len());
        let is_right_sized = (rows >= most_rows / SMALLEST_COPY || bytes >= most_bytes / SMALLEST_COPY)
            && (rows <= most_rows && bytes / 2 <= most_bytes);
        let is_whole = page.wanted.len() == page.entries;
        if self.dictionary.is_some()
            || !is_whole
            || !is_right_sized
            || Some(packed.codec) != Codec::of(self.compression)
        {
            return None;
        }
        let (stored, unpacked_bytes) = match &page.content {
            Content::Plain(_) => (packed.stored.clone(), bytes),
            // A dictionary of values that each occur once lists them in the order of the rows, as a plain page does.
            Content::Indexed(_, indexes) => {
                let is_in_order = indexes.len() == values.len() && indexes.iter().copied().eq(0..values.len() as u32);
                if packed.codec != Codec::Zstd || !is_in_order || values.bytes.len() != bytes {
                    return None;
                }
                let levels = self.encode_levels(&page.repetitions, &page.definitions, 0);
                (zstd_with_prefix(&levels, &packed.stored, bytes)?, levels.len() + bytes)
            }
        };
        Some((Finished { stored, unpacked_bytes, encoding: Encoding::PLAIN, entries: page.entries }, values))
    }

    fn values_before(&self, page: &InputPage, entry: usize) -> usize {
        count_at(&page.definitions, self.column.max_def_level(), 0..entry)
    }

    fn add_values(&mut self, content: &Content, places: Range<usize>) {
        let OpenPage { indexes: open, values: plain, .. } = &mut self.open;
        match (content, &mut self.dictionary) {
            (Content::Plain(values), None) => plain.extend(values, places),
            (Content::Indexed(own, indexes), None) => plain.gather(&own.values, &indexes[places]),
            (Content::Plain(values), Some(dictionary)) => {
                open.extend(places.map(|place| dictionary.index_of(values.get(place))));
            }
            (Content::Indexed(own, indexes), Some(dictionary)) => {
                self.mapped.take_if(|(last, _)| !Arc::ptr_eq(last, own));
                let (_, mapped) = self.mapped.get_or_insert_with(|| (own.clone(), vec![UNMAPPED; own.values.len()]));
                open.extend(indexes[places].iter().map(|index| {
                    let slot = &mut mapped[*index as usize];
                    if *slot == UNMAPPED {
                        *slot = dictionary.index_of(own.values.get(*index as usize));
                    }
                    *slot
                }));
            }
        }
    }

    fn index_width(&self) -> usize {
        self.dictionary.as_ref().map_or(0, |own| hybrid::width_of(own.len().saturating_sub(1)).max(1))
    }

    /// Levels count as a bit each, so that a page of nulls or of long lists ends too.
    fn open_bytes(&self) -> usize {
        self.open.values.bytes.len() + (self.open.indexes.len() * self.index_width() + self.open.entries) / 8
    }

    fn finish_page(&mut self) -> Option<()> {
        if self.open.entries == 0 {
            return Some(());
        }
        let (room, width) = (self.open_bytes(), self.index_width());
        let OpenPage { entries, rows, repetitions, definitions, indexes, values } =
            std::mem::replace(&mut self.open, OpenPage::new(value_width(&self.column)));
        let mut content = self.encode_levels(&repetitions, &definitions, room);
        let nulls = entries - indexes.len() - values.len();
        let (encoding, bounds, unencoded_bytes) = match self.dictionary.take() {
            Some(dictionary) => {
                content.push(width as u8);
                hybrid::encode(&indexes, width, &mut content);
                let known = &dictionary.values;
                let mut is_used = vec![false; known.len()];
                indexes.iter().for_each(|index| is_used[*index as usize] = true);
                let used = (0..known.len()).filter(|index| is_used[*index]).map(|index| known.get(index));
                let each = indexes.iter().map(|index| known.get(*index as usize));
                let unencoded_bytes = known.width.is_none().then(|| each.clone().map(<[u8]>::len).sum());
                let nans = self.count_nans(each.clone());
                let is_sparse = known.len() > indexes.len();
                let bounds = if is_sparse { self.measure(each, nulls, nans) } else { self.measure(used, nulls, nans) };
                self.dictionary = Some(dictionary);
                (Encoding::RLE_DICTIONARY, bounds, unencoded_bytes)
            }
            None => {
                match self.column.physical_type() {
                    PhysicalType::BOOLEAN => hybrid::pack(&values.bytes, 1, &mut content),
                    _ => content.extend_from_slice(&values.bytes),
                }
                let nans = self.count_nans(values.all());
                (Encoding::PLAIN, self.measure(values.all(), nulls, nans), values.unencoded_bytes())
            }
        };
        let page = self.compressed(encoding, entries, content)?;
        self.output.add(page, Measured { rows, bounds, unencoded_bytes })
    }

    /// With room for so many more bytes.
    fn encode_levels(&self, repetitions: &[u8], definitions: &[u8], room: usize) -> Vec<u8> {
        let mut content = Vec::with_capacity(room + room / 16 + 32);
        for (levels, greatest) in
            [(repetitions, self.column.max_rep_level()), (definitions, self.column.max_def_level())]
        {
            if greatest > 0 {
                let start = content.len();
                content.extend([0; 4]);
                hybrid::encode(levels, hybrid::width_of(greatest as usize), &mut content);
                let length = (content.len() - start - 4) as u32;
                content[start..start + 4].copy_from_slice(&length.to_le_bytes());
            }
        }
        content
    }

    fn compressed(&self, encoding: Encoding, entries: usize, content: Vec<u8>) -> Option<Finished> {
        Some(Finished {
            unpacked_bytes: content.len(),
            stored: compress(self.compression, content)?,
            encoding,
            entries,
        })
    }

    fn count_nans<'v>(&self, values: impl Iterator<Item = &'v [u8]>) -> usize {
        if self.order.is_floating() { values.filter(|value| self.order.is_nan(value)).count() } else { 0 }
    }

    /// Puts the values into the bloom filter too.
    fn measure<'v>(&mut self, values: impl Iterator<Item = &'v [u8]> + Clone, nulls: usize, nans: usize) -> PageBounds {
        if let Some(filter) = &mut self.bloom_filter {
            values.clone().for_each(|value| filter.insert(value));
        }
        PageBounds { ends: self.order.ends(values), nulls, nans }
    }
}

impl OpenPage {
    fn new(width: Option<usize>) -> Self {
        let (repetitions, definitions, indexes) = Default::default();
        Self { entries: 0, rows: 0, repetitions, definitions, indexes, values: Values::new(width) }
    }

    fn add_levels(&mut self, page: &InputPage, entries: Range<usize>) {
        self.entries += entries.len();
        self.rows += count_at(&page.repetitions, 0, entries.clone());
        self.repetitions.extend_from_slice(page.repetitions.get(entries.clone()).unwrap_or_default());
        self.definitions.extend_from_slice(page.definitions.get(entries).unwrap_or_default());
    }
}
