//! Types, fields and schemas, read from their JSON form.

use std::fmt;

use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Schema {
    #[serde(default)]
    pub(crate) schema_id: i32,
    pub(crate) fields: Vec<Field>,
    #[serde(default)]
    pub(crate) identifier_field_ids: Option<Vec<i32>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Field {
    pub(crate) id: i32,
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) required: bool,
    #[serde(rename = "type")]
    pub(crate) kind: Type,
    pub(crate) doc: Option<String>,
    pub(crate) initial_default: Option<Json>,
    pub(crate) write_default: Option<Json>,
}

/// A list's element and a map's key and value are fields, so that one walk serves every depth.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Json")]
pub(crate) enum Type {
    Primitive(Primitive),
    Struct(Vec<Field>),
    List(Box<Field>),
    Map(Box<[Field; 2]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Primitive {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    Timestamp {
        zoned: bool,
        nanos: bool,
    },
    String,
    Uuid,
    Fixed(u16),
    Binary,
    /// `variant`, `geometry`, `geography`, `unknown` and types still to come: never compared or written.
    Opaque(String),
}

/// A field with its place in the schema.
#[derive(Clone, Debug)]
pub(crate) struct Placed<'a> {
    pub(crate) field: &'a Field,
    pub(crate) path: String,
    pub(crate) parent: Option<i32>,
    /// The position among its siblings at each level, from the top.
    pub(crate) positions: Vec<usize>,
    /// It lies inside a list or a map.
    pub(crate) repeated: bool,
}

/// Every field at every depth, each parent before its children.
pub(crate) fn walk(fields: &[Field]) -> Vec<Placed<'_>> {
    fn visit<'a>(fields: &'a [Field], parent: Option<&Placed<'a>>, all: &mut Vec<Placed<'a>>) {
        for (position, field) in fields.iter().enumerate() {
            let placed = Placed {
                field,
                path: parent.map_or_else(|| field.name.clone(), |parent| format!("{}.{}", parent.path, field.name)),
                parent: parent.map(|parent| parent.field.id),
                positions: parent.iter().flat_map(|parent| &parent.positions).copied().chain([position]).collect(),
                repeated: parent.is_some_and(|p| p.repeated || !matches!(p.field.kind, Type::Struct(_))),
            };
            all.push(placed.clone());
            visit(field.kind.children(), Some(&placed), all);
        }
    }
    let mut all = Vec::new();
    visit(fields, None, &mut all);
    all
}

impl Schema {
    pub(crate) fn walk(&self) -> Vec<Placed<'_>> {
        walk(&self.fields)
    }

    pub(crate) fn field(&self, id: i32) -> Option<&Field> {
        fn search(fields: &[Field], id: i32) -> Option<&Field> {
            fields.iter().find_map(|field| if field.id == id { Some(field) } else { search(field.kind.children(), id) })
        }
        search(&self.fields, id)
    }

    pub(crate) fn placed(&self, id: i32) -> Option<Placed<'_>> {
        self.walk().into_iter().find(|placed| placed.field.id == id)
    }

    pub(crate) fn highest_field_id(&self) -> i32 {
        self.walk().iter().map(|placed| placed.field.id).max().unwrap_or(0)
    }

    pub(crate) fn is_identifier(&self, id: i32) -> bool {
        self.identifier_field_ids.as_ref().is_some_and(|ids| ids.contains(&id))
    }
}

impl Field {
    /// The same field, taking nulls at every depth but in a map's keys.
    pub(crate) fn optional(&self) -> Self {
        let kind = match &self.kind {
            Type::Primitive(_) => self.kind.clone(),
            Type::Struct(children) => Type::Struct(children.iter().map(Self::optional).collect()),
            Type::List(element) => Type::List(Box::new(element.optional())),
            Type::Map(pair) => Type::Map(Box::new([pair[0].clone(), pair[1].optional()])),
        };
        Self { required: false, kind, ..self.clone() }
    }

    /// The same field with only the structs that lead to `id`, if any do.
    pub(crate) fn narrowed_to(&self, id: i32) -> Option<Self> {
        match &self.kind {
            _ if self.id == id => Some(self.clone()),
            Type::Struct(children) => {
                let child = children.iter().find_map(|child| child.narrowed_to(id))?;
                Some(Self { kind: Type::Struct(vec![child]), ..self.clone() })
            }
            _ => None,
        }
    }
}

impl Type {
    pub(crate) fn children(&self) -> &[Field] {
        match self {
            Self::Primitive(_) => &[],
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(key_and_value) => &**key_and_value,
        }
    }

    pub(crate) fn primitive(&self) -> Option<&Primitive> {
        if let Self::Primitive(primitive) = self { Some(primitive) } else { None }
    }
}

impl TryFrom<Json> for Type {
    type Error = String;

    fn try_from(mut json: Json) -> Result<Self, String> {
        if let Some(name) = json.as_str() {
            return Ok(Self::Primitive(Primitive::named(name)));
        }
        let kind = json["type"].as_str().unwrap_or_default().to_owned();
        let mut child = |name: &str| -> Result<Field, String> {
            let id = json[format!("{name}-id")].as_i64().and_then(|id| i32::try_from(id).ok());
            Ok(Field {
                id: id.ok_or_else(|| format!("a {kind} has no {name}-id"))?,
                name: name.to_owned(),
                required: name == "key" || json[format!("{name}-required")] == true,
                kind: json[name].take().try_into()?,
                doc: None,
                initial_default: None,
                write_default: None,
            })
        };
        match kind.as_str() {
            "list" => Ok(Self::List(Box::new(child("element")?))),
            "map" => Ok(Self::Map(Box::new([child("key")?, child("value")?]))),
            "struct" => {
                serde_json::from_value(json["fields"].take()).map(Self::Struct).map_err(|cause| cause.to_string())
            }
            _ => Err(format!("{json} is not a type")),
        }
    }
}

impl Primitive {
    const SIMPLE: [Self; 14] = [
        Self::Boolean,
        Self::Int,
        Self::Long,
        Self::Float,
        Self::Double,
        Self::Date,
        Self::Time,
        Self::Timestamp { zoned: false, nanos: false },
        Self::Timestamp { zoned: true, nanos: false },
        Self::Timestamp { zoned: false, nanos: true },
        Self::Timestamp { zoned: true, nanos: true },
        Self::String,
        Self::Uuid,
        Self::Binary,
    ];

    pub(crate) fn named(name: &str) -> Self {
        let plain = name.to_lowercase().replace(' ', "");
        let fixed = || plain.strip_prefix("fixed[")?.strip_suffix(']')?.parse().ok().map(Self::Fixed);
        let decimal = || {
            let (precision, scale) = plain.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision).then_some(Self::Decimal { precision, scale })
        };
        let simple = Self::SIMPLE.into_iter().find(|primitive| primitive.to_string() == plain);
        simple.or_else(fixed).or_else(decimal).unwrap_or_else(|| Self::Opaque(name.to_owned()))
    }

    /// The promotions that every format version allows.
    pub(crate) fn promotes_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Int, Self::Long) | (Self::Float, Self::Double) => true,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: more, scale: same }) => {
                precision <= more && scale == same
            }
            _ => self == wider,
        }
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision}, {scale})"),
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp { zoned: false, nanos: false } => "timestamp",
            Self::Timestamp { zoned: true, nanos: false } => "timestamptz",
            Self::Timestamp { zoned: false, nanos: true } => "timestamp_ns",
            Self::Timestamp { zoned: true, nanos: true } => "timestamptz_ns",
            Self::String => "string",
            Self::Uuid => "uuid",
            Self::Fixed(length) => return write!(f, "fixed[{length}]"),
            Self::Binary => "binary",
            Self::Opaque(name) => name,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Primitive(primitive) => primitive.fmt(f),
            Self::Struct(_) => f.write_str("struct"),
            Self::List(_) => f.write_str("list"),
            Self::Map(_) => f.write_str("map"),
        }
    }
}
