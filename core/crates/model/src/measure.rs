//! The figures by which commits are judged, over time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SnapshotId, text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "of", content = "column")]
pub enum Measure {
    /// The rows of each load.
    LoadedRows,
    /// The rows that each update changed.
    UpdatedRows,
    /// The rows that each change took out of the table.
    DeletedRows,
    /// The time between one load and the next.
    TimeBetweenLoads,
    /// The share of nulls among the rows that each change wrote.
    Nulls(String),
    /// The least and the greatest value that each change wrote. These are values of rows.
    Range(String),
}

impl Measure {
    pub fn title(&self) -> String {
        match self {
            Self::LoadedRows => "Rows in each load".to_owned(),
            Self::UpdatedRows => "Rows changed by each update".to_owned(),
            Self::DeletedRows => "Rows removed by each change".to_owned(),
            Self::TimeBetweenLoads => "Time between loads".to_owned(),
            Self::Nulls(column) => format!("Share of nulls in {column}"),
            Self::Range(column) => format!("Range of {column}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Rows,
    /// From 0 to 1.
    Share,
    /// A length of time, in milliseconds.
    Duration,
    Number,
    /// A date or a time, in milliseconds since 1970.
    Time,
}

impl Unit {
    /// `4,120`, `41%`, `36 h`, `−12.5`, `25 Dec 2026`.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Rows => text::count(value.round() as u64),
            Self::Share => format!("{}%", text::number(value * 100.0, 2)),
            Self::Duration => text::duration(value as i64),
            Self::Number => text::number(value, 6),
            Self::Time if value as i64 % text::DAY_MS == 0 => text::format_time(value as i64, "%-d %b %Y"),
            Self::Time => text::format_time(value as i64, "%-d %b %Y %H:%M"),
        }
    }

    /// `0% to 2%`, or one value if both ends read alike.
    pub fn show_range(self, range: [f64; 2]) -> String {
        let [least, greatest] = range.map(|end| self.show(end));
        if least == greatest { least } else { format!("{least} to {greatest}") }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub measure: Measure,
    pub unit: Unit,
    /// Oldest first.
    pub points: Vec<SeriesPoint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesPoint {
    /// Absent for the wait that is going on now.
    pub commit: Option<SnapshotId>,
    pub at_ms: i64,
    /// The least and the greatest. They differ only for a range.
    pub value: [f64; 2],
    /// What would have raised no flag then. Absent while there was too little history.
    pub usual: Option<[f64; 2]>,
    /// The commit has a flag for this measure, open or not.
    pub flagged: bool,
}

/// One column over time, from the statistics of the files that each change wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColumnHistory {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    /// It has no points if the writers record no null counts.
    pub nulls: Series,
    /// Only numbers, dates and times have one, and only for those who may see rows.
    pub range: Option<Series>,
}

impl Series {
    /// The last point's value, as people read it.
    pub fn latest(&self) -> Option<String> {
        self.points.last().map(|point| self.unit.show_range(point.value))
    }
}

impl ColumnHistory {
    /// For its nulls or its range, whether or not those flags are still open.
    pub fn flagged_commits(&self) -> Vec<SnapshotId> {
        let mut commits = Vec::new();
        for point in self.range.iter().chain([&self.nulls]).flat_map(|series| &series.points) {
            commits.extend(point.commit.filter(|commit| point.flagged && !commits.contains(commit)));
        }
        commits
    }
}
