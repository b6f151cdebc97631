//! Random changes to a file that keep its framing intact, so that they reach the parser behind it.

use std::io::Read;

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value as Json, json};

/// How a deletion vector starts, in Iceberg and in Delta Lake: after its length, and before its checksum.
const VECTOR_MAGIC: &[u8] = &[0xD1, 0xD3, 0x39, 0x64];
const SYNC_BYTES: usize = 16;

pub(super) fn mutate(file: &[u8], random: &mut StdRng) -> Vec<u8> {
    let framed = if random.random_ratio(1, 10) {
        None
    } else if file.starts_with(b"Obj\x01") {
        avro(file, random)
    } else {
        documents(file, random).or_else(|| vector(file, random))
    };
    framed.unwrap_or_else(|| bytes(file, random))
}

pub(super) fn bytes(original: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut content = original.to_vec();
    for _ in 0..random.random_range(1..=2) {
        let at = random.random_range(0..=content.len());
        let end = (at + 1).min(content.len());
        let (range, new) = match random.random_range(0..8) {
            0 => (at..random.random_range(at..=content.len()), Vec::new()),
            1 => (at..at, original.iter().skip(random.random_range(0..=original.len())).take(12).copied().collect()),
            2 | 3 => (at..end, encode_long(*[i64::MAX, i64::MIN, -1, 0, i32::MAX.into()].choose(random).unwrap())),
            4 => (at..end, vec![random.random()]),
            _ => (at..end, content[at..end].iter().map(|byte| byte ^ (1 << random.random_range(0..7))).collect()),
        };
        content.splice(range, new);
    }
    content
}

/// One JSON document, or one on each line.
fn documents(file: &[u8], random: &mut StdRng) -> Option<Vec<u8>> {
    let mut all: Vec<Json> = serde_json::Deserializer::from_slice(file).into_iter().collect::<Result<_, _>>().ok()?;
    let chosen = random.random_range(0..all.len().max(1));
    document(all.get_mut(chosen)?, random);
    Some(all.iter().map(|each| format!("{each}\n")).collect::<String>().into_bytes())
}

fn document(root: &mut Json, random: &mut StdRng) {
    fn walk(node: &Json, pointer: String, all: &mut Vec<String>) {
        for (key, child) in node.as_object().into_iter().flatten() {
            walk(child, format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), all);
        }
        for (index, child) in node.as_array().into_iter().flatten().enumerate() {
            walk(child, format!("{pointer}/{index}"), all);
        }
        all.push(pointer);
    }
    let mut pointers = Vec::new();
    walk(root, String::new(), &mut pointers);
    let other = root.pointer(pointers.choose(random).unwrap()).unwrap().clone();
    let node = root.pointer_mut(pointers.choose(random).unwrap()).unwrap();
    let edges = [json!(0), json!(-1), json!(i32::MAX), json!(i64::MAX), json!(i64::MIN), json!(u64::MAX)];
    let edge = edges.choose(random).unwrap().clone();
    *node = match (random.random_range(0..5), &*node) {
        (0, _) => other,
        (1, _) => [Json::Null, json!(""), json!([]), json!({}), json!("日本")].choose(random).unwrap().clone(),
        (_, Json::String(text)) if text.parse::<i64>().is_ok() => edge.to_string().into(),
        (_, Json::String(text)) => String::from_utf8_lossy(&mutate(text.as_bytes(), random)).into(),
        (_, Json::Array(items)) => {
            items.iter().chain(items.choose(random)).skip(random.random_range(0..2)).cloned().collect()
        }
        _ => edge,
    };
}

/// Changes the records of the first block, and leaves out the others.
fn avro(file: &[u8], random: &mut StdRng) -> Option<Vec<u8>> {
    let sync = file.last_chunk::<SYNC_BYTES>()?;
    let (header, mut rest) = file.split_at(find(file, sync)? + SYNC_BYTES);
    let (records, size) = (decode_long(&mut rest)?, decode_long(&mut rest)?);
    let block = rest.get(..size.try_into().ok()?)?;
    let mut changed = Vec::new();
    if find(header, b"deflate").is_some() {
        let mut plain = Vec::new();
        flate2::read::DeflateDecoder::new(block).read_to_end(&mut plain).ok()?;
        let plain = bytes(&plain, random);
        flate2::read::DeflateEncoder::new(plain.as_slice(), flate2::Compression::fast())
            .read_to_end(&mut changed)
            .ok()?;
    } else {
        changed = bytes(block, random);
    }
    Some([header, &encode_long(records), &encode_long(changed.len() as i64), &changed, sync].concat())
}

fn vector(file: &[u8], random: &mut StdRng) -> Option<Vec<u8>> {
    let start = find(file, VECTOR_MAGIC)?;
    let length = u32::from_be_bytes(*file[..start].last_chunk()?) as usize;
    let mut content = bytes(file.get(start..start + length)?, random);
    content.resize(length, 0);
    let mut checksum = flate2::Crc::new();
    checksum.update(&content);
    Some([&file[..start], &content, &checksum.sum().to_be_bytes(), file.get(start + length + 4..)?].concat())
}

fn find(content: &[u8], part: &[u8]) -> Option<usize> {
    content.windows(part.len()).position(|window| window == part)
}

fn encode_long(number: i64) -> Vec<u8> {
    let zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    let rests = std::iter::successors(Some(zigzag), |rest| Some(rest >> 7).filter(|rest| *rest > 0));
    rests.map(|rest| rest as u8 & 0x7F | if rest > 0x7F { 0x80 } else { 0 }).collect()
}

/// One that is not negative.
fn decode_long(input: &mut &[u8]) -> Option<i64> {
    let encoded = input.split_off(..=input.iter().position(|byte| *byte < 0x80)?)?;
    Some(encoded.iter().rev().fold(0, |sum, byte| (sum << 7) | i64::from(byte & 0x7F)) >> 1)
}
