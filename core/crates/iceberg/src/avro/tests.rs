//! Random schemas and values, with the library as the other party.

use apache_avro::{Reader, Schema, types::Value, writer::datum::GenericDatumWriter};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    binary::{Datum, Input},
    schema::{Field, Kind},
    write,
};

fn fields(kinds: impl IntoIterator<Item = Kind>) -> Kind {
    Kind::Record(
        kinds.into_iter().map(|kind| Field { id: None, name: String::new(), kind, is_millis: false }).collect(),
    )
}

fn any_record(random: &mut StdRng, depth: u32) -> Kind {
    let mut kinds: Vec<_> = (0..random.random_range(0..6)).map(|_| any_kind(random, depth)).collect();
    kinds.push(Kind::Long);
    fields(kinds)
}

fn any_kind(random: &mut StdRng, depth: u32) -> Kind {
    match random.random_range(0..if depth < 3 { 14 } else { 8 }) {
        0 => Kind::Boolean,
        1 => Kind::Int,
        2 => Kind::Long,
        3 => Kind::Float,
        4 => Kind::Double,
        5 => Kind::Bytes,
        6 => Kind::String,
        7 => Kind::Fixed(random.random_range(1..20)),
        8 => match any_kind(random, depth + 1) {
            union @ Kind::Union(_) => union,
            other if random.random() => Kind::Union(vec![Kind::Null, other]),
            other => Kind::Union(vec![other, Kind::Null]),
        },
        9 => any_record(random, depth + 1),
        10 => Kind::Array(Box::new(any_kind(random, depth + 1))),
        11 => Kind::Map(Box::new(any_kind(random, depth + 1))),
        12 => Kind::Array(Box::new(fields([Kind::Int, Kind::Long]))),
        _ => Kind::Array(Box::new(fields([Kind::Int, Kind::Bytes]))),
    }
}

fn any_value(random: &mut StdRng, kind: &Kind) -> Value {
    let (number, length) = (random.random::<i64>() >> random.random_range(0..64), random.random_range(0..12_usize));
    match kind {
        Kind::Null | Kind::Enum(_) => Value::Null,
        Kind::Boolean => Value::Boolean(random.random()),
        Kind::Int => Value::Int(number as i32),
        Kind::Long => Value::Long(number),
        Kind::Float => Value::Float(number as f32 / 7.0),
        Kind::Double => Value::Double(number as f64 / 7.0),
        Kind::Bytes => Value::Bytes((0..length * length).map(|_| random.random()).collect()),
        Kind::String => Value::String("é日a".repeat(length)),
        Kind::Fixed(size) => Value::Fixed(*size, (0..*size).map(|_| random.random()).collect()),
        Kind::Union(branches) => Value::Union(length as u32 % 2, Box::new(any_value(random, &branches[length % 2]))),
        Kind::Record(fields) => Value::Record(
            fields.iter().enumerate().map(|(at, field)| (format!("f{at}"), any_value(random, &field.kind))).collect(),
        ),
        Kind::Array(item) => Value::Array((0..length).map(|_| any_value(random, item)).collect()),
        Kind::Map(value) => Value::Map((0..length).map(|key| (key.to_string(), any_value(random, value))).collect()),
    }
}

fn agree(datum: Datum<'_>, slots: &[Datum<'_>], value: &Value) -> bool {
    match (datum, value) {
        (_, Value::Union(_, value)) => agree(datum, slots, value),
        (Datum::Null, Value::Null) | (Datum::Other, Value::Map(_)) => true,
        (Datum::Boolean(ours), Value::Boolean(theirs)) => ours == *theirs,
        (Datum::Long(ours), _) => super::long(value) == Some(ours),
        (Datum::Double(ours), Value::Float(theirs)) => ours == f64::from(*theirs),
        (Datum::Double(ours), Value::Double(theirs)) => ours == *theirs,
        (Datum::Text(ours), Value::String(theirs)) => ours == theirs.as_bytes(),
        (Datum::Bytes(ours), Value::Bytes(theirs) | Value::Fixed(_, theirs)) => ours == theirs.as_slice(),
        (Datum::Record(_, start), Value::Record(values)) => {
            (start..).zip(values).all(|(slot, (_, value))| agree(slots[slot], slots, value))
        }
        (Datum::Array(kind, bytes), Value::Array(items)) => {
            let (mut input, mut slots) = (Input(bytes), Vec::new());
            input.block() == Ok(items.len())
                && items.iter().all(|item| agree(input.read(kind, &mut slots).unwrap(), &slots, item))
        }
        _ => false,
    }
}

fn cases() -> impl Iterator<Item = (Kind, Value)> {
    (0..1000).map(|seed| {
        let mut random = StdRng::seed_from_u64(seed);
        let kind = any_record(&mut random, 0);
        let value = any_value(&mut random, &kind);
        (kind, value)
    })
}

#[test]
fn we_read_what_the_library_wrote_and_nothing_shorter() {
    for (kind, value) in cases() {
        let schema = Schema::parse_str(&kind.plain(&mut 0).to_string()).unwrap();
        let bytes = GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(value.clone()).unwrap();
        let (mut input, mut slots) = (Input(&bytes), Vec::new());
        let datum = input.read(&kind, &mut slots).unwrap();
        assert!(agree(datum, &slots, &value) && input.0.is_empty(), "{value:?}");
        for length in (0..bytes.len()).step_by(bytes.len() / 20 + 1) {
            assert!(Input(&bytes[..length]).read(&kind, &mut Vec::new()).is_err(), "{value:?} cut to {length}");
        }
    }
}

#[test]
fn the_library_reads_what_we_wrote() {
    for (kind, value) in cases() {
        let file = write(&kind.plain(&mut 0), &[], [value.clone()].into_iter()).unwrap();
        let read: Vec<_> = Reader::new(file.as_slice()).unwrap().map(Result::unwrap).collect();
        assert_eq!(read, [value]);
    }
}

#[test]
fn an_array_may_come_in_blocks_that_state_their_size() {
    let kind = fields([Kind::Array(Box::new(fields([Kind::Int, Kind::Long]))), Kind::Long]);
    let (mut input, mut slots) = (Input(&[1, 4, 2, 4, 2, 6, 8, 0, 14]), Vec::new());
    input.read(&kind, &mut slots).unwrap();
    assert_eq!((slots[1].long(), input.0.len()), (Some(7), 0));
}

#[test]
fn a_value_of_another_type_is_not_written() {
    for (kind, value) in
        [(Kind::Int, Value::Null), (Kind::Int, Value::Long(1)), (Kind::Fixed(2), Value::Fixed(1, vec![0]))]
    {
        let refusal = write(&fields([kind]).plain(&mut 0), &[], [super::record([value])].into_iter());
        assert_eq!(refusal, Err("f0: its value does not fit its Avro type".to_owned()));
    }
}
