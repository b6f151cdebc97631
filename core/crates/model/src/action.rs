//! The kinds of action, and their names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The changes come first, and from `Acknowledge` on what only the ledger notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    Rollback,
    Revert,
    Restore,
    Tag,
    Branch,
    FastForward,
    CherryPick,
    Expire,
    Orphans,
    Quarantine,
    Compact,
    RewriteManifests,
    RewriteDeletes,
    Repair,
    Evolve,
    Append,
    Create,
    Hold,
    Checkpoint,
    CleanLog,
    Acknowledge,
    Observe,
    Export,
    RotateKey,
    Backup,
    Seal,
    SignIn,
    ViewRows,
    Token,
    Roles,
    Approval,
    Policy,
    Pause,
}

impl ActionKind {
    pub const ALL: [Self; 33] = [
        Self::Rollback,
        Self::Revert,
        Self::Restore,
        Self::Tag,
        Self::Branch,
        Self::FastForward,
        Self::CherryPick,
        Self::Expire,
        Self::Orphans,
        Self::Quarantine,
        Self::Compact,
        Self::RewriteManifests,
        Self::RewriteDeletes,
        Self::Repair,
        Self::Evolve,
        Self::Append,
        Self::Create,
        Self::Hold,
        Self::Checkpoint,
        Self::CleanLog,
        Self::Acknowledge,
        Self::Observe,
        Self::Export,
        Self::RotateKey,
        Self::Backup,
        Self::Seal,
        Self::SignIn,
        Self::ViewRows,
        Self::Token,
        Self::Roles,
        Self::Approval,
        Self::Policy,
        Self::Pause,
    ];

    /// The word used in JSON, URLs and the command line.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// Whether an existing table can allow or refuse it.
    pub fn is_on_table(self) -> bool {
        self == Self::Acknowledge || (self.is_change() && self != Self::Create)
    }

    /// Whether a [`Request`] asks for it.
    pub fn is_change(self) -> bool {
        (self as u8) < Self::Acknowledge as u8
    }

    /// Whether it leaves the rows as they are, and can be done another time.
    pub fn is_upkeep(self) -> bool {
        use ActionKind as A;
        matches!(self, A::Compact | A::RewriteManifests | A::RewriteDeletes | A::Expire | A::Orphans | A::CleanLog)
    }

    /// What it does, for a job that has no plan yet.
    pub fn title(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Rollback => ("rollback", "Roll back"),
            Self::Revert => ("revert", "Revert a commit"),
            Self::Restore => ("restore", "Restore partitions"),
            Self::Tag => ("tag", "Change a tag"),
            Self::Branch => ("branch", "Change a branch"),
            Self::FastForward => ("fast-forward", "Fast-forward a branch"),
            Self::CherryPick => ("cherry-pick", "Cherry-pick a snapshot"),
            Self::Expire => ("expire", "Expire snapshots"),
            Self::Orphans => ("orphans", "Remove orphan files"),
            Self::Quarantine => ("quarantine", "Restore or purge a quarantine"),
            Self::Compact => ("compact", "Compact"),
            Self::RewriteManifests => ("rewrite-manifests", "Rewrite manifests"),
            Self::RewriteDeletes => ("rewrite-deletes", "Rewrite position deletes"),
            Self::Repair => ("repair", "Drop dead entries"),
            Self::Evolve => ("evolve", "Evolve the table"),
            Self::Append => ("append", "Append files"),
            Self::Create => ("create", "Create the table"),
            Self::Hold => ("hold", "Place or release a hold"),
            Self::Checkpoint => ("checkpoint", "Write a checkpoint"),
            Self::CleanLog => ("clean-log", "Clean up the log"),
            Self::Acknowledge => ("acknowledge", "Acknowledge"),
            Self::Observe => ("observe", "Observe a change"),
            Self::Export => ("export", "Export rows or evidence"),
            Self::RotateKey => ("rotate-key", "Rotate the signing key"),
            Self::Backup => ("backup", "Back up or restore the ledger"),
            Self::Seal => ("seal", "Seal old entries"),
            Self::SignIn => ("sign-in", "Sign in or out"),
            Self::ViewRows => ("view-rows", "View rows"),
            Self::Token => ("token", "Issue or revoke a token"),
            Self::Roles => ("roles", "Change roles or approval rules"),
            Self::Approval => ("approval", "Ask for or decide on an approval"),
            Self::Policy => ("policy", "Change or run a policy"),
            Self::Pause => ("pause", "Pause or resume policies"),
        }
    }
}

impl ActionKind {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter()
    }
}
