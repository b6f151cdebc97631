//! Named tokens, for scripts and for people who have no identity provider.

use std::time::Duration;

use lakeward_model::{ActionKind, Actor, Error, Grant, Permission, Result, Token, Via, text};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::somewhere;
use crate::Accounts;

const PREFIX: &str = "lwt_";
const LONGEST_LIFE_MS: i64 = 366 * text::DAY_MS;

impl Accounts {
    /// Returns the token with its secret, which is not kept. It ends no later than the actor's own.
    pub fn issue_token(&self, actor: &Actor, name: &str, grants: &[Grant], life_ms: i64) -> Result<(Token, String)> {
        self.issue(actor, rand::random(), name, grants, life_ms)
    }

    /// For a form, which a browser sends again when its answer is reloaded. `form` tells one form from another.
    pub fn issue_token_once(
        &self,
        actor: &Actor,
        form: &str,
        name: &str,
        grants: &[Grant],
        life_ms: i64,
    ) -> Result<(Token, String)> {
        let digest = Sha256::digest(serde_json::json!([actor, form, name, grants, life_ms]).to_string());
        self.issue(actor, std::array::from_fn(|at| digest[at]), name, grants, life_ms)
    }

    fn issue(&self, actor: &Actor, id: [u8; 6], name: &str, grants: &[Grant], life_ms: i64) -> Result<(Token, String)> {
        ensure_admin_of(actor, grants)?;
        if let Some(grant) = grants.iter().find(|grant| !actor.may_throughout(grant.permission, &grant.scope)) {
            return Err(Error::denied(format!(
                "You cannot grant {grant}, which you lack yourself. Ask an admin who has it, or issue the token on the server's command line."
            )));
        }
        self.mode.ensure_writable()?;
        let name = name.trim();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@+".contains(c));
        if name.is_empty() || name.len() > 100 || !is_plain {
            return Err(Error::invalid(
                "Name the token after its person or script, with the letters a to z, digits and - _ . @ +.",
            ));
        }
        if grants.iter().all(|grant| grant.permission == Permission::Rows) {
            return Err(Error::invalid("Give the token a role: viewer, auditor, operator or admin."));
        }
        if !(1..=LONGEST_LIFE_MS).contains(&life_ms) {
            return Err(Error::invalid("A token must expire, and within 366 days. Give an age like 90d."));
        }
        self.ensure_scopes_cover_tables(actor, grants)?;
        let own = self.state.token_of(actor)?;
        let token = Token {
            id: hex::encode(id),
            name: name.to_owned(),
            grants: grants.to_vec(),
            issued_by: actor.name.clone(),
            issuer: Some(actor.clone()),
            issued_ms: self.clock.now_ms(),
            expires_ms: (self.clock.now_ms() + life_ms).min(own.map_or(i64::MAX, |own| own.expires_ms)),
            revoked_ms: None,
        };
        let secret = format!("{PREFIX}{}_{}", token.id, hex::encode(rand::random::<[u8; 32]>()));
        let summary = format!(
            "Issued the token {} to {name}, as {}, until {}.",
            token.id,
            Grant::list(grants),
            text::time(token.expires_ms)
        );
        if !self.state.add_token(&token, &hash(&secret), self.ledger.noting(actor, ActionKind::Token, None, summary))? {
            return Err(Error::stale(format!(
                "This form has issued the token {} to {name} already, and its secret is not shown again. If you did not copy it, revoke it and issue another.",
                token.id
            )));
        }
        Ok((token, secret))
    }

    /// A slip in a scope would give a token that sees nothing. Without all sources listed, only one slip is known.
    fn ensure_scopes_cover_tables(&self, actor: &Actor, grants: &[Grant]) -> Result<()> {
        let sources = &self.sources;
        let scopes: Vec<_> = grants.iter().map(|grant| &grant.scope).filter(|scope| scope.source().is_some()).collect();
        if scopes.is_empty() {
            return Ok(());
        }
        let listing = sources.whole_listing(Duration::ZERO);
        let is_whole = !sources.is_empty() && listing.problems.is_empty();
        // An auditor keeps the record of the tables that were dropped.
        let mut names = Vec::new();
        for naming in self.state.namings()? {
            names.push(sources.recorded_name(&naming.table, &naming.address, naming.own_name.as_deref()).0);
        }
        names.extend(listing.tables.iter().map(|table| table.name.clone()));
        for scope in scopes {
            let (text, source) = (scope.to_string(), scope.source().unwrap_or_default());
            let may_be_empty = text == source || actor.via == Via::CommandLine;
            let is_known = names.iter().any(|name| scope.covers(name)) || (may_be_empty && sources.has_named(source));
            if !is_known && (is_whole || text.eq_ignore_ascii_case("all")) {
                return Err(Error::invalid(format!(
                    "No table lies in {scope}. Name a source or source.namespace, or write * for all tables. \
                     For a namespace that is still empty, issue the token on the server's command line."
                )));
            }
        }
        Ok(())
    }

    /// Those within the scopes of which the actor is an admin, newest first.
    pub fn tokens(&self, actor: &Actor) -> Result<Vec<Token>> {
        somewhere(actor, Permission::Admin)?;
        Ok(self.state.tokens()?.into_iter().filter(|token| ensure_admin_of(actor, &token.grants).is_ok()).collect())
    }

    /// It also ends the token's browser sessions and the tokens that it issued, and works on a read-only server too.
    pub fn revoke_token(&self, actor: &Actor, id: &str) -> Result<Token> {
        somewhere(actor, Permission::Admin)?;
        // Whoever pastes the whole secret must not see it in a message.
        let id = id_in(id).unwrap_or(id.trim());
        let stored = self.state.token(id)?.filter(|(token, _)| ensure_admin_of(actor, &token.grants).is_ok());
        let (token, _) = stored
            .ok_or_else(|| Error::not_found("There is no token with that id. `lakeward token list` shows the ids."))?;
        let revoked_ms = token.revoked_ms.or(Some(self.clock.now_ms()));
        let mut ended = vec![token.id.clone()];
        let mut revocations = Vec::new();
        // Oldest first, so that each comes after its issuer's.
        for other in self.state.tokens()?.into_iter().rev() {
            let parent = other.issuer.as_ref().and_then(Actor::token_id);
            let summary = match parent.filter(|parent| ended.iter().any(|id| id == parent)) {
                Some(parent) => format!("Revoked the token {} of {}, which {parent} had issued.", other.id, other.name),
                None if other.id == token.id => format!("Revoked the token {id} of {}.", token.name),
                None => continue,
            };
            ended.push(other.id.clone());
            if other.revoked_ms.is_none() {
                let entry = self.ledger.noting(actor, ActionKind::Token, None, summary);
                revocations.push((Token { revoked_ms, ..other }, entry));
            }
        }
        self.state.save_revocations(revocations)?;
        Ok(Token { revoked_ms, ..token })
    }

    /// Whom a secret stands for, if it is that of a live token.
    pub(super) fn bearer(&self, secret: &str, via: Via) -> Result<Option<Actor>> {
        let Some((token, stored)) = id_in(secret).map(|id| self.state.token(id)).transpose()?.flatten() else {
            return Ok(None);
        };
        let matches = bool::from(hash(secret.trim()).as_bytes().ct_eq(stored.as_bytes()));
        Ok((matches && token.is_live(self.clock.now_ms())).then(|| Actor {
            credential: Some(format!("token:{}", token.id)),
            grants: token.grants,
            ..Actor::nobody(&token.name, via)
        }))
    }

    /// Whether the token that an actor signed in with, if any, still holds.
    pub fn is_still_signed_in(&self, actor: &Actor) -> Result<bool> {
        match actor.token_id() {
            Some(id) => Ok(self.state.token(id)?.is_some_and(|(token, _)| token.is_live(self.clock.now_ms()))),
            None => Ok(true),
        }
    }
}

/// An admin of a source or a namespace looks after the tokens within it.
fn ensure_admin_of(actor: &Actor, grants: &[Grant]) -> Result<()> {
    somewhere(actor, Permission::Admin)?;
    match grants.iter().find(|grant| !actor.may_throughout(Permission::Admin, &grant.scope)) {
        Some(grant) => Err(Permission::Admin.lacking(&format!("for {}", grant.scope))),
        None => Ok(()),
    }
}

fn id_in(secret: &str) -> Option<&str> {
    secret.trim().strip_prefix(PREFIX)?.split_once('_').map(|(id, _)| id)
}

/// The secret has 256 random bits, so a fast hash is enough.
fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
