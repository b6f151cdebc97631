//! Seeded histories of statistics alone, and rhythms of loads.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use lakeward_model::{
    Cause, CommitChange, Error, FlagKind, Measure, Result,
    text::{DAY_MS, HOUR_MS},
};
use lakeward_rows::{Side, Value};
use lakeward_storage::{Store, SystemClock, Workers, lock};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{lateness::learnt_wait, *};
use crate::Context;

/// Monday, 2 March 2026.
const MONDAY_MS: i64 = 1_772_409_600_000;

struct Loads {
    context: Context,
    files: Vec<FileFacts>,
    changes: Vec<Change>,
    unreachable: Option<i64>,
    measured: AtomicUsize,
}

/// It goes through JSON, as a stored one does.
#[derive(Default)]
struct Kept(Mutex<Option<String>>);

impl ProfileStore for Kept {
    fn load(&self) -> Result<Arc<Profile>> {
        Ok(Arc::new(lock(&self.0).as_deref().map(|json| serde_json::from_str(json).unwrap()).unwrap_or_default()))
    }

    fn save(&self, profile: &Profile) -> Result<()> {
        *lock(&self.0) = Some(serde_json::to_string(profile).unwrap());
        Ok(())
    }
}

impl Subject for Loads {
    fn context(&self) -> &Context {
        &self.context
    }

    fn workers(&self) -> Workers {
        Workers::new(1)
    }

    fn columns(&self) -> Vec<TableColumn> {
        let scale = Scale::Fraction { digits: 0 };
        vec![TableColumn { id: 1, name: "amount".to_owned(), type_name: "double".to_owned(), scale }]
    }

    fn changed_files(&self, id: i64, _: &[TableColumn]) -> Result<ChangedFiles> {
        if self.unreachable == Some(id) {
            return Err(Error::unreadable("a manifest", "the store is down", Cause::Unavailable));
        }
        self.measured.fetch_add(1, Ordering::Relaxed);
        Ok(ChangedFiles { added: vec![self.files[id as usize].clone()], removed: Vec::new() })
    }

    fn each_live_file(&self, _: i64, _: Side, _: &[TableColumn], _: &mut dyn FnMut(FileFacts)) -> Result<()> {
        Err(Error::missing("a manifest"))
    }

    fn read(&self, _: i64, _: Side, _: &HashSet<&str>, _: &mut TakeRows<'_>) -> Result<()> {
        Err(Error::missing("a data file"))
    }
}

impl Loads {
    fn new() -> Self {
        let context = Context::new(Store::local(), Arc::new(SystemClock), false);
        Self { context, files: Vec::new(), changes: Vec::new(), unreachable: None, measured: AtomicUsize::new(0) }
    }

    fn add(&mut self, at_ms: i64, rows: u64, nulls: u64, [lower, upper]: [f64; 2]) {
        let amount =
            Statistics { nulls: Some(nulls), lower: Some(Value::double(lower)), upper: Some(Value::double(upper)) };
        let id = self.changes.len() as i64;
        let rows_before = Some(self.files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.rows)));
        let counts = Some(CommitChange { added_rows: rows, added_files: 1, ..CommitChange::default() });
        self.changes.push(Change { id, at_ms, counts, rows_before, is_on_main: true, ..Change::default() });
        let (path, partition, role) = (id.to_string(), String::new(), FileRole::Data);
        self.files.push(FileFacts { path, role, partition, bytes: rows, rows, deleted_rows: 0, columns: vec![amount] });
    }

    /// Daily, with quiet weekends, and with the kind of flag that each spoiled load calls for.
    fn seeded(seed: u64, days: i64) -> (Self, Vec<(i64, FlagKind)>) {
        let (mut random, mut loads, mut planted) = (StdRng::seed_from_u64(seed), Self::new(), Vec::new());
        for day in 0..days {
            let usual = if day % 7 >= 5 { 300.0 } else { 1000.0 };
            let rows = (usual * random.random_range(0.9..1.1)) as u64;
            let (at_ms, range) =
                (MONDAY_MS + day * DAY_MS, [random.random_range(1.0..2.0), random.random_range(80.0..120.0)]);
            let kinds = [FlagKind::Nulls, FlagKind::Range, FlagKind::SmallLoad, FlagKind::RowGrowth];
            let kind = (day > 20 && day % 5 == 0).then(|| kinds[random.random_range(0..kinds.len())]);
            match kind {
                Some(FlagKind::Nulls) => loads.add(at_ms, rows, rows / 2, range),
                Some(FlagKind::Range) => loads.add(at_ms, rows, 0, range.map(|bound| bound * 100.0)),
                Some(FlagKind::SmallLoad) => loads.add(at_ms, rows / 4, 0, range),
                Some(_) => loads.add(at_ms, rows * 10, 0, range),
                None => loads.add(at_ms, rows, random.random_range(0..10), range),
            }
            planted.extend(kind.map(|kind| (day, kind)));
        }
        (loads, planted)
    }

    fn notice(&self, retained: std::ops::Range<usize>, kept: &Arc<Kept>) -> Noticed {
        notice(self, &self.changes[retained], &Annotations { profile: Some(kept.clone()), ..Annotations::default() })
    }
}

fn flags(noticed: &Noticed, ids: std::ops::Range<i64>) -> Vec<(i64, FlagKind)> {
    ids.flat_map(|id| noticed.flags_of(id).iter().map(move |flag| (id, flag.kind))).collect()
}

#[test]
fn the_flags_are_the_same_at_one_look_and_commit_by_commit_while_the_history_expires() {
    for seed in 0..6 {
        let (loads, planted) = Loads::seeded(seed, 150);
        assert_eq!(flags(&loads.notice(0..150, &Arc::default()), 0..150), planted, "seed {seed}");

        let (kept, mut one_by_one) = (Arc::default(), Vec::new());
        for id in 0..150_usize {
            let noticed = loads.notice(id.saturating_sub(seed as usize)..id + 1, &kept);
            one_by_one.extend(flags(&noticed, id as i64..id as i64 + 1));
        }
        assert_eq!(one_by_one, planted, "seed {seed}");
        assert_eq!(loads.measured.into_inner(), 2 * 150);
    }
}

#[test]
fn a_profile_stops_growing_and_keeps_the_flags_of_what_is_retained() {
    let (mut loads, _) = Loads::seeded(0, 20);
    loads.add(MONDAY_MS + 20 * DAY_MS, 300, 300, [1.0, 100.0]);
    let (kept, mut sizes) = (Arc::<Kept>::default(), Vec::new());
    loads.notice(0..21, &kept);
    for minute in 0..4500 {
        loads.add(MONDAY_MS + 21 * DAY_MS + minute * 60_000, 1000, 0, [1.0, 100.0 + minute as f64 / 1000.0]);
        if minute % 2250 == 2249 {
            let noticed = loads.notice(19..loads.changes.len(), &kept);
            assert_eq!(flags(&noticed, 0..5000), [(20, FlagKind::Nulls)]);
            sizes.push(lock(&kept.0).as_ref().unwrap().len());
        }
    }
    assert!(sizes[1] < sizes[0] + sizes[0] / 20, "{sizes:?}");
}

#[test]
fn a_commit_that_cannot_be_reached_holds_up_clean_ups_until_it_is_judged() {
    let ((mut loads, _), kept) = (Loads::seeded(0, 20), Arc::default());
    loads.add(MONDAY_MS + 20 * DAY_MS, 300, 300, [1.0, 100.0]);
    for day in 21..80 {
        loads.add(MONDAY_MS + day * DAY_MS, 600, 0, [1.0, 100.0 + day as f64 / 10.0]);
    }
    loads.unreachable = Some(20);
    assert!(loads.notice(0..80, &kept).ensure_lasting().unwrap_err().message.contains("the store is down"));

    loads.unreachable = None;
    let noticed = loads.notice(0..80, &kept);
    assert_eq!((noticed.ensure_lasting(), flags(&noticed, 0..80)), (Ok(()), vec![(20, FlagKind::Nulls)]));
}

#[test]
fn a_flagged_point_lies_outside_its_band_and_no_other_does() {
    let (loads, _) = Loads::seeded(1, 100);
    let noticed = loads.notice(0..100, &Arc::default());
    for measure in [Measure::LoadedRows, Measure::Nulls("amount".to_owned())] {
        let points = noticed.series(&measure, 0).unwrap().points;
        assert!(points.iter().any(|point| point.flagged));
        for point in points {
            let is_outside = point.usual.is_some_and(|[least, most]| point.value[0] < least || point.value[1] > most);
            assert_eq!(point.flagged, is_outside, "{measure:?} {point:?}");
        }
    }
}

#[test]
fn no_figures_however_absurd_stop_the_judging_or_the_storing() {
    let counts = [0, 1, 30, 1000, u64::MAX / 2, u64::MAX];
    let bounds = [f64::NEG_INFINITY, -1e300, -1.0, 0.0, 1e-300, 5.0, 1e300, f64::INFINITY, f64::NAN];
    let times = [i64::MIN, -1, 0, MONDAY_MS, MONDAY_MS + DAY_MS, i64::MAX];
    for seed in 0..200 {
        let (mut random, mut loads, kept) = (StdRng::seed_from_u64(seed), Loads::new(), Arc::default());
        for _ in 0..30 {
            let mut pick = |among: usize| random.random_range(0..among);
            loads.add(times[pick(6)], counts[pick(6)], counts[pick(6)], [bounds[pick(9)], bounds[pick(9)]]);
            loads.changes.last_mut().unwrap().counts.as_mut().unwrap().removed_rows = counts[pick(6)] * pick(2) as u64;
        }
        let first = loads.notice(0..30, &kept);
        let again = loads.notice(0..30, &kept);
        assert_eq!(flags(&first, 0..30), flags(&again, 0..30), "seed {seed}");
        assert_eq!(again.column_histories(true).len(), 1);
        again.late(MONDAY_MS);
        for measure in [Measure::LoadedRows, Measure::UpdatedRows, Measure::DeletedRows, Measure::TimeBetweenLoads] {
            again.series(&measure, MONDAY_MS).unwrap();
        }
    }
}

#[test]
fn the_wait_for_a_load_allows_for_nights_weekends_and_jobs_of_several_commits() {
    let hours_allowed = |hours: Vec<i64>| {
        let times: Vec<i64> = hours.iter().map(|hour| MONDAY_MS + hour * HOUR_MS).collect();
        learnt_wait(&times, 1.0).map(|(_, wait_ms)| wait_ms / HOUR_MS)
    };
    let weekdays_until = |last: i64| (0..=last).filter(|day| day % 7 < 5).map(|day| day * 24);
    assert_eq!(hours_allowed((0..20).map(|day| day * 24).collect()), Some(36));
    assert_eq!(hours_allowed(weekdays_until(22).collect()), Some(36));
    assert_eq!(hours_allowed(weekdays_until(25).collect()), Some(84));
    assert_eq!(hours_allowed((0..50).collect()), Some(3));
    assert_eq!(hours_allowed((0..20).flat_map(|day| [day * 24, day * 24 + 1]).collect()), Some(35));
    let office_hours = |last: i64| weekdays_until(last).flat_map(|midnight| midnight + 9..=midnight + 17).collect();
    assert_eq!((hours_allowed(office_hours(22)), hours_allowed(office_hours(25))), (Some(18), Some(66)));

    assert_eq!(hours_allowed(vec![0, 1, 30, 31, 33, 200, 207, 300, 600, 610, 900]), None);
    assert_eq!(learnt_wait(&Vec::from_iter((0..60).map(|second| MONDAY_MS + second * 1000)), 1.0), None);
}
