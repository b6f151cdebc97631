//! The damage that each table's last check found.

use std::collections::HashMap;

use lakeward_model::{Result, TableStamp};

use super::{State, from_json, to_json};
use crate::fleet::Damage;

impl State {
    pub(crate) fn damage(&self, table: &TableStamp) -> Result<Option<Damage>> {
        let select = sqlx::query_scalar("SELECT damage FROM damage WHERE location = ? AND uuid = ?");
        Ok(self.documents(select.bind(&table.location).bind(uuid(table)))?.pop())
    }

    /// By each table's location and uuid, which is empty if it has none.
    pub(crate) fn all_damage(&self) -> Result<HashMap<(String, String), Damage>> {
        let select = sqlx::query_as::<_, (String, String, String)>("SELECT location, uuid, damage FROM damage");
        let found = self.read(async |db| {
            let rows = select.fetch_all(db).await?;
            rows.into_iter().map(|(location, uuid, json)| Ok(((location, uuid), from_json(&json)?))).collect()
        });
        found.map(Option::unwrap_or_default)
    }

    /// Without damage, it forgets the table's.
    pub(crate) fn save_damage(&self, table: &TableStamp, damage: Option<&Damage>) -> Result<()> {
        self.write(async |db| {
            let change = match damage {
                Some(damage) => sqlx::query("INSERT OR REPLACE INTO damage (damage, location, uuid) VALUES (?, ?, ?)")
                    .bind(to_json(damage)?),
                None => sqlx::query("DELETE FROM damage WHERE location = ? AND uuid = ?"),
            };
            change.bind(&table.location).bind(uuid(table)).execute(db).await.map(drop)
        })
    }
}

fn uuid(table: &TableStamp) -> &str {
    table.uuid.as_deref().unwrap_or_default()
}
