//! All tables ranked by what needs attention, with where the storage lies and how it grows.

use axum::http::StatusCode;
use lakeward_model::{
    Fleet, FleetFigures, FleetQuery, FleetRow, FleetSort, FleetTotals, Permission, Result,
    text::{self, counted},
};
use leptos::prelude::*;

use super::{LONG_PAGE, bulk, plan::request::plan_url, policies::pauses::pause_button};
use crate::{
    api::tables::load_fleet,
    charts::trend::{Measure, Spot, line_chart},
    layout::Screen,
    url::{Url, word},
    visit::{Visit, set_status_code},
    widgets::{
        Stat, Tone, abridged, action, age, badge, bar, block, card, card_with, clipped_badge, columns, figures,
        forms::{choice_field, get_form, submit, text_field},
        grid::{Heading, grid, left, pager, right},
        link, muted, notice, page_heading, paragraph, parts, problems, styled_link, table_name, views,
    },
};

const MOST_GROUPS: usize = 8;

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let fields = visit.query();
    let query = FleetQuery {
        search: fields.trimmed("search"),
        group: fields.text("group"),
        sort: fields.choice("sort")?.unwrap_or_default(),
        paging: fields.paging("page", LONG_PAGE)?,
    };
    let (fleet, url) = (load_fleet(query.clone()).await?, &visit.url);
    let is_unlisted = fleet.tables.total == 0 && fleet.unread == 0 && !fleet.problems.is_empty();
    if is_unlisted && query.search.is_none() && query.group.is_none() {
        set_status_code(StatusCode::SERVICE_UNAVAILABLE);
    }
    let when_empty = match fleet.unread {
        0 if is_unlisted => "No table could be listed.",
        0 if query.search.is_some() || query.group.is_some() => "No table matches. Try part of a name.",
        0 => "No tables were found.",
        _ => "No table has been read yet.",
    };
    let rows = fleet.tables.items.iter().map(|row| cells(&visit, row));
    let search = parts![text_field(url, "search", "Name", "any part of it"), submit("button", "Filter")];
    let list = parts![
        get_form("filters", url, &["search", "page"], search),
        grid(&headings(url, query.sort), rows, when_empty),
        pager(url, "page", &fleet.tables),
        (visit.why_read_only().is_none() && !fleet.tables.items.is_empty()).then(bulk_form)
    ];
    let scope = query
        .group
        .as_ref()
        .map(|group| parts![badge(Tone::Accent, group.clone()), link(&url.without(&["group", "page"]), "Show all")]);
    let freshness =
        fleet.indexed_ms.map(|at_ms| muted(format!("indexed {} ago", text::duration(visit.now_ms() - at_ms))));
    let pause = match &query.group {
        Some(group) => pause_button(&visit, group, "Pause its policies"),
        None => pause_button(&visit, "*", "Pause all policies"),
    };
    let body = parts![
        page_heading("Fleet", scope, parts![freshness, pause]),
        progress(&fleet),
        problems(&fleet.problems),
        figures(stats(&fleet.totals)),
        columns(storage(url, &fleet), growth(url, &fleet)),
        block("card", list),
    ];
    Ok(Screen::new("Fleet", body))
}

/// The rows' boxes belong to it by its id.
fn bulk_form() -> AnyView {
    let actions = bulk::ACTIONS.map(|action| (action.name(), action.title()));
    let choice = choice_field(&Url::new("/bulk"), "action", "With the ticked tables", actions);
    view! { <form id="bulk" class="filters" action="/bulk">{choice} {submit("button", "Plan for all…")}</form> }
        .into_any()
}

fn progress(fleet: &Fleet) -> Option<AnyView> {
    let detail = match fleet.is_indexing {
        true => "The figures leave them out. Reload in a moment.",
        false => {
            "The index is off, because the server does not watch its tables. Start it with a --watch-every above zero."
        }
    };
    (fleet.unread > 0)
        .then(|| notice(Tone::Accent, format!("{} not read yet.", counted(fleet.unread, "table")), detail, ()))
}

fn stats(totals: &FleetTotals) -> [Stat; 5] {
    let unreadable = if totals.unreadable > 0 {
        format!("{} cannot be read", text::count(totals.unreadable))
    } else {
        "in the index".to_owned()
    };
    [
        Stat::new("Tables", text::count(totals.tables), unreadable).bad_if(totals.unreadable > 0),
        Stat::new("Live data", text::bytes(totals.bytes), format!("in {}", counted(totals.data_files, "file"))),
        Stat::new("Files to save", text::count(totals.files_to_save), "by compaction"),
        Stat::new(
            "To free",
            format!("≈ {}", text::bytes(totals.bytes_to_free)),
            "an estimate of what expiry would free now",
        ),
        Stat::new("Suspicious commits", text::count(totals.suspicious_commits), "not acknowledged")
            .bad_if(totals.suspicious_commits > 0),
    ]
}

fn storage(url: &Url, fleet: &Fleet) -> AnyView {
    let largest = fleet.groups.first().map_or(0, |(_, totals)| totals.bytes);
    let row = |(name, totals): &(String, FleetTotals)| {
        views![
            styled_link("quiet strong", &url.without(&["page", "group"]).with("group", name), name.clone()),
            text::count(totals.tables),
            bar(Tone::Accent, totals.bytes, largest, text::bytes(totals.bytes)),
            text::count(totals.files_to_save),
            text::bytes(totals.bytes_to_free),
        ]
    };
    let headings = [
        left("Source or namespace"),
        right("Tables"),
        left("Live data"),
        right("Files to save").minor(),
        right("To free").minor(),
    ];
    let cut = (fleet.groups.len() > MOST_GROUPS)
        .then(|| muted(format!("the largest {MOST_GROUPS} of {}", fleet.groups.len())));
    card_with(
        "Where the storage lies",
        cut,
        grid(&headings, fleet.groups.iter().take(MOST_GROUPS).map(row), "Nothing yet."),
    )
}

fn growth(url: &Url, fleet: &Fleet) -> AnyView {
    let by_size = url.without(&["page", "sort"]).with("sort", word(FleetSort::Size));
    let points =
        fleet.trend.iter().map(|(at_ms, bytes)| (Spot { at_ms: *at_ms, flagged: false, url: by_size.clone() }, *bytes));
    let note = paragraph(
        "muted small",
        "From the commits that remain. Before its oldest, a table counts with the size that it had then.",
    );
    card("Live data over 30 days", parts![line_chart(points.collect(), Measure::Bytes, (344, 160)), note])
}

fn headings(url: &Url, sort: FleetSort) -> [Heading; 9] {
    let by = |heading: Heading, order| {
        heading.sorting(url.without(&["page", "sort"]).with("sort", word(order)), order == sort)
    };
    [
        left("Table").class("wrap"),
        by(left("Needs attention").class("findings"), FleetSort::Attention),
        by(right("Suspicious").minor(), FleetSort::Suspicious),
        by(right("Files to save"), FleetSort::FilesToSave),
        by(right("To free").minor(), FleetSort::BytesToFree),
        by(right("Size").minor(), FleetSort::Size),
        by(right("Last commit").minor(), FleetSort::Stale),
        right("As of").minor(),
        right("Fix").minor(),
    ]
}

fn cells(visit: &Visit, row: &FleetRow) -> Vec<AnyView> {
    let tick = (visit.why_read_only().is_none() && visit.actor.may(Permission::Operator, &row.table)).then(|| {
        let (id, label) = (row.table.id.0.clone(), format!("Tick {}", row.table.full()));
        view! { <input class="tick" type="checkbox" form="bulk" name="table" value=id aria-label=label /> }
    });
    let name = parts![tick, table_name(&row.table)];
    let attention = match (&row.error, row.figures.as_ref().and_then(|figures| figures.worst_finding.clone())) {
        (Some(error), _) => parts![
            badge(Tone::Bad, "cannot be read"),
            abridged("muted", error.chars().take(80).collect::<String>(), error)
        ],
        (None, Some((severity, title))) => clipped_badge(severity.into(), &title),
        (None, None) => muted("nothing"),
    };
    let Some(FleetFigures { bytes, files_to_save, bytes_to_free, suspicious_commits, last_commit_ms, fix, .. }) =
        &row.figures
    else {
        return views![name, attention];
    };
    let when = |at_ms: Option<i64>| at_ms.map_or_else(|| muted("never"), |at_ms| age(at_ms, visit.now_ms()));
    let fix = fix.as_ref().filter(|_| row.error.is_none() && visit.actor.may(Permission::Operator, &row.table));
    views![
        name,
        attention,
        text::count(*suspicious_commits),
        text::count(*files_to_save),
        text::bytes(*bytes_to_free),
        text::bytes(*bytes),
        when(*last_commit_ms),
        when(row.as_of_ms),
        fix.map(|fix| action("button small", &plan_url(&row.table.id, fix), "Plan…", None)),
    ]
}
