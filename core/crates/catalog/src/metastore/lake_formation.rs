//! The keys that Lake Formation hands out for one table of Glue.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use lakeward_model::{Cause, Error, Result};
use lakeward_storage::{
    Location, Properties, Vended, Vendor,
    http::{Method, Request, Response, Url},
    lock,
};
use serde_json::{Value as Json, json};

use super::glue::{Glue, fault};

const LIFE_SECONDS: u64 = 3600;
const RENEWAL: Duration = Duration::from_secs(LIFE_SECONDS * 2 / 3);
/// Requests that fail side by side share one renewal.
const LEAST_LIFE: Duration = Duration::from_millis(500);

pub(super) struct LakeFormation {
    glue: Arc<Glue>,
    url: Url,
    database: String,
    name: String,
    last: Mutex<Option<Keys>>,
}

struct Keys {
    /// Empty for a table that is not registered with Lake Formation.
    properties: Arc<Properties>,
    folder: Option<Location>,
    asked: Instant,
}

impl LakeFormation {
    pub(super) fn new(glue: Arc<Glue>, mut url: Url, database: &str, name: &str) -> Self {
        url.set_path("GetTemporaryGlueTableCredentials");
        Self { glue, url, database: database.to_owned(), name: name.to_owned(), last: Mutex::default() }
    }

    fn fetch(&self) -> Result<Keys> {
        let (asked, table) = (Instant::now(), self.glue.whole_table(&self.database, &self.name)?.unwrap_or_default());
        let folder = table["StorageDescriptor"]["Location"].as_str().and_then(|folder| Location::parse(folder).ok());
        if table["IsRegisteredWithLakeFormation"] != true {
            return Ok(Keys { properties: Arc::default(), folder, asked });
        }
        let mut response = self.ask(&table, "ALL")?;
        if matches!(response.status, 400 | 403) {
            response = self.ask(&table, "SELECT")?;
        }
        let answer: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let names = [
            ("s3.access-key-id", "AccessKeyId"),
            ("s3.secret-access-key", "SecretAccessKey"),
            ("s3.session-token", "SessionToken"),
        ];
        let keys: Option<Properties> =
            names.into_iter().map(|(key, field)| Some((key, answer[field].as_str()?))).collect();
        let keys = keys.ok_or_else(|| {
            // The message of a 403 may repeat the signed request, with its token.
            let message = if response.status == 403 { String::new() } else { fault(&response).1 };
            self.failed(&format!("{} {message}", response.status)).caused_by(Cause::of_http_status(response.status))
        })?;
        Ok(Keys { properties: Arc::new(keys), folder, asked })
    }

    /// It claims to apply no filter of columns or rows, so a grant that has one gets no keys.
    fn ask(&self, table: &Json, permission: &str) -> Result<Response> {
        let (region, [account, database, name]) = (
            &self.glue.region,
            ["CatalogId", "DatabaseName", "Name"].map(|key| table[key].as_str().unwrap_or_default()),
        );
        let partition = match region.split('-').collect::<Vec<_>>()[..] {
            ["cn", ..] => "aws-cn",
            ["us", "gov", ..] => "aws-us-gov",
            _ => "aws",
        };
        let arn = format!("arn:{partition}:glue:{region}:{account}:table/{database}/{name}");
        let body = json!({"TableArn": arn, "Permissions": [permission], "DurationSeconds": LIFE_SECONDS});
        let request = Request::new(Method::POST, self.url.clone()).with_body("application/json", body.to_string());
        let request = self.glue.credentials.sign(request, "lakeformation", region)?;
        request.send(&self.glue.link).map_err(|failure| self.failed(&failure.cause))
    }

    fn failed(&self, cause: &str) -> Error {
        Error::failed(format!(
            "Lake Formation gave no keys for {}.{} ({}). Grant the whole table, and allow external engines full table access.",
            self.database,
            self.name,
            cause.trim_end_matches([' ', '.'])
        ))
    }
}

impl Vendor for LakeFormation {
    fn vend(&self, file: &Location, renew: bool) -> Result<Vended> {
        let mut last = lock(&self.last);
        let good = last.take().filter(|keys| keys.asked.elapsed() < if renew { LEAST_LIFE } else { RENEWAL });
        let Keys { properties, folder, .. } = last.insert(good.map_or_else(|| self.fetch(), Ok)?);
        let is_inside = folder.as_ref().is_some_and(|folder| file == folder || file.is_within(folder));
        Ok(Vended { prefix: String::new(), properties: properties.clone(), is_elsewhere: !is_inside })
    }
}
