//! Changes that need a second person: asking, deciding, and checking a job against the decision.

use std::time::Duration;

use lakeward_format::plan::Planned;
use lakeward_model::{
    ActionKind, Actor, Approval, ApprovalRule, ApprovalState, Confirmation, Decision, Error, Job, JobState,
    LedgerRecord, Loss, Page, Paging, Permission, Request, Result, TableId, TableName, Verdict, text,
};

use super::{everywhere, loss::loss, somewhere};
use crate::{
    Lakeward,
    actions::{checked_reason, ensure_may_reveal},
    sources::KnownTable,
};

const LIFE_MS: i64 = text::DAY_MS;

impl Lakeward {
    /// Without `greatest_loss`, nothing more may be lost than the plan loses now.
    pub fn ask_approval(
        &self,
        actor: &Actor,
        id: &TableId,
        request: &Request,
        confirmation: &Confirmation,
        greatest_loss: Option<u64>,
    ) -> Result<Approval> {
        let known = self.find_for(actor, id, request)?;
        self.ensure_allowed(actor, request)?;
        let reason = checked_reason(&confirmation.reason)?;
        let planned = self.plan_on(&known, request, confirmation, None, |_| Ok(()))?;
        self.ensure_writes_allowed(actor, &planned)?;
        ensure_may_reveal(actor, &known, &planned)?;
        if planned.preview.nothing_to_do {
            return Err(Error::refused(format!("There is nothing to approve. {}", planned.preview.summary)));
        }
        let mut approval = self.draft(actor, &known, request, &planned, reason);
        approval.on_behalf_of = self.person_behind(actor)?;
        approval.greatest_loss = match (approval.loss, greatest_loss) {
            (None, Some(_)) => {
                return Err(Error::invalid("This change loses nothing that could be limited. Leave the limit out."));
            }
            (Some(loss), Some(limit)) if limit < loss.amount => {
                return Err(Error::invalid(format!(
                    "The plan concerns {loss} already. Give a limit of at least that."
                )));
            }
            (loss, limit) => loss.map(|loss| Loss { amount: limit.unwrap_or(loss.amount), ..loss }),
        };
        let limit = approval.greatest_loss.map(|limit| format!(", for at most {limit}")).unwrap_or_default();
        let summary = format!("Asked for approval {}: {}{limit}.", approval.id, approval.title);
        self.store(None, approval.clone(), actor, &approval.reason, summary)
    }

    /// Open ones first, then newest first.
    pub fn approvals(&self, actor: &Actor, paging: Paging) -> Result<Page<Approval>> {
        let allowed = self.locations(actor, Permission::Auditor)?;
        let all = self.0.state.approvals()?.into_iter();
        let visible =
            all.filter(|approval| allowed.as_ref().is_none_or(|allowed| allowed.contains(&approval.table.location)));
        let mut approvals = visible.map(|approval| self.as_it_stands(approval)).collect::<Result<Vec<_>>>()?;
        approvals.sort_by_key(|approval| !approval.state.is_open());
        Ok(paging.cut(approvals))
    }

    pub fn approval(&self, actor: &Actor, id: &str) -> Result<Approval> {
        self.as_it_stands(self.stored_approval(actor, id)?)
    }

    /// Approving or rejecting takes an operator, and reviewing an override an auditor.
    pub fn decide(&self, actor: &Actor, id: &str, verdict: Verdict, comment: &str) -> Result<Approval> {
        let needed = if verdict == Verdict::Review { Permission::Auditor } else { Permission::Operator };
        somewhere(actor, needed)?;
        let stored = self.stored_approval(actor, id)?;
        if !self.may_at(actor, needed, &stored.table) {
            return Err(needed.lacking(&format!("for {}", stored.table.name)));
        }
        self.ensure_writable()?;
        let comment = checked_reason(comment)?;
        let (state, done) = match (verdict, self.as_it_stands(stored.clone())?.state) {
            (Verdict::Approve, ApprovalState::Waiting) => (ApprovalState::Approved, "Approved"),
            (Verdict::Reject, ApprovalState::Waiting | ApprovalState::Approved) => {
                (ApprovalState::Rejected, "Rejected")
            }
            (Verdict::Review, ApprovalState::Overridden) => (ApprovalState::Reviewed, "Reviewed the override"),
            (_, state) => {
                return Err(Error::refused(format!(
                    "Request {} is {}, so that cannot be done with it.",
                    stored.id,
                    state.name()
                )));
            }
        };
        let is_author = actor.is_same_person(&stored.author)
            || stored.on_behalf_of.as_ref().is_some_and(|person| actor.is_same_person(person));
        if verdict != Verdict::Reject && is_author {
            let refusal =
                Error::denied("This takes a second person, and you are its author. Send its address to a colleague.");
            self.0.state.append(self.refusing(actor, ActionKind::Approval, Some(stored.table), &refusal))?;
            return Err(refusal);
        }
        let summary = format!("{done} {} of {}: {}.", stored.id, stored.author.name, stored.title);
        let decision = Some(Decision { by: actor.clone(), at_ms: self.now_ms(), comment: comment.clone() });
        self.store(Some(&stored), Approval { state, decision, ..stored.clone() }, actor, &comment, summary)
    }

    /// How many wait for a second person, if any could.
    pub(crate) fn open_approvals(&self, actor: &Actor) -> Option<u64> {
        let allowed = self.locations(actor, Permission::Auditor).ok()?;
        let open = self.0.state.open_approvals().ok()?.into_iter().filter(|approval| {
            allowed.as_ref().is_none_or(|allowed| allowed.contains(&approval.table.location))
                && (approval.state == ApprovalState::Overridden || self.now_ms() < approval.expires_ms)
        });
        Some(open.count() as u64).filter(|count| *count > 0 || !self.0.access.approvals.is_empty())
    }

    /// A rule applies to a table under any name that a source gives it, however it was opened.
    pub(crate) fn needs_approval(&self, known: &KnownTable, request: &Request) -> bool {
        let rules = self
            .0
            .access
            .approvals
            .iter()
            .filter(|rule| rule.actions.is_empty() || rule.actions.contains(&request.kind()));
        rules.into_iter().any(|rule| {
            guards(rule, &known.name)
                || self.0.sources.names_of(known, Duration::ZERO).iter().any(|name| guards(rule, name))
                || self.0.sources.might_name(known, &rule.on.to_string())
        })
    }

    /// A warning for each rule that covers no table, as one with a misspelt namespace does.
    pub fn idle_rules(&self, actor: &Actor) -> Result<Vec<String>> {
        everywhere(actor, Permission::Admin)?;
        let is_idle = |rule: &&ApprovalRule| {
            !self.0.sources.listing(Duration::MAX).tables.iter().any(|table| guards(rule, &table.name))
        };
        let idle = self.0.access.approvals.iter().filter(is_idle);
        Ok(idle.map(|rule| format!("The approval rule for {rule} covers no table now. Check its spelling.")).collect())
    }

    /// Whether [`Self::admit`] would let the job through. Nothing is noted.
    pub(crate) fn would_admit(
        &self,
        job: &Job,
        known: &KnownTable,
        planned: &Planned,
        confirmation: &Confirmation,
    ) -> bool {
        let covers = |id: &String| {
            let approval = self.as_it_stands(self.stored_approval(&job.actor, id)?)?;
            ensure_covers(&approval, &self.draft(&job.actor, known, &job.request, planned, String::new()))
        };
        match (&confirmation.approval, &confirmation.emergency) {
            (Some(id), None) => !confirmation.drop_newer && covers(id).is_ok(),
            (Some(_), Some(_)) => false,
            (None, emergency) => {
                emergency.as_ref().is_some_and(|why| checked_reason(why).is_ok())
                    || !self.needs_approval(known, &job.request)
            }
        }
    }

    /// This actor's newest request for the same change, unless its time is up.
    pub(crate) fn own_approval(&self, actor: &Actor, location: &str, action: ActionKind) -> Result<Option<Approval>> {
        let stored = self.0.state.approvals_on(location)?.into_iter().find(|approval| {
            approval.author == *actor && approval.request.kind() == action && self.now_ms() < approval.expires_ms
        });
        stored.map(|approval| self.as_it_stands(approval)).transpose()
    }

    /// Lets a job through, and notes that it has used its approval. The caller holds the table's lease.
    pub(crate) fn admit(
        &self,
        job: &Job,
        known: &KnownTable,
        planned: &Planned,
        confirmation: &Confirmation,
    ) -> Result<()> {
        let (actor, request) = (&job.actor, &job.request);
        ensure_may_reveal(actor, known, planned)?;
        match (&confirmation.approval, &confirmation.emergency) {
            _ if planned.preview.nothing_to_do => Ok(()),
            (Some(_), Some(_)) => Err(Error::invalid("Give either an approval or an emergency, not both.")),
            (Some(_), None) if confirmation.drop_newer => Err(Error::refused(
                "An approval cannot cover commits that nobody has seen. Apply it without dropping newer ones.",
            )),
            (Some(id), None) => {
                let stored = self.stored_approval(actor, id)?;
                ensure_covers(
                    &self.as_it_stands(stored.clone())?,
                    &self.draft(actor, known, request, planned, String::new()),
                )?;
                let summary = format!("Used approval {}: {}.", stored.id, planned.preview.title);
                self.store(
                    Some(&stored),
                    Approval { job: Some(job.id.clone()), ..stored.clone() },
                    actor,
                    &job.reason,
                    summary,
                )
                .map(drop)
            }
            (None, _) if !self.needs_approval(known, request) => Ok(()),
            (None, Some(emergency)) => {
                let emergency = checked_reason(emergency)
                    .map_err(|_| Error::invalid("Say why this cannot wait for a second person."))?;
                let approval = Approval {
                    state: ApprovalState::Overridden,
                    emergency: Some(emergency.clone()),
                    job: Some(job.id.clone()),
                    ..self.draft(actor, known, request, planned, job.reason.clone())
                };
                let summary = format!("Emergency override {}, to be reviewed: {}.", approval.id, approval.title);
                self.store(None, approval, actor, &emergency, summary).map(drop)
            }
            (None, None) => Err(Error::refused(
                "A second person must approve this change. Ask for an approval, or declare an emergency.",
            )),
        }
    }

    fn draft(
        &self,
        actor: &Actor,
        known: &KnownTable,
        request: &Request,
        planned: &Planned,
        reason: String,
    ) -> Approval {
        let loss = loss(request.kind(), &planned.preview.detail);
        let mut table = planned.table.stamp(&known.name.qualified());
        // Each plan of a new table makes up another uuid.
        table.uuid.take_if(|_| matches!(request, Request::Create(_)));
        Approval {
            id: hex::encode(rand::random::<[u8; 6]>()),
            name: self.0.sources.names_of(known, Duration::MAX).pop().unwrap_or_else(|| known.name.clone()),
            table,
            request: request.clone(),
            targets: planned.targets.clone(),
            title: planned.preview.title.clone(),
            summary: planned.preview.summary.clone(),
            plan: Some(planned.id.clone()),
            loss,
            greatest_loss: loss,
            author: actor.clone(),
            on_behalf_of: None,
            reason,
            asked_ms: self.now_ms(),
            expires_ms: self.now_ms() + LIFE_MS,
            state: ApprovalState::Waiting,
            emergency: None,
            decision: None,
            job: None,
        }
    }

    fn stored_approval(&self, actor: &Actor, id: &str) -> Result<Approval> {
        somewhere(actor, Permission::Auditor)?;
        let approval = self
            .0
            .state
            .approval(id.trim())?
            .filter(|approval| self.may_at(actor, Permission::Auditor, &approval.table));
        approval.ok_or_else(|| Error::not_found(format!("There is no approval {id}.")))
    }

    /// A job that was refused has changed nothing, so its approval can be used again.
    fn as_it_stands(&self, approval: Approval) -> Result<Approval> {
        let job = approval.job.as_ref().map(|id| self.0.state.job(id)).transpose()?.flatten();
        let state = match approval.state {
            ApprovalState::Approved if job.is_some_and(|stored| stored.job.state != JobState::Refused) => {
                ApprovalState::Used
            }
            ApprovalState::Waiting | ApprovalState::Approved if self.now_ms() >= approval.expires_ms => {
                ApprovalState::Expired
            }
            state => state,
        };
        Ok(Approval { state, ..approval })
    }

    fn store(
        &self,
        earlier: Option<&Approval>,
        approval: Approval,
        actor: &Actor,
        reason: &str,
        summary: String,
    ) -> Result<Approval> {
        let entry = LedgerRecord {
            reason: reason.to_owned(),
            request: Some(approval.request.clone()),
            job: approval.job.clone(),
            ..self.noting(actor, ActionKind::Approval, Some(approval.table.clone()), summary)
        };
        match self.0.state.save_approval(earlier, &approval, entry)? {
            true => Ok(approval),
            false => {
                Err(Error::refused(format!("Somebody has just acted on request {}. Look at it again.", approval.id)))
            }
        }
    }
}

/// A rule may also name one table.
fn guards(rule: &ApprovalRule, table: &TableName) -> bool {
    rule.on.covers(table) || rule.on.to_string() == table.full()
}

/// `now` is what the job would have to ask for at this moment.
fn ensure_covers(approved: &Approval, now: &Approval) -> Result<()> {
    let is_within = |(loss, limit): (Loss, Loss)| loss.unit == limit.unit && loss.amount <= limit.amount;
    let cause = match approved.state {
        ApprovalState::Waiting => {
            return Err(Error::refused(format!("Nobody has approved request {} yet. Nothing changed.", approved.id)));
        }
        state if state != ApprovalState::Approved => format!("it is {}", state.name()),
        _ if (&approved.table.location, &approved.table.uuid) != (&now.table.location, &now.table.uuid) => {
            "it is for another table".to_owned()
        }
        _ if approved.request != now.request => "it is for another action, or other options".to_owned(),
        _ if approved.targets != now.targets => "its target now names another snapshot".to_owned(),
        _ => match now.loss.zip(approved.greatest_loss).filter(|pair| !is_within(*pair)) {
            Some((loss, limit)) => format!("it allows at most {limit}, and the plan now concerns {loss}"),
            None => return Ok(()),
        },
    };
    Err(Error::refused(format!("Approval {} does not cover this: {cause}. Nothing changed. Ask again.", approved.id)))
}
