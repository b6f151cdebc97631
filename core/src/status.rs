//! What spans all the services: the sidebar, and the figures that monitoring asks for.

use lakeward_model::{Actor, Navigation, Permission, Result, Run, TableId, Vitals, text::DAY_MS};
use lakeward_storage::lock;

use crate::{
    Lakeward,
    access::{everywhere, somewhere},
    directory::{SIDEBAR_AGE, visible},
};

impl Lakeward {
    pub fn vitals(&self, actor: &Actor) -> Result<Vitals> {
        everywhere(actor, Permission::Auditor)?;
        let (watching, now_ms) = (*lock(&self.watcher.rounds), self.clock.now_ms());
        let (fleet, damaged_tables, rounds) = self.fleet.totals()?;
        let open_incidents = self.incidents.count_open(actor)?.into_iter();
        let policies = self.policies.list(actor)?;
        let failed = policies
            .iter()
            .filter(|named| named.policy.enabled && named.last_run.as_ref().is_some_and(Run::has_failed));
        self.outcomes.settle_abandoned_jobs()?;
        let (ledger_entries, state_bytes) = self.state.size()?;
        Ok(Vitals {
            fleet,
            source_problems: rounds.problems as u64,
            damaged_tables,
            open_incidents: open_incidents.map(|(severity, count)| (severity.name().to_owned(), count)).collect(),
            failed_policies: failed.count() as u64,
            policy_steps: self.state.outcomes_since(now_ms - DAY_MS)?,
            index_lag_ms: rounds.lag_ms(now_ms),
            watcher_lag_ms: watching.lag_ms(now_ms),
            watcher_problems: watching.problems as u64,
            ledger_entries,
            state_bytes,
            undelivered_notices: self.alerts.undelivered()?,
            jobs: self.state.jobs_by_state()?,
        })
    }

    /// Whether the ledger can be written, without which nothing can be changed and no row be shown.
    pub fn ensure_ready(&self) -> Result<()> {
        self.state.ensure_writable()
    }

    pub fn navigation(&self, actor: &Actor, shortlist: &[TableId]) -> Result<Navigation> {
        somewhere(actor, Permission::Viewer)?;
        let listing = self.sources.listing(SIDEBAR_AGE);
        // Pages still show without the state database; those that need it say so.
        let running = self.outcomes.settle_abandoned_jobs().unwrap_or_default();
        let running_jobs =
            running.iter().filter(|table| self.directory.may_at(actor, Permission::Auditor, table)).count() as u64;
        let open_approvals = self.approvals.count_open(actor);
        let table_count = visible(actor, &listing).count() as u64;
        let tables = visible(actor, &listing)
            .filter(|table| table_count <= Navigation::MOST_LISTED || shortlist.contains(&table.name.id))
            .map(|table| (table.name.clone(), lock(&self.tables.severities).get(&table.name.id).copied().flatten()));
        Ok(Navigation {
            tables: tables.collect(),
            table_count,
            running_jobs,
            open_incidents: self.incidents.count_open(actor).unwrap_or_default().values().sum(),
            engines: self.planner.engines.iter().map(|engine| engine.name.clone()).collect(),
            open_approvals,
            read_only: self.mode.read_only,
            now_ms: self.clock.now_ms(),
        })
    }
}
