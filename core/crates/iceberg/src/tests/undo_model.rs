//! Random histories beside a model in which every row has an identity that the table does not show.
//! Each revert must give the model's rows, or name a conflict that the model has too.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arrow_array::{ArrayRef, Float64Array, Int64Array, StringArray};
use lakeward_model::{Asked, ConflictKind, OnConflict, RefKind, Request, RevertRequest};
use lakeward_storage::Unmonitored;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use super::{lake::*, random_histories::each_seed};
use crate::{TableDefinition, Write};

const STEPS: usize = 14;
/// Of the columns `p`, `a` and `f`.
const CELLS: [&[&str]; 3] = [&["x", "y", "z"], &["null", "1", "2", "3"], &["null", "NaN", "0.5", "1.5"]];
const NAMES: [&str; 3] = ["p", "a", "f"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    id: i64,
    cells: [&'static str; 3],
}

/// By identity.
type Rows = BTreeMap<u64, Row>;

struct Commit {
    id: i64,
    before: Rows,
    after: Rows,
    /// The position of each commit that it takes back.
    reverts: Vec<usize>,
    is_undone: bool,
    is_retained: bool,
}

struct Model {
    random: StdRng,
    lake: Lake,
    rows: Rows,
    commits: Vec<Commit>,
    numbers: std::ops::RangeFrom<u64>,
    story: Vec<String>,
}

/// What taking commits back gives, if the later side wins every conflict or the earlier one does.
struct Expected {
    rows: Rows,
    has_conflict: bool,
    returns_rows: bool,
}

impl Model {
    fn new(seed: u64) -> Self {
        let version = 1 + (seed % 3) as u8;
        let fields =
            json!([field(1, "id", "long"), field(2, "p", "string"), field(3, "a", "long"), field(4, "f", "double")]);
        let mut lake = Lake::in_folder(&TableDefinition { fields, ..definition(version) });
        if seed % 4 == 3 {
            // Small enough to make the sort spill, and large enough for one key's rows.
            lake = lake.with_memory(8 << 10);
        }
        let story = vec![format!("seed {seed}, format version {version}")];
        Self { random: StdRng::seed_from_u64(seed), lake, rows: Rows::new(), commits: Vec::new(), numbers: 0.., story }
    }

    fn step(&mut self) -> &'static str {
        match self.random.random_range(0..20) {
            _ if self.rows.len() < 4 => self.load(),
            0..2 => self.load(),
            2 => self.load_again(),
            3..6 => self.delete(),
            6..10 => self.update(),
            10..12 => {
                self.lake.run(&rewrite_all()).unwrap();
                "compacted"
            }
            12 => self.evolve(),
            13 => self.expire(),
            _ => self.revert(),
        }
    }

    fn note(&mut self, id: i64, after: Rows, reverts: Vec<usize>, what: String) {
        self.story.push(format!("{}: {what}", self.commits.len()));
        let before = std::mem::replace(&mut self.rows, after.clone());
        self.commits.push(Commit { id, before, after, reverts, is_undone: false, is_retained: true });
        let mut undone = BTreeSet::<usize>::new();
        for (at, commit) in self.commits.iter_mut().enumerate().rev() {
            commit.is_undone = undone.contains(&at);
            undone.extend(commit.reverts.iter().filter(|_| !commit.is_undone));
        }
        self.verify();
    }

    fn verify(&self) {
        let mut expected: Vec<_> =
            self.rows.values().map(|row| format!("{} {}", row.id, row.cells.join(" "))).collect();
        expected.sort();
        assert_eq!(
            self.lake.select("main", &["id", "p", "a", "f"], "").unwrap(),
            expected,
            "{}",
            self.story.join("\n")
        );
        if self.lake.table().metadata.format_version > 2 {
            let ids = self.lake.select("main", &["_row_id"], "").unwrap();
            assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len(), "{}", self.story.join("\n"));
        }
    }

    fn append(&mut self, rows: Vec<Row>) {
        let (id, mut after) = (self.lake.write(&batch(&rows)), self.rows.clone());
        after.extend(self.numbers.by_ref().zip(rows.clone()));
        self.note(id, after, Vec::new(), format!("append {rows:?}"));
    }

    fn load(&mut self) -> &'static str {
        let mut row = || Row {
            id: self.numbers.next().unwrap() as i64,
            cells: CELLS.map(|choices| *choices.choose(&mut self.random).unwrap()),
        };
        let rows = vec![row(), row(), row(), row()];
        self.append(rows);
        "loaded"
    }

    /// True duplicates of rows that are there.
    fn load_again(&mut self) -> &'static str {
        let rows = Vec::from_iter(self.rows.values().cloned()).sample(&mut self.random, 2).cloned().collect();
        self.append(rows);
        "loaded again"
    }

    /// A condition that some row meets, and the rows that do.
    fn condition(&mut self) -> (String, Rows) {
        let (row, column) = (
            Vec::from_iter(self.rows.values()).choose(&mut self.random).copied().unwrap().clone(),
            self.random.random_range(0..5),
        );
        let sql = match row.cells.get(column) {
            None => format!("id = {}", row.id),
            Some(&"null") => format!("{} IS NULL", NAMES[column]),
            Some(value) => format!("{} = '{value}'", NAMES[column]),
        };
        let meets = |other: &Row| {
            if column < NAMES.len() { other.cells[column] == row.cells[column] } else { other.id == row.id }
        };
        (sql, self.rows.clone().into_iter().filter(|(_, other)| meets(other)).collect())
    }

    /// By positions or by rewriting every file, which carries the other rows along. Neither keeps a row's id.
    fn replace(&mut self, sql: &str, gone: &Rows, new: &Rows) -> (i64, Rows) {
        let mut after = self.rows.clone();
        after.retain(|identity, _| !gone.contains_key(identity));
        after.extend(new.clone());
        let table = self.lake.table();
        if table.metadata.format_version == 1 || self.random.random() {
            let files = self.lake.live_files().into_iter().filter(|file| file.is_data()).collect();
            return (self.lake.replace(files, &batch(&Vec::from_iter(after.values().cloned()))), after);
        }
        self.lake.clock.advance(MINUTE_MS);
        table.delete_where(sql, &batch(&Vec::from_iter(new.values().cloned()))).unwrap();
        (self.lake.head(), after)
    }

    fn delete(&mut self) -> &'static str {
        let (sql, gone) = self.condition();
        let (id, after) = self.replace(&sql, &gone, &Rows::new());
        self.note(id, after, Vec::new(), format!("delete where {sql}"));
        "deleted"
    }

    fn update(&mut self) -> &'static str {
        let ((sql, old), column) = (self.condition(), self.random.random_range(0..NAMES.len()));
        let (value, mut new) = (*CELLS[column].choose(&mut self.random).unwrap(), old.clone());
        new.values_mut().for_each(|row| row.cells[column] = value);
        let (id, after) = self.replace(&sql, &old, &new);
        self.note(id, after, Vec::new(), format!("set {} = {value} where {sql}", NAMES[column]));
        "updated"
    }

    fn evolve(&mut self) -> &'static str {
        let metadata = self.lake.table().metadata;
        let change = match metadata.schema().fields.len() {
            _ if metadata.specs.len() == 1 && self.random.random() => "REPLACE PARTITION FIELD p WITH bucket(2, id)",
            4 => "ADD COLUMN note string",
            _ => "DROP COLUMN note",
        };
        self.lake.run(&Request::Evolve { changes: vec![change.to_owned()] }).unwrap();
        self.story.push(change.to_owned());
        "evolved"
    }

    /// One commit in the middle of the history. A revert that has expired could no longer say what it took back.
    fn expire(&mut self) -> &'static str {
        let at = self.random.random_range(0..self.commits.len());
        let (commit, is_all_ordinary) =
            (&self.commits[at], self.commits.iter().all(|commit| commit.reverts.is_empty()));
        if commit.id == self.lake.head() || !commit.is_retained || !is_all_ordinary {
            return "kept";
        }
        for snapshot in self.lake.snapshots().into_iter().filter(|snapshot| *snapshot != commit.id) {
            self.lake.add_ref(RefKind::Tag, &format!("kept-{}-{snapshot}", self.story.len()), snapshot);
        }
        if self.lake.run(&expire_only(&[commit.id])).is_err() {
            return "kept";
        }
        self.commits[at].is_retained = false;
        self.story.push(format!("expire {at}"));
        "expired"
    }

    fn expected(&self, chosen: &[usize], choice: Option<OnConflict>) -> Expected {
        let mut expected = Expected { rows: self.rows.clone(), has_conflict: false, returns_rows: false };
        let (rows, takes_earlier) = (&mut expected.rows, choice == Some(OnConflict::TakeEarlier));
        for Commit { before, after, .. } in chosen.iter().rev().map(|at| &self.commits[*at]) {
            for identity in BTreeSet::from_iter(before.keys().chain(after.keys())) {
                match (before.get(identity), after.get(identity), rows.get_mut(identity)) {
                    (None, Some(added), Some(now)) => {
                        expected.has_conflict |= now != added;
                        if now == added || takes_earlier {
                            rows.remove(identity);
                        }
                    }
                    (Some(old), None, now) => {
                        expected.has_conflict |= now.as_ref().is_some_and(|now| *now != old);
                        expected.returns_rows |= now.is_none();
                        if now.is_none() || takes_earlier {
                            rows.insert(*identity, old.clone());
                        }
                    }
                    (Some(old), Some(bad), Some(now)) => {
                        for at in (0..NAMES.len()).filter(|at| old.cells[*at] != bad.cells[*at]) {
                            let is_disputed = ![old.cells[at], bad.cells[at]].contains(&now.cells[at]);
                            expected.has_conflict |= is_disputed;
                            if !is_disputed || takes_earlier {
                                now.cells[at] = old.cells[at];
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
        expected
    }

    /// Whether the table cannot show which of two rows with one id a commit meant, as the model knows.
    fn hides_identities(&self, chosen: &[usize]) -> bool {
        let changed = |commit: &Commit| -> BTreeSet<i64> {
            let sides = [(&commit.before, &commit.after), (&commit.after, &commit.before)];
            sides
                .iter()
                .flat_map(|(own, other)| own.iter().filter(|(key, row)| other.get(key) != Some(row)))
                .map(|(_, row)| row.id)
                .collect()
        };
        let mut identities: BTreeMap<i64, BTreeSet<u64>> = BTreeMap::new();
        for (identity, row) in self.commits.iter().flat_map(|commit| &commit.after) {
            identities.entry(row.id).or_default().insert(*identity);
        }
        let by_reverts: BTreeSet<i64> =
            self.commits.iter().filter(|commit| !commit.reverts.is_empty()).flat_map(changed).collect();
        let is_shared = |id: &i64| identities[id].len() > 1;
        let (first, has_gap) = (chosen[0], self.commits.iter().any(|commit| !commit.is_retained));
        let again: BTreeSet<i64> = self.commits[first + 1..].iter().flat_map(changed).collect();
        let mut own = chosen.iter().flat_map(|at| changed(&self.commits[*at]));
        own.any(|id| {
            is_shared(&id) && (by_reverts.contains(&id) || (again.contains(&id) && (has_gap || chosen.len() > 1)))
        })
    }

    fn revert(&mut self) -> &'static str {
        let count = if self.random.random_ratio(1, 4) { 2 } else { 1 };
        let open = Vec::from_iter(
            (0..self.commits.len()).filter(|at| !self.commits[*at].is_undone && self.commits[*at].is_retained),
        );
        let mut chosen: Vec<usize> = open.sample(&mut self.random, count).copied().collect();
        chosen.sort_unstable();
        if chosen.is_empty() || self.hides_identities(&chosen) {
            return "left alone";
        }
        let mut ids = chosen.iter().map(|at| self.commits[*at].id.to_string());
        let key = self.random.random::<bool>().then(|| "id".to_owned());
        let mut request =
            RevertRequest { snapshot: ids.next().unwrap(), also: ids.collect(), key, ..RevertRequest::default() };
        let (mut outcome, mut withheld) = ("reverted", 0);
        let planned = loop {
            self.story.push(format!("plan {chosen:?} with {:?}, {:?}", request.key, request.on_conflict));
            let (story, expected) = (self.story.join("\n"), self.expected(&chosen, request.on_conflict));
            self.lake.clock.advance(MINUTE_MS);
            let planned = match self.lake.plan(&Request::Revert(request.clone())) {
                Err(error) if error.message.contains("has expired") => return "its parent has expired",
                planned => planned.unwrap_or_else(|error| panic!("{error}\n{story}")),
            };
            let kinds = planned.preview.rows.iter().flat_map(|effect| &effect.conflict_kinds);
            match planned.preview.question.as_ref().map(|question| &question.asks) {
                None if request.on_conflict.is_some() => break planned,
                None => {
                    assert!(!expected.has_conflict, "a conflict was missed\n{story}");
                    break planned;
                }
                Some(Asked::OnConflict) => {
                    if kinds.clone().any(|conflict| conflict.kind == ConflictKind::Ambiguous) {
                        assert!(self.has_shared_ids(), "no key is shared\n{story}");
                        return "ambiguous";
                    }
                    let (doubted, disputed): (Vec<_>, Vec<_>) =
                        kinds.partition(|conflict| conflict.kind == ConflictKind::MayBeDeleted);
                    assert!(disputed.is_empty() || expected.has_conflict, "{disputed:?} is no true conflict\n{story}");
                    assert!(
                        doubted.is_empty() || (expected.returns_rows && self.deletes_after(chosen[0])),
                        "{doubted:?}\n{story}"
                    );
                    withheld = doubted.len();
                    // The model does not guess which rows a later delete meant.
                    let keeps_later = doubted.is_empty() && self.random.random();
                    request.on_conflict =
                        Some(if keeps_later { OnConflict::KeepLater } else { OnConflict::TakeEarlier });
                    outcome = "reverted with a choice";
                }
                Some(_) => {
                    assert!(request.key.replace("id".to_owned()).is_none(), "{story}");
                    outcome = "reverted once a key was given";
                }
            }
        };
        let expected = self.expected(&chosen, request.on_conflict);
        if withheld == 0 {
            self.assert_nothing_erased_returns(&chosen, &expected.rows);
        }
        let has_committed = planned.apply(BTreeMap::new(), &Unmonitored).unwrap().metadata_file.is_some();
        if !has_committed {
            self.rows = expected.rows;
            self.verify();
            return "nothing left";
        }
        self.note(self.lake.head(), expected.rows, chosen.clone(), format!("revert {chosen:?}"));
        outcome
    }

    fn has_shared_ids(&self) -> bool {
        let is_shared = |rows: &Rows| BTreeSet::from_iter(rows.values().map(|row| row.id)).len() < rows.len();
        self.commits.iter().any(|commit| is_shared(&commit.after))
    }

    fn deletes_after(&self, first: usize) -> bool {
        let deletes = |commit: &Commit| commit.before.keys().any(|identity| !commit.after.contains_key(identity));
        self.commits[first + 1..].iter().any(|commit| deletes(commit) || !commit.reverts.is_empty())
    }

    /// Without a conflict, no row returns with a value of `p` or `a` that a later delete has wiped out.
    fn assert_nothing_erased_returns(&self, chosen: &[usize], rows: &Rows) {
        let has_gap = self.commits.iter().any(|commit| !commit.is_retained);
        for (at, later) in self.commits.iter().enumerate().skip(chosen[chosen.len() - 1] + 1).filter(|_| !has_gap) {
            let gone: Vec<&Row> =
                later.before.iter().filter(|(key, _)| !later.after.contains_key(key)).map(|(_, row)| row).collect();
            for column in (0..2).filter(|_| !gone.is_empty() && !later.is_undone && later.reverts.is_empty()) {
                let value = gone[0].cells[column];
                let is_erasure = gone.iter().all(|row| row.cells[column] == value)
                    && later.after.values().all(|row| row.cells[column] != value);
                let mut returning = rows.iter().filter(|(identity, _)| !self.rows.contains_key(identity));
                let is_lost_row = |identity| {
                    self.commits[chosen[0]].before.get(identity).is_some_and(|row| row.cells[column] == value)
                };
                assert!(
                    !is_erasure || chosen.len() > 1 || !returning.any(|(identity, _)| is_lost_row(identity)),
                    "commit {at} erased {value}\n{}",
                    self.story.join("\n")
                );
            }
        }
    }
}

fn batch(rows: &[Row]) -> Write {
    if rows.is_empty() {
        return Write::default();
    }
    let cells = |at: usize| rows.iter().map(move |row| row.cells[at]);
    write([
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.id))) as ArrayRef),
        ("p", Arc::new(StringArray::from_iter_values(cells(0)))),
        ("a", Arc::new(Int64Array::from_iter(cells(1).map(|cell| cell.parse().ok())))),
        ("f", Arc::new(Float64Array::from_iter(cells(2).map(|cell| cell.parse().ok())))),
    ])
}

#[test]
fn a_revert_gives_the_models_rows_or_a_true_conflict() {
    let expected =
        ["reverted", "reverted with a choice", "reverted once a key was given", "loaded again", "expired", "evolved"];
    each_seed(&expected, |seed, count| {
        let mut model = Model::new(seed);
        (0..STEPS).for_each(|_| count(model.step()));
        assert_eq!(model.lake.strays(), [""; 0], "{}", model.story.join("\n"));
    });
}
