//! The flags of the commands for repair, refs, upkeep and evolution.

use std::path::PathBuf;

use clap::Args;
use lakeward_model::{
    CreateRequest, OrphansRequest, RefKind, RefRequest, Request, RewriteDeletesRequest, RewriteManifestsRequest,
    input::{
        Cutoff, {self},
    },
};

use super::{
    at_least_one,
    change::{Change, Order},
};

pub(super) const CLAUSES: &str = "Changes are clauses of Spark's ALTER TABLE:
  ADD COLUMN name type [NOT NULL] [DEFAULT value] [COMMENT 'text'] [FIRST | AFTER other]
  DROP COLUMN name
  RENAME COLUMN name TO other
  ALTER COLUMN name TYPE type | DROP NOT NULL | COMMENT 'text' | FIRST | AFTER other
  ADD PARTITION FIELD day(ts) [AS name]
  DROP PARTITION FIELD name
  REPLACE PARTITION FIELD name WITH hour(ts)
  WRITE ORDERED BY region, ts DESC
  WRITE UNORDERED
  SET IDENTIFIER FIELDS id
  DROP IDENTIFIER FIELDS id
  SET TBLPROPERTIES ('format-version' = '3')
  UNSET TBLPROPERTIES ('key')

Types have Iceberg's names or Spark's, but timestamp has no zone: Spark's TIMESTAMP is timestamptz.";

#[derive(Args)]
pub(in crate::cli) struct Revert {
    #[command(flatten)]
    pub(super) change: Change,
    /// The snapshot id of the commit
    #[arg(allow_negative_numbers = true)]
    pub(super) snapshot: String,
    #[arg(long, value_name = "NAME")]
    pub(super) branch: Option<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Restore {
    #[command(flatten)]
    pub(super) change: Change,
    /// A snapshot id, branch, tag or time
    #[arg(long, value_name = "REF", allow_negative_numbers = true)]
    pub(super) to: String,
    /// Like region=eu, or as `lakeward partitions` labels it; may be repeated
    #[arg(long, value_name = "PARTITION", required = true)]
    pub(super) partition: Vec<String>,
    /// Also if that may bring back rows which were deleted on purpose, or double rows which have moved
    #[arg(long)]
    pub(super) ignore_later_changes: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Ref {
    #[command(flatten)]
    pub(super) change: Change,
    /// Its name
    pub(super) name: String,
    /// A snapshot id, branch, tag or time [default: main, for a new one]
    #[arg(long, value_name = "REF", allow_negative_numbers = true)]
    pub(super) at: Option<String>,
    /// Move one that exists
    #[arg(long, requires = "at")]
    pub(super) replace: bool,
    /// Drop it
    #[arg(long, conflicts_with_all = ["at", "max_ref_age", "reset_retention"])]
    pub(super) drop: bool,
    /// An expiry drops it once its snapshot is this old
    #[arg(long, value_name = "AGE", value_parser = input::age)]
    pub(super) max_ref_age: Option<i64>,
    /// Unset the retention settings that are not given
    #[arg(long)]
    pub(super) reset_retention: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Branch {
    #[command(flatten)]
    pub(super) target: Ref,
    /// An expiry keeps the branch's snapshots up to this age
    #[arg(long, value_name = "AGE", value_parser = input::age)]
    pub(super) max_snapshot_age: Option<i64>,
    /// And at least this many, however old
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    pub(super) min_snapshots_to_keep: Option<u64>,
}

#[derive(Args)]
pub(in crate::cli) struct FastForward {
    #[command(flatten)]
    pub(super) change: Change,
    /// The branch that moves
    pub(super) branch: String,
    /// A branch, tag or snapshot id that descends from its head
    #[arg(allow_negative_numbers = true)]
    pub(super) to: String,
}

#[derive(Args)]
pub(in crate::cli) struct CherryPick {
    #[command(flatten)]
    pub(super) change: Change,
    /// A snapshot id, branch or tag
    #[arg(required_unless_present = "wap_id", conflicts_with = "wap_id", allow_negative_numbers = true)]
    pub(super) snapshot: Option<String>,
    /// The snapshot that was staged with this wap.id
    #[arg(long, value_name = "ID")]
    pub(super) wap_id: Option<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Orphans {
    #[command(flatten)]
    pub(super) change: Change,
    /// Like 7d or 2026-12-01
    #[arg(long, value_name = "AGE|TIME")]
    pub(super) older_than: Option<Cutoff>,
    /// Allow an age under 24 hours, which can damage a table that is being written
    #[arg(long)]
    pub(super) force: bool,
    /// Move the files into a new folder below this one, instead of deleting them
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    pub(super) quarantine: Option<String>,
    /// Also remove what a Flink job may be about to commit
    #[arg(long)]
    pub(super) ignore_streaming: bool,
    /// Write the plan's files to this CSV file
    #[arg(long, value_name = "FILE", conflicts_with = "apply")]
    pub(super) list: Option<PathBuf>,
}

#[derive(Args)]
pub(in crate::cli) struct Quarantine {
    #[command(flatten)]
    pub(super) change: Change,
    /// The folder that the removal's receipt names
    #[arg(value_parser = absolute)]
    pub(super) folder: String,
    /// Copy its files back; nothing is overwritten
    #[arg(long, required_unless_present = "purge", conflicts_with = "purge")]
    pub(super) restore: bool,
    /// Delete its files for good
    #[arg(long)]
    pub(super) purge: bool,
}

#[derive(Args)]
pub(in crate::cli) struct RewriteManifests {
    #[command(flatten)]
    pub(super) change: Change,
    #[arg(long, value_name = "NAME")]
    pub(super) branch: Option<String>,
    /// Only the manifests of this partition spec
    #[arg(long, value_name = "ID")]
    pub(super) spec_id: Option<i32>,
    /// Like 16MiB
    #[arg(long, value_name = "SIZE", value_parser = input::size)]
    pub(super) target_size: Option<u64>,
}

#[derive(Args)]
pub(in crate::cli) struct RewriteDeletes {
    #[command(flatten)]
    pub(super) change: Change,
    #[arg(long, value_name = "NAME")]
    pub(super) branch: Option<String>,
    /// A partition needs this many position delete files
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    pub(super) min_input_files: Option<u64>,
    /// Rewrite every position delete file
    #[arg(long)]
    pub(super) rewrite_all: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Repair {
    #[command(flatten)]
    pub(super) change: Change,
    #[arg(long, value_name = "NAME")]
    pub(super) branch: Option<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Evolve {
    #[command(flatten)]
    pub(super) change: Change,
    /// Like "ADD COLUMN note string"; all go into one commit
    #[arg(value_name = "CHANGE", required = true)]
    pub(super) changes: Vec<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Append {
    #[command(flatten)]
    pub(super) change: Change,
    /// Parquet files, whose columns are matched by name
    #[arg(value_name = "FILE", required = true, value_parser = absolute)]
    pub(super) files: Vec<String>,
    #[arg(long, value_name = "NAME")]
    pub(super) branch: Option<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Create {
    #[command(flatten)]
    pub(super) change: Change,
    /// Parquet files; the first gives the columns
    #[arg(value_name = "FILE", required = true, value_parser = absolute)]
    pub(super) files: Vec<String>,
    /// The folder of a table in a catalog [default: beside the catalog]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    pub(super) location: Option<String>,
    /// Like "day(ts), region"
    #[arg(long, value_name = "FIELDS")]
    pub(super) partition_by: Option<String>,
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=3))]
    pub(super) format_version: Option<u8>,
    /// May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub(super) property: Vec<String>,
    /// Take the columns, but no rows
    #[arg(long)]
    pub(super) empty: bool,
}

impl Ref {
    pub(super) fn order(
        self,
        kind: RefKind,
        max_snapshot_age_ms: Option<i64>,
        min_snapshots_to_keep: Option<u64>,
    ) -> Order {
        let Self { change, name, at, replace, drop, max_ref_age, reset_retention } = self;
        let request = RefRequest {
            name,
            at,
            replace,
            drop,
            max_ref_age_ms: max_ref_age,
            max_snapshot_age_ms,
            min_snapshots_to_keep,
            reset_retention,
        };
        change.order(if kind == RefKind::Tag { Request::Tag(request) } else { Request::Branch(request) })
    }
}

impl From<Orphans> for Order {
    fn from(Orphans { change, older_than, force, quarantine, ignore_streaming, list }: Orphans) -> Self {
        Self {
            list,
            ..change.order(Request::Orphans(OrphansRequest { older_than, force, quarantine, ignore_streaming }))
        }
    }
}

impl From<RewriteManifests> for Order {
    fn from(RewriteManifests { change, branch, spec_id, target_size }: RewriteManifests) -> Self {
        change.order(Request::RewriteManifests(RewriteManifestsRequest {
            branch,
            spec_id,
            target_size_bytes: target_size,
        }))
    }
}

impl From<RewriteDeletes> for Order {
    fn from(RewriteDeletes { change, branch, min_input_files, rewrite_all }: RewriteDeletes) -> Self {
        change.order(Request::RewriteDeletes(RewriteDeletesRequest { branch, min_input_files, rewrite_all }))
    }
}

impl From<Create> for Order {
    fn from(Create { change, files, location, partition_by, format_version, property, empty }: Create) -> Self {
        change.order(Request::Create(CreateRequest {
            files,
            location,
            partition_by,
            format_version,
            properties: property,
            empty,
        }))
    }
}

/// So that the ledger says which file was meant.
fn absolute(path: &str) -> std::io::Result<String> {
    if path.contains(":/") {
        Ok(path.to_owned())
    } else {
        std::path::absolute(path).map(|path| path.display().to_string())
    }
}
