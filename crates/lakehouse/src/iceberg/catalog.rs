//! Asking a REST catalog for a table's metadata.

use std::{collections::HashMap, error::Error as _, sync::Arc, time::Duration};

use iceberg::{Catalog as _, CatalogBuilder, ErrorKind, TableIdent, table::Table};
use iceberg_catalog_rest::{REST_CATALOG_PROP_URI, RestCatalogBuilder};
use levelset_store::{Error, Result};
use url::Url;

use super::storage::Storage;
use crate::request::Catalog;

const PATIENCE: Duration = Duration::from_secs(60);

pub(super) async fn load(name: &str, catalog: &Catalog, storage: &Storage) -> Result<Table> {
    let url =
        catalog.url.as_deref().ok_or_else(|| Error::invalid("--catalog is needed, with the REST catalog's URL"))?;
    let parsed = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    if parsed.is_none_or(|url| !url.username().is_empty() || url.password().is_some()) {
        return Err(Error::invalid("--catalog must be an http:// or https:// URL without credentials"));
    }
    let table = TableIdent::from_strs(name.split('.')).map_err(|_| Error::invalid("give iceberg://NAMESPACE.TABLE"))?;
    let mut properties: HashMap<String, String> = catalog.options.iter().cloned().collect();
    properties.insert(REST_CATALOG_PROP_URI.to_owned(), url.trim_end_matches('/').to_owned());
    let builder = RestCatalogBuilder::default().with_storage_factory(Arc::new(storage.clone()));
    let load = async { builder.load("levelset", properties).await?.load_table(&table).await };
    let loaded = tokio::time::timeout(PATIENCE, load).await;
    loaded.map_err(|_| Error::transient("the catalog did not answer"))?.map_err(|error| failure(&error))
}

/// The catalog's replies can hold tokens and a store's keys, so only their status is passed on.
fn failure(error: &iceberg::Error) -> Error {
    let text = error.to_string();
    let status_after = |key: &str| text.split_once(key)?.1.get(..3)?.parse::<u16>().ok();
    let is_unreachable = error.source().is_some_and(|cause| cause.to_string().starts_with("error sending request"));
    match (error.kind(), status_after("status: ").or_else(|| status_after("code: "))) {
        (ErrorKind::TableNotFound | ErrorKind::NamespaceNotFound, _) => Error::invalid("the catalog has no such table"),
        (_, Some(status @ (408 | 429 | 500..))) => {
            Error::transient(format!("the catalog answered with status {status}"))
        }
        _ if is_unreachable => Error::transient("the catalog could not be reached"),
        (_, status)
            if matches!(status, Some(401 | 403))
                || text.contains("operation: auth")
                || text.contains("invalid_client") =>
        {
            Error::invalid(
                "the catalog refused the credentials; give a `token` or a `credential` with --catalog-option",
            )
        }
        (_, Some(status)) => Error::invalid(format!(
            "the catalog answered with status {status}; check --catalog, and the options `warehouse` and `prefix`"
        )),
        (_, None) => Error::invalid(format!("the catalog's answer could not be used: {:.200}", error.message())),
    }
}
