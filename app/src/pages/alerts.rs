//! The receivers of alerts: what each gets, how its deliveries go, and a test.

use lakeward_model::{DeliveryAttempt, DeliveryOutcome, Notice, Receiver, Result, text};
use leptos::prelude::*;

use crate::{
    api::alerts::{load_receivers, send_test_alert},
    layout::Screen,
    url::{Fields, Url},
    visit::Visit,
    widgets::{
        Tone, badge, block, card, card_with, fact, facts, failure, folded,
        forms::{hidden, post_form, submit},
        grid::{grid, left, wrapping},
        link, mono, muted, notice, page_heading, paragraph, parts, views,
    },
};

const EXAMPLE: &str = "[webhooks.data-team]\nformat = \"slack\"\nurl = \"${SLACK_WEBHOOK_URL}\"";

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let outcome = match &visit.form {
        Some(form) => Some(send_test(form).await.unwrap_or_else(|error| failure(&error))),
        None => None,
    };
    let receivers = load_receivers().await?;
    let content = if receivers.is_empty() {
        let how = "Declare a receiver in lakeward.toml, and start the server again. \
                   Its format is slack, teams, pagerduty, or generic for a signed webhook.";
        card("Nobody is told of incidents yet", parts![paragraph("", how), view! { <pre>{EXAMPLE}</pre> }])
    } else {
        let note =
            paragraph("muted", "Receivers are declared in lakeward.toml. Their addresses and keys are not shown.");
        parts![note, receivers.iter().map(receiver).collect::<Vec<_>>()]
    };
    Ok(Screen::new("Alerts", parts![page_heading("Alerts", (), ()), outcome, content]))
}

async fn send_test(form: &Fields) -> Result<AnyView> {
    let name = form.required("test")?;
    let attempt = send_test_alert(name.clone()).await?;
    let tone = if attempt.outcome == DeliveryOutcome::Delivered { Tone::Good } else { Tone::Bad };
    Ok(notice(tone, "", attempt.test_verdict(&name), ()))
}

fn receiver(receiver: &Receiver) -> AnyView {
    let test =
        post_form(&Url::new("/alerts"), parts![hidden("test", &receiver.name), submit("button small", "Send test")]);
    let aside = block("actions", parts![muted(receiver.format.title()), state(receiver), test]);
    let last = match &receiver.last_delivery {
        Some(attempt) => format!("{}, at {}", attempt.notice.kind.title(), text::time(attempt.at_ms)),
        None => "none yet".to_owned(),
    };
    let about = facts([
        ("Gets", fact(receiver.routing.describe())),
        ("Extra headers", (!receiver.headers.is_empty()).then(|| mono(receiver.headers.join(", ")))),
        ("Last delivery", fact(last)),
        ("Pending", fact(text::count(receiver.pending))),
        (
            "Retrying",
            receiver.retrying.as_ref().map(|attempt| parts![text::time(attempt.at_ms), ": ", answer(attempt)]),
        ),
    ]);
    card_with(&receiver.name, aside, parts![about, pending(receiver), rejected(receiver)])
}

fn state(receiver: &Receiver) -> Option<AnyView> {
    let [delivered_ms, rejected_ms] = [receiver.last_delivery.as_ref(), receiver.rejected.first()]
        .map(|attempt| attempt.map(|attempt| attempt.at_ms));
    if receiver.retrying.is_some() {
        Some(badge(Tone::Warn, "retrying"))
    } else if rejected_ms > delivered_ms {
        Some(badge(Tone::Bad, "rejecting"))
    } else {
        delivered_ms.map(|_| badge(Tone::Good, "ok"))
    }
}

fn pending(receiver: &Receiver) -> Option<AnyView> {
    let rows = receiver.next.iter().map(|notice| views![about(notice)]);
    (receiver.pending > 0).then(|| folded("Next to be sent", false, grid(&[wrapping("Notice")], rows, "")))
}

fn rejected(receiver: &Receiver) -> Option<AnyView> {
    let row =
        |attempt: &DeliveryAttempt| views![muted(text::time(attempt.at_ms)), about(&attempt.notice), answer(attempt)];
    let list =
        grid(&[left("When").minor(), wrapping("Notice"), wrapping("Why")], receiver.rejected.iter().map(row), "");
    (!receiver.rejected.is_empty()).then(|| folded("Rejected, and not sent again", true, list))
}

fn about(notice: &Notice) -> AnyView {
    parts![link(&Url::new(&notice.data.url), notice.headline()), " ", muted(&notice.data.summary)]
}

fn answer(attempt: &DeliveryAttempt) -> AnyView {
    parts![format!("{}. ", attempt.answer), muted(attempt.advice())]
}
