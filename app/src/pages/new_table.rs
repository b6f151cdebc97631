//! The form that names a new table and its files, and leads to its plan.

use lakeward_model::{ActionKind, Format, Result};

use super::plan::{
    fields::OptionFields,
    new_table_breadcrumbs,
    request::{from_query, plan_url},
};
use crate::{
    api::tables::{load_places, name_new_table},
    layout::Screen,
    url::{Fields, Url},
    visit::Visit,
    widgets::{
        Tone, block, failure,
        forms::{choice_field, get_form, required_field, submit},
        notice, page_heading, paragraph, parts,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let error = match plan_address(visit.query()).await {
        Ok(Some(plan)) => return Ok(Screen::redirect(&plan)),
        Ok(None) => None,
        Err(error) => Some(failure(&error)),
    };
    let (url, places) = (&visit.url, load_places().await?);
    let sources = places.sources.iter().enumerate().map(|(index, source)| (index.to_string(), source.clone()));
    let fields = parts![
        choice_field(url, "source", "Warehouse or catalog", sources),
        required_field(url, "name", "Name", "namespace.table"),
        OptionFields { places: Some(&places), ..OptionFields::new(url, Format::Iceberg, ActionKind::Create) }.all(),
        block("actions", submit("button primary", "Show the plan")),
    ];
    let body = parts![
        new_table_breadcrumbs(),
        page_heading("New table", (), ()),
        visit.why_read_only().map(|reason| notice(Tone::Warn, "", reason, ())),
        paragraph("muted", "The first file gives the columns. You will see a plan before anything changes."),
        error,
        block("card question", get_form("fields", &Url::new("/new"), &[], fields)),
    ];
    Ok(Screen::new("New table", body))
}

/// `None` while the name or the files are missing.
async fn plan_address(fields: &Fields) -> Result<Option<Url>> {
    let (Some(name), Some(request)) = (fields.text("name"), from_query(ActionKind::Create, fields)?) else {
        return Ok(None);
    };
    let source = fields.integer("source")?.unwrap_or(0);
    let table = name_new_table(source, name).await?;
    Ok(Some(plan_url(&table, &request)))
}
