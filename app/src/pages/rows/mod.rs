//! The pages that read rows: a preview, how a filter prunes, a diff, and the search for a commit.

pub(crate) mod diff;
pub(crate) mod explain;
mod filter;
pub(crate) mod find;
pub(crate) mod preview;
mod sql;

use lakeward_model::{Error, ErrorKind, Result, RowsQuery, TableSummary};
use leptos::prelude::*;

use self::filter::Purpose;
use crate::{
    api::{
        Failure,
        rows::{Sample, Sampled},
        tables::{Reading, load_summary},
    },
    layout::{Screen, table_frame::framed},
    url::Fields,
    visit::Visit,
    widgets::parts,
};

/// The rows and columns that an address asks for.
pub(crate) fn rows_query(fields: &Fields) -> RowsQuery {
    let columns = fields.all("column").filter(|name| !name.is_empty()).map(str::to_owned).collect();
    RowsQuery { filter: fields.text("where"), columns, most_bytes: None }
}

/// A page of the Rows tab: the filter form, and below it the answer or what is wrong with the question.
async fn filtered_screen<T>(
    visit: &Visit,
    purpose: Purpose,
    loaded: Result<Reading<Sampled<T>>, Failure>,
    show: impl FnOnce(&TableSummary, T) -> AnyView,
) -> Result<Screen> {
    let Reading { summary, content } = match loaded {
        Ok(reading) => reading,
        Err(Failure(error)) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::NotFound) => {
            return unplaced(visit, purpose, &error).await;
        }
        Err(Failure(error)) => return Err(error),
    };
    let Sampled { sample, answer } = content?;
    let form = filter::form(visit, purpose, &summary, &sample, answer.as_ref().err());
    Ok(framed(visit, "rows", &summary, parts![form, answer.ok().map(|answer| show(&summary, answer))]))
}

/// The point in time names no snapshot. The frame falls back to main, and the form keeps what was typed.
async fn unplaced(visit: &Visit, purpose: Purpose, error: &Error) -> Result<Screen> {
    let mut at_main = visit.clone();
    at_main.url = visit.url.without(&["at"]);
    let summary = load_summary(at_main.place()).await?;
    Ok(framed(&at_main, "rows", &summary, filter::form(visit, purpose, &summary, &Sample::default(), Some(error))))
}
