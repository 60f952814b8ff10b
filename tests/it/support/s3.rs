//! The S3 server that `make test-all` starts.

use object_store::aws::{AmazonS3, AmazonS3Builder};

pub const KEY: (&str, &str) = ("AWS_ACCESS_KEY_ID", "testkey");
pub const SECRET: (&str, &str) = ("AWS_SECRET_ACCESS_KEY", "testsecret");

pub fn endpoint() -> String {
    std::env::var("SLUICE_TEST_S3").expect("SLUICE_TEST_S3 must name an S3 server; `make test-all` starts one")
}

pub fn bucket() -> AmazonS3 {
    let builder = AmazonS3Builder::new().with_endpoint(endpoint()).with_allow_http(true).with_bucket_name("batches");
    builder.with_access_key_id(KEY.1).with_secret_access_key(SECRET.1).build().unwrap()
}
