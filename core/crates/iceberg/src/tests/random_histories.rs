//! Seeded mixtures of writes, repairs and upkeep, against a model.
//! `LAKEWARD_HISTORIES` sets how many, or which seeds, like `850..851`.

use std::{
    collections::BTreeMap,
    panic::{RefUnwindSafe, catch_unwind},
    sync::Mutex,
};

use rand::seq::IndexedRandom;

use super::world::{Step, World};

#[test]
fn a_revert_or_a_restore_refuses_or_matches_the_model() {
    let steps: [(Step, u32); 3] = [(World::write, 5), (World::revert, 4), (World::restore, 1)];
    run(&steps, 10, &["refused", "reverted", "reverted below later commits", "reverted under a key", "restored"]);
}

#[test]
fn no_mixture_of_actions_loses_or_resurrects_a_row() {
    let steps: [(Step, u32); 10] = [
        (World::write, 10),
        (World::interleave, 7),
        (World::revert, 3),
        (World::restore, 1),
        (World::roll_back, 2),
        (World::change_ref, 1),
        (World::append_on_branch, 1),
        (World::evolve, 1),
        (World::expire, 2),
        (World::remove_orphans, 1),
    ];
    run(&steps, 20, &["applied late", "too late", "reverted", "rolled back", "evolved", "expired", "removed orphans"]);
}

/// Steps come with their weights.
fn run(steps: &[(Step, u32)], length: usize, expected: &[&str]) {
    each_seed(expected, |seed, count| {
        let mut world = World::new(seed);
        for _ in 0..length {
            let (step, _) = steps.choose_weighted(&mut world.random, |(_, weight)| *weight).unwrap();
            count(step(&mut world));
        }
        world.verify();
    });
}

/// `history` counts the outcomes of its steps. Each of the `expected` must come about, unless there are just a few seeds.
pub(super) fn each_seed(expected: &[&str], history: impl Fn(u64, &dyn Fn(&'static str)) + Sync + RefUnwindSafe) {
    let wanted = std::env::var("LAKEWARD_HISTORIES").unwrap_or("20".to_owned());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let histories = seeds.clone().count();
    let (seeds, outcomes) = (Mutex::new(seeds), Mutex::new(BTreeMap::<&str, u64>::new()));
    let next_seed = || seeds.lock().unwrap().next();
    let failed = Mutex::new(Vec::new());
    let live = |seed| history(seed, &|outcome| *outcomes.lock().unwrap().entry(outcome).or_default() += 1);
    std::thread::scope(|scope| {
        for _ in 0..lakeward_storage::Workers::cores() {
            scope.spawn(|| {
                let failures = std::iter::from_fn(next_seed).filter(|seed| catch_unwind(|| live(*seed)).is_err());
                failures.for_each(|seed| failed.lock().unwrap().push(seed));
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "the seeds that failed");
    let outcomes = outcomes.into_inner().unwrap();
    println!("{histories} histories: {outcomes:?}");
    assert!(histories < 20 || expected.iter().all(|outcome| outcomes.contains_key(outcome)), "{outcomes:?}");
}
