//! Sluice against the programs that define a format, on generated inputs. The comparisons are in `tests/python`.

use std::path::Path;
use std::process::Command;

use crate::support::{project_path, stdout_of, tool_path};

fn compare(pytest: &Path, file: &str) {
    let mut command = Command::new(pytest);
    command.current_dir(project_path("tests/python")).args(["-p", "no:cacheprovider", "--quiet", file]);
    stdout_of(command.env("SLUICE_BIN", env!("CARGO_BIN_EXE_sluice")).env("PYTHONDONTWRITEBYTECODE", "1"));
}

#[test]
#[ignore = "needs dbt: run `make test-all`"]
fn a_dbt_model_gets_the_verdict_of_dbt() {
    compare(&tool_path("dbt").with_file_name("pytest"), "test_dbt_reference.py");
}

#[test]
#[ignore = "needs dbt: run `make test-all`"]
fn a_test_of_dbts_packages_gets_the_status_of_dbt() {
    compare(&tool_path("dbt").with_file_name("pytest"), "test_dbt_packages_reference.py");
}

#[test]
#[ignore = "needs Great Expectations: run `make test-all`"]
fn an_expectation_gets_the_result_of_great_expectations() {
    let tools = std::env::var("SLUICE_TEST_TOOLS").expect("SLUICE_TEST_TOOLS is not set; `make test-all` sets it");
    compare(&Path::new(&tools).join("integrations/bin/pytest"), "test_gx_reference.py");
}

#[test]
#[ignore = "needs Python: run `make test-all`"]
fn a_data_package_gets_the_verdict_of_frictionless() {
    compare(&tool_path("pytest"), "test_frictionless_reference.py");
}

#[test]
#[ignore = "needs Python: run `make test-all`"]
fn columnar_files_are_read_as_pyarrow_reads_them() {
    compare(&tool_path("pytest"), "test_parquet_reference.py");
}

#[test]
#[ignore = "needs Python: run `make test-all`"]
fn every_type_that_pyarrow_writes_is_read_or_costs_only_its_own_checks() {
    compare(&tool_path("pytest"), "test_column_types.py");
}

#[test]
#[ignore = "needs Python: run `make test-all`"]
fn a_draft_from_the_first_day_of_a_real_feed_fits_the_next_thirty() {
    compare(&tool_path("pytest"), "test_drafts.py");
}
