//! What is known of an option, and the words in which a definition says it.

use super::{ActionKind, ValueKind};
use crate::{Format, Permission};

pub(super) type Formats = &'static [Format];

pub(super) const ALL: Formats = Format::ALL;
pub(super) const ICEBERG: Formats = &[Format::Iceberg];
pub(super) const DELTA: Formats = &[Format::Delta];
pub(super) const HUDI: Formats = &[Format::Hudi];
pub(super) const ICEBERG_AND_DELTA: Formats = &[Format::Iceberg, Format::Delta];

#[derive(Debug, Default)]
pub struct ActionOption {
    /// As in an address and a form.
    pub name: &'static str,
    /// As in the request's JSON.
    pub field: &'static str,
    pub help: &'static str,
    pub value: ValueKind,
    pub example: Option<&'static str>,
    /// A further name on the command line.
    pub alias: Option<&'static str>,
    pub is_positional: bool,
    pub is_required: bool,
    /// Forms fold it away.
    pub is_advanced: bool,
    /// Forms have no field for it.
    pub is_set_by_links: bool,
    /// Exactly one of this option and that one is given.
    pub alternative: Option<&'static str>,
    pub requires: Option<&'static str>,
    /// The command line refuses these beside it. A form may still hold them from an earlier plan.
    pub conflicts: &'static [&'static str],
    pub(super) permission: Option<Permission>,
    only_for: Option<ActionKind>,
    formats: Formats,
    passed_to: Formats,
    labels: Vec<(Formats, &'static str)>,
    defaults: Vec<(Formats, OptionDefault)>,
}

/// What an option stands for in one format when it is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionDefault {
    /// The table property that goes before `value`.
    property: Option<&'static str>,
    value: String,
}

impl OptionDefault {
    /// Like `delta.targetFileSize, or 1 GiB`.
    fn in_full(&self) -> String {
        match self.property {
            Some(property) => format!("{property}, or {}", self.value),
            None => self.value.clone(),
        }
    }

    /// Like `the table's, or 1 GiB`.
    pub fn in_short(&self) -> String {
        match self.property {
            Some(_) => format!("the table's, or {}", self.value),
            None => self.value.clone(),
        }
    }
}

impl ActionOption {
    /// As on the command line, after the two hyphens.
    pub fn long_name(&self) -> String {
        self.name.replace('_', "-")
    }

    /// Whether the command and the form of this action have it, since actions can share a request.
    pub fn belongs_to(&self, action: ActionKind) -> bool {
        self.only_for.is_none_or(|only| only == action)
    }

    pub fn is_offered_for(&self, format: Format) -> bool {
        self.formats.contains(&format)
    }

    pub(crate) fn is_accepted_by(&self, format: Format) -> bool {
        self.is_offered_for(format) || self.passed_to.contains(&format)
    }

    /// Of its field in a form. Without one of its own, that is the help.
    pub fn label_for(&self, format: Format) -> &'static str {
        match self.labels.iter().rfind(|(formats, _)| formats.contains(&format)) {
            Some((_, label)) => label,
            None => self.help.trim_end_matches('.'),
        }
    }

    pub fn default_for(&self, format: Format) -> Option<&OptionDefault> {
        let (_, default) = self.defaults.iter().rfind(|(formats, _)| formats.contains(&format))?;
        self.is_offered_for(format).then_some(default)
    }

    /// Its defaults in these formats, like `Iceberg and Hudi: 5; Delta Lake: 2`. One that all share stands alone.
    pub fn describe_defaults(&self, formats: &[Format]) -> Option<String> {
        let mut groups: Vec<(&OptionDefault, Vec<&str>)> = Vec::new();
        for format in formats {
            let Some(default) = self.default_for(*format) else { continue };
            match groups.iter_mut().find(|(known, _)| *known == default) {
                Some((_, titles)) => titles.push(format.title()),
                None => groups.push((default, vec![format.title()])),
            }
        }
        match groups.as_slice() {
            [] => None,
            [(only, _)] => Some(only.in_full()),
            several => {
                let parts =
                    several.iter().map(|(default, titles)| format!("{}: {}", titles.join(" and "), default.in_full()));
                Some(parts.collect::<Vec<_>>().join("; "))
            }
        }
    }
}

/// An option that takes a value. Formats other than these refuse it.
pub(super) fn value(value: ValueKind, formats: Formats, label: &'static str) -> ActionOption {
    ActionOption { value, ..flag(formats) }.label(ALL, label)
}

/// An option that takes no value. Formats other than these refuse it.
pub(super) fn flag(formats: Formats) -> ActionOption {
    ActionOption { formats, ..Default::default() }
}

/// The branch that an action works on.
pub(super) fn branch() -> ActionOption {
    value(ValueKind::Branch, ICEBERG, "Branch").if_absent(ALL, "main")
}

/// Of several labels or defaults for a format, the last counts.
impl ActionOption {
    /// For an option that is not called like its field.
    pub(super) fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub(super) fn like(self, example: &'static str) -> Self {
        Self { example: Some(example), ..self }
    }

    pub(super) fn label(mut self, formats: Formats, label: &'static str) -> Self {
        self.labels.push((formats, label));
        self
    }

    pub(super) fn if_absent(mut self, formats: Formats, value: impl ToString) -> Self {
        self.defaults.push((formats, OptionDefault { property: None, value: value.to_string() }));
        self
    }

    /// If absent, it is this property of the table, or else `value`.
    pub(super) fn or_property(mut self, formats: Formats, property: &'static str, value: impl ToString) -> Self {
        self.defaults.push((formats, OptionDefault { property: Some(property), value: value.to_string() }));
        self
    }

    pub(super) fn positional(self) -> Self {
        Self { is_positional: true, ..self }
    }

    pub(super) fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub(super) fn advanced(self) -> Self {
        Self { is_advanced: true, ..self }
    }

    pub(super) fn set_by_links(self) -> Self {
        Self { is_set_by_links: true, ..self }
    }

    pub(super) fn or(self, alternative: &'static str) -> Self {
        Self { alternative: Some(alternative), ..self }
    }

    pub(super) fn requires(self, other: &'static str) -> Self {
        Self { requires: Some(other), ..self }
    }

    pub(super) fn conflicts(self, conflicts: &'static [&'static str]) -> Self {
        Self { conflicts, ..self }
    }

    pub(super) fn needs(self, permission: Permission) -> Self {
        Self { permission: Some(permission), ..self }
    }

    pub(super) fn only_for(self, action: ActionKind) -> Self {
        Self { only_for: Some(action), ..self }
    }

    /// These formats are not offered it, but have an answer of their own when it is given.
    pub(super) fn passed_to(self, formats: Formats) -> Self {
        Self { passed_to: formats, ..self }
    }

    pub(super) fn for_field(self, field: &'static str, help: &'static str) -> Self {
        Self { field, help: help.trim(), name: if self.name.is_empty() { field } else { self.name }, ..self }
    }
}
