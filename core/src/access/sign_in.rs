//! Signs people in, by a token, a link or an identity provider, with the roles that are configured.

use std::sync::Arc;

use lakeward_catalog::Sources;
use lakeward_model::{ActionKind, Actor, Error, Grant, LedgerRecord, Permission, Result, Via, text};
use lakeward_storage::Clock;
use sha2::{Digest, Sha256};

use super::{Access, everywhere, local_account};
use crate::{ApprovalRules, Ledger, Mode, state::State};

/// What an identity provider has vouched for.
pub struct Identity {
    pub subject: String,
    pub name: String,
    pub groups: Vec<String>,
}

/// Signs people in, and keeps their roles and tokens.
pub struct Accounts {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) mode: Mode,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) access: Arc<Access>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) approval_rules: Arc<ApprovalRules>,
}

impl Accounts {
    /// A script's token is recorded once an hour. A wrong one is not, since anybody could fill the ledger so.
    pub fn sign_in_with_token(&self, secret: &str, via: Via) -> Result<Actor> {
        let actor = self.bearer(secret, via)?;
        let actor = actor.ok_or_else(|| {
            Error::denied("That token is wrong, has expired or was revoked. Ask an admin for a new one.")
        })?;
        let entry = self.signing_in(&actor, "a token");
        self.ledger.note_once(entry, if via == Via::Api { text::HOUR_MS } else { 0 }).map(|()| actor)
    }

    /// Refuses somebody to whom the configuration gives no role.
    pub fn sign_in_with_provider(&self, Identity { subject, name, groups }: Identity) -> Result<Actor> {
        let access = &self.access;
        let own = access.users.iter().filter(|(user, _)| user.eq_ignore_ascii_case(&name)).map(|(_, grants)| grants);
        let mut grants: Vec<Grant> = Vec::new();
        for grant in groups.iter().filter_map(|group| access.groups.get(group)).chain(own).flatten() {
            if !grants.contains(grant) {
                grants.push(grant.clone());
            }
        }
        let actor = Actor { credential: Some(format!("oidc:{subject}")), grants, ..Actor::nobody(&name, Via::Browser) };
        if actor.may_somewhere(Permission::Viewer) {
            return self.state.append(self.signing_in(&actor, "the identity provider")).map(|()| actor);
        }
        let groups = if groups.is_empty() { "in no group".to_owned() } else { format!("in {}", groups.join(", ")) };
        let refusal = Error::denied(format!("{name}, who is {groups}, has no role here. Ask an admin for one."));
        self.ledger.note_once(self.ledger.refusing(&actor, ActionKind::SignIn, None, &refusal), text::HOUR_MS)?;
        Err(refusal)
    }

    /// For whoever holds the link that the server printed, and so is taken for the one who started it.
    pub fn sign_in_with_link(&self) -> Result<Actor> {
        let actor = Actor { credential: local_account(), ..Actor::unrestricted("operator", Via::Browser) };
        self.state.append(self.signing_in(&actor, "the server's link")).map(|()| actor)
    }

    pub fn sign_out(&self, actor: &Actor) -> Result<()> {
        self.ledger.note(actor, ActionKind::SignIn, "Signed out.".to_owned())
    }

    /// Records the configured roles and approval rules, if they differ from those last recorded.
    pub fn record_roles(&self, actor: &Actor) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        self.approval_rules.keep_rules(actor)?;
        let last = match self.state.of_action(ActionKind::Roles)?.pop() {
            Some(record) => record.summary,
            None => describe(&Access::default()),
        };
        let now = describe(&self.access);
        if now == last { Ok(()) } else { self.ledger.note(actor, ActionKind::Roles, now) }
    }

    /// The configured roles and approval rules, a line each.
    pub fn roles(&self, actor: &Actor) -> Result<Vec<String>> {
        everywhere(actor, Permission::Admin)?;
        let mut lines = lines(&self.access);
        for set in self.approval_rules.other_rule_sets()? {
            lines.extend(
                set.rules.iter().map(|rule| format!("A second person must approve {rule}, as {} says.", set.file)),
            );
        }
        Ok(lines)
    }

    pub(crate) fn roles_digest(&self) -> String {
        hex::encode(Sha256::digest(describe(&self.access)))
    }

    fn signing_in(&self, actor: &Actor, means: &str) -> LedgerRecord {
        let summary = format!("Signed in with {means}, as {}.", Grant::list(&actor.grants));
        self.ledger.noting(actor, ActionKind::SignIn, None, summary)
    }
}

fn lines(access: &Access) -> Vec<String> {
    let groups = access.groups.iter().map(|(group, grants)| format!("The group {group} is {}.", Grant::list(grants)));
    let users = access.users.iter().map(|(user, grants)| format!("The user {user} is {}.", Grant::list(grants)));
    let rules = access.approvals.iter().map(|rule| format!("A second person must approve {rule}."));
    groups.chain(users).chain(rules).collect()
}

fn describe(access: &Access) -> String {
    let lines = lines(access);
    if lines.is_empty() { "No role and no approval rule is configured.".to_owned() } else { lines.join(" ") }
}
