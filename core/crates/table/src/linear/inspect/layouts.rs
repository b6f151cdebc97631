//! Each schema and each partitioning that the history tells of.

use lakeward_model::{Layout, LayoutField, Partitioning, SchemaVersion, Since, Totals};

use super::Views;
use crate::{linear::Definition, schemas};

impl Views {
    /// Newest first.
    pub(super) fn schemas(&self) -> Vec<SchemaVersion> {
        let runs = self.runs(|a, b| a.columns() == b.columns());
        let newest = runs.len() as i32 - 1;
        let known = (0..).zip(runs).map(|(id, (definition, since, snapshots))| schemas::KnownSchema {
            id,
            since,
            snapshots,
            columns: definition.columns(),
        });
        schemas::versions(known, newest)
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
        Partitioning {
            specs,
            sort_orders: Vec::new(),
            problems: crate::statistics::problem_messages(&statistics.problems),
        }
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
