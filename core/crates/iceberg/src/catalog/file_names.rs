//! The two naming schemes for metadata files: `v12` in a folder, `00012-<uuid>` under a catalog.

const SUFFIXES: [&str; 3] = [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MetadataName<'a> {
    /// First, because a catalog's files supersede those of a folder table that it took over.
    pub(super) catalog_style: bool,
    pub(super) version: u64,
    pub(super) stem: &'a str,
    pub(super) name: &'a str,
}

impl<'a> MetadataName<'a> {
    pub(super) fn parse(name: &'a str) -> Option<Self> {
        let stem = stem(name)?;
        // Hadoop stages a commit as `<uuid>.metadata.json`, and a UUID can start with eight digits.
        if uuid::Uuid::try_parse(stem).is_ok() {
            return None;
        }
        let number = stem.split_once('-').map_or(stem, |(number, _)| number);
        let digits = number.strip_prefix('v').unwrap_or(number);
        // Some writers take a time, down to nanoseconds, for the version.
        let version = digits.parse::<i64>().ok().filter(|_| !digits.starts_with('+'))?;
        let catalog_style = stem.strip_prefix('v') != Some(digits);
        Some(Self { catalog_style, version: version.unsigned_abs(), stem, name })
    }
}

/// Of any metadata file, with a version or without.
pub(super) fn stem(name: &str) -> Option<&str> {
    SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix))
}

pub(super) fn folder_name(version: u64, gzip: bool) -> String {
    format!("v{version}{}", suffix(gzip))
}

pub(super) fn catalog_name(version: u64, id: uuid::Uuid, gzip: bool) -> String {
    format!("{version:05}-{id}{}", suffix(gzip))
}

fn suffix(gzip: bool) -> &'static str {
    SUFFIXES[if gzip { 0 } else { 2 }]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_committed_versions_have_a_number() {
        let version = |name| MetadataName::parse(name).map(|name| (name.catalog_style, name.version));
        assert_eq!(version("v10.gz.metadata.json"), Some((false, 10)));
        assert_eq!(version("00012-ad5f73df-4561-49aa-8000-000000000000.metadata.json.gz"), Some((true, 12)));
        assert_eq!(version("v1718000000123456789.metadata.json"), Some((false, 1_718_000_000_123_456_789)));
        assert_eq!(version("v3-ad5f73df-4561-49aa-8000-000000000000.metadata.json"), Some((true, 3)));
        assert_eq!(version("00003.metadata.json"), Some((true, 3)));
        for other in
            ["12345678-4561-49aa-8000-000000000000.metadata.json", "v3.metadata.json#1", ".v3.metadata.json.crc"]
        {
            assert_eq!(version(other), None, "{other}");
        }
    }
}
