//! Gathers what webhooks are to be told, and remembers how far each has been served.

use std::sync::Arc;

use lakeward_catalog::Sources;
use lakeward_model::{
    ActionKind, Actor, Approval, LedgerRecord, Notice, NoticeData, NoticeKind, Permission, Result, Run, text,
};
use lakeward_storage::Clock;
use sha2::{Digest, Sha256};

use crate::{Directory, access::everywhere, state::State};

const LEDGER: &str = "ledger";

pub struct Delivery {
    /// The same at every attempt.
    pub id: String,
    pub noticed_ms: i64,
    /// Its `url` is a path.
    pub notice: Notice,
    number: u64,
}

fn cursor_of(webhook: &str) -> String {
    format!("webhook {webhook}")
}

/// Keeps what each webhook is yet to be told.
pub struct Notices {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) webhooks: Vec<String>,
    pub(crate) directory: Arc<Directory>,
}

impl Notices {
    /// The oldest notice that this webhook has not had. One that is new begins with what happens from now on.
    pub fn next_delivery(&self, actor: &Actor, webhook: &str) -> Result<Option<Delivery>> {
        everywhere(actor, Permission::Admin)?;
        let state = &self.state;
        let served = match state.cursor(&cursor_of(webhook))? {
            Some(number) => number,
            None => {
                let last = state.last_notice_number()?;
                state.move_cursor(&cursor_of(webhook), last)?;
                last
            }
        };
        self.search_ledger()?;
        Ok(state.notice_after(served)?.map(|(number, key, noticed_ms, notice)| Delivery {
            id: format!("msg_{}", hex::encode(&Sha256::digest(key)[..12])),
            noticed_ms,
            notice,
            number,
        }))
    }

    pub fn delivered(&self, actor: &Actor, webhook: &str, delivery: &Delivery) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        self.state.move_cursor(&cursor_of(webhook), delivery.number)
    }

    /// All that have come since it was last served, whatever its routing.
    pub(crate) fn waiting_for(&self, webhook: &str) -> Result<Vec<Notice>> {
        match self.state.cursor(&cursor_of(webhook))? {
            Some(served) => self.state.notices_after(served),
            None => Ok(Vec::new()),
        }
    }

    pub(crate) fn has_receivers(&self) -> bool {
        !self.webhooks.is_empty()
    }

    pub(crate) fn notice_failed_run(&self, run: &Run, summary: &str) -> Result<()> {
        let (url, summary) = (format!("/runs/{}", run.id), format!("The policy {} failed. {summary}", run.policy));
        self.notice_without_table(url.clone(), NoticeKind::FailedRun, url, summary)
    }

    pub(crate) fn notice_unlisted_sources(&self, problems: &[String]) -> Result<()> {
        let key = format!("sources {} {}", self.sources.digest(), self.clock.now_ms());
        self.notice_without_table(key, NoticeKind::FailedSource, "/sources".to_owned(), problems.join(" "))
    }

    fn notice_without_table(&self, key: String, kind: NoticeKind, url: String, summary: String) -> Result<()> {
        if self.webhooks.is_empty() {
            return Ok(());
        }
        let data = NoticeData { summary, url, ..NoticeData::default() };
        self.add_notices(&[(key, Notice { kind, timestamp: text::iso_time(self.clock.now_ms()), data })])
    }

    /// The ledger also has what other processes did, and what happened while this one was down.
    fn search_ledger(&self) -> Result<()> {
        let state = &self.state;
        let (searched, (last, _)) = (state.cursor(LEDGER)?, state.size()?);
        if searched == Some(last) {
            return Ok(());
        }
        let entries = state.alarming_entries(searched.unwrap_or(last), last)?;
        let notices = entries.iter().map(|record| self.notice_of(record)).collect::<Result<Vec<_>>>()?;
        self.add_notices(&Vec::from_iter(notices.into_iter().flatten()))?;
        state.move_cursor(LEDGER, last)
    }

    fn notice_of(&self, record: &LedgerRecord) -> Result<Option<(String, Notice)>> {
        let data = NoticeData {
            source: record.table.source.clone(),
            table: record.table.name.clone(),
            table_id: self.directory.served_id(&record.table),
            summary: record.summary.clone(),
            job: record.job.clone(),
            ..NoticeData::default()
        };
        let (kind, data) = if record.action == ActionKind::Approval {
            let mut approvals = self.state.approvals_on(&record.table.location)?.into_iter();
            let named = record.confirmation.as_ref().and_then(|confirmation| confirmation.approval.as_ref());
            // A stored entry may name none. It then concerns the newest at its time.
            let is_meant = |approval: &Approval| match named {
                Some(id) => approval.id == *id,
                None => approval.asked_ms <= record.at_ms,
            };
            // The first entry about an approval is its request, and takes its key.
            let Some(asked) = approvals.find(|approval| approval.author == record.actor && is_meant(approval)) else {
                return Ok(None);
            };
            let url = format!("/approvals/{}", asked.id);
            (NoticeKind::ApprovalRequested, NoticeData { url, approval: Some(asked.id), ..data })
        } else {
            let Some(job) = &record.job else { return Ok(None) };
            (NoticeKind::FailedJob, NoticeData { url: format!("/jobs/{job}"), ..data })
        };
        Ok(Some((data.url.clone(), Notice { kind, timestamp: text::iso_time(record.at_ms), data })))
    }

    /// Each with its key. One whose key is known is left out.
    pub(crate) fn add_notices(&self, notices: &[(String, Notice)]) -> Result<()> {
        if notices.is_empty() { Ok(()) } else { self.state.add_notices(self.clock.now_ms(), notices) }
    }
}
