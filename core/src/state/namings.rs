//! The addresses under which tables were seen, and when each stopped leading to its table.

use lakeward_catalog::Address;
use lakeward_model::{LedgerRecord, Result, TableStamp};
use sqlx::{Row, SqliteConnection, sqlite::SqliteRow};

use super::{State, from_json, ledger, to_json, watched::uuid_of};

/// A time during which one address led to one table.
#[derive(Clone)]
pub(crate) struct Naming {
    pub(crate) table: TableStamp,
    pub(crate) address: Address,
    /// The last part of the table's name, which may have dots of its own.
    pub(crate) own_name: Option<String>,
    pub(crate) since_ms: i64,
    /// When it was noticed that the address leads there no longer.
    pub(crate) until_ms: Option<i64>,
}

/// All that is written when an address stops leading to its table.
pub(crate) struct Ending<'a> {
    pub(crate) naming: &'a Naming,
    pub(crate) at_ms: i64,
    /// Other spellings of the same address, which end with it.
    pub(crate) aliases: Vec<Naming>,
    pub(crate) successor: Option<&'a Naming>,
    pub(crate) entries: Vec<LedgerRecord>,
}

impl State {
    /// Oldest first.
    pub(crate) fn namings(&self) -> Result<Vec<Naming>> {
        self.rows(sqlx::query("SELECT * FROM namings ORDER BY number"), naming)
    }

    /// Oldest first.
    pub(crate) fn namings_at(&self, location: &str) -> Result<Vec<Naming>> {
        self.rows(sqlx::query("SELECT * FROM namings WHERE location = ? ORDER BY number").bind(location), naming)
    }

    /// Those that have not ended. A catalog's come before those of folders.
    pub(crate) fn open_namings(&self) -> Result<Vec<Naming>> {
        self.rows(
            sqlx::query(
                "SELECT * FROM namings WHERE until_ms IS NULL ORDER BY address ->> '$.catalog' IS NULL, number",
            ),
            naming,
        )
    }

    /// Those that have not ended, and share the table's location or uuid, or the address.
    pub(crate) fn open_namings_like(&self, table: &TableStamp, address: &Address) -> Result<Vec<Naming>> {
        let select = sqlx::query(
            "SELECT * FROM namings WHERE number IN (
                 SELECT number FROM namings WHERE location = ?1 UNION SELECT number FROM namings WHERE uuid = ?2
                 UNION SELECT number FROM namings WHERE address = ?3 AND until_ms IS NULL
             ) AND until_ms IS NULL ORDER BY number",
        );
        let address = serde_json::to_string(address).unwrap_or_default();
        self.rows(select.bind(&table.location).bind(&table.uuid).bind(address), naming)
    }

    /// The tables that were there at the last look, each with an address.
    pub(crate) fn present(&self) -> Result<Vec<(TableStamp, Address)>> {
        Ok(self.open_namings()?.into_iter().map(|naming| (naming.table, naming.address)).collect())
    }

    /// Does nothing if it has begun already.
    pub(crate) fn begin_naming(&self, naming: &Naming) -> Result<()> {
        self.write(async |db| begin(db, naming).await)
    }

    /// Returns false, with nothing written, if it has ended already. A table that has no address left is gone.
    pub(crate) fn end_naming(&self, ending: Ending<'_>) -> Result<bool> {
        let Ending { naming, at_ms, aliases, successor, entries } = ending;
        self.write(async |db| {
            if !end(db, naming, at_ms).await? {
                return Ok(false);
            }
            for alias in &aliases {
                end(db, alias, at_ms).await?;
            }
            if let Some(successor) = successor {
                begin(db, successor).await?;
            }
            for entry in entries {
                ledger::append(db, entry).await?;
            }
            let forget = sqlx::query(
                "UPDATE last_seen SET cursor = NULL WHERE location = ?1 AND uuid = ?2
                   AND NOT EXISTS (SELECT 1 FROM namings WHERE location = ?1 AND uuid = ?2 AND until_ms IS NULL)",
            );
            forget.bind(&naming.table.location).bind(uuid_of(&naming.table)).execute(db).await.map(|_| true)
        })
    }

    /// For a table that was seen without a uuid, as those of Iceberg's first version may be, and has one now.
    pub(crate) fn adopt_uuid(&self, table: &TableStamp) -> Result<()> {
        self.write(async |db| {
            for update in [
                "UPDATE OR IGNORE last_seen SET uuid = ?2 WHERE location = ?1 AND uuid = ''",
                "UPDATE OR REPLACE namings SET uuid = ?2, stamp = json_set(stamp, '$.uuid', ?2)
                 WHERE location = ?1 AND uuid = '' AND until_ms IS NULL",
            ] {
                sqlx::query(update).bind(&table.location).bind(uuid_of(table)).execute(&mut *db).await?;
            }
            Ok(())
        })
    }
}

async fn begin(db: &mut SqliteConnection, naming: &Naming) -> sqlx::Result<()> {
    let insert = sqlx::query(
        "INSERT OR IGNORE INTO namings (location, uuid, address, stamp, own_name, since_ms) VALUES (?, ?, ?, ?, ?, ?)",
    );
    let insert = insert.bind(&naming.table.location).bind(uuid_of(&naming.table)).bind(to_json(&naming.address)?);
    insert.bind(to_json(&naming.table)?).bind(&naming.own_name).bind(naming.since_ms).execute(db).await.map(drop)
}

async fn end(db: &mut SqliteConnection, naming: &Naming, at_ms: i64) -> sqlx::Result<bool> {
    let update = sqlx::query(
        "UPDATE namings SET until_ms = ? WHERE address = ? AND location = ? AND uuid = ? AND until_ms IS NULL",
    );
    let update = update.bind(at_ms).bind(to_json(&naming.address)?).bind(&naming.table.location);
    Ok(update.bind(uuid_of(&naming.table)).execute(db).await?.rows_affected() > 0)
}

fn naming(row: &SqliteRow) -> sqlx::Result<Naming> {
    Ok(Naming {
        table: from_json(row.try_get("stamp")?)?,
        address: from_json(row.try_get("address")?)?,
        own_name: row.try_get("own_name")?,
        since_ms: row.try_get("since_ms")?,
        until_ms: row.try_get("until_ms")?,
    })
}
