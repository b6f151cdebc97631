//! The files that ledger entries name, in compressed lists.

use std::collections::HashMap;

use lakeward_model::text;
use lakeward_table::observe::FileEvent;
use sqlx::SqliteConnection;

use super::Link;
use crate::state::{from_json, to_json};

const FILES_IN_A_PART: usize = 2000;
/// So many are in memory at once while a name is searched for.
const PARTS_AT_ONCE: usize = 200;

/// Each list with the number of its entry.
pub(in crate::state) async fn insert(db: &mut SqliteConnection, lists: &[(i64, &[FileEvent])]) -> sqlx::Result<()> {
    for (sequence, files) in lists {
        for some in files.chunks(FILES_IN_A_PART) {
            let insert = sqlx::query("INSERT INTO file_lists (sequence, files) VALUES (?, ?)").bind(sequence);
            insert.bind(zstd::bulk::compress(text_of(some)?.as_bytes(), 1)?).execute(&mut *db).await?;
        }
    }
    Ok(())
}

/// Gives each entry the files that are kept here for it, as far as [`files_in`] does.
pub(super) async fn add_to(db: &mut SqliteConnection, links: &mut [Link], name: &str) -> sqlx::Result<()> {
    let select = sqlx::query_scalar("SELECT part FROM file_lists WHERE sequence IN (SELECT value FROM json_each(?))");
    let parts: Vec<i64> = select.bind(numbers_of(links)?).fetch_all(&mut *db).await?;
    for some in parts.chunks(PARTS_AT_ONCE) {
        let select =
            sqlx::query_as("SELECT sequence, files FROM file_lists WHERE part IN (SELECT value FROM json_each(?))");
        hand_out(select.bind(to_json(&some)?).fetch_all(&mut *db).await?, links, name)?;
    }
    links.iter_mut().for_each(|link| link.files.sort());
    Ok(())
}

/// Deletes the lists that take no more than so many bytes, and gives their files to their entries.
pub(super) async fn move_short_ones(db: &mut SqliteConnection, links: &mut [Link], bytes: usize) -> sqlx::Result<()> {
    let delete = sqlx::query_as(
        "DELETE FROM file_lists WHERE sequence IN (
             SELECT sequence FROM file_lists WHERE sequence IN (SELECT value FROM json_each(?))
             GROUP BY sequence HAVING sum(length(files)) <= ?
         ) RETURNING sequence, files",
    );
    hand_out(delete.bind(numbers_of(links)?).bind(bytes as i64).fetch_all(db).await?, links, "")
}

fn numbers_of(links: &[Link]) -> sqlx::Result<String> {
    to_json(&Vec::from_iter(links.iter().map(|link| link.sequence)))
}

fn hand_out(parts: Vec<(u64, Vec<u8>)>, links: &mut [Link], name: &str) -> sqlx::Result<()> {
    let mut by_number: HashMap<u64, &mut Link> = links.iter_mut().map(|link| (link.sequence, link)).collect();
    for (sequence, packed) in parts {
        let list = std::io::read_to_string(zstd::Decoder::with_buffer(packed.as_slice())?)?;
        if let Some(link) = by_number.get_mut(&sequence) {
            link.files.extend(files_in(&list, name)?);
        }
    }
    Ok(())
}

pub(super) async fn delete(db: &mut SqliteConnection, sequences: &[u64]) -> sqlx::Result<()> {
    let delete = sqlx::query("DELETE FROM file_lists WHERE sequence IN (SELECT value FROM json_each(?))");
    delete.bind(to_json(&sequences)?).execute(db).await.map(drop)
}

/// Completes the migration to version 5, some entries at a time.
pub(in crate::state) async fn take_over_rows(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut last: (i64, String, bool) = (i64::MIN, String::new(), false);
    loop {
        let select = sqlx::query_as(
            "SELECT sequence, path, added FROM commit_files WHERE (sequence, path, added) > (?, ?, ?)
             ORDER BY sequence, path, added LIMIT 100000",
        );
        let rows: Vec<(i64, String, bool)> = select.bind(last.0).bind(&last.1).bind(last.2).fetch_all(&mut *db).await?;
        let Some(end) = rows.last() else { break };
        last = end.clone();
        let event = |(_, path, added): &(i64, String, bool)| FileEvent { path: path.clone(), added: *added };
        let entries = rows.chunk_by(|one, next| one.0 == next.0);
        let lists = Vec::from_iter(entries.map(|own| (own[0].0, Vec::from_iter(own.iter().map(event)))));
        insert(db, &Vec::from_iter(lists.iter().map(|(sequence, files)| (*sequence, files.as_slice())))).await?;
    }
    sqlx::query("DROP TABLE commit_files").execute(db).await.map(drop)
}

pub(super) fn text_of(files: &[FileEvent]) -> sqlx::Result<String> {
    to_json(&Vec::from_iter(files.iter().map(|file| (&file.path, file.added))))
}

/// Those that have this name, or all if it is empty.
pub(super) fn files_in(list: &str, name: &str) -> sqlx::Result<Vec<FileEvent>> {
    if list.is_empty() || !list.contains(to_json(&name)?.trim_matches('"')) {
        return Ok(Vec::new());
    }
    let pairs: Vec<(String, bool)> = from_json(list)?;
    let named = pairs.into_iter().filter(|(path, _)| name.is_empty() || text::file_name(path) == name);
    Ok(named.map(|(path, added)| FileEvent { path, added }).collect())
}
