//! Decodes a Parquet footer as Java's reader does, which skips a Thrift field that has another type than
//! the format gives it. Some writers used ids for fields of their own before the format assigned them.

use Shape::{Any, Binary, Boolean, Children, Integer, List, Offset, Struct};
use parquet::{
    errors::ParquetError,
    file::{
        FOOTER_SIZE,
        metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader},
        reader::ChunkReader,
    },
};

/// The type codes of Thrift's compact protocol.
mod code {
    pub(super) const STOP: u8 = 0;
    pub(super) const TRUE: u8 = 1;
    pub(super) const FALSE: u8 = 2;
    pub(super) const BYTE: u8 = 3;
    pub(super) const I16: u8 = 4;
    pub(super) const I64: u8 = 6;
    pub(super) const DOUBLE: u8 = 7;
    pub(super) const BINARY: u8 = 8;
    pub(super) const LIST: u8 = 9;
    pub(super) const SET: u8 = 10;
    pub(super) const MAP: u8 = 11;
    pub(super) const STRUCT: u8 = 12;
    pub(super) const UUID: u8 = 13;
}

const DEEPEST: u8 = 32;
/// The library builds and reads a schema by recursion. A list or a map takes two levels.
const MOST_SCHEMA_LEVELS: usize = 100;

#[derive(Clone, Copy)]
enum Shape {
    Any,
    Boolean,
    Integer,
    /// A schema element's number of them.
    Children,
    /// An optional position in the file, for which some writers put 0 when there is none.
    Offset,
    Binary,
    List(&'static Shape),
    /// Its fields in the order of their ids, from 1.
    Struct(&'static [Shape]),
}

const ANY_STRUCT: Shape = Struct(&[]);
const KEY_VALUES: Shape = List(&Struct(&[Binary, Binary]));
const STATISTICS: Shape = Struct(&[Binary, Binary, Integer, Integer, Binary, Binary, Boolean, Boolean, Integer]);
const SCHEMA_ELEMENT: Shape =
    Struct(&[Integer, Integer, Integer, Binary, Children, Integer, Integer, Integer, Integer, ANY_STRUCT]);
const COLUMN_METADATA: Shape = Struct(&[
    Integer,
    List(&Integer),
    List(&Binary),
    Integer,
    Integer,
    Integer,
    Integer,
    KEY_VALUES,
    Integer,
    Offset,
    Offset,
    STATISTICS,
    List(&Struct(&[Integer, Integer, Integer])),
    Offset,
    Integer,
    Struct(&[Integer, List(&Integer), List(&Integer)]),
    Struct(&[ANY_STRUCT, List(&Integer)]),
]);
const COLUMN_CHUNK: Shape =
    Struct(&[Binary, Integer, COLUMN_METADATA, Integer, Integer, Integer, Integer, ANY_STRUCT, Binary]);
const ROW_GROUP: Shape = Struct(&[List(&COLUMN_CHUNK), Integer, Integer, List(&ANY_STRUCT), Integer, Integer, Integer]);
const FILE_METADATA: Shape = Struct(&[
    Integer,
    List(&SCHEMA_ELEMENT),
    Integer,
    List(&ROW_GROUP),
    KEY_VALUES,
    Binary,
    List(&ANY_STRUCT),
    ANY_STRUCT,
    Binary,
]);

pub(crate) fn read(file: &impl ChunkReader) -> Result<ParquetMetaData, ParquetError> {
    let too_short = || ParquetError::EOF("the file is shorter than its footer".to_owned());
    let end = file.len().checked_sub(FOOTER_SIZE as u64).ok_or_else(too_short)?;
    let tail = FooterTail::try_from(&file.get_bytes(end, FOOTER_SIZE)?[..])?;
    if tail.is_encrypted_footer() {
        return Err(ParquetError::General("its footer is encrypted".to_owned()));
    }
    let start = end.checked_sub(tail.metadata_length() as u64).ok_or_else(too_short)?;
    let footer = file.get_bytes(start, tail.metadata_length())?;
    let mut copier = Copier { rest: &footer, kept: Vec::with_capacity(footer.len()), children: Vec::new() };
    let copied = copier.value(code::STRUCT, FILE_METADATA, 0);
    if is_too_deep(&copier.children) {
        return Err(ParquetError::General(format!(
            "its columns are nested over {MOST_SCHEMA_LEVELS} levels deep, which is Lakeward's limit"
        )));
    }
    match copied {
        Some(()) => ParquetMetaDataReader::decode_metadata(&copier.kept),
        // The library says what is wrong with it.
        None => ParquetMetaDataReader::decode_metadata(&footer),
    }
}

/// A schema is a list of its elements, each followed by its children.
fn is_too_deep(children: &[u64]) -> bool {
    let mut still_to_come: Vec<u64> = Vec::new();
    for count in children {
        while still_to_come.pop_if(|left| *left == 0).is_some() {}
        if still_to_come.len() > MOST_SCHEMA_LEVELS {
            return true;
        }
        still_to_come.last_mut().into_iter().for_each(|left| *left -= 1);
        still_to_come.push(*count);
    }
    false
}

/// Copies Thrift values without the fields that do not have their shape. Each step gives `None` if they are damaged.
struct Copier<'a> {
    rest: &'a [u8],
    kept: Vec<u8>,
    /// Of each schema element.
    children: Vec<u64>,
}

impl Copier<'_> {
    fn value(&mut self, kind: u8, shape: Shape, depth: u8) -> Option<()> {
        match kind {
            _ if depth > DEEPEST => None,
            code::TRUE | code::FALSE | code::BYTE => self.bytes(1),
            code::I16..=code::I64 if matches!(shape, Children) => {
                let zigzag = self.number()?;
                self.children.last_mut().map(|count| *count = zigzag >> 1)
            }
            code::I16..=code::I64 => self.number().map(drop),
            code::DOUBLE => self.bytes(8),
            code::UUID => self.bytes(16),
            code::BINARY => self.number().and_then(|length| self.bytes(length)),
            code::LIST | code::SET => {
                let header = self.byte()?;
                let length = if header >> 4 == 15 { self.number()? } else { u64::from(header >> 4) };
                let element = if let List(element) = shape { *element } else { Any };
                (0..length).try_for_each(|_| self.value(header & 15, element, depth + 1))
            }
            code::MAP => {
                let length = self.number()?;
                let kinds = if length == 0 { 0 } else { self.byte()? };
                (0..length).try_for_each(|_| {
                    self.value(kinds >> 4, Any, depth + 1)?;
                    self.value(kinds & 15, Any, depth + 1)
                })
            }
            code::STRUCT => self.fields(if let Struct(fields) = shape { fields } else { &[] }, depth),
            _ => None,
        }
    }

    fn fields(&mut self, shapes: &[Shape], depth: u8) -> Option<()> {
        let (mut id, mut last_kept) = (0_u64, 0);
        if matches!(shapes.get(4), Some(Children)) {
            self.children.push(0);
        }
        loop {
            let start = self.kept.len();
            let header = self.byte()?;
            let kind = header & 15;
            if kind == code::STOP {
                return Some(());
            }
            // Either a step from the last id, or the id itself in zigzag form.
            id = if header >> 4 == 0 { self.number()? >> 1 } else { id.checked_add(u64::from(header >> 4))? };
            self.kept.truncate(start);
            self.field_header(kind, id, last_kept);
            let shape = id.checked_sub(1).and_then(|at| shapes.get(at as usize)).copied().unwrap_or(Any);
            let fits = fits(shape, kind, self.rest.first().copied());
            // A boolean field's value is its type code.
            if !matches!(kind, code::TRUE | code::FALSE) {
                self.value(kind, shape, depth + 1)?;
            }
            if fits {
                last_kept = id;
            } else {
                self.kept.truncate(start);
            }
        }
    }

    fn field_header(&mut self, kind: u8, id: u64, last_id: u64) {
        if let Some(step @ 1..=15) = id.checked_sub(last_id) {
            return self.kept.push(((step as u8) << 4) | kind);
        }
        self.kept.push(kind);
        let mut zigzag = id << 1;
        while zigzag >= 0x80 {
            self.kept.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.kept.push(zigzag as u8);
    }

    fn bytes(&mut self, count: u64) -> Option<()> {
        let (taken, rest) = self.rest.split_at_checked(count.try_into().ok()?)?;
        self.kept.extend_from_slice(taken);
        self.rest = rest;
        Some(())
    }

    fn byte(&mut self) -> Option<u8> {
        let (byte, rest) = self.rest.split_first()?;
        self.kept.push(*byte);
        self.rest = rest;
        Some(*byte)
    }

    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

/// `first` is the value's first byte. Integers of all widths are encoded alike.
fn fits(shape: Shape, kind: u8, first: Option<u8>) -> bool {
    match (shape, kind) {
        (Any, _)
        | (Boolean, code::TRUE | code::FALSE)
        | (Integer | Children, code::I16..=code::I64)
        | (Binary, code::BINARY)
        | (Struct(_), code::STRUCT) => true,
        (Offset, code::I16..=code::I64) => first != Some(0),
        (List(element), code::LIST) => {
            first.is_some_and(|header| header >> 4 == 0 || fits(*element, header & 15, None))
        }
        _ => false,
    }
}
