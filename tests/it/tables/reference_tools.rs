//! Sluice against `deltalake`, `pyiceberg`, `fastavro` and pyarrow. The comparisons are in `tests/python`.

use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::support::s3::{self, KEY, SECRET, endpoint};
use crate::support::server::{Server, eventually};
use crate::support::{KillOnDrop, free_port, project_path, stdout_of, tool_path};

async fn compare(file: &str) {
    compare_with(file, &[("AWS_ENDPOINT", &endpoint()), ("SLUICE_SOURCES", "s3://batches/lake/"), KEY, SECRET]).await;
}

/// Both the server and the test get `settings`.
async fn compare_with(file: &str, settings: &[(&str, &str)]) {
    let server = Server::with_trades(settings).await;
    let mut pytest = server.client_command(tool_path("pytest"));
    pytest.current_dir(project_path("tests/python")).args(["-p", "no:cacheprovider", "--quiet", file]);
    pytest.envs(settings.iter().copied()).env("SLUICE_BIN", env!("CARGO_BIN_EXE_sluice"));
    // With this, no library falls back on the cloud's metadata service.
    stdout_of(pytest.env("AWS_EC2_METADATA_DISABLED", "true"));
}

#[tokio::test]
#[ignore = "needs Python and an S3 server: run `make test-all`"]
async fn a_delta_table_has_the_rows_that_deltalake_reads() {
    compare("test_delta_reference.py").await;
}

#[tokio::test]
#[ignore = "needs Python and an S3 server: run `make test-all`"]
async fn an_iceberg_table_has_the_rows_that_pyiceberg_reads() {
    compare("test_iceberg_reference.py").await;
}

#[tokio::test]
#[ignore = "needs Python and an S3 server: run `make test-all`"]
async fn an_avro_file_has_the_rows_that_fastavro_reads() {
    compare("test_avro_reference.py").await;
}

#[tokio::test]
#[ignore = "needs Python and an S3 server: run `make test-all`"]
async fn a_hive_folder_has_the_rows_that_pyarrow_wrote() {
    compare("test_hive_reference.py").await;
}

#[tokio::test]
#[ignore = "needs Python, Azurite and an S3 server: run `make test-all`"]
async fn tables_are_read_from_azure_and_google_cloud_storage() {
    const ACCOUNT_KEY: &str = "dGVzdGtleQ==";
    let (port, folder) = (free_port(), TempDir::new().unwrap());
    let mut azurite = Command::new(tool_path("azurite-blob"));
    azurite.args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string(), "--silent", "--skipApiVersionCheck"]);
    azurite.env("AZURITE_ACCOUNTS", format!("devstoreaccount1:{ACCOUNT_KEY}")).current_dir(&folder);
    let _azurite = KillOnDrop(azurite.stdout(Stdio::null()).spawn().unwrap());
    eventually(async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;

    // The S3 server cannot check Google's signatures.
    let anyone_reads = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": ["arn:aws:s3:::public", "arn:aws:s3:::public/*"],
    }]});
    s3::request("PUT", "public", "");
    s3::request("PUT", "public?policy=", &anyone_reads.to_string());

    let settings = [
        ("SLUICE_SOURCES", "az://lake/,abfs://lake/,gs://public/"),
        ("AZURE_STORAGE_USE_EMULATOR", "true"),
        ("AZURE_STORAGE_ACCOUNT_KEY", ACCOUNT_KEY),
        ("AZURITE_BLOB_STORAGE_URL", &format!("http://127.0.0.1:{port}")),
        ("GOOGLE_BASE_URL", &endpoint()),
    ];
    compare_with("test_other_stores.py", &settings).await;
}
