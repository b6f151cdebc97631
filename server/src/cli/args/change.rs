//! The commands that change a table, and the flags of rollback, expiry and compaction.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use lakeward_model::{
    CleanLogRequest, CompactRequest, Confirmation, ExpireRequest, HoldRequest, JobId, RefKind, Request,
    RollbackRequest, SnapshotId,
    input::{
        Cutoff, {self},
    },
};

use super::{Table, at_least_one, repair::*};

#[derive(Subcommand)]
pub(in crate::cli) enum Changing {
    /// Move a branch back to an earlier snapshot; RESTORE for Delta Lake and Hudi
    Rollback(Rollback),
    /// Take back one commit, and keep the later ones
    Revert(Revert),
    /// Give partitions the rows that they had at an earlier time
    Restore(Restore),
    /// Create, move or drop a tag
    Tag(Ref),
    /// Create, move or drop a branch, or set its retention
    Branch(Branch),
    /// Move a branch ahead to a descendant of its head
    FastForward(FastForward),
    /// Bring a staged snapshot's change into main
    #[command(alias = "publish")]
    CherryPick(CherryPick),
    /// Remove old snapshots, and delete the files that only they need; Delta Lake's VACUUM, Hudi's clean
    #[command(aliases = ["vacuum", "clean"])]
    Expire(Expire),
    /// Delete or quarantine files that nothing refers to
    Orphans(Orphans),
    /// Restore or purge the files of a quarantine
    Quarantine(Quarantine),
    /// Rewrite small files into fewer, larger ones, applying their deletes; Delta Lake's OPTIMIZE
    #[command(alias = "optimize")]
    Compact(Compact),
    /// Rewrite manifests into fewer, clustered by partition
    RewriteManifests(RewriteManifests),
    /// Merge position delete files, or turn them into deletion vectors
    #[command(alias = "rewrite-position-delete-files")]
    RewriteDeletes(RewriteDeletes),
    /// Drop the entries of data files that no longer exist
    Repair(Repair),
    /// Change columns, partitioning, sort order, properties or the format version
    #[command(after_help = CLAUSES)]
    Evolve(Evolve),
    /// Add the rows of Parquet files
    Append(Append),
    /// Create a table from Parquet files
    Create(Create),
    /// Place or release a legal hold, which blocks every deletion
    Hold(Hold),
    /// Delta Lake: write a checkpoint, so that readers need not replay the commits before it
    Checkpoint(Change),
    /// Delta Lake: delete the commits and checkpoints that have outlived the log's retention
    CleanLog(CleanLog),
}

impl From<Changing> for Order {
    fn from(command: Changing) -> Self {
        match command {
            Changing::Rollback(args) => args.into(),
            Changing::Revert(Revert { change, snapshot, branch }) => change.order(Request::Revert { snapshot, branch }),
            Changing::Restore(Restore { change, to, partition, ignore_later_changes }) => {
                change.order(Request::Restore { to, partitions: partition, ignore_later_changes })
            }
            Changing::Tag(args) => args.order(RefKind::Tag, None, None),
            Changing::Branch(args) => {
                args.target.order(RefKind::Branch, args.max_snapshot_age, args.min_snapshots_to_keep)
            }
            Changing::FastForward(FastForward { change, branch, to }) => {
                change.order(Request::FastForward { branch, to })
            }
            Changing::CherryPick(CherryPick { change, snapshot, wap_id }) => {
                change.order(Request::CherryPick { snapshot, wap_id })
            }
            Changing::Expire(args) => args.into(),
            Changing::Orphans(args) => args.into(),
            Changing::Quarantine(Quarantine { change, folder, purge, .. }) => {
                change.order(Request::Quarantine { folder, purge })
            }
            Changing::Compact(args) => args.into(),
            Changing::RewriteManifests(args) => args.into(),
            Changing::RewriteDeletes(args) => args.into(),
            Changing::Repair(Repair { change, branch }) => change.order(Request::Repair { branch }),
            Changing::Evolve(Evolve { change, changes }) => change.order(Request::Evolve { changes }),
            Changing::Append(Append { change, files, branch }) => change.order(Request::Append { files, branch }),
            Changing::Create(args) => args.into(),
            Changing::Hold(Hold { change, name, snapshot, with_tag, release }) => {
                change.order(Request::Hold(HoldRequest { name, snapshot, tag: with_tag, release }))
            }
            Changing::Checkpoint(change) => change.order(Request::Checkpoint {}),
            Changing::CleanLog(CleanLog { change, older_than, force }) => {
                change.order(Request::CleanLog(CleanLogRequest { older_than, force }))
            }
        }
    }
}

/// What every changing command takes.
#[derive(Args)]
pub(in crate::cli) struct Change {
    #[command(flatten)]
    pub(in crate::cli) table: Table,
    /// Make the change; without this, the plan is only printed
    #[arg(long, requires = "reason", help_heading = "Applying")]
    pub(in crate::cli) apply: bool,
    /// Why; kept in the audit log
    #[arg(long, value_name = "TEXT", help_heading = "Applying")]
    reason: Option<String>,
    /// Refuse unless the plan with this id still holds
    #[arg(long, value_name = "ID", requires = "apply", help_heading = "Applying")]
    plan: Option<String>,
    /// Allow changing a table that lies elsewhere than its recorded location
    #[arg(long, help_heading = "Applying")]
    pub(in crate::cli) moved: bool,
    /// Ask a second person to approve the change
    #[arg(long, requires = "reason", conflicts_with = "apply", help_heading = "Approval")]
    pub(in crate::cli) ask: bool,
    /// The most rows, snapshots or files that the approval allows [default: those of the plan]
    #[arg(long, value_name = "N", requires = "ask", help_heading = "Approval")]
    pub(in crate::cli) greatest_loss: Option<u64>,
    /// Apply under this approval
    #[arg(long, value_name = "ID", requires = "apply", help_heading = "Approval")]
    approval: Option<String>,
    /// Apply without the approval that it needs, for this reason; it is flagged for review
    #[arg(long, value_name = "TEXT", requires = "apply", conflicts_with = "approval", help_heading = "Approval")]
    emergency: Option<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Hold {
    #[command(flatten)]
    change: Change,
    /// Like case-2026-17
    name: String,
    /// Hold only this snapshot or Delta version [default: the whole table]
    #[arg(long, value_name = "REF", allow_negative_numbers = true)]
    snapshot: Option<String>,
    /// Also add a tag that never ages, which other tools honour
    #[arg(long)]
    with_tag: bool,
    /// End the hold, and drop its tag
    #[arg(long, conflicts_with_all = ["snapshot", "with_tag"])]
    release: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Rollback {
    #[command(flatten)]
    change: Change,
    /// A snapshot id, Delta version, Hudi instant, branch, tag or time (UTC unless it has a zone)
    #[arg(
        long,
        value_name = "REF",
        required_unless_present = "undo",
        conflicts_with = "undo",
        allow_negative_numbers = true
    )]
    to: Option<String>,
    /// Take back the rollback that this job made
    #[arg(long, value_name = "JOB")]
    undo: Option<String>,
    #[arg(long, value_name = "NAME", conflicts_with = "undo")]
    branch: Option<String>,
    /// Also restore the schema, the partition spec and the sort order of that time
    #[arg(long, conflicts_with = "undo")]
    restore_schema: bool,
    /// Allow a target that is not an ancestor
    #[arg(long, conflicts_with = "undo")]
    set_current: bool,
    /// Tag the current head, so that expiry keeps it
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
    /// Also drop commits that land between the plan and the rollback
    #[arg(long)]
    drop_newer: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Expire {
    #[command(flatten)]
    change: Change,
    /// Like 36h, 7d or 2026-12-01
    #[arg(long, value_name = "AGE|TIME")]
    older_than: Option<Cutoff>,
    /// Snapshots to keep on each branch, or Delta versions or Hudi commits to keep the files of, however old
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    retain_last: Option<u64>,
    /// Expire just this snapshot; may be repeated
    #[arg(long, value_name = "ID", conflicts_with = "retain_last", allow_negative_numbers = true)]
    snapshot_id: Vec<SnapshotId>,
    /// Also expire what a streaming writer needs to find its last checkpoint
    #[arg(long)]
    ignore_streaming: bool,
    /// Also delete files that lie outside the table's folders
    #[arg(long)]
    delete_outside: bool,
    /// Delta Lake: allow an age under the table's retention, though readers and writers may still need those files
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub(in crate::cli) struct CleanLog {
    #[command(flatten)]
    change: Change,
    /// Like 36h, 30d or 2026-12-01
    #[arg(long, value_name = "AGE|TIME")]
    older_than: Option<Cutoff>,
    /// Allow an age under the log's retention
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Compact {
    #[command(flatten)]
    change: Change,
    /// Only this partition, as `lakeward partitions` labels it; may be repeated
    #[arg(long, value_name = "PARTITION")]
    partition: Vec<String>,
    /// Like 256MiB
    #[arg(long, alias = "target-file-size-bytes", value_name = "SIZE", value_parser = input::size)]
    target_size: Option<u64>,
    /// Smaller files are rewritten
    #[arg(long, alias = "min-file-size-bytes", value_name = "SIZE", value_parser = input::size)]
    min_file_size: Option<u64>,
    /// Larger files are split
    #[arg(long, alias = "max-file-size-bytes", value_name = "SIZE", value_parser = input::size)]
    max_file_size: Option<u64>,
    /// A partition with this many small files is always rewritten
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    min_input_files: Option<u64>,
    /// Larger partitions are rewritten in several groups
    #[arg(long, alias = "max-file-group-size-bytes", value_name = "SIZE", value_parser = input::size)]
    max_file_group_size: Option<u64>,
    /// Rewrite every file, whatever its size
    #[arg(long)]
    rewrite_all: bool,
    /// Only files that may hold rows which meet this SQL condition; they are rewritten whole
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Like "region, ts DESC" or "zorder(x, y)"; in Iceberg, for Iceberg, "table" is the table's own order, and "none" does not sort and "none" no order
    #[arg(long, alias = "sort-order", value_name = "ORDER")]
    sort: Option<String>,
    /// A file to which this many delete files apply is rewritten, whatever its size
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    delete_file_threshold: Option<u64>,
    /// Likewise a file of whose rows this share is known to be deleted
    #[arg(long, value_name = "RATIO")]
    delete_ratio_threshold: Option<f64>,
    /// Move the files of older partition specs into the current one, whatever their size
    #[arg(long)]
    to_current_spec: bool,
    /// Commit groups as they finish
    #[arg(long)]
    partial_progress: bool,
    /// With --partial-progress
    #[arg(long, value_name = "N", requires = "partial_progress", value_parser = at_least_one)]
    max_commits: Option<u64>,
    /// Read the new files back before the commit, and compare a digest of their values
    #[arg(long)]
    verify: bool,
    /// Run it on this configured Spark or Trino, or "local" [default: by the engines' size thresholds]
    #[arg(long, value_name = "NAME")]
    engine: Option<String>,
}

/// A changing command in the terms of the core.
pub(in crate::cli) struct Order {
    pub(in crate::cli) change: Change,
    pub(in crate::cli) request: Request,
    pub(in crate::cli) confirmation: Confirmation,
    /// Where to write the plan's files.
    pub(in crate::cli) list: Option<PathBuf>,
}

impl Change {
    pub(super) fn order(self, request: Request) -> Order {
        let confirmation = Confirmation {
            reason: self.reason.clone().unwrap_or_default(),
            plan: self.plan.clone(),
            approval: self.approval.clone(),
            emergency: self.emergency.clone(),
            ..Confirmation::default()
        };
        Order { change: self, request, confirmation, list: None }
    }
}

impl From<Rollback> for Order {
    fn from(Rollback { change, to, undo, branch, restore_schema, set_current, tag, drop_newer }: Rollback) -> Self {
        let back = RollbackRequest { to: to.unwrap_or_default(), branch, restore_schema, set_current };
        let request =
            undo.map_or(Request::Rollback(back), |job| Request::Undo { job: JobId(job.trim().to_lowercase()) });
        let order = change.order(request);
        Self { confirmation: Confirmation { tag, drop_newer, ..order.confirmation }, ..order }
    }
}

impl From<Expire> for Order {
    fn from(
        Expire { change, older_than, retain_last, snapshot_id, ignore_streaming, delete_outside, force }: Expire,
    ) -> Self {
        change.order(Request::Expire(ExpireRequest {
            older_than,
            retain_last,
            snapshot_ids: snapshot_id,
            ignore_streaming,
            delete_outside,
            force,
        }))
    }
}

impl From<Compact> for Order {
    fn from(compact: Compact) -> Self {
        compact.change.order(Request::Compact(CompactRequest {
            partitions: compact.partition,
            target_file_size_bytes: compact.target_size,
            min_file_size_bytes: compact.min_file_size,
            max_file_size_bytes: compact.max_file_size,
            min_input_files: compact.min_input_files,
            max_file_group_size_bytes: compact.max_file_group_size,
            rewrite_all: compact.rewrite_all,
            filter: compact.filter,
            branch: compact.branch,
            sort: compact.sort,
            delete_file_threshold: compact.delete_file_threshold,
            delete_ratio_threshold: compact.delete_ratio_threshold,
            to_current_spec: compact.to_current_spec,
            partial_progress: compact.partial_progress,
            max_commits: compact.max_commits,
            verify: compact.verify,
            engine: compact.engine,
        }))
    }
}
