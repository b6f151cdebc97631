//! The options of an action, as a form that leads to another plan.

use lakeward_model::{ActionKind, Format, Places, PlanDetail};
use leptos::prelude::*;

use super::{fields::OptionFields, previewed};
use crate::{
    url::Url,
    visit::Visit,
    widgets::{
        block, card,
        forms::{get_form, hidden, submit},
        link, paragraph, parts,
    },
};

/// The options beside a plan, in one form with its confirmation if it has one.
pub(super) fn options(
    visit: &Visit,
    format: Format,
    kind: ActionKind,
    plan: Option<&PlanDetail>,
    places: &Places,
    confirm: Option<AnyView>,
) -> AnyView {
    const UPDATE: &str = "Update the plan";
    let undo = visit.query().get("undo").filter(|_| plan.is_some());
    let has_options = !kind.options().is_empty() && undo.is_none();
    let Some(confirm) = confirm else {
        let options = || card("Options", form(visit, format, kind, plan, places, submit("button", UPDATE)));
        return has_options.then(options).into_any();
    };
    let options = has_options.then(|| {
        let fields = all_fields(visit, format, kind, plan, places, previewed::update_button(UPDATE));
        card("Options", block("fields", fields))
    });
    previewed::form("stack", &visit.url, parts![confirm, undo.map(|job| hidden("undo", job)), options])
}

/// The options alone, which lead to a plan.
pub(super) fn form(
    visit: &Visit,
    format: Format,
    kind: ActionKind,
    plan: Option<&PlanDetail>,
    places: &Places,
    button: AnyView,
) -> AnyView {
    let fields = all_fields(visit, format, kind, plan, places, button);
    get_form("fields", &Url::table(&visit.table(), kind.name()), &[], fields)
}

fn all_fields(
    visit: &Visit,
    format: Format,
    kind: ActionKind,
    plan: Option<&PlanDetail>,
    places: &Places,
    button: AnyView,
) -> AnyView {
    let blank = Url::table(&visit.table(), kind.name());
    let chooser = match kind {
        ActionKind::Rollback => Some(blank),
        ActionKind::Restore => Some(visit.url.without(&["plan", "after", "changed"]).with_flag("ask", true)),
        _ => None,
    };
    let choose = chooser.map(|url| link(&url, "Choose from a list"));
    let clustering = (format == Format::Hudi && kind == ActionKind::Compact).then(|| {
        paragraph("muted small", "These are options of clustering. Log files are compacted only without them.")
    });
    let fields =
        OptionFields { url: &visit.url, format, kind, plan, places: Some(places), engines: &visit.navigation.engines };
    parts![fields.all(), clustering, block("actions", parts![button, choose])]
}
