//! Copies of the corpus's tables, in which one file at a time can be damaged.

use std::{
    io::Write as _,
    path::{Path, PathBuf},
    sync::Arc,
};

use lakeward_iceberg::TableHandle;
use lakeward_model::{Error, Result};
use lakeward_storage::{Location, Store, SystemClock, Vended, Vendor};
use lakeward_table::{Context, Handle};

pub(super) struct Corpus {
    _dir: tempfile::TempDir,
    pub(super) tables: Vec<Target>,
}

pub(super) struct Target {
    format: &'static str,
    folder: Location,
    /// Those to damage; at least one.
    pub(super) files: Vec<PathBuf>,
}

impl Corpus {
    /// The tables of one format, each with its files whose path has `part`.
    pub(super) fn copy(format: &'static str, part: &str) -> Option<Self> {
        let Some(corpus) = std::env::var_os("LAKEWARD_CORPUS") else {
            // The test harness would swallow what `eprintln!` prints.
            writeln!(std::io::stderr(), "SKIPPED: fuzzing {format}, because LAKEWARD_CORPUS is not set").unwrap();
            return None;
        };
        let dir = tempfile::tempdir().unwrap();
        let is_target = |file: &PathBuf| {
            let path = file.strip_prefix(dir.path()).unwrap().to_str().unwrap();
            path.contains(part) && !path.ends_with(".crc") && !path.contains(".hoodie/metadata")
        };
        let mut tables = Vec::new();
        for original in children(&Path::new(&corpus).join(format)) {
            let folder = dir.path().join(original.file_name().unwrap());
            let mut files = copy(&original, &folder);
            // The others hold many rows, which make a try slow and reach nothing new.
            if format == "hudi" || files.iter().all(|file| file.metadata().unwrap().len() < 1 << 18) {
                files.retain(is_target);
                tables.push(Target { format, folder: Location::existing(&folder).unwrap(), files });
            }
        }
        tables.retain(|table| !table.files.is_empty());
        Some(Self { _dir: dir, tables })
    }
}

impl Target {
    /// Gives `look` the table while `file` is changed, with nothing cached.
    pub(super) fn with<T>(&self, file: &Path, change: impl FnOnce(&[u8]) -> Vec<u8>, look: fn(&dyn Handle) -> T) -> T {
        let restore = Restore(file, std::fs::read(file).unwrap());
        std::fs::write(file, change(&restore.1)).unwrap();
        let context = Context::new(Store::local().vended_by(Arc::new(NoBuckets)), Arc::new(SystemClock), true);
        match self.format {
            "iceberg" => look(&TableHandle::in_folder(&context, self.folder.clone())),
            "delta" => look(&*lakeward_delta::handle(&context, self.folder.clone())),
            _ => look(&*lakeward_hudi::handle(&context, self.folder.clone())),
        }
    }
}

/// Keeps a damaged path from leading to any host.
struct NoBuckets;

impl Vendor for NoBuckets {
    fn vend(&self, file: &Location, _: bool) -> Result<Vended> {
        Err(Error::refused(format!("{file} is not local.")))
    }
}

/// Puts a file's content back, also after a panic.
struct Restore<'a>(&'a Path, Vec<u8>);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        std::fs::write(self.0, &self.1).unwrap();
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Returns the new files.
fn copy(from: &Path, to: &Path) -> Vec<PathBuf> {
    if from.is_file() {
        std::fs::write(to, std::fs::read(from).unwrap()).unwrap();
        return vec![to.to_owned()];
    }
    std::fs::create_dir(to).unwrap();
    children(from).iter().flat_map(|child| copy(child, &to.join(child.file_name().unwrap()))).collect()
}
