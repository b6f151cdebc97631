//! Server functions for approvals and tokens.

use lakeward_model::{Approval, Confirmation, Grant, Page, Paging, Request, TableId, Token, Verdict};
use leptos::{prelude::*, server_fn::codec::Json};

use super::{Failure, call};

#[server(endpoint = "ask_approval", input = Json)]
pub async fn ask_approval(
    table: TableId,
    request: Request,
    confirmation: Confirmation,
    greatest_loss: Option<u64>,
) -> Result<Approval, Failure> {
    call(move |lakeward, actor| lakeward.approvals.ask_approval(actor, &table, &request, &confirmation, greatest_loss))
        .await
}

#[server(endpoint = "approvals", input = Json)]
pub async fn load_approvals(paging: Paging) -> Result<Page<Approval>, Failure> {
    call(move |lakeward, actor| lakeward.approvals.approvals(actor, paging)).await
}

#[server(endpoint = "approval", input = Json)]
pub async fn load_approval(id: String) -> Result<Approval, Failure> {
    call(move |lakeward, actor| lakeward.approvals.approval(actor, &id)).await
}

#[server(endpoint = "decide", input = Json)]
pub async fn decide(id: String, verdict: Verdict, comment: String) -> Result<Approval, Failure> {
    call(move |lakeward, actor| lakeward.approvals.decide(actor, &id, verdict, &comment)).await
}

#[server(endpoint = "tokens", input = Json)]
pub async fn load_tokens() -> Result<Vec<Token>, Failure> {
    call(|lakeward, actor| lakeward.accounts.tokens(actor)).await
}

#[server(endpoint = "roles", input = Json)]
pub async fn load_roles() -> Result<Vec<String>, Failure> {
    call(|lakeward, actor| lakeward.accounts.roles(actor)).await
}

#[server(endpoint = "issue_token", input = Json)]
pub async fn issue_token(
    form: String,
    name: String,
    grants: Vec<Grant>,
    life_ms: i64,
) -> Result<(Token, String), Failure> {
    call(move |lakeward, actor| lakeward.accounts.issue_token_once(actor, &form, &name, &grants, life_ms)).await
}

#[server(endpoint = "revoke_token", input = Json)]
pub async fn revoke_token(id: String) -> Result<Token, Failure> {
    call(move |lakeward, actor| lakeward.accounts.revoke_token(actor, &id)).await
}
