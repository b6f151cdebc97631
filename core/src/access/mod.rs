//! Who may do what. Every public call passes one of the checks here before it reads or changes anything.

mod approvals;
mod content;
mod loss;
mod people;
mod rules;
mod sign_in;
mod tokens;

use std::{collections::BTreeMap, time::Duration};

pub(crate) use content::WatchedFiles;
use lakeward_model::{Actor, ApprovalRule, Error, Grant, Permission, Result, TableId, TableStamp};
pub(crate) use loss::loss;
pub use people::local_account;
pub(crate) use rules::RuleSet;
pub use sign_in::Identity;

use crate::{
    Lakeward, SourceSettings,
    sources::{KnownTable, split_name},
};

/// What the configuration says about people.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    /// By the names that the identity provider gives them.
    pub groups: BTreeMap<String, Vec<Grant>>,
    pub users: BTreeMap<String, Vec<Grant>>,
    pub approvals: Vec<ApprovalRule>,
    /// All that the configuration has, whether or not this process was told to use them. Rules name them.
    pub sources: Vec<SourceSettings>,
    /// The configuration's path, under which the state folder keeps its rules.
    pub file: Option<String>,
}

pub(crate) fn everywhere(actor: &Actor, permission: Permission) -> Result<()> {
    if actor.may_everywhere(permission) { Ok(()) } else { Err(permission.lacking("for all tables")) }
}

pub(crate) fn somewhere(actor: &Actor, permission: Permission) -> Result<()> {
    if actor.may_somewhere(permission) { Ok(()) } else { Err(permission.lacking("for at least one table")) }
}

pub(crate) fn on_table(actor: &Actor, permission: Permission, table: &KnownTable) -> Result<()> {
    match actor.may(permission, &table.name) {
        true => Ok(()),
        false => Err(permission.lacking(&format!("for {}.{}", table.name.source, table.name.qualified()))),
    }
}

impl Lakeward {
    /// To somebody who may not see it, a table looks absent.
    pub(crate) fn find(&self, actor: &Actor, id: &TableId, permission: Permission) -> Result<KnownTable> {
        somewhere(actor, Permission::Viewer)?;
        let known = self.0.sources.find(id).filter(|known| actor.may(Permission::Viewer, &known.name));
        let Some(known) = known else {
            self.ensure_source_listed(actor, &id.0)?;
            return Err(Error::not_found(format!("There is no table {id}. It may have been dropped or renamed.")));
        };
        on_table(actor, permission, &known).map(|()| known)
    }

    /// Where the tables lie for which the actor has a permission; `None` stands for all, known or not.
    pub(crate) fn locations(&self, actor: &Actor, permission: Permission) -> Result<Option<Vec<String>>> {
        somewhere(actor, permission)?;
        Ok((!actor.may_everywhere(permission)).then(|| {
            let listing = self.0.sources.listing(Duration::MAX);
            // A name that somebody has typed for a new table must not open another table's record.
            let is_new = |table: &KnownTable| listing.tables.iter().all(|listed| listed.folder != table.folder);
            let all = listing.tables.iter().cloned().chain(self.0.sources.attached().into_iter().filter(is_new));
            let allowed = all.filter(|table| actor.may(permission, &table.name));
            allowed.filter_map(|table| table.folder).map(|folder| folder.to_string()).collect()
        }))
    }

    /// For the values in a job, an approval or an entry.
    pub(crate) fn sees_rows_of(&self, actor: &Actor, table: &TableStamp) -> bool {
        match &table.source {
            Some(source) => actor.may(Permission::Rows, &split_name(source, &table.name, None)),
            None => self.may_at(actor, Permission::Rows, table),
        }
    }

    pub(crate) fn may_at(&self, actor: &Actor, permission: Permission, table: &TableStamp) -> bool {
        self.locations(actor, permission)
            .is_ok_and(|allowed| allowed.is_none_or(|allowed| allowed.contains(&table.location)))
    }
}
