//! Copies the state database out, and back into an empty state folder. That concerns every service.

use std::path::Path;

use lakeward_model::{ActionKind, Actor, Error, Permission, Result, Verification};

use crate::{Lakeward, access::everywhere, state::State};

impl Lakeward {
    /// The signing key is left out, so that a backup cannot sign. Its tokens and approvals are ended, so that they
    /// do not hold again even if somebody copies the file into place.
    pub fn back_up(&self, actor: &Actor, file: &Path) -> Result<Verification> {
        everywhere(actor, Permission::Admin)?;
        if file.symlink_metadata().is_ok() {
            return Err(Error::refused(format!("{} exists already. Choose another name.", file.display())));
        }
        let file =
            std::path::absolute(file).map_err(|cause| Error::invalid(format!("Cannot use that path: {cause}.")))?;
        self.evidence.outside_tables(&file.parent().unwrap_or(&file).to_string_lossy())?;
        // SQLite fills an empty file, and so keeps the mode of a temporary one, which only its owner can read.
        let unwritable =
            |cause: std::io::Error| Error::failed(format!("Cannot write {}: {}.", file.display(), cause.kind()));
        let partial = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file)).map_err(unwritable)?;
        let (_scratch, copy) = self.state.scratch()?;
        self.state.copy_to(&copy.file())?;
        copy.end_all_access(self.clock.now_ms())?;
        copy.copy_to(partial.path())?;
        partial.as_file().sync_all().map_err(unwritable)?;
        partial.persist_noclobber(&file).map_err(|failure| unwritable(failure.error))?;
        let (_scratch, written) = self.opened_copy(&file)?;
        let verification = self.evidence.verify(&written)?;
        let summary = format!("Backed up the first {} entries to {}.", verification.entries, file.display());
        self.ledger.note(actor, ActionKind::Backup, summary)?;
        Ok(verification)
    }

    /// Refuses a backup whose chain is broken, and never replaces a database.
    pub fn restore_backup(&self, actor: &Actor, file: &Path) -> Result<Verification> {
        everywhere(actor, Permission::Admin)?;
        self.mode.ensure_writable()?;
        let target = self.state.file();
        let taken =
            || Error::refused(format!("{} exists already. Restore into an empty --state folder.", target.display()));
        if target.symlink_metadata().is_ok() {
            return Err(taken());
        }
        let (scratch, copy) = self.opened_copy(file)?;
        let verification = self
            .evidence
            .verify(&copy)
            .map_err(|_| Error::damaged(file.display(), "it is damaged, from a later Lakeward, or no backup at all"))?;
        let shown = file.display();
        if let Some(fault) = &verification.broken {
            return Err(Error::refused(format!("The chain in {shown} is broken. {fault} Nothing was restored.")));
        }
        if verification.entries == 0 {
            return Err(Error::refused(format!("{shown} holds no ledger entries. Nothing was restored.")));
        }
        // The backups of the first release still have theirs.
        copy.end_all_access(self.clock.now_ms())?;
        let whole = scratch.path().join("whole.db");
        copy.copy_to(&whole)?;
        // Unlike a rename, a link never takes the place of another file.
        std::fs::File::open(&whole)
            .and_then(|file| file.sync_all())
            .and_then(|()| std::fs::hard_link(&whole, &target))
            .map_err(|cause| match cause.kind() {
                std::io::ErrorKind::AlreadyExists => taken(),
                _ => Error::failed(format!("Cannot write {}: {cause}.", target.display())),
            })?;
        let summary = format!(
            "Restored the first {} entries from {}. Any that followed them are lost. Its tokens are revoked, and its approvals and waiting jobs have ended.",
            verification.entries,
            file.display()
        );
        self.ledger.note(actor, ActionKind::Backup, summary)?;
        if self.state.policies()?.iter().any(|stored| stored.policy.enabled) {
            let reason = "A backup was restored. Policies may have been changed or paused since it was made.";
            self.policies.pause(actor, "*", reason)?;
        }
        Ok(verification)
    }

    /// Opening a database migrates it, which must not happen to the backup itself.
    fn opened_copy(&self, file: &Path) -> Result<(tempfile::TempDir, State)> {
        let (scratch, copy) = self.state.scratch()?;
        let written = std::fs::File::open(file)
            .and_then(|mut from| std::io::copy(&mut from, &mut std::fs::File::create(copy.file())?));
        written.map_err(|cause| lakeward_storage::io_error(file.display(), &cause))?;
        Ok((scratch, copy))
    }
}
