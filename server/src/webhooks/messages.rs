//! A notice in each service's own format, within that service's limits. Names and summaries stay plain text in all.

use lakeward_model::{Notice, NoticeKind, Severity, WebhookFormat};
use serde_json::{Value as Json, json};

const SLACK_HEADER: usize = 150;
const SLACK_TEXT: usize = 3000;
/// A message may have 28 KB, and a character takes up to three bytes.
const TEAMS_TEXT: usize = 6000;
const PAGERDUTY_SUMMARY: usize = 1024;
/// Also PagerDuty's limit for a `dedup_key` and a `source`.
const NAME: usize = 255;
const LINK_LABEL: &str = "Open in Lakeward";

pub(super) fn body(format: WebhookFormat, id: &str, notice: &Notice, routing_key: &str) -> Json {
    match format {
        WebhookFormat::Generic => json!(notice),
        WebhookFormat::Slack => slack(notice),
        WebhookFormat::Teams => teams(notice),
        WebhookFormat::PagerDuty => pagerduty(id, notice, routing_key),
    }
}

/// Why the service turned a message down, where its answers have a known form. Any other answer could hold anything.
pub(super) fn complaint(format: WebhookFormat, answer: &[u8]) -> Option<String> {
    let document: Json = serde_json::from_slice(answer).unwrap_or_default();
    match format {
        WebhookFormat::Generic => None,
        WebhookFormat::Slack => {
            let code = str::from_utf8(answer).ok()?.trim();
            let is_code = !code.is_empty() && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            is_code.then(|| code.to_owned())
        }
        WebhookFormat::Teams => document["error"]["code"].as_str().map(str::to_owned),
        WebhookFormat::PagerDuty => document["errors"][0].as_str().or(document["message"].as_str()).map(str::to_owned),
    }
}

/// Like `critical · incident 4f1c2a9b · 2026-12-25T02:41:07.000Z`.
fn footnote(notice: &Notice) -> String {
    let incident = notice.data.incident.as_ref().map(|id| format!(" · incident {id}")).unwrap_or_default();
    format!("{}{incident} · {}", notice.severity().name(), notice.timestamp)
}

/// An incoming webhook's message, in Block Kit.
fn slack(notice: &Notice) -> Json {
    let (headline, summary) = (notice.headline(), &notice.data.summary);
    let plain = |text: &str, most| json!({"type": "plain_text", "text": slack_text(text, most), "emoji": false});
    let mut blocks = vec![json!({"type": "header", "text": plain(&headline, SLACK_HEADER)})];
    // Slack turns down an empty text.
    if !summary.trim().is_empty() {
        blocks.push(json!({"type": "section", "text": plain(summary, SLACK_TEXT)}));
    }
    // A button would need an app that answers its clicks.
    let address = slack_text(&notice.data.url.replace('|', "%7C"), SLACK_TEXT - NAME);
    let link = json!({"type": "mrkdwn", "text": format!("<{address}|{LINK_LABEL}>"), "verbatim": true});
    blocks.push(json!({"type": "context", "elements": [link, plain(&footnote(notice), NAME)]}));
    json!({
        "text": slack_text(&format!("{headline}. {summary}"), SLACK_TEXT),
        "mrkdwn": false,
        "unfurl_links": false,
        "blocks": blocks,
    })
}

/// What the Workflows trigger "When a Teams webhook request is received" takes: a message with an Adaptive Card.
fn teams(notice: &Notice) -> Json {
    // A TextBlock would read its text as Markdown. A TextRun does not.
    let line = |text: &str, most, mut run: Json| {
        run["type"] = "TextRun".into();
        run["text"] = fitted(text, most).into();
        json!({"type": "RichTextBlock", "inlines": [run]})
    };
    let colour = match notice.severity() {
        _ if notice.kind == NoticeKind::IncidentClosed => "good",
        Severity::Info => "default",
        Severity::Warning => "warning",
        Severity::Critical => "attention",
    };
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [
            line(&notice.headline(), NAME, json!({"weight": "bolder", "size": "medium", "color": colour})),
            line(&notice.data.summary, TEAMS_TEXT, json!({})),
            line(&footnote(notice), NAME, json!({"size": "small", "isSubtle": true})),
        ],
        "actions": [{"type": "Action.OpenUrl", "title": LINK_LABEL, "url": notice.data.url}],
    });
    json!({
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card}],
    })
}

/// An event of the Events API v2. All notices of one incident, and all attempts at one notice, are one alert.
fn pagerduty(id: &str, notice: &Notice, routing_key: &str) -> Json {
    let data = &notice.data;
    let dedup_key = fitted(&format!("lakeward-{}", data.incident.as_deref().unwrap_or(id)), NAME);
    if notice.kind == NoticeKind::IncidentClosed {
        return json!({"routing_key": routing_key, "event_action": "resolve", "dedup_key": dedup_key});
    }
    json!({
        "routing_key": routing_key,
        "event_action": "trigger",
        "dedup_key": dedup_key,
        "payload": {
            "summary": fitted(&format!("{}. {}", notice.headline(), data.summary), PAGERDUTY_SUMMARY),
            "source": fitted(data.full_table_name().as_deref().unwrap_or("lakeward"), NAME),
            "severity": notice.severity().name(),
            "timestamp": notice.timestamp,
            "class": notice.kind.name(),
            "custom_details": {
                "summary": fitted(&data.summary, 8 * PAGERDUTY_SUMMARY),
                "incident": data.incident,
                "change": data.change,
                "job": data.job,
            },
        },
        "client": "Lakeward",
        "client_url": data.url,
        "links": [{"href": data.url, "text": LINK_LABEL}],
    })
}

/// On one line, in at most `most` bytes. The services count in different units, none of them smaller.
pub(super) fn fitted(text: &str, most: usize) -> String {
    let mut line = text.replace(char::is_control, " ");
    if line.len() > most {
        line.truncate(line.floor_char_boundary(most - '…'.len_utf8()));
        line.push('…');
    }
    line
}

/// Slack reads `<!channel>` as a call to everybody, and `<address|words>` as a link.
fn slack_text(text: &str, most: usize) -> String {
    let mut line = fitted(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), most);
    if let Some(cut_escape) = line.rfind('&').filter(|start| !line[*start..].contains(';')) {
        line.replace_range(cut_escape.., "…");
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_escapes() {
        assert_eq!(fitted("日本語\nです", 11), "日本…");
        assert_eq!(fitted("a\nb", 3), "a b");
        assert_eq!(slack_text("<!channel> & co", 30), "&lt;!channel&gt; &amp; co");
        assert_eq!(slack_text("a<<<<", 10), "a&lt;…");
    }
}
