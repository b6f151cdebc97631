//! A decoded record, whose fields are asked for by id.

use super::{
    binary::{Datum, Input},
    damaged,
    schema::{Field, Kind},
};

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    fields: &'a [Field],
    values: &'a [Datum<'a>],
    /// Where the records within it have their values.
    slots: &'a [Datum<'a>],
}

impl<'a> Record<'a> {
    pub(super) fn of(datum: Datum<'a>, slots: &'a [Datum<'a>]) -> Option<Self> {
        let Datum::Record(fields, start) = datum else { return None };
        Some(Self { fields, values: &slots[start..start + fields.len()], slots })
    }

    pub(crate) fn position(self, id: i32) -> Option<usize> {
        self.fields.iter().position(|field| field.id == Some(id.into()))
    }

    pub(crate) fn has(self, id: i32) -> bool {
        self.position(id).is_some()
    }

    /// The position of the field that has this name and no id.
    pub(crate) fn unnumbered(self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.id.is_none() && field.name == name)
    }

    pub(crate) fn is_millis(self, position: usize) -> bool {
        self.fields.get(position).is_some_and(|field| field.is_millis)
    }

    pub(crate) fn len(self) -> usize {
        self.values.len()
    }

    /// `None` for a field that is absent or null.
    pub(crate) fn get(self, id: i32) -> Option<Datum<'a>> {
        self.at(self.position(id)?)
    }

    pub(crate) fn at(self, position: usize) -> Option<Datum<'a>> {
        self.values.get(position).copied().filter(|datum| !matches!(datum, Datum::Null))
    }

    pub(crate) fn long(self, id: i32) -> Option<i64> {
        self.get(id)?.long()
    }

    pub(crate) fn record(self, id: i32) -> Option<Self> {
        Self::of(self.get(id)?, self.slots)
    }

    /// Of an array, with `None` for an item that is no number.
    pub(crate) fn numbers(self, id: i32) -> Result<Vec<Option<i64>>, String> {
        self.items(id, |item, _| Some(item.long()))
    }

    /// What `convert` makes of the records in an array.
    pub(crate) fn records<T>(self, id: i32, convert: impl Fn(Record<'_>) -> Option<T>) -> Result<Vec<T>, String> {
        self.items(id, |item, slots| convert(Record::of(item, slots)?))
    }

    /// A map by field id, which Avro stores as an array of records. They are taken by the key's id if they have it,
    /// and else by position.
    pub(crate) fn pairs<T>(
        self,
        id: i32,
        key_id: i32,
        convert: impl Fn(Datum<'_>) -> Option<T>,
    ) -> Result<Vec<(i32, T)>, String> {
        let is_usual = |key: &Field, value: &Field| {
            matches!((&key.kind, &value.kind), (Kind::Int, Kind::Long | Kind::Bytes))
                && (key.id, value.id) == (Some(key_id.into()), Some(i64::from(key_id) + 1))
        };
        if let Some(Datum::Array(Kind::Record(fields), bytes)) = self.get(id)
            && let [key, value] = &fields[..]
            && is_usual(key, value)
        {
            return Input(bytes).usual_pairs(matches!(value.kind, Kind::Long), convert).map_err(damaged);
        }
        self.records(id, |pair| {
            let (key, value) =
                if pair.has(key_id) { (pair.get(key_id), pair.get(key_id + 1)) } else { (pair.at(0), pair.at(1)) };
            Some((key?.long()?.try_into().ok()?, convert(value?)?))
        })
    }

    fn items<T>(self, id: i32, convert: impl Fn(Datum<'_>, &[Datum<'_>]) -> Option<T>) -> Result<Vec<T>, String> {
        let Some(Datum::Array(kind, bytes)) = self.get(id) else { return Ok(Vec::new()) };
        let (mut input, mut slots, mut items) = (Input(bytes), Vec::new(), Vec::new());
        while let count @ 1.. = input.block().map_err(damaged)? {
            for _ in 0..count {
                slots.clear();
                let item = input.read(kind, &mut slots).map_err(damaged)?;
                items.extend(convert(item, &slots));
            }
        }
        Ok(items)
    }

    /// The name of a field that holds a value although its id is not known.
    pub(crate) fn unknown_field(self, is_known: impl Fn(i64) -> bool) -> Option<String> {
        let is_unknown = |(at, field): &(usize, &Field)| !field.id.is_some_and(&is_known) && self.at(*at).is_some();
        self.fields.iter().enumerate().find(is_unknown).map(|(_, field)| field.name.clone())
    }
}
