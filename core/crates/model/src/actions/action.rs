//! What is known of an action, and the words in which `list` says it.

use super::{ActionKind, ActionOption};
use crate::{Format, LossUnit};

#[derive(Debug, Default)]
pub struct Action {
    name: &'static str,
    title: &'static str,
    /// One sentence of help.
    pub about: &'static str,
    /// Further names of its command.
    pub aliases: &'static [&'static str],
    /// Whether its job keeps rows or manifest entries in memory.
    pub holds_rows: bool,
    pub(crate) formats: &'static [Format],
    pub(super) is_urgent: bool,
    pub(super) loss: Option<LossUnit>,
    is_upkeep: bool,
    options: Vec<ActionOption>,
}

impl ActionKind {
    /// Those that a [`super::Request`] asks for.
    pub fn changes() -> impl Iterator<Item = Self> {
        Self::all().filter(|kind| kind.is_change())
    }

    /// The word used in JSON, URLs and the command line.
    pub fn name(self) -> &'static str {
        self.action().name
    }

    /// What it does, for a job that has no plan yet.
    pub fn title(self) -> &'static str {
        self.action().title
    }

    pub fn is_change(self) -> bool {
        !self.action().formats.is_empty()
    }

    /// Whether its table's name is free until it is applied.
    pub fn makes_table(self) -> bool {
        matches!(self, Self::Create | Self::Register)
    }

    /// Whether an existing table can allow or refuse it.
    pub fn is_on_table(self) -> bool {
        self == Self::Acknowledge || (self.is_change() && !self.makes_table())
    }

    /// Whether it leaves the rows as they are, and can be done another time.
    pub fn is_upkeep(self) -> bool {
        self.action().is_upkeep
    }

    pub fn options(self) -> &'static [ActionOption] {
        &self.action().options
    }

    pub fn option(self, name: &str) -> Option<&'static ActionOption> {
        self.options().iter().find(|option| option.name == name)
    }
}

/// A change that tables of these formats have.
pub(super) fn change(name: &'static str, title: &'static str, formats: &'static [Format]) -> Action {
    Action { name, title, formats, ..Action::default() }
}

/// Something that only the ledger notes.
pub(super) fn note(name: &'static str, title: &'static str) -> Action {
    Action { name, title, ..Action::default() }
}

impl Action {
    pub(super) fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub(super) fn urgent(self) -> Self {
        Self { is_urgent: true, ..self }
    }

    pub(super) fn upkeep(self) -> Self {
        Self { is_upkeep: true, ..self }
    }

    pub(super) fn holding_rows(self) -> Self {
        Self { holds_rows: true, ..self }
    }

    /// An approval can limit the files that its plan lists: their number, or their rows.
    pub(super) fn loses(self, unit: LossUnit) -> Self {
        Self { loss: Some(unit), ..self }
    }

    /// Adds an option that is not a field of its request.
    pub(super) fn with(mut self, option: ActionOption) -> Self {
        self.options.push(option);
        self
    }

    pub(super) fn described(self, about: &'static str, mut options: Vec<ActionOption>) -> Self {
        options.extend(self.options);
        Self { about: about.trim(), options, ..self }
    }
}
