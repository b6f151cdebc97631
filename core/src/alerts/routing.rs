//! Says which notices a receiver gets.

use std::collections::HashSet;

use lakeward_model::{Notice, NoticeKind, WebhookFormat};

use super::Webhook;
use crate::table_patterns::TablePatterns;

/// Follows one receiver's notices in their order, since whether it gets a close depends on the opening.
pub(super) struct Router<'a> {
    webhook: &'a Webhook,
    tables: TablePatterns,
    except: TablePatterns,
    /// The incidents whose opening it was sent, and not yet their close.
    told: HashSet<String>,
}

impl<'a> Router<'a> {
    pub(super) fn new(webhook: &'a Webhook, told: HashSet<String>) -> Self {
        let [tables, except] = [&webhook.routing.tables, &webhook.routing.except].map(|list| TablePatterns::new(list));
        Self { webhook, tables, except, told }
    }

    pub(super) fn admit(&mut self, notice: &Notice) -> bool {
        let events = &self.webhook.routing.events;
        let wants_event = events.is_empty() || events.contains(&notice.kind);
        let incident = notice.data.incident.as_ref();
        if notice.kind != NoticeKind::IncidentClosed {
            let is_old_news = notice.data.spreads && incident.is_some_and(|incident| self.told.contains(incident));
            let is_admitted = wants_event && self.covers(notice) && !is_old_news;
            if is_admitted {
                self.told.extend(incident.cloned());
            }
            return is_admitted;
        }
        let was_told = incident.is_some_and(|incident| self.told.remove(incident));
        match self.webhook.format {
            // An alert that is never resolved goes on paging people.
            WebhookFormat::PagerDuty => was_told,
            _ => wants_event && (was_told || self.covers(notice)),
        }
    }

    fn covers(&self, notice: &Notice) -> bool {
        if self.webhook.routing.min_severity.is_some_and(|least| notice.severity() < least) {
            return false;
        }
        match notice.data.full_table_name() {
            Some(name) => (self.tables.is_empty() || self.tables.matches(&name)) && !self.except.matches(&name),
            None => self.tables.is_empty(),
        }
    }
}
