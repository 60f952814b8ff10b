//! Builds object stores that follow no redirects, use no proxy, and query a metadata service only if configured to.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use url::Url;

use crate::net::guard::client_builder;

pub const CLOUD_SCHEMES: [&str; 7] = ["s3", "s3a", "gs", "az", "azure", "abfs", "abfss"];

/// What a cloud store does when its usual environment variables hold no keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Credentials {
    /// Sends unsigned requests.
    EnvironmentOnly,
    /// Asks the cloud's metadata service.
    Instance,
}

#[derive(Debug, Default)]
pub struct GuardedConnector {
    headers: HeaderMap,
}

impl HttpConnector for GuardedConnector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let client =
            client_builder().default_headers(self.headers.clone()).read_timeout(Duration::from_secs(60)).build();
        client
            .map(HttpClient::new)
            .map_err(|error| object_store::Error::Generic { store: "HTTP", source: error.into() })
    }
}

/// The default of ten tries over three minutes is too slow for a request, and the queue retries jobs anyway.
fn retry_config() -> RetryConfig {
    RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(15), ..RetryConfig::default() }
}

/// Returns whether the store failed to answer, as opposed to answering that an object is absent or forbidden.
pub fn is_outage(error: &(dyn std::error::Error + 'static)) -> bool {
    let inner = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
    matches!(inner.or(error.downcast_ref()), Some(object_store::Error::Generic { .. }))
}

/// Whether the object may not exist. S3 answers 403 for a missing object unless the caller may also list the bucket.
pub fn may_be_missing(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. })
}

pub fn s3_builder(url: &Url, credentials: Credentials) -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::from_env();
    if builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_none()
        && credentials == Credentials::EnvironmentOnly
    {
        builder = builder.with_skip_signature(true);
    }
    builder.with_url(url.as_str()).with_http_connector(GuardedConnector::default()).with_retry(retry_config())
}

/// Builds the store for the bucket or container of `url`, which comes from the operator's settings.
pub fn cloud_store(url: &Url, credentials: Credentials) -> object_store::Result<Arc<dyn ObjectStore>> {
    cloud_store_through(GuardedConnector::default(), url, credentials)
}

fn cloud_store_through(
    connector: impl HttpConnector,
    url: &Url,
    credentials: Credentials,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let unsigned_without = |has_keys: bool| !has_keys && credentials == Credentials::EnvironmentOnly;
    let url_text = url.as_str();
    Ok(match url.scheme() {
        "s3" | "s3a" => Arc::new(s3_builder(url, credentials).with_http_connector(connector).build()?),
        "gs" => {
            use GoogleConfigKey::{ApplicationCredentials, ServiceAccount, ServiceAccountKey};
            let mut builder = GoogleCloudStorageBuilder::from_env();
            if unsigned_without(
                [ServiceAccount, ServiceAccountKey, ApplicationCredentials]
                    .iter()
                    .any(|key| builder.get_config_value(key).is_some()),
            ) {
                // Uploads ask the provider of credentials even if requests are unsigned, and the default provider is the metadata
                // service.
                let no_token = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
                builder = builder.with_skip_signature(true).with_credentials(Arc::new(no_token));
            }
            Arc::new(builder.with_url(url_text).with_http_connector(connector).with_retry(retry_config()).build()?)
        }
        _ => {
            use AzureConfigKey::{AccessKey, AuthorityId, ClientId, ClientSecret, SasKey, Token};
            let mut builder = MicrosoftAzureBuilder::from_env();
            let is_set = |key: &AzureConfigKey| builder.get_config_value(key).is_some();
            // With only part of a client's settings, the builder would fall back on the metadata service.
            if unsigned_without(
                [AccessKey, SasKey, Token].iter().any(is_set)
                    || [ClientId, ClientSecret, AuthorityId].iter().all(is_set),
            ) {
                builder = builder.with_skip_signature(true);
            }
            Arc::new(builder.with_url(url_text).with_http_connector(connector).with_retry(retry_config()).build()?)
        }
    })
}

/// Builds a store whose root object is exactly `url`, including its query, so that a signed URL stays intact.
pub fn web_store(url: &Url) -> object_store::Result<Arc<dyn ObjectStore>> {
    let mut connector = GuardedConnector::default();
    if !url.username().is_empty() || url.password().is_some() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let basic = format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()));
        let mut value = HeaderValue::try_from(basic).expect("base64 is a valid header value");
        value.set_sensitive(true);
        connector.headers.insert(AUTHORIZATION, value);
    }
    let mut bare = url.clone();
    let _ = (bare.set_username(""), bare.set_password(None));
    bare.set_fragment(None);
    Ok(Arc::new(HttpBuilder::new().with_url(bare).with_http_connector(connector).with_retry(retry_config()).build()?))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Mutex;

    use futures::future::BoxFuture;
    use object_store::ObjectStoreExt;
    use object_store::client::{HttpError, HttpRequest, HttpResponse, HttpService};

    use super::*;

    /// Stands in for the network, and for every provider of credentials on it. It notes the host of each request and
    /// refuses it, without opening a socket.
    #[derive(Debug, Clone, Default)]
    struct Recorder(Arc<Mutex<BTreeSet<String>>>);

    impl HttpConnector for Recorder {
        fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
            Ok(HttpClient::new(self.clone()))
        }
    }

    impl HttpService for Recorder {
        fn call<'s: 'f, 'f>(&'s self, request: HttpRequest) -> BoxFuture<'f, Result<HttpResponse, HttpError>>
        where
            Self: 'f,
        {
            self.0.lock().unwrap().insert(request.uri().host().unwrap().to_owned());
            let mut response = HttpResponse::new(Vec::new().into());
            *response.status_mut() = reqwest::StatusCode::UNAUTHORIZED;
            Box::pin(async { Ok(response) })
        }
    }

    async fn hosts_asked(url: &str, credentials: Credentials) -> Vec<String> {
        let (recorder, path) = (Recorder::default(), "batch".into());
        let store = cloud_store_through(recorder.clone(), &url.parse().unwrap(), credentials).unwrap();
        assert!(store.get(&path).await.is_err() && store.delete(&path).await.is_err());
        assert!(store.put(&path, "rows".into()).await.is_err());
        if let Ok(mut upload) = store.put_multipart(&path).await {
            assert!(upload.put_part("rows".into()).await.is_err());
        }
        recorder.0.lock().unwrap().iter().cloned().collect()
    }

    #[tokio::test]
    async fn without_credentials_only_the_store_is_asked() {
        for (url, host) in [
            ("gs://bucket", "storage.googleapis.com"),
            ("abfss://container@account.dfs.core.windows.net", "account.blob.core.windows.net"),
        ] {
            assert_eq!(hosts_asked(url, Credentials::EnvironmentOnly).await, [host]);
            assert_ne!(hosts_asked(url, Credentials::Instance).await, [host], "the recorder misses the provider");
        }
    }
}
