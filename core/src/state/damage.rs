//! The damage that each table's last check found.

use std::collections::HashMap;

use lakeward_model::{Result, TableStamp};
use sqlx::Row;

use super::{State, document, to_json, watched::uuid_of};
use crate::tables::damage::Damage;

impl State {
    pub(crate) fn damage(&self, table: &TableStamp) -> Result<Option<Damage>> {
        let select = sqlx::query("SELECT damage FROM damage WHERE location = ? AND uuid = ?");
        Ok(self.documents(select.bind(&table.location).bind(uuid_of(table)))?.pop())
    }

    /// By each table's location and uuid, which is empty if it has none.
    pub(crate) fn all_damage(&self) -> Result<HashMap<(String, String), Damage>> {
        let select = sqlx::query("SELECT damage, location, uuid FROM damage");
        let found = self.rows(select, |row| Ok(((row.try_get(1)?, row.try_get(2)?), document(row)?)))?;
        Ok(found.into_iter().collect())
    }

    /// Without damage, it forgets the table's.
    pub(crate) fn save_damage(&self, table: &TableStamp, damage: Option<&Damage>) -> Result<()> {
        self.write(async |db| {
            let change = match damage {
                Some(damage) => sqlx::query("INSERT OR REPLACE INTO damage (damage, location, uuid) VALUES (?, ?, ?)")
                    .bind(to_json(damage)?),
                None => sqlx::query("DELETE FROM damage WHERE location = ? AND uuid = ?"),
            };
            change.bind(&table.location).bind(uuid_of(table)).execute(db).await.map(drop)
        })
    }
}
