//! Writes a policy. The address holds it, so what is saved is what was previewed.

use lakeward_model::{
    ActionKind, CompactStep, Error, ExpireStep, OrphansStep, Policy, PolicyPreview, Result, RewriteManifestsStep,
    text::counted,
};
use leptos::prelude::*;

use super::{runs, why_not_editable};
use crate::{
    api::policies::{load_policies, preview_policy, save_policy},
    layout::Screen,
    pages::{SHORT_PAGE, plan::options::engine},
    url::{Fields, Url},
    visit::Visit,
    widgets::{
        Tone, block, card, columns, empty, failure,
        forms::{checkbox, flag_field, get_form, post_form, reason_field, required_field, submit, text_field},
        grid::pager,
        link, notice, page_heading, paragraph, parts, problems,
    },
};

pub(super) fn url(name: &str, policy: &Policy) -> Url {
    let (compact, expire) = (policy.compact.clone().unwrap_or_default(), policy.expire.clone().unwrap_or_default());
    let orphans = policy.orphans.clone().unwrap_or_default();
    let url =
        Url::new("/policy").with("name", name).with_all("tables", &policy.tables).with_all("except", &policy.except);
    policy
        .actions()
        .into_iter()
        .fold(url, |url, action| url.with_flag(action.name(), true))
        .with_all("cron", &policy.cron)
        .with_all("window", &policy.window)
        .with_all("time_zone", &policy.time_zone)
        .with_all("budget", &policy.budget)
        .with_all("min_files_to_save", compact.min_files_to_save)
        .with_all("target_size", compact.target_size)
        .with_all("min_input_files", compact.min_input_files)
        .with_all("sort", compact.sort)
        .with_all("engine", compact.engine)
        .with_all("min_manifests", policy.rewrite_manifests.as_ref().and_then(|step| step.min_manifests))
        .with_all("min_bytes_to_free", expire.min_bytes_to_free)
        .with_all("older_than", expire.older_than)
        .with_all("retain_last", expire.retain_last)
        .with_all("orphans_older_than", orphans.older_than)
        .with_all("quarantine", orphans.quarantine)
}

fn read(fields: &Fields) -> Result<Policy> {
    let patterns = |key| {
        fields
            .all(key)
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
            .collect()
    };
    let compact = CompactStep {
        min_files_to_save: fields.number("min_files_to_save")?,
        target_size: fields.trimmed("target_size"),
        min_input_files: fields.number("min_input_files")?,
        sort: fields.trimmed("sort"),
        engine: fields.trimmed("engine"),
    };
    let expire = ExpireStep {
        min_bytes_to_free: fields.trimmed("min_bytes_to_free"),
        older_than: fields.trimmed("older_than"),
        retain_last: fields.number("retain_last")?,
    };
    let orphans =
        OrphansStep { older_than: fields.trimmed("orphans_older_than"), quarantine: fields.trimmed("quarantine") };
    Ok(Policy {
        enabled: false,
        tables: patterns("tables"),
        except: patterns("except"),
        cron: fields.trimmed("cron"),
        window: fields.trimmed("window"),
        time_zone: fields.trimmed("time_zone"),
        budget: fields.trimmed("budget"),
        compact: fields.flag("compact").then_some(compact),
        rewrite_manifests: fields
            .flag("rewrite-manifests")
            .then_some(RewriteManifestsStep { min_manifests: fields.number("min_manifests")? }),
        expire: fields.flag("expire").then_some(expire),
        orphans: fields.flag("orphans").then_some(orphans),
    })
}

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let name = visit.query().trimmed("name");
    let mut failed = None;
    if let (Some(name), Some(form)) = (&name, &visit.form) {
        let policy = Policy { enabled: form.flag("enabled"), ..read(visit.query())? };
        match save_policy(name.clone(), policy, form.text("reason").unwrap_or_default()).await {
            Ok(saved) => return Ok(Screen::redirect(&Url::policy(&saved.name))),
            Err(error) => failed = Some(failure(&error.0)),
        }
    }
    let shown = match &name {
        Some(name) => preview(&visit, name).await.unwrap_or_else(|error: Error| failure(&error)),
        None => card(
            "Preview",
            empty("Describe the policy, and preview what it would do to each table. Nothing is saved before that."),
        ),
    };
    let title = name.map_or_else(|| "New policy".to_owned(), |name| format!("Policy {name}"));
    let body = parts![
        paragraph("breadcrumbs", link(&Url::new("/policies"), "Policies")),
        page_heading(title.clone(), (), ()),
        failed,
        block("wide-aside", columns(shown, card("Settings", settings(&visit)))),
    ];
    Ok(Screen::new(title, body))
}

async fn preview(visit: &Visit, name: &str) -> Result<AnyView> {
    let (policy, paging) = (read(visit.query())?, visit.query().paging("page", SHORT_PAGE)?);
    let PolicyPreview { tables, notes } = preview_policy(name.to_owned(), policy, paging).await?;
    let (steps, stored) =
        (tables.items.concat(), load_policies().await?.into_iter().find(|stored| stored.name == name));
    let list = parts![
        paragraph(
            "muted small",
            "Each step is planned from the table as it is now, not as the steps before it would leave it."
        ),
        runs::steps(&steps, None, "No table matches. A pattern is like source.namespace.*"),
        pager(&visit.url, "page", &tables)
    ];
    let why_not = why_not_editable(visit).or(stored
        .as_ref()
        .filter(|stored| stored.declared)
        .map(|_| "It is declared in lakeward.toml, and is changed there."));
    let was_on = stored.as_ref().is_some_and(|stored| stored.policy.enabled);
    let is_on = visit.form.as_ref().map_or(was_on, |form| form.flag("enabled"));
    let fields = parts![
        checkbox("enabled", "1", is_on, "Switch it on"),
        reason_field(visit.typed_reason()),
        submit(
            "button primary",
            if stored.is_some() { format!("Replace the policy {name}") } else { "Save the policy".to_owned() }
        ),
    ];
    let saving = why_not.map_or_else(
        || card("Save", post_form(&visit.url, fields)),
        |why| notice(Tone::Plain, "It cannot be saved here.", why, ()),
    );
    let note = if tables.pages > 1 { "on this page's tables" } else { "if it ran now" };
    Ok(parts![
        runs::expected(&steps, note),
        problems(&notes),
        card(format!("It covers {}", counted(tables.total as u64, "table")), list),
        saving
    ])
}

fn settings(visit: &Visit) -> AnyView {
    let url = &visit.url;
    let texts = |fields: &[(&'static str, &str, &str)]| {
        block(
            "halves",
            fields.iter().map(|(name, label, default)| text_field(url, name, label, *default)).collect::<Vec<_>>(),
        )
    };
    let fields = parts![
        required_field(url, "name", "Name", "like nightly"),
        required_field(url, "tables", "Tables", "like prod.sales.*, prod.web.clicks"),
        text_field(url, "except", "Except", "none"),
        texts(&[
            ("cron", "Cron", "on thresholds"),
            ("window", "Window", "like 22:00-06:00"),
            ("time_zone", "Time zone", "UTC"),
            ("budget", "Bytes to read a day", "no limit")
        ]),
        flag_field(url, "compact", "1. Compact"),
        texts(&[
            ("min_files_to_save", "If it saves this many files", "any"),
            ("target_size", "Target file size", "the table's"),
            ("min_input_files", "Min input files", "5"),
            ("sort", "Sort by", "nothing")
        ]),
        engine(visit, ActionKind::Compact),
        flag_field(url, "rewrite-manifests", "2. Rewrite manifests"),
        texts(&[("min_manifests", "If it has this many", "any")]),
        flag_field(url, "expire", "3. Expire snapshots, or vacuum"),
        texts(&[
            ("min_bytes_to_free", "If it frees this much", "any"),
            ("older_than", "Older than", "the table's"),
            ("retain_last", "Keep at least", "the table's")
        ]),
        flag_field(url, "orphans", "4. Remove orphan files"),
        texts(&[("orphans_older_than", "Orphans older than", "3d"), ("quarantine", "Quarantine", "none: delete")]),
        submit("button", "Preview"),
    ];
    get_form("fields", &Url::new("/policy"), &[], fields)
}
