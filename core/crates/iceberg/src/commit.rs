//! The one commit loop. An attempt ends committed, in conflict (validate again and retry), or
//! unknown (delete nothing, look for the commit, and say so).

use std::{io::Write, time::Duration};

use bytes::Bytes;
use lakeward_gc::Staging;
use lakeward_model::{Error, ErrorKind, Result, text};
use lakeward_storage::{Location, Monitor};
use serde::{Deserialize, Serialize};

use crate::{
    Table,
    catalog::{Outcome, Proposal},
    commit_mark::Mark,
    spec::{metadata::TableMetadata, update::Update},
};

/// More than Java's four: a compaction has much work to lose to a writer that commits every second.
const DEFAULT_RETRIES: u32 = 20;
const LONGEST_WAIT_MS: u64 = 2000;
const LOOKS_FOR_COMMIT: u32 = 3;
const DEFAULT_TIMEOUT_MS: u64 = 30 * 60 * 1000;
const RESENDS: u32 = 4;

/// An attempt, and what it will have achieved if it lands.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt<T> {
    pub(crate) mark: Mark,
    pub(crate) outcome: T,
}

/// Commits the updates that `attempt` returns for the table's latest state and the commit's time.
/// It is called again after each conflict, and must validate that state each time.
pub(crate) fn commit<T: Serialize>(
    base: &Table,
    monitor: &dyn Monitor,
    mut attempt: impl FnMut(&Table, i64) -> Result<(Vec<Update>, T)>,
) -> Result<Attempt<T>> {
    let retries = Backoff::of(&base.metadata, "commit.retry", DEFAULT_RETRIES, 50)?;
    let looks = Backoff::of(&base.metadata, "commit.status-check", LOOKS_FOR_COMMIT, 500)?;
    let (started_ms, mut lost) = (base.now_ms(), 0);
    monitor.step("Committing", 0);
    let mut earlier: Vec<Attempt<T>> = Vec::new();
    for retry in 0..=retries.count {
        if !retries.wait_before(retry, base, started_ms) {
            break;
        }
        let table = base.reload().map_err(|error| if earlier.is_empty() { error } else { error.so_unknown() })?;
        // A stray copy of a request can land after the request itself was turned down, and a new attempt would discard its files.
        for index in 0..earlier.len() {
            if let Some(file) = earlier[index].mark.landed_despite_conflict(&table).map_err(Error::so_unknown)? {
                let mut landed = earlier.swap_remove(index);
                landed.mark.metadata_file = file;
                return Ok(landed);
            }
        }
        monitor.proceed()?;
        ensure_same_table(base, &table)?;
        table.ensure_changeable()?;
        let at_ms = table.metadata.commit_time(table.now_ms());
        let (updates, outcome) = attempt(&table, at_ms)?;
        let next = table.metadata.updated(&updates, &table.metadata_file(), at_ms)?;
        let (content, mark) = prepare(&table, &next, &updates)?;
        let mut attempt = Attempt { mark, outcome };
        monitor.proceed()?;
        monitor.committing(&serde_json::json!(attempt).to_string())?;
        let proposal = Proposal { file: &attempt.mark.metadata_file, content, metadata: &next, updates: &updates };
        if let Some(file) = try_swap(&table, &proposal, &attempt.mark, &looks)? {
            attempt.mark.metadata_file = file;
            return Ok(attempt);
        }
        earlier.extend(table.handle.catalog.is_remote().then_some(attempt));
        lost += 1;
        tracing::debug!(table = %table.paths.folder, retry, "lost a commit race");
    }
    Err(Error::refused(format!(
        "Another writer committed first, {} in a row. Nothing changed. Try again, or raise the table's commit.retry.num-retries and total-timeout-ms.",
        text::counted(lost, "time")
    )))
}

/// How often something is tried again, and the waits between, as a family of table properties sets them.
struct Backoff {
    count: u32,
    first_wait_ms: u64,
    longest_wait_ms: u64,
    timeout_ms: u64,
}

impl Backoff {
    fn of(metadata: &TableMetadata, family: &str, count: u32, first_wait_ms: u64) -> Result<Self> {
        let millis = |name: &str| metadata.property::<u64>(&format!("{family}.{name}-ms"));
        let first_wait_ms = millis("min-wait")?.unwrap_or(first_wait_ms);
        Ok(Self {
            count: metadata.property(&format!("{family}.num-retries"))?.unwrap_or(count),
            first_wait_ms,
            longest_wait_ms: millis("max-wait")?.unwrap_or(LONGEST_WAIT_MS.max(first_wait_ms)),
            timeout_ms: millis("total-timeout")?.unwrap_or(DEFAULT_TIMEOUT_MS),
        })
    }

    /// Returns whether there is time left for that try. The first has the number 0, and is always made.
    fn wait_before(&self, number: u32, table: &Table, started_ms: i64) -> bool {
        let Some(doublings) = number.checked_sub(1) else { return true };
        if number > 1 && table.now_ms().abs_diff(started_ms) > self.timeout_ms {
            return false;
        }
        let longest = self.first_wait_ms.saturating_mul(1 << doublings.min(16)).min(self.longest_wait_ms);
        table.handle.context.clock.sleep(Duration::from_millis(rand::random_range(longest / 2..=longest)));
        true
    }
}

pub(crate) fn is_gzipped(metadata: &TableMetadata) -> Result<bool> {
    match metadata.property::<String>("write.metadata.compression-codec")?.as_deref() {
        None | Some("none") => Ok(false),
        Some("gzip") => Ok(true),
        Some(other) => Err(Error::refused(format!(
            "The table's write.metadata.compression-codec is {other}, which Lakeward cannot write. Set it to none or gzip."
        ))),
    }
}

fn prepare(table: &Table, next: &TableMetadata, updates: &[Update]) -> Result<(Bytes, Mark)> {
    let gzip = is_gzipped(next)?;
    let content = serialise(next, gzip)?;
    let snapshot_id = updates.iter().find_map(|update| match update {
        Update::AddSnapshot(snapshot) => Some(snapshot["snapshot-id"].to_string()),
        _ => None,
    });
    let mark = Mark::new(table.handle.catalog.next_file(table, gzip), &content, snapshot_id);
    Ok((content, if table.handle.catalog.writes_metadata() { mark.by_effect(Some(table), next) } else { mark }))
}

/// The metadata file in which the commit landed; `None` means a conflict.
fn try_swap(table: &Table, next: &Proposal<'_>, mark: &Mark, looks: &Backoff) -> Result<Option<String>> {
    let catalog = &table.handle.catalog;
    let file = table.paths.locate(next.file)?;
    let landed = || table.reload().and_then(|latest| mark.landed_in(&latest));
    let landed_as = match swap_or_lose(table, next) {
        Ok(Outcome::Done) => Some(next.file.to_owned()),
        Ok(Outcome::DoneAs(file)) => Some(file),
        Ok(Outcome::Conflict(_)) => {
            table.reload().and_then(|latest| mark.landed_despite_conflict(&latest)).map_err(Error::so_unknown)?
        }
        Ok(Outcome::Unsure(cause)) => {
            let started_ms = table.now_ms();
            let mut in_time = (0..looks.count.max(1)).take_while(|look| looks.wait_before(*look, table, started_ms));
            let found = in_time.find_map(|_| landed().ok().flatten());
            Some(found.ok_or_else(|| cause.so_unknown())?)
        }
        Err(error) if error.kind == ErrorKind::Unknown => return Err(error.so_unknown()),
        // A proxy may have resent a request that had landed, and passed on the refusal of its copy.
        Err(error) => match landed() {
            Ok(Some(file)) => Some(file),
            Ok(None) => {
                catalog.lost(table, &file);
                return Err(error);
            }
            Err(_) if catalog.is_remote() => return Err(error.so_unknown()),
            Err(_) => return Err(error),
        },
    };
    match &landed_as {
        Some(_) => catalog.committed(table, &file),
        None => catalog.lost(table, &file),
    }
    Ok(landed_as)
}

/// A conflict that no other commit explains may come from throttling, or from a copy of our own
/// request that is still on its way. Only the same version can safely be proposed then.
fn swap_or_lose(table: &Table, next: &Proposal<'_>) -> Result<Outcome> {
    let (catalog, mut reason) = (&table.handle.catalog, None);
    for resend in 0..=RESENDS {
        match catalog.swap(table, next) {
            Ok(Outcome::Conflict(words))
                if catalog.is_remote()
                    && catalog.pointer(table.store()).map_err(|error| error.with_kind(ErrorKind::Unknown))?
                        == table.pointer =>
            {
                reason = words;
                table.handle.context.clock.sleep(Duration::from_millis(200 << resend));
            }
            Err(error) if resend > 0 && error.kind != ErrorKind::Unknown => return Ok(Outcome::Unsure(error)),
            outcome => return outcome,
        }
    }
    let reason = reason.map(|words| format!(" It says: {words}.")).unwrap_or_default();
    Ok(Outcome::Unsure(Error::failed(format!(
        "The catalog kept turning the commit down, though nobody else has committed.{reason}"
    ))))
}

fn ensure_same_table(planned: &Table, latest: &Table) -> Result<()> {
    let (before, now) = (&planned.metadata, &latest.metadata);
    // Files that were written without a dropped column would empty it.
    let is_back = |id| before.schema().field(id).is_none() && before.schemas.iter().any(|old| old.field(id).is_some());
    let is_new_schema = before.schema().schema_id != now.schema().schema_id;
    if before.uuid != now.uuid {
        Err(Error::refused("The table was dropped and created again after the plan was made.").unchanged())
    } else if before.format_version != now.format_version {
        Err(Error::stale(format!(
            "The table was upgraded to format version {} after the plan was made.",
            now.format_version
        )))
    } else if planned.paths.folder != latest.paths.folder || planned.paths.moved != latest.paths.moved {
        Err(Error::stale("The table's location changed after the plan was made."))
    } else if is_new_schema && now.schema().walk().iter().any(|placed| is_back(placed.field.id)) {
        Err(Error::stale_plan("A dropped column has come back"))
    } else {
        Ok(())
    }
}

pub(crate) fn serialise(metadata: &TableMetadata, gzip: bool) -> Result<Bytes> {
    let encoded = serde_json::to_vec(&metadata.document).map_err(std::io::Error::from).and_then(|json| {
        if !gzip {
            return Ok(json);
        }
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(&json).and_then(|()| encoder.finish())
    });
    encoded.map(Bytes::from).map_err(|cause| Error::failed(format!("Cannot encode the table metadata: {cause}.")))
}

impl Table {
    /// Takes note of a new file before it is written, and says where it lies.
    pub(crate) fn stage(&self, staging: &Staging, path: &str) -> Result<Location> {
        let file = self.paths.locate(path)?;
        staging.stage(&file)?;
        Ok(file)
    }

    pub(crate) fn withdraw<'a>(&self, staging: &Staging, paths: impl IntoIterator<Item = &'a str>) {
        staging.withdraw(&paths.into_iter().filter_map(|path| self.paths.locate(path).ok()).collect());
    }
}
