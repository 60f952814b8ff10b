//! Deletes an object permanently. In a versioned bucket, an ordinary deletion only hides it behind a marker.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3ConfigKey, AwsAuthorizer};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody};
use object_store::path::Path as ObjectPath;
use object_store::signer::Signer;
use object_store::{ClientOptions, GetOptions, ObjectStore, ObjectStoreExt};
use reqwest::Method;
use url::Url;

use super::objects::{Credentials, GuardedConnector, may_be_missing, s3_builder};

/// Deletes single versions of S3 objects, which `object_store` cannot do.
pub struct S3Versions {
    bucket: AmazonS3,
    region: String,
    client: HttpClient,
}

impl S3Versions {
    /// Returns None if the store is not S3, or if requests to it are not signed.
    pub fn of(url: &Url, credentials: Credentials) -> object_store::Result<Option<Arc<Self>>> {
        let builder = s3_builder(url, credentials);
        let is_signed =
            builder.get_config_value(&AmazonS3ConfigKey::SkipSignature).is_none_or(|skips| skips == "false");
        if !url.scheme().starts_with("s3") || !is_signed {
            return Ok(None);
        }
        let region = builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or_else(|| "us-east-1".to_owned());
        let client = GuardedConnector::default().connect(&ClientOptions::default())?;
        Ok(Some(Arc::new(Self { bucket: builder.build()?, region, client })))
    }

    /// Returns false if the bucket refuses, as it does under an object lock or without `s3:DeleteObjectVersion`.
    async fn delete(&self, path: &ObjectPath, version: &str) -> anyhow::Result<bool> {
        // The signed URL is used only for its address, which depends on the bucket's endpoint and addressing style.
        let mut url = self.bucket.signed_url(Method::DELETE, path, Duration::from_secs(1)).await?;
        url.query_pairs_mut().clear().append_pair("versionId", version);
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        (*request.method_mut(), *request.uri_mut()) = (Method::DELETE, url.as_str().parse()?);
        let credential = self.bucket.credentials().get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", &self.region).authorize(&mut request, None);
        let status = self.client.execute(request).await?.status();
        anyhow::ensure!(!status.is_server_error(), "the bucket answered the deletion of a version with {status}");
        Ok(status.is_success())
    }
}

/// Deletes every version of an object, and returns the id of a version that the bucket still retains. It is not an
/// error if the object is already gone.
pub async fn delete_every_version(
    store: &dyn ObjectStore,
    versions: Option<&S3Versions>,
    path: &ObjectPath,
) -> anyhow::Result<Option<String>> {
    let mut deleted = None;
    let version = loop {
        let version = match store.head(path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            // The role may lack the right to list, and the object may be gone. Deleting it tells.
            Err(error) if may_be_missing(&error) => break None,
            found => found?.version,
        };
        // A job that ran twice wrote the object twice, so deleting one version may uncover another.
        match versions.zip(version.as_deref()) {
            Some((versions, id)) if deleted != version && versions.delete(path, id).await? => deleted = version,
            _ => break version,
        }
    };
    match store.delete(path).await {
        Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
        Err(error) => return Err(error.into()),
    }
    let Some(version) = version else { return Ok(None) };
    let options = GetOptions { version: Some(version.clone()), head: true, ..GetOptions::default() };
    let is_gone = matches!(store.get_opts(path, options).await, Err(object_store::Error::NotFound { .. }));
    Ok((!is_gone).then_some(version))
}
