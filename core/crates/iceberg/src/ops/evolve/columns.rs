//! Edits a schema in its JSON form, so that keys which Lakeward does not know survive.
//! Errors are the rule that the change breaks.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::parse::{Path, Place};
use crate::spec::{
    schema::{Field, Primitive, Schema, Type},
    value::{Encoding, Value},
};

pub(super) struct Columns {
    pub(super) json: Json,
    /// The same, typed.
    pub(super) schema: Schema,
    pub(super) last_id: i32,
}

/// A column, and where it lies.
pub(super) struct Found {
    pub(super) field: Field,
    /// Of the JSON array that lists it, with its position there. A list's element and a map's key and value have none.
    listed: Option<(String, usize)>,
    /// Of its type, and of the flag that makes it required.
    kind: String,
    required: String,
    in_key: bool,
}

impl Columns {
    pub(super) fn new(json: Json, last_id: i32) -> Result<Self, String> {
        let schema = Schema::deserialize(&json).map_err(|cause| cause.to_string())?;
        Ok(Self { last_id: last_id.max(schema.highest_field_id()), json, schema })
    }

    /// A name may differ in case. Below a list or a map, `element` and `value` may be left out.
    pub(super) fn find(&self, path: &[String]) -> Result<Found, String> {
        let root = Field {
            id: -1,
            name: String::new(),
            required: true,
            kind: Type::Struct(self.schema.fields.clone()),
            doc: None,
            initial_default: None,
            write_default: None,
        };
        let mut found =
            Found { field: root, listed: None, kind: String::new(), required: String::new(), in_key: false };
        for (depth, name) in path.iter().enumerate() {
            let child = found.child(name).or_else(|| found.contents()?.child(name));
            found = child.ok_or_else(|| {
                let names: Vec<_> =
                    found.field.kind.children().iter().take(12).map(|field| field.name.as_str()).collect();
                let owner = if depth == 0 { "the table".to_owned() } else { path[..depth].join(".") };
                format!(
                    "{owner} has no column {name}{}",
                    if names.is_empty() { String::new() } else { format!("; it has {}", names.join(", ")) }
                )
            })?;
        }
        Ok(found)
    }

    pub(super) fn add(&mut self, path: &Path, mut field: Json, place: Option<&Place>) -> Result<(), String> {
        let (name, parents) = path.split_last().ok_or("a column needs a name")?;
        let parent = self.find(parents)?;
        let parent = parent.contents().unwrap_or(parent).changeable()?;
        let Type::Struct(siblings) = &parent.field.kind else {
            return Err(format!("{} is not a struct, so it cannot have fields", parents.join(".")));
        };
        ensure_free(siblings, name)?;
        field["name"] = name.as_str().into();
        number_fields(&mut field, &mut self.last_id);
        let position = place.map_or(Ok(siblings.len()), |place| position(siblings, place))?;
        ensure_distinct(&[Field::deserialize(&field).map_err(|cause| cause.to_string())?])?;
        self.edit(&format!("{}/fields", parent.kind), |fields| {
            fields.as_array_mut().into_iter().for_each(|fields| fields.insert(position, field.clone()))
        })
    }

    pub(super) fn drop(&mut self, path: &Path) -> Result<(), String> {
        let (list, position, siblings) = self.siblings(path)?;
        if siblings.len() == 1 {
            return Err("a table and a struct must keep at least one column".to_owned());
        }
        self.edit(&list, |fields| fields.as_array_mut().into_iter().for_each(|fields| _ = fields.remove(position)))
    }

    pub(super) fn rename(&mut self, path: &Path, name: &str) -> Result<(), String> {
        let (list, position, mut siblings) = self.siblings(path)?;
        siblings.remove(position);
        ensure_free(&siblings, name)?;
        self.edit(&list, |fields| fields[position]["name"] = name.into())
    }

    pub(super) fn comment(&mut self, path: &Path, doc: &str) -> Result<(), String> {
        let (list, position, _) = self.siblings(path)?;
        self.edit(&list, |fields| match (&mut fields[position], doc) {
            (Json::Object(field), "") => _ = field.shift_remove("doc"),
            (field, _) => field["doc"] = doc.into(),
        })
    }

    pub(super) fn relocate(&mut self, path: &Path, place: &Place) -> Result<(), String> {
        let (list, from, mut siblings) = self.siblings(path)?;
        siblings.remove(from);
        let to = position(&siblings, place)?;
        self.edit(&list, |fields| {
            if let Json::Array(fields) = fields {
                let field = fields.remove(from);
                fields.insert(to, field);
            }
        })
    }

    pub(super) fn widen(&mut self, path: &Path, wider: &Json) -> Result<(), String> {
        let found = self.find(path)?.changeable()?;
        let wanted = Type::try_from(wider.clone())?;
        if !found.field.kind.primitive().zip(wanted.primitive()).is_some_and(|(from, to)| from.promotes_to(to)) {
            return Err(format!(
                "{} cannot become {wanted}; a type can only widen from int to long, from float to double, or to a decimal with more digits and the same scale",
                found.field.kind
            ));
        }
        self.edit(&found.kind, |kind| *kind = wider.clone())
    }

    pub(super) fn require(&mut self, path: &Path, required: bool) -> Result<(), String> {
        let found = self.find(path)?.changeable()?;
        if required && !found.field.required {
            return Err("an optional column cannot become required, since existing rows may hold nulls".to_owned());
        }
        self.edit(&found.required, |flag| *flag = required.into())
    }

    pub(super) fn identify(&mut self, paths: &[Path]) -> Result<(), String> {
        let ids = paths.iter().map(|path| Ok(self.find(path)?.field.id)).collect::<Result<Vec<_>, String>>()?;
        self.edit("", |schema| schema["identifier-field-ids"] = ids.clone().into())
    }

    pub(super) fn unidentify(&mut self, paths: &[Path]) -> Result<(), String> {
        let mut ids = self.schema.identifier_field_ids.clone().unwrap_or_default();
        for path in paths {
            let id = self.find(path)?.field.id;
            let position = ids.iter().position(|listed| *listed == id);
            ids.remove(position.ok_or_else(|| format!("{} is not an identifier field", path.join(".")))?);
        }
        self.edit("", |schema| schema["identifier-field-ids"] = ids.into())
    }

    pub(super) fn ensure_identifiers_hold(&self) -> Result<(), String> {
        let all = self.schema.walk();
        let placed = |id: i32| all.iter().find(|placed| placed.field.id == id);
        for id in self.schema.identifier_field_ids.iter().flatten() {
            let column =
                placed(*id).ok_or("an identifier field cannot be dropped; set other identifier fields first")?;
            let is_required =
                std::iter::successors(Some(column), |inner| placed(inner.parent?)).all(|placed| placed.field.required);
            if !is_required
                || column.repeated
                || matches!(
                    column.field.kind.primitive(),
                    None | Some(Primitive::Float | Primitive::Double | Primitive::Opaque(_))
                )
            {
                return Err(format!(
                    "the identifier field {} must be required, lie in no list or map, and have a primitive type other than float and double",
                    column.path
                ));
            }
        }
        Ok(())
    }

    /// Where the column is listed, its position, and the list.
    fn siblings(&self, path: &Path) -> Result<(String, usize, Vec<Field>), String> {
        let (list, position) = self
            .find(path)?
            .changeable()?
            .listed
            .ok_or("a list's element and a map's value can only be widened or made optional")?;
        let fields = self.json.pointer(&list).and_then(|fields| Vec::deserialize(fields).ok()).unwrap_or_default();
        Ok((list, position, fields))
    }

    fn edit(&mut self, pointer: &str, edit: impl FnOnce(&mut Json)) -> Result<(), String> {
        edit(self.json.pointer_mut(pointer).ok_or("the schema does not spell that column out")?);
        *self = Self::new(self.json.take(), self.last_id)?;
        Ok(())
    }
}

impl Found {
    fn child(&self, name: &str) -> Option<Self> {
        let children = self.field.kind.children();
        let position = children
            .iter()
            .position(|child| child.name == name)
            .or_else(|| children.iter().position(|child| child.name.to_lowercase() == name.to_lowercase()))?;
        let (field, own) = (children[position].clone(), &self.kind);
        Some(match self.field.kind {
            Type::Struct(_) => Self {
                field,
                listed: Some((format!("{own}/fields"), position)),
                kind: format!("{own}/fields/{position}/type"),
                required: format!("{own}/fields/{position}/required"),
                in_key: self.in_key,
            },
            _ => Self {
                listed: None,
                kind: format!("{own}/{}", field.name),
                required: format!("{own}/{}-required", field.name),
                in_key: self.in_key || field.name == "key",
                field,
            },
        })
    }

    /// A list's element or a map's value.
    fn contents(&self) -> Option<Self> {
        match self.field.kind {
            Type::List(_) => self.child("element"),
            Type::Map(_) => self.child("value"),
            _ => None,
        }
    }

    fn changeable(self) -> Result<Self, String> {
        if self.in_key {
            Err("a map's keys cannot change, since that could make two of them equal".to_owned())
        } else {
            Ok(self)
        }
    }
}

/// Gives fresh ids to a field and to all that it holds.
pub(in crate::ops) fn number_fields(json: &mut Json, last_id: &mut i32) {
    for key in ["id", "element-id", "key-id", "value-id"] {
        if let Some(id) = json.get_mut(key) {
            *last_id += 1;
            *id = (*last_id).into();
        }
    }
    match json {
        Json::Object(parts) => parts
            .iter_mut()
            .filter(|(key, _)| !key.ends_with("default"))
            .for_each(|(_, part)| number_fields(part, last_id)),
        Json::Array(fields) => fields.iter_mut().for_each(|field| number_fields(field, last_id)),
        _ => {}
    }
}

/// A default as the specification writes it for this type.
pub(super) fn default_json(text: &str, kind: &Json) -> Result<Json, String> {
    let kind = kind.as_str().map(Primitive::named).ok_or("only a column of a primitive type can have a default")?;
    let json = match &kind {
        Primitive::Boolean | Primitive::Int | Primitive::Long | Primitive::Float | Primitive::Double => {
            serde_json::from_str(text).unwrap_or_default()
        }
        Primitive::Decimal { scale, .. } => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            json!(format!("{whole}.{fraction:0<width$}", width = usize::from(*scale)).trim_end_matches('.'))
        }
        Primitive::Timestamp { zoned, .. } => {
            let iso = text.replacen(' ', "T", 1);
            json!(if *zoned && !iso.ends_with("+00:00") { format!("{}+00:00", iso.trim_end_matches('Z')) } else { iso })
        }
        _ => json!(text),
    };
    let fits = |value: &Value| match (value, &kind) {
        (Value::Long(number), Primitive::Int) => i32::try_from(*number).is_ok(),
        (Value::Decimal(unscaled), Primitive::Decimal { precision, scale }) => {
            unscaled.unsigned_abs() < 10_u128.pow((*precision).into())
                && text.split_once('.').is_none_or(|(_, fraction)| fraction.len() <= usize::from(*scale))
        }
        (Value::Bytes(bytes), Primitive::Fixed(length)) => bytes.len() == usize::from(*length),
        _ => true,
    };
    Value::from_json(&json, &kind)
        .filter(fits)
        .map(|_| json)
        .ok_or_else(|| format!("{text} is not a value of the type {kind}"))
}

/// Spark ignores case, and could not tell the two apart.
fn ensure_free(siblings: &[Field], name: &str) -> Result<(), String> {
    match siblings.iter().find(|sibling| sibling.name.to_lowercase() == name.to_lowercase()) {
        Some(sibling) => Err(format!("there is a column {} already", sibling.name)),
        None => Ok(()),
    }
}

/// At every depth.
pub(in crate::ops) fn ensure_distinct(fields: &[Field]) -> Result<(), String> {
    fields.iter().enumerate().try_for_each(|(at, field)| {
        ensure_free(&fields[..at], &field.name).and_then(|()| ensure_distinct(field.kind.children()))
    })
}

fn position(siblings: &[Field], place: &Place) -> Result<usize, String> {
    let Place::After(name) = place else { return Ok(0) };
    let found = siblings.iter().position(|sibling| sibling.name.to_lowercase() == name.to_lowercase());
    found.map(|position| position + 1).ok_or_else(|| format!("there is no other column {name} at the same level"))
}
