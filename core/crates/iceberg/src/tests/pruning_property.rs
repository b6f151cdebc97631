//! Pruning never changes a result: random filters on random tables, against the rows as they were made.

use std::{cmp::Ordering, sync::Arc};

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::Field as ArrowField;
use lakeward_model::{RowsQuery, Window};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value as Json, json};

use super::lake::*;
use crate::{
    Alteration, Table, TableDefinition,
    data::{StoredFile, array_of, arrow_type},
    manifest::{DataFile, Depth, Entry, ManifestFile},
    scan::{Reader, Subject},
    spec::{
        schema::Primitive,
        transform::Transform,
        value::{Encoding, MICROS_PER_DAY, Value},
    },
};

const TABLES: u64 = 14;
const FILTERS: usize = 200;
/// These also go through a whole scan, which costs far more than asking the pruner.
const SCANNED_FILTERS: usize = 10;
const WRITES: usize = 5;
const ROWS: usize = 12;
const TRANSFORMS: [&str; 10] =
    ["identity", "bucket[3]", "truncate[2]", "truncate[10]", "year", "month", "day", "hour", "hour", "void"];
/// Each with its type before and after the promotions. The last two lie in a struct.
const COLUMNS: [(&str, [&str; 2]); 15] = [
    ("i", ["int", "long"]),
    ("l", ["long"; 2]),
    ("f", ["float", "double"]),
    ("d", ["double"; 2]),
    ("m", ["decimal(9,2)", "decimal(20,2)"]),
    ("dt", ["date"; 2]),
    ("tm", ["time"; 2]),
    ("ts", ["timestamp"; 2]),
    ("tz", ["timestamptz_ns"; 2]),
    ("s", ["string"; 2]),
    ("b", ["binary"; 2]),
    ("u", ["uuid"; 2]),
    ("ok", ["boolean"; 2]),
    ("n.k", ["int"; 2]),
    ("n.t", ["string"; 2]),
];
const TOP_LEVEL: usize = COLUMNS.len() - 2;

type Row = Vec<Option<Value>>;

/// SQL text, and whether it is true, false or null of each row.
type Judged = (String, Vec<Option<bool>>);

#[test]
fn pruning_never_changes_a_result() {
    let mut skipped = [0; 4];
    for seed in 0..TABLES {
        let mut world = World::new(seed);
        if seed % 3 == 2 {
            world.lake.run(&rewrite_all()).unwrap();
        }
        let (table, inspector) = (world.lake.table(), world.lake.inspect());
        let cells = |filter: &str, columns: &[&str]| -> Vec<Vec<String>> {
            let columns = columns.iter().map(ToString::to_string).collect();
            let query = RowsQuery { filter: Some(filter.to_owned()), columns, most_bytes: None };
            let rows = inspector.rows(&query, Window { offset: 0, limit: u64::MAX }).unwrap().rows;
            rows.into_iter().map(|row| row.into_iter().flatten().collect()).collect()
        };
        let files = Placed::all(&table, &cells("", &["_file", "id"]));
        for round in 0..FILTERS {
            let (filter, truths) = world.filter([0, 0, 0, 1, 2][round % 5]);
            let matches = |id: &usize| truths[*id] == Some(true);
            let reader = Reader::without_columns(&table, table.metadata.schema(), Some(&filter)).unwrap();
            for file in &files {
                file.each_subject(&reader, |level, subject, ids| {
                    let is_skipped = !reader.pruner.keeps(subject);
                    assert!(!(is_skipped && ids.iter().any(matches)), "seed {seed}, level {level}: {filter}");
                    skipped[level] += u64::from(is_skipped);
                });
            }
            if round < SCANNED_FILTERS {
                let mut found: Vec<usize> = cells(&filter, &["id"]).iter().map(|row| row[0].parse().unwrap()).collect();
                found.sort_unstable();
                assert_eq!(found, Vec::from_iter((0..truths.len()).filter(matches)), "seed {seed}: {filter}");
            }
        }
    }
    assert!(skipped.iter().all(|count| *count >= 1000), "{skipped:?}");
}

/// An open data file, with its manifest and the ids of its rows in their order.
struct Placed {
    manifest: ManifestFile,
    file: DataFile,
    stored: StoredFile,
    ids: Vec<usize>,
}

impl Placed {
    /// `rows` are each row's file and id.
    fn all(table: &Table, rows: &[Vec<String>]) -> Vec<Self> {
        let mut all = Vec::new();
        for manifest in table.manifests(table.metadata.head().unwrap()).unwrap().iter() {
            for Entry { file, .. } in table.entries(manifest, Depth::Full).unwrap().into_iter().filter(Entry::is_live) {
                let ids = rows.iter().filter(|row| row[0] == file.path).map(|row| row[1].parse().unwrap()).collect();
                all.push(Self {
                    manifest: manifest.clone(),
                    stored: StoredFile::open(table, &file).unwrap(),
                    file,
                    ids,
                });
            }
        }
        all
    }

    /// Each level on its own, so that none hides behind an earlier one.
    fn each_subject(&self, reader: &Reader<'_>, mut visit: impl FnMut(usize, &Subject<'_>, &[usize])) {
        let Self { manifest, file, stored, ids } = self;
        let whole = [Subject::Manifest(manifest), Subject::Partition(&file.partition), Subject::File(file)];
        whole.iter().enumerate().for_each(|(level, subject)| visit(level, subject, ids));
        let reading = &reader.projector.data_file(&stored.fields, &file.partition).unwrap();
        for group in stored.parquet().unwrap().row_groups() {
            let ids = &ids[group.rows.start as usize..group.rows.end as usize];
            visit(3, &Subject::RowGroup { file, stored: &stored.fields, reading, group: &group }, ids);
        }
    }
}

struct World {
    random: StdRng,
    lake: Lake,
    /// By id.
    rows: Vec<Row>,
    /// The columns that some spec partitions by.
    sources: Vec<usize>,
    /// Which of its two types each column has.
    era: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let lake = Lake::in_folder(&TableDefinition {
            fields: fields(0),
            partition_by: Vec::new(),
            properties: [("write.parquet.row-group-limit".into(), "3".into())].into(),
            ..definition(3)
        });
        let mut world =
            Self { random: StdRng::seed_from_u64(seed), lake, rows: Vec::new(), sources: Vec::new(), era: 0 };
        for write in 0..WRITES {
            if write % 2 == 1 {
                // In turn, so that every transform is sure to be used.
                world.repartition(TRANSFORMS[(seed as usize * 2 + write / 2) % TRANSFORMS.len()]);
            }
            if write == 2 {
                world.era = 1;
                world.lake.alter(&Alteration::Schema(fields(1)));
            }
            world.write();
        }
        world
    }

    fn kind(&self, column: usize) -> Primitive {
        Primitive::named(COLUMNS[column].1[self.era])
    }

    fn repartition(&mut self, first: &str) {
        let second = TRANSFORMS.choose(&mut self.random).copied().filter(|second| *second != first);
        let transforms = [Some(first), second.filter(|_| self.random.random_bool(0.4))];
        let spec = transforms.into_iter().flatten().map(|name| {
            let transform = Transform::from(name.to_owned());
            let suited: Vec<_> = (0..COLUMNS.len()).filter(|column| transform.accepts(&self.kind(*column))).collect();
            let source = *suited.choose(&mut self.random).unwrap();
            self.sources.push(source);
            let label = format!("p{source}_{}", name.replace(['[', ']'], ""));
            [COLUMNS[source].0.to_owned(), name.to_owned(), label]
        });
        let spec = spec.collect();
        self.lake.alter(&Alteration::PartitionBy(spec));
    }

    /// Each column climbs through a few neighbouring values, so that files and row groups differ.
    fn write(&mut self) {
        let mut rows = vec![Row::new(); ROWS];
        for column in 0..COLUMNS.len() {
            let pool = pool(&self.kind(column));
            let (start, span) = (self.random.random_range(0..pool.len()), self.random.random_range(1..=4));
            let null_share = *[0.0, 0.0, 0.0, 0.3, 1.0].choose(&mut self.random).unwrap();
            for (position, row) in rows.iter_mut().enumerate() {
                let value = pool[(start + position * span / ROWS) % pool.len()].clone();
                row.push(Some(value).filter(|_| !self.random.random_bool(null_share)));
            }
        }
        let has_struct: Vec<bool> = rows.iter().map(|_| self.random.random_bool(0.9)).collect();
        let array = |column: usize| {
            let values: Vec<_> = rows.iter().map(|row| row[column].as_ref()).collect();
            (COLUMNS[column].0, array_of(&values, &arrow_type(&self.kind(column)).unwrap()).unwrap())
        };
        let (children, arrays): (Vec<_>, Vec<_>) = (TOP_LEVEL..COLUMNS.len())
            .map(array)
            .map(|(path, array)| (ArrowField::new(&path[2..], array.data_type().clone(), true), array))
            .unzip();
        let nested = StructArray::new(children.into(), arrays, Some(has_struct.clone().into()));
        let ids = arrow_array::Int64Array::from_iter_values((self.rows.len() as i64..).take(ROWS));
        let others = [("id", Arc::new(ids) as ArrayRef), ("n", Arc::new(nested))];
        let batches = write((0..TOP_LEVEL).map(array).chain(others)).batches;
        self.lake.commit_written(|table, staging| {
            let mut files = table.write_files(staging, &batches)?;
            // As Java overflows.
            for (value, field) in
                files.iter_mut().flat_map(|file| file.partition.values.iter_mut().zip(&table.metadata.spec().fields))
            {
                if let (Some(Value::Long(number)), Some(Primitive::Int)) = (value, &field.result_type) {
                    *number = (*number as i32).into();
                }
            }
            Ok(files)
        });
        for (row, _) in rows.iter_mut().zip(has_struct).filter(|(_, has_struct)| !has_struct) {
            row[TOP_LEVEL..].fill(None);
        }
        self.rows.extend(rows);
    }

    fn filter(&mut self, depth: usize) -> Judged {
        let (text, truths) = if depth == 0 {
            self.condition()
        } else {
            let ((left, lefts), (right, rights)) = (self.filter(depth - 1), self.filter(0));
            let decisive = self.random.random_bool(0.5);
            let join = |(a, b): (Option<bool>, Option<bool>)| {
                if a == Some(decisive) || b == Some(decisive) { Some(decisive) } else { a.and(b) }
            };
            let word = if decisive { "OR" } else { "AND" };
            (format!("({left}) {word} ({right})"), lefts.into_iter().zip(rights).map(join).collect())
        };
        if self.random.random_bool(0.75) {
            return (text, truths);
        }
        (format!("NOT ({text})"), truths.into_iter().map(|truth| truth.map(|truth| !truth)).collect())
    }

    fn condition(&mut self) -> Judged {
        let any = self.random.random_range(0..COLUMNS.len());
        let column = if self.random.random_bool(0.6) { *self.sources.choose(&mut self.random).unwrap() } else { any };
        let (name, kind) = (COLUMNS[column].0, self.kind(column));
        // A time beyond the calendar can be stored, but not typed.
        let is_typable = |value: &Value| {
            !matches!((value, &kind), (Value::Long(i64::MIN | i64::MAX), Primitive::Timestamp { nanos: false, .. }))
        };
        let pool: Vec<Value> = pool(&kind).into_iter().filter(is_typable).collect();
        let [a, b] = [(); 2].map(|()| pool.choose(&mut self.random).unwrap());
        let [first, second] = [a, b].map(|value| format!("'{}'", value.show(Some(&kind))));
        let (choice, cut) = (self.random.random_range(0..11), self.random.random_range(0..20));
        let values = || self.rows.iter().map(|row| row[column].as_ref());
        let judge =
            |text: String, passes: &dyn Fn(&Value) -> bool| (text, values().map(|value| value.map(passes)).collect());
        let comparisons = [
            ("=", Ordering::is_eq as fn(Ordering) -> bool),
            ("!=", Ordering::is_ne),
            ("<", Ordering::is_lt),
            ("<=", Ordering::is_le),
            (">", Ordering::is_gt),
            (">=", Ordering::is_ge),
        ];
        match (choice, a) {
            (..6, _) => {
                let (sign, holds) = comparisons[choice];
                judge(format!("{name} {sign} {first}"), &|value| holds(order(value, a)))
            }
            (6, _) => (format!("{name} IS NULL"), values().map(|value| Some(value.is_none())).collect()),
            (7, _) => judge(format!("{name} BETWEEN {first} AND {second}"), &|value| {
                order(value, a).is_ge() && order(value, b).is_le()
            }),
            (8 | 9, Value::String(text)) => {
                let prefix: String = text.chars().take(cut).collect();
                judge(format!("{name} LIKE '{prefix}%'"), &|value| value.show(None).starts_with(&prefix))
            }
            _ => judge(format!("{name} IN ({first}, {second})"), &|value| {
                order(value, a).is_eq() || order(value, b).is_eq()
            }),
        }
    }
}

/// In SQL the two zeros are equal, and NaN comes last.
fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Double(x), Value::Double(y)) => x.get().partial_cmp(&y.get()).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        _ => a.cmp(b),
    }
}

fn fields(era: usize) -> Json {
    let mut all: Vec<Json> =
        (10..).zip(COLUMNS).map(|(id, (path, kinds))| field(id, path.trim_start_matches("n."), kinds[era])).collect();
    let nested = all.split_off(TOP_LEVEL);
    all.extend([field(1, "id", "long"), field(2, "n", json!({"type": "struct", "fields": nested}))]);
    all.into()
}

/// Values at and beside the edges of types, partitions and shortened bounds.
fn pool(kind: &Primitive) -> Vec<Value> {
    let longs = |numbers: &[i64]| numbers.iter().copied().map(Value::Long).collect();
    let (least, most, day, hour) = (i32::MIN.into(), i32::MAX.into(), MICROS_PER_DAY, MICROS_PER_DAY / 24);
    let instants = [-366 * day, -day - 1, -day, -hour, -1, 0, 1, hour - 1, hour, day, 31 * day, 365 * day];
    match kind {
        Primitive::Boolean => [false, true].map(Value::Boolean).into(),
        Primitive::Int => longs(&[least, least + 1, -11, -10, -1, 0, 1, 9, 10, 11, most]),
        Primitive::Long => longs(&[i64::MIN, i64::MIN + 1, least, least + 1, -10, -1, 0, 9, 10, most + 1, i64::MAX]),
        Primitive::Float | Primitive::Double => {
            [f32::NEG_INFINITY, f32::MIN, -1.5, -0.0, 0.0, 0.1, f32::NAN, 3.0, f32::INFINITY]
                .map(|number| Value::double(number.into()))
                .into()
        }
        Primitive::Decimal { .. } => {
            [-999_999_999, -129, -10, -1, 0, 9, 10, 128, 999_999_999].map(Value::Decimal).into()
        }
        Primitive::Date => longs(&[-719_162, -366, -365, -32, -1, 0, 30, 31, 364, 365, 2_932_896]),
        Primitive::Time => longs(&[0, 1, hour, day - 1]),
        Primitive::Timestamp { nanos: false, .. } => longs(&[&[i64::MIN][..], &instants, &[i64::MAX]].concat()),
        Primitive::Timestamp { .. } => {
            longs(&[&[i64::MIN, -1][..], &instants.map(|micros| micros * 1000), &[i64::MAX]].concat())
        }
        Primitive::String => {
            let long = [("a", 16, ""), ("a", 16, "b"), ("a", 15, "日本"), ("a", 70, "z"), ("\u{10FFFF}", 17, "")];
            let long = long.map(|(unit, times, end)| unit.repeat(times) + end);
            let short = ["", "a", "ab", "abc", "b", "é", "日本語", "\u{D7FF}x"].map(str::to_owned);
            long.into_iter().chain(short).map(Value::String).collect()
        }
        Primitive::Uuid => {
            [0, 1, 1 << 63, 1 << 64, 1 << 127, u128::MAX].map(|id| Value::Bytes(id.to_be_bytes().into())).into()
        }
        _ => [&[][..], &[0], &[0, 0, 1], &[0x7F; 17], &[0x80], &[0xFF], &[0xFF; 17], &[0xFF; 70]]
            .map(|bytes| Value::Bytes(bytes.into()))
            .into(),
    }
}
