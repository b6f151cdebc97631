//! Iceberg's names, types and values as Avro has them.

use std::fmt::Write;

use apache_avro::types::Value as Avro;
use serde_json::{Value as Json, json};

use crate::spec::{
    schema::Primitive,
    value::{Encoding, Value},
};

/// Gives a record's field a legal name that none of the `earlier` ones has.
pub(crate) fn name_field(field: &mut Json, name: &str, earlier: &[Json]) {
    let mut legal = avro_name(name);
    while earlier.iter().any(|other| other["name"] == legal) {
        legal.push('_');
    }
    if legal != name {
        field["iceberg-field-name"] = name.into();
    }
    field["name"] = legal.into();
}

/// Escapes what Avro forbids in a name, the way Java does.
fn avro_name(name: &str) -> String {
    let escaped = name.chars().fold(String::new(), |mut legal, c| {
        if c.is_ascii_alphanumeric() || c == '_' {
            legal.push(c);
        } else {
            let _ = write!(legal, "_x{:X}", u32::from(c));
        }
        legal
    });
    if name.starts_with(|c: char| !c.is_ascii_digit()) { escaped } else { format!("_{escaped}") }
}

/// The field's `id` keeps the names of fixed types apart.
pub(crate) fn primitive_type(kind: &Primitive, id: i32) -> Option<Json> {
    let fixed = |size: usize| json!({"type": "fixed", "name": format!("fixed_{id}"), "size": size});
    Some(match kind {
        Primitive::Boolean
        | Primitive::Int
        | Primitive::Long
        | Primitive::Float
        | Primitive::Double
        | Primitive::String => kind.to_string().into(),
        Primitive::Binary => "bytes".into(),
        Primitive::Date => json!({"type": "int", "logicalType": "date"}),
        Primitive::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Primitive::Timestamp { zoned, nanos } => {
            let logical = if *nanos { "timestamp-nanos" } else { "timestamp-micros" };
            json!({"type": "long", "logicalType": logical, "adjust-to-utc": zoned})
        }
        Primitive::Fixed(length) => fixed((*length).into()),
        Primitive::Uuid => {
            let mut uuid = fixed(16);
            uuid["logicalType"] = "uuid".into();
            uuid
        }
        Primitive::Decimal { precision, scale } => {
            let mut decimal = fixed(decimal_bytes(*precision));
            decimal["logicalType"] = "decimal".into();
            decimal["precision"] = (*precision).into();
            decimal["scale"] = (*scale).into();
            decimal
        }
        Primitive::Opaque(_) => return None,
    })
}

/// A value that does not fit its type comes out as one that the encoder rejects.
pub(crate) fn primitive_value(value: &Value, kind: &Primitive) -> Avro {
    match (value, kind) {
        (Value::Boolean(flag), _) => Avro::Boolean(*flag),
        (Value::Long(number), Primitive::Int | Primitive::Date) => i32::try_from(*number).map_or(Avro::Null, Avro::Int),
        (Value::Long(number), _) => Avro::Long(*number),
        (Value::Double(number), Primitive::Float) => Avro::Float(number.get() as f32),
        (Value::Double(number), _) => Avro::Double(number.get()),
        (Value::Decimal(unscaled), Primitive::Decimal { precision, .. }) => {
            let size = decimal_bytes(*precision).max(value.to_bytes(kind).len());
            Avro::Fixed(size, unscaled.to_be_bytes()[16 - size..].to_vec())
        }
        (Value::Decimal(_), _) => Avro::Null,
        (Value::String(text), _) => Avro::String(text.clone()),
        (Value::Bytes(bytes), Primitive::Binary) => Avro::Bytes(bytes.clone()),
        (Value::Bytes(bytes), _) => Avro::Fixed(bytes.len(), bytes.clone()),
    }
}

/// The fewest bytes that hold any unscaled value of this precision, with its sign.
fn decimal_bytes(precision: u8) -> usize {
    ((10_u128.pow(precision.into()) - 1).ilog2() as usize + 2).div_ceil(8)
}
