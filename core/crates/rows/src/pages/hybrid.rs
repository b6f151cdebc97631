//! Parquet's hybrid of run lengths and bit packing, in which pages hold levels and dictionary indexes.

/// As many groups of eight values as a header of one byte counts, which is all that Java writes.
const MOST_GROUPS: usize = 63;

/// A level, which is at most 8 bits wide, or an index.
pub(super) trait Code: Copy + Eq + Default + Into<u64> {
    fn from_low_bits(bits: u64) -> Self;
}

impl Code for u8 {
    fn from_low_bits(bits: u64) -> Self {
        bits as Self
    }
}

impl Code for u32 {
    fn from_low_bits(bits: u64) -> Self {
        bits as Self
    }
}

pub(super) fn width_of(greatest: usize) -> usize {
    (usize::BITS - greatest.leading_zeros()) as usize
}

/// `None` unless the bytes hold just that many values of that width. Readers differ in what they make of any surplus.
pub(super) fn decode<T: Code>(mut bytes: &[u8], width: usize, count: usize) -> Option<Vec<T>> {
    if width > 8 * size_of::<T>() {
        return None;
    }
    let mut values = Vec::with_capacity(count);
    while values.len() < count {
        let (header, wanted) = (read_header(&mut bytes)?, count - values.len());
        if header & 1 == 0 {
            let value = word(bytes.split_off(..width.div_ceil(8))?);
            if value >> width != 0 || header >> 1 > wanted {
                return None;
            }
            values.resize(values.len() + (header >> 1), T::from_low_bits(value));
        } else {
            // Some writers leave out the padding of the last group.
            let (taken, stated) = (wanted.min((header >> 1) * 8), (header >> 1) * width);
            if bytes.len() < (taken * width).div_ceil(8) || bytes.len() + width < stated {
                return None;
            }
            unpack(bytes, width, taken, &mut values);
            bytes = bytes.get(stated..).unwrap_or_default();
        }
    }
    is_padding(bytes).then_some(values)
}

pub(super) fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

/// `bytes` hold at least these values.
pub(super) fn unpack<T: Code>(bytes: &[u8], width: usize, count: usize, values: &mut Vec<T>) {
    let mask = (1_u64 << width) - 1;
    let start = values.len();
    values.resize(start + count, T::default());
    // Eight values take as many bytes as one takes bits.
    for (number, group) in values[start..].chunks_mut(8).enumerate() {
        let (rest, mut padded) = (&bytes[number * width..], [0; 40]);
        let own: &[u8; 40] = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        for (place, value) in group.iter_mut().enumerate() {
            let bit = place * width;
            *value = T::from_low_bits((word(&own[bit / 8 % 32..]) >> (bit % 8)) & mask);
        }
    }
}

pub(super) fn encode<T: Code>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let (mut unwritten, mut next) = (0, 0);
    while let Some(group) = values[next..].first_chunk::<8>() {
        if *group != [group[0]; 8] {
            next += 8;
            continue;
        }
        write_packed(&values[unwritten..next], width, out);
        let whole_groups = values[next..].as_chunks::<8>().0.iter().take_while(|other| *other == group).count();
        let rest = values[next + 8 * whole_groups..].iter().take_while(|value| **value == group[0]).count();
        let length = 8 * whole_groups + rest;
        let mut header = length << 1;
        while header >= 0x80 {
            out.push(header as u8 | 0x80);
            header >>= 7;
        }
        out.push(header as u8);
        out.extend_from_slice(&group[0].into().to_le_bytes()[..width.div_ceil(8)]);
        next += length;
        unwritten = next;
    }
    write_packed(&values[unwritten..], width, out);
}

fn write_packed<T: Code>(values: &[T], width: usize, out: &mut Vec<u8>) {
    for run in values.chunks(8 * MOST_GROUPS) {
        let groups = run.len().div_ceil(8);
        out.push(((groups << 1) | 1) as u8);
        let end = out.len() + groups * width;
        pack(run, width, out);
        out.resize(end, 0);
    }
}

/// The first value goes into the lowest bits.
pub(super) fn pack<T: Code>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let (mut bits, mut filled) = (0_u64, 0);
    for value in values {
        bits |= (*value).into() << filled;
        filled += width;
        if filled >= 32 {
            out.extend_from_slice(&(bits as u32).to_le_bytes());
            (bits, filled) = (bits >> 32, filled - 32);
        }
    }
    out.extend_from_slice(&bits.to_le_bytes()[..filled.div_ceil(8)]);
}

/// The first eight bytes as a little-endian number, or all of them if there are fewer.
#[inline]
pub(super) fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight),
        None => bytes.iter().rev().fold(0, |word, byte| (word << 8) | u64::from(*byte)),
    }
}

fn read_header(bytes: &mut &[u8]) -> Option<usize> {
    let mut header = 0_u64;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        header |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            // The library takes a zero for padding, after which no value follows.
            return u32::try_from(header).ok().filter(|header| *header > 0).map(|header| header as usize);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_example_of_the_specification_is_packed_as_it_shows() {
        let mut out = Vec::new();
        encode(&[0_u8, 1, 2, 3, 4, 5, 6, 7], 3, &mut out);
        assert_eq!(out, [3, 0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn values_of_every_width_come_back_and_a_cut_is_noticed() {
        let mut random = StdRng::seed_from_u64(1);
        for case in 0..2000 {
            let (width, mut values, mut out) = (1 + case % 32, Vec::new(), Vec::new());
            for _ in 0..random.random_range(1..if case % 10 == 0 { 2000 } else { 20 }) {
                let length = if random.random_bool(0.1) { random.random_range(1..100) } else { 1 };
                values.resize(values.len() + length, random.random::<u32>() >> (32 - width));
            }
            encode(&values, width, &mut out);
            assert_eq!(decode(&out, width, values.len()), Some(values.clone()));
            assert_eq!(decode::<u32>(&out[..out.len().saturating_sub(width + 1)], width, values.len()), None);
        }
    }
}
