//! One source: what its URI names, the properties that reach it, and its tables.

use std::{collections::HashMap, path::Path, sync::Arc};

use lakeward_iceberg::{Rest, SqlCatalog};
use lakeward_model::{Error, Result, secrets};
use lakeward_storage::{Location, Properties, http::Url};
use lakeward_table::Context;

use crate::{
    discover::discover,
    jdbc::{self, jdbc},
    listings::Listings,
    metastore::{glue, hive},
    service::{Discovery, Found, Service},
    sources::{Address, KnownTable, Listing, table_name},
};

/// The file by which the demo marks its folder.
pub const DEMO_MARKER: &str = ".lakeward-demo";
const FORMS: &str = "A source is a folder, an s3://, gs:// or abfss:// address, or a catalog: sqlite:///, postgres://, mysql://, https://, thrift:// or glue://.";

/// A source as a configuration or a command line gives it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceSettings {
    /// What it is shown under.
    pub name: Option<String>,
    pub uri: String,
    pub properties: Properties,
}

impl SourceSettings {
    /// Whether a property signs in to a catalog, and so must not pass to every source.
    pub fn is_for_one_catalog(key: &str) -> bool {
        matches!(key, "token" | "credential" | "jdbc.password")
            || ["header.", "auth.", "rest.auth.basic."].iter().any(|start| key.starts_with(start))
    }
}

pub(crate) struct Source {
    pub(crate) name: Option<String>,
    /// Without a password.
    pub(crate) uri: String,
    pub(crate) kind: Kind,
    pub(crate) context: Context,
    /// Its URI alone would not reach it, so addresses have its name.
    goes_by_name: bool,
    pub(crate) listings: Listings,
}

pub(crate) enum Kind {
    Folder(Location),
    Sqlite(Location),
    Service(&'static str, Arc<dyn Service>),
}

impl Source {
    /// Contacts nothing. `context` has the properties that all sources share.
    pub(crate) fn new(context: &Context, settings: &SourceSettings) -> Result<Arc<Self>> {
        let text = settings.uri.strip_prefix("jdbc:").unwrap_or(&settings.uri);
        let (scheme, rest_of_uri) = text
            .split_once(':')
            .filter(|(scheme, rest)| rest.starts_with("//") || scheme.starts_with("sqlite"))
            .unwrap_or_default();
        let scheme = scheme.split('+').next().unwrap_or_default().to_lowercase();
        let mut shared = context.store().properties().clone();
        shared.0.retain(|key, _| settings.name.is_none() || !SourceSettings::is_for_one_catalog(key));
        let mut properties = shared.with(&settings.properties);
        let uri = match scheme.as_str() {
            "postgres" | "postgresql" => without_password(&format!("postgres:{rest_of_uri}"), &mut properties)?,
            "mysql" | "mariadb" => without_password(&format!("mysql:{rest_of_uri}"), &mut properties)?,
            _ => text.to_owned(),
        };
        ensure_no_secret(&uri)?;
        ensure_branch_in_address(&uri, &properties)?;
        if let Some(id) = uri.strip_prefix("glue://").map(|id| id.trim_end_matches('/')).filter(|id| !id.is_empty()) {
            properties.0.insert("glue.id".to_owned(), id.to_owned());
        }
        let context = context.with_store(context.store().configured(properties));
        let kind = match scheme.as_str() {
            "postgres" | "postgresql" => Kind::Service("postgres", jdbc(&context, &uri)?),
            "mysql" | "mariadb" => Kind::Service("mysql", jdbc(&context, &uri)?),
            "http" | "https" => Kind::Service("rest", Arc::new(Rest::new(&context, &uri)?)),
            "thrift" => Kind::Service("hive", hive(&context, &uri)?),
            "glue" => Kind::Service("glue", glue(&context)?),
            "sqlite" => Kind::Sqlite(sqlite_file(rest_of_uri)?),
            _ => match place(text)
                .map_err(|error| if scheme.is_empty() && text.contains(':') { error.then(FORMS) } else { error })?
            {
                folder if folder.is_remote() || folder.as_path().is_dir() => Kind::Folder(folder),
                file => Kind::Sqlite(file),
            },
        };
        let uri = match &kind {
            Kind::Folder(folder) => folder.to_string(),
            Kind::Sqlite(file) => format!("sqlite:///{file}"),
            Kind::Service(..) => uri,
        };
        let goes_by_name = !settings.properties.0.is_empty() || matches!(kind, Kind::Service(..));
        Ok(Arc::new(Self {
            name: settings.name.clone(),
            uri,
            kind,
            context,
            goes_by_name,
            listings: Listings::default(),
        }))
    }

    pub(crate) fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.uri)
    }

    /// What a table's address has as its catalog.
    pub(crate) fn address(&self) -> &str {
        if self.goes_by_name { self.label() } else { &self.uri }
    }

    pub(crate) fn is_remote(&self) -> bool {
        match &self.kind {
            Kind::Folder(place) | Kind::Sqlite(place) => place.is_remote(),
            Kind::Service(..) => true,
        }
    }

    /// The folder below which its new tables go, if that is known without asking.
    pub(crate) fn home(&self) -> Option<Location> {
        let warehouse = || {
            Location::parse(self.context.store().properties().get("warehouse")?)
                .and_then(|folder| Location::typed(folder.as_str()))
                .ok()
        };
        match &self.kind {
            Kind::Folder(folder) => Some(folder.clone()),
            Kind::Sqlite(file) => warehouse().or(file.parent()),
            Kind::Service(..) => warehouse(),
        }
    }

    pub(crate) fn list(&self) -> Listing {
        let listed = match &self.kind {
            Kind::Folder(folder) => discover(&self.context, folder),
            Kind::Sqlite(file) => SqlCatalog::new(&self.context, file.clone()).tables().map(|tables| Discovery {
                tables: tables.into_iter().map(Found::from).collect(),
                problems: Vec::new(),
            }),
            Kind::Service(_, service) => service.tables(),
        };
        let Discovery { tables: found, mut problems } =
            listed.unwrap_or_else(|problem| Discovery { problems: vec![problem], ..Discovery::default() });

        problems.dedup();
        let mut uses: HashMap<_, usize> = HashMap::new();
        found.iter().for_each(|table| *uses.entry((table.namespace.clone(), table.name.clone())).or_default() += 1);
        // Where two catalogs of one database have a name, neither gets the plain id, which would then depend on their order.
        let known = |found: Found| {
            let catalog = found
                .catalog
                .clone()
                .filter(|_| self.name.is_some() && uses[&(found.namespace.clone(), found.name.clone())] > 1);
            let mut table = self.known(found);
            if let Some(catalog) = catalog {
                table.name.id = table_name(
                    &table.name.source,
                    [&[catalog], &table.name.namespace[..]].concat(),
                    table.name.name.clone(),
                )
                .id;
            }
            table
        };
        Listing { tables: found.into_iter().map(known).collect(), problems }
    }

    pub(crate) fn known(&self, found: Found) -> KnownTable {
        let own_name = match (&found.catalog, &self.kind) {
            (Some(catalog), _) => catalog.clone(),
            (None, Kind::Service(kind, _)) => (*kind).to_owned(),
            (None, Kind::Folder(root) | Kind::Sqlite(root))
                if !root.is_remote() && root.join(DEMO_MARKER).as_path().exists() =>
            {
                "demo".to_owned()
            }
            (None, Kind::Folder(root) | Kind::Sqlite(root)) if found.folder.as_ref() == Some(root) => {
                root.parent().as_ref().map_or("", Location::name).to_owned()
            }
            (None, Kind::Folder(root) | Kind::Sqlite(root)) => root.name().to_owned(),
        };
        let name = table_name(self.name.as_ref().unwrap_or(&own_name), found.namespace, found.name);
        let catalog = Some(self.address().to_owned());
        let address = match (&found.catalog, &self.kind, &found.folder) {
            (Some(catalog_name), ..) => Address { table: format!("{catalog_name}.{}", name.qualified()), catalog },
            (None, Kind::Folder(_), Some(folder)) => Address { table: folder.to_string(), catalog: None },
            (None, ..) => Address { table: name.qualified(), catalog },
        };
        KnownTable {
            name,
            handle: found.handle,
            address,
            folder: found.folder,
            source: self.address().to_owned(),
            is_remote: self.is_remote(),
        }
    }
}

/// The user and the password go into the properties, where no message or ledger entry finds them.
fn without_password(uri: &str, properties: &mut Properties) -> Result<String> {
    let mut url = Url::parse(uri).map_err(|_| Error::invalid(jdbc::FORM))?;
    let (secret, plain): (Vec<_>, Vec<_>) = url.query_pairs().into_owned().partition(|(key, _)| key == "password");
    let in_front =
        url.password().map(|password| percent_encoding::percent_decode_str(password).decode_utf8_lossy().into_owned());
    properties.0.extend(
        in_front
            .into_iter()
            .chain(secret.into_iter().map(|(_, password)| password))
            .map(|password| ("jdbc.password".to_owned(), password)),
    );
    let _ = url.set_password(None);
    url.set_query(None);
    plain.into_iter().for_each(|(key, value)| _ = url.query_pairs_mut().append_pair(&key, &value));
    Ok(url.into())
}

/// Addresses are shown, and kept with each job.
fn ensure_no_secret(address: &str) -> Result<()> {
    match Location::scheme(address).is_some() && secrets::holds_secret(address) {
        true => Err(Error::invalid(
            "An address cannot hold a secret. Set it as a property instead, like token or adls.sas-token.",
        )),
        false => Ok(()),
    }
}

/// Nessie's own client names its branch in `ref`. Over REST that is not read, so changes would go to another branch.
fn ensure_branch_in_address(uri: &str, properties: &Properties) -> Result<()> {
    let Some(wanted) = properties.get("ref").filter(|_| uri.starts_with("http")) else { return Ok(()) };
    let uri = uri.trim_end_matches('/');
    let is_default = wanted == "main" && uri.ends_with("/iceberg");
    match properties.get("prefix").map_or(is_default || uri.ends_with(&format!("/{wanted}")), |prefix| prefix == wanted)
    {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "The property ref does not choose Nessie's branch over REST. Remove it, and end the address in /iceberg/{wanted}."
        ))),
    }
}

fn sqlite_file(rest: &str) -> Result<Location> {
    let rest = rest.split('?').next().unwrap_or(rest);
    // SQLAlchemy reads sqlite:///x as the relative path x, though many people mean /x.
    let file = Location::existing(Path::new(rest.strip_prefix("///").unwrap_or(rest)));
    let file = file.or_else(|error| Location::existing(Path::new(rest)).map_err(|_| error));
    file.map_err(|error| error.then("Write a catalog as sqlite:////absolute/path.db or sqlite:///relative/path.db."))
}

/// The real location of a path or a URL. A local one must exist.
pub(crate) fn place(text: &str) -> Result<Location> {
    ensure_no_secret(text)?;
    match Location::scheme(text) {
        None if text.is_empty() => Err(Error::invalid("The path is empty.")),
        None => Location::existing(Path::new(text)),
        Some("file") => Location::existing(Location::parse(text)?.as_path()),
        Some(scheme) => Location::parse(text)
            .map_err(|_| Error::invalid(format!("Lakeward cannot open this {scheme} address. {FORMS}"))),
    }
}
