//! Who asks, and what they may do.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, TableName};

/// Who asks, and through which front end.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Actor {
    pub name: String,
    pub via: Via,
    /// What vouched for the name: `token:` and a token's id, `oidc:` and the provider's subject, or `account:` and
    /// the number of a user of the machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    /// Never stored or sent, so an actor that was read from anywhere may do nothing.
    #[serde(skip)]
    pub grants: Vec<Grant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Browser,
    CommandLine,
    /// A script, with a token in its request.
    Api,
    /// Lakeward itself, as when it watches tables.
    System,
}

/// Each of the four roles includes those before it. `Rows` is part of none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Viewer,
    Auditor,
    Operator,
    Admin,
    Rows,
}

/// Every table, those of a source, or those in a namespace and below it: `*`, `prod`, `prod.sales`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Scope(Option<String>);

/// Like `operator@prod.sales`, or `operator` for every table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Grant {
    pub permission: Permission,
    pub scope: Scope,
}

/// A named token. Its secret is shown once, and only a hash is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    /// The person or script that it stands for.
    pub name: String,
    pub grants: Vec<Grant>,
    pub issued_by: String,
    /// Who saw its secret. Absent only for a token of the first release whose ledger entry was sealed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<Actor>,
    pub issued_ms: i64,
    pub expires_ms: i64,
    pub revoked_ms: Option<i64>,
}

impl Token {
    pub fn is_live(&self, now_ms: i64) -> bool {
        self.revoked_ms.is_none() && now_ms < self.expires_ms
    }
}

impl Actor {
    /// Somebody who may do everything, like whoever runs the process.
    pub fn unrestricted(name: &str, via: Via) -> Self {
        let everywhere = |permission| Grant { permission, scope: Scope::default() };
        Self { grants: vec![everywhere(Permission::Admin), everywhere(Permission::Rows)], ..Self::nobody(name, via) }
    }

    pub fn nobody(name: &str, via: Via) -> Self {
        Self { name: name.to_owned(), via, credential: None, grants: Vec::new() }
    }

    pub fn may(&self, permission: Permission, table: &TableName) -> bool {
        self.scopes(permission).any(|scope| scope.covers(table))
    }

    pub fn may_everywhere(&self, permission: Permission) -> bool {
        self.scopes(permission).any(|scope| scope.0.is_none())
    }

    /// On every table whose full name is `place` or lies below it.
    pub fn may_within(&self, permission: Permission, place: &str) -> bool {
        self.scopes(permission).any(|scope| scope.includes(&Scope(Some(place.to_owned()))))
    }

    pub fn may_somewhere(&self, permission: Permission) -> bool {
        self.scopes(permission).next().is_some()
    }

    /// The same name or the same credential, through whichever front end. `ann` may be `ann@example.com`.
    pub fn is_same_person(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|actor| actor.name.trim().to_lowercase());
        let is_mailbox = |name: &str, address: &str| address.split('@').next() == Some(name);
        // Whoever runs a command chooses its name, so without an account it could be anybody's.
        let is_unknown_account =
            [self.via, other.via] == [Via::CommandLine; 2] && (self.credential.is_none() || other.credential.is_none());
        own == theirs
            || is_mailbox(&own, &theirs)
            || is_mailbox(&theirs, &own)
            || is_unknown_account
            || (self.credential.is_some() && self.credential == other.credential)
    }

    /// The id of the token that it signed in with.
    pub fn token_id(&self) -> Option<&str> {
        self.credential.as_deref()?.strip_prefix("token:")
    }

    /// Whether it has the permission on all that a scope covers.
    pub fn may_throughout(&self, permission: Permission, scope: &Scope) -> bool {
        self.scopes(permission).any(|own| own.includes(scope))
    }

    fn scopes(&self, wanted: Permission) -> impl Iterator<Item = &Scope> {
        let includes = move |held: Permission| held == wanted || (held != Permission::Rows && held > wanted);
        self.grants.iter().filter(move |grant| includes(grant.permission)).map(|grant| &grant.scope)
    }
}

/// As it is recorded, and so whatever its grants.
impl PartialEq for Actor {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.via, &self.credential) == (&other.name, other.via, &other.credential)
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let via = match self.via {
            Via::Browser => "browser",
            Via::CommandLine => "command line",
            Via::Api => "script",
            Via::System => "system",
        };
        write!(f, "{} ({via})", self.name)
    }
}

impl Permission {
    pub const ALL: [Self; 5] = [Self::Viewer, Self::Auditor, Self::Operator, Self::Admin, Self::Rows];

    pub fn name(self) -> &'static str {
        ["viewer", "auditor", "operator", "admin", "rows"][self as usize]
    }

    /// The refusal for somebody who lacks it. `place` is like `for prod.sales.orders`.
    pub fn lacking(self, place: &str) -> Error {
        let what = if self == Self::Rows { "permission" } else { "role" };
        Error::denied(format!("This needs the {} {what} {place}. Ask an admin for it.", self.name()))
    }
}

impl Scope {
    /// The name of the source that it lies in, unless it covers all.
    pub fn source(&self) -> Option<&str> {
        self.0.as_deref()?.split('.').next()
    }

    pub fn includes(&self, other: &Self) -> bool {
        let Some(own) = &self.0 else { return true };
        other
            .0
            .as_ref()
            .and_then(|other| other.strip_prefix(own))
            .is_some_and(|below| below.is_empty() || below.starts_with('.'))
    }

    pub fn covers(&self, table: &TableName) -> bool {
        let Some(scope) = &self.0 else { return true };
        let Some(rest) = scope.strip_prefix(&table.source) else { return false };
        let namespace: String = table.namespace.iter().map(|part| format!(".{part}")).collect();
        namespace.strip_prefix(rest).is_some_and(|below| below.is_empty() || below.starts_with('.'))
    }
}

impl FromStr for Scope {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        match text.strip_suffix(".*").unwrap_or(text) {
            "*" => Ok(Self(None)),
            name if name.contains('*') || name.split('.').any(|part| part.is_empty() || part.trim() != part) => Err(
                Error::invalid(format!("\"{text}\" names no tables. Write a source, source.namespace, or * for all.")),
            ),
            name => Ok(Self(Some(name.to_owned()))),
        }
    }
}

impl FromStr for Grant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, scope) = text.split_once('@').unwrap_or((text, "*"));
        let permission = Permission::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name.trim()));
        let permission = permission.ok_or_else(|| {
            Error::invalid(format!(
                "\"{text}\" is no grant. Write viewer, auditor, operator, admin or rows, alone or like operator@prod.sales."
            ))
        })?;
        Ok(Self { permission, scope: scope.parse()? })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("*"))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.permission.name())?;
        self.scope.0.iter().try_for_each(|scope| write!(f, "@{scope}"))
    }
}

impl Grant {
    pub fn list(grants: &[Self]) -> String {
        grants.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }
}

macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}

stored_as_text!(Scope, Grant);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TableId;

    fn may(grant: &str, permission: Permission, table: &str) -> bool {
        let mut parts: Vec<String> = table.split('/').map(str::to_owned).collect();
        let (name, source) = (parts.pop().unwrap(), parts.remove(0));
        let actor = Actor { grants: vec![grant.parse().unwrap()], ..Actor::nobody("a", Via::Api) };
        actor.may(permission, &TableName { id: TableId(String::new()), source, namespace: parts, name })
    }

    #[test]
    fn a_scope_covers_whole_names_and_what_lies_below() {
        let covers = |scope: &str, table| may(&format!("viewer@{scope}"), Permission::Viewer, table);
        for scope in ["*", "prod", "prod.*", "prod.sales", "prod.sales.eu"] {
            assert!(covers(scope, "prod/sales/eu/orders"), "{scope}");
        }
        for scope in ["pro", "production", "prod.sale", "prod.salesforce", "prod.eu", "sales", "prod.sales.eu.orders"] {
            assert!(!covers(scope, "prod/sales/eu/orders"), "{scope}");
        }
        assert!(!covers("prod", "prod.old/sales/orders"));
    }

    #[test]
    fn a_role_includes_the_lower_ones_and_never_the_rows() {
        let included = |grant| Permission::ALL.map(|permission| may(grant, permission, "prod/t"));
        assert_eq!(included("auditor"), [true, true, false, false, false]);
        assert_eq!(included(" Admin "), [true, true, true, true, false]);
        assert_eq!(included("rows"), [false, false, false, false, true]);
    }

    #[test]
    fn a_slip_in_a_grant_never_widens_it() {
        for text in
            ["operator@", "operator@ ", "operator@prod*", "operator@prod..sales", "operator@*.sales", "root", ""]
        {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }

    #[test]
    fn grants_cannot_arrive_in_json() {
        let actor: Actor = serde_json::from_str(r#"{"name": "a", "via": "api", "grants": ["admin"]}"#).unwrap();
        assert!(!actor.may_somewhere(Permission::Viewer));
    }
}
