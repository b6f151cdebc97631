//! Who may do what. Every public call passes one of the checks here before it reads or changes anything.

mod approvals;
mod content;
mod people;
mod rules;
mod sign_in;
mod tokens;

use std::{collections::BTreeMap, time::Duration};

pub(crate) use content::WatchedFiles;
use lakeward_model::{Actor, ApprovalRule, Error, Grant, Permission, Result, TableId, TableStamp};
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

    /// For the values in a job, an approval or an entry.
    pub(crate) fn sees_rows_of(&self, actor: &Actor, table: &TableStamp) -> bool {
        match &table.source {
            Some(source) => actor.may(Permission::Rows, &split_name(source, &table.name, None)),
            None => self.may_at(actor, Permission::Rows, table),
        }
    }

    /// On a recorded table, under a name that it has now.
    pub(crate) fn may_at(&self, actor: &Actor, permission: Permission, table: &TableStamp) -> bool {
        if actor.may_everywhere(permission) {
            return true;
        }
        let is_there =
            |known: &&KnownTable| known.folder.as_ref().is_some_and(|folder| folder.as_str() == table.location);
        let (listing, attached) = (self.0.sources.listing(Duration::MAX), self.0.sources.attached());
        let mut there: Vec<_> = listing.tables.iter().filter(is_there).collect();
        // A name that somebody has typed for a new table must not give a say over one that exists.
        if there.is_empty() {
            there.extend(attached.iter().filter(is_there));
        }
        there.into_iter().any(|known| actor.may(permission, &known.name) && !self.is_another(known, table))
    }
}
