//! What a failure tells: whether it says anything about the file, and whether it may be gone in a moment.
//!
//! Both go by the error's text, which survives being quoted in another error or stored as a table's problem.

use lakeward_model::{Error, ErrorKind, Result};

pub(crate) const OUT_OF_REACH: &str = "Cannot get at";
pub(crate) const UNLISTABLE: &str = "Cannot list";

/// The operating system's ways of saying that a path leads to no file.
const NO_SUCH_FILE: [i32; 5] = [libc::ENOENT, libc::ENOTDIR, libc::EISDIR, libc::ENAMETOOLONG, libc::ELOOP];
const LASTING: [&str; 6] = [
    "no permission",
    "credentials were found",
    "credentials were refused",
    "in another region",
    "no such bucket",
    "BlobArchived",
];

/// Whether a message tells of a store or a disk that gave no usable answer, which says nothing about the file.
pub fn is_out_of_reach(message: &str) -> bool {
    message.contains(OUT_OF_REACH)
        || message.contains(UNLISTABLE)
        || system_error(message).is_some_and(|code| !NO_SUCH_FILE.contains(&code))
}

/// `None` for a file that is gone or damaged. One that is out of reach stays an error.
pub fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    read.map(Some).or_else(|error| if is_out_of_reach(&error.message) { Err(error) } else { Ok(None) })
}

/// A guard may do without what it will never be shown, but must stop at a failure that may pass.
/// A text that is not known here counts as passing.
pub fn may_pass(error: &Error) -> bool {
    let text = &error.message;
    let is_lasting = match (system_error(text), number_after(text, " (")) {
        _ if LASTING.iter().any(|words| text.contains(words)) => true,
        (Some(code), _) => [libc::EACCES, libc::EPERM].contains(&code) || NO_SUCH_FILE.contains(&code),
        (_, Some(status @ 400..=499)) => {
            ![408, 409, 429].contains(&status)
                && !["has expired", "have expired"].iter().any(|words| text.contains(words))
        }
        // A file that is missing or damaged.
        _ => text.starts_with("Cannot read ") && !text.starts_with("Cannot read the catalog"),
    };
    error.kind == ErrorKind::Failed && !is_lasting
}

/// The default, for what a later look would not be shown either.
pub fn as_far_as_shown<T: Default>(look: Result<T>) -> Result<T> {
    look.or_else(|error| if may_pass(&error) { Err(error) } else { Ok(T::default()) })
}

fn system_error(text: &str) -> Option<i32> {
    number_after(text, "(os error ")
}

fn number_after(text: &str, mark: &str) -> Option<i32> {
    text.rsplit_once(mark)?.1.split([' ', ')']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Location, Store};

    fn local(code: i32) -> Error {
        Error::unreadable("/t", std::io::Error::from_raw_os_error(code))
    }

    #[test]
    fn a_disk_that_fails_or_refuses_says_nothing_about_the_file() {
        let codes = [libc::EIO, libc::EACCES, libc::EMFILE, libc::ENOENT, libc::ELOOP];
        let verdicts = codes.map(|code| is_out_of_reach(&local(code).message));
        assert_eq!(verdicts, [true, true, true, false, false]);
    }

    #[test]
    fn only_what_a_retry_could_mend_may_pass() {
        let remote = |cause| Error::failed(format!("Cannot list s3://b/t: {cause}."));
        let passing = [
            local(libc::EIO),
            remote("the store stayed too busy (503 SlowDown)"),
            remote("the credentials have expired (400 ExpiredToken)"),
            remote("Connection refused (os error 111)"),
            remote("connection closed before message completed"),
            Error::unreadable("the catalog /c.db", "database is locked"),
        ];
        assert_eq!(passing.iter().find(|error| !may_pass(error)), None);
        let lasting = [
            local(libc::EACCES),
            remote("the store turned the request down (405 MethodNotAllowed)"),
            remote("the store turned the request down (409 BlobArchived)"),
            Error::failed("Cannot list s3://b/expired_orders: the store turned the request down (400 InvalidRequest)."),
            Error::unreadable("/t/v1.metadata.json", "it is truncated"),
            Store::local().get(&Location::parse("/no/such/file").unwrap()).unwrap_err(),
        ];
        assert_eq!(lasting.iter().find(|error| may_pass(error)), None);
    }
}
