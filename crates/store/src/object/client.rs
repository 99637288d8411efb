//! A bucket's client, with settings from its provider's variables.

use std::{sync::Arc, time::Duration};

use object_store::{
    BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey},
    list::PaginatedListStore,
    signer::Signer,
};

use super::{failure::without_secrets, http::Connector};
use crate::error::{Error, Result};

pub(super) struct Client {
    pub objects: Arc<dyn ObjectStore>,
    pub pages: Arc<dyn PaginatedListStore>,
    pub signer: Arc<dyn Signer>,
    pub connector: Connector,
    pub is_azure: bool,
}

impl Client {
    /// `bucket` is a URL such as `s3://logs`. No request is made.
    pub fn new(bucket: &str) -> Result<Self> {
        Self::build(bucket).map_err(|error| match without_secrets(&error) {
            message if message.contains("external_account") || message.contains("impersonated_service_account") => {
                Error::invalid(
                    "Google's external_account and impersonated credentials are not supported; use a service account's \
                     key, a user's application default credentials, or the identity of the VM or GKE pod",
                )
            }
            message => Error::invalid(message),
        })
    }

    fn build(bucket: &str) -> object_store::Result<Self> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(4), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: Duration::from_secs(45) };
        // An endpoint is plain HTTP only if the user wrote it so.
        let http = ClientConfigKey::AllowHttp;
        let connector = Connector::default();
        Ok(match bucket.split_once(':').unwrap_or_default().0 {
            "s3" | "s3a" => {
                let builder = AmazonS3Builder::from_env().with_config(AmazonS3ConfigKey::Client(http), "true");
                let builder = builder.with_url(bucket).with_retry(retry).with_http_connector(connector.clone());
                Self::of(builder.build()?, connector, false)
            }
            "gs" => {
                let builder = GoogleCloudStorageBuilder::from_env().with_config(GoogleConfigKey::Client(http), "true");
                let builder = builder.with_url(bucket).with_retry(retry).with_http_connector(connector.clone());
                Self::of(builder.build()?, connector, false)
            }
            _ => {
                let builder = MicrosoftAzureBuilder::from_env().with_config(AzureConfigKey::Client(http), "true");
                let builder = builder.with_url(bucket).with_retry(retry).with_http_connector(connector.clone());
                Self::of(builder.build()?, connector, true)
            }
        })
    }

    pub fn of(store: impl ObjectStore + PaginatedListStore + Signer, connector: Connector, is_azure: bool) -> Self {
        let store = Arc::new(store);
        Self { objects: store.clone(), pages: store.clone(), signer: store, connector, is_azure }
    }
}
