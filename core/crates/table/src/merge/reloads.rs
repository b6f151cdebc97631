//! Without a key: whether later commits may have loaded newer versions of the rows that would come back.

use lakeward_model::Result;
use lakeward_rows::{Column, Filter};

use super::{
    Sides, Source, StepKind,
    history::History,
    parts::{count, net},
};

/// Those of the keys under which a row that has arrived since matches a lost one, and has other values.
/// `own` are the rows that the reverted commits removed and added.
pub(super) fn keys_of_newer_versions<'k, S: Source>(
    source: &S,
    history: &History,
    [removed, added]: Sides<S::File>,
    keys: &[&'k [Column]],
) -> Result<Vec<&'k [Column]>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let spans = history.later().filter(|(_, step)| step.kind != StepKind::Rewrite).map(|(_, step)| step.span);
    let (before, after): (Vec<_>, Vec<_>) =
        source.changes(&Vec::from_iter(spans), &Filter::EVERYTHING)?.into_iter().map(Into::into).unzip();
    let values = source.columns().values();
    let [gone, arrived] = net(source, [before.concat(), after.concat()], &values)?;
    let [removed, arrived] = net(source, [removed, arrived], &values)?;

    let mut matching = Vec::new();
    for key in keys.iter().copied().filter(|_| !arrived.is_empty()) {
        let [lost, _] = net(source, [removed.clone(), added.clone()], key)?;
        let [_, inserted] = net(source, [gone.clone(), arrived.clone()], key)?;
        if count(&net(source, [lost.clone(), inserted], key)?[0]) < count(&lost) {
            matching.push(key);
        }
    }
    Ok(matching)
}
