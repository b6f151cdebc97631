//! Partition specs and sort orders, with the live data under each.

use lakeward_model::{Layout, LayoutField, Partitioning, Since};

use super::{Inspector, events::Timeline};
use crate::spec::partition::{PartitionSpec, SortOrder};

impl Inspector {
    pub(crate) fn partitioning(&self) -> Partitioning {
        let (metadata, statistics) = (&self.table.metadata, self.statistics());
        let under = |spec: &PartitionSpec| statistics.specs.get(&spec.spec_id).copied().unwrap_or_default();
        let timeline = Timeline::of(&self.table);
        let specs = metadata.specs.iter().rev().map(|spec| Layout {
            id: spec.spec_id,
            current: spec.spec_id == metadata.spec().spec_id,
            since: earliest(timeline.since(spec.spec_id, |state| state.spec().spec_id), under(spec).first_write_ms),
            label: metadata.describe_spec(spec.spec_id),
            fields: (spec.fields.iter())
                .map(|field| LayoutField {
                    source: metadata.column_name(field.source_id),
                    transform: field.transform.to_string(),
                    name: Some(field.name.clone()),
                    detail: format!("{} (field {})", field.name, field.field_id),
                })
                .collect(),
            live: under(spec).live,
        });

        let unsorted = SortOrder { order_id: 0, fields: Vec::new() };
        let mut orders: Vec<_> =
            metadata.sort_orders.iter().filter(|order| order.order_id != 0).chain([&unsorted]).collect();
        orders.sort_by_key(|order| std::cmp::Reverse(order.order_id));
        let sort_orders = orders.into_iter().map(|order| Layout {
            id: order.order_id,
            current: order.order_id == metadata.default_sort_order_id,
            since: timeline.since(order.order_id, |state| state.default_sort_order_id),
            label: metadata.describe_sort_order(order.order_id),
            fields: (order.fields.iter())
                .map(|field| LayoutField {
                    source: metadata.column_name(field.source_id),
                    transform: field.transform.to_string(),
                    name: None,
                    detail: format!("{}, {}", field.direction, field.null_order.replace('-', " ")),
                })
                .collect(),
            live: statistics.sort_orders.get(&order.order_id).copied().unwrap_or_default(),
        });
        Partitioning {
            specs: specs.collect(),
            sort_orders: sort_orders.collect(),
            problems: lakeward_table::statistics::problem_messages(&statistics.common.problems),
        }
    }
}

fn earliest(logged: Option<Since>, first_use_ms: Option<i64>) -> Option<Since> {
    let used = first_use_ms.map(|at_ms| Since { at_ms, exact: false });
    logged.filter(|since| since.exact).or_else(|| logged.into_iter().chain(used).min_by_key(|since| since.at_ms))
}
