//! Writes the files that commands produce, each whole or not at all.

use std::{fs::File, io, io::Read, path::Path};

use lakeward_model::{Error, Result, text::counted};

/// What was at `file` stays unless `write` succeeds and its bytes have reached the disk.
pub(super) fn write_whole<T>(file: &Path, write: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Unlike a plain temporary file, this gets the permissions that any new file would.
    let draft = tempfile::Builder::new().prefix(".lakeward-export-").make_in(folder, |path| File::create_new(path));
    let mut draft = draft.map_err(unwritable(file))?;
    let written = write(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(unwritable(file))?;
    draft.persist(file).map_err(|failure| unwritable(file)(failure.error))?;
    Ok(written)
}

/// Also of a pipe or a device, whose size is not known ahead.
pub(super) fn read_at_most(file: &Path, most_bytes: u64) -> std::io::Result<Vec<u8>> {
    let (file, mut content) = (std::fs::File::open(file)?, Vec::new());
    if file.metadata()?.len() <= most_bytes && file.take(most_bytes + 1).read_to_end(&mut content)? as u64 <= most_bytes
    {
        return Ok(content);
    }
    let most = lakeward_model::text::bytes(most_bytes);
    Err(std::io::Error::other(format!(
        "it is larger than {most}, the limit for such a file; check that it is the right one"
    )))
}

pub(super) fn unwritable(file: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::failed(format!("Cannot write {}: {}.", file.display(), cause.kind()))
}

/// What to say of a CSV file's marked cells, if it has any.
pub(super) fn marks(marked_cells: u64) -> Option<String> {
    (marked_cells > 0).then(|| {
        format!(
            "{} that a spreadsheet would run as a formula got a leading apostrophe. --exact leaves all text as it is.",
            counted(marked_cells, "cell")
        )
    })
}
