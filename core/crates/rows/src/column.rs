//! A column at any depth of structs, and its values in a batch.

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, FieldRef, Fields};
use lakeward_model::{Error, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::arrow_error;

/// It goes by name, so it serves any batch that has its top-level column.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// The structs that hold it, from the top.
    parents: Vec<FieldRef>,
    field: FieldRef,
}

impl Column {
    /// The column with this field id, unless it lies in a list or a map.
    pub fn by_id(fields: &Fields, id: i32) -> Option<Self> {
        fields.iter().find_map(|field| match field.data_type() {
            _ if field_id(field) == Some(id) => Some(Self { parents: Vec::new(), field: field.clone() }),
            DataType::Struct(children) => Self::by_id(children, id).map(|mut column| {
                column.parents.insert(0, field.clone());
                column
            }),
            _ => None,
        })
    }

    /// A name may differ in case if that leaves no doubt. The error is the cause alone.
    pub fn by_name(fields: &Fields, names: &[&str]) -> Result<Self, String> {
        let (first, rest) = names.split_first().ok_or("a column needs a name")?;
        let mut column = Self { parents: Vec::new(), field: find(fields, first, "the table")? };
        for name in rest {
            let DataType::Struct(children) = column.field.data_type() else {
                return Err(format!("{} is not a struct, so it has no field {name}", column.path()));
            };
            let child = find(children, name, &column.path())?;
            column.parents.push(std::mem::replace(&mut column.field, child));
        }
        Ok(column)
    }

    pub fn id(&self) -> Option<i32> {
        field_id(&self.field)
    }

    pub fn field(&self) -> &FieldRef {
        &self.field
    }

    /// The top-level column that holds it, or is it.
    pub fn root(&self) -> &FieldRef {
        self.parents.first().unwrap_or(&self.field)
    }

    pub fn is_nested(&self) -> bool {
        !self.parents.is_empty()
    }

    pub fn path(&self) -> String {
        self.names().map(String::as_str).collect::<Vec<_>>().join(".")
    }

    /// From the top.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.chain().map(|field| field.name())
    }

    /// Null wherever a struct around it is.
    pub fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let absent = || Error::failed(format!("The column {} was not read.", self.path()));
        let mut array = batch.column_by_name(self.root().name()).ok_or_else(absent)?;
        let mut nulls = None;
        for field in self.chain().skip(1) {
            nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
            array = array.as_struct_opt().and_then(|parent| parent.column_by_name(field.name())).ok_or_else(absent)?;
        }
        if nulls.is_none() || *array.data_type() == DataType::Null {
            return Ok(array.clone());
        }
        let nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
        array.to_data().into_builder().nulls(nulls).build().map(make_array).map_err(arrow_error)
    }

    fn chain(&self) -> impl Iterator<Item = &FieldRef> {
        self.parents.iter().chain([&self.field])
    }
}

fn field_id(field: &FieldRef) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

fn find(fields: &Fields, name: &str, owner: &str) -> Result<FieldRef, String> {
    let lower = name.to_lowercase();
    let alike: Vec<_> = fields.iter().filter(|field| field.name().to_lowercase() == lower).collect();
    match (alike.iter().find(|field| field.name() == name), alike.as_slice()) {
        (Some(field), _) | (None, [field]) => Ok((*field).clone()),
        _ => {
            let distance = |field: &FieldRef| strsim::damerau_levenshtein(&field.name().to_lowercase(), &lower);
            let nearest = fields.iter().min_by_key(|field| distance(field));
            let hint = nearest.filter(|field| distance(field) <= name.chars().count().div_ceil(4)).map_or_else(
                || {
                    let names: Vec<_> = fields.iter().take(12).map(|field| field.name().as_str()).collect();
                    format!("it has {}{}", names.join(", "), if fields.len() > 12 { " and more" } else { "" })
                },
                |field| format!("the nearest is {}", field.name()),
            );
            Err(format!("{owner} has no column {name}; {hint}"))
        }
    }
}
