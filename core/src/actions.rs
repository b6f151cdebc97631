//! Plans a change, and starts the job that applies it.

use std::time::Duration;

use lakeward_format::{Annotations, Interrupted, Table, plan::Planned};
use lakeward_model::{
    Actor, Confirmation, CreateRequest, Effect, Error, ErrorKind, Format, Job, JobId, JobState, Permission, Plan,
    PlanDetail, Progress, Request, Result, TableId, TableStamp, Via, secrets,
};
use lakeward_storage::Location;

use crate::{Lakeward, access::on_table, jobs::Order, sources::KnownTable};

const LONGEST_REASON: usize = 2000;

impl Lakeward {
    /// Changes nothing. An error says why the request would be refused.
    pub fn plan(&self, actor: &Actor, id: &TableId, request: &Request) -> Result<Plan> {
        let known = self.find_for(actor, id, request)?;
        self.ensure_allowed(actor, request)?;
        let planned = self.plan_on(&known, request, &Confirmation::default(), None, |_| Ok(()))?;
        self.ensure_writes_allowed(actor, &planned)?;
        ensure_may_reveal(actor, &known, &planned)?;
        let command = self.spell(&known, request, planned.table.is_moved());
        Ok(Plan {
            needs_approval: !planned.preview.nothing_to_do
                && !matches!(planned.preview.detail, PlanDetail::Procedure(_))
                && self.needs_approval(&known, request),
            loss: request.loss(&planned.preview.detail),
            id: planned.id,
            table: known.name,
            request: request.clone(),
            command,
            preview: planned.preview,
        })
    }

    /// `loaded` hears of the table's state before anything can be refused.
    pub(crate) fn plan_on(
        &self,
        known: &KnownTable,
        request: &Request,
        confirmation: &Confirmation,
        interrupted: Option<Interrupted>,
        loaded: impl FnOnce(&dyn Table) -> Result<()>,
    ) -> Result<Planned> {
        let format = known.handle.format();
        let is_vacuum = format == Format::Delta && matches!(request, Request::Expire(_));
        let needs_others = is_vacuum || matches!(request, Request::Orphans(_) | Request::Create(_));
        let other_tables = if needs_others { self.0.sources.others(known)? } else { Vec::new() };
        if let Request::Create(request) = request {
            let folder = known.folder.as_ref().ok_or_else(|| {
                Error::invalid(
                    "The catalog does not say where new tables go. Give a location, or set the source's warehouse.",
                )
            })?;
            let planned = known.handle.plan_create(
                folder,
                request,
                &Annotations { other_tables, ..Annotations::default() },
                confirmation,
            )?;
            return loaded(&*planned.table).map(|()| planned);
        }
        let table = known.handle.load()?;
        loaded(&*table)?;
        let guard = self.guard(known, table.clone());
        let annotations = Annotations { other_tables, guard, interrupted, ..self.annotations(&table.stamp(""))? };
        match request {
            Request::Compact(compact) => self.plan_compaction(known, table, compact, annotations, confirmation),
            _ => table.plan(request, &annotations, confirmation),
        }
    }

    /// The table, if the actor may ask this of it.
    pub(crate) fn find_for(&self, actor: &Actor, id: &TableId, request: &Request) -> Result<KnownTable> {
        let known = self.find(actor, id, Permission::Operator)?;
        for permission in request.further_permissions() {
            on_table(actor, permission, &known)?;
        }
        if secrets::is_set_by(request) {
            return Err(Error::invalid(
                "That looks like a secret, which Lakeward does not set: the ledger would keep it for good, and every reader of the table could see it.",
            ));
        }
        match request {
            Request::Create(CreateRequest { location: Some(_), .. }) if known.address.catalog.is_none() => Err(
                Error::invalid("A table without a catalog lies in the folder that names it, so it takes no location."),
            ),
            Request::Create(CreateRequest { location: Some(folder), .. }) => {
                Ok(known.placed_in(Location::typed(folder)?))
            }
            _ => Ok(known),
        }
    }

    /// Whoever is at a browser need not be allowed all that the server's own user is.
    pub(crate) fn ensure_allowed(&self, actor: &Actor, request: &Request) -> Result<()> {
        self.ensure_writable()?;
        self.ensure_paths_allowed(actor, request.local_paths().iter().collect())?;
        self.ensure_may_read_inputs(actor, request)
    }

    /// Whoever may load a table's file elsewhere could read its rows there.
    fn ensure_may_read_inputs(&self, actor: &Actor, request: &Request) -> Result<()> {
        if request.loaded_files().is_empty() || actor.may_everywhere(Permission::Rows) {
            return Ok(());
        }
        let files = request.loaded_files().iter().map(|path| Location::typed(path)).collect::<Result<Vec<_>>>()?;
        for table in &self.0.sources.whole_listing(Duration::MAX).tables {
            if !actor.may(Permission::Rows, &table.name)
                && let Some(folder) = table.folder.clone().or_else(|| table.handle.location().ok())
                && let Some(file) = files.iter().find(|file| file.is_within(&folder))
            {
                return Err(Permission::Rows.lacking(&format!("for the table that {file} belongs to")));
            }
        }
        Ok(())
    }

    /// A table property that sends new files to a folder names that folder too.
    pub(crate) fn ensure_writes_allowed(&self, actor: &Actor, planned: &Planned) -> Result<()> {
        for effect in effects(planned) {
            if let Effect::WritesTo(folder) = effect {
                self.ensure_paths_allowed(actor, vec![folder])?;
            }
        }
        Ok(())
    }

    /// Whether the actor may have the server read or write there.
    pub fn ensure_paths_allowed(&self, actor: &Actor, paths: Vec<&String>) -> Result<()> {
        if !paths.is_empty() {
            crate::access::somewhere(actor, Permission::Operator)?;
        }
        let allowed = &self.0.allowed_folders;
        let is_allowed = |path: &str| {
            Location::typed(path)
                .is_ok_and(|path| allowed.iter().any(|folder| path == *folder || path.is_within(folder)))
        };
        let Some(path) = paths.into_iter().find(|path| actor.via != Via::CommandLine && !is_allowed(path)) else {
            return Ok(());
        };
        let folders: Vec<_> = allowed.iter().map(ToString::to_string).collect();
        Err(Error::refused(match folders.as_slice() {
            [] => format!("This server may not use {path}. Start it with --allow-folder, or use the command line."),
            _ => format!("This server may not use {path}. Give a full path within {}.", folders.join(" or ")),
        }))
    }

    /// Runs the request as a job on a thread of its own. A refusal becomes the job's outcome, so
    /// that the ledger has it; an error here means that there is no job at all.
    pub fn start(&self, actor: &Actor, id: &TableId, request: &Request, confirmation: &Confirmation) -> Result<JobId> {
        self.order(actor, id, request, Order { confirmation: confirmation.clone(), ..Order::default() })
    }

    pub(crate) fn order(&self, actor: &Actor, id: &TableId, request: &Request, mut order: Order) -> Result<JobId> {
        let known =
            self.find_for(actor, id, request).inspect_err(|error| self.record_denial(actor, id, request, error))?;
        order.confirmation.reason = checked_reason(&order.confirmation.reason)?;
        let confirmation = order.confirmation.clone();
        let location = match (request, &known.folder) {
            (Request::Create(_), Some(folder)) => Ok(folder.clone()),
            _ => known.handle.location(),
        };
        let job = Job {
            id: JobId(hex::encode(rand::random::<[u8; 6]>())),
            table: provisional_stamp(&known, location.as_ref().ok().or(known.folder.as_ref()).map(ToString::to_string)),
            table_id: Some(id.clone()),
            actor: actor.clone(),
            request: request.clone(),
            reason: confirmation.reason.clone(),
            title: if matches!(request, Request::Undo { .. }) { "Undo the rollback" } else { request.kind().title() }
                .to_owned(),
            plan: confirmation.plan.clone(),
            plan_warnings: Vec::new(),
            resumes: order.resumes.take(),
            state: JobState::Running,
            progress: Progress { step: "Planning".to_owned(), ..Progress::default() },
            cancel_requested: false,
            started_ms: self.now_ms(),
            finished_ms: None,
            receipt: None,
            error: None,
        };
        let id = job.id.clone();
        match self.ensure_allowed(actor, request).and(location) {
            Ok(_) => self.submit(job, known, order)?,
            Err(refusal) => self.record_outcome(job, &known.address, Some(order.confirmation), Err(refusal))?,
        }
        Ok(id)
    }

    fn record_denial(&self, actor: &Actor, id: &TableId, request: &Request, error: &Error) {
        let Some(known) = self.find(actor, id, Permission::Viewer).ok().filter(|_| error.kind == ErrorKind::Denied)
        else {
            return;
        };
        let table = provisional_stamp(&known, known.folder.as_ref().map(ToString::to_string));
        if let Err(error) = self.note_once(self.refusing(actor, request.kind(), Some(table), error), 60_000) {
            tracing::warn!(%error, "a denial was not recorded");
        }
    }
}

pub(crate) fn ensure_may_reveal(actor: &Actor, known: &KnownTable, planned: &Planned) -> Result<()> {
    if effects(planned).contains(&&Effect::RevealsValues) && !actor.may(Permission::Rows, &known.name) {
        let place = format!("for {}, since every viewer sees the values of a partition field", known.name.full());
        return Err(Permission::Rows.lacking(&place));
    }
    Ok(())
}

fn effects(planned: &Planned) -> Vec<&Effect> {
    match &planned.preview.detail {
        PlanDetail::Change(detail) => detail.edits.iter().filter_map(|edit| edit.effect.as_ref()).collect(),
        _ => Vec::new(),
    }
}

pub(crate) fn checked_reason(reason: &str) -> Result<String> {
    match reason.trim() {
        "" => Err(Error::invalid("Give a reason. It is kept in the audit log.")),
        long if long.chars().count() > LONGEST_REASON => {
            Err(Error::invalid(format!("Keep the reason within {LONGEST_REASON} characters.")))
        }
        reason => Ok(secrets::masked(reason)),
    }
}

/// Without the table's uuid, which the job adds once it has read the table.
fn provisional_stamp(known: &KnownTable, location: Option<String>) -> TableStamp {
    known.provisional_stamp(location.unwrap_or_default())
}
