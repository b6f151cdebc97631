//! A request as the arguments of a command or the query of an address, and back.
//!
//! Both directions pass through the request's JSON, in which an option finds its field by name.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{ActionKind, ActionOption, Request, ValueKind};
use crate::{Error, Result, text::shell_word};

/// Names have underscores, as in an address; the command line has hyphens in their place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The command line leaves its name out.
    Positional(&'static str, String),
    Named(&'static str, String),
    Flag(&'static str),
}

impl Argument {
    /// For a POSIX shell, each after a space.
    pub fn shell_words(arguments: impl IntoIterator<Item = Self>) -> String {
        let word = |argument| match argument {
            Self::Positional(_, value) => format!(" {}", shell_word(&value)),
            Self::Named(name, value) => format!(
                " --{}{}{}",
                name.replace('_', "-"),
                if value.starts_with('-') { '=' } else { ' ' },
                shell_word(&value)
            ),
            Self::Flag(name) => format!(" --{}", name.replace('_', "-")),
        };
        arguments.into_iter().map(word).collect()
    }
}

impl Request {
    pub fn arguments(&self) -> Vec<Argument> {
        let argument = |(option, text): (&ActionOption, String)| match option.value {
            ValueKind::Flag => Argument::Flag(option.name),
            _ if option.is_positional => Argument::Positional(option.name, text),
            _ => Argument::Named(option.name, text),
        };
        self.given().into_iter().map(argument).collect()
    }

    /// The options that it sets, once for each of their values.
    pub(crate) fn given(&self) -> Vec<(&'static ActionOption, String)> {
        let mut fields = json!(self);
        // The request says this by not purging, but the command spells it out.
        if let Self::Quarantine { purge, .. } = self {
            fields["restore"] = json!(!purge);
        }
        let mut given = Vec::new();
        for option in self.kind().options() {
            match &fields[option.field] {
                Json::Null | Json::Bool(false) => {}
                Json::Array(values) => given.extend(values.iter().map(|value| (option, option.spell(value)))),
                value => given.push((option, option.spell(value))),
            }
        }
        given
    }

    /// `typed` gives the texts that were typed for an option; any text sets a flag. `None` while a value is missing.
    pub fn parse(kind: ActionKind, typed: impl Fn(&ActionOption) -> Vec<String>) -> Result<Option<Self>> {
        let is_given = |name| kind.option(name).is_some_and(|option| !typed(option).is_empty());
        // A form cannot be asked for a flag: an unticked box is an answer.
        let lacks = |name| kind.option(name).is_some_and(|option| option.value != ValueKind::Flag) && !is_given(name);
        // An undo is the one request that shares its action with another.
        let mut fields = json!({"action": if is_given("undo") { "undo" } else { kind.name() }});
        let mut is_complete = true;
        for option in kind.options() {
            let values = typed(option).iter().map(|text| option.read(text)).collect::<Result<Vec<_>>>()?;
            match option.alternative {
                Some(other) if is_given(other) && !values.is_empty() => {
                    return Err(Error::invalid(format!("Give either {} or {other}, not both.", option.name)));
                }
                Some(other) if lacks(other) && values.is_empty() => is_complete = false,
                _ => {}
            }
            let is_lacking = if values.is_empty() { option.is_required } else { option.requires.is_some_and(lacks) };
            is_complete &= !is_lacking;
            if option.value == ValueKind::Flag {
                fields[option.field] = json!(!values.is_empty());
            } else if option.value.repeats() {
                fields[option.field] = json!(values);
            } else if let Some(value) = values.into_iter().next() {
                fields[option.field] = value;
            }
        }
        if !is_complete {
            return Ok(None);
        }
        Self::deserialize(fields).map(Some).map_err(|cause| Error::invalid(format!("Cannot use the request: {cause}.")))
    }
}
