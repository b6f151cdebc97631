//! Routing, retries and rejections, with receivers that answer as they are scripted to.

use std::{collections::VecDeque, sync::Mutex};

use lakeward_model::{
    Notice, NoticeData, NoticeKind,
    NoticeKind::{FailedRun, IncidentClosed, IncidentOpened, SuspiciousCommit},
    Result, Routing, Severity,
    Severity::{Critical, Warning},
    WebhookFormat,
    text::DAY_MS,
};

use super::*;
use crate::{Answer, Sender, Webhook};

/// It answers 200 once its script has run out. A 429 asks for two minutes.
#[derive(Default)]
struct Scripted {
    statuses: Mutex<VecDeque<u16>>,
    got: Mutex<Vec<String>>,
}

impl Sender for Scripted {
    fn send(&self, _: &str, notice: &Notice, _: i64) -> Result<Answer> {
        self.got.lock().unwrap().push(notice.data.summary.clone());
        let status = self.statuses.lock().unwrap().pop_front().unwrap_or(200);
        Ok(Answer {
            status: Some(status),
            retry_after_ms: (status == 429).then_some(120_000),
            words: status.to_string(),
        })
    }
}

impl From<&str> for Webhook {
    fn from(name: &str) -> Self {
        let (format, routing) = Default::default();
        Self { name: name.to_owned(), format, routing, header_names: Vec::new(), sender: Arc::new(Scripted::default()) }
    }
}

struct Served {
    _site: Site,
    lakeward: Lakeward,
    clock: Arc<ManualClock>,
    receiver: Arc<Scripted>,
}

impl Served {
    fn new(format: WebhookFormat, routing: Routing, statuses: &[u16]) -> Self {
        let receiver = Arc::new(Scripted { statuses: Mutex::new(statuses.to_vec().into()), ..Scripted::default() });
        let (site, webhook) = (Site::new(), Webhook { format, routing, sender: receiver.clone(), .."hook".into() });
        let (lakeward, clock) = site.open_timed(Settings { webhooks: vec![webhook], ..site.settings() });
        lakeward.alerts.deliver(&actor(), "hook").unwrap();
        Self { _site: site, lakeward, clock, receiver }
    }

    /// Its incident is named after its table.
    fn tell(&self, summary: &str, kind: NoticeKind, table: &str, severity: Severity) {
        let data = NoticeData {
            source: Some("lake".into()),
            table: table.into(),
            summary: summary.into(),
            incident: Some(table.into()),
            severity: Some(severity),
            spreads: summary.starts_with("spreads"),
            ..NoticeData::default()
        };
        let notice = Notice { kind, timestamp: String::new(), data };
        self.lakeward.state.add_notices(self.clock.now_ms(), &[(summary.into(), notice)]).unwrap();
    }

    fn deliver_after(&self, wait_ms: i64) -> Vec<String> {
        self.clock.sleep(Duration::from_millis(wait_ms.unsigned_abs()));
        self.lakeward.alerts.deliver(&actor(), "hook").ok();
        std::mem::take(&mut *self.receiver.got.lock().unwrap())
    }

    fn status(&self) -> lakeward_model::Receiver {
        self.lakeward.alerts.list(&actor()).unwrap().remove(0)
    }
}

#[test]
fn a_rejection_is_skipped_and_a_busy_receiver_is_given_the_time_that_it_asks_for() {
    let served = Served::new(WebhookFormat::Slack, Routing::default(), &[400, 429, 408, 503, 503]);
    ["a", "b", "c"].iter().for_each(|name| served.tell(name, SuspiciousCommit, "db.t", Warning));
    assert_eq!(served.deliver_after(0), ["a", "b"]);
    let status = served.status();
    assert_eq!((status.pending, status.retrying.unwrap().status, status.rejected[0].status), (2, Some(429), Some(400)));
    assert!(served.deliver_after(119_000).is_empty());
    assert_eq!(served.deliver_after(1000), ["b"]);
    assert_eq!(served.deliver_after(2000), ["b"]);
    assert_eq!(served.deliver_after(DAY_MS), ["b", "c"]);
    let status = served.status();
    assert_eq!((status.pending, status.retrying, status.rejected.len()), (0, None, 2));
    assert_eq!(status.last_delivery.unwrap().notice.data.summary, "c");
}

#[test]
fn pagerduty_gets_the_close_of_each_incident_that_it_was_told_of_and_of_no_other() {
    let routing = Routing {
        events: vec![SuspiciousCommit],
        tables: vec!["lake.db.*".into()],
        except: vec!["*.tmp".into()],
        min_severity: Some(Critical),
    };
    let delivered = |format| {
        let served = Served::new(format, routing.clone(), &[]);
        served.tell("opened", SuspiciousCommit, "db.t", Critical);
        served.tell("mild", SuspiciousCommit, "db.mild", Warning);
        served.tell("elsewhere", SuspiciousCommit, "web.t", Critical);
        served.tell("excepted", SuspiciousCommit, "db.tmp", Critical);
        served.tell("other event", IncidentOpened, "db.late", Critical);
        served.tell("other closed", IncidentClosed, "db.late", Critical);
        served.tell("closed", IncidentClosed, "db.t", Warning);
        served.tell("closed again", IncidentClosed, "db.t", Critical);
        (served.status().pending, served.deliver_after(0).join(", "))
    };
    assert_eq!(delivered(WebhookFormat::PagerDuty), (2, "opened, closed".to_owned()));
    assert_eq!(delivered(WebhookFormat::Slack), (1, "opened".to_owned()));
}

#[test]
fn a_notice_about_no_table_passes_exceptions_but_no_list_of_tables() {
    let pending = |routing| {
        let served = Served::new(WebhookFormat::Teams, routing, &[]);
        served.tell("run", FailedRun, "", Warning);
        served.status().pending
    };
    assert_eq!(pending(Routing { except: vec!["*".into()], ..Routing::default() }), 1);
    assert_eq!(pending(Routing { tables: vec!["*".into()], ..Routing::default() }), 0);
}

#[test]
fn an_incident_that_spreads_is_told_only_where_it_is_news_and_tried_again_there() {
    let served = Served::new(WebhookFormat::Slack, Routing::default(), &[503]);
    served.tell("spreads", SuspiciousCommit, "db.t", Warning);
    served.tell("spreads further", SuspiciousCommit, "db.t", Warning);
    assert_eq!([served.deliver_after(0), served.deliver_after(1000)], [["spreads"], ["spreads"]]);
}
