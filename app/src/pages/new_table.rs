//! The forms that name a table to create or to register, and lead to its plan.

use lakeward_model::{ActionKind, Format, Result};
use leptos::prelude::*;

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
        link, notice, page_heading, paragraph, parts,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let register = link(&Url::new("/register"), "Register a dropped table instead");
    let purpose = parts!["The first file gives the columns. You will see a plan before anything changes. ", register];
    form_page(visit, ActionKind::Create, "New table", purpose).await
}

pub(crate) async fn register_page(visit: Visit) -> Result<Screen> {
    let purpose = "An Iceberg table that was dropped without a purge gets an entry in a catalog again. \
                   Under the name that it had, it needs no metadata file. You will see a plan before anything changes.";
    form_page(visit, ActionKind::Register, "Register a table", purpose.into_any()).await
}

async fn form_page(visit: Visit, kind: ActionKind, title: &'static str, purpose: AnyView) -> Result<Screen> {
    let error = match plan_address(kind, visit.query()).await {
        Ok(Some(plan)) => return Ok(Screen::redirect(&plan)),
        Ok(None) => None,
        Err(error) => Some(failure(&error)),
    };
    let (url, places) = (&visit.url, load_places().await?);
    let sources = places.sources.iter().enumerate().map(|(index, source)| (index.to_string(), source.clone()));
    let fields = parts![
        choice_field(url, "source", "Warehouse or catalog", sources),
        required_field(url, "name", "Name", "namespace.table"),
        OptionFields { places: Some(&places), ..OptionFields::new(url, Format::Iceberg, kind) }.all(),
        block("actions", submit("button primary", "Show the plan")),
    ];
    let body = parts![
        new_table_breadcrumbs(kind),
        page_heading(title, (), ()),
        visit.why_read_only().map(|reason| notice(Tone::Warn, "", reason, ())),
        paragraph("muted", purpose),
        error,
        block("card question", get_form("fields", &Url::new(&url.path), &[], fields)),
    ];
    Ok(Screen::new(title, body))
}

/// `None` while the name or the files are missing.
async fn plan_address(kind: ActionKind, fields: &Fields) -> Result<Option<Url>> {
    let (Some(name), Some(request)) = (fields.text("name"), from_query(kind, fields)?) else {
        return Ok(None);
    };
    let source = fields.integer("source")?.unwrap_or(0);
    let table = name_new_table(source, name).await?;
    Ok(Some(plan_url(&table, &request)))
}
