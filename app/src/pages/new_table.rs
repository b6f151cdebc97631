//! The form that names a new table and its files, and leads to its plan.

use lakeward_model::ActionKind;
use lakeward_model::Format;
use lakeward_model::Result;

use super::plan::fields::OptionFields;
use super::plan::new_table_breadcrumbs;
use super::plan::request::from_query;
use super::plan::request::plan_url;
use crate::api::tables::load_places;
use crate::api::tables::name_new_table;
use crate::layout::Screen;
use crate::url::Fields;
use crate::url::Url;
use crate::visit::Visit;
use crate::widgets::Tone;
use crate::widgets::block;
use crate::widgets::failure;
use crate::widgets::forms::choice_field;
use crate::widgets::forms::get_form;
use crate::widgets::forms::required_field;
use crate::widgets::forms::submit;
use crate::widgets::notice;
use crate::widgets::page_heading;
use crate::widgets::paragraph;
use crate::widgets::parts;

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
