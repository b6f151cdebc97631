//! Pinned and recent tables, kept in cookies, for when the sidebar cannot list them all.

use axum::http::header;
use lakeward_model::{Error, Navigation, Result, TableId};

use super::Screen;
use crate::visit::{Visit, add_header};

/// Browsers drop a cookie of more than 4,096 bytes.
const MOST_BYTES: usize = 3000;
const YEAR_SECONDS: u32 = 365 * 24 * 3600;

pub(crate) struct Shortlist {
    cookie: &'static str,
    capacity: usize,
}

pub(crate) const PINNED: Shortlist = Shortlist { cookie: "lakeward-pinned", capacity: 20 };
pub(crate) const RECENT: Shortlist = Shortlist { cookie: "lakeward-recent", capacity: 8 };

pub(crate) fn in_use(visit: &Visit) -> bool {
    visit.navigation.table_count > Navigation::MOST_LISTED
}

/// With the table of this page.
pub(crate) fn all(visit: &Visit) -> Vec<TableId> {
    [PINNED.read(visit), RECENT.read(visit), vec![visit.table()]].concat()
}

impl Shortlist {
    pub(crate) fn read(&self, visit: &Visit) -> Vec<TableId> {
        let ids = visit.cookie(self.cookie).unwrap_or_default().split('|');
        ids.filter(|id| !id.is_empty()).map(|id| TableId(id.to_owned())).collect()
    }

    /// Puts the table first, or takes it off the list.
    pub(crate) fn set(&self, visit: &Visit, table: &TableId, listed: bool) {
        let others = self.read(visit).into_iter().filter(|id| id != table);
        let value = self.encode(listed.then(|| table.clone()).into_iter().chain(others));
        let cookie = format!("{}={value}; Path=/; Max-Age={YEAR_SECONDS}; HttpOnly; SameSite=Lax", self.cookie);
        add_header(header::SET_COOKIE, &cookie);
    }

    fn encode(&self, ids: impl Iterator<Item = TableId>) -> String {
        let mut bytes = 0;
        let fitting = ids.take(self.capacity).map(|id| id.0).take_while(|id| {
            bytes += id.len() + 1;
            bytes <= MOST_BYTES
        });
        fitting.collect::<Vec<_>>().join("|")
    }
}

pub(crate) fn toggle_pin(visit: &Visit) -> Result<Screen> {
    let table = visit.table();
    let form = visit.form.as_ref().ok_or_else(|| Error::invalid("Pin a table from the More menu on its page."))?;
    if !visit.navigation.tables.iter().any(|(name, _)| name.id == table) {
        return Err(Error::not_found(format!("There is no table {table}.")));
    }
    PINNED.set(visit, &table, form.flag("pinned"));
    Ok(Screen::redirect(&visit.section("")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_its_first_tables_within_one_cookie() {
        assert_eq!(RECENT.encode((0..20).map(|n| TableId(n.to_string()))), "0|1|2|3|4|5|6|7");
        assert_eq!(PINNED.encode((0..20).map(|_| TableId("x".repeat(1000)))).len(), 2001);
    }
}
