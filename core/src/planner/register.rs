//! What the ledger knows of a table that is to be registered, and who may register which files.

use lakeward_catalog::KnownTable;
use lakeward_gc::registered_already;
use lakeward_model::{
    Actor, Confirmation, Error, ErrorKind, Job, LedgerRecord, Permission, RegisterRequest, Result, TableId, TableName,
    TableStamp,
};
use lakeward_storage::Location;
use lakeward_table::{Annotations, RecordedVersion, Registration, plan::Planned};

use crate::{
    Planner,
    access::on_table,
    state::{Naming, StoredJob},
};

/// A time during which a catalog had a table, with the name that this process gives it.
struct Entry {
    naming: Naming,
    name: TableName,
    /// The address of its source, if this process has that.
    source: Option<String>,
    /// The last job that committed to it.
    last_job: Option<Job>,
}

impl Entry {
    fn is_of(&self, known: &KnownTable) -> bool {
        // A SQL catalog's own name is in front of a recorded address, and need not be typed.
        let has_name = [&self.naming.address.table, &self.name.qualified()].contains(&&known.address.table);
        self.source.as_ref() == Some(&known.source) && has_name
    }

    fn holds(&self, file: &Location) -> bool {
        Location::parse(&self.naming.table.location).is_ok_and(|folder| file.is_within(&folder))
    }
}

impl Planner {
    /// The name that the table is to get, placed in the table's folder, if the actor may ask for that.
    pub(super) fn find_to_register(
        &self,
        actor: &Actor,
        id: &TableId,
        request: &RegisterRequest,
    ) -> Result<KnownTable> {
        let entries = self.entries()?;
        let is_meant = |entry: &&Entry| entry.name.id == *id && actor.may(Permission::Viewer, &entry.name);
        let known = match entries.iter().rfind(is_meant) {
            Some(Entry { naming, source: Some(source), .. }) => {
                self.sources.former_entry(source, &naming.table, &naming.address)?
            }
            _ => self.directory.find(actor, id, Permission::Operator)?,
        };
        on_table(actor, Permission::Operator, &known)?;
        let folder = match (&request.metadata, last_entry(&entries, &known)) {
            (Some(path), _) => {
                let file = Location::typed(path)?;
                self.ensure_may_register(actor, &known, &entries, path, &file)?;
                known.handle.folder_in_metadata(&file)?
            }
            (None, Some(entry)) => Location::parse(&entry.naming.table.location)?,
            (None, None) => return Ok(known),
        };
        Ok(known.placed_in(folder))
    }

    /// Whoever may give a table another name could read its rows under that one.
    fn ensure_may_register(
        &self,
        actor: &Actor,
        known: &KnownTable,
        entries: &[Entry],
        path: &String,
        file: &Location,
    ) -> Result<()> {
        let owners: Vec<_> = entries.iter().filter(|entry| entry.holds(file)).collect();
        if !owners.iter().any(|entry| entry.source.is_some() && actor.may(Permission::Operator, &entry.name)) {
            self.ensure_paths_allowed(actor, vec![path])?;
        }
        if owners.iter().any(|entry| !entry.is_of(known) && !actor.may(Permission::Rows, &entry.name)) {
            return Err(Permission::Rows.lacking(&format!("for the table that {file} belongs to")));
        }
        self.ensure_may_read(actor, std::slice::from_ref(file))
    }

    pub(super) fn plan_registration(
        &self,
        known: &KnownTable,
        request: &RegisterRequest,
        annotations: &Annotations,
        confirmation: &Confirmation,
    ) -> Result<Planned> {
        let entries = self.entries()?;
        let named = request.metadata.as_deref().map(Location::typed).transpose()?;
        let entry = match &named {
            Some(file) => entries.iter().rfind(|entry| entry.holds(file) && entry.naming.until_ms.is_some()),
            None => None,
        };
        let recorded = match entry.or(last_entry(&entries, known)) {
            Some(entry) => self.recorded_version(&entry.naming.table, &entries)?,
            None => None,
        };
        let registration = Registration { request, named, recorded };
        let mut planned = known.handle.plan_register(&registration, annotations, confirmation)?;
        planned.preview.title = format!("Register {}", known.name.full());
        // A command may lack the configuration of the source that has the table now.
        let table = planned.table.stamp("");
        for Entry { naming, name, source, .. } in &entries {
            if source.is_some() || naming.until_ms.is_some() || !is_same_table(&naming.table, &table) {
                continue;
            }
            match self.sources.open(&naming.address).and_then(|other| other.handle.view()) {
                Ok(other) if is_same_table(&other.stamp(""), &table) => return Err(registered_already(&name.full())),
                Err(Error { kind, message, .. }) if kind != ErrorKind::NotFound => planned.preview.warn(
                    format!("The table may still be registered as {}.", name.full()),
                    format!("The ledger last saw it there, and that catalog cannot be asked. {message}"),
                ),
                _ => {}
            }
        }
        Ok(planned)
    }

    /// The later of what the watcher last saw and what a job last committed, under whichever name.
    fn recorded_version(&self, table: &TableStamp, entries: &[Entry]) -> Result<Option<RecordedVersion>> {
        let own = || entries.iter().filter(|entry| is_same_table(&entry.naming.table, table));
        let gone_ms = own().next_back().and_then(|entry| entry.naming.until_ms);
        let job = own().filter_map(|entry| entry.last_job.as_ref()).max_by_key(|job| job.started_ms);
        let record = self.state.last_version(table)?;
        let record = record.filter(|record| job.is_none_or(|job| job.started_ms <= record.at_ms));
        let (file, sha256, seen_ms) = match (record, job.and_then(|job| job.receipt.as_ref()?.metadata_file.clone())) {
            (Some(LedgerRecord { observation: Some(seen), at_ms, .. }), _) => {
                (seen.metadata_file, seen.sha256, Some(at_ms))
            }
            (_, Some(committed)) => (committed, None, None),
            _ => return Ok(None),
        };
        // Glue and Hive also list tables of the other formats.
        if !file.contains(".metadata.json") {
            return Ok(None);
        }
        Ok(Some(RecordedVersion { file: Location::typed(&file)?, sha256, uuid: table.uuid.clone(), seen_ms, gone_ms }))
    }

    /// Oldest first. A table that was never watched is known from its jobs.
    fn entries(&self) -> Result<Vec<Entry>> {
        let entry_of = |naming: Naming, last_job| {
            let (name, source) = self.sources.recorded_name(&naming.table, &naming.address, naming.own_name.as_deref());
            Entry { naming, name, source, last_job }
        };
        let namings = self.state.namings()?.into_iter().filter(|naming| naming.address.catalog.is_some());
        let mut entries: Vec<_> = namings.map(|naming| entry_of(naming, None)).collect();
        for StoredJob { job, address, .. } in self.state.last_commits_in_catalogs()? {
            let is_its = |entry: &&mut Entry| {
                is_same_table(&entry.naming.table, &job.table) && entry.naming.table.name == job.table.name
            };
            match entries.iter_mut().rfind(is_its) {
                Some(entry) => entry.last_job = Some(job),
                None => {
                    let (table, since_ms) = (job.table.clone(), job.started_ms);
                    entries
                        .push(entry_of(Naming { table, address, own_name: None, since_ms, until_ms: None }, Some(job)));
                }
            }
        }
        entries.sort_by_key(|entry| entry.naming.since_ms);
        Ok(entries)
    }
}

/// Of the last table that had this name. While one still has it, of the one before that.
fn last_entry<'a>(entries: &'a [Entry], known: &KnownTable) -> Option<&'a Entry> {
    let mut own = entries.iter().rev().filter(|entry| entry.is_of(known));
    let last = own.next()?;
    match known.handle.pointer() {
        Ok(_) if last.naming.until_ms.is_none() => own.next().or(Some(last)),
        _ => Some(last),
    }
}

fn is_same_table(one: &TableStamp, other: &TableStamp) -> bool {
    one.location == other.location && one.uuid == other.uuid
}
