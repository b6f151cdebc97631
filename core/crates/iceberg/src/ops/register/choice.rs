//! Chooses the version to register. An older one than the table's last would lose commits, and one that never
//! landed would bring rows that their writer sends again. Where the files leave that open, an operator decides.

use lakeward_model::{Error, Result, Tolerant, Warning, text};
use lakeward_storage::Location;
use lakeward_table::RecordedVersion;

use super::versions::{Version, Versions};
use crate::{Table, TableHandle, catalog::version_number};

const MOST_LISTED: usize = 5;

pub(super) struct Choice {
    pub(super) table: Table,
    pub(super) warnings: Vec<Warning>,
    /// What speaks for this version.
    pub(super) check: String,
}

/// The table's last version, starting from the one that the ledger saw.
pub(super) fn last_version(handle: &TableHandle, recorded: &RecordedVersion) -> Result<Choice> {
    let (file, name) = (&recorded.file, recorded.file.name());
    let seen = handle.load_file(file).none_if_lost()?;
    if let (Some(seen), Some(sha256)) = (&seen, &recorded.sha256)
        && seen.store().checksum(file)?.sha256 != *sha256
    {
        return Err(Error::refused(format!(
            "{file} has changed since the ledger recorded it. If it can be trusted, name it as the metadata file."
        )));
    }
    let home = file.parent().and_then(|folder| folder.parent()).unwrap_or_else(|| file.clone());
    let store = handle.context.store.for_table_in(&home)?;
    let versions = Versions::since(&store, file, seen.as_ref().map(|seen| &*seen.metadata), recorded.uuid.as_ref())?;
    let last = match versions.contenders(Some(name)).as_slice() {
        [] => {
            return Err(Error::refused(format!(
                "The table's last known metadata file, {file}, is gone or damaged, and no later one lies beside it. \
                 The table may have been purged. Put its files back from a backup, or name an earlier metadata file."
            )));
        }
        [only] => *only,
        several => {
            return Err(Error::refused(format!(
                "Several files could be the table's last version, and at most one of them was committed: {}. \
                 The writers' logs say which. Name that one as the metadata file.",
                listed(several)
            )));
        }
    };
    let is_later = |other: &&Location| version_number(other.name()) > version_number(last.name());
    if let Some(damaged) = versions.unreadable.iter().find(is_later) {
        return Err(Error::refused(format!(
            "{damaged} may be the table's last version, but cannot be read. Put it back from a backup or, \
             to do without it, name {} as the metadata file.",
            last.file
        )));
    }
    let table = handle.load_file(&last.file)?;
    if last.name() == name {
        let check = "The ledger saw this file as the table's current one, and no later version lies beside it.";
        return Ok(Choice { table, warnings: Vec::new(), check: check.to_owned() });
    }

    let parent = table.metadata.metadata_log.last().map_or_else(|| file.to_string(), |last| last.metadata_file.clone());
    let doubt = if recorded.gone_ms.is_some_and(|gone_ms| last.updated_ms > gone_ms) {
        Some("the table was gone by then")
    } else if last.parent() == Some(name) && Some(last.updated_ms) < recorded.seen_ms {
        Some("the catalog still pointed at the version before it afterwards")
    } else {
        None
    };
    if let Some(doubt) = doubt {
        return Err(Error::refused(format!(
            "The newest file is {}, but {doubt}, so its commit may never have landed. The writer's log says whether \
             it did. Name it as the metadata file, or else {parent}.",
            last.describe()
        )));
    }
    let warning = Warning::new(
        "This version is newer than the last that the ledger saw.",
        format!(
            "It was written on {}, and only the catalog knew whether its commit landed. If its writer reported a \
             failure and will try again, register {parent} instead.",
            text::time(last.updated_ms)
        ),
    );
    let check = format!("It is the only file that can be the last of the versions since {name}, which the ledger saw.");
    Ok(Choice { table, warnings: vec![warning], check })
}

/// The version that an operator names, unless that gives up a commit which certainly landed.
pub(super) fn named_version(
    handle: &TableHandle,
    file: &Location,
    recorded: Option<&RecordedVersion>,
    ignore_newer: bool,
) -> Result<Choice> {
    let table = handle.load_file(file)?;
    let uuid = table.metadata.uuid.as_ref();
    let versions = Versions::since(table.store(), file, Some(&table.metadata), uuid)?;
    let seen = recorded.filter(|recorded| recorded.uuid.as_ref() == uuid).map(|recorded| recorded.file.name());
    let mut newer = versions.contenders(seen);
    newer.retain(|version| version.file != *file);
    let followed = versions.followed();
    let has_landed = |version: &Version| followed.contains(version.name()) || Some(version.name()) == seen;
    let loses_commits = versions.all.iter().any(|version| version.file != *file && has_landed(version));
    if loses_commits && !ignore_newer {
        return Err(Error::refused(format!(
            "The table had later versions than this file, whose commits would be lost. Its last is {}{}. \
             Register that, and roll back or revert afterwards; or add --ignore-newer.",
            if newer.len() > 1 { "one of " } else { "" },
            listed(&newer)
        )));
    }
    let mut warnings = Vec::new();
    if !newer.is_empty() {
        let title = match loses_commits {
            true => "The table's later commits are lost.",
            false => "Another file may be the table's last version.",
        };
        let detail = format!("This leaves out {}. An orphan removal would delete what only that has.", listed(&newer));
        warnings.push(Warning::new(title, detail));
    }
    Ok(Choice { table, warnings, check: "The files beside it were searched for later versions.".to_owned() })
}

/// The newest few.
fn listed(versions: &[&Version]) -> String {
    let newest = versions.iter().rev().take(MOST_LISTED);
    newest.map(|version| version.describe()).collect::<Vec<_>>().join("; ")
}
