//! Decides which changes need a second person. A configuration's rules are kept in the state folder, so
//! that they also bind the processes that were started without it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use lakeward_catalog::{KnownTable, Membership, Sources};
use lakeward_model::{ActionKind, Actor, ApprovalRule, Permission, Request, Result, TableName};
use serde::{Deserialize, Serialize};

use super::everywhere;
use crate::{Access, Ledger, SourceSettings, state::State};

/// The rules of one configuration file. They are stored, so fields are only ever added.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RuleSet {
    pub(crate) file: String,
    pub(crate) rules: Vec<ApprovalRule>,
    /// The URI of each source that a rule names.
    sources: BTreeMap<String, String>,
}

/// Says which changes need a second person.
pub struct ApprovalRules {
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) access: Arc<Access>,
    pub(crate) ledger: Arc<Ledger>,
}

impl ApprovalRules {
    /// Of this process's own configuration.
    pub(super) fn has_any(&self) -> bool {
        !self.access.approvals.is_empty()
    }

    /// If the rules cannot be read, it may.
    pub(crate) fn needs_approval(&self, known: &KnownTable, request: &Request) -> bool {
        self.why_guarded(known, request).map_or(true, |why| why.is_some())
    }

    /// A sentence that names the rule, if there is one. It applies under any name that the table was opened by.
    pub(super) fn why_guarded(&self, known: &KnownTable, request: &Request) -> Result<Option<String>> {
        let is_for_action = |rule: &&ApprovalRule| rule.actions.is_empty() || rule.actions.contains(&request.kind());
        for rule in self.access.approvals.iter().filter(is_for_action) {
            match self.under_own_rule(known, rule) {
                Membership::Inside => return Ok(Some(format!("A rule covers {rule}."))),
                Membership::Unknown => {
                    return Ok(Some(format!("A rule covers {rule}, whose tables cannot be listed now.")));
                }
                Membership::Outside => {}
            }
        }
        for set in self.other_rule_sets()? {
            for rule in set.rules.iter().filter(is_for_action) {
                let file = &set.file;
                match self.under_stored_rule(known, rule, &set) {
                    Membership::Inside => return Ok(Some(format!("A rule in {file} covers {rule}."))),
                    Membership::Unknown => {
                        return Ok(Some(format!(
                            "A rule in {file} covers {rule}, and only with that file as --config can Lakeward tell whether this table is among those."
                        )));
                    }
                    Membership::Outside => {}
                }
            }
        }
        Ok(None)
    }

    fn under_own_rule(&self, known: &KnownTable, rule: &ApprovalRule) -> Membership {
        let sources = &self.sources;
        match self.source_of(rule) {
            _ if guards(rule, &known.name) => Membership::Inside,
            Some(source) => sources.membership(known, source, true, &|name| guards(rule, name)),
            // A source without a name of its own is called after its folder or its catalog.
            None if sources.names_of(known, Duration::ZERO).iter().any(|name| guards(rule, name)) => Membership::Inside,
            None => Membership::Outside,
        }
    }

    fn under_stored_rule(&self, known: &KnownTable, rule: &ApprovalRule, set: &RuleSet) -> Membership {
        let Some(name) = rule.on.source() else { return Membership::Inside };
        let Some(uri) = set.sources.get(name) else { return Membership::Unknown };
        let source = SourceSettings { name: Some(name.to_owned()), uri: uri.clone(), ..SourceSettings::default() };
        self.sources.membership(known, &source, false, &|name| guards(rule, name))
    }

    fn source_of(&self, rule: &ApprovalRule) -> Option<&SourceSettings> {
        let name = rule.on.source()?;
        self.access.sources.iter().find(|source| source.name.as_deref() == Some(name))
    }

    /// Those of the other configurations that were used with this state folder.
    pub(super) fn other_rule_sets(&self) -> Result<Vec<RuleSet>> {
        let mut sets = self.state.rule_sets()?;
        sets.retain(|set| Some(&set.file) != self.access.file.as_ref() && !set.rules.is_empty());
        Ok(sets)
    }

    /// Stores this configuration's rules in place of those that the same file had before.
    pub(super) fn keep_rules(&self, actor: &Actor) -> Result<()> {
        let Some(file) = &self.access.file else { return Ok(()) };
        let earlier = self.state.rule_sets()?.into_iter().find(|set| set.file == *file);
        let mut now = RuleSet { file: file.clone(), rules: self.access.approvals.clone(), sources: BTreeMap::new() };
        for source in self.access.approvals.iter().filter_map(|rule| self.source_of(rule)) {
            now.sources.extend(source.name.clone().zip(self.sources.plain_uri(source)));
        }
        if earlier.map_or(now.rules.is_empty(), |earlier| earlier == now) {
            return Ok(());
        }
        let rules: Vec<_> = now.rules.iter().map(ToString::to_string).collect();
        let summary = match rules.is_empty() {
            true => format!("{file} no longer asks for any approval."),
            false => format!("{file} binds this state folder: a second person must approve {}.", rules.join("; ")),
        };
        self.state.save_rule_set(&now, self.ledger.noting(actor, ActionKind::Roles, None, summary))
    }

    /// A warning for each rule that covers no table, as one with a misspelt namespace does.
    pub fn idle_rules(&self, actor: &Actor) -> Result<Vec<String>> {
        everywhere(actor, Permission::Admin)?;
        let is_idle = |rule: &&ApprovalRule| {
            !self.sources.listing(Duration::MAX).tables.iter().any(|table| guards(rule, &table.name))
        };
        let idle = self.access.approvals.iter().filter(is_idle);
        Ok(idle.map(|rule| format!("The approval rule for {rule} covers no table now. Check its spelling.")).collect())
    }
}

/// A rule may also name one table.
fn guards(rule: &ApprovalRule, table: &TableName) -> bool {
    rule.on.covers(table) || rule.on.to_string() == table.full()
}
