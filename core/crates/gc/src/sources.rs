//! A source that cannot be listed stops the clean-ups of the tables whose storage it may share, and no others.

use lakeward_model::{Cause, Result};
use lakeward_storage::{Location, http::Url};
use lakeward_table::{Candidates, LakeListing, SourceStorage, UnlistedSource};

/// What a source will never show cannot count here, or a narrow role could expire nothing.
pub(crate) fn ensure_references_known(listing: &LakeListing, candidates: &Candidates) -> Result<()> {
    let own = own_endpoint(listing);
    for source in &listing.unlisted {
        let is_never_shown = match source.storage {
            SourceStorage::LocalFolder => !source.error.is_transient(),
            _ => source.error.cause == Some(Cause::Forbidden),
        };
        if !is_never_shown && candidates.files().any(|file| may_share(&source.storage, file, own.as_ref())) {
            return refuse(source, "refers to this table's files");
        }
    }
    Ok(())
}

/// A clean-up that goes by a folder's listing deletes whatever it does not know, so here every hidden table counts.
pub(crate) fn ensure_folders_known(listing: &LakeListing, near: &Location) -> Result<()> {
    let own = own_endpoint(listing);
    match listing.unlisted.iter().find(|source| may_share(&source.storage, near, own.as_ref())) {
        Some(source) => refuse(source, "uses this folder"),
        None => Ok(()),
    }
}

fn own_endpoint(listing: &LakeListing) -> Option<Url> {
    listing.cleaned.as_ref()?.entry.handle.context().store.s3_endpoint()
}

/// A table can refer to any file on the same disk or in the same cloud, as a shallow clone does across buckets.
fn may_share(storage: &SourceStorage, place: &Location, own_endpoint: Option<&Url>) -> bool {
    match storage {
        SourceStorage::Own | SourceStorage::LocalFolder | SourceStorage::Anywhere => true,
        SourceStorage::AnyBucket => place.is_remote(),
        SourceStorage::Known { folders, endpoint } => {
            let is_other_server = match (endpoint, own_endpoint, Location::scheme(place.as_str())) {
                (Some(theirs), Some(own), Some("s3")) => theirs.origin() != own.origin(),
                _ => false,
            };
            // One server can have two addresses, so a bucket of the same name counts all the same.
            let shares = |folder: &Location| {
                folder.root() == place.root()
                    || (Location::scheme(folder.as_str()) == Location::scheme(place.as_str()) && !is_other_server)
            };
            folders.iter().any(shares)
        }
    }
}

fn refuse(source: &UnlistedSource, what: &str) -> Result<()> {
    let next_step = match source.storage {
        SourceStorage::Anywhere | SourceStorage::AnyBucket => " If its tables lie on other storage, set its warehouse.",
        _ => "",
    };
    Err(source.error.clone().so_refused(&format!(
        "So it is not known whether a table of {} {what}. `lakeward doctor` tries the source.{next_step}",
        source.name
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_shares_the_disk_or_the_cloud_that_its_tables_are_known_to_use() {
        let places = ["/lake/t", "s3://a/t", "s3://b/t", "gs://a/t"].map(|text| Location::parse(text).unwrap());
        let shared =
            |storage| places.each_ref().map(|place| may_share(&storage, place, Url::parse("http://one").ok().as_ref()));
        let known = |folder, endpoint: Option<&str>| SourceStorage::Known {
            folders: vec![Location::parse(folder).unwrap()],
            endpoint: endpoint.and_then(|text| text.parse().ok()),
        };
        assert_eq!([SourceStorage::Own, SourceStorage::Anywhere].map(shared), [[true; 4]; 2]);
        assert_eq!(shared(known("gs://b/w", Some("http://two"))), [false, false, false, true]);
        assert_eq!(shared(SourceStorage::AnyBucket), [false, true, true, true]);
        assert_eq!(shared(known("/elsewhere", None)), [true, false, false, false]);
        assert_eq!(shared(known("s3://a/w", None)), [false, true, true, false]);
        assert_eq!(shared(known("s3://a/w", Some("http://ONE:80/"))), [false, true, true, false]);
        assert_eq!(shared(known("s3://a/w", Some("http://two"))), [false, true, false, false]);
    }
}
