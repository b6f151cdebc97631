//! Gives an object store's refusal a cause and words. Its own text is left out, since it can echo a session token.
//!
//! object_store keeps the status and the body of most answers in a private type, so they are taken from the text of the
//! innermost error. That text begins with the status, and holds no name of ours.

use lakeward_model::Cause;

use super::transport::NOT_SIGNED;
use crate::{
    errors::root_cause,
    http::{element, with_advice},
};

const REDIRECTED: &str = "without LOCATION";
const EXPIRED: [&str; 3] = ["ExpiredToken", "InvalidToken", "TokenRefreshRequired"];

pub(crate) fn is_about_credentials(error: &object_store::Error) -> bool {
    // An answer to HEAD has no body, and S3 reports an expired token with a 400. A signature is for one region.
    let text = root_cause(error).to_string();
    matches!(status(&text), Some(301 | 307 | 400 | 401 | 403)) || text.contains(REDIRECTED)
}

pub(crate) fn explain(error: &object_store::Error) -> (String, Cause) {
    describe(&root_cause(error).to_string())
}

fn status(text: &str) -> Option<u16> {
    text.split_once("status code: ")?.1.get(..3)?.parse().ok()
}

fn describe(text: &str) -> (String, Cause) {
    const OTHER_REGION: &str = "the bucket is in another region; set s3.region";
    let Some(status) = status(text) else {
        return match text {
            _ if text.contains(REDIRECTED) => (OTHER_REGION.to_owned(), Cause::Rejected),
            _ if text.contains("timed out") => ("the store did not answer in time".to_owned(), Cause::Unavailable),
            _ => (with_advice(text.lines().next().unwrap_or_default()), Cause::Unavailable),
        };
    };
    let code = element(text, "Code").unwrap_or_default();
    if code == NOT_SIGNED {
        let reason = element(text, "Message").unwrap_or_default().trim_end_matches('.');
        let advice = "For what it does not sign, such as a listing, give the source keys of its own";
        return (format!("the catalog did not sign the request. {reason}. {advice}"), Cause::of_http_status(status));
    }
    let other_region = element(text, "Region").map(|region| format!("{OTHER_REGION} to {region}"));
    let (meaning, cause) = match (status, code) {
        _ if EXPIRED.contains(&code) => ("the credentials have expired", Cause::Unavailable),
        (_, "AuthorizationHeaderMalformed" | "PermanentRedirect" | "IllegalLocationConstraintException")
        | (301 | 307, _) => (other_region.as_deref().unwrap_or(OTHER_REGION), Cause::Rejected),
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "AuthenticationFailed") | (401, _) => {
            ("the credentials were refused", Cause::Rejected)
        }
        (_, "RequestTimeTooSkewed") => ("this machine's clock is wrong", Cause::Rejected),
        (403, _) => ("no permission", Cause::Forbidden),
        (_, "NoSuchBucket" | "ContainerNotFound") => ("there is no such bucket", Cause::Rejected),
        (429 | 503, _) => ("the store stayed too busy", Cause::Unavailable),
        (_, "BlobArchived") => ("the store turned the request down", Cause::Rejected),
        (_, "RequestTimeout") => ("the store did not answer in time", Cause::Unavailable),
        _ => ("the store turned the request down", Cause::of_http_status(status)),
    };
    (format!("{meaning} ({})", format!("{status} {code}").trim_end()), cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_named_without_what_it_echoes() {
        let answer = |status, body| {
            describe(&format!("Server returned non-2xx status code: {status} X: <Error>{body}</Error>")).0
        };
        assert_eq!(
            answer(400, "<Code>ExpiredToken</Code><Token-0>secret</Token-0>"),
            "the credentials have expired (400 ExpiredToken)"
        );
        assert_eq!(answer(403, ""), "no permission (403)");
        assert!(
            answer(400, "<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region>")
                .contains("s3.region to eu-west-1")
        );
    }

    #[test]
    fn only_what_a_retry_could_mend_is_unavailable() {
        let cause = |(status, code): (u16, &str)| describe(&format!("status code: {status} X: <Code>{code}</Code>")).1;
        assert_eq!([(503, "SlowDown"), (400, "ExpiredToken")].map(cause), [Cause::Unavailable; 2]);
        let unanswered = ["Connection refused (os error 111)", "connection closed before message completed"];
        assert_eq!(unanswered.map(|text| describe(text).1), [Cause::Unavailable; 2]);
        let lasting = [(405, "MethodNotAllowed"), (409, "BlobArchived"), (400, "InvalidRequest")];
        assert_eq!(lasting.map(cause), [Cause::Rejected; 3]);
    }
}
