//! Tells whether two actors may be one person, which an approval must rule out.

use lakeward_model::{Actor, Approval, Result, Via};

use crate::Approvals;

const AUTHOR: &str = "You are its author. Send its address to a colleague.";
const SAME_ACCOUNT: &str = "You are its author, as far as Lakeward can tell: it was asked for under the same account of \
    this machine. People who share an account each use --server, with a token of their own.";

/// The credential of whoever runs this process. Unlike a login name, no variable of the environment sets it.
pub fn local_account() -> Option<String> {
    #[cfg(unix)]
    {
        // The standard library has no call for the user's id, but a new pipe belongs to that user.
        let (reader, _) = std::io::pipe().ok()?;
        let pipe = std::fs::File::from(std::os::fd::OwnedFd::from(reader)).metadata().ok()?;
        Some(format!("account:{}", std::os::unix::fs::MetadataExt::uid(&pipe)))
    }
    #[cfg(not(unix))]
    None
}

impl Approvals {
    /// Why the actor cannot be the second person, if that is so.
    pub(super) fn why_not_second(&self, actor: &Actor, approval: &Approval) -> Result<Option<String>> {
        for author in [&approval.author].into_iter().chain(&approval.on_behalf_of) {
            if actor.is_same_person(author) {
                let shares_account = actor.name != author.name && [actor.via, author.via].contains(&Via::CommandLine);
                return Ok(Some(if shares_account { SAME_ACCOUNT } else { AUTHOR }.to_owned()));
            }
            if let Some(name) = self.behind_both(actor, author)? {
                return Ok(Some(format!(
                    "{name} could act both as its author and as you, having issued a token that one of you uses. \
                     Send its address to a colleague."
                )));
            }
        }
        Ok(None)
    }

    /// Whoever issues a token sees its secret, and so can act under it.
    fn behind_both(&self, one: &Actor, other: &Actor) -> Result<Option<String>> {
        let (own_issuers, their_issuers) = (self.issuers_of(one)?, self.issuers_of(other)?);
        for (issuers, actor) in [(&own_issuers, other), (&their_issuers, one)] {
            // The first tokens can only come from the command line, so those stand for people of their own.
            let can_be = |issuer: &&Actor| issuer.via != Via::CommandLine || actor.via == Via::CommandLine;
            if let Some(issuer) = issuers.iter().filter(can_be).find(|issuer| issuer.is_same_person(actor)) {
                return Ok(Some(issuer.name.clone()));
            }
        }
        let on_server = |issuer: &&Actor| issuer.via != Via::CommandLine;
        let is_shared = |own: &&Actor| their_issuers.iter().filter(on_server).any(|theirs| own.is_same_person(theirs));
        Ok(own_issuers.iter().filter(on_server).find(is_shared).map(|issuer| issuer.name.clone()))
    }

    /// Who issued the actor's token, who issued theirs, and so on.
    fn issuers_of(&self, actor: &Actor) -> Result<Vec<Actor>> {
        let mut issuers: Vec<Actor> = Vec::new();
        while let Some(token) = self.state.token_of(issuers.last().unwrap_or(actor))? {
            let issuer = token.issuer.unwrap_or_else(|| Actor::nobody(&token.issued_by, Via::Browser));
            if issuers.contains(&issuer) {
                break;
            }
            issuers.push(issuer);
        }
        Ok(issuers)
    }

    /// Who last changed the policy that this actor stands for.
    pub(super) fn person_behind(&self, actor: &Actor) -> Result<Option<Actor>> {
        let Some(name) = actor.name.strip_prefix(crate::policies::ACTOR_PREFIX).filter(|_| actor.via == Via::System)
        else {
            return Ok(None);
        };
        Ok(self.state.policies()?.into_iter().find(|stored| stored.name == name).and_then(|stored| stored.changed_by))
    }
}
