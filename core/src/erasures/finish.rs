//! An erasure's second step: has the files deleted, clears the state folder, and signs the certificate.

use lakeward_catalog::KnownTable;
use lakeward_model::{
    Actor, Certificate, Erasure, ErasureState, Error, ErrorKind, Figure, Job, Receipt, ReceiptDetail, Result, Warning,
    text::{self, counted},
};
use lakeward_storage::{Location, Monitor};
use lakeward_table::{
    erase::{Finishing, Searched, Traces},
    plan::Provenance,
};

use super::{Erasures, namesakes, traces};
use crate::{
    state::Sealed,
    tables::{profiles::ProfileFile, summaries::SummaryFile},
};

const NEVER_SEARCHED: [&str; 5] = [
    "What the storage keeps of deleted files: a bucket's old versions and replicas, and snapshots and backups of disks.",
    "What has left the table or the state folder: exports, other tables, backups, evidence bundles and sealed segments.",
    "The same values in other columns of other rows, and in the names, comments and properties of the table.",
    "Values of the rows that the condition does not name, in the names of partitions and in what other commits recorded.",
    "Files outside the table's folders that it no longer refers to.",
];

/// Keeps the values out of the paths that the ledger gets, and seals new notes as the erasure's.
struct Discreet<'a> {
    job: &'a dyn Monitor,
    traces: &'a Traces,
    seal: &'a (dyn Fn(&str) -> Result<()> + Sync),
}

impl Erasures {
    /// `job` holds the table's lease. After an error the erasure still waits, unless only a new one can help.
    pub(crate) fn finish(
        &self,
        erasure: &mut Erasure,
        (job, known): (&Job, &KnownTable),
        provenance: Provenance,
        monitor: &dyn Monitor,
    ) -> Result<Receipt> {
        erasure.finishing_job = Some(job.id.clone());
        let outcome = self.delete_and_certify(erasure, &job.actor, known, provenance, monitor);
        erasure.problem = outcome.as_ref().err().map(|error| error.message.clone());
        erasure.due_ms.take_if(|_| erasure.state != ErasureState::Waiting);
        self.state.save_erasure(erasure)?;
        self.state.forget_conditions(self.clock.now_ms())?;
        outcome
    }

    fn delete_and_certify(
        &self,
        erasure: &mut Erasure,
        actor: &Actor,
        known: &KnownTable,
        provenance: Provenance,
        monitor: &dyn Monitor,
    ) -> Result<Receipt> {
        let table = known.handle.load()?;
        let Some(Sealed { condition, notes }) = self.state.unseal(&erasure.id.0)? else {
            return Err(give_up(
                erasure,
                "The erasure's condition is lost, as after a backup was restored. Erase again.",
            ));
        };
        if table.stamp("").uuid != erasure.table.uuid {
            return Err(give_up(erasure, "Another table has taken this one's place. Delete the old files by hand."));
        }
        let traces = match traces(&*table, &condition) {
            Err(error) if error.kind == ErrorKind::Invalid => {
                return Err(give_up(
                    erasure,
                    "The table's columns have changed, and the condition no longer fits. Erase again.",
                ));
            }
            traces => traces?,
        };
        if let Some(new) = namesakes(&*table, &condition)?.into_iter().find(|own| !erasure.namesakes.contains(own)) {
            let why = format!("A name in the condition means another column by now. {new} Erase again.");
            return Err(give_up(erasure, &why));
        }
        let hidden =
            |error: Error| Error { message: traces.redacted(&error.message).unwrap_or(error.message.clone()), ..error };
        // What is deleted could never be recorded afterwards.
        self.watcher.look_at(actor, known, false).map_err(hidden)?;
        let seal = |notes: &str| self.state.seal(&erasure.id.0, erasure.started_ms, &condition, Some(notes));
        let finishing = Finishing {
            condition: &condition,
            notes: notes.as_deref(),
            settled_ms: erasure.committed_ms.unwrap_or(erasure.started_ms),
            grace_ms: erasure.grace_ms,
            annotations: &self.ledger.annotations_for_erasure(known, &table)?,
            provenance,
            monitor: &Discreet { job: monitor, traces: &traces, seal: &seal },
        };
        let mut searched = table.finish_erasure(&finishing).map_err(hidden)?;
        if let Some(why) = &searched.remaining {
            return Err(give_up(erasure, why));
        }

        monitor.step("Clearing the state folder", 0);
        // First, so that nothing is recorded afterwards that names the deleted files.
        self.watcher.look_at(actor, known, false).map_err(hidden)?;
        ProfileFile::new(&self.state, &erasure.table, known.handle.context().cache.clone(), false).forget_values()?;
        SummaryFile::new(&self.state, &erasure.table).clear()?;
        let redacted =
            self.evidence.redact_traces(actor, Some(&erasure.table), &traces, &format!("Erasure {}.", erasure.id))?;

        let copies = self.state.copies_of(&erasure.table)?;
        searched.blind_spots.extend(copies.iter().map(|copy| format!("The copy of the table in {copy}.")));
        searched.blind_spots.extend(erasure.namesakes.iter().cloned());
        let mut receipt = receipt(&searched, redacted);
        let signed = self.evidence.certify(
            actor,
            self.statement(erasure, searched, redacted),
            traces.values().chain([condition.trim()]),
        )?;
        if let ReceiptDetail::Erase { certificate, .. } = &mut receipt.detail {
            *certificate = Some(signed.clone());
        }
        (erasure.state, erasure.certificate) = (ErasureState::Certified, Some(signed));
        Ok(receipt)
    }

    fn statement(&self, erasure: &Erasure, searched: Searched, redacted_entries: u64) -> Certificate {
        Certificate {
            erasure: erasure.id.clone(),
            table: erasure.table.clone(),
            condition: erasure.condition.clone(),
            salt: String::new(),
            digests: Vec::new(),
            asked_by: erasure.actor.clone(),
            reason: erasure.reason.clone(),
            started_ms: erasure.started_ms,
            searched_ms: self.clock.now_ms(),
            metadata_file: searched.metadata_file,
            searched: searched.files,
            deleted_files: searched.deleted_files,
            redacted_entries,
            not_searched: searched.blind_spots.into_iter().chain(NEVER_SEARCHED.map(str::to_owned)).collect(),
        }
    }
}

fn give_up(erasure: &mut Erasure, why: &str) -> Error {
    erasure.state = ErasureState::Incomplete;
    Error::failed(why)
}

fn receipt(searched: &Searched, redacted: u64) -> Receipt {
    let (files, bytes) =
        searched.files.iter().fold((0, 0), |(files, bytes), own| (files + own.files, bytes + own.bytes));
    let deleted_files = searched.deleted_files;
    let summary = format!(
        "Deleted {}, searched the {} that remain and found no matching row, and signed a certificate.",
        counted(deleted_files, "file"),
        text::count(files)
    );
    let figures = vec![
        Figure::new("Files deleted", text::count(deleted_files), "for good"),
        Figure::new("Files searched", text::count(files), text::bytes(bytes)),
        Figure::new("Ledger entries redacted", text::count(redacted), ""),
    ];
    let detail =
        ReceiptDetail::Erase { snapshot: None, removed_rows: 0, files_go_ms: None, deleted_files, certificate: None };
    let warnings = searched.blind_spots.iter().map(|spot| Warning::new("Not searched.", spot)).collect();
    Receipt { warnings, ..Receipt::new(summary, figures, detail) }
}

impl Monitor for Discreet<'_> {
    fn step(&self, name: &str, total: u64) {
        self.job.step(name, total);
    }

    fn advance(&self, amount: u64) {
        self.job.advance(amount);
    }

    fn proceed(&self) -> Result<()> {
        self.job.proceed()
    }

    fn will_clean_up(&self, notes: &str) -> Result<()> {
        (self.seal)(notes)
    }

    fn deleted(&self, file: &Location) {
        match self.traces.redacted(file.as_str()) {
            Some(redacted) => Location::parse(&redacted).iter().for_each(|file| self.job.deleted(file)),
            None => self.job.deleted(file),
        }
    }
}
