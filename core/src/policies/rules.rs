//! A policy as it is written, read into what it means: its tables, its times and its requests.

use chrono::{DateTime, NaiveTime};
use chrono_tz::Tz;
use croner::Cron;
use lakeward_model::{
    CleanLogRequest, CompactRequest, CopyRequest, DeleteRequest, Error, ExpireRequest, FleetFigures, KeepRequest,
    OrphansRequest, Policy, Request, Result, TableName, input, input::Cutoff, text::DAY_MS,
};
use lakeward_table::recovery;

use crate::table_patterns::TablePatterns;

pub(super) struct Rules {
    tables: TablePatterns,
    except: TablePatterns,
    cron: Option<Cron>,
    window: Option<(NaiveTime, NaiveTime)>,
    zone: Tz,
    pub(super) budget_bytes: Option<u64>,
    /// In the safe order: what rewrites comes before what deletes. Each with its threshold, or zero.
    pub(super) steps: Vec<(Request, u64)>,
}

impl Rules {
    pub(super) fn of(policy: &Policy) -> Result<Self> {
        let rules = Self {
            tables: TablePatterns::new(&policy.tables),
            except: TablePatterns::new(&policy.except),
            cron: policy.cron.as_deref().map(cron).transpose()?,
            window: policy.window.as_deref().map(window).transpose()?,
            zone: policy.time_zone.as_deref().map_or(Ok(Tz::UTC), recovery::time_zone)?,
            budget_bytes: policy.budget.as_deref().map(input::size).transpose()?,
            steps: steps(policy)?,
        };
        let lacks_threshold =
            |(request, threshold): &(Request, u64)| *threshold == 0 && !matches!(request, Request::RewriteManifests(_));
        let fault = if policy.tables.is_empty()
            || policy.tables.iter().chain(&policy.except).any(|text| text.trim().is_empty())
        {
            "Name its tables with patterns like prod.sales.*, none of them blank."
        } else if rules.steps.is_empty() {
            "Give it at least one of recovery_points, copy, delete, compact, rewrite_manifests, analyze, expire, orphans, checkpoint and clean_log."
        } else if rules.cron.is_none() && rules.steps.iter().any(lacks_threshold) {
            "Without a cron, compact needs min_files_to_save and expire needs min_bytes_to_free. Orphans always need a cron, and so do recovery_points, copy, delete, analyze, checkpoint and clean_log."
        } else if rules.budget_bytes.is_some_and(|bytes| bytes < 1024) {
            "Give the budget a unit, like 500GiB."
        } else {
            return Ok(rules);
        };
        Err(Error::invalid(fault))
    }

    pub(super) fn covers(&self, table: &TableName) -> bool {
        let name = table.full();
        self.tables.matches(&name) && !self.except.matches(&name)
    }

    /// A sentence for each pattern that has no effect, as after a slip of the pen.
    pub(super) fn idle_patterns(&self, full_names: &[String]) -> Vec<String> {
        let tables = self.tables.unmatched(full_names).map(|pattern| format!("No table matches \"{pattern}\"."));
        let except = self.except.unmatched(full_names);
        tables
            .chain(except.map(|pattern| format!("No table matches \"{pattern}\", so it leaves nothing out.")))
            .collect()
    }

    /// Whether a table of this source could match.
    pub(super) fn may_cover_source(&self, source: &str) -> bool {
        self.tables.may_match_in(source)
    }

    /// Refuses values with which a step could never be planned.
    pub(super) fn ensure_possible(&self) -> Result<()> {
        for (request, _) in &self.steps {
            let fault = match request {
                Request::Compact(CompactRequest { target_file_size_bytes: Some(..1024), .. }) => {
                    "Give target_size a unit, like 256MiB."
                }
                Request::Compact(CompactRequest { min_input_files: Some(0), .. }) => {
                    "min_input_files must be at least 1."
                }
                Request::Expire(ExpireRequest { retain_last: Some(0), .. }) => "retain_last must be at least 1.",
                _ => continue,
            };
            return Err(Error::invalid(fault));
        }
        Ok(())
    }

    /// Under any of the names that the sources give it.
    pub(super) fn excepts(&self, names: impl FnOnce() -> Vec<TableName>) -> bool {
        !self.except.is_empty() && names().iter().any(|name| self.except.matches(&name.full()))
    }

    pub(super) fn has_cron(&self) -> bool {
        self.cron.is_some()
    }

    pub(super) fn next_after(&self, at_ms: i64) -> Option<i64> {
        let second = DateTime::from_timestamp(at_ms.div_euclid(1000), 0)?.with_timezone(&self.zone);
        Some(self.cron.as_ref()?.find_next_occurrence(&second, false).ok()?.timestamp_millis())
    }

    pub(super) fn is_within_window(&self, at_ms: i64) -> bool {
        let clock = DateTime::from_timestamp_millis(at_ms).map(|at| at.with_timezone(&self.zone).time());
        self.window.zip(clock).is_none_or(|((from, until), clock)| match from < until {
            true => from <= clock && clock < until,
            false => from <= clock || clock < until,
        })
    }

    /// The first minute from then on at which the window is open.
    pub(super) fn opening_from(&self, at_ms: i64) -> Option<i64> {
        const MINUTE_MS: i64 = 60_000;
        let whole_minute_ms = at_ms - at_ms.rem_euclid(MINUTE_MS);
        // Summer time can skip a short window on one day.
        let mut minutes = (whole_minute_ms..at_ms + 2 * DAY_MS).step_by(MINUTE_MS as usize);
        minutes.find(|minute_ms| self.is_within_window(*minute_ms)).map(|minute_ms| minute_ms.max(at_ms))
    }

    /// The index's figures only nominate a table. Its plans decide.
    pub(super) fn is_crossed_by(&self, figures: &FleetFigures) -> bool {
        self.steps.iter().any(|(request, threshold)| match request {
            Request::Compact(_) => figures.files_to_save >= *threshold,
            Request::Expire(_) => figures.history_bytes >= *threshold,
            _ => figures.many_manifests,
        })
    }
}

fn steps(policy: &Policy) -> Result<Vec<(Request, u64)>> {
    let size = |text: &Option<String>| text.as_deref().map(input::size).transpose();
    let age =
        |text: &Option<String>| text.as_deref().map(|text| input::age(text).map(|ms| Cutoff::Age { ms })).transpose();
    let mut steps = Vec::new();
    if let Some(step) = &policy.recovery_points {
        let lifetime = |text: &Option<String>| text.as_deref().map(input::age).transpose();
        let request = KeepRequest {
            daily_ms: lifetime(&step.daily)?,
            weekly_ms: lifetime(&step.weekly)?,
            month_end_ms: lifetime(&step.month_end)?,
            time_zone: policy.time_zone.clone(),
            off: false,
        };
        recovery::points(&request, &[], 0)?;
        steps.push((Request::Keep(request), 0));
    }
    if let Some(step) = &policy.copy {
        let destination = step.to.clone().filter(|to| to.starts_with('/') || to.contains(":/"));
        let destination =
            destination.ok_or_else(|| Error::invalid("To copy, give `to` a full path, like s3://backup/lake."))?;
        steps.push((Request::Copy(CopyRequest { destination }), 0));
    }
    if let Some(step) = &policy.delete {
        let older_than = age(&step.older_than)?.filter(|cutoff| cutoff.resolve(0) <= -DAY_MS);
        if older_than.is_none() || step.by.as_deref().is_none_or(|column| column.trim().is_empty()) {
            return Err(Error::invalid(
                "To delete rows, give older_than an age of at least a day, like 400d, and by a column, like ordered_at.",
            ));
        }
        steps.push((Request::Delete(DeleteRequest { older_than, by: step.by.clone(), ..DeleteRequest::default() }), 0));
    }
    if let Some(step) = &policy.compact {
        let request = CompactRequest {
            target_file_size_bytes: size(&step.target_size)?,
            min_input_files: step.min_input_files,
            sort: step.sort.clone(),
            engine: step.engine.clone(),
            ..CompactRequest::default()
        };
        steps.push((Request::Compact(request), step.min_files_to_save.unwrap_or(0)));
    }
    if let Some(step) = &policy.rewrite_manifests {
        steps.push((Request::RewriteManifests(Default::default()), step.min_manifests.unwrap_or(0)));
    }
    steps.extend(policy.analyze.as_ref().map(|_| (Request::Analyze(Default::default()), 0)));
    if let Some(step) = &policy.expire {
        let request = ExpireRequest {
            older_than: age(&step.older_than)?,
            retain_last: step.retain_last,
            ..ExpireRequest::default()
        };
        steps.push((Request::Expire(request), size(&step.min_bytes_to_free)?.unwrap_or(0)));
    }
    if let Some(step) = &policy.orphans {
        let request = OrphansRequest {
            older_than: age(&step.older_than)?,
            quarantine: step.quarantine.clone(),
            ..OrphansRequest::default()
        };
        if request.older_than.is_some_and(|cutoff| cutoff.resolve(0) > -DAY_MS) {
            return Err(Error::invalid(
                "A policy removes no orphan under 24 hours old, since a writer may be about to commit it.",
            ));
        }
        steps.push((Request::Orphans(request), 0));
    }
    steps.extend(policy.checkpoint.as_ref().map(|_| (Request::Checkpoint {}, 0)));
    if let Some(step) = &policy.clean_log {
        steps.push((Request::CleanLog(CleanLogRequest { older_than: age(&step.older_than)?, force: false }), 0));
    }
    Ok(steps)
}

/// Six fields would be read with seconds first, and so run at quite another time than their writer may think.
fn cron(text: &str) -> Result<Cron> {
    let text = text.trim();
    let unusable = |cause: &str| {
        Error::invalid(format!(
            "Cannot use the cron \"{text}\": {cause}. Write minute, hour, day, month and weekday, like 0 2 * * *."
        ))
    };
    if !text.starts_with('@') && text.split_whitespace().count() != 5 {
        return Err(unusable("it does not have five fields"));
    }
    let cron: Cron =
        text.parse().map_err(|cause: croner::errors::CronError| unusable(cause.to_string().trim_end_matches('.')))?;
    cron.find_next_occurrence(&DateTime::UNIX_EPOCH, false).map_err(|_| unusable("that time never comes")).map(|_| cron)
}

fn window(text: &str) -> Result<(NaiveTime, NaiveTime)> {
    let clock = |text: &str| {
        NaiveTime::parse_from_str(if text.trim() == "24:00" { "00:00" } else { text.trim() }, "%H:%M").ok()
    };
    let ends = text.split_once(['-', '–', '—']).and_then(|(from, until)| clock(from).zip(clock(until)));
    ends.filter(|(from, until)| from != until).ok_or_else(|| {
        Error::invalid(format!("\"{text}\" is not a window. Write two different times, like 22:00-06:00."))
    })
}
