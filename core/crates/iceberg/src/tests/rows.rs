//! Pages of rows, at any point in a table's history.

use lakeward_model::{ErrorKind, ExportFormat, RefKind, RowsQuery, Window};
use serde_json::json;

use super::lake::*;
use crate::Alteration;

fn matching(filter: &str) -> RowsQuery {
    RowsQuery { filter: Some(filter.to_owned()), columns: vec!["id".into()], most_bytes: None }
}

#[test]
fn pages_of_any_size_join_up_to_the_live_rows() {
    let lake = Lake::new();
    lake.append(0..5);
    lake.write(&rows_in("b", 5..10));
    lake.append(10..15);
    lake.delete_where("id IN (1, 10, 14)");
    lake.delete_ids(&lake.live_files()[1], [6]);
    let inspector = lake.inspect();
    for (filter, expected) in [("", "11 12 13 5 7 8 9 0 2 3 4"), ("id != 12 AND id > 2", "11 13 5 7 8 9 3 4")] {
        let total = expected.split(' ').count() as u64;
        for limit in [1, 3, total, 99] {
            let mut ids = Vec::new();
            for offset in (0..=total).step_by(limit as usize) {
                let page = inspector.rows(&matching(filter), Window { offset, limit }).unwrap();
                let more = offset + limit < total;
                assert_eq!((page.more, page.total), (more, (!more).then_some(total)));
                ids.extend(page.rows.into_iter().flatten().flatten());
            }
            assert_eq!(ids.join(" "), expected);
        }
    }
    let mut csv = Vec::new();
    let export = lakeward_model::Export { format: ExportFormat::Csv, limit: Some(4), exact: false };
    assert_eq!(inspector.export(&matching(""), export, &mut csv).unwrap().rows, 4);
    assert_eq!(String::from_utf8(csv).unwrap().split_whitespace().skip(1).collect::<Vec<_>>(), ["11", "12", "13", "5"]);
}

#[test]
fn a_limit_on_bytes_cuts_a_page_short_and_refuses_a_count() {
    let lake = Lake::new();
    (1..=3).for_each(|id| _ = lake.append([id]));
    let query = RowsQuery { most_bytes: Some(1), ..matching("id > 0") };
    let page = lake.inspect().rows(&query, Window { offset: 0, limit: 9 }).unwrap();
    assert_eq!((page.rows.len(), page.cut_short, page.total), (1, true, None));
    assert_fails(lake.inspect().count(&query), ErrorKind::Refused, "Narrow it");
    assert_eq!(lake.inspect().count(&RowsQuery { filter: None, ..query }), Ok(3));
}

#[test]
fn the_past_is_read_with_its_own_schema_and_a_branch_with_the_current_one() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let then = lakeward_model::text::format_time(START_MS + 90_000, "%Y-%m-%dT%H:%M:%SZ");
    lake.add_ref(RefKind::Tag, "tag", first);
    lake.add_ref(RefKind::Branch, "branch", first);
    lake.alter(&Alteration::Schema(json!([field(2, "region", "string"), field(3, "id", "long")])));
    for past in [first.to_string(), "tag".to_owned(), then] {
        assert_eq!(lake.select(&past, &[], "id = 1 AND p = 'a'").unwrap(), ["1 a"]);
        assert_fails(lake.select(&past, &[], "region = 'a'"), ErrorKind::Invalid, "no column region");
    }
    for branch in ["main", "branch"] {
        assert_eq!(lake.select(branch, &[], "id IS NULL AND region = 'a'").unwrap(), ["a null"]);
    }
}

#[test]
fn a_scan_stays_on_its_snapshot_while_writers_commit() {
    let lake = Lake::new();
    lake.append([1, 2]);
    let inspector = lake.inspect();
    lake.delete_where("id = 1");
    lake.run(&rewrite_all()).unwrap();
    let page = inspector.rows(&matching(""), Window { offset: 0, limit: 9 }).unwrap();
    assert_eq!(page.rows.concat(), ["1", "2"].map(|id| Some(id.to_owned())));
}
