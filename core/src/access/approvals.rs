//! Changes that need a second person: asking, deciding, and checking a job against the decision.

use std::{sync::Arc, time::Duration};

use lakeward_catalog::{KnownTable, Sources};
use lakeward_model::{
    ActionKind, Actor, Approval, ApprovalState, ApprovedContent, Confirmation, Decision, Error, Job, JobState,
    LedgerRecord, LoadedFile, Loss, Page, Paging, Permission, Request, Result, TableId, Verdict, text,
};
use lakeward_storage::{Clock, Location};
use lakeward_table::plan::Planned;

use super::{
    content::{WatchedFiles, content, loaded_files},
    somewhere,
};
use crate::{
    Access, ApprovalRules, Directory, Ledger, Mode, Planner,
    actions::{checked_reason, ensure_may_reveal},
    state::State,
};

const LIFE_MS: i64 = text::DAY_MS;

/// Asks a second person, and admits the changes that they allow.
pub struct Approvals {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) mode: Mode,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) access: Arc<Access>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) approval_rules: Arc<ApprovalRules>,
    pub(crate) planner: Arc<Planner>,
}

impl Approvals {
    /// Without `greatest_loss`, nothing more may be lost than the plan loses now.
    pub fn ask_approval(
        &self,
        actor: &Actor,
        id: &TableId,
        request: &Request,
        confirmation: &Confirmation,
        greatest_loss: Option<u64>,
    ) -> Result<Approval> {
        let known = self.planner.find_for(actor, id, request)?;
        self.planner.ensure_allowed(actor, request)?;
        let reason = checked_reason(&confirmation.reason)?;
        self.approval_rules.keep_rules(actor)?;
        let planned = self.planner.plan_on(&known, request, confirmation, None, |_| Ok(()))?;
        self.planner.ensure_writes_allowed(actor, &planned)?;
        ensure_may_reveal(actor, &known, &planned)?;
        if planned.preview.nothing_to_do {
            return Err(Error::refused(format!("There is nothing to approve. {}", planned.preview.summary)));
        }
        let mut approval = self.draft(actor, &known, request, &planned, reason);
        approval.content = Some(content(known.handle.context().store(), request, &planned)?);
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
        self.shown_to(actor, self.store(None, approval.clone(), actor, &approval.reason, summary)?)
    }

    /// Open ones first, then newest first.
    pub fn approvals(&self, actor: &Actor, paging: Paging) -> Result<Page<Approval>> {
        let (reach, mut approvals) = (self.ledger.reach(actor)?, Vec::new());
        for approval in self.state.approvals()? {
            if reach.covers(&approval.table, approval.asked_ms)? {
                approvals.push(self.as_it_stands(approval)?);
            }
        }
        approvals.sort_by_key(|approval| !approval.state.is_open());
        let mut page = paging.cut(approvals);
        page.items = page.items.into_iter().map(|approval| self.shown_to(actor, approval)).collect::<Result<_>>()?;
        Ok(page)
    }

    pub fn approval(&self, actor: &Actor, id: &str) -> Result<Approval> {
        let mut approval = self.shown_to(actor, self.as_it_stands(self.stored_approval(actor, id)?)?)?;
        // Another process may have asked, under another name for the table.
        let sources = &self.sources;
        if let Some(id) = self.directory.served_id(&approval.table)
            && sources.find(&approval.name.id).is_none()
            && let Ok(known) = self.directory.find(actor, &id, Permission::Viewer)
        {
            approval.name = known.name;
        }
        Ok(approval)
    }

    /// Approving or rejecting takes an operator, and reviewing an override an auditor.
    pub fn decide(&self, actor: &Actor, id: &str, verdict: Verdict, comment: &str) -> Result<Approval> {
        let needed = if verdict == Verdict::Review { Permission::Auditor } else { Permission::Operator };
        somewhere(actor, needed)?;
        let stored = self.stored_approval(actor, id)?;
        if needed == Permission::Operator && !self.directory.may_at(actor, needed, &stored.table) {
            return Err(needed.lacking(&format!("for {}", stored.table.name)));
        }
        self.mode.ensure_writable()?;
        let comment = checked_reason(comment)?;
        let not_second = self.why_not_second(actor, &stored)?;
        // A policy has no will of its own, so whoever saved it rejects its request like anybody else.
        let is_author = actor.is_same_person(&stored.author);
        let (state, done) = match (verdict, self.as_it_stands(stored.clone())?.state) {
            (Verdict::Approve, ApprovalState::Waiting) => (ApprovalState::Approved, "Approved"),
            (Verdict::Reject, ApprovalState::Waiting | ApprovalState::Approved) if is_author => {
                (ApprovalState::Withdrawn, "Withdrew")
            }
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
        if let Some(why) = not_second.as_ref().filter(|_| verdict != Verdict::Reject) {
            let refusal = Error::denied(format!("This takes a second person. {why}"));
            self.state.append(self.ledger.refusing(actor, ActionKind::Approval, Some(stored.table), &refusal))?;
            return Err(refusal);
        }
        if verdict == Verdict::Approve {
            self.ensure_files_as_asked(&stored)?;
        }
        let summary = format!("{done} {} of {}: {}.", stored.id, stored.author.name, stored.title);
        let decision = Some(Decision { by: actor.clone(), at_ms: self.clock.now_ms(), comment: comment.clone() });
        let decided = match not_second.is_some() || stored.decision.is_some() {
            true => Approval { state, withdrawal: decision, ..stored.clone() },
            false => Approval { state, decision, ..stored.clone() },
        };
        self.shown_to(actor, self.store(Some(&stored), decided, actor, &comment, summary)?)
    }

    /// Otherwise the second person would look at other files than those that they approve.
    fn ensure_files_as_asked(&self, approval: &Approval) -> Result<()> {
        let Some(asked) = approval.content.as_ref().filter(|content| !content.files.is_empty()) else { return Ok(()) };
        let sources = &self.sources;
        let known = self.directory.served_id(&approval.table).and_then(|id| sources.find(&id));
        let store = match &known {
            Some(known) => known.handle.context().store(),
            None => sources.store_at(&Location::parse(&approval.table.location)?),
        };
        match changed_file(&asked.files, &loaded_files(store, &approval.request)?) {
            Some(path) => Err(Error::stale(format!(
                "{path} has changed since request {} was made. Its author has to ask again.",
                approval.id
            ))),
            None => Ok(()),
        }
    }

    fn shown_to(&self, actor: &Actor, mut approval: Approval) -> Result<Approval> {
        if approval.state.is_open() {
            approval.not_for_you = self.why_not_second(actor, &approval)?;
        }
        if approval.request.filter().is_some() && !self.directory.sees_rows_of(actor, &approval.table) {
            approval.request.hide_values();
        }
        approval.request.hide_secrets();
        Ok(approval)
    }

    /// How many wait for a second person, if any could.
    pub(crate) fn open_approvals(&self, actor: &Actor) -> Option<u64> {
        let reach = self.ledger.reach(actor).ok()?;
        let open = self.state.open_approvals().ok()?.into_iter().filter(|approval| {
            reach.covers(&approval.table, approval.asked_ms).unwrap_or(false)
                && (approval.state == ApprovalState::Overridden || self.clock.now_ms() < approval.expires_ms)
        });
        Some(open.count() as u64).filter(|count| *count > 0 || !self.access.approvals.is_empty())
    }

    /// Whether [`Self::admit`] would let the job through. Nothing is noted.
    pub(crate) fn would_admit(
        &self,
        job: &Job,
        known: &KnownTable,
        planned: &Planned,
        confirmation: &Confirmation,
    ) -> bool {
        let covers = |id: &String| self.ensure_covers(&self.stored_approval(&job.actor, id)?, job, known, planned);
        match (&confirmation.approval, &confirmation.emergency) {
            (Some(id), None) => !confirmation.drop_newer && covers(id).is_ok(),
            (Some(_), Some(_)) => false,
            (None, emergency) => {
                emergency.as_ref().is_some_and(|why| checked_reason(why).is_ok())
                    || !self.approval_rules.needs_approval(known, &job.request)
            }
        }
    }

    /// This actor's newest request for the same change, unless its time is up.
    pub(crate) fn own_approval(&self, actor: &Actor, location: &str, action: ActionKind) -> Result<Option<Approval>> {
        let stored = self.state.approvals_on(location)?.into_iter().find(|approval| {
            approval.author == *actor && approval.request.kind() == action && self.clock.now_ms() < approval.expires_ms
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
    ) -> Result<WatchedFiles> {
        let (actor, request) = (&job.actor, &job.request);
        ensure_may_reveal(actor, known, planned)?;
        self.approval_rules.keep_rules(actor)?;
        match (&confirmation.approval, &confirmation.emergency) {
            _ if planned.preview.nothing_to_do => Ok(WatchedFiles::default()),
            (Some(_), Some(_)) => Err(Error::invalid("Give either an approval or an emergency, not both.")),
            (Some(_), None) if confirmation.drop_newer => Err(Error::refused(
                "An approval cannot cover commits that nobody has seen. Apply it without dropping newer ones.",
            )),
            (Some(id), None) => {
                let stored = self.stored_approval(actor, id)?;
                let files = WatchedFiles::of(request)?;
                self.ensure_covers(&stored, job, known, planned)?;
                let summary = format!("Used approval {}: {}.", stored.id, planned.preview.title);
                let used = Approval { job: Some(job.id.clone()), ..stored.clone() };
                self.store(Some(&stored), used, actor, &job.reason, summary)?;
                Ok(files)
            }
            (None, emergency) => {
                let Some(rule) = self.approval_rules.why_guarded(known, request)? else {
                    return Ok(WatchedFiles::default());
                };
                let Some(emergency) = emergency else {
                    return Err(Error::refused(format!(
                        "A second person must approve this change. {rule} Ask for an approval, or declare an emergency."
                    )));
                };
                let emergency = checked_reason(emergency)
                    .map_err(|_| Error::invalid("Say why this cannot wait for a second person."))?;
                let approval = Approval {
                    state: ApprovalState::Overridden,
                    emergency: Some(emergency.clone()),
                    job: Some(job.id.clone()),
                    ..self.draft(actor, known, request, planned, job.reason.clone())
                };
                let summary = format!("Emergency override {}, to be reviewed: {}.", approval.id, approval.title);
                self.store(None, approval, actor, &emergency, summary)?;
                Ok(WatchedFiles::default())
            }
        }
    }

    fn ensure_covers(&self, stored: &Approval, job: &Job, known: &KnownTable, planned: &Planned) -> Result<()> {
        let approved = self.as_it_stands(stored.clone())?;
        if approved.state == ApprovalState::Waiting {
            return Err(Error::refused(format!("Nobody has approved request {} yet.", approved.id)).unchanged());
        }
        let mut cause = other_change(&approved, &self.draft(&job.actor, known, &job.request, planned, String::new()));
        if cause.is_none() {
            cause = self.why_void(&approved)?;
        }
        if cause.is_none() {
            cause = other_content(&approved, &content(known.handle.context().store(), &job.request, planned)?);
        }
        match cause {
            Some(cause) => Err(Error::refused(format!(
                "Approval {} does not cover this: {cause}. Nothing changed. Ask again.",
                approved.id
            ))),
            None => Ok(()),
        }
    }

    /// A token may be revoked because somebody else has used it.
    fn why_void(&self, approved: &Approval) -> Result<Option<String>> {
        for actor in approved.decision.iter().map(|decision| &decision.by).chain([&approved.author]) {
            let token = actor.token_id().map(|id| self.state.token(id)).transpose()?.flatten();
            if token.is_some_and(|(token, _)| token.revoked_ms.is_some()) {
                return Ok(Some(format!("the token of {} has been revoked", actor.name)));
            }
        }
        Ok(None)
    }

    fn draft(
        &self,
        actor: &Actor,
        known: &KnownTable,
        request: &Request,
        planned: &Planned,
        reason: String,
    ) -> Approval {
        let loss = request.loss(&planned.preview.detail);
        let mut table = known.stamp(&*planned.table);
        // Each plan of a new table makes up another uuid.
        table.uuid.take_if(|_| matches!(request, Request::Create(_)));
        Approval {
            id: hex::encode(rand::random::<[u8; 6]>()),
            name: self.sources.names_of(known, Duration::MAX).pop().unwrap_or_else(|| known.name.clone()),
            table,
            request: request.clone(),
            targets: planned.targets.clone(),
            title: planned.preview.title.clone(),
            summary: planned.preview.summary.clone(),
            plan: Some(planned.id.clone()),
            loss,
            greatest_loss: loss,
            content: None,
            author: actor.clone(),
            on_behalf_of: None,
            reason,
            asked_ms: self.clock.now_ms(),
            expires_ms: self.clock.now_ms() + LIFE_MS,
            state: ApprovalState::Waiting,
            emergency: None,
            decision: None,
            withdrawal: None,
            job: None,
            not_for_you: None,
        }
    }

    fn stored_approval(&self, actor: &Actor, id: &str) -> Result<Approval> {
        somewhere(actor, Permission::Auditor)?;
        let approval = self
            .state
            .approval(id.trim())?
            .filter(|approval| self.ledger.may_audit(actor, &approval.table, approval.asked_ms));
        approval.ok_or_else(|| Error::not_found(format!("There is no approval {id}.")))
    }

    /// A job that was refused has changed nothing, so its approval can be used again.
    fn as_it_stands(&self, mut approval: Approval) -> Result<Approval> {
        // The first release stored a withdrawal as its author's decision.
        if approval.state == ApprovalState::Rejected
            && let Some(own) = approval.decision.take_if(|decision| decision.by.name == approval.author.name)
        {
            (approval.state, approval.withdrawal) = (ApprovalState::Withdrawn, Some(own));
        }
        let job = approval.job.as_ref().map(|id| self.state.job(id)).transpose()?.flatten();
        let state = match approval.state {
            ApprovalState::Approved if job.is_some_and(|stored| stored.job.state != JobState::Refused) => {
                ApprovalState::Used
            }
            ApprovalState::Waiting | ApprovalState::Approved if self.clock.now_ms() >= approval.expires_ms => {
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
            confirmation: Some(Confirmation { approval: Some(approval.id.clone()), ..Confirmation::default() }),
            ..self.ledger.noting(actor, ActionKind::Approval, Some(approval.table.clone()), summary)
        };
        match self.state.save_approval(earlier, &approval, entry)? {
            true => Ok(approval),
            false => {
                Err(Error::refused(format!("Somebody has just acted on request {}. Look at it again.", approval.id)))
            }
        }
    }
}

/// Why the approval is not for this change. `now` is what the job would have to ask for at this moment.
fn other_change(approved: &Approval, now: &Approval) -> Option<String> {
    if approved.state != ApprovalState::Approved {
        return Some(format!("it is {}", approved.state.name()));
    }
    if (&approved.table.location, &approved.table.uuid) != (&now.table.location, &now.table.uuid) {
        return Some("it is for another table".to_owned());
    }
    if approved.request != now.request {
        return Some("it is for another action, or other options".to_owned());
    }
    if approved.targets != now.targets {
        return Some("its target now names another snapshot".to_owned());
    }
    let (loss, limit) = now.loss.zip(approved.greatest_loss)?;
    let is_within = loss.unit == limit.unit && loss.amount <= limit.amount;
    (!is_within).then(|| format!("it allows at most {limit}, and the plan now concerns {loss}"))
}

/// Why the same change would now do something else.
fn other_content(approved: &Approval, now: &ApprovedContent) -> Option<String> {
    let Some(then) = &approved.content else {
        return now.files.first().map(|file| format!("it does not say what {} held when it was asked for", file.path));
    };
    if let Some(path) = changed_file(&then.files, &now.files) {
        return Some(format!("{path} has changed since it was asked for"));
    }
    if then.changes != now.changes {
        return Some("the table has changed, so that the plan would now change something else".to_owned());
    }
    // A limit above the plan's own loss is consent to commits and files that nobody has seen.
    let is_exact = approved.loss.is_some() && approved.loss == approved.greatest_loss;
    (is_exact && then.losses != now.losses).then(|| "the plan now concerns other commits or files".to_owned())
}

fn changed_file<'a>(then: &'a [LoadedFile], now: &[LoadedFile]) -> Option<&'a str> {
    then.iter().zip(now).find(|(then, now)| then != now).map(|(then, _)| then.path.as_str())
}
