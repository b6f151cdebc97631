//! Seeded damage to what Lakeward parses gives an answer or an error, and never a panic.
//! `LAKEWARD_FUZZ` multiplies the number of tries.

mod mutate;

use std::{
    collections::BTreeMap,
    io::Write as _,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use lakeward_format::{Annotations, Handle, Inspector};
use lakeward_model::*;
use lakeward_storage::{Vended, Vendor};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{Arc, Context, Location, PathBuf, Site, Store, SystemClock, TableHandle, actor, compact, expire_all};

const WINDOW: Window = Window { offset: 0, limit: 20 };

/// `attempt` says whether its input was refused. Some must be, and some not, or the damage reaches too little.
fn fuzz(name: &str, tries: u64, mut attempt: impl FnMut(&mut StdRng) -> bool) {
    let tries = tries * std::env::var("LAKEWARD_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    let (mut refused, mut panics) = (0, BTreeMap::new());
    for seed in 0..tries {
        match catch_unwind(AssertUnwindSafe(|| attempt(&mut StdRng::seed_from_u64(seed)))) {
            Ok(is_refused) => refused += u64::from(is_refused),
            Err(cause) => {
                let text = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
                panics.entry(text.unwrap_or_default().to_owned()).or_insert(seed);
            }
        }
    }
    println!("{name}: {tries} tries, {refused} refused");
    assert!(panics.is_empty(), "{name}: each panic with its first seed: {panics:#?}");
    assert!(0 < refused && refused < tries, "{name}");
}

#[test]
fn bundles() {
    let site = Site::new();
    let query = EvidenceQuery { table: Some(site.id.clone()), ..EvidenceQuery::default() };
    let (_, bundle) = site.open().evidence(&actor(), &query, EvidenceFormat::Json).unwrap();
    let verify = |content: &[u8]| crate::verify_bundle("bundle", content, &[]);
    let signed = verify(bundle.as_bytes()).unwrap().coverage;
    fuzz("bundles", 200, |random| {
        let Ok(verdict) = verify(&mutate::mutate(bundle.as_bytes(), random)) else { return true };
        assert!(verdict.broken.is_some() || verdict.coverage == signed);
        false
    });
}

#[test]
fn filters() {
    let site = Site::new();
    let inspector = site.table.inspect(Annotations::default(), None).unwrap();
    let seeds = [
        "id = 1 OR NOT (id BETWEEN -5 AND 7.5e3)",
        "id IN (1, '2', 3.0) AND \"id\" IS NOT NULL",
        "id < 9223372036854775807 OR 12 <= id",
        "id LIKE '%1!_' ESCAPE '!' OR id > TIMESTAMP '2026-01-01 00:00:00+01:00'",
    ];
    fuzz("filters", 1000, |random| {
        let filter = mutate::bytes(seeds.choose(random).unwrap().as_bytes(), random);
        inspector.explain(Some(&String::from_utf8_lossy(&filter))).is_err()
    });
}

#[test]
fn iceberg_tables() {
    corpus_tables("iceberg", "/metadata/", iceberg);
}

#[test]
fn iceberg_deletion_vectors() {
    corpus_tables("iceberg", ".puffin", iceberg);
}

fn iceberg(context: &Context, folder: Location) -> Arc<dyn Handle> {
    Arc::new(TableHandle::in_folder(context, folder))
}

#[test]
fn delta_tables() {
    corpus_tables("delta", "/_delta_log/", lakeward_delta::handle);
}

#[test]
fn delta_deletion_vectors() {
    corpus_tables("delta", "/deletion_vector_", lakeward_delta::handle);
}

#[test]
fn hudi_tables() {
    corpus_tables("hudi", "/.hoodie/", lakeward_hudi::handle);
}

/// Keeps a damaged path from leading to any host.
struct NoBuckets;

impl Vendor for NoBuckets {
    fn vend(&self, file: &Location, _: bool) -> Result<Vended> {
        Err(Error::refused(format!("{file} is not local.")))
    }
}

/// Each try damages one file, whose path has `part`, in a copy of one table.
fn corpus_tables(format: &str, part: &str, open: fn(&Context, Location) -> Arc<dyn Handle>) {
    let Some(corpus) = std::env::var_os("LAKEWARD_CORPUS") else {
        // The test harness would swallow what `eprintln!` prints.
        return writeln!(std::io::stderr(), "SKIPPED: fuzzing {format}, because LAKEWARD_CORPUS is not set").unwrap();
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
            tables.push((Location::existing(&folder).unwrap(), files));
        }
    }
    tables.retain(|(_, files)| !files.is_empty());
    fuzz(&format!("{format} {part}"), 60, |random| {
        let (folder, files) = tables.choose(random).unwrap();
        let file = files.choose(random).unwrap();
        let restore = Restore(file, std::fs::read(file).unwrap());
        std::fs::write(file, mutate::mutate(&restore.1, random)).unwrap();
        let context = Context::new(Store::local().vended_by(Arc::new(NoBuckets)), Arc::new(SystemClock), true);
        look_and_plan(&*open(&context, folder.clone())).is_err()
    });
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

/// Fails if the table cannot be opened, or its rows cannot be read.
fn look_and_plan(handle: &dyn Handle) -> Result<RowsView> {
    let table = handle.view()?;
    let snapshots = table.snapshot_ids();
    let mut requests = vec![compact(), expire_all(), Request::Checkpoint {}];
    requests.extend(snapshots.first().map(Request::rollback));
    requests.extend(snapshots.last().map(|last| Request::Revert { snapshot: last.to_string(), branch: None }));
    for request in requests {
        drop(table.clone().plan(&request, &Annotations::default(), &Confirmation::default()));
    }
    drop(table.observe(None, false));
    let views: Box<dyn Inspector> = table.inspect(Annotations::default(), None)?;
    let name = TableName { id: TableId("t".into()), source: String::new(), namespace: Vec::new(), name: "t".into() };
    drop((views.summary(&name), views.trend(), views.history(&HistoryQuery::default()), views.schemas()));
    drop((views.partitioning(), views.partitions(&PartitionsQuery::default()), views.properties()));
    drop((views.manifests(Paging::ALL), views.log(Paging::ALL), views.file_groups("", Paging::ALL)));
    drop((views.check(false), views.shown_id().map(|id| views.snapshot(id, Paging::ALL))));
    drop(views.files(&FilesQuery::default()).files.items.first().map(|file| views.file(&file.manifest, &file.path)));
    views.rows(&RowsQuery::default(), WINDOW)
}
