//! Names, text and filters in each engine's SQL.

use std::ops::Bound::{Excluded, Included, Unbounded};

use arrow_schema::{DataType, TimeUnit};
use lakeward_model::{Error, Result};
use lakeward_rows::{Column, Condition, Filter, Test, Value, value_text};

use crate::Kind;

impl Kind {
    pub(crate) fn name<'a>(self, parts: impl IntoIterator<Item = &'a String>) -> String {
        let quoted = |part: &String| match self {
            Self::Spark => format!("`{}`", part.replace('`', "``")),
            Self::Trino => format!("\"{}\"", part.replace('"', "\"\"")),
        };
        parts.into_iter().map(quoted).collect::<Vec<_>>().join(".")
    }

    /// Spark would take `${…}` for a variable, even within a string.
    pub(crate) fn text(self, text: &str) -> String {
        match self {
            Self::Spark => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('$', r"\u0024")),
            Self::Trino => format!("'{}'", text.replace('\'', "''")),
        }
    }

    pub(crate) fn filter(self, filter: &Filter) -> Result<String> {
        let joined = |parts: &[Filter], word: &str, if_none: &str| {
            let parts = parts.iter().map(|part| self.filter(part)).collect::<Result<Vec<_>>>()?;
            Ok(if parts.is_empty() { if_none.to_owned() } else { format!("({})", parts.join(word)) })
        };
        match filter {
            Filter::All(parts) => joined(parts, " AND ", "true"),
            Filter::Any(parts) => joined(parts, " OR ", "false"),
            Filter::Condition(condition) => self.condition(condition),
        }
    }

    fn condition(self, Condition { column, test, text }: &Condition) -> Result<String> {
        let refusal = || {
            Error::refused(format!(
                "The condition {text} cannot be handed to an engine. Compare numbers, text, dates or timestamps."
            ))
        };
        let (name, value) = (self.name(column.names()), |value| self.value(column, value).ok_or_else(refusal));
        Ok(match test {
            Test::Null => format!("{name} IS NULL"),
            Test::Within(Unbounded, Unbounded) => format!("{name} IS NOT NULL"),
            Test::In(values) | Test::NotIn(values) => {
                let not = if matches!(test, Test::In(_)) { "" } else { "NOT " };
                format!("{name} {not}IN ({})", values.iter().map(value).collect::<Result<Vec<_>>>()?.join(", "))
            }
            Test::Within(from, to) => {
                let sides = [(from, ">"), (to, "<")].into_iter().filter_map(|(bound, sign)| match bound {
                    Included(end) => Some(value(end).map(|end| format!("{name} {sign}= {end}"))),
                    Excluded(end) => Some(value(end).map(|end| format!("{name} {sign} {end}"))),
                    Unbounded => None,
                });
                format!("({})", sides.collect::<Result<Vec<_>>>()?.join(" AND "))
            }
            Test::Like { .. } => return Err(refusal()),
        })
    }

    fn value(self, column: &Column, value: &Value) -> Option<String> {
        let shown = value_text(value.clone(), column.field());
        let typed = |word: &str, text: &str| Some(format!("{word} {}", self.text(text)));
        match (column.field().data_type(), value) {
            (_, Value::Boolean(flag)) => Some(flag.to_string()),
            (_, Value::String(text)) => Some(self.text(text)),
            (_, Value::Decimal(_)) => Some(shown),
            (kind, Value::Long(number)) if kind.is_integer() => Some(number.to_string()),
            (DataType::Float64, Value::Double(number)) if number.get().is_finite() => {
                Some(format!("{:e}", number.get()))
            }
            (DataType::Date32, _) => typed("DATE", &shown),
            (DataType::Timestamp(TimeUnit::Microsecond, zone), Value::Long(micros)) => {
                let clock = chrono::DateTime::from_timestamp_micros(*micros)?.naive_utc().to_string();
                match (zone, self) {
                    (Some(_), _) => typed("TIMESTAMP", &format!("{clock}+00:00")),
                    (None, Self::Spark) => typed("TIMESTAMP_NTZ", &clock),
                    (None, Self::Trino) => typed("TIMESTAMP", &clock),
                }
            }
            _ => None,
        }
    }
}
