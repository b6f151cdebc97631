//! Writes a container file with its schema as given: the library would drop attributes from it.

use std::io::Write;

use apache_avro::types::Value;
use flate2::{Compression, write::DeflateEncoder};
use serde_json::Value as Json;

use super::{MAGIC, SYNC_BYTES, schema::Kind};

const BLOCK_BYTES: usize = 256 << 10;

/// A record whose values are in the order of its schema's fields.
pub(crate) fn record(values: impl IntoIterator<Item = Value>) -> Value {
    Value::Record(values.into_iter().map(|value| (String::new(), value)).collect())
}

/// A value of the union `["null", T]`.
pub(crate) fn optional(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

pub(crate) fn write(
    schema: &Json,
    header: &[(&str, String)],
    records: impl Iterator<Item = Value>,
) -> Result<Vec<u8>, String> {
    let kind = Kind::of(schema)?;
    let own = [("avro.schema", schema.to_string()), ("avro.codec", "deflate".to_owned())];
    let pairs =
        header.iter().chain(&own).map(|(key, value)| ((*key).to_owned(), Value::Bytes(value.clone().into_bytes())));
    let sync: [u8; SYNC_BYTES] = rand::random();

    let mut file = MAGIC.to_vec();
    put(&Value::Map(pairs.collect()), &Kind::Map(Box::new(Kind::Bytes)), &mut file)?;
    file.extend(sync);
    let mut records = records.peekable();
    while records.peek().is_some() {
        let (mut block, mut count) = (Vec::new(), 0);
        while let Some(record) = records.next_if(|_| block.len() < BLOCK_BYTES) {
            put(&record, &kind, &mut block)?;
            count += 1;
        }
        let mut deflater = DeflateEncoder::new(Vec::new(), Compression::default());
        let deflated =
            deflater.write_all(&block).and_then(|()| deflater.finish()).map_err(|cause| cause.to_string())?;
        put_long(count, &mut file);
        put_bytes(&deflated, &mut file);
        file.extend(sync);
    }
    Ok(file)
}

/// Fails on a value that is not of its type.
fn put(value: &Value, kind: &Kind, out: &mut Vec<u8>) -> Result<(), String> {
    match (value, kind) {
        (Value::Null, Kind::Null) => {}
        (Value::Boolean(flag), Kind::Boolean) => out.push((*flag).into()),
        (Value::Int(number), Kind::Int | Kind::Long) => put_long((*number).into(), out),
        (Value::Long(number), Kind::Long) => put_long(*number, out),
        (Value::Float(number), Kind::Float) => out.extend(number.to_le_bytes()),
        (Value::Double(number), Kind::Double) => out.extend(number.to_le_bytes()),
        (Value::Bytes(bytes), Kind::Bytes) => put_bytes(bytes, out),
        (Value::String(text), Kind::String) => put_bytes(text.as_bytes(), out),
        (Value::Fixed(_, bytes), Kind::Fixed(size)) if bytes.len() == *size => out.extend(bytes),
        (Value::Union(index, value), Kind::Union(branches)) if (*index as usize) < branches.len() => {
            put_long((*index).into(), out);
            put(value, &branches[*index as usize], out)?;
        }
        (Value::Record(values), Kind::Record(fields)) if values.len() == fields.len() => {
            for ((_, value), field) in values.iter().zip(fields) {
                put(value, &field.kind, out).map_err(|cause| format!("{}: {cause}", field.name))?;
            }
        }
        (Value::Array(items), Kind::Array(kind)) => put_all(items.iter(), out, |item, out| put(item, kind, out))?,
        (Value::Map(pairs), Kind::Map(kind)) => put_all(pairs.iter(), out, |(key, value), out| {
            put_bytes(key.as_bytes(), out);
            put(value, kind, out)
        })?,
        _ => return Err("its value does not fit its Avro type".to_owned()),
    }
    Ok(())
}

fn put_all<T>(
    mut items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    put_one: impl Fn(T, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    if items.len() > 0 {
        put_long(items.len() as i64, out);
    }
    items.try_for_each(|item| put_one(item, out))?;
    put_long(0, out);
    Ok(())
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend(bytes);
}

fn put_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
