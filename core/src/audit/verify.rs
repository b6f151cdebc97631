//! Recomputes the hash chain, through the sealed segments and then the database.

use lakeward_model::{Actor, Permission, RecordedFiles, Result, Verification};
use lakeward_table::observe::recorded_files;
use serde::Deserialize;

use super::segments::segments_of;
use crate::{
    Evidence,
    access::somewhere,
    state::{GENESIS, Link, State, chain, stays_when_sealed},
};

const READ_AT_ONCE: u64 = 1000;

impl Evidence {
    /// Recomputes every hash in the chain.
    pub fn verify_ledger(&self, actor: &Actor) -> Result<Verification> {
        somewhere(actor, Permission::Auditor)?;
        self.verify(&self.state, |_| {})
    }

    /// `intact` hears of each entry that holds, in order.
    pub(super) fn verify(&self, state: &State, intact: impl FnMut(&Link)) -> Result<Verification> {
        let _no_sealing = state.file().exists().then(|| state.turn("sealing")).transpose()?;
        self.verify_in_turn(state, intact)
    }

    pub(super) fn verify_in_turn(&self, state: &State, mut intact: impl FnMut(&Link)) -> Result<Verification> {
        let mut walked = Verification { entries: 0, head: None, broken: None };
        let mut follow = |walked: &mut Verification, links: Vec<Link>| {
            for link in links {
                if let Some(fault) = fault(walked, &link) {
                    walked.broken = Some(format!("Entry {} {fault}.", walked.entries + 1));
                    return;
                }
                intact(&link);
                (walked.entries, walked.head) = (link.sequence, Some(link.hash));
            }
        };
        // A record that cannot be read is named below, when the walk reaches it.
        for segment in segments_of(state).unwrap_or_default() {
            match self.read_segment(&segment) {
                Ok(links) => {
                    let kept = state.links(segment.first, links.len() as u64, None)?;
                    let kept = kept.iter().filter(|link| link.sequence <= segment.last);
                    walked.broken = first_difference(kept, &links);
                    if walked.broken.is_none() {
                        follow(&mut walked, links);
                    }
                }
                Err(cause) => walked.broken = Some(format!("Entry {} cannot be checked. {cause}", walked.entries + 1)),
            }
            if walked.broken.is_some() {
                return Ok(walked);
            }
        }
        while walked.broken.is_none() {
            match state.links(walked.entries + 1, READ_AT_ONCE, None)? {
                links if links.is_empty() => break,
                links => follow(&mut walked, links),
            }
        }
        Ok(walked)
    }
}

fn fault(before: &Verification, link: &Link) -> Option<&'static str> {
    let (expected, content) = (before.entries + 1, link.content());
    if link.sequence != expected {
        Some("is missing")
    } else if chain(&link.previous_hash, &link.record) != link.hash {
        Some("was altered: its content does not match its hash")
    } else if content["sequence"] != expected || link.previous_hash != before.head.as_deref().unwrap_or(GENESIS) {
        Some("does not follow the entry before it")
    } else if !has_its_files(&content, &link.files) {
        Some("was altered: the files that are kept with it do not match their digest")
    } else {
        None
    }
}

pub(super) fn has_its_files(record: &serde_json::Value, files: &[lakeward_table::observe::FileEvent]) -> bool {
    let stated =
        if record["observation"].is_null() { &record["deleted_files"] } else { &record["observation"]["files"] };
    // The counts too, since a line feed within a path would pass the digest for two lines.
    if stated.is_null() {
        files.is_empty()
    } else {
        RecordedFiles::deserialize(stated).is_ok_and(|stated| stated == recorded_files(files))
    }
}

/// The database keeps copies of some sealed entries, which must be exactly those.
fn first_difference<'a>(mut kept: impl Iterator<Item = &'a Link>, sealed: &[Link]) -> Option<String> {
    let differing =
        sealed.iter().filter(|link| stays_when_sealed(&link.content())).find(|link| kept.next() != Some(link));
    let sequence = differing.map(|link| link.sequence).or_else(|| kept.next().map(|link| link.sequence))?;
    Some(format!("Entry {sequence} was altered: the database and its segment differ."))
}
