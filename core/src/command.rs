//! Spells a request as the shell command that plans the same thing.

use lakeward_catalog::KnownTable;
use lakeward_model::{Actor, Argument, Permission, Request, Result, TableId, text::shell_word};

use crate::Planner;

impl Planner {
    /// It names this state folder and configuration, and holds no secret.
    pub fn command(&self, actor: &Actor, id: &TableId, request: &Request) -> Result<String> {
        Ok(self.spell(&self.directory.find(actor, id, Permission::Viewer)?, request, false))
    }

    pub(crate) fn spell(&self, known: &KnownTable, request: &Request, moved: bool) -> String {
        // A warehouse that was named beside the table has to be named again, or its other tables would be unknown.
        let (table, catalog) = match &known.address.catalog {
            None if !self.sources.has(&known.source) => (known.name.qualified(), Some(known.source.clone())),
            catalog => (known.address.table.clone(), catalog.clone()),
        };
        let catalog = catalog.map(|uri| Argument::Named("catalog", uri));
        let state_dir =
            Some(self.state.dir()).filter(|dir| Some(*dir) != crate::Lakeward::default_state_dir().as_deref());
        let arguments = catalog
            .into_iter()
            .chain(request.arguments())
            .chain(moved.then_some(Argument::Flag("moved")))
            .chain(state_dir.map(|dir| Argument::Named("state", dir.display().to_string())))
            .chain(self.arguments.to_vec());
        format!("lakeward {} {}{}", request.kind().name(), shell_word(&table), Argument::shell_words(arguments))
    }
}
