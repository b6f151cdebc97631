//! Turns the failures of a disk or an object store into errors with a [`Cause`].

use std::{
    fmt, io,
    sync::{Arc, OnceLock},
};

use lakeward_model::{Cause, Error, ErrorKind};

use crate::{Location, cloud};

pub fn io_error(file: impl fmt::Display, error: &io::Error) -> Error {
    Error::unreadable(file, error, io_cause(error))
}

fn io_cause(error: &io::Error) -> Cause {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENOTDIR | libc::EISDIR | libc::ENAMETOOLONG | libc::ELOOP) => Cause::Missing,
        Some(libc::EACCES | libc::EPERM) => Cause::Forbidden,
        _ => Cause::Unavailable,
    }
}

/// A decoder reports a failed read as it does damage. So the reader notes the store's error here as well.
#[derive(Clone, Default)]
pub struct ReadFailure(Arc<OnceLock<Error>>);

impl ReadFailure {
    pub fn note(&self, error: &Error) {
        self.0.get_or_init(|| error.clone());
    }

    /// The error for a decoder that gave up with this reason.
    pub fn or_damaged(&self, file: &Location, reason: impl fmt::Display) -> Error {
        self.0.get().cloned().unwrap_or_else(|| Error::damaged(file, reason))
    }
}

/// For a file that was not even asked for. What was missing on the way, such as a key file, was not this file.
pub(crate) fn inaccessible(file: &Location, error: Error) -> Error {
    let cause = match error.cause {
        Some(Cause::Missing | Cause::Damaged) => Cause::Rejected,
        Some(cause) => cause,
        None if error.kind == ErrorKind::Failed => Cause::Unavailable,
        None => Cause::Rejected,
    };
    Error::new(error.kind, format!("Cannot get at {file}. {error}")).caused_by(cause)
}

pub(crate) fn read_error(file: &Location, error: &object_store::Error) -> Error {
    match error {
        object_store::Error::NotFound { .. } => Error::missing(file),
        _ if file.is_remote() => store_error("get at", file, error),
        _ => {
            let root = root_cause(error);
            // The local store's own errors are about a range that the file is too short for.
            root.downcast_ref().map_or_else(|| Error::damaged(file, root), |error| io_error(file, error))
        }
    }
}

/// `verb` is like `write`.
pub(crate) fn store_error(verb: &str, file: &Location, error: &object_store::Error) -> Error {
    let root = root_cause(error);
    let (reason, cause) = match root.downcast_ref::<io::Error>() {
        _ if file.is_remote() => cloud::explain(error),
        Some(error) => (error.to_string(), io_cause(error)),

        None => (root.to_string(), Cause::Unavailable),
    };
    Error::failed(format!("Cannot {verb} {file}: {reason}.")).caused_by(cause)
}

pub(crate) fn root_cause<'a>(
    mut error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;

    #[test]
    fn a_disk_that_fails_or_refuses_says_nothing_about_the_file_whatever_its_name() {
        for name in ["/t", "/stores (412)/t", "/no permission/Cannot list (os error 2)"] {
            let errors = [libc::EIO, libc::EACCES, libc::EMFILE, libc::ENOENT, libc::ELOOP]
                .map(|code| io_error(name, &io::Error::from_raw_os_error(code)));
            assert_eq!(errors.each_ref().map(Error::is_access_failure), [true, true, true, false, false]);
            assert_eq!(errors.each_ref().map(Error::is_transient), [true, false, true, false, false]);
            let absent = Store::local().get(&Location::parse(&format!("/no/such{name}")).unwrap()).unwrap_err();
            assert_eq!(absent.cause, Some(Cause::Missing));
        }
    }

    #[test]
    fn a_decoder_that_was_not_given_the_bytes_reports_no_damage() {
        let (file, failure) = (Location::parse("/t").unwrap(), ReadFailure::default());
        assert_eq!(failure.or_damaged(&file, "it is truncated").cause, Some(Cause::Damaged));
        failure.note(&io_error(&file, &io::Error::from_raw_os_error(libc::EIO)));
        assert_eq!(failure.or_damaged(&file, "it is truncated").cause, Some(Cause::Unavailable));
    }
}
