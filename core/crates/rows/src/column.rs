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
    pub fn top_level(field: FieldRef) -> Self {
        Self { parents: Vec::new(), field }
    }

    /// Those that hold single values, at any depth of structs.
    pub fn primitives(fields: &Fields) -> Vec<Self> {
        let mut all = Vec::new();
        for field in fields {
            let DataType::Struct(children) = field.data_type() else {
                all.extend(Some(Self::top_level(field.clone())).filter(Self::is_primitive));
                continue;
            };
            for mut child in Self::primitives(children) {
                child.parents.insert(0, field.clone());
                all.push(child);
            }
        }
        all
    }

    pub fn is_primitive(&self) -> bool {
        !self.field.data_type().is_nested() && !self.field.data_type().is_null()
    }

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

    /// Reads names between commas, like `id, "Unit Price", address.city`. One that is named twice counts once.
    pub fn parse_list(fields: &Fields, text: &str) -> Result<Vec<Self>> {
        let unusable = |cause: String| Error::invalid(format!("Cannot use the columns {}: {cause}.", text.trim()));
        if let Some(field) = fields.iter().find(|field| field.name() == text) {
            return Ok(vec![Self { parents: Vec::new(), field: field.clone() }]);
        }
        let mut columns = Vec::new();
        for path in split_paths(text).map_err(unusable)? {
            let names: Vec<&str> = path.iter().map(String::as_str).collect();
            // The dot may be part of a name.
            let column = Self::by_name(fields, &names)
                .or_else(|cause| Self::by_name(fields, &[&names.join(".")]).map_err(|_| cause))
                .map_err(unusable)?;
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        if columns.is_empty() {
            return Err(Error::invalid("The list of columns is empty. Name them between commas, like id, region."));
        }
        Ok(columns)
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

/// Each path as its names. A name in any of SQL's quotes may hold commas and dots, and its quote if that is doubled.
fn split_paths(text: &str) -> Result<Vec<Vec<String>>, String> {
    let (mut paths, mut path) = (Vec::new(), Vec::new());
    let mut letters = text.chars().peekable();
    loop {
        while letters.next_if(|letter| letter.is_whitespace()).is_some() {}
        let mut name = String::new();
        if let Some(quote) = letters.next_if(|letter| matches!(letter, '"' | '`' | '\'')) {
            loop {
                let letter = letters.next().ok_or_else(|| format!("the quote {quote} is not closed"))?;
                if letter == quote && letters.next_if_eq(&quote).is_none() {
                    break;
                }
                name.push(letter);
            }
            while letters.next_if(|letter| letter.is_whitespace()).is_some() {}
        } else {
            while let Some(letter) = letters.next_if(|letter| !matches!(letter, ',' | '.')) {
                name.push(letter);
            }
            name.truncate(name.trim_end().len());
        }
        let next = letters.next();
        if !matches!(next, None | Some(',' | '.')) {
            return Err(format!("a comma must follow {name}"));
        }
        path.push(name);
        if next != Some('.') {
            let whole = std::mem::take(&mut path);
            if whole != [""] {
                paths.push(whole);
            }
        }
        if next.is_none() {
            return Ok(paths);
        }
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

#[cfg(test)]
mod tests {
    use arrow_schema::Field;

    use super::*;

    fn parsed(text: &str) -> Result<String> {
        let plain = |name: &str| Field::new(name, DataType::Int32, true);
        let mut fields = Vec::from(["id", "Unit Price", "a,b", "x.y", "order", "it\"s"].map(plain));
        fields.push(Field::new_struct("address", vec![plain("city")], true));
        let columns = Column::parse_list(&fields.into(), text)?;
        Ok(columns.iter().map(Column::path).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn a_list_takes_any_case_spaces_and_quotes() {
        for (text, paths) in [
            (" ID , order,id,", "id|order"),
            ("unit price, `a,b`, 'id'", "Unit Price|a,b|id"),
            ("a,b", "a,b"),
            (r#"x.y, "Address" . city, "it""s""#, "x.y|address.city|it\"s"),
        ] {
            assert_eq!(parsed(text).as_deref(), Ok(paths));
        }
    }

    #[test]
    fn a_bad_list_names_its_fault() {
        for (text, fault) in
            [("id, ordr", "the nearest is order"), ("\"id", "not closed"), ("`id` order", "a comma"), (" , ", "empty")]
        {
            assert!(parsed(text).unwrap_err().message.contains(fault), "{text}");
        }
    }
}
