//! How the columns of two versions of a table correspond, and in which types their rows can be compared.

use arrow_schema::DataType;

use crate::linear::{Definition, Field, Kind};

impl Definition {
    /// Its own columns, in types that also hold the values which they have under `other`: the wider of the two, or else text.
    #[must_use]
    pub fn holding(&self, other: &Self) -> Self {
        Self { fields: all_holding(&self.fields, &other.fields), ..self.clone() }
    }

    /// Whether what a file of this version records of a leaf also bounds that leaf of another version.
    pub(crate) fn measures_alike(&self, path: &[&Field]) -> bool {
        let mut siblings = self.fields.as_slice();
        for field in path {
            let Some(own) = field.counterpart(siblings) else { return true };
            let is_alike = match (&own.kind, &field.kind) {
                (Kind::Primitive(_, own), Kind::Primitive(_, wanted)) => is_widening(own, wanted),
                (Kind::Struct(_), Kind::Struct(_)) => true,
                _ => false,
            };
            if !is_alike || own.stored_name != field.stored_name {
                return false;
            }
            siblings = own.children();
        }
        true
    }
}

impl Field {
    /// The same column in another version: by its name in files, or else, as after a table was replaced, by its own.
    fn counterpart<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        let by_stored_name = others.iter().find(|other| other.stored_name == self.stored_name);
        by_stored_name.or_else(|| others.iter().find(|other| other.name.to_lowercase() == self.name.to_lowercase()))
    }

    /// With the names and ids by which it is found in the files of another version, where its siblings were `others`.
    pub(crate) fn stored_among(&self, others: &[Self]) -> Self {
        let Some(own) = self.counterpart(others) else { return self.clone() };
        let inner = |field: &Self| field.stored_among(own.children());
        let kind = match &self.kind {
            Kind::Primitive(..) => self.kind.clone(),
            Kind::Struct(children) => Kind::Struct(children.iter().map(inner).collect()),
            Kind::List(element) => Kind::List(Box::new(inner(element))),
            Kind::Map(pair) => Kind::Map(Box::new(pair.each_ref().map(inner))),
        };
        Self { id: own.id, stored_name: own.stored_name.clone(), kind, ..self.clone() }
    }

    fn holding(&self, other: &Self) -> Self {
        let kind = match (&self.kind, &other.kind) {
            (_, Kind::Primitive(_, DataType::Null)) => self.kind.clone(),
            (Kind::Primitive(_, DataType::Null), _) => other.kind.clone(),
            (Kind::Primitive(_, own), Kind::Primitive(_, theirs)) if is_widening(theirs, own) => self.kind.clone(),
            (Kind::Primitive(_, own), Kind::Primitive(_, theirs)) if is_widening(own, theirs) => other.kind.clone(),
            (Kind::Struct(own), Kind::Struct(theirs)) => Kind::Struct(all_holding(own, theirs)),
            (Kind::List(own), Kind::List(theirs)) => Kind::List(Box::new(own.holding(theirs))),
            (Kind::Map(own), Kind::Map(theirs)) => Kind::Map(Box::new([0, 1].map(|at| own[at].holding(&theirs[at])))),
            _ => Kind::Primitive("string".to_owned(), DataType::Utf8),
        };
        Self { kind, ..self.clone() }
    }
}

fn all_holding(fields: &[Field], others: &[Field]) -> Vec<Field> {
    let holding = |field: &Field| match field.counterpart(others) {
        Some(other) => field.holding(other),
        None => field.clone(),
    };
    fields.iter().map(holding).collect()
}

/// Delta's type widening and Hudi's promotion of numbers, and no change at all.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    use DataType as D;
    let whole_digits = |precision: &u8, scale: &i8| i16::from(*precision) - i16::from(*scale);
    match (from, to) {
        (D::Float32, D::Float64) | (D::Date32, D::Timestamp(_, None)) => true,
        (D::Decimal128(precision, scale), D::Decimal128(wider, finer)) => {
            scale <= finer && whole_digits(precision, scale) <= whole_digits(wider, finer)
        }
        (D::Int8, D::Decimal128(precision, scale)) => whole_digits(precision, scale) >= 3,
        (D::Int16, D::Decimal128(precision, scale)) => whole_digits(precision, scale) >= 5,
        (D::Int32, D::Decimal128(precision, scale)) => whole_digits(precision, scale) >= 10,
        (D::Int64, D::Decimal128(precision, scale)) => whole_digits(precision, scale) >= 19,
        _ if from.is_integer() && to.is_integer() => from.primitive_width() <= to.primitive_width(),
        _ => from == to || (from.is_integer() && to.is_floating()),
    }
}
