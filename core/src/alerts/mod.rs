//! Delivers notices to each receiver, in order and at least once, and keeps how that went.

mod routing;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use lakeward_model::{
    Actor, DeliveryAttempt, DeliveryOutcome, Error, Notice, NoticeData, NoticeKind, Permission, Receiver, Result,
    Routing, Severity, WebhookFormat,
    text::{self, DAY_MS, HOUR_MS},
};
use lakeward_storage::{Clock, lock};
use routing::Router;

use crate::{Notices, access::everywhere, state::State};

const LONGEST_OWN_PAUSE_MS: i64 = 300_000;
const LONGEST_ASKED_PAUSE_MS: i64 = HOUR_MS;
/// So that a receiver which fails on one notice does not hold up the others for ever.
const GIVE_UP_MS: i64 = DAY_MS;
const PENDING_LISTED: usize = 10;

/// A receiver, as the configuration declares it.
#[derive(Clone)]
pub struct Webhook {
    pub name: String,
    pub format: WebhookFormat,
    pub routing: Routing,
    pub header_names: Vec<String>,
    pub sender: Arc<dyn Sender>,
}

/// Knows a receiver's address, secrets and format.
pub trait Sender: Send + Sync {
    /// `id` is the same at every attempt. An error says that nothing could be sent as configured.
    fn send(&self, id: &str, notice: &Notice, now_ms: i64) -> Result<Answer>;
}

pub struct Answer {
    /// Absent if there was none.
    pub status: Option<u16>,
    pub retry_after_ms: Option<i64>,
    /// Like `it answered 404 (no_service)`. It holds no secret.
    pub words: String,
}

impl Answer {
    fn outcome(&self) -> DeliveryOutcome {
        match self.status {
            Some(200..300) => DeliveryOutcome::Delivered,
            Some(408 | 425 | 429) => DeliveryOutcome::Retrying,
            Some(400..500) => DeliveryOutcome::Rejected,
            _ => DeliveryOutcome::Retrying,
        }
    }
}

pub(crate) struct Pause {
    failures: u32,
    until_ms: i64,
    cause: Error,
}

/// Delivers notices, and says how that goes.
pub struct Alerts {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) state: Arc<State>,
    pub(crate) receivers: Vec<Webhook>,
    pub(crate) notices: Arc<Notices>,
    /// By receiver. A restart, as after its settings were put right, ends them.
    pub(crate) pauses: Mutex<HashMap<String, Pause>>,
    pub(crate) base_url: Mutex<String>,
}

impl Alerts {
    pub fn names(&self) -> Vec<String> {
        self.receivers.iter().map(|webhook| webhook.name.clone()).collect()
    }

    /// What the links in notices start with.
    pub fn link_to(&self, base_url: &str) {
        *lock(&self.base_url) = base_url.to_owned();
    }

    pub fn list(&self, actor: &Actor) -> Result<Vec<Receiver>> {
        everywhere(actor, Permission::Admin)?;
        let mut receivers = Vec::new();
        for webhook in &self.receivers {
            let mut next = self.pending(webhook)?;
            let pending = next.len() as u64;
            next.truncate(PENDING_LISTED);
            let attempts = |outcome| self.state.delivery_attempts(&webhook.name, outcome);
            receivers.push(Receiver {
                name: webhook.name.clone(),
                format: webhook.format,
                routing: webhook.routing.clone(),
                headers: webhook.header_names.clone(),
                last_delivery: attempts(DeliveryOutcome::Delivered)?.pop(),
                retrying: attempts(DeliveryOutcome::Retrying)?.pop().filter(|_| pending > 0),
                pending,
                next,
                rejected: attempts(DeliveryOutcome::Rejected)?,
            });
        }
        Ok(receivers)
    }

    /// Sends all that is pending, unless the receiver is being given a pause. The error is that pause's cause.
    pub fn deliver(&self, actor: &Actor, name: &str) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        let webhook = self.find(name)?;
        if let Some(pause) = lock(&self.pauses).get(name).filter(|pause| pause.until_ms > self.clock.now_ms()) {
            return Err(pause.cause.clone());
        }
        while let Some(delivery) = self.notices.next_delivery(actor, name)? {
            let notice = &delivery.notice;
            let incident = notice.data.incident.as_deref();
            let is_close = notice.kind == NoticeKind::IncidentClosed;
            if Router::new(webhook, self.state.told_incidents(name)?).admit(notice) {
                let answer = self.send(webhook, &delivery.id, notice)?;
                let mut attempt = self.attempt(notice, &answer);
                if attempt.outcome == DeliveryOutcome::Retrying && attempt.at_ms - delivery.noticed_ms >= GIVE_UP_MS {
                    attempt.outcome = DeliveryOutcome::Rejected;
                    attempt.answer += ", and the notice was over a day old";
                }
                self.state.add_delivery_attempt(name, &attempt)?;
                // A failed attempt may have arrived. But news that only the untold get must not cancel its own retry.
                let is_still_news = notice.data.spreads && attempt.outcome == DeliveryOutcome::Retrying;
                if let Some(incident) = incident.filter(|_| !is_close && !is_still_news) {
                    self.state.add_told_incident(name, incident)?;
                }
                match attempt.outcome {
                    DeliveryOutcome::Retrying => return Err(self.pause(name, &answer)),
                    DeliveryOutcome::Rejected => {
                        tracing::error!(notice = delivery.id, "{} It is skipped.", refusal(name, &attempt.answer));
                    }
                    DeliveryOutcome::Delivered => {}
                }
                lock(&self.pauses).remove(name);
            }
            self.notices.delivered(actor, name, &delivery)?;
            if let Some(incident) = incident.filter(|_| is_close) {
                self.state.remove_told_incident(name, incident)?;
            }
        }
        Ok(())
    }

    /// Sends a notice at once, whatever the routing says. PagerDuty's alert is resolved straight away.
    pub fn send_test(&self, actor: &Actor, name: &str) -> Result<DeliveryAttempt> {
        everywhere(actor, Permission::Admin)?;
        let webhook = self.find(name)?;
        let id = format!("test_{:016x}", rand::random::<u64>());
        let resolves = webhook.format == WebhookFormat::PagerDuty;
        let data = NoticeData {
            summary: format!("{} sent this to try the receiver {name}. Nothing is wrong.", actor.name),
            url: "/alerts".to_owned(),
            incident: resolves.then(|| id.clone()),
            severity: Some(Severity::Info),
            ..NoticeData::default()
        };
        let notice = Notice { kind: NoticeKind::Test, timestamp: text::iso_time(self.clock.now_ms()), data };
        let mut answer = self.send(webhook, &id, &notice)?;
        if resolves && answer.outcome() == DeliveryOutcome::Delivered {
            let close = Notice { kind: NoticeKind::IncidentClosed, ..notice.clone() };
            answer = self.send(webhook, &format!("{id}_closed"), &close)?;
            if answer.outcome() != DeliveryOutcome::Delivered {
                answer.words = format!("it opened the test alert, but when asked to resolve it, {}", answer.words);
            }
        }
        let mut attempt = self.attempt(&notice, &answer);
        if attempt.outcome == DeliveryOutcome::Retrying {
            attempt.outcome = DeliveryOutcome::Rejected;
        }
        self.state.add_delivery_attempt(name, &attempt)?;
        Ok(attempt)
    }

    /// Summed over the receivers.
    pub(crate) fn undelivered(&self) -> Result<u64> {
        self.receivers.iter().map(|webhook| Ok(self.pending(webhook)?.len() as u64)).sum()
    }

    fn pending(&self, webhook: &Webhook) -> Result<Vec<Notice>> {
        let mut router = Router::new(webhook, self.state.told_incidents(&webhook.name)?);
        let mut notices = self.notices.waiting_for(&webhook.name)?;
        notices.retain(|notice| router.admit(notice));
        Ok(notices)
    }

    fn find(&self, name: &str) -> Result<&Webhook> {
        self.receivers.iter().find(|webhook| webhook.name == name).ok_or_else(|| {
            Error::not_found(format!(
                "The configuration has no [webhooks.{name}]. `lakeward alerts list` shows the receivers that it has."
            ))
        })
    }

    fn send(&self, webhook: &Webhook, id: &str, notice: &Notice) -> Result<Answer> {
        let mut linked = notice.clone();
        linked.data.url.insert_str(0, &lock(&self.base_url));
        webhook.sender.send(id, &linked, self.clock.now_ms())
    }

    fn attempt(&self, notice: &Notice, answer: &Answer) -> DeliveryAttempt {
        DeliveryAttempt {
            at_ms: self.clock.now_ms(),
            notice: notice.clone(),
            outcome: answer.outcome(),
            status: answer.status,
            answer: answer.words.clone(),
        }
    }

    /// Each is twice as long as the last, or as long as the receiver asked for.
    fn pause(&self, name: &str, answer: &Answer) -> Error {
        let mut pauses = lock(&self.pauses);
        let failures = pauses.get(name).map_or(0, |pause| pause.failures) + 1;
        let own_ms = (500_i64 << failures.min(10)).min(LONGEST_OWN_PAUSE_MS);
        let asked_ms = answer.retry_after_ms.unwrap_or(0).min(LONGEST_ASKED_PAUSE_MS);
        let cause = Error::failed(refusal(name, &answer.words));
        let until_ms = self.clock.now_ms() + own_ms.max(asked_ms);
        pauses.insert(name.to_owned(), Pause { failures, until_ms, cause: cause.clone() });
        cause
    }
}

fn refusal(name: &str, answer: &str) -> String {
    format!("The webhook {name} did not take a notice: {answer}.")
}
