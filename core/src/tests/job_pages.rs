//! Pages and tallies of jobs, against what the jobs themselves say.

use std::collections::BTreeMap;

use super::*;

/// Copies of one expiry: of its table, of that table opened by its folder, and of one in another namespace.
fn site_with_jobs() -> (Site, u64) {
    let site = Site::new();
    let job = serde_json::json!(site.done(&expire_all()));
    site.sql(
        "WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < 40)
         INSERT INTO jobs (id, running, address, progress, job)
         SELECT n, 0, address, progress, json_set(
             CASE n * n % 7
                 WHEN 1 THEN json_set(job, '$.table.name', 'other.u', '$.table.location', '/u')
                 WHEN 2 THEN json_remove(json_set(job, '$.table.name', 't'), '$.table.source')
                 ELSE job
             END,
             '$.id', cast(n AS TEXT), '$.state', iif(n % 4, 'done', 'failed')
         ) FROM copies, jobs",
    );
    (site, job["receipt"]["expire"]["deleted_bytes"].as_u64().unwrap())
}

#[test]
fn each_page_has_the_jobs_that_its_reader_may_open() {
    let (site, _) = site_with_jobs();
    let lakeward = site.open();
    let all = lakeward.jobs.list(&actor(), Paging::ALL).unwrap().items;
    assert_eq!((all[0].id.0.as_str(), all.len()), ("40", 40));

    for (grant, count) in [("auditor", 40), ("auditor@lake", 40), ("auditor@lake.db", 30), ("auditor@lake.other", 10)] {
        let reader = person("reader", grant);
        let visible = Vec::from_iter(all.iter().filter_map(|job| lakeward.jobs.get(&reader, &job.id).ok()));
        assert_eq!(visible.len(), count, "{grant}");
        for paging in (1..8).flat_map(|page| [1, 7].map(|size| Paging { page, size })).chain([Paging::ALL]) {
            assert_eq!(lakeward.jobs.list(&reader, paging).unwrap(), paging.cut(visible.clone()), "{grant}");
        }
    }
}

#[test]
fn the_tallies_follow_each_change_of_a_job() {
    let (site, freed_by_each) = site_with_jobs();
    let lakeward = site.open();
    let states = || BTreeMap::from_iter(lakeward.vitals(&actor()).unwrap().jobs);
    assert!(freed_by_each > 0);
    assert_eq!(states(), [("done".to_owned(), 30), ("failed".to_owned(), 10)].into());
    assert_eq!(lakeward.state.freed_bytes().unwrap()["/u"], 10 * freed_by_each);

    site.sql("UPDATE jobs SET job = json_set(replace(job, '\"/u\"', '\"/redacted\"'), '$.state', 'done')");

    assert_eq!(states(), [("done".to_owned(), 40)].into());
    let freed = [(site.summary().location, 30 * freed_by_each), ("/redacted".to_owned(), 10 * freed_by_each)];
    assert_eq!(lakeward.state.freed_bytes().unwrap(), freed.into());
    assert!(lakeward.state.tables_acted_on().unwrap().iter().all(|table| table.location != "/u"));
}
