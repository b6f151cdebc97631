//! Holds the copying of pages against the library's own writer, on random tables and settings.

mod inputs;
mod limits;

use std::ops::Range;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use lakeward_model::{Cause, Result};
use lakeward_storage::{Location, Store};
use parquet::{
    arrow::{
        ArrowWriter,
        arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector},
        arrow_writer::ArrowWriterOptions,
    },
    basic::{BoundaryOrder, Compression, Encoding, PageType},
    file::{
        metadata::{PageIndexPolicy, ParquetMetaData},
        page_index::column_index::ColumnIndexMetaData,
        properties::{EnabledStatistics, WriterProperties},
        reader::FileReader,
        serialized_reader::SerializedFileReader,
    },
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{Matching, ParquetReader, ParquetWriter};

struct Folder {
    _own: tempfile::TempDir,
    place: Location,
    store: Store,
}

impl Folder {
    fn new() -> Self {
        let own = tempfile::tempdir().unwrap();
        let place = Location::existing(own.path()).unwrap();
        Self { store: Store::local().writable_within(vec![place.clone()]), place, _own: own }
    }

    fn open(&self, content: &[u8], is_whole: bool) -> Result<ParquetReader> {
        let file = self.place.join(&uuid::Uuid::new_v4().to_string());
        std::fs::write(file.as_path(), content).unwrap();
        let open = if is_whole { ParquetReader::open } else { ParquetReader::open_footer };
        open(&self.store, &file, content.len() as u64)
    }

    fn write(
        &self,
        (schema, properties, buffer_bytes): (&SchemaRef, &WriterProperties, u64),
        fill: impl FnOnce(&mut ParquetWriter) -> Result<()>,
    ) -> Result<Bytes> {
        let file = self.place.join(&uuid::Uuid::new_v4().to_string());
        let mut writer = ParquetWriter::create(&self.store, &file, schema.clone(), properties.clone(), buffer_bytes)?;
        fill(&mut writer)?;
        writer.finish()?;
        self.store.get(&file)
    }

    /// All of each input, which must fit.
    fn join(&self, schema: &SchemaRef, properties: &WriterProperties, inputs: &[Bytes]) -> Result<Bytes> {
        self.write((schema, properties, u64::MAX), |writer| {
            for input in inputs {
                let input = self.open(input, true)?;
                assert!(writer.copy(&input, 0..input.rows(), Matching::ByName)?);
            }
            Ok(())
        })
    }
}

fn encoded(rows: &RecordBatch, properties: WriterProperties) -> Bytes {
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap().into()
}

fn reader(file: &Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options.with_encoding_stats_as_mask(false))
        .unwrap()
}

fn rows_of(reader: ParquetRecordBatchReaderBuilder<Bytes>) -> RecordBatch {
    let schema = reader.schema().clone();
    concat_batches(&schema, &Vec::from_iter(reader.build().unwrap().map(Result::unwrap))).unwrap()
}

/// What the library says of these rows as one chunk for each column, with whole bounds.
fn truth(rows: &RecordBatch) -> ParquetMetaData {
    let properties = WriterProperties::builder().set_statistics_truncate_length(None).set_dictionary_enabled(false);
    ParquetMetaData::clone(reader(&encoded(rows, properties.build())).metadata())
}

/// A bound on bytes may be cut. Any other is exact.
fn assert_encloses(stated: [Option<&[u8]>; 2], real: [Option<&[u8]>; 2], may_be_cut: bool, what: &str) {
    match (stated, real) {
        ([Some(lower), Some(upper)], [Some(least), Some(greatest)]) if may_be_cut => {
            assert!(least.starts_with(lower) && upper >= greatest, "{what}: {stated:?} for {real:?}");
            assert!((least.len() > 64 || lower == least) && (greatest.len() > 64 || upper == greatest), "{what}");
        }
        _ => assert_eq!(stated, real, "{what}"),
    }
}

fn page_bounds(index: &ColumnIndexMetaData, page: usize) -> [Option<Vec<u8>>; 2] {
    use parquet::data_type::AsBytes;
    macro_rules! ends {
        ($index:expr) => {
            [$index.min_value(page), $index.max_value(page)].map(|end| end.map(|end| end.as_bytes().to_vec()))
        };
    }
    match index {
        ColumnIndexMetaData::BOOLEAN(index) => ends!(index),
        ColumnIndexMetaData::INT32(index) => ends!(index),
        ColumnIndexMetaData::INT64(index) => ends!(index),
        ColumnIndexMetaData::FLOAT(index) => ends!(index),
        ColumnIndexMetaData::DOUBLE(index) => ends!(index),
        ColumnIndexMetaData::BYTE_ARRAY(index) | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => ends!(index),
        _ => panic!("there is no index"),
    }
}

/// The footer, the page index and the bloom filters against the rows and the pages themselves.
fn assert_true(file: &Bytes, all: &RecordBatch, properties: &WriterProperties, random: &mut StdRng) {
    let (footer, pages) = (reader(file).metadata().clone(), SerializedFileReader::new(file.clone()).unwrap());
    let mut first = 0;
    for (number, group) in footer.row_groups().iter().enumerate() {
        let rows = all.slice(first, group.num_rows() as usize);
        first += rows.num_rows();
        assert!(rows.num_rows() <= properties.max_row_group_row_count().unwrap_or(usize::MAX));
        let expected = truth(&rows);
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let (what, real) = (chunk.column_path().string(), expected.row_group(0).column(leaf));
            let may_be_cut = chunk.column_type() == parquet::basic::Type::BYTE_ARRAY;
            assert_eq!(chunk.num_values(), real.num_values(), "{what}");

            let mut kinds: Vec<(PageType, Encoding, i32)> = Vec::new();
            for page in pages.get_row_group(number).unwrap().get_column_page_reader(leaf).unwrap().map(Result::unwrap) {
                match kinds.last_mut() {
                    Some((kind, encoding, count)) if (*kind, *encoding) == (page.page_type(), page.encoding()) => {
                        *count += 1
                    }
                    _ => kinds.push((page.page_type(), page.encoding(), 1)),
                }
                assert!(chunk.encodings().any(|own| own == page.encoding()), "{what}");
            }
            let stated =
                chunk.page_encoding_stats().unwrap().iter().map(|own| (own.page_type, own.encoding, own.count));
            assert_eq!(Vec::from_iter(stated), kinds, "{what}");
            assert!(properties.dictionary_enabled(chunk.column_path()) || chunk.dictionary_page_offset().is_none());

            if properties.statistics_enabled(chunk.column_path()) == EnabledStatistics::None {
                assert!(chunk.statistics().is_none());
                continue;
            }
            let [stated, real_statistics] = [chunk, real].map(|own| own.statistics().unwrap());
            let ends = [stated, real_statistics].map(|own| [own.min_bytes_opt(), own.max_bytes_opt()]);
            assert_eq!(stated.null_count_opt(), real_statistics.null_count_opt(), "{what}");
            assert_eq!(stated.nan_count_opt().unwrap_or(0), real_statistics.nan_count_opt().unwrap_or(0), "{what}");
            let unencoded = [chunk, real].map(|own| own.unencoded_byte_array_data_bytes().unwrap_or(0));
            assert_eq!(unencoded[0], unencoded[1], "{what}");

            let index = footer.page_index().unwrap();
            if stated.nan_count_opt() > Some(0) {
                assert!(ends[0] == [None, None] && chunk.column_index_offset().is_none(), "{what}");
                continue;
            }
            assert_encloses(ends[0], ends[1], may_be_cut, &what);
            assert!(!stated.min_is_exact() || ends[0][0] == ends[1][0], "{what}");
            assert!(!stated.max_is_exact() || ends[0][1] == ends[1][1], "{what}");
            let (bounds, places) =
                (index.column_index(number, leaf).unwrap(), index.offset_index(number, leaf).unwrap());
            let starts = Vec::from_iter(places.page_locations().iter().map(|page| page.first_row_index as usize));
            let ends = starts.iter().skip(1).copied().chain([rows.num_rows()]);
            let spans = Vec::from_iter(starts.iter().zip(ends).map(|(start, end)| *start..end));
            assert!(spans.iter().all(|span| !span.is_empty()), "{what}");
            let page = random.random_range(0..spans.len());
            let own_rows = rows.slice(spans[page].start, spans[page].len());
            let of_page =
                truth(&own_rows.project(&[footer.file_metadata().schema_descr().get_column_root_idx(leaf)]).unwrap());
            let real = of_page.row_group(0).columns().iter().find(|own| own.column_path() == chunk.column_path());
            let (real, stated) = (real.unwrap().statistics().unwrap(), page_bounds(bounds, page));
            assert_encloses(
                stated.each_ref().map(Option::as_deref),
                [real.min_bytes_opt(), real.max_bytes_opt()],
                may_be_cut,
                &what,
            );
            assert_eq!(bounds.null_count(page).map(i64::unsigned_abs), real.null_count_opt(), "{what}");

            if properties.bloom_filter_properties(chunk.column_path()).is_some() {
                let filter = reader(file).get_row_group_column_bloom_filter(number, leaf).unwrap().unwrap();
                let is_flag = chunk.column_type() == parquet::basic::Type::BOOLEAN;
                let mut present = [real.min_bytes_opt(), real.max_bytes_opt()].into_iter().flatten();
                assert!(is_flag || present.all(|value| filter.check(value)), "{what}");
            }
        }
    }
}

#[test]
fn joined_pages_hold_the_rows_of_their_inputs_and_true_statistics() {
    for seed in 0..200 {
        let (folder, mut random) = (Folder::new(), StdRng::seed_from_u64(seed));
        let table = inputs::Table::random(&mut random);
        let properties = inputs::output_settings(&mut random);
        let buffer_bytes = [u64::MAX, 20_000][usize::from(random.random_bool(0.2))];
        let (mut expected, mut copies) = (Vec::new(), 0);
        let joined = folder.write((&table.schema, &properties, buffer_bytes), |writer| {
            for _ in 0..random.random_range(1..6) {
                let rows = table.rows(&mut random);
                let input = folder.open(&encoded(&rows, inputs::input_settings(&mut random)), random.random())?;
                let mut wanted: Range<usize> = 0..rows.num_rows();
                if random.random_bool(0.3) {
                    wanted.start = random.random_range(wanted.clone());
                    wanted.end = random.random_range(wanted.clone()) + 1;
                }
                expected.push(rows.slice(wanted.start, wanted.len()));
                let is_tried = copies == 0 || random.random_bool(0.8);
                if is_tried && writer.copy(&input, wanted.start as u64..wanted.end as u64, Matching::ByName)? {
                    copies += 1;
                } else {
                    assert!(copies > 0, "seed {seed}: the first input was not copied");
                    writer.write(rows.slice(wanted.start, wanted.len()))?;
                }
            }
            Ok(())
        });
        let (joined, all) = (joined.unwrap(), concat_batches(&table.schema, &expected).unwrap());
        let ordinary =
            folder.write((&table.schema, &properties, u64::MAX), |writer| writer.write(all.clone())).unwrap();
        let read = rows_of(reader(&ordinary));
        assert!(rows_of(reader(&joined)) == read, "seed {seed}");
        assert_true(&joined, &all, &properties, &mut random);

        // Through the page index.
        let start = random.random_range(0..all.num_rows());
        let length = random.random_range(1..=all.num_rows() - start);
        let selection = RowSelection::from(vec![RowSelector::skip(start), RowSelector::select(length)]);
        assert!(rows_of(reader(&joined).with_row_selection(selection)) == read.slice(start, length), "seed {seed}");
    }
}

fn orders(first: i64, count: i64) -> RecordBatch {
    let ids = first..first + count;
    let tokens =
        ids.clone().map(|id| (id % 7 > 0).then(|| format!("{:x}", twox_hash::XxHash64::oneshot(0, &id.to_le_bytes()))));
    let columns: [(&str, ArrayRef); 3] = [
        ("id", std::sync::Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("token", std::sync::Arc::new(StringArray::from_iter(tokens))),
        (
            "region",
            std::sync::Arc::new(StringArray::from_iter_values(ids.map(|id| format!("region {}", id * id % 41)))),
        ),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap()
}

fn zstd(level: i32) -> parquet::file::properties::WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::ZSTD(parquet::basic::ZstdLevel::try_new(level).unwrap()))
}

#[test]
fn plain_pages_and_dictionaries_without_repeats_keep_their_compressed_bytes() {
    for has_dictionaries in [false, true] {
        let rows = [orders(0, 10_000), orders(10_000, 10_000), orders(20_000, 10_000)];
        let inputs =
            rows.each_ref().map(|rows| encoded(rows, zstd(9).set_dictionary_enabled(has_dictionaries).build()));
        let joined = Folder::new().join(&rows[0].schema(), &zstd(1).build(), &inputs).unwrap();

        assert!(rows_of(reader(&joined)) == concat_batches(&rows[0].schema(), &rows).unwrap());
        let (footer, own) = (reader(&joined).metadata().clone(), reader(&inputs[2]).metadata().clone());
        let is_indexed =
            Vec::from_iter(footer.row_group(0).columns().iter().map(|chunk| chunk.dictionary_page_offset().is_some()));
        assert_eq!((footer.num_row_groups(), is_indexed), (1, vec![false, false, true]));
        for leaf in 0..2 {
            let (start, _) = own.row_group(0).column(leaf).byte_range();
            let stored = &inputs[2][start as usize + 100..][..2000];
            assert!(joined.windows(stored.len()).any(|part| part == stored), "column {leaf} was compressed again");
        }
        let order = |leaf| footer.page_index().unwrap().column_index(0, leaf).unwrap().get_boundary_order();
        assert_eq!([order(0), order(1)], [Some(BoundaryOrder::ASCENDING), Some(BoundaryOrder::UNORDERED)]);
    }
}

#[test]
fn tiny_pages_are_merged_and_row_groups_filled() {
    let inputs = Vec::from_iter((0..600).map(|file| encoded(&orders(file * 100, 100), zstd(3).build())));
    let (folder, all) = (Folder::new(), orders(0, 60_000));
    let whole = zstd(3).build();
    let ordinary = folder.write((&all.schema(), &whole, u64::MAX), |writer| writer.write(all.clone())).unwrap();
    assert!(folder.join(&all.schema(), &whole, &inputs).unwrap().len() < ordinary.len() * 21 / 20);

    let limited = folder.join(
        &all.schema(),
        &zstd(3).set_data_page_size_limit(4096).set_max_row_group_bytes(Some(200_000)).build(),
        &inputs,
    );
    let footer = reader(&limited.unwrap()).metadata().clone();
    let (_, full) = footer.row_groups().split_last().unwrap();
    let sizes = Vec::from_iter(full.iter().map(|group| group.compressed_size()));
    assert!(sizes.len() > 1 && sizes.iter().all(|size| (170_000..220_000).contains(size)), "{sizes:?}");
}

#[test]
fn a_file_with_other_columns_or_types_is_not_copied() {
    use arrow_schema::{DataType, Field, Schema, TimeUnit};
    let id = |field: Field, id: i32| {
        field.with_metadata(
            [("PARQUET:field_id".to_owned(), id.to_string())].into_iter().collect::<std::collections::HashMap<_, _>>(),
        )
    };
    let long = |name: &str, number| id(Field::new(name, DataType::Int64, true), number);
    let within = |children: Vec<Field>| id(Field::new_struct("s", children, true), 2);
    let wanted = vec![long("a", 1), within(vec![long("x", 3), long("y", 4)])];
    let with = |first: Field| vec![first, wanted[1].clone()];
    let cases = [
        ("the same", wanted.clone(), [true, true]),
        ("reordered, with a dropped column", vec![wanted[1].clone(), long("gone", 9), long("a", 1)], [true, true]),
        ("renamed", with(long("b", 1)), [true, false]),
        ("dropped and added again", with(long("a", 7)), [false, true]),
        ("without an id", with(Field::new("a", DataType::Int64, true)), [false, true]),
        ("in another case", with(long("A", 1)), [true, false]),
        ("twice", vec![long("a", 1), long("A", 1), wanted[1].clone()], [false, false]),
        ("absent", vec![wanted[1].clone()], [false, false]),
        ("required", with(long("a", 1).with_nullable(false)), [false, false]),
        ("narrower", with(long("a", 1).with_data_type(DataType::Int32)), [false, false]),
        ("a time", with(long("a", 1).with_data_type(DataType::Timestamp(TimeUnit::Millisecond, None))), [false, false]),
        ("swapped within", vec![long("a", 1), within(vec![long("y", 4), long("x", 3)])], [false, false]),
        ("more within", vec![long("a", 1), within(vec![long("x", 3), long("y", 4), long("z", 5)])], [false, false]),
    ];
    let (folder, schema) = (Folder::new(), SchemaRef::new(Schema::new(wanted.clone())));
    for (name, stored, expected) in cases {
        let empty = RecordBatch::new_empty(SchemaRef::new(Schema::new(stored)));
        let input = folder.open(&encoded(&empty, WriterProperties::new()), true).unwrap();
        let _ = folder.write((&schema, &WriterProperties::new(), u64::MAX), |writer| {
            let copied =
                [Matching::ById, Matching::ByName].map(|matching| writer.copy(&input, 0..0, matching).unwrap());
            assert_eq!(copied, expected, "{name}");
            Ok(())
        });
    }
}

#[test]
fn a_damaged_page_is_refused_or_gives_what_the_library_reads_of_it() {
    let (folder, mut refused) = (Folder::new(), 0);
    for seed in 0..4000 {
        let mut random = StdRng::seed_from_u64(seed);
        let table = inputs::Table::random(&mut random);
        let rows = table.rows_up_to(60, &mut random);
        let mut content = encoded(&rows, inputs::input_settings(&mut random)).to_vec();
        let whole = Bytes::from(content.clone());
        let footer = reader(&whole).metadata().clone();
        let chunks = Vec::from_iter(footer.row_groups().iter().flat_map(|group| group.columns()));
        let (start, length) = chunks[random.random_range(0..chunks.len())].byte_range();
        content[random.random_range(start..start + length) as usize] ^= 1 << random.random_range(0..8);

        let input = folder.open(&content, true).unwrap();
        let joined = folder.write((&table.schema, &WriterProperties::new(), u64::MAX), |writer| {
            writer.copy(&input, 0..input.rows(), Matching::ByName).map(|is_copied| assert!(is_copied))
        });
        let columns = Vec::from_iter(0..rows.num_columns());
        let theirs = input.batches(&columns, 0..input.rows()).and_then(Iterator::collect::<Result<Vec<_>>>);
        match (joined, theirs) {
            (Err(error), _) => refused += usize::from(error.cause == Some(Cause::Damaged)),
            (Ok(joined), Ok(theirs)) => {
                let ours = rows_of(reader(&joined));
                assert!(ours == concat_batches(&ours.schema(), &theirs).unwrap(), "seed {seed}");
            }
            // The library also fails on damage to what a page does not need, such as the statistics in its header.
            (Ok(joined), Err(_)) => assert!(rows_of(reader(&joined)) == rows_of(reader(&whole)), "seed {seed}"),
        }
    }
    assert!(refused > 1000, "{refused}");
}
