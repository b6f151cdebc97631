//! Turns a small form into a clause of `ALTER TABLE`.
//!
//! Typed names and values are quoted here. Choices of a column come quoted, and types and orders are SQL.

use lakeward_model::{Column, Error, Result};

use crate::url::Fields;

/// `None` unless the fields come from one of the small forms.
pub(crate) fn composed(fields: &Fields) -> Result<Option<String>> {
    let Some(form) = fields.get("compose") else { return Ok(None) };
    let needed = |key: &str| {
        let value = fields.get(key).map(str::trim);
        value.ok_or_else(|| Error::invalid(format!("The form's {key} is blank. Go back and fill it in.")))
    };
    let optional =
        |words: &str, key| fields.get(key).map(|text| format!(" {words} {}", literal(text))).unwrap_or_default();
    let alter = |change: String| Ok::<_, Error>(format!("ALTER COLUMN {} {change}", needed("column")?));
    Ok(Some(match form {
        "add-column" => format!(
            "ADD COLUMN {}{} {}{}{}{}",
            fields.get("parent").map(|parent| format!("{parent}.")).unwrap_or_default(),
            name(needed("name")?),
            needed("type")?,
            if fields.flag("required") { " NOT NULL" } else { "" },
            optional("DEFAULT", "default"),
            optional("COMMENT", "comment"),
        ),
        "rename-column" => format!("RENAME COLUMN {} TO {}", needed("column")?, name(needed("name")?)),
        "widen-column" => alter(format!("TYPE {}", needed("type")?))?,
        "move-column" => alter(fields.get("after").map_or("FIRST".to_owned(), |other| format!("AFTER {other}")))?,
        "relax-column" => alter("DROP NOT NULL".to_owned())?,
        "comment-column" => alter(format!("COMMENT {}", literal(fields.get("comment").unwrap_or_default())))?,
        "drop-column" => format!("DROP COLUMN {}", needed("column")?),
        "add-partition-field" => {
            let column = needed("column")?;
            let term = match fields.get("transform") {
                None => column.to_owned(),
                Some(sized @ ("bucket" | "truncate")) => format!("{sized}({}, {column})", needed("size")?),
                Some(transform) => format!("{transform}({column})"),
            };
            let alias = fields.get("name").map(|alias| format!(" AS {}", name(alias.trim())));
            format!("ADD PARTITION FIELD {term}{}", alias.unwrap_or_default())
        }
        "drop-partition-field" => format!("DROP PARTITION FIELD {}", name(&fields.required("field")?)),
        "sort" => fields.get("order").map_or("WRITE UNORDERED".to_owned(), |order| format!("WRITE ORDERED BY {order}")),
        "set-property" => {
            let value = fields.all("value").next().unwrap_or_default();
            format!("SET TBLPROPERTIES ({} = {})", literal(needed("key")?), literal(value))
        }
        "unset-property" => format!("UNSET TBLPROPERTIES ({})", literal(&fields.required("key")?)),
        other => return Err(Error::invalid(format!("There is no form \"{other}\"."))),
    }))
}

pub(super) fn name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Each column with its quoted path. That is built from the names, since a name may itself hold a dot.
pub(super) fn quoted_paths(columns: &[Column]) -> Vec<(String, &Column)> {
    let mut names = Vec::new();
    let paths = columns.iter().map(|column| {
        names.truncate(column.depth);
        names.push(name(&column.name));
        (names.join("."), column)
    });
    paths.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clause(query: &str) -> Result<Option<String>> {
        composed(&Fields::decode(query.as_bytes()))
    }

    #[test]
    fn each_form_gives_its_clause_with_names_and_values_quoted() {
        for (query, expected) in [
            ("add-column&name=note&type=string&parent=&default=&comment=", "ADD COLUMN note string"),
            (
                "add-column&parent=address&name=a.b`;&type=int&required=1&default=7&comment=it's",
                "ADD COLUMN address.`a.b``;` int NOT NULL DEFAULT '7' COMMENT 'it''s'",
            ),
            ("rename-column&column=a&name=unit+price", "RENAME COLUMN a TO `unit price`"),
            ("widen-column&column=a&type=decimal(14,2)", "ALTER COLUMN a TYPE decimal(14,2)"),
            ("move-column&column=a&after=", "ALTER COLUMN a FIRST"),
            ("move-column&column=a&after=b", "ALTER COLUMN a AFTER b"),
            ("relax-column&column=a", "ALTER COLUMN a DROP NOT NULL"),
            ("comment-column&column=a&comment=", "ALTER COLUMN a COMMENT ''"),
            ("drop-column&column=a.b", "DROP COLUMN a.b"),
            ("add-partition-field&column=a&transform=&size=4", "ADD PARTITION FIELD a"),
            ("add-partition-field&column=a&transform=day", "ADD PARTITION FIELD day(a)"),
            (
                "add-partition-field&column=a&transform=bucket&size=4&name=2nd",
                "ADD PARTITION FIELD bucket(4, a) AS `2nd`",
            ),
            ("drop-partition-field&field=a.b", "DROP PARTITION FIELD `a.b`"),
            ("sort&order=", "WRITE UNORDERED"),
            ("sort&order=a+DESC", "WRITE ORDERED BY a DESC"),
            ("set-property&key=k&value=');+--", "SET TBLPROPERTIES ('k' = '''); --')"),
            ("unset-property&key=o'k", "UNSET TBLPROPERTIES ('o''k')"),
        ] {
            assert_eq!(clause(&format!("compose={query}")), Ok(Some(expected.to_owned())));
        }
    }

    #[test]
    fn a_blank_that_is_needed_is_named() {
        let error = clause("compose=add-partition-field&column=a&transform=bucket&size=").unwrap_err();
        assert!(error.message.contains("size is blank"), "{error}");
        assert_eq!(clause("change=WRITE+UNORDERED"), Ok(None));
    }
}
