//! Where a table's properties put its new data and delete files.

use lakeward_model::{Error, Result};
use uuid::Uuid;

use crate::{Table, spec::partition::Partition};

/// Refuses a table whose properties put new files where Lakeward cannot.
pub(crate) fn ensure_placeable(table: &Table) -> Result<()> {
    let properties = &table.metadata.properties;
    for key in ["write.location-provider.impl", "write.py-location-provider.impl"] {
        if let Some(provider) = properties.get(key) {
            return Err(Error::refused(format!(
                "The table's {key} is {provider}, which Lakeward cannot run, so it does not know where new files belong. \
                 Write them with an engine that has it, or unset the property."
            )));
        }
    }
    let of_hashed_paths = is_hashed(table).then_some("write.object-storage.path");
    for key in of_hashed_paths.into_iter().chain(["write.folder-storage.path"]) {
        if properties.contains_key(key) && !properties.contains_key("write.data.path") {
            return Err(Error::refused(format!(
                "The table sets {key}, which Iceberg has retired. Set write.data.path to the same folder."
            )));
        }
    }
    Ok(())
}

/// A name that no other writer can have chosen.
pub(crate) fn new_data_path(table: &Table, partition: &Partition, ending: &str) -> String {
    let folders = table.metadata.spec_of(partition).map(|spec| spec.folders(partition)).unwrap_or_default();
    place(table, &folders, &format!("{}.{ending}", Uuid::new_v4()))
}

/// Its vectors may belong to several partitions.
pub(crate) fn new_puffin_path(table: &Table) -> String {
    place(table, "", &format!("{}-deletes.puffin", Uuid::new_v4()))
}

fn place(table: &Table, folders: &str, name: &str) -> String {
    let data = table.write_folder("data");
    if !is_hashed(table) {
        return format!("{data}/{folders}{name}");
    }
    let has_folders = flag(table, "write.object-storage.partitioned-paths").unwrap_or(true);
    let name = if has_folders { format!("{folders}{name}") } else { name.to_owned() };
    let bits = format!("{:020b}", murmur3::murmur3_32_of_slice(name.as_bytes(), 0) & 0xF_FFFF);
    let hash = [&bits[..4], &bits[4..8], &bits[8..12], &bits[12..]].join("/");
    if !data.starts_with(&table.paths.recorded) {
        // Several tables may share that folder, so the last two parts of the location tell them apart.
        let mut parts = table.paths.recorded.rsplit('/');
        let (own, parent) = (parts.next().unwrap_or_default(), parts.next().filter(|parent| !parent.is_empty()));
        let context = parent.map_or_else(|| own.to_owned(), |parent| format!("{parent}/{own}"));
        format!("{data}/{hash}/{context}/{name}")
    } else if has_folders {
        format!("{data}/{hash}/{name}")
    } else {
        format!("{data}/{hash}-{name}")
    }
}

fn is_hashed(table: &Table) -> bool {
    flag(table, "write.object-storage.enabled").unwrap_or(false)
}

/// As in Java, any other word than `true` means no.
fn flag(table: &Table, key: &str) -> Option<bool> {
    table.metadata.properties.get(key).map(|value| value.eq_ignore_ascii_case("true"))
}
