//! Makes sure that a folder holds one table's files and nobody else's.

use std::collections::{HashMap, HashSet};

use lakeward_gc::{Guard, enclosing_table, table_of_metadata};
use lakeward_model::{Error, Format, Result, text::file_name};
use lakeward_storage::{Location, Resolver, StoredEntry};

use crate::{
    Table,
    catalog::holds_catalog,
    references::References,
    spec::{metadata::inflate, snapshot::MetadataLogEntry},
};

/// Refuses a folder in which an unreferenced file could be another table's.
pub(crate) fn ensure_alone(table: &Table, listing: &[StoredEntry], guard: &Guard) -> Result<()> {
    let folder = &table.paths.folder;
    let refuse = |cause: String| {
        Err(Error::refused(format!(
            "{cause}, so a file that this table does not refer to may still be needed. No file is removed."
        )))
    };
    guard.ensure_alone_in(table.store(), folder)?;
    let resolver = Resolver::default();
    for file in listing {
        if let Some((format, _)) = table_of_metadata(&file.location, folder)
            && format != Format::Iceberg
        {
            let (log, title) = (format.metadata_folder(), format.title());
            return refuse(format!("{} lies in {log}, the log of a {title} table", file.location));
        }
        let stays_inside =
            || resolver.folder(&file.location).is_ok_and(|target| target.is_within(folder) && target != file.location);
        if !file.is_regular && table.store().is_link(&file.location)? && !stays_inside() {
            return refuse(format!(
                "{} is a symbolic link that leads out of the table's folder, or nowhere",
                file.location
            ));
        }
    }

    if holds_catalog(&table.handle.context, folder)? {
        return refuse("The table's folder also holds a catalog's database".to_owned());
    }
    foreign_metadata(table, listing)?.map_or(Ok(()), refuse)
}

/// What a metadata file that the table does not name shows of another user of the folder.
fn foreign_metadata(table: &Table, listing: &[StoredEntry]) -> Result<Option<String>> {
    let (resolver, recorded) = (Resolver::default(), table.metadata_files());
    let own: HashSet<_> =
        recorded.iter().filter_map(|path| resolver.entry(&table.paths.locate(path).ok()?).ok()).collect();
    let homes: HashSet<_> = own.iter().filter(|file| is_metadata(file)).filter_map(Location::parent).collect();
    let names: HashSet<_> = recorded.iter().map(|path| file_name(path)).collect();
    let is_own = |entry: &MetadataLogEntry| names.contains(file_name(&entry.metadata_file));
    // A failed commit leaves one file beside the table's own line. Nobody builds on that file.
    let is_fork = |other: &Lineage| {
        other.metadata_log.last().is_some_and(|previous| !is_own(previous))
            && (other.metadata_log.iter().any(is_own) || other.last_updated_ms > table.metadata.last_updated_ms)
    };
    let judge = |file: &Location| {
        let foreign = format!("{file} is the metadata of another table, or of a copy");
        if !file.parent().is_some_and(|parent| homes.contains(&parent)) {
            return Ok(Some(foreign));
        }
        Ok(match Lineage::of(&table.store().get(file)?) {
            Some(other) if other.table_uuid.is_some() && other.table_uuid != table.metadata.uuid => Some(foreign),
            Some(other) if is_fork(&other) => Some(format!(
                "{file} continues this table along another line of commits, as if a second catalog had it too"
            )),
            // One that does not parse is what a failed write leaves.
            _ => None,
        })
    };
    let others = listing.iter().map(|file| &file.location).filter(|file| is_metadata(file) && !own.contains(file));
    Ok(table.workers().try_map(others, judge)?.into_iter().flatten().next())
}

/// On a file system that ignores case or normalises names, a file can exist under a name that no listing shows.
pub(super) fn ensure_listed(table: &Table, listing: &[StoredEntry], references: &References) -> Result<()> {
    let listed: HashSet<_> = listing.iter().map(|file| &file.location).collect();
    let keys: HashMap<_, _> = listing.iter().map(|file| (file.location.key(), &file.location)).collect();
    let mut elsewhere = references.present.iter().filter(|file| file.root() != table.paths.folder.root());
    if let Some((file, own)) = elsewhere
        .find_map(|file| Some((file, *keys.get(file.key())?)).filter(|(_, own)| !references.present.contains(*own)))
    {
        return Err(Error::failed(format!("The table refers to {file}, which may be {own} under another name.")));
    }
    let mut relisted: HashMap<Location, HashSet<String>> = HashMap::new();
    for file in references.present.iter().filter(|file| file.is_within(&table.paths.folder) && !listed.contains(file)) {
        let Some(folder) = file.parent() else { continue };
        if !relisted.contains_key(&folder) {
            relisted
                .insert(folder.clone(), table.store().children(&folder)?.into_iter().map(|child| child.name).collect());
        }
        if !relisted[&folder].contains(file.name()) {
            return Err(Error::failed(format!(
                "The table refers to {file}, which its folder lists under another name."
            )));
        }
    }
    Ok(())
}

/// Whatever is put there would be the next orphan of some table.
pub(crate) fn ensure_outside_tables(table: &Table, folder: &Location, guard: &Guard) -> Result<()> {
    let known = guard.other_folders(folder)?.into_iter().map(|(_, other)| other).chain(table.own_folders());
    match known
        .chain(enclosing_table(table.source_store(), folder)?)
        .find(|used| folder == used || folder.is_within(used))
    {
        Some(used) => Err(Error::refused(format!("{folder} lies in the folder of a table, {used}."))),
        None => Ok(()),
    }
}

fn is_metadata(file: &Location) -> bool {
    [".metadata.json", ".metadata.json.gz"].iter().any(|suffix| file.name().ends_with(suffix))
}

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Lineage {
    table_uuid: Option<String>,
    last_updated_ms: i64,
    #[serde(deserialize_with = "or_none")]
    metadata_log: Vec<MetadataLogEntry>,
}

impl Lineage {
    fn of(metadata_file: &[u8]) -> Option<Self> {
        serde_json::from_slice(&inflate(metadata_file).ok()?).ok()
    }
}

fn or_none<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<MetadataLogEntry>, D::Error> {
    <Option<_> as serde::Deserialize>::deserialize(input).map(Option::unwrap_or_default)
}
