//! Deletes files, and keeps count of what became of them for the receipt.

use lakeward_model::{
    Error, ErrorKind, Figure, Receipt, ReceiptDetail, Result, Warning,
    text::{self, counted},
};
use lakeward_storage::{Deleter, Location, Monitor, Store};

use crate::Deletable;

/// A receipt names this many failures, and counts the rest.
const FAILURES_LISTED: usize = 1000;

#[derive(Default)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
    pub warnings: Vec<Warning>,
    failed_files: u64,
    failures: Vec<String>,
    stopped_by: Option<String>,
}

impl Tally {
    /// Deletes only where `store` may write.
    pub fn delete(&mut self, store: &Store, files: Deletable, monitor: &dyn Monitor) {
        let locations: Vec<_> = files.0.iter().map(|file| &file.location).collect();
        let outcomes = Deleter::new(store.clone()).delete_all(&locations, monitor);
        for (file, outcome) in files.0.iter().zip(outcomes) {
            self.note(outcome.map(|()| file.bytes));
        }
    }

    /// One file's size, or why it stayed as it was.
    pub fn note(&mut self, outcome: Result<u64>) {
        match outcome {
            Ok(bytes) => {
                self.files += 1;
                self.bytes += bytes;
            }
            Err(error) => {
                self.failed_files += 1;
                if self.failures.len() < FAILURES_LISTED {
                    self.failures.push(error.message);
                }
            }
        }
    }

    /// Notes why the remaining files were not tried.
    pub fn stop(&mut self, cause: &Error) {
        let cause = match cause.kind {
            ErrorKind::Cancelled => "The job was cancelled.",
            _ => cause.message.trim_end_matches(" Nothing changed."),
        };
        self.stopped_by = Some(cause.to_owned());
    }

    pub fn has_failed(&self) -> bool {
        self.failed_files > 0 || self.stopped_by.is_some()
    }

    /// The receipt's warnings and failures. `verb` is like `deleted`, and `next_step` says how to do the rest.
    pub fn problems(mut self, verb: &str, next_step: &str) -> (Vec<Warning>, Vec<String>) {
        if let Some(first) = self.failures.first() {
            let title = format!("{} could not be {verb}.", counted(self.failed_files, "file"));
            self.warnings.push(Warning::new(title, format!("{first} {next_step}")));
        }
        if let Some(cause) = self.stopped_by {
            self.warnings.push(Warning::new("It stopped before the end.", format!("{cause} {next_step}")));
            self.failures.push(cause);
        }
        (self.warnings, self.failures)
    }

    /// For a job without a commit. `verb` is like `Deleted`, and `quarantine` is the folder that holds copies.
    pub fn receipt(self, verb: &str, quarantine: Option<&Location>) -> Receipt {
        let (files, bytes) = (self.files, self.bytes);
        let (warnings, failures) = self.problems(&verb.to_lowercase(), "Run it again for the rest.");
        let place = quarantine.map(|folder| format!(" The copies are in {folder}.")).unwrap_or_default();
        Receipt {
            summary: format!("{verb} {} ({}).{place}", counted(files, "file"), text::bytes(bytes)),
            figures: vec![
                Figure::new("Files", text::count(files), verb.to_lowercase()),
                Figure::new("Size", text::bytes(bytes), counted(bytes, "byte")),
            ],
            warnings,
            metadata_file: None,
            detail: ReceiptDetail::Files { files, bytes, quarantine: quarantine.map(ToString::to_string), failures },
        }
    }
}
