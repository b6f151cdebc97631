//! Every action, defined once: `list` has the actions, and `options` the larger requests.
//!
//! A field of a request is written with its option: `/// Help.` then `name: Type = option,`. The command line's flags,
//! the forms, the reading of addresses, the OpenAPI document and what a format accepts all derive from that. Requests
//! are stored and hashed as JSON, so fields keep their names and order, and a new one is skipped while it is unset.

mod action;
mod arguments;
mod list;
mod macros;
mod option;
mod options;
mod request;
mod value;

pub use action::Action;
pub use arguments::Argument;
pub use list::{ALTER_TABLE_CLAUSES, ActionKind, Request};
pub use option::{ActionOption, OptionDefault};
pub use options::*;
pub use request::Confirmation;
pub use value::ValueKind;
