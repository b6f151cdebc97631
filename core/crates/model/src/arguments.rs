//! A request as the arguments that the command line and a plan's address spell it with.

use crate::{
    CleanLogRequest, CompactRequest, CreateRequest, ExpireRequest, HoldRequest, OrphansRequest, RefRequest, Request,
    RewriteDeletesRequest, RewriteManifestsRequest, RollbackRequest, input::Cutoff, text::shell_word,
};

/// Names have underscores, as in an address; the command line has hyphens in their place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The command line leaves its name out.
    Positional(&'static str, String),
    Named(&'static str, String),
    Flag(&'static str),
}

impl Argument {
    /// For a POSIX shell, each after a space.
    pub fn shell_words(arguments: impl IntoIterator<Item = Self>) -> String {
        let word = |argument| match argument {
            Self::Positional(_, value) => format!(" {}", shell_word(&value)),
            Self::Named(name, value) => format!(
                " --{}{}{}",
                name.replace('_', "-"),
                if value.starts_with('-') { '=' } else { ' ' },
                shell_word(&value)
            ),
            Self::Flag(name) => format!(" --{}", name.replace('_', "-")),
        };
        arguments.into_iter().map(word).collect()
    }
}

#[derive(Default)]
struct Arguments(Vec<Argument>);

impl Request {
    pub fn arguments(&self) -> Vec<Argument> {
        let all = Arguments::default();
        let all = match self {
            Self::Rollback(RollbackRequest { to, branch, restore_schema, set_current }) => all
                .named("to", [to])
                .named("branch", branch)
                .flag("restore_schema", restore_schema)
                .flag("set_current", set_current),
            Self::Undo { job } => all.named("undo", [job]),
            Self::Revert { snapshot, branch } => all.positional("snapshot", [snapshot]).named("branch", branch),
            Self::Restore { to, partitions, ignore_later_changes } => {
                all.named("to", [to]).named("partition", partitions).flag("ignore_later_changes", ignore_later_changes)
            }
            Self::Tag(request) | Self::Branch(request) => all.of_ref(request),
            Self::FastForward { branch, to } => all.positional("branch", [branch]).positional("to", [to]),
            Self::CherryPick { snapshot, wap_id } => all.positional("snapshot", snapshot).named("wap_id", wap_id),
            Self::Expire(ExpireRequest {
                older_than,
                retain_last,
                snapshot_ids,
                ignore_streaming,
                delete_outside,
                force,
            }) => all
                .named("older_than", older_than)
                .named("retain_last", retain_last)
                .named("snapshot_id", snapshot_ids)
                .flag("ignore_streaming", ignore_streaming)
                .flag("delete_outside", delete_outside)
                .flag("force", force),
            Self::Orphans(OrphansRequest { older_than, force, quarantine, ignore_streaming }) => all
                .named("older_than", older_than)
                .flag("force", force)
                .named("quarantine", quarantine)
                .flag("ignore_streaming", ignore_streaming),
            Self::Quarantine { folder, purge } => {
                all.positional("folder", [folder]).flag("restore", &!purge).flag("purge", purge)
            }
            Self::Compact(request) => all.of_compaction(request),
            Self::RewriteManifests(RewriteManifestsRequest { branch, spec_id, target_size_bytes }) => {
                all.named("branch", branch).named("spec_id", spec_id).named("target_size", target_size_bytes)
            }
            Self::RewriteDeletes(RewriteDeletesRequest { branch, min_input_files, rewrite_all }) => {
                all.named("branch", branch).named("min_input_files", min_input_files).flag("rewrite_all", rewrite_all)
            }
            Self::Repair { branch } => all.named("branch", branch),
            Self::Evolve { changes } => all.positional("change", changes),
            Self::Append { files, branch } => all.positional("file", files).named("branch", branch),
            Self::Create(CreateRequest { files, location, partition_by, format_version, properties, empty }) => all
                .positional("file", files)
                .named("location", location)
                .named("partition_by", partition_by)
                .named("format_version", format_version)
                .named("property", properties)
                .flag("empty", empty),
            Self::Hold(HoldRequest { name, snapshot, tag, release }) => all
                .positional("name", [name])
                .named("snapshot", snapshot)
                .flag("with_tag", tag)
                .flag("release", release),
            Self::Checkpoint {} => all,
            Self::CleanLog(CleanLogRequest { older_than, force }) => {
                all.named("older_than", older_than).flag("force", force)
            }
        };
        all.0
    }
}

impl Arguments {
    fn of_ref(self, request: &RefRequest) -> Self {
        let RefRequest {
            name,
            at,
            replace,
            drop,
            max_ref_age_ms,
            max_snapshot_age_ms,
            min_snapshots_to_keep,
            reset_retention,
        } = request;
        let age = |ms: &Option<i64>| ms.map(|ms| Cutoff::Age { ms });
        self.positional("name", [name])
            .named("at", at)
            .flag("replace", replace)
            .flag("drop", drop)
            .named("max_ref_age", age(max_ref_age_ms))
            .named("max_snapshot_age", age(max_snapshot_age_ms))
            .named("min_snapshots_to_keep", min_snapshots_to_keep)
            .flag("reset_retention", reset_retention)
    }

    fn of_compaction(self, request: &CompactRequest) -> Self {
        let CompactRequest {
            partitions,
            target_file_size_bytes,
            min_file_size_bytes,
            max_file_size_bytes,
            min_input_files,
            max_file_group_size_bytes,
            rewrite_all,
            filter,
            branch,
            sort,
            delete_file_threshold,
            delete_ratio_threshold,
            to_current_spec,
            partial_progress,
            max_commits,
            verify,
            engine,
        } = request;
        self.named("partition", partitions)
            .named("target_size", target_file_size_bytes)
            .named("min_file_size", min_file_size_bytes)
            .named("max_file_size", max_file_size_bytes)
            .named("min_input_files", min_input_files)
            .named("max_file_group_size", max_file_group_size_bytes)
            .flag("rewrite_all", rewrite_all)
            .named("where", filter)
            .named("branch", branch)
            .named("sort", sort)
            .named("delete_file_threshold", delete_file_threshold)
            .named("delete_ratio_threshold", delete_ratio_threshold)
            .flag("to_current_spec", to_current_spec)
            .flag("partial_progress", partial_progress)
            .named("max_commits", max_commits)
            .flag("verify", verify)
            .named("engine", engine)
    }

    fn positional(mut self, name: &'static str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0.extend(values.into_iter().map(|value| Argument::Positional(name, value.to_string())));
        self
    }

    fn named(mut self, name: &'static str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0.extend(values.into_iter().map(|value| Argument::Named(name, value.to_string())));
        self
    }

    fn flag(mut self, name: &'static str, is_set: &bool) -> Self {
        self.0.extend(is_set.then_some(Argument::Flag(name)));
        self
    }
}
