//! AWS Glue's Data Catalog. An update names the version that it replaces.

use std::{collections::BTreeMap, sync::Arc};

use lakeward_iceberg::{MetastoreColumn, MetastoreEdit, Outcome};
use lakeward_model::{Cause, Error, Result};
use lakeward_storage::{
    Properties, Vendor,
    aws::Credentials,
    http::{Link, Method, Request, Response, Url, parse_url},
};
use serde_json::{Value as Json, json};

use crate::metastore::{Entry, Metastore, edited, lake_formation::LakeFormation};

/// What Glue takes back of a table that it has given out.
const TABLE_INPUT: [&str; 12] = [
    "Name",
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "ViewOriginalText",
    "ViewExpandedText",
    "TableType",
    "Parameters",
];
const ABSENT: &str = "EntityNotFoundException";

pub(crate) struct Glue {
    url: Url,
    pub(super) region: String,
    catalog_id: Option<String>,
    skip_archive: bool,
    pub(super) credentials: Credentials,
    pub(super) link: Link,
    /// If it is to be asked for credentials.
    lake_formation: Option<Url>,
}

impl Glue {
    pub(crate) fn new(properties: &Properties) -> Result<Self> {
        let credentials = Credentials::new(properties, "glue");
        let region = credentials.region();
        let endpoint = properties.first(&["glue.endpoint"], &["AWS_ENDPOINT_URL_GLUE", "AWS_ENDPOINT_URL"]);
        let lake_formation = properties
            .first(&["lakeformation.endpoint"], &["AWS_ENDPOINT_URL_LAKEFORMATION", "AWS_ENDPOINT_URL"])
            .unwrap_or_else(|| format!("https://lakeformation.{region}.amazonaws.com"));
        let is_enabled = properties.flag("glue.lakeformation-enabled") == Some(true);
        Ok(Self {
            lake_formation: is_enabled.then(|| parse_url(&lake_formation, "lakeformation.endpoint")).transpose()?,
            url: parse_url(
                &endpoint.unwrap_or_else(|| format!("https://glue.{region}.amazonaws.com")),
                "glue.endpoint or glue.region",
            )?,
            region,
            catalog_id: properties.first(&["glue.id"], &[]),
            skip_archive: properties.flag("glue.skip-archive").unwrap_or(true),
            credentials,
            link: properties.link()?,
        })
    }

    fn request(&self, operation: &str, mut body: Json) -> Result<Request> {
        if let Some(id) = self.catalog_id.as_ref().filter(|_| body["CatalogId"].is_null()) {
            body["CatalogId"] = id.as_str().into();
        }
        let request =
            Request::new(Method::POST, self.url.clone()).with_header("x-amz-target", format!("AWSGlue.{operation}"));
        self.credentials.sign(request.with_body("application/x-amz-json-1.1", body.to_string()), "glue", &self.region)
    }

    /// `None` if what it asks for is absent.
    fn read(&self, operation: &str, body: Json) -> Result<Option<Json>> {
        let response = self
            .request(operation, body)?
            .send(&self.link)
            .map_err(|failure| self.failed(operation, &failure.cause))?;
        match response.is_success() {
            true => serde_json::from_slice(&response.body)
                .map(|object| Some(Json::Object(object)))
                .map_err(|_| self.failed(operation, "the answer is not JSON")),
            false if fault(&response).0 == ABSENT => Ok(None),
            false => Err(self.refusal(operation, &response)),
        }
    }

    fn read_pages(&self, operation: &str, mut body: Json, list: &str) -> Result<Vec<Json>> {
        let mut all = Vec::new();
        while let Some(page) = self.read(operation, body.clone())? {
            all.extend(page[list].as_array().into_iter().flatten().cloned());
            match page["NextToken"].as_str().filter(|token| !token.is_empty()) {
                Some(token) if body["NextToken"] == token => return Err(self.failed(operation, "its pages never end")),
                Some(token) => body["NextToken"] = token.into(),
                None => break,
            }
        }
        Ok(all)
    }

    fn write(&self, operation: &str, body: Json, conflicts: &[&str]) -> Result<Outcome> {
        match self.request(operation, body)?.send_once(&self.link) {
            Ok(response) if response.is_success() => Ok(Outcome::Done),
            Ok(response) if conflicts.contains(&fault(&response).0.as_str()) => Ok(Outcome::Conflict(None)),
            Ok(response) if response.status >= 500 || fault(&response).0.contains("Timeout") => {
                Ok(Outcome::Unsure(self.refusal(operation, &response)))
            }
            Ok(response) => Err(self.refusal(operation, &response)),
            Err(failure) if failure.may_have_arrived => Ok(Outcome::Unsure(self.failed(operation, &failure.cause))),
            Err(failure) => Err(self.failed(operation, &failure.cause)),
        }
    }

    /// Follows a resource link, since its own entry has no pointer to update.
    pub(super) fn whole_table(&self, database: &str, name: &str) -> Result<Option<Json>> {
        let get = |address| Ok::<_, Error>(self.read("GetTable", address)?.map(|answer| answer["Table"].clone()));
        let Some(table) = get(json!({"DatabaseName": database, "Name": name}))? else { return Ok(None) };
        let target = &table["TargetTable"];
        if target.is_null() {
            return Ok(Some(table));
        }
        if let Some(region) = text(&target["Region"]).filter(|region| *region != self.region) {
            return Err(Error::refused(format!(
                "{database}.{name} links to a table in {region}. Add a source for that region and the account {}.",
                text(&target["CatalogId"]).unwrap_or_default()
            )));
        }
        get(json!({"CatalogId": target["CatalogId"], "DatabaseName": target["DatabaseName"], "Name": target["Name"]}))
    }

    /// Like `123456789012:catalog/child`, whose entries name only the account.
    fn is_in_nested_catalog(&self) -> bool {
        self.catalog_id.as_ref().is_some_and(|id| id.contains(':'))
    }

    /// A link within the catalog would show a table twice, and one to another region cannot be followed.
    fn is_listed(&self, entry: &Json, link: &str) -> bool {
        let target = &entry[link];
        let is_here = text(&target["Region"]).is_none_or(|region| region == self.region);
        target.is_null() || (is_here && !target["CatalogId"].is_null() && target["CatalogId"] != entry["CatalogId"])
    }

    fn refusal(&self, operation: &str, response: &Response) -> Error {
        self.credentials.forget();
        let (kind, message) = fault(response);
        let (meaning, cause) = match kind.as_str() {
            "ExpiredTokenException" => ("the credentials have expired".to_owned(), Cause::Unavailable),
            // The message may repeat the signed request, with its token.
            "UnrecognizedClientException" | "InvalidSignatureException" => {
                ("the credentials were refused".to_owned(), Cause::Rejected)
            }
            _ if kind == "AccessDeniedException" || response.status == 403 => {
                (format!("no permission. {message}"), Cause::Forbidden)
            }
            // Glue answers these with a 400.
            "ThrottlingException" | "OperationTimeoutException" => (message, Cause::Unavailable),
            _ => (message, Cause::of_http_status(response.status)),
        };
        self.failed(operation, &format!("{} ({} {kind})", meaning.trim_end_matches([' ', '.']), response.status))
            .caused_by(cause)
    }

    fn failed(&self, operation: &str, cause: &str) -> Error {
        Error::failed(format!("Glue's {operation} failed in {}: {cause}.", self.region))
    }
}

impl Metastore for Glue {
    const PRODUCT: &'static str = "AWS Glue";

    fn vendor(self: Arc<Self>, database: &str, name: &str) -> Option<Arc<dyn Vendor>> {
        let url = self.lake_formation.clone()?;
        Some(Arc::new(LakeFormation::new(self, url, database, name)))
    }

    fn databases(&self) -> Result<Vec<String>> {
        Ok(self
            .read_pages("GetDatabases", json!({}), "DatabaseList")?
            .iter()
            .filter(|database| self.is_listed(database, "TargetDatabase"))
            .filter_map(|database| text(&database["Name"]))
            .collect())
    }

    fn location(&self, database: &str) -> Result<Option<String>> {
        Ok(self
            .read("GetDatabase", json!({"Name": database}))?
            .and_then(|answer| text(&answer["Database"]["LocationUri"])))
    }

    fn tables(&self, database: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for table in self.read_pages("GetTables", json!({"DatabaseName": database}), "TableList")? {
            let own = entry(&table);
            if table["TargetTable"].is_null() {
                entries.push(own);
            } else if self.is_listed(&table, "TargetTable") {
                match self.table(database, &own.name) {
                    Err(error) if !error.is_transient() => {
                        tracing::warn!(%error, link = own.name, "a link is left out")
                    }
                    target => entries.extend(target?.map(|target| Entry { name: own.name, ..target })),
                }
            }
        }
        Ok(entries)
    }

    fn table(&self, database: &str, name: &str) -> Result<Option<Entry>> {
        Ok(self.whole_table(database, name)?.as_ref().map(entry))
    }

    fn create(&self, database: &str, name: &str, edit: &MetastoreEdit) -> Result<Outcome> {
        let table =
            json!({"Name": name, "TableType": "EXTERNAL_TABLE", "StorageDescriptor": {"Location": edit.location}});
        self.write(
            "CreateTable",
            json!({"DatabaseName": database, "TableInput": input(&table, edit)}),
            &["AlreadyExistsException"],
        )
    }

    fn swap(&self, database: &str, name: &str, (key, value): (&str, &str), edit: &MetastoreEdit) -> Result<Outcome> {
        let Some(table) = self.whole_table(database, name)?.filter(|table| table["Parameters"][key] == value) else {
            return Ok(Outcome::Conflict(None));
        };
        let version = text(&table["VersionId"]).ok_or_else(|| {
            Error::refused("Glue gives this table no VersionId, so a commit could overwrite another's.")
        })?;
        // Behind a link, the entry says where it really lies.
        let database = table["DatabaseName"].as_str().unwrap_or(database);
        let mut body = json!({"DatabaseName": database, "TableInput": input(&table, edit), "VersionId": version, "SkipArchive": self.skip_archive});
        if let Some(id) = text(&table["CatalogId"]).filter(|_| !self.is_in_nested_catalog()) {
            body["CatalogId"] = id.into();
        }
        self.write("UpdateTable", body, &["ConcurrentModificationException", "ThrottlingException"])
    }
}

fn text(value: &Json) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(super) fn fault(response: &Response) -> (String, String) {
    let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    let kind = body["__type"].as_str().and_then(|kind| kind.rsplit('#').next()).unwrap_or_default();
    (kind.to_owned(), text(&body["Message"]).or(text(&body["message"])).unwrap_or_default())
}

fn entry(table: &Json) -> Entry {
    let pairs = table["Parameters"].as_object().into_iter().flatten();
    let parameters: BTreeMap<_, _> =
        pairs.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect();
    Entry {
        name: text(&table["Name"]).unwrap_or_default(),
        location: text(&table["StorageDescriptor"]["Location"]),
        parameters,
        input_format: text(&table["StorageDescriptor"]["InputFormat"]),
        serde_path: text(&table["StorageDescriptor"]["SerdeInfo"]["Parameters"]["path"]),
    }
}

fn input(table: &Json, edit: &MetastoreEdit) -> Json {
    let mut input: Json =
        TABLE_INPUT.into_iter().filter(|key| !table[key].is_null()).map(|key| (key, table[key].clone())).collect();
    input["Parameters"] = json!(edited(entry(table).parameters, &edit.parameters));
    if edit.has_new_columns {
        let earlier = table["StorageDescriptor"]["Columns"].as_array();
        let column = |MetastoreColumn { name, kind, comment, parameters }: &MetastoreColumn| {
            // Comments and parameters that somebody added in Glue stay with the column.
            let mut column = earlier
                .into_iter()
                .flatten()
                .find(|column| column["Name"] == *name)
                .cloned()
                .unwrap_or_else(|| json!({"Name": name}));
            column["Type"] = json!(kind);
            if let Some(comment) = comment {
                // Glue takes one short line.
                column["Comment"] = comment.replace(char::is_control, " ").chars().take(255).collect::<String>().into();
            }
            parameters.iter().for_each(|(key, value)| column["Parameters"][key] = json!(value));
            column
        };
        input["StorageDescriptor"]["Columns"] = edit.columns.iter().map(column).collect();
    }
    input
}
