//! Tells the names under which secrets are kept.

/// Anywhere in a name, whatever separates its words.
const ANYWHERE: [&str; 18] = [
    "sharedkey",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "token",
    "credential",
    "accesskey",
    "accountkey",
    "apikey",
    "privatekey",
    "ssekey",
    "connectionstring",
    "authorization",
    "authuserinfo",
    "jaasconfig",
    "cookie",
];

/// Only at the end, since `encryption.key-id` names a key without giving it away.
const ENDINGS: [&str; 13] = [
    "encryptionkey",
    "signingkey",
    "masterkey",
    "sessionkey",
    "clientkey",
    "storagekey",
    "subscriptionkey",
    "functionskey",
    "licensekey",
    "authkey",
    "appkey",
    "customerkey",
    "signature",
];

/// Too short to look for inside other words, and harmless before another word, as in `rest.auth.type`.
const LAST_WORDS: [&str; 10] = ["pass", "pw", "psw", "pswd", "auth", "sas", "sig", "jwt", "bearer", "creds"];

/// How keys start whose values are known to be harmless. Most end in a name of the user's choosing.
const PLAIN: [&str; 5] = [
    "lakeward.instance-credentials",
    "lakeward.hold.",
    "write.metadata.metrics.column.",
    "write.parquet.bloom-filter-",
    "write.parquet.stats-enabled.",
];

pub fn is_secret(key: &str) -> bool {
    if PLAIN.iter().any(|prefix| key.starts_with(prefix)) {
        return false;
    }
    let words = words(key);
    let letters = words.concat();
    ANYWHERE.iter().any(|part| letters.contains(part))
        || ENDINGS.iter().any(|ending| letters.ends_with(ending))
        || words.iter().any(|word| word.contains("pwd"))
        || words.last().is_some_and(|last| LAST_WORDS.contains(&last.as_str()))
        || ["dbpass", "userpass", "storepass", "keypass"].iter().any(|ending| letters.ends_with(ending))
}

/// In lower case. `db.user`, `DB_USER` and `dbUser` have the same.
fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for character in key.chars() {
        if follows_lower_case && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_lower_case = character.is_ascii_lowercase();
        spaced.push(if character.is_ascii_alphanumeric() { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
