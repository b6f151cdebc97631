//! Keeps secrets from being shown or recorded.

mod keys;
mod places;

pub use keys::is_secret;

use crate::Request;

pub const HIDDEN: &str = "(hidden)";

/// What begins a secret wherever it stands, in lower case.
const TELLTALES: [&str; 5] =
    ["private key-----", "hooks.slack.com/services/", "webhook.office.com/", "authorization: ", "bearer ey"];

/// Whether a value is or holds an address, a connection string or a setting with a secret in it.
pub fn holds_secret(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    // An address may be a parameter of another.
    let escapes = [("%3a", ":"), ("%2f", "/"), ("%40", "@"), ("%3d", "="), ("%3f", "?"), ("%26", "&"), ("%3b", ";")];
    let decoded = || escapes.iter().fold(lower.clone(), |text, (escape, sign)| text.replace(escape, sign));
    !places::find(value).is_empty()
        || (lower.contains('%') && !places::find(&decoded()).is_empty())
        || lower.starts_with("bearer ")
        || TELLTALES.iter().any(|telltale| lower.contains(telltale))
        || has_secret_option(value)
}

/// As in YAML's `password: x` and a command's `--password x`.
fn has_secret_option(value: &str) -> bool {
    let mut options = value.split_whitespace().filter_map(|word| word.strip_prefix("--"));
    let mut labels = value.split(':').rev().skip(1).map(places::split_name);
    options.any(is_secret)
        || labels.any(|(lead, name)| {
            let lead = lead.trim_end_matches(' ');
            is_secret(name) && (lead.is_empty() || lead.ends_with(['\n', ',', ';', '{']))
        })
}

/// A message, a reason or another sentence, with only the secrets in it hidden.
pub fn masked(text: &str) -> String {
    let (mut shown, mut next) = (String::new(), 0);
    for place in places::find(text) {
        if place.start >= next {
            shown.push_str(&text[next..place.start]);
            shown.push_str(HIDDEN);
        }
        next = next.max(place.end);
    }
    shown + &text[next..]
}

/// A property's value as it may be shown.
pub fn shown<'a>(key: &str, value: &'a str) -> &'a str {
    if is_secret(key) || holds_secret(value) || crate::row_values::is_column_statistic(key) { HIDDEN } else { value }
}

pub fn shown_pairs<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> Vec<(String, String)> {
    pairs.into_iter().map(|(key, value)| (key.clone(), shown(key, value).to_owned())).collect()
}

/// Whether a request may set a property to a secret, or has one in an address. It errs towards yes, since a clause that does not parse is recorded too.
pub fn is_set_by(request: &Request) -> bool {
    let is_pair = |pair: &str| {
        let key =
            pair.trim_start_matches([' ', '\t', '\r', '\n', '\'', '"', '`']).split(['=', '\'', '"', '`', ' ']).next();
        key.is_some_and(is_secret) || holds_secret(pair)
    };
    let sets = |clause: &str| {
        let lower = clause.to_ascii_lowercase();
        let words = || lower.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        words().zip(words().skip(1)).any(|(verb, noun)| verb == "set" && noun.contains("prop"))
    };
    match request {
        _ if request.local_paths().iter().any(|path| path.contains("://") && holds_secret(path)) => true,
        Request::Create(request) => request.properties.iter().any(|pair| is_pair(pair)),
        Request::Evolve { changes } => changes
            .iter()
            .any(|clause| sets(clause) && (clause.split(['(', ',']).skip(1).any(is_pair) || quotes_secret(clause))),
        _ => false,
    }
}

/// Looks at all that lies between quotes, since a comment or an escape can hide which parts are inside them.
fn quotes_secret(clause: &str) -> bool {
    let parts: Vec<&str> = clause.split(['\'', '"', '`']).collect();
    let leads_to_value = |between: &str| !between.trim_start().starts_with([',', ')']);
    parts.iter().any(|part| holds_secret(part))
        || parts.windows(3).any(|run| is_secret(run[0]) && leads_to_value(run[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_can_be_unset_and_name_a_column_but_not_be_set() {
        let sets = |clause: &str| is_set_by(&Request::Evolve { changes: vec![clause.to_owned()] });
        assert!(sets("set  tblproperties ('a' = 'b', 's3.secret-access-key' 'x')"));
        assert!(sets("SET TBLPROPERTIES('source'='postgres://etl:x@db/orders')"));
        for pairs in [
            "password = 'x'",
            "(a='1' password='x')",
            "(/* it's new */ 'password'='x')",
            "('db password'='x')",
            "('source'='Password=x;Server=db')",
            "('source'='https://etl:x,y@db/orders')",
        ] {
            assert!(sets(&format!("SET TBLPROPERTIES {pairs}")), "{pairs}");
        }
        assert!(!sets("SET TBLPROPERTIES ('a' = 'a token', 'write.metadata.metrics.column.token' = 'none')"));
        assert!(!sets("UNSET TBLPROPERTIES ('password')") && !sets("ADD COLUMNS (token string)"));
        assert!(!sets("SET TBLPROPERTIES ('comment' = 'one token a row')"));
    }

    #[test]
    fn secrets_are_told_by_their_key_or_their_shape() {
        for (key, value) in [
            ("s3.secret-access-key", "x"),
            ("fs.azure.account.key.lake", "x"),
            ("DB_PASSWORD", "x"),
            ("source", "postgres://etl:x@db/orders"),
            ("source", "jdbc:mysql://db/orders?user=etl&password=x"),
            ("source", "Password=x;Server=db"),
            ("source", "host=db password=x"),
            ("link", "https://lake.example/f?sv=1&sig=x"),
            ("db.pwd", "x"),
            ("dbPass", "x"),
            ("DB_PW", "x"),
            ("schema.registry.basic.auth.user.info", "etl:x"),
            ("source", "user: etl\npassword: x"),
            ("source", "sqoop import --username etl --password x"),
            ("source", "https://proxy/?to=postgres%3A%2F%2Fetl%3Ax%40db"),
            ("header", "Bearer x"),
            ("pem", "-----BEGIN RSA PRIVATE KEY-----\nx"),
        ] {
            assert_eq!(shown(key, value), HIDDEN, "{key}");
        }
        for (key, value) in [
            ("write.metadata.metrics.column.token", "none"),
            ("write.data.path", "abfss://data@lake.example/t"),
            ("source", "postgres://db:5432/a@b"),
            ("comment", "tokens; a=b"),
            ("write.data.path", "/lake/tokens/day=1"),
            ("write.data.path", "/lake/t/token=1/data"),
            ("rest.auth.type", "oauth2"),
            ("encryption.key-id", "first"),
            ("bypass", "true"),
            ("primary.key", "id"),
            ("owner", "data/jane@example.com"),
            ("contact", "mailto:jane@example.com"),
            ("image", "etl:1.2@sha256:0a1b"),
            ("source", "jdbc:oracle:thin:@//db:1521/orders"),
            ("comment", "One row for each token: the newest"),
        ] {
            assert_eq!(shown(key, value), value);
        }
    }

    #[test]
    fn a_sentence_loses_only_its_secrets() {
        for (form, secret) in [
            ("Server=db;Uid=etl;Pwd=§;Port=1", "hunter2"),
            ("Driver={SQL};PWD={§};Port=1", "a;b}}c"),
            ("host=db password = '§' port=1", "two wörds"),
            ("jdbc:oracle:thin:etl/§@db:1521:orders", "hunter2"),
            ("jdbc:oracle:thin:etl/§@//db:1521/orders", "\"a@b\""),
            ("jdbc:teradata://db/PASSWORD=§", "hunter2"),
            ("postgres://etl:§@db/orders", "a/b#c@d"),
            ("redis://:§@cache:6379", "hunter2"),
            ("https://§@git.example/repo", "hunter2"),
            ("etl:§@tcp(db:3306)/orders", "hunter2"),
            ("sqlplus etl/§@orders", "hunter2"),
            ("{\"user\": \"etl\", \"password\": \"§\"}", "a\\\"b"),
            ("https://lake.example/f?X-Amz-Signature=§&a=b", "0a1b"),
            ("https://maps.example/f?key=§", "0a1b"),
            ("Account Key=§;a=b", "0a1b=="),
        ] {
            let [text, expected] = [secret, HIDDEN].map(|part| format!("Cannot use {} now.", form.replace('§', part)));
            assert_eq!((masked(&text), masked(&expected)), (expected.clone(), expected));
            assert!(holds_secret(&text), "{text}");
        }
        for plain in ["Cannot get a token: it timed out.", "Write postgres://user:password@host.", "as admin@prod.db"] {
            assert_eq!(masked(plain), plain);
        }
    }
}
