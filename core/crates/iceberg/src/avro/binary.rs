//! Avro's binary encoding, read in place: a value borrows its bytes, and an array is only stepped over.

use super::schema::{Field, Kind};

/// Static, since building a message would slow every call down.
pub(super) type Fault = &'static str;

const CUT_OFF: Fault = "a value is cut off";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Datum<'a> {
    Null,
    Boolean(bool),
    /// Also an int.
    Long(i64),
    /// Also a float.
    Double(f64),
    /// Not yet checked for UTF-8.
    Text(&'a [u8]),
    /// Also a fixed.
    Bytes(&'a [u8]),
    /// Its values lie side by side among the slots, from this position.
    Record(&'a [Field], usize),
    /// The type of its items, and the bytes from its start on.
    Array(&'a Kind, &'a [u8]),
    /// An enum or a map, which no manifest needs.
    Other,
}

impl<'a> Datum<'a> {
    pub(crate) fn long(self) -> Option<i64> {
        if let Self::Long(number) = self { Some(number) } else { None }
    }

    pub(crate) fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Text(bytes) | Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

/// What is left to read.
pub(super) struct Input<'a>(pub(super) &'a [u8]);

impl<'a> Input<'a> {
    /// The values of records go into `slots`.
    pub(super) fn read(&mut self, kind: &'a Kind, slots: &mut Vec<Datum<'a>>) -> Result<Datum<'a>, Fault> {
        let Kind::Record(fields) = kind else { return self.read_part(kind, slots) };
        let start = slots.len();
        slots.resize(start + fields.len(), Datum::Null);
        for (slot, field) in (start..).zip(fields) {
            slots[slot] = self.read_part(&field.kind, slots)?;
        }
        Ok(Datum::Record(fields, start))
    }

    /// Only what nests takes a call, since most of the time would go into passing values back.
    #[inline(always)]
    fn read_part(&mut self, mut kind: &'a Kind, slots: &mut Vec<Datum<'a>>) -> Result<Datum<'a>, Fault> {
        while let Kind::Union(branches) = kind {
            let branch = usize::try_from(self.long()?).ok().and_then(|index| branches.get(index));
            kind = branch.ok_or("a value has none of its field's types")?;
        }
        Ok(match kind {
            Kind::Null => Datum::Null,
            Kind::Boolean => match self.array()? {
                [flag @ (0 | 1)] => Datum::Boolean(flag == 1),
                _ => return Err("a boolean is neither true nor false"),
            },
            Kind::Int => Datum::Long(i32::try_from(self.long()?).map_err(|_| "an int is too large")?.into()),
            Kind::Long => Datum::Long(self.long()?),
            Kind::Float => Datum::Double(f32::from_le_bytes(self.array()?).into()),
            Kind::Double => Datum::Double(f64::from_le_bytes(self.array()?)),
            Kind::Bytes => Datum::Bytes(self.bytes()?),
            Kind::String => Datum::Text(self.bytes()?),
            Kind::Fixed(size) => Datum::Bytes(self.take(*size)?),
            Kind::Enum(_) => self.long().map(|_| Datum::Other)?,
            Kind::Union(_) | Kind::Record(_) => self.read(kind, slots)?,
            Kind::Array(item) => {
                let start = self.0;
                while let count @ 1.. = self.block()? {
                    self.skip_items(item, count, slots)?;
                }
                Datum::Array(item, start)
            }
            Kind::Map(value) => {
                while let count @ 1.. = self.block()? {
                    for _ in 0..count {
                        self.bytes()?;
                        self.skip_items(value, 1, slots)?;
                    }
                }
                Datum::Other
            }
        })
    }

    /// How many items follow; none at the end of an array or a map.
    pub(super) fn block(&mut self) -> Result<usize, Fault> {
        let count = self.long()?;
        if count < 0 {
            self.long()?;
        }
        usize::try_from(count.unsigned_abs()).ok().filter(|count| *count <= self.0.len()).ok_or(CUT_OFF)
    }

    /// Of an array whose items are an int and either a long or bytes.
    pub(super) fn usual_pairs<T>(
        mut self,
        are_longs: bool,
        convert: impl Fn(Datum<'_>) -> Option<T>,
    ) -> Result<Vec<(i32, T)>, Fault> {
        let mut pairs = Vec::new();
        while let count @ 1.. = self.block()? {
            pairs.reserve(count.min(1024));
            for _ in 0..count {
                let key = i32::try_from(self.long()?).map_err(|_| "an int is too large")?;
                let value = if are_longs { Datum::Long(self.long()?) } else { Datum::Bytes(self.bytes()?) };
                if let Some(value) = convert(value) {
                    pairs.push((key, value));
                }
            }
        }
        Ok(pairs)
    }

    /// Most of a manifest is its column metrics, which have the first two shapes.
    fn skip_items(&mut self, item: &'a Kind, count: usize, slots: &mut Vec<Datum<'a>>) -> Result<(), Fault> {
        let fields = if let Kind::Record(fields) = item { fields.as_slice() } else { &[] };
        match fields {
            [Field { kind: Kind::Int, .. }, Field { kind: Kind::Long, .. }] => self.skip_numbers(count * 2)?,
            [Field { kind: Kind::Int, .. }, Field { kind: Kind::Bytes, .. }] => {
                let mut rest = Input(self.0);
                for _ in 0..count {
                    rest.long()?;
                    rest.bytes()?;
                }
                self.0 = rest.0;
            }
            _ => {
                for _ in 0..count {
                    let (used, left) = (slots.len(), self.0.len());
                    self.read(item, slots)?;
                    slots.truncate(used);
                    if self.0.len() == left {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// A number ends at a byte without the top bit, so eight bytes hold at most eight ends.
    fn skip_numbers(&mut self, mut count: usize) -> Result<(), Fault> {
        while count >= 8 {
            count -= (!u64::from_le_bytes(self.array()?) & 0x8080_8080_8080_8080).count_ones() as usize;
        }
        while count > 0 {
            let [byte] = self.array()?;
            count -= usize::from(byte < 0x80);
        }
        Ok(())
    }

    #[inline(always)]
    fn long(&mut self) -> Result<i64, Fault> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(i64::from(byte >> 1) ^ -i64::from(byte & 1));
        }
        let mut zigzag = 0_u64;
        for (at, byte) in self.0.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7F) << (7 * at);
            if *byte < 0x80 {
                self.0 = &self.0[at + 1..];
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err("a number has no end")
    }

    #[inline(always)]
    fn bytes(&mut self) -> Result<&'a [u8], Fault> {
        let length = usize::try_from(self.long()?).map_err(|_| "a length is negative")?;
        self.take(length)
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        self.0.split_off(..length).ok_or(CUT_OFF)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(CUT_OFF)?;
        self.0 = rest;
        Ok(*bytes)
    }
}
