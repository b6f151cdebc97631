//! Who may do what. Every public call passes one of the checks here before it reads or changes anything.

mod admission;
mod approvals;
mod content;
mod people;
mod rules;
mod sign_in;
mod tokens;

use std::collections::BTreeMap;

pub use approvals::Approvals;
pub(crate) use content::WatchedFiles;
use lakeward_catalog::KnownTable;
use lakeward_model::{Actor, ApprovalRule, Grant, Permission, Result};
pub use people::local_account;
pub use rules::ApprovalRules;
pub(crate) use rules::RuleSet;
pub use sign_in::{Accounts, Identity};

use crate::SourceSettings;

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
