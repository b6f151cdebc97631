//! Compresses pages, with one context for each thread. The library makes one for each column of each file.

use std::{
    cell::RefCell,
    io::{Read, Write},
};

use bytes::Bytes;
use flate2::{read::MultiGzDecoder, write::GzEncoder};
use parquet::basic::Compression;
use zstd::zstd_safe::{self, CCtx, DCtx};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Codec {
    None,
    Snappy,
    Gzip,
    Zstd,
}

impl Codec {
    pub(super) fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::UNCOMPRESSED => Some(Self::None),
            Compression::SNAPPY => Some(Self::Snappy),
            Compression::GZIP(_) => Some(Self::Gzip),
            Compression::ZSTD(_) => Some(Self::Zstd),
            _ => None,
        }
    }

    /// `None` if it is damaged, or unpacks to over `most_bytes`.
    pub(super) fn decompress(self, packed: &Bytes, likely_bytes: usize, most_bytes: usize) -> Option<Bytes> {
        let unpacked = match self {
            Self::None => return Some(packed.clone()),
            Self::Snappy if snap::raw::decompress_len(packed).ok()? > most_bytes => return None,
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(packed).ok()?,
            Self::Gzip => {
                let mut unpacked = Vec::new();
                MultiGzDecoder::new(&packed[..]).take(most_bytes as u64 + 1).read_to_end(&mut unpacked).ok()?;
                unpacked
            }
            Self::Zstd => {
                // Java's frames do not state their size.
                let stated = zstd_safe::get_frame_content_size(packed).ok()?.and_then(|size| size.try_into().ok());
                [stated.unwrap_or(likely_bytes).min(most_bytes), most_bytes].into_iter().find_map(|room| {
                    let mut unpacked = Vec::with_capacity(room);
                    DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut unpacked, packed)).ok()?;
                    Some(unpacked)
                })?
            }
        };
        (unpacked.len() <= most_bytes).then(|| unpacked.into())
    }
}

pub(super) fn compress(compression: Compression, content: Vec<u8>) -> Option<Bytes> {
    let packed = match compression {
        Compression::UNCOMPRESSED => content,
        Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(&content).ok()?,
        Compression::GZIP(level) => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(level.compression_level()));
            encoder.write_all(&content).and_then(|()| encoder.finish()).ok()?
        }
        Compression::ZSTD(level) => {
            let mut packed = Vec::with_capacity(zstd_safe::compress_bound(content.len()));
            COMPRESSOR
                .with_borrow_mut(|context| context.compress(&mut packed, &content, level.compression_level()))
                .ok()?;
            packed
        }
        _ => return None,
    };
    Some(packed.into())
}

/// One zstd frame that unpacks to `prefix` and then the `content_bytes` of `frame`, whose blocks it takes as they are.
///
/// The prefix goes first as a raw block. Matches count backwards, and a raw block leaves the decoder's tables and
/// recent offsets alone, so the other blocks keep their meaning (RFC 8878, section 3.1.1).
pub(super) fn zstd_with_prefix(prefix: &[u8], frame: &[u8], content_bytes: usize) -> Option<Bytes> {
    const LARGEST_BLOCK: usize = 128 << 10;
    /// Decoders need not support a larger window, and this frame's is its whole content.
    const LARGEST_FRAME: usize = 8 << 20;
    /// A single segment, whose size follows in four bytes, without a checksum.
    const DESCRIPTOR: u8 = 0b1010_0000;

    let (descriptor, rest) = frame.strip_prefix(&ZSTD_MAGIC)?.split_first()?;
    let (is_single_segment, has_checksum) = (descriptor & 0b10_0000 != 0, descriptor & 0b100 != 0);
    let names_dictionary = descriptor & 0b11 != 0;
    let size = prefix.len() + content_bytes;
    let is_one_frame = zstd_safe::find_frame_compressed_size(frame) == Ok(frame.len());
    // No block may be larger than the window.
    if names_dictionary || !is_one_frame || prefix.len() > LARGEST_BLOCK || size > LARGEST_FRAME || frame.len() > size {
        return None;
    }
    let size_field = [usize::from(is_single_segment), 2, 4, 8][usize::from(descriptor >> 6)];
    let end = rest.len().checked_sub(if has_checksum { 4 } else { 0 })?;
    let blocks = rest.get(usize::from(!is_single_segment) + size_field..end)?;
    let raw_block_header = &(prefix.len() << 3).to_le_bytes()[..if prefix.is_empty() { 0 } else { 3 }];
    Some(
        [&ZSTD_MAGIC, &[DESCRIPTOR][..], &(size as u32).to_le_bytes(), raw_block_header, prefix, blocks]
            .concat()
            .into(),
    )
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn a_prefix_goes_before_frames_of_every_kind() {
        let mut random = StdRng::seed_from_u64(1);
        for case in 0..96 {
            let numbers = 0..[100, 5000, 60_000][case % 3];
            let content: Vec<u8> = numbers.flat_map(|_| random.random_range(0..5000_u64).to_le_bytes()).collect();
            let mut encoder = zstd::Encoder::new(Vec::new(), [1, 3, 9, -5][case / 3 % 4]).unwrap();
            encoder.include_checksum(case / 12 % 2 == 0).unwrap();
            encoder.set_pledged_src_size((case / 24 % 2 == 0).then_some(content.len() as u64)).unwrap();
            let frame = encoder.write_all(&content).and_then(|()| encoder.finish()).unwrap();
            let prefix = vec![7; case / 48 * 2500];

            let joined = zstd_with_prefix(&prefix, &frame, content.len()).unwrap();
            assert!(zstd::decode_all(&joined[..]).unwrap() == [&prefix[..], &content].concat(), "case {case}");
            assert_eq!(zstd_safe::find_frame_compressed_size(&joined), Ok(joined.len()));
            assert_eq!(zstd_with_prefix(&prefix, &frame.repeat(2), 2 * content.len()), None);
        }
    }
}
