//! Takes one commit back from the rows that share one identity. Nothing here reads or writes.

use std::collections::HashMap;

use lakeward_model::{ConflictKind, OnConflict};

use super::{history::Relation, later_deletes::Verdict, row::Row};

/// A row that the commit removed or added.
#[derive(Clone)]
pub(super) struct Net {
    pub(super) row: Row,
    /// It meets the request's condition.
    pub(super) is_selected: bool,
    pub(super) verdict: Verdict,
    /// A later overwrite that may have loaded it again, so that it would be missed there.
    pub(super) reloaded_in: Option<usize>,
}

/// The rows of one identity around the commit.
#[derive(Default)]
pub(super) struct Sides {
    pub(super) removed: Vec<Net>,
    pub(super) added: Vec<Net>,
    /// Those that were there before it and after it.
    pub(super) others: Vec<Net>,
}

/// A row that the table has now, or would have once the newer commits are taken back.
pub(super) struct Live {
    pub(super) row: Row,
    /// Its position among the rows that the table has now.
    pub(super) origin: Option<usize>,
    /// It still lies where a commit that is taken back put it.
    pub(super) is_in_place: bool,
}

/// A later step has changed the number of the identity's rows.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub(super) step: usize,
    pub(super) relation: Relation,
    pub(super) rows: i64,
}

pub(super) struct Conflict {
    pub(super) kind: ConflictKind,
    pub(super) step: Option<usize>,
    pub(super) rows: u64,
    /// Before the commit, after it, and now.
    pub(super) states: [Option<Row>; 3],
}

/// What came of it, besides the changes to the live rows.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) conflicts: Vec<Conflict>,
    pub(super) already_back: u64,
    pub(super) stay_deleted: u64,
    /// Those in which a row that changes back does not become what it was.
    pub(super) kept_cells: Vec<usize>,
    /// The rows that the commit added under this identity, unless all are as they were.
    pub(super) departed: Vec<Row>,
    /// If an added row is gone: the steps that may have taken it. There may be none.
    pub(super) vanished_in: Option<Vec<usize>>,
}

pub(super) struct Choices {
    /// Only changes of these cells are taken back.
    pub(super) cells: Option<Vec<usize>>,
    pub(super) on_conflict: Option<OnConflict>,
}

impl Sides {
    /// Sets aside the rows that the commit only carried along.
    pub(super) fn cancel(&mut self) {
        if !self.removed.is_empty() && !self.added.is_empty() {
            let mut removed = Pool::of(self.removed.iter().map(|net| &net.row));
            let pairs: Vec<Option<usize>> = self.added.iter().map(|net| removed.take(&net.row)).collect();
            let (mut unpaired, mut pairs) = (removed.marks().into_iter(), pairs.into_iter());
            self.removed.retain(|_| unpaired.next().unwrap_or(true));
            self.others.extend(self.added.extract_if(.., |_| pairs.next().flatten().is_some()));
        }
    }

    /// Sets aside those that the request leaves out. Of an update, either row may meet its condition.
    pub(super) fn select(&mut self) {
        let is_update = !self.removed.is_empty() && !self.added.is_empty();
        if !is_update || !self.removed.iter().chain(&self.added).any(|net| net.is_selected) {
            self.removed.retain(|net| net.is_selected);
            self.others.extend(self.added.extract_if(.., |net| !net.is_selected));
        }
    }

    /// Whether different rows shared the identity before the commit, or among those that it added.
    pub(super) fn has_repeats(&self) -> bool {
        !are_alike(rows(&self.removed).chain(rows(&self.others))) || !are_alike(rows(&self.added))
    }
}

/// What has become of the rows that were there after the commit, by the events alone.
#[derive(Default)]
struct Fate {
    /// Still there: of those that it added, of the others, and of those that came since.
    own: usize,
    older: usize,
    newer: usize,
    own_lost: usize,
    older_lost: usize,
    removed_in: Vec<usize>,
    has_inserts: bool,
    /// The step that deleted the last of them, unless that was taken back.
    emptied_by: Option<usize>,
}

impl Fate {
    /// Equal rows cannot be told apart. A delete counts as taking the commit's own first, so that no revert takes
    /// another in its place.
    fn of(sides: &Sides, events: &[Event]) -> Self {
        let mut fate = Self { own: sides.added.len(), older: sides.others.len(), ..Self::default() };
        for event in events {
            let mut rows = event.rows.unsigned_abs() as usize;
            let mut take = |from: &mut usize| {
                let taken = rows.min(*from);
                (*from, rows) = (*from - taken, rows - taken);
                taken
            };
            if event.rows > 0 {
                if event.relation == Relation::TakesBackLater {
                    fate.own += take(&mut fate.own_lost);
                    fate.older += take(&mut fate.older_lost);
                    fate.emptied_by = None;
                }
                *(if event.relation == Relation::TakesBackEarlier { &mut fate.older } else { &mut fate.newer }) += rows;
                fate.has_inserts |= event.relation == Relation::Ordinary;
                continue;
            }
            match event.relation {
                Relation::TakesBackEarlier => _ = take(&mut fate.older) + take(&mut fate.newer),
                Relation::TakesBackLater => _ = take(&mut fate.newer),
                Relation::Ordinary | Relation::TakesBackSame => {}
            }
            fate.own_lost += take(&mut fate.own);
            fate.older_lost += take(&mut fate.older);
            take(&mut fate.newer);
            fate.removed_in.push(event.step);
            if event.relation == Relation::Ordinary && fate.own + fate.older + fate.newer == 0 {
                fate.emptied_by = Some(event.step);
            }
        }
        fate
    }
}

/// `events` are those after the commit, in their order.
pub(super) fn take_back(sides: &Sides, events: &[Event], live: &mut Vec<Live>, choices: &Choices) -> Findings {
    let is_update = !sides.removed.is_empty() && !sides.added.is_empty();
    if !is_update && (choices.cells.is_some() || sides.removed.len() + sides.added.len() == 0) {
        return Findings::default();
    }
    let mut merge = Merge::sort_out(sides, Fate::of(sides, events), std::mem::take(live), choices);
    let is_pairwise = sides.removed.len() == sides.added.len() && merge.is_uniform && are_alike(rows(&sides.removed));
    if merge.is_obscure {
        merge.give_up();
    } else if sides.removed.is_empty() {
        merge.remove_added();
    } else if sides.added.is_empty() {
        merge.return_removed();
    } else if is_pairwise {
        merge.change_back();
    } else {
        merge.exchange();
    }
    *live = [merge.untouched, merge.intact, merge.rest].into_iter().flatten().collect();
    merge.findings
}

struct Merge<'a> {
    sides: &'a Sides,
    fate: Fate,
    choices: &'a Choices,
    /// The live rows: the others as they were, the added ones as they were, and all else.
    untouched: Vec<Live>,
    intact: Vec<Live>,
    rest: Vec<Live>,
    /// How many of the rest are added ones that have changed.
    altered: usize,
    /// All the rows after the commit were equal.
    is_uniform: bool,
    /// They were not, and rows have both gone and come since.
    is_obscure: bool,
    findings: Findings,
}

impl<'a> Merge<'a> {
    fn sort_out(sides: &'a Sides, fate: Fate, mut live: Vec<Live>, choices: &'a Choices) -> Self {
        let is_uniform = are_alike(rows(&sides.added).chain(rows(&sides.others)));
        // Of equal rows, the commit's own come last, so that those are the ones to go.
        let own_id = sides.added.first().and_then(|net| net.row.id());
        live.sort_by_key(|live| (own_id.is_some() && live.row.id() == own_id, live.is_in_place));
        let (older, own): (Vec<&Row>, Vec<&Row>) = if is_uniform {
            let twin = rows(&sides.others).chain(rows(&sides.added)).chain(rows(&sides.removed)).next();
            let twins = |count: usize| twin.into_iter().flat_map(|row| vec![row; count]).collect();
            (twins(fate.older), twins(fate.own))
        } else if fate.emptied_by.is_some() {
            Default::default()
        } else {
            (rows(&sides.others).collect(), rows(&sides.added).collect())
        };
        let mut places = vec![2; live.len()];
        let mut pool = Pool::of(live.iter().map(|live| &live.row));
        older.iter().filter_map(|row| pool.take_first(row)).for_each(|at| places[at] = 0);
        own.iter().filter_map(|row| pool.take(row)).for_each(|at| places[at] = 1);
        let mut sorted: [Vec<Live>; 3] = Default::default();
        live.into_iter().zip(places).for_each(|(live, place)| sorted[place].push(live));
        let [untouched, intact, rest] = sorted;

        let older_rest = if is_uniform { rest.len() } else { rest.len().saturating_sub(fate.newer) };
        let altered = (own.len() - intact.len()).min(older_rest);
        let is_obscure = !is_uniform && !own.is_empty() && fate.has_inserts && !fate.removed_in.is_empty();
        let vanished_in = (intact.len() + altered < sides.added.len()).then(|| fate.removed_in.clone());
        let findings = Findings { vanished_in, ..Findings::default() };
        Self { sides, fate, choices, untouched, intact, rest, altered, is_uniform, is_obscure, findings }
    }

    /// Notes a conflict, and says whether the earlier side wins.
    fn conflict(
        &mut self,
        kind: ConflictKind,
        step: Option<usize>,
        rows: usize,
        earlier: Option<&Row>,
        now: Option<Row>,
    ) -> bool {
        let states = [earlier.cloned(), self.sides.added.first().map(|net| net.row.clone()), now];
        self.findings.conflicts.push(Conflict { kind, step, rows: rows as u64, states });
        self.choices.on_conflict == Some(OnConflict::TakeEarlier)
    }

    fn bring_back(&mut self, row: &Row) {
        self.untouched.push(Live { row: row.clone(), origin: None, is_in_place: false });
    }

    /// Whether it is clear which of the rest are the added rows that have changed.
    fn knows_altered(&self) -> bool {
        self.altered == 0 || self.altered == self.rest.len() || are_alike(self.rest.iter().map(|live| &live.row))
    }

    fn remove_added(&mut self) {
        let sides = self.sides;
        if self.intact.len() < sides.added.len() {
            self.findings.departed = rows(&sides.added).cloned().collect();
        }
        // The key's older rows may have been deleted because of the added one, as by a removal of duplicates.
        let has_ousted = !sides.others.is_empty() && self.untouched.is_empty() && !self.fate.removed_in.is_empty();
        if !self.knows_altered() || (has_ousted && !self.is_uniform && !self.intact.is_empty() && self.rest.is_empty())
        {
            return self.give_up();
        }
        let reload = sides.added.iter().find_map(|net| net.reloaded_in).filter(|_| !self.intact.is_empty());
        let now = self.intact.first().map(|live| live.row.clone());
        if reload.is_none() || self.conflict(ConflictKind::AddedThenChanged, reload, self.intact.len(), None, now) {
            self.intact.clear();
        }
        if self.altered > 0 {
            let now = self.rest.last().map(|live| live.row.clone());
            if self.conflict(ConflictKind::AddedThenChanged, None, self.altered, None, now) {
                self.rest.truncate(self.rest.len() - self.altered);
            }
        }
    }

    fn return_removed(&mut self) {
        let (sides, mut pool) = (self.sides, Pool::of(self.rest.iter().map(|live| &live.row)));
        let missing: Vec<&Net> = sides.removed.iter().filter(|net| pool.take(&net.row).is_none()).collect();
        let mut marks = pool.marks().into_iter();
        self.untouched.extend(self.rest.extract_if(.., |_| marks.next() == Some(false)));
        let (deleted, missing): (Vec<&Net>, _) =
            missing.iter().partition(|net| matches!(net.verdict, Verdict::Deleted(_)));
        self.findings.already_back = (sides.removed.len() - deleted.len() - missing.len()) as u64;
        self.findings.stay_deleted = deleted.len() as u64;

        // An older row that has only been updated does not take the key.
        let is_taken =
            !self.rest.is_empty() && (sides.others.is_empty() || self.fate.newer as u64 > self.findings.already_back);
        if is_taken && !missing.is_empty() && (!sides.others.is_empty() || sides.has_repeats()) {
            return self.give_up();
        }
        for Net { row, verdict, .. } in missing {
            let suspect = if let Verdict::Suspected(step) = verdict { Some(*step) } else { self.fate.emptied_by };
            let returns = if is_taken {
                let now = self.rest.first().map(|live| live.row.clone());
                let wins = self.conflict(ConflictKind::KeyTaken, None, 1, Some(row), now);
                self.rest.retain(|_| !wins);
                wins
            } else {
                suspect.is_none() || self.conflict(ConflictKind::MayBeDeleted, suspect, 1, Some(row), None)
            };
            if returns {
                self.bring_back(row);
            }
        }
    }

    fn change_back(&mut self) {
        if !self.knows_altered() {
            return self.give_up();
        }
        let (old, bad) = (&self.sides.removed[0], &self.sides.added[0]);
        let is_wanted = |at: &usize| self.choices.cells.as_ref().is_none_or(|cells| cells.contains(at));
        let cells: Vec<usize> =
            (0..old.row.own()).filter(|at| old.row.cell(*at) != bad.row.cell(*at)).filter(is_wanted).collect();
        if cells.is_empty() {
            return;
        }
        let mut targets = self.rest.split_off(self.rest.len() - self.altered);
        if self.choices.cells.is_none() {
            // The old row was loaded again beside the bad one.
            let reloaded =
                self.rest.iter().filter(|live| live.row.value() == old.row.value()).count().min(self.intact.len());
            self.intact.truncate(self.intact.len() - reloaded);
            self.findings.already_back = reloaded as u64;
        }
        targets.append(&mut self.intact);
        self.findings.stay_deleted = (self.sides.added.len() - targets.len()) as u64 - self.findings.already_back;
        // A row that came after the delete of its key is another row, but it may have been made from this one.
        let is_heir = self.fate.own == 0;
        if is_heir {
            let has_bad_cell = |live: &mut Live| cells.iter().any(|at| live.row.cell(*at) == bad.row.cell(*at));
            targets.extend(self.rest.extract_if(.., has_bad_cell));
            self.findings.stay_deleted = self.findings.stay_deleted.saturating_sub(targets.len() as u64);
        }
        for mut live in targets {
            let wrong = cells.iter().copied().filter(|at| live.row.cell(*at) != old.row.cell(*at));
            let (mut taken, disputed): (Vec<_>, Vec<_>) =
                wrong.partition(|at| !is_heir && live.row.cell(*at) == bad.row.cell(*at));
            let now = Some(live.row.clone());
            match (old.verdict, bad.verdict) {
                _ if taken.is_empty() && disputed.is_empty() => {}
                // The delete missed the row only because of the bad values.
                (Verdict::Deleted(step), Verdict::Spared | Verdict::Suspected(_)) if !taken.is_empty() => {
                    match self.conflict(ConflictKind::MayBeDeleted, Some(step), 1, Some(&old.row), now) {
                        true => taken.extend(disputed),
                        false => taken.clear(),
                    }
                }
                _ if disputed.is_empty() => {}
                _ => {
                    if self.conflict(ConflictKind::ChangedAgain, None, 1, Some(&old.row), now) {
                        taken.extend(disputed);
                    }
                }
            }
            live.row = live.row.taking(&taken, &old.row);
            if !taken.is_empty() {
                self.findings
                    .kept_cells
                    .extend((0..old.row.own()).filter(|at| live.row.cell(*at) != old.row.cell(*at)));
            }
            self.intact.push(live);
        }
    }

    /// Several different rows replaced several others, so there are no cells to compare.
    fn exchange(&mut self) {
        let sides = self.sides;
        let mut pool = Pool::of(self.rest.iter().map(|live| &live.row));
        let is_back = self.intact.is_empty() && sides.removed.iter().all(|net| pool.take(&net.row).is_some());
        let is_spared = sides.removed.iter().all(|net| net.verdict == Verdict::Spared);
        if is_back {
            self.findings.already_back = sides.removed.len() as u64;
        } else if self.untouched.len() + self.intact.len() + self.rest.len() == 0 {
            self.findings.stay_deleted = sides.removed.len() as u64;
        } else if self.intact.len() == sides.added.len()
            && self.rest.is_empty()
            && is_spared
            && self.choices.cells.is_none()
        {
            self.intact.clear();
            sides.removed.iter().for_each(|net| self.bring_back(&net.row));
        } else {
            self.give_up();
        }
    }

    fn give_up(&mut self) {
        let sides = self.sides;
        let now = self.rest.iter().chain(&self.intact).next().map(|live| live.row.clone());
        let (count, earlier) = (sides.removed.len().max(sides.added.len()), rows(&sides.removed).next());
        (self.findings.already_back, self.findings.stay_deleted) = (0, 0);
        if self.conflict(ConflictKind::Ambiguous, None, count, earlier, now) && self.choices.cells.is_none() {
            [&mut self.untouched, &mut self.intact, &mut self.rest].into_iter().for_each(Vec::clear);
            let earlier = sides.others.iter().chain(&sides.removed);
            earlier.filter(|net| !matches!(net.verdict, Verdict::Deleted(_))).for_each(|net| self.bring_back(&net.row));
        }
    }
}

fn rows(nets: &[Net]) -> impl Iterator<Item = &Row> {
    nets.iter().map(|net| &net.row)
}

fn are_alike<'a>(mut rows: impl Iterator<Item = &'a Row>) -> bool {
    rows.next().is_none_or(|first| rows.all(|row| row.value() == first.value()))
}

/// Rows from which equal ones are taken, one at a time.
pub(super) struct Pool<'a> {
    values: Vec<&'a [u8]>,
    is_free: Vec<bool>,
    /// Only for many rows.
    index: HashMap<&'a [u8], std::collections::VecDeque<usize>>,
}

impl<'a> Pool<'a> {
    const MOST_UNINDEXED: usize = 8;

    pub(super) fn of(rows: impl Iterator<Item = &'a Row>) -> Self {
        let values: Vec<&[u8]> = rows.map(Row::value).collect();
        let mut index: HashMap<_, std::collections::VecDeque<usize>> = HashMap::new();
        if values.len() > Self::MOST_UNINDEXED {
            values.iter().enumerate().for_each(|(at, value)| index.entry(*value).or_default().push_back(at));
        }
        Self { is_free: vec![true; values.len()], values, index }
    }

    /// The position of the last such row that is still free.
    pub(super) fn take(&mut self, row: &Row) -> Option<usize> {
        self.take_from(row, true)
    }

    fn take_first(&mut self, row: &Row) -> Option<usize> {
        self.take_from(row, false)
    }

    fn take_from(&mut self, row: &Row, last: bool) -> Option<usize> {
        let at = if self.index.is_empty() {
            let mut equal = (0..self.values.len()).filter(|at| self.is_free[*at] && self.values[*at] == row.value());
            if last { equal.next_back() } else { equal.next() }
        } else {
            let equal = self.index.get_mut(row.value())?;
            if last { equal.pop_back() } else { equal.pop_front() }
        }?;
        self.is_free[at] = false;
        Some(at)
    }

    /// For each row, whether it is still free.
    pub(super) fn marks(self) -> Vec<bool> {
        self.is_free
    }
}
