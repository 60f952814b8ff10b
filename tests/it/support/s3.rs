//! The S3 server that `make test-all` starts.

use object_store::aws::{AmazonS3, AmazonS3Builder};

/// With this, a test needs no large batch to reach the store.
pub const SMALL_BATCHES_TOO: (&str, &str) = ("SLUICE_STORE_SMALL_BATCHES", "true");
pub const KEY: (&str, &str) = ("AWS_ACCESS_KEY_ID", "testkey");
pub const SECRET: (&str, &str) = ("AWS_SECRET_ACCESS_KEY", "testsecret");

pub fn endpoint() -> String {
    std::env::var("SLUICE_TEST_S3").expect("SLUICE_TEST_S3 must name an S3 server; `make test-all` starts one")
}

pub fn bucket() -> AmazonS3 {
    let builder = AmazonS3Builder::new().with_endpoint(endpoint()).with_allow_http(true).with_bucket_name("batches");
    builder.with_access_key_id(KEY.1).with_secret_access_key(SECRET.1).build().unwrap()
}

/// Sends a request that `object_store` has no call for, and returns the answer's body.
pub fn request(method: &str, path: &str, body: &str) -> String {
    let mut curl = std::process::Command::new("curl");
    curl.args([
        "--silent",
        "--show-error",
        "--fail-with-body",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
    ]);
    curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--user", &format!("{}:{}", KEY.1, SECRET.1)]);
    super::stdout_of(curl.args(["--request", method, "--data-binary", body, &format!("{}/{path}", endpoint())]))
}

pub fn make_versioned_bucket(name: &str) {
    request("PUT", name, "");
    let enabled = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    request("PUT", &format!("{name}?versioning="), enabled);
}

/// Lists the ids of the object versions under a prefix, newest first, including those of delete markers.
pub fn versions(bucket: &str, prefix: &str) -> Vec<String> {
    let listing = request("GET", &format!("{bucket}?prefix={prefix}&versions="), "");
    listing.split("<VersionId>").skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
}
