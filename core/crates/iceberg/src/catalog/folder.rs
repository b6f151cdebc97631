//! Tables without a catalog: the highest version in the folder is current, and a commit creates
//! the next one if it is absent. The version hint may be stale, so it is written but not trusted.

use std::sync::Arc;

use lakeward_model::{Error, ErrorKind, Result};
use lakeward_storage::{Child, Creation, Location, Store};
use sha2::{Digest, Sha256};

use super::{
    Catalog, FolderState, Outcome, Pointer, Proposal,
    file_names::{MetadataName, catalog_name, folder_name, stem},
};
use crate::{Context, Table, TableDefinition, TableHandle, spec::metadata::TableMetadata};

const UNSAFE_COMMITS: &str = "lakeward.unsafe-folder-commits";
const HINT: &str = "version-hint.text";
/// Of the files with one version number, this many are read to find the latest.
const MOST_RIVALS: usize = 100;

struct FolderCatalog {
    folder: Location,
    may_commit: bool,
}

/// A table opened at one metadata file that is not its folder's current one.
struct PinnedFile {
    file: Location,
    folder: Option<Location>,
}

/// For the tables in and below a folder that no catalog names.
pub fn why_folder_is_read_only(store: &Store, folder: &Location) -> Option<String> {
    (folder.is_remote() && store.properties().flag(UNSAFE_COMMITS) != Some(true)).then(why_unsafe)
}

fn why_unsafe() -> String {
    format!(
        "On an object store, a Hadoop writer can overwrite another's commit to an Iceberg table that has no catalog. \
         If none writes while Lakeward does, set {UNSAFE_COMMITS}=true for its source."
    )
}

impl TableHandle {
    /// The table in a real folder, whether or not one is there.
    pub fn in_folder(context: &Context, folder: Location) -> Self {
        let may_commit = why_folder_is_read_only(&context.store, &folder).is_none();
        Self { context: context.clone(), catalog: Arc::new(FolderCatalog { folder, may_commit }) }
    }

    /// The table in a folder, or as one metadata file describes it.
    pub fn at(context: &Context, path: &Location) -> Self {
        if path.as_path().is_dir() || (path.is_remote() && stem(path.name()).is_none()) {
            return Self::in_folder(context, path.clone());
        }
        let folder = path.parent().filter(|parent| parent.name() == "metadata").and_then(|parent| parent.parent());
        let whole = folder.clone().map(|folder| Self::in_folder(context, folder));
        let current =
            whole.filter(|handle| handle.catalog.pointer(&context.store).is_ok_and(|pointer| pointer.file == *path));
        current.unwrap_or_else(|| Self {
            context: context.clone(),
            catalog: Arc::new(PinnedFile { file: path.clone(), folder }),
        })
    }

    /// Creates a table without a catalog in a real folder, unless one is there.
    pub fn create_in_folder(context: &Context, folder: &Location, definition: &TableDefinition) -> Result<Table> {
        Self::in_folder(context, folder.clone()).create(folder, definition)
    }
}

pub fn is_table_folder(store: &Store, folder: &Location) -> Result<bool> {
    let children = store.children(&folder.join("metadata"))?;
    Ok(children.iter().any(|child| child.name == HINT || MetadataName::parse(&child.name).is_some()))
}

/// Oldest first.
fn versions(children: &[Child]) -> Vec<MetadataName<'_>> {
    let mut names: Vec<_> = children.iter().filter_map(|child| MetadataName::parse(&child.name)).collect();
    names.sort_unstable();
    names
}

fn same_version<'a>(
    names: &'a [MetadataName<'a>],
    as_this: &'a MetadataName<'a>,
) -> impl Iterator<Item = &'a MetadataName<'a>> {
    names.iter().filter(|name| (name.catalog_style, name.version) == (as_this.catalog_style, as_this.version))
}

/// The metadata file that the hint names, with its ending or without. A hint that cannot be read is an error,
/// since another file would be taken for the current one.
fn hinted<'a>(store: &Store, metadata: &Location, children: &'a [Child]) -> Result<Option<&'a str>> {
    if !children.iter().any(|child| child.name == HINT) {
        return Ok(None);
    }
    let hint = store.get(&metadata.join(HINT))?;
    let is_named = |name: &&str| match stem(name) {
        Some(stem) => [stem, *name].iter().any(|spelling| spelling.as_bytes() == hint.trim_ascii()),
        None => false,
    };
    Ok(children.iter().map(|child| child.name.as_str()).find(is_named))
}

/// The one that was written last, by its own account. Some catalogs, like Nessie, give every version the same number.
fn latest<'a>(store: &Store, metadata: &Location, rivals: &[&'a str]) -> Result<Option<&'a str>> {
    if rivals.len() > MOST_RIVALS {
        return Err(Error::refused(format!(
            "{metadata} has {} metadata files with the same version. Name the table's catalog, or one of the files.",
            rivals.len()
        )));
    }
    let mut dated = Vec::new();
    for name in rivals {
        let outline = TableMetadata::parse_outline(&store.get(&metadata.join(name))?, 0);
        dated.push((outline.ok().map(|outline| outline.last_updated_ms), *name));
    }
    Ok(dated.into_iter().max().map(|(_, name)| name))
}

impl Catalog for FolderCatalog {
    fn pointer(&self, store: &Store) -> Result<Pointer> {
        let metadata = self.folder.join("metadata");
        let children = store.children(&metadata)?;
        let names = versions(&children);
        let pointer = |name, folder_state| Pointer { file: metadata.join(name), recorded: None, folder_state };
        if children.iter().filter(|child| stem(&child.name).is_some()).count() > names.len()
            && let Some(name) = hinted(store, &metadata, &children)?
            && MetadataName::parse(name).is_none()
        {
            return Ok(pointer(name, FolderState { unnumbered: true, ..FolderState::default() }));
        }
        let newest = names.last().ok_or_else(|| self.no_table(store))?;
        let rivals: Vec<&str> = same_version(&names, newest).map(|rival| rival.name).collect();
        let state = FolderState { catalog_owned: newest.catalog_style, ambiguous: rivals.len() > 1, unnumbered: false };
        if !state.ambiguous {
            return Ok(pointer(newest.name, state));
        }
        let chosen = match hinted(store, &metadata, &children)? {
            Some(name) if newest.catalog_style && rivals.contains(&name) => Some(name),
            _ => latest(store, &metadata, &rivals)?,
        };
        Ok(pointer(chosen.unwrap_or(newest.name), state))
    }

    fn folder(&self) -> Option<&Location> {
        Some(&self.folder)
    }

    fn why_read_only(&self, pointer: &Pointer, moved: bool) -> Option<String> {
        if pointer.folder_state.unnumbered {
            Some(format!(
                "{} has no version number, so no commit can be made atomic in this folder. \
                 Register the table in a catalog, and name that.",
                pointer.file
            ))
        } else if pointer.folder_state.catalog_owned && !moved {
            Some(
                "This table belongs to a catalog, which would not see a change made through its folder. \
                 Name the catalog instead, like --catalog sqlite:////path/to/catalog.db namespace.table."
                    .to_owned(),
            )
        } else if !self.may_commit {
            Some(why_unsafe())
        } else {
            pointer.folder_state.ambiguous.then(|| {
                format!(
                    "{} and another metadata file have the same version, so it is not certain which is current. \
                     Move the one that was never committed out of the folder.",
                    pointer.file
                )
            })
        }
    }

    fn next_file(&self, base: &Table, gzip: bool) -> String {
        let current = base.pointer.file.name();
        let version = MetadataName::parse(current).map_or(1, |name| name.version + 1);
        let name = if base.pointer.folder_state.catalog_owned {
            // Derived, not random, so that two writers on one base collide on the name.
            let mut id = [0; 16];
            id.copy_from_slice(&Sha256::digest(current)[..16]);
            catalog_name(version, uuid::Builder::from_random_bytes(id).into_uuid(), gzip)
        } else {
            folder_name(version, gzip)
        };
        base.paths.record(&format!("metadata/{name}"))
    }

    fn swap(&self, base: &Table, next: &Proposal<'_>) -> Result<Outcome> {
        let (store, file) = (base.writable_store(), base.paths.locate(next.file)?);
        // The next name alone being free is not enough: it may be taken under another suffix, or
        // have been cleaned up long ago, or the table may have been created again.
        if self.pointer(&store)? != base.pointer || store.head(&base.pointer.file)?.as_ref() != Some(&base.stamp) {
            return Ok(Outcome::Conflict(None));
        }
        let unsure = match store.create_if_absent(&file, next.content.clone()) {
            Ok(Creation::Created) => None,
            Ok(Creation::AlreadyExists) => return Ok(Outcome::Conflict(None)),
            Err(error) if error.kind == ErrorKind::Unknown => Some(error),
            Err(error) if store.head(&file) == Ok(None) => return Err(error),
            // The file is there, but may not be on disk.
            Err(error) => return Err(error.with_kind(ErrorKind::Unknown)),
        };
        self.ensure_no_rival(&store, &file).map_err(|error| error.with_kind(ErrorKind::Unknown))?;
        Ok(unsure.map_or(Outcome::Done, Outcome::Unsure))
    }

    fn first_names(&self, folder: &Location) -> (String, String) {
        (folder.to_string(), folder_name(1, false))
    }

    fn create(&self, draft: &Table, next: &Proposal<'_>) -> Result<()> {
        if !self.may_commit {
            return Err(Error::refused(why_unsafe()));
        }
        let (store, file) = (draft.writable_store(), draft.paths.locate(next.file)?);
        if is_table_folder(&store, &self.folder)?
            || store.create_if_absent(&file, next.content.clone())? == Creation::AlreadyExists
        {
            return Err(Error::refused(format!("There is a table in {} already. Choose another folder.", self.folder)));
        }
        write_hint(&store, &file);
        Ok(())
    }

    fn committed(&self, base: &Table, file: &Location) {
        write_hint(&base.writable_store(), file);
    }
}

impl FolderCatalog {
    fn no_table(&self, store: &Store) -> Error {
        let folder = &self.folder;
        let advice = if let Ok(Some(other)) = lakeward_gc::other_log(store, folder, lakeward_model::Format::Iceberg) {
            &format!("It is a {} table.", other.title())
        } else if folder.name() == "metadata" {
            "Name the folder above it."
        } else {
            "If it is a warehouse, `lakeward tables` lists the tables in it."
        };
        Error::not_found(format!(
            "{folder} is not an Iceberg table: there is no metadata file in {folder}/metadata. {advice}"
        ))
    }

    fn ensure_no_rival(&self, store: &Store, file: &Location) -> Result<()> {
        let children = store.children(&self.folder.join("metadata"))?;
        let names = versions(&children);
        let Some(ours) = MetadataName::parse(file.name()) else { return Ok(()) };
        match same_version(&names, &ours).find(|name| name.name != ours.name) {
            Some(rival) => Err(Error::failed(format!(
                "Another writer created {} while Lakeward created {file}, and readers may take either.",
                rival.name
            ))),
            None => Ok(()),
        }
    }
}

/// The commit has landed by now, so a failure here does not fail it.
pub(crate) fn write_hint(store: &Store, file: &Location) {
    let (Some(folder), Some(name)) = (file.parent(), MetadataName::parse(file.name())) else { return };
    let hint = folder.join(HINT);
    if name.catalog_style && !matches!(store.head(&hint), Ok(Some(_))) {
        return;
    }
    let content = if name.catalog_style { name.stem.to_owned() } else { name.version.to_string() };
    // Hadoop keeps a checksum beside the hint, and rejects a hint that does not match it.
    let unchecked = lakeward_gc::delete_derived(store, &folder.join(&format!(".{HINT}.crc")));
    if let Err(error) = unchecked.and_then(|()| store.overwrite(&hint, content.into())) {
        tracing::warn!(%error, "the version hint is stale");
    }
}

impl Catalog for PinnedFile {
    fn pointer(&self, _: &Store) -> Result<Pointer> {
        Ok(Pointer {
            file: self.file.clone(),
            recorded: Some(self.file.to_string()),
            folder_state: FolderState::default(),
        })
    }

    fn folder(&self) -> Option<&Location> {
        self.folder.as_ref()
    }

    fn is_pinned(&self) -> bool {
        true
    }

    fn why_read_only(&self, _: &Pointer, _: bool) -> Option<String> {
        Some(format!(
            "{} is not known to be the table's current metadata. Name the table's folder or its catalog.",
            self.file
        ))
    }

    fn next_file(&self, _: &Table, _: bool) -> String {
        self.file.to_string()
    }

    fn create(&self, draft: &Table, next: &Proposal<'_>) -> Result<()> {
        self.swap(draft, next).map(drop)
    }

    fn swap(&self, base: &Table, _: &Proposal<'_>) -> Result<Outcome> {
        Err(Error::refused(self.why_read_only(&base.pointer, false).unwrap_or_default()))
    }
}
