//! Columns with reserved ids, which no table's schema lists.

use super::schema::{Field, Primitive, Type};

pub(crate) const FILE: i32 = 2_147_483_646;
pub(crate) const POSITION: i32 = 2_147_483_645;
pub(crate) const DELETED_FILE_PATH: i32 = 2_147_483_546;
pub(crate) const DELETED_POSITION: i32 = 2_147_483_545;
pub(crate) const ROW_ID: i32 = 2_147_483_540;
pub(crate) const LAST_UPDATED: i32 = 2_147_483_539;

/// Where a row lies.
pub(crate) fn location() -> [Field; 2] {
    [field(FILE, "_file", Primitive::String, false), field(POSITION, "_pos", Primitive::Long, false)]
}

/// What format version 3 tracks of a row.
pub(crate) fn lineage() -> [Field; 2] {
    [
        field(ROW_ID, "_row_id", Primitive::Long, false),
        field(LAST_UPDATED, "_last_updated_sequence_number", Primitive::Long, false),
    ]
}

pub(crate) fn position_delete() -> [Field; 2] {
    [
        field(DELETED_FILE_PATH, "file_path", Primitive::String, true),
        field(DELETED_POSITION, "pos", Primitive::Long, true),
    ]
}

fn field(id: i32, name: &str, kind: Primitive, required: bool) -> Field {
    Field {
        id,
        name: name.to_owned(),
        required,
        kind: Type::Primitive(kind),
        doc: None,
        initial_default: None,
        write_default: None,
    }
}
