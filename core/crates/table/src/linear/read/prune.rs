//! Which files and row groups cannot hold a row that a filter wants.

use arrow_schema::{DataType, Fields};
use lakeward_rows::{Condition, RowGroup, Spread, value_text};

use super::{Reader, project::position, promotion::is_by_text};
use crate::linear::{Definition, Field, File, value_of};

/// The condition that rules something out, and the evidence.
type Why = Option<(String, String)>;

impl Reader<'_> {
    /// `own` is the definition that the file was written under.
    pub fn may_match(&self, file: &File, own: &Definition) -> bool {
        self.skipped_by_partition(file, own).is_none() && self.skipped_by_bounds(file, own).is_none()
    }

    pub(crate) fn skipped_by_partition(&self, file: &File, own: &Definition) -> Why {
        self.why(own, |_, path| {
            let [field] = path else { return None };
            match &file.partition(own).get(own.constant(field)?)? {
                Some(text) => Some(Spread::only(Some(&value_of(text, field.arrow().data_type())?))),
                None => Some(Spread::only(None)),
            }
        })
    }

    pub(crate) fn skipped_by_bounds(&self, file: &File, own: &Definition) -> Why {
        let paths: Vec<_> = self.tested.iter().map(|(_, path)| path.clone()).collect();
        let measured = if paths.is_empty() { Vec::new() } else { file.measured(&paths) };
        self.why(own, |at, path| Some(measured[at].spread.clone()).filter(|_| own.constant(path[0]).is_none()))
    }

    pub(crate) fn skipped_group(&self, group: &RowGroup<'_>, stored: &Fields, own: &Definition) -> Why {
        self.why(own, |_, path| {
            let (mut names, mut kind) = (Vec::new(), DataType::Struct(stored.clone()));
            for field in path.iter().filter(|_| own.constant(path[0]).is_none()) {
                let DataType::Struct(siblings) = kind else { return None };
                let found = &siblings[position(&siblings, field, own.matches_by_id)?];
                names.push(found.name().clone());
                kind = found.data_type().clone();
            }
            let wanted = path.last()?.arrow();
            if self.promotes_by_text() && is_by_text(&kind, wanted.data_type()) {
                return None;
            }
            Some(group.spread(&names, &kind, wanted.data_type()))
        })
    }

    /// `spread` takes a column's position among those tested, and its path.
    fn why(&self, own: &Definition, spread: impl Fn(usize, &[&Field]) -> Option<Spread>) -> Why {
        let of = |condition: &Condition| {
            let at = self.tested.iter().position(|(column, _)| *column == condition.column)?;
            let path = &self.tested[at].1;
            if std::ptr::eq(own, self.definition) || own.measures_alike(path) { spread(at, path) } else { None }
        };
        let conditions = self
            .filter
            .ruled_out_by(&|condition| of(condition).is_none_or(|spread| condition.test.may_match(&spread)))?;
        let evidence = |condition: &&Condition| {
            let holds = of(condition)
                .map(|spread| spread.describe(|value| value_text(value.clone(), condition.column.field())));
            format!("{} is {}", condition.column.path(), holds.unwrap_or_default())
        };
        let texts: Vec<_> = conditions.iter().map(|condition| condition.text.as_str()).collect();
        Some((texts.join(" OR "), conditions.iter().map(evidence).collect::<Vec<_>>().join("; ")))
    }
}
