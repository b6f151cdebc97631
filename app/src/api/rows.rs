//! Server functions that read a table's rows, each within a budget.

use lakeward_core::TableReader;
use lakeward_model::{
    Cells, DiffQuery, Error, Explanation, FindQuery, FoundCommits, Paging, RowColumn, RowDiff, RowsQuery, RowsView,
    SnapshotId, Window,
};
use serde::{Deserialize, Serialize};

use super::table_functions;

/// How much of a table's data one page may read.
pub const MOST_BYTES: u64 = 2 << 30;
pub(crate) const ROWS_ON_A_PAGE: usize = 50;

/// All of a table's columns and one of its rows, from which a page offers choices and examples.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub columns: Vec<RowColumn>,
    pub row: Cells,
}

impl Sample {
    /// Empty if no row can be read; the page's own query then says why.
    fn read(table: &TableReader) -> Self {
        let query = RowsQuery { most_bytes: Some(MOST_BYTES), ..RowsQuery::default() };
        table.rows(&query, Window { offset: 0, limit: 1 }).map(|view| Self::of(&view)).unwrap_or_default()
    }

    fn of(view: &RowsView) -> Self {
        Self { columns: view.columns.clone(), row: view.rows.first().cloned().unwrap_or_default() }
    }
}

/// The answer to a filter. The sample outlives its failure, since a bad filter is when examples help most.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampled<T> {
    pub sample: Sample,
    pub answer: Result<T, Error>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    pub view: RowsView,
    /// Why the count that was asked for is missing from the view's total.
    pub uncounted: Option<Error>,
}

fn window(page: usize) -> Window {
    let limit = ROWS_ON_A_PAGE as u64;
    Window { offset: (page.saturating_sub(1) as u64).saturating_mul(limit), limit }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pruning {
    pub explanation: Explanation,
    /// The columns that have one value in each new file, so that sorting by them gains nothing.
    pub partition_columns: Vec<String>,
}

table_functions! {
    |table|

    "rows" load_rows(query: RowsQuery, page: usize, count: bool) -> Sampled<Preview> = {
        let query = RowsQuery { most_bytes: Some(MOST_BYTES), ..query };
        let view = table.rows(&query, window(page));
        let sample = match &view {
            Ok(view) if query.columns.is_empty() && !view.rows.is_empty() => Sample::of(view),
            _ => Sample::read(table),
        };
        let answer = view.map(|view| match (count && view.total.is_none()).then(|| table.count(&query)) {
            Some(Ok(total)) => Preview { view: RowsView { total: Some(total), ..view }, uncounted: None },
            counted => Preview { view, uncounted: counted.and_then(Result::err) },
        });
        Ok(Sampled { sample, answer })
    };

    "explain" load_explanation(filter: Option<String>) -> Sampled<Pruning> = {
        let fields = table.partitioning().specs.into_iter().filter(|spec| spec.current).flat_map(|spec| spec.fields);
        let partition_columns =
            fields.filter(|field| field.transform == "identity").map(|field| field.source).collect();
        let answer = table.explain(filter.as_deref()).map(|explanation| Pruning { explanation, partition_columns });
        Ok(Sampled { sample: Sample::read(table), answer })
    };

    /// Without a filter nothing is searched.
    "find" load_found_commits(filter: Option<String>, from: Option<SnapshotId>) -> Sampled<Option<FoundCommits>> = {
        let query = filter.map(|filter| FindQuery { filter, from, limit: None, most_bytes: Some(MOST_BYTES) });
        Ok(Sampled { sample: Sample::read(table), answer: query.map(|query| table.find(&query)).transpose() })
    };

    /// A page past the end gives the last.
    "diff" load_diff(query: DiffQuery, page: usize) -> RowDiff = {
        let query = DiffQuery { most_bytes: Some(MOST_BYTES), ..query };
        let diff = table.diff(&query, window(page))?;
        let total = usize::try_from(diff.counts.of(query.only)).unwrap_or(usize::MAX);
        let last = Paging { page, size: ROWS_ON_A_PAGE }.locate::<()>(total).pages;
        if page > last { table.diff(&query, window(last)) } else { Ok(diff) }
    };
}
