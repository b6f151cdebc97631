//! Tells a failure that may be gone in a moment from one that lasts.
//!
//! A guard may do without what it will never be shown, but must stop at a failure that may pass.
//! It goes by the error's text, and one that it does not know counts as passing.

use std::io::ErrorKind as Io;

use lakeward_model::{Error, ErrorKind};

const LASTING: [&str; 6] = [
    "no permission",
    "credentials were found",
    "credentials were refused",
    "in another region",
    "no such bucket",
    "BlobArchived",
];

pub fn may_pass(error: &Error) -> bool {
    let text = &error.message;
    let number_after = |mark: &str| {
        let digits = text.rsplit_once(mark)?.1.split([' ', ')']).next()?;
        digits.parse::<i32>().ok()
    };
    let is_lasting = match (number_after("(os error "), number_after(" (")) {
        _ if LASTING.iter().any(|words| text.contains(words)) => true,
        (Some(code), _) => matches!(
            std::io::Error::from_raw_os_error(code).kind(),
            Io::NotFound | Io::PermissionDenied | Io::NotADirectory | Io::IsADirectory
        ),
        (_, Some(status @ 400..=499)) => {
            ![408, 409, 429].contains(&status)
                && !["has expired", "have expired"].iter().any(|words| text.contains(words))
        }
        // A file that is missing or damaged.
        _ => text.starts_with("Cannot read ") && !text.starts_with("Cannot read the catalog"),
    };
    error.kind == ErrorKind::Failed && !is_lasting
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Location, Store};

    #[test]
    fn only_what_a_retry_could_mend_may_pass() {
        let local = |code| Error::unreadable("/t", std::io::Error::from_raw_os_error(code));
        let remote = |cause| Error::failed(format!("Cannot list s3://b/t: {cause}."));
        let passing = [
            local(5),
            remote("the store stayed too busy (503 SlowDown)"),
            remote("the credentials have expired (400 ExpiredToken)"),
            remote("Connection refused (os error 111)"),
            remote("connection closed before message completed"),
            Error::unreadable("the catalog /c.db", "database is locked"),
        ];
        assert_eq!(passing.iter().find(|error| !may_pass(error)), None);
        let lasting = [
            local(13),
            remote("the store turned the request down (405 MethodNotAllowed)"),
            remote("the store turned the request down (409 BlobArchived)"),
            Error::failed("Cannot list s3://b/expired_orders: the store turned the request down (400 InvalidRequest)."),
            Error::unreadable("/t/v1.metadata.json", "it is truncated"),
            Store::local().get(&Location::parse("/no/such/file").unwrap()).unwrap_err(),
        ];
        assert_eq!(lasting.iter().find(|error| may_pass(error)), None);
    }
}
