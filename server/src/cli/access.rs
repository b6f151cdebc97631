//! The commands of tokens and approvals.

use lakeward_model::{Approval, ApprovalState, Argument, Grant, Paging, Result, Token, Verdict, text};
use serde_json::json;

use super::{
    Invocation,
    args::{Approvals, Tokens},
    now_ms,
    output::cells,
};
use crate::api::{Decide, IssueToken, IssuedToken, ListApprovals, ListTokens, RevokeToken, ShowApproval};

impl Invocation {
    pub(super) fn tokens(&self, command: Tokens) -> Result<()> {
        let backend = self.open()?;
        match command {
            Tokens::Issue { name, grant, expires_after } => {
                let IssuedToken { token, secret } =
                    backend.call(IssueToken { name, grants: grant, life_ms: expires_after })?;
                let until = text::time(token.expires_ms);
                self.output.note(&format!(
                    "Token {} stands for {} until {until}. Its secret is shown only now.",
                    token.id, token.name
                ));
                self.output.answer(&json!({"token": token, "secret": secret}), |text| text.line(&secret))
            }
            Tokens::List => {
                let tokens = backend.call(ListTokens {})?;
                let line = |token: &Token| {
                    let state = match token.revoked_ms {
                        Some(_) => "revoked",
                        None if token.is_live(now_ms()) => "live",
                        None => "expired",
                    };
                    cells![token.id, token.name, Grant::list(&token.grants), text::time(token.expires_ms), state]
                };
                self.output.answer(&json!({"tokens": tokens}), |text| match tokens.is_empty() {
                    true => text.line("No token has been issued."),
                    false => text.table(["Id", "Stands for", "Grants", "Expires", "State"], tokens.iter().map(line)),
                })
            }
            Tokens::Revoke { id } => {
                let token = backend.call(RevokeToken { id })?;
                self.output
                    .answer(&token, |text| text.line(format!("The token {} of {} is revoked.", token.id, token.name)))
            }
        }
    }

    pub(super) fn approvals(&self, command: Approvals) -> Result<()> {
        let backend = self.open()?;
        let (verdict, args) = match command {
            Approvals::Approve(args) => (Verdict::Approve, args),
            Approvals::Reject(args) => (Verdict::Reject, args),
            Approvals::Review(args) => (Verdict::Review, args),
            Approvals::Show { id } => return self.show_approval(&backend.call(ShowApproval { id })?),
            Approvals::List => {
                let approvals = backend.call(ListApprovals { paging: Paging::ALL })?.items;
                let line = |one: &Approval| {
                    let limit = one.greatest_loss.map(|limit| limit.to_string()).unwrap_or_default();
                    cells![one.id, one.state.name(), one.name.full(), one.title, limit, one.author.name, one.reason]
                };
                let headers = ["Id", "State", "Table", "Request", "At most", "By", "Reason"];
                return self.output.answer(&json!({"approvals": approvals}), |text| match approvals.is_empty() {
                    true => text.line("Nobody has asked for an approval."),
                    false => text.table(headers, approvals.iter().map(line)),
                });
            }
        };
        self.show_approval(&backend.call(Decide { id: args.id, verdict, reason: args.reason })?)
    }

    pub(super) fn show_approval(&self, approval: &Approval) -> Result<()> {
        self.output.answer(approval, |text| {
            let Approval { id, name, title, state, .. } = approval;
            text.line(format!("{}: {title} (request {id}, {})", name.full(), state.name()));
            text.line(&approval.summary);
            let (kind, options) = (approval.request.kind().name(), Argument::shell_words(approval.request.arguments()));
            text.line(format!("Asked by {}: {kind}{options}", approval.author));
            text.line(format!("Reason: {}", approval.reason));
            approval.emergency.iter().for_each(|why| text.line(format!("Emergency: {why}")));
            approval.greatest_loss.iter().for_each(|limit| text.line(format!("It may concern at most {limit}.")));
            for file in approval.content.iter().flat_map(|content| &content.files) {
                text.line(format!("Binds {}, with the SHA-256 {}", file.path, file.sha256));
            }
            if let Some(decision) = &approval.decision {
                text.line(format!("Second person: {}: {}", decision.by, decision.comment));
            }
            if let Some(ended) = &approval.withdrawal {
                text.line(format!("Taken back by {}: {}", ended.by, ended.comment));
            }
            if *state == ApprovalState::Waiting {
                text.heading(format!("A colleague approves it in the dashboard, or with: lakeward approvals approve {id} --reason '...'"));
            }
            if matches!(state, ApprovalState::Waiting | ApprovalState::Approved) {
                let until = text::time(approval.expires_ms);
                text.heading(format!("Once approved, and until {until}, the same command applies it with: --approval {id} --apply --reason '...'"));
            }
        })
    }
}
