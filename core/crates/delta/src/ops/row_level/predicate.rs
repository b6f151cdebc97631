//! Reads the condition that a commit records. delta-rs writes SQL. Spark writes its own notation, as a JSON list, in
//! which columns have numbers and text has no quotes, like `["((region#7 = eu) AND id#5L IN (1,2))"]`.

use arrow_schema::Fields;
use lakeward_rows::Filter;

const MOST_DEPTH: usize = 20;
const COMPARISONS: [&str; 5] = [" = ", " <= ", " >= ", " < ", " > "];

/// `None` for anything but comparisons of columns with values.
pub(super) fn filter(recorded: &str, fields: &Fields) -> Option<Filter> {
    let parts: Vec<String> = serde_json::from_str(recorded).unwrap_or_else(|_| vec![recorded.to_owned()]);
    let parse = |part: &String| {
        Filter::parse(sql(part, 0).as_deref().unwrap_or(part), fields).ok().filter(|_| !part.trim().is_empty())
    };
    parts.iter().map(parse).collect::<Option<_>>().map(Filter::All)
}

fn sql(text: &str, depth: usize) -> Option<String> {
    if depth > MOST_DEPTH {
        return None;
    }
    if let Some(inner) = text.strip_prefix("NOT ") {
        return Some(format!("NOT ({})", sql(inner, depth + 1)?));
    }
    for (function, test) in [("isnull(", "IS NULL"), ("isnotnull(", "IS NOT NULL")] {
        if let Some(inner) = text.strip_prefix(function) {
            return Some(format!("{} {test}", column(inner.strip_suffix(')')?)?));
        }
    }
    let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        let Some((name, items)) = text.split_once(" IN (") else { return column(text) };
        let items: Option<Vec<_>> = items.strip_suffix(')')?.split(',').map(literal).collect();
        return Some(format!("{} IN ({})", column(name)?, items?.join(", ")));
    };
    if let Some((left, word, right)) = outermost(inner, &[" AND ", " OR "])
        && let Some(left) = sql(left, depth + 1)
    {
        return Some(format!("({left}){word}({})", sql(right, depth + 1)?));
    }
    let (name, comparison, value) = outermost(inner, &COMPARISONS)?;
    Some(format!("{}{comparison}{}", column(name)?, literal(value)?))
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
    use arrow_schema::{DataType, Field};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const RECORDED: [(&str, Option<&str>); 12] = [
        (r#"["(id#12L = 7)"]"#, Some("id = 7")),
        (r#"["(id#12L < cast(7 as bigint))"]"#, Some("id < 7")),
        (r#"["((name#3 = O'Neil AND sons) OR id#1L IN (1,2))"]"#, Some("name = 'O''Neil AND sons' OR id IN (1, 2)")),
        (r#"["NOT isnull(name#3)"]"#, Some("name IS NOT NULL")),
        (r#"["(day#4 >= cast(2026-12-01 as date))"]"#, Some("day >= '2026-12-01'")),
        ("name = 'eu' AND id > 3", Some("name = 'eu' AND id > 3")),
        (r#"["name = 'eu'"]"#, Some("name = 'eu'")),
        (r#"["((id#1L % 2) = 0)"]"#, None),
        (r#"["(lower(name#3) = eu)"]"#, None),
        (r#"["(name#3 = other#4)"]"#, None),
        (r#"["(gone#3 = 1)"]"#, None),
        ("", None),
    ];

    fn fields() -> Fields {
        let columns = [("id", DataType::Int64), ("name", DataType::Utf8), ("day", DataType::Date32)];
        columns.into_iter().map(|(name, kind)| Field::new(name, kind, true)).collect()
    }

    #[test]
    fn recorded_conditions_mean_what_was_typed() {
        let tests = |filter: Filter| {
            Vec::from_iter(filter.conditions().iter().map(|own| (own.column.path(), own.test.clone())))
        };
        for (recorded, typed) in RECORDED {
            let expected = typed.map(|typed| tests(Filter::parse(typed, &fields()).unwrap()));
            assert_eq!(filter(recorded, &fields()).map(tests), expected, "{recorded}");
        }
    }

    #[test]
    fn a_garbled_condition_names_only_the_tables_columns_or_is_not_understood() {
        let (mut random, mut understood) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..5000 {
            let [one, other] = [(); 2].map(|()| RECORDED[random.random_range(0..11)].0);
            let spliced = format!(
                "{}{}",
                &one[..random.random_range(0..=one.len())],
                &other[random.random_range(0..=other.len())..]
            );
            if let Some(filter) = filter(&spliced, &fields()) {
                assert!(filter.conditions().iter().all(|own| fields().find(&own.column.path()).is_some()), "{spliced}");
                understood += 1;
            }
        }
        assert!(understood > 50);
        assert_eq!(filter(&format!("[\"{}a#1{}\"]", "(NOT ".repeat(50_000), ")".repeat(50_000)), &fields()), None);
    }
}
