//! Each schema and each partitioning that the history tells of.

use lakeward_format::schemas;
use lakeward_model::{Layout, LayoutField, Partitioning, SchemaVersion, Since, Totals};

use super::Views;
use crate::Definition;

impl Views {
    /// Newest first.
    pub(super) fn schemas(&self) -> Vec<SchemaVersion> {
        let mut versions: Vec<SchemaVersion> = Vec::new();
        for (id, (definition, since, snapshots)) in (0..).zip(self.runs(|a, b| a.columns() == b.columns())) {
            let (columns, previous) = (definition.columns(), versions.last());
            let changes = previous.map(|previous| schemas::changes(&previous.columns, &columns)).unwrap_or_default();
            let compared_with = previous.map(|previous| previous.id);
            versions.push(SchemaVersion { id, current: false, since, snapshots, columns, compared_with, changes });
        }
        versions.reverse();
        versions.iter_mut().take(1).for_each(|newest| newest.current = true);
        versions
    }

    pub(super) fn partitioning(&self) -> Partitioning {
        let statistics = self.statistics();
        let layout = |(id, (definition, since, _)): (i32, (&Definition, Option<Since>, u64))| {
            let field = |name: &String| LayoutField {
                source: name.clone(),
                transform: "identity".to_owned(),
                name: None,
                detail: definition.field(name).map(|field| field.type_name().to_owned()).unwrap_or_default(),
            };
            let fields = definition.partition_columns.iter().map(field).collect();
            Layout { id, current: false, since, label: definition.partitioning(), fields, live: Totals::default() }
        };
        let mut specs: Vec<_> =
            (0..).zip(self.runs(|a, b| a.partition_columns == b.partition_columns)).map(layout).collect();
        specs.reverse();
        specs.iter_mut().take(1).for_each(|newest| newest.current = true);
        // A change of partitioning replaces every file.
        let shown = self.state.definition.partitioning();
        specs.iter_mut().filter(|spec| spec.label == shown).take(1).for_each(|spec| spec.live = statistics.totals);
        Partitioning { specs, sort_orders: Vec::new(), problems: statistics.problems.clone() }
    }

    /// Oldest first: each run of steps whose definitions are alike, with when it began and its length.
    fn runs(&self, are_alike: fn(&Definition, &Definition) -> bool) -> Vec<(&Definition, Option<Since>, u64)> {
        let mut runs: Vec<(&Definition, Option<Since>, u64)> = Vec::new();
        for (step, definition) in self.past().steps.iter().filter_map(|step| Some((step, step.definition.as_deref()?)))
        {
            let exact = !runs.is_empty() || step.parent.is_none();
            match runs.last_mut() {
                Some((last, _, steps)) if std::ptr::eq(*last, definition) || are_alike(last, definition) => {
                    (*last, *steps) = (definition, *steps + 1)
                }
                _ => runs.push((definition, Some(Since { at_ms: step.at_ms, exact }), 1)),
            }
        }
        runs.extend(runs.is_empty().then_some((&*self.state.definition, None, 0)));
        runs
    }
}
