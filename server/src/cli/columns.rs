//! The command that lists each column's nulls and range.

use lakeward_model::{ColumnHistory, Result, Series};

use super::{Invocation, args::Table, output::cells};
use crate::api::ListColumns;

impl Invocation {
    pub(super) fn columns(&self, table: &Table) -> Result<()> {
        let (backend, table) = self.attach(table)?;
        let columns = backend.call(ListColumns { table })?.view;
        self.output.answer(&serde_json::json!({"columns": columns}), |text| {
            text.table(["Column", "Type", ">Nulls", "Tolerated", "Range", "Flagged commits"], columns.iter().map(line));
            text.heading("The figures are of the rows that the latest commit wrote. --json has them over time.");
        })
    }
}

fn line(column: &ColumnHistory) -> [String; 6] {
    let nulls = &column.nulls;
    let usual = nulls.points.last().and_then(|point| point.usual).map(|usual| nulls.unit.show_range(usual));
    let range = column.range.as_ref().and_then(Series::latest);
    let flagged: Vec<_> = column.flagged_commits().iter().map(ToString::to_string).collect();
    let [latest, usual, range] = [nulls.latest(), usual, range].map(Option::unwrap_or_default);
    cells![column.name, column.type_name, latest, usual, range, flagged.join(", ")]
}
