//! The sorted records of one identity, and their merge across all the commits that are taken back.

use std::collections::{BTreeMap, BTreeSet};

use lakeward_model::Result;

use super::{
    Columns,
    history::{History, Relation},
    later_deletes::Verdict,
    outcome::{Outcome, Place},
    row::Row,
    three_way::{Choices, Event, Live, Net, Pool, Sides, take_back},
};

/// What a merge has learnt of how far its identity can be trusted.
#[derive(Default)]
pub(super) struct Doubts {
    pub(super) identities: u64,
    pub(super) with_repeats: u64,
    /// Whether a commit both removed and added rows.
    pub(super) has_updates: bool,
    /// The steps that may have taken an added row. `None` stands for a loss that no step explains.
    pub(super) vanished_in: BTreeSet<Option<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Removed,
    Added,
    Other,
    Now,
    Deleted,
    Inserted,
}

/// What a record says besides its row.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) role: Role,
    /// The position of an undo, of a file that the table has now, or of a step.
    pub(super) index: usize,
    pub(super) position: u64,
    /// Whether a net row is selected, or a live one is in place.
    pub(super) flag: bool,
    pub(super) verdict: Verdict,
    pub(super) reloaded_in: Option<usize>,
}

#[derive(Default)]
pub(super) struct Group {
    sides: BTreeMap<usize, Sides>,
    now: Vec<(Header, Row)>,
    events: BTreeMap<usize, i64>,
    pub(super) bytes: u64,
}

impl Header {
    const ROLES: [Role; 6] = [Role::Removed, Role::Added, Role::Other, Role::Now, Role::Deleted, Role::Inserted];
    const BYTES: usize = 23;

    pub(super) fn new(role: Role, index: usize) -> Self {
        Self { role, index, position: 0, flag: false, verdict: Verdict::Spared, reloaded_in: None }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        let (verdict, step) = match self.verdict {
            Verdict::Spared => (0, 0),
            Verdict::Suspected(step) => (1, step),
            Verdict::Deleted(step) => (2, step),
        };
        out.extend_from_slice(&[self.role as u8, self.flag.into(), verdict]);
        let reload = self.reloaded_in.map_or(0, |step| step + 1);
        out.extend([self.index, step, reload].into_iter().flat_map(|number| (number as u32).to_le_bytes()));
        out.extend_from_slice(&self.position.to_le_bytes());
    }

    fn read(bytes: &[u8]) -> Self {
        let [index, step, reload] =
            [3, 7, 11].map(|at| u32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte])) as usize);
        Self {
            role: Self::ROLES[usize::from(bytes[0])],
            index,
            position: u64::from_le_bytes(std::array::from_fn(|byte| bytes[15 + byte])),
            reloaded_in: reload.checked_sub(1),
            flag: bytes[1] == 1,
            verdict: [Verdict::Spared, Verdict::Suspected(step), Verdict::Deleted(step)][usize::from(bytes[2])],
        }
    }
}

impl Group {
    pub(super) fn add(&mut self, payload: &[u8]) {
        let header = Header::read(payload);
        let row = || Row::from_bytes(&payload[Header::BYTES..]);
        let net =
            || Net { row: row(), is_selected: header.flag, verdict: header.verdict, reloaded_in: header.reloaded_in };
        self.bytes += (payload.len() + size_of::<(Header, Row)>()) as u64;
        match header.role {
            Role::Removed => self.sides.entry(header.index).or_default().removed.push(net()),
            Role::Added => self.sides.entry(header.index).or_default().added.push(net()),
            Role::Other => self.sides.entry(header.index).or_default().others.push(net()),
            Role::Now => self.now.push((header, row())),
            Role::Deleted => *self.events.entry(header.index).or_default() -= 1,
            Role::Inserted => *self.events.entry(header.index).or_default() += 1,
        }
    }
}

/// Takes the commits back from each identity's rows, the newest first.
pub(super) struct Merger<'a> {
    choices: &'a Choices,
    history: &'a History,
    /// For each undo: its step, how the steps stand to that, and whether it has removed and added rows.
    undos: Vec<(Option<usize>, Vec<Relation>, [bool; 2])>,
    pub(super) outcome: Outcome,
    pub(super) doubts: Doubts,
}

impl<'a> Merger<'a> {
    /// `steps` are those of the undos.
    pub(super) fn new(
        columns: &Columns,
        history: &'a History,
        steps: impl Iterator<Item = Option<usize>>,
        choices: &'a Choices,
    ) -> Result<Self> {
        let undos = steps.map(|step| (step, history.relations_to(step), [false; 2])).collect();
        Ok(Self { choices, history, undos, outcome: Outcome::new(columns)?, doubts: Doubts::default() })
    }

    pub(super) fn merge(&mut self, Group { mut sides, mut now, mut events, .. }: Group) -> Result<()> {
        for (at, sides) in &sides {
            if let Some(step) = self.undos[*at].0.filter(|_| sides.added.len() != sides.removed.len()) {
                events.insert(step, sides.added.len() as i64 - sides.removed.len() as i64);
            }
        }
        // Files are read side by side, and the same plan must come out each time.
        now.sort_by_key(|(header, _)| (std::cmp::Reverse(header.index), header.position));
        let alive = |(at, (header, row)): (usize, &(Header, Row))| Live {
            row: row.clone(),
            origin: Some(at),
            is_in_place: header.flag,
        };
        let mut live: Vec<Live> = now.iter().enumerate().map(alive).collect();
        let mut taken_back: Vec<Event> = Vec::new();
        for (at, sides) in sides.iter_mut().rev() {
            let (step, relations, has_sides) = &mut self.undos[*at];
            [&mut sides.removed, &mut sides.added, &mut sides.others]
                .into_iter()
                .for_each(|nets| nets.sort_by(|a, b| a.row.cells().cmp(b.row.cells())));
            sides.cancel();
            if sides.removed.is_empty() && sides.added.is_empty() {
                continue;
            }
            *has_sides = [has_sides[0] || !sides.removed.is_empty(), has_sides[1] || !sides.added.is_empty()];
            self.doubts.has_updates |= *has_sides == [true; 2];
            self.doubts.identities += 1;
            self.doubts.with_repeats += u64::from(sides.has_repeats());
            sides.select();

            let later = events.iter().filter(|(later, rows)| Some(**later) > *step && **rows != 0);
            let later = later.map(|(step, rows)| Event { step: *step, relation: relations[*step], rows: *rows });
            let before = live.len() as i64;
            let findings =
                take_back(sides, &Vec::from_iter(later.chain(taken_back.iter().copied())), &mut live, self.choices);
            let rows = live.len() as i64 - before;
            if let Some(step) = step.filter(|_| rows != 0) {
                taken_back.push(Event { step, relation: Relation::TakesBackLater, rows });
            }
            match &findings.vanished_in {
                Some(steps) if steps.is_empty() => _ = self.doubts.vanished_in.insert(None),
                steps => self.doubts.vanished_in.extend(steps.iter().flatten().copied().map(Some)),
            }
            self.outcome.note(findings, self.history)?;
        }
        self.record(&now, live)
    }

    fn record(&mut self, now: &[(Header, Row)], live: Vec<Live>) -> Result<()> {
        let place = |header: &Header| Place { file: header.index, position: header.position };
        let (mut stays, mut returning) = (vec![false; now.len()], Vec::new());
        for Live { row, origin, .. } in live {
            let Some(at) = origin else {
                returning.push(row);
                continue;
            };
            stays[at] = true;
            if row.value() != now[at].1.value() {
                self.outcome.change(place(&now[at].0), &now[at].1, &row)?;
            }
        }
        // A row that would both leave and return stays where it is.
        let mut pool = Pool::of(returning.iter());
        for ((header, row), _) in now.iter().zip(stays).filter(|(_, stays)| !stays) {
            if pool.take(row).is_none() {
                self.outcome.remove(place(header), row)?;
            }
        }
        let marks = pool.marks();
        returning
            .iter()
            .zip(marks)
            .filter(|(_, is_free)| *is_free)
            .try_for_each(|(row, _)| self.outcome.bring_back(row))
    }
}
