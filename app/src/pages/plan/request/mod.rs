//! Requests as addresses and back, so that any plan can be linked.

use lakeward_model::{
    ActionKind, Argument, CleanLogRequest, CompactRequest, CreateRequest, Error, ExpireRequest, HoldRequest, JobId,
    OrphansRequest, RefRequest, Request, Result, RewriteDeletesRequest, RewriteManifestsRequest, RollbackRequest,
    TableId, input,
};

use crate::url::{Fields, Url};

pub(crate) fn plan_url(table: &TableId, request: &Request) -> Url {
    let add = |url: Url, argument| match argument {
        Argument::Positional(name, value) | Argument::Named(name, value) => {
            url.with_all(name, url.query.all(name).chain([value.as_str()]))
        }
        Argument::Flag(name) => url.with_flag(name, true),
    };
    request.arguments().into_iter().fold(Url::table(table, request.kind().name()), add)
}

/// `None` while something that the action needs is missing.
pub(crate) fn from_query(kind: ActionKind, fields: &Fields) -> Result<Option<Request>> {
    let (branch, to, snapshot) = (fields.trimmed("branch"), fields.trimmed("to"), fields.trimmed("snapshot"));
    let any = |values: Vec<String>| Some(values).filter(|values| !values.is_empty());
    let all = |key| any(fields.all(key).filter(|value| !value.trim().is_empty()).map(str::to_owned).collect());
    Ok(match kind {
        ActionKind::Rollback => rollback(fields)?,
        ActionKind::Revert => snapshot.map(|snapshot| Request::Revert { snapshot, branch }),
        ActionKind::Restore => to.zip(all("partition")).map(|(to, partitions)| Request::Restore {
            to,
            partitions,
            ignore_later_changes: fields.flag("ignore_later_changes"),
        }),
        ActionKind::Tag => of_ref(fields)?.map(Request::Tag),
        ActionKind::Branch => of_ref(fields)?.map(Request::Branch),
        ActionKind::FastForward => branch.zip(to).map(|(branch, to)| Request::FastForward { branch, to }),
        ActionKind::CherryPick => match (snapshot, fields.trimmed("wap_id")) {
            (None, None) => None,
            (Some(_), Some(_)) => return Err(Error::invalid("Give either a snapshot or a wap.id, not both.")),
            (snapshot, wap_id) => Some(Request::CherryPick { snapshot, wap_id }),
        },
        ActionKind::Expire => Some(Request::Expire(expire(fields)?)),
        ActionKind::Orphans => Some(Request::Orphans(OrphansRequest {
            older_than: fields.parsed("older_than", str::parse)?,
            force: fields.flag("force"),
            quarantine: fields.trimmed("quarantine"),
            ignore_streaming: fields.flag("ignore_streaming"),
        })),
        ActionKind::Quarantine if fields.flag("restore") && fields.flag("purge") => {
            return Err(Error::invalid("Either restore the quarantine or purge it, not both."));
        }
        ActionKind::Quarantine => {
            fields.trimmed("folder").map(|folder| Request::Quarantine { folder, purge: fields.flag("purge") })
        }
        ActionKind::Compact => Some(Request::Compact(compact(fields)?)),
        ActionKind::RewriteManifests => Some(Request::RewriteManifests(RewriteManifestsRequest {
            branch,
            spec_id: fields.integer("spec_id")?,
            target_size_bytes: fields.parsed("target_size", input::size)?,
        })),
        ActionKind::RewriteDeletes => Some(Request::RewriteDeletes(RewriteDeletesRequest {
            branch,
            min_input_files: fields.number("min_input_files")?,
            rewrite_all: fields.flag("rewrite_all"),
        })),
        ActionKind::Repair => Some(Request::Repair { branch }),
        ActionKind::Evolve => all("change").map(|changes| Request::Evolve { changes }),
        ActionKind::Append => any(fields.lines("file")).map(|files| Request::Append { files, branch }),
        ActionKind::Create => any(fields.lines("file")).map(|files| create(fields, files)).transpose()?,
        ActionKind::Hold => fields.trimmed("name").map(|name| {
            Request::Hold(HoldRequest { name, snapshot, tag: fields.flag("with_tag"), release: fields.flag("release") })
        }),
        ActionKind::Checkpoint => Some(Request::Checkpoint {}),
        ActionKind::CleanLog => Some(Request::CleanLog(CleanLogRequest {
            older_than: fields.parsed("older_than", str::parse)?,
            force: fields.flag("force"),
        })),
        _ => None,
    })
}

fn rollback(fields: &Fields) -> Result<Option<Request>> {
    match (fields.trimmed("to"), fields.text("undo")) {
        (Some(_), Some(_)) => Err(Error::invalid("Give either a target or a job to undo, not both.")),
        (Some(to), None) => Ok(Some(Request::Rollback(RollbackRequest {
            to,
            branch: fields.trimmed("branch"),
            restore_schema: fields.flag("restore_schema"),
            set_current: fields.flag("set_current"),
        }))),
        (None, job) => Ok(job.map(|job| Request::Undo { job: JobId(job) })),
    }
}

fn of_ref(fields: &Fields) -> Result<Option<RefRequest>> {
    let request = RefRequest {
        name: fields.trimmed("name").unwrap_or_default(),
        at: fields.trimmed("at"),
        replace: fields.flag("replace"),
        drop: fields.flag("drop"),
        max_ref_age_ms: fields.parsed("max_ref_age", input::age)?,
        max_snapshot_age_ms: fields.parsed("max_snapshot_age", input::age)?,
        min_snapshots_to_keep: fields.number("min_snapshots_to_keep")?,
        reset_retention: fields.flag("reset_retention"),
    };
    let lacks_target = request.replace && request.at.is_none();
    Ok((!request.name.is_empty() && !lacks_target).then_some(request))
}

fn create(fields: &Fields, files: Vec<String>) -> Result<Request> {
    Ok(Request::Create(CreateRequest {
        files,
        location: fields.trimmed("location"),
        partition_by: fields.text("partition_by"),
        format_version: fields.integer("format_version")?,
        properties: fields.lines("property"),
        empty: fields.flag("empty"),
    }))
}

fn expire(fields: &Fields) -> Result<ExpireRequest> {
    let ids = fields.all("snapshot_id").flat_map(|ids| ids.split([',', ' '])).filter(|id| !id.is_empty());
    Ok(ExpireRequest {
        older_than: fields.parsed("older_than", str::parse)?,
        retain_last: fields.number("retain_last")?,
        snapshot_ids: ids.map(str::parse).collect::<Result<_>>()?,
        ignore_streaming: fields.flag("ignore_streaming"),
        delete_outside: fields.flag("delete_outside"),
        force: fields.flag("force"),
    })
}

fn compact(fields: &Fields) -> Result<CompactRequest> {
    Ok(CompactRequest {
        partitions: fields.all("partition").map(str::to_owned).collect(),
        target_file_size_bytes: fields.parsed("target_size", input::size)?,
        min_file_size_bytes: fields.parsed("min_file_size", input::size)?,
        max_file_size_bytes: fields.parsed("max_file_size", input::size)?,
        min_input_files: fields.number("min_input_files")?,
        max_file_group_size_bytes: fields.parsed("max_file_group_size", input::size)?,
        rewrite_all: fields.flag("rewrite_all"),
        filter: fields.text("where"),
        branch: fields.text("branch"),
        sort: fields.text("sort"),
        delete_file_threshold: fields.number("delete_file_threshold")?,
        delete_ratio_threshold: fields.parsed("delete_ratio_threshold", ratio)?,
        to_current_spec: fields.flag("to_current_spec"),
        partial_progress: fields.flag("partial_progress"),
        max_commits: fields.number("max_commits")?,
        verify: fields.flag("verify"),
        engine: fields.trimmed("engine"),
    })
}

fn ratio(text: &str) -> Result<f64> {
    text.trim().parse().map_err(|_| Error::invalid(format!("\"{text}\" is not a ratio. Write a number like 0.3.")))
}

#[cfg(test)]
mod tests;
