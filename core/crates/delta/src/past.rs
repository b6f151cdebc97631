//! Every commit that the log still has, with what it changed and all of its `commitInfo`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lakeward_model::{Attribution, CommitChange, Error, Result, Totals, text};
use lakeward_table::linear::{Definition, File, Past, Step};
use lakeward_table::{erase::ERASED, plan::SCHEDULED_BY};
use serde_json::Value as Json;

use crate::{
    actions::Add,
    listing::{Bookmark, commit_name},
    log::{Actions, Log, weight},
    paths,
    replay::{COMMITS_AT_ONCE, Replay},
    schema,
};

/// In `commitInfo`: the versions that a commit takes back, in full or in part, between commas.
pub(crate) const REVERTS: &str = "lakeward.reverts";
pub(crate) const REVERTS_IN_PART: &str = "lakeward.reverts-in-part";
/// They mark the other commits that mend rows.
pub(crate) const DEDUPLICATES: &str = "lakeward.deduplicates";
pub(crate) const RESTORES_PARTITIONS: &str = "lakeward.restores-partitions";
pub(crate) const RESTORES_COLUMN: &str = "lakeward.restores-column";

/// Among the metrics of an UPDATE and of a MERGE, as Spark and as delta-rs spell them.
const STATED_UPDATES: [&str; 4] =
    ["numUpdatedRows", "numTargetRowsUpdated", "num_updated_rows", "num_target_rows_updated"];

const TOUCHED: &str = "A commit's time is that of its file, as in a query AS OF a time. Some of these files were copied or touched since; each commit's own timestamp is on its page.";
const MOST_KEPT_FILES_PER_STEP: usize = 10;

/// The table while its commits are gone through.
#[derive(Clone)]
struct Walk {
    replay: Replay,
    definition: Option<Arc<Definition>>,
    totals: Totals,
    /// Live files without a count of their rows.
    uncounted: u64,
}

struct Cached {
    past: Arc<Past>,
    /// Without it, the next version's past is read from the start.
    pause: Option<Pause>,
}

/// All that is needed to add later commits to a past.
struct Pause {
    read: Bookmark,
    walk: Walk,
    step_bytes: usize,
    is_touched: bool,
}

/// The past while its commits are read.
#[derive(Default)]
struct Reading {
    past: Past,
    walk: Option<Walk>,
    /// The last version of which a checkpoint was looked for.
    last_checkpoint: Option<i64>,
    step_bytes: usize,
    /// Whether the time of a file is far from the one that its commit states.
    is_touched: bool,
    missed_a_checkpoint: bool,
    missed_a_commit: bool,
}

impl Log {
    pub(crate) fn past(&self) -> Arc<Past> {
        let cached =
            self.cache.of_version(&self.folder, &self.listing.identity, "", |earlier| Ok(self.read_past(earlier)));
        cached.map_or_else(|_| self.read_past(None).0.past, |cached| cached.past.clone())
    }

    fn read_past(&self, earlier: Option<&Cached>) -> (Cached, Option<usize>) {
        let paused = earlier.and_then(|earlier| Some((&earlier.past, earlier.pause.as_ref()?)));
        let paused = paused.filter(|(_, pause)| self.listing.continues(&pause.read));
        let mut reading = paused.map_or_else(Reading::default, |(past, pause)| Reading::resume(past, pause));
        for versions in self.listing.versions_after(paused.map(|(_, pause)| &pause.read)).chunks(COMMITS_AT_ONCE) {
            for (version, actions) in versions.iter().zip(self.commits(versions)) {
                reading.reach(self, *version);
                reading.add(self, *version, actions);
            }
        }
        reading.finish(self)
    }
}

impl Reading {
    fn resume(earlier: &Past, pause: &Pause) -> Self {
        let gaps = earlier.gaps[..earlier.gaps.len() - usize::from(pause.is_touched)].to_vec();
        Self {
            past: Past { steps: earlier.steps.clone(), gaps, ..Past::default() },
            walk: Some(pause.walk.clone()),
            last_checkpoint: pause.read.last_checkpoint,
            step_bytes: pause.step_bytes,
            is_touched: pause.is_touched,
            ..Self::default()
        }
    }

    /// Brings the walk to just before this version, over commits that the log lacks.
    fn reach(&mut self, log: &Log, version: i64) {
        let gap = match self.past.steps.last().map(|last| last.id + 1) {
            _ if version == 0 => {
                self.walk = Some(Walk::from(&Actions::default()));
                return;
            }
            Some(next) if next == version => return,
            Some(next) => format!("The log lacks the commits of versions {next} to {}.", version - 1),
            None => format!("The log reaches back to version {version}. Earlier commits have been cleaned up."),
        };
        self.past.gaps.push(gap);
        self.walk_from(log, version - 1);
    }

    fn add(&mut self, log: &Log, version: i64, actions: Result<Arc<Actions>>) {
        let is_read = actions.is_ok();
        let actions = actions.unwrap_or_else(|error| {
            (self.walk, self.missed_a_commit) = (None, true);
            self.past.note_failure(&error);
            self.past.gaps.push(error.message);
            Arc::default()
        });
        self.step_bytes += 4000 + actions.adds.iter().map(|add| weight(add)).sum::<usize>();
        let at_ms = self.date(&actions, log.listing.commits[&version].modified_ms.unwrap_or(0));
        let files = match &mut self.walk {
            Some(walk) => walk.apply(&actions),
            None => {
                self.walk_from(log, version);
                [actions.adds.clone(), actions.removes.iter().map(|remove| Arc::new(remove.file())).collect()]
            }
        };
        let mut step = step(version, at_ms, &actions, files, self.walk.as_ref());
        if step.operation == "RESTORE" && step.restores.is_none() {
            step.restores = restored_version(&self.past.steps, &step);
        }
        self.past.steps.push(if is_read {
            step
        } else {
            Step { files: None, change: None, is_rewrite: false, is_unread: true, ..step }
        });
    }

    /// The time of the next commit, whose file was written then.
    fn date(&mut self, actions: &Actions, written_ms: i64) -> i64 {
        if let Some(stamped_ms) = actions.info["inCommitTimestamp"].as_i64() {
            return stamped_ms;
        }
        let stated_ms = actions.info["timestamp"].as_i64();
        self.is_touched |= stated_ms.is_some_and(|ms| ms.abs_diff(written_ms) > text::DAY_MS.unsigned_abs());
        // As in Spark, a commit is at least a millisecond younger than the one before it.
        written_ms.max(self.past.steps.last().map_or(i64::MIN, |last| last.at_ms.saturating_add(1)))
    }

    /// Begins the walk anew at the checkpoint of this version, or ends it if there is none.
    fn walk_from(&mut self, log: &Log, version: i64) {
        self.last_checkpoint = Some(version);
        let mut there = log.listing.checkpoints_up_to(version).take_while(|checkpoint| checkpoint.version == version);
        let mut missed = |error: &Error| {
            self.past.note_failure(error);
            self.missed_a_checkpoint = true;
        };
        let start = there.find_map(|checkpoint| log.checkpoint(checkpoint).inspect_err(&mut missed).ok());
        self.walk = start.map(|actions| Walk::from(&actions));
    }

    /// With its size, unless a commit could not be read, or a checkpoint not just now.
    fn finish(self, log: &Log) -> (Cached, Option<usize>) {
        let Self { mut past, walk, last_checkpoint, step_bytes, is_touched, .. } = self;
        past.gaps.extend(is_touched.then(|| TOUCHED.to_owned()));
        // The next reading begins again if a checkpoint may be readable by then, or if that costs less than the files.
        let walk = walk.filter(|walk| {
            !self.missed_a_checkpoint && walk.replay.live.len() <= MOST_KEPT_FILES_PER_STEP * past.steps.len()
        });
        let walk_bytes: usize = walk.iter().flat_map(|walk| walk.replay.live.values()).map(|add| weight(add)).sum();
        let bytes = (!self.missed_a_commit && past.transient_failure.is_none()).then_some(step_bytes + walk_bytes);
        let pause = walk.map(|mut walk| {
            walk.replay.tombstones = HashMap::new();
            Pause { read: log.listing.bookmark(last_checkpoint), walk, step_bytes, is_touched }
        });
        (Cached { past: Arc::new(past), pause }, bytes)
    }
}

impl Walk {
    fn from(start: &Actions) -> Self {
        let mut walk = Self { replay: Replay::default(), definition: None, totals: Totals::default(), uncounted: 0 };
        walk.apply(start);
        walk
    }

    fn apply(&mut self, actions: &Actions) -> [Vec<Arc<Add>>; 2] {
        let described_anew: Vec<_> = actions
            .adds
            .iter()
            .filter_map(|add| self.replay.live.get(&add.key()).cloned().map(|old| (old, add)))
            .collect();
        let [came, went] = self.replay.apply(actions);
        let is_new = |add: &Arc<Add>| came.iter().any(|own| Arc::ptr_eq(own, add));
        for (old, new) in described_anew.iter().filter(|(_, new)| !is_new(new)) {
            self.count(old, u64::saturating_sub);
            self.count(new, u64::saturating_add);
        }
        came.iter().for_each(|add| self.count(add, u64::saturating_add));
        went.iter().for_each(|add| self.count(add, u64::saturating_sub));
        if actions.metadata.is_some() || actions.protocol.is_some() {
            let both = self.replay.metadata.as_ref().zip(self.replay.protocol.as_ref());
            self.definition =
                both.and_then(|(metadata, protocol)| schema::definition(metadata, protocol).ok()).map(Arc::new);
        }
        [came, went]
    }

    fn count(&mut self, add: &Add, with: fn(u64, u64) -> u64) {
        let Totals { data_files, delete_files, rows, bytes } = self.totals;
        self.totals = Totals {
            data_files: with(data_files, 1),
            delete_files: with(delete_files, add.deletion_vector.is_some().into()),
            rows: with(rows, add.live_rows().unwrap_or(0)),
            bytes: with(bytes, add.size),
        };
        self.uncounted = with(self.uncounted, add.rows.is_none().into());
    }
}

fn step(version: i64, at_ms: i64, actions: &Actions, files: [Vec<Arc<Add>>; 2], walk: Option<&Walk>) -> Step {
    let mut summary = BTreeMap::new();
    flatten("", &readable(actions.info.clone()), &mut summary);
    let operation = summary.get("operation").cloned().unwrap_or_else(|| "unknown".to_owned());
    let number = |key: &str| summary.get(key).and_then(|text| text.parse().ok());
    Step {
        id: version,
        parent: (version > 0).then(|| version - 1),
        at_ms,
        stated_ms: actions.info["inCommitTimestamp"]
            .as_i64()
            .or(actions.info["timestamp"].as_i64())
            .filter(|ms| *ms > 0),
        stated_updates: STATED_UPDATES
            .iter()
            .find_map(|key| summary.get(&format!("operationMetrics.{key}"))?.parse().ok()),
        file: commit_name(version),
        says: attribution(&summary, actions),
        is_streaming: !actions.transactions.is_empty(),
        change: change(&files, walk.filter(|walk| walk.uncounted == 0).map(|walk| walk.totals.rows)),
        totals: walk.map(|walk| walk.totals),
        definition: walk.and_then(|walk| walk.definition.clone()),
        files: Some(files.map(|files| files.into_iter().map(|add| add as File).collect())),
        has_state: walk.is_some(),
        is_unread: false,
        is_rewrite: !actions.changes_data(),
        restores: number("operationParameters.version").filter(|target| operation == "RESTORE" && *target < version),
        reverts: versions(&actions.info[REVERTS]),
        is_remedy: [REVERTS, REVERTS_IN_PART, DEDUPLICATES, RESTORES_COLUMN, RESTORES_PARTITIONS, ERASED, SCHEDULED_BY]
            .iter()
            .any(|key| summary.contains_key(*key)),
        operation,
        summary: Arc::new(summary),
    }
}

/// The versions that a commit with this information takes back, in full or in part.
pub(crate) fn takes_back(info: &Json) -> Vec<i64> {
    [versions(&info[REVERTS]), versions(&info[REVERTS_IN_PART])].concat()
}

fn versions(listed: &Json) -> Vec<i64> {
    listed.as_str().unwrap_or_default().split(',').filter_map(|version| version.parse().ok()).collect()
}

/// A restore by time does not record its version. That is the latest with the same files and columns.
fn restored_version(earlier: &[Step], restore: &Step) -> Option<i64> {
    // For each file in which they differ, +1 if only the restored state has it, and -1 if only the candidate has.
    let mut differing: HashMap<_, i32> = HashMap::new();
    let mut later = restore;
    for candidate in earlier.iter().rev() {
        let [added, removed] = later.files.as_ref().filter(|_| later.parent == Some(candidate.id))?;
        for (files, sign) in [(added, 1), (removed, -1)] {
            for file in files {
                let key = (file.path().into_owned(), file.vector());
                let balance = differing.remove(&key).unwrap_or(0) + sign;
                differing.extend((balance != 0).then_some((key, balance)));
            }
        }
        let columns = [candidate, restore].map(|step| step.definition.as_ref().map(|known| &known.fields));
        if differing.is_empty() && columns[0] == columns[1] {
            return Some(candidate.id);
        }
        later = candidate;
    }
    None
}

/// A file that only got another vector counts by the rows in which the two differ.
pub(crate) fn change([came, went]: &[Vec<Arc<Add>>; 2], total_rows: Option<u64>) -> Option<CommitChange> {
    let mut gone: HashMap<_, _> = went.iter().map(|add| (paths::plain(&add.path), add)).collect();
    let mut sum = CommitChange { total_rows, ..CommitChange::default() };
    let plus = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
    for add in came {
        let deleted = |add: &Add| add.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
        if let Some(old) = gone.remove(&paths::plain(&add.path)) {
            plus(&mut sum.added_rows, deleted(old).saturating_sub(deleted(add)));
            plus(&mut sum.removed_rows, deleted(add).saturating_sub(deleted(old)));
        } else {
            plus(&mut sum.added_rows, add.live_rows()?);
            plus(&mut sum.added_bytes, add.size);
            sum.added_files += 1;
        }
    }
    for add in gone.into_values() {
        plus(&mut sum.removed_rows, add.live_rows()?);
        plus(&mut sum.removed_bytes, add.size);
        sum.removed_files += 1;
    }
    Some(sum)
}

/// Writers put the properties that they set into `commitInfo` as JSON within a string. Unpacked, a secret among them can be hidden.
pub(crate) fn readable(mut info: Json) -> Json {
    for value in
        info.get_mut("operationParameters").and_then(Json::as_object_mut).into_iter().flat_map(|all| all.values_mut())
    {
        if let Some(inner) =
            value.as_str().and_then(|text| serde_json::from_str::<Json>(text).ok()).filter(Json::is_object)
        {
            *value = inner;
        }
    }
    info
}

fn flatten(name: &str, value: &Json, pairs: &mut BTreeMap<String, String>) {
    match value {
        Json::Null => {}
        Json::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| flatten(format!("{name}.{key}").trim_start_matches('.'), value, pairs)),
        other => _ = pairs.insert(name.to_owned(), other.as_str().map_or_else(|| other.to_string(), str::to_owned)),
    }
}

fn attribution(summary: &BTreeMap<String, String>, actions: &Actions) -> Attribution {
    let first = |keys: &[&str]| keys.iter().find_map(|key| summary.get(*key).filter(|text| !text.is_empty())).cloned();
    let trino = first(&["clusterId"]).filter(|id| id.starts_with("trino-"));
    let stated = first(&["engineInfo", "clientVersion"]).or(trino).unwrap_or_default();
    let known =
        [("Apache-Spark", "Spark"), ("Databricks-Runtime", "Databricks"), ("delta-rs", "delta-rs"), ("trino", "Trino")];
    let word = stated.split_whitespace().next().unwrap_or_default();
    let by_prefix = known.into_iter().find_map(|(prefix, engine)| {
        Some((engine, word.strip_prefix(prefix)?.trim_start_matches(['/', ':', '.', '-'])))
    });
    let (engine, version) = by_prefix.or(word.split_once('/')).unwrap_or((word, ""));
    let stated = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let stream = actions.transactions.first().and_then(|own| own["appId"].as_str()).map(str::to_owned);
    Attribution {
        engine: stated(engine),
        version: stated(version),
        application: first(&["job.jobName"]),
        run: first(&["lakeward.job", "job.runId", "job.jobRunId", "operationParameters.queryId"])
            .or(stream)
            .or(first(&["txnId"])),
        user: first(&["lakeward.actor", "userName"]),
    }
}
