//! The order in which a compaction writes rows.

use arrow_schema::Fields;
use lakeward_model::{Error, Result};
use lakeward_rows::{Column, Order};
use lakeward_table::rewrite;

use crate::{
    data::RowOrder,
    spec::{metadata::TableMetadata, partition::SortField},
};

/// The order of the rows in the new files.
pub(super) struct Sorting {
    /// As the plan shows it.
    pub(super) text: String,
    /// If it is one of the table's sort orders.
    pub(super) order_id: Option<i32>,
    keys: Keys,
}

enum Keys {
    Linear(RowOrder),
    Z(Vec<Column>),
}

impl Sorting {
    /// Without a request, the table's own order, if it has one.
    pub(super) fn choose(metadata: &TableMetadata, fields: &Fields, requested: Option<&str>) -> Result<Option<Self>> {
        let Some(text) = requested else { return Ok(RowOrder::of_table(metadata, fields)?.map(Self::linear)) };
        let is_word = |word: &str| text.trim().eq_ignore_ascii_case(word) && Column::by_name(fields, &[word]).is_err();
        if is_word("none") {
            return Ok(None);
        }
        if is_word("table") {
            let own = RowOrder::of_table(metadata, fields)?.ok_or_else(|| {
                Error::refused("The table has no sort order. Name the columns to sort by, like \"region, ts DESC\".")
            })?;
            return Ok(Some(Self::linear(own)));
        }
        match Order::parse(text, fields)? {
            Order::Linear(terms) => {
                let listed: Vec<_> = terms.into_iter().map(SortField::from).collect();
                let order = RowOrder::new(metadata, fields, &listed).map_err(|term| {
                    Error::invalid(format!(
                        "Cannot sort by {term}. Use the table's columns, alone or in year, month, day, hour, bucket or truncate where their type allows."
                    ))
                })?;
                Ok(Some(Self::linear(order)))
            }
            Order::Z(columns) => {
                let text = format!("zorder({})", columns.iter().map(Column::path).collect::<Vec<_>>().join(", "));
                Ok(Some(Self { text, order_id: None, keys: Keys::Z(columns) }))
            }
        }
    }

    pub(super) fn row_order(&self) -> rewrite::RowOrder<'_> {
        match &self.keys {
            Keys::Linear(order) => rewrite::RowOrder::Linear(Box::new(|rows| order.keys(rows))),
            Keys::Z(columns) => rewrite::RowOrder::Z(columns),
        }
    }

    fn linear(order: RowOrder) -> Self {
        Self { text: order.text.clone(), order_id: order.order_id, keys: Keys::Linear(order) }
    }
}
