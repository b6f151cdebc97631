//! Seeded runs of writes and maintenance, against a model of each version's rows.

use lakeward_model::{text::DAY_MS, *};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::Value as Json;

use crate::lake::*;

/// The newest add action of each live file, by a replay that shares nothing with the crate's.
fn live(lake: &Lake) -> Vec<Json> {
    let mut files: Vec<Json> = Vec::new();
    let commits = (0..)
        .map_while(|version| std::fs::read_to_string(lake.folder.join(format!("_delta_log/{version:020}.json"))).ok());
    for action in commits.collect::<String>().lines().map(|line| serde_json::from_str::<Json>(line).unwrap()) {
        files.retain(|add| add["add"]["path"] != action["remove"]["path"]);
        files.extend(action.get("add").is_some().then_some(action));
    }
    files
}

#[test]
fn no_action_loses_or_resurrects_a_row() {
    let mut applied = [0; 3];
    for seed in 0..12 {
        let (lake, mut random) = (Lake::new(), SmallRng::seed_from_u64(seed));
        let mut versions: Vec<Vec<i64>> = vec![Vec::new()];
        for step in 0..20 {
            let (now, earlier) = (versions.last().unwrap().clone(), random.random_range(0..versions.len()));
            let without = |rows: &[i64], others: &[i64]| {
                rows.iter().copied().filter(|id| !others.contains(id)).collect::<Vec<_>>()
            };
            let mut attempt = |kind: usize, request, rows| match lake.apply(&request) {
                Ok(receipt) => receipt.metadata_file.map(|_| rows).inspect(|_| applied[kind] += 1),
                Err(error) if error.kind == ErrorKind::Refused => None,
                Err(error) => panic!("seed {seed}, step {step}: {error}"),
            };
            let next = match random.random_range(0..9) {
                0..=2 => Some([now, vec![step * 2, step * 2 + 1]].concat())
                    .inspect(|rows| _ = lake.append(&format!("f{step}"), &rows[rows.len() - 2..])),
                3 => live(&lake).iter().find(|add| add["add"]["deletionVector"].is_null()).map(|add| {
                    let query = RowsQuery {
                        columns: ["id", "_file", "_pos"].map(str::to_owned).into(),
                        ..RowsQuery::default()
                    };
                    let rows = lake.look(None).unwrap().rows(&query, Window { offset: 0, limit: 99 }).unwrap().rows;
                    let first = rows
                        .iter()
                        .find(|row| row[1].as_deref() == add["add"]["path"].as_str() && row[2].as_deref() == Some("0"));
                    lake.delete(add, &[0]);
                    without(&now, &[first.unwrap()[0].as_ref().unwrap().parse().unwrap()])
                }),
                4 => attempt(0, compact(), now),
                5 => attempt(1, Request::rollback(earlier), versions[earlier].clone()),
                6 => {
                    let (before, after) = (&versions[earlier.saturating_sub(1)], &versions[earlier]);
                    attempt(
                        2,
                        revert(earlier as i64),
                        [without(&now, &without(after, before)), without(before, after)].concat(),
                    )
                }
                other => {
                    lake.clock.advance(2 * DAY_MS);
                    lake.apply(&if other == 7 { vacuum(None) } else { Request::Checkpoint {} }).map(|_| None).unwrap()
                }
            };
            versions.extend(next);
            versions.last_mut().unwrap().sort_unstable();
            assert_eq!(&lake.ids(), versions.last().unwrap(), "seed {seed}, step {step}");
        }
    }
    assert!(applied.iter().all(|times| *times >= 3), "{applied:?}");
}

/// Pages add each commit to the history that they know, and a decision reads it anew.
#[test]
fn a_page_shows_the_history_that_a_fresh_reading_gives() {
    for seed in 0..20 {
        let (lake, mut random, mut live) = (Lake::new(), SmallRng::seed_from_u64(seed), Vec::new());
        let log = |ending: &str| {
            let files = std::fs::read_dir(lake.folder.join("_delta_log")).unwrap().map(|entry| entry.unwrap().path());
            let mut files = Vec::from_iter(files.filter(|file| file.to_str().unwrap().ends_with(ending)));
            files.sort();
            files
        };
        for step in 0..40 {
            let (commits, checkpoints) = (log(".json"), log(".checkpoint.parquet"));
            let some = &commits[random.random_range(0..commits.len())];
            let is_spare = checkpoints.last().is_some_and(|last| some < last) && Some(some) != commits.last();
            match random.random_range(0..12) {
                0 | 1 if !live.is_empty() => lake.commit(&[lake.removal(&live.remove(0))]),
                2 | 3 => _ = lake.apply(&Request::Checkpoint {}).unwrap(),
                4 | 5 if is_spare => std::fs::remove_file(some).unwrap(),
                6 if checkpoints.len() > 1 => std::fs::remove_file(&checkpoints[0]).unwrap(),
                7 => std::fs::File::open(some).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap(),
                8 => lake.commit(&[serde_json::json!({"commitInfo": {"timestamp": 1}})]),
                _ => live.push(lake.append(&format!("f{step}"), &[step])),
            }
            let [page, fresh] = [lake.handle.view(), lake.handle.load()].map(|table| {
                let look = table.unwrap().inspect(alone(), None).unwrap();
                (look.history(&HistoryQuery::default()), look.trend(), look.summary(&name()))
            });
            assert_eq!(page, fresh, "seed {seed}, step {step}");
        }
    }
}
