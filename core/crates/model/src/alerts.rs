//! The receivers of notices: what each is to be told, and how that has gone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Notice, NoticeKind, Severity};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    /// The notice itself, signed as Standard Webhooks describes.
    #[default]
    Generic,
    Slack,
    Teams,
    PagerDuty,
}

impl WebhookFormat {
    pub fn title(self) -> &'static str {
        match self {
            Self::Generic => "Signed webhook",
            Self::Slack => "Slack",
            Self::Teams => "Microsoft Teams",
            Self::PagerDuty => "PagerDuty",
        }
    }
}

/// A notice has to pass each of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Routing {
    /// All, if empty.
    pub events: Vec<NoticeKind>,
    /// Patterns for `source.namespace.table`. If there are any, a notice about no one table does not pass.
    pub tables: Vec<String>,
    pub except: Vec<String>,
    pub min_severity: Option<Severity>,
}

impl Routing {
    /// Like `all events on prod.*, except prod.tmp.*, from warning up`.
    pub fn describe(&self) -> String {
        let events: Vec<_> = self.events.iter().map(|kind| kind.name()).collect();
        let mut words = if events.is_empty() { "all events".to_owned() } else { events.join(", ") };
        if !self.tables.is_empty() {
            words += &format!(" on {}", self.tables.join(", "));
        }
        if !self.except.is_empty() {
            words += &format!(", except on {}", self.except.join(", "));
        }
        match self.min_severity {
            Some(Severity::Critical) => words + ", if critical",
            Some(Severity::Warning) => words + ", from warning up",
            Some(Severity::Info) | None => words,
        }
    }
}

/// Its address, its keys and its headers' values are secrets, and are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receiver {
    pub name: String,
    pub format: WebhookFormat,
    pub routing: Routing,
    /// The names of its extra headers.
    pub headers: Vec<String>,
    pub last_delivery: Option<DeliveryAttempt>,
    /// The last attempt at the first pending notice, if that failed.
    pub retrying: Option<DeliveryAttempt>,
    pub pending: u64,
    /// The first few, in the order in which they will be sent.
    pub next: Vec<Notice>,
    /// The latest notices that it will never get, newest first.
    pub rejected: Vec<DeliveryAttempt>,
}

/// It is stored, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryAttempt {
    pub at_ms: i64,
    pub notice: Notice,
    pub outcome: DeliveryOutcome,
    /// Absent if there was no answer.
    pub status: Option<u16>,
    /// Like `it answered 404 (no_service)`.
    pub answer: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryOutcome {
    Delivered,
    Retrying,
    /// The receiver turned it down for good, or it failed for a day. A test has only one try.
    Rejected,
}

impl DeliveryAttempt {
    /// How the test of this receiver went, in whole sentences.
    pub fn test_verdict(&self, receiver: &str) -> String {
        match self.outcome {
            DeliveryOutcome::Delivered => format!("{receiver} took the test: {}.", self.answer),
            _ => format!("{receiver} did not take the test: {}. {}", self.answer, self.advice()),
        }
    }

    /// What to do about a failure.
    pub fn advice(&self) -> &'static str {
        match self.status {
            Some(200..300) => "",
            None => "Check its url, and that Lakeward's machine can reach it.",
            Some(300..=399) => "Redirects are not followed. Set its url to the final address.",
            Some(401 | 403) => "Check its url, its secret and its headers.",
            Some(404 | 410) => "Check its url: the hook may have been removed.",
            Some(408 | 425 | 429 | 500..) => "It is busy or broken. Try again later.",
            Some(_) => "Check its format and its keys.",
        }
    }
}
