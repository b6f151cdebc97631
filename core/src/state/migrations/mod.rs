//! Takes a state database from any earlier version to the current one.

use sqlx::{AssertSqlSafe, SqliteConnection};

use super::ledger::{file_lists, index};

enum Step {
    Sql(&'static str),
    CompressFileLists,
}

/// Migration `n` takes the database from version `n` to `n + 1`. A released one never changes.
const MIGRATIONS: &[&[Step]] = &[
    &[Step::Sql(include_str!("1.sql"))],
    &[Step::Sql(include_str!("2.sql"))],
    &[Step::Sql(include_str!("3.sql"))],
    &[Step::Sql(include_str!("4.sql"))],
    &[Step::Sql(include_str!("5.sql")), Step::CompressFileLists],
    &[Step::Sql(include_str!("6.sql"))],
    &[Step::Sql(include_str!("7.sql"))],
    &[Step::Sql(include_str!("8.sql"))],
];

pub(super) async fn migrate(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let version: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *db).await?;
    let pending = MIGRATIONS.get(version as usize..).ok_or_else(|| {
        std::io::Error::other(format!(
            "it has format version {version}, and this Lakeward knows up to {}. Upgrade Lakeward, or choose another --state folder",
            MIGRATIONS.len()
        ))
    })?;
    for (next_version, steps) in (version + 1..).zip(pending) {
        for step in *steps {
            match step {
                Step::Sql(statements) => sqlx::raw_sql(*statements).execute(&mut *db).await.map(drop)?,
                Step::CompressFileLists => file_lists::take_over_rows(db).await?,
            }
        }
        sqlx::raw_sql(AssertSqlSafe(format!("PRAGMA user_version = {next_version}"))).execute(&mut *db).await?;
    }
    index::catch_up(db).await
}
