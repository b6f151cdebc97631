//! Requests as addresses and back, so that any plan can be linked.

use lakeward_model::{ActionKind, ActionOption, Argument, Request, Result, TableId, ValueKind};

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
    Request::parse(kind, |option| typed(option, fields))
}

/// A revert's address with one commit as `snapshot` and the others as `also`, unless it has them so. The history's
/// boxes all have one name, and people type lists into either field.
pub(super) fn with_commits_in_place(url: &Url) -> Option<Url> {
    let mut commits = Vec::new();
    for text in url.query.all("snapshot").map(str::trim).filter(|text| !text.is_empty()) {
        let ids: Vec<_> = text.split([',', ' ']).filter(|id| !id.is_empty()).collect();
        if ids.iter().all(|id| id.parse::<i64>().is_ok()) { commits.extend(ids) } else { commits.push(text) }
    }
    let named = commits.len();
    commits.extend(url.query.all("also").flat_map(|ids| ids.split([',', ' '])).filter(|id| !id.is_empty()));
    let (first, others) = commits.split_first().filter(|_| named != 1)?;
    Some(url.with("snapshot", first).with_all("also", others))
}

/// The values in an option's fields, without the blanks that every form sends.
pub(super) fn typed(option: &ActionOption, fields: &Fields) -> Vec<String> {
    let name = option.name;
    match option.value {
        ValueKind::Flag => Vec::from_iter(fields.text(name).filter(|_| fields.flag(name))),
        ValueKind::InputFile | ValueKind::Property => fields.lines(name),
        ValueKind::SnapshotId | ValueKind::Commit => {
            let ids = fields.all(name).flat_map(|ids| ids.split([',', ' ']));
            ids.filter(|id| !id.is_empty()).map(str::to_owned).collect()
        }
        // Dropping a blank one would widen the action to the whole table.
        ValueKind::Partition if option.alternative.is_none() => fields.all(name).map(str::to_owned).collect(),
        ValueKind::Partition | ValueKind::Clause => {
            fields.all(name).filter(|value| !value.trim().is_empty()).map(str::to_owned).collect()
        }
        ValueKind::Filter => Vec::from_iter(fields.text(name)),
        _ => Vec::from_iter(fields.trimmed(name)),
    }
}

#[cfg(test)]
mod tests;
