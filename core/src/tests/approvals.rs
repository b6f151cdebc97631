//! Changes that need a second person.

use lakeward_model::{ActionKind, Approval, ApprovalRule, ApprovalState, ErrorKind, RefRequest, Verdict, text::DAY_MS};

use super::*;
use crate::Access;

struct Guarded {
    site: Site,
    lakeward: Lakeward,
    clock: Arc<ManualClock>,
    rollback: Request,
}

fn author() -> Actor {
    person("author", "operator")
}

fn colleague() -> Actor {
    person("colleague", "operator@lake.db")
}

impl Guarded {
    fn new(scope: &str) -> Self {
        let site = Site::new();
        let approvals = vec![ApprovalRule { actions: vec![ActionKind::Rollback], on: scope.parse().unwrap() }];
        let (lakeward, clock) =
            site.open_timed(Settings { access: Access { approvals, ..Access::default() }, ..site.settings() });
        Self { rollback: Request::rollback(site.snapshots()[0]), site, lakeward, clock }
    }

    fn ask(&self, limit: Option<u64>) -> Approval {
        self.lakeward.approvals.ask(&author(), &self.site.id, &self.rollback, &because("bad load"), limit).unwrap()
    }

    fn approved(&self, limit: Option<u64>) -> Confirmation {
        let approval =
            self.lakeward.approvals.decide(&colleague(), &self.ask(limit).id, Verdict::Approve, "seen").unwrap();
        Confirmation { approval: Some(approval.id), ..because("bad load") }
    }

    /// Empty if the rollback went through.
    fn refusal(&self, confirmation: &Confirmation) -> String {
        self.site
            .run_as(&self.lakeward, &author(), &self.rollback, confirmation)
            .error
            .map(|error| error.message)
            .unwrap_or_default()
    }

    fn append(&self, ids: std::ops::Range<i64>) {
        self.site.table.reload().unwrap().append(&rows(ids)).unwrap();
    }
}

#[test]
fn only_the_chosen_actions_and_namespaces_need_one() {
    let guarded = Guarded::new("lake.db");
    assert!(guarded.refusal(&because("alone")).contains("A second person must approve"));
    let by_folder = guarded.lakeward.directory.attach(&guarded.site.text("lake/db/t"), None).unwrap();
    let needs = |id, request| guarded.lakeward.planner.plan(&actor(), id, request).unwrap().needs_approval;
    assert_eq!([needs(&by_folder, &guarded.rollback), needs(&guarded.site.id, &compact())], [true, false]);
    assert_eq!(Guarded::new("lake.other").refusal(&because("alone")), "");
}

#[test]
fn a_rule_may_name_one_table_and_is_reported_if_it_covers_none() {
    let (exact, misspelt) = (Guarded::new("lake.db.t"), Guarded::new("lake.bd"));
    assert!(exact.refusal(&because("alone")).contains("A second person must approve"));
    assert_eq!(
        [exact, misspelt].map(|guarded| guarded.lakeward.approval_rules.idle_rules(&actor()).unwrap().len()),
        [0, 1]
    );
}

#[test]
fn the_author_cannot_approve_and_an_approval_works_once() {
    let guarded = Guarded::new("*");
    let id = guarded.ask(None).id;
    let confirmation = Confirmation { approval: Some(id.clone()), ..because("bad load") };
    for actor in
        [author(), Actor::unrestricted("AUTHOR", Via::CommandLine), person("colleague", "auditor operator@lake.other")]
    {
        assert_eq!(
            guarded.lakeward.approvals.decide(&actor, &id, Verdict::Approve, "fine").unwrap_err().kind,
            ErrorKind::Denied
        );
    }
    assert!(guarded.refusal(&confirmation).contains("Nobody has approved"));
    guarded.lakeward.approvals.decide(&colleague(), &id, Verdict::Approve, "seen").unwrap();
    assert_eq!((guarded.refusal(&confirmation).as_str(), guarded.site.summary().rows), ("", 10));
    guarded.append(20..21);
    assert!(guarded.refusal(&confirmation).contains("it is used"));
    assert_eq!(guarded.site.summary().rows, 11);
}

#[test]
fn an_approval_survives_appends_up_to_its_limit() {
    let guarded = Guarded::new("*");
    let (tight, roomy) = (guarded.approved(Some(14)), guarded.approved(Some(15)));
    guarded.append(20..25);
    assert!(guarded.refusal(&tight).contains("at most 14 rows, and the plan now concerns 15 rows"));
    assert!(guarded.refusal(&Confirmation { drop_newer: true, ..roomy.clone() }).contains("nobody has seen"));
    assert_eq!((guarded.refusal(&roomy).as_str(), guarded.site.summary().rows), ("", 10));
}

#[test]
fn an_approval_binds_the_request_and_the_snapshot_behind_its_target() {
    let mut guarded = Guarded::new("*");
    guarded.append(20..25);
    let snapshots = guarded.site.snapshots();
    let tag = |at: usize, replace| {
        Request::Tag(RefRequest {
            name: "good".into(),
            at: Some(snapshots[at].to_string()),
            replace,
            ..RefRequest::default()
        })
    };
    guarded.site.done(&tag(1, false));
    guarded.rollback = Request::rollback("good");
    let confirmation = guarded.approved(Some(1000));
    guarded.site.done(&tag(0, true));
    assert!(guarded.refusal(&confirmation).contains("names another snapshot"));
    guarded.rollback = Request::rollback(snapshots[0]);
    assert!(guarded.refusal(&confirmation).contains("other options"));
}

#[test]
fn a_withdrawn_or_expired_approval_allows_nothing() {
    let guarded = Guarded::new("*");
    let (withdrawn, late) = (guarded.approved(None), guarded.approved(None));
    guarded
        .lakeward
        .approvals
        .decide(&author(), withdrawn.approval.as_ref().unwrap(), Verdict::Reject, "not needed")
        .unwrap();
    assert!(guarded.refusal(&withdrawn).contains("it is withdrawn"));
    guarded.clock.advance(DAY_MS);
    assert!(guarded.refusal(&late).contains("it is expired"));
}

#[test]
fn an_emergency_needs_a_reason_and_stays_flagged_until_somebody_else_reviews_it() {
    let guarded = Guarded::new("*");
    let emergency = |why: &str| Confirmation { emergency: Some(why.into()), ..because("bad load") };
    assert!(guarded.refusal(&emergency(" ")).contains("Say why"));
    assert_eq!(guarded.refusal(&emergency("nobody is awake")), "");
    let open = || guarded.lakeward.navigation(&actor(), &[]).unwrap().open_approvals;
    guarded.clock.advance(30 * DAY_MS);
    let flagged = guarded.lakeward.approvals.list(&actor(), Paging::ALL).unwrap().items.remove(0);
    assert_eq!((flagged.state, open()), (ApprovalState::Overridden, Some(1)));
    assert!(guarded.lakeward.approvals.decide(&author(), &flagged.id, Verdict::Review, "fine").is_err());
    guarded.lakeward.approvals.decide(&person("third", "auditor"), &flagged.id, Verdict::Review, "justified").unwrap();
    assert_eq!(open(), Some(0));
    assert!(guarded.site.records().iter().any(|record| record.reason == "nobody is awake"));
}

#[test]
fn a_table_that_is_named_by_its_folder_needs_approval_while_the_guarded_source_is_down() {
    let site = Site::new();
    std::fs::write(site.path("catalog.db"), "not a database").unwrap();
    let needs_approval = |scope: &str| {
        let prod =
            crate::SourceSettings { name: Some("prod".into()), uri: site.text("catalog.db"), ..Default::default() };
        let access = Access {
            approvals: vec![ApprovalRule { actions: Vec::new(), on: scope.parse().unwrap() }],
            sources: vec![prod.clone()],
            ..Access::default()
        };
        let settings = Settings { sources: Vec::new(), named_sources: vec![prod], access, ..site.settings() };
        let lakeward = Lakeward::open(settings).unwrap();
        let id = lakeward.directory.attach(&site.text("lake/db/t"), None).unwrap();
        lakeward.planner.plan(&actor(), &id, &compact()).unwrap().needs_approval
    };
    assert_eq!(["prod.sales", "production"].map(needs_approval), [true, false]);
}
