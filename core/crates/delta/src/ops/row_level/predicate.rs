//! Reads the condition that a commit records. delta-rs writes SQL. Spark writes its own notation, as a JSON list, in
//! which columns have numbers and text has no quotes, like `["((region#7 = eu) AND id#5L IN (1,2))"]`.

use arrow_schema::Fields;
use lakeward_rows::Filter;

const MOST_DEPTH: usize = 20;
const COMPARISONS: [&str; 6] = [" = ", " <= ", " >= ", " < ", " > ", " LIKE "];
/// How Spark ends a list that it has cut.
const CUT: &str = " more fields";

/// How to read the parts of a condition that are not understood.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// Every row that meets the filter met the condition.
    Narrowest,
    /// Every row that met the condition meets the filter.
    Widest,
}

pub(super) fn filter(recorded: &str, fields: &Fields, reading: Reading) -> Filter {
    let parts: Vec<String> = serde_json::from_str(recorded).unwrap_or_else(|_| vec![recorded.to_owned()]);
    let reader = Reader { fields, reading };
    let parse = |part: &String| match Filter::parse(&plain_sql(part), fields) {
        Ok(filter) if !part.trim().is_empty() => filter,
        _ => reader.term(part, false, 0),
    };
    Filter::All(parts.iter().map(parse).collect())
}

/// delta-rs casts each value to its column's type, and reaches a struct's fields by a function.
fn plain_sql(recorded: &str) -> String {
    let mut pieces = recorded.split('\'');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    while let Some(text) = pieces.next() {
        let Some(mut after) = pieces.next() else { return recorded.to_owned() };
        if let Some(before) = sql.strip_suffix("arrow_cast(").filter(|_| after == ", ") {
            let Some(rest) = pieces.nth(1).and_then(|rest| rest.strip_prefix(')')) else { return recorded.to_owned() };
            sql = format!("{before}'{text}'{rest}");
        } else if let Some(rest) = after.strip_prefix(')')
            && let Some((before, parent)) = sql.strip_suffix(", ").and_then(|sql| sql.rsplit_once("get_field("))
            && !parent.contains(['(', ')', '\''])
        {
            sql = format!("{before}{parent}.\"{}\"{rest}", text.replace('"', "\"\""));
        } else {
            let digits = after.strip_prefix("::decimal(").and_then(|rest| rest.split_once(')'));
            after = digits.map(|(_, rest)| rest).or(after.strip_prefix("::date")).unwrap_or(after);
            sql += &format!("'{text}'{after}");
        }
    }
    sql
}

struct Reader<'a> {
    fields: &'a Fields,
    reading: Reading,
}

impl Reader<'_> {
    fn term(&self, text: &str, is_negated: bool, depth: usize) -> Filter {
        let unknown = if self.reading == Reading::Widest { Filter::EVERYTHING } else { Filter::Any(Vec::new()) };
        if depth > MOST_DEPTH {
            return unknown;
        }
        if let Some(inner) = text.strip_prefix("NOT ") {
            return self.term(inner, !is_negated, depth + 1);
        }
        // After a comparison, AND is a word of its value.
        let words = [&[" AND ", " OR "], &COMPARISONS[..5]].concat();
        if let Some((left, word @ (" AND " | " OR "), right)) =
            in_brackets(text).and_then(|text| outermost(text, &words))
        {
            let sides = [left, right].map(|side| self.term(side, is_negated, depth + 1)).into();
            return if (word == " AND ") != is_negated { Filter::All(sides) } else { Filter::Any(sides) };
        }
        let Some(sql) = self.comparison(text, (self.reading == Reading::Widest) != is_negated) else { return unknown };
        Filter::parse(&if is_negated { format!("NOT ({sql})") } else { sql }, self.fields).unwrap_or(unknown)
    }

    /// As SQL. With `is_wide`, it takes in the rows about which a list leaves doubt.
    fn comparison(&self, text: &str, is_wide: bool) -> Option<String> {
        let argument = |function: &str| in_brackets(text.strip_prefix(function)?);
        for (function, test) in [("isnull", "IS NULL"), ("isnotnull", "IS NOT NULL")] {
            if let Some(inner) = argument(function) {
                return Some(format!("{} {test}", column(inner)?));
            }
        }
        for (function, before, after) in [("StartsWith", "", "%"), ("EndsWith", "%", ""), ("Contains", "%", "%")] {
            if let Some((name, value)) = argument(function).and_then(|inner| inner.split_once(", ")) {
                let plain = value.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
                return Some(format!("{} LIKE {}", column(name)?, literal(&format!("{before}{plain}{after}"))?));
            }
        }
        let inner = in_brackets(text).unwrap_or(text);
        match outermost(inner, &[&COMPARISONS[..], &[" IN ", " INSET "]].concat()) {
            Some((name, " IN ", items)) => self.list(&column(name)?, in_brackets(items)?.split(','), is_wide),
            Some((name, " INSET ", items)) => self.list(&column(name)?, items.split(", "), is_wide),
            Some((name, comparison, value)) => Some(format!("{}{comparison}{}", column(name)?, literal(value)?)),
            None => column(text),
        }
    }

    fn list<'t>(&self, column: &str, items: impl Iterator<Item = &'t str>, is_wide: bool) -> Option<String> {
        let mut items = Vec::from_iter(items);
        if items.pop_if(|last| last.ends_with(CUT)).is_some() && is_wide {
            return None;
        }
        let listed =
            format!("{column} IN ({})", items.into_iter().map(literal).collect::<Option<Vec<_>>>()?.join(", "));
        // Nothing tells a comma in a text from one between two.
        let with_comma = format!("{column} LIKE '%,%'");
        let is_text = Filter::parse(&with_comma, self.fields).is_ok();
        Some(if is_wide && is_text { format!("{listed} OR {with_comma}") } else { listed })
    }
}

fn in_brackets(text: &str) -> Option<&str> {
    text.strip_prefix('(')?.strip_suffix(')')
}

/// The text around the first of these words that stands in no brackets.
fn outermost<'a>(text: &'a str, words: &[&'static str]) -> Option<(&'a str, &'static str, &'a str)> {
    let mut depth = 0_i64;
    for (at, character) in text.char_indices() {
        depth += i64::from(character == '(') - i64::from(character == ')');
        if let Some(word) = words.iter().find(|word| depth == 0 && text[at..].starts_with(**word)) {
            return Some((&text[..at], word, &text[at + word.len()..]));
        }
    }
    None
}

/// The value of a cast to one of these types, or else the text itself.
fn uncast<'a>(text: &'a str, types: &[&str]) -> &'a str {
    let cast = text.strip_prefix("cast(").and_then(|rest| rest.strip_suffix(')')?.rsplit_once(" as "));
    cast.filter(|(_, kind)| types.contains(kind)).map_or(text, |(value, _)| value)
}

fn column(text: &str) -> Option<String> {
    let (name, rest) = uncast(text, &["bigint"]).split_once('#')?;
    let mut parts = rest.split('.');
    let is_number = parts.next()?.trim_end_matches('L').parse::<u64>().is_ok();
    let names = [name]
        .into_iter()
        .chain(parts)
        .map(|name| (!name.contains(['(', ')', '"', '#'])).then(|| format!("\"{name}\"")));
    Some(names.collect::<Option<Vec<_>>>().filter(|_| is_number)?.join("."))
}

fn literal(text: &str) -> Option<String> {
    let value = uncast(text, &["bigint", "int", "date", "timestamp", "timestamp_ntz", "double", "string"]);
    (!value.contains(['(', ')', '#']) && value != "null").then(|| format!("'{}'", value.replace('\'', "''")))
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, sync::Arc};

    use arrow_array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringArray};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    /// What was recorded, its narrowest reading, and its widest if that is another.
    const RECORDED: [(&str, &str, Option<&str>); 26] = [
        (r#"["(id#12L = 7)"]"#, "id = 7", None),
        (r#"["(id#12L < cast(7 as bigint))"]"#, "id < 7", None),
        (r#"["((name#3 = O'Neil AND sons) OR id#1L IN (1,2))"]"#, "name = 'O''Neil AND sons' OR id IN (1, 2)", None),
        (r#"["NOT isnull(name#3)"]"#, "name IS NOT NULL", None),
        (r#"["(day#4 >= cast(2026-12-01 as date))"]"#, "day >= '2026-12-01'", None),
        (r#"["EndsWith(name#3, _b)"]"#, "name = 'a_b'", None),
        (r#"["(StartsWith(name#3, Doe, ) OR Contains(name#3, Neil))"]"#, "name LIKE 'Doe%' OR name LIKE 'O%'", None),
        (r#"["name#3 LIKE a_b"]"#, "name IN ('a_b', 'axb')", None),
        (r#"["(id#1L INSET 2, 30, 7 AND isnotnull(name#3))"]"#, "id IN (2, 7) AND name IS NOT NULL", None),
        ("name = 'eu' AND id > 3", "name = 'eu' AND id > 3", None),
        (r#"["name = 'eu'"]"#, "name = 'eu'", None),
        (r#"["true"]"#, "true", None),
        ("day < '2026-12-01'::date AND name = 'O''Neil AND sons'", "day < '2026-12-01' AND name LIKE 'O%'", None),
        (
            "day IN (arrow_cast('2026-12-01', 'Date32'), '2026-12-02'::date)",
            "day IN ('2026-12-01', '2026-12-02')",
            None,
        ),
        (r#"["id#1L INSET 2, 7, ... 40 more fields"]"#, "id IN (2, 7)", Some("true")),
        (r#"["NOT id#1L IN (2,7,... 40 more fields)"]"#, "false", Some("id NOT IN (2, 7)")),
        (r#"["name#3 IN (Doe, J,eu)"]"#, "name = 'eu'", Some("name IN ('eu', 'Doe, J')")),
        (r#"["NOT name#3 IN (Doe, J,eu)"]"#, "name NOT IN ('eu', 'Doe, J')", Some("name != 'eu'")),
        (r#"["((lower(name#3) = eu) AND (id#1L > 3))"]"#, "false", Some("id > 3")),
        (r#"["((lower(name#3) = eu) OR (id#1L > 3))"]"#, "id > 3", Some("true")),
        (r#"["NOT ((lower(name#3) = eu) OR (id#1L > 3))"]"#, "false", Some("id <= 3")),
        (r#"["((id#1L % 2) = 0)"]"#, "false", Some("true")),
        (r#"["(name#3 = other#4)"]"#, "false", Some("true")),
        (r#"["(gone#3 = 1)"]"#, "false", Some("true")),
        ("lower(name) = 'eu'", "false", Some("true")),
        ("", "false", Some("true")),
    ];

    /// Each id with each name.
    fn rows() -> RecordBatch {
        let names = [Some("eu"), Some("O'Neil AND sons"), Some("a_b"), Some("axb"), Some("Doe, J"), None];
        let columns: [(&str, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from_iter_values((0..60).map(|row| row / 6)))),
            ("name", Arc::new(StringArray::from_iter((0..60).map(|row| names[row % 6])))),
            ("day", Arc::new(Date32Array::from_iter_values(20_760..20_820))),
        ];
        RecordBatch::try_from_iter(columns).unwrap()
    }

    fn readings(recorded: &str, rows: &RecordBatch) -> [BTreeSet<usize>; 2] {
        [Reading::Narrowest, Reading::Widest].map(|reading| {
            filter(recorded, rows.schema().fields(), reading).matches(rows).unwrap().set_indices().collect()
        })
    }

    #[test]
    fn recorded_conditions_mean_what_was_typed() {
        let rows = rows();
        for (recorded, narrowest, widest) in RECORDED {
            let expected: [BTreeSet<usize>; 2] = [narrowest, widest.unwrap_or(narrowest)].map(|typed| {
                Filter::parse(typed, rows.schema().fields()).unwrap().matches(&rows).unwrap().set_indices().collect()
            });
            assert_eq!(readings(recorded, &rows), expected, "{recorded}");
        }
    }

    #[test]
    fn the_widest_reading_of_a_garbled_condition_takes_in_the_narrowest() {
        let (mut random, mut understood, rows) = (StdRng::seed_from_u64(1), 0, rows());
        for _ in 0..5000 {
            let [one, other] = [(); 2].map(|()| RECORDED[random.random_range(0..RECORDED.len())].0);
            let spliced = format!(
                "{}{}",
                &one[..random.random_range(0..=one.len())],
                &other[random.random_range(0..=other.len())..]
            );
            let [narrowest, widest] = readings(&spliced, &rows);
            assert!(narrowest.is_subset(&widest), "{spliced}");
            understood += usize::from(narrowest == widest);
        }
        assert!(understood > 20);
        let deep = format!("[\"{}a#1{}\"]", "NOT (".repeat(50_000), ")".repeat(50_000));
        assert_eq!(readings(&deep, &rows).map(|marks| marks.len()), [0, 60]);
    }
}
