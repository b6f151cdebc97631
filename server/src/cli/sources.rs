//! Reads the properties of sources: from `lakeward.toml`, from `--set`, and from PyIceberg's own file.

use std::path::Path;

use lakeward_core::{Properties, SourceSettings};
use lakeward_model::{Error, Result};
use serde_json::Value as Json;

const AWS: &str = "access-key-id secret-access-key session-token region profile-name role-arn role-session-name web-identity-token-file";
const OTHERS: &str = "uri warehouse prefix token credential scope audience resource oauth2-server-uri catalog-name jdbc.user jdbc.password \
    s3.endpoint s3.path-style-access s3.force-virtual-addressing s3.anonymous s3.sse.type s3.sse.key s3.server-side-encryption s3.sse-kms-key-id \
    sts.endpoint client.assume-role.arn client.assume-role.external-id client.assume-role.region glue.endpoint glue.id glue.skip-archive \
    adls.account-name adls.account-key adls.sas-token adls.connection-string adls.endpoint adls.token adls.tenant-id adls.client-id adls.client-secret \
    gcs.oauth2.token gcs.service.host gcs.no-auth gcs.credentials-file rest.sigv4-enabled rest.signing-name rest.signing-region \
    ssl.cabundle ssl.client.cert ssl.client.key auth.type s3.proxy-uri s3.requester-pays s3.remote-signing-enabled \
    adls.authority-host adls.federated-token-file glue.lakeformation-enabled lakeformation.endpoint \
    hive.lock-heartbeat-interval-ms lakeward.allowed-locations lakeward.bulk-delete lakeward.timeout lakeward.instance-credentials lakeward.unsafe-folder-commits";

/// Nested keys are joined with dots. The error is the cause alone.
pub(super) fn properties(settings: &Json) -> Result<Properties, String> {
    let mut found = Properties::default();
    flatten("", settings, &mut found);
    for (key, value) in &mut found.0 {
        ensure_spelt_right(key)?;
        *value = with_variables(value).map_err(|cause| format!("{key} {cause}"))?;
    }
    Ok(found)
}

fn flatten(prefix: &str, value: &Json, into: &mut Properties) {
    match value {
        Json::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| flatten(format!("{prefix}.{key}").trim_start_matches('.'), value, into)),
        Json::Null => {}
        other => {
            drop(into.0.insert(prefix.to_owned(), other.as_str().map_or_else(|| other.to_string(), str::to_owned)))
        }
    }
}

/// Properties of other engines are let through, so that their settings can be pasted whole. A near miss of ours is not.
fn ensure_spelt_right(key: &str) -> Result<(), String> {
    let aws = ["s3", "client", "glue", "rest"]
        .into_iter()
        .flat_map(|prefix| AWS.split(' ').map(move |name| format!("{prefix}.{name}")));
    let known = aws.chain(OTHERS.split_whitespace().map(str::to_owned));
    let plain = key.to_lowercase().replace('_', "-");
    match known.map(|name| (strsim::damerau_levenshtein(&plain, &name), name)).min() {
        Some((distance, name)) if name != key && (distance <= 1 + name.len() / 12 || key.starts_with("lakeward.")) => {
            Err(format!("{key} is no known property; did you mean {name}"))
        }
        _ => Ok(()),
    }
}

/// Replaces each `${NAME}`. `$${` stands for `${` itself.
pub(crate) fn with_variables(mut text: &str) -> Result<String, String> {
    let mut done = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            (done, text) = (done + before + "${", after);
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (name, rest) = after
            .split_once('}')
            .filter(|(name, _)| is_name(name))
            .ok_or("has a ${ that starts no variable; write $${ for those two characters")?;
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        (done, text) = (
            done + before + &value.ok_or_else(|| format!("needs the environment variable {name}, which is not set"))?,
            rest,
        );
    }
    Ok(done + text)
}

/// For clap, whose own errors would repeat a secret.
pub(super) fn assignments(pairs: &[String]) -> Result<Properties> {
    let pair = |text: &String| text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.into()));
    let object: Option<serde_json::Map<_, _>> = pairs.iter().map(pair).collect();
    let object = object.ok_or_else(|| Error::invalid("Write --set as KEY=VALUE, like s3.region=eu-west-1."))?;
    properties(&object.into()).map_err(|cause| Error::invalid(format!("Cannot use --set: {cause}.")))
}

/// With what `PYICEBERG_CATALOG__NAME__KEY` variables add, as in PyIceberg.
pub(super) fn from_pyiceberg(file: &Path, text: &str) -> Result<Vec<SourceSettings>> {
    let unusable = |cause: String| Error::invalid(format!("Cannot use {}: {cause}.", file.display()));
    // The parser's time grows with the square of their depth.
    const MOST_BRACKETS: usize = 2000;
    if text.matches(['[', '{']).count() > MOST_BRACKETS {
        return Err(unusable(format!("it has over {MOST_BRACKETS} opening brackets, which is Lakeward's limit")));
    }
    // The parser's own message may quote a secret.
    let line = |error: serde_norway::Error| {
        unusable(format!(
            "it is not YAML{}",
            error.location().map(|at| format!(", near line {}", at.line())).unwrap_or_default()
        ))
    };
    let document: Json = serde_norway::from_str(text).map_err(line)?;
    let catalogs = document["catalog"].as_object().filter(|catalogs| !catalogs.is_empty());
    let source = |(name, settings): (&String, &Json)| {
        let mut properties = Properties::default();
        flatten("", settings, &mut properties);
        let prefix = format!("pyiceberg_catalog__{}__", name.to_lowercase().replace('-', "_"));
        let variables = std::env::vars_os().filter_map(|(key, value)| {
            Some((key.to_str()?.to_lowercase().strip_prefix(&prefix)?.to_owned(), value.into_string().ok()?))
        });
        properties.0.extend(variables.map(|(key, value)| (key.replace("__", ".").replace('_', "-"), value)));
        let uri = match (properties.get("type").map(str::to_lowercase).as_deref(), properties.first(&["uri"], &[])) {
            _ if name.is_empty() || name.contains(['.', '/']) => {
                return Err(unusable(format!("the catalog \"{name}\" needs a name without a dot or a slash")));
            }
            (Some("glue"), _) => "glue://".to_owned(),
            (None | Some("rest" | "hive" | "sql"), Some(uri)) => uri,
            (kind, _) => {
                tracing::warn!(
                    "The catalog {name} is left out: it has no uri, or its type, {}, is not supported.",
                    kind.unwrap_or("none")
                );
                return Ok(None);
            }
        };
        properties.0.remove("uri");
        properties.0.entry("catalog-name".to_owned()).or_insert_with(|| name.clone());
        Ok(Some(SourceSettings { name: Some(name.clone()), uri, properties }))
    };
    catalogs
        .ok_or_else(|| unusable("it has no catalog section".to_owned()))?
        .iter()
        .filter_map(|catalog| source(catalog).transpose())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_and_dotted_keys_are_the_same_and_variables_are_filled_in() {
        let nested =
            properties(&json!({"s3": {"path-style-access": true}, "token": "a${CARGO_PKG_NAME}$${b}"})).unwrap();
        assert_eq!(nested, Properties::from_iter([("s3.path-style-access", "true"), ("token", "alakeward${b}")]));
    }

    #[test]
    fn a_slip_is_named_without_its_value_and_another_engines_key_passes() {
        for (key, value, cause) in [
            ("s3.endpont", "x", "did you mean s3.endpoint"),
            ("s3.secret_access_key", "hunter2", "did you mean s3.secret-access-key"),
            ("lakeward.timeouts-ms", "1", "did you mean lakeward.timeout"),
            ("token", "${LAKEWARD_TEST_UNSET}", "LAKEWARD_TEST_UNSET, which is not set"),
            ("token", "hunter2${", "starts no variable"),
        ] {
            let error = properties(&json!({key: value})).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
        assert!(
            properties(
                &json!({"io-impl": "x", "py-io-impl": "x", "type": "rest", "s3.sse.md5": "x", "header.X-Tenant": "a"})
            )
            .is_ok()
        );
    }
}
