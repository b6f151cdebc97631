//! Measures what compressed bytes unpack to, before that takes any memory.

use std::{io, io::Read, ops::RangeInclusive};

use lakeward_model::text;

/// Tables' metadata shrinks 5- to 30-fold.
const MOST_EXPANSION: u64 = 100;

/// The limit follows from the packed size, within `limits`. The inner error says that it is passed.
pub(crate) fn unpacked_length(
    unpacked: impl Read,
    packed_bytes: usize,
    limits: RangeInclusive<u64>,
) -> io::Result<Result<usize, String>> {
    let most = (packed_bytes as u64).saturating_mul(MOST_EXPANSION).clamp(*limits.start(), *limits.end());
    let length = io::copy(&mut unpacked.take(most + 1), &mut io::sink())?;
    if length <= most {
        return Ok(Ok(length as usize));
    }
    let (packed, most) = (text::bytes(packed_bytes as u64), text::bytes(most));
    Ok(Err(format!("{packed} of it unpack to over {most}, which is Lakeward's limit for that size")))
}
