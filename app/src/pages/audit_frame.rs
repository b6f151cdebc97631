//! The frame of a table's Audit and Lineage pages, which outlive the table.

use lakeward_model::{ActionKind, AuditedTable, Error, Format, Permission, Result, TableSummary, text};
use leptos::prelude::*;

use crate::{
    api::{audit::load_audited_table, tables::load_summary},
    layout::{
        Screen,
        table_frame::{framed, path_before},
    },
    url::Url,
    visit::{Visit, optional},
    widgets::{Tone, action, notice, page_heading, parts, span},
};

pub(super) enum AuditFrame {
    Table(Box<TableSummary>),
    /// With why the table itself cannot be shown.
    RecordAlone(AuditedTable, Error),
}

impl AuditFrame {
    pub(super) async fn load(visit: &Visit) -> Result<Self> {
        match optional(load_summary(visit.place()).await) {
            Ok(summary) => Ok(Self::Table(Box::new(summary))),
            Err(cause) => Ok(Self::RecordAlone(load_audited_table(visit.table()).await?, cause.0)),
        }
    }

    pub(super) fn format(&self) -> Format {
        match self {
            Self::Table(summary) => summary.format,
            Self::RecordAlone(table, _) => table.format,
        }
    }

    pub(super) fn around(&self, visit: &Visit, body: AnyView) -> Screen {
        let (table, cause) = match self {
            Self::Table(summary) => return framed(visit, "audit", summary, body),
            Self::RecordAlone(table, cause) => (table, cause),
        };
        let standing = match table.gone_ms {
            Some(gone_ms) => {
                let detail = format!("It was found dropped or renamed on {}. Its record stays.", text::time(gone_ms));
                let register = Url::table(&table.name.id, ActionKind::Register.name());
                let may_register = table.format.has(ActionKind::Register)
                    && visit.actor.may(Permission::Operator, &table.name)
                    && table.was_in_catalog;
                let register =
                    may_register.then(|| action("button", &register, "Register it again…", visit.why_read_only()));
                notice(Tone::Warn, "This table is gone.", detail, register)
            }
            None => notice(Tone::Warn, "Only its record can be shown.", cause.message.clone(), ()),
        };
        let name = parts![span("path", path_before(&table.name)), table.name.name.clone()];
        let entries = action("button", &Url::table(&table.name.id, "audit"), "All its entries", None);
        Screen::new(
            format!("Audit · {}", table.name.qualified()),
            parts![page_heading(name, (), entries), standing, body],
        )
    }
}
