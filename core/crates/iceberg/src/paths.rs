//! Maps the paths that a table records to where its files lie, which differ for a moved table.

use lakeward_model::{Error, Result};
use lakeward_storage::{Location, Resolver};

#[derive(Clone, Debug)]
pub(crate) struct Paths {
    /// The table's location as its metadata spells it, without a trailing slash.
    pub(crate) recorded: String,
    /// The real folder in which the table lies.
    pub(crate) folder: Location,
    pub(crate) moved: bool,
}

impl Paths {
    /// `found_in` is the folder that the table was opened by. A table from a catalog has none,
    /// and is never taken for moved.
    pub(crate) fn new(recorded: &str, found_in: Option<&Location>) -> Result<Self> {
        let real = Location::parse(recorded).and_then(|location| Resolver::default().folder(&location));
        let (folder, moved) = match found_in {
            Some(folder) => (folder.clone(), real.as_ref() != Ok(folder)),
            None => (real?, false),
        };
        Ok(Self { recorded: recorded.trim_end_matches('/').to_owned(), folder, moved })
    }

    /// For a moved table the answer is always inside its folder.
    pub(crate) fn locate(&self, path: &str) -> Result<Location> {
        if !self.moved {
            return Location::parse(path);
        }
        let mapped = relative_to(&self.recorded, path).or_else(|| relative_to(self.folder.as_str(), path));
        let segments = mapped.filter(|segments| !segments.contains(&"..")).ok_or_else(|| {
            Error::refused(format!(
                "{path} lies outside the table's recorded location, {}, so it cannot be mapped into {}.",
                self.recorded, self.folder
            ))
        })?;
        Ok(self.folder.join(&segments.join("/")))
    }

    /// How the table records a file at `relative` below its folder.
    pub(crate) fn record(&self, relative: &str) -> String {
        format!("{}/{relative}", self.recorded)
    }
}

/// Writers spell one place in many ways, and Hadoop's leave the default file system out.
fn relative_to<'a>(base: &'a str, path: &'a str) -> Option<Vec<&'a str>> {
    let ((base_host, base), (host, path)) = (split(base), split(path));
    let same_host = base_host.is_none() || host.is_none() || base_host == host;
    same_host.then(|| path.strip_prefix(base.as_slice()).map(<[&str]>::to_vec))?
}

/// The scheme with the authority, and the path's segments.
fn split(uri: &str) -> (Option<(String, &str)>, Vec<&str>) {
    let (host, path) = Location::scheme(uri).map_or((None, uri), |scheme| {
        let rest = &uri[scheme.len() + 1..];
        let (authority, path) =
            rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_once('/').unwrap_or((rest, "")));
        let scheme = match scheme.to_lowercase().as_str() {
            "s3a" | "s3n" => "s3".to_owned(),
            other => other.to_owned(),
        };
        (Some((scheme, authority)), path)
    });
    (host, path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(recorded: &str, path: &str) -> Option<String> {
        let paths = Paths::new(recorded, Some(&Location::parse("/copy").unwrap())).unwrap();
        paths.locate(path).ok().map(|location| location.to_string())
    }

    #[test]
    fn every_spelling_of_the_recorded_location_maps_into_the_folder() {
        for (recorded, path) in [
            ("s3://b/t/", "s3a://b/t/data/f"),
            ("s3://b", "s3://b/data/f"),
            ("/warehouse/t", "hdfs://localhost:20500/warehouse/t/data/f"),
            ("file:/w/t", "file:///w/t//data/f"),
            ("./t", "t/data/f"),
            ("/w/t", "/copy/data/f"),
        ] {
            assert_eq!(locate(recorded, path).as_deref(), Some("/copy/data/f"), "{path}");
        }
    }

    #[test]
    fn a_moved_table_never_reaches_outside_its_folder() {
        for path in ["s3://b/t_2/f", "s3://other/t/f", "s3://b/t/../u/f", "/etc/hostname"] {
            assert_eq!(locate("s3://b/t", path), None, "{path}");
        }
    }
}
