//! Tells webhooks when an incident opens, gets graver, reaches another table, or closes.

use std::cmp::Reverse;

use lakeward_model::{FlaggedChange, IncidentState, Notice, NoticeData, NoticeKind, Result, Severity, text};

use super::{Episode, IncidentRecord};

impl IncidentRecord {
    pub(super) fn is_untold(&self, episode: &Episode) -> bool {
        episode.is_open() && episode.told < Some(episode.part.headline.severity) && self.notices.has_receivers()
    }

    /// `episodes` are all those of one incident, oldest first. They remember what was told.
    pub(super) fn tell(&self, episodes: &mut [Episode]) -> Result<()> {
        let mut notices = Vec::new();
        for position in 0..episodes.len() {
            let episode = &episodes[position];
            if !self.is_untold(episode) {
                continue;
            }
            let severity = episode.part.headline.severity;
            let mut as_grave = episodes.iter().filter(|other| other.told >= Some(severity));
            if !as_grave.clone().any(|other| other.part.table.id == episode.part.table.id) {
                notices.push(self.opening(episode, episode.told.is_none() && as_grave.next().is_some()));
            }
            episodes[position].told = Some(severity);
        }
        if !episodes.iter().any(Episode::is_open)
            && let Some(gravest) = episodes.iter().min_by_key(|episode| Reverse(episode.told))
            && let Some(severity) = gravest.told
        {
            notices.push(self.closing(gravest, severity));
            for episode in episodes {
                (episode.told, episode.closings) = (None, episode.closings + 1);
            }
        }
        self.notices.add_notices(&notices)
    }

    fn opening(&self, episode: &Episode, spreads: bool) -> (String, Notice) {
        let (headline, stamp) = (&episode.part.headline, &episode.stamp);
        let is_in_history = episode.part.headline_change().is_some_and(FlaggedChange::is_in_history);
        let kind = if is_in_history { NoticeKind::SuspiciousCommit } else { NoticeKind::IncidentOpened };
        let key = match (episode.told, episode.closings) {
            // As before there were incidents, so that an upgrade tells nothing again.
            (None, 0) => format!("change {} {:?} {}", headline.change, stamp.uuid, stamp.location),
            _ => format!("incident {} {} {:?}", episode.key, episode.closings, headline.severity),
        };
        let mut notice = self.notice(kind, episode, headline.severity, format!("{}. {}", headline.title, headline.why));
        notice.data.spreads = spreads;
        (key, notice)
    }

    /// An acknowledgement's reason is left out, since people write values of rows there.
    fn closing(&self, episode: &Episode, severity: Severity) -> (String, Notice) {
        let part = &episode.part;
        let ending = match part.state {
            IncidentState::Acknowledged => "Somebody has acknowledged it.",
            _ => part.ending.as_deref().unwrap_or_default(),
        };
        let summary = format!("{}. {ending}", part.headline.title);
        let key = format!("incident {} {} closed", episode.key, episode.closings);
        (key, self.notice(NoticeKind::IncidentClosed, episode, severity, summary))
    }

    fn notice(&self, kind: NoticeKind, episode: &Episode, severity: Severity, summary: String) -> Notice {
        let table = &episode.part.table;
        let data = NoticeData {
            source: Some(table.source.clone()),
            table: table.qualified(),
            table_id: Some(table.id.clone()),
            summary,
            url: format!("/incidents/{}", episode.incident),
            change: Some(episode.part.headline.change.clone()),
            incident: Some(episode.incident.clone()),
            severity: Some(severity),
            ..NoticeData::default()
        };
        Notice { kind, timestamp: text::iso_time(self.clock.now_ms()), data }
    }
}
