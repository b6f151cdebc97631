//! One incident: what happened, in which tables and commits, and how it ended.

use lakeward_model::{
    Error, FlagKind, FlaggedChange, Incident, IncidentPart, IncidentState, Result, no_such_incident, text,
};
use leptos::prelude::*;

use super::{evidence, incident_url, remedy, state_badge};
use crate::{
    api::{
        incidents::{acknowledge_incident, load_incident, load_particulars},
        tables::Place,
    },
    layout::Screen,
    pages::history_panel::writer_says,
    url::Url,
    visit::{Visit, optional},
    widgets::{
        Tone, age, block, card, columns,
        commits::flag_badges,
        copyable, fact, facts, failure,
        grid::{Row, grid, left, right, wrapping},
        link, mono, muted, notice, page_heading, paragraph, parts, problems, styled_link, table_name, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let id = visit.param("incident");
    let view = load_incident(id.clone()).await?;
    let incident = &view.incident;
    let Some((part, change)) = chosen(&visit, incident) else { return Err(no_such_incident(&id)) };
    let mut reading = None;
    if part.headline.kind != FlagKind::DroppedTable {
        let place = Place { table: part.table.id.clone(), at: None };
        reading = Some(optional(load_particulars(place, change.clone()).await).map_err(Error::from));
    }
    let summary = reading.as_ref().and_then(|reading| Some(&reading.as_ref().ok()?.summary));
    let repair = remedy::repair_card(&visit, incident, part, summary).await;
    let error = match &visit.form {
        Some(form) => match acknowledge_incident(id, form.text("reason").unwrap_or_default()).await {
            Ok(_) => return Ok(Screen::redirect(&visit.url)),
            Err(refusal) => Some(failure(&refusal.0)),
        },
        None => None,
    };

    let particulars = match &reading {
        Some(Ok(reading)) => match &reading.content {
            Ok(particulars) => evidence::cards(part, change, particulars),
            Err(error) => unavailable(error),
        },
        Some(Err(error)) => unavailable(error),
        None => ().into_any(),
    };
    let ending = part.ending.as_ref().map(|ending| {
        let tone = if part.state == IncidentState::Repaired { Tone::Good } else { Tone::Plain };
        let title = match incident.state {
            IncidentState::Open => "This part of it is closed.",
            _ => "This incident is closed.",
        };
        notice(tone, title, ending.clone(), ())
    });
    let main = parts![evidence::measured(change), particulars, changes(&visit, incident, part, change)];
    let aside = parts![repair, about(part, change), remedy::acknowledge_card(&visit, incident)];
    let body = parts![
        paragraph("breadcrumbs", parts![link(&Url::new("/incidents"), "Incidents"), " / ", mono(&incident.id)]),
        page_heading(incident.headline.title.clone(), state_badge(incident.state, incident.headline.severity), ()),
        error,
        problems(&view.problems),
        ending,
        block("wide-aside", columns(main, aside)),
    ];
    Ok(Screen::new(format!("Incident: {}", incident.headline.title), body))
}

/// The change that the address names, or else the headline's.
fn chosen<'a>(visit: &Visit, incident: &'a Incident) -> Option<(&'a IncidentPart, &'a FlaggedChange)> {
    let (table, key) = (visit.query().get("table"), visit.query().get("change"));
    let in_table: Vec<_> = incident.parts.iter().filter(|part| table == Some(&part.table.id.0)).collect();
    for part in &in_table {
        if let Some(change) = part.changes.iter().find(|change| key == Some(&change.key)) {
            return Some((part, change));
        }
    }
    let part = in_table.first().copied().or(incident.parts.first())?;
    Some((part, part.headline_change()?))
}

fn unavailable(error: &Error) -> AnyView {
    notice(Tone::Plain, "The table cannot show more of it.", error.message.clone(), ())
}

fn about(part: &IncidentPart, change: &FlaggedChange) -> AnyView {
    let table = &part.table;
    let name = match part.headline.kind {
        FlagKind::DroppedTable => table.full().into_any(),
        _ => table_name(table),
    };
    let in_history = Url::table(&table.id, "history").with("select", &change.key);
    let known = facts([
        ("Table", fact(name)),
        ("When", fact(text::time(change.at_ms))),
        ("Change", change.is_in_history().then(|| styled_link("mono", &in_history, change.key.clone()))),
        ("Writer says", change.writer.as_ref().map(|writer| writer_says(writer).into_any())),
        ("Its run", change.run.as_ref().map(copyable)),
    ]);
    card("Where and who", known)
}

/// Only where there are several.
fn changes(visit: &Visit, incident: &Incident, shown_part: &IncidentPart, shown: &FlaggedChange) -> AnyView {
    let (mut rows, mut left_out) = (Vec::new(), 0);
    for part in &incident.parts {
        left_out += part.change_count.saturating_sub(part.changes.len() as u64);
        for change in part.changes.iter().rev() {
            let url = incident_url(&incident.id).with("table", &part.table.id).with("change", &change.key);
            let is_shown = part.table == shown_part.table && change.key == shown.key;
            let cells = views![
                styled_link("mono", &url, change.key.clone()),
                part.table.full(),
                flag_badges(&change.flags),
                age(change.at_ms, visit.now_ms()),
            ];
            rows.push(Row { id: None, class: if is_shown { "selected" } else { "" }.to_owned(), cells });
        }
    }
    if rows.len() < 2 {
        return ().into_any();
    }
    let more = (left_out > 0).then(|| {
        let flagged = Url::table(&shown_part.table.id, "history").with_flag("flagged", true);
        let words = format!("{} between the first and the last are not listed. ", text::count(left_out));
        paragraph("small", parts![muted(words), link(&flagged, "Show them in the history")])
    });
    let headings = [left("Change"), wrapping("Table"), wrapping("Flags"), right("Age").minor()];
    card(format!("Its {}", text::counted(incident.change_count(), "change")), parts![grid(&headings, rows, ""), more])
}
