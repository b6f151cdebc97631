//! Thrift's binary protocol, on untyped values. Generated types would drop the fields of a newer
//! metastore, and a table that is written back must keep them.

use std::{
    collections::BTreeMap,
    io,
    io::{BufReader, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

const VERSION: u32 = 0x8001_0000;
const CALL: u32 = 1;
const EXCEPTION: u32 = 3;
const DEEPEST: usize = 32;

const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
pub(crate) const I32: u8 = 8;
const I64: u8 = 10;
pub(crate) const STRING: u8 = 11;
pub(crate) const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// A number or a boolean: its type, and its bytes.
    Fixed(u8, Vec<u8>),
    String(Vec<u8>),
    Struct(BTreeMap<i16, Value>),
    Map([u8; 2], Vec<(Value, Value)>),
    /// A list or a set, and the type of its elements.
    List([u8; 2], Vec<Value>),
}

pub(crate) enum Fault {
    /// No answer came, so the call may or may not have been carried out.
    Transport(io::Error),
    /// An exception by its position in the method's declaration, or 0 for an undeclared one.
    Thrown(i16, String),
}

pub(crate) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub(crate) fn open(address: &str, timeout: Duration) -> io::Result<Self> {
        let mut outcome = Err(io::ErrorKind::NotFound.into());
        for address in address.to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream: TcpStream = outcome?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Arguments count from 1. A method without a result gives an empty struct.
    pub(crate) fn call(&mut self, method: &str, arguments: Vec<Value>) -> Result<Value, Fault> {
        let mut message = (VERSION | CALL).to_be_bytes().to_vec();
        for part in [Value::from(method), Value::from(0), Value::Struct((1..).zip(arguments).collect())] {
            part.write(&mut message);
        }
        let (kind, mut result) =
            self.0.get_mut().write_all(&message).and_then(|()| self.reply()).map_err(Fault::Transport)?;
        match &mut result {
            _ if kind == EXCEPTION => Err(Fault::Thrown(0, result.text(1).unwrap_or_default())),
            Value::Struct(fields) => match fields.pop_first() {
                Some((0, value)) => Ok(value),
                Some((position, exception)) => Err(Fault::Thrown(position, exception.text(1).unwrap_or_default())),
                None => Ok(result),
            },
            _ => Ok(result),
        }
    }

    fn reply(&mut self) -> io::Result<(u32, Value)> {
        let header = u32::from_be_bytes(array(&mut self.0)?);
        if header & 0xFFFF_0000 != VERSION {
            return Err(io::Error::other("it does not speak Thrift's plain binary protocol"));
        }
        Value::read(&mut self.0, STRING, 0)?;
        Value::read(&mut self.0, I32, 0)?;
        Ok((header & 0xFF, Value::read(&mut self.0, STRUCT, 0)?))
    }
}

fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// Memory follows the bytes that arrive, not the length that is claimed.
fn bytes(input: &mut impl Read, length: u32) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = input.take(length.into()).read_to_end(&mut bytes)?;
    if read == length as usize { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

impl Value {
    pub(crate) fn of(fields: impl IntoIterator<Item = (i16, Self)>) -> Self {
        Self::Struct(fields.into_iter().collect())
    }

    pub(crate) fn list(element: u8, items: impl IntoIterator<Item = Self>) -> Self {
        Self::List([LIST, element], items.into_iter().collect())
    }

    pub(crate) fn field(&self, id: i16) -> Option<&Self> {
        if let Self::Struct(fields) = self { fields.get(&id) } else { None }
    }

    pub(crate) fn set(&mut self, id: i16, value: Self) {
        if let Self::Struct(fields) = self {
            fields.insert(id, value);
        }
    }

    pub(crate) fn text(&self, id: i16) -> Option<String> {
        self.field(id)?.as_text()
    }

    pub(crate) fn as_text(&self) -> Option<String> {
        if let Self::String(bytes) = self { Some(String::from_utf8_lossy(bytes).into_owned()) } else { None }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(_, items) = self { items } else { &[] }
    }

    pub(crate) fn texts(&self, id: i16) -> BTreeMap<String, String> {
        let Some(Self::Map(_, pairs)) = self.field(id) else { return BTreeMap::new() };
        pairs.iter().filter_map(|(key, value)| key.as_text().zip(value.as_text())).collect()
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Fixed(kind, _) | Self::List([kind, _], _) => *kind,
            Self::String(_) => STRING,
            Self::Struct(_) => STRUCT,
            Self::Map(..) => MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let count = |count: usize| (count as u32).to_be_bytes();
        match self {
            Self::Fixed(_, bytes) => out.extend(bytes),
            Self::String(bytes) => out.extend(count(bytes.len()).iter().chain(bytes)),
            Self::Struct(fields) => {
                for (id, value) in fields {
                    out.extend([value.kind()].into_iter().chain(id.to_be_bytes()));
                    value.write(out);
                }
                out.push(0);
            }
            Self::Map(kinds, pairs) => {
                out.extend(kinds.iter().copied().chain(count(pairs.len())));
                pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|part| part.write(out));
            }
            Self::List([_, element], items) => {
                out.extend([*element].into_iter().chain(count(items.len())));
                items.iter().for_each(|item| item.write(out));
            }
        }
    }

    fn read<R: Read>(input: &mut R, kind: u8, depth: usize) -> io::Result<Self> {
        let count = |input: &mut R| array(input).map(u32::from_be_bytes);
        let inner = |input: &mut R, kind| Self::read(input, kind, depth + 1);
        Ok(match kind {
            _ if depth > DEEPEST => return Err(io::Error::other("its answer is nested too deeply")),
            BOOL | BYTE => Self::Fixed(kind, bytes(input, 1)?),
            I16 => Self::Fixed(kind, bytes(input, 2)?),
            I32 => Self::Fixed(kind, bytes(input, 4)?),
            DOUBLE | I64 => Self::Fixed(kind, bytes(input, 8)?),
            STRING => Self::String(count(input).and_then(|length| bytes(input, length))?),
            STRUCT => {
                let mut fields = BTreeMap::new();
                while let [kind @ 1..=u8::MAX] = array(input)? {
                    fields.insert(i16::from_be_bytes(array(input)?), inner(input, kind)?);
                }
                Self::Struct(fields)
            }
            MAP => {
                let [key, value] = array(input)?;
                Self::Map(
                    [key, value],
                    (0..count(input)?)
                        .map(|_| Ok((inner(input, key)?, inner(input, value)?)))
                        .collect::<io::Result<_>>()?,
                )
            }
            SET | LIST => {
                let [element] = array(input)?;
                Self::List(
                    [kind, element],
                    (0..count(input)?).map(|_| inner(input, element)).collect::<io::Result<_>>()?,
                )
            }
            _ => return Err(io::Error::other(format!("its answer has the unknown type {kind}"))),
        })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Fixed(I32, number.to_be_bytes().into())
    }
}

impl From<BTreeMap<String, String>> for Value {
    fn from(pairs: BTreeMap<String, String>) -> Self {
        Self::Map([STRING; 2], pairs.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Field 1 is "ab", field 99 a set of one 16-bit number.
    const WIRE: &[u8] = b"\x0B\0\x01\0\0\0\x02ab\x0E\0\x63\x06\0\0\0\x01\x12\x34\0";

    #[test]
    fn an_unknown_field_is_written_back_as_it_came() {
        let (value, mut written) = (Value::read(&mut &*WIRE, STRUCT, 0).unwrap(), Vec::new());
        value.write(&mut written);
        assert_eq!((value.text(1).as_deref(), written.as_slice()), (Some("ab"), WIRE));
    }

    #[test]
    fn a_cut_overlong_or_bottomless_answer_is_an_error() {
        assert!((0..WIRE.len()).all(|end| Value::read(&mut &WIRE[..end], STRUCT, 0).is_err()));
        assert!(Value::read(&mut &b"\x08\xFF\xFF\xFF\xFF"[..], LIST, 0).is_err());
        assert!(Value::read(&mut b"\x0C\0\x01".repeat(100_000).as_slice(), STRUCT, 0).is_err());
    }
}
