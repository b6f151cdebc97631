//! The policies with the pauses, and one policy with its runs.

pub(crate) mod editor;
pub(crate) mod pauses;
pub(crate) mod runs;

use lakeward_model::{NamedPolicy, Permission, Policy, Result, text};
use leptos::prelude::*;
use pauses::{pause_button, pause_list};

use super::SHORT_PAGE;
use crate::{
    api::policies::{
        delete_policy, load_pauses, load_policies, load_policy, pause_policies, resume_policies, save_policy,
    },
    layout::Screen,
    url::{Fields, Url},
    visit::Visit,
    widgets::{
        Tone, action, age, badge, block, card, columns, empty, fact, facts, failure, folded,
        forms::{hidden, post_form, reason_field, submit},
        grid::{grid, right, wrapping},
        link, mono, muted, notice, page_heading, paragraph, parts, views,
    },
};

pub(crate) async fn list_page(visit: Visit) -> Result<Screen> {
    let mut failed = None;
    if let Some(form) = &visit.form {
        let outcome = match form.text("resume") {
            Some(place) => resume_policies(place).await,
            None => pause_policies(form.required("pause")?).await,
        };
        match outcome {
            Ok(()) => return Ok(Screen::redirect(&Url::new("/policies"))),
            Err(error) => failed = Some(failure(&error.0)),
        }
    }
    let pauses = load_pauses().await?;
    let list = match visit.actor.may_everywhere(Permission::Auditor) {
        true => policy_list(&visit, &load_policies().await?),
        false => empty("Policies span all tables, so seeing them needs the auditor role for all tables."),
    };
    let is_all_paused = pauses.iter().any(|pause| pause.place == "*");
    let all_paused = is_all_paused.then(|| notice(Tone::Warn, "Everything is paused.", "No policy starts a job.", ()));
    let actions = parts![
        (!is_all_paused).then(|| pause_button(&visit, "*", "Pause everything")),
        action("button primary", &Url::new("/policy"), "New policy…", why_not_editable(&visit)),
    ];
    let cards = block("wide-aside", columns(block("card", list), pause_list(&visit, &pauses)));
    Ok(Screen::new("Policies", parts![page_heading("Policies", (), actions), failed, all_paused, cards]))
}

fn policy_list(visit: &Visit, policies: &[NamedPolicy]) -> AnyView {
    let headings =
        [wrapping("Policy"), wrapping("Tables"), wrapping("Does").minor(), wrapping("When").minor(), right("Last run")];
    let row = |NamedPolicy { name, policy, last_run, .. }: &NamedPolicy| {
        let actions: Vec<_> = policy.actions().into_iter().map(|action| action.name()).collect();
        views![
            parts![link(&Url::policy(name), name.clone()), " ", state_badge(policy)],
            mono(policy.tables.join(", ")),
            actions.join(", "),
            policy.schedule(),
            last_run
                .as_ref()
                .map_or_else(|| muted("never"), |run| link(&runs::url(run), age(run.began_ms, visit.now_ms()))),
        ]
    };
    grid(
        &headings,
        policies.iter().map(row),
        "There is no policy, so nothing runs by itself. Write one, and preview it before you switch it on.",
    )
}

fn state_badge(policy: &Policy) -> AnyView {
    if policy.enabled { badge(Tone::Good, "on") } else { badge(Tone::Plain, "off") }
}

fn why_not_editable(visit: &Visit) -> Option<&'static str> {
    visit
        .why_read_only()
        .or((!visit.actor.may_everywhere(Permission::Admin)).then_some("This needs the admin role for all tables."))
}

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let (named, runs) = load_policy(visit.param("name"), visit.query().paging("page", SHORT_PAGE)?).await?;
    let mut failed = None;
    if let Some(form) = &visit.form {
        match stop(&named, form).await {
            Ok(next) => return Ok(Screen::redirect(&next)),
            Err(error) => failed = Some(failure(&error)),
        }
    }
    let NamedPolicy { name, policy, declared, changed_by, next_run_ms, .. } = &named;
    let actions: Vec<_> = policy.actions().into_iter().map(|action| action.title()).collect();
    let about = facts([
        ("Tables", fact(mono(policy.tables.join(", ")))),
        ("Except", (!policy.except.is_empty()).then(|| mono(policy.except.join(", ")))),
        ("Does", fact(actions.join(", "))),
        ("When", fact(policy.schedule())),
        ("Next run", next_run_ms.and_then(|at_ms| fact(text::time(at_ms)))),
        ("Budget", policy.budget.as_ref().and_then(|budget| fact(format!("{budget} in 24 hours")))),
        ("Set by", fact(changed_by.as_ref().map_or_else(|| "lakeward.toml".to_owned(), ToString::to_string))),
    ]);
    let is_editable = !declared && why_not_editable(&visit).is_none();
    let form = |label: &str, key: &str| {
        folded(
            format!("{label}…"),
            false,
            post_form(&visit.url, parts![hidden(key, "1"), reason_field(""), submit("button", label)]),
        )
    };
    let ending = is_editable
        .then(|| parts![policy.enabled.then(|| form("Switch off", "off")), form("Delete the policy", "delete")]);
    let edit = action(
        "button primary",
        &editor::url(name, policy),
        if is_editable { "Preview and edit…" } else { "Preview…" },
        visit.why_read_only(),
    );
    let body = parts![
        paragraph("breadcrumbs", parts![link(&Url::new("/policies"), "Policies"), format!(" / {name}")]),
        page_heading(name.clone(), state_badge(policy), edit),
        failed,
        block("wide-aside", columns(runs::list(&visit, &runs), card("Settings", parts![about, ending]))),
    ];
    Ok(Screen::new(name.clone(), body))
}

/// Switches it off or deletes it, and returns where to go next.
async fn stop(named: &NamedPolicy, form: &Fields) -> Result<Url> {
    let (name, reason) = (named.name.clone(), form.text("reason").unwrap_or_default());
    if form.flag("delete") {
        return Ok(delete_policy(name, reason).await.map(|()| Url::new("/policies"))?);
    }
    Ok(Url::policy(&save_policy(name, Policy { enabled: false, ..named.policy.clone() }, reason).await?.name))
}
