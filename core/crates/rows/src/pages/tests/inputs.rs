//! Random columns, rows and writer settings.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::{
    basic::{Compression, Encoding},
    file::properties::{EnabledStatistics, WriterProperties, WriterVersion},
};
use rand::{RngExt, rngs::StdRng};

pub(super) struct Table {
    pub(super) schema: SchemaRef,
}

fn one_of<T: Clone, const N: usize>(choices: [T; N], random: &mut StdRng) -> T {
    choices[random.random_range(0..N)].clone()
}

impl Table {
    pub(super) fn random(random: &mut StdRng) -> Self {
        let fields = Vec::from_iter((0..random.random_range(1..5)).map(|at| field(&format!("c{at}"), 2, random)));
        Self { schema: Arc::new(Schema::new(fields)) }
    }

    pub(super) fn rows(&self, random: &mut StdRng) -> RecordBatch {
        self.rows_up_to(one_of([3, 200, 1500, 1500], random), random)
    }

    pub(super) fn rows_up_to(&self, most: usize, random: &mut StdRng) -> RecordBatch {
        let count = random.random_range(1..=most);
        let columns = self.schema.fields().iter().map(|field| values(field, count, random));
        RecordBatch::try_new(self.schema.clone(), columns.collect()).unwrap()
    }
}

fn field(name: &str, depth: u8, random: &mut StdRng) -> Field {
    use DataType as D;
    let kind = match random.random_range(if depth == 0 { 3..12 } else { 0..12 }) {
        0 => D::List(field("element", depth - 1, random).into()),
        1 => D::Struct(vec![field("x", depth - 1, random), field("y", depth - 1, random)].into()),
        2 => {
            let pair = vec![Field::new("key", D::Utf8, false), field("value", depth - 1, random)];
            D::Map(Field::new_struct("key_value", pair, false).into(), false)
        }
        3 | 4 => D::Utf8,
        5 => one_of([D::Binary, D::FixedSizeBinary(3), D::FixedSizeBinary(16)], random),
        6 => D::Boolean,
        7 => one_of([D::Float32, D::Float64], random),
        8 => D::Decimal128(one_of([9, 18, 30], random), 2),
        9 => D::Int32,
        _ => one_of([D::Int64, D::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))], random),
    };
    Field::new(name, kind, random.random_bool(0.7))
}

fn values(field: &Field, count: usize, random: &mut StdRng) -> ArrayRef {
    let share = if field.is_nullable() { one_of([0.0, 0.0, 0.02, 0.5, 1.0], random) } else { 0.0 };
    let nulls = Some(NullBuffer::from_iter((0..count).map(|_| !random.random_bool(share))));
    let distinct = one_of([1, 5, 300, u64::MAX, u64::MAX], random);
    let draws = Vec::from_iter(
        (0..count).map(|_| twox_hash::XxHash64::oneshot(0, &random.random_range(0..distinct).to_le_bytes())),
    );
    let stem = one_of(["", "", "日本語のとても長い文字列", "\u{10FFFF}"], random).repeat(random.random_range(1..20));
    let offsets = OffsetBuffer::from_lengths(draws.iter().map(|draw| [0, 1, 1, 3][(draw % 4) as usize]));
    let children = offsets[count] as usize;
    let numbers = draws.iter().map(|draw| draw.cast_signed());
    let fraction = |number: i64| {
        [f64::NAN, -f64::NAN, 0.0, -0.0, f64::INFINITY]
            .get(number as usize % 40)
            .copied()
            .unwrap_or(number as f64 / 7.0)
    };
    let array: ArrayRef = match field.data_type() {
        DataType::List(element) => {
            Arc::new(ListArray::new(element.clone(), offsets, values(element, children, random), None))
        }
        DataType::Struct(fields) => Arc::new(StructArray::new(
            fields.clone(),
            fields.iter().map(|own| values(own, count, random)).collect(),
            None,
        )),
        DataType::Map(entries, _) => Arc::new(MapArray::new(
            entries.clone(),
            offsets,
            cast::as_struct_array(&values(entries, children, random)).clone(),
            None,
            false,
        )),
        DataType::Utf8 => {
            Arc::new(StringArray::from_iter_values(draws.iter().map(|draw| format!("{stem}{:x}", draw >> (draw % 64)))))
        }
        DataType::Binary => {
            let padding = vec![0xFF; stem.len()];
            Arc::new(BinaryArray::from_iter_values(
                draws.iter().map(|draw| [&padding, &draw.to_be_bytes()[..(draw % 9) as usize]].concat()),
            ))
        }
        DataType::FixedSizeBinary(width) => {
            let bytes = draws.iter().flat_map(|draw| draw.to_le_bytes().into_iter().cycle().take(*width as usize));
            Arc::new(FixedSizeBinaryArray::new(*width, bytes.collect(), None))
        }
        DataType::Boolean => Arc::new(BooleanArray::from_iter(numbers.map(|number| Some(number > 0)))),
        DataType::Float32 => Arc::new(Float32Array::from_iter_values(numbers.map(|number| fraction(number) as f32))),
        DataType::Float64 => Arc::new(Float64Array::from_iter_values(numbers.map(fraction))),
        DataType::Decimal128(digits, _) => {
            let unscaled = numbers.map(|number| i128::from(number) * 1_000_003 % 10_i128.pow((*digits).into()));
            Arc::new(Decimal128Array::from_iter_values(unscaled).with_data_type(field.data_type().clone()))
        }
        DataType::Int32 => Arc::new(Int32Array::from_iter_values(numbers.map(|number| number as i32))),
        _ => Arc::new(Int64Array::from_iter_values(numbers)),
    };
    make_array(array.to_data().into_builder().data_type(field.data_type().clone()).nulls(nulls).build().unwrap())
}

fn codec(random: &mut StdRng) -> Compression {
    let zstd = Compression::ZSTD(Default::default());
    one_of(
        [zstd, zstd, zstd, zstd, Compression::SNAPPY, Compression::GZIP(Default::default()), Compression::UNCOMPRESSED],
        random,
    )
}

pub(super) fn input_settings(random: &mut StdRng) -> WriterProperties {
    WriterProperties::builder()
        .set_compression(codec(random))
        .set_writer_version(one_of(
            [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0],
            random,
        ))
        .set_encoding(Encoding::PLAIN)
        .set_dictionary_enabled(random.random_bool(0.6))
        .set_dictionary_page_size_limit(one_of([500, 1 << 20, 1 << 20], random))
        .set_write_batch_size(one_of([7, 100], random))
        .set_data_page_row_count_limit(one_of([30, 400, 20_000], random))
        .set_max_row_group_row_count(one_of([Some(500), None], random))
        .build()
}

pub(super) fn output_settings(random: &mut StdRng) -> WriterProperties {
    WriterProperties::builder()
        .set_compression(codec(random))
        .set_dictionary_enabled(random.random_bool(0.6))
        .set_dictionary_page_size_limit(one_of([300, 5000, 1 << 20], random))
        .set_data_page_size_limit(one_of([2000, 30_000, 1 << 20], random))
        .set_data_page_row_count_limit(one_of([100, 1000, 1500], random))
        .set_max_row_group_row_count(one_of([Some(700), None, None], random))
        .set_max_row_group_bytes(one_of([Some(300_000), None], random))
        .set_statistics_enabled(one_of(
            [EnabledStatistics::None, EnabledStatistics::Page, EnabledStatistics::Page, EnabledStatistics::Page],
            random,
        ))
        .set_bloom_filter_enabled(random.random_bool(0.3))
        .build()
}
