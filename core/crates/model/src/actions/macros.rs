//! The two macros that split a definition into a type and the description of its options.

/// Makes each entry a struct, with an `options` function that describes its fields.
macro_rules! requests {
    ($(
        $(#[doc = $about:literal])*
        $name:ident {
            $($(#[doc = $help:literal])+ $(#[serde $serde:tt])? $field:ident: $type:ty = $option:expr,)+
        }
    )+) => {$(
        $(#[doc = $about])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default)]
        pub struct $name {
            $($(#[doc = $help])+ $(#[serde $serde])? pub $field: $type,)+
        }

        impl $name {
            pub(super) fn options() -> Vec<super::ActionOption> {
                vec![$($option.for_field(stringify!($field), concat!($($help),+))),+]
            }
        }
    )+};
}

/// Makes each change a variant of `Request` and of `ActionKind`, and each note a variant of `ActionKind`.
macro_rules! actions {
    (
        changes {$(
            #[doc = $about:literal]
            $change:ident
            $(($request:ident))?
            $({ $($(#[doc = $help:literal])+ $(#[serde $serde:tt])? $field:ident: $type:ty = $option:expr,)* })?
            = $action:expr;
        )+}
        notes {$($note:ident = $noted:expr;)+}
    ) => {
        /// A reference is a snapshot id, a branch, a tag or a time.
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(tag = "action", rename_all = "kebab-case")]
        pub enum Request {
            $(
                #[doc = $about]
                $change $(($request))? $({ $($(#[doc = $help])+ $(#[serde $serde])? $field: $type,)* })?,
            )+
            /// Take back that job's rollback.
            Undo { job: crate::JobId },
        }

        impl Request {
            pub fn kind(&self) -> ActionKind {
                match self {
                    $(Self::$change { .. } => ActionKind::$change,)+
                    Self::Undo { .. } => ActionKind::Rollback,
                }
            }
        }

        /// The changes come first, and from `Acknowledge` on what only the ledger notes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum ActionKind {
            $($change,)+
            $($note,)+
        }

        impl ActionKind {
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$change,)+ $(Self::$note,)+].into_iter()
            }

            pub fn action(self) -> &'static super::Action {
                static ACTIONS: std::sync::LazyLock<Vec<super::Action>> = std::sync::LazyLock::new(|| vec![
                    $($action.described(
                        $about,
                        $($request::options())?
                        $(vec![$($option.for_field(stringify!($field), concat!($($help),+))),*])?
                    ),)+
                    $($noted,)+
                ]);
                &ACTIONS[self as usize]
            }
        }
    };
}

pub(super) use actions;
pub(super) use requests;
