//! The access to a table's storage that a REST catalog lends: credentials, or signatures of single requests.

use std::sync::Arc;

use lakeward_model::Result;
use lakeward_storage::{
    Location, Properties, Vended,
    http::{Request, parse_url},
};
use serde_json::{Value as Json, json};

use super::client::{Access, Client, from_server, overlaid};

/// For credentials that do not say when they end.
const USUAL_LIFE_MS: i64 = 10 * 60_000;
/// Requests that fail side by side share one renewal.
const LEAST_LIFE_MS: i64 = 500;
const WRITE_PATHS: [&str; 4] =
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

pub(super) struct Lent {
    /// The table's location first, and then the other folders that it writes to.
    folders: Vec<Location>,
    token: Option<String>,
    /// Whether the catalog took the request for credentials.
    delegated: bool,
    general: Arc<Properties>,
    /// Longest prefix first.
    by_prefix: Vec<(String, Arc<Properties>)>,
    at_ms: i64,
    renew_at_ms: i64,
}

impl Lent {
    /// `answer` is a loaded table.
    pub(super) fn of(client: &Client, answer: &Json, delegated: bool, at_ms: i64) -> Result<Self> {
        let general = Arc::new(client.table_settings(&answer["config"])?);
        let credentials = answer["storage-credentials"].as_array().into_iter().flatten().filter_map(|credential| {
            let prefix = credential["prefix"].as_str()?;
            // Java takes a bare scheme too.
            let slash = if prefix.ends_with('/') { "/" } else { "" };
            let prefix = Location::parse(prefix).map_or_else(|_| prefix.to_owned(), |place| format!("{place}{slash}"));
            Some((prefix, Arc::new(overlaid(&general, &from_server(&credential["config"])))))
        });
        let mut by_prefix: Vec<_> = credentials.collect();
        by_prefix.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        let all = by_prefix.iter().map(|(_, properties)| properties).chain([&general]);
        let ends = all.flat_map(|properties| &properties.0).filter(|(key, _)| key.contains("expires-at"));
        let life_ms = ends
            .filter_map(|(_, end)| end.parse::<i64>().ok())
            .min()
            .map_or(USUAL_LIFE_MS, |end_ms| end_ms.saturating_sub(at_ms) / 3 * 2);
        Ok(Self {
            folders: folders(answer),
            token: answer["config"]["token"].as_str().map(str::to_owned),
            delegated,
            general,
            by_prefix,
            at_ms,
            renew_at_ms: at_ms + life_ms.max(LEAST_LIFE_MS),
        })
    }

    pub(super) fn location(&self) -> Option<&Location> {
        self.folders.first()
    }

    pub(super) fn access(&self) -> Access<'_> {
        Access { token: self.token.as_deref(), delegated: self.delegated }
    }

    pub(super) fn is_good(&self, now_ms: i64, was_refused: bool) -> bool {
        now_ms < if was_refused { self.at_ms + LEAST_LIFE_MS } else { self.renew_at_ms }
    }

    /// Whether a later answer shows the table in the same places.
    pub(super) fn still_covers(&self, answer: &Json) -> bool {
        self.folders == folders(answer)
    }

    pub(super) fn vended(&self, file: &Location) -> Vended {
        let own = self.by_prefix.iter().find(|(prefix, _)| format!("{file}/").starts_with(prefix));
        let (prefix, properties) = own.cloned().unwrap_or_else(|| (String::new(), self.general.clone()));
        let is_elsewhere = !self.folders.iter().any(|folder| file == folder || file.is_within(folder));
        Vended { prefix, properties, is_elsewhere }
    }

    pub(super) fn sign(&self, client: &Client, request: &Request, region: &str) -> Result<Request> {
        let server = self.general.first(&["signer.uri", "s3.signer.uri", "uri"], &[]).unwrap_or_default();
        let endpoint = match self.general.first(&["signer.endpoint", "s3.signer.endpoint"], &[]) {
            Some(whole) if whole.contains("://") => whole,
            path => {
                let path = path.as_deref().unwrap_or("v1/aws/s3/sign");
                format!("{}/{}", server.trim_end_matches('/'), path.trim_start_matches('/'))
            }
        };
        let headers: Json = request.headers.iter().map(|(name, value)| (name.as_str(), json!([value]))).collect();
        let body = json!({"region": region, "method": request.method.as_str(), "uri": request.url.as_str(), "headers": headers});
        let access = Access { delegated: false, ..self.access() };
        let answer = client.post_to_signer(parse_url(&endpoint, "The catalog's signer")?, &body, access)?;
        let url = parse_url(answer["uri"].as_str().unwrap_or_default(), "The address that the catalog signed")?;
        let mut signed = Request::new(request.method.clone(), url);
        // Cache-Control is about the signature, and would be stored with an object.
        let headers = answer["headers"].as_object().into_iter().flatten();
        for (name, values) in headers.filter(|(name, _)| !name.eq_ignore_ascii_case("cache-control")) {
            let values: Vec<_> = values.as_array().into_iter().flatten().filter_map(Json::as_str).collect();
            signed = signed.with_header(name, values.join(","));
        }
        Ok(signed)
    }
}

fn folders(answer: &Json) -> Vec<Location> {
    let (metadata, place) = (&answer["metadata"], |text: &Json| Location::parse(text.as_str()?).ok());
    let written = WRITE_PATHS.iter().map(|key| place(&metadata["properties"][key]));
    let of_metadata = place(&answer["metadata-location"]).and_then(|file| file.parent());
    [place(&metadata["location"]), of_metadata].into_iter().chain(written).flatten().collect()
}
