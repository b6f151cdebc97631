//! The archive before table version 8: Avro records in the blocks of Hudi's log format.

use apache_avro::{Schema, reader::datum::GenericDatumReader};
use lakeward_model::Error;
use lakeward_storage::Location;

use super::Archived;
use crate::{
    body::{hide_defaults, json, text},
    file::LOG_MAGIC,
    timeline::{Instant, Stage},
};

const AVRO_BLOCK: u64 = 3;
const SCHEMA_HEADER: u64 = 2;

/// Of `.commits_.archive.<number>_<write token>`.
pub(super) fn number(name: &str) -> Option<u64> {
    name.strip_prefix(".commits_.archive.")?.split('_').next()?.parse().ok()
}

/// A writer that dies leaves half a block, and the next one appends after it. So reading goes on past damage.
pub(super) fn read(file: &Location, bytes: &[u8]) -> Archived {
    let (mut archived, mut start) = (Archived::default(), 0);
    while start < bytes.len() {
        let mut rest = Bytes(&bytes[start..]);
        match block(&mut rest) {
            Ok(instants) => {
                archived.instants.extend(instants);
                start = bytes.len() - rest.0.len();
            }
            Err(cause) => {
                if archived.problems.is_empty() {
                    archived.problems.push(Error::damaged(file, format!("at byte {start}, {cause}")));
                }
                start = (start + 1..bytes.len()).find(|at| bytes[*at..].starts_with(LOG_MAGIC)).unwrap_or(bytes.len());
            }
        }
    }
    archived
}

/// The magic and a length; then a version, a type, headers, the content, footers and the length so far.
fn block(file: &mut Bytes<'_>) -> Result<Vec<Instant>, String> {
    if file.take(LOG_MAGIC.len())? != LOG_MAGIC {
        return Err("no log block starts".to_owned());
    }
    let mut block = file.sized(8)?;
    let stated = Bytes(&block.0[block.0.len().saturating_sub(8)..]).number(8)?;
    if stated != (block.0.len() + LOG_MAGIC.len()) as u64 {
        return Err("a block's two lengths differ".to_owned());
    }
    let (_version, kind, mut schema) = (block.number(4)?, block.number(4)?, Vec::new());
    if kind != AVRO_BLOCK {
        return Err(format!("a block is of type {kind}, not Avro"));
    }
    for _ in 0..block.number(4)? {
        let (key, value) = (block.number(4)?, block.sized(4)?);
        if key == SCHEMA_HEADER {
            schema = value.0.to_vec();
        }
    }
    hide_defaults(&mut schema);
    let schema = Schema::parse_str(&String::from_utf8_lossy(&schema)).map_err(|cause| cause.to_string())?;
    let reader = GenericDatumReader::builder(&schema).build().map_err(|cause| cause.to_string())?;
    let (mut content, mut instants) = (block.sized(8)?, Vec::new());
    let (_version, records) = (content.number(4)?, content.number(4)?);
    for _ in 0..records {
        let entry = json(reader.read_value(&mut content.sized(4)?.0).map_err(|cause| cause.to_string())?);
        let stage = match entry["actionState"].as_str() {
            Some("REQUESTED") => Stage::Requested,
            Some("INFLIGHT") => Stage::Inflight,
            _ => Stage::Completed,
        };
        let (Some(time), Some(action)) = (text(&entry["commitTime"]), text(&entry["actionType"])) else { continue };
        instants.push(Instant { time, completion: None, action, stage, files: Vec::new() });
    }
    Ok(instants)
}

/// What is left to read.
struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], String> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or("a block is cut short")?;
        self.0 = rest;
        Ok(taken)
    }

    /// Big-endian, of `width` bytes.
    fn number(&mut self, width: usize) -> Result<u64, String> {
        Ok(self.take(width)?.iter().fold(0, |number, byte| (number << 8) | u64::from(*byte)))
    }

    /// As many bytes as the next number says.
    fn sized(&mut self, width: usize) -> Result<Self, String> {
        let length = usize::try_from(self.number(width)?).unwrap_or(usize::MAX);
        self.take(length).map(Self)
    }
}
