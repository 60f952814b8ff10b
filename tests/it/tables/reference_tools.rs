//! Sluice against `deltalake`, `pyiceberg`, `fastavro` and pyarrow. The comparisons are in `tests/python`.

use crate::support::s3::{KEY, SECRET, endpoint};
use crate::support::server::Server;
use crate::support::{project_path, stdout_of, tool_path};

async fn compare(file: &str) {
    let settings = [("AWS_ENDPOINT", &*endpoint()), ("SLUICE_SOURCES", "s3://batches/lake/"), KEY, SECRET];
    let server = Server::with_trades(&settings).await;
    let mut pytest = server.client_command(tool_path("pytest"));
    pytest.current_dir(project_path("tests/python")).args(["-p", "no:cacheprovider", "--quiet", file]);
    // With this, no library falls back on the cloud's metadata service.
    stdout_of(pytest.env("SLUICE_BIN", env!("CARGO_BIN_EXE_sluice")).env("AWS_EC2_METADATA_DISABLED", "true"));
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
