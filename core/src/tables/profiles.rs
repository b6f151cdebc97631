//! Keeps each table's profile in a file of its own in the state folder, and finds the expectations that apply to it.
//!
//! A profile changes with every commit and holds bounds of columns, so it stays out of the ledger's database.

use std::{
    io::{self, BufReader, BufWriter, Write},
    path::PathBuf,
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use lakeward_model::{Error, Result, TableName, TableStamp};
use lakeward_storage::Location;
use lakeward_table::{
    Cache,
    noticing::{Expectations, Profile, ProfileStore},
};
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::state::{State, replace_file};

/// Its number is the version of the format.
const FOLDER: &str = "profiles-1";

pub(crate) struct ProfileFile {
    file: PathBuf,
    cache: Arc<Cache>,
    /// An old metadata file is judged by its own history, and leaves the table's profile alone.
    is_pinned: bool,
    /// Without a database the table is only looked at, which must also work where nothing can be written.
    must_last: bool,
}

/// A table keeps its uuid when it is renamed, but a copy of it has the same.
pub(super) fn file_stem(table: &TableStamp) -> String {
    hex::encode(&Sha256::digest(serde_json::json!([table.location, table.uuid]).to_string())[..16])
}

impl ProfileFile {
    pub(crate) fn new(state: &State, table: &TableStamp, cache: Arc<Cache>, is_pinned: bool) -> Self {
        Self {
            file: state.dir().join(FOLDER).join(format!("{}.json.gz", file_stem(table))),
            cache,
            is_pinned,
            must_last: state.file().exists(),
        }
    }

    pub(crate) fn forget_values(&self) -> Result<()> {
        if self.file.exists() { self.save(&self.load()?.without_values()) } else { Ok(()) }
    }

    fn failure(&self, cause: &io::Error) -> Error {
        Error::failed(format!("Cannot use {}: {cause}.", self.file.display()))
    }

    fn write(&self, profile: &Profile) -> io::Result<()> {
        replace_file(&self.file, |file| {
            let mut packed = BufWriter::new(GzEncoder::new(file, Compression::fast()));
            serde_json::to_writer(&mut packed, profile)?;
            packed.flush()?;
            packed.into_inner()?.finish()?.sync_data()
        })
    }
}

impl ProfileStore for ProfileFile {
    fn load(&self) -> Result<Arc<Profile>> {
        if self.is_pinned {
            return Ok(Arc::default());
        }
        let file = match std::fs::File::open(&self.file) {
            Ok(file) => file,
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Arc::default());
            }
            Err(cause) => return Err(self.failure(&cause)),
        };
        let version = file.metadata().and_then(|about| Ok(format!("{} {:?}", about.len(), about.modified()?)));
        let version = version.map_err(|cause| self.failure(&cause))?;
        self.cache.of_version(&Location::parse(&self.file.to_string_lossy())?, &version, "", |_| {
            let profile: Profile =
                serde_json::from_reader(BufReader::new(GzDecoder::new(file))).unwrap_or_else(|cause| {
                    tracing::warn!("{} is damaged, and is made again from the history: {cause}.", self.file.display());
                    Profile::default()
                });
            let bytes = profile.bytes();
            Ok((profile, Some(bytes)))
        })
    }

    fn save(&self, profile: &Profile) -> Result<()> {
        let written = if self.is_pinned { Ok(()) } else { self.write(profile) };
        written.or_else(|cause| if self.must_last { Err(self.failure(&cause)) } else { Ok(()) })
    }
}

/// The expectations of `lakeward.toml`, by place.
#[derive(Clone, Default)]
pub struct PlacedExpectations(Vec<(String, Expectations)>);

impl PlacedExpectations {
    /// A place is a source, a namespace, a table or a pattern. The longer one has the last word.
    pub fn new(places: impl IntoIterator<Item = (String, Expectations)>) -> Self {
        let mut places = Vec::from_iter(places);
        places.sort_by_key(|(place, _)| place.replace('*', "").len());
        Self(places)
    }

    /// `names` are all that the sources give the table.
    pub(crate) fn of(&self, names: impl FnOnce() -> Vec<TableName>) -> Expectations {
        let mut expectations = Expectations::default();
        if self.0.is_empty() {
            return expectations;
        }
        let names: Vec<String> = names().iter().map(TableName::full).collect();
        for (place, own) in &self.0 {
            let patterns = [WildMatch::new(place.trim()), WildMatch::new(&format!("{}.*", place.trim()))];
            if names.iter().any(|name| patterns.iter().any(|pattern| pattern.matches(name))) {
                expectations.narrow(own);
            }
        }
        expectations
    }
}
